//! One of Arrow's buffers: the values of a chunk, or its validity bitmap.

use std::sync::Arc;

use numpy::{PyArrayDescr, PyArrayDescrMethods};
use pointfuse::pool::Block;
use pointfuse::{ArgRef, DType, OutRef};
use pyo3::exceptions::{PyIndexError, PyMemoryError, PyTypeError};
use pyo3::prelude::*;

use super::FORMATS;
use crate::error::Result;
use crate::memory::{self, dtype_of};

/// Elements that lie side by side, with eight booleans to a byte. A function can read it, and write one of our own.
#[pyclass(frozen, from_py_object, module = "pointfuse._native")]
#[derive(Clone)]
pub struct Buffer {
    /// What keeps the memory alive. Dropping it does not need the GIL, which a consumer's threads lack.
    _owner: Arc<dyn Send + Sync>,
    /// The address of the memory, which begins `offset` elements before the first one.
    pub(super) start: *const u8,
    pub(super) offset: usize,
    pub(super) dtype: DType,
    shape: [usize; 1],
    /// In bits for booleans, and otherwise in bytes.
    strides: [isize; 1],
    is_writable: bool,
}

// SAFETY: the owner can be shared, and the address is only read or written by a run, as a NumPy array's is.
unsafe impl Send for Buffer {}
// SAFETY: likewise.
unsafe impl Sync for Buffer {}

fn bytes_for(dtype: DType, elements: usize) -> usize {
    if dtype == DType::Bool { elements.div_ceil(8) } else { elements.saturating_mul(dtype.size()) }
}

impl Buffer {
    /// A read-only buffer of these `elements` of the memory at `start`.
    ///
    /// # Safety
    ///
    /// The memory must hold `elements.end` elements for as long as `owner` lives.
    pub(super) unsafe fn lent(
        owner: Arc<dyn Send + Sync>,
        start: *const u8,
        dtype: DType,
        elements: std::ops::Range<usize>,
    ) -> Buffer {
        let (offset, shape, strides) = (elements.start, [elements.len()], [dtype.size() as isize]);
        Buffer { _owner: owner, start, offset, dtype, shape, strides, is_writable: false }
    }

    /// A buffer from the pool. Booleans start as false, since a run may write only some of a byte's bits.
    pub(super) fn allocate(dtype: DType, length: usize) -> PyResult<Buffer> {
        let bytes = bytes_for(dtype, length);
        let block = if dtype == DType::Bool { Block::zeroed(bytes) } else { Block::new(bytes) };
        let block = block.ok_or_else(|| PyMemoryError::new_err(format!("{bytes} bytes cannot be allocated")))?;
        let start = block.first();
        // SAFETY: the block has room for these elements.
        Ok(Buffer { is_writable: true, ..unsafe { Buffer::lent(Arc::new(block), start, dtype, 0..length) } })
    }

    pub(super) fn len(&self) -> usize {
        self.shape[0]
    }

    /// The bytes that hold a buffer of booleans. The first element is bit `offset % 8` of the first byte.
    fn bitmap(&self) -> *mut [u8] {
        let first = self.start.wrapping_add(self.offset / 8).cast_mut();
        std::ptr::slice_from_raw_parts_mut(first, (self.offset % 8 + self.len()).div_ceil(8))
    }

    /// The first element of a buffer of numbers.
    fn first(&self) -> *mut u8 {
        self.start.wrapping_add(self.offset * self.dtype.size()).cast_mut()
    }

    /// How many of its booleans are false.
    pub(super) fn count_false(&self) -> usize {
        // SAFETY: the owner keeps the bytes alive, and no run is writing them, since this thread has the only result.
        let (bytes, lead) = (unsafe { &*self.bitmap() }, self.offset % 8);
        let (words, rest) = bytes.as_chunks();
        let ones = words.iter().map(|&word| u64::from_ne_bytes(word)).chain(rest.iter().map(|&byte| byte.into()));
        let outside = (0..lead).chain(lead + self.len()..8 * bytes.len());
        let ones_outside = outside.filter(|bit| bytes[bit / 8] >> (bit % 8) & 1 == 1).count();
        self.len() + ones_outside - ones.map(|word| word.count_ones() as usize).sum::<usize>()
    }

    /// The elements as an argument.
    ///
    /// # Safety
    ///
    /// As with a NumPy array, the program must not write to them meanwhile.
    pub unsafe fn as_argument(&self) -> Result<ArgRef<'_>> {
        // SAFETY: the owner keeps the elements alive for as long as `self` is borrowed.
        Ok(unsafe {
            match self.dtype {
                DType::Bool => ArgRef::bits(&*self.bitmap(), self.offset % 8, &self.shape, &self.strides)?,
                dtype => ArgRef::from_raw(self.first(), dtype, false, &self.shape, &self.strides),
            }
        })
    }

    /// The elements as an output. One that `is_number` has no axis, and is just the first element.
    ///
    /// # Safety
    ///
    /// Nothing else may use their bytes meanwhile.
    pub unsafe fn as_output(&self, is_number: bool) -> Result<OutRef<'_>> {
        if !self.is_writable {
            return Err(memory::read_only().into());
        }
        assert!(!is_number || self.len() > 0, "there is room for the number");
        let (shape, strides) = if is_number { (&[][..], &[][..]) } else { (&self.shape[..], &self.strides[..]) };
        // SAFETY: the memory is our own, it lives for as long as `self` is borrowed, and the caller has it alone.
        Ok(unsafe {
            match self.dtype {
                DType::Bool => OutRef::bits(&mut *self.bitmap(), self.offset % 8, shape, strides)?,
                dtype => OutRef::from_raw(self.first(), dtype, false, shape, strides),
            }
        })
    }
}

#[pymethods]
impl Buffer {
    /// Room for a result. Every element must be written before the buffer is lent to anyone.
    #[new]
    fn new(dtype: &Bound<PyArrayDescr>, length: usize) -> PyResult<Buffer> {
        let known = dtype_of(dtype.kind(), dtype.itemsize()).filter(|own| FORMATS.iter().any(|(_, of)| of == own));
        Buffer::allocate(known.ok_or_else(|| PyTypeError::new_err(format!("Arrow has no {dtype}")))?, length)
    }

    fn __len__(&self) -> usize {
        self.len()
    }

    /// The elements from `start` up to `stop`, in the same memory.
    fn part(&self, start: usize, stop: usize) -> PyResult<Buffer> {
        if start > stop || stop > self.len() {
            return Err(PyIndexError::new_err(format!("{start}..{stop} is not within {} elements", self.len())));
        }
        Ok(Buffer { offset: self.offset + start, shape: [stop - start], ..self.clone() })
    }
}
