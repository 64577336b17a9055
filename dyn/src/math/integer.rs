//! Integer division, powers and conversion, by way of `f64`. `D` is the `f64` of the lane family.

use super::float::{Float, lit, two_to};
use super::lane::{Int, Lane, Real};
use super::wide::Wide;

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

/// `a / b` rounded down, for whole numbers, or 0 if `b` is. Only `b` is divided by, so that is done once if it is the
/// same everywhere. `a` must have three bits fewer than the significand.
///
/// Adding half of `1 / |b|` moves the quotient that far from a whole number, which is further than its rounding errors.
#[inline(always)]
pub fn floor_by_inverse<R: Real>(a: R, b: R) -> R {
    let inverse = inverse_or_zero(b);
    a.fma(inverse, inverse.abs() * 0.5).floor()
}

/// The most bits, sign apart, of a divisor that [`div_mod_by_inverse`] takes.
pub const INVERTED_BITS: u32 = 36;

/// The low bits of the floored quotient and the remainder of any 64-bit `a`, likewise. `b` must not be zero.
#[inline(always)]
pub fn div_mod_by_inverse<D: Real>(a: D::Int, is_signed: bool, b: D::Int) -> [D::Int; 2] {
    let (bias, shifter, divisor) = (if is_signed { 1 << 51 } else { 0 }, D::pattern(D::SHIFTER), from_small::<D>(b));
    // The top 52 bits give the quotient to the nearest multiple of 2^14, which leaves a rest of about 2^13 divisors.
    let top = D::from_bits((a >> 12) ^ Int::lit(D::pattern(two_to(52)) | bias)) - (two_to(52) + bias as f64);
    let coarse = top.fma(inverse_or_zero(divisor) * 0.25, lit(D::SHIFTER)).to_bits() << 14;
    let rest = from_small::<D>(a - coarse * b);
    let fine = floor_by_inverse(rest, divisor);
    [coarse + ((fine + D::SHIFTER).to_bits() - shifter), ((-fine).fma(divisor, rest) + D::SHIFTER).to_bits() - shifter]
}

#[inline(always)]
fn inverse_or_zero<R: Real>(value: R) -> R {
    R::select(value.is(0.0), lit(0.0), lit::<R>(1.0) / value)
}

/// The low 64 bits of `base` to the power of an unsigned `exponent`, given that power as `pow` computes it.
#[inline(always)]
pub fn power<D: Real>(base: D::Int, exponent: D::Int, estimate: D) -> D::Int {
    let small = (estimate + D::SHIFTER).to_bits() - D::pattern(D::SHIFTER);
    patch!(!estimate.abs().under(two_to(50)), [small], [base, exponent], |[base, exponent]| {
        let zero = D::Int::lit(0);
        let step = |[product, square, bits]: [D::Int; 3]| {
            [Lane::select((bits & 1).ne(zero), product * square, product), square * square, bits >> 1]
        };
        [Lane::repeat([Int::lit(1), base, exponent], |[_, _, bits]| bits.ne(zero), step)[0]]
    })[0]
}

/// Whether an integer is beyond 64 bits, given an estimate of it and its low 64 bits as a float.
/// The two differ by a multiple of 2^64, give or take the estimate's much smaller error.
#[inline(always)]
pub fn has_wrapped<D: Real>(estimate: D, wrapped: D) -> D::Bool {
    !(estimate - wrapped).abs().under(two_to(63))
}

/// The nearest number to an integer of any size, given its low 64 bits and an estimate that is off by a few
/// roundings. From 2^110 on, it is the estimate.
///
/// It has no rare case: data that overflows in one element usually does in most.
#[inline(always)]
pub fn unwrapped<D: Real>(low_bits: D::Int, estimate: D) -> D {
    // The integer is `high + middle + low`: a multiple of 2^64, a signed one of 2^32, and the rest.
    let middle =
        D::from_bits((low_bits >> 32) ^ Int::lit(D::pattern(two_to(84)) | 1 << 31)) - (two_to(84) + two_to(63));
    let low = D::from_bits((low_bits & 0xffff_ffff) | Int::lit(D::pattern(two_to(52)))) - two_to(52);
    let high = ((estimate - middle) * two_to(-64)).round() * two_to(64);
    let nearest = Wide::ordered_sum(high, middle);
    D::select(estimate.abs().under(two_to(110)), nearest.hi + (nearest.lo + low), estimate)
}

/// Whether a product of two `i64`s overflows, given its low 64 bits and the product of the factors as floats.
#[inline(always)]
pub fn product_overflows<D: Real>(low_bits: D::Int, a: D, b: D) -> D::Bool {
    // Adding zero turns -0 into 0. Up to 2^64, an overflow shows as a wrong sign; from 2^63.5 on, by its size.
    let estimate = a.fma(b, lit(0.0));
    let room = (-estimate).fma(estimate, lit(two_to(127)));
    ((estimate.to_bits() ^ low_bits) | room.to_bits()).lt(Int::lit(0))
}

/// `value` times 2^`count`, as `<<` has it: a negative count gives 0.
#[inline(always)]
pub fn shifted<D: Real>(value: D, count: D) -> D {
    D::select(count.under(0.0), lit(0.0), value.scaled(count))
}

/// The most bits, sign apart, of an integer that [`from_small`] takes.
pub const SMALL_BITS: u32 = 50;

/// A small integer as a float, without the conversion that AVX2 lacks.
#[inline(always)]
pub fn from_small<D: Real>(value: D::Int) -> D {
    D::from_bits(value + D::pattern(D::SHIFTER)) - D::SHIFTER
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
    let (a, b) = (from_small::<D>(a), from_small::<D>(b));
    let quotient = (a / b).floor();
    [(quotient + D::SHIFTER).to_bits() - shifter, ((-quotient).fma(b, a) + D::SHIFTER).to_bits() - shifter]
}

/// Unsigned division by the inverse of `b`, which must not be zero. Two estimates that are never too high leave less than
/// twice the divisor.
#[inline(always)]
pub fn divide_large<D: Real>(a: D::Int, b: D::Int) -> [D::Int; 2] {
    let inverse = lit::<D>(1.0 - two_to(-50)) / widen::<D>(b);
    let coarse = ((widen::<D>(a) * inverse * two_to(-14)).floor() + two_to(52)).to_bits() << 14;
    let fine = ((widen::<D>(a - coarse * b) * inverse).floor() + two_to(52)).to_bits() & D::FRACTION_MASK;
    let quotient = coarse + fine;
    let rest = a - quotient * b;
    let done = rest.below(b);
    [Lane::select(done, quotient, quotient + 1), Lane::select(done, rest, rest - b)]
}
