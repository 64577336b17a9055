//! The types of the cumulative functions. If an integer overflows in one, the run fails at once. So their
//! results never carry an overflow.

use super::{Overflow, Range, Strength, Type, rules};
use crate::DType;
use crate::graph::Cumulative;

/// The type of a cumulative function of at most `largest` such terms.
pub(super) fn cumulative(function: Cumulative, terms: &Type, largest: u64) -> Type {
    let Type { dtype, origin, .. } = rules::reduce(function.reduction(), terms, largest);
    let whole = Type { origin, ..Type::new(dtype, Strength::Strong) };
    match totals(function, terms, largest) {
        Some(range) if dtype == DType::I64 => Type { range, ..whole },
        _ => whole,
    }
}

/// Whether a cumulative function of at most `largest` such terms must be checked for overflow.
pub(crate) fn may_overflow(function: Cumulative, terms: &Type, largest: u64) -> bool {
    rules::reduce(function.reduction(), terms, largest).overflow.starts_here
        && totals(function, terms, largest).is_none()
}

/// The range of a cumulative sum or product of integers, if it is known to fit `i64`.
fn totals(function: Cumulative, terms: &Type, largest: u64) -> Option<Range> {
    let range = match function {
        _ if !terms.is_whole() => return None,
        Cumulative::Sum => terms.true_range() * Range { lo: 0, hi: largest.into() },
        Cumulative::Prod if terms.true_range().is_within(1) => Range { lo: -1, hi: 1 },
        _ => return None,
    };
    range.fits(DType::I64).then_some(range)
}

impl Type {
    /// The type of an operation on integers whose result may be anything, and is checked.
    pub fn overflowing(dtype: DType) -> Type {
        let overflow = Overflow { below: true, above: true, loses_bits: false, starts_here: true };
        Type { overflow, ..Type::new(dtype, Strength::Strong) }
    }
}
