//! Plans that assume small integers: they test the arguments instead of checking each operation.

use super::kernel::Lowering;
use super::overflow::is_outside;
use super::{emit, plan_assuming};
use crate::function::Parts;
use crate::graph::Id;
use crate::ir::{Inst, Op, Ty, Value};
use crate::plan::{Fault, Overflow, OverflowCause, Plan, Signature, Stage};
use crate::types::{self, Range, Type};

/// A plan that is quicker than the `general` one, if small enough arguments allow one.
pub(crate) fn specialize_for_small_integers(parts: &Parts, signature: &Signature, general: &Plan) -> Option<Plan> {
    // Kernels could not test the others.
    if signature.structure.as_ref().is_some_and(|structure| !structure.reads_arguments_plainly) {
        return None;
    }
    let (bits, types) = types::for_small_integers(parts, signature)?;
    let dtypes = Vec::from_iter(general.outputs.iter().map(|output| output.dtype));
    let quick = match &signature.structure {
        None => plan_assuming(parts, signature, types, &dtypes, Some(bits)),
        Some(structure) => {
            let narrowed = |(origin, own): (&Option<Id>, &Type)| origin.map_or(*own, |origin| types[origin.index()]);
            plan_assuming(
                &structure.parts,
                signature,
                structure.origins.iter().zip(&structure.types).map(narrowed).collect(),
                &dtypes,
                Some(bits),
            )
        }
    }
    .ok()?;
    (work(&quick) < work(general)).then_some(quick)
}

/// The operations that AVX2 takes for a multiplication or a conversion of 64-bit integers. A test for
/// rare lanes, and a fold, take about as many.
const EMULATED: usize = 6;

/// About how much vector work a plan takes at each point.
fn work(plan: &Plan) -> usize {
    let of_stage = |Stage { kernel, .. }: &Stage| {
        let is_dear = |inst: &&Inst| match inst.op {
            Op::Mul => inst.ty == Ty::I64,
            Op::Convert => inst.ty.is_float() && kernel[inst.args[0]].ty == Ty::I64,
            op => matches!(op, Op::Patch(..)),
        };
        kernel.cost().vector_work() + 2 * EMULATED * kernel.insts().iter().filter(is_dear).count()
    };
    plan.stages.iter().map(of_stage).sum::<usize>() + 2 * EMULATED * plan.temporaries.len()
}

impl Fault {
    /// What a plan raises for values that are not as it assumes. The run then starts again with the general plan.
    pub(crate) fn broken_assumption() -> Fault {
        Fault::Overflow(Overflow { operation: "", cause: OverflowCause::LargeArgument, span: Default::default() })
    }
}

impl Lowering<'_> {
    /// Notes an argument that is assumed to have no more than `bits` bits, sign apart.
    pub fn assume_small(&mut self, value: Value, bits: u32) {
        let ty = emit::ty(value);
        // This sum has only one bit more, and so has any number of them joined by `Or`.
        let offset = emit::op(Op::Add, [value, emit::int(ty, 1 << bits)]);
        let joined = &mut self.untested[usize::from(ty.is_wide())];
        *joined = Some(joined.map_or(offset, |earlier| emit::op(Op::Or, [earlier, offset])));
    }

    /// Tests the arguments that have been read so far. No loop may be open.
    pub fn test_arguments(&mut self) {
        let Some(bits) = self.program.assumed_bits else { return };
        for joined in std::mem::take(&mut self.untested).into_iter().flatten() {
            self.raise(Fault::broken_assumption(), is_outside(joined, Range { lo: 0, hi: (2 << bits) - 1 }));
        }
    }
}
