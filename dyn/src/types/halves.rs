//! Which outputs are stored as halves: as `f16` or `bf16`.
//!
//! No value in a formula has such a type. Elements are read as `f32`, all work on them is in `f32`, and an output is
//! rounded once. It is rounded if NumPy would give it the half's type: if it comes from that half and nothing wider.

use super::{Origin, Strength, Type, infer};
use crate::DType;
use crate::error::Result;
use crate::function::Parts;
use crate::graph::{Id, Move, Node, settle};
use crate::operation::{Op, Rule};
use crate::plan::ArgType;

/// For each output, the half that it is stored as, if any. It is empty if the call has no halves.
pub(crate) fn halves_of_outputs(parts: &Parts, arguments: &[ArgType]) -> Result<Vec<Option<DType>>> {
    let is_half = |argument: &ArgType| matches!(argument, ArgType::Array(dtype) if dtype.is_half());
    let makes_half = |node: &Node| matches!(node, Node::Apply(Op::F16 | Op::BF16, _));
    if !arguments.iter().any(is_half) && !parts.nodes.iter().any(makes_half) {
        return Ok(Vec::new());
    }
    let types = infer(parts, arguments)?;
    // The narrowest float type that suits each node. A number that any would suit has none.
    let mut floats: Vec<Option<DType>> = vec![None; types.len()];
    settle(parts, |id| {
        let new = float_type(parts.nodes[id.index()], &types[id.index()], &floats);
        Ok(std::mem::replace(&mut floats[id.index()], new) != new)
    })?;
    Ok(parts.results.iter().map(|result| floats[result.index()].filter(|float| float.is_half())).collect())
}

/// The type of each output, given those of the nodes and [`halves_of_outputs`].
pub(crate) fn of_outputs(parts: &Parts, types: &[Type], halves: &[Option<DType>]) -> Vec<DType> {
    let stored = |(output, result): (usize, &Id)| match (types[result.index()].dtype, halves.get(output)) {
        (DType::F32, Some(&Some(half))) => half,
        (dtype, _) => dtype,
    };
    parts.results.iter().enumerate().map(stored).collect()
}

fn float_type(node: Node, ty: &Type, floats: &[Option<DType>]) -> Option<DType> {
    let operands = node.operands();
    let values = match (node, ty.origin) {
        (_, Origin::Half(half)) => return Some(half),
        // A tuple stands for its items, which a move may stack.
        (Node::Notation(..), _) => &operands[..],
        _ if ty.strength != Strength::Strong || ty.dtype.size() == 1 => return None,
        _ if ty.dtype != DType::F32 => return Some(DType::F32),
        // `nextafter` and `nan_to_num` give values that belong to `f32`, and that rounding to a half would spoil.
        (Node::Input(_) | Node::Apply(Op::F32 | Op::Nextafter | Op::NanToNum, _), _) => return Some(DType::F32),
        (Node::Apply(op, _), _) => match op.row().rule {
            Rule::Like => &operands[..1],
            Rule::Choice | Rule::Second => &operands[1..],
            Rule::Marked => &operands[operands.len() - 1..],
            _ => &operands[..],
        },
        // The other operands are positions, keys and bounds.
        (Node::Move(Move::Shift { .. }, [x, _, fill]), _) => &[x, fill],
        (Node::Move(Move::AlongIndices, [_, x, _]), _) | (Node::Move(_, [x, ..]), _) => &[x],
        (Node::Reduce { operand: x, .. } | Node::Final { variable: x, .. }, _) => &[x],
        (Node::State { first, next, .. }, _) => &[first, next],
        _ => &operands[..],
    };
    let given = values.iter().filter_map(|value| floats[value.index()]);
    given.reduce(|a, b| if a == b { a } else { DType::F32 })
}
