//! Integer division and conversion, by way of `f64`. `D` is the `f64` of the lane family.

use super::float::{Float, lit, two_to};
use super::lane::{Int, Lane, Real};

/// The quotient rounded down and the remainder with the divisor's sign, as in NumPy.
///
/// A zero divisor gives zeros, and the most negative number divided by -1 wraps.
#[inline(always)]
pub fn floor_div_mod<D: Real>(a: D::Int, b: D::Int) -> (D::Int, D::Int) {
    let large = ((a + (1 << 50)) | (b + (1 << 50))) >> 51;
    let results = patch!(large.ne(Int::lit(0)), divide_small::<D>(a, b), [a, b], |[a, b]| {
        let zero = D::Int::lit(0);
        let [quotient, rest] = divide_large::<D>(a.abs(), b.abs());
        let opposite = (a ^ b).lt(zero);
        let inexact = opposite & rest.ne(zero);
        let rest = Lane::select(inexact, b.abs() - rest, rest);
        let quotient = Lane::select(inexact, !quotient, Lane::select(opposite, -quotient, quotient));
        [quotient, Lane::select(b.lt(zero), -rest, rest)]
    });
    unless_zero(b, results)
}

/// The quotient and remainder of unsigned numbers. A zero divisor gives zeros.
#[inline(always)]
pub fn div_mod_unsigned<D: Real>(a: D::Int, b: D::Int) -> (D::Int, D::Int) {
    let large = D::Int::lit(1 << 50).below(a | b);
    unless_zero(b, patch!(large, divide_small::<D>(a, b), [a, b], |[a, b]| divide_large::<D>(a, b)))
}

/// The nearest number to an unsigned 64-bit integer.
#[inline(always)]
pub fn from_unsigned<R: Real>(value: <R::Int as Int>::I64) -> R {
    if !R::SINGLE {
        return R::from_f64(widen(value));
    }
    // The bits that `f64` would round away are gathered into one, so that only `f32` rounds.
    let gathered = (value | ((value & 0x7ff) + 0x7ff)) & !0x7ff;
    R::from_f64(widen(Lane::select(value.below(Int::lit(1 << 53)), value, gathered)))
}

#[inline(always)]
fn widen<D: Real>(value: D::Int) -> D {
    let high = D::from_bits((value >> 32) | Int::lit(D::pattern(two_to(84))));
    let low = D::from_bits((value & 0xffff_ffff) | Int::lit(D::pattern(two_to(52))));
    (high - (two_to(84) + two_to(52))) + low
}

#[inline(always)]
fn unless_zero<I: Int>(divisor: I, [quotient, rest]: [I; 2]) -> (I, I) {
    let valid = divisor.ne(I::lit(0));
    (I::select(valid, quotient, I::lit(0)), I::select(valid, rest, I::lit(0)))
}

/// Floor division of magnitudes up to 2^50, whose quotient cannot round up to a whole number.
#[inline(always)]
fn divide_small<D: Real>(a: D::Int, b: D::Int) -> [D::Int; 2] {
    let shifter = D::pattern(D::SHIFTER);
    let (a, b) = (D::from_bits(a + shifter) - D::SHIFTER, D::from_bits(b + shifter) - D::SHIFTER);
    let quotient = (a / b).floor();
    [(quotient + D::SHIFTER).to_bits() - shifter, ((-quotient).fma(b, a) + D::SHIFTER).to_bits() - shifter]
}

/// Unsigned division. Two estimates that are never too high leave less than twice the divisor.
#[inline(always)]
fn divide_large<D: Real>(a: D::Int, b: D::Int) -> [D::Int; 2] {
    let inverse = lit::<D>(1.0 - two_to(-50)) / widen::<D>(b);
    let coarse = ((widen::<D>(a) * inverse * two_to(-14)).floor() + two_to(52)).to_bits() << 14;
    let fine = ((widen::<D>(a - coarse * b) * inverse).floor() + two_to(52)).to_bits() & D::FRACTION_MASK;
    let quotient = coarse + fine;
    let rest = a - quotient * b;
    let done = rest.below(b);
    [Lane::select(done, quotient, quotient + 1), Lane::select(done, rest, rest - b)]
}
