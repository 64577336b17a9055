//! Splits a function at its reductions, for arrays that need each one done their own way: in chunks,
//! around a mask, or along a named axis.

use foldhash::HashSet;
use pointfuse::{Axes, Expr, Function, Operation};
use pyo3::prelude::*;

use crate::error::{Raised, Result};
use crate::function::{Compiled, Options, inputs_of, roomy};

/// The reductions, each after those that it needs, and an element-wise function for each output.
///
/// The inputs of every part are the whole function's and the reductions' results. A part has only those
/// that it reads, unless its shape is that of the whole run: then it has all of the whole function's.
pub type Stages = (Vec<Reduction>, Vec<Compiled>);

/// One reduction of a function.
#[pyclass(frozen, module = "pointfuse._native")]
pub struct Reduction {
    /// The name by which later parts read its result.
    #[pyo3(get)]
    name: String,
    operation: &'static Operation,
    axes: Axes,
    /// The element-wise function that it reduces.
    #[pyo3(get)]
    operand: Py<Compiled>,
}

#[pymethods]
impl Reduction {
    #[getter]
    fn operation(&self) -> &'static str {
        self.operation.name()
    }

    #[getter]
    fn axis(&self) -> Option<i32> {
        self.axes.axis
    }

    #[getter]
    fn keepdims(&self) -> bool {
        self.axes.keepdims
    }

    /// The share of one chunk, with the reduced axes kept. For a mean, it is the sum and the count.
    fn partial(&self, py: Python) -> Result<Compiled> {
        let axes = Axes { keepdims: true, ..self.axes };
        self.derive(py, |operand| {
            Ok(match self.is_mean() {
                true => vec![named("sum").reduce(inexact(operand)?, axes)?, named("count").reduce(operand, axes)?],
                false => vec![self.operation.reduce(operand, axes)?],
            })
        })
    }

    /// What combines the shares of several chunks, laid side by side in its only input.
    fn combining(&self, py: Python, keepdims: bool) -> Result<Compiled> {
        let operation = if self.is_mean() { named("sum") } else { self.operation };
        let combining = Function::build_with(Default::default(), || {
            operation.reduce(Expr::input("shares"), Axes { keepdims, ..self.axes })
        })?;
        Compiled::new(py, combining, self.operand.get().options.clone())
    }
}

impl Reduction {
    fn is_mean(&self) -> bool {
        self.operation.name() == "mean"
    }

    fn derive(&self, py: Python, outputs: impl FnOnce(Expr) -> Result<Vec<Expr>>) -> Result<Compiled> {
        let Compiled { function, options, .. } = self.operand.get();
        let derived =
            Function::build_with(roomy(function.limits()), || outputs(function.apply(&inputs_of(function))?[0]))?;
        Compiled::new(py, derived, options.clone())
    }
}

fn named(reduction: &str) -> &'static Operation {
    Operation::by_name(reduction).expect("it is one of the language's reductions")
}

/// A value as the float or complex number that a mean sums.
pub fn inexact(value: Expr) -> Result<Expr> {
    Ok(Expr::call("like", &[value, value])?)
}

/// The function of the inputs `kept` that gives one output of `function`, which reads no others.
fn select(function: &Function, output: usize, kept: &HashSet<&String>) -> Result<Function> {
    Function::build_with(roomy(function.limits()), || {
        let argument = |name: &String| if kept.contains(name) { Expr::input(name) } else { 0.0.into() };
        Ok(function.apply(&function.inputs().iter().map(argument).collect::<Vec<_>>())?[output])
    })
}

pub fn split(py: Python, function: &Function, options: &Options) -> Result<Stages> {
    let longest = function.inputs().iter().map(|name| name.bytes().take_while(|&byte| byte == b'#').count()).max();
    let prefix = "#".repeat(longest.unwrap_or(0) + 1);
    // One element-wise function, in which each reduction's operand is an output and its result an input.
    // Every copy starts a build, so random draws keep their numbers.
    let (mut reductions, mut reads) = (Vec::new(), Vec::new());
    let opened = Function::build_with(roomy(function.limits()), || {
        let mut operands = Vec::new();
        let outputs = function.apply_with(&inputs_of(function), |operation, operand, axes| {
            let name = format!("{prefix}{}", reductions.len());
            let result = Expr::input(&name);
            operands.push(operand);
            reductions.push((name, operation, axes));
            result.check()
        })?;
        operands.extend(outputs);
        reads = operands.iter().map(|part| part.inputs()).collect::<std::result::Result<_, _>>()?;
        Ok::<_, Raised>(operands)
    })?;
    let mut parts = Vec::new();
    for (output, read) in reads.iter().enumerate() {
        let mut kept: HashSet<&String> = read.iter().collect();
        let mut part = select(&opened, output, &kept)?;
        if part.is_random() || output >= reductions.len() && !read.iter().any(|name| name.starts_with(&prefix)) {
            kept.extend(function.inputs());
            part = select(&opened, output, &kept)?;
        }
        parts.push(Compiled::new(py, part, options.clone())?);
    }
    let outputs = parts.split_off(reductions.len());
    let finish =
        |((name, operation, axes), operand)| Ok(Reduction { name, operation, axes, operand: Py::new(py, operand)? });
    Ok((reductions.into_iter().zip(parts).map(finish).collect::<PyResult<_>>()?, outputs))
}
