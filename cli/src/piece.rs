//! The parts that a large job is cut into: a *piece* of the results, and the *window* of each argument that it reads.

use std::ops::Range;

use pointfuse::{DType, Slab, View};

use crate::failure::Result;

/// A box within the shape of the results.
#[derive(Default)]
pub struct Piece {
    pub origin: Vec<usize>,
    pub shape: Vec<usize>,
    /// The row-major positions of its points, or none if they are not consecutive.
    pub points: Range<usize>,
    /// Whether its worker computes it without help from other threads.
    pub has_one_thread: bool,
}

impl Piece {
    /// The largest box of at most `most` consecutive points that starts at the point `first`.
    pub fn at(whole: &[usize], first: usize, most: usize) -> Piece {
        let slab = Slab::new(whole, first, most);
        let (origin, shape) = (slab.corner().into(), slab.extents().into());
        Piece { origin, shape, points: first..first + slab.points(), has_one_thread: false }
    }

    /// A piece to plan the others by. That is the second of this size, which has a neighbour on each side, or else the first.
    pub fn typical(whole: &[usize], most: usize) -> Piece {
        let first = Piece::at(whole, 0, most);
        let second = (first.points.end < whole.iter().product()).then(|| Piece::at(whole, first.points.end, most));
        second.filter(|second| second.shape == first.shape).unwrap_or(first)
    }

    pub fn is_consecutive(&self) -> bool {
        !self.points.is_empty()
    }
}

/// Some positions along each axis of an argument.
pub type Window = Vec<Range<usize>>;

pub fn shape_of(window: &[Range<usize>]) -> Vec<usize> {
    window.iter().map(Range::len).collect()
}

/// A window of a row-major array.
pub fn window_of<'a>(bytes: &'a [u8], dtype: DType, shape: &[usize], window: &[Range<usize>]) -> Result<View<'a>> {
    strided_window(bytes, dtype, &row_major(shape, dtype), window)
}

/// A window of an array that has these strides.
pub fn strided_window<'a>(
    bytes: &'a [u8],
    dtype: DType,
    strides: &[isize],
    window: &[Range<usize>],
) -> Result<View<'a>> {
    let start = window.iter().zip(strides).map(|(positions, &stride)| positions.start * stride as usize).sum();
    Ok(View::from_bytes(bytes, dtype, start, &shape_of(window), strides)?)
}

/// The strides, in bytes, of a row-major array.
pub fn row_major(shape: &[usize], dtype: DType) -> Vec<isize> {
    (1..=shape.len()).map(|axis| (shape[axis..].iter().product::<usize>() * dtype.size()) as isize).collect()
}
