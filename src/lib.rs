#![cfg_attr(feature = "dyn_cpu_backend", doc = include_str!("tour.md"))]
#![cfg_attr(not(feature = "dyn_cpu_backend"), doc = "Fuses a formula into one pass over arrays.")]
// Smaller builds use only parts of the shared modules. The default one has no dead code.
#![cfg_attr(not(feature = "dyn_cpu_backend"), allow(dead_code, unused_imports))]

mod array;
#[cfg(feature = "dyn_cpu_backend")]
mod batch;
#[cfg(feature = "cpu_backend")]
mod cpu;
#[cfg(feature = "function")]
mod device;
mod error;
#[cfg(any(feature = "dyn_cpu_backend", feature = "gpu"))]
pub mod fit;
mod float_mode;
pub mod fork;
#[cfg(feature = "function")]
mod gpu;
#[cfg(any(feature = "cpu_backend", feature = "gpu"))]
mod helpers;
#[cfg(feature = "dyn_cpu_backend")]
mod interpreter;
mod isa;
#[cfg(feature = "dyn_cpu_backend")]
mod jit;
#[cfg(feature = "function")]
mod kernel;
mod lock;
mod memo;
mod monitor;
#[doc(hidden)]
pub mod pool;
mod program;
mod render;
mod run;

pub use array::{Array, Element, Range, Slab, View, ViewMut};
#[cfg(feature = "function")]
#[doc(no_inline)]
pub use compilers::{GpuLayout, OpenClCompiler, PtxCompiler};
#[cfg(feature = "dyn_cpu_backend")]
pub use cpu::{Block, Point};
#[cfg(feature = "cpu_backend")]
pub use cpu::{Cpu, CpuProgram, Elements, Inputs};
#[cfg(feature = "function")]
pub use device::{DeviceBackend, DeviceInfo, DeviceProgram, devices};
pub use error::{Error, Result};
#[cfg(feature = "cuda_backend")]
pub use gpu::cuda::Cuda;
#[cfg(feature = "opencl_backend")]
pub use gpu::opencl::OpenCl;
#[cfg(feature = "gpu")]
pub use gpu::run::{DeviceArray, Gpu, LoopSchedule};
#[cfg(feature = "cpu_backend")]
pub use isa::Tier;
#[cfg(feature = "function")]
pub use kernel::{
    CompiledKernel, Compiler, ExecutionMode, HelloBackend, Kernel, KernelDispatch, KernelId, KernelTask, Lower,
    VectorAdd, VectorAddInput,
};
pub use monitor::{Monitor, Place};
pub use num_complex::{Complex32, Complex64};
#[cfg(feature = "function")]
pub use pointfuse_dyn::{
    ArrayFunction, Axes, Definitions, Expr, FormulaError, FormulaErrorKind, Function, Limits, Marker, Missing, Operand,
    Operation, Outputs, ParseOptions, Step, StepKind, TupleFunction, arrange, ir, plan,
};
pub use pointfuse_dyn::{DType, Number, RealNumber, Scalar, math};
pub use program::{Backend, ComputePoint, Dynamic, Program, Static};
pub use render::{Params, Render};
pub use run::{Arg, Call};
#[cfg(feature = "function")]
pub use run::{ArgRef, OutRef};
#[cfg(feature = "function")]
pub use run::{Evaluate, Evaluator, ExplainedPass, Job, NullableArray, Prepared};

/// What a back end implements. `examples/custom_backend.rs` is a whole one.
#[cfg(feature = "function")]
pub mod backend {
    pub use crate::array::{load_lanes, store_lanes};
    pub use crate::run::{Device, DeviceKernel, Launch, Pass, PassLayout};
}

/// The [`Compiler`]s of the built-in back ends, with their options and the code that they give.
#[cfg(feature = "function")]
pub mod compilers {
    #[cfg(feature = "dyn_cpu_backend")]
    pub use crate::batch::CpuOptions;
    pub use crate::gpu::GpuLayout;
    pub use crate::gpu::cuda::PtxCompiler;
    pub use crate::gpu::opencl::OpenClCompiler;
    #[cfg(feature = "dyn_cpu_backend")]
    pub use crate::interpreter::{Tape, TapeCompiler};
    #[cfg(all(feature = "dyn_cpu_backend", target_arch = "aarch64"))]
    pub use crate::jit::NeonCompiler;
    #[cfg(all(feature = "dyn_cpu_backend", target_arch = "x86_64"))]
    pub use crate::jit::X86Compiler;
    #[cfg(all(feature = "dyn_cpu_backend", any(target_arch = "x86_64", target_arch = "aarch64")))]
    pub use crate::jit::{JitStages, MachineCode};
}

/// The traits whose methods programs are made and run with.
pub mod prelude {
    #[cfg(any(feature = "dyn_cpu_backend", feature = "gpu"))]
    pub use crate::fit::Fit;
    pub use crate::{Backend, ComputePoint, Program, Render};
    #[cfg(feature = "function")]
    pub use crate::{Evaluate, Kernel, KernelDispatch};
}

/// Invokes a macro with the type names and positions of each tuple that can hold arguments.
macro_rules! for_each_arity {
    ($implement:ident) => {
        $crate::for_each_arity!($implement [] A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7, I 8, J 9, K 10, L 11,);
    };
    ($implement:ident [$($done:tt)*]) => {};
    ($implement:ident [$($done:tt)*] $name:ident $index:tt, $($rest:tt)*) => {
        $implement!($($done)* $name $index);
        $crate::for_each_arity!($implement [$($done)* $name $index,] $($rest)*);
    };
}

pub(crate) use for_each_arity;

/// Runs the README's example with the tests.
#[cfg(all(doctest, feature = "dyn_cpu_backend"))]
#[doc = include_str!("../README.md")]
struct Readme;

/// Runs the examples of the page on limits.
#[cfg(all(doctest, feature = "dyn_cpu_backend"))]
#[doc = include_str!("../docs/limits.md")]
struct LimitsPage;

/// Runs the examples of the page on embedding.
#[cfg(all(doctest, feature = "dyn_cpu_backend"))]
#[doc = include_str!("../docs/embedding.md")]
struct EmbeddingPage;

/// Runs the example of the page on fitting.
#[cfg(all(doctest, feature = "dyn_cpu_backend"))]
#[doc = include_str!("../docs/fitting.md")]
struct FittingPage;

/// Runs the program of the guide to embedding.
#[cfg(all(doctest, feature = "dyn_cpu_backend"))]
#[doc = include_str!("../docs/guide/embedding.md")]
struct EmbeddingGuide;
