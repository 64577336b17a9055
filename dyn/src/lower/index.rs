//! Lowers `checked_index(i, n)`, which turns an index along an axis of `n` elements into a position from 0.
//! `checked_key(k, n)` is the same, except that a negative key does not count from the end.

use super::call::{Lowered, integer_lane, lane};
use super::emit;
use super::flaws::{Flaw, join};
use super::kernel::Lowering;
use crate::graph::{Id, Node};
use crate::ir::{self, Op, Value, recorder};
use crate::operation;
use crate::plan::{ArgType, AxisSize, BadIndex, Fault, Source};
use crate::types::Type;

/// Whether an index is known to be in range: from the ranges of both, or because it counts up to that very size.
pub(super) fn is_surely_within(nodes: &[Node], types: &[Type], op: operation::Op, index: Id, size: Id) -> bool {
    let (indices, least_size) = (types[index.index()].range, types[size.index()].range.lo.max(0));
    let counts_to_size = matches!(nodes[index.index()], Node::Loop { hi, .. } if hi == size);
    let lowest = if op == operation::Op::CheckedKey { 0 } else { -least_size };
    lowest <= indices.lo && (indices.hi < least_size || counts_to_size)
}

impl Lowering<'_> {
    /// The position, or 0 and a flaw where there is none.
    pub fn checked_index(&mut self, id: Id, op: operation::Op, index: Id, size: Id) -> Lowered {
        let is_key = op == operation::Op::CheckedKey;
        let (given, count) = (self.operand(index), self.operand(size));
        let lanes = integer_lane(given.ty.range.union(count.ty.range));
        let (mut position, zero) = (given.int(lanes), emit::int(lanes, 0));
        let count = if count.ty.range.lo < 0 { emit::op(Op::Max, [count.int(lanes), zero]) } else { count.int(lanes) };
        if given.ty.range.lo < 0 && !is_key {
            let shift = emit::select(emit::compare(Op::Lt, position, zero), count, zero);
            position = emit::op(Op::Add, [position, shift]);
        }
        let mut flaws = self.inherited_flaws(id);
        if self.program.uses.of(id).own_check.is_none() {
            self.set_flaws(id, flaws);
            return emit::convert(position, lane(self.ty(id))).into();
        }

        // Taken as unsigned, a negative position is too large. But signed integers are quicker to compare.
        let less = if given.ty.range.lo < 0 || given.is_large() { Op::Below } else { Op::Lt };
        let is_within = emit::compare(less, position, count);
        let (span, size) = (self.program.parts.spans[id.index()], self.axis_size(self.operand(size).lowered.value));
        let fault = Fault::Index(BadIndex { span, is_unsigned: given.is_large(), is_key, size });
        let (is_outside, detail) = (emit::op(Op::Not, [is_within]), given.int(integer_lane(given.ty.range)));
        if self.program.uses.of(id).is_certain {
            self.set_flaws(id, flaws);
            // An index means nothing if an argument is not as small as assumed.
            self.test_arguments();
            let number = emit::int(emit::ty(detail), self.number(fault).into());
            let raises = self.unless_failed(is_outside);
            recorder(|builder| builder.report(raises, number, detail));
        } else {
            let own = Flaw { index: Some(detail), ..self.flaw_where(is_outside, fault) };
            flaws.failed = join(flaws.failed, Some(own));
            self.set_flaws(id, flaws);
        }
        emit::convert(emit::select(is_within, position, zero), lane(self.ty(id))).into()
    }

    /// How a run can find the value of `size` without a kernel, if it can.
    fn axis_size(&self, size: Value) -> Option<AxisSize> {
        let inst: ir::Inst = recorder(|builder| *builder.inst(size));
        match inst.op {
            Op::Const(bits) => Some(AxisSize::Constant(bits)),
            Op::Convert => self.axis_size(inst.args[0]),
            Op::Load(slot) => match self.reads[slot as usize] {
                Source::Input(input) if matches!(self.program.signature.args[input], ArgType::Array(_)) => None,
                Source::Viewed(..) | Source::Count(_) | Source::Element => None,
                source => Some(AxisSize::Given(source)),
            },
            _ => None,
        }
    }
}
