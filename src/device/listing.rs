//! What this machine offers, and what is wrong with the rest.

use super::{DeviceBackend, not_built};
use crate::{HelloBackend, Kernel, Result};

/// One device, or a back end that has none.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// The name of its back end, such as `cpu` or `cuda`.
    pub backend: &'static str,
    /// The number that selects it within a GPU back end.
    pub index: Option<usize>,
    /// Its name; for the CPU, that of its best tier. It is empty for a back end that has no device.
    pub name: String,
    /// Whether it is a processor apart from the host's. The automatic choice considers only those.
    pub is_gpu: bool,
    /// Its own memory in bytes, if it could be opened.
    pub memory: Option<usize>,
    /// The answer of [`HelloBackend`] on it, or why it cannot be used.
    pub hello: Result<String>,
}

/// Lists the CPU and every device of every back end, running [`HelloBackend`] on each. This starts their drivers.
pub fn devices() -> Vec<DeviceInfo> {
    let plain =
        |backend, hello| DeviceInfo { backend, index: None, name: String::new(), is_gpu: false, memory: None, hello };
    let cpu = plain("cpu", DeviceBackend::by_name("cpu", None).and_then(|cpu| HelloBackend::run_on(&cpu, ())));
    #[cfg(feature = "dyn_cpu_backend")]
    let cpu = DeviceInfo { name: crate::Tier::best().map_or("", crate::Tier::name).into(), ..cpu };
    let mut all = vec![cpu];
    for (backend, _) in crate::gpu::BACKENDS {
        #[cfg(feature = "gpu")]
        if let Some(catalog) = super::catalog(backend) {
            let describe = |(index, entry): (usize, &crate::gpu::run::Entry)| {
                let gpu = entry.open();
                let (name, is_gpu, memory) =
                    (entry.name.clone(), entry.is_gpu, gpu.as_ref().ok().map(crate::Gpu::memory));
                let hello = gpu.and_then(|gpu| HelloBackend::run_on(&gpu, ()));
                DeviceInfo { backend, index: Some(index), name, is_gpu, memory, hello }
            };
            match catalog.entries() {
                Ok(entries) => all.extend(entries.iter().enumerate().map(describe)),
                Err(error) => all.push(plain(backend, Err(error))),
            }
            continue;
        }
        all.push(plain(backend, Err(not_built(backend))));
    }
    all
}
