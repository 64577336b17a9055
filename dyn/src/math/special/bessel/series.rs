//! Power series in x^2, for arguments up to 2.
//!
//! An order is a whole number plus an *offset* between -1/2 and 1/2.

use std::f64::consts::FRAC_2_PI;

use super::recurrence::{Pair, UP};
use crate::math::fitted::{GAMMA_EVEN, GAMMA_ODD, LN_2, SIN_PI, SINH_RATIO};
use crate::math::float::{Float, horner, lit};
use crate::math::lane::Real;
use crate::math::precise::Exponential;
use crate::math::real::{Power, Split};
use crate::math::wide::Wide;

/// The highest power of x^2 that counts.
const TERMS: usize = 12;
/// Debye's expansions take over before this order.
const HIGHEST_ORDER: f64 = 32.0;

/// log(2 / `x`).
fn log_of_two_over<D: Real>(x: D) -> Wide<D> {
    let log = Split::of_positive(x).half_log().times_exactly(lit(-2.0)) + Wide::lit(D::of(LN_2));
    log.normalised()
}

/// The `even` and `odd` for which gamma(1 + `offset`) is 1 + `offset` (`odd` + `offset` `even`).
fn parts_of_gamma<D: Real>(offset: D) -> (D, D) {
    (horner(offset * offset, GAMMA_EVEN), horner(offset * offset, GAMMA_ODD))
}

/// x^2 / 4, which is negated in the series of the ordinary functions.
fn variable<D: Real, const MODIFIED: bool>(x: D) -> D {
    x * x * if MODIFIED { 0.25 } else { -0.25 }
}

/// J or I (DLMF 10.2.2 and 10.25.2).
pub fn first_kind<D: Real, const MODIFIED: bool>(order: D, x: D) -> D {
    let (z, mut sum) = (variable::<D, MODIFIED>(x), lit::<D>(1.0));
    for k in (1..=TERMS).rev() {
        sum = sum.fma(z / ((order + k as f64) * k as f64), lit(1.0));
    }
    let offset = order - order.round();
    let (even, odd) = parts_of_gamma(offset);
    let start = Wide::ordered_sum(lit(1.0), offset * offset.fma(even, odd));
    let [_, hi, lo] = D::repeat(
        [order.at_most(HIGHEST_ORDER), start.hi, start.lo],
        |[factor, ..]| factor.gt(offset + 0.5),
        |[factor, hi, lo]| {
            let product = Wide { hi, lo }.times(factor);
            [factor - 1.0, product.hi, product.lo]
        },
    );
    Exponential::of(log_of_two_over(x).times(-order)).times_wide(Wide::from(sum).over(Wide::ordered_sum(hi, lo)))
}

/// `weight` times Y or K. Temme's series gives them at the offset and the next order, and the recurrence goes on.
///
/// With g the gamma function, p starts as g(1 + offset) (2/x)^offset / 2, q as the same of -offset, and f as
/// (p - q) / offset. Written in these, the series has no pole at a whole order.
pub fn second_kind<D: Real, const MODIFIED: bool>(order: D, x: D, weight: D) -> D {
    let (steps, log) = (order.round(), log_of_two_over(x));
    let offset = order - steps;
    let ((even, odd), exponent, square) = (parts_of_gamma(offset), log.times(offset), offset * offset);
    let (rising, falling) = (Power::of_wide(exponent).value() * 0.5, Power::of_wide(-exponent).value() * 0.5);
    let mut p = (rising * offset).fma(offset.fma(even, odd), rising);
    let mut q = (falling * offset).fma(offset.fma(even, -odd), falling);
    let sinh_over_offset =
        log.hi.fma(exponent.hi * exponent.hi * horner(exponent.hi * exponent.hi, SINH_RATIO), log.lo) + log.hi;
    let near = (sinh_over_offset * square).fma(even, odd.fma(rising + falling, sinh_over_offset));
    let mut f = D::select(exponent.hi.abs().under(1.0), near, (p - q) / offset);
    // Y also has a share of q, which is 2 sin(pi offset / 2)^2 / offset.
    let sine = (square * 0.25).poly(SIN_PI);
    let share = offset * 0.5 * (sine * sine);

    let mut terms = [[f; 2]; TERMS + 1];
    for (k, term) in terms.iter_mut().enumerate() {
        let k = k as f64;
        if k > 0.0 {
            (p, q, f) = (p / (-offset + k), q / (offset + k), f.fma(lit(k), p + q) / (-offset).fma(offset, lit(k * k)));
        }
        let own = if MODIFIED { f } else { share.fma(q, f) };
        *term = [own, own.fma(lit(-k), p)];
    }
    let (z, [mut own, mut next]) = (variable::<D, MODIFIED>(x), terms[TERMS]);
    for k in (0..TERMS).rev() {
        let step = z * (1.0 / (k + 1) as f64);
        (own, next) = (own.fma(step, terms[k][0]), next.fma(step, terms[k][1]));
    }

    let weight = if MODIFIED { weight } else { weight * -FRAC_2_PI };
    let next = (next * (weight + weight) / x).into();
    let value = Pair { order: offset.into(), direction: UP, x, value: own * weight, next }.after::<MODIFIED>(steps);
    // An overflow in the recurrence leaves NaN.
    D::select(value.eq(value), value, weight * f64::INFINITY)
}
