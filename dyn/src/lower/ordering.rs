//! Lowers the element-wise parts of medians and quantiles.

use super::call::{Call, Lowered};
use super::emit;
use super::kernel::Lowering;
use crate::FormulaError;
use crate::graph::Id;
use crate::ir::{Op, Ty, Value};

/// The bits of a negative float sort backwards as an integer, until all but the sign are flipped. Doing that twice
/// gives the bits back.
pub(super) fn flip_negative(bits: Value) -> Value {
    let ty = emit::ty(bits);
    let (magnitude, zero) = (emit::int(ty, (ty.sign_bit() - 1).into()), emit::int(ty, 0));
    emit::op(Op::Xor, [bits, emit::select(emit::compare(Op::Lt, bits, zero), magnitude, zero)])
}

pub(crate) fn float_key(call: &Call) -> Lowered {
    flip_negative(emit::to(Op::Bitcast, call.lane, &[call.operands[0].lowered.value])).into()
}

pub(crate) fn key_float(call: &Call) -> Lowered {
    let key = call.operands[0].int(if call.lane.is_wide() { Ty::I64 } else { Ty::I32 });
    emit::to(Op::Bitcast, call.lane, &[flip_negative(key)]).into()
}

impl Lowering<'_> {
    /// The level of a quantile, with a flaw unless it is from 0 to 1.
    pub fn checked_level(&mut self, id: Id, level: Id) -> Lowered {
        let value = self.operand(level).real(Ty::F64);
        let [zero, one] = [0.0, 1.0].map(|end| emit::float(Ty::F64, end));
        let is_within = emit::op(Op::And, [emit::compare(Op::Le, zero, value), emit::compare(Op::Le, value, one)]);
        self.fail_unless(id, is_within, FormulaError::level_out_of_range());
        value.into()
    }
}
