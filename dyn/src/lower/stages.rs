//! Lists the stages of a plan: the nodes that each computes, and where it writes them.

use super::kernel::Target;
use super::reductions::Part;
use super::{Program, ignores_first};
use crate::DType;
use crate::arrange::{Place, Planned, Structure, Write};
use crate::graph::{Id, Node};
use crate::plan::{Array, Buffer, Destination, Folded, Plan, Sink, Tallied};

/// A stage that is yet to be lowered.
pub(super) struct Pass {
    pub nodes: Vec<Id>,
    /// What it stores, in the order of the nodes.
    pub targets: Vec<Target>,
    pub sink: Sink,
    /// If it is a scan, the nodes of its states. The first targets are their next values.
    pub states: Vec<Id>,
}

/// The one pass of an element-wise function, whose outputs are stored in these types.
pub(super) fn only_pass(program: &Program, dtypes: &[DType], plan: &mut Plan) -> Pass {
    let (nodes, results) = (&program.parts.nodes, &program.parts.results);
    plan.outputs.extend(dtypes.iter().map(|&dtype| Buffer { dtype, shape: 0 }));
    let mut order: Vec<usize> = (0..results.len()).collect();
    order.sort_by_key(|&output| results[output]);
    let targets: Vec<_> = order
        .iter()
        .map(|&output| Target { node: results[output], part: Part::Value, dtype: dtypes[output] })
        .collect();
    let sink =
        Sink::Store(order.into_iter().map(|output| Destination { array: Array::Output(output), view: None }).collect());
    let states = Vec::new();
    match nodes.iter().copied().any(ignores_first) {
        true => Pass { nodes: needed(nodes, &targets, &mut vec![false; nodes.len()]), targets, sink, states },
        false => Pass { nodes: (0..nodes.len() as u32).map(Id).collect(), targets, sink, states },
    }
}

/// The passes that a structure lists. It gives each source its temporaries.
pub(super) fn passes(program: &mut Program, structure: &Structure, dtypes: &[DType], plan: &mut Plan) -> Vec<Pass> {
    plan.outputs.extend(dtypes.iter().zip(&structure.output_shapes).map(|(&dtype, &shape)| Buffer { dtype, shape }));
    let nodes = &structure.parts.nodes;
    let mut reached = vec![false; nodes.len()];
    let pass = |writes: &Vec<Write>| {
        let (mut targets, mut destinations, mut folds, mut tallies) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        let mut states = Vec::new();
        for &Write { node, place, .. } in writes {
            let Place::State(state) = place else { continue };
            let (temporary, dtype) = program.temporaries[&(nodes[state.index()].operands()[0], Part::Value)];
            states.push(state);
            targets.push(Target { node, part: Part::Value, dtype });
            destinations.push(Destination { array: Array::Temporary(temporary), view: None });
        }
        for &Write { node, place, view } in writes {
            let source = match place {
                Place::State(_) => continue,
                Place::Source(source) => source,
                Place::Output(output) => {
                    targets.push(Target { node, part: Part::Value, dtype: dtypes[output] });
                    destinations.push(Destination { array: Array::Output(output), view: Some(view) });
                    continue;
                }
            };
            let shape = structure.numbers[source.index()] as usize;
            if let Node::Planned(Planned::Tally(tally), _) = nodes[source.index()] {
                let (temporary, dtype) = (plan.temporaries.len(), tally.dtype());
                plan.temporaries.push(Buffer { dtype, shape });
                program.temporaries.insert((source, Part::Value), (temporary, dtype));
                let outputs = [(Part::Slot, DType::I32), (Part::Amount, dtype)].into_iter().take(tally.outputs());
                targets.extend(outputs.map(|(part, dtype)| Target { node, part, dtype }));
                tallies.push(Tallied { tally, temporary });
                continue;
            }
            let parts = match nodes[source.index()] {
                Node::Reduce { .. } => program
                    .folds(source)
                    .into_iter()
                    .map(|(part, fold, dtype)| (part, Some(fold.over(dtype)), fold.over(dtype).fields()[0]))
                    .collect(),
                _ => Vec::from_iter(program.kept_parts(source).into_iter().map(|(part, dtype)| (part, None, dtype))),
            };
            for (part, reduction, dtype) in parts {
                let &mut (temporary, _) = program.temporaries.entry((source, part)).or_insert_with(|| {
                    let (first, only) = (plan.temporaries.len(), [dtype]);
                    let fields = reduction.map_or(&only[..], |reduction| reduction.fields());
                    plan.temporaries.extend(fields.iter().map(|&dtype| Buffer { dtype, shape }));
                    (first, dtype)
                });
                targets.push(Target { node, part, dtype });
                match reduction {
                    Some(reduction) => folds.push(Folded { reduction, temporary, view }),
                    None => destinations.push(Destination { array: Array::Temporary(temporary), view: Some(view) }),
                }
            }
        }
        let sink = match () {
            () if !tallies.is_empty() => Sink::Tally(tallies),
            () if !folds.is_empty() => Sink::Fold(folds),
            () => Sink::Store(destinations),
        };
        Pass { nodes: needed(nodes, &targets, &mut reached), targets, sink, states }
    };
    structure.stages.iter().map(pass).collect()
}

/// The nodes that `targets` are computed from, in order, apart from those that have been `reached` before.
fn needed(nodes: &[Node], targets: &[Target], reached: &mut [bool]) -> Vec<Id> {
    let (mut pending, mut found) = (Vec::from_iter(targets.iter().map(|target| target.node)), Vec::new());
    while let Some(id) = pending.pop() {
        if !std::mem::replace(&mut reached[id.index()], true) {
            found.push(id);
            let node = nodes[id.index()];
            let reads_source =
                matches!(node, Node::Planned(Planned::Read { .. } | Planned::Gather | Planned::State, _));
            pending.extend(&node.operands()[usize::from(reads_source || ignores_first(node))..]);
        }
    }
    found.sort_unstable();
    found
}
