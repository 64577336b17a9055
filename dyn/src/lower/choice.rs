//! Lowers the operations whose result is one of their operands.

use super::call::{Call, Lowered, real};
use super::emit;
use crate::ir::{Op, Ty, Value};

/// Applies `Min` or `Max` in turn to the operands after the first.
#[inline]
fn extreme(call: &Call, ops: &[Op]) -> Lowered {
    let (first, steps) = (&call.operands[0], ops.iter().zip(&call.operands[1..]));
    if !call.result.is_whole() {
        return steps.fold(first.real(call.lane), |a, (&op, b)| emit::op(op, [a, b.real(call.lane)])).into();
    }
    let (lane, unsigned) = (call.integer_lane(), call.operands.iter().any(|operand| operand.is_large()));
    call.integer(steps.fold(first.int(lane), |a, (&op, b)| integer_extreme(op, a, b.int(lane), unsigned)))
}

/// `Min` or `Max` of integers.
pub(super) fn integer_extreme(op: Op, a: Value, b: Value, unsigned: bool) -> Value {
    match op {
        _ if !unsigned => emit::op(op, [a, b]),
        Op::Min => emit::select(emit::compare(Op::Below, a, b), a, b),
        _ => emit::select(emit::compare(Op::Below, a, b), b, a),
    }
}

pub(crate) fn min(call: &Call) -> Lowered {
    extreme(call, &[Op::Min])
}

pub(crate) fn max(call: &Call) -> Lowered {
    extreme(call, &[Op::Max])
}

pub(crate) fn clip(call: &Call) -> Lowered {
    extreme(call, &[Op::Max, Op::Min])
}

pub(crate) fn fmin(call: &Call) -> Lowered {
    if call.result.is_whole() { min(call) } else { real!(fmin(x, y))(call) }
}

pub(crate) fn fmax(call: &Call) -> Lowered {
    if call.result.is_whole() { max(call) } else { real!(fmax(x, y))(call) }
}

pub(crate) fn select(call: &Call) -> Lowered {
    let [condition, yes, no] = call.operands();
    let (mask, yes, no) = (condition.truth(), yes.promoted(call.result), no.promoted(call.result));
    if call.lane == Ty::Bool {
        let differs = emit::op(Op::And, [mask, emit::op(Op::Xor, [yes.value, no.value])]);
        return emit::op(Op::Xor, [no.value, differs]).into();
    }
    let second = yes.second.zip(no.second).map(|(yes, no)| emit::select(mask, yes, no));
    Lowered { value: emit::select(mask, yes.value, no.value), second }
}
