//! The CUDA back end: a printer of PTX, and the calls into NVIDIA's driver.

#[cfg(feature = "cuda_backend")]
mod api;
#[cfg(feature = "cuda_backend")]
mod backend;
#[cfg(feature = "cuda_backend")]
mod driver;
#[cfg(feature = "cuda_backend")]
mod module;
mod ptx;
mod quotients;
#[cfg(feature = "cuda_backend")]
mod stream;

#[cfg(feature = "cuda_backend")]
pub use backend::Cuda;
#[cfg(feature = "cuda_backend")]
pub(crate) use backend::DEVICES;
pub use ptx::PtxCompiler;
