//! The classes that plain integer arguments fall into. Each class has its own kernel.

use super::Range;
use crate::DType;
use crate::function::Parts;
use crate::graph::Node;
use crate::operation::Rule;
use crate::plan::ArgType;

/// The class of an integer: the narrowest type that holds it if `fine`, else at least `i32`.
pub(crate) fn integer_class(value: i128, fine: bool) -> ArgType {
    use DType::*;
    let holds = |dtype: &DType| Range::only(value).fits(*dtype);
    let classes: &[DType] = if fine { &[I8, U8, I16, U16, I32, U32, I64] } else { &[I32, I64] };
    match classes.iter().copied().find(holds).unwrap_or(U64) {
        dtype if fine && value < 0 => ArgType::Negative(dtype),
        dtype if fine && dtype.is_signed() => ArgType::Natural(dtype),
        dtype => ArgType::Weak(dtype),
    }
}

/// For each input, whether its value as a plain integer can decide a result's type. That of `n` does in
/// `where(x > 0, x, n)`: for `u8` data, the result is `u8` if `n` is 255, and `i16` if it is -1.
pub(crate) fn inputs_that_size_results(parts: &Parts) -> Vec<bool> {
    // First, the nodes that are integers for some arguments.
    let mut may_be_whole: Vec<bool> = Vec::with_capacity(parts.nodes.len());
    for &node in &parts.nodes {
        may_be_whole.push(match node {
            Node::Float(_) | Node::Draw { .. } => false,
            Node::Apply(op, _) => match op.row().rule {
                Rule::Inexact | Rule::Angle | Rule::Pair | Rule::Like => false,
                Rule::Cast(dtype) => dtype < DType::F32,
                Rule::Truth => true,
                rule => node.operands()[usize::from(rule == Rule::Choice)..].iter().all(|id| may_be_whole[id.index()]),
            },
            _ => true,
        });
    }
    // Then, from the results back, those whose range counts. It does for an operand of a choice, which has the narrowest
    // type that holds them all, and for an exponent, since a negative one gives a float.
    let (mut counts, mut inputs) = (vec![false; parts.nodes.len()], vec![false; parts.inputs.len()]);
    for (index, &node) in parts.nodes.iter().enumerate().rev().filter(|&(index, _)| may_be_whole[index]) {
        let skipped = match node {
            Node::Input(position) => {
                inputs[position as usize] = counts[index];
                continue;
            }
            Node::State { .. } => 1,
            Node::Apply(op, _) => match op.row().rule {
                Rule::Common => 0,
                Rule::Choice => 1,
                Rule::Power if !counts[index] => 1,
                Rule::Truth | Rule::Cast(_) => continue,
                _ if counts[index] => 0,
                _ => continue,
            },
            _ => continue,
        };
        node.operands()[skipped..].iter().for_each(|operand| counts[operand.index()] = true);
    }
    inputs
}
