//! How threads share the table of a tally, in memory that does not grow with both the threads and the table.
//!
//! Each thread fills a *copy* of a small table, and adds that to the table at the end. Of a large table it copies only a part,
//! if most of its slots seem to lie there. Its other amounts wait in *queues*, one for each *shard* of the table.

use std::ops::Range;
use std::sync::{Mutex, MutexGuard};

use pointfuse_dyn::plan::Tally;

use super::scatter::{Entries, Updates, update, words_of};
use crate::Result;
use crate::array::zeroed;
use crate::lock::lock;

/// The most bytes that a thread copies.
const MOST_COPIED: usize = 4 << 20;
/// Clearing and joining a copy pays if the thread has a point for each so many of its bytes.
const BYTES_FOR_A_POINT: usize = 64;
/// A thread has so many copies of a table of at most so many bytes, so that it seldom waits for an entry that it has
/// just updated. That takes a sixth off a histogram.
const SMALL_COPIES: usize = 4;
const MOST_SMALL: usize = 4 << 10;
/// A table that threads share is cut into at most so many shards, each with a lock, of at least so many entries.
const MOST_SHARDS: usize = 64;
const LEAST_SHARD: usize = 1 << 10;
/// How many amounts wait for a shard before a thread takes its lock.
const QUEUED: usize = 256;

pub(super) struct SharedTable<'a> {
    tally: Tally,
    entries: usize,
    /// The points that each thread is likely to have.
    points_each: usize,
    is_alone: bool,
    /// The base-two logarithm of the entries in a shard.
    shard_bits: u32,
    shards: Vec<Mutex<&'a mut [u64]>>,
}

/// One thread's way to a table.
pub(super) struct Writer<'a, 'b> {
    table: &'b SharedTable<'a>,
    /// They are made once the first slots are known.
    copies: Option<Copies>,
    queues: Vec<Queue>,
}

/// None, one or [`SMALL_COPIES`] copies of the entries in some slots.
struct Copies {
    slots: Range<usize>,
    count: usize,
    words: Vec<u64>,
    /// How many amounts they hold.
    held: u64,
}

/// Amounts that wait for one shard.
#[derive(Clone, Default)]
struct Queue {
    slots: Vec<u32>,
    amounts: Vec<u64>,
}

impl<'a> SharedTable<'a> {
    /// The table that has these `words`, for a pass of so many points and threads.
    pub fn new(tally: Tally, words: &'a mut [u64], points: usize, threads: usize) -> Self {
        let (entries, is_alone) = (words.len() / words_of(tally), threads == 1);
        let shard = if is_alone { entries } else { entries.div_ceil(MOST_SHARDS).max(LEAST_SHARD) };
        let shard_bits = shard.next_power_of_two().ilog2();
        let shards = words.chunks_mut(words_of(tally) << shard_bits).map(Mutex::new).collect();
        SharedTable { tally, entries, points_each: points / threads, is_alone, shard_bits, shards }
    }

    pub fn writer(&self) -> Writer<'a, '_> {
        Writer { table: self, copies: None, queues: Vec::new() }
    }

    /// The copies for a thread that begins with these slots.
    fn copies_for(&self, first_slots: &[u32]) -> Result<Copies> {
        let entry_bytes = self.tally.dtype().size();
        let (bytes, most_bytes) = (self.entries * entry_bytes, MOST_COPIED.min(self.points_each * BYTES_FOR_A_POINT));
        // Digits are quicker to add up in a copy, where they need not carry.
        let has_digits = matches!(self.tally, Tally::SplitAdd { .. });
        let (slots, count) = if bytes <= MOST_SMALL && bytes * SMALL_COPIES <= self.points_each {
            (0..self.entries, SMALL_COPIES)
        } else if self.is_alone && !(has_digits && bytes <= self.points_each.min(MOST_COPIED)) {
            (0..0, 0)
        } else if bytes <= most_bytes / 4 {
            (0..self.entries, 1)
        } else {
            let busy = busy_slots(first_slots, self.entries);
            if busy.len() * entry_bytes <= most_bytes { (busy, 1) } else { (0..0, 0) }
        };
        Ok(Copies { words: zeroed(count * slots.len() * words_of(self.tally))?, slots, count, held: 0 })
    }

    fn shard(&self, number: usize) -> MutexGuard<'_, &'a mut [u64]> {
        lock(&self.shards[number])
    }

    /// The tally whose amounts are the totals of a copy, or wait in a queue.
    fn of_totals(&self) -> Tally {
        if self.tally == Tally::Count { Tally::Add } else { self.tally }
    }

    fn combine(&self, shard: usize, tally: Tally, updates: Updates) {
        Entries::<1> { words: &mut self.shard(shard), first: (shard << self.shard_bits) as u32 }
            .combine(tally, updates);
    }

    fn empty(&self, shard: usize, queue: &mut Queue) {
        self.combine(shard, self.of_totals(), Updates { slots: &queue.slots, amounts: &queue.amounts });
        queue.slots.clear();
        queue.amounts.clear();
    }

    /// Combines the entries from the slot `first` on with those of a copy.
    fn join<const N: usize>(&self, mut first: usize, copy: &[u64]) {
        let (mut rest, in_shard) = (copy.as_chunks::<N>().0, 1 << self.shard_bits);
        while let Some(totals) =
            rest.split_off(..rest.len().min(in_shard - first % in_shard)).filter(|own| !own.is_empty())
        {
            if totals.as_flattened().iter().fold(0, |any, word| any | word) != 0 {
                let mut shard = self.shard(first / in_shard);
                let pairs = shard.as_chunks_mut().0[first % in_shard..].iter_mut().zip(totals);
                pairs.for_each(|(entry, total)| update(self.of_totals(), entry, total));
            }
            first += totals.len();
        }
    }
}

/// The part of a table of so many entries that nearly all slots will be in, if they are like these.
fn busy_slots(slots: &[u32], entries: usize) -> Range<usize> {
    let mut sorted = Vec::from_iter(slots.iter().map(|&slot| (slot as usize).min(entries - 1)));
    sorted.sort_unstable();
    // A few at each end may be strays. The margin makes up for them if they are not.
    let strays = sorted.len() / 32;
    let (Some(&low), Some(&high)) = (sorted.get(strays), sorted.iter().nth_back(strays)) else { return 0..0 };
    let margin = ((high - low) / 8).max(LEAST_SHARD);
    low.saturating_sub(margin)..entries.min(high + margin)
}

impl Copies {
    /// Tallies the amounts whose slots it has. Gives whether there were others.
    #[inline]
    fn add(&mut self, table: &SharedTable, updates: Updates) -> bool {
        fn to<const R: usize>(entries: Entries<R>, tally: Tally, updates: Updates) -> bool {
            match tally {
                Tally::SplitAdd { .. } => entries.add_digits(updates),
                _ => entries.combine(tally, updates),
            }
        }
        if let Tally::SplitAdd { bits } = table.tally {
            if self.held + updates.slots.len() as u64 >= 1 << (63 - bits) {
                self.join(table);
                self.words.fill(0);
                self.held = 0;
            }
            self.held += updates.slots.len() as u64;
        }
        let (words, first) = (&mut self.words[..], self.slots.start as u32);
        match self.count {
            0 => true,
            1 => to::<1>(Entries { words, first }, table.tally, updates),
            _ => to::<SMALL_COPIES>(Entries { words, first }, table.tally, updates),
        }
    }

    fn join(&self, table: &SharedTable) {
        let words = words_of(table.tally);
        let join = if words == 1 { SharedTable::join::<1> } else { SharedTable::join::<2> };
        self.words.chunks(words * self.slots.len().max(1)).for_each(|copy| join(table, self.slots.start, copy));
    }
}

impl Writer<'_, '_> {
    pub fn tally(&self) -> Tally {
        self.table.tally
    }

    #[inline]
    pub fn add(&mut self, updates: Updates) -> Result<()> {
        let table = self.table;
        let copies = match &mut self.copies {
            Some(copies) => copies,
            none => none.insert(table.copies_for(updates.slots)?),
        };
        if !copies.add(table, updates) || copies.slots.len() == table.entries {
            return Ok(());
        }
        let (copied, Updates { slots, amounts }) = (copies.slots.clone(), updates);
        match table.tally {
            tally if table.is_alone && copied.is_empty() => table.combine(0, tally, updates),
            Tally::Count => self.queue(copied, slots, std::iter::repeat(&[1])),
            Tally::Add | Tally::Max => self.queue(copied, slots, amounts.as_chunks::<1>().0),
            Tally::WideAdd | Tally::SplitAdd { .. } => self.queue(copied, slots, amounts.as_chunks::<2>().0),
        }
        Ok(())
    }

    /// Queues the amounts whose slots are not `copied`.
    #[inline(always)]
    fn queue<'c, const N: usize>(
        &mut self,
        copied: Range<usize>,
        slots: &[u32],
        amounts: impl IntoIterator<Item = &'c [u64; N]>,
    ) {
        let table = self.table;
        self.queues.resize(table.shards.len(), Queue::default());
        for (&slot, amount) in slots.iter().zip(amounts) {
            let shard = slot as usize >> table.shard_bits;
            let is_wanted = *amount != [0; N] && (slot as usize).wrapping_sub(copied.start) >= copied.len();
            let Some(queue) = self.queues.get_mut(shard).filter(|_| is_wanted) else { continue };

            queue.slots.push(slot);
            queue.amounts.extend(amount);
            if queue.slots.len() == QUEUED {
                table.empty(shard, queue);
            }
        }
    }

    /// Brings the table up to date.
    pub fn finish(mut self) {
        self.queues.iter_mut().enumerate().for_each(|(shard, queue)| self.table.empty(shard, queue));
        self.copies.iter().for_each(|copies| copies.join(self.table));
    }
}
