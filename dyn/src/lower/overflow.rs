//! Finds out whether one operation on integers overflows, and what its true value is if it does.
//!
//! Integer lanes always hold the low 64 bits of a result. Those and an estimate in `f64`, which gives
//! the high bits, determine the true value.

use arrayvec::ArrayVec;

use super::call::{Call, Lowered, Operand, Style};
use super::emit;
use super::power::estimated_power;
use crate::DType;
use crate::ir::{self, Sym, Ty, Value};
use crate::math::integer;
use crate::math::lane::Real;
use crate::operation::Op;
use crate::types::Range;

type Double = Sym<f64>;

/// Whether `result` overflowed although the operands had not. It may be wrong where one of them had.
pub(super) fn overflows(op: Op, call: &Call, result: &Operand) -> Value {
    let is_signed = !result.is_large() && !call.operands.iter().any(Operand::is_large);
    let wrapped = match is_signed.then(|| signed_overflows(op, call, result.lowered.value)) {
        Some(Some(wrapped)) => wrapped,
        _ => has_wrapped(result, estimate(op, call, result)),
    };
    match (op, call.operands) {
        (Op::Pow | Op::Caret, [_, exponent]) if exponent.ty.range.lo < 0 => {
            let size = emit::op(ir::Op::Abs, [estimated_power(call)]);
            let is_not_one = emit::compare(ir::Op::Ne, size, emit::float(Ty::F64, 1.0));
            emit::op(ir::Op::Or, [wrapped, emit::op(ir::Op::And, [exponent.is_negative(), is_not_one])])
        }
        _ => wrapped,
    }
}

/// The cheap tests that most operations have, where every value is an `i64`.
fn signed_overflows(op: Op, call: &Call, result: Value) -> Option<Value> {
    let less = |a, b| emit::compare(ir::Op::Lt, a, b);
    let int = |operand: &Operand| operand.int(Ty::I64);
    let has_one_sign = |operand: &Operand| operand.ty.range.lo >= 0 || operand.node.is_literal();
    Some(match (op, call.operands) {
        // Adding a number moves the result down just if that number is negative.
        (Op::Add, [a, b]) => {
            let (a, b) = if has_one_sign(a) { (b, a) } else { (a, b) };
            emit::op(ir::Op::Xor, [less(result, int(a)), b.is_negative()])
        }
        (Op::Sub, [a, b]) => emit::op(ir::Op::Xor, [less(int(a), result), b.is_negative()]),
        (Op::Neg | Op::Abs, [a]) => emit::compare(ir::Op::Eq, int(a), emit::int(Ty::I64, i64::MIN.into())),
        (Op::Mul, [a, b]) => match (a.node.as_int(), b.node.as_int()) {
            (_, Some(factor)) => is_outside(int(a), safe_factors(factor)),
            (Some(factor), _) => is_outside(int(b), safe_factors(factor)),
            _ if int(a) == int(b) => is_outside(int(a), safe_bases(2)),
            _ => integer::product_overflows::<Double>(Sym::new(result), a.sym(Ty::F64), b.sym(Ty::F64)).value(),
        },
        (Op::Square | Op::Abs2, [a]) => is_outside(int(a), safe_bases(2)),
        (Op::Pow, [a, b]) => {
            let exponent = b.node.as_int()?;
            is_outside(int(a), safe_bases(exponent))
        }
        (Op::Shl, [a, b]) => match b.node.as_int() {
            Some(count) => is_outside(int(a), safe_factors(1 << count.min(64))),
            None => {
                let lost_bits = emit::compare(ir::Op::Ne, emit::op(ir::Op::Sar, [result, int(b)]), int(a));
                emit::op(ir::Op::And, [lost_bits, emit::op(ir::Op::Not, [b.is_negative()])])
            }
        },
        // Only the most negative number over -1 makes a negative quotient of two negative numbers.
        (Op::FloorDiv, [a, b]) => {
            let signs = emit::op(ir::Op::And, [emit::op(ir::Op::And, [int(a), int(b)]), result]);
            less(signs, emit::int(Ty::I64, 0))
        }
        _ => return None,
    })
}

/// Whether an integer is outside a range that its lanes hold.
pub(super) fn is_outside(value: Value, range: Range) -> Value {
    // This moves the start of the range to the most negative number, so that one comparison does.
    let ty = emit::ty(value);
    let offset = Range::of(ty.dtype()).lo - range.lo;
    let moved = emit::op(ir::Op::Add, [value, emit::int(ty, offset)]);
    emit::compare(ir::Op::Lt, emit::int(ty, range.hi + offset), moved)
}

/// The integers whose product with `factor`, which is not zero, fits `i64`.
fn safe_factors(factor: i128) -> Range {
    let all = Range::of(DType::I64);
    Range::only(all.lo / factor).union(Range::only(all.hi / factor)).clamped(DType::I64)
}

/// The integers whose power to `exponent`, which is at least 2, fits `i64`.
fn safe_bases(exponent: i128) -> Range {
    let fits = |base: i64| base.abs() <= 1 || base.checked_pow(exponent.min(64) as u32).is_some();
    let with_bit = |base: i64, bit: u32| if fits(base | 1 << bit) { base | 1 << bit } else { base };
    let largest: i64 = (0..32).rev().fold(0, with_bit);
    Range { lo: (-largest - i64::from(fits(-largest - 1))).into(), hi: largest.into() }
}

/// Whether the true value of an integer is beyond its lanes, given an estimate of it.
pub(super) fn has_wrapped(integer: &Operand, estimate: Value) -> Value {
    integer::has_wrapped::<Double>(Sym::new(estimate), Sym::new(integer.wrapped(Ty::F64))).value()
}

/// The true value of an integer as an `f64`, given an estimate of it and whether it has `overflowed`.
/// The latter is needed only for a type that loses bits.
pub(super) fn true_value(style: Style, integer: &Operand, estimate: Value, overflowed: Option<Value>) -> Value {
    if integer.ty.overflow.loses_bits {
        let wrapped = integer.wrapped(Ty::F64);
        return overflowed.map_or(wrapped, |overflowed| emit::select(overflowed, estimate, wrapped));
    }
    let args = [integer.int(Ty::I64), Double::new(estimate).to_bits().value()];
    let [bits] = style.maths("unwrapped", 0, args, |[low_bits, estimate]: [Sym<i64>; 2]| {
        [integer::unwrapped(low_bits, Double::from_bits(estimate)).to_bits()]
    });
    Double::from_bits(bits).value()
}

/// The result of an operation on the true values of its operands, worked out in `f64`.
fn estimate(op: Op, call: &Call, result: &Operand) -> Value {
    match (op, call.operands) {
        (Op::Pow | Op::Caret, _) => estimated_power(call),
        (Op::Shl, [value, count]) => integer::shifted::<Double>(value.sym(Ty::F64), count.sym(Ty::F64)).value(),
        (Op::FloorDiv, [a, b]) => {
            let quotient = emit::op(ir::Op::Div, [a.real(Ty::F64), b.real(Ty::F64)]);
            emit::select(b.truth(), quotient, emit::float(Ty::F64, 0.0))
        }
        // These overflow only by giving a `u64` that `i64` cannot hold.
        (Op::Mod | Op::Shr, _) => integer::from_unsigned::<Double>(Sym::new(result.int(Ty::I64))).value(),
        (Op::Where, [condition, yes, no]) => emit::select(condition.truth(), yes.real(Ty::F64), no.real(Ty::F64)),
        _ => {
            let operands: ArrayVec<Operand, 3> = call.operands.iter().map(Operand::as_double).collect();
            (op.row().lower)(&call.on_doubles(&operands)).value
        }
    }
}

/// The low bits of `result` and its true value as an `f64`, where it or an operand may have overflowed.
pub(super) fn continued(op: Op, call: &Call, result: &Operand, overflowed: Option<Value>) -> Lowered {
    let estimate = estimate(op, call, result);
    let low_bits = match (op, call.operands) {
        (Op::Sign, _) => emit::convert(estimate, Ty::I32),
        (Op::Min | Op::Fmin, [a, b]) => smaller_first(*a, *b)[0].lowered.value,
        (Op::Max | Op::Fmax, [a, b]) => smaller_first(*a, *b)[1].lowered.value,
        (Op::Clip, [a, b, c]) => smaller_first(smaller_first(*a, *b)[1], *c)[0].lowered.value,
        (Op::Abs, [a]) => {
            let is_negative = emit::compare(ir::Op::Lt, a.real(Ty::F64), emit::float(Ty::F64, 0.0));
            emit::select(is_negative, emit::op(ir::Op::Neg, [a.int(Ty::I64)]), a.int(Ty::I64))
        }
        _ => result.lowered.value,
    };
    let double = match op {
        // One operation on exact floats rounds once. Adding zero turns -0 into 0.
        Op::Mul | Op::Square | Op::Abs2 | Op::Fma if call.operands.iter().all(is_exact) => without_minus_zero(estimate),
        Op::Add | Op::Sub | Op::Mul | Op::Square | Op::Abs2 | Op::Fma | Op::FloorDiv => {
            true_value(call.style, result, estimate, overflowed)
        }
        Op::Pow if call.operands[1].node.as_int() == Some(2) && !is_exact(&call.operands[0]) => {
            true_value(call.style, result, estimate, overflowed)
        }
        Op::Neg | Op::Ceil | Op::Trunc | Op::Round => without_minus_zero(estimate),
        _ => estimate,
    };
    Lowered { value: call.integer(low_bits).value, second: Some(double) }
}

fn is_exact(operand: &Operand) -> bool {
    operand.has_double() && !operand.ty.overflow.is_possible()
}

fn without_minus_zero(value: Value) -> Value {
    emit::op(ir::Op::Add, [value, emit::float(Ty::F64, 0.0)])
}

/// Two integers in the order of their true values.
fn smaller_first<'a>(a: Operand<'a>, b: Operand<'a>) -> [Operand<'a>; 2] {
    let (low_bits, doubles) = ([a, b].map(|x| x.int(Ty::I64)), [a, b].map(|x| x.real(Ty::F64)));
    // Floats tell apart values that are far apart, and low bits those that are near.
    let gap = emit::op(ir::Op::Sub, doubles);
    let is_near = emit::compare(ir::Op::Lt, emit::op(ir::Op::Abs, [gap]), emit::float(Ty::F64, 2f64.powi(62)));
    let gap = emit::select(is_near, emit::op(ir::Op::Sub, low_bits), emit::to(ir::Op::Bitcast, Ty::I64, &[gap]));
    let is_ordered = emit::compare(ir::Op::Lt, gap, emit::int(Ty::I64, 0));
    [[0, 1], [1, 0]].map(|[yes, no]| {
        let [value, double] = [low_bits, doubles].map(|pair| emit::select(is_ordered, pair[yes], pair[no]));
        Operand { lowered: Lowered { value, second: Some(double) }, ..a }
    })
}
