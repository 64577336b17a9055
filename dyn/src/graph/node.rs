//! The nodes of a function's graph.

use arrayvec::ArrayVec;

use super::{Axis, Move, Notation};
use crate::arrange::Planned;
use crate::operation::Op;

/// The position of a node in its graph.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Id(pub u32);

impl Id {
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// The innermost loop that a value changes in, if any. An inner loop's scope is the greater.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Scope(u32);

impl Scope {
    pub const TOP: Scope = Scope(0);

    /// The inside of the loop whose `Loop` node is `header`.
    pub fn of(header: Id) -> Scope {
        Scope(header.0 + 1)
    }

    pub fn header(self) -> Option<Id> {
        self.0.checked_sub(1).map(Id)
    }
}

/// One value of a function. Every node that it names comes before it, except a state's `next`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Node {
    Input(u32),
    Bool(bool),
    /// An integer literal of up to 96 bits.
    Int {
        high: i32,
        low: u64,
    },
    /// A float literal, by its bits.
    Float(u64),
    /// An element-wise operation. Its last operand is repeated to fill the array.
    Apply(Op, [Id; 3]),
    Reduce {
        op: Op,
        operand: Id,
        axis: Axis,
        keepdims: bool,
    },
    /// A move, with as many operands as its kind has.
    Move(Move, [Id; 3]),
    /// The same for notation.
    Notation(Notation, [Id; 3]),
    /// A random number. Draws with the same `call` in the same loop are one draw.
    Draw {
        op: Op,
        call: u32,
        within: Scope,
    },
    /// A loop, and also the value of its index.
    Loop {
        lo: Id,
        hi: Id,
        parent: Scope,
    },
    /// A variable of a loop, at the start of a step. Until the loop ends, `next` is `UNSET`.
    State {
        header: Id,
        first: Id,
        next: Id,
    },
    While {
        header: Id,
        condition: Id,
    },
    /// The value of a `State`, or of the index, once the loop's `While` has failed.
    Final {
        test: Id,
        variable: Id,
    },
    /// A node of the planner's, with as many operands as its kind has. No function has one.
    Planned(Planned, [Id; 3]),
    /// Its operand, under an identity that `diff` can tell from equal values. No finished graph has one.
    Variable(Id),
}

impl Node {
    pub const UNSET: Id = Id(u32::MAX);

    /// The magnitude from which an integer literal is not kept exactly.
    pub const INT_LIMIT: u128 = 1 << 95;

    /// An integer literal; one too large to keep exactly becomes a float.
    pub fn int(value: i128) -> Node {
        match value.unsigned_abs() < Node::INT_LIMIT {
            true => Node::Int { high: (value >> 64) as i32, low: value as u64 },
            false => Node::float(value as f64),
        }
    }

    pub fn float(value: f64) -> Node {
        Node::Float(if value.is_nan() { f64::NAN } else { value }.to_bits())
    }

    /// The value of an integer literal.
    #[inline]
    pub fn as_int(self) -> Option<i128> {
        match self {
            Node::Int { high, low } => Some(i128::from(high) << 64 | i128::from(low)),
            _ => None,
        }
    }

    /// The value of an integer or float literal.
    #[inline]
    pub fn as_float(self) -> Option<f64> {
        match self {
            Node::Float(bits) => Some(f64::from_bits(bits)),
            _ => self.as_int().map(|value| value as f64),
        }
    }

    #[inline]
    pub fn is_literal(self) -> bool {
        matches!(self, Node::Bool(_) | Node::Int { .. } | Node::Float(_))
    }

    /// What a `State` is before the first step.
    pub fn first_value(self) -> Id {
        let Node::State { first, .. } = self else { unreachable!("{self:?} is not a state") };
        first
    }

    /// What a `State` is in the next step.
    pub fn next_value(self) -> Id {
        let Node::State { next, .. } = self else { unreachable!("{self:?} is not a state") };
        next
    }

    /// The nodes that this one names, a state's `next` last.
    #[inline(always)]
    pub fn operands(self) -> ArrayVec<Id, 3> {
        let Node::Apply(op, args) = self else { return self.other_operands() };
        let mut operands = ArrayVec::from(args);
        operands.truncate(op.arity());
        operands
    }

    fn other_operands(self) -> ArrayVec<Id, 3> {
        let mut operands = ArrayVec::new();
        self.map(|id| {
            operands.push(id);
            id
        });
        operands
    }

    /// The same node with each one that it names replaced.
    #[inline(always)]
    pub fn map(self, mut replace: impl FnMut(Id) -> Id) -> Node {
        let mut scope = |scope: Scope| scope.header().map_or(scope, |header| Scope::of(replace(header)));
        match self {
            Node::Input(_) | Node::Bool(_) | Node::Int { .. } | Node::Float(_) => self,
            Node::Apply(op, [a, b, c]) => Node::Apply(op, [replace(a), replace(b), replace(c)]),
            Node::Reduce { op, operand, axis, keepdims } => {
                Node::Reduce { op, operand: replace(operand), axis: axis.map(replace), keepdims }
            }
            Node::Move(kind, operands) => Node::Move(kind, map_first(kind.arity(), operands, replace)),
            Node::Notation(kind, operands) => Node::Notation(kind, map_first(kind.arity(), operands, replace)),
            Node::Draw { op, call, within } => Node::Draw { op, call, within: scope(within) },
            Node::Loop { lo, hi, parent } => Node::Loop { parent: scope(parent), lo: replace(lo), hi: replace(hi) },
            Node::State { header, first, next } => Node::State {
                header: replace(header),
                first: replace(first),
                next: if next == Node::UNSET { next } else { replace(next) },
            },
            Node::While { header, condition } => Node::While { header: replace(header), condition: replace(condition) },
            Node::Final { test, variable } => Node::Final { test: replace(test), variable: replace(variable) },
            Node::Planned(kind, operands) => Node::Planned(kind, map_first(kind.arity(), operands, replace)),
            Node::Variable(operand) => Node::Variable(replace(operand)),
        }
    }
}

/// `operands` with the first `count` of them replaced.
fn map_first(count: usize, mut operands: [Id; 3], mut replace: impl FnMut(Id) -> Id) -> [Id; 3] {
    operands[..count].iter_mut().for_each(|operand| *operand = replace(*operand));
    operands
}

/// The `Loop` that the `While` node `test` belongs to.
pub(crate) fn header_of(nodes: &[Node], test: Id) -> Id {
    match nodes[test.index()] {
        Node::While { header, .. } => header,
        other => unreachable!("{other:?} is not a loop's test"),
    }
}
