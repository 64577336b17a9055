//! The complete elliptic integrals, of the parameter m.

use super::Pieces;
use crate::math::fitted::{ELLIPE, ELLIPE_LOG, ELLIPK, ELLIPK_LOG};
use crate::math::float::{Float, horner, lit};
use crate::math::lane::Real;
use crate::math::real::log;
use crate::math::wide::Wide;

/// An integral at `m` or, where that is negative, at m / (m - 1), which is between 0 and 1.
///
/// In t = 1 - m it is a smooth function less log(t) times a power series, of which the first terms are enough.
fn integral<D: Real>(m: D, smooth: &'static Pieces, series: &[f64]) -> Wide<D> {
    let rest = lit::<D>(1.0) - m;
    let t = D::select(m.under(0.0), lit::<D>(1.0) / rest, rest);
    let Wide { hi, lo } = smooth.around(t).at(t);
    Wide::sum(hi, (-log(t)).fma(horner(t, series), lo))
}

/// What an integral at a negative `m` is scaled by: the square root of 1 - `m`. Elsewhere it is 1.
fn stretch<D: Real>(m: D) -> Wide<D> {
    Wide::sum(lit(1.0), -m.min(lit(0.0))).sqrt()
}

/// The integral of the first kind.
pub fn ellipk<D: Real>(m: D) -> D {
    let value = integral(m, ELLIPK, ELLIPK_LOG).quotient(stretch(m));
    D::select(m.is(1.0), lit(f64::INFINITY), D::select(m.is(f64::NEG_INFINITY), lit(0.0), value))
}

/// The integral of the second kind.
pub fn ellipe<D: Real>(m: D) -> D {
    let value = (integral(m, ELLIPE, ELLIPE_LOG) * stretch(m)).rounded();
    D::select(m.is(1.0) | m.is(f64::NEG_INFINITY), m.abs(), value)
}
