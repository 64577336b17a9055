//! An open device.

use std::fmt;
use std::sync::{Mutex, OnceLock};

use super::catalog::forked;
use super::disk::Disk;
use super::kernel::Loaded;
use super::memory::Spares;
use super::queue::Queue;
use super::{Driver, GpuKernel, Specs};
use crate::array::Space;
use crate::kernel::Cache;
use crate::lock::lock;
use crate::run::PassLayout;
use crate::{DType, Error, Result, fork};

/// A device of any GPU back end, which holds [`DeviceArray`](crate::DeviceArray)s and runs functions.
///
/// A device is opened once and stays open until the process ends, so this is a cheap handle.
#[derive(Clone, Copy)]
pub struct Gpu {
    pub(super) state: &'static GpuState,
    pub(super) loops: LoopSchedule,
}

/// How a GPU shares out points whose loops take different numbers of steps. The results are the same.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LoopSchedule {
    /// Whichever of the others is faster, as timed now and then on the job's own points.
    #[default]
    Measured,
    /// One point to a thread.
    Fixed,
    /// Resident threads, each of which draws another point when its loop ends.
    Persistent,
}

/// All that belongs to an open device.
pub(super) struct GpuState {
    /// Its position in [`OPEN`].
    id: u64,
    /// The process that opened it.
    process: u32,
    pub backend: &'static str,
    pub name: String,
    pub driver: Box<dyn Driver>,
    pub specs: Specs,
    pub modules: Cache<Loaded>,
    pub disk: Option<Disk>,
    pub spares: Mutex<Spares>,
    pub idle: Mutex<Vec<Queue>>,
    /// The kernel that copies elements of each type.
    pub copies: [OnceLock<GpuKernel>; DType::ALL.len()],
}

static OPEN: Mutex<Vec<&'static GpuState>> = Mutex::new(Vec::new());

/// The most source text, in bytes, whose loaded kernels a device keeps for programs to come.
const MODULE_BUDGET: usize = 32 << 20;

impl Gpu {
    pub(super) fn new(backend: &'static str, name: &str, driver: Box<dyn Driver>, disk: Option<Disk>) -> Gpu {
        let (name, specs, modules, process) =
            (name.into(), driver.specs(), Cache::new(MODULE_BUDGET), std::process::id());
        let (spares, idle, copies) = Default::default();
        fork::postpone(|| {
            let mut open = lock(&OPEN);
            let state = GpuState {
                id: open.len() as u64,
                process,
                backend,
                name,
                driver,
                specs,
                modules,
                disk,
                spares,
                idle,
                copies,
            };
            let state = &*Box::leak(Box::new(state));
            open.push(state);
            Gpu { state, loops: LoopSchedule::default() }
        })
    }

    /// The device that a [`Space::Device`] names.
    pub(crate) fn with_id(id: u64) -> Gpu {
        Gpu { state: fork::postpone(|| lock(&OPEN)[id as usize]), loops: LoopSchedule::default() }
    }

    /// The name of its back end, such as `cuda`.
    pub fn backend(&self) -> &'static str {
        self.state.backend
    }

    /// The device's name, as its driver gives it.
    pub fn name(&self) -> &'static str {
        &self.state.name
    }

    /// The device's memory, in bytes.
    pub fn memory(&self) -> usize {
        self.state.specs.memory
    }

    /// The same device, running loops in this way.
    #[must_use]
    pub fn with_loops(self, loops: LoopSchedule) -> Gpu {
        Gpu { loops, ..self }
    }

    /// The space of one of its buffers.
    pub(crate) fn space(&self, buffer: usize) -> Space {
        Space::Device { device: self.state.id, buffer }
    }

    pub(crate) fn specs(&self) -> &'static Specs {
        &self.state.specs
    }

    /// Its driver, which must be a `D`.
    #[cfg(feature = "cuda_backend")]
    pub(crate) fn driver<D: Driver>(&self) -> Result<&'static D> {
        self.state.check_process()?;
        Ok((&*self.state.driver as &dyn std::any::Any).downcast_ref().expect("a back end knows its driver"))
    }

    /// Refuses a pass if it cannot run here.
    pub(super) fn check(&self, layout: &PassLayout) -> Result<()> {
        self.state.check_process()?;
        if let Some(home) = layout.spaces().filter_map(Space::device).find(|&device| device != self.state.id) {
            let home = Gpu::with_id(home);
            return Err(Error::Argument(format!(
                "an array is on another device, {home:?}, but the job runs on {self:?}"
            )));
        }
        match layout.nest.operands.iter().any(|operand| operand.swapped && operand.space.device().is_some()) {
            true => Err(Error::Argument("an array on a device cannot be byte-swapped".into())),
            false => Ok(()),
        }
    }
}

impl GpuState {
    /// Refuses a forked child. Every way to the driver, and to the locks here, starts with this.
    pub fn check_process(&self) -> Result<()> {
        if self.process == std::process::id() { Ok(()) } else { Err(forked(self.backend)) }
    }
}

impl PartialEq for Gpu {
    /// Whether both are the same device.
    fn eq(&self, other: &Gpu) -> bool {
        self.state.id == other.state.id
    }
}

impl fmt::Debug for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.backend(), self.name())
    }
}
