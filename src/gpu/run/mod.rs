//! Runs passes on any GPU, through the few calls of a [`Driver`].

mod array;
mod catalog;
mod disk;
mod driver;
mod flight;
mod gpu;
mod memory;
mod modules;
mod pieces;
mod planner;
mod profile;
mod slot;
mod staging;
mod stream;
mod task;
#[cfg(all(test, feature = "dyn_cpu_backend"))]
mod tests;
mod tree;

pub use array::DeviceArray;
pub(crate) use catalog::{Catalog, Entry};
pub(crate) use driver::{Address, Driver, Emit, Grid, Module, Queue, Specs};
pub(crate) use gpu::wraps_gpu;
pub use gpu::{Gpu, LoopSchedule};
pub(crate) use profile::Cost;
pub(crate) use task::{GpuKernel, Task, allocate_resident};

/// Locks state that no panic can leave half changed.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
