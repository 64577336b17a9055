//! What a back end implements: running one kernel over one loop nest.

use std::any::Any;

use pointfuse_dyn::plan::{Fold, Reduction};

use super::Variant;
use crate::array::Strided;
use crate::array::nest::{Nest, Operand};
use crate::monitor::Control;
use crate::{Array, DType, Error, Result};

/// One kernel to run at every point of a nest. Every element of every operand is valid while it lives.
///
/// An input shares memory with an output only if the two have the same element at every point, and the
/// kernel loads everything before it stores anything.
pub(crate) struct Pass<'a> {
    pub variant: &'a Variant,
    /// The kernel's parameters.
    pub params: &'a [u64],
    /// The kernel's inputs, then its outputs.
    pub nest: Nest,
    /// For a reduction, the operation of each output; otherwise empty.
    pub folds: &'a [Fold],
    /// The same as reductions, each of which takes as many outputs as it has fields.
    pub reductions: &'a [&'static Reduction],
    /// How many of the last axes are reduced, in row-major order. Outputs have no stride along them.
    /// A reduction has at least one reduced axis and one other.
    pub reduced_axes: usize,
    /// Whether an output overwrites an input, so that no point may be computed twice.
    pub in_place: bool,
    pub control: Control<'a>,
    /// Where the CPU notes the number of a fault.
    pub flag: &'a std::sync::atomic::AtomicU32,
    /// The error for each number that the kernel may raise.
    pub raised: &'a (dyn Fn(u32) -> Error + Sync),
}

impl Pass<'_> {
    pub fn inputs(&self) -> &[Operand] {
        &self.nest.operands[..self.variant.kernel.inputs().len()]
    }

    pub fn outputs(&self) -> &[Operand] {
        &self.nest.operands[self.variant.kernel.inputs().len()..]
    }
}

/// An array and what keeps it alive.
pub(crate) struct Held {
    pub array: Strided,
    pub _owner: Box<dyn Any>,
}

impl Held {
    /// A row-major array in host memory, for a pass to write.
    pub fn host(dtype: DType, shape: &[usize]) -> Result<Held> {
        let mut owner = Box::new(Array::unwritten(dtype, shape)?);
        Ok(Held { array: owner.view_mut().0, _owner: owner })
    }
}

/// Something that runs passes.
pub(crate) trait Device: Sync {
    /// Runs the pass to its end, reporting each point to its `control`.
    fn launch(&self, pass: &Pass) -> Result<()>;

    /// A row-major array for passes to write and then read. `resident` is the device whose memory
    /// the job's arguments are in, if any.
    fn temporary(&self, dtype: DType, shape: &[usize], _resident: Option<u64>) -> Result<Held> {
        Held::host(dtype, shape)
    }
}
