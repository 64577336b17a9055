//! Rewrites a function of columns as the work for one element of them.
//!
//! As for `pieces`, all that looks back along a column is first written as a scan. Then the scans are taken away, and
//! each of their variables becomes an input and an output. So scans that feed one another become one step.

use super::import::begin_copy;
use super::pieces::with_only_scans;
use super::{Graph, Id, Import, Move, Node, Scope, header_of};
use crate::Function;
use crate::error::Result;
use crate::function::Parts;
use crate::operation::Op;
use crate::plan::{ArgType, Signature};
use crate::types::{self, Strength};

/// What [`Function::in_steps`] gives.
#[derive(Debug)]
pub struct Stepwise {
    /// An element-wise function. After the original's inputs it takes whether the step is the first, as a plain
    /// boolean, and then the *states*. After the original's outputs it gives the states for the next step. For the
    /// first, any will do. It is only for running, and does not print as text that parses.
    pub step: Function,
    /// The type of each state.
    pub states: Vec<ArgType>,
}

impl Function {
    /// For arguments of these types, the function that gives the same results an element at a time. The arrays among
    /// them have one axis. What it may hold is as for [`scans_in_pieces`](Self::scans_in_pieces), but it needs no scan.
    pub fn in_steps(&self, args: &[ArgType]) -> Result<Stepwise> {
        self.columns(|input| matches!(args.get(input), Some(ArgType::Array(_))))?;
        let signature = Signature { args: args.into(), ..Signature::default() };
        let scans = self.with_plain_parts(&signature, |parts| with_only_scans(parts, args))?;
        without_scans(scans.parts(), args)
    }
}

/// Something that one step hands to the next.
struct Carried {
    /// Its `State` in the original, or the `x[0]` that it is.
    original: Id,
    /// The input that it comes in by.
    given: Id,
}

fn without_scans(parts: &Parts, args: &[ArgType]) -> Result<Stepwise> {
    let (types, (mut graph, inputs)) = (types::infer(parts, args)?, begin_copy(parts)?);
    let is_scan = |header: Id| super::is_scan(&parts.nodes, header);
    let nodes: Vec<Node> = parts.nodes.iter().map(|&node| out_of_scans(node, is_scan)).collect();
    let mut import = Import::new(&mut graph, &nodes, &inputs);
    let (is_first, never) = (graph.input(inputs.len())?, graph.literal(Node::Bool(false)));
    let mut carried: Vec<Carried> = Vec::new();
    // The value after a step. A choice that is never taken gives it the type that it is carried in.
    let after_step = |graph: &mut Graph, import: &Import, &Carried { original, given }: &Carried| {
        let next = if let Node::State { next, .. } = nodes[original.index()] { next } else { original };
        graph.apply(Op::Where, &[never, given, import[next]])
    };
    for ((id, &node), &span) in (0..).map(Id).zip(&nodes).zip(&parts.spans) {
        graph.span = span;
        let mut carry = |first: Id| {
            let given = graph.input(inputs.len() + 1 + carried.len())?;
            carried.push(Carried { original: id, given });
            graph.apply(Op::Where, &[is_first, first, given])
        };
        match node {
            Node::State { header, first, .. } if is_scan(header) => import.replace(carry(import[first])?),
            Node::Move(Move::Index, [x, ..]) => import.replace(carry(import[x])?),
            Node::Final { test, variable } if is_scan(header_of(&nodes, test)) => {
                let state = &carried[carried.partition_point(|state| state.original < variable)];
                import.replace(after_step(&mut graph, &import, state)?);
            }
            // Nothing that is left reads these two.
            Node::Loop { .. } if is_scan(id) => import.replace(never),
            Node::While { header, .. } if is_scan(header) => import.replace(never),
            _ => import.step(&mut graph)?,
        }
    }
    import.link(&mut graph);

    // No name that a user can write has a zero byte.
    let mut interface = import.interface(parts);
    interface.inputs.push(("\0first".into(), is_first));
    for (number, state) in carried.iter().enumerate() {
        graph.span = parts.spans[state.original.index()];
        interface.inputs.push((format!("\0state {number}"), state.given));
        interface.outputs.push((Some(format!("\0state {number}")), after_step(&mut graph, &import, state)?));
    }
    let arg_type = |state: &Carried| match types[state.original.index()] {
        ty if ty.strength == Strength::Strong => ArgType::Array(ty.dtype),
        ty => ArgType::Weak(ty.dtype),
    };
    Ok(Stepwise { step: graph.finish(interface)?, states: carried.iter().map(arg_type).collect() })
}

/// The same node, moved to the top level if it is directly inside a scan.
fn out_of_scans(node: Node, is_scan: impl Fn(Id) -> bool) -> Node {
    let moved = |scope: Scope| if scope.header().is_some_and(&is_scan) { Scope::TOP } else { scope };
    match node {
        Node::Draw { op, call, within } => Node::Draw { op, call, within: moved(within) },
        Node::Loop { lo, hi, parent } => Node::Loop { lo, hi, parent: moved(parent) },
        other => other,
    }
}
