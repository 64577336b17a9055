//! The CPU back end: closures compiled by rustc, and functions on the JIT or the interpreter.

mod closure;
#[cfg(feature = "dyn_cpu_backend")]
mod function;
mod parallel;
mod scratch;
mod stream;
mod tuple;
mod walk;

#[cfg(feature = "dyn_cpu_backend")]
pub use function::*;
pub use tuple::{Elements, Inputs};

pub use crate::isa::Tier;

/// The CPU, with the threads of the current rayon pool and the best vector instructions that it has.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cpu;

/// A closure, a [`ComputePoint`](crate::ComputePoint) or a `Function`, ready to run on the CPU.
#[derive(Debug)]
pub struct CpuProgram<F> {
    function: F,
    brief: closure::Brief,
    #[cfg(feature = "dyn_cpu_backend")]
    engine: function::Engine,
}

impl<F> CpuProgram<F> {
    fn new(function: F) -> Self {
        CpuProgram {
            function,
            brief: closure::Brief::default(),
            #[cfg(feature = "dyn_cpu_backend")]
            engine: function::Engine::default(),
        }
    }
}
