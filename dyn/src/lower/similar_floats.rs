//! Lowers a quicker way to [the sums of floats](super::float_sums), which assumes that all the terms are *similar*.
//!
//! Similar floats are zero, or lie in four neighbouring bands: that of the `largest` term in a small sample, one above it and
//! two below. Then no group leaves out a term. So a table needs just a signed total for each of those bands, and one pass fills it.

use super::call::{Call, Lowered, Operand, lane};
use super::emit;
use super::float_sums::{BAND_BITS, BAND_OFFSET, COUNTED_BANDS, Format};
use super::kernel::Lowering;
use super::wide::{Wide, either, is, nearest_float, with, word};
use crate::DType;
use crate::graph::Id;
use crate::ir::{Op, Ty, Value};
use crate::plan::{Fault, Tally};

// All the work is done on `f64`.
const FRACTION_BITS: i128 = Format::of(Ty::F64).fraction_bits;
const BIAS: i128 = Format::of(Ty::F64).bias;

/// The exponents in a band.
const BAND: i128 = 1 << BAND_BITS;
/// How many of the four bands are below the sample's.
const BANDS_BELOW: i128 = 2;
/// The least and the greatest that the lowest band can be. Between them, every band's unit is a normal float.
const LOWEST_BANDS: [i128; 2] = [3, 60];
/// These bits of a float's distance from the [floor] are the number of its band among the four. If any of the
/// next bits is set, it is in none of them.
const OWN_BAND: i128 = (COUNTED_BANDS as i128 - 1) << (FRACTION_BITS + BAND_BITS);
const OTHER_BANDS: i128 = (1 << 63) - ((COUNTED_BANDS as i128) << (FRACTION_BITS + BAND_BITS));

/// How a term is written as an integer.
struct Digits {
    /// A band's unit is so many bits below its least float.
    precision: i128,
    /// The bits in each of the integer's two digits.
    bits: u8,
}

impl Digits {
    fn of(float: DType) -> Digits {
        Digits { precision: Format::of(Ty::of(float)).fraction_bits, bits: if float == DType::F32 { 32 } else { 42 } }
    }
}

/// The tally that adds up the [`digits`] of floats of this type.
pub(crate) fn tally(float: DType) -> Tally {
    Tally::SplitAdd { bits: Digits::of(float).bits }
}

fn bits_of(float: Value) -> Value {
    emit::to(Op::Bitcast, Ty::I64, &[float])
}

/// The bits of the least float in the lowest of the four bands.
fn floor(largest: &Operand) -> Value {
    let largest = largest.real(Ty::F64);
    // A sample of zeros tells nothing, so the terms are taken to be near 1.
    let is_zero = emit::compare(Op::Eq, largest, emit::zero_like(largest));
    let exponent = emit::select(is_zero, word(BIAS), with(Op::Shr, bits_of(largest), FRACTION_BITS));
    let lowest = with(Op::Sub, with(Op::Shr, with(Op::Add, exponent, BAND_OFFSET), BAND_BITS), BANDS_BELOW);
    let lowest = with(Op::Min, with(Op::Max, lowest, LOWEST_BANDS[0]), LOWEST_BANDS[1]);
    with(Op::Shl, with(Op::Sub, with(Op::Shl, lowest, BAND_BITS), BAND_OFFSET), FRACTION_BITS)
}

/// How far the bits of `x` are from the floor. Its sign changes only the highest bit of that.
fn distance(x: Value, floor: Value) -> Value {
    emit::op(Op::Sub, [bits_of(x), floor])
}

impl Lowering<'_> {
    /// The number of the band of `x` among the four. That of a zero is any of them.
    pub fn similar_band(&mut self, id: Id, x: Id, largest: Id) -> Lowered {
        let x = self.operand(x).real(Ty::F64);
        let distance = distance(x, floor(&self.operand(largest)));
        let is_outside = is(with(Op::And, distance, OTHER_BANDS), Op::Ne, 0);
        let is_not_zero = emit::compare(Op::Ne, x, emit::zero_like(x));
        self.raise(Fault::broken_assumption(), emit::op(Op::And, [is_outside, is_not_zero]));
        let band = with(Op::Shr, with(Op::And, distance, OWN_BAND), FRACTION_BITS + BAND_BITS);
        emit::convert(band, lane(self.ty(id))).into()
    }
}

/// A float in units of its band, as two signed digits.
pub(crate) fn digits(call: &Call) -> Lowered {
    let [x, largest] = call.operands();
    let (Digits { precision, bits }, x, floor) = (Digits::of(x.ty.dtype), x.real(Ty::F64), floor(largest));
    // Times this power of two, the high digit is before the point, and the low one after it.
    let at_floor = emit::op(Op::Sub, [word((2 * BIAS + precision - i128::from(bits)) << FRACTION_BITS), floor]);
    let scale = emit::op(Op::Sub, [at_floor, with(Op::And, distance(x, floor), OWN_BAND)]);
    let scale = emit::to(Op::Bitcast, Ty::F64, &[scale]);
    // Adding one of these rounds a small number to a digit, which is then in the low bits of the sum.
    let [for_high, for_low] =
        [0, bits].map(|below| emit::float(Ty::F64, 1.5 * 2_f64.powi(FRACTION_BITS as i32 - i32::from(below))));
    let high = emit::op(Op::Fma, [x, scale, for_high]);
    let rest = emit::op(Op::Fma, [x, scale, emit::op(Op::Sub, [for_high, high])]);
    let low = emit::op(Op::Add, [rest, for_low]);
    let digit = |sum: Value, added: Value| emit::op(Op::Sub, [bits_of(sum), bits_of(added)]);
    Wide { low: digit(low, for_low), high: digit(high, for_high) }.into()
}

/// A band's total, plus the whole units of that band which are in the total below it.
pub(crate) fn with_carry(call: &Call) -> Lowered {
    let [total, below] = call.operands().each_ref().map(|operand| Wide::from(operand.lowered));
    let low = either([with(Op::Shr, below.low, BAND), with(Op::Shl, below.high, 64 - BAND)]);
    total.plus(Wide { low, high: with(Op::Sar, below.high, BAND) }).into()
}

/// What the totals of the three lower bands have left after their carries, side by side in 96 bits.
pub(crate) fn remainders(call: &Call) -> Lowered {
    let remainder = |total: &Operand| with(Op::And, Wide::from(total.lowered).low, (1 << BAND) - 1);
    let [first, second, third] = call.operands().each_ref().map(remainder);
    Wide { low: either([first, with(Op::Shl, second, BAND)]), high: third }.into()
}

/// The float that the highest band's total and those remainders stand for.
pub(crate) fn rounded(call: &Call) -> Lowered {
    let [highest, remainders, largest] = call.operands();
    let (highest, remainders) = (Wide::from(highest.lowered), Wide::from(remainders.lowered));
    let words = [
        remainders.low,
        either([remainders.high, with(Op::Shl, highest.low, BAND)]),
        either([with(Op::Shr, highest.low, 64 - BAND), with(Op::Shl, highest.high, BAND)]),
        with(Op::Sar, highest.high, 64 - BAND),
    ];
    let least_exponent = with(Op::Sub, with(Op::Shr, floor(largest), FRACTION_BITS), BIAS);
    let unit = with(Op::Sub, least_exponent, Digits::of(call.result.dtype).precision);
    emit::convert(nearest_float(words, unit), call.lane).into()
}
