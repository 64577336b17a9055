//! A function's steps, from which `pointfuse._outline` derives functions for labelled and chunked arrays.

use pointfuse::{Expr, StepKind};
use pyo3::exceptions::PyIndexError;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::compile::roomy;
use crate::error::{Raised, Result};
use crate::function::Compiled;
use crate::trace::Node;

/// `pointfuse::Step`, which says what the fields mean.
#[pyclass(frozen, get_all, module = "pointfuse._native")]
pub struct Step {
    kind: &'static str,
    name: &'static str,
    operands: Vec<usize>,
    number: Option<i128>,
    axes: Option<Vec<i32>>,
    keepdims: bool,
    word: Option<&'static str>,
    within: Option<usize>,
}

/// The steps of a function, and the step that gives each output.
#[pyfunction]
pub fn outline(compiled: &Compiled) -> (Vec<Step>, Vec<usize>) {
    let (steps, outputs) = compiled.function.outline();
    let converted = |pointfuse::Step { kind, name, operands, number, axes, keepdims, word, within, .. }| {
        let kind = match kind {
            StepKind::ElementWise => "element-wise",
            StepKind::Reduction => "reduction",
            StepKind::Move => "move",
            StepKind::Notation => "notation",
        };
        Step { kind, name, operands, number, axes, keepdims, word, within }
    };
    (steps.into_iter().map(converted).collect(), outputs)
}

/// The values of the `wanted` steps for these arguments, in the function that is being traced.
///
/// `replacements` has a pair for some of the steps: a list of earlier steps, and what makes the step of their values.
#[pyfunction]
pub fn apply_by_steps(
    compiled: &Compiled,
    arguments: Vec<PyRef<Node>>,
    replacements: &Bound<PyDict>,
    wanted: Vec<usize>,
) -> Result<Vec<Node>> {
    let pick = |values: &[Expr], steps: Vec<usize>| -> PyResult<Vec<Node>> {
        let node = |at: usize| values.get(at).copied().map(Node).ok_or_else(|| PyIndexError::new_err("no such step"));
        steps.into_iter().map(node).collect()
    };
    let arguments: Vec<Expr> = arguments.iter().map(|node| node.0).collect();
    let values = compiled.function.apply_by_steps(&arguments, |at, earlier| {
        let Some(replacement) = replacements.get_item(at)? else { return Ok::<_, Raised>(None) };
        let (operands, make): (Vec<usize>, Bound<PyAny>) = replacement.extract()?;
        let made = make.call1((pick(earlier, operands)?,))?;
        Ok(Some(made.cast::<Node>().map_err(PyErr::from)?.get().0))
    })?;
    Ok(pick(&values, wanted)?)
}

/// The same as `trace`, for a function that is derived from `compiled`, and so may be somewhat past its limits.
///
/// If it has as many outputs, they keep their names.
#[pyfunction]
pub fn derive(compiled: &Compiled, names: Vec<String>, body: &Bound<PyAny>) -> Result<Compiled> {
    let function = crate::trace::build(&names, compiled.function.outputs(), body, roomy(compiled.function.limits()))?;
    Compiled::new(body.py(), function, compiled.options.clone())
}
