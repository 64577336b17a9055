//! The two steps of a selection that run on vectors. Neither has a branch that depends on the keys.

use std::ops::{Add, AddAssign};

use bytemuck::Pod;

use crate::Tier;

/// The most keys in a vector.
const LANES: usize = 16;

/// An integer that is selected.
pub(super) trait Key: Pod + Ord + From<i32> + Into<i64> + Add<Output = Self> + Send + Sync {
    const MIN: Self;
    const MAX: Self;
}

impl Key for i32 {
    const MIN: i32 = i32::MIN;
    const MAX: i32 = i32::MAX;
}

impl Key for i64 {
    const MIN: i64 = i64::MIN;
    const MAX: i64 = i64::MAX;
}

/// A key that is looked for.
#[derive(Clone, Copy)]
pub(super) struct Wanted<K> {
    /// How many keys come before it, among those that are being searched.
    pub rank: usize,
    /// The caller's number for it.
    pub number: usize,
    /// It, once it is found.
    pub key: K,
}

/// Two keys, of which `low` is no greater than `high`.
#[derive(Clone, Copy)]
pub(super) struct Fences<K> {
    pub low: K,
    pub high: K,
}

/// How many keys lie in each place, relative to two fences. Those that are left out equal the high one.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Counts {
    pub below: usize,
    /// Those that are below the low fence or equal it.
    pub up_to_low: usize,
    pub between: usize,
    pub above: usize,
}

impl AddAssign for Counts {
    fn add_assign(&mut self, more: Counts) {
        self.below += more.below;
        self.up_to_low += more.up_to_low;
        self.between += more.between;
        self.above += more.above;
    }
}

/// Counts the `keys`, and copies those that are strictly between the fences to the start of `kept`. That must have room
/// for all the keys, and it may be overwritten as far as that.
pub(super) fn sift<K: Key>(tier: Tier, keys: &[K], fences: Fences<K>, kept: &mut [K]) -> Counts {
    run(if keys.len() < LANES { Tier::Interpreter } else { tier }, Sift { keys, fences, kept })
}

/// Finds the `wanted` keys among a few, by counting the keys that are below each.
pub(super) fn find_among<K: Key, const FEW: usize>(tier: Tier, keys: &[K; FEW], wanted: &mut [Wanted<K>]) {
    run(tier, Count { keys, wanted })
}

/// The instructions of a tier, on vectors of `N` keys.
trait Instructions<K, const N: usize> {
    /// A bit for each lane in which `a` is below `b`.
    fn less(&self, a: [K; N], b: [K; N]) -> u32;
    /// Adds 1 to `counts` in those lanes.
    fn count_less(&self, counts: [K; N], a: [K; N], b: [K; N]) -> [K; N];
    /// Moves the lanes that have such a bit to the front.
    fn pack(&self, keys: [K; N], lanes: u32) -> [K; N];
}

/// They are closures, because those may use the features of the function that makes them without `unsafe`.
impl<K, const N: usize, Less, CountLess, Pack> Instructions<K, N> for (Less, CountLess, Pack)
where
    Less: Fn([K; N], [K; N]) -> u32,
    CountLess: Fn([K; N], [K; N], [K; N]) -> [K; N],
    Pack: Fn([K; N], u32) -> [K; N],
{
    #[inline(always)]
    fn less(&self, a: [K; N], b: [K; N]) -> u32 {
        self.0(a, b)
    }

    #[inline(always)]
    fn count_less(&self, counts: [K; N], a: [K; N], b: [K; N]) -> [K; N] {
        self.1(counts, a, b)
    }

    #[inline(always)]
    fn pack(&self, keys: [K; N], lanes: u32) -> [K; N] {
        self.2(keys, lanes)
    }
}

/// Work that can be done on vectors of any number of keys.
trait Step<K> {
    type Output;

    fn on<const N: usize>(self, cpu: impl Instructions<K, N>) -> Self::Output;
}

fn run<K: Key, S: Step<K>>(tier: Tier, step: S) -> S::Output {
    assert!(tier.is_supported());
    match tier {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: the CPU has the features of a tier that it supports.
        Tier::Avx512 => unsafe { x86::avx512(step) },
        #[cfg(target_arch = "x86_64")]
        // SAFETY: likewise.
        Tier::Avx2 => unsafe { x86::avx2(step) },
        _ => step.on((
            |[a]: [K; 1], [b]: [K; 1]| u32::from(a < b),
            |[count]: [K; 1], [a]: [K; 1], [b]: [K; 1]| [count + K::from(i32::from(a < b))],
            |key, _| key,
        )),
    }
}

struct Sift<'a, K> {
    /// At least a vector of them.
    keys: &'a [K],
    fences: Fences<K>,
    kept: &'a mut [K],
}

impl<K: Key> Step<K> for Sift<'_, K> {
    type Output = Counts;

    #[inline(always)]
    fn on<const N: usize>(self, cpu: impl Instructions<K, N>) -> Counts {
        let Sift { keys, fences, kept } = self;
        let (low, high, mut between) = ([fences.low; N], [fences.high; N], 0);
        let mut keep = |keys: [K; N], lanes: u32| {
            let is_between = cpu.less(low, keys) & cpu.less(keys, high) & lanes;
            kept[between..][..N].copy_from_slice(&cpu.pack(keys, is_between));
            between += is_between.count_ones() as usize;
        };
        // The odd keys come first, from a vector that overlaps the next.
        let (odd, vectors) = keys.as_rchunks::<N>();
        let mut totals = [0; 3];
        if let Some(&first) = keys.first_chunk().filter(|_| !odd.is_empty()) {
            let lanes = (1 << odd.len()) - 1;
            keep(first, lanes);
            totals = [(first, low), (low, first), (high, first)]
                .map(|(a, b)| (cpu.less(a, b) & lanes).count_ones() as usize);
        }
        let mut in_lanes = [[K::from(0); N]; 3];
        for &keys in vectors {
            keep(keys, (1 << N) - 1);
            let [below, above_low, above] = in_lanes;
            in_lanes = [
                cpu.count_less(below, keys, low),
                cpu.count_less(above_low, low, keys),
                cpu.count_less(above, high, keys),
            ];
        }
        for (total, lanes) in totals.iter_mut().zip(in_lanes) {
            *total += lanes.into_iter().map(Into::into).sum::<i64>() as usize;
        }
        let [below, above_low, above] = totals;
        Counts { below, up_to_low: keys.len() - above_low, between, above }
    }
}

struct Count<'a, K, const FEW: usize> {
    keys: &'a [K; FEW],
    wanted: &'a mut [Wanted<K>],
}

impl<K: Key, const FEW: usize> Step<K> for Count<'_, K, FEW> {
    type Output = ();

    #[inline(always)]
    fn on<const N: usize>(self, cpu: impl Instructions<K, N>) {
        let mut below = [K::from(0); FEW];
        let (vectors, below) = (self.keys.as_chunks::<N>().0, below.as_chunks_mut::<N>().0);
        for &other in self.keys {
            for (below, &keys) in below.iter_mut().zip(vectors) {
                *below = cpu.count_less(*below, [other; N], keys);
            }
        }
        for wanted in self.wanted {
            // Keys that tie all have the lowest of their ranks.
            let (mut rank, mut places) = (wanted.rank as i32 + 1, 0_u64);
            while places == 0 {
                rank -= 1;
                for (number, &below) in below.iter().enumerate() {
                    let differs = cpu.less(below, [K::from(rank); N]) | cpu.less([K::from(rank); N], below);
                    places |= u64::from(differs ^ ((1 << N) - 1)) << (number * N);
                }
            }
            wanted.key = self.keys[places.trailing_zeros() as usize];
        }
    }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use bytemuck::cast;

    use super::{Key, Step};

    #[target_feature(enable = "avx512f,avx512dq,avx512bw,avx512vl,popcnt")]
    pub fn avx512<K: Key, S: Step<K>>(step: S) -> S::Output {
        match size_of::<K>() {
            4 => step.on::<16>((
                |a, b| u32::from(_mm512_cmplt_epi32_mask(cast(a), cast(b))),
                |counts, a, b| {
                    let is_less = _mm512_cmplt_epi32_mask(cast(a), cast(b));
                    cast(_mm512_mask_add_epi32(cast(counts), is_less, cast(counts), _mm512_set1_epi32(1)))
                },
                |keys, lanes| cast(_mm512_mask_compress_epi32(cast(keys), lanes as u16, cast(keys))),
            )),
            _ => step.on::<8>((
                |a, b| u32::from(_mm512_cmplt_epi64_mask(cast(a), cast(b))),
                |counts, a, b| {
                    let is_less = _mm512_cmplt_epi64_mask(cast(a), cast(b));
                    cast(_mm512_mask_add_epi64(cast(counts), is_less, cast(counts), _mm512_set1_epi64(1)))
                },
                |keys, lanes| cast(_mm512_mask_compress_epi64(cast(keys), lanes as u8, cast(keys))),
            )),
        }
    }

    #[target_feature(enable = "avx2,popcnt")]
    pub fn avx2<K: Key, S: Step<K>>(step: S) -> S::Output {
        let permuted = |keys, order: [u8; 8]| {
            _mm256_permutevar8x32_epi32(keys, _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(i64::from_le_bytes(order))))
        };
        match size_of::<K>() {
            4 => step.on::<8>((
                |a, b| _mm256_movemask_ps(cast(_mm256_cmpgt_epi32(cast(b), cast(a)))) as u32,
                |counts, a, b| cast(_mm256_sub_epi32(cast(counts), _mm256_cmpgt_epi32(cast(b), cast(a)))),
                |keys, lanes| cast(permuted(cast(keys), NARROW_ORDERS[lanes as usize])),
            )),
            _ => step.on::<4>((
                |a, b| _mm256_movemask_pd(cast(_mm256_cmpgt_epi64(cast(b), cast(a)))) as u32,
                |counts, a, b| cast(_mm256_sub_epi64(cast(counts), _mm256_cmpgt_epi64(cast(b), cast(a)))),
                |keys, lanes| cast(permuted(cast(keys), WIDE_ORDERS[lanes as usize])),
            )),
        }
    }

    static NARROW_ORDERS: [[u8; 8]; 256] = packing_orders(1);
    static WIDE_ORDERS: [[u8; 8]; 16] = packing_orders(2);

    /// For each set of lanes, the order of a vector's eight words that puts those lanes first.
    const fn packing_orders<const SETS: usize>(words_per_lane: u8) -> [[u8; 8]; SETS] {
        let (mut orders, mut lanes) = ([[0; 8]; SETS], 0);
        while lanes < SETS {
            let (mut word, mut packed) = (0, 0);
            while word < 8 {
                orders[lanes][packed] = word;
                packed += lanes >> (word / words_per_lane) & 1;
                word += 1;
            }
            lanes += 1;
        }
        orders
    }
}
