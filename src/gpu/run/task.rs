//! A GPU as a [`Device`]: what it keeps for a kernel, and a pass in the form that it cuts into launches.

use std::sync::{Arc, OnceLock};

use pointfuse_dyn::ir;
use pointfuse_dyn::plan::Reduction;

use super::modules::Remembered;
use super::profile::Profile;
use super::{Cost, DeviceArray, Gpu};
use crate::array::nest::{Nest, Operand};
use crate::memo::Memo;
use crate::monitor::Control;
use crate::run::{Device, DeviceKernel, Faults, Launch, Pass, PassLayout, Resident};
use crate::{DType, Result, fork};

/// What GPUs keep for a kernel.
pub(crate) struct GpuKernel {
    pub kernel: Arc<ir::Kernel>,
    cost: OnceLock<Cost>,
    /// One for each device.
    pub(super) profiles: Memo<Profile>,
    /// One for each device and layout.
    pub(super) modules: Memo<Remembered>,
    identity: OnceLock<Box<GpuKernel>>,
}

impl GpuKernel {
    pub fn new(kernel: Arc<ir::Kernel>) -> GpuKernel {
        let (cost, profiles, modules, identity) = Default::default();
        GpuKernel { kernel, cost, profiles, modules, identity }
    }

    /// The kernel whose outputs are its inputs.
    pub fn identity(dtypes: &[DType]) -> GpuKernel {
        GpuKernel::new(Arc::new(ir::Kernel::identity(dtypes)))
    }

    /// The kernel that reads this one's partial results, for the next launch of a reduction.
    pub(super) fn for_partial_results(&self) -> &GpuKernel {
        fork::once::<Box<_>>(&self.identity, || Box::new(GpuKernel::identity(self.kernel.outputs())))
    }

    pub fn cost(&self) -> Cost {
        *fork::once(&self.cost, || Cost::count(&self.kernel))
    }
}

/// A pass whose operands have their addresses. Every element of every operand is valid while it lives.
pub(crate) struct Task<'a> {
    pub variant: &'a GpuKernel,
    pub params: &'a [u64],
    /// These four are as in a [`PassLayout`].
    pub nest: Nest,
    pub reductions: &'a [&'static Reduction],
    pub reduced_axes: usize,
    pub in_place: bool,
    pub control: Control<'a>,
    pub raised: &'a Faults<'a>,
}

impl<'a> Task<'a> {
    pub fn new(kernel: &'a GpuKernel, pass: &Pass<'a>) -> Task<'a> {
        let PassLayout { ref nest, ref reductions, reduced_axes, in_place, .. } = *pass.layout();
        let (params, nest, control, raised) =
            (pass.params(), nest.placed(pass.starts()), pass.control(), pass.faults());
        Task { variant: kernel, params, nest, reductions, reduced_axes, in_place, control, raised }
    }

    pub fn inputs(&self) -> &[Operand] {
        &self.nest.operands[..self.variant.kernel.inputs().len()]
    }

    pub fn outputs(&self) -> &[Operand] {
        &self.nest.operands[self.variant.kernel.inputs().len()..]
    }
}

impl Gpu {
    /// Runs all of a task.
    pub(crate) fn launch(&self, task: &Task) -> Result<()> {
        self.run_points(task, 0..task.nest.points(), false).map_err(|failure| failure.error)
    }
}

/// A kernel on one GPU.
struct OnGpu(Gpu, GpuKernel);

impl Device for Gpu {
    fn load(&self, kernel: &Arc<ir::Kernel>) -> Result<Arc<dyn DeviceKernel>> {
        Ok(Arc::new(OnGpu(*self, GpuKernel::new(kernel.clone()))))
    }
}

impl DeviceKernel for OnGpu {
    fn plan(self: Arc<Self>, _: &Arc<PassLayout>) -> Result<Launch> {
        Ok(Box::new(move |pass| self.0.launch(&Task::new(&self.1, pass))))
    }
}

/// A row-major array on the device with this number, for passes to write and then read.
pub(crate) fn allocate_resident(device: u64, dtype: DType, shape: &[usize]) -> Result<Resident> {
    let mut array = DeviceArray::unwritten(Gpu::with_id(device), dtype, shape)?;
    Ok(Resident { start: array.view_mut().0.start(), _owner: Box::new(array) })
}
