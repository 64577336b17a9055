//! Refuses operands of the wrong type. It runs once the types have settled: a loop's variable may
//! start as an integer and still be complex.

use super::{Origin, Type};
use crate::DType;
use crate::error::{FormulaError, Result};
use crate::graph::Node;
use crate::operation::{Domain, Op};
use crate::syntax::{infix, maybe_xor};

/// The highest order that `polygamma` takes: the factorial of the next overflows.
const HIGHEST_POLYGAMMA: i128 = 170;

impl Op {
    /// Its symbol if it is an operator, or else its name.
    pub fn spelling(self) -> &'static str {
        match self {
            Op::Invert => "~",
            Op::Neg => "-",
            Op::DrawnGamma => Op::StandardGamma.spelling(),
            Op::DrawnPoisson => Op::Poisson.spelling(),
            _ => infix(self).map_or(self.row().name(), |(symbol, _)| symbol),
        }
    }
}

/// Checks the node at `index`.
#[inline]
pub(super) fn check(index: usize, nodes: &[Node], types: &[Type]) -> Result<()> {
    match nodes[index] {
        Node::Apply(op, args) => {
            let operands = &args.map(|arg| &types[arg.index()])[..op.arity()];
            check_domain(op, operands)?;
            check_result(op, operands, args.map(|arg| nodes[arg.index()]), &types[index])
        }
        Node::Reduce { op, operand, .. } => check_domain(op, &[&types[operand.index()]]),
        Node::Move(kind, operands) => super::moves::check(kind, operands, nodes, types),
        Node::Loop { lo, hi, .. } => {
            match [lo, hi].map(|bound| types[bound.index()]).iter().find(|ty| !ty.is_whole()) {
                Some(misfit) => {
                    Err(FormulaError::new(format!("the bounds of a loop must be integers, not {}", misfit.dtype))
                        .with_hint("convert the bound with `i64(...)`"))
                }
                None => Ok(()),
            }
        }
        _ => Ok(()),
    }
}

#[inline]
fn check_domain(op: Op, types: &[&Type]) -> Result<()> {
    let row = op.row();
    let (misfit, hint) = match row.domain {
        Domain::Any => return Ok(()),
        Domain::Real => (types.iter().find(|ty| ty.dtype.is_complex()), "take `real`, `imag` or `abs` of it first"),
        Domain::Whole => (
            types.iter().find(|ty| !ty.is_whole()),
            "convert it with `i64(...)`; for truth values write `and`, `or` and `not`",
        ),
    };
    let Some(misfit) = misfit else { return Ok(()) };
    let name = op.spelling();
    let wanted = if row.domain == Domain::Real { "real numbers" } else { "integers or booleans" };
    Err(FormulaError::new(format!("`{name}` takes {wanted}, not {}", misfit.dtype)).with_hint(hint))
}

/// The refusals that are particular to one operation.
#[inline]
fn check_result(op: Op, types: &[&Type], nodes: [Node; 3], result: &Type) -> Result<()> {
    match op {
        Op::Caret if types.iter().all(|ty| ty.dtype == DType::Bool) => Err(maybe_xor("between two booleans")),
        Op::Caret if types.iter().all(|ty| ty.is_whole()) => Err(maybe_xor("between two integer variables")),
        Op::Invert | Op::BitAnd | Op::Xor if result.origin == Origin::Booleans => {
            let message = format!(
                "`{}` would work on the bits of a count: a sum or a difference of booleans is an integer",
                op.spelling()
            );
            Err(FormulaError::new(message)
                .with_hint("join the booleans with `|`, or convert the count with `i64(...)`"))
        }
        Op::BitAnd | Op::BitOr | Op::Xor if !result.is_whole() => {
            Err(FormulaError::new("no integer type holds both a u64 and a negative number")
                .with_hint("convert one side with `u64(...)` or `i64(...)`"))
        }
        Op::Mod | Op::Fmod | Op::FloorDiv
            if !result.is_whole()
                && types.iter().zip(nodes).all(|(ty, node)| ty.is_whole() || node.as_int().is_some()) =>
        {
            Err(FormulaError::new("an integer division cannot take a literal of more than 64 bits")
                .with_hint("arithmetic on u64 wraps at 2**64 already; to divide floats, convert with `f64(...)`"))
        }
        Op::Mod | Op::Fmod if result.origin == Origin::LargeIntegers && !types[0].is_whole() => Err(FormulaError::new(
            "no 64-bit integer type holds the left side, so its remainder would be lost to rounding",
        )
        .with_hint("take remainders earlier; or, for the remainder of the rounded value, convert with `f64(...)`")),
        Op::DrawnInteger => check_domain(Op::Integers, &types[1..]),
        Op::Polygamma if !nodes[0].as_int().is_some_and(|order| (0..=HIGHEST_POLYGAMMA).contains(&order)) => {
            Err(FormulaError::new(format!("the order of `polygamma` must be a literal from 0 to {HIGHEST_POLYGAMMA}")))
        }
        _ => Ok(()),
    }
}
