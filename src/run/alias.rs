//! Finds the arguments that share memory with an output.

use std::ops::Range;

use smallvec::SmallVec;

use super::bind::Value;
use crate::ViewMut;
use crate::array::Strided;
use crate::array::nest::Operand;

/// What must be done so that no argument is overwritten before it is read.
#[derive(Clone, Debug, Default)]
pub(super) struct Aliasing {
    /// The arguments that are copied first.
    pub copied: SmallVec<[usize; 2]>,
    /// Whether an output overwrites another argument element by element, which needs no copy.
    pub in_place: bool,
}

impl Aliasing {
    /// Work in place is possible only if `one_pass` writes all the outputs.
    #[inline]
    pub fn find(values: &[Value], outs: &[ViewMut], one_pass: bool) -> Aliasing {
        // Most arguments lie outside the span of all the outputs, which is quick to see however many there are.
        let span = |a: Range<i128>, b: Range<i128>| a.start.min(b.start)..a.end.max(b.end);
        let written = outs.iter().map(|out| out.0.extent()).reduce(span).unwrap_or_default();
        let mut aliasing = Aliasing::default();
        for (input, &value) in values.iter().enumerate() {
            if let Value::Array(array) = value
                && let read = array.extent()
                && read.start < written.end
                && written.start < read.end
            {
                aliasing.add(input, array, outs, one_pass);
            }
        }
        aliasing
    }

    fn add(&mut self, input: usize, array: &Strided, outs: &[ViewMut], one_pass: bool) {
        for out in outs.iter().filter(|out| array.may_overlap(&out.0)) {
            if !one_pass || !same_elements(array, out) {
                return self.copied.push(input);
            }
            self.in_place = true;
        }
    }

    #[inline]
    pub fn same_as(&self, other: &Aliasing) -> bool {
        self.in_place == other.in_place && crate::array::shape::same(&self.copied, &other.copied)
    }
}

/// Whether `input` has, at every point, the very bytes that `out` gets there.
fn same_elements(input: &Strided, out: &ViewMut) -> bool {
    let strides = |array| Operand::new(array, out.shape().len()).strides;
    out.results() == 1
        && (input.origin, input.dtype.size()) == (out.0.origin, out.dtype().size())
        && strides(input) == strides(&out.0)
}
