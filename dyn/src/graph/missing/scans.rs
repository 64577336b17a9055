//! Scans over values that can be missing. A step that needs a missing value is *skipped*: its results are missing, and
//! the variables stay as they were.

use foldhash::HashSet;

use super::split::Splitter;
use super::validity::Validity;
use crate::error::Result;
use crate::graph::template::template;
use crate::graph::{Cumulative, Graph, Id, Move, Node, Scope, is_scan, needed_values};
use crate::operation::Op;

/// The states of scans that are never missing. They start present, and a step whose next value for them is missing is
/// skipped.
pub(super) fn states_that_stay_present(nodes: &[Node], can_be_missing: &[bool]) -> Vec<Id> {
    let mut needed = HashSet::default();
    for node in nodes {
        if let Node::While { header, condition } = *node
            && is_scan(nodes, header)
        {
            needed.extend(needed_values(nodes, condition).into_iter().map(|value| (header, value)));
        }
    }
    let stays_present = |(id, node): (Id, &Node)| match *node {
        Node::State { header, first, next } if needed.contains(&(header, next)) => {
            (!can_be_missing[first.index()]).then_some(id)
        }
        _ => None,
    };
    (0..).map(Id).zip(nodes).filter_map(stays_present).collect()
}

impl Splitter<'_> {
    /// Copies a state of a scan. Where its first value is missing it starts from 0, because a scan fails as soon as a state
    /// overflows, and a missing element may hold anything.
    pub(super) fn state_of_scan(&mut self, header: Id, first: Id) -> Result<()> {
        let ((first, validity), zero) = (self.get(first), self.graph.literal(Node::Bool(false)));
        let first = if validity.is_always() { first } else { self.graph.filled(first, &validity, zero)? };
        self.values.replace(self.graph.state(self.values[header], first)?);
        Ok(())
    }

    /// Splits a scan's test. The validity that it gives is that of the steps which are taken.
    pub(super) fn test_of_scan(&mut self, header: Id, condition: Id) -> Result<Validity> {
        let ((condition, of_step), header) = (self.get(condition), self.values[header]);
        let test = self.graph.push(Node::While { header, condition }, Scope::of(header));
        self.values.replace(test);
        if of_step.is_always() {
            return Ok(of_step);
        }
        let is_taken = self.graph.is_valid(&of_step)?;
        let recorded = self.graph.record(header, is_taken)?;
        Ok(Validity::only_if(self.graph.last(test, recorded)))
    }

    /// Makes each state of a scan keep its old value where its next one is missing. Where the whole step is skipped, it
    /// keeps its old validity too. The states must have their next values already.
    pub(super) fn skip_steps(&mut self) -> Result<()> {
        for node in self.nodes {
            let Node::While { header, condition } = *node else { continue };
            if !is_scan(self.nodes, header) {
                continue;
            }
            let (of_step, mut state) = (self.validities[condition.index()].clone(), Id(header.0 + 1));
            while let Node::State { next, .. } = self.nodes[state.index()] {
                let (value, validity) = self.get(state);
                let is_new = self.graph.both_valid(&of_step, &self.validities[next.index()])?;
                self.graph.change_only_where(value, &is_new)?;
                if !validity.is_always() {
                    let is_valid = self.graph.is_valid(&validity)?;
                    self.graph.change_only_where(is_valid, &of_step)?;
                }
                state.0 += 1;
            }
        }
        Ok(())
    }

    /// The ordinary value of a cumulative function, and its validity.
    pub(super) fn cumulative(&mut self, function: Cumulative, axis: Option<i8>, x: Id) -> Result<(Id, Validity)> {
        let (dtype, (mut terms, mut validity)) = (self.types[x.index()].dtype, self.get(x));
        if !validity.is_always() {
            let identity = self.graph.literal(function.identity(dtype));
            let is_present = self.graph.is_valid_over(terms, &validity)?;
            terms = self.graph.filled(terms, &validity, identity)?;
            if axis.is_none() {
                validity = Validity::only_if(self.graph.ravel(is_present)?);
            }
        }
        Ok((self.graph.moved(Move::Cumulate { function, axis }, &[terms])?, validity))
    }
}

impl Graph {
    fn change_only_where(&mut self, state: Id, validity: &Validity) -> Result<()> {
        let next = self[state].next_value();
        let next = if validity.is_always() { next } else { self.filled(next, validity, state)? };
        self.set_next(state, next);
        Ok(())
    }

    /// A cumulative function that passes over each NaN and leaves it in its place, as pandas does.
    pub(super) fn cumulative_without_nan(&mut self, function: Cumulative, axis: Option<i8>, x: Id) -> Result<Id> {
        let x = if axis.is_some() { x } else { self.ravel(x)? };
        let numbers = match self[x] {
            // The slopes skip what their values do.
            Node::Apply(Op::Like, [value, slope, _]) => self.fill(
                template!("input value, slope; where(value == value, like(value, slope), nan)"),
                &[value, slope],
            )?,
            _ => x,
        };
        let present = self.apply(Op::SkipNan, &[numbers])?;
        let running = self.moved(Move::Cumulate { function, axis: axis.or(Some(0)) }, &[present])?;
        self.fill(template!("input x, running; where(x == x, running, x)"), &[numbers, running])
    }
}
