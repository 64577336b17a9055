//! Relatives of the error function that have its exponential taken out, or put in.

use std::f64::consts::FRAC_1_SQRT_2;

use super::Pieces;
use crate::math::fitted::{DAWSON, ERFCX, TWO_OVER_SQRT_PI};
use crate::math::float::{Float, lit};
use crate::math::lane::Real;
use crate::math::precise::Exponential;
use crate::math::real::log::Split;
use crate::math::wide::Wide;

/// A function that falls as 1 / `x`, whose last piece is its product with `x`, in 1 / `x`^2.
fn falling<D: Real>(pieces: &'static Pieces, x: D) -> Wide<D> {
    let piece = pieces.around(x);
    let divisor = D::select(piece.is_last(), x, lit(1.0));
    let inverse = lit::<D>(1.0) / divisor;
    let value = piece.at(D::select(piece.is_last(), inverse * inverse, x)).divided_by(divisor);
    Wide { hi: value.hi, lo: D::select(x.under(f64::INFINITY), value.lo, lit(0.0)) }
}

/// [`erfcx`] of a number that is not negative.
pub fn positive_erfcx<D: Real>(x: D) -> Wide<D> {
    falling(ERFCX, x)
}

/// e^(`x`^2) erfc(`x`).
pub fn erfcx<D: Real>(x: D) -> D {
    let mirrored = positive_erfcx(x.abs());
    let twice = Exponential::of(Wide::product(x, x)).times(lit(2.0));
    D::select(x.under(0.0), twice - mirrored.rounded(), mirrored.rounded())
}

/// Dawson's integral.
pub fn dawsn<D: Real>(x: D) -> D {
    falling(DAWSON, x.abs()).rounded().signed_as(x)
}

/// -i erf(i `x`).
pub fn erfi<D: Real>(x: D) -> D {
    let a = x.abs().at_most(30.0);
    Exponential::of(Wide::product(a, a)).times_wide(falling(DAWSON, a) * Wide::lit(TWO_OVER_SQRT_PI)).signed_as(x)
}

/// The logarithm of the standard normal distribution function.
pub fn log_ndtr<D: Real>(x: D) -> D {
    // The smaller tail is this times e^(-x^2 / 2).
    let scaled = positive_erfcx(x.abs().at_most(1e200) * FRAC_1_SQRT_2).times_exactly(lit(0.5));
    let exponent = Wide::product(x * -0.5, x);
    let larger_tail = Wide::ordered_sum(lit(1.0), -Exponential::of(exponent).times_wide(scaled));
    let inner = Wide::select(x.under(0.0), scaled, larger_tail);
    let log = Split::of_normal(inner.hi).log_plus(inner.lo / inner.hi);
    D::select(x.under(0.0), (x * -0.5).fma(x, log), -log.abs())
}
