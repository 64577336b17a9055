//! The CUDA back end: a printer of PTX, and the calls into NVIDIA's driver.

#[cfg(feature = "cuda_backend")]
pub(crate) mod backend;
#[cfg(feature = "cuda_backend")]
mod driver;
mod ptx;

#[cfg(feature = "cuda_backend")]
pub use backend::Cuda;
pub use ptx::PtxCompiler;
