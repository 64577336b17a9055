//! How an operation reads an integer operand, which decides what happens if that has overflowed.

use super::Type;
use crate::graph::Node;
use crate::operation::{Op, Rule};

/// What becomes of an integer operand that is beyond 64 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reading {
    /// It is rounded to a float, and the work goes on.
    Float,
    /// The result is integer arithmetic on its true value, and counts as overflowed too.
    Carried,
    /// It is an error.
    Exact,
}

impl Reading {
    /// How a value is read by work that keeps its true value, given the type of that work's result.
    pub fn by_arithmetic(result: &Type) -> Reading {
        match result {
            _ if !result.is_whole() => Reading::Float,
            _ if result.wraps() => Reading::Exact,
            _ => Reading::Carried,
        }
    }

    /// How `op` reads its operand at `position`, given the types and nodes of all its operands.
    pub fn of(op: Op, position: usize, types: &[&Type], nodes: &[&Node], result: &Type) -> Reading {
        use Op::*;
        match op {
            Less | LessEqual | Greater | GreaterEqual | Equal | NotEqual => {
                let other = 1 - position;
                if types[other].is_whole() || nodes[other].as_int().is_some() { Reading::Exact } else { Reading::Float }
            }
            Where if position == 0 => Reading::Exact,
            _ if !result.is_whole() => Reading::Float,
            Add | Sub | Mul | Fma | Neg | Abs | Sign | Square | Abs2 => Reading::by_arithmetic(result),
            Min | Max | Fmin | Fmax | Clip | Where | Coalesce => Reading::by_arithmetic(result),
            Floor | Ceil | Trunc | Round | RoundScaled | NanToNum | Re | Conj => Reading::by_arithmetic(result),
            _ if position == 0 && (op == Shl || op.row().rule == Rule::Power) => Reading::by_arithmetic(result),
            _ => Reading::Exact,
        }
    }
}
