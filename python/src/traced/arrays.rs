//! The arrays of a plan: where each comes from, and the views of them that its runs take.

use std::ops::Range;

use numpy::npyffi::{NPY_ARRAY_OWNDATA, NPY_ARRAY_WRITEABLE, PY_ARRAY_API};
use pointfuse::{DType, View};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use smallvec::SmallVec;

use super::from_tuple;
use crate::kept::intern;
use crate::memory::{self, NumpyArray, new_array};
use crate::pool;
use crate::run::not_native;

/// The object that each of a plan's sources has given.
pub type Slots<'py> = SmallVec<[Bound<'py, PyAny>; 12]>;

/// A type of elements. Python gives it as an array that has it.
#[derive(Clone, Copy)]
pub struct Element {
    pub dtype: DType,
    pub is_swapped: bool,
}

impl<'py> FromPyObject<'_, 'py> for Element {
    type Error = PyErr;

    fn extract(model: Borrowed<'_, 'py, PyAny>) -> PyResult<Element> {
        let array = NumpyArray::of(&model).ok_or_else(not_native)?;
        Ok(Element { dtype: array.supported_dtype("an array")?, is_swapped: array.is_swapped() })
    }
}

/// All that describes an array but where it starts.
pub struct Layout {
    pub element: Element,
    pub shape: Vec<usize>,
    /// In bytes.
    pub strides: Vec<isize>,
}

from_tuple!(Layout { element, shape, strides });

/// Where an array starts.
#[derive(Clone, Copy)]
pub struct Start {
    pub slot: usize,
    /// In bytes, from the first element of the array in that slot.
    pub offset: isize,
}

from_tuple!(Start { slot, offset });

impl Start {
    #[inline]
    pub fn address(self, slots: &Slots) -> *mut u8 {
        NumpyArray::of(&slots[self.slot]).expect("the guards have seen an array").first().wrapping_offset(self.offset)
    }
}

impl Layout {
    pub fn reach(&self) -> Range<i128> {
        View::reach(self.element.dtype, &self.shape, &self.strides)
    }

    fn bytes(&self) -> usize {
        self.element.dtype.size() * self.shape.iter().product::<usize>()
    }

    /// Whether an array has this layout, and memory of its own that can be written.
    pub fn can_be(&self, array: NumpyArray) -> bool {
        (array.dtype(), array.is_swapped()) == (Some(self.element.dtype), self.element.is_swapped)
            && (array.shape(), array.strides()) == (&self.shape[..], &self.strides[..])
            && array.has(NPY_ARRAY_WRITEABLE | NPY_ARRAY_OWNDATA)
    }

    /// Whether it has all the bytes of an array.
    pub fn fills(&self, array: NumpyArray) -> bool {
        array.dtype().is_some_and(|dtype| View::reach(dtype, array.shape(), array.strides()) == self.reach())
    }

    /// A NumPy array that keeps the array in its slot alive. It can be written only if that one can.
    pub fn view<'py>(&self, start: Start, slots: &Slots<'py>, is_writable: bool) -> PyResult<Bound<'py, PyAny>> {
        let (Layout { element, shape, strides }, base) = (self, &slots[start.slot]);
        let py = base.py();
        // SAFETY: `Plan::new` has seen that it lies within `base`. `PyArray_SetBaseObject` takes over the reference.
        let view = unsafe {
            let view = new_array(py, element.dtype, shape, Some(strides), Some(start.address(slots)))?;
            if PY_ARRAY_API.PyArray_SetBaseObject(py, view.as_ptr().cast(), base.clone().into_ptr()) != 0 {
                return Err(PyErr::fetch(py));
            }
            view
        };
        if is_writable && NumpyArray::of(base).is_some_and(|base| base.has(NPY_ARRAY_WRITEABLE)) {
            view.call_method1(intern!(py, "setflags"), (true,))?;
        }
        match element.is_swapped {
            true => view.call_method1("view", (view.getattr("dtype")?.call_method0("newbyteorder")?,)),
            false => Ok(view),
        }
    }
}

/// Where a plan gets an array or a number.
pub enum Source {
    /// The object that the guards found at this position.
    Found(usize),
    /// The same, but a NumPy scalar becomes an array.
    Scalar(usize),
    /// A new array, whose strides leave no gaps.
    New(Layout),
    Constant(Py<PyAny>),
}

impl<'py> FromPyObject<'_, 'py> for Source {
    type Error = PyErr;

    fn extract(tuple: Borrowed<'_, 'py, PyAny>) -> PyResult<Source> {
        let first = tuple.get_item(1)?;
        Ok(match tuple.get_item(0)?.extract()? {
            "found" => Source::Found(first.extract()?),
            "scalar" => Source::Scalar(first.extract()?),
            "new" => Source::New(first.extract()?),
            "constant" => Source::Constant(first.unbind()),
            other => return Err(PyValueError::new_err(format!("`{other}` is no source"))),
        })
    }
}

impl Source {
    #[inline]
    pub fn get<'py>(&self, py: Python<'py>, found: &[Bound<'py, PyAny>]) -> PyResult<Bound<'py, PyAny>> {
        match self {
            Source::Found(position) => Ok(found[*position].clone()),
            Source::Scalar(position) => memory::scalar_as_array(&found[*position])?.ok_or_else(not_native),
            Source::New(Layout { element, shape, strides }) => {
                // SAFETY: `Plan::new` has seen that the strides leave no gaps. The runs write what they read of it.
                unsafe { pool::new_result(py, element.dtype, shape, Some(strides)) }
            }
            Source::Constant(array) => Ok(array.bind(py).clone()),
        }
    }

    /// The bytes that its array has, counted from its first element.
    pub fn reach(&self, py: Python, found: &[Bound<PyAny>]) -> Option<Range<i128>> {
        match self {
            Source::New(layout) => {
                Some(layout.reach()).filter(|own| own.start == 0 && own.end <= layout.bytes() as i128)
            }
            _ => {
                let object = self.get(py, found).ok()?;
                let array = NumpyArray::of(&object)?;
                Some(View::reach(array.dtype()?, array.shape(), array.strides()))
            }
        }
    }
}
