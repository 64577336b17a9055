//! Shares a range of work among rayon's threads, where that pays.

use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use crate::Result;
use crate::monitor::Control;

/// The nanoseconds of work that repay waking a thread.
const WORTH_A_THREAD: f64 = 25_000.0;
/// The nanoseconds of work that a thread claims at once: the least, and the most.
const CLAIM: (f64, f64) = (8_000.0, 2_000_000.0);

/// The nanoseconds that a unit of work is expected to take.
#[derive(Clone, Copy)]
pub(super) struct Cost {
    pub nanoseconds: f64,
    /// Whether only running it will tell, as with a loop or a closure. Each claim is then timed.
    pub is_guess: bool,
}

impl Cost {
    pub const UNKNOWN: Cost = Cost { nanoseconds: 0.0, is_guess: true };
}

/// The units of work that are left. Claims shrink towards the end, so that threads finish together.
pub(super) struct Queue<'a> {
    next: AtomicUsize,
    units: usize,
    /// Claims end a multiple of this many units after `phase`.
    grain: usize,
    phase: usize,
    cost: Cost,
    threads: AtomicUsize,
    control: Control<'a>,
}

/// How many threads to use for a job of so many nanoseconds.
#[inline]
pub(super) fn threads_for(nanoseconds: f64, control: Control) -> usize {
    let wanted = (nanoseconds / WORTH_A_THREAD) as usize;
    if wanted < 2 {
        return 1;
    }
    wanted.min(control.threads())
}

impl<'a> Queue<'a> {
    #[inline]
    pub fn new(units: usize, cost: Cost, grain: usize, phase: usize, control: Control<'a>) -> Queue<'a> {
        let threads = threads_for(cost.nanoseconds * units as f64, control);
        let threads = if threads > 1 { threads.min(units.div_ceil(grain)) } else { 1 };
        Queue { next: AtomicUsize::new(0), units, grain, phase, cost, threads: threads.into(), control }
    }

    /// The units for one call of a worker. They end when there are none, when the run is cancelled,
    /// or when a lone thread finds that it needs help.
    #[inline]
    pub fn claims(&self) -> impl Iterator<Item = Range<usize>> {
        let mut last: Option<(Instant, usize)> = None;
        std::iter::from_fn(move || {
            let (mut cost, mut most) = (self.cost.nanoseconds, usize::MAX);
            let left = self.units - self.next.load(Relaxed);
            if left == 0 || self.control.check().is_err() {
                return None;
            }
            let now = self.cost.is_guess.then(Instant::now);
            if let Some(now) = now {
                let (since, count) = last.unwrap_or((now, 0));
                let spent = (now - since).as_nanos() as f64;
                (cost, most) = (spent / count.max(1) as f64, count.saturating_mul(8));
                if spent > WORTH_A_THREAD / 10.0 && self.threads.load(Relaxed) == 1 {
                    let threads = threads_for(cost * left as f64, self.control).min(left.div_ceil(self.grain));
                    if threads > 1 {
                        self.threads.store(threads, Relaxed);
                        return None;
                    }
                }
            }
            let claim = self.claim(((CLAIM.0 / cost) as usize).min(most), ((CLAIM.1 / cost) as usize).min(most))?;
            last = now.map(|now| (now, claim.len()));
            Some(claim)
        })
    }

    #[inline]
    fn claim(&self, least: usize, most: usize) -> Option<Range<usize>> {
        let threads = self.threads.load(Relaxed);
        let end_from = |start: usize| {
            let left = self.units - start;
            let wanted = if threads > 1 { left / (2 * threads) } else { left }.clamp(least, most).max(1);
            if wanted >= left {
                return self.units;
            }
            let past = (start + wanted).saturating_sub(self.phase).next_multiple_of(self.grain);
            (self.phase + past).min(self.units)
        };
        let start =
            self.next.fetch_update(Relaxed, Relaxed, |start| (start < self.units).then(|| end_from(start))).ok()?;
        Some(start..end_from(start))
    }

    /// Runs `worker`, which does all of its claims, on this thread and on as many others as pay.
    #[inline]
    pub fn share(&self, worker: &(dyn Fn() + Sync)) -> Result<()> {
        if self.threads.load(Relaxed) == 1 {
            worker();
        }
        if self.threads.load(Relaxed) > 1 {
            self.fan_out(worker);
        }
        self.control.check()
    }

    fn fan_out(&self, worker: &(dyn Fn() + Sync)) {
        let helping = AtomicUsize::new(0);
        let help = || {
            helping.fetch_add(1, Relaxed);
            worker();
            helping.fetch_sub(1, Relaxed);
        };
        let start = |spawn: &dyn Fn()| {
            (1..self.threads.load(Relaxed)).for_each(|_| spawn());
            worker();
            // The last claims are short. Going to sleep for them would take longer than they do.
            let waiting = Instant::now();
            while helping.load(Relaxed) > 0 && (waiting.elapsed().as_nanos() as f64) < WORTH_A_THREAD {
                std::hint::spin_loop();
            }
            // Rayon notes a helper's end a moment later.
            (0..16).for_each(|_| std::hint::spin_loop());
        };
        match self.control.pool {
            Some(pool) => pool.in_place_scope(|scope| start(&|| scope.spawn(|_| help()))),
            None => rayon::in_place_scope(|scope| start(&|| scope.spawn(|_| help()))),
        }
    }
}
