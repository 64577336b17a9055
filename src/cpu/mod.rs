//! The CPU back end: closures that rustc has compiled, and functions on the JIT or the interpreter.
//!
//! A pass of a function goes down this table. Closures join it at `threads`.
//!
//! | Module | Job |
//! |---|---|
//! | `bands` | Runs a chain of passes a few rows at a time |
//! | `device` | Keeps the plan for each layout |
//! | `tiering` | Chooses between interpreting and compiling |
//! | `tables` | Does first, and once, the work that repeats along an axis |
//! | `map`, `reduce` | Cut element-wise work and reductions into parts |
//! | `tally` | Combines a kernel's outputs with tables, for reductions by groups |
//! | `scan` | Takes the series of a scan in groups, and each group through its steps |
//! | `select` | Finds the order statistics that medians and quantiles are made of |
//! | `threads` | Shares the parts among threads |
//! | `walk` | Presents a part as batches of packed arrays |
//!
//! Three ways of calling a function need no pass: `point`, `block` and `once`.

mod closure;
mod threads;
mod walk;

use std::sync::Arc;

pub use closure::{Elements, Inputs};

cfg_if::cfg_if! {
    if #[cfg(feature = "dyn_cpu_backend")] {
        mod bands;
        mod block;
        mod device;
        mod map;
        mod once;
        mod parts;
mod point;
        #[cfg(test)]
        mod random_kernels;
        mod reduce;
        mod refill;
        mod scan;
        mod select;
        mod tables;
        mod tally;
        mod tiering;

        pub(crate) use bands::plan_bands;
        pub(crate) use device::CpuDevice;
        pub use block::Block;
        pub use point::Point;
    }
}

/// The CPU, with the threads of the current rayon pool and the best vector instructions that it has.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cpu;

/// A closure, a [`ComputePoint`](crate::ComputePoint) or a `Function`, ready to run on the CPU. Its clones share what
/// it plans and compiles.
#[derive(Clone, Debug)]
pub struct CpuProgram<F> {
    function: F,
    kept: Kept,
}

/// What a program keeps from one call to the next.
#[derive(Clone, Debug)]
enum Kept {
    Closure(Arc<crate::memo::Memo<closure::Plan>>),
    #[cfg(feature = "dyn_cpu_backend")]
    Function(Arc<crate::Evaluator>, CpuDevice),
}
