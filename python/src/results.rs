//! How a function's outputs are gathered into the arrays that a call returns.

use numpy::npyffi::PY_ARRAY_API;
use pointfuse::{DType, Job, Prepared, ViewMut};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyList, PyTuple};
use smallvec::SmallVec;

use crate::error::Result;
use crate::memory::{Dims, Memory, arrays_among, new_array, packed};

pub type Objects<'py> = SmallVec<[Bound<'py, PyAny>; 2]>;
pub type Types = SmallVec<[DType; 8]>;
pub type Views<'a> = SmallVec<[ViewMut<'a>; 1]>;

/// The arrays that a call returns. A matrix is one array, whose leading axes run over consecutive outputs.
#[derive(Clone)]
pub struct Results {
    /// The leading axes of each array; none, for one that is a single output.
    pub leading: Vec<Dims<usize>>,
    /// Whether they come as a tuple.
    pub several: bool,
}

impl Results {
    /// An array for each output.
    pub fn plain(outputs: usize, several: bool) -> Results {
        Results { leading: vec![Dims::new(); outputs], several }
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

    /// The arrays in an `out` argument.
    pub fn unpack<'py>(&self, out: &Bound<'py, PyAny>) -> PyResult<Objects<'py>> {
        let arrays: Objects = match out.is_instance_of::<PyTuple>() || self.several && out.is_instance_of::<PyList>() {
            true => out.try_iter()?.collect::<PyResult<_>>()?,
            false => [out.clone()].into_iter().collect(),
        };
        if arrays.len() != self.leading.len() {
            let (wanted, given) = (self.leading.len(), arrays.len());
            return Err(PyTypeError::new_err(format!("`out` needs an array for each result: {wanted}, not {given}")));
        }
        Ok(arrays)
    }

    /// What a call returns for these arrays.
    pub fn pack<'py>(&self, py: Python<'py>, mut arrays: Objects<'py>) -> PyResult<Bound<'py, PyAny>> {
        if self.several { Ok(PyTuple::new(py, arrays)?.into_any()) } else { Ok(arrays.swap_remove(0)) }
    }

    /// The type to store each output in, unless all keep their own. A matrix has one type: complex if
    /// any entry is, and of single precision if any entry is and no input array is `double`.
    pub fn unify(&self, prepared: &Prepared, double: bool) -> Option<Types> {
        let own: Types = prepared.outputs().map(|(dtype, _)| dtype).collect();
        let mut types = own.clone();
        for (_, outputs) in self.arrays().filter(|(_, outputs)| outputs.len() > 1) {
            let entries = &mut types[outputs];
            let single = !double && entries.iter().any(|dtype| dtype.part() == DType::F32);
            let complex = entries.iter().any(|dtype| dtype.is_complex());
            entries
                .fill([[DType::F64, DType::C128], [DType::F32, DType::C64]][usize::from(single)][usize::from(complex)]);
        }
        (types != own).then_some(types)
    }

    /// The type and shape of each array.
    pub fn describe<'a>(&'a self, job: &'a Job) -> impl Iterator<Item = (DType, Dims<usize>)> {
        let mut outputs = job.outputs();
        let describe = move |(leading, held): (&[usize], std::ops::Range<usize>)| {
            let (dtype, shape) = outputs.nth(held.len() - 1).expect("the arrays hold the function's outputs");
            let mut whole = Dims::new();
            leading.iter().chain(shape).for_each(|&extent| whole.push(extent));
            (dtype, whole)
        };
        self.arrays().map(describe)
    }

    /// New arrays, with a view of each added to `views`. As in NumPy, one that has the shape of an array among
    /// `values` has its axes in the same order in memory.
    ///
    /// # Safety
    ///
    /// The arrays must live for `'a`, and nothing else may use them meanwhile.
    #[inline]
    pub unsafe fn allocate<'a, 'py>(
        &self,
        py: Python<'py>,
        job: &Job,
        values: &[Bound<PyAny>],
        views: &mut Views<'a>,
    ) -> Result<Objects<'py>> {
        let mut arrays = Objects::new();
        for ((dtype, shape), leading) in self.describe(job).zip(&self.leading) {
            let strides =
                if leading.is_empty() && shape.len() > 1 { strides_like(values, dtype, &shape) } else { None };
            // SAFETY: the strides leave no gaps, so they stay within the memory that NumPy allocates.
            let array = unsafe { new_array(py, dtype, &shape, strides.as_deref(), None)? };
            let memory = Memory::of(&array, "the result")?.expect("NumPy has made it");
            // SAFETY: as the caller promises.
            views.push(unsafe { memory.output()? }.stacked(leading.len()));
            arrays.push(array);
        }
        Ok(arrays)
    }

    /// Adds a view of each of the arrays of an `out` argument to `views`, unless one is of another library's type.
    ///
    /// # Safety
    ///
    /// The arrays must live for `'a`, and the program must not use them meanwhile.
    #[inline]
    pub unsafe fn add_views<'a>(&self, arrays: &[Bound<PyAny>], views: &mut Views<'a>) -> Result<bool> {
        for (array, leading) in arrays.iter().zip(&self.leading) {
            let Some(memory) = Memory::of(array, "out")? else { return Ok(false) };
            if !leading.is_empty() && !memory.shape.starts_with(leading) {
                let message = format!("the shape of `out` must start with {leading:?}, and is {:?}", memory.shape);
                return Err(PyValueError::new_err(message).into());
            }
            for earlier in arrays_among(&arrays[..views.len()]) {
                if memory.overlaps(&earlier, array.py())? {
                    return Err(PyValueError::new_err("the arrays of `out` overlap one another").into());
                }
            }
            // SAFETY: as the caller promises, and it shares no byte with another.
            views.push(unsafe { memory.output()? }.stacked(leading.len()));
        }
        Ok(true)
    }

    /// The type of each output within these views.
    #[inline]
    pub fn types_of(&self, views: &[ViewMut]) -> Types {
        let mut types = Types::new();
        for (view, (_, outputs)) in views.iter().zip(self.arrays()) {
            outputs.for_each(|_| types.push(view.dtype()));
        }
        types
    }
}

/// Strides in the order of the first array among `values` that has this shape and repeats along no axis.
fn strides_like(values: &[Bound<PyAny>], dtype: DType, shape: &[usize]) -> Option<Dims<isize>> {
    let model = arrays_among(values).find(|array| array.shape[..] == *shape && !array.strides.contains(&0))?;
    let mut order: Dims<usize> = (0..shape.len()).rev().collect();
    order.sort_by_key(|&axis| model.strides[axis].unsigned_abs());
    Some(packed(dtype, shape, order.into_iter()))
}

/// A new array as a result: one without axes becomes a NumPy scalar.
pub fn returned(array: Bound<'_, PyAny>) -> PyResult<Bound<'_, PyAny>> {
    let py = array.py();
    // SAFETY: `PyArray_Return` takes over a reference to any object, and gives a new one.
    unsafe { Bound::from_owned_ptr_or_err(py, PY_ARRAY_API.PyArray_Return(py, array.into_ptr().cast())) }
}
