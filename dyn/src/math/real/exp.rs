//! Exponentials.

use std::f64::consts::LOG2_E;

use crate::math::fitted::{EXP, EXP_STEP, EXP_STEP_TAIL, EXP2, EXPM1, LN_2_SHORT};
use crate::math::float::{Both, Float, lit, scaled_horner, two_to};
use crate::math::lane::{Int, Lane, Real};
use crate::math::wide::Wide;

/// A power 2^(`steps` / `STEPS`) (1 + p) that is not yet put together. `f64` reads sixteenths of an
/// octave from a table; in `f32` the shorter polynomial would not repay that.
#[derive(Clone, Copy)]
pub struct Power<R: Real> {
    steps: R,
    /// Ends with `steps` and the offset that `LIFT` calls for.
    bits: R::Int,
    /// p in `f64`; (1 + p) / 2^`LIFT` in `f32`.
    rest: R,
}

impl<R: Real> Power<R> {
    const STEPS: i32 = if R::SINGLE { 1 } else { 16 };
    /// Results are built this many octaves too high, so that one last product rounds the subnormal ones.
    const LIFT: i32 = R::FRACTION as i32 + 3;
    const OFFSET: i32 = if R::SINGLE { Self::LIFT + R::MAX_EXP } else { Self::LIFT * Self::STEPS };
    /// The highest natural logarithm for which [`value`](Self::value) is right.
    pub const HIGHEST: f64 = if R::SINGLE { 70.0 } else { 670.0 };
    /// The lowest. Its exponent field is 0, which gives zero without the slow path of an underflow.
    pub const LOWEST: f64 = -(R::MAX_EXP + Self::LIFT) as f64 / LOG2_E;
    /// A natural logarithm that is just too high for a finite power.
    const INFINITE: f64 = (R::MAX_EXP as f64 + 1.25) / LOG2_E;
    /// No finite factor brings e to this power, or its inverse, back into range.
    pub const FAR: f64 = if R::SINGLE { 256.0 } else { 2048.0 };

    #[inline(always)]
    fn new((steps, bits): (R, R::Int), r: R, slope: Both<&[f64]>, precise: bool) -> Self {
        let rest = if R::SINGLE {
            let scale = two_to(-Self::LIFT);
            scaled_horner(r, slope.0, scale).fma(r, lit(scale))
        } else if precise {
            r.poly(slope).fma(r, R::entry(EXP_STEP_TAIL, bits))
        } else {
            r.poly(slope) * r
        };
        Power { steps, bits, rest }
    }

    /// The number of steps nearest to the natural logarithm `x`, and the two parts of one step.
    #[inline(always)]
    fn steps_in(x: R) -> ((R, R::Int), [R; 2]) {
        let (steps, [hi, lo]) = (f64::from(Self::STEPS), R::of(LN_2_SHORT));
        (x.nearest_multiple(LOG2_E * steps, Self::OFFSET), [lit(hi / steps), lit(lo / steps)])
    }

    /// e^`x`, for magnitudes up to `FAR`.
    #[inline(always)]
    pub fn of(x: R) -> Self {
        let (whole, [hi, lo]) = Self::steps_in(x);
        Self::new(whole, whole.0.fma(-lo, whole.0.fma(-hi, x)), EXP, false)
    }

    /// e^(`a` `b` + `small`), without rounding the exponent. The error is little over 0.5 in `f64`.
    #[inline(always)]
    pub fn of_product(a: R, b: R, small: R) -> Self {
        let (whole, [hi, lo]) = Self::steps_in(a.fma(b, small));
        Self::new(whole, a.fma(b, whole.0 * -hi) + whole.0.fma(-lo, small), EXP, true)
    }

    /// e^`x`.
    #[inline(always)]
    pub fn of_wide(x: Wide<R>) -> Self {
        Self::of_product(x.hi, lit(1.0), x.lo)
    }

    /// The power as arguments for a patch.
    #[inline(always)]
    pub fn numbers(self) -> [R; 2] {
        [R::from_bits(self.bits), self.rest]
    }

    /// The inverse of [`numbers`](Self::numbers).
    #[inline(always)]
    pub fn from_numbers([shifted, rest]: [R; 2]) -> Self {
        Power { steps: shifted - (R::SHIFTER + f64::from(Self::OFFSET)), bits: shifted.to_bits(), rest }
    }

    /// Whether the power's natural logarithm is within about `reach` of zero.
    #[inline(always)]
    pub fn within(self, reach: f64) -> R::Bool {
        self.steps.abs().under(reach * LOG2_E * f64::from(Self::STEPS))
    }

    /// The power times 2^`LIFT`, if its steps were those that `bits` ends with.
    #[inline(always)]
    fn stepped(self, bits: R::Int) -> R {
        let step = R::from_bits(self.bits.lookup(EXP_STEP) + (bits << (R::FRACTION - 4)));
        step.fma(self.rest, step)
    }

    /// The power, if its logarithm is between `LOWEST` and `HIGHEST`.
    #[inline(always)]
    pub fn value(self) -> R {
        if R::SINGLE {
            R::from_bits(self.bits << R::FRACTION) * self.rest
        } else {
            self.stepped(self.bits) * two_to(-Self::LIFT)
        }
    }

    /// A number near 1 and the power of two that it is to be scaled by.
    #[inline(always)]
    pub fn parts(self) -> (R, R) {
        if R::SINGLE {
            (self.rest * two_to(Self::LIFT), self.steps)
        } else {
            (self.stepped(self.bits & 15), (self.steps / 16.0).floor())
        }
    }

    /// The power, if its logarithm is between `LOWEST` and `INFINITE`. It is above 1 only where `large`.
    #[inline(always)]
    fn saturated(self, large: R::Bool) -> R {
        let octaves = Self::LIFT + 1;
        let bits = Lane::select(large, self.bits - i64::from(octaves * Self::STEPS), self.bits);
        if R::SINGLE {
            let value = Power { bits, ..self }.value();
            R::select(large, value * two_to(octaves), value)
        } else {
            self.stepped(bits) * R::select(large, lit(2.0), lit(two_to(-Self::LIFT)))
        }
    }
}

/// e^`x`.
#[inline(always)]
pub fn exp<R: Real>(x: R) -> R {
    Power::of(x.at_least(Power::<R>::LOWEST).at_most(Power::<R>::INFINITE)).saturated(x.over(0.0))
}

/// 2^`x`.
#[inline(always)]
pub fn exp2<R: Real>(x: R) -> R {
    let x = x.at_least(Power::<R>::LOWEST * LOG2_E).at_most(Power::<R>::INFINITE * LOG2_E);
    let steps = f64::from(Power::<R>::STEPS);
    let whole = x.nearest_multiple(steps, Power::<R>::OFFSET);
    Power::new(whole, whole.0.fma(lit(-1.0 / steps), x), EXP2, false).saturated(x.over(0.0))
}

/// `x` as k ln 2 + r: bits that end with k + `offset`, and r, whose first part is exact.
#[inline(always)]
pub(super) fn octaves<R: Real>(x: R, offset: i32) -> (R::Int, Wide<R>) {
    let ((k, bits), [hi, lo]) = (x.nearest_multiple(LOG2_E, offset), R::of(LN_2_SHORT));
    (bits, Wide { hi: k.fma(lit(-hi), x), lo: k * -lo })
}

/// The argument beyond which 2^k, for the k of `octaves`, may overflow.
pub const LAST_OCTAVE: Both<f64> = Both(86.0, 707.0);

/// (1 + `rest`) times the power of two whose exponent field would be the end of `bits`, for an
/// argument `x` beyond [`LAST_OCTAVE`].
#[inline(always)]
pub(super) fn near_overflow<R: Real>(x: R, usual: R, bits: R::Int, rest: R) -> R {
    patch!(x.over(R::of(LAST_OCTAVE)), [usual], [x, R::from_bits(bits), rest], |[x, bits, rest]| {
        let scale = R::from_bits((bits.to_bits() - 8) << R::FRACTION);
        [R::select(x.over(R::of(LAST_OCTAVE) + 5.0), lit(f64::INFINITY), scale.fma(rest, scale) * 256.0)]
    })[0]
}

/// e^`x` - 1.
#[inline(always)]
pub fn expm1<R: Real>(x: R) -> R {
    let (bits, exact) = octaves(x.at_least(-40.0), R::MAX_EXP);
    let (scale, r) = (R::from_bits(bits << R::FRACTION), exact.rounded());
    let curve = (r * r).fma(r.poly(EXPM1), exact.lo);
    // Where the linear part cancels against 1, it is exact.
    let usual = scale.fma(curve, scale.fma(exact.hi, scale - 1.0));
    near_overflow(x, usual.signed_as(x), bits, exact.hi + curve)
}
