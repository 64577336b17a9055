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
pub(super) use select::can_fold;

use crate::batch::BatchLayout;
use crate::batch::CpuOptions;
use crate::{Compiler, DType, Error, ExecutionMode, Result};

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
    step: unroll::Step,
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
        self.lower_for(kernel, &BatchLayout::default(), options, mode)
    }
}

impl X86Compiler {
    fn lower_for(
        self,
        kernel: &ir::Kernel,
        layout: &BatchLayout,
        options: &CpuOptions,
        mode: ExecutionMode,
    ) -> Result<MachineCode> {
        let unable = |reason: &str| Err(Error::Unavailable { backend: "the JIT", reason: reason.into() });
        // Beyond this, jumps and offsets might not fit 32 bits.
        if kernel.insts().len() > 1 << 23 {
            return unable("the kernel is too large for it");
        }
        let step = unroll::step(kernel, layout, self, options);
        let read =
            |(slot, dtype): (usize, &DType)| layout.access(slot).element(step.points) as i32 * dtype.size() as i32;
        let written = |dtype: &DType| (layout.results(step.points) * dtype.size()) as i32;
        let one_point = *options == CpuOptions::OnePoint;
        let pitches = kernel
            .inputs()
            .iter()
            .enumerate()
            .map(read)
            .chain(kernel.outputs().iter().map(written))
            .filter(|_| !one_point)
            .collect();
        let selected = select::select(kernel, layout, self, step);
        Ok(emit::emit(selected, pitches, self, step, mode))
    }
}
