//! Turns `sum(x[mask])` into `sum(x, where=mask)`, and likewise for every reduction.

use crate::Function;
use crate::error::Result;
use crate::function::Parts;
use crate::graph::import::begin_copy;
use crate::graph::template::template;
use crate::graph::{Axis, Graph, Id, Import, Move, Node, Over};
use crate::operation::Op;
use crate::plan::ArgType;
use crate::types::{self, Extent, Strength, Type};

/// The same function without selections by masks, if it has any for arguments of these types.
pub(crate) fn without_selections(parts: &Parts, args: &[ArgType]) -> Result<Option<Function>> {
    let nodes = &parts.nodes[..];
    if !nodes.iter().any(|&node| types::only_index(nodes, node).is_some()) {
        return Ok(None);
    }
    let types = types::infer(parts, args)?;
    let Some(extents) = types::selections(parts, &types)? else { return Ok(None) };
    let takes_any_shape = made_of_draws_and_numbers(nodes, &types);
    // A mask lies along the first axes of its array. Transposing both lets it be broadcast.
    let selecting = |mask: Id, axis: Axis| match axis {
        _ if takes_any_shape[mask.index()] => template!("input x, mask; only_where(mask, x)"),
        Axis::All | Axis::By(_) => template!("input x, mask; only_where(broadcast_to(mask.T, x.T.shape).T, x)"),
        // Several axes of a mask would become one, so there may be only one.
        _ => template!("input x, mask; only_where(broadcast_to(broadcast_to(mask, len(x)), x.T.shape).T, x)"),
    };
    let (mut graph, inputs) = begin_copy(parts)?;
    let mut import = Import::new(&mut graph, nodes, &inputs);
    for ((&node, &span), extent) in nodes.iter().zip(&parts.spans).zip(&extents) {
        graph.span = span;
        let extent_read = match node {
            Node::Move(Move::Keys | Move::GroupCount, [read, ..]) | Node::Reduce { operand: read, .. } => {
                Some(extents[read.index()])
            }
            _ => None,
        };
        match (node, extent_read) {
            (Node::Move(Move::Index, [array, ..]), _) if matches!(extent, Extent::SelectedBy(_)) => {
                import.replace(import[array])
            }
            (Node::Move(kind, [keys, ..]), Some(Extent::SelectedBy(mask))) => {
                let mut operands = node.map(|operand| import[operand]).operands();
                operands[0] = graph.fill(selecting(mask, Axis::All), &[import[keys], import[mask]])?;
                import.replace(graph.moved(kind, &operands)?);
            }
            (Node::Reduce { op, operand, axis, keepdims }, Some(Extent::SelectedBy(mask))) => {
                let axis = axis.map(|keys| import[keys]);
                let terms = graph.fill(selecting(mask, axis), &[import[operand], import[mask]])?;
                let mut result = graph.reduce(op, terms, Over { axis, keepdims })?;
                if matches!(op, Op::Argmin | Op::Argmax) {
                    result = graph.place_among_selected(result, terms, Over { axis, keepdims })?;
                }
                import.replace(result);
            }
            _ => import.step(&mut graph)?,
        }
    }
    import.link(&mut graph);
    graph.finish(import.interface(parts)).map(Some)
}

impl Graph {
    /// Turns a `place` among all the terms, which are `only_where(mask, x)`, into one among those that are selected.
    fn place_among_selected(&mut self, place: Id, terms: Id, Over { axis, keepdims }: Over) -> Result<Id> {
        let Node::Apply(Op::OnlyWhere, [mask, x, _]) = self[terms] else { unreachable!("they are selected") };
        let positions = match axis {
            Axis::All => template!("reshape(arange(x.size), x.shape)"),
            _ => template!("broadcast_to(arange(len(x)), x.T.shape).T"),
        };
        let positions = self.fill(positions, &[x])?;
        let count_before =
            template!("input place, mask, positions; valid_where(not isnull(place), sum(mask and positions < place))");
        self.fill_over(count_before, &[place, mask, positions], Over { axis, keepdims })
    }
}

/// For each node, whether it has no shape but that of the values that it meets, as `uniform() < 0.5` has.
fn made_of_draws_and_numbers(nodes: &[Node], types: &[Type]) -> Vec<bool> {
    let mut answers: Vec<bool> = Vec::with_capacity(nodes.len());
    for (node, ty) in nodes.iter().zip(types) {
        answers.push(match node {
            Node::Apply(..) => node.operands().iter().all(|operand| answers[operand.index()]),
            Node::Draw { .. } | Node::Reduce { axis: Axis::All, keepdims: false, .. } => true,
            _ => ty.strength == Strength::Weak,
        });
    }
    answers
}
