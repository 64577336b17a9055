//! Logarithms, exponentials and sines whose arguments or results have about twice the precision.

use super::fitted::SINC;
use super::float::{Float, lit};
use super::lane::Real;
use super::real::exp::Power;
use super::real::log::Split;
use super::real::trig::parity_sign;
use super::wide::Wide;

/// The logarithm of a positive finite number, to 65 bits (33 in `f32`). It is NaN for an infinity or a NaN.
pub fn log<R: Real>(x: R) -> Wide<R> {
    let half = Split::of_positive(x).half_log();
    Wide::ordered_sum(half.hi.fma(lit(2.0), x * 0.0), half.lo + half.lo)
}

/// The same of a wide number.
pub fn log_of_wide<R: Real>(x: Wide<R>) -> Wide<R> {
    let Wide { hi, lo } = log(x.hi);
    Wide { hi, lo: lo + x.lo / x.hi }
}

/// log(1 + `x`), for a finite `x` above -1.
pub fn log1p<R: Real>(x: Wide<R>) -> Wide<R> {
    let sum = Wide::sum(lit(1.0), x.hi);
    let lost = Wide { hi: sum.lo, lo: x.lo }.divided_by(sum.hi);
    log(sum.hi) + Wide { hi: lost.hi, lo: (lost.hi * -0.5).fma(lost.hi, lost.lo) }
}

/// An exponential that may be out of range until it is multiplied by something.
#[derive(Clone, Copy)]
pub struct Exponential<R> {
    near_one: R,
    octaves: R,
}

impl<R: Real> Exponential<R> {
    /// e^`x`. The second part of `x` is ignored where the first is far out of range.
    #[inline(always)]
    pub fn of(x: Wide<R>) -> Self {
        let far = Power::<R>::FAR;
        let x = Wide { hi: x.hi.at_least(-far).at_most(far), lo: R::select(x.hi.abs().under(far), x.lo, lit(0.0)) };
        let (near_one, octaves) = Power::of_wide(x).parts();
        Exponential { near_one, octaves }
    }

    #[inline(always)]
    pub fn times(self, factor: R) -> R {
        (self.near_one * factor).scaled(self.octaves)
    }

    /// The product with a wide number, rounded once.
    #[inline(always)]
    pub fn times_wide(self, factor: Wide<R>) -> R {
        self.near_one.fma(factor.hi, self.near_one * factor.lo).scaled(self.octaves)
    }
}

/// sin(pi `x`) / pi.
pub fn sin_pi_over_pi<R: Real>(x: Wide<R>) -> R {
    let fraction = |part: R| (part - part.round(), parity_sign(part.round()));
    let (high, low) = (fraction(x.hi), fraction(x.lo));
    let (r, sign) = fraction(high.0 + low.0);
    let square = r * r;
    (r * square).fma(square.poly(SINC), r) * (sign * high.1 * low.1)
}
