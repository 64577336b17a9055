//! The two real branches of Lambert's W, which solves w e^w = x. They meet at x = -1/e, where w = -1.

use std::f64::consts::E;

use crate::math::fitted::{INVERSE_E, LAMBERT_LOWER, LAMBERT_UPPER};
use crate::math::float::{Float, horner, lit, rational};
use crate::math::lane::Real;
use crate::math::precise;
use crate::math::real::log::Split;

/// W near the branch point, as a series in the signed [`branch_distance`].
const NEAR_BRANCH: [f64; 7] = [-1.0, 1.0, -1.0 / 3.0, 11.0 / 72.0, -43.0 / 540.0, 769.0 / 17280.0, -221.0 / 8505.0];

/// sqrt(2 (e `x` + 1)). The nearest number to -1/e is just beyond it, and counts as the branch point.
fn branch_distance<D: Real>(x: D) -> D {
    let above = x + INVERSE_E[0];
    D::select(above.is(0.0), above, above + INVERSE_E[1]).sqrt() * (2.0 * E).sqrt()
}

/// W, from a `guess` that has five digits of both w and 1 + w, by one step of the fourth order.
fn refined<D: Real>(x: D, guess: D, distance: D) -> D {
    let excess = (precise::log(x.abs()) - precise::log(guess.abs())).plus(-guess).rounded();
    // The relative correction solves log(1 + r) + guess r = excess.
    let inverse = lit::<D>(1.0) / (guess + 1.0);
    let first = excess * inverse;
    let correction = (first * first * inverse).fma(inverse.fma(lit(0.5), lit(-1.0 / 3.0)).fma(first, lit(0.5)), first);
    D::select(distance.abs().under(0.006), horner(distance, &NEAR_BRANCH), guess.fma(correction, guess))
}

/// The principal branch, which is at least -1.
pub fn lambertw<D: Real>(x: D) -> D {
    let distance = branch_distance(x);
    let log = Split::of_normal(distance + 1.0).log();
    let guess = log.fma(rational(log, LAMBERT_UPPER), lit(-1.0));
    let guess = D::select(x.abs().under(0.02), x * horner(x, &[1.0, -1.0, 1.5]), guess);
    let value = D::select(x.abs().under(1e-20) | x.is(f64::INFINITY), x, refined(x, guess, distance));
    D::select(distance.eq(distance), value, lit(f64::NAN))
}

/// The lower branch, which is at most -1.
pub fn lambertwm1<D: Real>(x: D) -> D {
    let distance = branch_distance(x);
    let root = (-(precise::log(x.abs()).hi + 1.0)).sqrt();
    let value = refined(x, (-root).fma(rational(root, LAMBERT_LOWER), lit(-1.0)), -distance);
    D::select(x.under(0.0) & distance.eq(distance), value, D::select(x.is(0.0), lit(f64::NEG_INFINITY), lit(f64::NAN)))
}
