//! Missing values.
//!
//! In a function, a value becomes missing through `valid_where(condition, x)`, of which `null` is a case. Back ends
//! know nothing of that. Before a function is lowered, each of its values is split into an ordinary value and a
//! *validity*: a boolean that is true where the value is present. What the ordinary value holds elsewhere means nothing.
//!
//! | File | Job |
//! |---|---|
//! | `marks` | Wraps a function for a caller whose arrays have bitmaps, masks or no-data values |
//! | `split` | Splits each value, once the types are known |
//! | `validity` | The booleans that it makes, as few as it can |
//! | `moves` | Views, look-ups and shifts, which move a validity with its value |
//! | `reductions` | Reductions that skip what is missing |
//! | `ordering` | The same for order statistics, `argmin` and `argmax` |
//! | `groups` | Keys, which are skipped if they are missing |
//! | `scans` | Scans that skip steps, and the cumulative functions |
//! | `selection` | Makes `x[mask]` under a reduction a case of that |

mod groups;
mod marks;
mod moves;
mod ordering;
mod reductions;
mod scans;
mod selection;
mod split;
mod validity;

pub use marks::{Marker, Missing};
pub(crate) use selection::without_selections;
pub(crate) use split::split;

use super::{Axis, Graph, Id, Move, Node, Notation, settle};
use crate::error::Result;
use crate::function::Parts;
use crate::operation::Op;

impl Graph {
    /// The value `null`. It is a boolean, because every other type absorbs that one.
    pub fn null(&mut self) -> Result<Id> {
        let no = self.literal(Node::Bool(false));
        self.apply(Op::ValidWhere, &[no, no])
    }
}

impl Node {
    /// Whether it makes missing values or asks about them, so that its function must be [split()].
    pub fn is_about_missing(self) -> bool {
        use Op::*;
        matches!(self, Node::Apply(ValidWhere | OnlyWhere | SkipNan | WithRank | IsNull | Coalesce, _))
            || matches!(self, Node::Reduce { op: OrderStatistic, .. } | Node::Move(Move::Keys | Move::GroupCount, _))
    }
}

/// For each node, whether it is missing for some arguments, given the same of each input.
fn can_be_missing(parts: &Parts, input_can_be: impl Fn(usize) -> bool) -> Result<Vec<bool>> {
    use Op::*;
    let (nodes, mut can_be) = (&parts.nodes[..], vec![false; parts.nodes.len()]);
    settle(parts, |id| {
        let (node, of) = (nodes[id.index()], |id: Id| can_be[id.index()]);
        let new = match node {
            Node::Input(position) => input_can_be(position as usize),
            Node::Apply(ValidWhere | OnlyWhere | SkipNan, _) => true,
            Node::Apply(IsNull | IsNan, _) => false,
            Node::Apply(Coalesce | Fmin | Fmax, [x, y, _]) => of(x) && of(y),
            Node::Apply(WithRank, [_, terms, _]) => of(terms),
            Node::Reduce { axis: Axis::By(keys), keepdims: true, .. } if of(keys) => true,
            // A group may be empty.
            Node::Reduce { op: Amin | Amax, axis: Axis::By(_), .. } => true,
            Node::Reduce { op: Mean | OrderStatistic, operand, .. } => of(unselected(nodes, operand)),
            Node::Reduce { op, operand, .. } => matches!(op, Amin | Amax | Argmin | Argmax) && of(operand),
            // A step is run only between bounds that are present, so they count at the loop's test instead.
            Node::Loop { .. } | Node::Draw { .. } => false,
            Node::Move(Move::Extent | Move::Size | Move::Rank | Move::GroupCount | Move::BinCount, _)
            | Node::Notation(Notation::ShapeOf, _) => false,
            Node::While { header, condition } => of(condition) || nodes[header.index()].operands().into_iter().any(of),
            _ => node.operands().into_iter().any(of),
        };
        Ok(std::mem::replace(&mut can_be[id.index()], new) != new)
    })?;
    Ok(can_be)
}

/// A reduction's operand without the [marks](mark) around it. Those leave elements out as if they were missing, but do
/// not make the result so: `nanmean` of plain data that is all NaN is NaN, while `mean` of missing data is missing.
fn unselected(nodes: &[Node], operand: Id) -> Id {
    std::iter::successors(Some(operand), |id| Some(mark(nodes[id.index()])?.1[2])).last().unwrap_or(operand)
}

/// The operation and the operands of a node, if it is a *mark*. That passes its last operand on unchanged, and tells
/// the reduction around it which terms to skip, or which rank to find.
fn mark(node: Node) -> Option<(Op, [Id; 3])> {
    let Node::Apply(op @ (Op::OnlyWhere | Op::SkipNan | Op::WithRank), operands) = node else { return None };
    Some((op, operands))
}

/// The [marks](mark) around a reduction's operand, outermost first, each with its first operand.
pub(super) fn marks_of(nodes: &[Node], operand: Id) -> impl Iterator<Item = (Op, Id)> {
    let marks = std::iter::successors(mark(nodes[operand.index()]), |(_, [.., inner])| mark(nodes[inner.index()]));
    marks.map(|(op, [first, ..])| (op, first))
}
