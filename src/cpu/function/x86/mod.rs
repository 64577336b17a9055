//! The x86-64 JIT, for AVX-512 and for AVX2 with FMA.
//!
//! `select` turns the IR into instructions on virtual registers, `liveness` finds their uses, `emit`
//! allocates registers and encodes in one pass, and `load` makes the result executable.

mod abi;
mod emit;
mod encode;
mod inst;
mod listing;
mod liveness;
mod load;
mod loops;
mod opcodes;
mod registers;
mod select;
mod unroll;

pub(super) use load::Loaded;
use pointfuse_dyn::ir;

use super::CpuOptions;
use crate::{Compiler, Error, ExecutionMode, Result};

/// The compiler to x86-64 machine code, by the instructions that it may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum X86Compiler {
    /// AVX2 and FMA.
    Avx2,
    /// AVX-512 F, DQ, BW and VL.
    Avx512,
}

type Width = X86Compiler;

impl X86Compiler {
    /// The size of a vector.
    const fn bytes(self) -> usize {
        32 << self as usize
    }
}

/// A kernel's machine code and its constants. It displays as assembly.
#[derive(Debug)]
pub struct MachineCode {
    bytes: Vec<u8>,
    pool: Vec<u8>,
    sites: Vec<inst::Site>,
    /// The bytes of scratch memory that it needs.
    frame: usize,
    /// The points in one step of its loop.
    step: usize,
    width: Width,
}

impl MachineCode {
    /// The instructions.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }
}

impl Compiler for X86Compiler {
    type Options = CpuOptions;
    type Code = MachineCode;

    fn name(&self) -> &'static str {
        "x86"
    }

    fn target(&self) -> &str {
        ["avx2", "avx512"][*self as usize]
    }

    fn lower(&self, kernel: &ir::Kernel, options: &CpuOptions, mode: ExecutionMode) -> Result<MachineCode> {
        // Beyond this, jumps and offsets might not fit 32 bits.
        if kernel.insts().len() > 1 << 23 {
            return Err(Error::Unavailable { backend: "the JIT", reason: "the kernel is too large for it".into() });
        }
        let step = unroll::step(kernel, *self, options);
        Ok(emit::emit(select::select(kernel, *self, step, *options == CpuOptions::OnePoint), *self, step, mode))
    }
}
