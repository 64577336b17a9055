//! Follows a route, filling and emptying its buffers.

use std::ops::Range;

use smallvec::SmallVec;

use super::Route;
use crate::array::copy::{Run, address, gather, index_of, position, scatter};
use crate::array::nest::Operand;
use crate::array::shape::dims;

/// One thread's progress along a route.
pub(crate) struct Walker<'a> {
    pub route: &'a Route<'a>,
    buffers: *mut u8,
    /// The arrays of the current batch. Its user may add more.
    pub arrays: SmallVec<[*mut u8; 8]>,
    /// What each buffer holds: the first element, the column of that where runs have several rows, and the length.
    held: SmallVec<[(isize, usize, usize); 6]>,
}

impl<'a> Route<'a> {
    /// A walker whose buffers are the route's `bytes` at `buffers`, aligned to 64.
    #[inline]
    pub fn walker(&'a self, buffers: *mut u8) -> Walker<'a> {
        let count = self.operands.len();
        Walker {
            route: self,
            buffers,
            arrays: smallvec::smallvec![buffers; count],
            held: smallvec::smallvec![(0, 0, 0); count],
        }
    }
}

/// How to treat the ends of a run of points.
#[derive(Clone, Copy, Default)]
pub(crate) struct Edges {
    /// Cuts long rows so that the last operand's batches start on a cache line.
    pub align: bool,
    /// Lets a short batch take in neighbours, which are then computed twice, rather than padding.
    pub overlap: bool,
}

/// A batch that is ready in [`Walker::arrays`].
#[derive(Clone, Copy)]
pub(crate) struct Stretch {
    /// The row-major position of its first point.
    pub first: usize,
    /// Its points, padding included.
    pub padded: usize,
    /// Whether the direct operands are used where they are.
    pub in_place: bool,
}

impl Walker<'_> {
    /// Where the element at `index` is in an operand's buffer, once the panel around it is there.
    ///
    /// # Safety
    ///
    /// Every element of the operand must be readable.
    unsafe fn in_panel(&mut self, at: usize, index: &[usize]) -> *mut u8 {
        let Route { shape, operands, step, tile, ref lanes, .. } = *self.route;
        let (operand, last, buffer) = (&operands[at], shape.len() - 1, self.buffers.wrapping_add(lanes[at].buffer));
        let (mut corner, row) = (dims(index), index[last - 1] % (tile / shape[last]));
        (corner[last - 1], corner[last]) = (index[last - 1] - row, 0);
        let count = tile.min((shape[last - 1] - corner[last - 1]) * shape[last]);
        let wanted = (position(operand, &corner), 0, count);
        if std::mem::replace(&mut self.held[at], wanted) != wanted {
            // SAFETY: the panel lies within the operand, and the buffer has room for it and a step.
            unsafe { gather(operand, Run { shape, index: &corner, count }, buffer, count + step) };
        }
        buffer.wrapping_add((row * shape[last] + index[last]) * operand.dtype.size())
    }

    /// Calls `work` for batches that cover `points`, in order.
    ///
    /// # Safety
    ///
    /// The operands' elements at those points must be valid, and no other thread may write them.
    #[inline]
    pub unsafe fn walk(&mut self, points: Range<usize>, edges: Edges, mut work: impl FnMut(&mut [*mut u8], Stretch)) {
        let Route { shape, operands, inputs, step, longest, ref lanes, .. } = *self.route;
        let last = shape.len() - 1;
        let (mut first, mut run_start) = (points.start, points.start);
        while first < points.end {
            let ahead = self.route.unbroken(&(first..points.end));
            let (mut count, run_end) = (ahead.min(longest), first + ahead);
            if count < step && edges.overlap && run_end - run_start >= step {
                (first, count) = (run_end - step, step);
            }
            let index = index_of(shape, first);
            let head =
                operands.last().filter(|_| edges.align && ahead >= 2048).map_or(0, |out| points_to_line(out, &index));
            if head > 0 {
                count = if edges.overlap { head.next_multiple_of(step) } else { head };
            }
            let in_place = count >= step;
            if in_place {
                count -= count % step;
            }
            let (run, padded) = (Run { shape, index: &index, count }, count.max(step));
            for (at, (operand, lane)) in operands.iter().zip(lanes).enumerate() {
                let start = position(operand, &index);
                if lane.direct && in_place {
                    self.arrays[at] = address(start);
                    continue;
                }
                self.arrays[at] = self.buffers.wrapping_add(lane.buffer);
                if lane.in_panels {
                    // SAFETY: nothing writes an input that is in panels, since the outputs have other layouts.
                    self.arrays[at] = unsafe { self.in_panel(at, &index) };
                    continue;
                }
                let wanted = (start, if self.route.run == shape[last] { 0 } else { index[last] }, count);
                if at < inputs && !(lane.repeats && self.held[at] == wanted) {
                    // SAFETY: the run is among `points`, and the buffer has room for any batch.
                    unsafe { gather(operand, run, self.arrays[at], padded) };
                    self.held[at] = wanted;
                }
            }
            work(&mut self.arrays, Stretch { first, padded, in_place });
            for at in (inputs..operands.len()).filter(|&at| !(lanes[at].direct && in_place)) {
                // SAFETY: likewise, and `work` has filled the buffer.
                unsafe { scatter(&operands[at], run, self.arrays[at]) };
            }
            first += if head > 0 && edges.overlap { head } else { count };
            run_start = if first == run_end { first } else { run_start };
        }
    }
}

/// How many elements lie between this one and the next cache line.
#[inline]
pub(crate) fn points_to_line(operand: &Operand, index: &[usize]) -> usize {
    (position(operand, index).wrapping_neg() & 63) as usize / operand.dtype.size()
}
