//! An open device.

use std::fmt;
use std::sync::Mutex;

use super::disk::Disk;
use super::memory::Spares;
use super::modules::Loaded;
use super::profile::Profile;
use super::slot::Slot;
use super::task::Task as Pass;
use super::{Driver, Specs, lock};
use crate::kernel::Cache;
use crate::{Backend, DeviceBackend, DeviceProgram, Error, Function, Result};

/// A device of any GPU back end, which holds [`DeviceArray`]s and runs functions.
///
/// A device is opened once and stays open until the process ends, so this is a cheap handle.
#[derive(Clone, Copy)]
pub struct Gpu {
    pub(super) shared: &'static Shared,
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

pub(super) struct Shared {
    /// Its position in [`OPEN`].
    pub id: u64,
    pub backend: &'static str,
    pub name: String,
    pub driver: Box<dyn Driver>,
    pub specs: Specs,
    pub modules: Cache<Loaded>,
    pub disk: Option<Disk>,
    pub spares: Spares,
    pub idle: Mutex<Vec<Slot>>,
}

static OPEN: Mutex<Vec<&'static Shared>> = Mutex::new(Vec::new());

/// The most source text, in bytes, whose loaded kernels a device keeps for programs to come.
const MODULE_BUDGET: usize = 32 << 20;

impl Gpu {
    pub(super) fn new(backend: &'static str, name: &str, driver: Box<dyn Driver>, disk: Option<Disk>) -> Gpu {
        let mut open = lock(&OPEN);
        let shared = Box::leak(Box::new(Shared {
            id: open.len() as u64,
            backend,
            name: name.into(),
            specs: driver.specs(),
            driver,
            modules: Cache::new(MODULE_BUDGET),
            disk,
            spares: Spares::default(),
            idle: Mutex::default(),
        }));
        open.push(shared);
        Gpu { shared, loops: LoopSchedule::default() }
    }

    /// The device that a [`Space::Device`](crate::array::Space::Device) names.
    pub(crate) fn with_id(id: u64) -> Gpu {
        Gpu { shared: lock(&OPEN)[id as usize], loops: LoopSchedule::default() }
    }

    /// The name of its back end, such as `cuda`.
    pub fn backend(&self) -> &'static str {
        self.shared.backend
    }

    /// The device's name, as its driver gives it.
    pub fn name(&self) -> &'static str {
        &self.shared.name
    }

    /// The device's memory, in bytes.
    pub fn memory(&self) -> usize {
        self.shared.specs.memory
    }

    /// The same device, running loops in this way.
    #[must_use]
    pub fn with_loops(self, loops: LoopSchedule) -> Gpu {
        Gpu { loops, ..self }
    }

    /// The space of one of its buffers.
    #[allow(dead_code, reason = "only back ends that share memory with other libraries need it")]
    pub(crate) fn space(&self, buffer: usize) -> crate::array::Space {
        crate::array::Space::Device { device: self.shared.id, buffer }
    }

    /// Whether this pass would find its kernel compiled.
    pub(crate) fn is_compiled(&self, pass: &Pass) -> bool {
        Profile::of(self.shared, pass.variant).is_ok_and(|profile| profile.is_compiled(pass))
    }

    pub(crate) fn specs(&self) -> &Specs {
        &self.shared.specs
    }

    #[allow(dead_code, reason = "only back ends that share memory with other libraries need it")]
    pub(crate) fn driver<D: Driver>(&self) -> Option<&'static D> {
        (&*self.shared.driver as &dyn std::any::Any).downcast_ref()
    }
}

impl Backend<&Function> for Gpu {
    type Error = Error;
    type Program = DeviceProgram;

    fn create_program(&self, function: &Function) -> Result<DeviceProgram> {
        DeviceBackend::from(*self).create_program(function)
    }
}

/// Makes a back end of a tuple struct around a [`Gpu`].
#[allow(unused_macros, reason = "the feature `gpu` builds without a back end too")]
macro_rules! wraps_gpu {
    ($wrapper:ty) => {
        impl std::ops::Deref for $wrapper {
            type Target = $crate::Gpu;

            fn deref(&self) -> &$crate::Gpu {
                &self.0
            }
        }

        impl From<$wrapper> for $crate::DeviceBackend {
            fn from(wrapper: $wrapper) -> Self {
                wrapper.0.into()
            }
        }

        impl $crate::Backend<&$crate::Function> for $wrapper {
            type Error = $crate::Error;
            type Program = $crate::DeviceProgram;

            fn create_program(&self, function: &$crate::Function) -> $crate::Result<Self::Program> {
                self.0.create_program(function)
            }
        }
    };
}

pub(crate) use wraps_gpu;

impl PartialEq for Gpu {
    /// Whether both are the same device.
    fn eq(&self, other: &Gpu) -> bool {
        self.shared.id == other.shared.id
    }
}

impl fmt::Debug for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.backend(), self.name())
    }
}
