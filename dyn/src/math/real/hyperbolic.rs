//! Hyperbolic functions and their inverses.

use std::f64::consts::LOG2_E;

use super::exp::{near_overflow, octaves};
use super::log::corrected_log;
use crate::math::fitted::{COSH, LN_2, SINH, TANH};
use crate::math::float::{Both, Float, lit, two_to};
use crate::math::lane::{Int, Real};
use crate::math::wide::Wide;

/// A magnitude as k ln 2 + r, for the addition formulas.
#[derive(Clone, Copy)]
pub struct Hyperbola<R: Real> {
    /// Ends with the exponent field of 2^k / 2.
    bits: R::Int,
    sinh_r: R,
    cosh_r_less_one: R,
}

impl<R: Real> Hyperbola<R> {
    /// The parts for the magnitude `a`.
    #[inline(always)]
    pub fn of(a: R) -> Self {
        let (bits, r) = octaves(a, R::MAX_EXP - 1);
        let (rounded, z) = (r.rounded(), r.rounded() * r.rounded());
        Hyperbola { bits, sinh_r: r.hi + (rounded * z).fma(z.poly(SINH), r.lo), cosh_r_less_one: z * z.poly(COSH) }
    }

    /// The hyperbolic sine and cosine, short of the last few octaves.
    #[inline(always)]
    pub fn sinh_cosh(self) -> (R, R) {
        let rising = self.bits << R::FRACTION;
        let falling = R::from_bits(R::Int::lit(i64::from(2 * R::MAX_EXP - 2) << R::FRACTION) - rising);
        let (sinh_k, cosh_k) = (R::from_bits(rising) - falling, R::from_bits(rising) + falling);
        (
            cosh_k.fma(self.sinh_r, sinh_k * self.cosh_r_less_one) + sinh_k,
            sinh_k.fma(self.sinh_r, cosh_k * self.cosh_r_less_one) + cosh_k,
        )
    }

    #[inline(always)]
    fn finished(self, a: R, usual: R) -> R {
        near_overflow(a, usual, self.bits, self.sinh_r + self.cosh_r_less_one)
    }
}

/// The hyperbolic sine.
#[inline(always)]
pub fn sinh<R: Real>(x: R) -> R {
    let split = Hyperbola::of(x.abs());
    split.finished(x.abs(), split.sinh_cosh().0).signed_as(x)
}

/// The hyperbolic cosine.
#[inline(always)]
pub fn cosh<R: Real>(x: R) -> R {
    let split = Hyperbola::of(x.abs());
    split.finished(x.abs(), split.sinh_cosh().1)
}

/// For a magnitude k ln(2)/2 + r, gives s = 2^k and t = tanh r. Its hyperbolic tangent is then
/// ((s - 1) + (s + 1) t) / ((s + 1) + (s - 1) t).
#[inline(always)]
pub fn tanh_parts<R: Real>(a: R) -> (R, R) {
    let ((k, bits), [hi, lo]) = (a.nearest_multiple(2.0 * LOG2_E, R::MAX_EXP), R::of(LN_2));
    let r = k.fma(lit(-hi / 2.0), a);
    let z = r * r;
    // The `f32` nearest to ln 2 happens to be so near that it needs no second part.
    let t = if R::SINGLE { (r * z).fma(z.poly(TANH), r) } else { r + (r * z).fma(z.poly(TANH), k * (-lo / 2.0)) };
    (R::from_bits(bits << R::FRACTION), t)
}

/// The hyperbolic tangent.
#[inline(always)]
pub fn tanh<R: Real>(x: R) -> R {
    let (s, t) = tanh_parts(x.abs().at_most(R::of(Both(10.0, 20.0))));
    let (less, more) = (s - 1.0, s + 1.0);
    (more.fma(t, less) / less.fma(t, more)).signed_as(x)
}

/// log(`a` + `root`), given the exact `sum` of the two, and by how much the square of `root` falls short.
#[inline(always)]
fn log_with_root<R: Real>(a: R, root: R, sum: Wide<R>, shortfall: R) -> R {
    let twice = root + root;
    let correction = sum.lo.fma(twice, shortfall) / (twice * sum.hi);
    // Far out the sum is 2a, and the square might overflow.
    let far = a.over(two_to(28));
    corrected_log(R::select(far, a, sum.hi), R::select(far, lit(R::of(LN_2)[0]), correction))
}

/// The inverse hyperbolic sine.
#[inline(always)]
pub fn asinh<R: Real>(x: R) -> R {
    let (a, one) = (x.abs(), lit::<R>(1.0));
    let square = a.fma(a, one);
    let root = square.sqrt();
    let shortfall = (-root).fma(root, square) + a.fma(a, one - square);
    log_with_root(a, root, Wide::ordered_sum(root, a), shortfall).signed_as(x)
}

/// The inverse hyperbolic cosine.
#[inline(always)]
pub fn acosh<R: Real>(x: R) -> R {
    let square = x.fma(x, lit(-1.0));
    let root = R::select(x.under(1.0), lit(f64::NAN), square.sqrt());
    log_with_root(x, root, Wide::ordered_sum(x, root), (-root).fma(root, square))
}

/// The inverse hyperbolic tangent.
#[inline(always)]
pub fn atanh<R: Real>(x: R) -> R {
    let (more, less) = (Wide::ordered_sum(lit(1.0), x.abs()), Wide::ordered_sum(lit(1.0), -x.abs()));
    let ratio = more.hi / less.hi;
    let residual = (-ratio).fma(less.lo, (-ratio).fma(less.hi, more.hi) + more.lo);
    (corrected_log(ratio, residual / more.hi) * 0.5).signed_as(x)
}
