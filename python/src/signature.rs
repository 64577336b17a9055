//! Matches a Python call's arguments to a function's inputs.

use std::sync::OnceLock;

use foldhash::HashMap;
use pointfuse::Function;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use smallvec::SmallVec;

use crate::error::Result;

/// A value for each input, as far as it is known.
pub type Slots<'py> = SmallVec<[Option<Bound<'py, PyAny>>; 8]>;

/// How a function takes its arguments, beyond one for each input.
pub struct Signature {
    /// For each positional argument, how many inputs it holds as a sequence, or `None` if it is one.
    /// Arguments past the end of this list are one input each.
    pub groups: Vec<Option<usize>>,
    /// The values of inputs that may be left out, by name.
    pub defaults: Option<Py<PyDict>>,
    /// The inputs that Python spells differently in its own code: each one's position, and that spelling.
    respelt: Vec<(usize, String)>,
    positions: OnceLock<HashMap<String, usize>>,
}

impl Signature {
    /// One argument for each input of the function.
    pub fn of(py: Python, function: &Function) -> PyResult<Signature> {
        let mut respelt = Vec::new();
        for (position, name) in function.inputs().iter().enumerate().filter(|(_, name)| !name.is_ascii()) {
            let spelling: String =
                py.import("pointfuse._compile")?.call_method1("as_identifier", (name,))?.extract()?;
            respelt.extend((spelling != *name).then_some((position, spelling)));
        }
        Ok(Signature { groups: Vec::new(), defaults: None, respelt, positions: OnceLock::new() })
    }

    pub fn with(self, groups: Vec<Option<usize>>, defaults: Option<Py<PyDict>>) -> Signature {
        Signature { groups, defaults, ..self }
    }

    /// The position of the input with this name, in the formula's spelling or else in Python's.
    pub fn position(&self, function: &Function, name: &str) -> Option<usize> {
        let exact = match function.inputs() {
            few if few.len() <= 8 => few.iter().position(|input| input == name),
            many => self.positions.get_or_init(|| many.iter().cloned().zip(0..).collect()).get(name).copied(),
        };
        exact.or_else(|| self.respelt.iter().find(|(_, spelling)| spelling == name).map(|&(position, _)| position))
    }

    /// The name of the input at this position as Python spells it, if that differs.
    #[inline]
    pub fn respelt(&self, position: usize) -> Option<&str> {
        self.respelt.iter().find(|(at, _)| *at == position).map(|(_, spelling)| &**spelling)
    }

    /// The value of the input `name` if it is left out.
    pub fn default_of<'py>(&self, py: Python<'py>, name: &str) -> PyResult<Option<Bound<'py, PyAny>>> {
        self.defaults.as_ref().map_or(Ok(None), |defaults| defaults.bind(py).get_item(name))
    }

    /// Fills `slots` with the inputs that these positional arguments give.
    #[inline]
    pub fn by_position<'py>(
        &self,
        function: &Function,
        args: &Bound<'py, PyTuple>,
        slots: &mut Slots<'py>,
    ) -> Result<()> {
        let inputs = function.inputs().len();
        for (at, arg) in args.iter().enumerate() {
            let Some(&Some(wanted)) = self.groups.get(at) else {
                slots.push(Some(arg));
                continue;
            };
            let given = arg.len()?;
            if given != wanted {
                return Err(
                    PyValueError::new_err(format!("argument {} needs {wanted} values, not {given}", at + 1)).into()
                );
            }
            for item in arg.try_iter()?.take(wanted) {
                slots.push(Some(item?));
            }
        }
        if slots.len() > inputs {
            let message = format!("too many arguments: {} given, but {}", slots.len(), listing(function));
            return Err(PyTypeError::new_err(message).into());
        }
        if !slots.is_empty() {
            function.check_positional()?;
        }
        while slots.len() < inputs {
            slots.push(None);
        }
        Ok(())
    }
}

/// The error for a keyword that names nothing.
pub fn unknown_keyword(function: &Function, name: &str) -> PyErr {
    PyTypeError::new_err(format!("`{name}` is neither an input nor an option: {}", listing(function)))
}

fn listing(function: &Function) -> String {
    match function.inputs() {
        [] => "there are no inputs".into(),
        few if few.len() <= 20 => format!("the inputs are `{}`", few.join("`, `")),
        many => format!("there are {} inputs", many.len()),
    }
}
