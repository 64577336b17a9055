//! What turns the IR into code.

use std::fmt;
use std::hash::Hash;

use pointfuse_dyn::ir;

use crate::Result;

/// Whether compiled code guards against running past the last point.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum ExecutionMode {
    /// It compares its position with the number of points.
    #[default]
    Checked,
    /// It relies on being launched on a whole number of its groups of points.
    Unchecked,
}

/// Translates kernels for one target. It needs no device.
pub trait Compiler {
    /// The choices that change the code.
    type Options: Default + Hash;
    /// What it produces; it displays as a listing.
    type Code: fmt::Display;

    /// The compiler's name, such as `x86`.
    fn name(&self) -> &'static str;

    /// What the code runs on, such as `avx512`. It names all of the compiler's state that changes the code.
    fn target(&self) -> &str;

    /// The code for `kernel`.
    fn lower(&self, kernel: &ir::Kernel, options: &Self::Options, mode: ExecutionMode) -> Result<Self::Code>;
}

/// The result of a [`KernelTask`](crate::KernelTask): machine code, OpenCL C or PTX.
pub struct CompiledKernel<C: Compiler> {
    /// The kernel's name, which does not appear in the code.
    pub name: String,
    /// The code.
    pub code: C::Code,
}

impl<C: Compiler> fmt::Display for CompiledKernel<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.code.fmt(f)
    }
}
