//! Counts the instructions of a large plan before it is lowered: to decide whether its maths functions
//! are inlined or called, and so that one past the limit is refused without being built.

use foldhash::HashMap;

use super::call::{Call, Lowered, Operand, Style, lane};
use super::{Program, emit, random};
use crate::error::Result;
use crate::graph::{Id, Node};
use crate::ir::{self, Builder, Sym, Ty, record, recorder};
use crate::operation::Op;

/// More instructions than any operation takes.
const DEAREST: usize = 2048;

/// The most instructions that inlining may add to a plan. Such code has long outgrown every cache.
const MOST_INLINED: usize = 1 << 20;

/// Whether lowering `nodes` should call its maths functions rather than inline them.
pub(super) fn outlines(program: &Program, nodes: impl Iterator<Item = Id> + Clone) -> Result<bool> {
    let dear = nodes.clone().filter(|&id| !is_one_instruction(program, id));
    if dear.clone().nth(MOST_INLINED / DEAREST).is_none() {
        return Ok(false);
    }
    let mut kinds = HashMap::default();
    dear.clone().for_each(|id| kinds.entry(kind(program, id)).or_insert((id, 0)).1 += 1);
    let total = |outlined| kinds.values().map(|&(id, count)| count * measure(program, id, outlined)).sum::<usize>();
    let [inlined, outlined] = [false, true].map(total);
    let outlines = inlined > outlined + MOST_INLINED;
    // Shared work makes the count too high, which matters only where the exact one would take long.
    match if outlines { outlined } else { inlined } {
        ..MOST_INLINED => {}
        total => program.parts.limits.check_instructions(total + nodes.count() - dear.count())?,
    }
    Ok(outlines)
}

#[inline]
fn is_one_instruction(program: &Program, id: Id) -> bool {
    use Op::*;
    match program.parts.nodes[id.index()] {
        Node::Apply(Add | Sub | Mul | Div | Neg | Square | Sqrt | Min | Max, _) => {
            program.types[id.index()].dtype.is_float()
        }
        Node::Apply(CheckedIndex | CheckedKey | CheckedLevel | CheckedEdges | SimilarBand | Narrowed, _) => true,
        Node::Apply(..) | Node::Draw { .. } => false,
        _ => true,
    }
}

/// What is alike in operations that take about as many instructions.
fn kind(program: &Program, id: Id) -> impl std::hash::Hash + Eq + use<> {
    let nodes = &program.parts.nodes;
    let (op, args) = match nodes[id.index()] {
        Node::Apply(op, args) => (op, args),
        Node::Draw { op, .. } => (op, [id; 3]),
        other => unreachable!("{other:?} is one instruction"),
    };
    let literal = match op {
        Op::Pow | Op::Caret => nodes[args[1].index()].as_float(),
        Op::Polygamma => nodes[args[0].index()].as_float(),
        _ => None,
    };
    // Of a large exponent, only the length counts.
    let class = |value: f64| {
        if value.abs() < 256.0 { (value * 2.0) as i16 } else { 512 + value.abs().log2().min(128.0) as i16 }
    };
    (op, args.map(|arg| program.types[arg.index()].dtype), literal.map(class))
}

/// The instructions that one more operation like this one adds, once its constants are there.
fn measure(program: &Program, id: Id, outlined: bool) -> usize {
    let (style, size) = (Style { outlined, contract: false }, || recorder(|builder| builder.size()));
    let unknown = |ty| emit::to(ir::Op::Load(size() as u32), ty, &[]);
    let operand = |arg: Id| {
        let (ty, node) = (&program.types[arg.index()], &program.parts.nodes[arg.index()]);
        let part = || unknown(lane(ty));
        Operand { ty, node, lowered: Lowered { value: part(), second: ty.dtype.is_complex().then(part) } }
    };
    let lower = || match program.parts.nodes[id.index()] {
        Node::Apply(op, args) => {
            let (operands, result) = (args.map(operand), &program.types[id.index()]);
            let before = size();
            (op.row().lower)(&Call { operands: &operands[..op.arity()], result, lane: lane(result), style });
            size() - before
        }
        Node::Draw { op, call, .. } => {
            let (word, before) = (unknown(Ty::I64), size());
            random::draw(style, op, [Sym::new(word); 2], word, call, None);
            size() - before
        }
        _ => 1,
    };
    record(Builder::default(), || lower().min(lower())).1
}
