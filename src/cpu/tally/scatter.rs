//! The loops that combine amounts with the entries of a table. Both are given as their 64-bit words.

use pointfuse_dyn::plan::Tally;

use crate::array::copy::prefetch;
use crate::isa::vectorised;

/// The amounts in one turn of a loop. With one a turn, counting takes 1.3 times as long.
const UNROLLED: usize = 8;
/// A table of more bytes than this does not stay in the second-level cache. Its entries are prefetched.
const MOST_CACHED: usize = 512 << 10;

/// The words in an entry.
pub(super) fn words_of(tally: Tally) -> usize {
    tally.dtype().size() / size_of::<u64>()
}

#[inline(always)]
pub(super) fn update<const N: usize>(tally: Tally, entry: &mut [u64; N], amount: &[u64; N]) {
    let lanes = |words: &[u64; N]| std::array::from_fn(|at| words.get(at).copied().unwrap_or(0));
    let combined = tally.combine(lanes(entry), lanes(amount));
    entry.copy_from_slice(&combined[..N]);
}

/// Combines an amount with the entry in each of these slots. `tables` is `R` tables, which take turns at the amounts.
///
/// For [`Tally::SplitAdd`] it only adds up each digit. The caller must carry before those sums overflow.
#[inline(never)]
pub(super) fn scatter<const R: usize>(tally: Tally, tables: &mut [u64], slots: &[u32], amounts: &[u64]) {
    let (singles, pairs) = (amounts.as_chunks::<1>().0, amounts.as_chunks::<2>().0);
    match tally {
        // Nothing is read of a count's amounts, so the slots stand in for them.
        Tally::Count => each::<R, 1, _>(tables, slots, slots, |entry, _| update(Tally::Count, entry, &[0])),
        Tally::Add => each::<R, 1, _>(tables, slots, singles, |entry, amount| update(Tally::Add, entry, amount)),
        Tally::Max => each::<R, 1, _>(tables, slots, singles, |entry, amount| update(Tally::Max, entry, amount)),
        // One vector addition is quickest, unless it must wait for the one before. Scalar ones wait less.
        Tally::SplitAdd { .. } if !is_repetitive(slots) => vectorised(
            #[inline(always)]
            || each::<R, 2, _>(tables, slots, pairs, |entry, digits| *entry = [0, 1].map(|at| entry[at] + digits[at])),
        ),
        Tally::WideAdd | Tally::SplitAdd { .. } => {
            each::<R, 2, _>(tables, slots, pairs, |entry, amount| update(Tally::WideAdd, entry, amount));
        }
    }
}

/// Whether the same slots seem to come again and again, going by the first few.
fn is_repetitive(slots: &[u32]) -> bool {
    slots.iter().take(UNROLLED).filter(|&&slot| slot == slots[0]).count() > 2
}

#[inline(always)]
fn each<const R: usize, const N: usize, T: Default + PartialEq>(
    mut tables: &mut [u64],
    slots: &[u32],
    amounts: &[T],
    combine: impl Fn(&mut [u64; N], &T),
) {
    let (is_large, entries) = (size_of_val(tables) > MOST_CACHED, tables.len() / (R * N));
    let table = |_| &mut tables.split_off_mut(..N * entries).expect("they were counted").as_chunks_mut().0[..entries];
    let (mut tables, amounts): ([&mut [[u64; N]]; R], _) = (std::array::from_fn(table), &amounts[..slots.len()]);
    if is_large {
        // The low parts of sums of floats are nearly all zeros, which need no trip to memory.
        if N > 1 && amounts.iter().all(|amount| *amount == T::default()) {
            return;
        }
        slots.iter().for_each(|&slot| prefetch(tables[0].as_ptr().wrapping_add(slot as usize)));
    }
    let mut one = |turn: usize, slot: u32, amount: &T| match tables[turn % R].get_mut(slot as usize) {
        Some(entry) => combine(entry, amount),
        None => seldom(),
    };
    let ((slots, last_slots), (amounts, last_amounts)) =
        (slots.as_chunks::<UNROLLED>(), amounts.as_chunks::<UNROLLED>());
    for (slots, amounts) in slots.iter().zip(amounts) {
        for turn in 0..UNROLLED {
            one(turn, slots[turn], &amounts[turn]);
        }
    }
    last_slots.iter().zip(last_amounts).for_each(|(&slot, amount)| one(0, slot, amount));
}

/// Tells the compiler that a branch is seldom taken.
#[cold]
fn seldom() {}
