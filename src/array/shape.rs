//! Shapes, as NumPy has them.

use std::fmt;

use smallvec::SmallVec;

use crate::{Error, Result};

/// One number for each axis.
pub(crate) type Dims<T> = SmallVec<[T; 4]>;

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

/// Prints a shape as NumPy does.
pub(crate) struct Shown<'a>(pub &'a [usize]);

impl fmt::Display for Shown<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let extents: Vec<String> = self.0.iter().map(usize::to_string).collect();
        write!(f, "({}{})", extents.join(", "), if extents.len() == 1 { "," } else { "" })
    }
}

/// The number of elements. The extents that are not zero must multiply to less than 2^59, so that
/// no count of bytes overflows.
#[inline]
pub(crate) fn count(shape: &[usize]) -> Result<usize> {
    match shape.iter().try_fold(1_usize, |count, &extent| count.checked_mul(extent.max(1))) {
        Some(count) if count <= isize::MAX as usize / 16 => Ok(if shape.contains(&0) { 0 } else { count }),
        _ => Err(too_many(shape)),
    }
}

#[cold]
fn too_many(shape: &[usize]) -> Error {
    Error::Shape(format!("the shape {} has too many elements", Shown(shape)))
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

/// Widens `shape` to its broadcast with `other`.
pub(crate) fn broadcast(shape: &mut Dims<usize>, other: &[usize]) -> Result<()> {
    if shape.is_empty() {
        *shape = dims(other);
        return Ok(());
    }
    if shape.iter().rev().zip(other.iter().rev()).any(|(&a, &b)| a != b && a != 1 && b != 1) {
        return Err(Error::Shape(format!("the shapes {} and {} do not broadcast", Shown(shape), Shown(other))));
    }
    if other.len() > shape.len() {
        shape.insert_from_slice(0, &other[..other.len() - shape.len()]);
    }
    for (a, &b) in shape.iter_mut().rev().zip(other.iter().rev()) {
        *a = if *a == 1 { b } else { *a };
    }
    Ok(())
}
