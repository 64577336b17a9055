//! The derivative of the logarithm of the gamma function.

use std::f64::consts::PI;

use crate::math::fitted::DIGAMMA;
use crate::math::float::{Float, lit};
use crate::math::lane::Real;
use crate::math::real::log::Split;
use crate::math::real::trig::{cos_pi_near_zero, sin_pi_near_zero};
use crate::math::wide::Wide;

/// The digamma function. Below -1 it is a difference of two terms, so near its roots there only the absolute error is small.
pub fn digamma<D: Real>(x: D) -> D {
    // digamma(x) = digamma(1 - x) - pi cot(pi x).
    let (is_reflected, one) = (x.le(lit(-1.0)), lit::<D>(1.0));
    let a = D::select(is_reflected, one - x, x);

    // The pieces start at -1, and have the poles at 0 and -1 taken out. The last is what to add to the logarithm.
    let piece = DIGAMMA.around(a + 1.0);
    let fitted = piece.at(D::select(piece.is_last(), one / a, a));
    let poles = Wide::sum(a, one).times(a);
    let near = D::select(a.abs().under(1e-300), -one / a, fitted.quotient(poles));
    let value = D::select(piece.is_last(), Split::of(a).log_plus(fitted.hi), near);

    let part = x - x.round();
    let cotangent = cos_pi_near_zero(part) / sin_pi_near_zero(part);
    D::select(is_reflected, D::select(part.is(0.0), lit(f64::NAN), cotangent.fma(lit(-PI), value)), value)
}
