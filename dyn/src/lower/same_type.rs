//! Lowers the operations that keep their operand's type, and treat each part of a complex number on its own.

use super::call::{Call, Lowered, for_lane};
use super::emit;
use crate::ir::{Op, Sym, Ty, Value};
use crate::math::float::Float;

/// The result of `change` on each part of the first operand. An integer stays as it is.
fn each_float_part(call: &Call, change: impl Fn(Value) -> Value) -> Lowered {
    let x = &call.operands[0];
    if call.result.is_whole() {
        return x.promoted(call.result);
    }
    call.assemble(x.parts(call.lane).map(|part| part.map(&change)))
}

fn constant(call: &Call, value: u8) -> Lowered {
    let value =
        if call.result.is_whole() { emit::int(call.lane, value.into()) } else { emit::float(call.lane, value.into()) };
    call.assemble([Some(value), None])
}

pub(crate) fn zeros_like(call: &Call) -> Lowered {
    constant(call, 0)
}

pub(crate) fn ones_like(call: &Call) -> Lowered {
    constant(call, 1)
}

pub(crate) fn nan_to_num(call: &Call) -> Lowered {
    let largest = if call.lane == Ty::F32 { f32::MAX.into() } else { f64::MAX };
    let [lowest, zero, highest] = [-largest, 0.0, largest].map(|value| emit::float(call.lane, value));
    each_float_part(call, |part| {
        let finite = emit::op(Op::Min, [emit::op(Op::Max, [part, lowest]), highest]);
        emit::select(emit::compare(Op::Eq, part, part), finite, zero)
    })
}

/// A number so large that scaling it overflows has no such digits, and stays as it is.
pub(crate) fn round_scaled(call: &Call) -> Lowered {
    each_float_part(call, |part| {
        let scale = call.operands[1].real(call.lane);
        let scaled = emit::op(Op::Mul, [part, scale]);
        let is_finite = emit::compare(Op::Lt, emit::op(Op::Abs, [scaled]), emit::float(call.lane, f64::INFINITY));
        emit::select(is_finite, emit::op(Op::Div, [emit::op(Op::Round, [scaled]), scale]), part)
    })
}

pub(crate) fn zero_where(call: &Call) -> Lowered {
    let [x, condition] = call.operands();
    let zeroed = |part| emit::select(condition.truth(), emit::int(call.lane, 0), part);
    call.assemble(x.parts(call.lane).map(|part| part.map(zeroed)))
}

pub(crate) fn times_power_of_two(call: &Call) -> Lowered {
    each_float_part(call, |part| scaled(part, emit::op(Op::Trunc, [call.operands[1].real(call.lane)])))
}

/// A float times 2 to the power of a whole float.
pub(super) fn scaled(value: Value, exponent: Value) -> Value {
    for_lane!(emit::ty(value), T => Sym::<T>::new(value).scaled(Sym::new(exponent))).value
}
