//! Conversions between `f32` and the bits of an `f16`. They have no branches, so loops over them are vectorised.

use super::float::two_to;

/// How many more bits of fraction an `f32` has, and how much larger the bias of its exponent is.
const EXTRA_BITS: u32 = 13;
const EXTRA_BIAS: u32 = 127 - 15;
const SIGN: u32 = 0x8000;
const INFINITY: u32 = 0x7c00;
const NAN: u32 = 0x7e00;
const LEAST_NORMAL: u32 = 0x400;

/// The number that has these 16 bits.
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
