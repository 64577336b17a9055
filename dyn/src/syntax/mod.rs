//! Formulas as text: reading them and printing them.

mod brackets;
mod callee;
mod code;
mod dotted;
mod expand;
mod expression;
mod habits;
mod lex;
mod postfix;
mod print;
mod scans;
mod statement;
mod variables;

pub(crate) use callee::Callee;
pub(crate) use print::print;

use crate::error::{FormulaError, Result};
use crate::graph::Node;
use crate::message::counted;
use crate::operation::Op;
use crate::{Function, ParseOptions};

pub(crate) fn parse(text: &str, options: &ParseOptions) -> Result<Function> {
    let (graph, interface) = expand::expand(&statement::parse(text, options)?, options)?;
    graph.finish(interface)
}

const CHOICE: u8 = 0;
const COMPARISON: u8 = 4;
const PREFIX: u8 = 10;
const POWER: u8 = 11;

/// The symbol and precedence of an operator that stands between its operands.
#[inline]
pub(crate) fn infix(op: Op) -> Option<(&'static str, u8)> {
    Some(match op {
        Op::Or => ("or", 1),
        Op::And => ("and", 2),
        Op::Less => ("<", COMPARISON),
        Op::LessEqual => ("<=", COMPARISON),
        Op::Greater => (">", COMPARISON),
        Op::GreaterEqual => (">=", COMPARISON),
        Op::Equal => ("==", COMPARISON),
        Op::NotEqual => ("!=", COMPARISON),
        Op::BitOr => ("|", 5),
        Op::BitAnd => ("&", 6),
        Op::Shl => ("<<", 7),
        Op::Shr => (">>", 7),
        Op::Add => ("+", 8),
        Op::Sub => ("-", 8),
        Op::Mul => ("*", 9),
        Op::Div => ("/", 9),
        Op::FloorDiv => ("//", 9),
        Op::Mod => ("%", 9),
        Op::Pow => ("**", POWER),
        Op::Caret => ("^", POWER),
        _ => return None,
    })
}

/// The value of a built-in constant.
#[inline]
fn constant(name: &str) -> Option<Node> {
    Some(match name {
        "pi" | "π" => Node::float(std::f64::consts::PI),
        "e" => Node::float(std::f64::consts::E),
        "inf" => Node::float(f64::INFINITY),
        "nan" => Node::float(f64::NAN),
        "true" | "True" => Node::Bool(true),
        "false" | "False" => Node::Bool(false),
        _ => return None,
    })
}

/// Whether `name` is a constant that no binding replaces.
#[inline]
pub(crate) fn is_reserved(name: &str) -> bool {
    matches!(name.as_bytes(), [b'i' | b'n' | b't' | b'T' | b'f' | b'F', ..]) && constant(name).is_some()
}

/// Refuses a name that is empty. Any other can be written in backticks.
pub(crate) fn check_name(name: &str) -> Result<()> {
    if name.is_empty() { Err(FormulaError::new("a name cannot be empty")) } else { Ok(()) }
}

/// The error for an assignment whose sides differ in length.
pub(crate) fn unequal_sides(names: usize, values: usize) -> FormulaError {
    FormulaError::new(format!("this assignment has {} and {}", counted(names, "name"), counted(values, "value")))
}

/// The error for a `^` that stands `place`.
pub(crate) fn maybe_xor(place: &str) -> FormulaError {
    FormulaError::new(format!("`^` {place} may mean a power or an exclusive or"))
        .with_hint("write `a ** b` or `xor(a, b)`")
}
