//! Lowers casts, and the making and taking apart of complex numbers.

use super::call::{Call, Lowered, Operand, lane};
use super::choice::integer_extreme;
use super::{emit, halves};
use crate::DType;
use crate::ir::{Op, Ty, Value};
use crate::types::{Origin, Range};

pub(crate) fn cast(call: &Call) -> Lowered {
    let ([x], dtype) = (call.operands(), call.result.dtype);
    if let Origin::Half(half) = call.result.origin {
        return halves::rounded(x, half).into();
    }
    match dtype {
        _ if dtype == DType::Bool || !call.result.is_whole() => x.promoted(call.result),
        _ if x.ty.is_whole() => call.integer(saturate(x, Range::of(dtype))),
        _ => truncate(x.lowered.value, Range::of(dtype), call.lane).into(),
    }
}

/// The nearest integer in `range`.
pub(super) fn saturate(x: &Operand, range: Range) -> Value {
    let ty = if lane(x.ty) == Ty::I64 { Ty::I64 } else { Ty::I32 };
    let mut value = x.int(ty);
    if x.ty.range.lo < range.lo {
        value = emit::op(Op::Max, [value, emit::int(ty, range.lo)]);
    }
    if x.ty.range.hi > range.hi {
        value = integer_extreme(Op::Min, value, emit::int(ty, range.hi), x.is_large());
    }
    value
}

/// A float, truncated and saturated to `range`, in lanes of `to`. NaN gives 0.
fn truncate(x: Value, range: Range, to: Ty) -> Value {
    let from = emit::ty(x);
    let constant = |value: i128| emit::float(from, value as f64);
    let mut x = x;
    if range.lo < 0 {
        x = emit::select(emit::compare(Op::Eq, x, x), x, constant(0));
    }
    x = emit::select(emit::compare(Op::Lt, constant(range.lo), x), x, constant(range.lo));
    if range.is_within(1 << if from == Ty::F32 { f32::MANTISSA_DIGITS } else { f64::MANTISSA_DIGITS }) {
        return emit::convert(emit::select(emit::compare(Op::Lt, x, constant(range.hi)), x, constant(range.hi)), to);
    }
    // The largest integer is not a float, but the one after it is.
    let mut value = emit::convert(x, to);
    if !range.fits(DType::I64) {
        let half = constant(1 << 63);
        let upper = emit::op(Op::Xor, [emit::convert(emit::op(Op::Sub, [x, half]), to), emit::int(to, 1 << 63)]);
        value = emit::select(emit::compare(Op::Lt, x, half), value, upper);
    }
    emit::select(emit::compare(Op::Lt, x, constant(range.hi + 1)), value, emit::int(to, range.hi))
}

pub(crate) fn second(call: &Call) -> Lowered {
    call.operands[1].promoted(call.result)
}

pub(crate) fn complex(call: &Call) -> Lowered {
    call.operands::<2>().map(|part| part.real(call.lane)).into()
}

pub(crate) fn real(call: &Call) -> Lowered {
    match call.operands() {
        [z] if z.is_complex() => z.lowered.value.into(),
        [x] => x.lowered,
    }
}

pub(crate) fn imag(call: &Call) -> Lowered {
    match call.operands() {
        [z] if z.is_complex() => z.complex(call.lane)[1].into(),
        _ => emit::int(call.lane, 0).into(),
    }
}

pub(crate) fn conj(call: &Call) -> Lowered {
    match call.operands() {
        [z] if z.is_complex() => [z.lowered.value, emit::op(Op::Neg, [z.complex(call.lane)[1]])].into(),
        [x] => x.lowered,
    }
}
