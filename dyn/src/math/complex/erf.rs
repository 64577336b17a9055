//! Faddeeva's function w(z) = e^(-z^2) erfc(-iz), and the functions that are made of it. `D` is `f64`.
//!
//! Above the real axis w is the integral of e^(-t^2) i / (pi (z - t)). The trapezoidal rule gives that to full precision
//! once the pole at z is allowed for (Matta and Reichel, 1971). No term cancels much, so each part keeps its own digits.

use std::f64::consts::{PI, TAU};

use super::Cx;
use crate::math::fitted::{ERF_SERIES, FADDEEVA_WEIGHTS, INVERSE_SQRT_2};
use crate::math::float::{Float, lit, two_to};
use crate::math::lane::Real;
use crate::math::precise::Exponential;
use crate::math::real::trig::{Angle, cos_pi_near_zero, parity_sign, sin_pi_near_zero};
use crate::math::real::{exp, expm1, isinf, isnan};
use crate::math::wide::Wide;

/// The rule for a z with no negative part: w = `sum` + e^(-z^2) 2 f / (1 + f), where f = `decay` `turn`.
struct Rule<D> {
    sum: Cx<D>,
    /// e^(-4 pi Im z), or 0 where the pole is too far from the axis to count.
    decay: D,
    turn: Cx<D>,
}

impl<D: Real> Rule<D> {
    fn at(z: Cx<D>) -> Self {
        // Far out, w falls as 1 / z, so a nearer point serves and nothing overflows.
        let finite = Cx { re: z.re.at_most(f64::MAX), im: z.im.at_most(f64::MAX) };
        let scale = (finite.re.max(finite.im) * two_to(-60)).at_least(1.0).inverse_octave();
        let Cx { re: x, im: y } = finite.times(scale);

        // The nodes are 1/2 apart. Of two grids, this takes the one that is at least 1/8 from x.
        let quarters = (x * 4.0).round();
        let starts_at_zero = parity_sign(quarters).under(0.0);
        let (height, norm) = (y * y, x.fma(x, y * y));
        let mut sum = Cx::from_real(lit::<D>(0.0));
        for (node, &[first, second]) in FADDEEVA_WEIGHTS.as_chunks().0.iter().enumerate().rev() {
            let t = node as f64 / 2.0;
            let square = D::select(starts_at_zero, lit(t * t), lit((t + 0.25) * (t + 0.25)));
            let gap = x.fma(x, -square) + height;
            let weight = D::select(starts_at_zero, lit(first), lit(second)) / gap.fma(gap, square * (height * 4.0));
            sum = Cx { re: weight.fma(norm + square, sum.re), im: weight.fma(gap, sum.im) };
        }
        let phase = x.fma(lit(4.0), -quarters);
        Rule {
            sum: Cx { re: sum.re * y, im: sum.im * x }.times(D::select(z.is_infinite(), lit(0.0), scale)),
            decay: D::select(y.under(TAU), exp(y * (-4.0 * PI)), lit(0.0)),
            turn: Cx { re: cos_pi_near_zero(phase), im: sin_pi_near_zero(phase) },
        }
    }

    /// 2 f / (1 + f), and the square of the size of 1 + f.
    fn pole(&self) -> (Cx<D>, D) {
        let Rule { decay, turn, .. } = *self;
        let norm = decay.fma(turn.re.fma(lit(2.0), decay), lit(1.0));
        (Cx { re: turn.re + decay, im: turn.im }.times((decay + decay) / norm), norm)
    }
}

/// `factor` e^(-z^2 + `nudge`), for a `z` with no negative part. It is NaN if it matters and its angle is beyond 2^45.
fn times_gaussian<D: Real>(factor: Cx<D>, z: Cx<D>, nudge: D) -> Cx<D> {
    let exponent = (Wide::sum(z.im, -z.re) * Wide::sum(z.im, z.re)).plus(nudge);
    let angle = Wide::product(z.re * -2.0, z.im);
    let is_known = angle.hi.abs().under(two_to(45));
    let (im, re) = Angle::of_wide(Wide::select(is_known, angle, lit::<D>(0.0).into())).sin_cos();
    let is_lost = !(is_known | exponent.hi.under(-800.0) | z.re.is(0.0));
    let turned = Cx { re: D::select(is_lost, lit(f64::NAN), re), im }.fused_product(factor);
    let size = Exponential::of(exponent);
    Cx { re: size.times(turned.re), im: size.times(turned.im) }
}

/// w(`z`), where `nudge` is to be added to -z^2.
fn faddeeva<D: Real>(z: Cx<D>, nudge: D) -> Cx<D> {
    let (folded, zero) = (z.folded(), Cx::from_real(lit(0.0)));
    let rule = Rule::at(folded);
    // w(-z) = 2 e^(-z^2) - w(z), and mirroring z in the imaginary axis conjugates w.
    let is_below = z.im.under(0.0);
    let factor = Cx::select(is_below, Cx::from_real(lit(2.0)) - rule.pole().0, rule.pole().0);
    let gaussian = Cx::select(is_below | rule.decay.over(0.0), times_gaussian(factor, folded, nudge), zero);
    let value = Cx::select(is_below, (gaussian - rule.sum).conj(), gaussian + rule.sum);
    Cx::select(isnan(z.re) | isnan(z.im), Cx::undefined(), Cx { re: value.re, im: value.im.flipped(z.re.to_bits()) })
}

/// Faddeeva's function.
pub fn wofz<R: Real>(z: Cx<R>) -> Cx<R> {
    z.in_double(|z| faddeeva(z, lit(0.0)))
}

/// The error function.
pub fn erf<R: Real>(z: Cx<R>) -> Cx<R> {
    z.in_double(erf_of_double)
}

fn erf_of_double<D: Real>(z: Cx<D>) -> Cx<D> {
    // In 1 - e^(-z^2) w(iz) the pole's exponential cancels, which leaves (1 - f) / (1 + f) and the sum's share.
    let folded = z.folded();
    let rule = Rule::at(folded.mirrored());
    let (pole, norm) = rule.pole();
    let level = Cx { re: -expm1(folded.re * (-8.0 * PI)) / norm, im: pole.im };
    let far = level - times_gaussian(rule.sum.conj(), folded, lit(0.0));
    let far = Cx::select(z.re.is(0.0) & isinf(z.im), folded, far);
    let far = Cx::select((isinf(z.re) & isinf(z.im)) | isnan(z.re) | isnan(z.im), Cx::undefined(), far);

    let near = folded.fused_product(folded.fused_product(folded).polynomial(ERF_SERIES));
    let value = Cx::select(folded.re.fma(folded.re, folded.im * folded.im).under(0.25), near, far);
    Cx { re: value.re.flipped(z.re.to_bits()), im: value.im.flipped(z.im.to_bits()) }
}

/// The convolution of a normal distribution, whose standard deviation is `sigma`, with a Cauchy one, whose half width is
/// `gamma`. It is NaN if either is negative.
pub(in crate::math) fn voigt_profile<D: Real>(x: D, sigma: D, gamma: D) -> D {
    let size = x.abs().max(gamma);
    let scale = size.max(sigma).at_most(two_to(1000)).inverse_octave();
    let (across, up, width) = (x.abs() * scale, gamma * scale, sigma * scale);
    let [re, im] =
        [across, up].map(|part| (Wide::from(part).divided_by(width) * Wide::lit(INVERSE_SQRT_2)).normalised());
    let nudge = (im.hi * im.lo - re.hi * re.lo) * 2.0;
    let mixed = faddeeva(Cx { re: re.hi, im: im.hi }, nudge).re / (width * TAU.sqrt());
    let cauchy = up / (across.fma(across, up * up) * PI);
    let value = D::select(size.lt(sigma * 1e10), mixed, D::select(size.is(0.0), lit(f64::INFINITY), cauchy)) * scale;
    let value = D::select(isinf(size.max(sigma)), lit(0.0), value);
    D::select(sigma.min(gamma).ge(lit(0.0)), value, lit(f64::NAN))
}
