//! Lowers `//`, `%` and `fmod`. An integer divisor of zero gives 0.
//!
//! A weak divisor is the same at every point. Its inverse is worked out once, so the points only multiply.

use super::call::{Call, EXACT, Lowered, Operand, for_lane, real};
use super::emit;
use crate::DType;
use crate::ir::{Op, Sym, Ty, Value};
use crate::math::integer::{
    INVERTED_BITS, SMALL_BITS, div_mod_by_inverse, div_mod_unsigned, divide_large, floor_by_inverse, floor_div_mod,
};
use crate::types::{Range, Strength};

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
    let with_remainder =
        |quotient| [quotient, unless_zero(b, emit::op(Op::Sub, [x, emit::op(Op::Mul, [quotient, y])]))];
    if let Some((factor, shift)) = b.node.as_int().and_then(|divisor| reciprocal(a.ty.range, divisor)) {
        let product = emit::op(Op::Mul, [x, emit::int(lane, factor)]);
        return with_remainder(emit::op(Op::Shr, [product, emit::int(lane, shift.into())]));
    }
    if let Some(quotient) = float_quotient(a, b) {
        let wide_enough = if a.ty.range.is_within(i32::MAX.into()) { lane } else { Ty::I64 };
        return with_remainder(emit::convert(emit::convert(quotient, wide_enough), lane));
    }
    if is_weak(b) && b.ty.range.is_within(1 << INVERTED_BITS) {
        let results = div_mod_by_inverse::<Sym<f64>>(Sym::new(x), !a.is_large(), Sym::new(y));
        return results.map(|result| unless_zero(b, result.value()));
    }
    if !is_weak(b) && !a.is_large() && !b.is_large() {
        let signed = |[x, y]: [Sym<i64>; 2]| floor_div_mod::<Sym<f64>>(x, y).into();
        return call.style.maths::<_, 2, 2>("floor_div_mod", 0, [x, y], signed).map(Sym::value);
    }
    by_magnitudes(call, a, b)
}

fn is_weak(divisor: &Operand) -> bool {
    divisor.ty.strength == Strength::Weak
}

fn unless_zero(divisor: &Operand, value: Value) -> Value {
    if divisor.ty.range.has_zero() { emit::select(divisor.truth(), value, emit::zero_like(value)) } else { value }
}

/// A factor and a shift such that `x * factor >> shift` is `x // divisor` for every `x` in `range`, and the product has at
/// most 31 bits. A shift of 16 is tried first, since a multiplication of 16-bit lanes can include it.
fn reciprocal(range: Range, divisor: i128) -> Option<(i128, u32)> {
    let suits = |&(factor, shift): &(i128, u32)| {
        (factor * divisor - (1 << shift)) * range.hi < 1 << shift && factor * range.hi <= i32::MAX.into()
    };
    let is_small = range.lo >= 0 && range.fits(DType::U16) && (1..=u16::MAX.into()).contains(&divisor);
    is_small.then(|| (16..31).map(|shift| (((1 << shift) + divisor - 1) / divisor, shift)).find(suits))?
}

/// The floored quotient as a float, if the operands are small enough for that to be exact.
fn float_quotient(a: &Operand, b: &Operand) -> Option<Value> {
    let by_inverse = |float| for_lane!(float, T => floor_by_inverse(a.sym::<T>(float), b.sym(float))).value;
    // A quotient that is not whole is further from a whole number than its rounding error.
    let by_division = |float| unless_zero(b, emit::op(Op::Floor, [emit::op(Op::Div, [a.real(float), b.real(float)])]));
    let are_below = |bound| a.ty.range.is_within(bound - 1) && b.ty.range.is_within(bound - 1);
    match is_weak(b) {
        true if a.ty.range.is_within(1 << (f32::MANTISSA_DIGITS - 3)) => Some(by_inverse(Ty::F32)),
        // This comes before the inverse in `f64`, which some devices lack.
        _ if are_below(1 << f32::MANTISSA_DIGITS) => Some(by_division(Ty::F32)),
        true => a.ty.range.is_within(1 << SMALL_BITS).then(|| by_inverse(Ty::F64)),
        false => are_below(EXACT).then(|| by_division(Ty::F64)),
    }
}

/// The quotient and the remainder of any two integers, from those of their magnitudes.
fn by_magnitudes(call: &Call, a: &Operand, b: &Operand) -> [Value; 2] {
    let negated = |mask, value| emit::select(mask, emit::op(Op::Neg, [value]), value);
    let [x, y] = [a, b].map(|operand| negated(operand.is_negative(), operand.int(Ty::I64)));
    let [quotient, remainder] = if is_weak(b) {
        divide_large::<Sym<f64>>(Sym::new(x), Sym::new(y)).map(|result| unless_zero(b, result.value()))
    } else {
        let unsigned = |[x, y]: [Sym<i64>; 2]| div_mod_unsigned::<Sym<f64>>(x, y).into();
        call.style.maths("div_mod_unsigned", 0, [x, y], unsigned).map(Sym::value)
    };
    let rounds_away = emit::op(Op::And, [signs_differ(a, b), emit::convert(remainder, Ty::Bool)]);
    let quotient = emit::op(Op::Add, [quotient, emit::convert(rounds_away, Ty::I64)]);
    let remainder = emit::select(rounds_away, emit::op(Op::Sub, [y, remainder]), remainder);
    [negated(signs_differ(a, b), quotient), negated(b.is_negative(), remainder)]
}
