//! The beta function and the binomial coefficient.
//!
//! Both are made of Gamma(1 + p + q) / (Gamma(1 + p) Gamma(1 + q)). Reflecting each negative one of p, q and p + q
//! leaves sines, and a ratio of the same form in the two that are the smallest in size, or its inverse.

use super::stirling::log_binomial;
use crate::math::float::{Float, lit};
use crate::math::lane::Real;
use crate::math::precise::{self, Exponential, sin_pi_over_pi};
use crate::math::real::log::or_special_log;
use crate::math::real::trig::parity_sign;
use crate::math::real::{isinf, isnan};
use crate::math::wide::Wide;

/// The logarithm of that ratio without its sines.
fn log_ratio<D: Real>(p: Wide<D>, q: Wide<D>, sum: Wide<D>) -> Wide<D> {
    let sorted = |a: Wide<D>, b: Wide<D>| (Wide::select(a.hi.lt(b.hi), a, b), Wide::select(a.hi.lt(b.hi), b, a));
    let are_opposed = p.hi.under(0.0) ^ q.hi.under(0.0);
    let (smaller, larger) = sorted(p.abs(), q.abs());
    let (smaller, larger) = sorted(smaller, Wide::select(are_opposed, sum.abs(), larger));
    log_binomial(smaller, larger).times_exactly(D::select(are_opposed ^ sum.hi.under(0.0), lit(-1.0), lit(1.0)))
}

/// `x`, times sinc(`x`) if it is negative.
fn reflected<D: Real>(x: Wide<D>) -> D {
    D::select(x.hi.under(0.0), sin_pi_over_pi(x), x.hi)
}

/// The beta function as e^`exponent` `above` / `below`.
struct Beta<D> {
    exponent: Wide<D>,
    above: Wide<D>,
    below: D,
}

impl<D: Real> Beta<D> {
    fn of(a: D, b: D) -> Self {
        let (low, high, one) = (a.min(b), a.max(b), lit(1.0));
        let above = Wide::ordered_sum(one, low / high);
        let [hi, lo, below] = patch!(low.le(lit(0.0)), [above.hi, above.lo, low], [low, high], |[low, high]| {
            let sum = Wide::sum(low, high);
            let is_pole = |x: D| x.le(lit(0.0)) & x.is_whole();
            // A pole of Gamma(a + b) makes up for one of Gamma(a).
            let is_limit = is_pole(low) & high.over(0.0) & is_pole(sum.hi) & sum.lo.is(0.0);
            let is_infinite = is_pole(low) | is_pole(high);
            let above = D::select(is_infinite, lit(1.0), reflected(sum) / reflected(high.into()));
            let below = D::select(is_infinite, lit(0.0), reflected(low.into()));
            [D::select(is_limit, parity_sign(high), above), lit(0.0), D::select(is_limit, high, below)]
        });
        Beta { exponent: -log_ratio(a.into(), b.into(), Wide::sum(a, b)), above: Wide { hi, lo }, below }
    }
}

/// Gamma(`a`) Gamma(`b`) / Gamma(`a` + `b`).
pub fn beta<D: Real>(a: D, b: D) -> D {
    let Beta { exponent, above, below } = Beta::of(a, b);
    let factor = above.divided_by(below);
    let value = Exponential::of(exponent).times_wide(factor);
    D::select(isinf(a + b) & a.min(b).over(0.0), lit(0.0), D::select(isinf(factor.hi), factor.hi, value))
}

/// The logarithm of the magnitude of [`beta`]. Where that is near 1, only the absolute error is small.
pub fn betaln<D: Real>(a: D, b: D) -> D {
    let Beta { exponent, above, below } = Beta::of(a, b);
    let value = (exponent + precise::log_of_wide(above.abs()) - precise::log(below.abs())).rounded();
    let value = -or_special_log(below.abs(), -or_special_log(above.hi.abs(), value));
    let value = D::select(isinf(a.max(b)) & a.min(b).over(0.0), lit(f64::NEG_INFINITY), value);
    D::select(a.min(b).abs().is(1.0) & a.max(b).is(1.0), lit(0.0), value)
}

/// The most factors that [`binom`] multiplies. Their factorial is exact.
const MOST_FACTORS: f64 = 20.0;

/// The binomial coefficient, for any real `n` and `k`. As in SciPy, it is NaN where `n` is a negative whole number.
pub fn binom<D: Real>(n: D, k: D) -> D {
    let (rest, one) = (Wide::sum(n, -k), lit::<D>(1.0));
    let is_negative_whole = |x: Wide<D>| x.hi.under(0.0) & x.hi.is_whole() & x.lo.is_whole();
    let vanishes = is_negative_whole(k.into()) | is_negative_whole(rest);
    let is_undefined = is_negative_whole(n.into()) | isnan(n) | isnan(k);

    let count = D::select(n.is_whole(), k.min(rest.hi), k);
    let is_short = k.is_whole() & count.ge(lit(0.0)) & count.le(lit(MOST_FACTORS)) & (n.abs().under(1e15) | k.is(0.0));
    let [_, hi, lo, factorial] = D::repeat(
        [D::select(is_short, count, lit(0.0)), one, lit(0.0), one],
        |[i, ..]| i.over(0.0),
        |[i, hi, lo, factorial]| {
            let product = Wide { hi, lo } * Wide::sum(n, one - i);
            [i - 1.0, product.hi, product.lo, factorial * i]
        },
    );
    let usual = Wide { hi, lo }.divided_by(factorial).rounded();
    let [value] = patch!(!(is_short | vanishes | is_undefined), [usual], [n, k], |[n, k]| [binom_by_stirling(n, k)]);
    D::select(is_undefined, lit(f64::NAN), D::select(vanishes, lit(0.0), value))
}

fn binom_by_stirling<D: Real>(n: D, k: D) -> D {
    let rest = Wide::sum(n, -k);
    let [sines] = patch!(k.min(rest.hi).under(0.0), [lit(1.0)], [n, k], |[n, k]| {
        let sinc = |x: Wide<D>| D::select(x.hi.under(0.0), sin_pi_over_pi(x) / x.hi, lit(1.0));
        [sinc(k.into()) / sinc(n.into()) * sinc(Wide::sum(n, -k))]
    });
    let value = Exponential::of(log_ratio(k.into(), rest, n.into())).times(sines);
    let value = D::select(n.is_whole() & k.is_whole(), value.round(), value);
    D::select(k.is(1.0) | (n.is(f64::INFINITY) & k.over(0.0) & !isinf(k)), n, value)
}
