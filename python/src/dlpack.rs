//! Arrays that another library lends through a DLPack capsule.

use std::ffi::{CStr, c_void};

use pointfuse::{DType, View, ViewMut};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::error::Result;
use crate::memory::{Dims, Memory, dtype_of, packed, unsupported};

/// `DLManagedTensorVersioned`, which a capsule named `dltensor_versioned` holds.
#[repr(C)]
struct Versioned {
    major: u32,
    minor: u32,
    manager: *mut c_void,
    deleter: *mut c_void,
    flags: u64,
    tensor: Tensor,
}

const READ_ONLY: u64 = 1;
/// The owner has lent a copy, so what is written to it would be lost.
const IS_COPIED: u64 = 2;

/// `DLTensor`, which a capsule named `dltensor` starts with.
#[repr(C)]
struct Tensor {
    data: *mut c_void,
    device_type: i32,
    device_id: i32,
    ndim: i32,
    code: u8,
    bits: u8,
    lanes: u16,
    shape: *const i64,
    /// In elements, or null for a row-major array.
    strides: *const i64,
    byte_offset: u64,
}

/// The code of the one family of types that NumPy has no letter for.
const BFLOAT: u8 = 4;

const CPU: i32 = 1;
const CUDA: i32 = 2;
const CUDA_HOST: i32 = 3;
const CUDA_MANAGED: i32 = 13;

/// A capsule's tensor, and whether it may be written.
fn tensor<'a>(capsule: &'a Bound<PyCapsule>) -> PyResult<(&'a Tensor, bool)> {
    const VERSIONED: Option<&CStr> = Some(c"dltensor_versioned");
    if !capsule.is_valid_checked(VERSIONED) {
        // SAFETY: by the protocol, a capsule with this name holds a tensor for as long as it lives.
        return Ok((unsafe { capsule.pointer_checked(Some(c"dltensor"))?.cast::<Tensor>().as_ref() }, true));
    }
    let pointer = capsule.pointer_checked(VERSIONED)?;
    // SAFETY: by the protocol, every version starts with its major number.
    let major = unsafe { pointer.cast::<u32>().read() };
    if major != 1 {
        return Err(PyTypeError::new_err(format!("an array is lent through DLPack {major}, and only 1 is supported")));
    }
    // SAFETY: this is the layout of that version, which the capsule holds for as long as it lives.
    let versioned = unsafe { pointer.cast::<Versioned>().as_ref() };
    Ok((&versioned.tensor, versioned.flags & (READ_ONLY | IS_COPIED) == 0))
}

impl Tensor {
    fn cuda_device(&self) -> Option<usize> {
        matches!(self.device_type, CUDA | CUDA_MANAGED).then_some(self.device_id as usize)
    }
}

/// The elements of a capsule. It is borrowed, not consumed, so its own destructor releases them.
pub fn memory(capsule: &Bound<PyCapsule>, name: &str) -> PyResult<Memory> {
    let (tensor, writable) = tensor(capsule)?;
    let device = tensor.cuda_device();
    if device.is_none() && !matches!(tensor.device_type, CPU | CUDA_HOST) {
        return Err(PyTypeError::new_err(format!("`{name}` is on a device that is neither the CPU nor CUDA's")));
    }
    let (kind, family) = match tensor.code {
        0 => (b'i', "int"),
        1 => (b'u', "uint"),
        2 => (b'f', "float"),
        BFLOAT => (0, "bfloat"),
        5 => (b'c', "complex"),
        6 => (b'b', "bool"),
        _ => (0, "a type of width "),
    };
    let dtype = match (tensor.code, tensor.bits) {
        (BFLOAT, 16) => Some(DType::BF16),
        (_, bits) => dtype_of(kind, usize::from(bits / 8)),
    };
    let dtype = dtype
        .filter(|_| tensor.lanes == 1)
        .ok_or_else(|| unsupported(name, format_args!("{family}{}", tensor.bits)))?;
    // SAFETY: the shape, and the strides unless they are null, have a number for each axis.
    let numbers = |first: *const i64| (0..tensor.ndim as usize).map(move |axis| unsafe { first.add(axis).read() });
    let shape: Dims<usize> = numbers(tensor.shape).map(|extent| extent as usize).collect();
    let strides = match tensor.strides.is_null() {
        true => packed(dtype, &shape, (0..shape.len()).rev()),
        false => numbers(tensor.strides).map(|stride| stride as isize * dtype.size() as isize).collect(),
    };
    if tensor.data.is_null() && !shape.contains(&0) {
        return Err(PyTypeError::new_err(format!("`{name}` has a shape, but no memory for its elements")));
    }
    let first = tensor.data.cast::<u8>().wrapping_add(tensor.byte_offset as usize);
    Ok(Memory { first, dtype, swapped: false, writable, shape, strides, device })
}

/// The CUDA device with this number. Most programs use one, so the first is remembered.
#[cfg(feature = "cuda_backend")]
fn open(device: usize) -> Result<pointfuse::Cuda> {
    static FIRST: std::sync::OnceLock<(usize, pointfuse::Cuda)> = std::sync::OnceLock::new();
    if let Some(&(_, cuda)) = FIRST.get().filter(|&&(first, _)| first == device) {
        return Ok(cuda);
    }
    let cuda = pointfuse::Cuda::select(&device.to_string())?;
    FIRST.get_or_init(|| (device, cuda));
    Ok(cuda)
}

/// Defines the function that views a CUDA device's memory as a `$view`.
macro_rules! on_device {
    ($name:ident -> $view:ident) => {
        /// # Safety
        ///
        /// The elements must stay valid on that device for `'a`.
        #[cfg_attr(not(feature = "cuda_backend"), allow(unused_variables))]
        pub unsafe fn $name<'a>(device: usize, memory: &Memory) -> Result<$view<'a>> {
            #[cfg(feature = "cuda_backend")]
            {
                let cuda = open(device)?;
                // SAFETY: CuPy and PyTorch allocate in the primary context, and the caller keeps the memory.
                Ok(unsafe { cuda.$name(memory.first.addr() as u64, memory.dtype, &memory.shape, &memory.strides) }?)
            }
            #[cfg(not(feature = "cuda_backend"))]
            Err(pyo3::exceptions::PyRuntimeError::new_err("the module was built without `cuda_backend`").into())
        }
    };
}

on_device!(view -> View);
on_device!(view_mut -> ViewMut);
