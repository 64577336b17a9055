//! Finds the values that are the same in every lane, so that a table is read once for them all.

use pointfuse_dyn::ir::{Inst, Kernel, Op};

/// For each of a kernel's values, whether that is known.
pub fn values(kernel: &Kernel) -> Vec<bool> {
    // A variable that is read after its loop freezes in the lanes that have stopped. Any other runs on in them, so it
    // stays the same in all if it starts so and takes a constant step.
    let mut counts_on = vec![false; kernel.insts().len()];
    for inst in kernel.insts() {
        let [state, next, _] = inst.args;
        match inst.op {
            Op::Next => {
                let Inst { op, args: [before, step, _], .. } = kernel[next];
                counts_on[state.index()] = op == Op::Add && before == state && kernel.constant(step).is_some();
            }
            Op::Final => counts_on[state.index()] = false,
            _ => {}
        }
    }
    let mut uniform = Vec::with_capacity(counts_on.len());
    for (inst, counts_on) in kernel.insts().iter().zip(counts_on) {
        let follows_operands = match inst.op {
            Op::State => counts_on,
            op => !(op.is_load() || op.is_pinned() || matches!(op, Op::Patch(..))),
        };
        uniform.push(follows_operands && inst.operands().iter().all(|arg| uniform[arg.index()]));
    }
    uniform
}
