//! Turns a typed graph into a [`Plan`]: kernels of primitives, and the order to run them in.

pub(crate) mod arithmetic;
pub(crate) mod call;
pub(crate) mod cast;
pub(crate) mod choice;
mod cost;
pub(crate) mod division;
mod emit;
mod flaws;
mod index;
pub(crate) mod kept;
mod kernel;
pub(crate) mod logic;
mod loops;
mod overflow;
pub(crate) mod power;
mod random;
mod reductions;
mod shapes;
mod small;
mod uses;

use std::collections::BTreeMap;
use std::sync::Arc;

use call::Style;
use foldhash::HashMap;
use kernel::Target;
use reductions::Part;
use shapes::Shapes;
pub(crate) use small::specialize_for_small_integers;
use uses::Uses;

use crate::DType;
use crate::error::{FormulaError, Result};
use crate::function::Parts;
use crate::graph::{Id, Node};
use crate::message::counted;
use crate::operation::Op;
use crate::plan::{Buffer, Folded, Plan, ShapeRule, Signature, Sink, Stage};
use crate::types::{self, Type};

/// What every kernel of a plan is lowered from.
struct Program<'a> {
    parts: &'a Parts,
    signature: &'a Signature,
    style: Style,
    types: Vec<Type>,
    /// The bits, sign apart, that `types` assume integer arguments to have at most.
    assumed_bits: Option<u32>,
    uses: Uses,
    /// The temporary of each fold of each reduction, and its type.
    temporaries: HashMap<(Id, Part), (usize, DType)>,
}

struct Planner<'a> {
    program: Program<'a>,
    shapes: Shapes,
    plan: Plan,
    /// For each node, the last search that reached it.
    reached: Vec<u32>,
    searches: u32,
    /// The number of nodes that the searches have found.
    steps: usize,
    passes: Vec<Pass>,
}

/// A stage that is yet to be lowered.
struct Pass {
    nodes: Vec<Id>,
    /// What it stores, in the order of the nodes.
    targets: Vec<Target>,
    shape: usize,
    sink: Sink,
}

pub(crate) fn specialize(parts: &Parts, signature: &Signature, has_reductions: bool) -> Result<Plan> {
    plan(parts, signature, has_reductions, types::infer(parts, &signature.args)?, None)
}

fn plan(
    parts: &Parts,
    signature: &Signature,
    has_reductions: bool,
    types: Vec<Type>,
    assumed_bits: Option<u32>,
) -> Result<Plan> {
    let dtypes = output_types(parts, signature, &types)?;
    let shapes = if has_reductions { Shapes::infer(parts, signature)? } else { Shapes::default() };
    let style = Style { contract: signature.contract, outlined: false };
    let uses = Uses::infer(parts, &types, &dtypes)?;
    let program = Program { parts, signature, style, types, assumed_bits, uses, temporaries: HashMap::default() };
    let mut planner = Planner {
        program,
        shapes,
        plan: Plan::default(),
        reached: Vec::new(),
        searches: 0,
        steps: 0,
        passes: Vec::new(),
    };
    if has_reductions {
        planner.find_scalars()?;
        planner.reductions()?;
    }
    planner.outputs(&dtypes)?;
    let Planner { mut program, shapes, mut plan, mut passes, .. } = planner;
    passes.sort_by_key(|pass| matches!(pass.sink, Sink::Store(_)));
    program.style.outlined = cost::outlines(&program, passes.iter().flat_map(|pass| pass.nodes.iter().copied()))?;
    let mut instructions = 0;
    let stage = |pass: Pass| {
        let (kernel, reads) = kernel::lower(&program, &pass, &mut instructions, &mut plan.faults)?;
        Ok(Stage { kernel: Arc::new(kernel), shape: pass.shape, reads, sink: pass.sink })
    };
    let stages = passes.into_iter().map(stage).collect::<Result<_>>()?;
    Ok(Plan { stages, shapes: shapes.into_rules(), ..plan })
}

/// The type that each output is stored in.
fn output_types(parts: &Parts, signature: &Signature, types: &[Type]) -> Result<Vec<DType>> {
    if signature.outputs.is_empty() {
        return Ok(parts.results.iter().map(|id| types[id.index()].dtype).collect());
    }
    if signature.outputs.len() != parts.results.len() {
        let (wanted, given) = (counted(parts.results.len(), "output"), signature.outputs.len());
        return Err(FormulaError::new(format!("the formula has {wanted}, not {given}")));
    }
    for (id, &dtype) in parts.results.iter().zip(&signature.outputs) {
        types[id.index()].check_stored_as(dtype).map_err(|error| error.at(parts.spans[id.index()]))?;
    }
    Ok(signature.outputs.clone())
}

/// Whether the node takes only the type or the shape of its first operand.
fn ignores_first(node: Node) -> bool {
    matches!(node, Node::Apply(Op::Like | Op::ByScalar | Op::TruthLike, _))
}

impl Planner<'_> {
    /// The nodes whose values `roots` need, in order. The search ends at reductions unless it goes `through`.
    fn needed(&mut self, roots: impl Iterator<Item = Id>, through: bool) -> Result<Vec<Id>> {
        let nodes = &self.program.parts.nodes;
        self.reached.resize(nodes.len(), 0);
        self.searches += 1;
        let (mut pending, mut found) = (Vec::from_iter(roots), Vec::new());
        while let Some(id) = pending.pop() {
            let node = nodes[id.index()];
            if std::mem::replace(&mut self.reached[id.index()], self.searches) != self.searches {
                found.push(id);
                if through || !matches!(node, Node::Reduce { .. }) {
                    pending.extend(&node.operands()[usize::from(ignores_first(node))..]);
                }
            }
        }
        self.steps += found.len();
        self.program.parts.limits.check_steps(self.steps)?;
        found.sort_unstable();
        Ok(found)
    }

    /// Lists the inputs that a derivative through a reduction needs to be scalars. The run checks them.
    fn find_scalars(&mut self) -> Result<()> {
        let parts = self.program.parts;
        for (&node, &span) in parts.nodes.iter().zip(&parts.spans) {
            let Node::Apply(Op::ByScalar, [variable, ..]) = node else { continue };
            match (parts.nodes[variable.index()], self.shapes.inputs_of(variable)) {
                (_, None) => return Err(FormulaError::by_array("this variable").at(span)),
                // Its shape may go by the name of another input that has the same.
                (Node::Input(input), Some(arrays)) if !arrays.is_empty() => self.plan.scalars.push(input as usize),
                (_, Some(arrays)) => self.plan.scalars.extend(arrays),
            }
        }
        self.plan.scalars.sort_unstable();
        self.plan.scalars.dedup();
        Ok(())
    }

    /// Adds a stage for each set of reductions that can share a pass.
    fn reductions(&mut self) -> Result<()> {
        let parts = self.program.parts;
        let mut passes: BTreeMap<_, Vec<(Target, Folded)>> = BTreeMap::new();
        for id in self.needed(parts.results.iter().copied(), true)? {
            let Node::Reduce { operand, axis, keepdims, .. } = parts.nodes[id.index()] else { continue };
            let of = self.shapes.of(operand);
            let shape = self.shapes.rule(ShapeRule::Reduced { of, axis, keepdims });
            let pass = passes.entry((self.shapes.depth(id), of, axis)).or_default();
            for (part, fold, dtype) in self.program.folds(id) {
                let (reduction, temporary) = (fold.over(dtype), self.plan.temporaries.len());
                self.plan.temporaries.extend(reduction.fields().iter().map(|&dtype| Buffer { dtype, shape }));
                self.program.temporaries.insert((id, part), (temporary, dtype));
                pass.push((Target { node: operand, part, dtype }, Folded { reduction, temporary }));
            }
        }
        for ((_, shape, axis), mut folds) in passes {
            folds.sort_by_key(|(target, _)| target.node);
            let (targets, folds): (Vec<_>, _) = folds.into_iter().unzip();
            self.stage(targets, shape, Sink::Fold { axis, folds })?;
        }
        Ok(())
    }

    /// Adds a stage for the outputs of each shape.
    fn outputs(&mut self, dtypes: &[DType]) -> Result<()> {
        let results = &self.program.parts.results;
        for (&id, &dtype) in results.iter().zip(dtypes) {
            let shape = if self.shapes.depth(id) == 0 { self.shapes.rule(ShapeRule::Run) } else { self.shapes.of(id) };
            self.plan.outputs.push(Buffer { dtype, shape });
        }
        let mut order: Vec<(usize, Id, usize)> =
            results.iter().enumerate().map(|(output, &id)| (self.plan.outputs[output].shape, id, output)).collect();
        order.sort_unstable();
        for pass in order.chunk_by(|a, b| a.0 == b.0) {
            let (targets, outputs): (Vec<_>, _) = pass
                .iter()
                .map(|&(_, node, output)| (Target { node, part: Part::Value, dtype: dtypes[output] }, output))
                .unzip();
            self.stage(targets, pass[0].0, Sink::Store(outputs))?;
        }
        Ok(())
    }

    /// Adds the stage that computes `targets`, which are in order.
    fn stage(&mut self, targets: Vec<Target>, shape: usize, sink: Sink) -> Result<()> {
        let all = &self.program.parts.nodes;
        let nodes: Vec<Id> = match self.reached.is_empty() && !all.iter().copied().any(ignores_first) {
            true => (0..all.len() as u32).map(Id).collect(),
            false => self.needed(targets.iter().map(|target| target.node), false)?,
        };
        self.passes.push(Pass { nodes, targets, shape, sink });
        Ok(())
    }
}
