//! The form of a function that takes and gives flags for missing values. `pointfuse._missing` calls it.

use pointfuse::{Expr, Function, Marker, Missing};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::compile::{inputs_of, roomy};
use crate::error::Result;
use crate::function::Compiled;
use crate::results::Results;

/// The marker that Python names so.
fn marker(name: Option<String>) -> PyResult<Marker> {
    match name.as_deref() {
        None => Ok(Marker::Never),
        Some("mask") => Ok(Marker::Mask),
        Some("validity") => Ok(Marker::Validity),
        Some(other) => Err(PyValueError::new_err(format!("`{other}` is not a kind of flags"))),
    }
}

/// The function with flags of these kinds for its inputs and outputs, and whether each of its results has flags.
///
/// An array of flags for each input that has them follows the arguments, and likewise for the results.
#[pyfunction]
pub fn with_flags(
    py: Python,
    compiled: &Compiled,
    inputs: Vec<Option<String>>,
    outputs: Option<String>,
    skips_nan: bool,
) -> Result<(Compiled, Vec<bool>)> {
    let inputs = inputs.into_iter().map(marker).collect::<PyResult<_>>()?;
    let missing = Missing { inputs, outputs: marker(outputs)?, skips_nan };
    let Compiled { function: original, results, options, text, .. } = compiled;
    let mut function = original.with_missing(&missing).map_err(|error| compiled.raise(error.into()))?;
    let mut flagged = original.missing_outputs(&missing)?;
    if missing.outputs == Marker::Never {
        flagged.fill(false);
    }
    let flagged_arrays: Vec<bool> = results.arrays().map(|(_, held)| flagged[held].contains(&true)).collect();
    if results.has_matrix() {
        function = with_whole_matrices(&function, results, &flagged, missing.outputs)?;
    }
    let flags = results.leading.iter().zip(&flagged_arrays).filter(|&(_, &has_flags)| has_flags);
    let flags: Vec<_> = flags.map(|(leading, _)| leading.clone()).collect();
    let results = Results { flags: flags.len(), leading: [&results.leading[..], &flags].concat(), several: true };
    Ok((Compiled { results, text: text.clone(), ..Compiled::new(py, function, options.clone())? }, flagged_arrays))
}

/// The function with a flag for every entry of each matrix that has any, so that the flags are a matrix too.
fn with_whole_matrices(function: &Function, results: &Results, flagged: &[bool], kind: Marker) -> Result<Function> {
    Function::build_with(roomy(function.limits()), || {
        let mut outputs = function.apply(&inputs_of(function))?;
        let (mut flags, present) = (outputs.split_off(flagged.len()).into_iter(), Expr::from(kind == Marker::Validity));
        for (_, held) in results.arrays().filter(|(_, held)| flagged[held.clone()].contains(&true)) {
            outputs.extend(held.map(|output| flagged[output].then(|| flags.next()).flatten().unwrap_or(present)));
        }
        Ok(outputs)
    })
}
