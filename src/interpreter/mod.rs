//! The interpreter. A kernel becomes a *tape* of instructions, each of which is a vectorised Rust loop over a *block*: the
//! values at some hundreds of points, which stay in the cache. A block is a whole number of *chunks*.

mod loops;
mod run;
mod tape;

use std::sync::Arc;

use pointfuse_dyn::ir;
pub use tape::Tape;

use crate::batch::{BatchCode, CpuOptions};
use crate::{Compiler, ExecutionMode, Result, Tier};

/// The points of a chunk, which each loop handles at once.
const CHUNK: usize = 16;
/// A constant or parameter has one chunk of scratch memory, which stands for every chunk.
type UniformChunk = [u64; CHUNK];

/// The interpreter's code for `kernel`, which is the same on every tier.
pub(crate) fn compile(kernel: &Arc<ir::Kernel>, _: Tier, options: CpuOptions) -> Arc<dyn BatchCode> {
    Arc::new(Tape::new(kernel, &options))
}

/// The compiler to the interpreter's instructions, which are always bounds-checked.
#[derive(Clone, Copy, Debug, Default)]
pub struct TapeCompiler;

impl Compiler for TapeCompiler {
    type Options = CpuOptions;
    type Code = Tape;

    fn name(&self) -> &'static str {
        "interpreter"
    }

    fn target(&self) -> &str {
        "portable"
    }

    fn lower(&self, kernel: &ir::Kernel, options: &CpuOptions, _: ExecutionMode) -> Result<Tape> {
        Ok(Tape::new(kernel, options))
    }
}
