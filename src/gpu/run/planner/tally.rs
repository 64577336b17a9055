//! Plans the launch of a pass of tallies, and shares a group's local memory among their [caches](Cache).

use pointfuse_dyn::plan::Tally;

use super::{LaunchPlan, Planner};
use crate::array::nest::Nest;
use crate::gpu::code::layout::{Batch, Cache, Schedule};
use crate::run::PassLayout;

/// A thread that tallies takes at least so many points, to repay its share of emptying the caches.
const LEAST_TALLIED: usize = 8;
/// With no more operands than this, it has two rounds of loads in flight.
const FEW_OPERANDS: usize = 3;
/// With a copy for each thread of a warp, none waits for another.
const MOST_COPIES: u32 = 32;
/// More lines than this fit no device.
const MOST_LINES: usize = 1 << 16;

impl Planner<'_> {
    /// A piece of a pass of tallies. Each group fills and empties its caches once, so the groups are few and large.
    pub fn tally(&self, pass: &PassLayout, nest: &Nest) -> LaunchPlan {
        let line = pass.nest.shape[pass.nest.shape.len() - 1];
        let mut batch = self.batch_side_by_side(&nest.operands, &nest.shape, line);
        if batch != Batch::SINGLE && nest.operands.len() <= FEW_OPERANDS {
            batch.rounds = batch.rounds.max(2);
        }
        let (first_table, caches) = (pass.tables.len() - pass.tallies.len(), caches(pass, self.specs.local_bytes));
        let plan = self.plan(Schedule::Tally { first_table, caches }, batch, nest.points());
        let most_threads = nest.points().div_ceil(LEAST_TALLIED).min(self.specs.threads);
        LaunchPlan { group: self.largest_group(), most_threads, ..plan }
    }
}

/// A cache for each tally of a pass, in at most `room` bytes.
fn caches(layout: &PassLayout, room: usize) -> Vec<Cache> {
    let whole = |(table, tally): (usize, Tally)| {
        let digits = match tally {
            Tally::Count => 1,
            Tally::Add | Tally::Max | Tally::SplitAdd { bits: ..=32 } => 2,
            Tally::WideAdd | Tally::SplitAdd { .. } => 4,
        };
        let slots = layout.tables[table].count;
        Cache { tally, digits, lines: slots.min(MOST_LINES) as u32, copies: 1, is_tagged: slots > MOST_LINES }
    };
    let mut caches: Vec<Cache> = layout.tallies().map(whole).collect();
    let bytes = |caches: &[Cache]| caches.iter().map(|cache| cache.bytes()).sum::<usize>();
    while bytes(&caches) > room {
        let largest = caches.iter_mut().max_by_key(|cache| cache.bytes()).expect("something takes the room");
        (largest.lines, largest.is_tagged) = (largest.lines.next_power_of_two() / 2, true);
    }
    // What is left goes to copies, which keep apart threads that have the same slot.
    loop {
        let left = room - bytes(&caches);
        let can_grow = |cache: &&mut Cache| !cache.is_tagged && cache.copies < MOST_COPIES && cache.bytes() <= left;
        let Some(smallest) = caches.iter_mut().filter(can_grow).min_by_key(|cache| cache.bytes()) else {
            return caches;
        };
        smallest.copies *= 2;
    }
}
