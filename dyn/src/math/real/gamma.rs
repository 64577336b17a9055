//! The gamma function, its logarithm, and the derivatives of that.

use std::f64::consts::PI;

use super::exp::Power;
use super::log::{Split, log};
use super::trig::{parity_sign, sin_pi_near_zero};
use super::{isinf, tan};
use crate::math::fitted::{DIGAMMA_GUESS, FACTORIAL, HALF_LOG_TAU, LGAMMA, STIRLING};
use crate::math::float::{Both, Float, horner, lit, two_to};
use crate::math::lane::Real;
use crate::math::wide::Wide;
use crate::number::product;

/// Stirling's series serves from here on.
const LARGE: f64 = 8.0;

/// lgamma(`y`) - ((`y` - 1/2) log `y` - `y` + log(2 pi) / 2).
#[inline(always)]
fn stirling_rest<R: Real>(y: R) -> R {
    let inverse = lit::<R>(1.0) / y;
    inverse * (inverse * inverse).poly(STIRLING)
}

/// The gamma function. It gives the nearest number to each of the first factorials.
#[inline(always)]
pub fn gamma<R: Real>(x: R) -> R {
    let (a, one) = (x.abs().at_most(R::of(Both(50.0, 200.0))), lit::<R>(1.0));
    let small = a.under(LARGE);
    let y = R::select(small, a + LARGE, a);

    // Gamma(y) is Gamma(1 + a) times the seven numbers around y - 4, and a little for the rounding of y.
    let middle = y - 4.0;
    let nudged = (middle * (y - LARGE - a)).fma(a.ratio(DIGAMMA_GUESS), middle);
    let pairs = middle.fma(middle, lit(-9.0)) * middle.fma(middle, lit(-4.0)) * middle.fma(middle, -one);
    let product = pairs * nudged;

    let [hi, lo] = R::of(HALF_LOG_TAU);
    let rest = Wide::ordered_sum(lit(hi), stirling_rest(y) + lo).plus(-y);
    let exponent = Split::of_normal(y).half_log().times(y.fma(lit(2.0), -one)) + rest;

    // Gamma(-a) = -pi / (sin(pi a) Gamma(1 + a)).
    let negative = x.under(0.0);
    let (near_one, octaves) = Power::of_wide(exponent.times_exactly(R::select(negative, -one, one))).parts();
    let whole = x.round();
    let sine = sin_pi_near_zero(x - whole) * parity_sign(whole);
    let above = R::select(negative, R::select(small, product, one) * PI, one);
    let below = R::select(negative, R::select(small, sine, sine * a), R::select(small, product * x, one));
    let value = (near_one * above / below).scaled(octaves);

    let factorials = R::of(FACTORIAL);
    let listed = x.over(0.0) & x.under(factorials.entries() as f64 + 1.0);
    let at_whole = R::select(listed, R::entry(factorials, (x + (R::SHIFTER - 1.0)).to_bits()), value);
    let value = R::select(whole.eq(x), R::select(negative, lit(f64::NAN), at_whole), value);
    R::select(a.under(two_to(-60)), one / x, value)
}

/// The logarithm of the magnitude of the gamma function.
///
/// Below zero it is a difference of two terms, so near its roots there only the absolute error is small.
#[inline(always)]
pub fn lgamma<R: Real>(x: R) -> R {
    let (a, log_a) = (x.abs(), log(x.abs()));
    let tiny = a.under(0.5);
    let roots = (a - 1.0) * R::select(tiny, a, a - 2.0);
    let near = roots.fma(R::select(tiny, a + 1.0, a).ratio(LGAMMA), R::select(tiny, -log_a, lit(0.0)));
    let far = (a - 0.5).fma(log_a - 1.0, stirling_rest(a) + (R::of(HALF_LOG_TAU)[0] - 0.5));
    let value = R::select(a.under(LARGE), near, far);
    patch!(x.under(0.0), [value], [a, value, log_a], |[a, value, log_a]| {
        let sine = sin_pi_near_zero((a - a.round()).abs());
        let reflected = -log(sine * a / PI) - value;
        [R::select(a.is_whole(), lit(f64::INFINITY), R::select(a.under(two_to(-60)), -log_a, reflected))]
    })[0]
}

/// The Bernoulli numbers B2, B4, ...
const BERNOULLI: [f64; 8] =
    [1.0 / 6.0, -1.0 / 30.0, 1.0 / 42.0, -1.0 / 30.0, 5.0 / 66.0, -691.0 / 2730.0, 7.0 / 6.0, -3617.0 / 510.0];

/// The constants of one order of [`polygamma`].
///
/// It is a multiple of the sum of (x + j)^-(n + 1) over all j: the first terms one by one, the rest by Euler-Maclaurin.
pub(in crate::math) struct PolygammaParts {
    /// How many terms are added one by one.
    pub terms: u32,
    /// The series for the rest, in the inverse square.
    pub series: [f64; 8],
    pub factorial: f64,
    /// Reflection brings in the nth derivative of pi cot(pi x), which is this polynomial in the cotangent.
    pub cotangent: Vec<f64>,
}

/// Those of the order `n`, unless its factorial overflows.
pub(in crate::math) fn polygamma_parts<R: Real>(n: u32) -> Option<PolygammaParts> {
    if n > R::of(Both(34, 170)) {
        return None;
    }
    let (order, mut rising) = (f64::from(n), 1.0);
    let series = std::array::from_fn(|k| {
        let twice = 2.0 * k as f64 + 2.0;
        rising *= if k == 0 { 1.0 } else { order + twice - 2.0 } * (order + twice - 1.0) / (twice * (twice - 1.0));
        BERNOULLI[k] * rising
    });
    let mut cotangent = vec![0.0, PI];
    for _ in 0..n {
        let slope = |power: usize| cotangent.get(power).map_or(0.0, |c| c * power as f64);
        cotangent = (0..=cotangent.len()).map(|k| -PI * (slope(k + 1) + slope(k.wrapping_sub(1)))).collect();
    }
    let factorial = (1..=n).map(f64::from).product();
    Some(PolygammaParts { terms: R::of(Both(5, 10)) + n.min(20), series, factorial, cotangent })
}

/// The `n`th derivative of digamma, which is the derivative of [`lgamma`].
///
/// It is NaN at the negative poles, and for an order whose factorial overflows.
pub fn polygamma<R: Real>(n: u32, x: R) -> R {
    let Some(PolygammaParts { terms, series, factorial, cotangent }) = polygamma_parts::<R>(n) else {
        return lit(f64::NAN);
    };
    let (negative, one) = (x.under(0.0), lit::<R>(1.0));
    let whole_power = |base: R, n: u32| product(base, n.into(), |a, b| a * b).unwrap_or(one);
    let start = R::select(negative, one - x, x);
    let y = start + f64::from(terms);
    let inverse = one / y;
    let rest = horner(inverse * inverse, &series).fma(inverse, lit(0.5)) * inverse;
    let mut sum = if n == 0 { rest - log(y) } else { (rest + 1.0 / f64::from(n)) * whole_power(inverse, n) };
    for j in (0..terms).rev() {
        sum = sum + whole_power(one / (start + f64::from(j)), n + 1);
    }
    let sign = if n.is_multiple_of(2) { 1.0 } else { -1.0 };
    let part = x - x.round();
    let cot = R::select(part.abs().under(0.25), one / tan(part * PI), tan((lit::<R>(0.5).signed_as(part) - part) * PI));
    let value = R::select(negative, sum * -factorial - horner(cot, &cotangent), sum * (-sign * factorial));
    R::select(negative & (part.is(0.0) | isinf(x)), lit(f64::NAN), value)
}
