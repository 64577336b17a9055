//! The tails of a bump with a large parameter, by Temme's uniform expansion.
//!
//! A change of variable turns the bump into e^(-size z^2 / 2) f(z). Integrating each power in the series of f by parts
//! leaves a multiple of the normal distribution's tail, and the exponential times another power series.

use std::f64::consts::TAU;

use super::error::positive_erfcx;
use crate::math::float::lit;
use crate::math::lane::Real;
use crate::math::precise::Exponential;
use crate::math::wide::Wide;

/// A point on such a bump.
pub struct Point<D: Real> {
    pub size: D,
    /// -size z^2 / 2.
    pub log_height: Wide<D>,
    /// Whether z is positive.
    pub is_upper: D::Bool,
}

impl<D: Real> Point<D> {
    fn sign(&self) -> D {
        D::select(self.is_upper, lit(1.0), lit(-1.0))
    }

    /// The other power series and the multiple, given the coefficients of `f`.
    pub fn by_parts(&self, f: &[D]) -> (D, D) {
        let inverse = lit::<D>(1.0) / self.size;
        let z = (self.log_height.rounded().abs() * (inverse + inverse)).sqrt() * self.sign();
        let [mut sum, mut next, mut after_next] = [lit::<D>(0.0); 3];
        for power in (1..f.len()).rev() {
            (next, after_next) = (after_next.fma(inverse * (power + 1) as f64, f[power]), next);
            sum = sum.fma(z, next);
        }
        (sum, after_next.fma(inverse, f[0]))
    }

    /// The share of the bump that lies beyond the point, away from its centre.
    pub fn tail(&self, f: &[D]) -> D {
        let (series, whole) = self.by_parts(f);
        let normal = positive_erfcx(self.log_height.rounded().abs().sqrt()).times_exactly(lit(0.5));
        let correction = series * self.sign() / (whole * TAU.sqrt() * self.size.sqrt());
        Exponential::of(self.log_height).times_wide(normal.plus(correction))
    }
}
