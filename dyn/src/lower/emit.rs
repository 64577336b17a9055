//! Emits primitives whose types are known only when lowering.

use crate::ir::{Builder, Inst, Op, Ty, Value, recorder};

pub(super) fn ty(value: Value) -> Ty {
    recorder(|builder| builder.inst(value).ty)
}

/// A primitive whose result has the type of its last operand.
#[inline]
pub(super) fn op<const N: usize>(op: Op, operands: [Value; N]) -> Value {
    recorder(|builder| builder.emit(op, builder.inst(operands[N - 1]).ty, &operands))
}

pub(super) fn compare(op: Op, a: Value, b: Value) -> Value {
    to(op, Ty::Bool, &[a, b])
}

/// A primitive whose result has the type `ty`.
pub(super) fn to(op: Op, ty: Ty, operands: &[Value]) -> Value {
    recorder(|builder| builder.emit(op, ty, operands))
}

/// The low bits of an integer, in any type but a float.
pub(super) fn int(ty: Ty, value: i128) -> Value {
    recorder(|builder| builder.constant(ty, value as u64))
}

pub(super) fn float(ty: Ty, value: f64) -> Value {
    recorder(|builder| builder.constant(ty, ty.bits_of(value)))
}

/// Zero in the type of `value`.
pub(super) fn zero_like(value: Value) -> Value {
    int(ty(value), 0)
}

pub(super) fn select(mask: Value, yes: Value, no: Value) -> Value {
    op(Op::Select, [mask, yes, no])
}

/// The value in another type. A truth value gives 0 or 1, and a narrower integer keeps the low bits.
#[inline]
pub(super) fn convert(value: Value, ty: Ty) -> Value {
    recorder(|builder| if builder.inst(value).ty == ty { value } else { convert_in(builder, value, ty) })
}

fn convert_in(builder: &mut Builder, value: Value, ty: Ty) -> Value {
    let inst = *builder.inst(value);
    match (inst.ty, ty, inst.op) {
        (Ty::Bool, ..) => {
            let [one, zero] = [1.0, 0.0].map(|number| builder.constant(ty, ty.bits_of(number)));
            builder.emit(Op::Select, ty, &[value, one, zero])
        }
        (from, Ty::Bool, _) => {
            let zero = builder.constant(from, 0);
            builder.emit(Op::Ne, ty, &[value, zero])
        }
        // The low half of a sum needs only the low halves of its terms. This keeps a counter in 32 bits.
        (Ty::I64, Ty::I32, Op::Add | Op::Sub) => {
            let terms = [inst.args[0], inst.args[1]].map(|term| match *builder.inst(term) {
                Inst { op: Op::Select, args: [mask, yes, no], .. } if builder.bits(no).is_some() => {
                    let [yes, no] = [yes, no].map(|choice| builder.emit(Op::Convert, ty, &[choice]));
                    builder.emit(Op::Select, ty, &[mask, yes, no])
                }
                _ => builder.emit(Op::Convert, ty, &[term]),
            });
            builder.emit(inst.op, ty, &terms)
        }
        _ => builder.emit(Op::Convert, ty, &[value]),
    }
}
