//! One kernel on its way through one compiler.

use std::fmt;
use std::hash::Hash;
use std::marker::PhantomData;
use std::sync::Arc;

use pointfuse_dyn::ir;

use super::{CompiledKernel, Compiler, ExecutionMode};
use crate::Result;

/// Identifies compiled code: a hash of the kernel, its types, the options, the target and the version
/// of the generator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct KernelId([u8; 32]);

impl fmt::Display for KernelId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        blake3::Hash::from(self.0).fmt(f)
    }
}

/// Something that is one kernel of the IR.
pub trait Lower {
    /// A name for people.
    fn name(&self) -> &str;

    /// The kernel.
    fn lower(&self) -> Result<Arc<ir::Kernel>>;
}

impl Lower for Arc<ir::Kernel> {
    fn name(&self) -> &str {
        "pass"
    }

    fn lower(&self) -> Result<Arc<ir::Kernel>> {
        Ok(self.clone())
    }
}

/// The kernel `K`, to be compiled by a `C`.
#[derive(Debug)]
pub struct KernelTask<C, K> {
    kernel: K,
    compiler: PhantomData<fn(C)>,
}

impl<C: Compiler, K: Lower> KernelTask<C, K> {
    /// The task of compiling `kernel`.
    pub fn new(kernel: K) -> Self {
        KernelTask { kernel, compiler: PhantomData }
    }

    /// The kernel's name.
    pub fn name(&self) -> &str {
        self.kernel.name()
    }

    /// The key under which caches keep the result of [`compile`](Self::compile) with the same arguments.
    pub fn id(&self, compiler: &C, options: &C::Options, mode: ExecutionMode) -> Result<KernelId> {
        let kernel = self.kernel.lower()?;
        let generator = (env!("CARGO_PKG_VERSION"), compiler.name(), compiler.target());
        Ok(KernelId(ir::digest(&(generator, kernel.digest(), options, mode))))
    }

    /// Compiles the kernel. No device is needed.
    pub fn compile(&self, compiler: &C, options: &C::Options, mode: ExecutionMode) -> Result<CompiledKernel<C>> {
        let code = compiler.lower(&*self.kernel.lower()?, options, mode)?;
        Ok(CompiledKernel { name: self.name().into(), code })
    }
}
