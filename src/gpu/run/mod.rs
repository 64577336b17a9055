//! Runs passes on any GPU, through the few calls of a [`Driver`].
//!
//! `pipeline` takes a pass and has `pieces` cut it into *pieces*: boxes that are small enough to stage and to finish
//! soon. For each, `launches` takes a `queue`, packs the host's operands into it (`staging`), has `planner` share the
//! points among threads, gets the code from `kernel`, and queues it. `tree` combines the pieces of a reduction.
//! A pass that the host need not wait for goes to the `backlog` instead of the pipeline.

mod array;
mod backlog;
mod catalog;
mod chain;
mod disk;
mod driver;
mod gpu;
mod kernel;
mod launches;
mod memory;
mod owned;
mod pieces;
mod pipeline;
mod planner;
mod profile;
mod queue;
mod staging;
mod tables;
#[cfg(all(test, feature = "dyn_cpu_backend"))]
mod tests;
mod tree;

pub use array::DeviceArray;
pub(crate) use array::allocate_resident;
pub(crate) use catalog::{Catalog, Entry};
pub(crate) use driver::{ALIGNMENT, Address, Command, Driver, Emit, Grid, Image, Module, RawQueue, Specs};
pub use gpu::{Gpu, LoopSchedule};
pub(crate) use kernel::GpuKernel;
pub(crate) use owned::{Owned, Pinned};
