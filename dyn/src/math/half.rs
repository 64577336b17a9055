//! Conversions between numbers and the bits of a half: an `f16` or a `bf16`.
//!
//! Those for `f16` have no branches, so loops over them are vectorised.

use super::Native;
use super::float::two_to;
use super::lane::{Int, Lane, Real};
use crate::DType;

/// How many more bits of fraction an `f32` has, and how much larger the bias of its exponent is.
const EXTRA_BITS: u32 = 13;
const EXTRA_BIAS: u32 = 127 - 15;
const SIGN: u32 = 0x8000;
const INFINITY: u32 = 0x7c00;
const NAN: u32 = 0x7e00;
const LEAST_NORMAL: u32 = 0x400;

/// The value of the `f16` that has these bits.
#[inline(always)]
pub fn from_half(bits: u32) -> f32 {
    let magnitude = bits & (SIGN - 1);
    let bias = if magnitude >= INFINITY { 2 * EXTRA_BIAS } else { EXTRA_BIAS };
    let normal = (magnitude << EXTRA_BITS) + (bias << 23);
    let subnormal = (magnitude as i32 as f32 * two_to(-24) as f32).to_bits();
    f32::from_bits(if magnitude < LEAST_NORMAL { subnormal } else { normal } | (bits & SIGN) << 16)
}

/// The bits of the nearest `f16`, with ties to even.
#[inline(always)]
pub fn to_half(value: f32) -> u32 {
    let (size, bits) = (value.abs(), value.abs().to_bits());
    let rounded = (bits + (1 << (EXTRA_BITS - 1)) - 1 + (bits >> EXTRA_BITS & 1)) >> EXTRA_BITS;
    let normal = rounded.wrapping_sub(EXTRA_BIAS << 10).min(INFINITY);
    // The numbers just above a half are as far apart as subnormal `f16`s are.
    let subnormal = (size + 0.5).to_bits().wrapping_sub(0.5_f32.to_bits());
    let magnitude = if size < two_to(-14) as f32 { subnormal } else { normal };
    (if value.is_nan() { NAN } else { magnitude }) | value.to_bits() >> 16 & SIGN
}

/// The value of the `half` that has these bits.
#[inline]
pub fn value_of(bits: u16, half: DType) -> f32 {
    if half == DType::F16 { from_half(bits.into()) } else { f32::from_bits(u32::from(bits) << 16) }
}

/// The bits of the `half` that is nearest to a number, with ties to even.
#[inline]
pub fn nearest(value: f64, half: DType) -> u16 {
    let single = rounded_to_odd(Native(value));
    if half == DType::F16 { to_half(single.0) as u16 } else { to_bfloat(single).0 as u16 }
}

/// The bits of the `bf16` that is nearest to an `f32`, with ties to even.
#[inline(always)]
pub(crate) fn to_bfloat<R: Real>(single: R) -> R::Int {
    let bits = single.to_bits();
    let nearest = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    Lane::select(single.eq(single), nearest, Int::lit(0x7fc0))
}

/// Of the two `f32`s around an `f64`, the one whose last bit is set. Rounding that to a half gives what rounding the
/// `f64` itself would.
#[inline(always)]
pub(crate) fn rounded_to_odd<R: Real>(double: R) -> R::F32 {
    let (nearest, back) = (double.to_f32().to_bits(), R::from_f32(double.to_f32()));
    let truncated = Lane::select(back.abs().gt(double.abs()), nearest - 1, nearest);
    Real::from_bits(Lane::select(back.eq(double), nearest, truncated | Int::lit(1)))
}
