//! What OpenCL and CUDA share: the code of a kernel before it is printed, and all that runs it.

pub(crate) mod code;
mod layout;
#[cfg(any(feature = "opencl_backend", feature = "cuda_backend"))]
pub(crate) mod run;

pub use layout::GpuLayout;
#[cfg(any(feature = "opencl_backend", feature = "cuda_backend"))]
pub use run::{DeviceArray, Gpu, LoopSchedule};
