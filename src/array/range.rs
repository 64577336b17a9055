//! Evenly spaced values that take no memory.

use super::shape::Dims;
use super::{Space, Strided};
use crate::DType;

/// Evenly spaced values along one axis, computed as they are needed.
///
/// ```
/// use pointfuse::Range;
///
/// // A grid of 600 rows and 800 columns.
/// let x = Range::linspace(-3.0, 3.0, 800);
/// let y = Range::linspace(-2.0, 2.0, 600).along(1);
/// assert_eq!((x.len(), y.len()), (800, 600));
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Range {
    pub(crate) dtype: DType,
    /// For floats, the value at an index is `fma(index * step, scale, start)`, except that it is `end` at `last`.
    pub(crate) start: f64,
    pub(crate) step: f64,
    pub(crate) scale: f64,
    pub(crate) end: f64,
    pub(crate) last: i64,
    /// The first index; for integers, also the first value.
    pub(crate) first: i64,
    len: usize,
    axis: u8,
}

impl Range {
    /// `count` values of `f64` from `start` to `end`, both included: those of `numpy.linspace`.
    /// Unlike NumPy's, they are also right where `end - start` overflows or the step underflows.
    pub fn linspace(start: f64, end: f64, count: usize) -> Range {
        let last = count.saturating_sub(1) as i64;
        let end = if last > 0 { end } else { start };
        let (step, scale) = if last > 0 { scaled_step(start, end, last as f64) } else { (0.0, 1.0) };
        Range { dtype: DType::F64, start, step, scale, end, last, first: 0, len: count, axis: 0 }
    }

    /// The same as [`linspace`](Self::linspace), each value rounded to `f32`.
    pub fn linspace_f32(start: f64, end: f64, count: usize) -> Range {
        Range { dtype: DType::F32, ..Range::linspace(start, end, count) }
    }

    /// Lays the values along this axis, counted from the last, which is 0 and varies fastest.
    #[must_use]
    pub fn along(self, axis: u8) -> Range {
        Range { axis, ..self }
    }

    /// The values at these positions, as far as there are any.
    #[must_use]
    pub fn slice(self, positions: std::ops::Range<usize>) -> Range {
        let end = positions.end.min(self.len);
        let start = positions.start.min(end);
        Range { first: self.first.wrapping_add(start as i64), len: end - start, ..self }
    }

    /// The number of values.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no values.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Whether both have the same type and length, along the same axis.
    pub(crate) fn has_layout_of(&self, other: &Range) -> bool {
        (self.dtype, self.len, self.axis) == (other.dtype, other.len, other.axis)
    }

    /// The values of an integer range, or the indices of a float one.
    pub(crate) fn counter(&self) -> Strided {
        let mut shape: Dims<usize> = smallvec::smallvec![1; usize::from(self.axis) + 1];
        let mut strides: Dims<isize> = smallvec::smallvec![0; shape.len()];
        (shape[0], strides[0]) = (self.len, 1);
        let dtype = if self.dtype.is_float() { DType::I64 } else { self.dtype };
        Strided { space: Space::Counter, origin: self.first as isize, dtype, swapped: false, shape, strides }
    }
}

/// The step between neighbouring values, as a number and a power of two to multiply it by.
/// The power is 1 unless the plain step, or a multiple of it, would overflow or lose digits.
fn scaled_step(start: f64, end: f64, steps: f64) -> (f64, f64) {
    /// Makes the least `f64` a normal number, even after a division by the largest count.
    const LIFT: f64 = (1_u128 << 120) as f64;
    let span = end - start;
    if span.is_infinite() {
        ((end / 2.0 - start / 2.0) / steps, 2.0)
    } else if (span / steps).abs() < f64::MIN_POSITIVE {
        (span * LIFT / steps, LIFT.recip())
    } else {
        (span / steps, 1.0)
    }
}

macro_rules! from_integers {
    ($($t:ty: $dtype:ident),*) => {$(
        impl From<std::ops::Range<$t>> for Range {
            fn from(values: std::ops::Range<$t>) -> Range {
                let len = values.end.max(values.start).abs_diff(values.start) as usize;
                Range { dtype: DType::$dtype, first: values.start.into(), len, ..Range::linspace(0.0, 0.0, 0) }
            }
        }
    )*};
}

from_integers!(i32: I32, i64: I64);
