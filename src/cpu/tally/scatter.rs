//! The loops that combine amounts with the entries of a table. Both are given as their 64-bit words.

use pointfuse_dyn::plan::Tally;

use crate::array::copy::prefetch;
use crate::isa::vectorised;

/// The amounts in one turn of a loop. With one a turn, counting takes 1.3 times as long.
const UNROLLED: usize = 8;
/// A table of more bytes than this does not stay in the second-level cache. Its entries are prefetched so many amounts ahead.
const MOST_CACHED: usize = 512 << 10;
const AHEAD: usize = 32;

/// Some points' slots, and their amounts. There may be more amounts than slots.
#[derive(Clone, Copy)]
pub(super) struct Updates<'a> {
    pub slots: &'a [u32],
    pub amounts: &'a [u64],
}

/// The entries of a table from the slot `first` on, `R` times over. Those copies take turns at the amounts.
pub(super) struct Entries<'a, const R: usize> {
    pub words: &'a mut [u64],
    pub first: u32,
}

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

impl<const R: usize> Entries<'_, R> {
    /// Combines each amount with its entry. Gives whether any had none here.
    #[inline(never)]
    pub fn combine(self, tally: Tally, Updates { slots, amounts }: Updates) -> bool {
        let (singles, pairs) = (amounts.as_chunks::<1>().0, amounts.as_chunks::<2>().0);
        match tally {
            // Nothing is read of a count's amounts, so the slots stand in for them.
            Tally::Count => self.each::<1, _>(slots, slots, |entry, _| update(Tally::Count, entry, &[0])),
            Tally::Add => self.each(slots, singles, |entry, amount| update(Tally::Add, entry, amount)),
            Tally::Max => self.each(slots, singles, |entry, amount| update(Tally::Max, entry, amount)),
            // The low parts of sums of floats are nearly all zeros, which need no trip to memory.
            Tally::WideAdd if pairs[..slots.len()].iter().all(|&amount| amount == [0; 2]) => false,
            Tally::WideAdd => self.each(slots, pairs, |entry, amount| update(Tally::WideAdd, entry, amount)),
            Tally::SplitAdd { bits } => {
                self.each(slots, pairs, |entry, amount| update(Tally::SplitAdd { bits }, entry, amount))
            }
        }
    }

    /// The same for [`Tally::SplitAdd`], but it only adds up each digit. The caller must carry before those sums overflow.
    #[inline(never)]
    pub fn add_digits(self, Updates { slots, amounts }: Updates) -> bool {
        let add =
            |entry: &mut [u64; 2], digits: &[u64; 2]| *entry = [0, 1].map(|at| entry[at].wrapping_add(digits[at]));
        let mut amounts = &amounts.as_chunks::<2>().0[..slots.len()];
        vectorised(
            #[inline(always)]
            || {
                if R > 1 || !is_repetitive(slots) {
                    return self.each(slots, amounts, add);
                }
                // An addition to memory would wait for the one before it, so each run of one slot is added up first.
                let (entries, mut has_missed) = (self.words.as_chunks_mut().0, false);
                for run in slots.chunk_by(|a, b| a == b) {
                    let mut total = [0; 2];
                    amounts.split_off(..run.len()).into_iter().flatten().for_each(|digits| add(&mut total, digits));
                    match entries.get_mut(run[0].wrapping_sub(self.first) as usize) {
                        Some(entry) => add(entry, &total),
                        None => has_missed = true,
                    }
                }
                has_missed
            },
        )
    }

    #[inline(always)]
    fn each<const N: usize, T>(self, slots: &[u32], amounts: &[T], combine: impl Fn(&mut [u64; N], &T)) -> bool {
        // Only a small table has several copies, and those are whole.
        let (mut words, first) = (self.words, if R == 1 { self.first } else { 0 });
        let (is_large, count) = (R == 1 && size_of_val(words) > MOST_CACHED, words.len() / (R * N));
        let copy = |_| &mut words.split_off_mut(..N * count).expect("they were counted").as_chunks_mut().0[..count];
        let mut copies: [&mut [[u64; N]]; R] = std::array::from_fn(copy);
        let (start, mut has_missed) = (copies[0].as_ptr(), false);
        let fetch = |&slot: &u32| prefetch(start.wrapping_add(slot.wrapping_sub(first) as usize));
        let ((turns, last_slots), (amounts, last_amounts)) =
            (slots.as_chunks::<UNROLLED>(), amounts[..slots.len()].as_chunks::<UNROLLED>());
        let mut one =
            |turn: usize, slot: u32, amount: &T| match copies[turn % R].get_mut(slot.wrapping_sub(first) as usize) {
                Some(entry) => combine(entry, amount),
                None => has_missed = seldom(),
            };
        let (soon, later) = slots.split_at(if is_large { AHEAD.min(slots.len()) } else { 0 });
        soon.iter().for_each(fetch);
        let mut later = if is_large { later.as_chunks::<UNROLLED>().0 } else { &[] }.iter();
        for (slots, amounts) in turns.iter().zip(amounts) {
            if let Some(later) = later.next() {
                later.iter().for_each(fetch);
            }
            for turn in 0..UNROLLED {
                one(turn, slots[turn], &amounts[turn]);
            }
        }
        last_slots.iter().zip(last_amounts).for_each(|(&slot, amount)| one(0, slot, amount));
        has_missed
    }
}

/// Whether one slot seems to come again and again, going by the first few.
fn is_repetitive(slots: &[u32]) -> bool {
    slots.iter().take(2 * UNROLLED).filter(|&&slot| slot == slots[0]).count() > 3 * UNROLLED / 2
}

/// Gives `true`, and tells the compiler that a branch is seldom taken.
#[cold]
fn seldom() -> bool {
    true
}
