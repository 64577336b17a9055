//! A back end as a value.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use pointfuse_dyn::ir;

use super::{gpu_feature, not_built};
use crate::gpu::BACKENDS;
use crate::program::takes_function_by_value;
use crate::run::{Chain, ChainLaunch, Device, DeviceKernel, Launch, PassLayout, Target};
use crate::{Backend, Error, Evaluate, Evaluator, Function, Result};
#[cfg(feature = "gpu")]
use {super::auto, super::named::Named, crate::Gpu, crate::gpu::run::allocate_resident};
#[cfg(feature = "dyn_cpu_backend")]
use {crate::Tier, crate::cpu::CpuDevice};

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
    pub const NAMES: [&str; 3 + BACKENDS.len()] = ["auto", "cpu", "interpreter", BACKENDS[0].0, BACKENDS[1].0];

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
    fn target(self) -> Target {
        Target {
            plan_chain: Some(Arc::new(move |chain| self.plan_chain(chain))),
            can_select: true,
            calls_closures: true,
            ..Target::built_in(self)
        }
    }

    pub(super) fn plan_chain(self, chain: &Chain) -> Result<Option<ChainLaunch>> {
        #[cfg(feature = "dyn_cpu_backend")]
        let bands = crate::cpu::plan_bands(chain)?;
        #[cfg(not(feature = "dyn_cpu_backend"))]
        let bands: Option<ChainLaunch> = None;
        let points = chain.links.iter().map(|link| link.layout.points()).sum();
        let recorded = |launch: ChainLaunch| -> ChainLaunch {
            Box::new(move |run| launch(run).inspect(|()| run.control.ran_on(self.name(), None, points)))
        };
        Ok(bands.map(recorded))
    }

    fn name(self) -> &'static str {
        if self == Host::Best { "cpu" } else { "interpreter" }
    }
}

impl Device for Host {
    #[cfg_attr(not(feature = "dyn_cpu_backend"), expect(unused_variables))]
    fn load(&self, kernel: &Arc<ir::Kernel>) -> Result<Arc<dyn DeviceKernel>> {
        #[cfg(feature = "dyn_cpu_backend")]
        let cpu = Some(match self {
            Host::Best => CpuDevice::Best.load(kernel)?,
            Host::Interpreter => CpuDevice::Named(Tier::Interpreter).load(kernel)?,
        });
        #[cfg(not(feature = "dyn_cpu_backend"))]
        let cpu = None;
        Ok(Arc::new(HostKernel { name: self.name(), cpu }))
    }
}

struct HostKernel {
    name: &'static str,
    /// It is missing if the CPU back end is not built in.
    cpu: Option<Arc<dyn DeviceKernel>>,
}

impl HostKernel {
    fn cpu(&self) -> Result<Arc<dyn DeviceKernel>> {
        self.cpu.clone().ok_or_else(|| not_built(self.name))
    }
}

impl DeviceKernel for HostKernel {
    fn plan(self: Arc<Self>, layout: &Arc<PassLayout>) -> Result<Launch> {
        let (name, points, launch) = (self.name, layout.points(), self.cpu()?.plan(layout)?);
        if layout.band.is_some() {
            // Its chain is recorded as a whole.
            return Ok(launch);
        }
        Ok(Box::new(move |pass| launch(pass).inspect(|()| pass.control().ran_on(name, None, points))))
    }

    fn listing(self: Arc<Self>, layout: &Arc<PassLayout>) -> Result<Option<String>> {
        self.cpu()?.listing(layout)
    }
}

impl Choice {
    fn target(self) -> Target {
        match self {
            Choice::Host(host) => host.target(),
            #[cfg(feature = "gpu")]
            Choice::Gpu(gpu) => Target {
                allocate_resident: Some(allocate_resident),
                is_gpu: true,
                plan_chain: Some(Arc::new(move |chain| gpu.plan_chain(chain))),
                ..Target::built_in(Named(gpu))
            },
            #[cfg(feature = "gpu")]
            Choice::Auto => Target {
                allocate_resident: Some(allocate_resident),
                plan_chain: Some(Arc::new(auto::plan_chain)),
                can_select: cfg!(feature = "dyn_cpu_backend"),
                ..Target::built_in(auto::Auto { cpu: Arc::new(Host::Best), fleet: Arc::new(auto::Installed) })
            },
            #[cfg(not(feature = "gpu"))]
            Choice::Auto => Host::Best.target(),
        }
    }
}

/// A [`Function`], ready to run on a [`DeviceBackend`] or a GPU. Its clones share what it compiles.
#[derive(Clone, Debug)]
pub struct DeviceProgram {
    evaluator: Arc<Evaluator>,
    backend: DeviceBackend,
}

impl DeviceProgram {
    /// Where it runs.
    pub fn backend(&self) -> DeviceBackend {
        self.backend
    }
}

impl Evaluate for DeviceProgram {
    fn evaluator(&self) -> &Evaluator {
        &self.evaluator
    }
}

impl Backend<&Function> for DeviceBackend {
    type Error = Error;
    type Program = DeviceProgram;

    fn create_program(&self, function: &Function) -> Result<DeviceProgram> {
        let choice = match (self.0, function.check_portable()) {
            (Choice::Auto, Err(_)) => Choice::Host(Host::Best),
            (_, Err(error)) if self.is_gpu() => return Err(error.into()),
            (choice, _) => choice,
        };
        Ok(DeviceProgram { evaluator: Arc::new(Evaluator::on(function, choice.target())), backend: *self })
    }
}

takes_function_by_value!(DeviceBackend);

/// Makes a back end of each type that is a [`Gpu`] or dereferences to one.
macro_rules! gpu_backends {
    ($($feature:literal: $backend:ident,)*) => {$(
        #[cfg(feature = $feature)]
        impl From<crate::$backend> for DeviceBackend {
            fn from(backend: crate::$backend) -> DeviceBackend {
                let gpu: &Gpu = &backend;
                DeviceBackend(Choice::Gpu(*gpu))
            }
        }

        #[cfg(feature = $feature)]
        impl Backend<&Function> for crate::$backend {
            type Error = Error;
            type Program = DeviceProgram;

            fn create_program(&self, function: &Function) -> Result<DeviceProgram> {
                DeviceBackend::from(*self).create_program(function)
            }
        }

        #[cfg(feature = $feature)]
        takes_function_by_value!(crate::$backend);
    )*};
}

gpu_backends! {
    "gpu": Gpu,
    "cuda_backend": Cuda,
    "opencl_backend": OpenCl,
}
