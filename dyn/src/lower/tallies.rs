//! Lowers the steps that turn values into the amounts of [tallies](crate::plan::Tally), and entries back into values.

use super::call::{Call, Lowered, lane};
use super::emit;
use super::flaws::Flaws;
use super::kernel::Lowering;
use super::ordering::flip_negative;
use super::wide::{Wide, nearest_float, with, word};
use crate::graph::{Id, Node};
use crate::ir::{Op, Ty, Value};
use crate::{DType, FormulaError};

/// The pair of a slot and an amount has no value of its own: its stage stores the two operands.
pub(crate) fn entry(call: &Call) -> Lowered {
    call.operands[0].lowered
}

/// Every bit of an integer inverted, if the second operand is the literal `true`.
fn inverted_if_told(call: &Call, bits: Value) -> Value {
    if *call.operands[1].node == Node::Bool(true) { emit::op(Op::Not, [bits]) } else { bits }
}

fn sign_bit(ty: Ty) -> Value {
    emit::int(ty, ty.sign_bit().into())
}

/// The *rank* of a real number: an unsigned integer that grows with it, or that shrinks if the second operand is true.
/// Either way, NaN has the highest.
pub(crate) fn rank(call: &Call) -> Lowered {
    let x = &call.operands[0];
    if x.ty.is_whole() {
        let bias = if x.ty.dtype == DType::U64 { word(0) } else { sign_bit(Ty::I64) };
        return inverted_if_told(call, emit::op(Op::Xor, [x.int(Ty::I64), bias])).into();
    }
    let (float, ty) = (x.real(lane(x.ty)), if lane(x.ty).is_wide() { Ty::I64 } else { Ty::I32 });
    let bits = emit::to(Op::Bitcast, ty, &[float]);
    let rank = inverted_if_told(call, emit::op(Op::Xor, [flip_negative(bits), sign_bit(ty)]));
    let rank = emit::select(emit::compare(Op::Eq, float, float), rank, emit::int(ty, -1));
    if ty == Ty::I32 { emit::to(Op::Widen, Ty::I64, &[rank]) } else { rank }.into()
}

/// The number that has a rank.
pub(crate) fn of_rank(call: &Call) -> Lowered {
    let ty = if call.lane == Ty::F32 { Ty::I32 } else { Ty::I64 };
    let rank = inverted_if_told(call, call.operands[0].int(ty));
    if call.result.is_whole() {
        let bias = if call.result.dtype == DType::U64 { word(0) } else { sign_bit(ty) };
        return call.integer(emit::op(Op::Xor, [rank, bias]));
    }
    emit::to(Op::Bitcast, call.lane, &[flip_negative(emit::op(Op::Xor, [rank, sign_bit(ty)]))]).into()
}

pub(crate) fn key_or_last(call: &Call) -> Lowered {
    let [x, count] = call.operands().each_ref().map(|operand| operand.real(Ty::F64));
    let [one, most] = [1, i32::MAX].map(|bound| emit::float(Ty::F64, bound.into()));
    // A run fails long before it has a count that is out of this range.
    let count = emit::select(emit::compare(Op::Le, one, count), emit::op(Op::Min, [count, most]), one);
    // As unsigned integers, NaNs and all floats with a minus sign are beyond every count.
    let [own_bits, count_bits] = [x, count].map(|float| emit::to(Op::Bitcast, Ty::I64, &[float]));
    let is_key = emit::compare(Op::Below, own_bits, count_bits);
    call.integer(emit::convert(emit::select(is_key, x, emit::op(Op::Sub, [count, one])), Ty::I32))
}

/// An integer with 128 bits.
pub(crate) fn widen(call: &Call) -> Lowered {
    let (x, low) = (&call.operands[0], call.operands[0].int(Ty::I64));
    if x.is_large() { Wide { low, high: word(0) } } else { Wide::from_signed(low) }.into()
}

impl Lowering<'_> {
    /// The slot of an entry if `position` is 0, and its amount if 1.
    pub fn part_of_entry(&self, entry: Id, position: usize, dtype: DType) -> Lowered {
        self.operand(self.program.parts.nodes[entry.index()].operands()[position]).stored(dtype, Ty::of(dtype))
    }

    /// Whether the edges of a histogram are sound, with a flaw where they are not.
    pub fn checked_edges(&mut self, id: Id, are_sound: Id) -> Lowered {
        let are_sound = self.operand(are_sound).truth();
        self.fail_unless(id, are_sound, FormulaError::unsound_edges());
        are_sound.into()
    }

    /// An integer of 128 bits as one of 64, which may overflow.
    pub fn narrowed(&mut self, id: Id, wide: Id) -> Lowered {
        let Wide { low, high } = self.operand(wide).lowered.into();
        let extension = if self.ty(id).dtype == DType::U64 { word(0) } else { with(Op::Sar, low, 63) };
        self.check(id, Flaws::default(), || emit::compare(Op::Ne, high, extension));
        let double = self.program.uses.of(id).as_float.then(|| nearest_float([low, high], word(0)));
        Lowered { value: emit::convert(low, lane(self.ty(id))), second: double }
    }
}
