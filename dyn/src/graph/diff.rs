//! Forward-mode differentiation.
//!
//! Each operation's rule is a formula in its row. A loop gains one variable for the derivative of
//! each of its own, so a value and all its derivatives come from one run of the loop.
//!
//! Until a loop ends, there is no telling which of its variables have a derivative. They are all
//! given one, and those that prove to be zero are taken out when the graph is finished: left in,
//! they would turn an infinite factor into NaN.

use std::sync::{LazyLock, OnceLock};

use foldhash::{HashMap, HashSet};

use super::{Axes, Graph, Id, Node};
use crate::Function;
use crate::error::{FormulaError, Result};
use crate::operation::Op;

/// The derivatives that have been taken so far.
#[derive(Default)]
pub(super) struct Tangents {
    /// The derivative of a node by a variable, or `None` where it is zero whatever the inputs are.
    known: HashMap<(Id, Id), Option<Id>>,
    /// For each open loop, the states whose derivatives by a variable wait for their next values.
    waiting: HashMap<Id, Vec<(Id, Id)>>,
    /// Derivatives, each with two nodes that make it zero if both are.
    vanishing: Vec<(Id, [Id; 2])>,
    /// Whether a state was given a derivative that may be zero.
    has_guesses: bool,
    /// How many derivatives are being taken inside each other.
    depth: usize,
}

/// The most loops that the derivative of one variable by another is followed back through at once.
const DEEPEST: usize = 48;

/// The highest order of derivative that an unfinished loop may need of its own variables.
const HIGHEST_ORDER: usize = 8;

/// The share of the derivative of `op` that comes from its operand at `position`.
fn rule(op: Op, position: usize) -> Option<&'static Function> {
    static RULES: LazyLock<Vec<[OnceLock<Function>; 3]>> =
        LazyLock::new(|| (0..=u8::MAX).map(|_| Default::default()).collect());
    let text = op.row().derivative.get(position).filter(|text| !text.is_empty())?;
    let parse = || format!("input x, y, z, r, d; {text}").parse().expect("the table's derivatives parse");
    Some(RULES[op as usize][position].get_or_init(parse))
}

impl Graph {
    /// The derivative of `value` by `variable`, with the precision and shape of `value`.
    pub(super) fn diff(&mut self, value: Id, variable: Id) -> Result<Id> {
        if !self.is_variable(variable) {
            return Err(FormulaError::new("`diff` differentiates by a variable, not by an expression")
                .with_hint("use an input, a loop's variable, or the result of `Expr::variable`"));
        }
        let tangent = self.tangent(value, variable)?;
        let tangent = self.or_zero(tangent);
        self.apply(Op::Like, &[value, tangent])
    }

    /// Gives the derivatives of a loop's states their next values, now that the states have theirs.
    pub(super) fn complete_tangents(&mut self, header: Id) -> Result<()> {
        for _ in 0..=HIGHEST_ORDER {
            let Some(waiting) = self.tangents.waiting.remove(&header) else { return Ok(()) };
            for (state, variable) in waiting {
                self.link_tangent(state, variable)?;
            }
        }
        Err(FormulaError::new("a variable of this loop depends on its own derivative from an earlier step")
            .with_hint("differentiate by a variable that is assigned inside the loop"))
    }

    fn link_tangent(&mut self, state: Id, variable: Id) -> Result<()> {
        let Node::State { header, next, .. } = self[state] else { return Ok(()) };
        if next == Node::UNSET {
            self.tangents.waiting.entry(header).or_default().push((state, variable));
        } else if let Some(tangent) = self.known_tangent(state, variable) {
            let next = match self[variable] {
                Node::State { next: by, .. } if self.is_sibling(state, variable) => self.tangent(next, by)?,
                _ => self.tangent(next, variable)?,
            };
            let next = self.or_zero(next);
            self.set_next(tangent, next);
            self.tangents.vanishing.push((tangent, [self[tangent].operands()[1], next]));
        }
        Ok(())
    }

    fn is_variable(&self, id: Id) -> bool {
        use Node::*;
        matches!(self[id], Input(_) | Variable(_) | Loop { .. } | State { .. } | Final { .. })
    }

    /// Whether these are two variables of one loop, at the start of a step or after the last. One
    /// depends on the other as it did when the step before ended, or before the loop.
    fn is_sibling(&self, id: Id, variable: Id) -> bool {
        match (self[id], self[variable]) {
            (Node::State { header: a, .. }, Node::State { header: b, .. })
            | (Node::Final { test: a, .. }, Node::Final { test: b, .. }) => a == b,
            _ => false,
        }
    }

    fn or_zero(&mut self, tangent: Option<Id>) -> Id {
        tangent.unwrap_or_else(|| self.literal(Node::float(0.0)))
    }

    fn known_tangent(&self, id: Id, variable: Id) -> Option<Id> {
        self.tangents.known.get(&(id, variable)).copied().flatten()
    }

    fn tangent(&mut self, value: Id, variable: Id) -> Result<Option<Id>> {
        if !self.is_variable(variable) {
            return Ok(None);
        }
        if self.tangents.depth == DEEPEST {
            let message =
                format!("`diff` follows one variable's dependence on another through at most {} loops", DEEPEST / 2);
            return Err(FormulaError::new(message).with_hint("compute the value from the variable just before `diff`"));
        }
        self.tangents.depth += 1;
        let outcome = self.differentiate_all(value, variable);
        self.tangents.depth -= 1;
        outcome.map(|()| self.known_tangent(value, variable))
    }

    /// Differentiates `value` and whatever it is computed from.
    fn differentiate_all(&mut self, value: Id, variable: Id) -> Result<()> {
        if !self.tangents.known.contains_key(&(variable, variable)) {
            let (real, one) = (self.apply(Op::Re, &[variable])?, self.literal(Node::float(1.0)));
            let seed = self.apply(Op::Like, &[real, one])?;
            self.tangents.known.insert((variable, variable), Some(seed));
        }
        let nodes = self.undifferentiated(value, variable)?;
        let active = self.active(&nodes, variable)?;
        for &id in &nodes {
            let tangent = if active.contains(&id) { self.differentiate(id, variable)? } else { None };
            self.tangents.known.insert((id, variable), tangent);
            if let Some(tangent) = tangent {
                // The derivative of zero is zero.
                self.vanishing(tangent, [id, id]);
            }
        }
        for &id in nodes.iter().filter(|id| active.contains(id)) {
            self.link_tangent(id, variable)?;
        }
        Ok(())
    }

    /// Whether `id` may depend on `variable`. Any but an input is a value of one step of the loops
    /// around it, so what came before it is constant. A state counts as old as its loop.
    fn may_vary(&self, id: Id, variable: Id) -> bool {
        let start = |id: Id| if let Node::State { header, .. } = self[id] { header } else { id };
        start(id) > start(variable) || self.is_sibling(id, variable) || matches!(self[variable], Node::Input(_))
    }

    /// The operands that a derivative flows from.
    fn sources(&self, id: Id) -> impl Iterator<Item = Id> + use<> {
        let node = self[id];
        let flows = move |&(position, _): &(usize, Id)| match node {
            Node::Apply(op, _) | Node::Reduce { op, .. } => {
                op.row().derivative.get(position).is_some_and(|text| !text.is_empty())
            }
            Node::State { .. } | Node::Final { .. } => position > 0,
            _ => matches!(node, Node::Variable(_)),
        };
        node.operands().into_iter().enumerate().filter(flows).map(|(_, operand)| operand)
    }

    /// The nodes that the derivative of `value` needs and that have none yet, in order.
    fn undifferentiated(&mut self, value: Id, variable: Id) -> Result<Vec<Id>> {
        let (mut seen, mut pending) = (HashSet::default(), vec![value]);
        while let Some(id) = pending.pop() {
            if self.may_vary(id, variable) && !self.tangents.known.contains_key(&(id, variable)) && seen.insert(id) {
                self.count_operation()?;
                pending.extend(self.sources(id).filter(|_| !self.is_sibling(id, variable)));
            }
        }
        let mut nodes = Vec::from_iter(seen);
        nodes.sort_unstable();
        Ok(nodes)
    }

    /// Those of `nodes` that change with `variable`, or may once their loop is complete.
    fn active(&mut self, nodes: &[Id], variable: Id) -> Result<HashSet<Id>> {
        let has_states = nodes.iter().any(|&id| matches!(self[id], Node::State { .. }));
        let mut active = HashSet::default();
        loop {
            self.count_steps(nodes.len())?;
            let before = active.len();
            for &id in nodes {
                let varies = |source| active.contains(&source) || self.known_tangent(source, variable).is_some();
                let guess = matches!(self[id], Node::State { next: Node::UNSET, .. }) || self.is_sibling(id, variable);
                if guess || self.sources(id).any(varies) {
                    self.tangents.has_guesses |= guess;
                    active.insert(id);
                }
            }
            if !has_states || active.len() == before {
                return Ok(active);
            }
        }
    }

    fn differentiate(&mut self, id: Id, variable: Id) -> Result<Option<Id>> {
        let tangent = |operand| self.known_tangent(operand, variable);
        Ok(match (self[id], self[variable]) {
            (Node::Apply(op, [x, y, z]), _) => {
                let mut total = None;
                for (position, d) in [x, y, z].map(tangent).into_iter().enumerate().take(op.arity()) {
                    let (Some(rule), Some(d)) = (rule(op, position), d) else { continue };
                    let share = self.fill(rule, &[x, y, z, id, d])?;
                    let share = self.vanishing(share, [d, d]);
                    total = Some(match total {
                        Some(total) => {
                            self.apply(Op::Add, &[total, share]).map(|sum| self.vanishing(sum, [total, share]))?
                        }
                        None => share,
                    });
                }
                total
            }
            (Node::Reduce { op, operand: x, axis, keepdims }, _) => {
                let (Some(rule), Some(d)) = (rule(op, 0), tangent(x)) else { return Ok(None) };
                let spread = self.apply(Op::Like, &[x, d])?;
                let total = self.fill_over(rule, &[x, x, x, id, spread], Axes { axis, keepdims })?;
                let total = self.apply(Op::ByScalar, &[variable, total])?;
                Some(self.vanishing(total, [d, d]))
            }
            (Node::State { header, first, .. }, by) => {
                let first = match by {
                    Node::State { first: by, .. } if self.is_sibling(id, variable) => self.tangent(first, by)?,
                    _ => tangent(first),
                };
                let first = self.or_zero(first);
                Some(self.state(header, first)?)
            }
            (Node::Final { test, variable: state }, by) => {
                let state = match by {
                    Node::Final { variable: by, .. } if self.is_sibling(id, variable) => self.tangent(state, by)?,
                    _ => tangent(state),
                };
                state.map(|state| {
                    let last = self.last(test, state);
                    self.vanishing(last, [state, state])
                })
            }
            (Node::Variable(operand), _) => tangent(operand),
            _ => None,
        })
    }

    /// Notes that `tangent` is zero if both `parts` are.
    fn vanishing(&mut self, tangent: Id, parts: [Id; 2]) -> Id {
        if !parts.contains(&tangent) {
            self.tangents.vanishing.push((tangent, parts));
        }
        tangent
    }

    /// The derivatives that were guessed at and are zero for all inputs, with those that follow from them.
    pub(super) fn zero_tangents(&mut self) -> Result<HashSet<Id>> {
        if !self.tangents.has_guesses {
            return Ok(HashSet::default());
        }
        let mut reasons = std::mem::take(&mut self.tangents.vanishing);
        reasons.sort_unstable();
        let mut zeros: HashSet<Id> = reasons.iter().map(|&(tangent, _)| tangent).collect();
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
