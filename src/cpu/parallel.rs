//! Shares a range of work among rayon's threads, where that pays.

use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use crate::Result;
use crate::monitor::Control;

/// The nanoseconds of work that repay waking a thread.
const WORTH_A_THREAD: f64 = 25_000.0;
/// The nanoseconds of work that a thread claims at once: the least, and the most.
const CLAIM: (f64, f64) = (8_000.0, 2_000_000.0);

/// The units of work that are left. Claims start large and shrink, so threads end together.
pub(super) struct Queue<'a> {
    next: AtomicUsize,
    units: Range<usize>,
    /// Claims end a multiple of this many units after `phase`.
    grain: usize,
    phase: usize,
    claim: (usize, usize),
    threads: usize,
    control: Control<'a>,
}

/// How many threads to use for a job of so many nanoseconds.
#[inline]
pub(super) fn threads_for(nanoseconds: f64, control: Control) -> usize {
    let wanted = (nanoseconds / WORTH_A_THREAD) as usize;
    if wanted < 2 {
        return 1;
    }
    wanted.min(control.pool.map_or_else(rayon::current_num_threads, rayon::ThreadPool::current_num_threads))
}

impl<'a> Queue<'a> {
    /// A queue of units that each take about `cost` nanoseconds.
    #[inline]
    pub fn new(units: Range<usize>, cost: f64, grain: usize, phase: usize, control: Control<'a>) -> Queue<'a> {
        let threads = threads_for(cost * units.len() as f64, control).min(units.len().div_ceil(grain));
        let claim = ((CLAIM.0 / cost) as usize, (CLAIM.1 / cost) as usize);
        Queue { next: AtomicUsize::new(units.start), units, grain, phase, claim, threads, control }
    }

    /// The next units for this thread, until there are none or the run is cancelled.
    #[inline]
    pub fn claim(&self) -> Option<Range<usize>> {
        let end_from = |start: usize| {
            let left = self.units.end - start;
            let share = if self.threads > 1 { left / (2 * self.threads) } else { left };
            let wanted = share.clamp(self.claim.0, self.claim.1).max(1);
            if wanted >= left {
                return self.units.end;
            }
            let past = (start + wanted).saturating_sub(self.phase).next_multiple_of(self.grain);
            (self.phase + past).min(self.units.end)
        };
        self.control.check().ok()?;
        let start =
            self.next.fetch_update(Relaxed, Relaxed, |start| (start < self.units.end).then(|| end_from(start))).ok()?;
        Some(start..end_from(start))
    }

    /// Runs `worker`, which claims work until there is none, on this thread and on as many others as pay.
    #[inline]
    pub fn share(&self, worker: &(dyn Fn() + Sync)) -> Result<()> {
        if self.threads <= 1 {
            worker();
        } else {
            self.fan_out(worker);
        }
        self.control.check()
    }

    fn fan_out<'w>(&self, worker: &'w (dyn Fn() + Sync)) {
        let start = |scope: &rayon::Scope<'w>| {
            (1..self.threads).for_each(|_| scope.spawn(move |_| worker()));
            worker();
        };
        match self.control.pool {
            Some(pool) => pool.in_place_scope(start),
            None => rayon::in_place_scope(start),
        }
    }
}
