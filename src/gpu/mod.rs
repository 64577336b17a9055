//! The GPU back ends.
//!
//! `code` turns a kernel into statements with their addressing and schedule, and `run` runs passes through the few
//! calls of a driver. A back end is a folder with a printer for the first and a driver for the second.

pub(crate) mod code;
pub(crate) mod cuda;
pub(crate) mod opencl;
#[cfg(feature = "gpu")]
#[cfg_attr(not(any(feature = "cuda_backend", feature = "opencl_backend")), allow(dead_code, unused_imports))]
pub(crate) mod run;

pub use code::layout::GpuLayout;

/// The name and the feature of each back end, built in or not. The preferred one comes first.
pub(crate) const BACKENDS: [(&str, &str); 2] = [("cuda", "cuda_backend"), ("opencl", "opencl_backend")];

/// The devices of those that are built in.
#[cfg(feature = "gpu")]
pub(crate) static CATALOGS: &[&run::Catalog] = &[
    #[cfg(feature = "cuda_backend")]
    &cuda::DEVICES,
    #[cfg(feature = "opencl_backend")]
    &opencl::DEVICES,
];
