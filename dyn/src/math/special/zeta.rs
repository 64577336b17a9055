//! Riemann's and Hurwitz's zeta functions.

use std::f64::consts::FRAC_PI_2;

use super::digamma;
use super::stirling::{half_log_tau, remainder};
use crate::math::fitted::{EULER_MACLAURIN, HALF_LOG_TAU, ZETA};
use crate::math::float::{Float, lit};
use crate::math::lane::Real;
use crate::math::precise::{self, Exponential, sin_pi_over_pi};
use crate::math::real::trig::parity_sign;
use crate::math::wide::Wide;

/// From here on, Riemann's function is 1.
const FLAT: f64 = 56.0;

/// Gamma(1 + `a`) / (2 pi)^`a`, the large factor of the reflection formula.
fn growth<D: Real>(a: D) -> Exponential<D> {
    let a = a.at_most(1e4);
    let centre = Wide::sum(a, lit(1.0));
    let power = precise::log_of_wide(centre) * Wide::sum(a, lit(0.5)) - centre;
    Exponential::of((power + half_log_tau() * Wide::sum(lit(1.0), a * -2.0)).plus(remainder(centre.hi)))
}

/// Riemann's function. Its pieces have the pole taken out.
pub fn zeta<D: Real>(s: D) -> D {
    let is_reflected = s.under(-1e-20);
    let mirrored = D::select(is_reflected, lit::<D>(1.0) - s, s).at_most(FLAT);
    let poleless = ZETA.around(mirrored).at(mirrored);
    let usual = D::select(s.is(1.0), lit(f64::INFINITY), poleless.quotient(Wide::sum(mirrored, lit(-1.0))));
    patch!(is_reflected, [usual], [-s, poleless.hi], |[a, poleless]| {
        let beyond_one = D::select(a.under(FLAT - 1.0), poleless / a, lit(1.0));
        [growth(a).times(-sin_pi_over_pi((a * 0.5).into()) * beyond_one) + 0.0]
    })[0]
}

/// The sum of (`q` + k)^-`s` over k from 0 on, and its derivative by `s`, for a positive `q`.
///
/// The first terms are added one by one, and the rest by the Euler-Maclaurin formula.
fn power_sum<D: Real>(s: D, q: D) -> [D; 2] {
    const FIRST_TERMS: f64 = 9.0;
    let (zero, one) = (lit::<D>(0.0), lit::<D>(1.0));
    let s = s.at_most(1e300);
    let step = |[k, sum, slope]: [D; 3]| {
        let log = precise::log_of_wide(Wide::sum(q, k));
        let term = Exponential::of(log.times(-s)).times(one);
        [k - 1.0, sum + term, (-term).fma(log.rounded(), slope)]
    };
    let [_, sum, slope] = D::repeat([lit(FIRST_TERMS - 1.0), zero, zero], |[k, ..]| k.ge(zero), step);

    let base = Wide::sum(q, lit(FIRST_TERMS));
    // Where `s` is larger still, the rest is negligible and the series would overflow.
    let (inverse, tame) = (one / base.hi, s.min(base.hi * 100.0));
    let (mut series, mut series_slope) = (zero, zero);
    for (j, &coefficient) in EULER_MACLAURIN.iter().enumerate().rev() {
        let [first, second] = [1, 2].map(|more| (tame + (2 * j + more) as f64) * inverse);
        series_slope = (first * second).fma(series_slope, (first + second) * inverse * series);
        series = (first * second).fma(series, lit(coefficient));
    }
    let (log, distance) = (precise::log_of_wide(base), Wide::sum(s, -one));
    let (power, pole) = (Exponential::of(-(log * distance)), Wide::from(one).over(distance));
    let factor = pole.plus((tame * inverse).fma(series, lit(0.5)) * inverse);
    let factor_slope = (tame.fma(series_slope, series) * inverse).fma(inverse, -(pole.hi * pole.hi));
    [sum + power.times_wide(factor), slope + power.times((-factor.hi).fma(log.hi, factor_slope))]
}

/// Hurwitz's function, for `s` from 1 on. As in SciPy, `q` may be negative only if `s` is whole.
pub fn hurwitz_zeta<D: Real>(s: D, q: D) -> D {
    let is_pole = s.is(1.0) | (q.le(lit(0.0)) & q.is_whole());
    let is_negative = q.under(0.0);
    let [positive_terms, _] = power_sum(s, D::select(is_negative, q - q.floor(), q));
    let [value] = patch!(is_negative & !is_pole, [positive_terms], [s, q, positive_terms], |[s, q, positive_terms]| {
        // The negative terms, in size, are those from the one nearest to 0 on, less those beyond `q`.
        let [[all, _], [beyond, _]] = [q.ceil() - q, lit::<D>(1.0) - q].map(|start| power_sum(s, start));
        let sign = D::select(s.is_whole(), parity_sign(s), lit(f64::NAN));
        [sign.fma(all, positive_terms) - sign * beyond]
    });
    let value = D::select(is_pole, lit(f64::INFINITY), D::select(q.is(f64::INFINITY), lit(0.0), value));
    D::select(s.ge(lit(1.0)) & q.eq(q), value, lit(f64::NAN))
}

/// The derivative of [`hurwitz_zeta`] by `s`, for a positive `q`.
pub fn hurwitz_zeta_slope<D: Real>(s: D, q: D) -> D {
    D::select(s.over(1.0) & q.over(0.0), power_sum(s, q)[1], lit(f64::NAN))
}

/// The derivative of [`zeta`].
pub fn zeta_slope<D: Real>(s: D) -> D {
    let (is_reflected, one) = (s.under(-0.5), lit::<D>(1.0));
    let [value, slope] = power_sum(D::select(is_reflected, one - s, s), one);
    patch!(is_reflected, [slope], [-s, value, slope], |[a, value, slope]| {
        let [sin, cos] = [0.0, 0.5].map(|ahead| sin_pi_over_pi(Wide::sum(a * 0.5, lit(ahead))));
        let of_rest = (digamma(a + 1.0) - (2.0 * D::of(HALF_LOG_TAU)[0])).fma(value, slope);
        [growth(a).times(sin.fma(of_rest, cos * FRAC_PI_2 * value))]
    })[0]
}
