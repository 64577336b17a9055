//! The CPU back end: closures compiled by rustc, and functions on the JIT or the interpreter.

mod brief;
mod closure;
mod copy;
mod isa;
mod parallel;
mod render;
mod scratch;
mod tuple;
mod walk;

cfg_select! {
    feature = "dyn_cpu_backend" => {
        mod body;
        mod device;
        mod fold;
        mod hoist;
        mod interpreter;
        mod map;
        mod point;
        #[cfg(test)]
        mod random_kernels;
        mod rare;
        mod refill;
        mod tile;
        mod tree;
        #[cfg(target_arch = "x86_64")]
        mod x86;

        pub use body::CpuOptions;
        pub use interpreter::{Tape, TapeCompiler};
        pub use point::Point;
        #[cfg(target_arch = "x86_64")]
        pub use x86::{MachineCode, X86Compiler};
    }
    _ => {}
}

pub use isa::Tier;
pub use tuple::{Elements, Inputs};

/// The CPU, with the threads of the current rayon pool and the best vector instructions that it has.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cpu;

/// A closure, a [`ComputePoint`](crate::ComputePoint) or a `Function`, ready to run on the CPU.
#[derive(Debug)]
pub struct CpuProgram<F> {
    function: F,
    brief: brief::Brief,
    #[cfg(feature = "dyn_cpu_backend")]
    engine: device::Engine,
}

impl<F> CpuProgram<F> {
    fn new(function: F) -> Self {
        CpuProgram {
            function,
            brief: brief::Brief::default(),
            #[cfg(feature = "dyn_cpu_backend")]
            engine: device::Engine::default(),
        }
    }
}
