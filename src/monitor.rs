//! Watching and stopping a run from another thread.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use crate::{Error, Result};

/// Reports the progress of the runs that it is given to, and cancels them.
#[derive(Debug, Default)]
pub struct Monitor {
    pub(crate) cancelled: AtomicBool,
    done: AtomicU64,
    total: AtomicU64,
}

impl Monitor {
    /// A monitor that has seen no work.
    pub const fn new() -> Monitor {
        Monitor { cancelled: AtomicBool::new(false), done: AtomicU64::new(0), total: AtomicU64::new(0) }
    }

    /// Makes its runs, present and future, end with [`Error::Cancelled`]. Safe in a signal handler.
    pub fn cancel(&self) {
        self.cancelled.store(true, Relaxed);
    }

    /// Whether [`cancel`](Self::cancel) was called.
    pub fn is_cancelled(&self) -> bool {
        self.cancelled.load(Relaxed)
    }

    /// The points done and the points in all, over every pass of the runs that have started.
    pub fn progress(&self) -> (u64, u64) {
        (self.done.load(Relaxed), self.total.load(Relaxed))
    }
}

/// How one run uses threads, and who watches it.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Control<'a> {
    pub monitor: Option<&'a Monitor>,
    #[cfg(any(feature = "cpu_backend", feature = "opencl_backend", feature = "cuda_backend"))]
    pub pool: Option<&'a rayon::ThreadPool>,
}

impl Control<'_> {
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

    /// An error if the run was cancelled.
    pub fn check(&self) -> Result<()> {
        if self.monitor.is_some_and(Monitor::is_cancelled) { Err(Error::Cancelled) } else { Ok(()) }
    }
}
