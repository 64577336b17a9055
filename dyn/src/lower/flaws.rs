//! Follows what has gone wrong with each value, from the operation at fault to the flag that fails the run.
//!
//! A *flaw* is a lane beside the value: zero, or a code for the first operation at fault. If that may be an
//! index that is out of range, a second lane holds the index. A flaw goes wherever the value goes, so a `where`
//! drops that of the branch not taken, and a loop freezes it with its variable.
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

/// The flaws that a value may have. `T` is a [`Flaw`] in a kernel, and what it [`Carries`] before there is one.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Flaws<T> {
    /// The value means nothing.
    pub failed: Option<T>,
    /// The value is an integer that has overflowed. Only floating-point work can go on with it.
    pub overflowed: Option<T>,
}

/// The lanes of one flaw.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Flaw {
    pub code: Value,
    /// It means something only where the code is that of a bad index.
    pub index: Option<Value>,
}

/// Which lanes a flaw needs.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Carries {
    #[default]
    Code,
    NarrowIndex,
    WideIndex,
}

pub(super) trait Join: Copy + Default {
    /// The flaw of a value that is made of two with these flaws.
    fn join(self, other: Self) -> Self;
}

impl Join for Carries {
    fn join(self, other: Carries) -> Carries {
        self.max(other)
    }
}

impl Join for Flaw {
    fn join(self, other: Flaw) -> Flaw {
        let index = select_index(|| emit::compare(ir::Op::Lt, self.code, other.code), other.index, self.index);
        Flaw { code: emit::op(ir::Op::Max, [self.code, other.code]), index }
    }
}

impl Carries {
    /// The type of each lane: that of the code, and that of the index if there is one.
    pub fn lane_types(self) -> &'static [Ty] {
        match self {
            Carries::Code => &[Ty::I32],
            Carries::NarrowIndex => &[Ty::I32, Ty::I32],
            Carries::WideIndex => &[Ty::I32, Ty::I64],
        }
    }

    /// Those lanes of a flaw that may be known to be absent.
    pub fn lanes(self, flaw: Option<Flaw>) -> ArrayVec<Value, 2> {
        let lane = |(&ty, value): (&Ty, Option<Value>)| {
            value.map_or_else(|| emit::int(ty, 0), |value| emit::convert(value, ty))
        };
        self.lane_types().iter().zip([flaw.map(|flaw| flaw.code), flaw.and_then(|flaw| flaw.index)]).map(lane).collect()
    }

    /// The flaw whose lanes come next in `lanes`.
    pub fn flaw(self, lanes: &mut impl Iterator<Item = Value>) -> Flaw {
        let mut take = || lanes.next().expect("a flaw has all its lanes");
        Flaw { code: take(), index: (self != Carries::Code).then(take) }
    }
}

impl Flaws<Carries> {
    /// The lanes in which to keep `flaws`, which these describe.
    pub fn lanes(self, flaws: Flaws<Flaw>) -> ArrayVec<Value, 4> {
        let both = [(self.failed, flaws.failed), (self.overflowed, flaws.overflowed)];
        both.into_iter().filter_map(|(carries, flaw)| Some(carries?.lanes(flaw))).flatten().collect()
    }

    /// The flaws whose lanes come next in `lanes`.
    pub fn flaws(self, lanes: &mut impl Iterator<Item = Value>) -> Flaws<Flaw> {
        let [failed, overflowed] = [self.failed, self.overflowed].map(|carries| Some(carries?.flaw(lanes)));
        Flaws { failed, overflowed }
    }
}

pub(super) fn join<T: Join>(a: Option<T>, b: Option<T>) -> Option<T> {
    a.into_iter().chain(b).reduce(T::join)
}

impl<T: Join> Flaws<T> {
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

/// The code of a fault is this less its number. So earlier faults have larger codes, and win a join.
const FIRST_CODE: i128 = i32::MAX as i128;

/// The code of a flaw that may be known to be absent.
pub(super) fn code_of(flaw: Option<Flaw>) -> Value {
    flaw.map_or_else(|| emit::int(Ty::I32, 0), |flaw| flaw.code)
}

/// Whether a lane has the flaw.
pub(super) fn is_present(flaw: impl Into<Option<Flaw>>) -> Value {
    emit::convert(code_of(flaw.into()), Ty::Bool)
}

pub(super) fn is_absent(flaw: impl Into<Option<Flaw>>) -> Value {
    emit::compare(ir::Op::Eq, code_of(flaw.into()), code_of(None))
}

/// One flaw where `mask` is true, and another elsewhere.
pub(super) fn select(mask: Value, yes: Option<Flaw>, no: Option<Flaw>) -> Option<Flaw> {
    yes.or(no).map(|_| Flaw {
        code: emit::select(mask, code_of(yes), code_of(no)),
        index: select_index(|| mask, yes.and_then(|flaw| flaw.index), no.and_then(|flaw| flaw.index)),
    })
}

/// The same for their indices. Where one has none, any value will do.
fn select_index(mask: impl FnOnce() -> Value, yes: Option<Value>, no: Option<Value>) -> Option<Value> {
    let Some((yes, no)) = yes.zip(no) else { return yes.or(no) };
    let ty = if emit::ty(yes) == emit::ty(no) { emit::ty(yes) } else { Ty::I64 };
    Some(emit::select(mask(), emit::convert(yes, ty), emit::convert(no, ty)))
}

impl Lowering<'_> {
    /// The flaws that a node takes on from each of its [`edges`].
    fn flaws_read_by(&self, id: Id) -> ArrayVec<Flaws<Flaw>, 3> {
        let reader = self.program.uses.of(id);
        let read = |edge: &Edge| self.flaws_of(edge.operand).read(edge.reading, &reader);
        edges(&self.program.parts.nodes, &self.program.types, id).iter().map(read).collect()
    }

    /// Those flaws, joined.
    pub fn inherited_flaws(&self, id: Id) -> Flaws<Flaw> {
        self.flaws_read_by(id).into_iter().fold(Flaws::default(), Flaws::join)
    }

    pub fn flaws_of(&self, id: Id) -> Flaws<Flaw> {
        self.flaws.get(&id).copied().unwrap_or_default()
    }

    /// Gives a node its flaws. A failure that is certain to count is set aside for the flag instead.
    pub fn set_flaws(&mut self, id: Id, mut flaws: Flaws<Flaw>) {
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
    pub fn check(&mut self, id: Id, mut flaws: Flaws<Flaw>, overflows: impl FnOnce() -> Value) -> Option<Value> {
        let node = self.program.uses.of(id);
        let is_checked = node.can_overflow && node.as_integer;
        if is_checked && node.is_certain && !node.as_float {
            self.set_flaws(id, flaws);
            self.raise(self.fault(id), self.unless_failed(overflows()));
            return None;
        }
        if is_checked {
            flaws = flaws.with_overflow(self.flaw_where(overflows(), self.fault(id)), &node);
        }
        self.set_flaws(id, flaws);
        flaws.overflowed.map(is_present)
    }

    /// Gives a node the flaws of its operands, and one with this `error` where it is not valid.
    pub fn fail_unless(&mut self, id: Id, is_valid: Value, error: FormulaError) {
        let fault = Fault::Invalid(error.at(self.program.parts.spans[id.index()]));
        // A reduction turns a flaw without an index into an overflow of its own. With one, the flaw keeps its message.
        let index = Some(emit::int(Ty::I32, 0));
        let own = Flaw { index, ..self.flaw_where(emit::op(ir::Op::Not, [is_valid]), fault) };
        let mut flaws = self.inherited_flaws(id);
        flaws.failed = join(flaws.failed, Some(own));
        self.set_flaws(id, flaws);
    }

    /// Where a failure has been set aside, an operand may mean nothing, and that failure is the one to name.
    pub fn unless_failed(&self, condition: Value) -> Value {
        emit::op(ir::Op::And, [condition, is_absent(self.failure)])
    }

    /// A flaw that stands for `fault` where `condition` is true.
    pub fn flaw_where(&mut self, condition: Value, fault: Fault) -> Flaw {
        let code = emit::int(Ty::I32, FIRST_CODE - i128::from(self.number(fault)));
        Flaw { code: emit::select(condition, code, code_of(None)), index: None }
    }

    /// Raises the failures that have been set aside. That must come before their values are stored.
    pub fn raise_failures(&mut self) {
        let Some(failure) = self.failure.take() else { return };
        // They mean nothing if an argument is not as small as assumed.
        self.test_arguments();
        let number = emit::op(ir::Op::Sub, [emit::int(Ty::I32, FIRST_CODE), failure.code]);
        let (has_failed, detail) = (is_present(failure), failure.index.unwrap_or_else(|| emit::int(Ty::I32, 0)));
        recorder(|builder| builder.report(has_failed, number, detail));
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
fn combined(op: Op, call: &Call, operands: &[Flaws<Flaw>]) -> Flaws<Flaw> {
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
                let is_open = emit::op(ir::Op::Or, [is_open, is_present(operands[other].failed)]);
                select(is_open, operands[this].failed, None)
            };
            Flaws { failed: join(unless_decided(0, 1), unless_decided(1, 0)), overflowed: None }
        }
        _ => operands.iter().copied().fold(Flaws::default(), Flaws::join),
    }
}
