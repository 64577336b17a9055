//! Powers and roots.

use super::exp::Power;
use super::log::Split;
use super::{isfinite, isinf, signbit};
use crate::math::fitted::CBRT;
use crate::math::float::{Float, lit, two_to};
use crate::math::lane::Real;
use crate::math::wide::Wide;
use crate::number::product;

/// `x` to the power `y`, with the special values of C.
#[inline(always)]
pub fn pow<R: Real>(x: R, y: R) -> R {
    let (half_log, twice) = (Split::of_positive(x.abs()).half_log(), y + y);
    let power = Power::of_product(twice, half_log.hi, twice * half_log.lo);
    let sign = minus_one_to(y);
    let ordinary = power.value() * R::select(x.under(0.0), sign, lit(1.0));
    // Data is often full of zeros or NaNs, so those bases are not left to the routine.
    let void = !x.abs().over(0.0);
    let base = R::select(sign.under(0.0), x, x.abs());
    let usual = R::select(void, R::select(y.under(0.0), lit::<R>(1.0) / base, base), ordinary);
    let rare = !((void & y.abs().over(0.0)) | (!void & isfinite(x) & power.within(Power::<R>::HIGHEST)));
    let [shifted, rest] = power.numbers();
    patch!(rare, [usual], [x, y, shifted, rest], |[x, y, shifted, rest]| {
        [extreme_pow(x, y, Power::from_numbers([shifted, rest]))]
    })[0]
}

/// The power for those exponents that mean something quicker than [`pow`] when a formula has them as literals.
#[inline(always)]
pub fn pow_of_literal<R: Real>(x: R, exponent: f64) -> Option<R> {
    match exponent {
        0.5 => Some(x.sqrt()),
        -1.0 => Some(lit::<R>(1.0) / x),
        0.0 => Some(lit(1.0)),
        1.0 | 2.0 | 3.0 | 4.0 => product(x, exponent as u128, |a, b| a * b),
        _ => None,
    }
}

/// (-1)^`y`: NaN unless `y` is whole or infinite.
#[inline(always)]
fn minus_one_to<R: Real>(y: R) -> R {
    let half = y * 0.5;
    R::select(y.is_whole(), R::select(half.is_whole(), lit(1.0), lit(-1.0)), lit(f64::NAN))
}

#[inline(always)]
fn extreme_pow<R: Real>(x: R, y: R, power: Power<R>) -> R {
    let a = x.abs();
    let (near_one, octaves) = power.parts();
    let ordinary = a.over(0.0) & isfinite(a);
    let limit = R::select(a.over(1.0) ^ y.under(0.0), lit(f64::INFINITY), lit(0.0));
    let size = R::select(ordinary & power.within(Power::<R>::FAR), near_one.scaled(octaves), limit);
    let size = R::select(a.is(1.0), lit(1.0), size);
    let sign = minus_one_to(y);
    let signed = R::select(signbit(x) & (ordinary | sign.under(0.0)), size * sign, size);
    R::select(x.is(1.0) | y.is(0.0), lit(1.0), R::select(x.eq(x) & y.eq(y), signed, lit(f64::NAN)))
}

/// The cube root. It is exact for exact cubes.
#[inline(always)]
pub fn cbrt<R: Real>(x: R) -> R {
    let (significand, exponent) = x.abs().unpacked();
    let (third, bits) = (exponent - 1.0).nearest_multiple(1.0 / 3.0, R::MAX_EXP);
    let left = third.fma(lit(-3.0), exponent);
    let cube = significand * left.power_of_two();
    // The parabola through the cube roots of 1, 2 and 4.
    let lift = left.fma(lit(0.033_779_476_1), lit(0.226_141_573_8)).fma(left, lit(1.0));
    let guess = significand.poly(CBRT) * lift;
    let square = Wide::product(guess, guess);
    let excess = square.lo.fma(guess, square.hi.fma(guess, -cube)) / cube;
    let root = (guess * excess).fma(excess.fma(lit(2.0 / 9.0), lit(-1.0 / 3.0)), guess);
    R::select(x.abs().over(0.0) & isfinite(x), (root * R::from_bits(bits << R::FRACTION)).signed_as(x), x)
}

/// The length of the vector (`x`, `y`), with no early overflow or underflow.
#[inline(always)]
pub fn hypot<R: Real>(x: R, y: R) -> R {
    let (small, large) = x.by_size(y);
    let reach = R::MAX_EXP / 2 - R::FRACTION as i32 / 2;
    let rare = large.barely_positive(two_to(-reach)) | large.over(two_to(reach)) | isinf(small);
    patch!(rare, [length(small, large)], [small, large], |[small, large]| {
        let scale = large.taming_exponent().power_of_two();
        [R::select(isinf(small), small, length(small * scale, large * scale) / scale)]
    })[0]
}

#[inline(always)]
fn length<R: Real>(small: R, large: R) -> R {
    large.fma(large, small * small).sqrt()
}
