//! Calls of the embedder's closures.
//!
//! A node has only three operands. So a call is an `Op::Closure` of the closure's number and two `Op::Arguments`, each
//! of which holds two arguments as the parts of a complex number. Those that the closure does not take are 0.

use std::sync::Arc;

use super::{Graph, Id, Interface, Node};
use crate::error::Result;
use crate::ir::Closure;
use crate::operation::Op;
use crate::{Function, Limits};

/// The closure that `node` calls, if it is such a call.
#[inline]
pub(crate) fn closure_of(nodes: &[Node], node: Node) -> Option<Arc<Closure>> {
    let Node::Apply(Op::Closure, [number, ..]) = node else { return None };
    Some(Closure::numbered(nodes[number.index()].as_int()? as usize))
}

/// The arguments of a call of `closure` that has these operands.
pub(crate) fn closure_arguments(nodes: &[Node], closure: &Closure, operands: &[Id]) -> Vec<Id> {
    operands[1..].iter().flat_map(|pair| nodes[pair.index()].operands()).take(closure.arity()).collect()
}

impl Function {
    /// The function that does nothing but call `closure`.
    pub(crate) fn calling(closure: &Closure) -> Result<Function> {
        let mut graph = Graph::new(Limits::default(), 16);
        let mut arguments = [graph.literal(Node::float(0.0)); Closure::MOST_ARGUMENTS];
        let mut inputs = Vec::new();
        for (position, argument) in arguments[..closure.arity()].iter_mut().enumerate() {
            *argument = graph.input(position)?;
            inputs.push((format!("x{position}"), *argument));
        }
        let number = graph.literal(Node::int(closure.number() as i128));
        let (first, last) =
            (graph.apply(Op::Arguments, &arguments[..2])?, graph.apply(Op::Arguments, &arguments[2..])?);
        let result = graph.apply(Op::Closure, &[number, first, last])?;
        graph.finish(Interface { inputs, ordered: true, outputs: vec![(None, result)] })
    }
}
