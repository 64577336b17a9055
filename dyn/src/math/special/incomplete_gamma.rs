//! The regularised incomplete gamma functions: the two tails of the gamma distribution.
//!
//! A power series gives the lower tail and Legendre's continued fraction the upper. Both are summed from their far
//! ends, which damps rounding errors. Near the middle of a large distribution they are slow, and Temme's expansion serves.

use std::f64::consts::E;

use super::digamma;
use super::stirling::{Offset, PoissonTerm};
use super::temme::Point;
use crate::math::fitted::TEMME;
use crate::math::float::{Float, lit, two_to};
use crate::math::lane::Real;
use crate::math::real::{expm1, isinf, log};

/// How each lane finds its tail.
struct Method<D: Real> {
    is_upper: D::Bool,
    is_middle: D::Bool,
    /// The terms that the series needs, and those that the fraction does. At least one is 0, and neither passes 130.
    series_terms: D,
    fraction_terms: D,
}

impl<D: Real> Method<D> {
    /// The fraction is used only from `least` on, which is 1 or 2. It takes twice as long from 1.
    fn of(a: D, x: D, least: f64) -> Self {
        let is_upper = x.gt(a) & x.ge(lit(least));
        let is_middle = a.ge(lit(16.0)) & x.gt(a * 0.3) & x.lt(a * 2.35);
        let terms = |is_used: D::Bool, count: D| D::select(is_used & !is_middle, count.ceil(), lit(0.0));
        let series_terms = terms(!is_upper, x.sqrt().fma(lit(10.0), lit(12.0)).at_most(52.0));
        let fraction_terms = terms(is_upper, (lit::<D>(105.0) / x + 8.0).at_least(24.0));
        Method { is_upper, is_middle, series_terms, fraction_terms }
    }
}

/// The power of two that brings `size`, plus the number of any term, to about 1.
fn scale_for<D: Real>(size: D) -> D {
    (size.at_most(two_to(1022)) + 64.0).inverse_octave()
}

/// The sum of x^n / ((a + 1) ... (a + n)).
///
/// It is kept as a numerator and a denominator, which spares divisions. A power of two keeps both in range.
fn series<D: Real>(a: D, x: D, terms: D) -> D {
    let scale = scale_for(a);
    let (a, x) = (a * scale, x * scale);
    let step = |[n, above, below]: [D; 3]| {
        let below = below * n.fma(scale, a);
        [n - 1.0, above.fma(x, below), below]
    };
    let [_, above, below] = D::repeat([terms, lit(1.0), lit(1.0)], |[n, ..]| n.over(0.0), step);
    above / below
}

/// a / (x - a + 1 - 1 (1 - a) / (x - a + 3 - 2 (2 - a) / ...)), likewise.
fn fraction<D: Real>(a: D, x: D, terms: D) -> D {
    let scale = scale_for(x);
    let (a, start) = (a * scale, (x - a - 1.0) * scale);
    let step = |[n, below, above]: [D; 3]| [n - scale, n.fma(lit(2.0), start).fma(below, n * (a - n) * above), below];
    let [_, below, above] = D::repeat([terms * scale, lit(1.0), lit(0.0)], |[n, ..]| n.over(0.0), step);
    above / below * a
}

fn middle<D: Real>(a: D, x: D) -> Point<D> {
    Point { size: a, log_height: Offset::of(x, a.into()).log_height(0.0), is_upper: x.gt(a) }
}

/// The tail that `method` finds.
fn tail<D: Real>(a: D, x: D, method: &Method<D>) -> D {
    let factor = D::select(method.is_upper, fraction(a, x, method.fraction_terms), series(a, x, method.series_terms));
    let usual = PoissonTerm::of(a, x).times(factor);
    patch!(method.is_middle, [usual], [a, x], |[a, x]| {
        let f: [D; TEMME.len()] = std::array::from_fn(|power| lit(TEMME[power]));
        [middle(a, x).tail(&f)]
    })[0]
}

/// `usual`, or at the ends of the domain `none` or `all`, as none or all of the distribution is below `x`.
fn or_ends<D: Real>(a: D, x: D, usual: D, [none, all]: [f64; 2]) -> D {
    let (has_none, has_all) = (x.is(0.0) | isinf(a), a.is(0.0) | isinf(x));
    let value = D::select(has_none, lit(none), D::select(has_all, lit(all), usual));
    D::select(a.ge(lit(0.0)) & x.ge(lit(0.0)) & !(has_none & has_all), value, lit(f64::NAN))
}

/// The lower tail, P(`a`, `x`).
pub fn gammainc<D: Real>(a: D, x: D) -> D {
    let method = Method::of(a, x, 2.0);
    let tail = tail(a, x, &method);
    or_ends(a, x, D::select(method.is_upper, lit::<D>(1.0) - tail, tail.at_most(1.0)), [0.0, 1.0])
}

/// The upper tail, Q(`a`, `x`).
pub fn gammaincc<D: Real>(a: D, x: D) -> D {
    // Here the lower tail is too near 1 to be subtracted. The upper one is that from 1, and the part from `x` to 1.
    let is_slight = a.under(1.0) & x.under(1.0) & (a * log(x)).over(-0.7);
    let start = D::select(is_slight, lit(1.0), x);
    let method = Method::of(a, start, 1.0);
    let tail = tail(a, start, &method);
    let usual = D::select(method.is_upper, tail, lit::<D>(1.0) - tail);
    let term = PoissonTerm::of(a, start).times(lit(E));
    let [value] =
        patch!(is_slight, [usual], [a, x, tail, term], |[a, x, tail, term]| [term.fma(up_to_one(a, x), tail)]);
    or_ends(a, x, value, [1.0, 0.0])
}

/// `a` times the integral of t^(a - 1) e^-t from `x` to 1, term by term.
fn up_to_one<D: Real>(a: D, x: D) -> D {
    // Each gap is 1 - x^(a + n).
    let first = -expm1(a * log(x));
    let (mut gap, mut factor, mut terms) = (first, 1.0, [first; 18]);
    for (n, term) in (1..).map(f64::from).zip(&mut terms) {
        (gap, factor) = (x.fma(gap, lit::<D>(1.0) - x), factor / -n);
        *term = gap * factor / (a + n);
    }
    a.fma(terms.into_iter().rfold(lit(0.0), |sum, term| sum + term), first)
}

/// The derivative of [`gammainc`] by `x`.
pub fn gamma_density<D: Real>(a: D, x: D) -> D {
    let usual = PoissonTerm::of(a, x).divided_by(x).times(a);
    let at_zero = D::select(a.under(1.0), lit(f64::INFINITY), D::select(a.is(1.0), a, lit(0.0)));
    D::select(x.is(0.0) & a.over(0.0), at_zero, or_ends(a, x, usual, [0.0; 2]))
}

/// The derivative of [`gammainc`] by `a`. Each method is differentiated term by term.
pub fn gammainc_slope<D: Real>(a: D, x: D) -> D {
    let (method, one, going) = (Method::of(a, x, 1.0), lit::<D>(1.0), |[n, ..]: [D; 3]| n.over(0.0));
    let log_slope = log(x) - digamma(a + 1.0);
    let [_, sum, sum_slope] = D::repeat([method.series_terms, one, lit(0.0)], going, |[n, sum, slope]| {
        let inverse = one / (a + n);
        [n - 1.0, (x * inverse).fma(sum, one), x * inverse * (-sum).fma(inverse, slope)]
    });
    // The state is the inverse of the rest of the fraction, and the slope of the rest.
    let [_, inverse, slope] = D::repeat([method.fraction_terms, lit(0.0), lit(0.0)], going, |[n, inverse, slope]| {
        let part = (n - a) * inverse * n;
        [n - 1.0, one / (n.fma(lit(2.0), x - a - 1.0) - part), part.fma(slope * inverse, n.fma(inverse, -one))]
    });
    let upper = -inverse * a.fma((-slope).fma(inverse, log_slope), one);
    let usual = D::select(method.is_upper, upper, sum.fma(log_slope, sum_slope));
    let [factor] = patch!(method.is_middle, [usual], [a, x], |[a, x]| {
        // The integrand gains the factor log(x) - digamma(a), and f log(x / a) is z - z^2 f / 2.
        let gap = log(a) - digamma(a);
        let f: [D; TEMME.len()] = std::array::from_fn(|power| {
            let fixed = if power < 2 { power as f64 } else { -0.5 * TEMME[power - 2] };
            gap.fma(lit(TEMME[power]), lit(fixed))
        });
        [-middle(a, x).by_parts(&f).0]
    });
    let value = PoissonTerm::of(a, x).times(factor);
    D::select(a.is(0.0) & x.over(0.0) & !isinf(x), value, or_ends(a, x, value, [0.0; 2]))
}
