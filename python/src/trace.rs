//! Builds a function while Python code computes with its values.

use pointfuse::{Axes, Expr, Function, Limits, Operation};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;

use crate::error::{Raised, Result};
use crate::function::{Compiled, Options};
use crate::memory;

/// A value of the function that is being traced on this thread.
#[pyclass(frozen, module = "pointfuse._native")]
pub struct Node(pub Expr);

fn operation(name: &str) -> PyResult<&'static Operation> {
    Operation::by_name(name).ok_or_else(|| PyTypeError::new_err(format!("`{name}` cannot be traced: formulas lack it")))
}

#[pymethods]
impl Node {
    /// The literal for a plain number.
    #[new]
    fn literal(value: &Bound<PyAny>) -> Result<Node> {
        let refusal = || PyTypeError::new_err(format!("a traced function cannot compute with {}", value.get_type()));
        Ok(Node(Expr::from(memory::scalar(value)?.ok_or_else(refusal)?).check()?))
    }

    /// The result of the element-wise operation with this name.
    #[staticmethod]
    fn call(name: &str, operands: Vec<PyRef<Node>>) -> Result<Node> {
        Ok(Node(operation(name)?.call(&operands.iter().map(|node| node.0).collect::<Vec<_>>())?))
    }

    /// The result of the reduction with this name.
    fn reduce(&self, name: &str, axis: Option<i32>, keepdims: bool) -> Result<Node> {
        Ok(Node(operation(name)?.reduce(self.0, Axes { axis, keepdims })?))
    }
}

/// Compiles what `body` computes. It takes a list of nodes, one for each name, and returns a list of outputs.
#[pyfunction]
pub fn trace(names: Vec<String>, body: &Bound<PyAny>, options: Options) -> Result<Compiled> {
    Compiled::new(body.py(), build(&names, body, options.limits()?)?, options)
}

/// The graph of what such a `body` computes.
pub fn build(names: &[String], body: &Bound<PyAny>, limits: Limits) -> Result<Function> {
    Function::build_with(limits, || {
        let inputs: Vec<Node> = names.iter().map(|name| Node(Expr::input(name))).collect();
        let outputs: Vec<PyRef<Node>> = body.call1((inputs,))?.extract()?;
        Ok::<_, Raised>(outputs.iter().map(|node| node.0).collect::<Vec<_>>())
    })
}
