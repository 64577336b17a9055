//! Counts the instructions of a large plan before it is lowered, so that one past the limit is
//! refused without being built.

use foldhash::HashMap;

use super::call::{Call, Lowered, Operand, lane};
use super::{Program, emit};
use crate::error::Result;
use crate::graph::{Id, Node};
use crate::ir::{Builder, Op, record, recorder};
use crate::operation;

/// More instructions than nearly any operation takes.
const DEAREST: usize = 2048;

/// Checks what lowering each of `nodes` would cost if none shared work with another.
pub(super) fn check(program: &Program, nodes: impl Iterator<Item = Id> + Clone) -> Result<()> {
    let (all, limits) = (&program.parts.nodes, &program.parts.limits);
    if nodes.clone().count() <= limits.instructions / DEAREST {
        return Ok(());
    }
    let (mut costs, mut total) = (HashMap::default(), 0);
    for id in nodes {
        total += match all[id.index()] {
            Node::Apply(op, args) => {
                // A small literal exponent or order changes what is emitted.
                let small = |arg: Id| all[arg.index()].as_float().map(|value| (value.clamp(-5.0, 5.0) * 2.0) as i8);
                let kind = (op, args.map(|arg| (program.types[arg.index()].dtype, small(arg))));
                *costs.entry(kind).or_insert_with(|| measure(program, id, op, args))
            }
            Node::Draw { .. } => 100,
            _ => 1,
        };
        limits.check_instructions(total)?;
    }
    Ok(())
}

/// The instructions that one more operation like this one adds, once its constants are there.
fn measure(program: &Program, id: Id, op: operation::Op, args: [Id; 3]) -> usize {
    let size = || recorder(|builder| builder.size());
    let operand = |arg: Id| {
        let (ty, node) = (&program.types[arg.index()], &program.parts.nodes[arg.index()]);
        let part = || emit::to(Op::Load(size() as u32), lane(ty), &[]);
        Operand { ty, node, lowered: Lowered { value: part(), second: ty.dtype.is_complex().then(part) } }
    };
    let lower = || {
        let (operands, result) = (args.map(operand), &program.types[id.index()]);
        let before = size();
        (op.row().lower)(&Call { operands: &operands[..op.arity()], result, lane: lane(result), contract: false });
        size() - before
    };
    record(Builder::default(), || lower().min(lower())).1
}
