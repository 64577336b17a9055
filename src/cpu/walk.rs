//! Presents a loop nest of any layout as batches of contiguous arrays.
//!
//! An operand whose elements lie side by side is used where it is. Any other goes through a buffer
//! that stays in the cache, as do the few points that do not fill a step.

use std::ops::Range;

use smallvec::SmallVec;

use crate::data::Space;
use crate::data::copy::{Run, address, gather, index_of, position, scatter};
use crate::data::nest::{Nest, Operand};
use crate::data::shape::dims;
use crate::{Error, Result};

/// A batch of fewer points than this costs more than copying them through buffers would.
const LONG_RUN: usize = 256;

/// The most rows in a panel, and the most bytes of panels that a thread holds.
pub(super) const PANEL_ROWS: usize = 32;
pub(super) const PANEL_BYTES: usize = 512 << 10;

/// Whether an operand's elements lie close together along `axis`, and far apart along the last.
pub(super) fn is_crosswise(operand: &Operand, axis: usize) -> bool {
    let [near, far] = [axis, operand.strides.len() - 1].map(|axis| operand.strides[axis].unsigned_abs());
    operand.space == Space::Host && (1..32).contains(&near) && far >= 256
}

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
    /// Side by side in rows of [`Access::STACKED`], which lie so many elements apart. Each step moves along the rows.
    Stacked(isize),
}

impl Access {
    pub const STACKED: usize = 32;

    pub fn of(operand: &Operand, shape: &[usize]) -> Access {
        let (last, size) = (shape.len() - 1, operand.dtype.size() as isize);
        match (shape[last], operand.strides[last]) {
            _ if operand.space != Space::Host || operand.swapped || operand.dtype.is_complex() => Access::Packed,
            (times @ 2..=128, 0) if last > 0 && operand.packed_from(&shape[..last]) == 0 => Access::Repeated(times),
            (_, stride)
                if (last == 0 || shape[last] >= LONG_RUN)
                    && stride % size == 0
                    && matches!(stride / size, -1 | 2..=4) =>
            {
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
            Access::Stacked(apart) => (point / Self::STACKED) as isize * apart + (point % Self::STACKED) as isize,
        }
    }

    /// The elements that a step of so many points moves on by.
    pub fn pitch(self, step: usize) -> isize {
        if let Access::Stacked(_) = self { Self::STACKED as isize } else { self.element(step) }
    }

    /// The points after which its pattern repeats.
    pub fn period(self) -> usize {
        if let Access::Repeated(times) = self { times } else { 1 }
    }
}

/// How one nest is cut into batches.
pub(super) struct Route<'a> {
    shape: &'a [usize],
    operands: &'a [Operand],
    inputs: usize,
    step: usize,
    /// The points of the last few axes, which make a *run*. No batch crosses the end of one.
    run: usize,
    /// The points that one thread had better walk together.
    pub tile: usize,
    /// Batches begin a multiple of this many points from the start.
    period: usize,
    /// The most points in a batch.
    longest: usize,
    lanes: SmallVec<[Lane; 6]>,
    /// The bytes of all the buffers.
    pub bytes: usize,
}

#[derive(Clone, Copy, PartialEq)]
struct Lane {
    direct: bool,
    /// Whether it is the same in each row of a run, so that what was gathered once may serve again.
    repeats: bool,
    /// Whether it is gathered a whole panel of rows at a time, because its columns are what lie side by side.
    in_panels: bool,
    buffer: usize,
}

/// One thread's progress along a route.
pub(super) struct Walker<'a> {
    pub route: &'a Route<'a>,
    buffers: *mut u8,
    /// The arrays of the current batch. Its user may add more.
    pub arrays: SmallVec<[*mut u8; 8]>,
    /// What each buffer holds: the first element, the column of that where runs have several rows, and the length.
    held: SmallVec<[(isize, usize, usize); 6]>,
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
        let (last, points) = (shape.len() - 1, |axis: usize| shape[axis..].iter().product::<usize>());
        // How an operand fares if runs take in this axis and those after it.
        let lane = |at: usize, axis: usize| {
            let operand = &operands[at];
            let direct = match accesses.get(at) {
                Some(Access::Every(_)) => axis == last,
                Some(Access::Repeated(_)) => true,
                _ => operand.space == Space::Host && !operand.swapped && operand.packed_from(shape) <= axis,
            };
            Lane {
                direct,
                repeats: !direct && operand.strides[axis..last].iter().all(|&stride| stride == 0),
                in_panels: false,
                buffer: 0,
            }
        };
        let shortest = (0..=last).rfind(|&axis| points(axis) >= LONG_RUN).unwrap_or(0);
        let is_as_good = |axis: usize| (0..operands.len()).all(|at| lane(at, axis) == lane(at, shortest));
        let axis = (0..shortest).find(|&axis| is_as_good(axis)).unwrap_or(shortest);
        let mut lanes = SmallVec::<[Lane; 6]>::new();
        (0..operands.len()).for_each(|at| lanes.push(lane(at, axis)));
        let is_odd = |input: &Operand| axis == last && last > 0 && is_crosswise(input, last - 1);
        let row_bytes =
            operands[..inputs].iter().filter(|input| is_odd(input)).map(|input| input.dtype.size() * shape[last]).sum();
        let panel_rows =
            PANEL_BYTES.checked_div(row_bytes).map_or(1, |rows: usize| rows.min(PANEL_ROWS).min(shape[last - 1]));
        let has_panels = panel_rows >= 4 && lanes[inputs..].iter().all(|output| output.direct);
        lanes
            .iter_mut()
            .zip(&operands[..inputs])
            .for_each(|(lane, input)| lane.in_panels = has_panels && is_odd(input));
        let tile = points(axis) * if has_panels { panel_rows } else { 1 };
        let buffered = std::iter::zip(&lanes, operands).filter(|(lane, _)| !lane.direct && !lane.in_panels);
        let longest = match buffered.map(|(_, operand)| operand.dtype.size()).sum() {
            0 => usize::MAX,
            point_bytes => {
                let room = ((48 << 10_usize) / point_bytes.max(8_usize)).min(4096);
                // Whole rows let an operand that repeats be gathered once.
                let rows = step * (shape[last] >> (step | shape[last]).trailing_zeros());
                let unit = if axis == last || rows > 4096 || step.is_multiple_of(shape[last]) { step } else { rows };
                room.max(256).next_multiple_of(unit).min(points(axis).next_multiple_of(step))
            }
        };
        let mut bytes = 0;
        for (lane, operand) in lanes.iter_mut().zip(operands) {
            lane.buffer = bytes;
            let elements = match lane {
                Lane { direct: true, .. } => step,
                Lane { in_panels: true, .. } => tile + step,
                _ => longest,
            };
            bytes += (elements * operand.dtype.size()).next_multiple_of(64);
        }
        let period = accesses.iter().map(|access| access.period()).max().unwrap_or(1);
        Route { shape, operands, inputs, step, run: points(axis), tile, period, longest, lanes, bytes }
    }

    /// The same route for a few points here and there, which would not repay a panel.
    pub fn without_panels(mut self) -> Route<'a> {
        if self.tile > self.run {
            self.lanes.iter_mut().for_each(|lane| lane.in_panels = false);
            self.longest = self.longest.min(self.run.next_multiple_of(self.step));
        }
        self
    }

    /// How many bytes ahead a body should prefetch its inputs: as far as the first-level cache allows,
    /// if they are too large for the second.
    pub fn lookahead(&self) -> usize {
        let direct = self.lanes[..self.inputs].iter().filter(|lane| lane.direct).count();
        let is_large = direct > 0 && self.shape.iter().product::<usize>() >= (1 << 17) / direct;
        if is_large { if direct == 1 { 16 << 10 } else { ((16 << 10) / direct).clamp(512, 4 << 10) } } else { 0 }
    }

    /// How many of these points lie in the run of the first.
    #[inline]
    pub fn unbroken(&self, points: &Range<usize>) -> usize {
        points.len().min(self.run - if points.start < self.run { points.start } else { points.start % self.run })
    }

    /// The whole steps among these points, as far as they lie in one run. If it is to `align` them, they begin a
    /// cache line of the last operand where they can. If there are none, it is empty, at the end of that run.
    pub fn bulk(&self, points: Range<usize>, align: bool) -> Range<usize> {
        let (end, period) = (points.start + self.unbroken(&points), self.period);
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
            held: smallvec::smallvec![(0, 0, 0); count],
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
