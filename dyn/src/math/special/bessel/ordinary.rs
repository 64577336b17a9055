//! J and Y of the orders 0 and 1.

use std::f64::consts::FRAC_1_PI;

use super::with_pole;
use crate::math::fitted::{
    J0_SERIES, J1_SERIES, MODULUS_0, MODULUS_1, PHASE_0, PHASE_1, ROOT_TWO_OVER_PI, TWO_OVER_PI, Y0_ROOT_HALF_LOG,
    Y0_ROOT_SQUARED, Y0_SERIES, Y1_SERIES,
};
use crate::math::float::{Float, horner, lit};
use crate::math::lane::Real;
use crate::math::real::{Angle, Split};
use crate::math::wide::Wide;

/// Series serve below this, and waves from here on.
const WAVES: f64 = 2.0;

/// A long polynomial, as its even and its odd half, which a processor computes side by side.
#[inline(always)]
fn in_halves<D: Real>(x: D, coefficients: &[f64]) -> D {
    let (square, lower) = (x * x, coefficients.len() - 2);
    let mut sums = [lit::<D>(0.0); 2];
    for power in (0..coefficients.len()).rev() {
        let (sum, coefficient) = (&mut sums[power % 2], lit(coefficients[power]));
        *sum = if power < lower { sum.fma(square, coefficient) } else { coefficient };
    }
    sums[1].fma(x, sums[0])
}

/// J and Y as `modulus` times the cosine and the sine of `phase`. Near their zeros, all rests on the phase, of which
/// only a small correction is rounded.
struct Wave<D: Real> {
    modulus: D,
    phase: Angle<D>,
}

impl<D: Real> Wave<D> {
    #[inline(always)]
    fn of(order: usize, x: D) -> Self {
        let t = lit::<D>(1.0) / (x + WAVES);
        let centred = t - 0.25 / WAVES;
        let (limit, lag) = (Wide::<D>::lit(ROOT_TWO_OVER_PI), Wide::half_turns(lit(-0.25 - 0.5 * order as f64)));
        let modulus = limit.hi + (t * t).fma(in_halves(centred, [MODULUS_0, MODULUS_1][order]), limit.lo);
        let correction = t.fma(in_halves(centred, [PHASE_0, PHASE_1][order]), lag.lo);
        Wave { modulus: modulus / x.sqrt(), phase: Angle::of_sum(x, Wide { hi: lag.hi, lo: correction }) }
    }

    #[inline(always)]
    fn first_kind(self) -> D {
        self.modulus * self.phase.wave(1)
    }

    #[inline(always)]
    fn second_kind(self) -> D {
        self.modulus * self.phase.wave(0)
    }
}

/// The Bessel function of the first kind and order 0.
#[inline(always)]
pub fn j0<D: Real>(x: D) -> D {
    let (half, z) = (x * 0.5, x * x);
    let near = (z * z).fma(horner(z, J0_SERIES), (-half).fma(half, lit(1.0)));
    D::select(x.abs().under(WAVES), near, Wave::of(0, x.abs()).first_kind())
}

/// The Bessel function of the first kind and order 1.
#[inline(always)]
pub fn j1<D: Real>(x: D) -> D {
    let (half, z) = (x.abs() * 0.5, x * x);
    let near = (half * z).fma(horner(z, J1_SERIES), half);
    D::select(x.abs().under(WAVES), near, Wave::of(1, x.abs()).first_kind()).flipped(x.to_bits())
}

/// The Bessel function of the second kind and order 0.
#[inline(always)]
pub fn y0<D: Real>(x: D) -> D {
    // Both terms vanish at the first zero: the multiple of J0 by a logarithm, and the rest.
    let half_log = Split::of_positive(x).half_log() - Wide::lit(Y0_ROOT_HALF_LOG);
    let log = half_log * Wide::lit(TWO_OVER_PI).times_exactly(lit(2.0));
    let (z, [hi, lo]) = (x * x, Y0_ROOT_SQUARED);
    let j0_less_one = z * z.fma(horner(z, J0_SERIES), lit(-0.25));
    let rest = (x.fma(x, lit(-hi)) - lo).fma(horner(z, Y0_SERIES), log.lo);
    let near = log.hi + log.rounded().fma(j0_less_one, rest);
    with_pole(x, D::select(x.under(WAVES), near, Wave::of(0, x.abs()).second_kind()), f64::NEG_INFINITY)
}

/// The Bessel function of the second kind and order 1.
#[inline(always)]
pub fn y1<D: Real>(x: D) -> D {
    let (z, log, [hi, lo]) = (x * x, Split::of_positive(x).log(), TWO_OVER_PI);
    let of_log = (z * FRAC_1_PI).fma(horner(z, J1_SERIES), lit(FRAC_1_PI));
    let near = (z.fma(log.fma(of_log, horner(z, Y1_SERIES)), lit(-lo)) - hi) / x;
    with_pole(x, D::select(x.under(WAVES), near, Wave::of(1, x.abs()).second_kind()), f64::NEG_INFINITY)
}
