//! Back ends that are chosen at run time: by name, or for each pass by its estimated cost.

#[cfg(feature = "gpu")]
pub(crate) mod auto;
mod backend;
mod listing;
#[cfg(feature = "gpu")]
mod named;

pub use backend::{DeviceBackend, DeviceProgram};
pub use listing::{DeviceInfo, devices};

use crate::Error;

#[cfg(feature = "gpu")]
fn catalog(backend: &str) -> Option<&'static crate::gpu::run::Catalog> {
    crate::gpu::CATALOGS.iter().copied().find(|catalog| catalog.backend == backend)
}

/// The feature that builds in the GPU back end of this name, if there is one.
fn gpu_feature(backend: &str) -> Option<&'static str> {
    crate::gpu::BACKENDS.iter().find(|&&(name, _)| name == backend).map(|&(_, feature)| feature)
}

/// The error for a back end whose feature is off.
fn not_built(backend: &'static str) -> Error {
    let feature = gpu_feature(backend).unwrap_or("dyn_cpu_backend");
    let reason = format!(
        "it was not built in; add `--features {feature}` to `cargo install --path cli`, to `maturin build` or to \
         `cargo add pointfuse`"
    );
    Error::Unavailable { backend, reason }
}
