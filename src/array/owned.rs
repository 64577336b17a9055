//! Arrays that own their elements.

use super::shape::{self, Dims};
use super::{Element, Strided, View, ViewMut};
use crate::{DType, Error, Result};

/// A row-major array whose element type is known at run time.
#[derive(Clone)]
pub struct Array {
    dtype: DType,
    shape: Dims<usize>,
    words: Vec<u64>,
}

impl Array {
    /// An array of zeros.
    pub fn zeros(dtype: DType, shape: &[usize]) -> Result<Array> {
        let words = zeroed((shape::count(shape)? * dtype.size()).div_ceil(8))?;
        Ok(Array { dtype, shape: shape.into(), words })
    }

    /// An array to write through [`view_mut`](Self::view_mut), with no time spent on zeroing. Its
    /// elements cannot be read as a slice until [`assume_written`](Self::assume_written).
    pub(crate) fn unwritten(dtype: DType, shape: &[usize]) -> Result<Array> {
        let count = (shape::count(shape)? * dtype.size()).div_ceil(8);
        let mut words = reserve(count)?;
        // The elements may not fill the last word.
        if let Some(last) = words.spare_capacity_mut()[..count].last_mut() {
            last.write(0);
        }
        Ok(Array { dtype, shape: shape.into(), words })
    }

    /// # Safety
    ///
    /// Every element must have been written.
    pub(crate) unsafe fn assume_written(&mut self) {
        // SAFETY: that many words were reserved, and the last was zeroed.
        unsafe { self.words.set_len((self.shape.iter().product::<usize>() * self.dtype.size()).div_ceil(8)) }
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The extent of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The elements as bytes, in the host's byte order.
    pub fn bytes(&self) -> &[u8] {
        &bytemuck::cast_slice(&self.words)[..self.shape.iter().product::<usize>() * self.dtype.size()]
    }

    /// The elements, or an error if they are not of type `T`.
    pub fn as_slice<T: Element + bytemuck::CheckedBitPattern>(&self) -> Result<&[T]> {
        if T::DTYPE != self.dtype {
            return Err(Error::Argument(format!("the array holds {}, not {}", self.dtype, T::DTYPE)));
        }
        Ok(bytemuck::checked::cast_slice(self.bytes()))
    }

    /// The array as an argument.
    pub fn view(&self) -> View<'_> {
        View::wrap(Strided::host(self.words.as_ptr(), self.dtype, &self.shape))
    }

    /// The array as an output.
    pub fn view_mut(&mut self) -> ViewMut<'_> {
        ViewMut::wrap(Strided::host(self.words.as_mut_ptr(), self.dtype, &self.shape))
    }
}

impl std::fmt::Debug for Array {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Array({}, {})", self.dtype, shape::Shown(&self.shape))
    }
}

/// An empty vector with room for `count` elements, or an error where the allocator would abort.
pub(crate) fn reserve<T>(count: usize) -> Result<Vec<T>> {
    let mut vector = Vec::new();
    vector.try_reserve_exact(count).map_err(|_| no_room(count.saturating_mul(size_of::<T>())))?;
    prefer_huge_pages(&vector);
    Ok(vector)
}

/// A vector of `count` zeros, or an error where the allocator would abort.
pub(crate) fn zeroed<T: bytemuck::Zeroable>(count: usize) -> Result<Vec<T>> {
    let vector = bytemuck::try_zeroed_vec(count).map_err(|()| no_room(count.saturating_mul(size_of::<T>())))?;
    prefer_huge_pages(&vector);
    Ok(vector)
}

fn no_room(bytes: usize) -> Error {
    Error::OutOfMemory(format!("an array of {bytes} bytes cannot be allocated"))
}

/// Page faults can cost more than the formula that fills a fresh array; huge pages need few.
#[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
fn prefer_huge_pages<T>(vector: &Vec<T>) {
    #[cfg(target_os = "linux")]
    {
        const HUGE: usize = 2 << 20;
        let first = vector.as_ptr().cast::<u8>();
        let skipped = first.align_offset(HUGE);
        let whole = (vector.capacity() * size_of::<T>()).saturating_sub(skipped) / HUGE * HUGE;
        if whole > 0 {
            // SAFETY: the range lies within the vector's allocation, and the advice changes no contents.
            unsafe { libc::madvise(first.add(skipped).cast_mut().cast(), whole, libc::MADV_HUGEPAGE) };
        }
    }
}
