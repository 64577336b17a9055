//! Copies one graph into another. That applies a function to values, or rewrites it if some nodes are replaced on the way.

use std::ops::Index;

use super::{Graph, Id, Interface, Node, Over, Scope};
use crate::error::Result;
use crate::function::Parts;
use crate::{Function, Limits};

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

    /// The names of `original`, on the arguments and on the copies of its results.
    pub fn interface(&self, original: &Parts) -> Interface {
        let output = |(name, &result): (&String, &Id)| (Some(name.clone()), self[result]);
        Interface {
            inputs: original.inputs.iter().cloned().zip(self.arguments.iter().copied()).collect(),
            ordered: true,
            outputs: original.outputs.iter().zip(&original.results).map(output).collect(),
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

/// An empty graph for a rewritten copy of `parts`. What a rewrite adds is not the user's doing, so its limits are wider.
pub(super) fn graph_for(parts: &Parts) -> Graph {
    let Limits { operations, inputs, .. } = parts.limits;
    let limits = Limits { operations: operations.saturating_mul(16), inputs: inputs.saturating_mul(2), ..parts.limits };
    Graph::new(limits, 2 * parts.nodes.len())
}

/// The same with the inputs of `parts` already in it, which it gives too.
pub(super) fn begin_copy(parts: &Parts) -> Result<(Graph, Vec<Id>)> {
    let mut graph = graph_for(parts);
    let inputs = graph.first_inputs(parts.inputs.len())?;
    Ok((graph, inputs))
}

impl Index<Id> for Import<'_> {
    type Output = Id;

    fn index(&self, original: Id) -> &Id {
        &self.copies[original.index()]
    }
}
