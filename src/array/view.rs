//! Borrowed n-dimensional arrays of any layout.

use std::marker::PhantomData;

use super::Element;
use super::shape::{self, Dims, Shown, dims};
use crate::{DType, Error, Result};

/// Where an array's elements are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Space {
    /// In this process's memory; a position is an address.
    Host,
    /// Nowhere: each element is an `i32` or `i64` that equals its position.
    Counter,
    /// In a buffer of a device; a position is a count of bytes from the buffer's start.
    #[cfg_attr(not(feature = "gpu"), allow(dead_code))]
    Device { device: u64, buffer: usize },
}

impl Space {
    /// The device, if it is one's memory.
    pub fn device(self) -> Option<u64> {
        if let Space::Device { device, .. } = self { Some(device) } else { None }
    }
}

/// An array whose element `i` is at the position `origin + Σ i[k] * strides[k]`.
#[derive(Clone, Debug)]
pub(crate) struct Strided {
    pub space: Space,
    pub origin: isize,
    pub dtype: DType,
    /// Whether the bytes of each number are in the reverse of the host's order.
    pub swapped: bool,
    pub shape: Dims<usize>,
    pub strides: Dims<isize>,
}

impl Strided {
    /// A row-major array whose shape has passed [`shape::count`].
    #[inline]
    pub fn packed(space: Space, origin: isize, dtype: DType, shape: &[usize]) -> Strided {
        let strides = shape::row_major(shape, if space == Space::Counter { 1 } else { dtype.size() });
        Strided { space, origin, dtype, swapped: false, shape: dims(shape), strides }
    }

    /// A row-major array in host memory.
    pub fn host<T>(data: *const T, dtype: DType, shape: &[usize]) -> Strided {
        Strided::packed(Space::Host, data.expose_provenance() as isize, dtype, shape)
    }

    /// The positions from the lowest byte to just past the highest.
    pub fn extent(&self) -> std::ops::Range<i128> {
        let (mut low, mut high) = (self.origin as i128, self.origin as i128);
        if self.shape.contains(&0) {
            return low..high;
        }
        for (&extent, &stride) in self.shape.iter().zip(&self.strides) {
            *if stride < 0 { &mut low } else { &mut high } += (extent as i128 - 1) * stride as i128;
        }
        low..high + self.dtype.size() as i128
    }

    /// An array within `bytes`, whose first element is `offset` bytes in.
    fn within(bytes: *const [u8], dtype: DType, offset: usize, shape: &[usize], strides: &[isize]) -> Result<Strided> {
        let mut array = Strided::raw(bytes.cast(), dtype, shape, strides)?;
        let start = array.origin as i128;
        array.origin = array.origin.wrapping_add_unsigned(offset);
        let extent = array.extent();
        if !extent.is_empty() && (extent.start < start || extent.end > start + bytes.len() as i128) {
            let (shape, size) = (Shown(shape), bytes.len());
            return Err(Error::Shape(format!("a {dtype} view of shape {shape} reaches outside its {size} bytes")));
        }
        Ok(array)
    }

    /// A host array whose first element is at `first`.
    #[inline]
    pub fn raw(first: *const u8, dtype: DType, shape: &[usize], strides: &[isize]) -> Result<Strided> {
        shape::count(shape)?;
        if strides.len() != shape.len() {
            return Err(Error::Shape(format!("{} strides were given for {} axes", strides.len(), shape.len())));
        }
        let (origin, shape, strides) = (first.expose_provenance() as isize, dims(shape), dims(strides));
        Ok(Strided { space: Space::Host, origin, dtype, swapped: false, shape, strides })
    }

    fn shaped<T: Element>(data: *const [T], shape: &[usize]) -> Result<Strided> {
        if shape::count(shape)? != data.len() {
            return Err(Error::Shape(format!("{} elements do not have the shape {}", data.len(), Shown(shape))));
        }
        Ok(Strided::host(data.cast::<T>(), T::DTYPE, shape))
    }

    /// Refuses a layout in which two elements might share a byte.
    pub fn writable(self) -> Result<Strided> {
        let mut axes = Dims::new();
        for (stride, &extent) in self.strides.iter().zip(&self.shape).rev().filter(|&(_, &extent)| extent > 1) {
            axes.push((stride.unsigned_abs(), extent));
        }
        axes.sort_unstable();
        let mut span = self.dtype.size();
        for (stride, extent) in axes {
            if stride < span && !self.shape.contains(&0) {
                return Err(Error::Argument("the elements of an output overlap one another".into()));
            }
            span = span.saturating_add(stride.saturating_mul(extent - 1));
        }
        Ok(self)
    }
}

/// An array that a program reads: any shape, strides, alignment and byte order.
#[derive(Clone, Debug)]
pub struct View<'a>(pub(crate) Strided, pub(super) PhantomData<&'a [u8]>);

/// An array that a program writes.
#[derive(Debug)]
pub struct ViewMut<'a>(pub(crate) Strided, PhantomData<&'a mut [u8]>);

macro_rules! shared_methods {
    () => {
        /// Wraps an array that stays valid, in the way that this type needs, for the lifetime.
        pub(crate) fn wrap(array: Strided) -> Self {
            Self(array, PhantomData)
        }

        /// The same memory, holding numbers whose bytes are in the opposite order.
        #[must_use]
        pub fn byte_swapped(mut self) -> Self {
            self.0.swapped = !self.0.swapped && self.0.dtype.size() > 1;
            self
        }

        /// The type of the elements.
        pub fn dtype(&self) -> DType {
            self.0.dtype
        }

        /// The extent of each axis.
        pub fn shape(&self) -> &[usize] {
            &self.0.shape
        }
    };
}

impl<'a> View<'a> {
    /// A row-major view of all of `data`.
    pub fn new<T: Element>(data: &'a [T], shape: &[usize]) -> Result<Self> {
        Strided::shaped(data, shape).map(Self::wrap)
    }

    /// A view whose first element is `data[offset]`, with strides counted in elements.
    pub fn strided<T: Element>(data: &'a [T], offset: usize, shape: &[usize], strides: &[isize]) -> Result<Self> {
        let (offset, strides) = in_bytes::<T>(offset, strides);
        Self::from_bytes(bytemuck::cast_slice(data), T::DTYPE, offset, shape, &strides)
    }

    /// A view of untyped memory, with the offset and strides counted in bytes.
    pub fn from_bytes(data: &'a [u8], dtype: DType, offset: usize, shape: &[usize], strides: &[isize]) -> Result<Self> {
        Strided::within(data, dtype, offset, shape, strides).map(Self::wrap)
    }

    /// A view of memory that something else owns, with strides counted in bytes.
    ///
    /// # Safety
    ///
    /// Every element must be readable for `'a`, and written meanwhile only as an output of the same run.
    #[inline]
    pub unsafe fn from_raw(first: *const u8, dtype: DType, shape: &[usize], strides: &[isize]) -> Result<Self> {
        Strided::raw(first, dtype, shape, strides).map(Self::wrap)
    }

    shared_methods!();
}

impl<'a> ViewMut<'a> {
    /// A row-major view of all of `data`.
    pub fn new<T: Element>(data: &'a mut [T], shape: &[usize]) -> Result<Self> {
        Strided::shaped(data as *mut [T], shape).map(Self::wrap)
    }

    /// A view whose first element is `data[offset]`, with strides counted in elements.
    pub fn strided<T: Element>(data: &'a mut [T], offset: usize, shape: &[usize], strides: &[isize]) -> Result<Self> {
        let (offset, strides) = in_bytes::<T>(offset, strides);
        let size = size_of_val(data);
        let bytes = std::ptr::slice_from_raw_parts_mut(data.as_mut_ptr().cast(), size);
        Strided::within(bytes, T::DTYPE, offset, shape, &strides)?.writable().map(Self::wrap)
    }

    /// A view of untyped memory, with the offset and strides counted in bytes.
    pub fn from_bytes(
        data: &'a mut [u8],
        dtype: DType,
        offset: usize,
        shape: &[usize],
        strides: &[isize],
    ) -> Result<Self> {
        Strided::within(data as *mut [u8], dtype, offset, shape, strides)?.writable().map(Self::wrap)
    }

    /// A view of memory that something else owns, with strides counted in bytes.
    ///
    /// # Safety
    ///
    /// Every element must be writable for `'a`, and used meanwhile only as an input of the same run.
    #[inline]
    pub unsafe fn from_raw(first: *mut u8, dtype: DType, shape: &[usize], strides: &[isize]) -> Result<Self> {
        Strided::raw(first, dtype, shape, strides)?.writable().map(Self::wrap)
    }

    shared_methods!();
}

/// An offset and strides in bytes. One that overflows becomes a whole count of elements that is
/// too large for any slice.
fn in_bytes<T>(offset: usize, strides: &[isize]) -> (usize, Dims<isize>) {
    let most = isize::MAX / size_of::<T>() as isize;
    let strides = strides.iter().map(|stride| *stride.clamp(&-most, &most) * size_of::<T>() as isize);
    (offset.min(most as usize) * size_of::<T>(), strides.collect())
}

impl<'a, T: Element> From<&'a [T]> for View<'a> {
    fn from(data: &'a [T]) -> Self {
        View::wrap(Strided::host(data.as_ptr(), T::DTYPE, &[data.len()]))
    }
}

impl<'a, T: Element> From<&'a mut [T]> for ViewMut<'a> {
    fn from(data: &'a mut [T]) -> Self {
        ViewMut::wrap(Strided::host(data.as_mut_ptr(), T::DTYPE, &[data.len()]))
    }
}

#[cfg(feature = "ndarray")]
mod from_ndarray {
    use ndarray::{ArrayView, ArrayViewMut, Dimension};

    use super::*;

    fn strided<T: Element>(first: *const T, shape: &[usize], strides: &[isize]) -> Strided {
        let (origin, strides) = (first.expose_provenance() as isize, in_bytes::<T>(0, strides).1);
        Strided { space: Space::Host, origin, dtype: T::DTYPE, swapped: false, shape: shape.into(), strides }
    }

    impl<'a, T: Element, D: Dimension> From<ArrayView<'a, T, D>> for View<'a> {
        fn from(array: ArrayView<'a, T, D>) -> Self {
            View::wrap(strided(array.as_ptr(), array.shape(), array.strides()))
        }
    }

    impl<'a, T: Element, D: Dimension> From<ArrayViewMut<'a, T, D>> for ViewMut<'a> {
        fn from(mut array: ArrayViewMut<'a, T, D>) -> Self {
            ViewMut::wrap(strided(array.as_mut_ptr(), array.shape(), array.strides()))
        }
    }
}
