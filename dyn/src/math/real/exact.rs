//! Functions whose results are exact, or defined by a sequence of rounded operations.

use crate::math::float::{Both, Float, lit, two_to};
use crate::math::lane::{Int, Lane, Real};
use crate::math::wide::Wide;

/// Whether `x` is NaN.
#[inline(always)]
pub fn isnan<R: Real>(x: R) -> R::Bool {
    x.ne(x)
}

/// Whether `x` is infinite.
#[inline(always)]
pub fn isinf<R: Real>(x: R) -> R::Bool {
    x.abs().is(f64::INFINITY)
}

/// Whether `x` is neither infinite nor NaN.
#[inline(always)]
pub fn isfinite<R: Real>(x: R) -> R::Bool {
    x.abs().under(f64::INFINITY)
}

/// Whether `x` is negative or -0. NaN is not.
#[inline(always)]
pub fn signbit<R: Real>(x: R) -> R::Bool {
    x.to_bits().le(Int::lit(R::pattern(f64::NEG_INFINITY)))
}

/// The magnitude of `x` with the sign of `y`. NaN reads as positive.
#[inline(always)]
pub fn copysign<R: Real>(x: R, y: R) -> R {
    R::select(signbit(y), -x.abs(), x.abs())
}

/// -1, 0 or 1, or NaN for NaN. Both zeros give +0, as in NumPy.
#[inline(always)]
pub fn sign<R: Real>(x: R) -> R {
    R::select(x.over(0.0), lit(1.0), R::select(x.under(0.0), lit(-1.0), x.abs()))
}

/// The smaller number, ignoring one NaN.
#[inline(always)]
pub fn fmin<R: Real>(x: R, y: R) -> R {
    R::select(isnan(x), y, R::select(isnan(y), x, x.min(y)))
}

/// The larger number, ignoring one NaN.
#[inline(always)]
pub fn fmax<R: Real>(x: R, y: R) -> R {
    R::select(isnan(x), y, R::select(isnan(y), x, x.max(y)))
}

/// The number that follows `x` on the way to `y`, or `y` if they are equal.
#[inline(always)]
pub fn nextafter<R: Real>(x: R, y: R) -> R {
    // The bits of numbers of one sign count up with their magnitudes.
    let shrinks = x.lt(y) ^ x.over(0.0);
    let neighbour = R::from_bits(Lane::select(shrinks, x.to_bits() - 1, x.to_bits() + 1));
    let neighbour = R::select(x.is(0.0), R::from_bits(Int::lit(1)).signed_as(y), neighbour);
    R::select(isnan(x) | isnan(y), lit(f64::NAN), R::select(x.eq(y), y, neighbour))
}

/// The remainder of `x / y` with the sign of `x`.
#[inline(always)]
pub fn fmod<R: Real>(x: R, y: R) -> R {
    let (a, b) = (x.abs(), y.abs());
    // The quotient may have rounded up to the next whole number, which leaves a negative remainder.
    let quotient = (a / b).trunc();
    let usual = R::select(a.lt(b), a, made_positive((-quotient).fma(b, a), b));
    let [rest] = patch!(quotient.over(two_to(R::FRACTION as i32)), [usual], [a, b], |[a, b]| [distant_rest(a, b)]);
    rest.signed_as(x)
}

#[inline(always)]
fn made_positive<R: Real>(rest: R, modulus: R) -> R {
    R::select(rest.under(0.0), rest + modulus, rest)
}

/// The remainder of positive numbers whose quotient is huge. It raises 2 to the difference of their
/// exponents modulo the significand of `b`, by squaring, so it takes the same few steps for any gap.
#[inline(always)]
fn distant_rest<R: Real>(a: R, b: R) -> R {
    let ((dividend, high), (divisor, low)) = (a.unpacked(), b.unpacked());
    let whole = two_to(R::FRACTION as i32);
    let modulus = divisor * whole;
    let gap = (high - low + R::SHIFTER).to_bits() - R::pattern(R::SHIFTER);
    let squarings = R::of(Both(4, 6));
    let mut power = R::from_bits(((gap >> squarings) + i64::from(R::MAX_EXP)) << R::FRACTION);
    for done in 0..squarings {
        let square = modular_product(power, power, modulus);
        let double = (gap << (R::BITS - squarings + done)).lt(Int::lit(0));
        power = centred(R::select(double, square + square, square), modulus);
    }
    let rest = modular_product(power, centred(dividend * whole, modulus), modulus);
    let rest = (made_positive(rest, modulus) / whole).scaled(low);
    R::select(b.over(0.0) & a.under(f64::INFINITY), rest, lit(f64::NAN))
}

/// `value` less the nearest multiple of `modulus`.
#[inline(always)]
fn centred<R: Real>(value: R, modulus: R) -> R {
    (-(value / modulus).round()).fma(modulus, value)
}

/// A number smaller than `modulus` that is congruent to the product of two centred ones.
#[inline(always)]
fn modular_product<R: Real>(a: R, b: R, modulus: R) -> R {
    let product = Wide::product(a, b);
    centred(product.hi, modulus) + product.lo
}

/// Whether the remainder `rest` of a truncated division by `y` differs from that of a floored one.
#[inline(always)]
fn overshot<R: Real>(rest: R, y: R) -> R::Bool {
    rest.flipped(y.to_bits()).under(0.0)
}

/// NumPy's `x % y`: the remainder with the sign of `y`.
#[inline(always)]
pub fn floor_mod<R: Real>(x: R, y: R) -> R {
    let rest = fmod(x, y);
    R::select(overshot(rest, y), rest + y, rest).abs().signed_as(y)
}

/// NumPy's `x // y`: the quotient that goes with [`floor_mod`].
#[inline(always)]
pub fn floor_div<R: Real>(x: R, y: R) -> R {
    let (rest, plain) = (fmod(x, y), x / y);
    let nearly = (x - rest) / y;
    let nearly = R::select(overshot(rest, y), nearly - 1.0, nearly);
    let below = nearly.floor();
    let whole = R::select((nearly - below).over(0.5), below + 1.0, below);
    R::select(y.is(0.0), plain, whole.abs().signed_as(plain))
}

/// `x / y`.
#[inline(always)]
pub fn div<R: Real>(x: R, y: R) -> R {
    x / y
}

/// The square root.
#[inline(always)]
pub fn sqrt<R: Real>(x: R) -> R {
    x.sqrt()
}

/// The smaller number.
#[inline(always)]
pub fn min<R: Real>(x: R, y: R) -> R {
    x.min(y)
}

/// The larger number.
#[inline(always)]
pub fn max<R: Real>(x: R, y: R) -> R {
    x.max(y)
}
