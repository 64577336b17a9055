//! Lowers comparisons, truth values and operations on bits.

use super::call::{Call, Lowered, Operand, for_lane, lane};
use super::{emit, halves};
use crate::DType;
use crate::ir::{Op, Sym, Ty, Value};
use crate::math::real;
use crate::types::{Origin, Range, Strength, promoted};

fn negated(mask: Value) -> Value {
    emit::op(Op::Not, [mask])
}

/// `Lt`, `Le`, `Eq` or `Ne` of two operands. Integers compare exactly, whatever their types.
pub(super) fn compare(op: Op, a: &Operand, b: &Operand) -> Value {
    // A literal that no integer type holds is on the same side of every integer as it is of zero.
    let beyond = |literal: &Operand, other: &Operand| {
        literal.node.as_int().filter(|_| !literal.ty.is_whole() && other.ty.is_whole())
    };
    if let Some(difference) = beyond(a, b).or(beyond(b, a).map(|literal| -literal)) {
        return emit::compare(op, emit::int(Ty::I32, difference.signum()), emit::int(Ty::I32, 0));
    }
    if let Some(dtype) = promoted(&[a.ty, b.ty]) {
        let ty = Ty::of(dtype);
        if !dtype.is_complex() {
            // A plain number takes the type of the array beside it, so `x == 0.1` finds the halves that were 0.1.
            let beside = |own: &Operand, other: &Operand| match other.ty.origin {
                Origin::Half(half) if own.ty.strength == Strength::Weak => halves::rounded(own, half),
                _ => own.real(ty),
            };
            return emit::compare(op, beside(a, b), beside(b, a));
        }
        let (a, b) = (a.complex(ty), b.complex(ty));
        let both = if op == Op::Eq { Op::And } else { Op::Or };
        return emit::op(both, [0, 1].map(|part| emit::compare(op, a[part], b[part])));
    }
    let range = a.ty.range.union(b.ty.range);
    if range.fits(DType::I32) {
        return emit::compare(op, a.int(Ty::I32), b.int(Ty::I32));
    }
    if a.has_double() && b.has_double() {
        return emit::compare(op, a.real(Ty::F64), b.real(Ty::F64));
    }
    let (x, y) = (a.int(Ty::I64), b.int(Ty::I64));
    if range.fits(DType::I64) {
        return emit::compare(op, x, y);
    }
    // One is a `u64`, so at most the other is negative.
    match op {
        Op::Lt => {
            let below = emit::op(Op::And, [emit::compare(Op::Below, x, y), negated(b.is_negative())]);
            emit::op(Op::Or, [a.is_negative(), below])
        }
        Op::Le => negated(compare(Op::Lt, b, a)),
        Op::Eq => negated(compare(Op::Ne, a, b)),
        _ => emit::op(Op::Or, [emit::compare(Op::Ne, x, y), emit::op(Op::Or, [a.is_negative(), b.is_negative()])]),
    }
}

/// Defines lowerings by an expression in the call and its operands.
macro_rules! lowerings {
    ($($name:ident($call:ident: $($operand:ident),*) = $body:expr;)*) => {$(
        pub(crate) fn $name($call: &Call) -> Lowered {
            let [$($operand),*] = $call.operands();
            $body.into()
        }
    )*};
}

lowerings! {
    less(call: a, b) = compare(Op::Lt, a, b);
    less_equal(call: a, b) = compare(Op::Le, a, b);
    greater(call: a, b) = compare(Op::Lt, b, a);
    greater_equal(call: a, b) = compare(Op::Le, b, a);
    equal(call: a, b) = compare(Op::Eq, a, b);
    not_equal(call: a, b) = compare(Op::Ne, a, b);
    and(call: a, b) = emit::op(Op::And, [a.truth(), b.truth()]);
    or(call: a, b) = emit::op(Op::Or, [a.truth(), b.truth()]);
    xor(call: a, b) = emit::op(Op::Xor, [a.truth(), b.truth()]);
    not(call: a) = negated(a.truth());
    bit_and(call: a, b) = emit::op(Op::And, [a.int(call.lane), b.int(call.lane)]);
    bit_or(call: a, b) = emit::op(Op::Or, [a.int(call.lane), b.int(call.lane)]);
    bit_xor(call: a, b) = emit::op(Op::Xor, [a.int(call.lane), b.int(call.lane)]);
    shift_left(call: a, b) = emit::op(Op::Shl, [a.int(call.lane), shift_count(b, call.lane)]);
    isnan(call: a) = test(a, Op::Or, |ty, part| for_lane!(ty, T => real::isnan(Sym::<T>::new(part))));
    isinf(call: a) = test(a, Op::Or, |ty, part| for_lane!(ty, T => real::isinf(Sym::<T>::new(part))));
    isfinite(call: a) = test(a, Op::And, |ty, part| for_lane!(ty, T => real::isfinite(Sym::<T>::new(part))));
}

/// Tests each part of a number and joins the answers. Of an integer, `Or` gives false and `And` true.
fn test(operand: &Operand, join: Op, each: impl Fn(Ty, Value) -> Lowered) -> Value {
    let start = emit::int(Ty::Bool, (join == Op::And).into());
    if operand.ty.is_whole() {
        return start;
    }
    let ty = lane(operand.ty);
    operand.parts(ty).into_iter().flatten().fold(start, |all, part| emit::op(join, [all, each(ty, part).value]))
}

pub(crate) fn signbit(call: &Call) -> Lowered {
    match call.operands() {
        [x] if x.ty.is_whole() => x.is_negative().into(),
        [x] => for_lane!(lane(x.ty), T => real::signbit(x.sym::<T>(lane(x.ty)))),
    }
}

pub(crate) fn invert(call: &Call) -> Lowered {
    let unsigned = call.result.dtype.is_unsigned();
    let ones = if unsigned { Range::of(call.result.dtype).hi } else { -1 };
    emit::op(Op::Xor, [call.operands[0].int(call.lane), emit::int(call.lane, ones)]).into()
}

/// A count in lanes of `ty`. One that is negative or too large shifts every bit out, as in NumPy.
fn shift_count(count: &Operand, ty: Ty) -> Value {
    if ty == Ty::I64 || lane(count.ty) != Ty::I64 {
        return count.int(ty);
    }
    let (wide, all) = (count.int(Ty::I64), emit::int(Ty::I64, 64));
    emit::convert(emit::select(emit::compare(Op::Below, wide, all), wide, all), ty)
}

pub(crate) fn shift_right(call: &Call) -> Lowered {
    let [a, count] = call.operands();
    let ty = if lane(a.ty) == Ty::I64 { Ty::I64 } else { Ty::I32 };
    let op = if a.ty.range.lo >= 0 { Op::Shr } else { Op::Sar };
    call.integer(emit::op(op, [a.int(ty), shift_count(count, ty)]))
}
