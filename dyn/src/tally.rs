//! What each tally is. Sums by groups, histograms and their kin are all made of these five.
//!
//! A *tally* combines an *amount* from each point into one entry of a table. The kernel gives the *slot*, which is the
//! position of that entry. Amounts and entries are integers, so the order of the points cannot matter.

use crate::DType;

/// How an amount is combined with an entry. A table starts as zeros, and a slot outside it is skipped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Tally {
    /// Adds 1. The kernel gives no amount.
    Count,
    /// Adds, modulo 2^64.
    Add,
    /// Adds integers of 128 bits, modulo 2^128. Each has the place of a `c128`, with its low half first.
    WideAdd,
    /// Adds to such an entry an amount that is given as two signed digits of `bits` bits, the low one first. Neither is further
    /// than 2^`bits` from 0, so a device may add up many of them before it carries.
    SplitAdd {
        /// From 32 to 48.
        bits: u8,
    },
    /// Keeps the larger.
    Max,
}

impl Tally {
    /// The type that its entries and amounts are stored in.
    pub fn dtype(self) -> DType {
        if matches!(self, Tally::WideAdd | Tally::SplitAdd { .. }) { DType::C128 } else { DType::U64 }
    }

    /// How many of the kernel's outputs it takes: the slot, which is an `i32`, and then any amount.
    pub fn outputs(self) -> usize {
        if self == Tally::Count { 1 } else { 2 }
    }

    /// The entry after an amount has been combined with it. Both are given as
    /// [`Kernel::eval`](crate::ir::Kernel::eval) takes them.
    #[inline]
    pub fn combine(self, [low, high]: [u64; 2], amount: [u64; 2]) -> [u64; 2] {
        match self {
            Tally::Count => [low.wrapping_add(1), 0],
            Tally::Add => [low.wrapping_add(amount[0]), 0],
            Tally::WideAdd => {
                let wide = |low: u64, high: u64| u128::from(high) << 64 | u128::from(low);
                let sum = wide(low, high).wrapping_add(wide(amount[0], amount[1]));
                [sum as u64, (sum >> 64) as u64]
            }
            Tally::SplitAdd { bits } => {
                let [low_digit, high_digit] = amount.map(|digit| i128::from(digit as i64));
                let joined = low_digit + (high_digit << bits);
                Tally::WideAdd.combine([low, high], [joined as u64, (joined >> 64) as u64])
            }
            Tally::Max => [low.max(amount[0]), 0],
        }
    }
}
