//! Back ends that are chosen at run time: by name, or for each pass by its estimated cost.

#[cfg(any(feature = "opencl_backend", feature = "cuda_backend"))]
pub(crate) mod auto;
mod backend;
mod listing;

pub use backend::{DeviceBackend, DeviceProgram};
pub use listing::{DeviceInfo, devices};

use crate::Error;
#[cfg(any(feature = "opencl_backend", feature = "cuda_backend"))]
use crate::gpu::run::Catalog;

/// The GPU back ends that are built in, the preferred one first.
#[cfg(any(feature = "opencl_backend", feature = "cuda_backend"))]
pub(crate) static CATALOGS: &[&Catalog] = &[
    #[cfg(feature = "cuda_backend")]
    &crate::cuda::backend::DEVICES,
    #[cfg(feature = "opencl_backend")]
    &crate::opencl::backend::DEVICES,
];

#[cfg(any(feature = "opencl_backend", feature = "cuda_backend"))]
fn catalog(backend: &str) -> Option<&'static Catalog> {
    CATALOGS.iter().copied().find(|catalog| catalog.backend == backend)
}

/// The error for a back end whose feature is off.
fn not_built(backend: &'static str) -> Error {
    let feature = if matches!(backend, "opencl" | "cuda") { backend } else { "dyn_cpu" };
    let reason = format!(
        "it was not built in; add `--features {feature}_backend` to `cargo install --path cli`, to `maturin build` \
         or to `cargo add pointfuse`"
    );
    Error::Unavailable { backend, reason }
}
