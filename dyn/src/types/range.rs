//! The ranges of integers, which decide how narrow their lanes can be and what needs a check for overflow.

use std::ops::{Add, Mul, Neg, Sub};

use crate::DType;
use crate::operation::{Op, Rule};

/// The integers from `lo` to `hi`, both included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Range {
    pub lo: i128,
    pub hi: i128,
}

impl Range {
    /// Stands for all integers: no operation with a 64-bit one brings its bounds back within 64 bits.
    pub const UNBOUNDED: Range = Range { lo: -(1 << 100), hi: 1 << 100 };

    pub const fn only(value: i128) -> Range {
        Range { lo: value, hi: value }
    }

    /// Every value of a boolean or integer type. Other types have no range to speak of.
    #[inline]
    pub const fn of(dtype: DType) -> Range {
        let count = 1 << (8 * (dtype.size() % 16));
        match dtype {
            DType::Bool => Range { lo: 0, hi: 1 },
            _ if dtype.is_signed() => Range { lo: -count / 2, hi: count / 2 - 1 },
            _ if dtype.is_unsigned() => Range { lo: 0, hi: count - 1 },
            _ => Range::only(0),
        }
    }

    #[inline]
    pub fn fits(self, dtype: DType) -> bool {
        let all = Range::of(dtype);
        all.lo <= self.lo && self.hi <= all.hi
    }

    /// Whether no value is further than `bound` from zero.
    pub fn is_within(self, bound: i128) -> bool {
        self.magnitude().hi <= bound
    }

    pub fn has_zero(self) -> bool {
        self.lo <= 0 && 0 <= self.hi
    }

    /// The narrowest integer type that holds it.
    pub fn narrowest(self) -> Option<DType> {
        use DType::*;
        [U8, I8, U16, I16, U32, I32, I64, U64].into_iter().find(|&dtype| self.fits(dtype))
    }

    pub fn union(self, other: Range) -> Range {
        Range { lo: self.lo.min(other.lo), hi: self.hi.max(other.hi) }
    }

    /// The values of `dtype` that are nearest to these.
    pub fn clamped(self, dtype: DType) -> Range {
        let all = Range::of(dtype);
        self.max(Range::only(all.lo)).min(Range::only(all.hi))
    }

    /// Moves each bound that has grown since `old` to that of `i32` or else of `dtype`, so that a
    /// loop's types settle in a few sweeps.
    pub fn widened(self, old: Range, dtype: DType) -> Range {
        let (near, far) = (Range::of(DType::I32).max(Range::only(Range::of(dtype).lo)), Range::of(dtype));
        let lo = if self.lo >= 0 {
            0
        } else if self.lo >= near.lo {
            near.lo
        } else {
            far.lo
        };
        let hi = if self.hi <= near.hi { near.hi.min(far.hi) } else { far.hi };
        Range { lo: if self.lo < old.lo { lo } else { self.lo }, hi: if self.hi > old.hi { hi } else { self.hi } }
    }

    fn min(self, other: Range) -> Range {
        Range { lo: self.lo.min(other.lo), hi: self.hi.min(other.hi) }
    }

    fn max(self, other: Range) -> Range {
        Range { lo: self.lo.max(other.lo), hi: self.hi.max(other.hi) }
    }

    fn magnitude(self) -> Range {
        self.max(-self).max(Range::only(0))
    }

    /// The range of a function that is monotonic in each operand.
    fn corners(self, other: Range, function: impl Fn(i128, i128) -> i128) -> Range {
        let corners = [(self.lo, other.hi), (self.hi, other.lo), (self.hi, other.hi)];
        let first = Range::only(function(self.lo, other.lo));
        corners.into_iter().fold(first, |range, (a, b)| range.union(Range::only(function(a, b))))
    }

    /// The powers of these to those of `exponents` that are not negative.
    fn powers(self, exponents: Range) -> Range {
        let power = |base: i128, exponent: i128| base.saturating_pow(exponent.clamp(0, 128) as u32);
        let is_even = exponents.lo == exponents.hi && exponents.lo % 2 == 0;
        let sizes = self.magnitude().corners(exponents, power);
        if self.lo >= 0 || is_even { sizes } else { sizes.union(-sizes) }
    }

    /// All the integers that take no more bits than these do.
    fn same_width(self) -> Range {
        let count = (self.hi.max(!self.lo) as u128 + 1).next_power_of_two() as i128;
        Range { lo: if self.lo < 0 { -count } else { 0 }, hi: count - 1 }
    }

    /// The range of the result of `op`, before any wrapping, where more is known than its type says.
    pub fn apply(op: Op, [x, y, z]: [Range; 3]) -> Option<Range> {
        let zero = Range::only(0);
        Some(match op {
            Op::Add => x + y,
            Op::Sub => x - y,
            Op::Neg => -x,
            Op::Mul => x * y,
            Op::Fma => x * y + z,
            Op::Square | Op::Abs2 => x.powers(Range::only(2)),
            Op::Pow | Op::Caret => x.powers(y),
            Op::Abs => x.magnitude(),
            Op::Sign => Range { lo: x.lo.signum(), hi: x.hi.signum() },
            Op::FloorDiv if y.lo > 0 => x.corners(y, i128::div_euclid),
            Op::FloorDiv if y.hi < 0 => (-x).corners(-y, i128::div_euclid),
            Op::FloorDiv if y.lo == 0 => x.union(zero),
            Op::FloorDiv => x.union(-x),
            Op::Mod => Range { lo: y.lo + 1, hi: y.hi - 1 }
                .min(Range { lo: 0, hi: i128::MAX })
                .max(Range { lo: i128::MIN, hi: 0 }),
            Op::Fmod => {
                let most = (y.magnitude().hi - 1).max(0);
                x.union(zero).max(Range::only(-most)).min(Range::only(most))
            }
            Op::Min | Op::Fmin => x.min(y),
            Op::Max | Op::Fmax => x.max(y),
            Op::Clip => x.max(y).min(z),
            Op::Where => y.union(z),
            Op::Coalesce => x.union(y),
            Op::BitAnd if x.lo >= 0 || y.lo >= 0 => {
                Range { lo: 0, hi: [x, y].iter().filter(|range| range.lo >= 0).map(|range| range.hi).min()? }
            }
            Op::BitAnd | Op::BitOr | Op::Xor => x.union(y).same_width(),
            Op::Shl if y.lo >= 0 => x * Range::only(2).powers(y),
            Op::Shl => x * Range::only(2).powers(y).union(zero),
            Op::Shr if y.lo >= 0 => x.corners(y, |value, count| value >> count.min(127)),
            Op::Shr => x.union(zero),
            Op::CheckedIndex | Op::CheckedKey => {
                Range { lo: 0, hi: if x.lo < 0 { y.hi - 1 } else { x.hi.min(y.hi - 1) }.max(0) }
            }
            Op::Im => zero,
            Op::Floor | Op::Ceil | Op::Trunc | Op::Round | Op::RoundScaled | Op::NanToNum | Op::Re | Op::Conj => x,
            _ => match op.row().rule {
                Rule::Cast(dtype) => x.clamped(dtype),
                _ => return None,
            },
        })
    }
}

macro_rules! arithmetic {
    ($($trait:ident::$method:ident = $saturating:ident),*) => {$(
        impl $trait for Range {
            type Output = Range;

            fn $method(self, other: Range) -> Range {
                self.corners(other, i128::$saturating)
            }
        }
    )*};
}

arithmetic!(Add::add = saturating_add, Sub::sub = saturating_sub, Mul::mul = saturating_mul);

impl Neg for Range {
    type Output = Range;

    fn neg(self) -> Range {
        Range::only(0) - self
    }
}
