//! Plans a scan.
//!
//! A *series* is the points that follow one another along the scan's axis. A thread takes a *group* of neighbouring
//! series, one to a lane, and goes through it a *tile* of some steps at a time. Code expects the elements of each step
//! side by side, or a row for each series. An array that has them otherwise goes through a buffer.

mod group;
mod tile;

use std::sync::Arc;

use self::group::Group;
use super::device::SharedPass;
use super::threads::{Cost, Work};
use super::tiering::{CodePicker, CpuKernel};
use crate::Result;
use crate::array::copy::stream::{self, Fence};
use crate::array::nest::{Nest, Operand};
use crate::array::shape::{Dims, index_of};
use crate::array::{CACHE_LINE, Scratch, Space};
use crate::batch::{BatchCode, HostTable, Scanning};
use crate::run::{Pass, PassLayout};

/// The bytes of all the buffers of a tile, which so stay in the first-level cache.
const TILE_BYTES: usize = 16 << 10;
/// The points of a tile that needs no buffer. They take about 0.1 ms.
const LONGEST_TILE: usize = 1 << 16;
/// A group of so many series is worth a call of the code for each step.
const WIDE_GROUP: usize = 128;
/// Series of fewer steps than this do not repay the start of a narrower group.
const SHORT_SERIES: usize = 32;
/// A kernel of at most so many operations is *light*: moving its elements takes longer than computing them.
const LIGHT: usize = 16;
/// So many series of a light kernel, or fewer, are quicker one by one than through buffers.
const FEW_SERIES: usize = 3;
/// The most series that a light kernel takes at once along rows, and any other. More hide the wait for the step before, but memory
/// is read faster in fewer streams.
const NARROW_GROUP: [usize; 2] = [8, 32];
/// The least nanoseconds that a step takes for each operation, since it waits for the one before.
const LATENCY: f64 = 0.3;

/// The plan of a scan.
pub(super) struct Scan {
    layout: Arc<PassLayout>,
    /// The layout's nest. Groups lie along its last axis but one.
    nest: Nest,
    code: Code,
    /// The most series in a group, and the most steps that the buffers hold.
    width: usize,
    length: usize,
    /// Whether each step of a group is a long row in memory.
    has_long_steps: bool,
    /// What a group costs.
    cost: Cost,
    /// Where each operand's buffer is in a thread's memory. A state has one for both its operands.
    buffers: Vec<usize>,
    /// Where the code's own scratch memory begins there, and where it ends.
    scratch: [usize; 2],
    streams: bool,
}

enum Code {
    /// Ordinary code, which is called for each step. The states are in their buffers.
    ByStep(Arc<dyn BatchCode>),
    /// Code that takes all the steps of a tile, and perhaps another that reads and writes some arrays as rows.
    ByTile { packed: Arc<dyn BatchCode>, in_rows: Option<(Arc<dyn BatchCode>, Scanning)> },
}

impl Scan {
    pub fn new(kernel: &CpuKernel, layout: &Arc<PassLayout>, picker: &mut CodePicker) -> Result<Scan> {
        let nest = with_widest_groups(layout.nest.clone());
        let &[.., series, steps] = &nest.shape[..] else { unreachable!("a scan has series and steps") };
        let arrays = || (0..nest.operands.len()).filter(|&at| !layout.is_state(at)).map(|at| &nest.operands[at]);
        let tile_points = (TILE_BYTES / arrays().map(|array| array.dtype.size()).sum::<usize>().max(1)).max(WIDE_GROUP);

        // Many series go a step at a time if each step is a row in memory, or if they are short.
        let has_long_steps = series >= WIDE_GROUP && arrays().all(has_series_side_by_side);
        let is_wide = has_long_steps || series >= WIDE_GROUP && steps < SHORT_SERIES;
        let (code, cost) = match if is_wide { None } else { Code::by_tile(kernel, layout, &nest, picker)? } {
            Some(code) => (code, kernel.compiled_cost()),
            None => picker.plain(kernel, layout.points()).map(|(code, cost)| (Code::ByStep(code), cost))?,
        };
        let (width, scratch) = match &code {
            Code::ByStep(code) => {
                // Two threads should have as many groups each.
                let share = series.div_ceil(2 * series.div_ceil(2 * tile_points));
                let wanted = if has_long_steps { share } else { (tile_points / steps).max(WIDE_GROUP / 2).min(series) };
                (wanted.next_multiple_of(code.step()), code.scratch())
            }
            Code::ByTile { packed, in_rows } => {
                (packed.step(), packed.scratch().max(in_rows.as_ref().map_or(0, |(code, _)| code.scratch())))
            }
        };
        let length =
            (tile_points / width).next_multiple_of(if has_long_steps { 1 } else { SHORT_SERIES }).clamp(1, steps);

        let (mut buffers, mut end) = (Vec::new(), 0);
        for (at, operand) in nest.operands.iter().enumerate() {
            if layout.is_state(at) && at >= layout.inputs {
                buffers.push(buffers[at - layout.inputs]);
                continue;
            }
            let steps = if layout.is_state(at) { 1 } else { length };
            buffers.push(end);
            end += (steps * width * operand.dtype.size()).next_multiple_of(CACHE_LINE);
        }
        let each_step = (cost.nanoseconds * width as f64).max(LATENCY * kernel.kernel.cost().operations as f64);
        let (cost, streams) = (Cost { nanoseconds: each_step * steps as f64, ..cost }, stream::pays(nest.bytes()));
        Ok(Scan {
            layout: layout.clone(),
            nest,
            code,
            width,
            length,
            has_long_steps,
            cost,
            buffers,
            scratch: [end, end + scratch],
            streams,
        })
    }

    pub fn run(&self, pass: &Pass) -> Result<()> {
        pass.assert_layout(&self.layout);
        let tables = HostTable::all_of(pass);
        let (run, along) = (SharedPass::new(pass, &tables), self.nest.shape.len() - 2);
        // The groups, as the places of a shape.
        let mut groups: Dims<usize> = self.nest.shape[..=along].into();
        groups[along] = groups[along].div_ceil(self.width);
        Work::new(groups.iter().product(), self.cost, run.control).share(|claims| {
            let (_floats, _fence) = (claims.standard_floats(), self.streams.then(|| Fence));
            let mut memory = Scratch::take(self.scratch[1])?;
            let mut group = Group::new(self, &run, memory.bytes());
            for number in claims.flatten() {
                let mut corner = index_of(&groups, number);
                corner[along] *= self.width;
                // SAFETY: it is the first series of a group that only this thread has claimed.
                unsafe { group.run(&mut corner)? };
            }
            group.report();
            Ok(())
        })
    }
}

impl Code {
    /// Code that keeps the states in registers, if there is any and it pays.
    fn by_tile(kernel: &CpuKernel, layout: &PassLayout, nest: &Nest, picker: &mut CodePicker) -> Result<Option<Code>> {
        let &[.., series, steps] = &nest.shape[..] else { unreachable!("a scan has series and steps") };
        let is_light = kernel.kernel.cost().operations <= LIGHT;
        let most_series = match is_light {
            true if series <= FEW_SERIES => 1,
            true if nest.operands.iter().all(has_series_side_by_side) => {
                series.next_power_of_two().min(NARROW_GROUP[1])
            }
            true => NARROW_GROUP[0],
            // Two threads should have a group each.
            false => series.div_ceil(2).next_power_of_two().min(NARROW_GROUP[1]),
        };
        let scanning = Scanning { states: layout.states, most_series, rows: 0, reverse: false };
        let Some(packed) = picker.scanning(kernel, scanning, layout.points())? else { return Ok(None) };

        // The arrays that have the steps of a series side by side, in one direction.
        let rows = |direction: isize| -> u64 {
            let has_rows = |(_, array): &(usize, &Operand)| {
                let step = direction * array.dtype.size() as isize;
                array.is_native() && !array.dtype.is_complex() && array.strides.last() == Some(&step)
            };
            nest.operands.iter().enumerate().take(u64::BITS as usize).filter(has_rows).map(|(at, _)| 1 << at).sum()
        };
        let reverse = rows(-1).count_ones() > rows(1).count_ones();
        let scanning = Scanning { rows: rows(if reverse { -1 } else { 1 }), reverse, ..scanning };
        let has_rows = scanning.rows != 0 && most_series > 1 && steps >= SHORT_SERIES;
        let in_rows = if has_rows { picker.scanning(kernel, scanning, layout.points())? } else { None };
        Ok(Some(Code::ByTile { packed, in_rows: in_rows.map(|code| (code, scanning)) }))
    }
}

/// The nest with its longest axis of series next to that of the steps, if the one that is there is short.
fn with_widest_groups(mut nest: Nest) -> Nest {
    let along = nest.shape.len() - 2;
    // Series that are interleaved in memory had better go together, even if they leave some lanes idle.
    let least = if nest.operands.iter().all(has_series_side_by_side) { FEW_SERIES + 1 } else { NARROW_GROUP[0] };
    if nest.shape[along] < least {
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
