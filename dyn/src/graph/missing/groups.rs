//! Keys that can be missing. The planner gets the group of each element, which is one past the last for such a key.

use super::split::Splitter;
use super::validity::Validity;
use crate::error::{FormulaError, Result};
use crate::graph::{Id, Move, Node, Over};
use crate::operation::Op;

impl Splitter<'_> {
    /// The ordinary value of a `Keys` node, and where its keys are present.
    pub(super) fn keys(&mut self, [keys, count, axes]: [Id; 3]) -> Result<(Id, Validity)> {
        let are_in_range = matches!(self.nodes[keys.index()], Node::Apply(Op::KeyOrLast, [_, own, _]) if own == count);
        let ((keys, of_keys), (count, of_count), graph) = (self.get(keys), self.get(count), &mut self.graph);
        if !of_count.is_always() {
            return Err(FormulaError::new("the number of groups cannot be missing"));
        }
        let mut groups = if are_in_range { keys } else { graph.apply(Op::CheckedKey, &[keys, count])? };
        if !of_keys.is_always() {
            groups = graph.filled(groups, &of_keys, count)?;
        }
        Ok((graph.moved(Move::Keys, &[groups, count, self.values[axes]])?, of_keys))
    }

    /// The number of groups that these keys have.
    pub(super) fn group_count(&mut self, keys: Id) -> Result<Id> {
        let ((keys, of_keys), graph) = (self.get(keys), &mut self.graph);
        let (keys, no_key) = (graph.apply(Op::I64, &[keys])?, graph.literal(Node::int(-1)));
        let keys = graph.filled(keys, &of_keys, no_key)?;
        let largest = graph.reduce(Op::AmaxOfAny, keys, Over::default())?;
        let largest = graph.apply(Op::I64, &[largest])?;
        graph.moved(Move::Measured, &[largest, keys])
    }
}
