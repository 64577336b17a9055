//! Builds a function while Python code computes with its values.

use pointfuse::{Expr, Function, Limits, Operand, Operation, Outputs, TupleFunction};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PySlice, PyString, PyTuple};

use crate::compile::Options;
use crate::error::{Raised, Result};
use crate::function::Compiled;
use crate::memory;

/// A value of the function that is being traced on this thread.
#[pyclass(frozen, module = "pointfuse._native")]
pub struct Node(pub Expr);

fn operation(name: &str) -> PyResult<&'static Operation> {
    Operation::by_name(name).ok_or_else(|| PyTypeError::new_err(format!("`{name}` cannot be traced: formulas lack it")))
}

/// For each function of several results, its name and those of the operations that give them.
#[pyfunction]
pub fn tuple_functions() -> Vec<(&'static str, Vec<&'static str>)> {
    TupleFunction::all().iter().map(|row| (row.name(), row.results().map(Operation::name).collect())).collect()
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

    /// The result of any of the language's functions. Its arguments and options may have notation, such as tuples.
    #[staticmethod]
    #[pyo3(signature = (name, /, *arguments, **options))]
    fn call_with(name: &str, arguments: &Bound<PyTuple>, options: Option<&Bound<PyDict>>) -> Result<Node> {
        let arguments: Vec<Operand> = arguments.iter().map(|argument| operand(&argument)).collect::<Result<_>>()?;
        with_options(options, |options| Ok(Node(Expr::call_with(name, &arguments, options)?)))
    }

    /// The counts and the edges of the language's `histogram`.
    #[pyo3(signature = (**options))]
    fn histogram(&self, options: Option<&Bound<PyDict>>) -> Result<(Node, Node)> {
        let [counts, edges] = with_options(options, |options| Ok(self.0.histogram(options)))?;
        Ok((Node(counts.check()?), Node(edges.check()?)))
    }

    /// What stands for the `scan` step of an outline.
    #[staticmethod]
    fn scan_step(axis: i8, reverse: bool) -> Result<Node> {
        Ok(Node(Expr::scan_step(axis, reverse)?))
    }

    /// `self[index]`.
    fn at(&self, index: &Bound<PyAny>) -> Result<Node> {
        Ok(Node(self.0.at(operand(index)?).check()?))
    }

    /// `self.shape[axis]`.
    fn extent(&self, axis: i32) -> Result<Node> {
        Ok(Node(self.0.extent(axis).check()?))
    }
}

/// The shape of a value, as an argument of `Node.call_with`.
#[pyclass(frozen, module = "pointfuse._native")]
pub struct ShapeOf(Expr);

#[pymethods]
impl ShapeOf {
    #[new]
    fn new(value: &Node) -> ShapeOf {
        ShapeOf(value.0)
    }
}

/// Gives `call` these keyword arguments as the options of a function.
fn with_options<T>(keywords: Option<&Bound<PyDict>>, call: impl FnOnce(&[(&str, Operand)]) -> Result<T>) -> Result<T> {
    let given: Vec<_> = keywords.into_iter().flatten().collect();
    let options = given.iter().map(|(key, value)| Ok((key.extract::<&str>()?, operand(value)?)));
    call(&options.collect::<Result<Vec<_>>>()?)
}

/// A node, a number, or the notation that Python writes in the same way.
fn operand(value: &Bound<PyAny>) -> Result<Operand> {
    let expr = |value: &Bound<PyAny>| match value.cast::<Node>() {
        Ok(node) => Ok(node.get().0),
        Err(_) => Node::literal(value).map(|node| node.0),
    };
    Ok(if value.is_none() {
        Operand::None
    } else if value.is(value.py().Ellipsis()) {
        Operand::Ellipsis
    } else if value.is_instance_of::<PySlice>() {
        let bound = |name| -> Result<_> {
            Some(value.getattr(name)?).filter(|bound| !bound.is_none()).as_ref().map(expr).transpose()
        };
        Operand::Slice { start: bound("start")?, stop: bound("stop")?, step: bound("step")? }
    } else if let Ok(items) = value.cast::<PyTuple>() {
        Operand::Tuple(items.iter().map(|item| operand(&item)).collect::<Result<_>>()?)
    } else if let Ok(word) = value.cast::<PyString>() {
        Operand::Word(word.to_str()?.into())
    } else if let Ok(shape) = value.cast::<ShapeOf>() {
        Operand::ShapeOf(shape.get().0)
    } else {
        Operand::Value(expr(value)?)
    })
}

/// Compiles what `body` computes. It takes a list of nodes, one for each name, and returns a list of outputs.
#[pyfunction]
pub fn trace(names: Vec<String>, body: &Bound<PyAny>, options: Options) -> Result<Compiled> {
    Compiled::new(body.py(), build(&names, &[], body, options.limits()?)?, options)
}

/// The graph of what such a `body` computes. Its outputs have the names `titles`, if there is one for each.
pub fn build(names: &[String], titles: &[String], body: &Bound<PyAny>, limits: Limits) -> Result<Function> {
    Function::build_with(limits, || {
        let inputs: Vec<Node> = names.iter().map(|name| Node(Expr::input(name))).collect();
        let outputs: Vec<PyRef<Node>> = body.call1((inputs,))?.extract()?;
        let title = |at: usize| titles.get(at).filter(|_| titles.len() == outputs.len()).cloned();
        Ok::<_, Raised>(outputs.iter().enumerate().map(|(at, node)| Titled(title(at), node.0)).collect::<Vec<_>>())
    })
}

/// An output, which may have a name.
struct Titled(Option<String>, Expr);

impl Outputs for Titled {
    fn append_to(self, outputs: &mut Vec<(Option<String>, Expr)>) {
        outputs.push((self.0, self.1));
    }
}
