//! Follows `x[mask]`, whose size depends on the data, to the reductions that must be all that reads it.
//!
//! Element-wise work on scalars and on selections by the same mask may lie on the way, as it does in a derivative.

use super::{Strength, Type};
use crate::DType;
use crate::error::{FormulaError, Result};
use crate::function::Parts;
use crate::graph::{Axis, Id, Move, Node, axes_of_keys, items_of};
use crate::operation::Op;

/// What the shape of a value comes from.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Extent {
    /// Plain numbers and the results of reductions.
    Free,
    Array,
    /// It has the elements at which this mask is true.
    SelectedBy(Id),
}

/// The index of a node that is `x[index]`, if it is a single value.
pub(crate) fn only_index(nodes: &[Node], node: Node) -> Option<Id> {
    let Node::Move(Move::Index, [_, indices, _]) = node else { return None };
    let &[index] = &items_of(nodes, indices)?[..] else { return None };
    (!matches!(nodes[index.index()], Node::Notation(..) | Node::Int { .. })).then_some(index)
}

pub(super) fn size_depends_on_data() -> FormulaError {
    FormulaError::new("an index of booleans would give a result whose size depends on the data")
        .with_hint("choose values with `where(mask, a, b)`, or reduce at once, as in `sum(x[mask])`")
}

/// The extent of each node, if anything is selected by a mask. It refuses a selection that is not reduced.
pub(crate) fn selections(parts: &Parts, types: &[Type]) -> Result<Option<Vec<Extent>>> {
    let nodes = &parts.nodes[..];
    let mask_of = |node: Node| only_index(nodes, node).filter(|index| types[index.index()].dtype == DType::Bool);
    if !nodes.iter().any(|&node| mask_of(node).is_some()) {
        return Ok(None);
    }
    let mut extents = Vec::with_capacity(nodes.len());
    for (index, &node) in nodes.iter().enumerate() {
        let extent = match node {
            Node::Apply(..) => element_wise(node, &extents),
            Node::Reduce { operand, axis: Axis::By(keys), keepdims, .. } => {
                let has_axes = axes_of_keys(nodes, keys).is_some();
                grouped([operand, keys].map(|id| extents[id.index()]), has_axes, keepdims)
            }
            Node::Move(Move::Keys, [values, ..]) | Node::Move(Move::Search { .. }, [_, values, _])
                if matches!(extents[values.index()], Extent::SelectedBy(_)) =>
            {
                Ok(extents[values.index()])
            }
            Node::Reduce { operand, axis, keepdims, .. } => reduced(extents[operand.index()], axis, keepdims),
            _ => Ok(match mask_of(node) {
                Some(mask) => Extent::SelectedBy(mask),
                None if types[index].strength == Strength::Strong => Extent::Array,
                None => Extent::Free,
            }),
        };
        extents.push(extent.map_err(|error| error.at(parts.spans[index]))?);
    }
    let mut read_whole = nodes.iter().flat_map(|&node| operands_read_whole(node)).chain(parts.results.iter().copied());
    match read_whole.find(|id| matches!(extents[id.index()], Extent::SelectedBy(_))) {
        Some(id) => Err(size_depends_on_data().at(parts.spans[id.index()])),
        None => Ok(Some(extents)),
    }
}

/// The operands that cannot be selections.
fn operands_read_whole(node: Node) -> Vec<Id> {
    match node {
        Node::Apply(..) | Node::Reduce { .. } | Node::Move(Move::GroupCount, _) => Vec::new(),
        Node::Move(Move::Keys, [_, only, _]) | Node::Move(Move::Search { .. }, [only, ..]) => vec![only],
        _ => node.operands().to_vec(),
    }
}

fn element_wise(node: Node, extents: &[Extent]) -> Result<Extent> {
    // The variable of a derivative is a scalar, even if it is given as an array.
    let skipped = usize::from(matches!(node, Node::Apply(Op::ByScalar, _)));
    node.operands()[skipped..].iter().try_fold(Extent::Free, |so_far, operand| {
        match (so_far, extents[operand.index()]) {
            (Extent::Free, other) | (other, Extent::Free) => Ok(other),
            (a, b) if a == b => Ok(a),
            _ => {
                Err(size_depends_on_data().with_hint("select last, as in `sum((x * y)[mask])`, or write `where=mask`"))
            }
        }
    })
}

fn grouped([terms, keys]: [Extent; 2], has_axes: bool, keepdims: bool) -> Result<Extent> {
    match (terms, keys) {
        (Extent::Free | Extent::Array, Extent::Free | Extent::Array) => Ok(Extent::Array),
        _ if (terms == keys || terms == Extent::Free) && !has_axes => Ok(if keepdims { keys } else { Extent::Array }),
        _ => Err(FormulaError::new("`x[mask]` can be grouped only as a whole, by keys that the same mask selects")
            .with_hint("give the reduction of `x` the option `where=mask` instead")),
    }
}

fn reduced(operand: Extent, axis: Axis, keepdims: bool) -> Result<Extent> {
    match (operand, axis, keepdims) {
        (Extent::Free | Extent::Array, ..) | (_, Axis::All, false) | (_, Axis::One(0), _) => Ok(Extent::Free),
        _ => Err(FormulaError::new("`x[mask]` can be reduced only as a whole, or along its first axis")
            .with_hint("give the reduction of `x` the option `where=mask` instead")),
    }
}
