//! The kernel layer: compilers, the tasks that they are given, and the identity of their results.

mod cache;
mod compiler;
mod task;

pub(crate) use cache::Cache;
pub use compiler::{CompiledKernel, Compiler, ExecutionMode};
pub use task::{KernelId, KernelTask, Lower};
