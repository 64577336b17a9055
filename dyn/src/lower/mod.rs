//! Turns a typed graph into a [`Plan`]: kernels of primitives, and the order to run them in.
//!
//! | Files | Job |
//! |---|---|
//! | `stages`, `kernel` | List the nodes of each stage, and lower them in order |
//! | `reads`, `reductions`, `loops` | The nodes that are not element-wise operations |
//! | `uses`, `flaws`, `overflow`, `index`, `small` | What can go wrong with a value, and the checks for it |
//! | `cost` | Whether maths functions are inlined |
//! | `call`, `emit` | What the lowering of one operation is given, and how it writes primitives |
//! | The others | Those lowerings, which the table of operations names |

pub(crate) mod arithmetic;
pub(crate) mod call;
pub(crate) mod cast;
pub(crate) mod choice;
pub(crate) mod closure;
mod cost;
pub(crate) mod division;
mod emit;
mod flaws;
pub(crate) mod float_sums;
mod halves;
mod index;
mod kernel;
pub(crate) mod logic;
mod loops;
pub(crate) mod ordering;
mod overflow;
pub(crate) mod power;
mod random;
mod reads;
mod reductions;
pub(crate) mod same_type;
pub(crate) mod sampling;
pub(crate) mod similar_floats;
mod small;
mod stages;
pub(crate) mod tallies;
mod uses;
mod wide;

use call::Style;
use foldhash::HashMap;
use reductions::Part;
pub(crate) use small::specialize_for_small_integers;
use uses::Uses;

use crate::DType;
use crate::error::{FormulaError, Result};
use crate::function::Parts;
use crate::graph::{Id, Node};
use crate::message::counted;
use crate::operation::Op;
use crate::plan::{Plan, Signature};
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
    /// The temporary of each part of each reduction and kept value, and its type.
    temporaries: HashMap<(Id, Part), (usize, DType)>,
}

impl Program<'_> {
    /// The number that the planner gave a node.
    fn number(&self, id: Id) -> Option<u32> {
        Some(self.signature.structure.as_ref()?.numbers[id.index()])
    }
}

/// The plan of a graph that has these types. If the signature has a structure, the graph must be that structure's.
/// `halves` says which outputs are rounded to a half. It counts only if the signature gives no types for them.
pub(crate) fn plan(parts: &Parts, signature: &Signature, types: Vec<Type>, halves: &[Option<DType>]) -> Result<Plan> {
    let dtypes = output_types(parts, signature, &types, halves)?;
    plan_assuming(parts, signature, types, &dtypes, None)
}

/// The same for outputs that are stored as `dtypes`, and `types` that assume integers of so many bits.
fn plan_assuming(
    parts: &Parts,
    signature: &Signature,
    types: Vec<Type>,
    dtypes: &[DType],
    assumed_bits: Option<u32>,
) -> Result<Plan> {
    let style = Style { contract: signature.contract, outlined: false };
    let uses = Uses::infer(parts, &types, dtypes)?;
    let mut program = Program { parts, signature, style, types, assumed_bits, uses, temporaries: HashMap::default() };
    let mut plan = Plan::default();
    let passes = match &signature.structure {
        Some(structure) => stages::passes(&mut program, structure, dtypes, &mut plan),
        None => vec![stages::only_pass(&program, dtypes, &mut plan)],
    };
    program.style.outlined =
        signature.outlined || cost::outlines(&program, passes.iter().flat_map(|pass| pass.nodes.iter().copied()))?;
    let mut instructions = 0;
    for pass in passes {
        plan.stages.push(kernel::lower(&program, pass, &mut instructions, &mut plan.faults)?);
    }
    Ok(plan)
}

/// The type that each output is stored in.
fn output_types(parts: &Parts, signature: &Signature, types: &[Type], halves: &[Option<DType>]) -> Result<Vec<DType>> {
    if signature.outputs.is_empty() {
        return Ok(types::of_outputs(parts, types, halves));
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
pub(crate) fn ignores_first(node: Node) -> bool {
    matches!(node, Node::Apply(Op::Like | Op::ByScalar | Op::TruthLike, _))
}
