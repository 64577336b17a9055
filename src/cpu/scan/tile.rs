//! Moves one operand's elements for a tile between its array and its buffer.

use std::ops::Range;
use std::slice::from_raw_parts_mut;

use crate::array::CACHE_LINE;
use crate::array::copy::{Run, address, copy_rows, gather, scatter, sized, stream};
use crate::array::nest::Operand;

/// Some steps of some neighbouring series. Its operands have a stride between steps, and then one between series.
#[derive(Clone, Copy)]
pub(super) struct Tile {
    pub steps: usize,
    pub series: usize,
    /// The elements that a buffer has for each step. Those past the last series are copies of it.
    pub lanes: usize,
}

impl Tile {
    /// Whether an operand's elements lie side by side, a step at a time.
    pub fn is_packed(self, operand: &Operand) -> bool {
        operand.is_native() && operand.packed_from(&[self.steps, self.series]) == 0
    }

    /// Whether code can use the operand where it lies, in place of its buffer.
    pub fn needs_no_buffer(self, operand: &Operand) -> bool {
        self.lanes == self.series && self.is_packed(operand)
    }

    /// # Safety
    ///
    /// The tile must lie within the input. The buffer must be aligned and initialised, and have room for it.
    pub unsafe fn read(self, input: &Operand, buffer: *mut u8) {
        let size = input.dtype.size();
        // SAFETY: as the caller promises.
        unsafe {
            if self.lanes == self.series {
                return gather(input, whole(&[self.steps, self.series]), buffer, self.steps * self.series);
            }
            if input.is_native() {
                let (from, strides) = (address::<u8>(input.origin), [input.strides[0], input.strides[1]]);
                sized!(size, T => copy_rows::<T>(from.cast(), strides, buffer.cast(), self.strides(size), self.steps, self.series));
            } else {
                for step in 0..self.steps {
                    let run = Run { shape: &[self.steps, self.series], index: &[step, 0], count: self.series };
                    gather(input, run, buffer.add(step * self.lanes * size), self.series);
                }
            }
            sized!(size, T => for step in from_raw_parts_mut(buffer.cast::<T>(), self.steps * self.lanes).chunks_exact_mut(self.lanes) {
                let last = step[self.series - 1];
                step[self.series..].fill(last);
            });
        }
    }

    /// # Safety
    ///
    /// Likewise, and no other thread may use those elements of the output.
    pub unsafe fn write(self, output: &Operand, buffer: *mut u8) {
        let (size, shape) = (output.dtype.size(), [self.steps, self.series]);
        // SAFETY: as the caller promises.
        unsafe {
            if self.lanes == self.series {
                scatter(output, whole(&shape), buffer);
            } else if output.is_native() {
                let (to, strides) = (address::<u8>(output.origin), [output.strides[0], output.strides[1]]);
                sized!(size, T => copy_rows::<T>(buffer.cast(), self.strides(size), to.cast(), strides, self.steps, self.series));
            } else {
                for step in 0..self.steps {
                    let run = Run { shape: &shape, index: &[step, 0], count: self.series };
                    scatter(output, run, buffer.add(step * self.lanes * size));
                }
            }
        }
    }

    /// Writes these `lanes` of a tile of one step past the cache, once all before them are written. What begins a cache
    /// line and does not fill it is left for the next lanes.
    ///
    /// # Safety
    ///
    /// The `buffer` and the output's `row` must each hold the step, in elements of this `size`. No other thread may use the row,
    /// and a fence must follow.
    pub unsafe fn stream(self, buffer: *const u8, row: *mut u8, size: usize, lanes: Range<usize>) {
        let [start, end] = [lanes.start, lanes.end].map(|lane| match lane < self.series {
            true => (lane * size).saturating_sub((row.addr() + lane * size) % CACHE_LINE),
            false => self.series * size,
        });
        // SAFETY: those bytes are within the step.
        unsafe { stream::copy(buffer.add(start), row.add(start), end - start) };
    }

    /// Those of a buffer whose elements have this size.
    fn strides(self, size: usize) -> [isize; 2] {
        [self.lanes * size, size].map(|bytes| bytes as isize)
    }
}

/// The run of all the points of a tile.
fn whole(shape: &[usize; 2]) -> Run<'_> {
    Run { shape, index: &[0, 0], count: shape[0] * shape[1] }
}
