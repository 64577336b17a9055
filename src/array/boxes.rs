//! Cuts a shape into boxes whose points follow one another in row-major order.

use super::shape::{Dims, index_of};

/// A box within a shape. Its points are consecutive in the shape's row-major order, so a large job can be done a box at a time.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Slab {
    corner: Dims<usize>,
    extents: Dims<usize>,
}

impl Slab {
    /// The largest one that starts at the point number `first` of `shape` and has at most `most` points, or else just
    /// that point. `first` must be less than the number of points.
    pub fn new(shape: &[usize], first: usize, most: usize) -> Slab {
        let corner = index_of(shape, first);
        let (mut extents, mut points): (Dims<usize>, usize) = (smallvec::smallvec![1; shape.len()], 1);
        for axis in (0..shape.len()).rev() {
            extents[axis] = (shape[axis] - corner[axis]).min(most.max(1) / points);
            points *= extents[axis];
            if extents[axis] < shape[axis] {
                break;
            }
        }
        Slab { corner, extents }
    }

    /// The index of its first point.
    pub fn corner(&self) -> &[usize] {
        &self.corner
    }

    /// Its shape.
    pub fn extents(&self) -> &[usize] {
        &self.extents
    }

    /// The number of its points.
    pub fn points(&self) -> usize {
        self.extents.iter().product()
    }
}
