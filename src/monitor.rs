//! Watching and stopping a run from another thread.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Mutex, MutexGuard};

use crate::lock::lock;
use crate::{Error, Result};

/// Reports the progress of the runs that it is given to, and cancels them.
#[derive(Debug, Default)]
pub struct Monitor {
    pub(crate) cancelled: AtomicBool,
    done: AtomicU64,
    total: AtomicU64,
    record: Mutex<Record>,
}

#[derive(Debug, Default)]
struct Record {
    places: Vec<Place>,
    fallback: Option<Error>,
}

/// Where some points of a run were computed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Place {
    /// The name of the back end, such as `cpu` or `cuda`.
    pub backend: &'static str,
    /// The name of the GPU, if it was one.
    pub device: Option<&'static str>,
    /// How many points.
    pub points: u64,
}

impl std::fmt::Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.backend)?;
        self.device.map_or(Ok(()), |device| write!(f, " ({device})"))
    }
}

impl Monitor {
    /// A monitor that has seen no work.
    pub const fn new() -> Monitor {
        let record = Mutex::new(Record { places: Vec::new(), fallback: None });
        Monitor { cancelled: AtomicBool::new(false), done: AtomicU64::new(0), total: AtomicU64::new(0), record }
    }

    /// Makes its runs, present and future, end with [`Error::Cancelled`]. Safe in a signal handler.
    pub fn cancel(&self) {
        self.cancelled.store(true, SeqCst);
    }

    /// Whether [`cancel`](Self::cancel) was called.
    pub fn is_cancelled(&self) -> bool {
        self.cancelled.load(SeqCst)
    }

    /// The points done and the points in all, over every pass of the runs that have started.
    pub fn progress(&self) -> (u64, u64) {
        (self.done.load(Relaxed), self.total.load(Relaxed))
    }

    /// Where its runs on a GPU or a `DeviceBackend` went, in the order of first use.
    pub fn places(&self) -> Vec<Place> {
        self.record().places.clone()
    }

    /// Why a GPU that was chosen automatically failed, if one did and left the rest of its work to the CPU.
    pub fn fallback(&self) -> Option<Error> {
        self.record().fallback.clone()
    }

    fn record(&self) -> MutexGuard<'_, Record> {
        lock(&self.record)
    }
}

/// How one run uses threads, and who watches it.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Control<'a> {
    pub monitor: Option<&'a Monitor>,
    #[cfg(any(feature = "cpu_backend", feature = "gpu"))]
    pub pool: Option<&'a rayon::ThreadPool>,
    /// Whether the run stays on the calling thread.
    pub is_alone: bool,
}

impl Control<'_> {
    /// How many threads the run's pool has. Asking starts rayon's global pool, if that is the one.
    #[cfg(any(feature = "cpu_backend", feature = "gpu"))]
    pub fn threads(&self) -> usize {
        if self.is_alone {
            return 1;
        }
        self.pool.map_or_else(rayon::current_num_threads, rayon::ThreadPool::current_num_threads)
    }

    /// Announces work that is to come.
    pub fn expect(&self, points: usize) {
        if let Some(monitor) = self.monitor {
            monitor.total.fetch_add(points as u64, Relaxed);
        }
    }

    /// Records work that is done.
    pub fn advance(&self, points: usize) {
        if let Some(monitor) = self.monitor {
            monitor.done.fetch_add(points as u64, Relaxed);
        }
    }

    /// Runs work that is done again if it overflows. What it has announced and left undone then counts as done.
    #[cfg(feature = "function")]
    pub fn attempt(&self, work: impl FnOnce() -> Result<()>) -> Result<()> {
        let undone = || self.monitor.map(Monitor::progress).map_or(0, |(done, total)| total.saturating_sub(done));
        let before = undone();
        let outcome = work();
        if let Err(Error::Overflow(_)) = outcome {
            self.advance(undone().saturating_sub(before) as usize);
        }
        outcome
    }

    /// Records where work was done.
    pub fn ran_on(&self, backend: &'static str, device: Option<&'static str>, points: usize) {
        let Some(mut record) = self.monitor.filter(|_| points > 0).map(Monitor::record) else { return };
        match record.places.iter_mut().find(|place| (place.backend, place.device) == (backend, device)) {
            Some(place) => place.points += points as u64,
            None => record.places.push(Place { backend, device, points: points as u64 }),
        }
    }

    /// Records why a GPU's work goes to the CPU.
    #[cfg(feature = "gpu")]
    pub fn fell_back(&self, error: Error) {
        if let Some(monitor) = self.monitor {
            monitor.record().fallback.get_or_insert(error);
        }
    }

    /// An error if the run was cancelled.
    pub fn check(&self) -> Result<()> {
        if self.monitor.is_some_and(Monitor::is_cancelled) { Err(Error::Cancelled) } else { Ok(()) }
    }
}
