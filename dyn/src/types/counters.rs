//! The ranges of a loop's counters and totals, which follow from how many steps the loop can take.

use super::{Range, Type};
use crate::graph::{Id, Node};
use crate::operation::Op;

/// The most nodes that are looked at for one variable, which keeps typing linear.
const MOST_VISITS: u32 = 24;

/// The range of an integer state, if each step does no more than add to it.
pub(super) fn running_total(nodes: &[Node], types: &[Type], state: Id) -> Option<Range> {
    let first = &types[nodes[state.index()].first_value().index()];
    let gain = Search { nodes, types, visits: 0 }.gain_in_loop(state)?;
    first.is_whole().then(|| first.true_range() + gain)
}

struct Search<'a> {
    nodes: &'a [Node],
    types: &'a [Type],
    visits: u32,
}

impl Search<'_> {
    /// What any number of the steps of its loop add to `state`.
    fn gain_in_loop(&mut self, state: Id) -> Option<Range> {
        let Node::State { header, next, .. } = self.nodes[state.index()] else { return None };
        let Node::Loop { lo, hi, .. } = self.nodes[header.index()] else { return None };
        let most_steps = self.types[hi.index()].range.hi - self.types[lo.index()].range.lo;
        Some(self.gain(state, next)? * Range { lo: 0, hi: most_steps.max(0) })
    }

    /// The range of `value - state`, if `value` is `state` with something added to it.
    fn gain(&mut self, state: Id, value: Id) -> Option<Range> {
        self.visits += 1;
        if self.visits > MOST_VISITS || value < state || !self.types[value.index()].is_whole() {
            return None;
        }
        let range = |id: Id| self.types[id.index()].true_range();
        match self.nodes[value.index()] {
            _ if value == state => Some(Range::only(0)),
            Node::Apply(Op::Add, [a, b, _]) => {
                let (left, right) = (range(a), range(b));
                self.gain(state, a).map(|gain| gain + right).or_else(|| Some(left + self.gain(state, b)?))
            }
            Node::Apply(Op::Sub, [a, b, _]) => {
                let right = range(b);
                Some(self.gain(state, a)? - right)
            }
            Node::Apply(Op::Where, [_, yes, no]) => Some(self.gain(state, yes)?.union(self.gain(state, no)?)),
            Node::Final { variable, .. } => {
                let Node::State { first, .. } = self.nodes[variable.index()] else { return None };
                Some(self.gain(state, first)? + self.gain_in_loop(variable)?)
            }
            _ => None,
        }
    }
}
