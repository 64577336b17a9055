//! Remembers which runs of a closure are too short to be worth planning.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

/// The nanoseconds of work that are better done on one thread.
const BRIEF: u128 = 6_000;
/// Reading the clock costs as much as a few hundred cheap points, so only one brief run in this many is timed.
const SAMPLE: usize = 8;

#[derive(Debug, Default)]
pub(crate) struct Brief {
    /// The most points that the closure was seen to compute in a brief time.
    points: AtomicUsize,
    runs: AtomicUsize,
}

impl Brief {
    #[inline]
    pub fn covers(&self, points: usize) -> bool {
        points <= self.points.load(Relaxed)
    }

    /// Runs a job of so many points, and remembers whether it was brief.
    #[inline]
    pub fn time<T>(&self, points: usize, job: impl FnOnce() -> T) -> T {
        let runs = self.runs.load(Relaxed);
        self.runs.store((runs + 1) % SAMPLE, Relaxed);
        let start = (runs == 0 || !self.covers(points)).then(Instant::now);
        let result = job();
        if let Some(is_brief) = start.map(|start| start.elapsed().as_nanos() <= BRIEF)
            && is_brief != self.covers(points)
        {
            self.points.store(if is_brief { points } else { 0 }, Relaxed);
        }
        result
    }
}
