//! Back ends that are chosen at run time: by name, or for each pass by its estimated cost.

#[cfg(feature = "gpu")]
pub(crate) mod auto;
mod backend;
mod listing;

pub use backend::{DeviceBackend, DeviceProgram};
pub use listing::{DeviceInfo, devices};

use crate::Error;

/// Registers the GPU back ends, the preferred one first: the name of each one's module, and its feature.
///
/// The module's public items are exported. With the feature on, it has a `Catalog` named `DEVICES`.
macro_rules! register {
    ($($name:ident: $feature:literal,)*) => {
        pub use {$($name::*),*};

        /// The name and the feature of each GPU back end, built in or not.
        const GPU_BACKENDS: &[(&str, &str)] = &[$((stringify!($name), $feature)),*];
        const BACKEND_NAMES: [&str; 3 + GPU_BACKENDS.len()] = ["auto", "cpu", "interpreter", $(stringify!($name)),*];
        /// Those that are built in.
        #[cfg(feature = "gpu")]
        static CATALOGS: &[&gpu::run::Catalog] = &[$(#[cfg(feature = $feature)] &$name::DEVICES),*];
    };
}

pub(crate) use register;

#[cfg(feature = "gpu")]
fn catalog(backend: &str) -> Option<&'static crate::gpu::run::Catalog> {
    crate::CATALOGS.iter().copied().find(|catalog| catalog.backend == backend)
}

/// The feature that builds in the GPU back end of this name, if there is one.
fn gpu_feature(backend: &str) -> Option<&'static str> {
    crate::GPU_BACKENDS.iter().find(|&&(name, _)| name == backend).map(|&(_, feature)| feature)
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
