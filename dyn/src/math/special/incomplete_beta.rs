//! The regularised incomplete beta function: the lower tail of the beta distribution.
//!
//! The continued fraction of DiDonato and Morris gives it up to about the mean, and beyond that gives the other tail.
//! Near the middle of a large distribution it is slow, and Temme's expansion serves.

use std::f64::consts::TAU;

use super::stirling::{Offset, remainder};
use super::temme::Point;
use crate::math::float::{Float, lit, two_to};
use crate::math::lane::Real;
use crate::math::precise::{self, Exponential};
use crate::math::real::{exp, expm1, isinf, log, log1p};
use crate::math::wide::Wide;

/// No lane's fraction takes half as many terms as this.
const MOST_TERMS: f64 = 300.0;

/// The parameters, and a point `x` with its distance `y` from 1.
#[derive(Clone, Copy)]
struct Place<D> {
    a: D,
    b: D,
    x: Wide<D>,
    y: Wide<D>,
}

impl<D: Real> Place<D> {
    fn of(a: D, b: D, x: D) -> Self {
        Place { a, b, x: x.into(), y: Wide::ordered_sum(lit(1.0), -x) }
    }

    /// (a + b) times how far `x` is below the mean.
    fn shortfall(self) -> Wide<D> {
        (self.y.times(self.a) - self.x.times(self.b)).normalised()
    }

    /// The logarithm of x^a y^b over its value where x / y is (a + `shift`) / (b + `shift`).
    fn log_height(self, shift: f64) -> Wide<D> {
        let [first, second] = [self.a, self.b].map(|parameter| Wide::sum(parameter, lit(shift)));
        let excess = ((self.x - self.y).times_exactly(lit(shift)) - self.shortfall()).normalised();
        let height =
            |centre, excess, part| Offset { centre, excess, factors: [part, first + second] }.log_height(shift);
        height(first, excess, self.x) + height(second, -excess, self.y)
    }

    /// x^a y^b / (a B(a, b)), as an exponent and a factor.
    fn leading_term(self) -> (Wide<D>, D) {
        let (a, b, one) = (self.a, self.b, lit::<D>(1.0));
        let remainders = remainder(a + b + 2.0) - remainder(a + 1.0) - remainder(b + 1.0);
        let root = ((one / (a + 1.0) + one / (b + 1.0)) / TAU).sqrt() * (b / (a + b));
        (self.log_height(1.0).plus(remainders), root.fma(one / (a + b + 1.0), root))
    }

    /// What the leading term is to be divided by, summed by Steed's method in the lanes where it `is_needed`.
    fn fraction(self, is_needed: D::Bool) -> D {
        let (a, b, x, one) = (self.a, self.b, self.x.hi, lit::<D>(1.0));
        let start = self.shortfall().plus(one).rounded();
        // Partial numerator number m without its factor a + m - 1, its denominator, and the next step's `inverse`.
        let terms = |m: D, inverse: D| {
            let (shared, next) = ((b - m) * x * inverse * m, one / m.fma(lit(2.0), a + 1.0));
            let numerator = (a + b + (m - 1.0)) * x * inverse * shared;
            (numerator, ((a + m) * next).fma(m.fma(self.y.hi + 1.0, start), m + shared), next)
        };
        let inverse = one / (a + 1.0);
        let (numerator, denominator, next) = terms(one, inverse);
        let change = D::select(is_needed, numerator / denominator, lit(0.0));
        let sum = Wide::sum(start / (a + 1.0), change);
        let is_open = |change: D, sum: D| change.abs().gt(sum.abs() * two_to(-57));
        let [_, _, _, change, hi, lo] = D::repeat(
            [lit(2.0), next, one / denominator, change, sum.hi, sum.lo],
            |[m, _, _, change, sum, _]| is_open(change, sum) & m.under(MOST_TERMS),
            |[m, inverse, ratio, change, hi, lo]| {
                let (numerator, denominator, next) = terms(m, inverse);
                let part = numerator * (a + (m - 1.0)) * ratio;
                let ratio = one / (denominator + part);
                let change = -(part * change) * ratio;
                let sum = Wide::ordered_sum(hi, change);
                [m + 1.0, next, ratio, change, sum.hi, sum.lo + lo]
            },
        );
        D::select(is_open(change, hi), lit(f64::NAN), hi + lo)
    }
}

/// The integral of the density from `y` to `edge`, both measured from 1, over the leading term at `edge`. It is
/// summed term by term, for an `edge` of at most 1/2 and 1/`a`.
fn beyond_edge<D: Real>(a: D, b: D, y: D, edge: D) -> D {
    // Each gap is 1 - (y / edge)^(b + n).
    let ratio = y / edge;
    let first = -expm1(b * log(ratio));
    let going = |[n, factor, ..]: [D; 4]| factor.abs().over(two_to(-57)) & n.under(64.0);
    let [.., sum] = D::repeat([lit(1.0), lit(1.0), first, lit(0.0)], going, |[n, factor, gap, sum]| {
        let (factor, gap) = (factor * ((n - a) * edge / n), ratio.fma(gap, lit::<D>(1.0) - ratio));
        [n + 1.0, factor, gap, factor.fma(gap / (b + n), sum)]
    });
    (first / b + sum) * a * exp(-a * log1p(-edge))
}

/// The function within four standard deviations of the mean, where both parameters are at least 256.
fn middle<D: Real>(a: D, b: D, x: D) -> D {
    // With x = p + p q u, Temme's f is z / u, and solves f - z f' = f^3 + (q - p) z f^2 - p q z^2 f.
    let (place, p, q) = (Place::of(a, b, x), a / (a + b), b / (a + b));
    let (mut f, mut square) = ([lit::<D>(1.0); 16], [lit::<D>(1.0); 16]);
    for n in 1..f.len() {
        let inner_terms = |other: &[D]| (1..n).fold(lit(0.0), |sum, j| f[j].fma(other[n - j], sum));
        let of_square = inner_terms(&f);
        let known = (q - p).fma(square[n - 1], of_square + inner_terms(&square));
        f[n] = if n < 2 { known } else { (-p * q).fma(f[n - 2], known) } * (-1.0 / (n + 2) as f64);
        square[n] = f[n].fma(lit(2.0), of_square);
    }
    let is_upper = place.shortfall().hi.under(0.0);
    let tail = Point { size: a * q, log_height: place.log_height(0.0), is_upper }.tail(&f);
    D::select(is_upper, lit::<D>(1.0) - tail, tail)
}

/// `usual`, or at the ends of the domain `none` or `all`, as none or all of the distribution is below `x`.
fn or_ends<D: Real>(a: D, b: D, x: D, usual: D, [none, all]: [f64; 2]) -> D {
    let (is_at_zero, is_at_one) = (a.is(0.0) | isinf(b), b.is(0.0) | isinf(a));
    let value = D::select(is_at_zero, lit(all), D::select(is_at_one, lit(none), usual));
    let value = D::select(x.is(0.0), lit(none), D::select(x.is(1.0), lit(all), value));
    let is_valid = a.min(b).min(x).ge(lit(0.0)) & x.le(lit(1.0)) & !(is_at_zero & is_at_one);
    D::select(is_valid, value, lit(f64::NAN))
}

/// The share of the beta distribution with the parameters `a` and `b` that is below `x`.
pub fn betainc<D: Real>(a: D, b: D, x: D) -> D {
    let (given, one) = (Place::of(a, b, x), lit::<D>(1.0));
    let is_past_edge = (given.y.hi * (a + 1.0)).lt(x * b.at_least(1.0));
    // Here the other tail is too near 1 to be subtracted. This one is that up to the edge, and the part beyond it.
    let edge = one / (a + 2.0);
    let is_slight = is_past_edge & b.under(1.0) & (b * log(given.y.hi / edge)).over(-0.7);
    let is_mirrored = is_past_edge & !is_slight;
    let place = Place {
        a: D::select(is_mirrored, b, a),
        b: D::select(is_mirrored, a, b),
        x: Wide::select(is_slight, Wide::ordered_sum(one, -edge), Wide::select(is_mirrored, given.y, given.x)),
        y: Wide::select(is_slight, edge.into(), Wide::select(is_mirrored, given.x, given.y)),
    };
    let is_middle = a.min(b).ge(lit(256.0)) & place.shortfall().hi.abs().lt((a * (b / (a + b))).sqrt() * 4.0);
    let is_inside = a.min(b).min(x).over(0.0) & x.under(1.0);
    let fraction = place.fraction(is_inside & !is_middle);
    let [beyond] =
        patch!(is_slight, [lit(0.0)], [a, b, given.y.hi, edge], |[a, b, y, edge]| [beyond_edge(a, b, y, edge)]);

    let (exponent, factor) = place.leading_term();
    let tail = Exponential::of(exponent).times(factor.fma(beyond, factor / fraction)).at_most(1.0);
    let usual = D::select(is_mirrored, one - tail, tail);
    or_ends(a, b, x, patch!(is_middle, [usual], [a, b, x], |[a, b, x]| [middle(a, b, x)])[0], [0.0, 1.0])
}

/// The derivative of [`betainc`] by `x`.
pub fn beta_density<D: Real>(a: D, b: D, x: D) -> D {
    let place = Place::of(a, b, x);
    let (exponent, factor) = place.leading_term();
    let usual = Exponential::of(exponent - precise::log(x)).times(factor * a / place.y.hi);
    let (own, other) = (D::select(x.is(0.0), a, b), D::select(x.is(0.0), b, a));
    let at_end = D::select(own.under(1.0), lit(f64::INFINITY), D::select(own.is(1.0), other, lit(0.0)));
    D::select((x.is(0.0) | x.is(1.0)) & a.min(b).over(0.0), at_end, or_ends(a, b, x, usual, [0.0; 2]))
}
