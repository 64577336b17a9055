//! Makes a function from text, from its stored form, or from another function.

use std::borrow::Cow;

use pointfuse::{Expr, Function, Limits, ParseOptions};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use serde::de::DeserializeSeed;

use crate::constants::Constants;
use crate::detour::Detour;
use crate::error::{FormulaError, Result, raise};
use crate::function::Compiled;

/// How a function runs. Python passes it as a dictionary.
#[derive(Clone, FromPyObject, IntoPyObjectRef)]
#[pyo3(from_item_all)]
pub struct Options {
    pub backend: String,
    pub contract: bool,
    pub max_steps: Option<u64>,
    /// The limits that differ from the defaults, by name.
    pub limits: Vec<(String, usize)>,
}

impl Options {
    /// The defaults, on the back end with this name.
    pub fn on(backend: &str) -> Options {
        Options { backend: backend.into(), contract: false, max_steps: None, limits: Vec::new() }
    }

    pub fn limits(&self) -> PyResult<Limits> {
        let limits = self.limits.iter().try_fold(Limits::default(), |limits, (name, value)| limits.with(name, *value));
        limits.map_err(|error| PyValueError::new_err(error.to_string()))
    }
}

/// Limits for a function that is derived from one that `limits` let through, and may be somewhat larger.
pub fn roomy(limits: Limits) -> Limits {
    let (usual, room) = (Limits::default(), |given: usize, usual: usize| given.max(usual).saturating_mul(2));
    Limits {
        text_bytes: room(limits.text_bytes, usual.text_bytes),
        operations: room(limits.operations, usual.operations),
        nesting: room(limits.nesting, usual.nesting),
        inputs: room(limits.inputs, usual.inputs),
        ..limits
    }
}

/// Each input of a function, as an input of the one that is being built.
pub fn inputs_of(function: &Function) -> Vec<Expr> {
    function.inputs().iter().map(|name| Expr::input(name)).collect()
}

/// The function of these inputs, in this order, that gives the same outputs as `function`.
pub fn with_inputs(function: &Function, names: &[String]) -> Result<Function> {
    let listed: foldhash::HashSet<&String> = names.iter().collect();
    if listed.len() < names.len() {
        return Err(PyValueError::new_err("`inputs` lists a name twice").into());
    }
    if let Some(name) = function.inputs().iter().find(|name| !listed.contains(name)) {
        return Err(FormulaError::new_err(format!("the formula reads `{name}`, which is not among `inputs`")).into());
    }
    Function::build_with(function.limits(), || {
        names.iter().try_for_each(|name| Expr::input(name).check().map(drop))?;
        Ok(function.outputs().iter().zip(function.apply(&inputs_of(function))?).collect::<Vec<_>>())
    })
}

/// Compiles text. Constants such as `pi` are inputs if they are `bound`. `inputs` lists the inputs in order.
#[pyfunction]
#[pyo3(signature = (text, options, bound, inputs=None))]
pub fn parse(
    py: Python,
    text: &str,
    options: Options,
    bound: Vec<String>,
    inputs: Option<Vec<String>>,
) -> Result<Compiled> {
    // Only the name of a dimension is ever in quotes.
    let (numbered, dims): (Cow<str>, _) = match text.contains(['"', '\'']) {
        true => {
            let found = py.import("pointfuse._dims")?.call_method1("with_numbers", (text,))?;
            found.extract().map(|(numbered, dims): (String, _)| (numbered.into(), dims))?
        }
        false => (text.into(), Vec::new()),
    };
    let parsed =
        Function::parse_with(&numbered, &ParseOptions { bound, limits: options.limits()?, ..ParseOptions::default() });
    let function = parsed.map_err(|error| raise(error.into(), Some(text)))?;
    let compiled = match inputs {
        Some(names) => Compiled::new(py, with_inputs(&function, &names)?, options)?,
        None => Compiled { text: Some(text.into()), ..Compiled::new(py, function, options)? },
    };
    let is_constant = |name: &str| compiled.text.is_some() && compiled.position(name).is_none();
    let constants = Constants::mentioned_in(text).filter(is_constant);
    Ok(Compiled { detour: Detour::new(dims, None)?, constants, ..compiled })
}

/// Compiles a function's serialised form.
#[pyfunction]
pub fn load(py: Python, stored: &str, options: Options) -> Result<Compiled> {
    // Its text as printed may be longer than what it was made from.
    let function = roomy(options.limits()?).deserialize(&mut serde_json::Deserializer::from_str(stored));
    Compiled::new(py, function.map_err(|error| FormulaError::new_err(error.to_string()))?, options)
}
