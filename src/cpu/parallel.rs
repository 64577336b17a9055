//! Shares a range of work among threads, where that pays.

use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use smallvec::SmallVec;

use crate::monitor::Control;
use crate::{Result, crew};

/// The nanoseconds of work that repay a thread: one that is asleep, and one that has stayed from the last job.
const WORTH_WAKING: f64 = 25_000.0;
const WORTH_SHARING: f64 = 2_000.0;
/// The nanoseconds of work that a thread claims at once: the least, and the most.
const CLAIM: (f64, f64) = (1_500.0, 2_000_000.0);

thread_local! {
    /// When this thread's last job that was worth sharing ended.
    static LAST_JOB: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// The nanoseconds that a unit of work is expected to take.
#[derive(Clone, Copy)]
pub(super) struct Cost {
    pub nanoseconds: f64,
    /// Whether only running it will tell, as with a loop or a closure. Each claim is then timed.
    pub is_guess: bool,
}

impl Cost {
    pub const UNKNOWN: Cost = Cost { nanoseconds: 0.0, is_guess: true };

    /// The most units that are sure to be done soonest by one thread.
    #[inline]
    pub fn brief_units(self) -> usize {
        if self.is_guess { 0 } else { (2.0 * WORTH_SHARING / self.nanoseconds) as usize }
    }
}

/// How many threads to use for a job of so many nanoseconds.
pub(super) fn threads_for(nanoseconds: f64, control: Control) -> usize {
    if nanoseconds < 2.0 * WORTH_SHARING {
        return 1;
    }
    let follows_another = LAST_JOB.get().is_some_and(|ended| ended.elapsed() < crew::PATIENCE);
    // Each further thread costs the others a little, so their number grows as the root of the work.
    let lingering = if follows_another { (2.0 * nanoseconds / WORTH_SHARING).sqrt() } else { 1.0 };
    match lingering.max(nanoseconds / WORTH_WAKING) as usize {
        ..2 => 1,
        wanted => wanted.min(control.threads()),
    }
}

/// Units of work that can be done in any order.
#[derive(Clone, Copy)]
pub(super) struct Work<'a> {
    units: usize,
    cost: Cost,
    /// Claims end a multiple of this many units after `phase`.
    grain: usize,
    phase: usize,
    control: Control<'a>,
}

/// The units that one thread starts on, so that it finds the last job's results in its own cache.
#[repr(align(128))]
struct Part {
    next: AtomicUsize,
    end: usize,
}

/// One thread's claims: from its own part, then from the others. They shrink as a part runs out, so that
/// threads finish together. They end when the run is cancelled, or when a lone thread finds that it needs help.
pub(super) struct Claims<'a> {
    work: &'a Work<'a>,
    parts: &'a [Part],
    /// The part that it is on, and how many it has not used up.
    at: usize,
    parts_left: usize,
    /// When the last claim began, and its length.
    last: Option<(Instant, usize)>,
    /// The threads that the rest is worth.
    threads: usize,
}

impl<'a> Work<'a> {
    pub fn new(units: usize, cost: Cost, control: Control<'a>) -> Work<'a> {
        Work { units, cost, grain: 1, phase: 0, control }
    }

    /// Lets claims end only a multiple of `grain` units after `phase`.
    pub fn in_grains(self, grain: usize, phase: usize) -> Work<'a> {
        Work { grain, phase, ..self }
    }

    /// Runs `worker`, which does all of its claims, on this thread and on as many others as pay.
    pub fn share(&self, worker: &(dyn Fn(&mut Claims) + Sync)) -> Result<()> {
        let mut threads = threads_for(self.cost.nanoseconds * self.units as f64, self.control);
        let mut start = 0;
        if threads == 1 {
            let whole = [Part { next: AtomicUsize::new(0), end: self.units }];
            let mut claims = self.claims(&whole, 0);
            worker(&mut claims);
            (threads, start) = (claims.threads, whole[0].next.load(Relaxed));
        }
        if threads > 1 {
            let threads = threads.min((self.units - start).div_ceil(self.grain));
            let edge = |part: usize| match part {
                0 => start,
                _ => self.rounded(start + (self.units - start).div_ceil(threads) * part),
            };
            let parts: SmallVec<[Part; 4]> =
                (0..threads).map(|part| Part { next: edge(part).into(), end: edge(part + 1) }).collect();
            crew::share(self.control.pool, threads, &|number| worker(&mut self.claims(&parts, number)));
        }
        if self.units > self.cost.brief_units() {
            LAST_JOB.set(Some(Instant::now()));
        }
        self.control.check()
    }

    fn claims(&'a self, parts: &'a [Part], number: usize) -> Claims<'a> {
        Claims { work: self, parts, at: number % parts.len(), parts_left: parts.len(), last: None, threads: 1 }
    }

    /// The first place from `unit` on where a claim may end.
    fn rounded(&self, unit: usize) -> usize {
        self.units.min(self.phase + unit.saturating_sub(self.phase).next_multiple_of(self.grain))
    }
}

impl Iterator for Claims<'_> {
    type Item = Range<usize>;

    fn next(&mut self) -> Option<Range<usize>> {
        let (work, is_alone) = (self.work, self.parts.len() == 1);
        let left = self.parts[0].end - self.parts[0].next.load(Relaxed).min(self.parts[0].end);
        if is_alone && left == 0 || work.control.check().is_err() {
            return None;
        }
        let (mut cost, mut longest) = (work.cost.nanoseconds, usize::MAX);
        let now = work.cost.is_guess.then(Instant::now);
        if let Some(now) = now {
            let (since, count) = self.last.unwrap_or((now, 0));
            let spent = (now - since).as_nanos() as f64;
            (cost, longest) = (spent / count.max(1) as f64, count.saturating_mul(8));
            if is_alone && spent > WORTH_SHARING && left > work.grain {
                self.threads = threads_for(cost * left as f64, work.control);
                if self.threads > 1 {
                    return None;
                }
            }
        }
        let [least, most] = [CLAIM.0, CLAIM.1].map(|nanoseconds| ((nanoseconds / cost) as usize).min(longest).max(1));
        while self.parts_left > 0 {
            let Part { next, end } = &self.parts[self.at];
            let end_from = |start: usize| {
                let wanted = ((end - start) >> usize::from(!is_alone)).clamp(least, most);
                if wanted >= end - start { *end } else { work.rounded(start + wanted).min(*end) }
            };
            if let Ok(start) = next.fetch_update(Relaxed, Relaxed, |start| (start < *end).then(|| end_from(start))) {
                self.last = now.map(|now| (now, end_from(start) - start));
                return Some(start..end_from(start));
            }
            (self.at, self.parts_left) = ((self.at + 1) % self.parts.len(), self.parts_left - 1);
        }
        None
    }
}
