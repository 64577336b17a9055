//! Finds the keys of some ranks among keys that are in memory.
//!
//! This is Floyd and Rivest's method. A sample gives two *fences* that probably lie on either side of the answer. One
//! pass counts the keys outside them and keeps those between, and the search goes on among those.

use super::vectors::{Counts, Fences, Key, Wanted, find_among, sift};
use crate::Tier;

/// The keys in a sample, and the most that are searched without one.
const SAMPLE: usize = 16;
const FEW: usize = 32;
/// The fences are so many places of the sample to either side of the answer. Wider ones keep more keys, and narrower
/// ones miss more often.
const MARGIN: usize = 2;
/// What a search of few keys needs of spare room, beyond a multiple of their number.
const EXTRA_ROOM: usize = 4 * FEW;

/// The wanted keys that two fences have not settled.
pub(super) struct Unsettled<'a, K> {
    /// Their ranks now count from the first key between the fences.
    pub between: &'a mut [Wanted<K>],
    /// Those below and those above, each with fences that they lie within.
    pub outside: [(&'a mut [Wanted<K>], Fences<K>); 2],
}

impl<K: Key> Fences<K> {
    /// Gives the `wanted` keys that equal a fence their value. They are in order, and among so many keys in `all`.
    pub fn settle(self, counts: Counts, all: usize, wanted: &mut [Wanted<K>]) -> Unsettled<'_, K> {
        let mut rest = wanted;
        let mut before = |end: usize| {
            let count = rest.iter().take_while(|wanted| wanted.rank < end).count();
            rest.split_off_mut(..count).expect("it has so many")
        };
        let below = before(counts.below);
        before(counts.up_to_low).iter_mut().for_each(|wanted| wanted.key = self.low);
        let between = before(counts.up_to_low + counts.between);
        between.iter_mut().for_each(|wanted| wanted.rank -= counts.up_to_low);
        before(all - counts.above).iter_mut().for_each(|wanted| wanted.key = self.high);
        let (lower, upper) = (Fences { low: K::MIN, high: self.low }, Fences { low: self.high, high: K::MAX });
        Unsettled { between, outside: [(below, lower), (rest, upper)] }
    }
}

/// The spare room that a search of so many keys needs to be quick.
pub(super) fn room_for(keys: usize) -> usize {
    keys + keys / 2 + EXTRA_ROOM
}

/// Finds the `wanted` keys, which are in order of rank. It may rearrange `keys`.
///
/// Each step takes the keys that it keeps out of the `spare` room. So samples that keep misleading it use that up, and
/// it then turns to a slower way, whose time is linear for any keys.
pub(super) fn find<K: Key>(tier: Tier, keys: &mut [K], wanted: &mut [Wanted<K>], spare: &mut [K]) {
    if wanted.is_empty() {
        return;
    }
    if keys.len() <= FEW {
        let mut padded = [K::MAX; FEW];
        padded[..keys.len()].copy_from_slice(keys);
        return find_among(tier, &padded, wanted);
    }
    if spare.len() < keys.len() {
        return find_in_place(keys, wanted);
    }
    let fences = fences_around(tier, keys, wanted[wanted.len() / 2].rank);
    for (wanted, fences) in find_within(tier, keys, fences, wanted, spare) {
        if !wanted.is_empty() {
            find_within(tier, keys, fences, wanted, spare);
        }
    }
}

/// Finds the wanted keys that are not outside the fences, and gives the others.
fn find_within<'a, K: Key>(
    tier: Tier,
    keys: &[K],
    fences: Fences<K>,
    wanted: &'a mut [Wanted<K>],
    spare: &mut [K],
) -> [(&'a mut [Wanted<K>], Fences<K>); 2] {
    let counts = sift(tier, keys, fences, spare);
    let Unsettled { between, outside } = fences.settle(counts, keys.len(), wanted);
    let (kept, spare) = spare.split_at_mut(counts.between);
    // With room in proportion to its keys, no search goes deeper than their logarithm.
    let room = spare.len().min(2 * room_for(kept.len()));
    find(tier, kept, between, &mut spare[..room]);
    outside
}

fn fences_around<K: Key>(tier: Tier, keys: &[K], rank: usize) -> Fences<K> {
    let sample: [K; SAMPLE] = std::array::from_fn(|number| keys[sampled_place(number, SAMPLE, keys.len())]);
    // So many keys of the sample are expected to come before the answer.
    let before = rank * (SAMPLE + 1) / keys.len();
    let mut ends =
        [before.saturating_sub(MARGIN + 1), before + MARGIN].map(|rank| Wanted { rank, number: 0, key: K::MIN });
    find_among(tier, &sample, &mut ends);
    Fences {
        low: if before > MARGIN { ends[0].key } else { K::MIN },
        high: if before + MARGIN < SAMPLE { ends[1].key } else { K::MAX },
    }
}

/// Where a sample of `size` among so many `keys` has the one with this number. Each lies in a stretch of its own, at
/// an irregular place, so that neither sorted nor periodic keys mislead it.
#[inline(always)]
pub(super) fn sampled_place(number: usize, size: usize, keys: usize) -> usize {
    let fraction = (number as u32).wrapping_pow(2).wrapping_add(1).wrapping_mul(0x9e37_79b9);
    let share = ((number as u64) << 32 | u64::from(fraction)) / size as u64;
    ((u128::from(share) * keys as u128) >> 32) as usize
}

fn find_in_place<K: Key>(mut keys: &mut [K], wanted: &mut [Wanted<K>]) {
    let mut passed = 0;
    for wanted in wanted {
        wanted.key = *keys.select_nth_unstable(wanted.rank - passed).1;
        (keys, passed) = (&mut keys[wanted.rank - passed..], wanted.rank);
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    fn check<K: Key + std::fmt::Debug>(rng: &mut SmallRng, keys: Vec<K>) {
        let mut expected = keys.clone();
        expected.sort();
        let mut ranks = Vec::from_iter((0..rng.random_range(1..6)).map(|_| rng.random_range(0..keys.len())));
        ranks.sort();
        for tier in Tier::supported() {
            for room in [room_for(keys.len()), keys.len(), 0] {
                let mut wanted = Vec::from_iter(ranks.iter().map(|&rank| Wanted { rank, number: rank, key: K::MIN }));
                find(tier, &mut keys.clone(), &mut wanted, &mut vec![K::MIN; room]);
                wanted.iter().for_each(|found| assert_eq!(found.key, expected[found.number], "{tier:?} {keys:?}"));
            }
        }
    }

    #[test]
    fn it_agrees_with_sorting() {
        let mut rng = SmallRng::seed_from_u64(1);
        for length in (1..200).chain([1000, 20_001]) {
            for distinct in [1, 2, 5, 1 << 30] {
                let numbers = Vec::from_iter((0..length).map(|_| rng.random_range(0..distinct) - 2));
                let (narrow, wide) =
                    (|n: &i32| n.saturating_mul(1 << 30), |&n: &i32| i64::from(n).saturating_mul(1 << 62));
                check(&mut rng, numbers.iter().map(narrow).collect());
                check(&mut rng, numbers.iter().map(wide).collect());
                check(&mut rng, numbers.iter().map(|&n| i64::from(n) << 20).collect());
                check(&mut rng, numbers);
            }
        }
    }
}
