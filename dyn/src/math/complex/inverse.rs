//! The inverse circular and hyperbolic functions.

use std::f64::consts::{FRAC_PI_2, LN_2};

use super::Cx;
use super::algebraic::extreme;
use crate::math::float::{Float, lit, two_to};
use crate::math::lane::Real;
use crate::math::real::log::Split;
use crate::math::real::{self, atan2, copysign, hypot, isinf, isnan};
use crate::math::wide::Wide;

/// With asin(`z`) = u + iv, gives cos u cosh v and |v|.
///
/// The first is the real part of w = sqrt(1 - z^2), and sinh v is the length of (Im w, Im z).
/// Neither cancels.
#[inline(always)]
fn ellipse<R: Real>(z: Cx<R>) -> (R, R) {
    let (a, b) = (z.re.abs(), z.im.abs());
    let re = (-Wide::product(a, a)).plus(lit(1.0)) + Wide::product(b, b);
    let (re, half_im) = (Wide::sum(re.hi, re.lo), Wide::product(a, b));
    let half_re = re.abs().times_exactly(lit(0.5));
    let norm = half_re * half_re + half_im * half_im;
    let larger = (norm.sqrt() + half_re).sqrt();
    let w = Cx { re: larger.rounded(), im: half_im.quotient(larger) };
    let w = Cx::select(re.hi.under(0.0), w.mirrored(), w);

    // Either z is next to 1, or it is so large that w = -iz. Then it is halved against overflow.
    let rare = norm.hi.outside(two_to(2 * R::FRACTION as i32 - R::MAX_EXP), two_to(R::MAX_EXP - 4));
    let [across, first, second, halved] = patch!(rare, [w.re, w.im, b, lit(0.0)], [a, b], |[a, b]| {
        let next_to_one = b.under(1.0) & a.is(1.0);
        let across = R::select(next_to_one, b.sqrt(), R::select(a.is(0.0), lit(1.0), b));
        [across, R::select(next_to_one, across, a * 0.5), b * 0.5, R::select(next_to_one, lit(0.0), lit(LN_2))]
    });
    (across, real::asinh(hypot(first, second)) + halved)
}

/// The inverse sine.
#[inline(always)]
pub fn asin<R: Real>(z: Cx<R>) -> Cx<R> {
    let (across, height) = ellipse(z);
    Cx { re: atan2(z.re, across), im: copysign(height, z.im) }
}

/// The inverse cosine.
#[inline(always)]
pub fn acos<R: Real>(z: Cx<R>) -> Cx<R> {
    let (across, height) = ellipse(z);
    Cx { re: atan2(across, z.re), im: -copysign(height, z.im) }
}

/// The inverse hyperbolic sine.
#[inline(always)]
pub fn asinh<R: Real>(z: Cx<R>) -> Cx<R> {
    asin(z.mirrored()).mirrored()
}

/// The inverse hyperbolic cosine.
#[inline(always)]
pub fn acosh<R: Real>(z: Cx<R>) -> Cx<R> {
    let (across, height) = ellipse(z);
    Cx { re: height, im: copysign(atan2(across, z.re), z.im) }
}

/// The inverse hyperbolic tangent: log((1 + `z`) / (1 - `z`)) / 2.
#[inline(always)]
pub fn atanh<R: Real>(z: Cx<R>) -> Cx<R> {
    let (a, b, one) = (z.re.abs(), z.im.abs(), lit::<R>(1.0));
    let from_pole = (one - a).fma(one - a, b * b);
    let excess = a * 4.0 / from_pole;
    let ratio = excess + 1.0;
    let re = Split::of_normal(ratio).log_plus((excess - (ratio - 1.0)) / ratio) * 0.25;
    let im = atan2(b + b, (-b).fma(b, (-a).fma(a, one))) * 0.5;

    // Either z is next to 1, or it is so large that the result is 1/z + i pi/2.
    let [re, im] = patch!(extreme(from_pole), [re, im], [a, b, im], |[a, b, im]| {
        let next_to_one = b.under(1.0) & a.is(1.0);
        let half_size = hypot(a * 0.5, b * 0.5);
        let far = R::select(isinf(half_size) | a.is(0.0), lit(0.0), a * 0.25 / half_size / half_size);
        let turn = R::select(isnan(half_size) | isnan(b), lit(f64::NAN), lit(FRAC_PI_2));
        [R::select(next_to_one, (real::log(b) - LN_2) * -0.5, far), R::select(next_to_one, im, turn)]
    });
    Cx { re: copysign(re, z.re), im: copysign(im, z.im) }
}

/// The inverse tangent.
#[inline(always)]
pub fn atan<R: Real>(z: Cx<R>) -> Cx<R> {
    atanh(z.mirrored()).mirrored()
}
