//! How threads share the table of a tally, in memory that does not grow with both the threads and the table.

use std::sync::{Mutex, MutexGuard, PoisonError};

use pointfuse_dyn::plan::Tally;

use crate::Result;
use crate::array::zeroed;

/// The most bytes of a table that each thread may have a copy of.
const MOST_COPIED: usize = 4 << 20;
/// A table that threads share is cut into at most so many *shards*, each with a lock, of at least so many entries.
const MOST_SHARDS: usize = 64;
const LEAST_SHARD: usize = 1 << 10;
/// How many amounts wait for a shard before a thread takes its lock.
const QUEUED: usize = 256;

/// The 64-bit words in an entry.
pub(super) fn words_of(tally: Tally) -> usize {
    tally.dtype().size() / size_of::<u64>()
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sharing {
    /// One thread uses the table as it is.
    Alone,
    /// Each thread fills a copy, and adds it to the table at the end.
    Copies,
    /// Each thread sorts its amounts into a queue for each shard.
    Queues,
}

impl Sharing {
    /// The way for a table of so many words, and so many points and threads.
    pub fn choose(words: usize, points: usize, threads: usize) -> Sharing {
        match threads {
            1 => Sharing::Alone,
            _ if words * size_of::<u64>() <= MOST_COPIED && words * threads <= 8 * points => Sharing::Copies,
            _ => Sharing::Queues,
        }
    }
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
    copy: Vec<u64>,
    queues: Vec<Queue>,
}

/// Amounts that wait for one shard, with their slots in it.
#[derive(Clone, Default)]
struct Queue {
    slots: Vec<u32>,
    amounts: Vec<u64>,
}

impl<'a> SharedTable<'a> {
    pub fn new(tally: Tally, words: &'a mut [u64], sharing: Sharing) -> Self {
        let entries = words.len() / words_of(tally);
        let shard = if sharing == Sharing::Alone { entries } else { entries.div_ceil(MOST_SHARDS).max(LEAST_SHARD) };
        let shard_bits = shard.next_power_of_two().ilog2();
        let (count, shards) = (words.len(), words.chunks_mut(words_of(tally) << shard_bits));
        SharedTable { tally, sharing, words: count, shard_bits, shards: shards.map(Mutex::new).collect() }
    }

    pub fn writer(&self) -> Result<Writer<'a, '_>> {
        let copy = zeroed(if self.sharing == Sharing::Copies { self.words } else { 0 })?;
        let queues = vec![Queue::default(); if self.sharing == Sharing::Queues { self.shards.len() } else { 0 }];
        Ok(Writer { table: self, copy, queues })
    }

    fn shard(&self, number: usize) -> MutexGuard<'_, &'a mut [u64]> {
        self.shards[number].lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn empty(&self, shard: usize, queue: &mut Queue) {
        combine(self.tally.of_totals(), &mut self.shard(shard), &queue.slots, &queue.amounts);
        queue.slots.clear();
        queue.amounts.clear();
    }
}

impl Writer<'_, '_> {
    pub fn tally(&self) -> Tally {
        self.table.tally
    }

    /// Tallies an amount for each of these slots. There may be more `amounts` than that.
    pub fn add(&mut self, slots: &[u32], amounts: &[u64]) {
        match (self.table.sharing, self.table.tally) {
            (Sharing::Alone, tally) => combine(tally, &mut self.table.shard(0), slots, amounts),
            (Sharing::Copies, tally) => combine(tally, &mut self.copy, slots, amounts),
            (Sharing::Queues, Tally::Count) => self.queue(Tally::Add, slots, std::iter::repeat(&[1])),
            (Sharing::Queues, Tally::Add) => self.queue(Tally::Add, slots, amounts.as_chunks::<1>().0),
            (Sharing::Queues, Tally::Max) => self.queue(Tally::Max, slots, amounts.as_chunks::<1>().0),
            (Sharing::Queues, Tally::WideAdd) => self.queue(Tally::WideAdd, slots, amounts.as_chunks::<2>().0),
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

    /// Brings the table up to date.
    pub fn finish(mut self) {
        let (table, tally) = (self.table, self.table.tally.of_totals());
        self.queues.iter_mut().enumerate().for_each(|(shard, queue)| table.empty(shard, queue));
        for (shard, totals) in self.copy.chunks(words_of(tally) << table.shard_bits).enumerate() {
            if totals.iter().fold(0, |any, word| any | word) == 0 {
                continue;
            }
            match words_of(tally) {
                1 => join::<1>(tally, &mut table.shard(shard), totals),
                _ => join::<2>(tally, &mut table.shard(shard), totals),
            }
        }
    }
}

#[inline(always)]
fn update<const N: usize>(tally: Tally, entry: &mut [u64; N], amount: &[u64; N]) {
    let lanes = |words: &[u64; N]| std::array::from_fn(|at| words.get(at).copied().unwrap_or(0));
    let combined = tally.combine(lanes(entry), lanes(amount));
    entry.copy_from_slice(&combined[..N]);
}

/// Combines each entry of a table with the total at the same place.
fn join<const N: usize>(tally: Tally, table: &mut [u64], totals: &[u64]) {
    let pairs = table.as_chunks_mut::<N>().0.iter_mut().zip(totals.as_chunks().0);
    pairs.for_each(|(entry, total)| update(tally, entry, total));
}

/// Combines an amount with the entry in each of these slots.
fn combine(tally: Tally, table: &mut [u64], slots: &[u32], amounts: &[u64]) {
    match tally {
        Tally::Count => scatter(Tally::Count, table, slots, std::iter::repeat(&[0])),
        Tally::Add => scatter(Tally::Add, table, slots, amounts.as_chunks::<1>().0),
        Tally::Max => scatter(Tally::Max, table, slots, amounts.as_chunks::<1>().0),
        Tally::WideAdd => scatter(Tally::WideAdd, table, slots, amounts.as_chunks::<2>().0),
    }
}

/// The same for a tally that is known where this is inlined.
#[inline(always)]
fn scatter<'a, const N: usize>(
    tally: Tally,
    table: &mut [u64],
    slots: &[u32],
    amounts: impl IntoIterator<Item = &'a [u64; N]>,
) {
    let entries = table.as_chunks_mut::<N>().0;
    for (&slot, amount) in slots.iter().zip(amounts) {
        if let Some(entry) = entries.get_mut(slot as usize) {
            update(tally, entry, amount);
        }
    }
}
