//! Presents a loop nest of any layout as batches of contiguous arrays.
//!
//! An operand whose elements lie side by side is used where it is. Any other goes through a buffer
//! that stays in the cache, as do the few points that do not fill a step.

use std::ops::Range;

use smallvec::SmallVec;

use crate::data::Space;
use crate::data::copy::{Run, address, gather, index_of, position, scatter};
use crate::data::nest::{Nest, Operand};
use crate::{Error, Result};

/// Rows at least this long are walked one by one; shorter ones are run together through buffers.
const LONG_ROW: usize = 256;

/// How the elements of consecutive points lie, where a body can read them without a buffer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Access {
    /// Side by side, if need be in a buffer.
    #[default]
    Packed,
    /// So many elements apart.
    Every(isize),
    /// Side by side, each serving so many points.
    Repeated(usize),
}

impl Access {
    pub fn of(operand: &Operand, shape: &[usize]) -> Access {
        let (last, size) = (shape.len() - 1, operand.dtype.size() as isize);
        match (shape[last], operand.strides[last]) {
            _ if operand.space != Space::Host || operand.swapped || operand.dtype.is_complex() => Access::Packed,
            (times @ 2..=16, 0) if last > 0 && operand.packed_from(&shape[..last]) == 0 => Access::Repeated(times),
            (_, stride) if is_by_rows(shape) && stride % size == 0 && matches!(stride / size, -1 | 2..=4) => {
                Access::Every(stride / size)
            }
            _ => Access::Packed,
        }
    }

    /// The element of a point, counted from that of a point that begins a period.
    pub fn element(self, point: usize) -> isize {
        match self {
            Access::Packed => point as isize,
            Access::Every(apart) => point as isize * apart,
            Access::Repeated(times) => (point / times) as isize,
        }
    }

    /// The points after which its pattern repeats.
    pub fn period(self) -> usize {
        if let Access::Repeated(times) = self { times } else { 1 }
    }
}

fn is_by_rows(shape: &[usize]) -> bool {
    shape.len() == 1 || shape[shape.len() - 1] >= LONG_ROW
}

/// How one nest is cut into batches.
pub(super) struct Route<'a> {
    shape: &'a [usize],
    operands: &'a [Operand],
    inputs: usize,
    step: usize,
    /// Whether a batch stops at the end of a row.
    pub by_rows: bool,
    /// The most points in a batch.
    longest: usize,
    lanes: SmallVec<[Lane; 6]>,
    /// The bytes of all the buffers.
    pub bytes: usize,
}

#[derive(Clone, Copy)]
struct Lane {
    direct: bool,
    /// Whether two batches that start at the same element, and are equally long, read the same values.
    repeats: bool,
    buffer: usize,
}

/// One thread's progress along a route.
pub(super) struct Walker<'a> {
    pub route: &'a Route<'a>,
    buffers: *mut u8,
    /// The arrays of the current batch. Its user may add more.
    pub arrays: SmallVec<[*mut u8; 8]>,
    /// The first element and the length of what each buffer holds.
    held: SmallVec<[(isize, usize); 6]>,
}

impl<'a> Route<'a> {
    /// A route over `operands`, of which the first `inputs` are read, for batches that are padded to
    /// a multiple of `step`. If any of `accesses` is not packed, only a [`bulk`](Self::bulk) may be walked.
    #[inline]
    pub fn new(
        shape: &'a [usize],
        operands: &'a [Operand],
        inputs: usize,
        step: usize,
        accesses: &[Access],
    ) -> Route<'a> {
        let last = shape.len() - 1;
        let plain = |operand: &Operand| operand.space == Space::Host && !operand.swapped;
        let by_rows = is_by_rows(shape);
        let direct = |operand: &Operand| plain(operand) && operand.packed_from(shape) <= if by_rows { last } else { 0 };
        let periodic = |operand: &Operand| operand.strides[..last].iter().all(|&stride| stride == 0);
        let lane = |operand| Lane { direct: direct(operand), repeats: by_rows || periodic(operand), buffer: 0 };
        let mut lanes: SmallVec<[Lane; 6]> = operands.iter().map(lane).collect();
        lanes.iter_mut().zip(accesses).for_each(|(lane, &access)| lane.direct |= access != Access::Packed);
        let buffered = std::iter::zip(&lanes, operands).filter(|(lane, _)| !lane.direct);
        let longest = match buffered.map(|(_, operand)| operand.dtype.size()).sum() {
            0 => usize::MAX,
            point_bytes => {
                let room = ((48 << 10_usize) / point_bytes.max(8_usize)).min(4096);
                // Whole rows let a periodic operand be gathered once.
                let unit = if by_rows || shape[last] * step > 4096 { step } else { shape[last] * step };
                room.max(256).next_multiple_of(unit).min(shape.iter().product::<usize>().next_multiple_of(step))
            }
        };
        let mut bytes = 0;
        for (lane, operand) in lanes.iter_mut().zip(operands) {
            lane.buffer = bytes;
            bytes += (if lane.direct { step } else { longest } * operand.dtype.size()).next_multiple_of(64);
        }
        Route { shape, operands, inputs, step, by_rows, longest, lanes, bytes }
    }

    /// How many bytes ahead a body should prefetch its inputs: as far as the first-level cache allows,
    /// if they are too large for the second.
    pub fn lookahead(&self) -> usize {
        let direct = self.lanes[..self.inputs].iter().filter(|lane| lane.direct).count();
        let is_large = direct > 0 && self.shape.iter().product::<usize>() >= (1 << 17) / direct;
        if is_large { ((24 << 10) / direct).clamp(512, 8 << 10) } else { 0 }
    }

    /// How many of these points, from the first on, can be one run of batches.
    pub fn unbroken(&self, points: &Range<usize>) -> usize {
        match self.shape {
            [_, .., row] if self.by_rows => points.len().min(row - points.start % row),
            _ => points.len(),
        }
    }

    /// The first whole steps among these points that lie in one row or begin one. If it is to `align` them, they begin
    /// a cache line of the last operand where they can. If there are none, it is empty, at the end of the unbroken points.
    pub fn bulk(&self, points: Range<usize>, align: bool) -> Range<usize> {
        let (end, period) =
            (points.start + self.unbroken(&points), if self.by_rows { 1 } else { self.shape[self.shape.len() - 1] });
        let mut start = points.start.next_multiple_of(period);
        if let Some(out) = self.operands.last().filter(|_| align && start + 16 * self.step <= end) {
            let (first, size) = (position(out, &index_of(self.shape, start)) as usize, out.dtype.size());
            start += period * (0..64).find(|rows| (first + rows * period * size).is_multiple_of(64)).unwrap_or(0);
        }
        if start + self.step > end { end..end } else { start..end - (end - start) % self.step }
    }

    /// Whether this operand is used where it is.
    pub fn is_direct(&self, operand: usize) -> bool {
        self.lanes[operand].direct
    }

    /// A walker whose buffers are the route's `bytes` at `buffers`, aligned to 64.
    #[inline]
    pub fn walker(&'a self, buffers: *mut u8) -> Walker<'a> {
        let count = self.operands.len();
        Walker {
            route: self,
            buffers,
            arrays: smallvec::smallvec![buffers; count],
            held: smallvec::smallvec![(0, 0); count],
        }
    }
}

/// How to treat the ends of a run of points.
#[derive(Clone, Copy, Default)]
pub(super) struct Edges {
    /// Cuts long rows so that the last operand's batches start on a cache line.
    pub align: bool,
    /// Lets a short batch take in neighbours, which are then computed twice, rather than padding.
    pub overlap: bool,
}

/// A batch that is ready in [`Walker::arrays`].
#[derive(Clone, Copy)]
pub(super) struct Stretch {
    /// The row-major position of its first point.
    pub first: usize,
    /// Its points, padding included.
    pub padded: usize,
    /// Whether the direct operands are used where they are.
    pub in_place: bool,
}

impl Walker<'_> {
    /// Calls `work` for batches that cover `points`, in order.
    ///
    /// # Safety
    ///
    /// The operands' elements at those points must be valid, and no other thread may write them.
    #[inline]
    pub unsafe fn walk(&mut self, points: Range<usize>, edges: Edges, mut work: impl FnMut(&mut [*mut u8], Stretch)) {
        let Route { shape, operands, inputs, step, by_rows, longest, ref lanes, .. } = *self.route;
        let last = shape.len() - 1;
        let mut first = points.start;
        while first < points.end {
            let mut index = index_of(shape, first);
            let in_row = if by_rows { shape[last] - index[last] } else { usize::MAX };
            let ahead = (points.end - first).min(in_row);
            let mut count = ahead.min(longest);
            let head =
                operands.last().filter(|_| edges.align && ahead >= 2048).map_or(0, |out| points_to_line(out, &index));
            let mut next = None;
            if head > 0 {
                (count, next) = (
                    if edges.overlap { head.next_multiple_of(step) } else { head },
                    edges.overlap.then_some(first + head),
                );
            } else if count < step && edges.overlap && by_rows && step - count <= index[last].min(first - points.start)
            {
                (first, index[last], count) = (first - (step - count), index[last] - (step - count), step);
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
                if at < inputs && !(lane.repeats && self.held[at] == (start, count)) {
                    // SAFETY: the run is among `points`, and the buffer has room for any batch.
                    unsafe { gather(operand, run, self.arrays[at], padded) };
                    self.held[at] = (start, count);
                }
            }
            work(&mut self.arrays, Stretch { first, padded, in_place });
            for at in (inputs..operands.len()).filter(|&at| !(lanes[at].direct && in_place)) {
                // SAFETY: likewise, and `work` has filled the buffer.
                unsafe { scatter(&operands[at], run, self.arrays[at]) };
            }
            first = next.unwrap_or(first + count);
        }
    }
}

/// How many elements lie between this one and the next cache line.
#[inline]
pub(super) fn points_to_line(operand: &Operand, index: &[usize]) -> usize {
    (position(operand, index).wrapping_neg() & 63) as usize / operand.dtype.size()
}

/// Refuses arrays that the CPU cannot reach.
pub(super) fn check_on_host(nest: &Nest) -> Result<()> {
    if nest.operands.iter().any(|operand| matches!(operand.space, Space::Device { .. })) {
        return Err(Error::Argument("an array is on a GPU, and this program runs on the CPU".into()));
    }
    Ok(())
}
