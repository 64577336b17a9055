//! Shapes, as NumPy has them.

pub(crate) use pointfuse_dyn::shape::{Dims, Shown, broadcast};
use smallvec::SmallVec;

use crate::Result;

/// `Dims::from_slice`, without the call of `memcpy` that would be most of its cost.
#[inline(always)]
pub(crate) fn dims<T: Copy + Default>(numbers: &[T]) -> Dims<T> {
    match numbers.len() {
        rank @ ..=4 => {
            Dims::from_buf_and_len([0, 1, 2, 3].map(|axis| numbers.get(axis).copied().unwrap_or_default()), rank)
        }
        _ => Dims::from_slice(numbers),
    }
}

/// A zero for each axis.
#[inline(always)]
pub(crate) fn zeros<T: Copy + Default>(rank: usize) -> Dims<T> {
    filled(T::default(), rank)
}

/// So many copies of `value`. Filling all the inline room at once is quicker than `from_elem`'s loop.
#[inline(always)]
pub(crate) fn filled<T: Copy, const N: usize>(value: T, count: usize) -> SmallVec<[T; N]>
where
    [T; N]: smallvec::Array<Item = T>,
{
    if count <= N { SmallVec::from_buf_and_len([value; N], count) } else { SmallVec::from_elem(value, count) }
}

/// `a == b`, without the call of `memcmp` that would be most of its cost.
#[inline(always)]
pub(crate) fn same<T: PartialEq>(a: &[T], b: &[T]) -> bool {
    a.len() == b.len() && std::iter::zip(a, b).all(|(a, b)| a == b)
}

/// The number of elements, unless there are so many that a count of their bytes could overflow.
#[inline]
pub(crate) fn count(shape: &[usize]) -> Result<usize> {
    Ok(pointfuse_dyn::shape::count(shape)?)
}

/// The strides of a row-major array whose shape has passed [`count`].
#[inline]
pub(crate) fn row_major(shape: &[usize], element: usize) -> Dims<isize> {
    let mut strides: Dims<isize> = zeros(shape.len());
    let mut stride = element as isize;
    for (slot, &extent) in strides.iter_mut().zip(shape).rev() {
        *slot = stride;
        stride *= extent as isize;
    }
    strides
}

/// The index of the point at a row-major position.
#[inline]
pub(crate) fn index_of(shape: &[usize], mut position: usize) -> Dims<usize> {
    let mut index: Dims<usize> = zeros(shape.len());
    if let [first, rest @ ..] = &mut index[..] {
        for (at, &extent) in rest.iter_mut().zip(&shape[1..]).rev() {
            (*at, position) = (position % extent, position / extent);
        }
        *first = position;
    }
    index
}
