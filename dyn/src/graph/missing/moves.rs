//! Moves of values that can be missing. A validity goes wherever its value goes.

use super::split::Splitter;
use super::validity::Validity;
use crate::error::{FormulaError, Result};
use crate::graph::{Axis, Edge, Id, Move, Node, Notation, Over, items_of};
use crate::operation::Op;

impl Splitter<'_> {
    /// The validity of the move `id`, whose ordinary value has been made.
    pub(super) fn moved(&mut self, id: Id, kind: Move, operands @ [first, second, _]: [Id; 3]) -> Result<Validity> {
        let mut validity = self.moved_validity(kind, operands)?;
        let items = items_of(self.nodes, second).filter(|_| kind.arity() > 1).unwrap_or_else(|| vec![second]);
        let (indices, sizes): (Vec<Id>, Vec<Id>) = match kind {
            Move::Index => items.into_iter().partition(|item| !matches!(self.nodes[item.index()], Node::Notation(..))),
            Move::Shift { .. } | Move::Take { .. } | Move::TakeAlong { .. } | Move::Search { .. } => {
                (items, Vec::new())
            }
            Move::Transpose | Move::Reshape | Move::Broadcast | Move::Extent => (Vec::new(), items),
            Move::Arange => (Vec::new(), vec![first]),
            Move::Steps(_) | Move::Cumulate { .. } => Default::default(),
            Move::Stack { .. } | Move::Size | Move::Rank | Move::BinCount | Move::AlongIndices => Default::default(),
            Move::Keys | Move::GroupCount | Move::Measured => unreachable!("keys are split on their own"),
        };
        let parts = |size: Id| match self.nodes[size.index()] {
            Node::Notation(Notation::Slice, bounds) => bounds.to_vec(),
            _ => vec![size],
        };
        if sizes.into_iter().flat_map(parts).any(|size| !self.validities[size.index()].is_always()) {
            return Err(FormulaError::new("a size, or the bound of a slice, cannot be missing"));
        }
        for index in indices {
            let of_index = &self.validities[index.index()];
            if !of_index.is_always() {
                let is_valid = self.graph.is_valid(of_index)?;
                let laid_out = self.graph.moved(Move::AlongIndices, &[self.values[id], is_valid])?;
                validity = self.graph.both_valid(&validity, &Validity::only_if(laid_out))?;
            }
        }
        Ok(validity)
    }

    /// Where the elements that a move chooses are present.
    fn moved_validity(&mut self, kind: Move, operands @ [first, ..]: [Id; 3]) -> Result<Validity> {
        let values = match kind {
            Move::Search { .. } => vec![first],
            _ => kind.moved_values(operands, self.nodes),
        };
        if values.iter().all(|value| self.validities[value.index()].is_always()) {
            return Ok(Validity::ALWAYS);
        }
        let is_present = |&value: &Id| self.graph.is_valid_over(self.values[value], &self.validities[value.index()]);
        let present = values.iter().map(is_present).collect::<Result<Vec<_>>>()?;
        let mut moved = operands;
        moved[1..kind.arity()].iter_mut().for_each(|operand| *operand = self.values[*operand]);
        moved[0] = present[0];
        let is_valid = match kind {
            Move::Stack { axis } => self.graph.stack(&present, axis),
            // No place is known in a sorted array that has a hole.
            Move::Search { .. } => self.graph.reduce(Op::All, present[0], Over { axis: Axis::All, keepdims: false }),
            Move::Shift { edge: Edge::Filled, .. } => {
                moved[2] = present.get(1).copied().unwrap_or_else(|| self.graph.literal(Node::Bool(false)));
                self.graph.moved(kind, &moved)
            }
            _ => self.graph.moved(kind, &moved[..kind.arity()]),
        };
        is_valid.map(Validity::only_if)
    }
}
