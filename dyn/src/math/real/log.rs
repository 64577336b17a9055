//! Logarithms.

use crate::math::fitted::{
    ATANH, HALF_LOG, HALF_LOG_TAIL, LN_2, LN_2_SHORT, LOG, LOG_CENTRE, LOG_INVERSE, LOG2_E, LOG10_2, LOG10_E,
};
use crate::math::float::{Both, Float, lit, two_to};
use crate::math::lane::Real;
use crate::math::wide::Wide;

/// A number as 2^k z, with z between about 0.7 and 1.4. That range is cut into intervals of equally
/// many numbers, with 1 at the centre of one of them.
#[derive(Clone, Copy)]
pub struct Split<R: Real> {
    /// k times 2^`FRACTION`; or the logarithm itself, where that is infinite or NaN.
    octaves: R,
    z: R,
    /// The top bits of its fraction field number the interval.
    offset: R::Int,
}

impl<R: Real> Split<R> {
    /// The bits that the numbers of one interval do not share.
    const WIDTH: u32 = R::FRACTION - if R::SINGLE { 3 } else { 4 };
    /// The bits of the lowest z.
    const LOWEST: i64 = if R::SINGLE { 0x3f38_0000 } else { 0x3fe6_8000 << 32 };
    const PER_OCTAVE: f64 = two_to(-(R::FRACTION as i32));

    #[inline(always)]
    fn of_bits(bits: R::Int) -> Self {
        let offset = bits - Self::LOWEST;
        let exponent = offset & !R::FRACTION_MASK;
        Split { octaves: R::from_int(exponent), z: R::from_bits(bits - exponent), offset }
    }

    /// Splits a positive normal number.
    #[inline(always)]
    pub fn of_normal(x: R) -> Self {
        Self::of_bits(x.to_bits())
    }

    /// Splits a positive finite number.
    #[inline(always)]
    pub fn of_positive(x: R) -> Self {
        let lifted = (x * two_to(R::FRACTION as i32)).to_bits() - (i64::from(R::FRACTION) << R::FRACTION);
        Self::of_bits(R::select(x.under(R::MIN_NORMAL), R::from_bits(lifted), x).to_bits())
    }

    /// The split of `x`, also where that is zero, negative, infinite or NaN.
    #[inline(always)]
    fn or_special(self, x: R) -> Self {
        Split { octaves: or_special_log(x, self.octaves), ..self }
    }

    /// Splits any number.
    #[inline(always)]
    pub fn of(x: R) -> Self {
        Self::of_positive(x).or_special(x)
    }

    /// z over its interval's centre, less 1. `f32` has no table, and takes every centre as 1.
    #[inline(always)]
    fn reduced(self) -> R {
        if R::SINGLE { self.z - 1.0 } else { self.z.fma(R::entry(LOG_INVERSE, self.offset >> Self::WIDTH), lit(-1.0)) }
    }

    #[inline(always)]
    fn centre_log(self) -> R {
        R::entry(LOG_CENTRE, self.offset >> Self::WIDTH)
    }

    /// The logarithm, given that of 1 + [`reduced`](Self::reduced).
    #[inline(always)]
    fn joined(self, near: R) -> R {
        let log_z = if R::SINGLE { near } else { near + self.centre_log() };
        self.octaves.fma(lit(R::of(LN_2)[0] * Self::PER_OCTAVE), log_z)
    }

    /// The natural logarithm.
    #[inline(always)]
    pub fn log(self) -> R {
        let r = self.reduced();
        self.joined((r * r).fma(r.poly(LOG), r))
    }

    /// The natural logarithm plus a correction, which is added before the last roundings.
    #[inline(always)]
    pub fn log_plus(self, correction: R) -> R {
        let r = self.reduced();
        self.joined(r + (r * r).fma(r.poly(LOG), correction))
    }

    /// Half of the natural logarithm, with a relative error near 2^-65 (2^-33 in `f32`). The second
    /// part can be as large as 2^-11 of the first.
    #[inline(always)]
    pub fn half_log(self) -> Wide<R> {
        let (index, [first, second]) = (self.offset >> Self::WIDTH, R::of(LN_2_SHORT));
        let hi = self.octaves.fma(lit(first * Self::PER_OCTAVE / 2.0), R::entry(R::of(HALF_LOG), index));
        let lo = self.octaves.fma(lit(second * Self::PER_OCTAVE / 2.0), R::entry(R::of(HALF_LOG_TAIL), index));
        // With c the centre, log(z / c) / 2 = atanh(s) for s = (z - c) / (z + c).
        let interval = self.offset & (R::FRACTION_MASK >> Self::WIDTH << Self::WIDTH);
        let twice_centre = R::from_bits(interval + (Self::LOWEST + (1 << (Self::WIDTH - 1)) + (1 << R::FRACTION)));
        let difference = twice_centre.fma(lit(-0.5), self.z);
        let inverse = lit::<R>(1.0) / (twice_centre + difference);
        let s = difference * inverse;
        let residual = (-s).fma(difference, (-s).fma(twice_centre, difference));
        let square = s * s;
        let lo = (s * square).fma(square.poly(ATANH), residual.fma(inverse.fma(square, inverse), lo));
        let sum = Wide::ordered_sum(hi, s);
        Wide { hi: sum.hi, lo: sum.lo + lo }
    }

    /// `factor` log z + `addend`, rounded about once.
    #[inline(always)]
    fn in_base(self, factor: Both<[f64; 2]>, addend: R) -> R {
        let (r, [hi, lo]) = (self.reduced(), R::of(factor));
        let linear = if R::SINGLE { Wide { hi: r, lo: lit(0.0) } } else { Wide::ordered_sum(self.centre_log(), r) };
        let curve = (r * r).fma(r.poly(LOG), linear.lo);
        linear.hi.fma(lit(hi), curve.fma(lit(hi), linear.hi.fma(lit(lo), addend)))
    }
}

/// `usual` where `x` is positive and finite, and elsewhere the logarithm of `x`.
#[inline(always)]
pub(in crate::math) fn or_special_log<R: Real>(x: R, usual: R) -> R {
    let special = R::select(x.is(0.0), lit(f64::NEG_INFINITY), lit(f64::NAN));
    R::select(x.le(lit(0.0)), special, R::select(x.under(f64::INFINITY), usual, x))
}

/// The natural logarithm.
#[inline(always)]
pub fn log<R: Real>(x: R) -> R {
    Split::of(x).log()
}

/// The logarithm to base 2. It is exact for powers of two.
#[inline(always)]
pub fn log2<R: Real>(x: R) -> R {
    let split = Split::of(x);
    split.octaves.fma(lit(Split::<R>::PER_OCTAVE), split.in_base(LOG2_E, lit(0.0)))
}

/// The logarithm to base 10. It is whole for the nearest numbers to powers of ten.
#[inline(always)]
pub fn log10<R: Real>(x: R) -> R {
    let (split, [hi, lo], unit) = (Split::of(x), R::of(LOG10_2), Split::<R>::PER_OCTAVE);
    split.octaves.fma(lit(hi * unit), split.in_base(LOG10_E, split.octaves * (lo * unit)))
}

/// log(`x`) + `correction`, for an `x` that is not subnormal. It ignores the NaN that a correction
/// comes to when `x` is 0 or infinite.
#[inline(always)]
pub(super) fn corrected_log<R: Real>(x: R, correction: R) -> R {
    Split::of_normal(x).or_special(x).log_plus(R::select(correction.eq(correction), correction, lit(0.0)))
}

/// log(1 + `x`).
#[inline(always)]
pub fn log1p<R: Real>(x: R) -> R {
    let sum = x + 1.0;
    corrected_log(sum, (x - (sum - 1.0)) / sum).signed_as(x)
}
