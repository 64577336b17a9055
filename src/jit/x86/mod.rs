//! The x86-64 target: AVX-512, and AVX2 with FMA.

mod assembler;
mod encode;
#[cfg_attr(not(any(test, feature = "disassembly")), path = "plain_listing.rs")]
mod listing;
mod opcodes;
mod select;
mod timing;

pub use encode::{encode, encode_direct};
pub use listing::{disassemble, mnemonic};
pub use opcodes::Opcode as Operation;
use pointfuse_dyn::ir::Kernel;

use super::MachineCode;
use super::inst::VectorUnit;
use super::load::Context;
use crate::batch::{BatchLayout, CpuOptions};
use crate::{Compiler, ExecutionMode, Result, Tier};

/// The compiler to x86-64 machine code, by the instructions that it may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum X86Compiler {
    /// AVX2 and FMA.
    Avx2,
    /// AVX-512 F, DQ, BW and VL.
    Avx512,
}

/// The most bytes that a jump can cross.
pub const LONGEST_CODE: usize = 1 << 31;

pub type TargetCompiler = X86Compiler;
pub type Entry = unsafe extern "sysv64" fn(&Context) -> u32;
pub type Callback = extern "sysv64" fn(&Context, u32);

pub extern "sysv64" fn run_patch(context: &Context, patch: u32) {
    context.run_patch(patch);
}

impl X86Compiler {
    /// The compiler of a tier, if that is one of x86-64's.
    pub fn of(tier: Tier) -> Option<X86Compiler> {
        match tier {
            Tier::Interpreter | Tier::Neon => None,
            Tier::Avx2 => Some(X86Compiler::Avx2),
            Tier::Avx512 => Some(X86Compiler::Avx512),
        }
    }

    pub(super) fn unit(self) -> VectorUnit {
        let avx2 = VectorUnit {
            bits: 256,
            vector_registers: 16,
            mask_registers: 0,
            reads_memory: true,
            has_splats: false,
            timing: Some(timing::timing),
        };
        match self {
            X86Compiler::Avx2 => avx2,
            // `k0` cannot be a write mask.
            X86Compiler::Avx512 => VectorUnit {
                bits: 512,
                vector_registers: 32,
                mask_registers: !1,
                has_splats: true,
                timing: None,
                ..avx2
            },
        }
    }
}

/// Whether vector instructions have the EVEX encoding of AVX-512, and so write masks.
fn has_evex(unit: VectorUnit) -> bool {
    unit.bits == 512
}

impl Compiler for X86Compiler {
    type Options = CpuOptions;
    type Code = MachineCode;

    fn name(&self) -> &'static str {
        "x86"
    }

    fn target(&self) -> &str {
        if has_evex(self.unit()) { "avx512" } else { "avx2" }
    }

    fn lower(&self, kernel: &Kernel, options: &CpuOptions, mode: ExecutionMode) -> Result<MachineCode> {
        self.compile(kernel, *options, &BatchLayout::default(), mode)
    }
}
