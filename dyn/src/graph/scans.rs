//! Scans, and the cumulative functions.
//!
//! A scan is written with the nodes of a loop, so it has a loop's types and derivatives. They mean this:
//!
//! | Node | In a scan |
//! |---|---|
//! | `Loop` | Its upper bound is a [`Move::Steps`], which names the axis. That is what tells it from a loop |
//! | `State` | A variable before a step |
//! | `While` | Its condition is always true, but has the shape and the holes of the values that a step *needs* |
//! | `Final` | The array of a variable's values after each step |

use super::{Graph, Id, Move, Node};
use crate::DType;
use crate::error::Result;
use crate::operation::Op;

/// The axis that a scan runs along, and its direction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Course {
    pub axis: i8,
    pub reverse: bool,
}

/// The cumulative functions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Cumulative {
    Sum,
    Prod,
    Min,
    Max,
}

impl Cumulative {
    /// Its name in a formula.
    pub fn name(self) -> &'static str {
        ["cumsum", "cumprod", "cummin", "cummax"][self as usize]
    }

    /// The operation that takes in one more element.
    pub fn combiner(self) -> Op {
        [Op::Add, Op::Mul, Op::Min, Op::Max][self as usize]
    }

    /// The reduction that its last element is.
    pub fn reduction(self) -> Op {
        [Op::Sum, Op::Prod, Op::Amin, Op::Amax][self as usize]
    }

    /// Whether its result of type `dtype` is rounded in [blocks](crate::plan::CUMULATIVE_BLOCK), so that their order matters.
    pub fn rounds_in_blocks(self, dtype: DType) -> bool {
        self == Cumulative::Sum && dtype.part().is_float()
    }

    /// Whether it can be cut into blocks at all. A block's own product of floats may overflow or vanish where the running
    /// one does not, as after a zero.
    pub fn has_blocks(self, dtype: DType) -> bool {
        self != Cumulative::Prod || !dtype.part().is_float()
    }

    /// The literal that leaves every value of `dtype` as it is.
    pub fn identity(self, dtype: DType) -> Node {
        self.reduction().fold().identity(dtype)
    }
}

/// The course of the loop whose `Loop` node is `header`, if that is a scan.
pub(crate) fn course_of(nodes: &[Node], header: Id) -> Option<Course> {
    let Node::Loop { hi, .. } = nodes[header.index()] else { return None };
    if let Node::Move(Move::Steps(course), _) = nodes[hi.index()] { Some(course) } else { None }
}

/// Whether the loop whose `Loop` node is `header` is a scan.
pub(crate) fn is_scan(nodes: &[Node], header: Id) -> bool {
    course_of(nodes, header).is_some()
}

/// The values that a step needs, given the condition of its scan's `While`.
pub(crate) fn needed_values(nodes: &[Node], mut condition: Id) -> Vec<Id> {
    let mut values = Vec::new();
    while let Node::Apply(Op::TruthLike, [value, rest, _]) = nodes[condition.index()] {
        values.push(value);
        condition = rest;
    }
    values
}

impl Graph {
    /// Opens a scan, and gives its header. [`end_loop`](Self::end_loop) closes it.
    pub fn begin_scan(&mut self, course: Course) -> Result<Id> {
        let (zero, steps) = (self.literal(Node::int(0)), self.moved(Move::Steps(course), &[])?);
        self.begin_loop(zero, steps)
    }

    /// The condition of a scan whose steps need these values.
    pub fn needing(&mut self, values: &[Id]) -> Result<Id> {
        let always = self.literal(Node::Bool(true));
        values.iter().try_rfold(always, |rest, &value| self.apply(Op::TruthLike, &[value, rest]))
    }

    /// Gives a scan a variable that no step reads, and that has this value after each.
    pub fn record(&mut self, header: Id, value: Id) -> Result<Id> {
        // Every other type absorbs a boolean.
        let first = self.literal(Node::Bool(false));
        let state = self.state(header, first)?;
        self.set_next(state, value);
        Ok(state)
    }

    /// A cumulative function of `x`, written as a scan that starts from `first`. Only its order of rounding differs.
    pub(super) fn as_scan(&mut self, function: Cumulative, x: Id, axis: i8, first: Id) -> Result<Id> {
        let header = self.begin_scan(Course { axis, reverse: false })?;
        let state = self.state(header, first)?;
        let next = self.apply(function.combiner(), &[state, x])?;
        self.set_next(state, next);
        let condition = self.needing(&[next])?;
        let test = self.end_loop(condition)?;
        Ok(self.last(test, state))
    }
}
