//! How a function's outputs are gathered into the arrays that a call returns.

use numpy::npyffi::{NPY_ARRAY_C_CONTIGUOUS, PY_ARRAY_API};
use pointfuse::{DType, Function, Job, OutRef, Prepared};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyList, PyTuple};
use smallvec::SmallVec;

use crate::memory::{Dims, NumpyArray, packed};
use crate::operands::Outs;
use crate::pool;

pub type Objects<'py> = SmallVec<[Bound<'py, PyAny>; 2]>;
pub type Types = SmallVec<[DType; 8]>;

/// The arrays that a call returns. A matrix is one array, whose leading axes run over consecutive outputs.
#[derive(Clone)]
pub struct Results {
    /// The leading axes of each array; none, for one that is a single output.
    pub leading: Vec<Dims<usize>>,
    /// Whether they come as a tuple.
    pub several: bool,
    /// How many of the last arrays are flags, which say where the others are missing.
    pub flags: usize,
}

impl Results {
    /// An array for each output.
    pub fn plain(outputs: usize, several: bool) -> Results {
        Results { leading: vec![Dims::new(); outputs], several, flags: 0 }
    }

    /// The leading axes of each array, and the outputs that it holds.
    pub fn arrays(&self) -> impl Iterator<Item = (&[usize], std::ops::Range<usize>)> {
        let mut end = 0;
        self.leading.iter().map(move |leading| {
            let start = end;
            end += leading.iter().product::<usize>();
            (&leading[..], start..end)
        })
    }

    pub fn has_matrix(&self) -> bool {
        self.leading.iter().any(|leading| !leading.is_empty())
    }

    /// Adds the arrays of an `out` argument to an empty list.
    #[inline]
    pub fn unpack<'py>(&self, out: &Bound<'py, PyAny>, arrays: &mut Objects<'py>) -> PyResult<()> {
        if out.is_instance_of::<PyTuple>() || self.several && out.is_instance_of::<PyList>() {
            *arrays = out.try_iter()?.collect::<PyResult<_>>()?;
        } else {
            arrays.push(out.clone());
        }
        if arrays.len() != self.leading.len() {
            let (wanted, given) = (self.leading.len(), arrays.len());
            return Err(PyTypeError::new_err(format!("`out` needs an array for each result: {wanted}, not {given}")));
        }
        Ok(())
    }

    /// What a call returns for these arrays. It may take them out of the list, which is quicker than moving that.
    #[inline]
    pub fn pack<'py>(&self, py: Python<'py>, arrays: &mut Objects<'py>) -> PyResult<Bound<'py, PyAny>> {
        if self.several {
            return Ok(PyTuple::new(py, &arrays[..])?.into_any());
        }
        Ok(arrays.pop().expect("a function has a result"))
    }

    /// The type to store each output in, unless all keep their own. A matrix has one type: complex if
    /// any entry is, and of single precision if any entry is, or is a half, and no input array is `double`.
    pub fn unify(&self, prepared: &Prepared, double: bool) -> Option<Types> {
        let own: Types = prepared.outputs().map(|(dtype, _)| dtype).collect();
        let mut types = own.clone();
        let values = self.arrays().take(self.leading.len() - self.flags);
        for (_, outputs) in values.filter(|(_, outputs)| outputs.len() > 1) {
            let entries = &mut types[outputs];
            let single = !double && entries.iter().any(|dtype| dtype.part() == DType::F32 || dtype.is_half());
            let complex = entries.iter().any(|dtype| dtype.is_complex());
            entries.fill(match (single, complex) {
                (false, false) => DType::F64,
                (false, true) => DType::C128,
                (true, false) => DType::F32,
                (true, true) => DType::C64,
            });
        }
        (types != own).then_some(types)
    }

    /// The type and shape of each array.
    pub fn describe<'a>(&'a self, job: &'a Job) -> impl Iterator<Item = (DType, Dims<usize>)> {
        let describe = move |(leading, held): (&[usize], std::ops::Range<usize>)| {
            let (dtype, shape) = job.output(held.start).expect("the arrays hold the function's outputs");
            let mut whole = Dims::new();
            leading.iter().chain(shape).for_each(|&extent| whole.push(extent));
            (dtype, whole)
        };
        self.arrays().map(describe)
    }

    /// Adds new arrays for a job's outputs to `arrays`. As in NumPy, one that has the shape of an array among `values`
    /// has its axes in the same order in memory.
    #[inline]
    pub fn allocate<'py>(
        &self,
        py: Python<'py>,
        function: &Function,
        job: &Job,
        values: &[Bound<PyAny>],
        arrays: &mut Objects<'py>,
    ) -> PyResult<()> {
        for (leading, held) in self.arrays() {
            let (dtype, shape) = job.output(held.start).expect("the arrays hold the function's outputs");
            let stacked = (!leading.is_empty()).then(|| [leading, shape].concat());
            let order = if leading.is_empty() && shape.len() > 1 {
                order_like(values, shape, function.has_reductions())
            } else {
                None
            };
            let strides = order.map(|order| packed(dtype, shape, order.into_iter()));
            let shape = stacked.as_deref().unwrap_or(shape);
            // SAFETY: the strides leave no gaps, and the job writes every element before the array is returned.
            arrays.push(unsafe { pool::new_result(py, dtype, shape, strides.as_deref())? });
        }
        Ok(())
    }

    /// Says which axes of each array run over outputs, or refuses an array that lacks them.
    #[inline]
    pub fn stack(&self, outs: &mut Outs) -> PyResult<()> {
        if !self.has_matrix() {
            return Ok(());
        }
        for (out, leading) in std::mem::take(outs).into_iter().zip(&self.leading) {
            if !out.shape().starts_with(leading) {
                return Err(PyValueError::new_err(format!(
                    "the shape of `out` must start with {leading:?}, and is {:?}",
                    out.shape()
                )));
            }
            outs.push(out.stacked(leading.len()));
        }
        Ok(())
    }

    /// Adds the type of each output within these arrays to `types`.
    #[inline]
    pub fn add_types(&self, outs: &[OutRef], types: &mut Types) {
        for (out, (_, outputs)) in outs.iter().zip(self.arrays()) {
            outputs.for_each(|_| types.push(out.dtype()));
        }
    }
}

/// The axes of a result, fastest first, unless they are in row-major order. They follow the first array among `values` that
/// repeats along no axis and has this shape, or else has it once some axes are reduced.
fn order_like(values: &[Bound<PyAny>], shape: &[usize], may_be_reduced: bool) -> Option<Dims<usize>> {
    let arrays = || values.iter().filter_map(NumpyArray::of).filter(|array| !array.strides().contains(&0));
    // The strides of the axes that are left, if the result's long axes are among the array's, in their order.
    let kept_strides = |array: &NumpyArray| -> Option<Dims<usize>> {
        let mut axes = std::iter::zip(array.shape(), array.strides());
        let stride = |&extent: &usize| match extent {
            1 => Some(usize::MAX),
            _ => axes.find(|&(&own, _)| own == extent).map(|(_, stride)| stride.unsigned_abs()),
        };
        shape.iter().map(stride).collect()
    };
    let has_shape = |array: &NumpyArray| array.shape().iter().eq(shape);
    let reduced = || arrays().filter(|_| may_be_reduced).find(|array| kept_strides(array).is_some());
    let model = arrays().find(has_shape).or_else(reduced).filter(|model| !model.has(NPY_ARRAY_C_CONTIGUOUS))?;
    let (mut order, strides): (Dims<usize>, _) = ((0..shape.len()).rev().collect(), kept_strides(&model)?);
    order.sort_by_key(|&axis| strides[axis]);
    Some(order)
}

/// A new array as a result: one without axes becomes a NumPy scalar.
pub fn returned(array: Bound<'_, PyAny>) -> PyResult<Bound<'_, PyAny>> {
    let py = array.py();
    // SAFETY: `PyArray_Return` takes over a reference to any object, and gives a new one.
    unsafe { Bound::from_owned_ptr_or_err(py, PY_ARRAY_API.PyArray_Return(py, array.into_ptr().cast())) }
}
