//! Evaluates a formula of everyday operations on `f64`, straight from its graph.
//!
//! For one evaluation, typing and lowering such a formula and running its kernel take longer than parsing it. Here the
//! host runs the same definitions, so the bits are the same.

use smallvec::SmallVec;

use crate::Function;
use crate::graph::Node;
use crate::math::lane::{Lane, Real};
use crate::math::{Native, real};
use crate::operation::{Op, Rule};
use crate::types::{Origin, Type};

impl Function {
    /// The result for arguments that are plain floats, if the function has one output and nothing but arithmetic and
    /// elementary functions of floats. The thread must be in the default floating-point mode.
    pub fn eval_doubles(&self, args: &[f64]) -> Option<f64> {
        let (nodes, &[result]) = (&self.parts().nodes, &self.parts().results[..]) else { return None };
        let is_integer = |node: Node| matches!(node, Node::Int { .. });
        let mut values = SmallVec::<[Native<f64>; 64]>::with_capacity(nodes.len());
        for &node in nodes {
            values.push(match node {
                Node::Input(position) => Native(*args.get(position as usize)?),
                Node::Int { .. } | Node::Float(_) if Type::of_literal(node).origin == Origin::Ordinary => {
                    Native(node.as_float()?)
                }
                Node::Apply(op, [a, b, _]) => {
                    let (first, second) = (nodes[a.index()], nodes[b.index()]);
                    if is_integer(first) && is_integer(second) && op.row().rule != Rule::Inexact {
                        return None;
                    }
                    apply(op, values[a.index()], values[b.index()], second)?
                }
                _ => return None,
            });
        }
        (!is_integer(nodes[result.index()])).then(|| values[result.index()].0)
    }
}

/// The result of an operation. `second` is the node of `y`, which an operation with one operand ignores.
fn apply(op: Op, x: Native<f64>, y: Native<f64>, second: Node) -> Option<Native<f64>> {
    Some(match op {
        Op::Add => x + y,
        Op::Sub => x - y,
        Op::Mul => x * y,
        Op::Div => x / y,
        Op::Neg => -x,
        Op::Abs => x.abs(),
        Op::Min => x.min(y),
        Op::Max => x.max(y),
        Op::Floor => x.floor(),
        Op::Ceil => x.ceil(),
        Op::Sqrt => x.sqrt(),
        Op::Pow | Op::Caret => {
            let by_products = second.as_float().and_then(|literal| real::pow_of_literal(x, literal));
            by_products.unwrap_or_else(|| real::pow(x, y))
        }
        _ => return elementary(op, [x, y]),
    })
}

macro_rules! elementary {
    ($($op:ident $name:ident($($operand:ident),*) $($alias:literal)*: $domain:ident, $derivative:tt, $help:literal;)*) => {
        /// The result of `op`, if it is an elementary function.
        fn elementary(op: Op, operands: [Native<f64>; 2]) -> Option<Native<f64>> {
            match (op, &operands[..]) {
                $((Op::$op, &[$($operand,)* ..]) => Some(real::$name($($operand),*)),)*
                _ => None,
            }
        }
    };
}

with_elementary!(elementary! {});
