//! Runs a scan.
//!
//! A *series* is the points that follow one another along the scan's axis. A thread takes a *group* of neighbouring
//! series, one to a lane, and goes through it a *tile* of a few steps at a time. In a tile, each step's elements lie
//! side by side, so an array that has them otherwise goes through a buffer.

use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use super::device::SharedPass;
use super::threads::{Claims, Cost, Work};
use super::tiering::{CodePicker, CpuKernel};
use crate::Result;
use crate::array::copy::stream::{self, Fence};
use crate::array::copy::{Run, address, gather, repeat_last, scatter};
use crate::array::nest::{Nest, Operand};
use crate::array::shape::{Dims, index_of};
use crate::array::{CACHE_LINE, Scratch, Space};
use crate::batch::{Batch, BatchCode, HostTable};
use crate::run::{Pass, PassLayout};

/// The bytes of all the arrays in a tile, which so stay in the first-level cache.
const TILE_BYTES: usize = 16 << 10;
/// A group of so many series is worth a call of the code for each step.
const WIDE_GROUP: usize = 64;
/// The most steps in a tile of one series that needs no buffer. They take about 0.1 ms.
const LONGEST_TILE: usize = 1 << 16;
/// The least nanoseconds that a step takes, since it waits for the one before.
const LATENCY: f64 = 1.0;

/// The plan of a scan.
pub(super) struct Scan {
    layout: Arc<PassLayout>,
    /// The layout's nest. Groups lie along its last axis but one.
    nest: Nest,
    code: Arc<dyn BatchCode>,
    /// The most series in a group, and the most steps in a tile.
    width: usize,
    length: usize,
    /// What a group costs.
    cost: Cost,
    /// Where each operand's buffer is in a thread's memory, and where they end. A state has one for both its operands.
    buffers: Vec<usize>,
    buffer_bytes: usize,
    streams: bool,
}

impl Scan {
    pub fn new(kernel: &CpuKernel, layout: &Arc<PassLayout>, picker: &mut CodePicker) -> Result<Scan> {
        let nest = with_widest_groups(layout.nest.clone());
        let &[.., series, steps] = &nest.shape[..] else { unreachable!("a scan has series and steps") };
        let arrays = || (0..nest.operands.len()).filter(|&at| !layout.is_state(at)).map(|at| &nest.operands[at]);
        let tile_points = (TILE_BYTES / arrays().map(|array| array.dtype.size()).sum::<usize>().max(1)).max(WIDE_GROUP);
        let has_rows = series >= WIDE_GROUP && arrays().all(has_series_side_by_side);
        let (code, cost) = picker.plain(kernel, layout.points())?;
        let wanted = match () {
            // Two threads should have a group each, however few the series are.
            () if has_rows => tile_points.min(series.div_ceil(2)),
            () => (tile_points / steps).max(WIDE_GROUP).min(series),
        };
        let width = wanted.next_multiple_of(code.step());
        let length = match () {
            () if has_rows => 1,
            () if width == 1 && arrays().all(has_steps_side_by_side) => LONGEST_TILE,
            () => (tile_points / width).max(1),
        };

        let (mut buffers, mut buffer_bytes) = (Vec::new(), 0);
        for (at, operand) in nest.operands.iter().enumerate() {
            if layout.is_state(at) && at >= layout.inputs {
                buffers.push(buffers[at - layout.inputs]);
                continue;
            }
            let steps = if layout.is_state(at) || length == LONGEST_TILE { 1 } else { length };
            buffers.push(buffer_bytes);
            buffer_bytes += (steps * width * operand.dtype.size()).next_multiple_of(CACHE_LINE);
        }
        let cost = Cost { nanoseconds: (cost.nanoseconds * width as f64).max(LATENCY) * steps as f64, ..cost };
        let streams = has_rows && stream::pays(nest.bytes());
        Ok(Scan { layout: layout.clone(), nest, code, width, length, cost, buffers, buffer_bytes, streams })
    }

    pub fn run(&self, pass: &Pass) -> Result<()> {
        pass.assert_layout(&self.layout);
        let tables = HostTable::all_of(pass);
        let run = SharedPass::new(pass, &tables);
        // The groups, as the places of a shape.
        let mut groups: Dims<usize> = self.nest.shape[..self.nest.shape.len() - 1].into();
        groups.last_mut().into_iter().for_each(|series| *series = series.div_ceil(self.width));
        Work::new(groups.iter().product(), self.cost, run.control)
            .share(|claims| self.run_claims(&run, &groups, claims))
    }

    fn run_claims(&self, run: &SharedPass, groups: &[usize], claims: &mut Claims) -> Result<()> {
        let (_floats, _fence) = (claims.standard_floats(), self.streams.then_some(Fence));
        let mut memory = Scratch::take(self.buffer_bytes + self.code.scratch());
        let (memory, along) = (memory.bytes().as_mut_ptr(), groups.len() - 1);
        for group in claims.flatten() {
            let mut corner = index_of(groups, group);
            corner[along] *= self.width;
            let in_group = |operand: &Operand| Operand {
                origin: operand.position(&corner).wrapping_add(run.starts[operand.array].position),
                strides: smallvec![operand.strides[along + 1], operand.strides[along]],
                ..*operand
            };
            let series = self.width.min(self.nest.shape[along] - corner[along]);
            self.run_group(run, self.nest.operands.iter().map(in_group).collect(), series, memory)?;
        }
        Ok(())
    }

    /// Runs a group that this thread has claimed, given its operands over the shape `[steps, series]`.
    fn run_group(
        &self,
        run: &SharedPass,
        mut operands: SmallVec<[Operand; 6]>,
        series: usize,
        memory: *mut u8,
    ) -> Result<()> {
        let (layout, all_steps) = (&*self.layout, self.nest.shape[self.nest.shape.len() - 1]);
        let (lanes, scratch) = (series.next_multiple_of(self.code.step()), memory.wrapping_add(self.buffer_bytes));
        let buffer = |at: usize| memory.wrapping_add(self.buffers[at]);
        let mut arrays: SmallVec<[*mut u8; 8]> = (0..operands.len()).map(buffer).collect();
        for first in (0..all_steps).step_by(self.length) {
            let steps = self.length.min(all_steps - first);
            // The steps of an operand that go through its buffer now, if any do. States stay there between tiles.
            let buffered = |at: usize, operand: &Operand| match layout.is_state(at) {
                true if at < layout.inputs => (first == 0).then_some(1),
                true => (first + steps == all_steps).then_some(1),
                false if self.streams && at >= layout.inputs => Some(steps),
                false => (lanes > series || !is_packed(operand, &[steps, series])).then_some(steps),
            };
            for (at, operand) in operands.iter().enumerate().filter(|&(at, _)| !layout.is_state(at)) {
                arrays[at] = if buffered(at, operand).is_some() { buffer(at) } else { address(operand.origin) };
            }
            // SAFETY: the tile lies within the pass, which vouches for it, and no other thread has its series. Each
            // buffer is aligned, and has room for the steps that go through it. The code reads and writes `lanes`
            // elements of each array at each step, and writes all of each output before it is copied out.
            unsafe {
                let room = |at: usize, steps: usize| {
                    std::slice::from_raw_parts_mut(buffer(at), steps * lanes * operands[at].dtype.size())
                };
                for (at, input) in operands[..layout.inputs].iter().enumerate() {
                    let Some(steps) = buffered(at, input) else { continue };
                    gather(input, whole(&[steps, series]), buffer(at), steps * series);
                    pad_steps(room(at, steps), input.dtype.size(), series, lanes);
                }
                for _ in 0..steps {
                    let batch = Batch { lookahead: LOOKAHEAD, ..run.batch(&arrays, lanes, scratch) };
                    self.code.run(&batch).map_err(|stop| stop.into_error(run.faults))?;
                    for (at, array) in arrays.iter_mut().enumerate().filter(|&(at, _)| !layout.is_state(at)) {
                        *array = array.wrapping_add(lanes * operands[at].dtype.size());
                    }
                }
                for (at, output) in operands.iter().enumerate().skip(layout.inputs) {
                    let Some(steps) = buffered(at, output) else { continue };
                    drop_padding(room(at, steps), output.dtype.size(), series, lanes);
                    if self.streams && is_packed(output, &[steps, series]) {
                        stream::copy(buffer(at), address(output.origin), steps * series * output.dtype.size());
                    } else {
                        scatter(output, whole(&[steps, series]), buffer(at));
                    }
                }
            }
            for operand in &mut operands {
                operand.origin = operand.origin.wrapping_add(operand.strides[0].wrapping_mul(steps as isize));
            }
            run.control.advance(steps * series);
        }
        Ok(())
    }
}

const LOOKAHEAD: usize = 1024;

/// The nest with its longest axis of series next to that of the steps, if the one that is there is short.
fn with_widest_groups(mut nest: Nest) -> Nest {
    let along = nest.shape.len() - 2;
    if nest.shape[along] < WIDE_GROUP {
        let mut order: Dims<usize> = (0..nest.shape.len()).collect();
        order.swap(along, (0..=along).max_by_key(|&axis| nest.shape[axis]).unwrap_or(along));
        nest.permute(&order);
    }
    nest
}

/// Whether an operand's neighbouring series are closer in memory than its steps are, if it moves along both.
fn has_series_side_by_side(operand: &Operand) -> bool {
    let &[.., series, step] = &operand.strides[..] else { return true };
    operand.space == Space::Counter || step == 0 || series.unsigned_abs() <= step.unsigned_abs()
}

/// Whether code can go through one of an operand's series where it lies.
fn has_steps_side_by_side(operand: &Operand) -> bool {
    operand.is_native() && operand.strides.last() == Some(&(operand.dtype.size() as isize))
}

fn is_packed(operand: &Operand, shape: &[usize]) -> bool {
    operand.is_native() && operand.packed_from(shape) == 0
}

/// The run of all the points of a tile.
fn whole(shape: &[usize; 2]) -> Run<'_> {
    Run { shape, index: &[0, 0], count: shape[0] * shape[1] }
}

/// Spreads out packed steps of so many `series` until each fills its `lanes`, with copies of its last element.
fn pad_steps(tile: &mut [u8], size: usize, series: usize, lanes: usize) {
    for step in (0..tile.len() / (lanes * size)).rev().take_while(|_| series < lanes) {
        tile.copy_within(step * series * size..(step + 1) * series * size, step * lanes * size);
        repeat_last(&mut tile[step * lanes * size..][..lanes * size], size, series);
    }
}

/// Undoes [`pad_steps`].
fn drop_padding(tile: &mut [u8], size: usize, series: usize, lanes: usize) {
    for step in (0..tile.len() / (lanes * size)).take_while(|_| series < lanes) {
        tile.copy_within(step * lanes * size..(step * lanes + series) * size, step * series * size);
    }
}
