//! Integers that are *known*: they follow from literals, shapes and plain arguments, so the planner can compute them.
//!
//! The bounds of a slice must be known. So must an index or an offset, if it is to give a view instead of a look-up.

use super::{Resolved, Resolver, Stop};
use crate::arrange::items::Kind;
use crate::error::FormulaError;
use crate::graph::{Id, Node, Scope, fold};
use crate::operation::{Op, Rule};

impl Resolver<'_> {
    /// The value of an item, if it is known. The plain arguments that it comes from are noted, since the call must be
    /// arranged again if one of them changes.
    pub(super) fn known(&mut self, item: Id) -> Option<i128> {
        let value = self[item].known?;
        let mut pending = vec![item];
        while let Some(item) = pending.pop() {
            match self.items[item.index()].kind {
                Kind::Node(Node::Input(input)) => self.shaping_inputs.push(input as usize),
                Kind::Node(node @ Node::Apply(..)) if self.relied_on.insert(item) => pending.extend(node.operands()),
                _ => {}
            }
        }
        Some(value)
    }

    /// The same for an item that must be known. The error calls it `what`, such as "an axis".
    pub(super) fn required(&mut self, item: Id, what: &str) -> Resolved<i128> {
        match self.known(item) {
            Some(value) => Ok(value),
            None if self[item].facts.scope != Scope::TOP => Err(Stop::NeedsLockstep),
            None => Err(FormulaError::new(format!("{what} must follow from plain integers and shapes, not from data"))
                .with_hint("pass it as a plain integer, not as an array")
                .into()),
        }
    }
}

/// The result of an operation on integers, if they are known.
pub(super) fn known_result(op: Op, operands: [Option<i128>; 3]) -> Option<i128> {
    let [x, y, z] = [operands[0]?, operands[1]?, operands[2]?];
    Some(match op {
        Op::Where => [z, y][usize::from(x != 0)],
        Op::Clip => x.max(y).min(z),
        Op::Less => (x < y).into(),
        Op::LessEqual => (x <= y).into(),
        Op::Greater => (x > y).into(),
        Op::GreaterEqual => (x >= y).into(),
        Op::Equal => (x == y).into(),
        Op::NotEqual => (x != y).into(),
        Op::Floor | Op::Ceil | Op::Trunc | Op::Round => x,
        _ if matches!(op.row().rule, Rule::Cast(_)) => x,
        Op::Caret => fold(Op::Pow, Node::int(x), Node::int(y))?.as_int()?,
        _ => fold(op, Node::int(x), Node::int(y))?.as_int()?,
    })
}
