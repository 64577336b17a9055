//! Follows what has gone wrong with each value, from the operation at fault to the flag that fails the run.
//!
//! A *flaw* is a lane beside the value: zero, or a code for the first operation at fault. It goes wherever
//! the value goes, so a `where` drops that of the branch not taken, and a loop freezes it with its variable.
//! Only once the value is [certain](Use::is_certain) to reach an output does it raise the flag. Most checks
//! are certain from the start, and raise the flag with no code at all.

use arrayvec::ArrayVec;

use super::call::{Call, Lowered, Operand};
use super::kernel::Lowering;
use super::uses::{Edge, Use, edges};
use super::{emit, overflow};
use crate::DType;
use crate::error::FormulaError;
use crate::graph::{Id, Node, header_of};
use crate::ir::{self, Ty, Value, recorder};
use crate::operation::Op;
use crate::plan::{Fault, Overflow, OverflowCause};
use crate::types::Reading;

/// The flaws that a value may have. `T` is a code in a kernel, or `()` where only their presence is asked.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Flaws<T> {
    /// The value means nothing.
    pub failed: Option<T>,
    /// The value is an integer that has overflowed. Only floating-point work can go on with it.
    pub overflowed: Option<T>,
}

/// One flaw.
pub(super) trait Flaw: Copy + Default {
    /// The flaw of a value that is made of two with these flaws.
    fn join(self, other: Self) -> Self;
}

impl Flaw for () {
    fn join(self, (): ()) {}
}

impl Flaw for Value {
    fn join(self, other: Value) -> Value {
        emit::op(ir::Op::Max, [self, other])
    }
}

pub(super) fn join<T: Flaw>(a: Option<T>, b: Option<T>) -> Option<T> {
    a.into_iter().chain(b).reduce(T::join)
}

impl<T: Flaw> Flaws<T> {
    pub fn join(self, other: Self) -> Self {
        Flaws { failed: join(self.failed, other.failed), overflowed: join(self.overflowed, other.overflowed) }
    }

    /// The flaws that `reader` takes on from an operand that has these.
    pub fn read(self, reading: Reading, reader: &Use) -> Self {
        let kept = Flaws { overflowed: None, ..self };
        match (reading, self.overflowed) {
            (Reading::Exact, Some(flaw)) => kept.with_overflow(flaw, &Use::default()),
            (Reading::Carried, Some(flaw)) if reader.as_integer => kept.with_overflow(flaw, reader),
            _ => kept,
        }
    }

    /// These and an overflow, which is a failure unless floating-point work goes on with the value.
    pub fn with_overflow(mut self, flaw: T, of: &Use) -> Self {
        let slot = if of.as_float { &mut self.overflowed } else { &mut self.failed };
        *slot = join(*slot, Some(flaw));
        self
    }
}

/// The code of the fault with this number. Earlier faults have larger codes, so they win a join.
fn code(number: u32) -> Value {
    emit::int(Ty::I32, i128::from(i32::MAX) - i128::from(number))
}

/// Whether a lane has the flaw.
pub(super) fn is_present(flaw: Value) -> Value {
    emit::convert(flaw, Ty::Bool)
}

/// The lane of a flaw that may be known to be absent.
pub(super) fn or_zero(flaw: Option<Value>) -> Value {
    flaw.unwrap_or_else(|| emit::int(Ty::I32, 0))
}

/// One flaw where `mask` is true, and another elsewhere.
pub(super) fn select(mask: Value, yes: Option<Value>, no: Option<Value>) -> Option<Value> {
    yes.or(no).map(|_| emit::select(mask, or_zero(yes), or_zero(no)))
}

impl Lowering<'_> {
    /// The flaws that a node takes on from each of its [`edges`].
    pub fn flaws_read_by(&self, id: Id) -> ArrayVec<Flaws<Value>, 3> {
        let reader = self.program.uses.of(id);
        let read = |edge: &Edge| self.flaws_of(edge.operand).read(edge.reading, &reader);
        edges(&self.program.parts.nodes, &self.program.types, id).iter().map(read).collect()
    }

    pub fn flaws_of(&self, id: Id) -> Flaws<Value> {
        self.flaws.get(&id).copied().unwrap_or_default()
    }

    /// Gives a node its flaws. A failure that is certain to count is set aside for the flag instead.
    pub fn set_flaws(&mut self, id: Id, mut flaws: Flaws<Value>) {
        if self.program.uses.of(id).is_certain {
            self.failure = join(self.failure, flaws.failed.take());
        }
        if flaws == Flaws::default() {
            self.flaws.remove(&id);
        } else {
            self.flaws.insert(id, flaws);
        }
    }

    /// Checks an element-wise operation, and gives its value again: with its true value, if that is needed.
    pub fn checked(&mut self, id: Id, op: Op, call: &Call, lowered: Lowered) -> Lowered {
        let result = Operand { lowered, ..self.operand(id) };
        let flaws = combined(op, call, &self.flaws_read_by(id));
        let overflowed = self.check(id, flaws, || overflow::overflows(op, call, &result));
        let is_beyond = |edge: &Edge| edge.reading == Reading::Carried && self.ty(edge.operand).overflow.is_possible();
        let may_be_beyond = result.ty.overflow.is_possible()
            || edges(&self.program.parts.nodes, &self.program.types, id).iter().any(is_beyond);
        match self.program.uses.of(id).as_float && may_be_beyond {
            true => overflow::continued(op, call, &result, overflowed),
            false => lowered,
        }
    }

    /// Gives a node the flaws of its operands and, if anything needs that, its own where it `overflows`.
    /// Returns whether it has overflowed, if floating-point work goes on with it and that is tracked.
    pub fn check(&mut self, id: Id, mut flaws: Flaws<Value>, overflows: impl FnOnce() -> Value) -> Option<Value> {
        let node = self.program.uses.of(id);
        let is_checked = node.can_overflow && node.as_integer;
        if is_checked && node.is_certain && !node.as_float {
            self.set_flaws(id, flaws);
            // Where a failure has been set aside, the operands may mean nothing, and that failure is the one to name.
            let is_first = emit::compare(ir::Op::Eq, or_zero(self.failure), or_zero(None));
            self.raise(self.fault(id), emit::op(ir::Op::And, [overflows(), is_first]));
            return None;
        }
        if is_checked {
            flaws = flaws.with_overflow(self.flaw_where(overflows(), self.fault(id)), &node);
        }
        self.set_flaws(id, flaws);
        flaws.overflowed.map(is_present)
    }

    /// A flaw that stands for `fault` where `condition` is true.
    pub fn flaw_where(&mut self, condition: Value, fault: Fault) -> Value {
        let number = self.number(fault);
        self.coded.push(number);
        emit::select(condition, code(number), or_zero(None))
    }

    /// Raises the failures that have been set aside.
    pub fn raise_failures(&mut self) {
        let Some(failure) = self.failure else { return };
        self.coded.dedup();
        for &number in &self.coded {
            let is_this = emit::compare(ir::Op::Eq, failure, code(number));
            recorder(|builder| builder.raise(number, is_this));
        }
    }

    /// Fails the run wherever the output `id`, which has no way to be missing, is not present.
    pub fn require(&mut self, id: Id, is_present: Value) {
        // Arguments that are not as small as assumed would make the condition mean nothing.
        self.test_arguments();
        let (dtype, span) = (self.ty(id).dtype, self.program.parts.spans[id.index()]);
        let filler = if dtype == DType::Bool { "false" } else { "0" };
        let error = FormulaError::new(format!("a result is missing, and an output of {dtype} has no way to say so"))
            .with_hint(format!("give it a fill value with `coalesce(..., {filler})`, or get NaN with `f64(...)`"));
        self.raise(Fault::Missing(error.at(span)), emit::op(ir::Op::Not, [is_present]));
    }

    /// The fault of an overflow in a node.
    pub fn fault(&self, id: Id) -> Fault {
        let (nodes, spans) = (&self.program.parts.nodes, &self.program.parts.spans);
        let (operation, cause, place) = match nodes[id.index()] {
            Node::Apply(op @ (Op::Pow | Op::Caret), [_, exponent, _]) if self.ty(exponent).range.lo < 0 => {
                (op.spelling(), OverflowCause::ResultOrFraction, id)
            }
            Node::Apply(op, _) => (op.spelling(), OverflowCause::Result, id),
            Node::Reduce { op, operand, .. } if self.program.uses.of(operand).flaws != Flaws::default() => {
                (op.spelling(), OverflowCause::ResultOrOperand, id)
            }
            Node::Reduce { op, .. } => (op.spelling(), OverflowCause::Result, id),
            _ => ("for", OverflowCause::Index, header_of(nodes, id)),
        };
        Fault::Overflow(Overflow { operation, cause, span: spans[place.index()] })
    }
}

/// The flaws that the result of an operation takes on, given those from each operand.
fn combined(op: Op, call: &Call, operands: &[Flaws<Value>]) -> Flaws<Value> {
    match (op, operands, op.deciding_value(call.result.dtype)) {
        _ if operands.iter().all(|flaws| *flaws == Flaws::default()) => Flaws::default(),
        (Op::Where, [condition, yes, no], _) => {
            let mask = call.operands[0].truth();
            let failed = select(mask, yes.failed, no.failed);
            condition.join(Flaws { failed, overflowed: select(mask, yes.overflowed, no.overflowed) })
        }
        (_, [_, _], Some(deciding)) => {
            let unless_decided = |this: usize, other: usize| {
                let is_open =
                    emit::op(ir::Op::Xor, [call.operands[other].truth(), emit::int(Ty::Bool, deciding.into())]);
                let is_open = emit::op(ir::Op::Or, [is_open, is_present(or_zero(operands[other].failed))]);
                select(is_open, operands[this].failed, None)
            };
            Flaws { failed: join(unless_decided(0, 1), unless_decided(1, 0)), overflowed: None }
        }
        _ => operands.iter().copied().fold(Flaws::default(), Flaws::join),
    }
}
