//! Finds the arguments that share memory with an output.

use std::ops::Range;

use super::bind::Value;
use super::{ArgRef, OutRef};
use crate::array::{StridedRef, shape};

/// What must be done so that no argument is overwritten before it is read.
#[derive(Clone, Debug, Default)]
pub(super) struct Aliasing {
    /// The arguments that are copied first.
    pub copied: Vec<usize>,
    /// Whether an output overwrites another argument element by element, which needs no copy.
    pub in_place: bool,
}

impl Aliasing {
    /// Work in place is possible only if `one_pass` writes all the outputs, and reads each argument in its own place.
    #[inline]
    pub fn find(args: &[ArgRef], outs: &[OutRef], one_pass: bool) -> Aliasing {
        // Most arguments lie outside the span of all the outputs, which is quick to see however many there are.
        let span = |a: Range<i128>, b: Range<i128>| a.start.min(b.start)..a.end.max(b.end);
        let written = outs.iter().map(|out| out.array.extent()).reduce(span).unwrap_or_default();
        let mut aliasing = Aliasing::default();
        for (input, ArgRef(value)) in args.iter().enumerate() {
            if let Value::Array(array) = value
                && meet(&array.extent(), &written)
            {
                aliasing.add(input, array, outs, one_pass);
            }
        }
        aliasing
    }

    fn add(&mut self, input: usize, array: &StridedRef, outs: &[OutRef], one_pass: bool) {
        let shares = |out: &&OutRef| array.space == out.array.space && meet(&array.extent(), &out.array.extent());
        for out in outs.iter().filter(shares) {
            if !one_pass || out.stacked > 0 || !same_elements(array, &out.array) {
                return self.copied.push(input);
            }
            self.in_place = true;
        }
    }

    #[inline]
    pub fn same_as(&self, other: &Aliasing) -> bool {
        self.in_place == other.in_place && shape::same(&self.copied, &other.copied)
    }
}

#[inline]
fn meet(a: &Range<i128>, b: &Range<i128>) -> bool {
    a.start < b.end && b.start < a.end
}

/// Whether `input`, broadcast to the shape of `out`, has at every point the very bytes that `out` gets there.
fn same_elements(input: &StridedRef, out: &StridedRef) -> bool {
    /// The axes that an array moves along, counted from the last, with their extents and strides.
    fn moving<'a>(array: &StridedRef<'a>) -> impl Iterator<Item = (usize, (&'a usize, &'a isize))> + use<'a> {
        array.shape.iter().zip(array.strides).rev().enumerate().filter(|(_, (extent, _))| **extent != 1)
    }
    (input.origin, input.dtype.size()) == (out.origin, out.dtype.size()) && moving(input).eq(moving(out))
}
