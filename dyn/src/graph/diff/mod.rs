//! Forward-mode differentiation.
//!
//! Each operation's rule is a formula in its row of the table, and gives an operand's *share* of the result's
//! *slope*. That is enough at ordinary points. Most of this module is for the others, where the chain rule would give
//! `0 * inf`, as it does for `sqrt(max(x, 0))` at -1.
//!
//! | File | Handles |
//! |---|---|
//! | `edges` | Where each function is singular or saturates |
//! | `flat` | The conditions under which a value is flat, or has met a pole |
//! | `shares` | Applying the rules without early overflow |
//! | `guards` | Seeing that `0 * inf` is 0 where the function is flat, and NaN elsewhere |
//! | `ties` | The corners of `abs`, `min` and their like |
//! | `loops`, `moves`, `reductions`, `scans` | Values that are not element-wise operations |
//! | `stale` | Refusing a variable that is newer than the value |

mod edges;
mod flat;
mod guards;
mod loops;
mod moves;
mod reductions;
mod scans;
mod shares;
mod stale;
mod ties;

use std::sync::{LazyLock, OnceLock};

use edges::Hazards;
use flat::Mask;
use foldhash::{HashMap, HashSet};
use guards::TailGuard;
use ties::Approach;

use super::{Graph, Id, Move, Node, Over};
use crate::Function;
use crate::error::{FormulaError, Result};
use crate::operation::Op;

/// What a derivative is taken by.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Direction {
    variable: Id,
    /// The side that corners are approached from. Without one, the two sides share the slope.
    approach: Option<Approach>,
}

/// How a value changes with a variable. A value that never does has no tangent.
#[derive(Clone, Copy)]
struct Tangent {
    slope: Id,
    /// Where the value stays the same for all nearby values of the variable, whatever `slope` comes to.
    flat: Mask,
    /// The part of `flat` that is due to choices alone, which pass over all that moves. Loops and reductions forget it.
    held: Mask,
    /// Where the value, or one that it is computed from, is infinite at this value of the variable alone.
    pole: Mask,
    hazards: Hazards,
}

/// What the graph remembers for `diff`.
#[derive(Default)]
pub(super) struct Tangents {
    known: HashMap<(Id, Direction), Option<Tangent>>,
    /// For each open loop, the states whose tangents wait for their next values.
    waiting: HashMap<Id, Vec<(Id, Direction)>>,
    /// Slopes, each with two nodes that make it zero if both are.
    vanishing: Vec<(Id, [Id; 2])>,
    /// Whether a state was given a slope that may be zero.
    has_guesses: bool,
    /// How many derivatives are being taken inside each other.
    depth: usize,
    /// The guards that hold where a value is flat, each with the variable that it is flat in.
    flat_guards: HashSet<(Id, Id)>,
    tail_guards: HashMap<Id, TailGuard>,
    /// The results of `diff` that went through a corner, each with its value and variable.
    cornered: HashMap<Id, [Id; 2]>,
    /// The results of `min` and `max` of more than two operands, each with them all.
    pub candidates: HashMap<Id, Box<[Id]>>,
    /// The variables that an assignment made, each with the value that its name had before.
    pub assigned: HashMap<Id, Option<Id>>,
}

/// The most loops that the derivative of one variable by another is followed back through at once.
const DEEPEST: usize = 48;

/// A template over the operands `x`, `y` and `z`, the result `r` and a slope `d`, as the table's rules are.
macro_rules! rule {
    ($text:literal) => {
        $crate::graph::template::template!(concat!("input x, y, z, r, d; ", $text))
    };
}

use rule;

/// The table's rule for the operand of `op` at `position`.
fn rule_of(op: Op, position: usize) -> &'static Function {
    static RULES: LazyLock<Vec<[OnceLock<Function>; 3]>> =
        LazyLock::new(|| (0..Op::COUNT).map(|_| Default::default()).collect());
    let parse = || format!("input x, y, z, r, d; {}", op.row().derivative[position]).parse();
    RULES[op as usize][position].get_or_init(|| parse().expect("the table's derivatives parse"))
}

fn has_rule(op: Op, position: usize) -> bool {
    op.row().derivative.get(position).is_some_and(|text| !text.is_empty())
}

impl Graph {
    /// The derivative of `value` by `variable`, with the precision and shape of `value`.
    pub(super) fn diff(&mut self, value: Id, variable: Id) -> Result<Id> {
        if !self.is_variable(variable) {
            return Err(FormulaError::new("`diff` differentiates by a variable, not by an expression")
                .with_hint("use an input, a loop's variable, or the result of `Expr::variable`"));
        }
        let tangent = self.tangent(value, Direction { variable, approach: None })?;
        let derivative = self.derivative(value, tangent)?;
        if tangent.is_none() {
            self.check_not_stale(value, variable)?;
        } else if tangent.is_some_and(|tangent| tangent.hazards.corner) {
            self.tangents.cornered.insert(derivative, [value, variable]);
        }
        Ok(derivative)
    }

    fn derivative(&mut self, value: Id, tangent: Option<Tangent>) -> Result<Id> {
        let slope = self.slope_or_zero(tangent);
        self.apply(Op::Like, &[value, slope])
    }

    fn slope_or_zero(&mut self, tangent: Option<Tangent>) -> Id {
        tangent.map_or_else(|| self.literal(Node::float(0.0)), |tangent| tangent.slope)
    }

    fn is_variable(&self, id: Id) -> bool {
        use Node::*;
        matches!(self[id], Input(_) | Variable(_) | Loop { .. } | State { .. } | Final { .. })
    }

    /// Whether `id` may depend on `variable`. Any but an input is a value of one step of the loops
    /// around it, so what came before it is constant.
    fn may_vary(&self, id: Id, variable: Id) -> bool {
        self.is_newer(id, variable) || self.is_sibling(id, variable) || matches!(self[variable], Node::Input(_))
    }

    /// Whether `id` was made after `other`. A state counts as old as its loop.
    fn is_newer(&self, id: Id, other: Id) -> bool {
        let start = |id: Id| if let Node::State { header, .. } = self[id] { header } else { id };
        start(id) > start(other)
    }

    /// What the tangent of `id` is remembered under.
    fn key(&self, id: Id, direction: Direction) -> (Id, Direction) {
        let approach = direction.approach.filter(|approach| self.is_approached(id, *approach));
        (id, Direction { approach, ..direction })
    }

    fn is_differentiated(&self, id: Id, direction: Direction) -> bool {
        self.tangents.known.contains_key(&self.key(id, direction))
    }

    fn known_tangent(&self, id: Id, direction: Direction) -> Option<Tangent> {
        self.tangents.known.get(&self.key(id, direction)).copied().flatten()
    }

    fn tangent(&mut self, value: Id, direction: Direction) -> Result<Option<Tangent>> {
        if !self.is_variable(direction.variable) {
            return Ok(None);
        }
        if self.tangents.depth == DEEPEST {
            let message =
                format!("`diff` follows one variable's dependence on another through at most {} loops", DEEPEST / 2);
            return Err(FormulaError::new(message).with_hint("compute the value from the variable just before `diff`"));
        }
        self.tangents.depth += 1;
        let outcome = self.differentiate_all(value, direction);
        self.tangents.depth -= 1;
        outcome.map(|()| self.known_tangent(value, direction))
    }

    /// Differentiates `value` and whatever it is computed from.
    fn differentiate_all(&mut self, value: Id, direction: Direction) -> Result<()> {
        let variable = direction.variable;
        if !self.is_differentiated(variable, direction) {
            let (real, one) = (self.apply(Op::Re, &[variable])?, self.literal(Node::float(1.0)));
            let slope = self.apply(Op::Like, &[real, one])?;
            let [flat, held, pole] = [Mask::Never; 3];
            let seed = Tangent { slope, flat, held, pole, hazards: Hazards::default() };
            self.tangents.known.insert(self.key(variable, direction), Some(seed));
        }
        let nodes = self.undifferentiated(value, direction)?;
        let active = self.active(&nodes, direction)?;
        let in_loops = self.hazards_in_loops(&nodes, &active, direction);
        for &id in &nodes {
            // A derivative that is taken on the way may have reached this node already.
            if self.is_differentiated(id, direction) {
                continue;
            }
            let (_, direction) = self.key(id, direction);
            let tangent = if active.contains(&id) { self.differentiate(id, direction, in_loops)? } else { None };
            self.tangents.known.insert((id, direction), tangent);
            if let Some(tangent) = tangent {
                // The derivative of zero is zero.
                self.vanishing(tangent.slope, [id, id]);
            }
        }
        for &id in nodes.iter().filter(|id| active.contains(id)) {
            self.link_tangent(id, self.key(id, direction).1)?;
        }
        Ok(())
    }

    /// The operands that a derivative flows from.
    fn sources(&self, id: Id) -> impl Iterator<Item = Id> + use<> {
        let node = self[id];
        let flows = move |&(position, _): &(usize, Id)| match node {
            Node::Apply(op, _) | Node::Reduce { op, .. } => has_rule(op, position),
            Node::State { .. } | Node::Final { .. } => position > 0,
            _ => matches!(node, Node::Variable(_)),
        };
        let moved =
            if let Node::Move(kind, operands) = node { kind.moved_values(operands, &self.nodes) } else { Vec::new() };
        node.operands().into_iter().enumerate().filter(flows).map(|(_, operand)| operand).chain(moved)
    }

    /// The nodes that the derivative of `value` needs and that have none yet, in order.
    fn undifferentiated(&mut self, value: Id, direction: Direction) -> Result<Vec<Id>> {
        let (mut seen, mut pending) = (HashSet::default(), vec![value]);
        while let Some(id) = pending.pop() {
            if self.may_vary(id, direction.variable) && !self.is_differentiated(id, direction) && seen.insert(id) {
                self.count_operation()?;
                pending.extend(self.sources(id).filter(|_| !self.is_sibling(id, direction.variable)));
            }
        }
        let mut nodes = Vec::from_iter(seen);
        nodes.sort_unstable();
        Ok(nodes)
    }

    /// Those of `nodes` that change with the variable, or may once their loop is complete.
    fn active(&mut self, nodes: &[Id], direction: Direction) -> Result<HashSet<Id>> {
        let has_states = nodes.iter().any(|&id| matches!(self[id], Node::State { .. }));
        let mut active = HashSet::default();
        loop {
            self.count_steps(nodes.len())?;
            let before = active.len();
            for &id in nodes {
                let varies = |source| active.contains(&source) || self.known_tangent(source, direction).is_some();
                let is_guess = self.is_guess(id, direction.variable);
                if is_guess || self.sources(id).any(varies) {
                    self.tangents.has_guesses |= is_guess;
                    active.insert(id);
                }
            }
            if !has_states || active.len() == before {
                return Ok(active);
            }
        }
    }

    /// The tangent of a node whose sources have theirs.
    fn differentiate(&mut self, id: Id, direction: Direction, in_loops: Hazards) -> Result<Option<Tangent>> {
        if let Node::Apply(Op::Like, _) = self[id]
            && let Some(&[value, variable]) = self.tangents.cornered.get(&id)
        {
            return self.differentiate_derivative(value, variable, direction);
        }
        if let Some(closure) = super::closure_of(&self.nodes, self[id]) {
            let name = crate::message::quoted(closure.name());
            return Err(FormulaError::new(format!("`diff` cannot go through {name}, which is a closure")));
        }
        match self[id] {
            Node::Apply(op, operands) => self.differentiate_operation(id, op, operands, direction),
            Node::Reduce { op, operand, axis, keepdims } => {
                self.differentiate_reduction(id, op, operand, Over { axis, keepdims }, direction)
            }
            Node::Move(Move::Cumulate { function, axis }, [x, ..]) => {
                self.differentiate_cumulative(function, axis, x, direction)
            }
            Node::Move(kind, operands) => self.differentiate_move(kind, operands, direction),
            Node::State { header, .. } => self.differentiate_state(id, header, direction, in_loops).map(Some),
            Node::Final { test, .. } => self.differentiate_final(id, test, direction),
            Node::Variable(operand) => Ok(self.known_tangent(operand, direction)),
            _ => Ok(None),
        }
    }
}
