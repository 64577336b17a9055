//! Follows a route, filling and emptying its buffers.

use std::marker::PhantomData;
use std::ops::Range;

use smallvec::SmallVec;

use super::Route;
use super::route::Supply;
use crate::Result;
use crate::array::copy::{Run, address, gather, repeat_last, scatter};
use crate::array::nest::Operand;
use crate::array::shape::{dims, filled, index_of};
use crate::array::{CACHE_LINE, Start};

/// Aligning the output is not worth an extra batch in a run of fewer points than this.
const LEAST_ALIGNED: usize = 2048;

/// One thread's progress along a route.
pub(crate) struct Walker<'a> {
    route: &'a Route,
    starts: &'a [Start],
    buffers: *mut u8,
    /// The arrays of the current batch.
    arrays: SmallVec<[*mut u8; 8]>,
    /// What each input's buffer holds, if the route has buffers that may serve again.
    held: SmallVec<[Held; 4]>,
    borrowed: PhantomData<&'a mut [u8]>,
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Held {
    /// The position of the first element.
    first: isize,
    /// The column of that element, if a run has several rows.
    column: usize,
    count: usize,
}

impl Route {
    /// A walker over the arrays that have these `starts`. `buffers` must begin a cache line, and be as long as the route asks.
    #[inline]
    pub fn walker<'a>(&'a self, starts: &'a [Start], buffers: &'a mut [u8]) -> Walker<'a> {
        assert!(
            self.buffer_bytes() <= buffers.len()
                && (buffers.is_empty() || buffers.as_ptr().addr().is_multiple_of(CACHE_LINE))
        );
        Walker {
            route: self,
            starts,
            buffers: buffers.as_mut_ptr(),
            arrays: filled(std::ptr::null_mut(), self.arrays),
            held: if self.is_all_direct { SmallVec::new() } else { SmallVec::from_elem(Held::default(), self.inputs) },
            borrowed: PhantomData,
        }
    }
}

/// How to treat the ends of a run of points.
#[derive(Clone, Copy, Default)]
pub(crate) struct Edges {
    /// Cuts long rows so that the aligned operand's batches start on a cache line.
    pub align: bool,
    /// Lets a short batch take in neighbours, which are then computed twice, rather than padding.
    pub overlap: bool,
}

impl Edges {
    /// For work that does no harm by computing a point twice.
    #[cfg(feature = "dyn_cpu_backend")]
    pub const OVERLAPPING: Edges = Edges { align: false, overlap: true };
}

/// The points of a batch.
#[derive(Clone, Copy)]
pub(crate) struct BatchPoints {
    /// The row-major position of the first.
    pub first: usize,
    /// How many there are, with the copies of the last that pad them to a step.
    pub padded: usize,
    /// Whether the direct operands are used where they are, which they are unless there is padding.
    pub is_direct: bool,
}

impl Walker<'_> {
    /// Calls `work` for batches that cover `points`, in order, with an array for each operand. Spare arrays follow those.
    /// If it fails, the walk ends, and nothing that it left in a buffer reaches an output.
    ///
    /// # Safety
    ///
    /// The inputs' elements must be readable, and the outputs' elements at those points writable by this thread alone.
    /// If `work` succeeds, it must have filled the outputs' arrays with valid elements.
    #[inline]
    pub unsafe fn walk(
        &mut self,
        points: Range<usize>,
        edges: Edges,
        mut work: impl FnMut(&mut [*mut u8], BatchPoints) -> Result<()>,
    ) -> Result<()> {
        let Route { ref nest, step, longest, is_all_direct, .. } = *self.route;
        let (mut first, mut run_start) = (points.start, points.start);
        while first < points.end {
            let ahead = self.route.unbroken(&(first..points.end));
            let (mut count, run_end) = (ahead.min(longest), first + ahead);
            if count < step && edges.overlap && run_end - run_start >= step {
                (first, count) = (run_end - step, step);
            }
            let (flat, nested);
            let index: &[usize] = match &nest.shape[..] {
                [_] => {
                    flat = [first];
                    &flat
                }
                shape => {
                    nested = index_of(shape, first);
                    &nested
                }
            };
            let head = if edges.align && ahead >= LEAST_ALIGNED { self.points_to_line(index) } else { 0 };
            if head > 0 {
                count = if edges.overlap { head.next_multiple_of(step) } else { head };
            }
            let is_direct = count >= step;
            if count > step {
                count -= count % step;
            }
            let (run, padded) = (Run { shape: &nest.shape, index, count }, count.max(step));
            let uses_buffers = !(is_direct && is_all_direct);

            let starts = self.starts;
            let in_place =
                |operand: &Operand| address(starts[operand.array].position.wrapping_add(operand.position(index)));
            self.arrays.iter_mut().zip(&nest.operands).for_each(|(array, operand)| *array = in_place(operand));
            // SAFETY: the run is among `points`, and `work` has filled the buffers before they are emptied.
            unsafe {
                if uses_buffers {
                    self.fill_buffers(run, padded);
                }
                work(&mut self.arrays, BatchPoints { first, padded, is_direct })?;
                let outputs = if uses_buffers { self.route.inputs..nest.operands.len() } else { 0..0 };
                for output in outputs.filter(|&output| !(is_direct && self.route.is_direct(output))) {
                    let buffer = self.buffers.add(self.route.feeds[output].buffer);
                    let operand = &nest.operands[output];
                    match self.route.is_direct(output) {
                        true => buffer.copy_to_nonoverlapping(in_place(operand), count * operand.dtype.size()),
                        false => scatter(&operand.placed(starts), run, buffer),
                    }
                }
            }
            first += if head > 0 && edges.overlap { head } else { count };
            run_start = if first == run_end { first } else { run_start };
        }
        Ok(())
    }

    /// How many elements of the aligned operand lie between the one at `index` and the next cache line.
    fn points_to_line(&self, index: &[usize]) -> usize {
        let to_line = |out: &Operand| out.placed(self.starts).position(index).wrapping_neg() as usize % CACHE_LINE;
        self.route.nest.operands.get(self.route.aligned).map_or(0, |out| to_line(out) / out.dtype.size())
    }

    /// Points each array that needs a buffer at it, and reads the inputs among them.
    ///
    /// # Safety
    ///
    /// The inputs' elements must be readable, and `arrays` must hold where each operand has the run's first.
    unsafe fn fill_buffers(&mut self, run: Run, padded: usize) {
        let Route { ref nest, ref feeds, inputs, step, tile, .. } = *self.route;
        let (last, row) = (nest.shape.len() - 1, nest.shape[nest.shape.len() - 1]);
        for (at, (operand, feed)) in nest.operands.iter().zip(feeds).enumerate() {
            if feed.supply == Supply::Single || feed.supply == Supply::Direct && run.count == padded {
                continue;
            }
            let (buffer, size) = (self.buffers.wrapping_add(feed.buffer), operand.dtype.size());
            let first = std::mem::replace(&mut self.arrays[at], buffer);
            let mut is_new = |wanted: Held| std::mem::replace(&mut self.held[at], wanted) != wanted;
            // SAFETY: each run lies within the operand, and the route has made the buffer large enough for it.
            unsafe {
                match feed.supply {
                    _ if at >= inputs => {}
                    Supply::Single => {}
                    Supply::Direct => {
                        buffer.copy_from_nonoverlapping(first, run.count * size);
                        repeat_last(std::slice::from_raw_parts_mut(buffer, padded * size), size, run.count);
                    }
                    Supply::Copied => gather(&operand.placed(self.starts), run, buffer, padded),
                    Supply::Repeating => {
                        let column = if self.route.run == row { 0 } else { run.index[last] };
                        if is_new(Held { first: first.addr() as isize, column, count: run.count }) {
                            gather(&operand.placed(self.starts), run, buffer, padded);
                        }
                    }
                    Supply::Panels => {
                        let (mut corner, row_in_panel) = (dims(run.index), run.index[last - 1] % (tile / row));
                        (corner[last - 1], corner[last]) = (run.index[last - 1] - row_in_panel, 0);
                        let count = tile.min((nest.shape[last - 1] - corner[last - 1]) * row);
                        if is_new(Held { first: operand.position(&corner), column: 0, count }) {
                            gather(
                                &operand.placed(self.starts),
                                Run { index: &corner, count, ..run },
                                buffer,
                                count + step,
                            );
                        }
                        self.arrays[at] = buffer.add((row_in_panel * row + run.index[last]) * size);
                    }
                }
            }
        }
    }
}
