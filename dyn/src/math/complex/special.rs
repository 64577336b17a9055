//! The special functions that are short formulas of elementary ones.

use std::f64::consts::PI;

use super::{Cx, log, log1p, sin};
use crate::math::float::lit;
use crate::math::lane::Real;
use crate::math::real::isnan;
use crate::math::real::trig::parity_sign;

/// sin(pi `z`) / (pi `z`), and 1 at 0.
pub fn sinc<R: Real>(z: Cx<R>) -> Cx<R> {
    let whole = z.re.round();
    let sine = sin(Cx { re: z.re - whole, ..z }.times(lit(PI))).times(parity_sign(whole));
    Cx::select(z.is_zero(), Cx::from_real(lit(1.0)), sine / z.times(lit(PI)))
}

fn times_log<R: Real>(x: Cx<R>, y: Cx<R>, log: Cx<R>) -> Cx<R> {
    Cx::select(x.is_zero() & !isnan(y.re) & !isnan(y.im), Cx::from_real(lit(0.0)), x * log)
}

/// `x` log(`y`), and 0 where `x` is 0.
pub fn xlogy<R: Real>(x: Cx<R>, y: Cx<R>) -> Cx<R> {
    times_log(x, y, log(y))
}

/// `x` log(1 + `y`), and 0 where `x` is 0.
pub fn xlog1py<R: Real>(x: Cx<R>, y: Cx<R>) -> Cx<R> {
    times_log(x, y, log1p(y))
}
