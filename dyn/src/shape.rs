//! Shapes, as NumPy has them.

use std::fmt;

use smallvec::SmallVec;

/// One number for each axis.
pub type Dims<T> = SmallVec<[T; 4]>;

/// Shapes or axes do not fit together.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ShapeError(pub String);

/// Prints a shape as NumPy does.
#[derive(Clone, Copy, Debug)]
pub struct Shown<'a>(pub &'a [usize]);

impl fmt::Display for Shown<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let extents: Vec<String> = self.0.iter().map(usize::to_string).collect();
        write!(f, "({}{})", extents.join(", "), if extents.len() == 1 { "," } else { "" })
    }
}

/// The most elements that an array may have, so that no count of its bytes overflows.
pub const MOST_ELEMENTS: usize = isize::MAX as usize / 16;

/// The number of elements. The extents that are not zero must multiply to no more than [`MOST_ELEMENTS`].
#[inline]
pub fn count(shape: &[usize]) -> Result<usize, ShapeError> {
    match shape.iter().try_fold(1_usize, |count, &extent| count.checked_mul(extent.max(1))) {
        Some(count) if count <= MOST_ELEMENTS => Ok(if shape.contains(&0) { 0 } else { count }),
        _ => Err(too_many(shape)),
    }
}

#[cold]
fn too_many(shape: &[usize]) -> ShapeError {
    ShapeError(format!("the shape {} has too many elements", Shown(shape)))
}

/// Widens `shape` to its broadcast with `other`.
pub fn broadcast(shape: &mut Dims<usize>, other: &[usize]) -> Result<(), ShapeError> {
    if shape.iter().rev().zip(other.iter().rev()).any(|(&a, &b)| a != b && a != 1 && b != 1) {
        return Err(ShapeError(format!("the shapes {} and {} do not broadcast", Shown(shape), Shown(other))));
    }
    if other.len() > shape.len() {
        shape.insert_from_slice(0, &other[..other.len() - shape.len()]);
    }
    for (a, &b) in shape.iter_mut().rev().zip(other.iter().rev()) {
        *a = if *a == 1 { b } else { *a };
    }
    Ok(())
}
