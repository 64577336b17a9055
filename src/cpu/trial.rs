//! Shares out work whose cost is not known beforehand, by timing some of it.

use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use super::parallel::Queue;
use crate::Result;
use crate::monitor::Control;

/// The nanoseconds of work that are better done on one thread.
const BRIEF: f64 = 20_000.0;

/// The most points that a closure was seen to compute in a brief time.
#[derive(Debug, Default)]
pub(super) struct Brief(AtomicUsize);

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
        let is_brief = start.elapsed().as_nanos() <= BRIEF as u128;
        if is_brief != self.covers(points) {
            self.0.store(if is_brief { points } else { 0 }, Relaxed);
        }
        result
    }
}

/// Claims units of work until there are none.
pub(super) type Claims<'a> = dyn FnMut() -> Option<Range<usize>> + 'a;

/// Runs units of work of unknown cost, each of `weight` points. This thread times the first few, to
/// learn whether more threads would pay.
pub(super) fn share_by_trial(
    units: usize,
    weight: usize,
    control: Control,
    worker: &(dyn Fn(&mut Claims) + Sync),
) -> Result<()> {
    control.check()?;
    control.expect(units * weight);
    let (start, mut done, mut cost) = (Instant::now(), 0, 0.0);
    worker(&mut || {
        if done > 0 && done < units {
            cost = start.elapsed().as_nanos() as f64 / done as f64;
        }
        let next = match done {
            0 => (units / 64).clamp(1, 1024),
            _ if cost * (units - done) as f64 <= BRIEF => units - done,
            _ if cost * done as f64 <= 3_000.0 => 7 * done,
            _ => 0,
        };
        let first = done;
        done = units.min(done + next);
        (first < done).then_some(first..done)
    });
    if done == units {
        return control.check();
    }
    let queue = Queue::new(done..units, cost, if cost < 100.0 { 64 } else { 1 }, 0, control);
    queue.share(&|| worker(&mut || queue.claim()))
}
