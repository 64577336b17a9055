//! Sums, products and powers, written as a person would write them in the language.

use pointfuse::Expr;

use super::class::above_cut;
use crate::error::Result;

/// A coefficient's denominator may join other divisors up to this size. A larger one could make them overflow.
const SMALL_DENOMINATOR: i64 = 1 << 10;

/// An expression's value, in a form that lets sums subtract and products divide.
#[derive(Clone, Copy)]
pub struct Term {
    negative: bool,
    /// Either is 1 if it is absent.
    above: Option<Expr>,
    below: Option<Expr>,
    /// The value, if it is a ratio of small integers.
    ratio: Option<(i64, i64)>,
}

impl From<Expr> for Term {
    fn from(value: Expr) -> Term {
        Term { negative: false, above: Some(value), below: None, ratio: None }
    }
}

impl From<f64> for Term {
    fn from(value: f64) -> Term {
        Term { negative: value < 0.0, ..Expr::from(value.abs()).into() }
    }
}

impl Term {
    /// `p / q`, for numbers that an `f64` holds exactly.
    pub fn ratio(p: i64, q: i64) -> Term {
        let (above, below) = match (p.abs(), q) {
            (1, 1) => (None, None),
            (p, 1) => (Some(p.into()), None),
            // The quotient is exact, and a product is cheaper than a division.
            (p, q) if q.count_ones() == 1 => (Some((p as f64 / q as f64).into()), None),
            (1, q) => (None, Some((q as f64).into())),
            // Multiplying first keeps `3*x/11` whole where it should be. Both parts are scaled by a power of two, which
            // changes no rounding, so that the product cannot overflow.
            (p, q) => {
                let scale = (p as u64).next_power_of_two() as f64;
                (Some((p as f64 / scale).into()), Some((q as f64 / scale).into()))
            }
        };
        Term { negative: p < 0, above, below, ratio: Some((p, q)) }
    }

    fn magnitude(self) -> Expr {
        let above = self.above.unwrap_or_else(|| 1.into());
        self.below.map_or(above, |below| above / below)
    }

    pub fn value(self) -> Expr {
        match self.ratio {
            Some((p, 1)) => p.into(),
            Some((p, q)) => (p as f64 / q as f64).into(),
            None if self.negative => -self.magnitude(),
            None => self.magnitude(),
        }
    }

    pub fn product(factors: &[Term]) -> Option<Term> {
        let divides = factors.iter().any(|factor| factor.ratio.is_none() && factor.below.is_some());
        let safe = |&factor: &Term| match factor.ratio {
            Some((p, q)) if divides && q > SMALL_DENOMINATOR => (p as f64 / q as f64).into(),
            _ => factor,
        };
        factors.iter().map(safe).reduce(Term::times)
    }

    fn times(self, other: Term) -> Term {
        let product = |a: Option<Expr>, b: Option<Expr>| a.zip(b).map(|(a, b)| a * b).or(a).or(b);
        let (above, below) = (product(self.above, other.above), product(self.below, other.below));
        Term { negative: self.negative != other.negative, above, below, ratio: None }
    }

    pub fn plus(self, other: Term) -> Term {
        match (self.negative, other.negative) {
            (true, false) => other.value() - self.magnitude(),
            (_, true) => self.value() - other.magnitude(),
            (false, false) => self.value() + other.value(),
        }
        .into()
    }

    pub fn power(self, exponent: Term) -> Result<Term> {
        let Some((p, q)) = exponent.ratio else { return Ok(above_cut(self.value())?.pow(exponent.value()).into()) };
        // A power that need not be whole starts from a float, so that no integer on the way overflows.
        let base = match (p, q) {
            (0.., 1) => self.value(),
            (_, 1) => inexact(self.value())?,
            _ => above_cut(inexact(self.value())?)?,
        };
        let whole = |n: i64| if n == 1 { base } else { base.pow(n) };
        let power = match (p.abs(), q) {
            (n, 1) => whole(n),
            // Derivatives of a square root give these, and the language makes the whole part a product.
            (n @ 3..=9, 2) => whole(n / 2) * base.sqrt(),
            (n, _) => base.pow(Term::ratio(n, q).value()),
        };
        Ok(match p {
            0.. => power.into(),
            // `x/y` and `x/sqrt(y)` round once. A higher power stays the factor that SymPy holds it as, which the
            // many terms of a derivative then share.
            _ if -p <= q => Term { negative: false, above: None, below: Some(power), ratio: None },
            _ => (1 / power).into(),
        })
    }
}

/// A value as a float, unless it is complex.
pub fn inexact(value: Expr) -> Result<Expr> {
    Ok(Expr::call("like", &[value, value])?)
}
