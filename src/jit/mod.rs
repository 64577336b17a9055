//! The JIT, which turns a kernel into machine code for this CPU's vectors.
//!
//! | Stage | Gives |
//! |---|---|
//! | `vectorise` | How many points one step of the compiled loop computes |
//! | `select` | The target's instructions for one step, on any number of virtual registers |
//! | `allocate` | The same on the target's own registers, with the moves and spills that this takes. Where those are few, it cuts a long step into phases |
//! | `target::encode` | Bytes, which `load` makes executable |
//!
//! A *target* is the folder for one architecture. The rest knows it only as `target`, and asks it for:
//!
//! - `TargetCompiler`, with the `VectorUnit` of each tier, and `Operation`, the type of its instructions;
//! - the methods of `Selector` that `select` lists;
//! - `encode`, `encode_direct`, `disassemble`, `mnemonic` and `LONGEST_CODE`, and its calling convention as `Entry`, `Callback` and `run_patch`.

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
#[cfg_attr(target_arch = "x86_64", path = "x86/mod.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64/mod.rs")]
mod target;

use std::sync::Arc;

use pointfuse_dyn::ir::Kernel;

use crate::batch::{BatchCode, BatchLayout, CpuOptions};
use crate::{Error, Result, Tier, interpreter};

cfg_if::cfg_if! {
    // The architectures that have a target.
    if #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))] {
        mod allocate;
        mod code;
        mod inst;
        mod load;
        mod pages;
        mod select;
        #[cfg(test)]
        mod tests;
        mod text;
        mod vectorise;

        pub use code::{JitStages, MachineCode};
        use load::load;
        pub(crate) use select::supports;
        #[cfg(target_arch = "aarch64")]
        pub use target::NeonCompiler;
        #[cfg(target_arch = "x86_64")]
        pub use target::X86Compiler;
    } else {
        pub(crate) fn supports(_: &Kernel, _: &BatchLayout) -> bool {
            false
        }

        fn load(_: &Arc<Kernel>, _: Tier, _: CpuOptions, _: &BatchLayout) -> Option<Result<Arc<dyn BatchCode>>> {
            None
        }
    }
}

/// The machine code of `kernel` for a tier that is not the interpreter, and a layout that it [`supports`].
pub(crate) fn compile(
    kernel: &Arc<Kernel>,
    tier: Tier,
    options: CpuOptions,
    layout: &BatchLayout,
) -> Result<Arc<dyn BatchCode>> {
    let lacking = || Err(Error::Unavailable { backend: tier.name(), reason: "this CPU lacks it".into() });
    load(kernel, tier, options, layout).unwrap_or_else(lacking)
}

/// Code that is needed in the middle of a batch. If the JIT cannot make it, it is the interpreter's.
pub(crate) fn compile_or_interpret(kernel: &Arc<Kernel>, tier: Tier, options: CpuOptions) -> Arc<dyn BatchCode> {
    compile(kernel, tier, options, &BatchLayout::default())
        .unwrap_or_else(|_| interpreter::compile(kernel, tier, options))
}
