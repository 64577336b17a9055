//! Forward-mode differentiation.
//!
//! Each operation's rule is a formula in its row. A loop gains one variable for the derivative of
//! each of its own, so a value and all its derivatives come from one run of the loop.

use std::sync::{LazyLock, OnceLock};

use foldhash::{HashMap, HashSet};

use super::{Axes, Graph, Id, Import, Node};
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
}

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
        use Node::*;
        if !matches!(self[variable], Input(_) | Variable(_) | Loop { .. } | State { .. } | Final { .. }) {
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
            let next = self.tangent(next, variable)?;
            let next = self.or_zero(next);
            self.set_next(tangent, next);
        }
        Ok(())
    }

    fn or_zero(&mut self, tangent: Option<Id>) -> Id {
        tangent.unwrap_or_else(|| self.literal(Node::float(0.0)))
    }

    fn known_tangent(&self, id: Id, variable: Id) -> Option<Id> {
        self.tangents.known.get(&(id, variable)).copied().flatten()
    }

    fn tangent(&mut self, value: Id, variable: Id) -> Result<Option<Id>> {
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
        }
        for &id in nodes.iter().filter(|id| active.contains(id)) {
            self.link_tangent(id, variable)?;
        }
        Ok(self.known_tangent(value, variable))
    }

    /// Whether `id` may depend on `variable`. Any but an input is a value of one step of the loops
    /// around it, so what came before it, their states included, is constant.
    fn may_vary(&self, id: Id, variable: Id) -> bool {
        let start = if let Node::State { header, .. } = self[id] { header } else { id };
        start >= variable || id == variable || matches!(self[variable], Node::Input(_))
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
                pending.extend(self.sources(id));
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
                if matches!(self[id], Node::State { next: Node::UNSET, .. }) || self.sources(id).any(varies) {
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
        Ok(match self[id] {
            Node::Apply(op, [x, y, z]) => {
                let mut total = None;
                for (position, d) in [x, y, z].map(tangent).into_iter().enumerate().take(op.arity()) {
                    let (Some(rule), Some(d)) = (rule(op, position), d) else { continue };
                    let share = self.instantiate(rule, &[x, y, z, id, d], None)?;
                    total = Some(total.map_or(Ok(share), |total| self.apply(Op::Add, &[total, share]))?);
                }
                total
            }
            Node::Reduce { op, operand: x, axis, keepdims } => {
                let (Some(rule), Some(d)) = (rule(op, 0), tangent(x)) else { return Ok(None) };
                let d = self.apply(Op::Like, &[x, d])?;
                let total = self.instantiate(rule, &[x, x, x, id, d], Some(Axes { axis, keepdims }))?;
                Some(self.apply(Op::ByScalar, &[variable, total])?)
            }
            Node::State { header, first, .. } => {
                let first = self.or_zero(tangent(first));
                Some(self.state(header, first)?)
            }
            Node::Final { test, variable: state } => tangent(state).map(|state| self.last(test, state)),
            Node::Variable(operand) => tangent(operand),
            _ => None,
        })
    }

    /// Applies a rule. Its reductions run over `axes`, and keep their dimensions if it says so.
    fn instantiate(&mut self, rule: &Function, arguments: &[Id], axes: Option<Axes>) -> Result<Id> {
        let rule = rule.parts();
        let mut import = Import::new(self, &rule.nodes, arguments);
        for &node in &rule.nodes {
            match (node, axes) {
                (Node::Reduce { op, operand, keepdims, .. }, Some(axes)) => {
                    let axes = Axes { keepdims: axes.keepdims || keepdims && axes.axis.is_some(), ..axes };
                    import.replace(self.reduce(op, import[operand], axes)?);
                }
                _ => import.step(self)?,
            }
        }
        Ok(import[rule.results[0]])
    }
}
