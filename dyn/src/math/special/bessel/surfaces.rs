//! Moderate arguments. Fitted polynomials give the functions at an order between -1/2 and 1/2, and the recurrence goes
//! up from there.

use super::recurrence::{Corrections, Pair, UP};
use crate::math::fitted::{HANKEL_P, HANKEL_Q, HANKEL_S, K_SLOPE, K_VALUE, ROOT_HALF_PI, ROOT_TWO_OVER_PI};
use crate::math::float::{lit, surface};
use crate::math::lane::Real;
use crate::math::precise::Exponential;
use crate::math::real::Angle;
use crate::math::wide::Wide;

/// The arguments for which the polynomials hold.
pub const ORDINARY: (f64, f64) = (2.0, 32.0);
pub const MODIFIED: (f64, f64) = (1.0, 28.0);

/// The variable that stands for `x`: 1 / (`x` + `low`), less the middle of its range.
fn variable<D: Real>(x: D, (low, high): (f64, f64)) -> D {
    lit::<D>(1.0) / (x + low) - (0.25 / low + 0.5 / (high + low))
}

/// `first` J + `second` Y. If `first` is not zero, the order must not exceed `x`.
pub fn ordinary<D: Real>(order: D, x: D, first: D, second: D) -> D {
    let (steps, t) = (order.round(), variable(x, ORDINARY));
    let offset = order - steps;
    let square = offset * offset;
    let (p, q, s) = (surface(square, t, HANKEL_P), surface(square, t, HANKEL_Q), surface(square, t, HANKEL_S));
    // The Wronskian says that (1 + p) (1 + r) + q s = 1.
    let corrections = Corrections { p, q, r: -q.fma(s, p) / (p + 1.0), s };
    let phase = Angle::of_wide((Wide::half_turns(offset * -0.5) + Wide::half_turns(lit(-0.25))).plus(x));
    let (value, slope) = corrections.combined(phase.sin_cos(), first, second);
    let value = Pair::from_slope(offset.into(), UP, x, value, slope).after::<false>(steps);
    Wide::lit(ROOT_TWO_OVER_PI).times(value).quotient(Wide::from(x).sqrt())
}

/// `weight` times K.
pub fn modified<D: Real>(order: D, x: D, weight: D) -> D {
    let (steps, t) = (order.round(), variable(x, MODIFIED));
    let offset = order - steps;
    let (value, slope) = (surface(offset * offset, t, K_VALUE) + 1.0, -surface(offset * offset, t, K_SLOPE) - 1.0);
    let value = Pair::from_slope(offset.into(), UP, x, value, slope).after::<true>(steps);
    Exponential::of((-x).into()).times_wide(Wide::lit(ROOT_HALF_PI).times(value * weight).over(Wide::from(x).sqrt()))
}
