//! The JIT, which turns a kernel into machine code for this CPU's vectors.

#[cfg(target_arch = "x86_64")]
mod x86;

use std::sync::Arc;

use pointfuse_dyn::ir::Kernel;
#[cfg(target_arch = "x86_64")]
pub use x86::{MachineCode, X86Compiler};

use crate::batch::{BatchCode, BatchLayout, CpuOptions};
use crate::isa::Tier;
use crate::{Error, Result};

/// Whether [`compile`] can make code of `kernel` for batches of this layout.
pub(crate) fn supports(kernel: &Kernel, layout: &BatchLayout) -> bool {
    let reductions = layout.groups.iter().flat_map(|groups| &groups.reductions);
    cfg_select! {
        target_arch = "x86_64" => !kernel.has_loop() && reductions.copied().all(x86::can_fold),
        _ => false,
    }
}

/// The machine code of `kernel` for a tier that is not the interpreter.
pub(crate) fn compile(
    kernel: &Arc<Kernel>,
    tier: Tier,
    options: CpuOptions,
    layout: &BatchLayout,
) -> Result<Arc<dyn BatchCode>> {
    #[cfg(target_arch = "x86_64")]
    if let Some(compiler) = [None, Some(X86Compiler::Avx2), Some(X86Compiler::Avx512)][tier as usize]
        && tier.is_supported()
    {
        return Ok(match *layout == BatchLayout::default() {
            true => x86::Loaded::cached(kernel, compiler, &options)?,
            false => Arc::new(x86::Loaded::shaped(kernel, compiler, layout)?),
        });
    }
    Err(Error::Unavailable { backend: tier.name(), reason: "this CPU lacks those instructions".into() })
}
