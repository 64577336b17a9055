//! Turns a graph that has been built into a [`Function`].

use super::{Graph, Id, Import, Node, canonical, order};
use crate::error::{FormulaError, Result};
use crate::function::{Function, Parts};
use crate::operation::Op;

/// The names that a finished graph is given.
pub(crate) struct Interface {
    /// Each input's name and node, in order.
    pub inputs: Vec<(String, Id)>,
    /// Whether the order of the inputs was chosen, rather than found.
    pub ordered: bool,
    /// Each output's name, if it has one, and node.
    pub outputs: Vec<(Option<String>, Id)>,
}

impl Graph {
    /// The function with this interface. It keeps only the nodes that its outputs need.
    pub fn finish(mut self, mut interface: Interface) -> Result<Function> {
        if interface.outputs.is_empty() {
            return Err(FormulaError::new("a function needs at least one output"));
        }
        if self.has_notation {
            self.check_notation(interface.outputs.iter().map(|&(_, id)| id))?;
        }
        let zeros = self.zero_tangents()?;
        if self.has_variables || !zeros.is_empty() {
            self = self.cleaned(&zeros, &mut interface)?;
        }
        (self.known, self.first_users) = Default::default();
        for (position, (_, id)) in interface.inputs.iter().enumerate() {
            self.nodes[id.index()] = Node::Input(position as u32);
        }
        let (names, mut results): (Vec<_>, Vec<_>) = interface.outputs.into_iter().unzip();
        let order::Ordered { nodes, old_ids, .. } = canonical(&self.nodes, &self.scopes, &mut results);
        let spans = old_ids.iter().map(|old| self.spans[old.index()]).collect();
        let inputs = interface.inputs.into_iter().map(|(name, _)| name).collect();
        let parts = Parts { nodes, spans, inputs, outputs: output_names(names), results, limits: self.limits };
        Ok(Function::new(parts, interface.ordered))
    }

    /// A copy without `Variable` nodes, so that the equal values which those kept apart are shared again. The `zeros`
    /// are slopes that have proved to be 0: they become literals, and sums leave them out.
    fn cleaned(&self, zeros: &foldhash::HashSet<Id>, interface: &mut Interface) -> Result<Graph> {
        let mut copy = Graph::new(self.limits, self.nodes.len());
        let inputs = copy.first_inputs(interface.inputs.len())?;
        let mut import = Import::new(&mut copy, &self.nodes, &inputs);
        for (index, &span) in self.spans.iter().enumerate() {
            copy.span = span;
            match self.nodes[index] {
                _ if zeros.contains(&Id(index as u32)) => import.replace(copy.literal(Node::float(0.0))),
                Node::Apply(Op::Add, [zero, term, _] | [term, zero, _]) if zeros.contains(&zero) => {
                    import.replace(import[term]);
                }
                _ => import.step(&mut copy)?,
            }
        }
        import.link(&mut copy);
        interface.inputs.iter_mut().for_each(|(_, id)| *id = import[*id]);
        interface.outputs.iter_mut().for_each(|(_, id)| *id = import[*id]);
        Ok(copy)
    }
}

/// Distinct names for the outputs. One that has none, or repeats another's, is named for its position.
fn output_names(given: Vec<Option<String>>) -> Vec<String> {
    if let [only] = &given[..] {
        return vec![only.clone().unwrap_or_else(|| "result".into())];
    }
    let mut taken = foldhash::HashSet::default();
    let given: Vec<_> = given.into_iter().map(|name| name.filter(|name| taken.insert(name.clone()))).collect();
    let numbered = |position| {
        let mut name = format!("result{position}");
        while taken.contains(&name) {
            name.push('_');
        }
        name
    };
    given.into_iter().enumerate().map(|(position, name)| name.unwrap_or_else(|| numbered(position))).collect()
}
