//! A back end as a value.

use std::fmt;
use std::str::FromStr;

use super::{gpu_feature, not_built};
use crate::run::{Device, Held, Pass, Plans, Runner};
use crate::{Backend, DType, Error, Evaluate, Function, Result};
#[cfg(feature = "gpu")]
use {super::auto, crate::Gpu};

/// A back end that is chosen at run time. Every one gives the same bits.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct DeviceBackend(Choice);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Choice {
    #[default]
    Auto,
    Host(Host),
    #[cfg(feature = "gpu")]
    Gpu(Gpu),
}

/// The CPU, telling a run's monitor so.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Host {
    Best,
    Interpreter,
}

impl DeviceBackend {
    /// The names that [`by_name`](Self::by_name) takes.
    pub const NAMES: [&str; crate::BACKEND_NAMES.len()] = crate::BACKEND_NAMES;

    /// Runs each pass wherever it should finish first, counting transfers, compiling and starting a driver.
    ///
    /// Nothing is opened until a job is long enough to repay it. Work on a `DeviceArray` runs on its
    /// device. If a GPU fails on host arrays, the CPU finishes the job; a [`Monitor`](crate::Monitor) tells.
    pub fn auto_detect() -> DeviceBackend {
        DeviceBackend(Choice::Auto)
    }

    /// The back end with this name. Unless it is `auto`, it never falls back to another.
    ///
    /// For a GPU back end, `device` is a device's number in [`devices`](crate::devices) or a part of its name.
    pub fn by_name(name: &str, device: Option<&str>) -> Result<DeviceBackend> {
        let Some(name) = Self::NAMES.into_iter().find(|&known| known == name) else {
            return Err(Error::Argument(format!("`{name}` is not a back end: use one of {}", Self::NAMES.join(", "))));
        };
        #[cfg(feature = "gpu")]
        if let Some(catalog) = super::catalog(name) {
            return catalog.open(device).map(DeviceBackend::from);
        }
        match (name, device) {
            _ if gpu_feature(name).is_some() => Err(not_built(name)),
            (_, Some(_)) => Err(Error::Argument(format!("a device can be chosen for a GPU back end, not for {name}"))),
            ("auto", _) => Ok(DeviceBackend::auto_detect()),
            _ if !cfg!(feature = "dyn_cpu_backend") => Err(not_built(name)),
            _ => Ok(DeviceBackend(Choice::Host(if name == "cpu" { Host::Best } else { Host::Interpreter }))),
        }
    }

    /// One of [`NAMES`](Self::NAMES).
    pub fn name(&self) -> &'static str {
        match self.0 {
            Choice::Auto => "auto",
            Choice::Host(host) => host.name(),
            #[cfg(feature = "gpu")]
            Choice::Gpu(gpu) => gpu.backend(),
        }
    }

    /// Whether it is a GPU back end, chosen by name.
    pub fn is_gpu(&self) -> bool {
        !matches!(self.0, Choice::Auto | Choice::Host(_))
    }

    /// Opens the GPU that the automatic choice prefers, if there is one, so that it counts on no start-up time.
    ///
    /// It is for a caller that runs a long job in pieces, none of which would repay starting a driver.
    pub fn wake_gpu() {
        #[cfg(feature = "gpu")]
        auto::Fleet::wake(&auto::Installed);
    }

    /// The device, if it is a GPU back end.
    #[cfg(feature = "gpu")]
    pub fn gpu(&self) -> Option<Gpu> {
        if let Choice::Gpu(gpu) = self.0 { Some(gpu) } else { None }
    }
}

impl FromStr for DeviceBackend {
    type Err = Error;

    /// Reads a name with an optional device, such as `cpu` or `cuda:1`.
    fn from_str(text: &str) -> Result<DeviceBackend> {
        let (name, device) = text.split_once(':').map_or((text, None), |(name, device)| (name, Some(device)));
        DeviceBackend::by_name(name, device)
    }
}

impl fmt::Display for DeviceBackend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        #[cfg(feature = "gpu")]
        if let Some(gpu) = self.gpu() {
            return write!(f, "{gpu:?}");
        }
        f.write_str(self.name())
    }
}

impl Host {
    fn name(self) -> &'static str {
        if self == Host::Best { "cpu" } else { "interpreter" }
    }
}

impl Device for Host {
    fn launch(&self, pass: &Pass) -> Result<()> {
        let launched: Result<()> = cfg_select! {
            feature = "dyn_cpu_backend" => match self {
                Host::Best => crate::Cpu.launch(pass),
                Host::Interpreter => crate::Tier::Interpreter.launch(pass),
            },
            _ => Err(not_built(self.name())),
        };
        launched.inspect(|()| pass.control.ran_on(self.name(), None, pass.nest.points()))
    }
}

impl Device for Choice {
    fn launch(&self, pass: &Pass) -> Result<()> {
        match self {
            Choice::Host(host) => host.launch(pass),
            #[cfg(feature = "gpu")]
            Choice::Gpu(gpu) => gpu.launch(pass),
            #[cfg(feature = "gpu")]
            Choice::Auto => auto::launch(pass),
            #[cfg(not(feature = "gpu"))]
            Choice::Auto => Host::Best.launch(pass),
        }
    }

    fn temporary(&self, dtype: DType, shape: &[usize], resident: Option<u64>) -> Result<Held> {
        match resident {
            #[cfg(feature = "gpu")]
            Some(device) => Gpu::with_id(device).temporary(dtype, shape, resident),
            _ => Held::host(dtype, shape),
        }
    }
}

/// A [`Function`], ready to run on a [`DeviceBackend`] or a GPU.
#[derive(Debug)]
pub struct DeviceProgram {
    function: Function,
    plans: Plans,
    backend: DeviceBackend,
}

impl DeviceProgram {
    /// Where it runs.
    pub fn backend(&self) -> DeviceBackend {
        self.backend
    }
}

impl Evaluate for DeviceProgram {
    fn runner(&self) -> Runner<'_> {
        Runner { function: &self.function, plans: &self.plans, device: &self.backend.0 }
    }
}

impl Backend<&Function> for DeviceBackend {
    type Error = Error;
    type Program = DeviceProgram;

    fn create_program(&self, function: &Function) -> Result<DeviceProgram> {
        Ok(DeviceProgram { function: function.clone(), plans: Plans::default(), backend: *self })
    }
}

#[cfg(feature = "gpu")]
impl From<Gpu> for DeviceBackend {
    fn from(gpu: Gpu) -> DeviceBackend {
        DeviceBackend(Choice::Gpu(gpu))
    }
}
