//! Shares a group's local memory among the [caches](crate::gpu::code::layout::Cache) of a pass's tallies.

use pointfuse_dyn::ir::{Kernel, Op};
use pointfuse_dyn::plan::Tally;

use crate::gpu::code::layout::Cache;
use crate::run::PassLayout;

/// With a copy for each thread of a warp, none waits for another.
const MOST_COPIES: u32 = 32;
/// More lines than this fit no device.
const MOST_LINES: usize = 1 << 16;

/// A cache for each tally of a pass, in at most `room` bytes.
pub(super) fn plan(kernel: &Kernel, layout: &PassLayout, room: usize) -> Vec<Cache> {
    let mut outputs = 0;
    let whole = |(table, tally): (usize, Tally)| {
        outputs += tally.outputs();
        let digits = match tally {
            Tally::Count => 1,
            Tally::WideAdd if !has_no_high_half(kernel, outputs - 1) => 4,
            _ => 2,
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

/// Whether the amounts of 128 bits that go to this output are sure to fit 64.
fn has_no_high_half(kernel: &Kernel, output: usize) -> bool {
    let store = kernel.insts().iter().find(|inst| inst.op == Op::StorePair(output as u32));
    store.is_some_and(|store| kernel.constant(store.args[1]) == Some(0))
}
