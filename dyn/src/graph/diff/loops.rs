//! Derivatives through loops.
//!
//! A loop gains one variable for the slope of each of its own, so a value and all its derivatives come from one run.
//!
//! Until a loop ends, there is no telling which of its variables have a slope. They are all given one as a *guess*,
//! and those that prove to be zero are taken out when the graph is finished.

use foldhash::HashSet;

use super::edges::{Hazards, Partial, Rise};
use super::flat::{Mask, flat_of, pole_of};
use super::{Direction, Tangent, has_rule};
use crate::error::{FormulaError, Result};
use crate::graph::{Graph, Id, Node, Scope};

/// The highest order of derivative that an unfinished loop may need of its own variables.
const HIGHEST_ORDER: usize = 8;

/// The positions of a state's values among its operands. A `Final` has its variable where a state has its first value.
const FIRST: usize = 1;
const NEXT: usize = 2;

impl Graph {
    pub(super) fn is_in_loop(&self, id: Id) -> bool {
        self.scopes[id.index()] != Scope::TOP
    }

    /// Whether these are two variables of one loop, at the start of a step or after the last. One
    /// depends on the other as it did when the step before ended, or before the loop.
    pub(super) fn is_sibling(&self, id: Id, variable: Id) -> bool {
        match (self[id], self[variable]) {
            (Node::State { header: a, .. }, Node::State { header: b, .. })
            | (Node::Final { test: a, .. }, Node::Final { test: b, .. }) => a == b,
            _ => false,
        }
    }

    pub(super) fn is_guess(&self, id: Id, variable: Id) -> bool {
        matches!(self[id], Node::State { next: Node::UNSET, .. }) || self.is_sibling(id, variable)
    }

    /// The tangent of an operand of a `State` or a `Final`. A sibling's is by the variable's own such operand.
    fn carried(&mut self, id: Id, position: usize, direction: Direction) -> Result<Option<Tangent>> {
        let operand = self[id].operands()[position];
        if self.is_sibling(id, direction.variable) {
            return self
                .tangent(operand, Direction { variable: self[direction.variable].operands()[position], ..direction });
        }
        if position == NEXT { self.tangent(operand, direction) } else { Ok(self.known_tangent(operand, direction)) }
    }

    /// The hazards that the states among `nodes` may come to have, which are needed before their loops' bodies are
    /// differentiated. They are those of all that is computed up to the end of the last loop.
    pub(super) fn hazards_in_loops(&self, nodes: &[Id], active: &HashSet<Id>, direction: Direction) -> Hazards {
        let mut hazards = Hazards::default();
        if !nodes.iter().any(|&id| matches!(self[id], Node::State { .. })) {
            return hazards;
        }
        let last = nodes.iter().rposition(|&id| self.is_in_loop(id)).unwrap_or_default();
        for &id in &nodes[..=last] {
            for known in self.sources(id).filter_map(|source| self.known_tangent(source, direction)) {
                hazards = hazards.union(known.hazards);
            }
            let Node::Apply(op, operands) = self[id] else { continue };
            let varies = |operand: Id| active.contains(&operand) || self.known_tangent(operand, direction).is_some();
            let moving = (0..op.arity()).filter(|&position| has_rule(op, position) && varies(operands[position]));
            let (literal, is_alone) = (self[operands[2]].as_float(), moving.clone().count() == 1);
            for position in moving {
                hazards = hazards.union(Partial { op, position, literal, is_alone }.hazards(Hazards::default()));
            }
        }
        hazards
    }

    pub(super) fn differentiate_state(
        &mut self,
        state: Id,
        header: Id,
        direction: Direction,
        in_loops: Hazards,
    ) -> Result<Tangent> {
        let first = self.carried(state, FIRST, direction)?;
        let mut hazards = first.map_or(in_loops, |first| in_loops.union(first.hazards));
        // A guess may turn out to hold anything, and any number of steps may slow a pole down.
        let is_guess = self.is_guess(state, direction.variable);
        hazards.tail |= is_guess;
        hazards.pole = (is_guess || hazards.pole.is_some()).then_some(Rise::Slower);
        let [slope, flat, pole] =
            [self.slope_or_zero(first), self.mask_node(flat_of(first)), self.mask_node(pole_of(first))];
        Ok(Tangent {
            slope: self.state(header, slope)?,
            flat: Mask::Where(self.state(header, flat)?),
            held: Mask::Never,
            pole: if hazards.pole.is_some() { Mask::Where(self.state(header, pole)?) } else { Mask::Never },
            hazards,
        })
    }

    pub(super) fn differentiate_final(&mut self, id: Id, test: Id, direction: Direction) -> Result<Option<Tangent>> {
        let Some(state) = self.carried(id, FIRST, direction)? else { return Ok(None) };
        let [flat, pole] = [state.flat, state.pole].map(|mask| match mask {
            Mask::Where(condition) => Mask::Where(self.last(test, condition)),
            _ => mask,
        });
        let slope = self.last(test, state.slope);
        Ok(Some(Tangent { slope: self.vanishing(slope, [state.slope; 2]), flat, pole, ..state }))
    }

    /// Gives the tangent of a state its next value, or lets it wait until the state has its own.
    pub(super) fn link_tangent(&mut self, state: Id, direction: Direction) -> Result<()> {
        let Node::State { header, next, .. } = self[state] else { return Ok(()) };
        if next == Node::UNSET {
            self.tangents.waiting.entry(header).or_default().push((state, direction));
        } else if let Some(tangent) = self.known_tangent(state, direction) {
            let next = self.carried(state, NEXT, direction)?;
            for (mask, next) in [(tangent.flat, flat_of(next)), (tangent.pole, pole_of(next))] {
                if let Mask::Where(state) = mask {
                    let next = self.mask_node(next);
                    self.set_next(state, next);
                }
            }
            let next = self.slope_or_zero(next);
            let next = self.handed_on(next, header, direction.variable)?;
            self.set_next(tangent.slope, next);
            self.tangents.vanishing.push((tangent.slope, [self[tangent.slope].first_value(), next]));
        }
        Ok(())
    }

    /// Gives the tangents of a loop's states their next values, now that the states have theirs.
    pub(in crate::graph) fn complete_tangents(&mut self, header: Id) -> Result<()> {
        for _ in 0..=HIGHEST_ORDER {
            let Some(waiting) = self.tangents.waiting.remove(&header) else { return Ok(()) };
            for (state, direction) in waiting {
                self.link_tangent(state, direction)?;
            }
        }
        Err(FormulaError::new("a variable of this loop depends on its own derivative from an earlier step")
            .with_hint("differentiate by a variable that is assigned inside the loop"))
    }

    /// Notes that `slope` is zero if both `parts` are.
    pub(super) fn vanishing(&mut self, slope: Id, parts: [Id; 2]) -> Id {
        if !parts.contains(&slope) {
            self.tangents.vanishing.push((slope, parts));
        }
        slope
    }

    /// The slopes that were guessed at and are zero for all inputs, with those that follow from them.
    pub(in crate::graph) fn zero_tangents(&mut self) -> Result<HashSet<Id>> {
        if !self.tangents.has_guesses {
            return Ok(HashSet::default());
        }
        let mut reasons = std::mem::take(&mut self.tangents.vanishing);
        reasons.sort_unstable();
        let mut zeros: HashSet<Id> = reasons.iter().map(|&(slope, _)| slope).collect();
        loop {
            self.count_steps(reasons.len())?;
            let before = zeros.len();
            for reasons in reasons.chunk_by(|a, b| a.0 == b.0) {
                let is_zero = |part: &Id| zeros.contains(part) || self[*part] == Node::float(0.0);
                if !reasons.iter().any(|(_, parts)| parts.iter().all(is_zero)) {
                    zeros.remove(&reasons[0].0);
                }
            }
            if zeros.len() == before {
                return Ok(zeros);
            }
        }
    }
}
