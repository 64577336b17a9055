//! I and K of the orders 0 and 1, with and without their exponential factors.

use super::with_pole;
use crate::math::fitted::{I0_SERIES, I0E, I1_SERIES, I1E, K0_SERIES, K0E, K1_SERIES, K1E};
use crate::math::float::{Float, horner, lit};
use crate::math::lane::Real;
use crate::math::precise::Exponential;
use crate::math::real::Split;
use crate::math::special::Pieces;
use crate::math::wide::Wide;

/// K has a series below this, and pieces from here on.
const K_PIECES: f64 = 1.0;

/// A scaled function at `x`, whose `pieces` begin at `start`. The last is its product with the root of `x`, in 1 / `x`.
#[inline(always)]
fn scaled<D: Real>(x: D, start: f64, pieces: &'static Pieces) -> Wide<D> {
    let piece = pieces.around(x - start);
    let square = D::select(piece.is_last(), x, lit(1.0));
    let root = square.sqrt();
    let inverse = lit::<D>(1.0) / root;
    let fitted = piece.at(D::select(piece.is_last(), inverse * inverse, x));

    // This is the quotient by the root, with the roundings of both made up for.
    let (hi, root_tail) = (fitted.hi * inverse, (-root).fma(root, square) * (inverse * 0.5));
    let lo = ((-hi).fma(root_tail, (-hi).fma(root, fitted.hi)) + fitted.lo) * inverse;
    Wide { hi, lo: D::select(x.is(f64::INFINITY), lit(0.0), lo) }
}

/// I, for a positive `x`. As in SciPy, it is NaN at infinity.
#[inline(always)]
fn first_kind<D: Real>(x: D, pieces: &'static Pieces) -> D {
    D::select(x.under(f64::INFINITY), Exponential::of(x.into()).times_wide(scaled(x, 0.0, pieces)), lit(f64::NAN))
}

/// K, or if it `is_scaled` K times e^`x`, given the sum of its series.
#[inline(always)]
fn second_kind<D: Real>(x: D, series: D, pieces: &'static Pieces, is_scaled: bool) -> D {
    let near = x.under(K_PIECES);
    let factor = Wide::select(near, series.into(), scaled(x, K_PIECES, pieces));
    let exponent = if is_scaled { D::select(near, x, lit(0.0)) } else { D::select(near, lit(0.0), -x) };
    with_pole(x, Exponential::of(exponent.into()).times_wide(factor), f64::INFINITY)
}

#[inline(always)]
fn k0_series<D: Real>(x: D) -> D {
    let (z, log) = (x * x, Split::of_positive(x).half_log().times_exactly(lit(-2.0)));
    log.hi + (log.rounded() * z).fma(horner(z, I0_SERIES), horner(z, K0_SERIES) + log.lo)
}

#[inline(always)]
fn k1_series<D: Real>(x: D) -> D {
    let (z, log) = (x * x, Split::of_positive(x).log());
    z.fma(log.fma(horner(z, I1_SERIES), horner(z, K1_SERIES)), lit(1.0)) / x
}

/// The modified Bessel function of the first kind and order 0.
#[inline(always)]
pub fn i0<D: Real>(x: D) -> D {
    first_kind(x.abs(), I0E).at_least(1.0)
}

/// The modified Bessel function of the first kind and order 1.
#[inline(always)]
pub fn i1<D: Real>(x: D) -> D {
    first_kind(x.abs(), I1E).signed_as(x)
}

/// [`i0`] times e^-|`x`|.
#[inline(always)]
pub fn i0e<D: Real>(x: D) -> D {
    scaled(x.abs(), 0.0, I0E).rounded()
}

/// [`i1`] times e^-|`x`|.
#[inline(always)]
pub fn i1e<D: Real>(x: D) -> D {
    scaled(x.abs(), 0.0, I1E).rounded().signed_as(x)
}

/// The modified Bessel function of the second kind and order 0.
#[inline(always)]
pub fn k0<D: Real>(x: D) -> D {
    second_kind(x, k0_series(x), K0E, false)
}

/// The modified Bessel function of the second kind and order 1.
#[inline(always)]
pub fn k1<D: Real>(x: D) -> D {
    second_kind(x, k1_series(x), K1E, false)
}

/// [`k0`] times e^`x`.
#[inline(always)]
pub fn k0e<D: Real>(x: D) -> D {
    second_kind(x, k0_series(x), K0E, true)
}

/// [`k1`] times e^`x`.
#[inline(always)]
pub fn k1e<D: Real>(x: D) -> D {
    second_kind(x, k1_series(x), K1E, true)
}
