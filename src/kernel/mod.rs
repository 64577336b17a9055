//! The kernel layer: compilers, the tasks that they are given, and the identity of their results.

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64", feature = "gpu"))]
mod cache;
mod compiler;
mod dispatch;
mod hello;
mod task;
mod vector_add;

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64", feature = "gpu"))]
pub(crate) use cache::Cache;
pub use compiler::{CompiledKernel, Compiler, ExecutionMode};
pub use dispatch::{Kernel, KernelDispatch};
pub use hello::HelloBackend;
pub use task::{KernelId, KernelTask, Lower};
pub use vector_add::{VectorAdd, VectorAddInput};
