//! Integers of more than 64 bits, as lists of 64-bit *words* with the lowest first.

use super::call::Lowered;
use super::emit;
use crate::ir::{Op, Ty, Value};

/// An integer of 128 bits. As a value of the graph, it has the place of a `c128`.
#[derive(Clone, Copy)]
pub(super) struct Wide {
    pub low: Value,
    pub high: Value,
}

pub(super) fn word(value: i128) -> Value {
    emit::int(Ty::I64, value)
}

/// An operation on an integer and a constant.
pub(super) fn with(op: Op, value: Value, constant: i128) -> Value {
    emit::op(op, [value, emit::int(emit::ty(value), constant)])
}

/// A comparison of an integer with a constant.
pub(super) fn is(value: Value, op: Op, constant: i128) -> Value {
    emit::compare(op, value, emit::int(emit::ty(value), constant))
}

pub(super) fn either(values: impl IntoIterator<Item = Value>) -> Value {
    values.into_iter().reduce(|a, b| emit::op(Op::Or, [a, b])).expect("there is at least one")
}

impl From<Lowered> for Wide {
    fn from(Lowered { value, second }: Lowered) -> Wide {
        let [low, high] =
            [value, second.expect("it has two parts")].map(|part| emit::to(Op::Bitcast, Ty::I64, &[part]));
        Wide { low, high }
    }
}

impl From<Wide> for Lowered {
    fn from(Wide { low, high }: Wide) -> Lowered {
        [low, high].map(|word| emit::to(Op::Bitcast, Ty::F64, &[word])).into()
    }
}

impl Wide {
    pub fn from_signed(low: Value) -> Wide {
        Wide { low, high: with(Op::Sar, low, 63) }
    }

    pub fn is_not_zero(self) -> Value {
        is(either([self.low, self.high]), Op::Ne, 0)
    }

    pub fn plus(self, other: Wide) -> Wide {
        let low = emit::op(Op::Add, [self.low, other.low]);
        let carry = emit::convert(emit::compare(Op::Below, low, self.low), Ty::I64);
        Wide { low, high: emit::op(Op::Add, [emit::op(Op::Add, [self.high, other.high]), carry]) }
    }

    pub fn negated_if(self, condition: Value) -> Wide {
        let [low, high] = negated_if(condition, [self.low, self.high]);
        Wide { low, high }
    }

    /// It, taken as unsigned, shifted left by `count` bits, or right if that is negative.
    pub fn shifted(self, count: Value) -> Wide {
        // The bits that a word gives to another that lies so many bits above it. A shift by a negative count gives 0.
        let share = |word: Value, distance: i128| {
            let left = with(Op::Sub, count, distance);
            either([emit::op(Op::Shl, [word, left]), emit::op(Op::Shr, [word, emit::op(Op::Neg, [left])])])
        };
        Wide {
            low: either([share(self.low, 0), share(self.high, -64)]),
            high: either([share(self.low, 64), share(self.high, 0)]),
        }
    }
}

fn negated_if<const N: usize>(condition: Value, words: [Value; N]) -> [Value; N] {
    // Negating inverts every word above the lowest that is not zero.
    let mut lower_bits = word(0);
    words.map(|own| {
        let negated = emit::select(is(lower_bits, Op::Eq, 0), emit::op(Op::Neg, [own]), emit::op(Op::Not, [own]));
        lower_bits = either([lower_bits, own]);
        emit::select(condition, negated, own)
    })
}

/// The `f64` nearest to a signed integer times two to the power `exponent`, which is from -2000 to 1800. If that is
/// subnormal, it must need no rounding.
pub(super) fn nearest_float<const N: usize>(words: [Value; N], exponent: Value) -> Value {
    let is_negative = is(words[N - 1], Op::Lt, 0);
    let words = negated_if(is_negative, words);
    // Only the two highest words that are in use count in full. Of the `rest`, it matters only whether there is any.
    let (mut high, mut low, mut rest, mut dropped_bits) = (words[1], words[0], word(0), word(0));
    for top in 2..N {
        let is_used = is(words[top], Op::Ne, 0);
        high = emit::select(is_used, words[top], high);
        low = emit::select(is_used, words[top - 1], low);
        rest = emit::select(is_used, either(words[..top - 1].iter().copied()), rest);
        dropped_bits = emit::select(is_used, word(64 * (top as i128 - 1)), dropped_bits);
    }
    // Those are cut to 96 bits. Each half of that is exact as a float, so their sum is the only rounding.
    let excess = emit::select(is(with(Op::Shr, high, 32), Op::Ne, 0), word(32), word(0));
    let cut = Wide { low, high }.shifted(emit::op(Op::Neg, [excess]));
    let rest = either([rest, emit::op(Op::Shl, [low, emit::op(Op::Sub, [word(64), excess])])]);
    let upper = either([with(Op::Shl, cut.high, 16), with(Op::Shr, cut.low, 48)]);
    let lower = either([with(Op::And, cut.low, (1 << 48) - 1), emit::convert(is(rest, Op::Ne, 0), Ty::I64)]);
    let [upper, lower] = [upper, lower].map(|half| emit::convert(half, Ty::F64));
    let rounded = emit::op(Op::Fma, [upper, emit::float(Ty::F64, 2f64.powi(48)), lower]);

    // One power of two might not fit a float, so it is taken as two.
    let exponent = emit::op(Op::Add, [exponent, emit::op(Op::Add, [dropped_bits, excess])]);
    let half = with(Op::Sar, exponent, 1);
    let magnitude = [half, emit::op(Op::Sub, [exponent, half])].into_iter().fold(rounded, |product, exponent| {
        let power = emit::to(Op::Bitcast, Ty::F64, &[with(Op::Shl, with(Op::Add, exponent, 1023), 52)]);
        emit::op(Op::Mul, [product, power])
    });
    emit::select(is_negative, emit::op(Op::Neg, [magnitude]), magnitude)
}
