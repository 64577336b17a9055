//! Counter-based random numbers. Each 64-bit lane holds one 32-bit word, and `D` is the family's `f64`.

use super::float::{Float, lit, two_to};
use super::lane::{Int, Real};
use super::real::log::Split;
use super::real::trig::sin_pi_near_zero;

/// Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011). Only the low 32 bits of each input count.
#[inline(always)]
pub fn philox<I: Int>(counter: [I; 4], key: [I; 2]) -> [I; 4] {
    let [mut a, mut b, mut c, mut d] = counter;
    // The high halves fill with rubbish that no product reads, so they are cleared only at the end.
    for round in 0..10 {
        let (first, second) = (a.mul_wide(I::lit(0xd251_1f53)), c.mul_wide(I::lit(0xcd9e_8d57)));
        a = (second >> 32) ^ b ^ (key[0] + round * 0x9e37_79b9);
        c = (first >> 32) ^ d ^ (key[1] + round * 0xbb67_ae85);
        (b, d) = (second, first);
    }
    [a & 0xffff_ffff, b & 0xffff_ffff, c & 0xffff_ffff, d & 0xffff_ffff]
}

/// A multiple of 2^-53 in [0, 1), from the first word and the high bits of the second.
#[inline(always)]
pub fn uniform<D: Real>(words: [D::Int; 4]) -> D {
    fraction(words[0], words[1], 0.0)
}

/// A standard normal draw, by the Box-Muller transform. It reaches 8.57 standard deviations.
#[inline(always)]
pub fn normal<D: Real>(words: [D::Int; 4]) -> D {
    let radius = (Split::of_normal(-fraction::<D>(words[0], words[1], 1.0)).log() * -2.0).sqrt();
    // Over half a turn the sine already takes each value as often as over a whole one.
    radius * sin_pi_near_zero(fraction::<D>(words[2], words[3], 0.5))
}

/// A uniform multiple of 2^-53 in [0, 1), less `offset`. No step rounds.
#[inline(always)]
fn fraction<D: Real>(high: D::Int, low: D::Int, offset: f64) -> D {
    let high = D::from_bits(high | Int::lit(D::pattern(two_to(20))));
    let low = D::from_bits((low >> 11) | Int::lit(D::pattern(0.5)));
    (high - lit::<D>(two_to(20) + 0.5 + offset)) + low
}
