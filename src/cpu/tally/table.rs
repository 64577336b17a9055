//! How threads share the table of a tally, in memory that does not grow with both the threads and the table.

use std::sync::{Mutex, MutexGuard};

use pointfuse_dyn::plan::Tally;

use super::scatter::{scatter, update, words_of};
use crate::Result;
use crate::array::zeroed;
use crate::lock::lock;

/// The most bytes of a table that each thread may have a copy of.
const MOST_COPIED: usize = 4 << 20;
/// A thread has so many copies of a table of at most so many bytes, so that it seldom waits for an entry that it has
/// just updated. That takes a sixth off a histogram.
const SMALL_COPIES: usize = 4;
const MOST_SMALL: usize = 4 << 10;
/// A table that threads share is cut into at most so many *shards*, each with a lock, of at least so many entries.
const MOST_SHARDS: usize = 64;
const LEAST_SHARD: usize = 1 << 10;
/// How many amounts wait for a shard before a thread takes its lock.
const QUEUED: usize = 256;

#[derive(Clone, Copy, PartialEq)]
enum Sharing {
    /// One thread uses the table as it is.
    Alone,
    /// Each thread fills so many copies, and adds them to the table at the end.
    Copies(usize),
    /// Each thread sorts its amounts into a queue for each shard.
    Queues,
}

pub(super) struct SharedTable<'a> {
    tally: Tally,
    sharing: Sharing,
    words: usize,
    /// The base-two logarithm of the entries in a shard.
    shard_bits: u32,
    shards: Vec<Mutex<&'a mut [u64]>>,
}

/// One thread's way to a table.
pub(super) struct Writer<'a, 'b> {
    table: &'b SharedTable<'a>,
    copies: Vec<u64>,
    /// How many amounts the copies hold.
    held: u64,
    queues: Vec<Queue>,
}

/// Amounts that wait for one shard, with their slots in it.
#[derive(Clone, Default)]
struct Queue {
    slots: Vec<u32>,
    amounts: Vec<u64>,
}

impl<'a> SharedTable<'a> {
    /// The table that has these `words`, for a pass of so many points and threads.
    pub fn new(tally: Tally, words: &'a mut [u64], points: usize, threads: usize) -> Self {
        let (count, bytes) = (words.len(), size_of_val(words));
        let sharing = match tally {
            _ if bytes <= MOST_SMALL && bytes * SMALL_COPIES <= points => Sharing::Copies(SMALL_COPIES),
            // Digits are added up in a copy, and the planner keeps such a table small enough.
            Tally::SplitAdd { .. } => Sharing::Copies(1),
            _ if threads == 1 => Sharing::Alone,
            _ if bytes <= MOST_COPIED && count * threads <= 8 * points => Sharing::Copies(1),
            _ => Sharing::Queues,
        };
        let entries = count / words_of(tally);
        let shard = if sharing == Sharing::Alone { entries } else { entries.div_ceil(MOST_SHARDS).max(LEAST_SHARD) };
        let shard_bits = shard.next_power_of_two().ilog2();
        let shards = words.chunks_mut(words_of(tally) << shard_bits).map(Mutex::new).collect();
        SharedTable { tally, sharing, words: count, shard_bits, shards }
    }

    pub fn writer(&self) -> Result<Writer<'a, '_>> {
        let copies = zeroed(if let Sharing::Copies(copies) = self.sharing { copies * self.words } else { 0 })?;
        let queues = vec![Queue::default(); if self.sharing == Sharing::Queues { self.shards.len() } else { 0 }];
        Ok(Writer { table: self, copies, held: 0, queues })
    }

    fn shard(&self, number: usize) -> MutexGuard<'_, &'a mut [u64]> {
        lock(&self.shards[number])
    }

    /// The tally whose amounts are the totals of a copy or a queue.
    fn of_totals(&self) -> Tally {
        if self.tally == Tally::Count { Tally::Add } else { self.tally }
    }

    fn empty(&self, shard: usize, queue: &mut Queue) {
        scatter::<1>(self.of_totals(), &mut self.shard(shard), &queue.slots, &queue.amounts);
        queue.slots.clear();
        queue.amounts.clear();
    }

    /// Combines each entry with that of a copy.
    fn join<const N: usize>(&self, copy: &[u64]) {
        for (shard, totals) in copy.as_chunks::<N>().0.chunks(1 << self.shard_bits).enumerate() {
            if totals.as_flattened().iter().fold(0, |any, word| any | word) != 0 {
                let mut entries = self.shard(shard);
                let pairs = entries.as_chunks_mut().0.iter_mut().zip(totals);
                pairs.for_each(|(entry, total)| update(self.of_totals(), entry, total));
            }
        }
    }
}

impl Writer<'_, '_> {
    pub fn tally(&self) -> Tally {
        self.table.tally
    }

    /// Tallies an amount for each of these slots. There may be more `amounts` than that.
    #[inline]
    pub fn add(&mut self, slots: &[u32], amounts: &[u64]) {
        if let Tally::SplitAdd { bits } = self.table.tally {
            if self.held + slots.len() as u64 > 1 << (64 - bits) {
                self.join_copies();
                self.copies.fill(0);
                self.held = 0;
            }
            self.held += slots.len() as u64;
        }
        match (self.table.sharing, self.table.tally) {
            (Sharing::Alone, tally) => scatter::<1>(tally, &mut self.table.shard(0), slots, amounts),
            (Sharing::Copies(1), tally) => scatter::<1>(tally, &mut self.copies, slots, amounts),
            (Sharing::Copies(_), tally) => scatter::<SMALL_COPIES>(tally, &mut self.copies, slots, amounts),
            (Sharing::Queues, Tally::Count) => self.queue(Tally::Add, slots, std::iter::repeat(&[1])),
            (Sharing::Queues, Tally::Add) => self.queue(Tally::Add, slots, amounts.as_chunks::<1>().0),
            (Sharing::Queues, Tally::Max) => self.queue(Tally::Max, slots, amounts.as_chunks::<1>().0),
            (Sharing::Queues, _) => self.queue(Tally::WideAdd, slots, amounts.as_chunks::<2>().0),
        }
    }

    #[inline(always)]
    fn queue<'c, const N: usize>(
        &mut self,
        tally: Tally,
        slots: &[u32],
        amounts: impl IntoIterator<Item = &'c [u64; N]>,
    ) {
        let table = self.table;
        for (&slot, amount) in slots.iter().zip(amounts) {
            let (shard, slot) = ((slot >> table.shard_bits) as usize, slot & ((1 << table.shard_bits) - 1));
            let Some(queue) = self.queues.get_mut(shard).filter(|_| *amount != [0; N]) else { continue };
            // So a key that most points have seldom takes the lock.
            if let Some(waiting) = queue.amounts.last_chunk_mut().filter(|_| queue.slots.last() == Some(&slot)) {
                update(tally, waiting, amount);
                continue;
            }
            queue.slots.push(slot);
            queue.amounts.extend(amount);
            if queue.slots.len() == QUEUED {
                table.empty(shard, queue);
            }
        }
    }

    fn join_copies(&self) {
        let join = if words_of(self.table.tally) == 1 { SharedTable::join::<1> } else { SharedTable::join::<2> };
        self.copies.chunks(self.table.words).for_each(|copy| join(self.table, copy));
    }

    /// Brings the table up to date.
    pub fn finish(mut self) {
        self.queues.iter_mut().enumerate().for_each(|(shard, queue)| self.table.empty(shard, queue));
        self.join_copies();
    }
}
