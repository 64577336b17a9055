//! Lowers `//`, `%` and `fmod`. An integer divisor of zero gives 0.

use super::call::{Call, EXACT, Lowered, Operand, real};
use super::emit;
use crate::ir::{Op, Sym, Ty, Value};
use crate::math::integer::{div_mod_unsigned, floor_div_mod};

pub(crate) fn floor_divide(call: &Call) -> Lowered {
    if call.result.is_whole() { call.integer(floored(call)[0]) } else { real!(floor_div(x, y))(call) }
}

pub(crate) fn modulo(call: &Call) -> Lowered {
    if call.result.is_whole() { call.integer(floored(call)[1]) } else { real!(floor_mod(x, y))(call) }
}

pub(crate) fn fmod(call: &Call) -> Lowered {
    if !call.result.is_whole() {
        return real!(fmod(x, y))(call);
    }
    let ([a, b], [_, remainder]) = (call.operands(), floored(call));
    let was_moved = emit::op(Op::And, [signs_differ(a, b), emit::convert(remainder, Ty::Bool)]);
    call.integer(emit::select(was_moved, emit::op(Op::Sub, [remainder, b.int(emit::ty(remainder))]), remainder))
}

fn signs_differ(a: &Operand, b: &Operand) -> Value {
    emit::op(Op::Xor, [a.is_negative(), b.is_negative()])
}

/// The floored quotient and remainder of two integers, in lanes that hold the operands and the result.
fn floored(call: &Call) -> [Value; 2] {
    let [a, b] = call.operands();
    let lane = if call.lane == Ty::I64 { Ty::I64 } else { call.integer_lane() };
    let (x, y) = (a.int(lane), b.int(lane));
    if let Some(divisor) = b.node.as_int().filter(|&divisor| divisor > 0 && divisor.count_ones() == 1) {
        let shift = if a.is_large() { Op::Shr } else { Op::Sar };
        let quotient = emit::op(shift, [x, emit::int(lane, divisor.ilog2().into())]);
        return [quotient, emit::op(Op::And, [x, emit::int(lane, divisor - 1)])];
    }
    let within = |bound| a.ty.range.is_within(bound - 1) && b.ty.range.is_within(bound - 1);
    if within(EXACT) {
        // A quotient that is not whole is further from a whole number than its rounding error.
        let float = if within(1 << f32::MANTISSA_DIGITS) { Ty::F32 } else { Ty::F64 };
        let unless_zero = |value| match b.ty.range.has_zero() {
            true => emit::select(b.truth(), value, emit::zero_like(value)),
            false => value,
        };
        let quotient = emit::op(Op::Floor, [emit::op(Op::Div, [a.real(float), b.real(float)])]);
        let quotient =
            emit::convert(unless_zero(quotient), if a.ty.range.is_within(i32::MAX.into()) { lane } else { Ty::I64 });
        let quotient = emit::convert(quotient, lane);
        return [quotient, unless_zero(emit::op(Op::Sub, [x, emit::op(Op::Mul, [quotient, y])]))];
    }
    if !a.is_large() && !b.is_large() {
        let signed = |[x, y]: [Sym<i64>; 2]| floor_div_mod::<Sym<f64>>(x, y).into();
        return call.style.maths::<_, 2, 2>("floor_div_mod", 0, [x, y], signed).map(Sym::value);
    }
    by_magnitudes(call, a, b)
}

/// The same for a `u64` and an integer of either sign.
fn by_magnitudes(call: &Call, a: &Operand, b: &Operand) -> [Value; 2] {
    let negated = |mask, value| emit::select(mask, emit::op(Op::Neg, [value]), value);
    let [x, y] = [a, b].map(|operand| negated(operand.is_negative(), operand.int(Ty::I64)));
    let unsigned = |[x, y]: [Sym<i64>; 2]| div_mod_unsigned::<Sym<f64>>(x, y).into();
    let [quotient, remainder] = call.style.maths("div_mod_unsigned", 0, [x, y], unsigned).map(Sym::value);
    let rounds_away = emit::op(Op::And, [signs_differ(a, b), emit::convert(remainder, Ty::Bool)]);
    let quotient = emit::op(Op::Add, [quotient, emit::convert(rounds_away, Ty::I64)]);
    let remainder = emit::select(rounds_away, emit::op(Op::Sub, [y, remainder]), remainder);
    [negated(signs_differ(a, b), quotient), negated(b.is_negative(), remainder)]
}
