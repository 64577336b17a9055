//! Arithmetic on unevaluated sums of two numbers, for about twice the precision.

use std::ops::{Add, Mul, Neg, Sub};

use super::fitted::HALF_PI;
use super::float::{Float, lit};
use super::lane::Real;

/// The number `hi + lo`, where `lo` is much the smaller.
#[derive(Clone, Copy)]
pub struct Wide<R> {
    pub hi: R,
    pub lo: R,
}

impl<R: Real> Wide<R> {
    /// A literal in two parts.
    #[inline(always)]
    pub fn lit([hi, lo]: [f64; 2]) -> Self {
        Wide { hi: lit(hi), lo: lit(lo) }
    }

    /// `yes` where `mask` is true, `no` elsewhere.
    #[inline(always)]
    pub fn select(mask: R::Bool, yes: Self, no: Self) -> Self {
        Wide { hi: R::select(mask, yes.hi, no.hi), lo: R::select(mask, yes.lo, no.lo) }
    }

    /// The same number with the nearest plain one as its first part, as after a cancellation it may not be.
    #[inline(always)]
    pub fn normalised(self) -> Self {
        Wide::sum(self.hi, self.lo)
    }

    /// The exact sum.
    #[inline(always)]
    pub fn sum(a: R, b: R) -> Self {
        let hi = a + b;
        let from_b = hi - a;
        Wide { hi, lo: (a - (hi - from_b)) + (b - from_b) }
    }

    /// The exact sum, where `large` is zero or has no smaller an exponent than `small`.
    #[inline(always)]
    pub fn ordered_sum(large: R, small: R) -> Self {
        let hi = large + small;
        Wide { hi, lo: (large - hi) + small }
    }

    /// The exact product, barring underflow.
    #[inline(always)]
    pub fn product(a: R, b: R) -> Self {
        let hi = a * b;
        Wide { hi, lo: a.fma(b, -hi) }
    }

    /// pi times `count`.
    #[inline(always)]
    pub fn half_turns(count: R) -> Self {
        let [hi, lo, _] = R::of(HALF_PI);
        Wide { hi: lit::<R>(2.0 * hi), lo: lit(2.0 * lo) }.times(count)
    }

    /// The sum with a plain number.
    #[inline(always)]
    pub fn plus(self, other: R) -> Self {
        let sum = Wide::sum(self.hi, other);
        Wide { hi: sum.hi, lo: sum.lo + self.lo }
    }

    /// The product with a plain number.
    #[inline(always)]
    pub fn times(self, other: R) -> Self {
        let product = Wide::product(self.hi, other);
        Wide { hi: product.hi, lo: self.lo.fma(other, product.lo) }
    }

    /// The product with a power of two, or with its negative.
    #[inline(always)]
    pub fn times_exactly(self, power: R) -> Self {
        Wide { hi: self.hi * power, lo: self.lo * power }
    }

    /// The nearest plain number.
    #[inline(always)]
    pub fn rounded(self) -> R {
        self.hi + self.lo
    }

    /// A first guess at the quotient, what that leaves of the dividend, and about the inverse of the divisor.
    #[inline(always)]
    fn first_quotient(self, divisor: Self) -> [R; 3] {
        let inverse = lit::<R>(1.0) / divisor.hi;
        let guess = self.hi * inverse;
        [guess, (-guess).fma(divisor.lo, (-guess).fma(divisor.hi, self.hi) + self.lo), inverse]
    }

    /// The quotient, as a plain number.
    #[inline(always)]
    pub fn quotient(self, divisor: Self) -> R {
        let [guess, residual, inverse] = self.first_quotient(divisor);
        residual.fma(inverse, guess)
    }

    /// The quotient by a plain number.
    #[inline(always)]
    pub fn divided_by(self, divisor: R) -> Self {
        let inverse = lit::<R>(1.0) / divisor;
        let hi = self.hi * inverse;
        Wide { hi, lo: ((-hi).fma(divisor, self.hi) + self.lo) * inverse }
    }

    /// The quotient.
    #[inline(always)]
    pub fn over(self, divisor: Self) -> Self {
        let [guess, residual, inverse] = self.first_quotient(divisor);
        Wide { hi: guess, lo: residual * inverse }
    }

    /// The square root of a positive number.
    #[inline(always)]
    pub fn sqrt(self) -> Self {
        let hi = self.hi.sqrt();
        Wide { hi, lo: ((-hi).fma(hi, self.hi) + self.lo) / (hi + hi) }
    }

    /// The magnitude.
    #[inline(always)]
    pub fn abs(self) -> Self {
        Wide { hi: self.hi.abs(), lo: self.lo.flipped(self.hi.to_bits()) }
    }
}

impl<R: Real> From<R> for Wide<R> {
    #[inline(always)]
    fn from(hi: R) -> Self {
        Wide { hi, lo: lit(0.0) }
    }
}

impl<R: Real> Add for Wide<R> {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Wide { hi: self.hi, lo: self.lo + other.lo }.plus(other.hi)
    }
}

impl<R: Real> Sub for Wide<R> {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        self + -other
    }
}

impl<R: Real> Mul for Wide<R> {
    type Output = Self;

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        let product = self.times(other.hi);
        Wide { hi: product.hi, lo: self.hi.fma(other.lo, product.lo) }
    }
}

impl<R: Real> Neg for Wide<R> {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        Wide { hi: -self.hi, lo: -self.lo }
    }
}
