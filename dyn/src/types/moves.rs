//! The types of moves, and of the indices that they take.

use super::{Overflow, Range, Strength, Type, rules};
use crate::DType;
use crate::error::{FormulaError, Result};
use crate::graph::{Cumulative, Edge, Id, Move, Node, Notation, items_of};
use crate::operation::Op;

/// The type of a move's result, if no extent or size is more than `largest`.
pub(super) fn result(kind: Move, [first, second, fill]: [Id; 3], nodes: &[Node], types: &[Type], largest: u64) -> Type {
    let count = |strength| Type { range: Range { lo: 0, hi: largest.into() }, ..Type::new(DType::I64, strength) };
    let own = &types[first.index()];
    match kind {
        Move::Extent | Move::Size | Move::Rank | Move::GroupCount | Move::Measured | Move::BinCount => {
            count(Strength::Counting)
        }
        Move::Steps(_) => count(Strength::Counting),
        Move::Cumulate { function, .. } => super::scans::cumulative(function, own, largest),
        Move::Arange | Move::Search { .. } => count(Strength::Strong),
        Move::Stack { .. } => {
            let items = items_of(nodes, first).expect("a stack has a tuple");
            let either = |a: Type, item: &Id| choice([&a, &types[item.index()]]);
            let mut ty = items.iter().fold(types[items[0].index()], either);
            // It is an array, whatever its items are.
            ty.strength = Strength::Strong;
            ty
        }
        Move::Shift { edge: Edge::Filled, .. } => match nodes[fill.index()] {
            Node::Notation(..) if own.unrounded().is_half() => *own,
            Node::Notation(..) => choice([own, &Type::new(DType::F64, Strength::Weak)]),
            _ => choice([own, &types[fill.index()]]),
        },
        Move::AlongIndices => types[second.index()],
        _ => own.copied(),
    }
}

/// The type of a value that is one of two, as for `where`.
fn choice([a, b]: [&Type; 2]) -> Type {
    let (condition, node) = (Type::new(DType::Bool, Strength::Weak), Node::Input(0));
    rules::apply(Op::Where, &[&condition, a, b], &[&node; 3])
}

impl Type {
    /// The type of a copy of such a value. The copy adds no overflow of its own.
    pub fn copied(&self) -> Type {
        Type { overflow: Overflow { starts_here: false, ..self.overflow }, ..*self }
    }
}

/// Refuses indices, offsets and extents that are not integers.
pub(super) fn check(kind: Move, [first, second, _]: [Id; 3], nodes: &[Node], types: &[Type]) -> Result<()> {
    let integer = |what: &str, id: Id| match types[id.index()].dtype {
        _ if matches!(nodes[id.index()], Node::Notation(..)) => Ok(()),
        // What reads a selection by one mask is checked once all the types are known.
        DType::Bool if what == "an index" && items_of(nodes, second).is_some_and(|items| items.len() == 1) => Ok(()),
        DType::Bool if what == "an index" => Err(super::selection::size_depends_on_data()),
        dtype if dtype.is_signed() || dtype.is_unsigned() => Ok(()),
        dtype => Err(FormulaError::new(format!("{what} must be an integer, not {dtype}"))
            .with_hint("convert it with `i64(...)`; to divide integers write `//`")),
    };
    let items = || items_of(nodes, second).unwrap_or_default().into_iter();
    match kind {
        Move::Index => items().try_for_each(|item| match nodes[item.index()] {
            Node::Notation(Notation::Slice, parts) => {
                parts.into_iter().try_for_each(|part| integer("the bound of a slice", part))
            }
            _ => integer("an index", item),
        }),
        Move::Transpose => items().try_for_each(|axis| integer("an axis", axis)),
        Move::Reshape | Move::Broadcast => items().try_for_each(|extent| integer("an extent", extent)),
        Move::Shift { .. } => integer("the offset of a shift", second),
        Move::Take { .. } | Move::TakeAlong { .. } => integer("each index", second),
        Move::Keys | Move::GroupCount if !types[first.index()].is_whole() => integer("each key", first),
        Move::Keys => integer("the number of groups", second),
        Move::GroupCount | Move::Measured | Move::BinCount => Ok(()),
        Move::Extent => integer("an axis", second),
        Move::Arange => integer("each argument of `arange`", first),
        Move::Search { .. } if [first, second].iter().any(|id| types[id.index()].dtype.is_complex()) => {
            Err(FormulaError::new("`searchsorted` takes real numbers"))
        }
        Move::Cumulate { function: function @ (Cumulative::Min | Cumulative::Max), .. }
            if types[first.index()].dtype.is_complex() =>
        {
            Err(FormulaError::new(format!("`{}` takes real numbers", function.name())))
        }
        Move::Steps(_) | Move::Cumulate { .. } => Ok(()),
        Move::Search { .. } | Move::Stack { .. } | Move::Size | Move::Rank | Move::AlongIndices => Ok(()),
    }
}
