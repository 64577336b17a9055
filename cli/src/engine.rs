//! A function on the back end that the options ask for, and the settings of its runs.

use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Once};
use std::time::{Duration, Instant};

use pointfuse::{Backend, Call, DeviceBackend, DeviceProgram, Function, Monitor, Tier};

use crate::args::{FormulaOptions, RunOptions};
use crate::failure::{Failure, Result, tell};
use crate::masks::Masks;

/// The bytes of results in a piece that is still in the cache when it is written.
const SMALL_PIECE: usize = 2 << 20;
/// The bytes of results in a piece that is worth sending to a GPU.
const LARGE_PIECE: usize = 32 << 20;

pub struct Engine {
    pub program: DeviceProgram,
    pub masks: Masks,
    pub monitor: Arc<Monitor>,
    /// One seed serves every piece of the job.
    seed: u64,
    contract: bool,
    step_cap: Option<usize>,
    piece_bytes: AtomicUsize,
    /// Starts a GPU, if the job proves long.
    woken: Once,
    /// When the command began, and when the back end was ready.
    began: Instant,
    ready: Instant,
    /// Whether to report the times.
    timing: bool,
}

impl Engine {
    pub fn new(
        function: &Function,
        masks: Masks,
        source: &FormulaOptions,
        running: &RunOptions,
        began: Instant,
    ) -> Result<Engine> {
        Tier::best()?;
        if let Some(threads) = running.threads {
            (rayon::ThreadPoolBuilder::new().num_threads(threads.into()).build_global())
                .map_err(|error| Failure::Job(format!("cannot start {threads} threads: {error}")))?;
        }
        let backend = DeviceBackend::by_name(&running.backend, running.device.as_deref())?;
        Ok(Engine {
            program: backend.create_program(function)?,
            masks,
            monitor: Monitor::new().into(),
            seed: running.seed.unwrap_or_else(|| RandomState::new().hash_one(0)),
            contract: source.contract,
            step_cap: running.step_cap,
            piece_bytes: if backend.is_gpu() { LARGE_PIECE } else { SMALL_PIECE }.into(),
            woken: Once::new(),
            began,
            ready: Instant::now(),
            timing: running.timing,
        })
    }

    /// Another function, with the same back end and settings.
    pub fn with_function(&self, function: &Function, masks: Masks) -> Result<Engine> {
        let (program, piece_bytes) = (self.program.backend().create_program(function)?, self.piece_bytes().into());
        Ok(Engine { program, masks, monitor: self.monitor.clone(), piece_bytes, woken: Once::new(), ..*self })
    }

    /// A call with the settings, and no arguments yet.
    pub fn call(&self) -> Call<'_> {
        let call = Call::new().seed(self.seed).contract(self.contract).monitor(&self.monitor);
        self.step_cap.into_iter().fold(call, |call, steps| call.step_cap(steps as u64))
    }

    /// The bytes of results to compute at once.
    pub fn piece_bytes(&self) -> usize {
        self.piece_bytes.load(Relaxed)
    }

    /// Computes a piece of so many bytes, and learns from its time.
    ///
    /// The automatic choice sees one piece at a time, and no small piece repays starting a GPU. So when
    /// computing proves far slower than writing, pieces grow, and if that goes on, a GPU is started for them.
    pub fn timed<T>(&self, bytes: usize, compute: impl FnOnce() -> T) -> T {
        const SLOW_BYTE: Duration = Duration::from_nanos(5);
        const LONG_JOB: Duration = Duration::from_secs(1);
        let (start, result) = (Instant::now(), compute());
        if self.program.backend() == DeviceBackend::auto_detect()
            && start.elapsed() > SLOW_BYTE * bytes.max(SMALL_PIECE) as u32
        {
            self.piece_bytes.store(LARGE_PIECE, Relaxed);
            if self.ready.elapsed() > LONG_JOB {
                self.woken.call_once(DeviceBackend::wake_gpu);
            }
        }
        result
    }

    /// Reports a GPU's failure, and the times if they were asked for.
    pub fn finish(&self) {
        if let Some(error) = self.monitor.fallback() {
            tell(format_args!("warning: the CPU finished the job, because {error}"));
        }
        if self.timing {
            let places: Vec<String> =
                self.monitor.places().iter().map(|place| format!("{} points on {place}", place.points)).collect();
            let report = |what, time: Duration, note| {
                tell(format_args!("{what:<8}{:10.3} ms  {note}", time.as_secs_f64() * 1e3))
            };
            report("prepare", self.ready - self.began, "parsing the formula, opening the files and the back end");
            report("run", self.ready.elapsed(), "compiling, reading, computing and writing");
            report("total", self.began.elapsed(), &places.join(", "));
        }
    }
}
