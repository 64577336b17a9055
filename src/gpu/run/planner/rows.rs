//! Plans the launch of a chain's kernel, in which a team of threads holds each row.

use super::{LaunchPlan, Planner, RowCuts, widest_run};
use crate::array::Space;
use crate::array::nest::{Nest, Operand};
use crate::gpu::code::layout::{Batch, Schedule};
use crate::gpu::code::local_bytes;
use crate::gpu::run::pieces::rows_adjoin;
use crate::gpu::run::profile::floor_power;
use crate::run::PassLayout;

/// A thread that holds a part of a whole row would like so many bytes of it: enough to keep memory busy.
const HELD_BYTES: usize = 64;
/// A larger team than this has a multiprocessor to itself, so that nothing is loaded while it computes.
const LARGE_TEAM: usize = 512;
/// The most bytes of a row that a thread, and that a group, may hold. That is half of their registers.
const MOST_BYTES_IN_THREAD: usize = 256;
const MOST_BYTES_IN_GROUP: usize = 128 << 10;
/// The operations that such a thread would like for all its points, and the most that compile in reasonable time.
const WANTED_OPERATIONS: usize = 2000;
const MOST_OPERATIONS: usize = 8000;

impl Planner<'_> {
    /// Gives each row of a chain's pass, or of a piece of it, to a team that holds all its points at once. Each
    /// point takes so many `operations`, apart from those that are done once for a row.
    pub fn whole_rows(&self, pass: &PassLayout, nest: &Nest, operations: usize) -> LaunchPlan {
        let (rows, length) = (nest.shape[0], nest.shape[1]);
        let widest = pass.nest.operands.iter().filter_map(size_along_row).max().unwrap_or(1);
        let width = widest_run(widest, length, |_| true);
        let wanted = (HELD_BYTES / held_bytes(pass)).min(WANTED_OPERATIONS / operations);
        let (runs, wanted_rounds) = (length / width, floor_power(wanted / width));
        let team = runs.div_ceil(wanted_rounds).next_power_of_two();
        let team = if team > LARGE_TEAM { team / 2 } else { team }.min(self.largest_group() as usize);
        let batch = Batch { width: width as u32, rounds: runs.div_ceil(team) as u32 };
        let schedule = Schedule::WholeRows { reductions: pass.reductions().into(), team: team as u32 };
        let (group, plan) = (self.group.max(team as u32), self.plan(schedule, batch, rows));
        LaunchPlan { group, rows: RowCuts { divisor: 1, length, ..RowCuts::default() }, ..plan }
    }

    /// Whether that is quicker than a pass for each link of the chain: a row must fit, and its reads must adjoin.
    pub fn can_hold_rows(&self, pass: &PassLayout, operations: usize) -> bool {
        if pass.terms() > MOST_BYTES_IN_GROUP / held_bytes(pass) {
            return false;
        }
        let LaunchPlan { group, batch, schedule: Schedule::WholeRows { team, .. }, .. } =
            self.whole_rows(pass, &pass.nest, operations)
        else {
            unreachable!("that is the schedule that was asked for")
        };
        batch.points() * held_bytes(pass) <= MOST_BYTES_IN_THREAD
            && batch.points() * operations <= MOST_OPERATIONS
            && pass
                .reductions()
                .iter()
                .all(|reduction| local_bytes(reduction, group, team, batch.rounds) <= self.specs.local_bytes)
            && (team == 1 || !rows_adjoin(&pass.nest, 1))
    }
}

/// The size of an operand's elements, if a row has several in memory.
fn size_along_row(operand: &Operand) -> Option<usize> {
    (operand.strides[1] != 0 && operand.space != Space::Counter).then(|| operand.dtype.size())
}

/// The bytes of registers that a point of a chain takes between its reductions.
fn held_bytes(pass: &PassLayout) -> usize {
    let inputs = pass.inputs().iter().filter_map(size_along_row).map(|size| size.max(4)).sum();
    pass.reductions().iter().map(|reduction| reduction.fields()[0].size()).fold(inputs, usize::max).max(4)
}
