//! Lowers conversions between `f32` and the bits of an `f16` or a `bf16`.

use super::call::Operand;
use super::emit;
use crate::DType;
use crate::ir::{Inst, Op, Sym, Ty, Value, recorder};
use crate::math::lane::{Int, Lane, Real};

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
    let single = if is_single { x.sym(Ty::F32) } else { rounded_to_odd(x.sym(Ty::F64)) };
    if let Some(bits) = before_widening(single.value(), half) {
        return bits;
    }
    if half == DType::F16 {
        return emit::to(Op::ToHalf, Ty::I32, &[single.value()]);
    }
    let bits = single.to_bits();
    let nearest = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    Lane::select(single.eq(single), nearest, Int::lit(0x7fc0)).value()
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

/// Of the two `f32`s around a number, the one whose last bit is set. Rounding that to a half gives what rounding the
/// number itself would.
fn rounded_to_odd(double: Sym<f64>) -> Sym<f32> {
    let (nearest, back) = (double.to_f32().to_bits(), double.to_f32().to_f64());
    let truncated = Lane::select(back.abs().gt(double.abs()), nearest - 1, nearest);
    Real::from_bits(Lane::select(back.eq(double), nearest, truncated | Int::lit(1)))
}
