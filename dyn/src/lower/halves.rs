//! Lowers conversions between `f32` and the bits of an `f16` or a `bf16`.

use super::call::Operand;
use super::emit;
use crate::DType;
use crate::ir::{Inst, Op, Sym, Ty, Value, recorder};
use crate::math::half::{rounded_to_odd, to_bfloat};
use crate::math::lane::Real;

/// The `f32` whose value a half has.
pub(super) fn widened(bits: Value, half: DType) -> Value {
    match half {
        DType::F16 => emit::to(Op::FromHalf, Ty::F32, &[bits]),
        _ => Sym::<f32>::from_bits(Sym::<i32>::new(bits) << 16).value(),
    }
}

/// The bits of the half that is nearest to a real number.
pub(super) fn narrowed(x: &Operand, half: DType) -> Value {
    let is_single = x.ty.dtype == DType::F32 || x.ty.is_whole() && x.ty.range.is_within(1 << f32::MANTISSA_DIGITS);
    let single = if is_single { x.sym(Ty::F32) } else { rounded_to_odd(x.sym::<f64>(Ty::F64)) };
    if let Some(bits) = before_widening(single.value(), half) {
        return bits;
    }
    if half == DType::F16 { emit::to(Op::ToHalf, Ty::I32, &[single.value()]) } else { to_bfloat(single).value() }
}

/// The nearest half to a real number, as an `f32`.
pub(super) fn rounded(x: &Operand, half: DType) -> Value {
    widened(narrowed(x, half), half)
}

/// The bits that `single` was [`widened`] from, if it was.
fn before_widening(single: Value, half: DType) -> Option<Value> {
    recorder(|builder| match (*builder.inst(single), half) {
        (Inst { op: Op::FromHalf, args: [bits, ..], .. }, DType::F16) => Some(bits),
        (Inst { op: Op::Bitcast, args: [shifted, ..], .. }, DType::BF16) => {
            let Inst { op, args: [bits, count, _], .. } = *builder.inst(shifted);
            (op == Op::Shl && builder.bits(count) == Some(16)).then_some(bits)
        }
        _ => None,
    })
}
