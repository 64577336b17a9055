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
        shape::count(shape)?;
        let words = zeroed(Array::words_for(dtype, shape))?;
        Ok(Array { dtype, shape: shape.into(), words })
    }

    /// The array whose elements fill these words.
    #[cfg(feature = "function")]
    pub(crate) fn from_words(dtype: DType, shape: &[usize], words: Vec<u64>) -> Array {
        assert_eq!(words.len(), Array::words_for(dtype, shape));
        Array { dtype, shape: shape.into(), words }
    }

    /// The words that hold the elements of a shape which has passed [`shape::count`].
    pub(crate) fn words_for(dtype: DType, shape: &[usize]) -> usize {
        (shape.iter().product::<usize>() * dtype.size()).div_ceil(size_of::<u64>())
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

pub(crate) fn no_room(bytes: usize) -> Error {
    Error::OutOfMemory(format!("an array of {bytes} bytes cannot be allocated"))
}

/// Page faults can cost more than the formula that fills a fresh array; huge pages need few.
#[cfg_attr(not(target_os = "linux"), allow(unused_variables, clippy::ptr_arg))]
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
