//! The results of a call as Arrow's buffers.

use pointfuse::{Job, OutRef};
use pyo3::prelude::*;

use super::{Buffer, FORMATS};
use crate::error::Result;
use crate::memory::{NumpyArray, new_array};
use crate::operands::Outs;
use crate::results::{Objects, Results, returned};

/// Whether each result is a column or a single number, and of a type that Arrow has.
#[inline(never)]
pub fn can_hold(results: &Results, job: &Job) -> bool {
    let has_format = |dtype| FORMATS.iter().any(|&(_, own)| own == dtype);
    !results.has_matrix() && job.outputs().all(|(dtype, shape)| shape.len() <= 1 && has_format(dtype))
}

/// Has `execute` write such results. Gives a buffer for each column, and a NumPy scalar for each number.
#[inline(never)]
pub fn fill_new<'py>(
    py: Python<'py>,
    job: Job,
    execute: impl FnOnce(Job, &mut [OutRef]) -> Result<()>,
) -> Result<Objects<'py>> {
    let allocate = |(dtype, shape): (_, &[usize])| match *shape {
        [rows] => Ok(Bound::new(py, Buffer::allocate(dtype, rows)?)?.into_any()),
        // SAFETY: the run writes the number before anything reads it.
        _ => unsafe { new_array(py, dtype, &[], None, None) },
    };
    let made: Objects = job.outputs().map(allocate).collect::<PyResult<_>>()?;
    let mut outs = Outs::new();
    for (object, (dtype, _)) in made.iter().zip(job.outputs()) {
        // SAFETY: the memory is new, so nothing else can see it until it is returned.
        outs.push(unsafe {
            match NumpyArray::of(object) {
                Some(number) => OutRef::from_raw(number.first(), dtype, false, &[], &[]),
                None => object.cast::<Buffer>().map_err(PyErr::from)?.get().as_output(false)?,
            }
        });
    }
    execute(job, &mut outs)?;
    drop(outs);
    Ok(made.into_iter().map(returned).collect::<PyResult<_>>()?)
}
