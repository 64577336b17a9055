//! Stirling's formula, arranged so that the large terms of ratios of gamma functions cancel before they are rounded.

use crate::math::fitted::{HALF_LOG_TAU, LN_2, STIRLING_FROM_ONE};
use crate::math::float::{Float, lit, rational, scaled_horner, two_to};
use crate::math::lane::Real;
use crate::math::precise::{self, Exponential};
use crate::math::wide::Wide;

/// lgamma(`y`) - ((`y` - 1/2) log `y` - `y` + log(2 pi) / 2), for `y` from 1 on. It is at most 0.082.
pub fn remainder<D: Real>(y: D) -> D {
    let inverse = lit::<D>(1.0) / y;
    let square = inverse * inverse;
    inverse * square.fma(rational(square, STIRLING_FROM_ONE), lit(1.0 / 12.0))
}

/// log(2 pi) / 2.
pub fn half_log_tau<D: Real>() -> Wide<D> {
    Wide::lit(D::of(HALF_LOG_TAU))
}

/// A number m, as it stands to the `centre` of a bump such as m^a e^-m.
#[derive(Clone, Copy)]
pub struct Offset<D> {
    pub centre: Wide<D>,
    /// m - `centre`.
    pub excess: Wide<D>,
    /// Two positive factors of m, of which the first may be subnormal.
    pub factors: [Wide<D>; 2],
}

impl<D: Real> Offset<D> {
    pub fn of(m: D, centre: Wide<D>) -> Self {
        Offset { centre, excess: (-centre).plus(m).normalised(), factors: [m.into(), Wide::lit([1.0, 0.0])] }
    }

    /// The logarithm of m^a e^-m over its value at the centre, where a is `shift` less than the centre.
    pub fn log_height(self, shift: f64) -> Wide<D> {
        let Offset { centre, excess, factors: [small, large] } = self;
        let lift = D::select(small.hi.under(two_to(-800)), lit(128.0), lit(0.0));
        let ratio = small.times_exactly(lift.power_of_two()) * large.over(centre);
        // A ratio that underflows has a large centre, so the height is zero either way.
        let log = precise::log_of_wide(Wide { hi: ratio.hi.at_least(D::MIN_NORMAL), ..ratio });
        let log = (log - Wide::lit(D::of(LN_2)).times(lift)).normalised();
        let far = log * centre.plus(lit(-shift)).normalised() - excess;

        // Near the centre those terms cancel, and (t - log(1 + t)) / (t^2 / 2) is a series.
        let t = excess.over(centre);
        let rest = t.hi * scaled_horner(t.hi, &[-1.0 / 3.0, 0.25, -0.2, 1.0 / 6.0, -1.0 / 7.0, 0.125, -1.0 / 9.0], 2.0);
        let near = (excess * t).times_exactly(lit(-0.5)) * Wide::ordered_sum(lit(1.0), rest);
        Wide::select(t.hi.abs().under(two_to(-8)), near.plus(log.hi * -shift), far)
    }
}

/// x^a e^-x / Gamma(1 + a): for a whole a, the chance of so many events where x are expected.
#[derive(Clone, Copy)]
pub struct PoissonTerm<D> {
    /// The logarithm of the term times `root`.
    pub exponent: Wide<D>,
    pub root: Wide<D>,
}

impl<D: Real> PoissonTerm<D> {
    /// The term for a finite `a` from 0 on, and a positive finite `x`.
    pub fn of(a: D, x: D) -> Self {
        let centre = Wide::sum(a, lit(1.0));
        let exponent = Offset::of(x, centre).log_height(1.0).plus(-remainder(centre.hi));
        // A sixteenth of 2 pi keeps the product in range.
        let tau = Wide::half_turns(lit(0.125));
        PoissonTerm { exponent, root: (centre * tau).sqrt().times_exactly(lit(4.0)) }
    }

    /// The quotient by a positive number, which may be in range where the term is not.
    pub fn divided_by(self, divisor: D) -> Self {
        PoissonTerm { exponent: self.exponent - precise::log(divisor), ..self }
    }

    pub fn times(self, factor: D) -> D {
        Exponential::of(self.exponent).times(Wide::from(factor).quotient(self.root))
    }
}

/// The logarithm of the binomial coefficient Gamma(1 + p + q) / (Gamma(1 + p) Gamma(1 + q)), where 0 <= `p` <= `q`.
pub fn log_binomial<D: Real>(p: Wide<D>, q: Wide<D>) -> Wide<D> {
    let first = p.plus(lit(1.0));
    let total = first + q;
    let powers = precise::log_of_wide(first.over(total)) * p + precise::log1p(-p.over(total)) * q.plus(lit(0.5));
    let remainders = remainder(first.hi) + (remainder(q.hi + 1.0) - remainder(total.hi));
    let constant = half_log_tau().plus(lit(-1.0)).plus(remainders);
    -(powers + precise::log_of_wide(first).times_exactly(lit(0.5)) + constant).normalised()
}
