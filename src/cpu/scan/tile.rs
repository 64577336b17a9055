//! Moves one operand's elements for a tile between its array and its buffer.

use std::ops::Range;
use std::slice::from_raw_parts_mut;

use crate::array::CACHE_LINE;
use crate::array::copy::{Run, address, gather, scatter, sized, stream};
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
        // SAFETY: as the caller promises.
        unsafe {
            gather(input, whole(&[self.steps, self.series]), buffer, self.steps * self.series);
            sized!(input.dtype.size(), T => self.pad::<T>(from_raw_parts_mut(buffer.cast(), self.steps * self.lanes)));
        }
    }

    /// # Safety
    ///
    /// Likewise, and no other thread may use those elements of the output.
    pub unsafe fn write(self, output: &Operand, buffer: *mut u8) {
        // SAFETY: as the caller promises.
        unsafe {
            sized!(output.dtype.size(), T => self.unpad::<T>(from_raw_parts_mut(buffer.cast(), self.steps * self.lanes)));
            scatter(output, whole(&[self.steps, self.series]), buffer);
        }
    }

    /// Writes these `lanes` of a tile of one step past the cache, once all before them are written. What begins a cache
    /// line and does not fill it is left for the next lanes.
    ///
    /// # Safety
    ///
    /// As for [`write`](Self::write). The output must be [packed](Self::is_packed), and a fence must follow.
    pub unsafe fn stream(self, output: &Operand, buffer: *const u8, lanes: Range<usize>) {
        let (first, size) = (address::<u8>(output.origin), output.dtype.size());
        let [start, end] = [lanes.start, lanes.end].map(|lane| match lane < self.series {
            true => (lane * size).saturating_sub((first.addr() + lane * size) % CACHE_LINE),
            false => self.series * size,
        });
        // SAFETY: those bytes are within the step.
        unsafe { stream::copy(buffer.add(start), first.add(start), end - start) };
    }

    /// Spreads out packed steps until each fills its lanes.
    fn pad<T: Copy>(self, buffer: &mut [T]) {
        for step in (0..self.steps).rev().take_while(|_| self.series < self.lanes) {
            for lane in (if step == 0 { self.series } else { 0 }..self.lanes).rev() {
                buffer[step * self.lanes + lane] = buffer[step * self.series + lane.min(self.series - 1)];
            }
        }
    }

    /// Undoes [`pad`](Self::pad).
    fn unpad<T: Copy>(self, buffer: &mut [T]) {
        for step in (1..self.steps).take_while(|_| self.series < self.lanes) {
            (0..self.series).for_each(|lane| buffer[step * self.series + lane] = buffer[step * self.lanes + lane]);
        }
    }
}

/// The run of all the points of a tile.
fn whole(shape: &[usize; 2]) -> Run<'_> {
    Run { shape, index: &[0, 0], count: shape[0] * shape[1] }
}
