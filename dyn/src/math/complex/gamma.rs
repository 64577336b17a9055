//! The gamma function, and the derivatives of its logarithm.

use std::f64::consts::PI;

use super::{Cx, cot, log, recip};
use crate::math::fitted::STIRLING_SERIES;
use crate::math::float::{Float, lit, two_to};
use crate::math::lane::Real;
use crate::math::precise::{self, Exponential};
use crate::math::real::gamma::{PolygammaParts, polygamma_parts};
use crate::math::real::trig::{Angle, cos_pi_near_zero, parity_sign, sin_pi_near_zero};
use crate::math::real::{atan, expm1, isfinite};
use crate::math::special::stirling::half_log_tau;
use crate::math::wide::Wide;

/// Stirling's series serves from this size on.
const LARGE: f64 = 8.0;

/// The logarithm of Gamma(`x` + i `y`), where neither is negative and the size is at least [`LARGE`].
fn stirling<D: Real>(x: Wide<D>, y: D) -> Cx<Wide<D>> {
    let norm = x * x + Wide::product(y, y);
    let log_size = precise::log_of_wide(norm).times_exactly(lit(0.5));
    // Measured from the nearer axis, the angle costs no more ULP than the smaller part is large.
    let (is_steep, y_wide) = (y.gt(x.hi), Wide::from(y));
    let from_axis = Wide::from(atan(Wide::select(is_steep, x, y_wide).quotient(Wide::select(is_steep, y_wide, x))));
    let angle = Wide::select(is_steep, Wide::half_turns(lit(0.5)) - from_axis, from_axis);

    let inverse = Cx { re: x.hi / norm.hi, im: -y / norm.hi };
    let rest = inverse * (inverse * inverse).polynomial(STIRLING_SERIES);
    let power = x.plus(lit(-0.5));
    let re = (power * log_size - angle.times(y) - x + half_log_tau()).plus(rest.re);
    Cx { re, im: (power * angle + log_size.times(y)).plus(-y).plus(rest.im) }
}

/// The gamma function. It is NaN at the poles and, unless it underflows, where both parts are beyond 2^20.
pub fn gamma<R: Real>(z: Cx<R>) -> Cx<R> {
    z.in_double(gamma_of_double)
}

fn gamma_of_double<D: Real>(z: Cx<D>) -> Cx<D> {
    let (w, one) = (Cx { re: z.re.abs().at_most(1e150), im: z.im.abs().at_most(1e150) }, Cx::from_real(lit::<D>(1.0)));
    let is_small = w.re.fma(w.re, w.im * w.im).under(LARGE * LARGE);
    let log = stirling(Wide::sum(w.re, D::select(is_small, lit(LARGE), lit(0.0))), w.im);

    // Gamma(w + 8) is Gamma(1 + w) times the seven numbers around w + 4.
    let middle = Cx { re: w.re + 4.0, ..w };
    let pair =
        |gap: f64| Cx { re: (w.re + (4.0 - gap)).fma(w.re + (4.0 + gap), -(w.im * w.im)), im: middle.re * w.im * 2.0 };
    let product = middle.fused_product(pair(1.0)).fused_product(pair(2.0).fused_product(pair(3.0)));

    // Gamma(z) = pi / (sin(pi z) Gamma(1 - z)). The sine is `wave` times e^(pi Im w) / 2.
    let (is_negative, whole) = (z.re.under(0.0), z.re.round());
    let (part, fade) = (z.re - whole, expm1(w.im * (-2.0 * PI)));
    let wave = Cx { re: sin_pi_near_zero(part) * (fade + 2.0), im: cos_pi_near_zero(part) * -fade };
    let wave = wave.times(parity_sign(whole));
    let above = Cx::select(is_negative, Cx::select(is_small, product.conj(), one).times(lit(2.0 * PI)), one);
    let last = Cx::select(is_negative, wave, Cx::select(is_small, product, one));
    let below = last.fused_product(Cx::select(is_negative ^ is_small, Cx::select(is_negative, w.conj(), w), one));
    let exponent = Wide::select(is_negative, -(log.re + Wide::half_turns(w.im)), log.re);

    let is_known = log.im.hi.abs().under(two_to(45)) & w.re.min(w.im).under(two_to(20));
    let is_known = is_known & (w.re.under(1e150) | w.im.is(0.0));
    let (im, re) = Angle::of_wide(Wide::select(is_known, log.im, lit::<D>(0.0).into())).sin_cos();
    let (turned, size) = (Cx { re, im }.fused_product(above) / below, Exponential::of(exponent));
    let value = Cx { re: size.times(turned.re), im: size.times(turned.im).flipped(z.im.to_bits()) };
    let is_pole = z.re.le(lit(0.0)) & part.is(0.0) & z.im.is(0.0);
    let is_defined = (is_known | exponent.hi.under(-800.0)) & isfinite(z.re) & !is_pole;
    Cx::select(is_defined, value, Cx::undefined())
}

/// The `n`th derivative of digamma, by the method of the real one.
pub fn polygamma<R: Real>(n: u32, z: Cx<R>) -> Cx<R> {
    let Some(PolygammaParts { terms, series, factorial, cotangent }) = polygamma_parts::<R>(n) else {
        return Cx::undefined();
    };
    let plus = |z: Cx<R>, addend: f64| Cx { re: z.re + addend, ..z };
    let power = |base: Cx<R>, n: u32| crate::number::product(base, n.into(), Cx::fused_product).unwrap_or(base);
    let is_negative = z.re.under(0.0);
    let start = Cx::select(is_negative, plus(-z, 1.0), z);
    let far = plus(start, terms.into());
    let inverse = recip(far);
    let rest = plus((inverse * inverse).polynomial(&series) * inverse, 0.5) * inverse;
    let rest = if n == 0 { rest - log(far) } else { plus(rest, 1.0 / f64::from(n)) * power(inverse, n) };
    let sum = (0..terms).rev().fold(rest, |sum, j| sum + power(recip(plus(start, j.into())), n + 1));
    let reflection = cot(Cx { re: z.re - z.re.round(), ..z }.times(lit(PI))).polynomial(&cotangent);
    let sign = if n.is_multiple_of(2) { 1.0 } else { -1.0 };
    Cx::select(is_negative, sum.times(lit(-factorial)) - reflection, sum.times(lit(-sign * factorial)))
}
