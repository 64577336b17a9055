//! Takes a group of series through its steps.

use std::marker::PhantomData;

use smallvec::{SmallVec, smallvec};

use super::tile::Tile;
use super::{Code, LONGEST_TILE, Scan};
use crate::Result;
use crate::array::CACHE_LINE;
use crate::array::copy::{address, prefetch};
use crate::array::nest::Operand;
use crate::batch::{Batch, BatchCode, Scanning};
use crate::cpu::device::SharedPass;
use crate::pool::PAGE;

/// A long step is computed and streamed so many series at a time, so that its loads and its stores overlap.
const STREAMED_LANES: usize = 256;
/// Rows of fewer steps than this are not worth a first tile that ends where a cache line does.
const LEAST_ALIGNED: usize = 128;
/// How many bytes ahead code prefetches an array that it goes straight through, and each of several rows.
const PACKED_LOOKAHEAD: isize = 2048;
const ROW_LOOKAHEAD: isize = 512;
/// The most bytes of a group's rows that it prefetches during the group before.
const SMALL_GROUP: isize = 64 << 10;

/// If an output is so many bytes ahead of an input, modulo a page, each load waits for the last store. Streamed stores
/// would then take four times as long.
const BLOCKING: std::ops::Range<isize> = 1..160;

/// What a thread needs to run one group after another.
pub(super) struct Group<'a> {
    plan: &'a Scan,
    run: &'a SharedPass<'a>,
    /// The buffers, and the code's scratch memory.
    memory: *mut u8,
    _borrowed: PhantomData<&'a mut [u8]>,
    /// The operands over the shape `[steps, series]`, from the next step on.
    operands: Vec<Operand>,
    /// Whether the group's states are in their buffers.
    buffers_states: bool,
    /// The arrays of a batch.
    arrays: Vec<*mut u8>,
    /// The points that it has computed since it last reported any.
    unreported: usize,
}

/// Where an operand's elements are as a tile is taken step by step.
struct Course {
    first: *mut u8,
    /// The bytes of an element, and those from each step to the next.
    size: usize,
    to_next_step: isize,
    /// Whether each step is left in a buffer, and goes from there past the cache.
    is_streamed: bool,
}

impl<'a> Group<'a> {
    pub fn new(plan: &'a Scan, run: &'a SharedPass, memory: &'a mut [u8]) -> Self {
        let last = plan.nest.shape.len() - 1;
        let in_tiles = |array: &Operand| Operand {
            strides: smallvec![array.strides[last], array.strides[last - 1]],
            ..array.placed(run.starts)
        };
        let (operands, memory) =
            (plan.nest.operands.iter().map(in_tiles).collect(), memory[..plan.scratch[1]].as_mut_ptr());
        Group {
            plan,
            run,
            memory,
            _borrowed: PhantomData,
            operands,
            buffers_states: true,
            arrays: Vec::new(),
            unreported: 0,
        }
    }

    /// Reports its progress. That waits for all streamed stores, so it is not done after every tile.
    pub fn report(&mut self) {
        self.run.control.advance(std::mem::take(&mut self.unreported));
    }

    /// # Safety
    ///
    /// `corner` must be the index of the first series of one of the plan's groups, which no other thread runs.
    pub unsafe fn run(&mut self, corner: &mut [usize]) -> Result<()> {
        let (plan, along) = (self.plan, corner.len() - 1);
        let series = plan.width.min(plan.nest.shape[along] - corner[along]);
        // Series that fill the code's lanes need no buffers, so any that are left over go apart.
        let apart = match &plan.code {
            Code::ByStep(code) if plan.has_long_steps && series > code.step() => series % code.step(),
            _ => 0,
        };
        for count in [series - apart, apart].into_iter().filter(|&count| count > 0) {
            // SAFETY: these series are the group's.
            unsafe { self.run_series(corner, count)? };
            corner[along] += count;
        }
        Ok(())
    }

    /// # Safety
    ///
    /// So many `series` from `corner` on must belong to such a group.
    unsafe fn run_series(&mut self, corner: &[usize], series: usize) -> Result<()> {
        let plan = self.plan;
        for (operand, whole) in self.operands.iter_mut().zip(&plan.nest.operands) {
            operand.origin = whole.position(corner).wrapping_add(self.run.starts[whole.array].position);
        }
        let (Code::ByStep(code) | Code::ByTile { packed: code, .. }) = &plan.code;
        let one_step = Tile { steps: 1, series, lanes: series.next_multiple_of(code.step()) };
        // Code that touches the states only at the ends of a tile can do so where they lie.
        let states = &self.operands[..plan.layout.states];
        self.buffers_states =
            matches!(plan.code, Code::ByStep(_)) || !states.iter().all(|state| one_step.needs_no_buffer(state));
        let buffered_states = |group: &Group| 0..if group.buffers_states { plan.layout.states } else { 0 };
        // SAFETY: the pass vouches for the group's elements. Each buffer is aligned, and has room for a tile.
        unsafe {
            buffered_states(self).for_each(|state| one_step.read(&self.operands[state], self.buffer(state)));
            let mut left = plan.layout.steps();
            while left > 0 {
                let steps = self.next_tile(Tile { steps: left, ..one_step })?;
                for operand in &mut self.operands {
                    operand.origin = operand.origin.wrapping_add(operand.strides[0].wrapping_mul(steps as isize));
                }
                self.unreported += steps * series;
                if self.unreported >= LONGEST_TILE {
                    self.report();
                }
                left -= steps;
            }
            buffered_states(self).for_each(|state| one_step.write(&self.operands[state], self.buffer(state)));
        }
        Ok(())
    }

    /// Takes some of the steps that are left, and gives how many.
    ///
    /// # Safety
    ///
    /// The `rest` must be all that is left of the group, whose states must be where it says.
    unsafe fn next_tile(&mut self, rest: Tile) -> Result<usize> {
        let plan = self.plan;
        let at_most = |steps: usize| Tile { steps: rest.steps.min(steps), ..rest };
        // Arrays that are not among these `rows` may need buffers, which limit the length of a tile.
        let longest = |rows: Option<&Scanning>| {
            let is_direct =
                |at: usize| rows.is_some_and(|rows| rows.has_rows(at)) || rest.needs_no_buffer(&self.operands[at]);
            let needs_buffers = (0..self.operands.len()).any(|at| !plan.layout.is_state(at) && !is_direct(at));
            if needs_buffers { plan.length } else { LONGEST_TILE / plan.width.next_power_of_two() }
        };
        let (code, tile, rows) = match &plan.code {
            Code::ByStep(code) => {
                let tile = at_most(plan.length * plan.width / rest.lanes);
                // SAFETY: the buffers have room for the tile.
                return unsafe { self.step_by_step(&**code, tile) }.map(|()| tile.steps);
            }
            Code::ByTile { packed, in_rows: None } => (packed, at_most(longest(None)), None),
            Code::ByTile { packed, in_rows: Some((code, rows)) } => {
                let (round, head) = (code.step() / plan.width, self.steps_to_line(rows));
                match at_most(longest(Some(rows))).steps / round * round {
                    _ if head > 0 && rest.steps == plan.layout.steps() => {
                        // These lines are only partly written, so the next group must not have to wait for its own.
                        let Operand { origin, strides, .. } = &self.operands[self.operands.len() - 1];
                        for lane in plan.width as isize + 1..=2 * plan.width as isize {
                            prefetch(address::<u8>(origin.wrapping_add(lane.wrapping_mul(strides[1]))));
                        }
                        (packed, at_most(head), None)
                    }
                    0 => (packed, at_most(plan.length), None),
                    steps => (code, at_most(steps), Some(rows)),
                }
            }
        };
        // SAFETY: likewise, or else it needs none.
        unsafe { self.at_once(&**code, tile, rows) }.map(|()| tile.steps)
    }

    /// The steps after which the last output's rows have reached the edge of a cache line, if that is worth a tile.
    fn steps_to_line(&self, rows: &Scanning) -> usize {
        let (last, size) = (self.operands.len() - 1, self.operands[self.operands.len() - 1].dtype.size());
        let Operand { origin, strides, .. } = &self.operands[last];
        let bytes = if rows.reverse { origin.wrapping_add(size as isize) } else { origin.wrapping_neg() };
        let is_worthwhile = rows.has_rows(last) && size >= 4 && self.plan.layout.steps() >= LEAST_ALIGNED;
        if is_worthwhile && strides[1] % CACHE_LINE as isize == 0 { bytes as usize % CACHE_LINE / size } else { 0 }
    }

    /// How far ahead code prefetches these rows. If they are short, that is in the next group.
    fn lookahead(&self, rows: &Scanning) -> isize {
        let inputs = (0..self.plan.layout.inputs).filter(|&at| rows.has_rows(at));
        let between_rows = inputs.map(|at| self.operands[at].strides[1]).max().unwrap_or(0);
        let to_next_group = Some(between_rows.saturating_mul(self.plan.width as isize));
        let along_row = if rows.reverse { -ROW_LOOKAHEAD } else { ROW_LOOKAHEAD };
        along_row + to_next_group.filter(|bytes| (0..=SMALL_GROUP).contains(bytes)).unwrap_or(0)
    }

    /// Runs code that takes all the steps of a tile, and these `rows` where they are.
    ///
    /// # Safety
    ///
    /// The tile must be the group's next, and fit the buffers that it needs. It must be whole rounds of the code.
    unsafe fn at_once(&mut self, code: &dyn BatchCode, tile: Tile, rows: Option<&Scanning>) -> Result<()> {
        let (layout, round) = (&self.plan.layout, code.step() / tile.lanes);
        let has_rows = |at: usize| rows.is_some_and(|rows| rows.has_rows(at));
        let is_buffered = |at: usize, operand: &Operand| !has_rows(at) && !tile.needs_no_buffer(operand);
        // SAFETY: as the caller promises.
        unsafe { self.place_arrays(tile, is_buffered) };
        let mut streaming = self.plan.streams;
        for (at, operand) in self.operands.iter().enumerate().filter(|&(at, _)| !layout.is_state(at)) {
            // A row that runs backwards is given by the lowest element of its first round.
            let first = operand.origin.wrapping_add(operand.strides[0].min(0).wrapping_mul(round as isize - 1));
            let is_aligned =
                ((first | operand.strides[1]) as usize).is_multiple_of(CACHE_LINE.min(round * operand.dtype.size()));
            let blocks = |input: &Operand| {
                let ahead = operand.origin.wrapping_sub(input.origin).wrapping_mul(operand.strides[0].signum());
                BLOCKING.contains(&ahead.rem_euclid(PAGE as isize))
            };
            let inputs = &self.operands[layout.states..layout.inputs];
            streaming &= at < layout.inputs || has_rows(at) && is_aligned && !inputs.iter().any(blocks);
            // Lanes past the last series repeat it, and so store the same values in the same places.
            let row = |lane: usize| {
                address::<u8>(first.wrapping_add(lane.min(tile.series - 1) as isize * operand.strides[1]))
            };
            self.arrays.extend((0..if has_rows(at) { tile.lanes } else { 0 }).map(row));
        }
        let lookahead = rows.map_or(PACKED_LOOKAHEAD, |rows| self.lookahead(rows)) as usize;
        let scratch = self.memory.wrapping_add(self.plan.scratch[0]);
        let batch = Batch { streaming, lookahead, ..self.run.batch(&self.arrays, tile.steps * tile.lanes, scratch) };
        // SAFETY: each array has the tile's elements, and only whole vectors that are aligned are streamed.
        unsafe {
            code.run(&batch).map_err(|stop| stop.into_error(self.run.faults))?;
            self.empty_buffers(tile, is_buffered);
        }
        Ok(())
    }

    /// Calls ordinary code for each step of a tile.
    ///
    /// # Safety
    ///
    /// The tile must be the group's next, and fit the buffers.
    unsafe fn step_by_step(&mut self, code: &dyn BatchCode, tile: Tile) -> Result<()> {
        let (layout, step) = (&self.plan.layout, Tile { steps: 1, ..tile });
        let streams = self.plan.streams && self.plan.has_long_steps && tile.lanes == tile.series;
        let is_streamed = |at: usize, operand: &Operand| streams && at >= layout.inputs && step.is_packed(operand);
        let is_buffered = |at: usize, operand: &Operand| is_streamed(at, operand) || !step.needs_no_buffer(operand);
        // SAFETY: as the caller promises.
        unsafe { self.place_arrays(tile, is_buffered) };
        let piece = if streams { STREAMED_LANES.next_multiple_of(code.step()) } else { tile.lanes };
        let lookahead =
            self.operands[..layout.inputs].iter().map(|input| input.strides[0]).max_by_key(|bytes| bytes.abs());
        let (scratch, lookahead) = (self.memory.wrapping_add(self.plan.scratch[0]), lookahead.unwrap_or(0) as usize);
        let course = |(at, operand): (usize, &Operand)| {
            let (size, is_state) = (operand.dtype.size(), layout.is_state(at));
            let is_streamed = !is_state && is_streamed(at, operand);
            let to_next_step = match () {
                () if is_state || is_streamed => 0,
                () if is_buffered(at, operand) => (tile.lanes * size) as isize,
                () => operand.strides[0],
            };
            Course { first: self.arrays[at], size, to_next_step, is_streamed }
        };
        let courses: SmallVec<[Course; 8]> = self.operands.iter().enumerate().map(course).collect();
        for done in 0..tile.steps as isize {
            for first in (0..tile.lanes).step_by(piece) {
                let lanes = first..tile.lanes.min(first + piece);
                for (array, course) in self.arrays.iter_mut().zip(&courses) {
                    *array = course.first.wrapping_offset(done * course.to_next_step).wrapping_add(first * course.size);
                }
                let batch = Batch { lookahead, ..self.run.batch(&self.arrays, lanes.len(), scratch) };
                // SAFETY: each array has these lanes of the step.
                unsafe { code.run(&batch) }.map_err(|stop| stop.into_error(self.run.faults))?;
                for (course, output) in courses.iter().zip(&self.operands).filter(|(course, _)| course.is_streamed) {
                    let row = address(output.origin.wrapping_add(done * output.strides[0]));
                    // SAFETY: the buffer has the step up to these lanes. The thread's fence follows the group.
                    unsafe { step.stream(course.first, row, course.size, lanes.clone()) };
                }
            }
        }
        // SAFETY: the code has filled them.
        unsafe { self.empty_buffers(tile, |at, operand| !step.needs_no_buffer(operand) && !is_streamed(at, operand)) };
        Ok(())
    }

    /// Gives each operand its array for a batch, and fills the buffers of the inputs that need one.
    ///
    /// # Safety
    ///
    /// The tile must be the group's next, and fit those buffers.
    unsafe fn place_arrays(&mut self, tile: Tile, is_buffered: impl Fn(usize, &Operand) -> bool) {
        self.arrays.clear();
        for at in 0..self.operands.len() {
            let (buffer, is_state) = (self.buffer(at), self.plan.layout.is_state(at));
            let is_buffered = !is_state && is_buffered(at, &self.operands[at]);
            self.arrays.push(if is_buffered || is_state && self.buffers_states {
                buffer
            } else {
                address(self.operands[at].origin)
            });
            if is_buffered && at < self.plan.layout.inputs {
                // SAFETY: as the caller promises.
                unsafe { tile.read(&self.operands[at], buffer) };
            }
        }
    }

    /// # Safety
    ///
    /// Likewise, and the buffers of those outputs must hold the tile.
    unsafe fn empty_buffers(&self, tile: Tile, is_buffered: impl Fn(usize, &Operand) -> bool) {
        for at in self.plan.layout.inputs + self.plan.layout.states..self.operands.len() {
            let buffer = self.buffer(at);
            if is_buffered(at, &self.operands[at]) {
                // SAFETY: as the caller promises.
                unsafe { tile.write(&self.operands[at], buffer) };
            }
        }
    }

    fn buffer(&self, operand: usize) -> *mut u8 {
        self.memory.wrapping_add(self.plan.buffers[operand])
    }
}
