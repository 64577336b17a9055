//! The facts of the two floating-point formats, and short steps that many functions share.

use super::lane::{Int, Lane, Real, Table};

/// Something for `f32`, then its counterpart for `f64`.
#[derive(Clone, Copy)]
pub struct Both<T>(pub T, pub T);

/// A literal whose lane type is inferred.
#[inline(always)]
pub fn lit<R: Real>(value: f64) -> R {
    R::lit(value)
}

/// 2^`n`, for the exponent of a normal `f64`.
#[inline(always)]
pub const fn two_to(n: i32) -> f64 {
    f64::from_bits(((n + 1023) as u64) << 52)
}

/// Steps derived from the primitives.
pub trait Float: Real {
    const SINGLE: bool = Self::BITS == 32;
    /// The number of stored significand bits.
    const FRACTION: u32 = if Self::SINGLE { 23 } else { 52 };
    /// The largest exponent, which is also the bias.
    const MAX_EXP: i32 = if Self::SINGLE { 127 } else { 1023 };
    const MIN_NORMAL: f64 = two_to(1 - Self::MAX_EXP);
    const SIGN: i64 = -1 << (Self::BITS - 1);
    const FRACTION_MASK: i64 = (1 << Self::FRACTION) - 1;
    /// Adding this rounds a small number to a whole one, and leaves that in the sum's low bits.
    const SHIFTER: f64 = 1.5 * two_to(Self::FRACTION as i32);

    /// The choice that is meant for this format.
    #[inline(always)]
    fn of<T>(both: Both<T>) -> T {
        if Self::SINGLE { both.0 } else { both.1 }
    }

    /// The bit pattern of a literal.
    #[inline(always)]
    fn pattern(value: f64) -> i64 {
        if Self::SINGLE { (value as f32).to_bits().into() } else { value.to_bits() as i64 }
    }

    /// The number that the low bits of `index` select.
    #[inline(always)]
    fn entry(table: &'static Table, index: Self::Int) -> Self {
        Self::from_bits(index.lookup(table))
    }

    inlined! {
        fn is(self, value: f64) -> Self::Bool { self.eq(lit(value)) }
        fn is_whole(self) -> Self::Bool { self.round().eq(self) }
        fn under(self, bound: f64) -> Self::Bool { self.lt(lit(bound)) }
        fn over(self, bound: f64) -> Self::Bool { self.gt(lit(bound)) }
    }

    /// Whether this lies outside `low..high`, which are positive. NaN does.
    #[inline(always)]
    fn outside(self, low: f64, high: f64) -> Self::Bool {
        Self::Int::lit(Self::pattern(high) - Self::pattern(low) - 1).below(self.to_bits() - Self::pattern(low))
    }

    /// Whether this lies above zero and below `bound`.
    #[inline(always)]
    fn barely_positive(self, bound: f64) -> Self::Bool {
        (self.to_bits() - 1).below(Int::lit(Self::pattern(bound) - 1))
    }

    /// The smaller and the larger magnitude. NaN counts as the largest.
    #[inline(always)]
    fn by_size(self, other: Self) -> (Self, Self) {
        let (a, b) = (self.abs().to_bits(), other.abs().to_bits());
        (Self::from_bits(a.min(b)), Self::from_bits(a.max(b)))
    }

    /// Whether the sign bit is set. The result must be NaN wherever `self` is.
    #[inline(always)]
    fn has_sign(self) -> Self::Bool {
        self.to_bits().lt(Int::lit(0))
    }

    /// Negated where the top bit of `bits` is set.
    #[inline(always)]
    fn flipped(self, bits: Self::Int) -> Self {
        Self::from_bits(self.to_bits() ^ (bits & Self::SIGN))
    }

    /// Made negative where the sign bit of `other` is set. `self` must be NaN wherever `other` is.
    #[inline(always)]
    fn signed_as(self, other: Self) -> Self {
        Self::from_bits(self.to_bits() | (other.to_bits() & Self::SIGN))
    }

    /// `self * factor` rounded to a whole number, then bits that end with that number plus `offset`.
    #[inline(always)]
    fn nearest_multiple(self, factor: f64, offset: i32) -> (Self, Self::Int) {
        let shifter = Self::SHIFTER + f64::from(offset);
        let shifted = self.fma(lit(factor), lit(shifter));
        (shifted - shifter, shifted.to_bits())
    }

    /// The polynomial with these coefficients, lowest power first.
    #[inline(always)]
    fn poly(self, coefficients: Both<&[f64]>) -> Self {
        horner(self, Self::of(coefficients))
    }

    /// The ratio of two polynomials.
    #[inline(always)]
    fn ratio(self, coefficients: Both<[&[f64]; 2]>) -> Self {
        rational(self, Self::of(coefficients))
    }

    /// 2^`self`, for the exponent of a normal number.
    #[inline(always)]
    fn power_of_two(self) -> Self {
        Self::from_bits((self + (Self::SHIFTER + f64::from(Self::MAX_EXP))).to_bits() << Self::FRACTION)
    }

    /// The power of two that brings a positive normal number below 2^`MAX_EXP` into [1, 2).
    #[inline(always)]
    fn inverse_octave(self) -> Self {
        Self::from_bits(Self::Int::lit(2 * Self::pattern(1.0)) - (self.to_bits() & !Self::FRACTION_MASK))
    }

    /// `self` times 2^`n`, for any whole or infinite `n`.
    #[inline(always)]
    fn scaled(self, n: Self) -> Self {
        let reach = f64::from(3 * (Self::MAX_EXP - 3));
        let n = n.at_least(-reach).at_most(reach);
        let third = (n * (1.0 / 3.0)).round();
        let step = third.power_of_two();
        self * step * step * third.fma(lit(-2.0), n).power_of_two()
    }

    /// An even n such that this magnitude times 2^n can be squared safely. It is 0 for ordinary ones,
    /// which a routine also sees, since processors are slow to underflow.
    #[inline(always)]
    fn taming_exponent(self) -> Self {
        let (shift, reach) = (f64::from((Self::MAX_EXP * 3 / 4) & !1), Self::MAX_EXP * 3 / 8);
        let up = Self::select(self.under(two_to(-reach)), lit(shift), lit(0.0));
        Self::select(self.over(two_to(reach)), lit(-shift), up)
    }

    /// The significand, in [1, 2), and the exponent of a finite positive number.
    #[inline(always)]
    fn unpacked(self) -> (Self, Self) {
        let (subnormal, lift) = (self.under(Self::MIN_NORMAL), Self::FRACTION as i32);
        let bits = Self::select(subnormal, self * two_to(lift), self).to_bits();
        let bias = Self::SHIFTER + f64::from(Self::MAX_EXP);
        let field = Self::from_bits((bits >> Self::FRACTION) + Self::pattern(Self::SHIFTER));
        let exponent = field - Self::select(subnormal, lit(bias + f64::from(lift)), lit(bias));
        (Self::from_bits((bits & Self::FRACTION_MASK) | Int::lit(Self::pattern(1.0))), exponent)
    }
}

impl<R: Real> Float for R {}

/// The polynomial in `x` with these coefficients, lowest power first.
#[inline(always)]
pub fn horner<R: Real>(x: R, coefficients: &[f64]) -> R {
    scaled_horner(x, coefficients, 1.0)
}

/// The ratio of two such polynomials.
#[inline(always)]
pub fn rational<R: Real>(x: R, [numerator, denominator]: [&[f64]; 2]) -> R {
    horner(x, numerator) / horner(x, denominator)
}

/// Such a polynomial times `scale`, which is a power of two.
#[inline(always)]
pub fn scaled_horner<R: Real>(x: R, coefficients: &[f64], scale: f64) -> R {
    let mut power = coefficients.len() - 1;
    let mut sum = lit::<R>(coefficients[power] * scale);
    while power > 0 {
        power -= 1;
        sum = sum.fma(x, lit(coefficients[power] * scale));
    }
    sum
}

/// The polynomial in `x` whose coefficients are the polynomials `rows` in `y`.
#[inline(always)]
pub fn surface<R: Real>(x: R, y: R, rows: &[&[f64]]) -> R {
    let mut sum = horner(y, rows[rows.len() - 1]);
    for power in (0..rows.len() - 1).rev() {
        sum = sum.fma(x, horner(y, rows[power]));
    }
    sum
}
