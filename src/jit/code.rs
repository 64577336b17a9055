//! Takes a kernel through the stages.

use std::fmt;

use pointfuse_dyn::ir::Kernel;

use super::allocate::allocate;
use super::inst::Patch;
use super::select::select;
use super::target::{self, TargetCompiler};
use super::text;
use super::vectorise::{Vectorised, vectorise};
use crate::batch::{BatchLayout, CpuOptions};
use crate::{DType, Error, ExecutionMode, Result};

/// With more instructions than this, jumps and offsets might not fit 32 bits.
const MOST_INSTRUCTIONS: usize = 1 << 23;

/// A kernel's machine code and its constants. It displays as assembly.
#[derive(Debug)]
pub struct MachineCode {
    pub(super) bytes: Vec<u8>,
    /// The same as a [`Direct`](crate::batch::Direct) function, if it can be one.
    pub(super) direct: Option<Vec<u8>>,
    pub(super) pool: Vec<u8>,
    pub(super) patches: Vec<Patch>,
    pub(super) frame_bytes: usize,
    pub(super) shape: Vectorised,
}

impl MachineCode {
    /// The instructions.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }
}

impl fmt::Display for MachineCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&target::disassemble(&self.bytes, self.shape.step))
    }
}

/// What the JIT makes of a kernel on the way to [`MachineCode`], for people to read. The text may change in any release.
#[derive(Debug)]
#[non_exhaustive]
pub struct JitStages {
    /// The kernel, and how its points are spread over vectors.
    pub vectorised: String,
    /// The machine's instructions, on as many registers as they like.
    pub selected: String,
    /// The same on the machine's own registers.
    pub allocated: String,
}

impl TargetCompiler {
    /// The stages of the code for packed arrays.
    pub fn stages(self, kernel: &Kernel, options: CpuOptions) -> JitStages {
        self.stages_for(kernel, options, &BatchLayout::default())
    }

    pub(super) fn stages_for(self, kernel: &Kernel, options: CpuOptions, layout: &BatchLayout) -> JitStages {
        let shape = vectorise(kernel, layout, self.unit(), options);
        let selected = select(kernel, layout, shape);
        JitStages {
            vectorised: text::vectorised(kernel, shape),
            selected: text::selected(&selected, shape.unit),
            allocated: text::allocated(&allocate(selected, shape).insts, shape.unit),
        }
    }

    pub(super) fn compile(
        self,
        kernel: &Kernel,
        options: CpuOptions,
        layout: &BatchLayout,
        mode: ExecutionMode,
    ) -> Result<MachineCode> {
        let too_large = || Error::Unavailable { backend: "the JIT", reason: "the kernel is too large for it".into() };
        if kernel.insts().len() > MOST_INSTRUCTIONS {
            return Err(too_large());
        }
        let shape = vectorise(kernel, layout, self.unit(), options);
        let code = allocate(select(kernel, layout, shape), shape);

        let pitches = if options == CpuOptions::OnePoint { Vec::new() } else { pitches(kernel, layout, shape) };
        // Code that takes rows keeps the address of each array's current one at the end of its frame.
        let row_starts = layout.longest_step.map(|_| code.frame_bytes);
        let frame_bytes = code.frame_bytes + row_starts.map_or(0, |_| size_of::<usize>() * pitches.len());
        let bytes = target::encode(&code.insts, shape, &pitches, row_starts, code.bundle, mode);
        if bytes.len() >= target::LONGEST_CODE {
            return Err(too_large());
        }
        let has_one_number = matches!(kernel.outputs(), [dtype] if dtype.size() <= size_of::<u64>());
        // A direct function would give up at each call of a closure.
        let is_plain = || !kernel.has_loop() && kernel.tables() == 0 && kernel.closures().is_empty();
        let may_be_direct = options == CpuOptions::OnePoint && has_one_number && is_plain();
        let direct = may_be_direct.then(|| target::encode_direct(&code.insts, shape.unit, frame_bytes)).flatten();
        Ok(MachineCode { bytes, direct, pool: code.pool, patches: code.patches, frame_bytes, shape })
    }
}

/// The bytes by which a step moves on in each of the batch's arrays. For code that takes rows, those of one point.
fn pitches(kernel: &Kernel, layout: &BatchLayout, shape: Vectorised) -> Vec<i32> {
    let points = if layout.longest_step.is_some() { 1 } else { shape.step };
    let pitch = |number: usize, elements: isize, dtype: &DType| match layout.is_state(number) {
        true => 0,
        false => elements as i32 * dtype.size() as i32,
    };
    let (inputs, outputs) = (kernel.inputs().iter().enumerate(), kernel.outputs().iter().enumerate());
    let mut pitches = Vec::from_iter(inputs.map(|(at, dtype)| pitch(at, layout.access(at).element(points), dtype)));
    pitches.extend(outputs.map(|(at, dtype)| pitch(at, layout.results(points) as isize, dtype)));
    if let Some(scanning) = layout.scanning {
        // Each series has a further array for each operand that is in rows.
        let along_row = (shape.step / shape.interleaved) as i32 * if scanning.reverse { -1 } else { 1 };
        let dtypes = kernel.inputs().iter().chain(kernel.outputs()).enumerate();
        for (_, dtype) in dtypes.filter(|&(operand, _)| scanning.has_rows(operand)) {
            pitches.extend(std::iter::repeat_n(along_row * dtype.size() as i32, shape.interleaved));
        }
    }
    pitches
}
