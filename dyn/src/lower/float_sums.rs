//! Lowers the steps by which floats are added up as integers, so that the order of the terms cannot change their sum.
//!
//! The exponents are cut into *bands* of 32. A float is a whole number of its band's unit, and that number is its
//! *magnitude*. Its *class* is twice its band, and one more if it is negative. Infinities are a band above all others,
//! and NaNs are above those. The *top* of a group is the highest class among its terms.
//!
//! A group's sum is the exact sum of its terms in the top band and the three below, rounded once. Each term that is left
//! out is less than 2^-96 of the largest. The exact sum is kept as a *high part* and a *low part*, each of 128 bits.

use super::call::{Call, Lowered, Operand, lane};
use super::emit;
use super::wide::{Wide, either, is, nearest_float, with, word};
use crate::ir::{Op, Ty, Value};

/// The base-two logarithm of the exponents in a band.
pub(super) const BAND_BITS: i128 = 5;
/// This is added to a biased exponent, so that everyday numbers, from 2^-16 to 2^16, share one band.
pub(super) const BAND_OFFSET: i128 = 17;
/// How many bands count towards a sum.
pub(crate) const COUNTED_BANDS: usize = 4;
/// The bits that a term gives to the low part. It gives at most 90 to the high part.
const LOW_BITS: i128 = 91;
/// The most terms for which neither part can overflow.
pub(crate) const MOST_TERMS: u64 = 1 << (127 - LOW_BITS);

/// The layout of `f32` or `f64`.
#[derive(Clone, Copy)]
pub(crate) struct Format {
    /// The integer lane of its size.
    bits: Ty,
    pub(super) fraction_bits: i128,
    pub(super) bias: i128,
}

impl Format {
    pub const fn of(float: Ty) -> Format {
        match float {
            Ty::F32 => Format { bits: Ty::I32, fraction_bits: 23, bias: 127 },
            _ => Format { bits: Ty::I64, fraction_bits: 52, bias: 1023 },
        }
    }

    /// The class of positive infinity.
    fn infinite_class(self) -> i128 {
        2 * (((2 * self.bias + BAND_OFFSET) >> BAND_BITS) + 1)
    }

    /// How many classes there are.
    pub fn classes(self) -> usize {
        self.infinite_class() as usize + 4
    }
}

/// The format of a float, its bits, and its bits without the sign.
fn taken_apart(x: &Operand) -> (Format, Value, Value) {
    let format = Format::of(lane(x.ty));
    let bits = emit::to(Op::Bitcast, format.bits, &[x.real(lane(x.ty))]);
    (format, bits, with(Op::And, bits, i128::from(format.bits.sign_bit() - 1)))
}

pub(crate) fn class(call: &Call) -> Lowered {
    let (Format { bits: ty, fraction_bits, bias }, bits, unsigned) = taken_apart(&call.operands[0]);
    let infinity = (2 * bias + 1) << fraction_bits;
    let offset = with(Op::Add, unsigned, BAND_OFFSET << fraction_bits);
    let band =
        [infinity - 1, infinity].into_iter().fold(with(Op::Shr, offset, fraction_bits + BAND_BITS), |band, bound| {
            let is_beyond = emit::compare(Op::Lt, emit::int(ty, bound), unsigned);
            emit::op(Op::Add, [band, emit::convert(is_beyond, ty)])
        });
    let sign = with(Op::Shr, bits, ty.sign_bit().ilog2().into());
    call.integer(either([emit::op(Op::Add, [band, band]), sign]))
}

pub(crate) fn magnitude(call: &Call) -> Lowered {
    let (Format { bits: ty, fraction_bits, .. }, _, unsigned) = taken_apart(&call.operands[0]);
    // One less than the biased exponent. A subnormal number has that of the least normal one, and no leading bit.
    let exponent = with(Op::Shr, unsigned, fraction_bits);
    let lowered = emit::op(Op::Sub, [exponent, emit::convert(emit::compare(Op::Lt, emit::int(ty, 0), exponent), ty)]);
    let digits = emit::op(Op::Sub, [unsigned, with(Op::Shl, lowered, fraction_bits)]);
    let shift = with(Op::And, with(Op::Add, lowered, BAND_OFFSET + 1), (1 << BAND_BITS) - 1);
    let [digits, shift] = [digits, shift].map(widened);
    let high = if ty == Ty::I32 { word(0) } else { emit::op(Op::Shr, [digits, emit::op(Op::Sub, [word(64), shift])]) };
    Wide { low: emit::op(Op::Shl, [digits, shift]), high }.into()
}

/// An unsigned integer with 64 bits.
fn widened(x: Value) -> Value {
    if emit::ty(x) == Ty::I32 { emit::to(Op::Widen, Ty::I64, &[x]) } else { x }
}

/// The class that is the second operand, or 0 if the magnitude that is the first is 0.
pub(crate) fn class_if_used(call: &Call) -> Lowered {
    let [magnitude, class] = call.operands();
    emit::select(Wide::from(magnitude.lowered).is_not_zero(), class.int(call.lane), emit::int(call.lane, 0)).into()
}

/// The format that a class belongs to, which its range tells.
fn format_of(class: &Operand) -> Format {
    let single = Format::of(Ty::F32);
    if class.ty.range.hi < single.classes() as i128 { single } else { Format::of(Ty::F64) }
}

/// The lowest band that counts.
fn lowest_band(top: Value) -> Value {
    with(Op::Sub, with(Op::Shr, top, 1), COUNTED_BANDS as i128 - 1)
}

/// What a magnitude of some class gives to one part of a sum that has some top. `cut` takes that part of the magnitude,
/// given how many bits its unit is above the lowest band's.
fn part(call: &Call, cut: impl FnOnce(Wide, Value) -> Wide) -> Lowered {
    let [magnitude, class, top] = call.operands();
    let (infinite, class, top) = (format_of(top).infinite_class(), class.int(Ty::I64), top.int(Ty::I64));
    let bands_up = emit::op(Op::Sub, [with(Op::Shr, class, 1), lowest_band(top)]);
    // Beside a negative infinity, all that matters is whether there is a positive one.
    let is_beside_infinity = emit::compare(Op::Le, word(infinite), top);
    let is_spurned = emit::op(Op::And, [is_beside_infinity, is(class, Op::Ne, infinite)]);
    let is_left_out = either([is(bands_up, Op::Lt, 0), is_spurned]);
    let Wide { low, high } = magnitude.lowered.into();
    let [low, high] = [low, high].map(|own| emit::select(is_left_out, word(0), own));
    cut(Wide { low, high }, with(Op::Shl, bands_up, BAND_BITS))
        .negated_if(is(with(Op::And, class, 1), Op::Ne, 0))
        .into()
}

pub(crate) fn high_part(call: &Call) -> Lowered {
    part(call, |magnitude, shift| magnitude.shifted(with(Op::Sub, shift, LOW_BITS)))
}

pub(crate) fn low_part(call: &Call) -> Lowered {
    part(call, |magnitude, shift| low_bits(magnitude.shifted(shift)))
}

fn low_bits(wide: Wide) -> Wide {
    Wide { high: with(Op::And, wide.high, (1 << (LOW_BITS - 64)) - 1), ..wide }
}

/// The float that a high part, a low part and a top stand for.
pub(crate) fn rounded(call: &Call) -> Lowered {
    let [high, low, top] = call.operands();
    let (format, top, low) = (format_of(top), top.int(Ty::I64), Wide::from(low.lowered));
    let high = Wide::from(high.lowered).plus(Wide::from_signed(with(Op::Sar, low.high, LOW_BITS - 64)));
    let (low, up, down) = (low_bits(low), LOW_BITS - 64, 128 - LOW_BITS);
    let words = [
        low.low,
        either([low.high, with(Op::Shl, high.low, up)]),
        either([with(Op::Shr, high.low, down), with(Op::Shl, high.high, up)]),
        with(Op::Sar, high.high, down),
    ];
    let unit =
        with(Op::Sub, with(Op::Shl, lowest_band(top), BAND_BITS), BAND_OFFSET + format.bias + format.fraction_bits);
    let finite = emit::convert(nearest_float(words, unit), call.lane);

    let (infinite, float) = (format.infinite_class(), |value| emit::float(call.lane, value));
    let is_only_negative = emit::op(Op::And, [is(top, Op::Eq, infinite + 1), is(either(words), Op::Eq, 0)]);
    let special = emit::select(is_only_negative, float(f64::NEG_INFINITY), float(f64::NAN));
    let special = emit::select(is(top, Op::Eq, infinite), float(f64::INFINITY), special);
    emit::select(is(top, Op::Lt, infinite), finite, special).into()
}
