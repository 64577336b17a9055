//! Borrowed n-dimensional arrays of any layout.

use std::marker::PhantomData;
use std::ptr;

use super::shape::Dims;
use super::{Element, Strided};
use crate::{DType, Error, Result};

/// An array that a program reads: any shape, strides, alignment and byte order.
#[derive(Clone, Debug)]
pub struct View<'a>(pub(crate) Strided, PhantomData<&'a [u8]>);

/// An array that a program writes.
#[derive(Debug)]
pub struct ViewMut<'a>(pub(crate) Strided, PhantomData<&'a mut [u8]>);

macro_rules! shared_methods {
    () => {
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
    /// Wraps an array that this crate knows to be readable for `'a`.
    #[inline]
    pub(crate) fn wrap(array: Strided) -> Self {
        Self(array, PhantomData)
    }

    /// A row-major view of all of `data`.
    pub fn new<T: Element>(data: &'a [T], shape: &[usize]) -> Result<Self> {
        Strided::shaped(data, shape).map(Self::wrap)
    }

    /// A view whose first element is `data[offset]`, with strides counted in elements.
    pub fn strided<T: Element>(data: &'a [T], offset: usize, shape: &[usize], strides: &[isize]) -> Result<Self> {
        let (offset, strides) = in_bytes::<T>(offset, strides);
        Self::from_bytes(bytemuck::cast_slice(data), T::DTYPE, offset, shape, &strides)
    }

    /// A view of the same field of each of `items`, such as `View::field(&particles, |p| &p.mass)`.
    pub fn field<S, T: Element>(items: &'a [S], field: impl Fn(&S) -> &T) -> Result<Self> {
        let offset = offset_of_field(items.iter().map(|item| (ptr::from_ref(item), ptr::from_ref(field(item)))))?;
        field_of(items, offset, T::DTYPE).map(Self::wrap)
    }

    /// A view of untyped memory, with the offset and strides counted in bytes.
    pub fn from_bytes(data: &'a [u8], dtype: DType, offset: usize, shape: &[usize], strides: &[isize]) -> Result<Self> {
        Strided::within(data, dtype, offset, shape, strides).map(Self::wrap)
    }

    /// A row-major view of booleans that are packed as in Arrow: eight in a byte, least significant bit first.
    /// The first is `offset` bits in.
    pub fn bits(bitmap: &'a [u8], offset: usize, shape: &[usize]) -> Result<Self> {
        Strided::bits(bitmap, offset, shape).map(Self::wrap)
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

    /// The bytes that an array spans, from its lowest to just past its highest, counted from its first element.
    /// The strides are in bytes. The result means nothing if the shape has more elements than an array can.
    #[inline]
    pub fn reach(dtype: DType, shape: &[usize], strides: &[isize]) -> std::ops::Range<i128> {
        let (mut low, mut high) = (0, dtype.size() as i128);
        for (&extent, &stride) in shape.iter().zip(strides) {
            let Some(steps) = extent.checked_sub(1) else { return 0..0 };
            let across = steps as i128 * stride as i128;
            (low, high) = if stride < 0 { (across.wrapping_add(low), high) } else { (low, across.wrapping_add(high)) };
        }
        low..high
    }

    shared_methods!();
}

impl<'a> ViewMut<'a> {
    /// Wraps an array that this crate knows to be writable for `'a`.
    #[inline]
    pub(crate) fn wrap(array: Strided) -> Self {
        Self(array, PhantomData)
    }

    /// A row-major view of all of `data`.
    pub fn new<T: Element>(data: &'a mut [T], shape: &[usize]) -> Result<Self> {
        Strided::shaped(data as *mut [T], shape).map(Self::wrap)
    }

    /// A view whose first element is `data[offset]`, with strides counted in elements.
    pub fn strided<T: Element>(data: &'a mut [T], offset: usize, shape: &[usize], strides: &[isize]) -> Result<Self> {
        let (offset, strides) = in_bytes::<T>(offset, strides);
        let size = size_of_val(data);
        let bytes = ptr::slice_from_raw_parts_mut(data.as_mut_ptr().cast(), size);
        Strided::within(bytes, T::DTYPE, offset, shape, &strides)?.writable().map(Self::wrap)
    }

    /// A view of the same field of each of `items`, such as `ViewMut::field(&mut particles, |p| &mut p.mass)`.
    pub fn field<S, T: Element>(items: &'a mut [S], field: impl Fn(&mut S) -> &mut T) -> Result<Self> {
        let offset = offset_of_field(items.iter_mut().map(|item| (ptr::from_ref(item), ptr::from_ref(field(item)))))?;
        field_of(items as *mut [S], offset, T::DTYPE).map(Self::wrap)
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

    /// Packed booleans, as for [`View::bits`]. The bits outside the view keep their values.
    pub fn bits(bitmap: &'a mut [u8], offset: usize, shape: &[usize]) -> Result<Self> {
        Strided::bits(bitmap as *mut [u8], offset, shape).map(Self::wrap)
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

    /// A view of one axis as `rows` rows of `columns`, if it has that many elements. Any other view stays as it is.
    pub(crate) fn in_rows(mut self, [rows, columns]: [usize; 2]) -> Self {
        if let (&[length], &[stride]) = (self.shape(), &self.0.strides[..])
            && rows.checked_mul(columns) == Some(length)
        {
            self.0.shape = [rows, columns][..].into();
            self.0.strides = [stride.wrapping_mul(columns as isize), stride][..].into();
        }
        self
    }

    shared_methods!();
}

/// The one offset of a field in its item, given the address of each item and of its field. All are checked, since an
/// `enum` may have other bytes there. For a plain field, the optimiser sees that the check always passes.
fn offset_of_field<S, T>(addresses: impl Iterator<Item = (*const S, *const T)>) -> Result<usize> {
    let mut offsets = addresses.map(|(item, field)| field.addr().wrapping_sub(item.addr()));
    let Some(offset) = offsets.next() else { return Ok(0) };
    if offset.saturating_add(size_of::<T>()) <= size_of::<S>() && offsets.all(|other| other == offset) {
        return Ok(offset);
    }
    Err(Error::Argument("a field must lie inside each item, and at the same place in all".into()))
}

/// The array of the elements that lie so many bytes into each of `items`.
fn field_of<S>(items: *const [S], offset: usize, dtype: DType) -> Result<Strided> {
    Strided::raw(items.cast::<u8>().wrapping_add(offset), dtype, &[items.len()], &[size_of::<S>() as isize])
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
    use ndarray::{ArrayBase, ArrayRef, ArrayView, ArrayViewMut, Data, DataMut, Dimension};

    use super::*;
    use crate::array::Space;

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

    impl<'a, T: Element, D: Dimension> From<&'a ArrayRef<T, D>> for View<'a> {
        fn from(array: &'a ArrayRef<T, D>) -> Self {
            array.view().into()
        }
    }

    impl<'a, T: Element, S: Data<Elem = T>, D: Dimension> From<&'a ArrayBase<S, D>> for View<'a> {
        fn from(array: &'a ArrayBase<S, D>) -> Self {
            array.view().into()
        }
    }

    impl<'a, T: Element, D: Dimension> From<&'a mut ArrayRef<T, D>> for ViewMut<'a> {
        fn from(array: &'a mut ArrayRef<T, D>) -> Self {
            array.view_mut().into()
        }
    }

    impl<'a, T: Element, S: DataMut<Elem = T>, D: Dimension> From<&'a mut ArrayBase<S, D>> for ViewMut<'a> {
        fn from(array: &'a mut ArrayBase<S, D>) -> Self {
            array.view_mut().into()
        }
    }
}
