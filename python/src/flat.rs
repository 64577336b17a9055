//! Calls on small, packed NumPy arrays of one shape, which skip the planning of a run.

use numpy::npyffi::{NPY_ARRAY_C_CONTIGUOUS, NPY_ARRAY_WRITEABLE};
use pointfuse::{Evaluate, FlatArg};
use pyo3::prelude::*;
use smallvec::SmallVec;

use crate::error::Result;
use crate::function::Compiled;
use crate::memory::{self, NumpyArray, new_array};
use crate::results::{Objects, Types};
use crate::run::Request;

/// The results, if this call can take the short way.
#[inline]
pub fn run<'py>(py: Python<'py>, compiled: &Compiled, request: &mut Request<'py>) -> Result<Option<Objects<'py>>> {
    if !request.shape.is_empty() || compiled.options.max_steps.is_some() || compiled.results.has_matrix() {
        return Ok(None);
    }
    let (mut args, mut shape) = (SmallVec::<[FlatArg; 8]>::new(), &[][..]);
    let mut packed = |value, flags| {
        let array = NumpyArray::of(value).filter(|array| array.has(flags) && !array.is_swapped())?;
        shape = if shape.is_empty() { array.shape() } else { shape };
        // Without axes it would broadcast, and come back as a scalar.
        let fits = !array.shape().is_empty() && array.shape().iter().eq(shape);
        array.dtype().filter(|_| fits).map(|dtype| (dtype, array.first()))
    };
    for value in &request.values {
        args.push(match packed(value, NPY_ARRAY_C_CONTIGUOUS) {
            Some((dtype, first)) => FlatArg::Array(dtype, first),
            None if let Some(number) = memory::scalar(value)? => FlatArg::Scalar(number),
            None => return Ok(None),
        });
    }
    let (mut types, mut outs) = (Types::new(), SmallVec::<[*mut u8; 4]>::new());
    if let Some(given) = &request.out {
        let [out] = &given[..] else { return Ok(None) };
        let Some((dtype, first)) = packed(out, NPY_ARRAY_C_CONTIGUOUS | NPY_ARRAY_WRITEABLE) else { return Ok(None) };
        types.push(dtype);
        outs.push(first);
    }
    let runner = compiled.program.runner();
    let flat = runner.flat(&args, &types, shape.iter().product(), compiled.options.contract);
    let Some(flat) = flat.filter(|_| !shape.is_empty()) else { return Ok(None) };
    let mut made = Objects::new();
    for dtype in flat.outputs().skip(outs.len()) {
        // SAFETY: the run writes every element.
        let array = unsafe { new_array(py, dtype, shape, None, None)? };
        outs.extend(NumpyArray::of(&array).map(NumpyArray::first));
        made.push(array);
    }
    // SAFETY: the arrays are packed, of one shape and alive. There is one `out`, or else the outputs are new.
    Ok(unsafe { flat.run(&outs) }.then(|| request.out.take().unwrap_or(made)))
}
