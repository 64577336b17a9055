//! Numbers and arrays as Python holds them.

use std::ptr::null_mut;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;

use numpy::npyffi::{self, NPY_ARRAY_WRITEABLE, NPY_TYPES, NpyTypes, PY_ARRAY_API, PyArray_Descr, npy_intp};
use numpy::{PyArrayDescr, PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pointfuse::{DType, Scalar, View, ViewMut};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::ffi::PyTypeObject;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyCapsule, PyComplex, PyFloat, PyInt, PyType};
use smallvec::SmallVec;

use crate::dlpack;
use crate::error::Result;
use crate::kept::Kept;

/// One number for each axis.
pub type Dims<T> = SmallVec<[T; 4]>;

/// `Dims::from_slice`, without a call of `memcpy` for the commonest length.
#[inline(always)]
fn dims<T: Copy>(numbers: &[T]) -> Dims<T> {
    if let [only] = *numbers { Dims::from_buf_and_len([only; 4], 1) } else { Dims::from_slice(numbers) }
}

/// The elements of an array. They are valid while the object that they were found in is alive.
#[derive(Clone)]
pub struct Memory {
    pub first: *mut u8,
    pub dtype: DType,
    pub swapped: bool,
    pub writable: bool,
    pub shape: Dims<usize>,
    /// In bytes.
    pub strides: Dims<isize>,
    /// The CUDA device that holds them, unless the host does.
    pub device: Option<usize>,
}

/// Whether it is a plain Python number.
#[inline]
pub fn is_scalar(value: &Bound<PyAny>) -> bool {
    value.is_exact_instance_of::<PyFloat>()
        || value.is_instance_of::<PyInt>()
        || value.is_exact_instance_of::<PyComplex>()
}

pub fn read_only() -> PyErr {
    PyValueError::new_err("`out` is read-only")
}

/// The value of a plain Python number. NumPy's scalars are not among them: they keep their types.
pub fn scalar(value: &Bound<PyAny>) -> PyResult<Option<Scalar>> {
    Ok(Some(if let Ok(float) = value.cast_exact::<PyFloat>() {
        Scalar::Float(float.value())
    } else if let Ok(truth) = value.cast::<PyBool>() {
        Scalar::Bool(truth.is_true())
    } else if value.is_instance_of::<PyInt>() {
        let exact = value.extract().map(Scalar::Int).or_else(|_| value.extract().map(Scalar::UInt));
        exact.or_else(|_| value.extract().map(Scalar::RoundedInt))?
    } else if value.is_exact_instance_of::<PyComplex>() {
        Scalar::Complex(value.extract()?)
    } else {
        return Ok(None);
    }))
}

/// A NumPy scalar as an array with no axes.
pub fn scalar_as_array<'py>(value: &Bound<'py, PyAny>) -> PyResult<Option<Bound<'py, PyAny>>> {
    let py = value.py();
    // SAFETY: the object is converted only if it is one of NumPy's scalars, and the result is a new reference.
    unsafe {
        let generic = npyffi::get_type_object(py, NpyTypes::PyGenericArrType_Type);
        if pyo3::ffi::PyObject_TypeCheck(value.as_ptr(), generic) == 0 {
            return Ok(None);
        }
        Bound::from_owned_ptr_or_err(py, PY_ARRAY_API.PyArray_FromScalar(py, value.as_ptr(), null_mut())).map(Some)
    }
}

/// NumPy's numbers for the types. Where two are for one type, the first is the usual one.
const NUMBERS: [(NPY_TYPES, DType); 16] = {
    use {DType::*, NPY_TYPES::*};
    let wide = size_of::<std::ffi::c_long>() == 8;
    [
        (NPY_DOUBLE, F64),
        (NPY_FLOAT, F32),
        (NPY_LONG, if wide { I64 } else { I32 }),
        (NPY_ULONG, if wide { U64 } else { U32 }),
        (NPY_INT, I32),
        (NPY_UINT, U32),
        (NPY_LONGLONG, I64),
        (NPY_ULONGLONG, U64),
        (NPY_BOOL, Bool),
        (NPY_BYTE, I8),
        (NPY_UBYTE, U8),
        (NPY_SHORT, I16),
        (NPY_USHORT, U16),
        (NPY_CFLOAT, C64),
        (NPY_CDOUBLE, C128),
        (NPY_HALF, F16),
    ]
};

/// NumPy's object for a type.
pub fn descriptor(py: Python<'_>, dtype: DType) -> PyResult<Bound<'_, PyArrayDescr>> {
    let Some(&(number, _)) = NUMBERS.iter().find(|(_, of)| *of == dtype) else { return bfloat16(py) };
    // SAFETY: for a built-in type, it gives a new reference to a descriptor.
    Ok(unsafe {
        Bound::from_owned_ptr(py, PY_ARRAY_API.PyArray_DescrFromType(py, number as _).cast()).cast_into_unchecked()
    })
}

/// The one type that NumPy lacks. The package `ml_dtypes` adds it.
#[cold]
fn bfloat16(py: Python<'_>) -> PyResult<Bound<'_, PyArrayDescr>> {
    static LOAD: Kept<Py<PyAny>> = Kept::new();
    PyArrayDescr::new(py, LOAD.import(py, "pointfuse._halves", "bfloat16")?.call0()?)
}

/// The type of this size among those that NumPy marks with the letter `kind`.
pub fn dtype_of(kind: u8, size: usize) -> Option<DType> {
    use DType::*;
    let kin: &[DType] = match kind {
        b'f' => &[F64, F32, F16],
        b'i' => &[I64, I32, I16, I8],
        b'u' => &[U8, U16, U32, U64],
        b'c' => &[C128, C64],
        b'b' => &[Bool],
        _ => &[],
    };
    kin.iter().copied().find(|dtype| dtype.size() == size)
}

#[cold]
pub fn unsupported(name: &str, dtype: impl std::fmt::Display) -> PyErr {
    PyTypeError::new_err(format!(
        "`{name}` holds {dtype}, which is not supported: convert it to bool, an integer type, float16, bfloat16, \
         float32, float64, complex64 or complex128"
    ))
}

/// `numpy.ndarray`. A call asks for it a dozen times, so it is kept where it takes just a load to find.
#[inline]
fn array_class(py: Python) -> *mut PyTypeObject {
    static CLASS: Kept<Py<PyType>> = Kept::new();
    CLASS.get_or_init(py, || py.get_type::<PyUntypedArray>().unbind()).as_ptr().cast()
}

/// A NumPy array with these strides, or row-major. Without `first` it has new memory, which is not initialised.
///
/// # Safety
///
/// Nothing may read or write its elements unless they are valid memory.
pub unsafe fn new_array<'py>(
    py: Python<'py>,
    dtype: DType,
    shape: &[usize],
    strides: Option<&[isize]>,
    first: Option<*mut u8>,
) -> PyResult<Bound<'py, PyAny>> {
    let descriptor: *mut PyArray_Descr = descriptor(py, dtype)?.into_dtype_ptr();
    let strides = strides.map_or(null_mut(), |strides| strides.as_ptr().cast_mut());
    // SAFETY: NumPy takes over the descriptor, copies the extents and strides, and gives a new reference.
    unsafe {
        let array = PY_ARRAY_API.PyArray_NewFromDescr(
            py,
            array_class(py),
            descriptor,
            shape.len() as _,
            shape.as_ptr().cast::<npy_intp>().cast_mut(),
            strides,
            first.unwrap_or(null_mut()).cast(),
            0,
            null_mut(),
        );
        Bound::from_owned_ptr_or_err(py, array)
    }
}

/// The strides of an array without gaps, whose axes lie in memory in this order, the fastest first.
pub fn packed(dtype: DType, shape: &[usize], order: impl Iterator<Item = usize>) -> Dims<isize> {
    let (mut strides, mut stride) = (Dims::from_elem(0, shape.len()), dtype.size() as isize);
    for axis in order {
        strides[axis] = stride;
        stride = stride.saturating_mul(shape[axis].max(1) as isize);
    }
    strides
}

/// A NumPy array that is not of a subclass.
#[derive(Clone, Copy)]
pub struct NumpyArray<'a, 'py>(&'a Bound<'py, PyUntypedArray>);

impl<'a, 'py> NumpyArray<'a, 'py> {
    #[inline]
    pub fn of(value: &'a Bound<'py, PyAny>) -> Option<Self> {
        // SAFETY: the object is cast only if it is an array.
        (value.get_type_ptr() == array_class(value.py())).then(|| Self(unsafe { value.cast_unchecked() }))
    }

    #[inline]
    pub fn first(self) -> *mut u8 {
        // SAFETY: the pointer is to the live array.
        unsafe { (*self.0.as_array_ptr()).fields.data.cast() }
    }

    /// Whether it has all of these flags.
    #[inline]
    pub fn has(self, flags: i32) -> bool {
        // SAFETY: the pointer is to the live array.
        unsafe { (*self.0.as_array_ptr()).fields.flags & flags == flags }
    }

    #[inline]
    pub fn shape(self) -> &'a [usize] {
        self.0.shape()
    }

    #[inline]
    pub fn strides(self) -> &'a [isize] {
        self.0.strides()
    }

    /// The type of its elements, or an error that calls it `name`.
    #[inline(always)]
    pub fn supported_dtype(self, name: &str) -> PyResult<DType> {
        self.dtype().ok_or_else(|| unsupported(name, self.0.dtype()))
    }

    #[inline]
    fn descriptor(self) -> &'a PyArray_Descr {
        // SAFETY: the live array holds its descriptor.
        unsafe { &*(*self.0.as_array_ptr()).fields.descr }
    }

    #[inline]
    pub fn dtype(self) -> Option<DType> {
        const BY_NUMBER: [Option<DType>; 32] = {
            let (mut table, mut at) = ([None; 32], 0);
            while at < NUMBERS.len() {
                table[NUMBERS[at].0 as usize] = Some(NUMBERS[at].1);
                at += 1;
            }
            table
        };
        BY_NUMBER.get(self.descriptor().fields.type_num as usize).copied().unwrap_or_else(|| self.added_dtype())
    }

    /// Its type, if that is the `bfloat16` of `ml_dtypes`. NumPy gives such a type its number when it is imported.
    #[cold]
    fn added_dtype(self) -> Option<DType> {
        static BFLOAT16: AtomicI32 = AtomicI32::new(i32::MIN);
        let number = self.descriptor().fields.type_num;
        if number != BFLOAT16.load(Relaxed) {
            let (dtype, is_registered) = (self.0.dtype(), number >= NPY_TYPES::NPY_USERDEF as i32);
            let has_its_name = dtype.typeobj().fully_qualified_name().is_ok_and(|name| name == "ml_dtypes.bfloat16");
            if !(is_registered && has_its_name && dtype.itemsize() == DType::BF16.size()) {
                return None;
            }
            BFLOAT16.store(number, Relaxed);
        }
        Some(DType::BF16)
    }

    #[inline]
    pub fn is_swapped(self) -> bool {
        self.descriptor().fields.byteorder as u8 == if cfg!(target_endian = "big") { b'<' } else { b'>' }
    }
}

/// The elements of each of these values that is an array of a known type.
pub fn arrays_among(values: &[Bound<PyAny>]) -> impl Iterator<Item = Memory> {
    values.iter().filter_map(|value| Memory::of(value, "").ok().flatten())
}

impl Memory {
    /// The elements of a plain NumPy array or of a DLPack capsule. `name` is what an error calls it.
    #[inline]
    pub fn of(value: &Bound<PyAny>, name: &str) -> PyResult<Option<Memory>> {
        let Some(array) = NumpyArray::of(value) else {
            return value.cast::<PyCapsule>().ok().map(|capsule| dlpack::memory(capsule, name)).transpose();
        };
        Ok(Some(Memory {
            first: array.first(),
            dtype: array.supported_dtype(name)?,
            swapped: array.is_swapped(),
            writable: array.has(NPY_ARRAY_WRITEABLE),
            shape: dims(array.shape()),
            strides: dims(array.strides()),
            device: None,
        }))
    }

    /// The elements as an argument.
    ///
    /// # Safety
    ///
    /// Their owner must live for `'a`. As with NumPy's own operations, the program must not write to them meanwhile.
    #[inline]
    pub unsafe fn view<'a>(&self) -> Result<View<'a>> {
        // SAFETY: the owner describes its elements truly, and the caller keeps it alive.
        let view = unsafe {
            match self.device {
                None => View::from_raw(self.first, self.dtype, &self.shape, &self.strides)?,
                Some(device) => dlpack::view(device, self)?,
            }
        };
        Ok(if self.swapped { view.byte_swapped() } else { view })
    }

    /// The elements as an output.
    ///
    /// # Safety
    ///
    /// Their owner must live for `'a`, and the program must not use them meanwhile.
    #[inline]
    pub unsafe fn view_mut<'a>(&self) -> Result<ViewMut<'a>> {
        if !self.writable {
            return Err(read_only().into());
        }
        // SAFETY: the owner describes its elements truly and allows writing, and the caller keeps it alive.
        let view = unsafe {
            match self.device {
                None => ViewMut::from_raw(self.first, self.dtype, &self.shape, &self.strides)?,
                Some(device) => dlpack::view_mut(device, self)?,
            }
        };
        Ok(if self.swapped { view.byte_swapped() } else { view })
    }

    /// The addresses from the lowest byte to just past the highest.
    pub fn extent(&self) -> std::ops::Range<i128> {
        let (first, reach) = (self.first.addr() as i128, View::reach(self.dtype, &self.shape, &self.strides));
        first + reach.start..first + reach.end
    }

    /// Whether any byte belongs to both.
    pub fn overlaps(&self, other: &Memory, py: Python) -> PyResult<bool> {
        let (ours, theirs) = (self.extent(), other.extent());
        if self.device != other.device || ours.end <= theirs.start || theirs.end <= ours.start {
            return Ok(false);
        }
        // SAFETY: `shares_memory` works from addresses and strides alone, and nothing else sees these arrays.
        let outline =
            |of: &Memory| unsafe { new_array(py, of.dtype.in_kernels(), &of.shape, Some(&of.strides), Some(of.first)) };
        py.import("numpy")?.call_method1("shares_memory", (outline(self)?, outline(other)?))?.is_truthy()
    }
}
