//! Copies one graph into another, which applies a function to values.

use std::ops::Index;

use super::{Graph, Id, Node, Over, Scope};
use crate::Function;
use crate::error::Result;

/// A copy in progress. The copy lies in the loop that was open at its start, and has draws of its own.
pub(crate) struct Import<'a> {
    nodes: &'a [Node],
    arguments: &'a [Id],
    copies: Vec<Id>,
    scope: Scope,
    first_draw: u32,
}

impl<'a> Import<'a> {
    pub fn new(graph: &mut Graph, nodes: &'a [Node], arguments: &'a [Id]) -> Self {
        let calls = nodes.iter().map(|node| if let Node::Draw { call, .. } = node { call + 1 } else { 0 });
        let first_draw = graph.draws;
        graph.draws = first_draw.saturating_add(calls.max().unwrap_or(0));
        Import { nodes, arguments, copies: Vec::with_capacity(nodes.len()), scope: graph.scope(), first_draw }
    }

    /// Copies the next node.
    pub fn step(&mut self, graph: &mut Graph) -> Result<()> {
        graph.count_steps(1)?;
        let node = self.nodes[self.copies.len()];
        let copy = match node.map(|id| self.copies.get(id.index()).copied().unwrap_or(Node::UNSET)) {
            Node::Input(position) => self.arguments[position as usize],
            Node::Bool(_) | Node::Int { .. } | Node::Float(_) => graph.literal(node),
            Node::Apply(op, args) => graph.apply(op, &args[..op.arity()])?,
            Node::Reduce { op, operand, axis, keepdims } => graph.reduce(op, operand, Over { axis, keepdims })?,
            structure @ (Node::Move(..) | Node::Notation(..)) => graph.add_structure(structure)?,
            Node::Draw { op, call, within } => {
                graph.draw(op, call.saturating_add(self.first_draw), within.max(self.scope))?
            }
            Node::Loop { lo, hi, parent } => graph.header(lo, hi, parent.max(self.scope))?,
            Node::State { header, first, .. } => graph.state(header, first)?,
            test @ Node::While { header, .. } => graph.push(test, Scope::of(header)),
            Node::Final { test, variable } => graph.last(test, variable),
            Node::Variable(value) => value,
            Node::Planned(..) => unreachable!("a function has no such node"),
        };
        self.copies.push(copy);
        Ok(())
    }

    /// Lets `replacement` stand for the next node.
    pub fn replace(&mut self, replacement: Id) {
        self.copies.push(replacement);
    }

    /// Gives the states their next values, once every node is copied.
    pub fn link(&self, graph: &mut Graph) {
        for (node, &copy) in self.nodes.iter().zip(&self.copies) {
            if let Node::State { next, .. } = *node {
                graph.set_next(copy, self[next]);
            }
        }
    }
}

impl Graph {
    /// The result of `function` for these arguments, or a tuple of its results. Its nodes all take the current span.
    pub fn call_function(&mut self, function: &Function, arguments: &[Id]) -> Result<Id> {
        arguments.iter().try_for_each(|&argument| self.value(argument).map(drop))?;
        let parts = function.parts();
        let mut import = Import::new(self, &parts.nodes, arguments);
        parts.nodes.iter().try_for_each(|_| import.step(self))?;
        import.link(self);
        match parts.results[..] {
            [only] => Ok(import[only]),
            _ => self.tuple(&Vec::from_iter(parts.results.iter().map(|&result| import[result]))),
        }
    }
}

impl Index<Id> for Import<'_> {
    type Output = Id;

    fn index(&self, original: Id) -> &Id {
        &self.copies[original.index()]
    }
}
