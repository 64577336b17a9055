//! Reductions by groups, and the functions that are made of them.
//!
//! Such a reduction is a node like any other, whose axis is [`Axis::By`] its keys. With `keepdims`, each element gets
//! the result of its group. So whatever is written over plain reductions, as `var` and derivatives are, has groups too.

use super::calls::formula_of_reduction;
use super::{Axis, Graph, Id, Move, Node, Over, items_of};
use crate::error::{FormulaError, Result};
use crate::operation::{Op, Recipe, Rule};
use crate::plan::Fold;

impl Op {
    /// Whether this reduction takes the options `by` and `groups`.
    pub fn takes_keys(self) -> bool {
        let plain = self.keeping_nan();
        let is_without_groups = |node: &Node| matches!(node, Node::Reduce { op, .. } if !op.takes_keys());
        match plain.row().rule {
            // These are the folds that the planner can turn into tallies.
            Rule::Folded(fold) => matches!(fold, Fold::Sum | Fold::Min | Fold::Max | Fold::Any | Fold::All),
            Rule::Composite(Recipe::Formula(_)) => {
                !formula_of_reduction(plain).parts().nodes.iter().any(is_without_groups)
            }
            rule => rule == Rule::Composite(Recipe::Spread),
        }
    }
}

/// The axes that are reduced by a `Keys` node, unless that is all of them.
pub(crate) fn axes_of_keys(nodes: &[Node], keys: Id) -> Option<Vec<i32>> {
    let number = |axis: Id| nodes[axis.index()].as_int().expect("an axis is a literal") as i32;
    Some(items_of(nodes, nodes[keys.index()].operands()[2])?.into_iter().map(number).collect())
}

impl Graph {
    /// The number of groups that these keys have: one more than the largest.
    pub(super) fn group_count(&mut self, keys: Id) -> Result<Id> {
        self.moved(Move::GroupCount, &[self.value(keys)?])
    }

    /// What reduces `axis` by `keys`, into `count` groups or else as many as they have. Where there is a `mask`, the
    /// keys at which it is false are skipped. `keys` may be the `Keys` of another reduction, whose count then holds.
    pub fn by_keys(&mut self, keys: Id, count: Option<Id>, mask: Option<Id>, axis: Axis) -> Result<Axis> {
        let (mut keys, count) = match self[keys] {
            Node::Move(Move::Keys, [keys, count, _]) => (keys, count),
            _ => (keys, count.map_or_else(|| self.group_count(keys), Ok)?),
        };
        if let Some(mask) = mask {
            keys = self.apply(Op::OnlyWhere, &[mask, keys])?;
        }
        let axes = match axis.listed() {
            Some(axes) if axes.is_empty() => return Err(FormulaError::new("`by` needs at least one axis to reduce")),
            Some(axes) => {
                let axes: Vec<Id> = axes.into_iter().map(|axis| self.literal(Node::int(axis.into()))).collect();
                self.tuple(&axes)?
            }
            None => self.nothing()?,
        };
        self.moved(Move::Keys, &[self.value(keys)?, self.value(count)?, axes]).map(Axis::By)
    }

    /// How many times each key occurs, or else the sum of its `weights`. Those, and `least_count`, may be `None`.
    pub(super) fn bincount(&mut self, keys: Id, weights: Id, least_count: Id) -> Result<Id> {
        let mut count = self.group_count(keys)?;
        if !self.is_nothing(least_count) {
            count = self.apply(Op::Max, &[count, self.value(least_count)?])?;
        }
        let terms = match self.is_nothing(weights) {
            true => self.literal(Node::Bool(true)),
            false => self.apply(Op::F64, &[self.value(weights)?])?,
        };
        let axis = self.by_keys(keys, Some(count), None, Axis::All)?;
        self.reduce(Op::Sum, terms, Over { axis, keepdims: false })
    }
}
