//! Finds a kernel's loaded code: in its program, in the process, on disk, or by compiling it.

use std::sync::Arc;

use pointfuse_dyn::ir;

use super::Module;
use super::gpu::Shared;
use super::task::GpuKernel as Variant;
use crate::gpu::layout::Word;
use crate::{ExecutionMode, GpuLayout, KernelId, Result};

/// A kernel that is ready to launch.
pub(super) struct Loaded {
    pub module: Box<dyn Module>,
    /// What each launch must give it.
    pub words: Vec<Word>,
    pub may_be_brief: bool,
}

/// What a [`Variant`] remembers of it.
pub(super) struct Remembered {
    device: u64,
    layout: GpuLayout,
    mode: ExecutionMode,
    loaded: Arc<Loaded>,
}

impl Shared {
    pub fn load(&self, variant: &Variant, layout: &GpuLayout, mode: ExecutionMode) -> Result<Arc<Loaded>> {
        let fits = |known: &Remembered| known.device == self.id && known.mode == mode && known.layout == *layout;
        let remembered = variant.modules.find_or_make(fits, || {
            let (kernel, compiler) = (&variant.kernel, self.driver.compiler());
            let id = compiler.id(kernel, layout, mode)?;
            let loaded = self.modules.get_or_make(id, || {
                let source = compiler.source(kernel, layout, mode)?;
                let module = self.restore_or_build(id, &source, kernel)?;
                Ok((
                    Loaded { module, words: layout.words(kernel), may_be_brief: layout.may_be_brief(kernel) },
                    source.len(),
                ))
            })?;
            Ok(Remembered { device: self.id, layout: layout.clone(), mode, loaded })
        })?;
        Ok(remembered.loaded.clone())
    }

    fn restore_or_build(&self, id: KernelId, source: &str, kernel: &ir::Kernel) -> Result<Box<dyn Module>> {
        // The source is in the key too, since two builds of one version of this crate may print different code.
        let key = ir::digest(&(id, &self.name, &self.specs.version, source));
        let kept = self.disk.as_ref().and_then(|disk| disk.read(&key));
        if let Some(Ok(module)) = kept.map(|binary| self.driver.restore(&binary, kernel)) {
            return Ok(module);
        }
        let mut module = self.driver.build(source, kernel)?;
        if let Some(disk) = &self.disk
            && let Some(binary) = module.binary()
        {
            // A folder that is full or read-only means only that the next process compiles too.
            let _ = disk.write(&key, &binary);
        }
        Ok(module)
    }
}
