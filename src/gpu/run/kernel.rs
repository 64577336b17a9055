//! What a GPU keeps for a kernel, and where it finds the code: there, in the process, on disk, or by compiling it.

use std::sync::{Arc, OnceLock};

use pointfuse_dyn::ir;

use super::gpu::GpuState;
use super::profile::Profile;
use super::{Gpu, Image, Module};
use crate::gpu::GpuLayout;
use crate::gpu::code::layout::Word;
use crate::memo::{Found, Memo};
use crate::run::{Device, DeviceKernel, Launch, Pass, PassLayout};
use crate::{ExecutionMode, KernelId, Result, fork};

/// One kernel on one device.
pub(crate) struct GpuKernel {
    pub gpu: Gpu,
    pub(super) ir: Arc<ir::Kernel>,
    pub(super) profile: Profile,
    /// If it is [made of a chain](super::chain), and so must be given whole rows: the operations that it repeats for
    /// each point of a row.
    pub(super) chained_operations: Option<usize>,
    forms: Memo<Form>,
    identity: OnceLock<Box<GpuKernel>>,
}

/// The kernel's code for one layout.
pub(super) struct Form {
    layout: GpuLayout,
    mode: ExecutionMode,
    pub loaded: Arc<Loaded>,
}

/// Code that is ready to launch.
pub(super) struct Loaded {
    pub module: Box<dyn Module>,
    /// What each launch must give it.
    pub words: Vec<Word>,
    pub may_signal: bool,
}

impl GpuKernel {
    pub fn new(gpu: Gpu, ir: Arc<ir::Kernel>) -> GpuKernel {
        let profile = Profile::new(gpu.specs(), &ir);
        GpuKernel { gpu, ir, profile, chained_operations: None, forms: Memo::default(), identity: OnceLock::new() }
    }

    /// Whether a pass of this layout would find its code compiled.
    pub fn is_compiled(&self, layout: &PassLayout) -> bool {
        self.profile.has_run(&layout.nest)
    }

    /// The kernel whose inputs and outputs are this one's outputs. It folds a reduction's partial results.
    pub(super) fn identity(&self) -> &GpuKernel {
        fork::once::<Box<_>>(&self.identity, || {
            Box::new(GpuKernel::new(self.gpu, Arc::new(ir::Kernel::identity(self.ir.outputs()))))
        })
    }

    pub(super) fn form(&self, layout: &GpuLayout, mode: ExecutionMode) -> Result<Found<'_, Form>> {
        let make = || {
            let (gpu, kernel) = (self.gpu.state, &self.ir);
            let id = gpu.driver.compiler().id(kernel, layout, mode)?;
            let loaded = gpu.modules.get_or_make(id, || {
                let source = gpu.driver.compiler().source(kernel, layout, mode)?;
                let module = restore_or_build(gpu, id, &source, kernel)?;
                Ok((
                    Loaded { module, words: layout.words(kernel), may_signal: layout.may_signal(kernel) },
                    source.len(),
                ))
            })?;
            Ok(Form { layout: layout.clone(), mode, loaded })
        };
        self.forms.find_or_make(|form| form.mode == mode && form.layout == *layout, make)
    }
}

fn restore_or_build(gpu: &GpuState, id: KernelId, source: &str, kernel: &ir::Kernel) -> Result<Box<dyn Module>> {
    // The source is in the key too, since two builds of one version of this crate may print different code.
    let key = ir::digest(&(id, &gpu.name, &gpu.specs.version, source));
    let kept = gpu.disk.as_ref().and_then(|disk| disk.read(&key));
    if let Some(Ok(module)) = kept.map(|binary| gpu.driver.load(Image::Binary(&binary), kernel)) {
        return Ok(module);
    }
    let mut module = gpu.driver.load(Image::Source(source), kernel)?;
    if let Some(disk) = &gpu.disk
        && let Some(binary) = module.binary()
    {
        // A folder that is full or read-only means only that the next process compiles too.
        let _ = disk.write(&key, &binary);
    }
    Ok(module)
}

impl Device for Gpu {
    fn load(&self, kernel: &Arc<ir::Kernel>) -> Result<Arc<dyn DeviceKernel>> {
        Ok(Arc::new(GpuKernel::new(*self, kernel.clone())))
    }
}

impl DeviceKernel for GpuKernel {
    fn plan(self: Arc<Self>, _: &Arc<PassLayout>) -> Result<Launch> {
        // The code depends on the alignment of addresses and on how earlier passes went, so each launch is planned afresh.
        Ok(Box::new(move |pass: &Pass| {
            self.run(pass, 0..pass.layout().points(), false).map_err(|failure| failure.error)
        }))
    }
}
