//! The target for 64-bit Arm: NEON, as every such processor has it.

mod assembler;
mod encode;
mod listing;
mod opcodes;
mod select;
#[cfg(test)]
mod tests;

pub use encode::encode;
pub use listing::{disassemble, mnemonic};
pub use opcodes::Opcode as Operation;
use pointfuse_dyn::ir::Kernel;

use super::MachineCode;
use super::inst::VectorUnit;
use super::load::Context;
use crate::batch::{BatchLayout, CpuOptions};
use crate::{Compiler, ExecutionMode, Result, Tier};

/// The compiler to machine code for 64-bit Arm.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NeonCompiler;

/// The most bytes that a jump can cross.
pub const LONGEST_CODE: usize = 1 << 27;

pub type TargetCompiler = NeonCompiler;
pub type Entry = unsafe extern "C" fn(&Context) -> u32;
pub type Callback = extern "C" fn(&Context, u32);

pub extern "C" fn run_patch(context: &Context, patch: u32) {
    context.run_patch(patch);
}

/// There is no direct function for NEON. Its ordinary code saves only the registers that it changes.
pub fn encode_direct(_: &[super::inst::Allocated], _: VectorUnit, _frame_bytes: usize) -> Option<Vec<u8>> {
    None
}

impl NeonCompiler {
    /// The compiler of a tier, if that is NEON.
    pub fn of(tier: Tier) -> Option<NeonCompiler> {
        (tier == Tier::Neon).then_some(NeonCompiler)
    }

    pub(super) fn unit(self) -> VectorUnit {
        VectorUnit {
            bits: 128,
            vector_registers: 32,
            mask_registers: 0,
            reads_memory: false,
            has_splats: false,
            timing: None,
        }
    }
}

impl Compiler for NeonCompiler {
    type Options = CpuOptions;
    type Code = MachineCode;

    fn name(&self) -> &'static str {
        "aarch64"
    }

    fn target(&self) -> &str {
        "neon"
    }

    fn lower(&self, kernel: &Kernel, options: &CpuOptions, mode: ExecutionMode) -> Result<MachineCode> {
        self.compile(kernel, *options, &BatchLayout::default(), mode)
    }
}
