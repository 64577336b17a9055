//! Sine, cosine and tangent.

pub use super::reduce::Angle;
use crate::math::fitted::{COS, COT, SIN, SIN_PI, SINC};
use crate::math::float::{Float, lit};
use crate::math::lane::{Int, Lane, Real};

impl<R: Real> Angle<R> {
    #[inline(always)]
    fn odd(self) -> R::Bool {
        (self.quarters & 1).ne(Int::lit(0))
    }

    /// `value`, negated in the second half of a turn that starts `ahead` quarters early.
    #[inline(always)]
    fn signed(self, value: R, ahead: i64) -> R {
        value.flipped((self.quarters + ahead) << (R::BITS - 2))
    }

    /// The sine of the angle `ahead` quarter turns further on, which is 0 or 1.
    ///
    /// The two polynomials have one shape, so choosing coefficients spares the multipliers one of them.
    #[inline(always)]
    pub(in crate::math) fn wave(self, ahead: i64) -> R {
        let (odd, z) = (self.odd(), self.r * self.r);
        let (sine, cosine) = ((self.r, R::of(SIN)), (lit(1.0), R::of(COS)));
        let (if_odd, if_even) = if ahead == 0 { (cosine, sine) } else { (sine, cosine) };
        let mut power = if_odd.1.len() - 1;
        let mut sum = R::select(odd, lit(if_odd.1[power]), lit(if_even.1[power]));
        while power > 0 {
            power -= 1;
            sum = sum.fma(z, R::select(odd, lit(if_odd.1[power]), lit(if_even.1[power])));
        }
        self.signed(series(R::select(odd, if_odd.0, if_even.0), z, sum), ahead)
    }

    /// The sine and the cosine.
    #[inline(always)]
    pub fn sin_cos(self) -> (R, R) {
        let (odd, z) = (self.odd(), self.r * self.r);
        let (sin, cos) = (series(self.r, z, z.poly(SIN)), z.fma(z.poly(COS), lit(1.0)));
        (self.signed(R::select(odd, cos, sin), 0), self.signed(R::select(odd, sin, cos), 1))
    }

    /// Two numbers whose ratio is the tangent. One is r, and the other r cot r.
    #[inline(always)]
    pub fn slope(self) -> (R, R) {
        let (odd, z) = (self.odd(), self.r * self.r);
        // Near pi/4, where the tangent magnifies it most, this cancels the rounding of r.
        let run = z.fma(z.poly(COT), self.r * -2.0 * self.tail) + 1.0;
        (R::select(odd, -run, self.r), R::select(odd, self.r, run))
    }
}

/// `first` (1 + `z` `rest`), for a negative `rest`. Adding +0 to the product lets a -0 through.
#[inline(always)]
fn series<R: Real>(first: R, z: R, rest: R) -> R {
    first.fma(z, lit(0.0)).fma(rest, first)
}

/// The sine.
#[inline(always)]
pub fn sin<R: Real>(x: R) -> R {
    Angle::of(x).wave(0)
}

/// The cosine.
#[inline(always)]
pub fn cos<R: Real>(x: R) -> R {
    Angle::of(x).wave(1)
}

/// The sine and the cosine: the same bits as [`sin`] and [`cos`], for less work than both.
#[inline(always)]
pub fn sin_cos<R: Real>(x: R) -> (R, R) {
    Angle::of(x).sin_cos()
}

/// The tangent.
#[inline(always)]
pub fn tan<R: Real>(x: R) -> R {
    let (rise, run) = Angle::precise(x).slope();
    rise / run
}

/// The cotangent.
#[inline(always)]
pub fn cot<R: Real>(x: R) -> R {
    let (rise, run) = Angle::precise(x).slope();
    run / rise
}

/// The secant.
#[inline(always)]
pub fn sec<R: Real>(x: R) -> R {
    lit::<R>(1.0) / cos(x)
}

/// The cosecant.
#[inline(always)]
pub fn csc<R: Real>(x: R) -> R {
    lit::<R>(1.0) / sin(x)
}

/// sin(pi `x`), for magnitudes up to 1/2.
#[inline(always)]
pub fn sin_pi_near_zero<R: Real>(x: R) -> R {
    x * (x * x).poly(SIN_PI)
}

/// cos(pi `x`), likewise.
#[inline(always)]
pub(in crate::math) fn cos_pi_near_zero<R: Real>(x: R) -> R {
    sin_pi_near_zero(lit::<R>(0.5) - x.abs())
}

/// (-1)^`whole`.
#[inline(always)]
pub(in crate::math) fn parity_sign<R: Real>(whole: R) -> R {
    let half = whole * 0.5;
    (half - half.floor()).fma(lit(-4.0), lit(1.0))
}

/// sin(pi `x`) / (pi `x`), and 1 at 0.
#[inline(always)]
pub fn sinc<R: Real>(x: R) -> R {
    let whole = x.round();
    let (part, one) = (x - whole, lit(1.0));
    let share = R::select(whole.is(0.0), one, part * parity_sign(whole) / x);
    // Adding zero turns the -0 at some whole numbers into 0.
    (share * (part * part)).fma((part * part).poly(SINC), share) + 0.0
}
