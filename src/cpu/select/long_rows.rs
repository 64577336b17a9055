//! Finds order statistics of a row that is too long for the cache, in one trip to memory.
//!
//! A large sample gives two fences around each wanted key. The threads then compute the keys a block at a time, and keep
//! the few per cent that lie between. In the rare case that a wanted key is outside, a second trip keeps that whole side.

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use super::Statistics;
use super::search::{Unsettled, find, room_for, sampled_place};
use super::source::Source;
use super::vectors::{Counts, Fences, Key, Wanted, sift};
use crate::array::{Scratch, reserve, zeroed};
use crate::cpu::device::SharedPass;
use crate::cpu::threads::{Cost, Work};
use crate::lock::lock;
use crate::{Error, Result, Tier};

/// The keys that a thread computes at once: of the row, and of the sample.
const BLOCK: usize = 1024;
const SAMPLED_BLOCK: usize = 256;
/// The nanoseconds that it takes to sample a key, and to sift a byte of keys.
const SAMPLING: f64 = 30.0;
const SIFTING: f64 = 0.015;
/// The fences are so many standard deviations from where a wanted key is expected in the sample.
const DEVIATIONS: f64 = 3.5;

pub(super) struct LongRow<'a> {
    tier: Tier,
    keys: &'a Source,
    pass: SharedPass<'a>,
    points: Range<usize>,
}

/// The keys of one set that lie between two fences.
struct Interval<K> {
    set: usize,
    fences: Fences<K>,
    /// Those that are expected there, in order.
    wanted: Vec<Wanted<K>>,
    /// What the threads have counted and kept so far.
    sifted: Mutex<(Counts, Vec<K>)>,
}

/// The keys to sample of so many. More would cost more time than the closer fences save.
fn sample_size(length: usize) -> usize {
    (((length as f64).powf(0.75) / 10.0) as usize).next_multiple_of(SAMPLED_BLOCK)
}

impl<K> Statistics<K> {
    pub(super) fn long_row<'a>(&'a self, pass: SharedPass<'a>, row: usize) -> LongRow<'a> {
        LongRow { tier: self.tier, keys: &self.keys, pass, points: row * self.terms..(row + 1) * self.terms }
    }
}

impl LongRow<'_> {
    /// Finds the keys that are wanted of each set, and puts each in `found` by its number.
    pub fn find<K: Key>(&self, sets: &[Vec<Wanted<K>>], found: &mut [K]) -> Result<()> {
        let mut intervals = Vec::new();
        for (set, (wanted, mut sample)) in sets.iter().zip(self.samples(sets.len())?).enumerate() {
            self.add_intervals(set, wanted, &mut sample, &mut intervals)?;
        }
        while !intervals.is_empty() {
            self.sift(&intervals)?;
            for Interval { set, fences, mut wanted, sifted } in std::mem::take(&mut intervals) {
                let (counts, mut kept) = sifted.into_inner().unwrap_or_else(PoisonError::into_inner);
                let Unsettled { between, outside } = fences.settle(counts, self.points.len(), &mut wanted);
                find(self.tier, &mut kept, between, &mut zeroed(room_for(counts.between))?);
                for (wanted, fences) in outside.into_iter().filter(|(wanted, _)| !wanted.is_empty()) {
                    intervals.push(Interval { set, fences, wanted: wanted.into(), sifted: Mutex::default() });
                }
                // Those that were outside are found, and overwritten, in the next round.
                wanted.iter().for_each(|wanted| found[wanted.number] = wanted.key);
            }
            self.pass.control.expect(if intervals.is_empty() { 0 } else { self.points.len() });
        }
        Ok(())
    }

    /// A sample of each of so many sets.
    fn samples<K: Key>(&self, sets: usize) -> Result<Vec<Vec<K>>> {
        let (length, size) = (self.points.len(), sample_size(self.points.len()));
        let samples = Mutex::new(vec![Vec::new(); sets]);
        let nanoseconds = (SAMPLING + self.keys.cost.nanoseconds) * SAMPLED_BLOCK as f64;
        Work::new(size / SAMPLED_BLOCK, Cost { nanoseconds, ..self.keys.cost }, self.pass.control).share(|claims| {
            let (_floats, mut memory) = (claims.standard_floats(), Scratch::take(self.keys.bytes(SAMPLED_BLOCK))?);
            let mut reader = self.keys.reader(self.pass, SAMPLED_BLOCK, &mut memory.bytes());
            for first in claims.flatten().map(|block| block * SAMPLED_BLOCK) {
                let point = |at: usize| self.points.start + sampled_place(first + at, size, length);
                reader.read_each(&std::array::from_fn::<_, SAMPLED_BLOCK, _>(point))?;
                for (set, sample) in lock(&samples).iter_mut().enumerate() {
                    sample.extend_from_slice(&reader.columns.column(set)[..SAMPLED_BLOCK]);
                }
            }
            Ok(())
        })?;
        Ok(samples.into_inner().unwrap_or_else(PoisonError::into_inner))
    }

    /// Adds intervals that probably hold the wanted keys of a set. Keys that are near each other share one.
    fn add_intervals<K: Key>(
        &self,
        set: usize,
        wanted: &[Wanted<K>],
        sample: &mut [K],
        intervals: &mut Vec<Interval<K>>,
    ) -> Result<()> {
        let (size, length) = (sample.len() as f64, self.points.len() as f64);
        // The ranks in the sample of the two fences around a key, which may be past its ends.
        let around = |wanted: &Wanted<K>| {
            let share = wanted.rank as f64 / length;
            let margin = DEVIATIONS * ((size * share * (1.0 - share)).sqrt() + 1.0);
            [size * share - margin, size * share + margin]
        };
        let mut spare = vec![K::MIN; room_for(sample.len())];
        for near in wanted.chunk_by(|a, b| around(b)[0] <= around(a)[1]) {
            let (first, last) = (around(&near[0])[0], around(&near[near.len() - 1])[1]);
            let mut ends = [first, last].map(|rank| Wanted { rank: rank.clamp(0.0, size - 1.0) as usize, ..near[0] });
            find(self.tier, sample, &mut ends, &mut spare);
            let (low, high) =
                (if first < 0.0 { K::MIN } else { ends[0].key }, if last >= size { K::MAX } else { ends[1].key });
            // The number that is kept seldom exceeds what is expected by a quarter.
            let kept = reserve((length * (1.25 * (last - first) / size).min(1.0)) as usize)?;
            let sifted = Mutex::new((Counts::default(), kept));
            intervals.push(Interval { set, fences: Fences { low, high }, wanted: near.into(), sifted });
        }
        Ok(())
    }

    /// Sifts all the keys of the row into the intervals.
    fn sift<K: Key>(&self, intervals: &[Interval<K>]) -> Result<()> {
        let sifting = SIFTING * (intervals.len() * size_of::<K>()) as f64;
        let cost = Cost { nanoseconds: (sifting + self.keys.cost.nanoseconds) * BLOCK as f64, ..self.keys.cost };
        Work::new(self.points.len().div_ceil(BLOCK), cost, self.pass.control).share(|claims| {
            let (_floats, mut memory) = (claims.standard_floats(), Scratch::take(self.keys.bytes(BLOCK))?);
            let mut reader = self.keys.reader(self.pass, BLOCK, &mut memory.bytes());
            // What this thread has sifted into each interval, and is yet to hand over.
            let mut own = vec![(Counts::default(), vec![K::MIN; 2 * BLOCK]); intervals.len()];
            for first in claims.flatten().map(|block| self.points.start + block * BLOCK) {
                let count = BLOCK.min(self.points.end - first);
                reader.read(first..first + count)?;
                for (interval, (counts, kept)) in intervals.iter().zip(&mut own) {
                    let keys = &reader.columns.column(interval.set)[..count];
                    *counts += sift(self.tier, keys, interval.fences, &mut kept[counts.between..]);
                    if counts.between > BLOCK {
                        interval.add(std::mem::take(counts), kept)?;
                    }
                }
                self.pass.control.advance(count);
            }
            intervals.iter().zip(&own).try_for_each(|(interval, (counts, kept))| interval.add(*counts, kept))
        })
    }
}

impl<K: Key> Interval<K> {
    /// Adds what a thread has counted, and the start of `kept`.
    fn add(&self, counts: Counts, kept: &[K]) -> Result<()> {
        let (all_counts, all_kept) = &mut *lock(&self.sifted);
        let no_room = |_| Error::OutOfMemory("there is no room for the elements near a quantile".into());
        all_kept.try_reserve(counts.between).map_err(no_room)?;
        all_kept.extend_from_slice(&kept[..counts.between]);
        *all_counts += counts;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::prelude::*;
    use crate::{Call, Cpu, Function, Monitor};

    #[test]
    fn a_sample_that_misleads_costs_one_more_trip() {
        const LENGTH: usize = 200_001;
        let program = Cpu.create_program(&"quantile(x, [0.25, 0.5, 1])".parse::<Function>().unwrap()).unwrap();
        for lie in [-1, 0, 1 << 20] {
            let mut x = Vec::from_iter((0..LENGTH as i64).map(|at| at * 7919 % 100_003));
            let size = sample_size(LENGTH);
            (0..size).for_each(|number| x[sampled_place(number, size, LENGTH)] = lie);
            let monitor = Monitor::new();
            let quantiles = program.run(&Call::new().arg(&x).monitor(&monitor)).unwrap();
            x.sort();
            assert_eq!(quantiles[0].as_slice::<f64>().unwrap(), [50_000, 100_000, 200_000].map(|at| x[at] as f64));
            let (done, total) = monitor.progress();
            assert_eq!((done, total as usize / LENGTH), (total, 2));
        }
    }
}
