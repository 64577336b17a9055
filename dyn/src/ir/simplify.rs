//! Constant folding, and the rewrites that give the same bits for every operand.

use super::eval::{compute, run_routine};
use super::kernel::unpack;
use super::{Builder, Inst, Op, Ty, Value};

impl Builder {
    /// The bits of `value`, if it is a constant.
    #[inline]
    pub fn bits(&self, value: Value) -> Option<u64> {
        match self.inst(value).op {
            Op::Const(bits) => Some(bits),
            _ => None,
        }
    }

    /// The operand of `value`, if it is the result of the unary `op`.
    #[inline]
    pub(super) fn under(&self, op: Op, value: Value) -> Option<Value> {
        let inst = self.inst(value);
        (inst.op == op).then_some(inst.args[0])
    }

    pub(super) fn simplified(&mut self, mut inst: Inst) -> Value {
        let arity = inst.op.arity();
        if arity == 0 || matches!(inst.op, Op::Pack | Op::Gather { .. }) {
            return self.intern(inst);
        }
        let mut known = [0, 1, 2].map(|i| if i < arity { self.bits(inst.args[i]) } else { Some(0) });
        if let ([Some(a), Some(b), Some(c)], false) = (known, matches!(inst.op, Op::Patch(..))) {
            let bits = compute(inst.op, inst.ty, self.inst(inst.args[0]).ty, [a, b, c]);
            return self.constant(inst.ty, bits);
        }
        // A constant goes second; otherwise the older operand goes first.
        if inst.op.commutes() && (known[0].is_some(), inst.args[0]) > (known[1].is_some(), inst.args[1]) {
            inst.args.swap(0, 1);
            known.swap(0, 1);
        }
        if let Some(known) = self.with_both_choices(inst, known).or_else(|| self.settled_by_bounds(inst)) {
            return known;
        }
        let rewritten = match inst.op {
            Op::Select => self.rewrite_select(inst, known),
            Op::Patch(..) => self.rewrite_patch(inst, known[0]),
            Op::Convert | Op::Bitcast => self.rewrite_cast(inst),
            _ if inst.ty.is_float() => self.rewrite_float(inst, known[1]),
            _ => self.rewrite_bits(inst, known[1]),
        };
        rewritten.unwrap_or_else(|| self.intern(inst))
    }

    /// An operation on an integer constant and a choice between two more, as a choice between its results.
    fn with_both_choices(&mut self, inst: Inst, known: [Option<u64>; 3]) -> Option<Value> {
        let at = known.iter().position(Option::is_none)?;
        let Inst { op: Op::Select, ty, args: [mask, yes, no] } = *self.inst(inst.args[at]) else { return None };
        if inst.op.arity() != 2 || known[1 - at].is_none() || !ty.is_int() {
            return None;
        }
        let result = |choice: u64| compute(inst.op, inst.ty, ty, known.map(|bits| bits.unwrap_or(choice)));
        let [yes, no] = [self.bits(yes)?, self.bits(no)?].map(|choice| self.constant(inst.ty, result(choice)));
        Some(self.emit(Op::Select, inst.ty, &[mask, yes, no]))
    }

    /// What `value` is wherever `condition` is true.
    pub(super) fn given(&self, condition: Value, value: Value) -> Value {
        match *self.inst(value) {
            Inst { op: Op::Select, args: [mask, yes, _], .. } if mask == condition => yes,
            Inst { op: Op::Select, args: [mask, _, no], .. } if self.under(Op::Not, condition) == Some(mask) => no,
            _ => value,
        }
    }

    fn rewrite_float(&mut self, Inst { op, ty, args: [a, b, c] }: Inst, right: Option<u64>) -> Option<Value> {
        let right_is = |value: f64| right == Some(ty.bits_of(value));
        Some(match op {
            Op::Add if right_is(-0.0) => a,
            Op::Sub if right_is(0.0) => a,
            Op::Mul if right_is(1.0) => a,
            Op::Mul if right_is(-1.0) => self.emit(Op::Neg, ty, &[a]),
            Op::Mul if a == b => {
                let inner = self.under(Op::Neg, a).or(self.under(Op::Abs, a))?;
                self.emit(Op::Mul, ty, &[inner, inner])
            }
            Op::Fma if right_is(1.0) => self.emit(Op::Add, ty, &[a, c]),
            Op::Div => {
                let inverse = self.constant(ty, exact_reciprocal(ty, right?)?);
                self.emit(Op::Mul, ty, &[a, inverse])
            }
            Op::Add => match (self.under(Op::Neg, a), self.under(Op::Neg, b)) {
                (_, Some(b)) => self.emit(Op::Sub, ty, &[a, b]),
                (Some(a), None) => self.emit(Op::Sub, ty, &[b, a]),
                (None, None) => return None,
            },
            Op::Sub => {
                let b = self.under(Op::Neg, b)?;
                self.emit(Op::Add, ty, &[a, b])
            }
            Op::Neg => self.under(Op::Neg, a)?,
            Op::Abs => {
                let inner = self.under(Op::Neg, a).or(self.under(Op::Abs, a))?;
                self.emit(Op::Abs, ty, &[inner])
            }
            Op::Min | Op::Max if a == b => a,
            _ => return None,
        })
    }

    /// Integer and truth-valued operations.
    fn rewrite_bits(&mut self, Inst { op, ty, args: [a, b, _] }: Inst, right: Option<u64>) -> Option<Value> {
        use Op::*;
        Some(match (op, right) {
            (Not, _) => self.under(Not, a)?,
            (Neg, _) => self.under(Neg, a)?,
            (Add | Sub | Or | Xor | Shl | Shr | Sar, Some(0)) | (Mul, Some(1)) => a,
            (Mul | MulWide | And, Some(0)) => b,
            (And, Some(bits)) if bits == ty.ones() => a,
            (Or, Some(bits)) if bits == ty.ones() => b,
            (Xor, Some(bits)) if bits == ty.ones() => self.emit(Not, ty, &[a]),
            (Mul, Some(bits)) if bits.is_power_of_two() => {
                let count = self.constant(ty, bits.trailing_zeros().into());
                self.emit(Shl, ty, &[a, count])
            }
            (And | Or | Min | Max, None) if a == b => a,
            (Sub | Xor, None) if a == b => self.constant(ty, 0),
            _ => return None,
        })
    }

    fn rewrite_select(&mut self, inst: Inst, known: [Option<u64>; 3]) -> Option<Value> {
        let [mask, yes, no] = inst.args;
        Some(match known[0] {
            Some(0) => no,
            Some(_) => yes,
            None if yes == no => yes,
            None if inst.ty == Ty::Bool && known[1..] == [Some(1), Some(0)] => mask,
            None if inst.ty == Ty::Bool && known[1..] == [Some(0), Some(1)] => self.emit(Op::Not, Ty::Bool, &[mask]),
            None => {
                let mask = self.under(Op::Not, mask)?;
                self.emit(Op::Select, inst.ty, &[mask, no, yes])
            }
        })
    }

    fn rewrite_patch(&mut self, inst: Inst, rare: Option<u64>) -> Option<Value> {
        let Op::Patch(routine, output) = inst.op else { return None };
        if rare? == 0 {
            return Some(inst.args[1]);
        }
        let args = unpack(&self.insts, inst.args[2]);
        let args: Vec<u64> = args.iter().map(|&arg| self.bits(arg)).collect::<Option<_>>()?;
        Some(self.constant(inst.ty, run_routine(routine, &args, output)))
    }

    fn rewrite_cast(&mut self, Inst { op, ty, args: [a, ..] }: Inst) -> Option<Value> {
        let from = *self.inst(a);
        if from.ty == ty {
            return Some(a);
        }
        if op == Op::Bitcast {
            return self.under(Op::Bitcast, a);
        }
        // A conversion that lost nothing can be skipped.
        let inner = from.args[0];
        match (from.op, self.inst(inner).ty, from.ty) {
            (Op::Convert, Ty::I32, Ty::I64 | Ty::F64) | (Op::Convert, Ty::F32, Ty::F64) => {
                Some(self.emit(Op::Convert, ty, &[inner]))
            }
            (Op::Widen, ..) if ty == Ty::I32 => Some(inner),
            _ => None,
        }
    }
}

/// The reciprocal of a power of two, if both are normal numbers.
fn exact_reciprocal(ty: Ty, bits: u64) -> Option<u64> {
    let (value, smallest) = match ty {
        Ty::F32 => (f32::from_bits(bits as u32).into(), f32::MIN_POSITIVE.into()),
        _ => (f64::from_bits(bits), f64::MIN_POSITIVE),
    };
    let power_of_two = value.to_bits() << 12 == 0;
    (power_of_two && (smallest..=1.0 / smallest).contains(&value.abs())).then(|| ty.bits_of(1.0 / value))
}
