//! Sends each pass to where it should finish first.

use std::ops::Range;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use pointfuse_dyn::ir::{self, Cost};

use super::backend::Host;
use crate::array::{Space, zeroed};
use crate::gpu::CATALOGS;
use crate::gpu::run::GpuKernel;
use crate::memo::{Found, Memo};
use crate::run::{Chain, ChainLaunch, Device, DeviceKernel, Launch, Link, Pass, PassLayout};
use crate::{Error, Gpu, Result};

// The estimates, in seconds.

/// Starting a driver and opening a device.
const WAKING: f64 = 0.6;
/// Getting a pass under way and seeing it end.
const LAUNCHING: f64 = 1e-4;
/// Taking a byte between a host array and a GPU.
const TRANSFER: f64 = 1.0 / 12e9;
/// Compiling an operation, and doing one, on a GPU that is not open yet.
const GPU_COMPILING: f64 = 1e-4;
const GPU_OPERATION: f64 = 1.0 / 2e12;
/// Doing an operation, and moving a byte, on one thread of the CPU.
const CPU_OPERATION: f64 = 1.5e-11;
const CPU_BYTE: f64 = 3e-11;

/// More threads than this move bytes no faster.
const THREADS_THAT_FILL_MEMORY: f64 = 4.0;
/// A pass that one thread ends sooner than this is not worth weighing.
const TOO_SHORT: f64 = 10.0 * LAUNCHING;
/// The CPU times a loop on one of so many slices of the points, and on up to a quarter of them if that leaves doubt.
const SLICES: usize = 128;
/// There is no doubt if a GPU would take this many times as long to start as the CPU needs for all the rest.
const HOPELESS: f64 = 16.0;
/// A GPU is never quicker on fewer points than this.
const LEAST_POINTS: usize = 1 << 12;

/// Where GPUs come from.
pub(crate) trait Fleet: Send + Sync {
    /// Whether there may be one, as far as is known without waking any.
    fn may_have_gpu(&self) -> bool;
    fn awake(&self) -> Option<Gpu>;
    fn wake(&self) -> Option<Gpu>;
}

/// The machine's own. An OpenCL device that is the host's processor is not among them: the JIT is faster.
pub(crate) struct Installed;

impl Fleet for Installed {
    fn may_have_gpu(&self) -> bool {
        CATALOGS.iter().any(|catalog| catalog.may_have_gpu())
    }

    fn awake(&self) -> Option<Gpu> {
        CATALOGS.iter().find_map(|catalog| catalog.awake())
    }

    fn wake(&self) -> Option<Gpu> {
        let entries = CATALOGS.iter().filter_map(|catalog| catalog.entries().ok()).flatten();
        entries.filter(|entry| entry.is_gpu).find_map(|entry| entry.open().ok())
    }
}

/// The automatic choice between a CPU and a fleet of GPUs.
pub(crate) struct Auto {
    pub cpu: Arc<dyn Device>,
    pub fleet: Arc<dyn Fleet>,
}

/// A kernel that may run on either.
pub(crate) struct AutoKernel {
    pub cpu: Arc<dyn DeviceKernel>,
    kernel: Arc<ir::Kernel>,
    gpus: Memo<GpuKernel>,
    fleet: Arc<dyn Fleet>,
}

impl Auto {
    pub fn kernel(&self, kernel: &Arc<ir::Kernel>) -> Result<AutoKernel> {
        Ok(AutoKernel {
            cpu: self.cpu.load(kernel)?,
            kernel: kernel.clone(),
            gpus: Memo::default(),
            fleet: self.fleet.clone(),
        })
    }
}

impl Device for Auto {
    fn load(&self, kernel: &Arc<ir::Kernel>) -> Result<Arc<dyn DeviceKernel>> {
        Ok(Arc::new(self.kernel(kernel)?))
    }
}

impl DeviceKernel for AutoKernel {
    fn plan(self: Arc<Self>, layout: &Arc<PassLayout>) -> Result<Launch> {
        let on_gpu = |gpu: Gpu| self.on(gpu)?.into_owned().plan(layout);
        if let Some(device) = layout.spaces().find_map(Space::device) {
            return on_gpu(Gpu::with_id(device));
        }
        if let (Some(first), false) = (CATALOGS.first(), cfg!(feature = "dyn_cpu_backend")) {
            return on_gpu(self.fleet.wake().map_or_else(|| first.open(None), Ok)?);
        }
        let (on_cpu, points) = (self.cpu.clone().plan(layout)?, layout.points());
        // A scan that a GPU gave up on could not be finished, since it overwrites its states.
        if points < LEAST_POINTS || layout.states > 0 || layout.selects() {
            return Ok(on_cpu);
        }
        let estimate = Estimate::new(self.kernel.cost(), layout);
        if !estimate.cost.has_loop && estimate.on_cpu(points) < TOO_SHORT {
            return Ok(on_cpu);
        }
        Ok(Box::new(
            move |pass| if self.fleet.may_have_gpu() { self.balance(pass, estimate, &on_cpu) } else { on_cpu(pass) },
        ))
    }

    fn listing(self: Arc<Self>, layout: &Arc<PassLayout>) -> Result<Option<String>> {
        self.cpu.clone().listing(layout)
    }
}

/// Gives a chain to the device that has its arrays. If that is the host and a GPU might be quicker, it gives it to
/// none, so that each pass is weighed.
pub(super) fn plan_chain(chain: &Chain) -> Result<Option<ChainLaunch>> {
    if let Some(device) = chain.links.iter().flat_map(|link| link.layout.spaces()).find_map(Space::device) {
        return Gpu::with_id(device).plan_chain(chain);
    }
    // Asking reads several files.
    static CORES: OnceLock<f64> = OnceLock::new();
    let count = || std::thread::available_parallelism().map_or(1, usize::from) as f64;
    let suits_gpu = |Link { kernel, layout, .. }: &Link| {
        let estimate = Estimate { threads: *crate::fork::once(&CORES, count), ..Estimate::new(kernel.cost(), layout) };
        let sending = LAUNCHING + layout.points() as f64 * estimate.bytes * TRANSFER;
        kernel.has_loop() || sending < estimate.on_cpu(layout.points())
    };
    if Installed.may_have_gpu() && chain.links.iter().any(suits_gpu) {
        return Ok(None);
    }
    Host::Best.plan_chain(chain)
}

/// The estimates for one pass over host arrays.
#[derive(Clone, Copy)]
struct Estimate {
    cost: Cost,
    /// The bytes that each point moves.
    bytes: f64,
    /// The bytes of the tables, all of which a GPU must be sent.
    table_bytes: f64,
    threads: f64,
    /// How many times longer than its operations suggest a point has been seen to take, for its loops.
    repeats: f64,
}

impl Estimate {
    fn new(cost: Cost, pass: &PassLayout) -> Self {
        let held = pass.nest.operands.iter().filter(|operand| operand.space.is_host_memory());
        let bytes = held.map(|operand| operand.bytes(&pass.nest.shape) as f64).sum::<f64>() / pass.nest.points() as f64;
        Estimate { cost, bytes, table_bytes: pass.table_bytes() as f64, threads: 1.0, repeats: 1.0 }
    }

    fn computing_on_cpu(&self) -> f64 {
        self.cost.operations as f64 * CPU_OPERATION / self.threads
    }

    fn on_cpu(&self, points: usize) -> f64 {
        points as f64
            * (self.repeats * self.computing_on_cpu())
                .max(self.bytes * CPU_BYTE / self.threads.min(THREADS_THAT_FILL_MEMORY))
    }

    /// On a GPU that is open, or else on one that is still to be woken.
    fn on_gpu(&self, gpu: Option<Gpu>, kernel: &AutoKernel, layout: &PassLayout, points: usize) -> f64 {
        let operations = self.cost.operations as f64;
        let (preparing, computing) = match gpu {
            None => (WAKING + operations * GPU_COMPILING, operations * GPU_OPERATION),
            Some(gpu) if kernel.on(gpu).is_ok_and(|kernel| kernel.is_compiled(layout)) => {
                (0.0, gpu.specs().seconds(self.cost))
            }
            Some(gpu) => ((gpu.specs().compiling)(operations), gpu.specs().seconds(self.cost)),
        };
        let starting = preparing + LAUNCHING + self.table_bytes * TRANSFER;
        starting + points as f64 * (self.repeats * computing).max(self.bytes * TRANSFER)
    }

    /// The GPU to give these points to, if one should be quicker. It is woken only if that is likely.
    fn choose(&self, kernel: &AutoKernel, layout: &PassLayout, points: usize) -> Option<Gpu> {
        let wins = |gpu: Option<Gpu>| self.on_gpu(gpu, kernel, layout, points) < self.on_cpu(points);
        let gpu = kernel.fleet.awake().or_else(|| if wins(None) { kernel.fleet.wake() } else { None });
        gpu.filter(|&gpu| wins(Some(gpu)))
    }
}

impl AutoKernel {
    /// The kernel on one GPU.
    pub fn on(&self, gpu: Gpu) -> Result<Found<'_, GpuKernel>> {
        self.gpus.find_or_make(|known| known.gpu == gpu, || Ok(GpuKernel::new(gpu, self.kernel.clone())))
    }

    /// Runs a pass over host arrays wherever it should finish first. `on_cpu` runs all of it there.
    fn balance(&self, pass: &Pass, mut estimate: Estimate, on_cpu: &Launch) -> Result<()> {
        let (points, reduces) = (pass.layout().points(), !pass.layout().reductions().is_empty());
        estimate.threads = pass.control().threads() as f64;
        let mut gpu = if estimate.cost.has_loop { None } else { estimate.choose(self, pass.layout(), points) };
        let mut left = 0..points;
        // Only running a loop tells how long it takes, so the CPU starts, on ever larger slices.
        while estimate.cost.has_loop && left.start < points / 4 {
            let (slice, started) = (left.start..left.start + left.start.max(points / SLICES), Instant::now());
            if reduces {
                // A part of a reduction is of no use to the whole, so it is extra work.
                pass.control().expect(slice.len());
            } else {
                left.start = slice.end;
            }
            pass.run_part(&self.cpu, slice.clone())?;
            estimate.repeats = started.elapsed().as_secs_f64() / (slice.len() as f64 * estimate.computing_on_cpu());
            gpu = estimate.choose(self, pass.layout(), left.len());
            let is_hopeless =
                HOPELESS * estimate.on_cpu(left.len()) < estimate.on_gpu(self.fleet.awake(), self, pass.layout(), 0);
            if gpu.is_some() || is_hopeless || reduces {
                break;
            }
        }
        match gpu {
            Some(gpu) => self.finish_on(gpu, pass, left),
            None if left.len() == points => on_cpu(pass),
            None => pass.run_part(&self.cpu, left),
        }
    }

    /// Runs these points on `gpu` and, if it fails, whatever it leaves on the CPU.
    pub fn finish_on(&self, gpu: Gpu, pass: &Pass, points: Range<usize>) -> Result<()> {
        let Err(failure) = self.on(gpu)?.run(pass, points.clone(), true) else { return Ok(()) };
        if !matches!(failure.error, Error::Device { .. } | Error::Unavailable { .. } | Error::OutOfMemory(_)) {
            return Err(failure.error);
        }
        pass.control().fell_back(failure.error);
        // A GPU that fails while it sends its tables home may have sent some, and the CPU starts again.
        for (table, tally) in pass.layout().tallies() {
            pass.write_table(table, &zeroed(pass.layout().tables[table].count * tally.dtype().size())?)?;
        }
        if pass.layout().reductions().is_empty() {
            return failure.undone.into_iter().try_for_each(|points| pass.run_part(&self.cpu, points));
        }
        pass.control().expect(failure.done);
        pass.run_part(&self.cpu, points)
    }
}
