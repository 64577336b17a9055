//! Checks the invariants that back ends rely on:
//!
//! 1. An operand is defined earlier, and not inside a loop that has ended (`Final` reads a state of
//!    the loop that ended just before it).
//! 2. Operand and result types are those that [`Op`] documents.
//! 3. Loads, parameters and stores name slots that exist, and each output is stored once, outside
//!    every loop. Nothing raises inside a loop either.
//! 4. A loop has the form that [`Op`] documents, and each of its states has one `Next`.

use super::{Inst, Kernel, Op, Ty, Value};
use crate::math::lane::Words;

/// A kernel breaks an invariant. This is a fault in pointfuse, never in a formula.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("malformed kernel at v{at}: {problem}")]
pub struct Malformed {
    at: usize,
    problem: &'static str,
}

/// A loop that has begun and not ended.
struct Open {
    header: usize,
    tested: bool,
    /// States that have had no `Next` yet.
    waiting: usize,
}

impl Kernel {
    /// Checks that the kernel is well formed.
    pub fn verify(&self) -> Result<(), Malformed> {
        // For each value, the `Loop` that it lies directly in.
        let mut scope: Vec<Option<usize>> = Vec::with_capacity(self.insts.len());
        let mut done = vec![false; self.insts.len()];
        let mut stored = vec![false; self.outputs.len()];
        let mut open: Vec<Open> = Vec::new();
        let mut last_ended = None;
        for (at, inst) in self.insts.iter().enumerate() {
            let check = |holds: bool, problem| if holds { Ok(()) } else { Err(Malformed { at, problem }) };
            let previous = at.checked_sub(1).map(|before| self.insts[before].op);
            let here = open.last().map(|inner| inner.header);
            for arg in inst.operands() {
                check(arg.index() < at, "an operand is not defined yet")?;
                let ended = scope[arg.index()].is_some_and(|header| done[header]);
                check(ended == matches!(inst.op, Op::Final | Op::Suspended), "an operand is out of scope")?;
            }
            check(self.is_typed(inst), "the types do not fit")?;
            check(previous != Some(Op::Next) || matches!(inst.op, Op::Next | Op::End), "a next is not last")?;
            let first = inst.args[0].index();
            match (inst.op, open.last_mut()) {
                (Op::Loop, _) => open.push(Open { header: at, tested: false, waiting: 0 }),
                (Op::State, Some(inner)) => {
                    check(matches!(previous, Some(Op::Loop | Op::State)), "a state is not first")?;
                    check(first < inner.header, "a state starts from inside its loop")?;
                    inner.waiting += 1;
                }
                (Op::While, Some(inner)) => check(!std::mem::replace(&mut inner.tested, true), "a second while")?,
                (Op::Next, Some(inner)) => {
                    check(scope[first] == here && !std::mem::replace(&mut done[first], true), "a stray next")?;
                    inner.waiting -= 1;
                }
                (Op::End, Some(inner)) => {
                    check(inner.tested && inner.waiting == 0, "a loop lacks a while or a next")?;
                    done[inner.header] = true;
                    last_ended = here;
                    open.pop();
                }
                (Op::Final | Op::Suspended, _) => {
                    let follows = matches!(previous, Some(Op::End | Op::Final | Op::Unfinished | Op::Suspended));
                    check(follows && scope[first] == last_ended, "a final does not follow its loop")?;
                }
                (Op::Store(slot) | Op::StorePair(slot), inner) => {
                    let again = std::mem::replace(&mut stored[slot as usize], true);
                    check(inner.is_none() && !again, "an output is stored more than once")?;
                }
                (Op::Raise(_) | Op::Report, inner) => check(inner.is_none(), "a raise is in a loop")?,
                (Op::State | Op::While | Op::Next | Op::End, None) => check(false, "no loop is open")?,
                _ => {}
            }
            scope.push(here);
        }
        match open.is_empty() && !stored.contains(&false) {
            true => Ok(()),
            false => Err(Malformed { at: self.insts.len(), problem: "a loop is open or an output is not stored" }),
        }
    }

    fn is_typed(&self, inst: &Inst) -> bool {
        use Op::*;
        let ty = inst.ty;
        let of = |value: Value| self[value].ty;
        let [a, b, c] = inst.args.map(of);
        let alike = |ty: Ty| inst.operands().iter().all(|&arg| of(arg) == ty);
        let number = |ty: Ty| ty.is_int() || ty.is_float();
        let is_state = self[inst.args[0]].op == State;
        match inst.op {
            Const(bits) => ty != Ty::Unit && bits <= ty.ones(),
            Param(slot) => self.params.get(slot as usize) == Some(&ty),
            Load(slot) => self.inputs.get(slot as usize).is_some_and(|&d| Ty::of(d) == ty),
            LoadIm(slot) => self.inputs.get(slot as usize).is_some_and(|&d| Ty::of(d) == ty && d.is_complex()),
            Gather { dtype, imaginary, .. } => a.is_int() && ty == Ty::of(dtype) && (dtype.is_complex() || !imaginary),
            Store(slot) | StorePair(slot) => (self.outputs.get(slot as usize))
                .is_some_and(|&d| alike(Ty::of(d)) && d.is_complex() == (inst.op.arity() == 2)),
            Add | Sub | Mul | Neg | Abs | Min | Max => number(ty) && alike(ty),
            Div | Fma | Sqrt | Floor | Ceil | Trunc | Round => ty.is_float() && alike(ty),
            And | Or | Xor | Not => (ty.is_int() || ty == Ty::Bool) && alike(ty),
            Shl | Shr | Sar => ty.is_int() && alike(ty),
            MulWide => ty == Ty::I64 && alike(ty),
            Lookup(table) => {
                let wide = matches!(table.words, Words::U64(_));
                ty.is_int() && a == ty && wide == ty.is_wide() && table.entries().is_power_of_two()
            }
            Eq | Ne | Lt | Le => ty == Ty::Bool && number(a) && a == b,
            Below => ty == Ty::Bool && a.is_int() && a == b,
            Select => a == Ty::Bool && number(ty) && b == ty && c == ty,
            Convert => number(ty) && number(a) && a != ty,
            Widen => a == Ty::I32 && ty == Ty::I64,
            FromHalf => a == Ty::I32 && ty == Ty::F32,
            ToHalf => a == Ty::F32 && ty == Ty::I32,
            Bitcast => number(ty) && number(a) && a != ty && a.is_wide() == ty.is_wide(),
            Pack => ty == Ty::Unit && number(b),
            Patch(..) => {
                a == Ty::Bool && number(ty) && b == ty && self.unpack(inst.args[2]).iter().all(|&arg| of(arg) == ty)
            }
            Loop | End => ty == Ty::Unit,
            Unfinished => ty == Ty::Bool,
            State => ty != Ty::Unit && a == ty,
            While | Raise(_) => a == Ty::Bool,
            Report => a == Ty::Bool && b.is_int() && c.is_int(),
            Next => is_state && a == b,
            Final | Suspended => is_state && a == ty,
        }
    }
}
