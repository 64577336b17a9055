//! Magnitude, angle, division and the square root.

use super::Cx;
use crate::math::float::{Float, lit, two_to};
use crate::math::lane::Real;
use crate::math::real::{self, atan2, copysign, hypot, isfinite, isinf};

/// The magnitude.
#[inline(always)]
pub fn abs<R: Real>(z: Cx<R>) -> R {
    hypot(z.re, z.im)
}

/// `z / abs(z)`, and 0 for 0. Dividing by the larger part first keeps the magnitude in range.
#[inline(always)]
pub fn sign<R: Real>(z: Cx<R>) -> Cx<R> {
    let larger = z.re.abs().max(z.im.abs());
    let unit = |part: R| R::select(part.abs().eq(larger), real::sign(part), part / larger);
    let near = Cx { re: unit(z.re), im: unit(z.im) };
    Cx::select(z.is_zero(), Cx::from_real(lit(0.0)), div_real(near, norm(near).sqrt()))
}

/// The angle from the positive real axis.
#[inline(always)]
pub fn arg<R: Real>(z: Cx<R>) -> R {
    atan2(z.im, z.re)
}

#[inline(always)]
fn norm<R: Real>(z: Cx<R>) -> R {
    z.re.fma(z.re, z.im * z.im)
}

/// Whether a squared magnitude may have lost digits to underflow, or is near overflow or NaN.
#[inline(always)]
pub(super) fn extreme<R: Real>(norm: R) -> R::Bool {
    norm.outside(two_to(7 - R::MAX_EXP), two_to(R::MAX_EXP - 7))
}

/// An even power of two that keeps the squared magnitude of `z` in range, and that power's exponent.
#[inline(always)]
pub(super) fn rescue<R: Real>(z: Cx<R>) -> (R, R) {
    let exponent = (z.re.abs() + z.im.abs()).taming_exponent();
    (exponent.power_of_two(), exponent)
}

#[inline(always)]
fn plain_quotient<R: Real>(z: Cx<R>, w: Cx<R>) -> Cx<R> {
    div_real(Cx { re: z.re.fma(w.re, z.im * w.im), im: z.im.fma(w.re, -(z.re * w.im)) }, norm(w))
}

/// `z` as a number of a size near 2^`lift`, or zero, and a power of two. An infinity has a huge exponent.
#[inline(always)]
fn normalised<R: Real>(z: Cx<R>, lift: i32) -> (Cx<R>, R) {
    let exponent = z.re.by_size(z.im).1.unpacked().1 - f64::from(lift);
    let finite = Cx { re: z.re.scaled(-exponent), im: z.im.scaled(-exponent) };
    let direction = Cx { re: direction(z.re), im: direction(z.im) };
    (Cx::select(z.is_infinite(), direction, finite), R::select(z.is_infinite(), lit(1e4), exponent))
}

#[inline(always)]
fn direction<R: Real>(part: R) -> R {
    copysign(R::select(isinf(part), lit(1.0), lit(0.0)), part)
}

/// `z / w`.
#[inline(always)]
pub fn div<R: Real>(z: Cx<R>, w: Cx<R>) -> Cx<R> {
    let (size, reach) = (z.re.abs() + z.im.abs(), R::MAX_EXP / 2 - 3);
    let rare = extreme(norm(w)) | size.barely_positive(two_to(-reach)) | !size.under(two_to(reach));
    Cx::from_pair(patch!(rare, plain_quotient(z, w).pair(), [z.re, z.im, w.re, w.im], |[a, b, c, d]| {
        let (z, w) = (Cx { re: a, im: b }, Cx { re: c, im: d });
        // Lifted as far as the products allow, so that small parts stay clear of underflow.
        let ((dividend, high), (divisor, low)) = (normalised(z, R::MAX_EXP * 3 / 4 - 4), normalised(w, R::MAX_EXP / 4));
        let near = plain_quotient(dividend, divisor);
        let quotient = Cx { re: near.re.scaled(high - low), im: near.im.scaled(high - low) };
        let quotient = Cx::select(z.is_infinite() & w.is_infinite(), Cx::undefined(), quotient);
        Cx::select(w.is_zero(), div_real(z, c), quotient).pair()
    }))
}

/// `z / r`, part by part.
#[inline(always)]
fn div_real<R: Real>(z: Cx<R>, r: R) -> Cx<R> {
    Cx { re: z.re / r, im: z.im / r }
}

/// `r / z`.
#[inline(always)]
pub fn real_div<R: Real>(r: R, z: Cx<R>) -> Cx<R> {
    div(Cx::from_real(r), z)
}

/// `1 / z`.
#[inline(always)]
pub fn recip<R: Real>(z: Cx<R>) -> Cx<R> {
    real_div(lit(1.0), z)
}

/// The larger part of the square root.
#[inline(always)]
fn larger_root<R: Real>(z: Cx<R>) -> R {
    ((norm(z).sqrt() + z.re.abs()) * 0.5).sqrt()
}

/// The square root, given the magnitudes of its parts, without the sign of its imaginary part.
#[inline(always)]
fn arranged<R: Real>(z: Cx<R>, larger: R, smaller: R) -> Cx<R> {
    let root = Cx { re: larger, im: smaller };
    Cx::select(z.re.under(0.0), root.mirrored(), root)
}

/// The square root with a real part that is not negative.
#[inline(always)]
pub fn sqrt<R: Real>(z: Cx<R>) -> Cx<R> {
    let larger = larger_root(z);
    let root = arranged(z, larger, z.im.abs() / (larger + larger));
    Cx::from_pair(patch!(extreme(norm(z)), [root.re, root.im.signed_as(z.im)], z.pair(), |pair| {
        let z = Cx::from_pair(pair);
        let (scale, exponent) = rescue(z);
        let larger = larger_root(z.times(scale)) * (exponent * -0.5).power_of_two();
        let larger = R::select(z.is_infinite(), lit(f64::INFINITY), larger);
        let smaller = R::select(isfinite(z.im) & !z.is_zero(), z.im.abs() / (larger + larger), z.im.abs());
        let root = arranged(z, larger, smaller);
        [root.re, copysign(root.im, z.im)]
    }))
}
