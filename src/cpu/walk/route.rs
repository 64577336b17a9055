//! Decides where batches end, and which operands go through buffers.

use std::ops::Range;

use smallvec::SmallVec;

use super::{Access, LONG_RUN, steps_for_whole_rows};
use crate::array::Space;
use crate::array::copy::{index_of, position};
use crate::array::nest::Operand;

/// The most rows in a panel, and the most bytes of panels that a thread holds.
pub(crate) const PANEL_ROWS: usize = 32;
pub(crate) const PANEL_BYTES: usize = 512 << 10;

/// Whether an operand's elements lie close together along `axis`, and far apart along the last.
pub(crate) fn is_crosswise(operand: &Operand, axis: usize) -> bool {
    let [near, far] = [axis, operand.strides.len() - 1].map(|axis| operand.strides[axis].unsigned_abs());
    operand.space == Space::Host && (1..32).contains(&near) && far >= 256
}

/// How one nest is cut into batches.
pub(crate) struct Route<'a> {
    pub(super) shape: &'a [usize],
    pub(super) operands: &'a [Operand],
    pub(super) inputs: usize,
    pub(super) step: usize,
    /// The points of the last few axes, which make a *run*. No batch crosses the end of one.
    pub(super) run: usize,
    /// The points that one thread had better walk together.
    pub tile: usize,
    /// Batches begin a multiple of this many points from the start.
    period: usize,
    /// The most points in a batch.
    pub(super) longest: usize,
    pub(super) lanes: SmallVec<[Lane; 6]>,
    /// The bytes of all the buffers.
    pub bytes: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Lane {
    pub(super) direct: bool,
    /// Whether it is the same in each row of a run, so that what was gathered once may serve again.
    pub(super) repeats: bool,
    /// Whether it is gathered a whole panel of rows at a time, because its columns are what lie side by side.
    pub(super) in_panels: bool,
    pub(super) buffer: usize,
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
                _ => operand.is_native() && operand.packed_from(shape) <= axis,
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
                // Short batches let fetching from memory overlap with the work on them.
                let fetches = std::iter::zip(&lanes, operands).any(|(lane, operand)| {
                    !(lane.direct || lane.repeats || lane.in_panels) && operand.space == Space::Host
                });
                let room = (if fetches { 8 << 10 } else { 48 << 10 } / point_bytes.max(8_usize)).min(4096);
                // Whole rows let an operand that repeats be gathered once.
                let rows = step * steps_for_whole_rows(shape[last], step);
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
        match direct {
            _ if !is_large => 0,
            1 => 16 << 10,
            _ => ((16 << 10) / direct).clamp(512, 4 << 10),
        }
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
}
