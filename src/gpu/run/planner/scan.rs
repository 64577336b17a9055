//! Plans the launch of a scan.

use super::{LaunchPlan, MOST_BATCHED_OPERANDS, Planner, RowCuts, SECTOR, widest_run};
use crate::array::Space;
use crate::array::nest::{Nest, Operand};
use crate::gpu::code::layout::{Batch, Schedule, Staging};
use crate::gpu::run::profile::floor_power;
use crate::run::PassLayout;

/// A thread of a scan loads so many bytes of all its inputs at once, which for one input is a cache line. It takes at
/// most so many steps together, with at most so many operations.
const SCANNED_BYTES: usize = 128;
const SCANNED_STEPS: usize = 32;
const SCANNED_OPERATIONS: usize = 1000;
/// A group that stages the arrays of a scan holds so many bytes of them. Each series would like so many steps of that,
/// for a light kernel and for any other: long runs are read faster, but leave fewer threads to compute.
const STAGED_BYTES: usize = 16 << 10;
const LIGHT_STAGED_STEPS: usize = 512;
const STAGED_STEPS: usize = 64;
/// Such a group has at most so many rows of all its arrays, each with a gap after it, and so many threads.
const STAGED_ROWS: usize = 256;
const STAGING_GROUP: u32 = 128;

impl Planner<'_> {
    /// Gives each series of a piece of a scan to a thread.
    pub fn scan(&self, pass: &PassLayout, nest: &Nest) -> LaunchPlan {
        let length = nest.shape[nest.shape.len() - 1];
        let arrays = || (0..nest.operands.len()).filter(|&at| !pass.is_state(at)).map(|at| &nest.operands[at]);
        let loaded: usize = pass.inputs()[pass.states..].iter().map(|input| input.dtype.size().max(4)).sum();
        let cost = self.profile.cost;
        let most = if cost.has_loop { 1 } else { (SCANNED_OPERATIONS / cost.operations.max(1)).min(SCANNED_STEPS) };
        let steps = floor_power((SCANNED_BYTES / loaded.max(1)).min(most).min(length));
        let widest = arrays().map(|array| array.dtype.size()).max().unwrap_or(1);
        let width = widest_run(widest, length, |width| width <= steps);
        let batch = Batch { width: width as u32, rounds: (steps / width) as u32 };
        let few = self.group.min(STAGING_GROUP);
        let staging = Planner { group: few, ..*self }.staging(pass, nest, width);
        let plan = self.plan(Schedule::Scan { states: pass.states, staging }, batch, nest.points() / length);
        let group = if staging.is_some() { few } else { self.group };
        LaunchPlan { group, rows: RowCuts { divisor: 1, length, ..RowCuts::default() }, ..plan }
    }

    /// How to stage the arrays of a scan whose steps adjoin, in runs of `width`, unless that does not pay.
    fn staging(&self, pass: &PassLayout, nest: &Nest, width: usize) -> Option<Staging> {
        let (length, group) = (nest.shape[nest.shape.len() - 1], self.group as usize);
        let has_steps_together = |operand: &Operand| match operand.strides[..] {
            [.., series, step] => step != 0 && step.unsigned_abs() < SECTOR && series.unsigned_abs() > SECTOR,
            _ => false,
        };
        let is_staged =
            |&(_, operand): &(usize, &Operand)| operand.space != Space::Counter && has_steps_together(operand);
        let staged = || nest.operands.iter().enumerate().filter(is_staged);
        if staged().count() == 0 || nest.operands.len() > MOST_BATCHED_OPERANDS || self.profile.cost.has_loop {
            return None;
        }
        // An output takes the place of an input of its size.
        let bytes_of_size = |size: usize| {
            let count = |is_input: bool| {
                staged().filter(|&(at, array)| (at < pass.inputs) == is_input && array.dtype.size() == size).count()
            };
            size * count(true).max(count(false))
        };
        let point_bytes: usize = [1, 2, 4, 8, 16].map(bytes_of_size).iter().sum();
        let points = floor_power(STAGED_BYTES / point_bytes.max(4));
        let wanted = if self.profile.is_light() { LIGHT_STAGED_STEPS } else { STAGED_STEPS };
        let most_series = group.min(STAGED_ROWS / staged().count());
        // With few series, each group takes fewer, so that the groups have an eighth of the threads that the device holds.
        let filling = (nest.points() / length * group * 8 / self.specs.threads).max(1);
        let series = floor_power((points / wanted.min(length.next_power_of_two())).min(filling).min(most_series));
        let steps = (points / series).min(length.next_power_of_two());
        let series = series.max((group * width).div_ceil(steps));
        let operands = staged().map(|(at, _)| 1 << at).sum();
        (series <= most_series && series * steps <= points).then_some(Staging {
            operands,
            series: series as u32,
            steps: steps as u32,
        })
    }
}
