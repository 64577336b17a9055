//! What OpenCL and CUDA share: the code of a kernel before it is printed, and all that runs it.

pub(crate) mod code;
mod layout;
#[cfg(feature = "gpu")]
pub(crate) mod run;

pub use layout::GpuLayout;
#[cfg(feature = "gpu")]
pub use run::{DeviceArray, Gpu, LoopSchedule};
