//! The OpenCL back end: a printer of OpenCL C, and the calls into the system's loader.

#[cfg(feature = "opencl_backend")]
mod api;
#[cfg(feature = "opencl_backend")]
mod backend;
#[cfg(feature = "opencl_backend")]
mod driver;
#[cfg(feature = "opencl_backend")]
mod queue;
mod source;

#[cfg(feature = "opencl_backend")]
pub(crate) use backend::DEVICES;
#[cfg(feature = "opencl_backend")]
pub use backend::OpenCl;
pub use source::OpenClCompiler;
