//! Decides where batches end, and which operands go through buffers.

use std::ops::Range;

use crate::array::access::{Access, LONG_RUN, steps_for_whole_rows};
use crate::array::copy::stream;
use crate::array::nest::{Nest, Operand};
use crate::array::shape::index_of;
use crate::array::{CACHE_LINE, Space, Start};

/// A *panel* is a few whole rows of an input, gathered at once because its columns are what lie side by side. These
/// are the most rows in one, and the most bytes of panels that a thread holds.
pub(crate) const PANEL_ROWS: usize = 32;
pub(crate) const PANEL_BYTES: usize = 512 << 10;
/// A panel of fewer rows uses too little of each cache line that it reads.
const LEAST_PANEL_ROWS: usize = 4;

/// The bytes of buffers for one batch. Short batches let fetching from memory overlap with the work on them. If the
/// buffers fetch nothing, a batch may fill the first-level cache.
const FETCHING_BUFFERS: usize = 8 << 10;
const IDLE_BUFFERS: usize = 48 << 10;
/// The most points in a batch that has buffers.
const LONGEST_BUFFERED: usize = 4096;

/// Inputs with fewer elements than this between them are likely to be in the second-level cache.
const LEAST_PREFETCHED: usize = 1 << 17;
/// The bytes that may be on their way into the first-level cache.
const PREFETCHED_BYTES: usize = 16 << 10;

/// Whether an operand's elements lie close together along `axis`, and far apart along the last.
pub(crate) fn is_crosswise(operand: &Operand, axis: usize) -> bool {
    let [near, far] = [axis, operand.strides.len() - 1].map(|axis| operand.strides[axis].unsigned_abs());
    operand.space == Space::Host && (1..CACHE_LINE / 2).contains(&near) && far >= 4 * CACHE_LINE
}

/// How one nest is cut into batches.
pub(crate) struct Route {
    pub(super) nest: Nest,
    pub(super) inputs: usize,
    /// The arrays of a batch: one for each operand, and the spare ones.
    pub(super) arrays: usize,
    pub(super) step: usize,
    /// The points of the last few axes, which make a *run*. No batch crosses the end of one.
    pub(super) run: usize,
    /// The points of a panel, if there are panels, and otherwise of a run.
    pub(super) tile: usize,
    /// Batches begin a multiple of this many points from the start.
    period: usize,
    /// The most points in a batch.
    pub(super) longest: usize,
    /// One for each operand.
    pub(super) feeds: Vec<Feed>,
    /// The operand whose batches had best begin cache lines: the last output that can be streamed, or else the last.
    pub(super) aligned: usize,
    /// Whether every operand is used where it is.
    pub(super) is_all_direct: bool,
    buffer_bytes: usize,
}

/// How one operand reaches the code.
#[derive(Clone, Copy)]
pub(super) struct Feed {
    pub supply: Supply,
    /// The offset of its buffer. A direct operand has one too, for the points that do not fill a step.
    pub buffer: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Supply {
    Direct,
    /// One element serves a whole run, or one row does. It is read where it is, even by a batch that is padded.
    Single,
    /// It is copied for each batch.
    Copied,
    /// It is the same in each row of a run, so what was copied for one batch may serve the next.
    Repeating,
    /// It is copied a panel at a time.
    Panels,
}

#[derive(Clone, Copy)]
pub(crate) struct RouteOptions<'a> {
    /// How the code reads each input, unless they are all packed. If any is strided or repeated, only a
    /// [`bulk`](Route::bulk) may be walked.
    pub accesses: &'a [Access],
    /// Whether there may be panels. A few points here and there would not repay one.
    pub panels: bool,
    /// The fewest points that are worth a batch of their own.
    pub long_run: usize,
    /// How many more arrays a batch has than the nest, for the walker's user to point where it likes.
    pub spare_arrays: usize,
}

impl Default for RouteOptions<'_> {
    fn default() -> Self {
        RouteOptions { accesses: &[], panels: true, long_run: LONG_RUN, spare_arrays: 0 }
    }
}

impl Route {
    /// A route over a nest whose first operands are `inputs`, for batches that are padded to a multiple of `step`.
    pub fn new(nest: Nest, inputs: usize, step: usize, options: RouteOptions) -> Route {
        let (shape, last) = (&nest.shape[..], nest.shape.len() - 1);
        let points_from = |axis: usize| shape[axis..].iter().product::<usize>();
        // How each operand fares if a run takes in this axis and those after it.
        let supplies = |axis: usize| {
            let supply = move |(at, operand): (usize, &Operand)| match options.accesses.get(at) {
                Some(Access::Every(_)) if axis == last => Supply::Direct,
                Some(Access::Repeated(_)) => Supply::Direct,
                #[cfg(feature = "dyn_cpu_backend")]
                Some(Access::Row(_)) => Supply::Single,
                Some(Access::Single) if operand.strides[axis..].iter().all(|&stride| stride == 0) => Supply::Single,
                None | Some(Access::Packed) if operand.is_native() && operand.packed_from(shape) <= axis => {
                    Supply::Direct
                }
                _ if operand.strides[axis..last].iter().all(|&stride| stride == 0) => Supply::Repeating,
                _ => Supply::Copied,
            };
            nest.operands.iter().enumerate().map(supply)
        };
        // A run is at least long, and takes in more axes as long as no operand is worse off.
        let shortest = (0..=last).rfind(|&axis| points_from(axis) >= options.long_run).unwrap_or(0);
        let axis = (0..shortest).find(|&axis| supplies(axis).eq(supplies(shortest))).unwrap_or(shortest);
        let mut route = Route {
            inputs,
            arrays: nest.operands.len() + options.spare_arrays,
            step,
            run: points_from(axis),
            tile: points_from(axis),
            period: options.accesses.iter().map(|access| access.period()).max().unwrap_or(1),
            longest: usize::MAX,
            feeds: supplies(axis).map(|supply| Feed { supply, buffer: 0 }).collect(),
            is_all_direct: supplies(axis).all(|supply| matches!(supply, Supply::Direct | Supply::Single)),
            aligned: (inputs..nest.operands.len())
                .rfind(|&output| stream::takes(nest.operands[output].dtype))
                .unwrap_or(nest.operands.len().saturating_sub(1)),
            buffer_bytes: 0,
            nest,
        };
        if options.panels && axis == last && last > 0 {
            route.use_panels();
        }
        route.limit_batches();
        route.lay_out_buffers();
        route
    }

    /// Gathers the crosswise inputs in panels, if those fit and the outputs are direct. A run must be one row.
    fn use_panels(&mut self) {
        let (down, inputs) = (self.nest.shape.len() - 2, &self.nest.operands[..self.inputs]);
        let crosswise = || inputs.iter().enumerate().filter(|(_, input)| is_crosswise(input, down));
        let row_bytes: usize = crosswise().map(|(_, input)| input.dtype.size() * self.run).sum();
        let rows = PANEL_BYTES.checked_div(row_bytes).unwrap_or(0).min(PANEL_ROWS).min(self.nest.shape[down]);
        if rows >= LEAST_PANEL_ROWS && self.feeds[self.inputs..].iter().all(|output| output.supply == Supply::Direct) {
            crosswise().for_each(|(at, _)| self.feeds[at].supply = Supply::Panels);
            self.tile = rows * self.run;
        }
    }

    /// Keeps batches short enough for their buffers.
    fn limit_batches(&mut self) {
        let is_buffered = |(feed, _): &(&Feed, &Operand)| matches!(feed.supply, Supply::Copied | Supply::Repeating);
        let buffered = || std::iter::zip(&self.feeds, &self.nest.operands).filter(is_buffered);
        let point_bytes: usize = buffered().map(|(_, operand)| operand.dtype.size()).sum();
        if point_bytes == 0 {
            return;
        }
        let (row, step) = (self.nest.shape[self.nest.shape.len() - 1], self.step);
        let fetches = buffered().any(|(feed, operand)| feed.supply == Supply::Copied && operand.space == Space::Host);
        let room = if fetches { FETCHING_BUFFERS } else { IDLE_BUFFERS } / point_bytes.max(size_of::<f64>());
        // Batches of whole rows let an operand that repeats be gathered once.
        let whole_rows = step * steps_for_whole_rows(row, step);
        let keeps_rows = self.run > row && whole_rows <= LONGEST_BUFFERED && !step.is_multiple_of(row);
        let longest =
            room.clamp(LONG_RUN, LONGEST_BUFFERED).next_multiple_of(if keeps_rows { whole_rows } else { step });
        self.longest = longest.min(self.run.next_multiple_of(step));
    }

    fn lay_out_buffers(&mut self) {
        for (feed, operand) in self.feeds.iter_mut().zip(&self.nest.operands) {
            let elements = match feed.supply {
                Supply::Direct => self.step,
                Supply::Single => 0,
                Supply::Panels => self.tile + self.step,
                Supply::Copied | Supply::Repeating => self.longest,
            };
            feed.buffer = self.buffer_bytes;
            self.buffer_bytes += (elements * operand.dtype.size()).next_multiple_of(CACHE_LINE);
        }
    }

    /// The bytes that a walker needs for its buffers: a whole number of cache lines.
    #[inline]
    pub fn buffer_bytes(&self) -> usize {
        self.buffer_bytes
    }

    /// How many of the operands are inputs.
    #[inline]
    pub fn inputs(&self) -> usize {
        self.inputs
    }

    /// The most points in a batch.
    #[cfg(feature = "dyn_cpu_backend")]
    pub fn longest_batch(&self) -> usize {
        self.longest.min(self.run)
    }

    /// The points that one thread had better walk together.
    pub fn tile(&self) -> usize {
        self.tile
    }

    /// Whether this operand is used where it is.
    #[inline]
    pub fn is_direct(&self, operand: usize) -> bool {
        self.feeds[operand].supply == Supply::Direct
    }

    /// Whether batches can be aligned, which they can if the operand to align is used where it is.
    pub fn can_align(&self) -> bool {
        self.is_direct(self.aligned)
    }

    /// How many inputs the code goes through where they are.
    pub fn direct_inputs(&self) -> usize {
        (0..self.inputs).filter(|&input| self.is_direct(input)).count()
    }

    /// How many bytes ahead code should prefetch its inputs: as far as the first-level cache allows,
    /// if they are too large for the second.
    pub fn lookahead(&self) -> usize {
        match self.direct_inputs() {
            direct if direct == 0 || self.nest.points() < LEAST_PREFETCHED / direct => 0,
            1 => PREFETCHED_BYTES,
            direct => (PREFETCHED_BYTES / direct).clamp(8 * CACHE_LINE, PREFETCHED_BYTES / 4),
        }
    }

    /// How many of these points lie in the run of the first.
    #[inline]
    pub fn unbroken(&self, points: &Range<usize>) -> usize {
        points.len().min(self.run - if points.start < self.run { points.start } else { points.start % self.run })
    }

    /// The whole steps among these points, as far as they lie in one run. If it is to `align` them, they begin a
    /// cache line of the aligned operand where they can. If there are none, it is empty, at the end of that run.
    pub fn bulk(&self, starts: &[Start], points: Range<usize>, align: bool) -> Range<usize> {
        /// Aligning is not worth the points that it leaves out of fewer steps than this.
        const LEAST_ALIGNED: usize = 16;
        let (end, period) = (points.start + self.unbroken(&points), self.period);
        let mut start = points.start.next_multiple_of(period);
        if let Some(out) =
            self.nest.operands.get(self.aligned).filter(|_| align && start + LEAST_ALIGNED * self.step <= end)
        {
            let first = out.placed(starts).position(&index_of(&self.nest.shape, start)) as usize;
            let is_aligned = |periods: &usize| (first + periods * period * out.dtype.size()).is_multiple_of(CACHE_LINE);
            start += period * (0..CACHE_LINE).find(is_aligned).unwrap_or(0);
        }
        if start + self.step > end { end..end } else { start..end - (end - start) % self.step }
    }
}
