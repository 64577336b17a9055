//! Remembers which runs of a closure are too short to be worth planning.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

/// The nanoseconds of work that are better done on one thread.
const BRIEF: u128 = 20_000;

/// The most points that a closure was seen to compute in a brief time.
#[derive(Debug, Default)]
pub(crate) struct Brief(AtomicUsize);

impl Brief {
    #[inline]
    pub fn covers(&self, points: usize) -> bool {
        points <= self.0.load(Relaxed)
    }

    /// Runs a job of so many points, and remembers whether it was brief.
    #[inline]
    pub fn time<T>(&self, points: usize, job: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let result = job();
        let is_brief = start.elapsed().as_nanos() <= BRIEF;
        if is_brief != self.covers(points) {
            self.0.store(if is_brief { points } else { 0 }, Relaxed);
        }
        result
    }
}
