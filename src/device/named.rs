//! A GPU that was chosen by name.

use std::sync::Arc;

use pointfuse_dyn::ir;

use super::backend::Host;
use crate::run::{Device, DeviceKernel, Launch, PassLayout};
use crate::{Gpu, Result};

/// Tables are not worth sending if they have more bytes than this,
const LARGE_TABLES: usize = 1 << 20;
/// and more than this for each point that looks in them.
const BYTES_FOR_A_POINT: usize = 256;

/// It runs every pass, except one that reads a few elements of large host tables, as the rim of a `shift` does.
pub(super) struct Named(pub Gpu);

struct NamedKernel {
    kernel: Arc<ir::Kernel>,
    on_gpu: Arc<dyn DeviceKernel>,
}

impl Device for Named {
    fn load(&self, kernel: &Arc<ir::Kernel>) -> Result<Arc<dyn DeviceKernel>> {
        Ok(Arc::new(NamedKernel { kernel: kernel.clone(), on_gpu: self.0.load(kernel)? }))
    }
}

impl DeviceKernel for NamedKernel {
    fn plan(self: Arc<Self>, layout: &Arc<PassLayout>) -> Result<Launch> {
        let is_sparse = layout.table_bytes() > LARGE_TABLES.max(layout.points().saturating_mul(BYTES_FOR_A_POINT));
        let is_on_host = layout.spaces().all(|space| space.device().is_none());
        if cfg!(feature = "dyn_cpu_backend") && is_sparse && is_on_host && !self.kernel.has_loop() {
            return Host::Best.load(&self.kernel)?.plan(layout);
        }
        self.on_gpu.clone().plan(layout)
    }
}
