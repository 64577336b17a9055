//! Refuses a derivative that is 0 only because the variable came after the value, as in
//! `L = a*a; a = a + 1; diff(L, a)`.

use foldhash::HashSet;

use crate::error::{FormulaError, Result};
use crate::graph::{Graph, Id, Node};

impl Graph {
    /// Checks a `value` that has no slope by `variable`. One that has nothing to do with the variable passes.
    pub(super) fn check_not_stale(&mut self, value: Id, variable: Id) -> Result<()> {
        let is_older = self.is_newer(variable, value);
        let mut related: HashSet<Id> =
            std::iter::successors(self.predecessor(variable, is_older), |&id| self.predecessor(id, is_older)).collect();
        self.count_steps(related.len())?;
        if is_older && !self.is_variable(value) && self.tangents.assigned.contains_key(&variable) {
            related.extend(self.ancestors(variable)?);
        }
        if related.is_empty() {
            return Ok(());
        }
        let ancestors = self.ancestors(value)?;
        if ancestors.contains(&variable) || ancestors.is_disjoint(&related) {
            return Ok(());
        }
        Err(FormulaError::new("the variable is newer than the value, so the value does not depend on it")
            .with_hint("compute the value after the variable's last assignment, or take the derivative before it"))
    }

    /// The value that the name of `variable` had before. With `of_copies`, a parameter's is its argument.
    fn predecessor(&self, variable: Id, of_copies: bool) -> Option<Id> {
        match self[variable] {
            Node::Variable(original) => {
                self.tangents.assigned.get(&variable).copied().unwrap_or(of_copies.then_some(original))
            }
            Node::State { first, .. } => Some(first),
            Node::Final { variable, .. } => Some(variable),
            _ => None,
        }
    }

    /// `id` and all that it is computed from, except literals.
    fn ancestors(&mut self, id: Id) -> Result<HashSet<Id>> {
        let (mut found, mut pending) = (HashSet::default(), vec![id]);
        while let Some(id) = pending.pop() {
            if id != Node::UNSET && !self[id].is_literal() && found.insert(id) {
                pending.extend(self[id].operands());
            }
        }
        self.count_steps(found.len())?;
        Ok(found)
    }
}
