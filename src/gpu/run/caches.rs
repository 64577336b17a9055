//! Shares a group's local memory among the [caches](crate::gpu::code::layout::Cache) of a pass's tallies.

use pointfuse_dyn::plan::Tally;

use crate::gpu::code::layout::Cache;
use crate::run::PassLayout;

/// With a copy for each thread of a warp, none waits for another.
const MOST_COPIES: u32 = 32;
/// More lines than this fit no device.
const MOST_LINES: usize = 1 << 16;

/// A cache for each tally of a pass, in at most `room` bytes.
pub(super) fn plan(layout: &PassLayout, room: usize) -> Vec<Cache> {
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
