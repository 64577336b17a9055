//! Arguments and outputs in the form that a run takes them: with their shapes and strides borrowed.
//!
//! A [`Call`](crate::Call) and its views are turned into these. A front end that has shapes and strides already, such
//! as another language's arrays, makes them itself, which spares a small call most of its cost.

use std::marker::PhantomData;

use super::bind::Value;
use crate::array::{Space, StridedRef};
use crate::{DType, Result, Scalar, View, ViewMut};

/// An argument that borrows its shape and strides, for [`Evaluator::job`](crate::Evaluator::job).
#[derive(Clone, Copy)]
pub struct ArgRef<'a>(pub(crate) Value<'a>);

/// An output that borrows its shape and strides, for [`Job::write`](crate::Job::write).
pub struct OutRef<'a> {
    pub(crate) array: StridedRef<'a>,
    /// How many of its first axes run over consecutive outputs.
    pub(crate) stacked: usize,
    exclusive: PhantomData<&'a mut [u8]>,
}

/// A host array whose first element is at `first`. A run checks the shape and strides when it first meets them.
#[inline]
fn on_host<'a>(
    first: *const u8,
    dtype: DType,
    swapped: bool,
    shape: &'a [usize],
    strides: &'a [isize],
) -> StridedRef<'a> {
    let (origin, swapped) = (first.expose_provenance() as isize, swapped && dtype.size() > 1);
    StridedRef { space: Space::Host, origin, dtype, swapped, shape, strides }
}

impl<'a> ArgRef<'a> {
    /// Memory that something else owns, with strides counted in bytes. If it is `swapped`, the bytes of each number
    /// are in the reverse of the host's order.
    ///
    /// # Safety
    ///
    /// As for [`View::from_raw`].
    #[inline]
    pub unsafe fn from_raw(
        first: *const u8,
        dtype: DType,
        swapped: bool,
        shape: &'a [usize],
        strides: &'a [isize],
    ) -> Self {
        ArgRef(Value::Array(on_host(first, dtype, swapped, shape, strides)))
    }

    /// Packed booleans, as for [`View::bits`], with strides that count bits.
    pub fn bits(bitmap: &'a [u8], offset: usize, shape: &'a [usize], strides: &'a [isize]) -> Result<Self> {
        Ok(ArgRef(Value::Array(StridedRef::bits(bitmap, offset, shape, strides)?)))
    }

    /// The extent of each axis, unless it is a plain number.
    #[inline]
    pub fn shape(&self) -> Option<&[usize]> {
        if let Value::Array(array) = &self.0 { Some(array.shape) } else { None }
    }
}

impl<'a> From<&'a View<'_>> for ArgRef<'a> {
    #[inline]
    fn from(view: &'a View) -> Self {
        ArgRef(Value::Array(view.0.borrowed()))
    }
}

impl From<Scalar> for ArgRef<'_> {
    #[inline]
    fn from(number: Scalar) -> Self {
        ArgRef(Value::Scalar(number))
    }
}

impl<'a> OutRef<'a> {
    /// Wraps an array that this crate knows to be writable for `'a`.
    #[inline]
    pub(crate) fn wrap(array: StridedRef<'a>) -> Self {
        OutRef { array, stacked: 0, exclusive: PhantomData }
    }

    /// Memory that something else owns, described as for [`ArgRef::from_raw`].
    ///
    /// # Safety
    ///
    /// As for [`ViewMut::from_raw`].
    #[inline]
    pub unsafe fn from_raw(
        first: *mut u8,
        dtype: DType,
        swapped: bool,
        shape: &'a [usize],
        strides: &'a [isize],
    ) -> Self {
        OutRef::wrap(on_host(first, dtype, swapped, shape, strides))
    }

    /// Packed booleans, as for [`ViewMut::bits`], with strides that count bits.
    pub fn bits(bitmap: &'a mut [u8], offset: usize, shape: &'a [usize], strides: &'a [isize]) -> Result<Self> {
        StridedRef::bits(bitmap as *mut [u8], offset, shape, strides).map(OutRef::wrap)
    }

    /// The same memory as room for several results of one type and shape, such as the entries of a matrix. Its first
    /// `axes` axes run over consecutive outputs of the function, in row-major order, and the rest are each one's shape.
    #[inline]
    #[must_use]
    pub fn stacked(self, axes: usize) -> Self {
        OutRef { stacked: axes.min(self.array.shape.len()), ..self }
    }

    /// The type of the elements.
    #[inline]
    pub fn dtype(&self) -> DType {
        self.array.dtype
    }

    /// The extent of each axis, the stacked ones too.
    #[inline]
    pub fn shape(&self) -> &'a [usize] {
        self.array.shape
    }
}

impl<'a> From<&'a mut ViewMut<'_>> for OutRef<'a> {
    #[inline]
    fn from(view: &'a mut ViewMut) -> Self {
        OutRef::wrap(view.0.borrowed())
    }
}
