//! Sends each pass to where it should finish first.

use std::ops::Range;
use std::time::Instant;

use super::backend::Host;
use crate::array::Space;
use crate::gpu::run::{Cost, Pieces};
use crate::run::{Device, Pass};
use crate::{CATALOGS, Error, Gpu, Result};

/// The seconds that it takes to start a driver and open a device,
const WAKING: f64 = 0.6;
/// to get a pass under way and see it end,
const LAUNCHING: f64 = 1e-4;
/// to take a byte between a host array and a GPU,
const TRANSFER: f64 = 1.0 / 12e9;
/// and for a GPU that has not been measured up yet to compile an operation, and to do one.
const GPU_PACE: (f64, f64) = (1e-4, 1.0 / 2e12);
/// The seconds that one thread of the CPU takes for an operation, and to move a byte.
const CPU_PACE: (f64, f64) = (1.5e-11, 3e-11);
/// A GPU is never quicker on fewer points than this.
const LEAST_POINTS: usize = 1 << 12;

/// Where GPUs come from.
pub(crate) trait Fleet {
    /// Whether there may be one, as far as is known without waking any.
    fn may_have_gpu(&self) -> bool;
    fn awake(&self) -> Option<Gpu>;
    fn wake(&self) -> Option<Gpu>;
}

/// The machine's own. An OpenCL device that is the host's processor is not among them: the JIT is faster.
pub(super) struct Installed;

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

pub(super) fn launch(pass: &Pass) -> Result<()> {
    if let Some(device) = pass.nest.operands.iter().find_map(|operand| operand.space.device()) {
        return Gpu::with_id(device).launch(pass);
    }
    match CATALOGS.first() {
        Some(first) if !cfg!(feature = "dyn_cpu_backend") => {
            Installed.wake().map_or_else(|| first.open(None), Ok)?.launch(pass)
        }
        _ => balance(pass, &Host::Best, &Installed),
    }
}

/// The estimates for one pass over host arrays.
struct Estimate<'a> {
    pass: &'a Pass<'a>,
    cost: Cost,
    /// The bytes that each point moves.
    bytes: f64,
    threads: f64,
    /// How many times longer than its operations suggest a point has been seen to take, for its loops.
    repeats: f64,
}

impl<'a> Estimate<'a> {
    fn new(pass: &'a Pass<'a>) -> Self {
        let held = pass.nest.operands.iter().filter(|operand| operand.space == Space::Host);
        let bytes = held.map(|operand| operand.bytes(&pass.nest.shape) as f64).sum::<f64>() / pass.nest.points() as f64;
        Estimate { pass, cost: Cost::of(pass.variant), bytes, threads: 1.0, repeats: 1.0 }
    }

    fn computing_on_cpu(&self) -> f64 {
        self.cost.operations() as f64 * CPU_PACE.0 / self.threads
    }

    fn on_cpu(&self, points: usize) -> f64 {
        points as f64 * (self.repeats * self.computing_on_cpu()).max(self.bytes * CPU_PACE.1 / self.threads.min(4.0))
    }

    /// On a GPU that is open, or else on one that is still to be woken.
    fn on_gpu(&self, gpu: Option<Gpu>, points: usize) -> f64 {
        let operations = self.cost.operations() as f64;
        let (preparing, computing) = match gpu {
            None => (WAKING + operations * GPU_PACE.0, operations * GPU_PACE.1),
            Some(gpu) if gpu.is_compiled(self.pass) => (0.0, self.cost.seconds(gpu.specs())),
            Some(gpu) => ((gpu.specs().compiling)(operations), self.cost.seconds(gpu.specs())),
        };
        preparing + LAUNCHING + points as f64 * (self.repeats * computing).max(self.bytes * TRANSFER)
    }

    /// The GPU to give these points to, if one should be quicker. It is woken only if that is likely.
    fn choose(&self, fleet: &dyn Fleet, points: usize) -> Option<Gpu> {
        let wins = |gpu: Option<Gpu>| self.on_gpu(gpu, points) < self.on_cpu(points);
        let gpu = fleet.awake().or_else(|| if wins(None) { fleet.wake() } else { None });
        gpu.filter(|&gpu| wins(Some(gpu)))
    }
}

pub(crate) fn balance(pass: &Pass, cpu: &dyn Device, fleet: &dyn Fleet) -> Result<()> {
    let points = pass.nest.points();
    if points < LEAST_POINTS {
        return cpu.launch(pass);
    }
    let mut estimate = Estimate::new(pass);
    let is_short = !estimate.cost.has_loop && estimate.on_cpu(points) < 10.0 * LAUNCHING;
    if is_short || !fleet.may_have_gpu() {
        return cpu.launch(pass);
    }
    estimate.threads = pass.control.threads() as f64;
    if !estimate.cost.has_loop {
        return finish(pass, 0..points, estimate.choose(fleet, points), cpu);
    }
    // Only running a loop tells how long it takes, so the CPU starts, on ever larger slices.
    let mut done = 0;
    while done < points / 4 {
        let (slice, started) = (done..done + done.max(points / 128), Instant::now());
        if !pass.folds.is_empty() {
            // A part of a reduction is of no use to the whole, so it is extra work.
            pass.control.expect(slice.len());
        }
        run_on_cpu(pass, slice.clone(), cpu)?;
        estimate.repeats = started.elapsed().as_secs_f64() / (slice.len() as f64 * estimate.computing_on_cpu());
        done = slice.end;
        let left = if pass.folds.is_empty() { done..points } else { 0..points };
        let gpu = estimate.choose(fleet, left.len());
        let is_hopeless = 16.0 * estimate.on_cpu(left.len()) < estimate.on_gpu(fleet.awake(), 0);
        if gpu.is_some() || is_hopeless || !pass.folds.is_empty() {
            return finish(pass, left, gpu, cpu);
        }
    }
    run_on_cpu(pass, done..points, cpu)
}

/// Runs the points on `gpu`, if there is one, and whatever it leaves on the CPU.
pub(crate) fn finish(pass: &Pass, points: Range<usize>, gpu: Option<Gpu>, cpu: &dyn Device) -> Result<()> {
    let Some(gpu) = gpu else { return run_on_cpu(pass, points, cpu) };
    let Err(failure) = gpu.run_points(pass, points, true) else { return Ok(()) };
    if !matches!(failure.error, Error::Device { .. } | Error::Unavailable { .. } | Error::OutOfMemory(_)) {
        return Err(failure.error);
    }
    pass.control.fell_back(failure.error);
    if pass.folds.is_empty() {
        return failure.undone.into_iter().try_for_each(|points| run_on_cpu(pass, points, cpu));
    }
    pass.control.expect(failure.done);
    cpu.launch(pass)
}

fn run_on_cpu(pass: &Pass, points: Range<usize>, cpu: &dyn Device) -> Result<()> {
    let mut pieces = Pieces::of_points(&pass.nest, points);
    while let Some(piece) = pieces.next(usize::MAX) {
        cpu.launch(&Pass { nest: piece.nest, ..*pass })?;
    }
    Ok(())
}
