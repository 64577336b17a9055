//! The exponential, sine and cosine integrals.
//!
//! The first pieces of each hold what is left of it without its logarithm. The others hold factors of exponentials or
//! waves, and the last holds their products with powers of x.

use std::f64::consts::FRAC_PI_2;

use crate::math::fitted::{COSINT, COSINT_INVERSE_ROOT, EXPI, EXPI_INVERSE_ROOT, EXPI_NEGATIVE, HALF_PI, SININT};
use crate::math::float::{Float, lit};
use crate::math::lane::{Mask, Real};
use crate::math::precise::{self, Exponential};
use crate::math::real::log::or_special_log;
use crate::math::real::{isinf, sin_cos};
use crate::math::wide::Wide;

/// Where the exponential integrals' pieces stop having a logarithm.
const EXPONENTIAL_FROM: f64 = 0.75;
/// The same for the sine and cosine integrals.
const WAVES_FROM: f64 = 2.0;

/// `rest` + log(`x` `scale`). With the inverse of a function's root as the scale, both terms vanish at that root.
fn plus_log<D: Real>(rest: Wide<D>, x: D, scale: [f64; 2]) -> D {
    // A subnormal product would lose digits.
    const LIFT: f64 = 1e100;
    const LOG_LIFT: f64 = 230.258_509_299_404_58;
    let is_tiny = x.under(1.0 / LIFT);
    let log = precise::log_of_wide(Wide::lit(scale).times(D::select(is_tiny, x * LIFT, x)));
    or_special_log(x, (log + rest).plus(D::select(is_tiny, lit(-LOG_LIFT), lit(0.0))).rounded())
}

/// Ei(`x`), given which lanes are taken to be negative.
fn exponential_integral<D: Real>(x: D, is_negative: D::Bool) -> D {
    let a = x.abs().at_most(1e4);
    let piece = EXPI.around(a);
    let divisor = D::select(piece.is_last(), a, lit(1.0));
    let variable = D::select(piece.is_last(), lit::<D>(1.0) / divisor, a);
    let fitted = Wide::select(is_negative, EXPI_NEGATIVE.around(a).at(variable), piece.at(variable));
    let far = Exponential::of(x.into()).times_wide(fitted.divided_by(divisor));
    D::select(piece.is_before(EXPONENTIAL_FROM), plus_log(fitted, a, EXPI_INVERSE_ROOT), far)
}

/// The exponential integral Ei.
pub fn expi<D: Real>(x: D) -> D {
    exponential_integral(x, x.under(0.0))
}

/// The exponential integral E1.
pub fn exp1<D: Real>(x: D) -> D {
    D::select(x.under(0.0), lit(f64::NAN), -exponential_integral(-x, Mask::lit(true)))
}

/// The sine integral, and the cosine integral of the magnitude of `x`.
pub fn sici<D: Real>(x: D) -> [D; 2] {
    let a = x.abs();
    let piece = SININT.around(a);
    let divisor = D::select(piece.is_last(), a, lit(1.0));
    let inverse = lit::<D>(1.0) / divisor;
    let variable = D::select(piece.is_last(), inverse * inverse, a);
    let (first, second) = (piece.at(variable), COSINT.around(a).at(variable));

    let (sin, cos) = sin_cos(a);
    let lesser = second.hi * inverse;
    let si = (-inverse).fma(first.hi.fma(cos, lesser * sin), lit(D::of(HALF_PI)[1])) + FRAC_PI_2;
    let ci = first.hi.fma(sin, first.lo.fma(sin, -(lesser * cos))) / divisor;
    let is_near = piece.is_before(WAVES_FROM);
    let si = D::select(is_near, first.hi, D::select(isinf(x), lit(FRAC_PI_2), si));
    let ci = D::select(is_near, plus_log(second, a, COSINT_INVERSE_ROOT), ci);
    [si.signed_as(x), D::select(x.is(f64::INFINITY), lit(0.0), ci)]
}

/// The sine integral.
pub fn sinint<D: Real>(x: D) -> D {
    sici(x)[0]
}

/// The cosine integral of the magnitude of `x`.
pub fn cosint<D: Real>(x: D) -> D {
    sici(x)[1]
}
