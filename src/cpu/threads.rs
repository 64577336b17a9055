//! Shares a range of work among threads, where that pays.
//!
//! Each thread starts on a *part* of its own, so that it finds the last job's results in its cache. It takes
//! *claims* from that part, and then from the others. Claims shrink as a part runs out, so threads finish together.

use std::cell::Cell;
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use smallvec::SmallVec;

use crate::float_mode::StandardFloats;
use crate::monitor::Control;
use crate::{Error, Result, helpers};

/// The nanoseconds of work that repay a thread: one that is asleep, and one that has stayed from the last job.
const WORTH_WAKING: f64 = 25_000.0;
const WORTH_SHARING: f64 = 2_000.0;
/// A job of fewer nanoseconds than this is *small*: not even two threads would be quicker than one.
pub(super) const SMALL_JOB: f64 = 2.0 * WORTH_SHARING;
/// The nanoseconds of work in a claim: enough to repay taking it, and few enough to notice a cancel soon.
const SHORTEST_CLAIM: f64 = 1_500.0;
const LONGEST_CLAIM: f64 = 2_000_000.0;
/// Where claims are timed, each has at most so many times the units of the one before it.
const GROWTH: usize = 8;

thread_local! {
    /// When this thread's last job that was not small ended.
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

    /// Whether so many units are sure to be a small job.
    #[inline]
    pub fn is_small(self, units: usize) -> bool {
        !self.is_guess && self.nanoseconds * (units as f64) < SMALL_JOB
    }
}

/// How many threads to use for a job of so many nanoseconds.
pub(super) fn threads_for(nanoseconds: f64, control: Control) -> usize {
    if nanoseconds < SMALL_JOB {
        return 1;
    }
    let follows_another = LAST_JOB.get().is_some_and(|ended| ended.elapsed() < helpers::LINGERING);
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

/// The units of a part that no thread has claimed yet. Each part has its cache lines to itself.
#[repr(align(128))]
struct Part {
    next: AtomicUsize,
    end: usize,
}

/// One thread's claims.
pub(super) enum Claims<'a> {
    /// All of a job that is small, or that neither other threads nor a monitor have any part in, at once.
    All(Option<Range<usize>>),
    Some(Claimant<'a>),
}

/// A thread that takes claims until the work runs out, the run stops, or it finds that it needs help.
pub(super) struct Claimant<'a> {
    work: &'a Work<'a>,
    parts: &'a [Part],
    /// The first error of any thread.
    failure: &'a OnceLock<Error>,
    /// The part that it is on, and how many it has not used up.
    part: usize,
    parts_left: usize,
    /// When its last claim began, and the units of that.
    last: Option<(Instant, usize)>,
    /// The threads that the rest of the work is worth.
    threads_wanted: usize,
}

/// Does all of one thread's claims.
type Worker<'a> = dyn Fn(&mut Claims) -> Result<()> + Sync + 'a;

impl<'a> Work<'a> {
    #[inline]
    pub fn new(units: usize, cost: Cost, control: Control<'a>) -> Work<'a> {
        Work { units, cost, grain: 1, phase: 0, control }
    }

    /// Lets claims end only a multiple of `grain` units after `phase`.
    pub fn in_grains(self, grain: usize, phase: usize) -> Work<'a> {
        Work { grain, phase: phase % grain, ..self }
    }

    #[inline]
    pub fn is_small(&self) -> bool {
        self.cost.is_small(self.units)
    }

    /// Runs `worker` on this thread, and on as many others as pay. If one fails, the others take no more claims.
    #[inline]
    pub fn share(&self, worker: impl Fn(&mut Claims) -> Result<()> + Sync) -> Result<()> {
        let needs_no_claims = self.is_small() || self.control.is_alone && self.control.monitor.is_none();
        if needs_no_claims { worker(&mut Claims::All(Some(0..self.units))) } else { self.share_in_claims(&worker) }
    }

    fn share_in_claims(&self, worker: &Worker) -> Result<()> {
        let failure = OnceLock::new();
        // Gives the threads that the rest of the work is worth.
        let take_part = |parts: &[Part], number: usize| {
            let (part, parts_left, failure) = (number % parts.len(), parts.len(), &failure);
            let mut claims =
                Claims::Some(Claimant { work: self, parts, failure, part, parts_left, last: None, threads_wanted: 1 });
            match (worker(&mut claims), claims) {
                (Ok(()), Claims::Some(claimant)) => return claimant.threads_wanted,
                (Ok(()), Claims::All(_)) => {}
                (Err(error), _) => drop(failure.set(error)),
            }
            1
        };
        let (mut threads, mut start) = (threads_for(self.cost.nanoseconds * self.units as f64, self.control), 0);
        if threads == 1 {
            let whole = [Part { next: AtomicUsize::new(0), end: self.units }];
            threads = take_part(&whole, 0);
            start = whole[0].next.load(Relaxed);
        }
        if threads > 1 {
            let threads = threads.min((self.units - start).div_ceil(self.grain));
            let edge = |part: usize| match part {
                0 => start,
                _ => self.rounded(start + (self.units - start).div_ceil(threads) * part),
            };
            let parts: SmallVec<[Part; 4]> =
                (0..threads).map(|part| Part { next: edge(part).into(), end: edge(part + 1) }).collect();
            helpers::share(self.control.pool, threads, &|number| _ = take_part(&parts, number));
        }
        LAST_JOB.set(Some(Instant::now()));
        failure.into_inner().map_or_else(|| self.control.check(), Err)
    }

    /// The first place from `unit` on where a claim may end.
    fn rounded(&self, unit: usize) -> usize {
        self.units.min(self.phase + unit.saturating_sub(self.phase).next_multiple_of(self.grain))
    }
}

impl Claims<'_> {
    /// Puts this thread in the default floating-point mode, unless it is sure to be the caller's, which is in it.
    #[inline]
    pub fn standard_floats(&self) -> Option<StandardFloats> {
        matches!(self, Claims::Some(_)).then(StandardFloats::enter)
    }
}

impl Iterator for Claims<'_> {
    type Item = Range<usize>;

    #[inline]
    fn next(&mut self) -> Option<Range<usize>> {
        match self {
            Claims::All(all) => all.take(),
            Claims::Some(claimant) => claimant.claim(),
        }
    }
}

impl Claimant<'_> {
    fn claim(&mut self) -> Option<Range<usize>> {
        let (work, is_alone) = (self.work, self.parts.len() == 1);
        let left = self.parts[0].end - self.parts[0].next.load(Relaxed).min(self.parts[0].end);
        if is_alone && left == 0 || self.failure.get().is_some() || work.control.check().is_err() {
            return None;
        }
        let (mut cost, mut longest) = (work.cost.nanoseconds, usize::MAX);
        let now = work.cost.is_guess.then(Instant::now);
        if let Some(now) = now {
            let (since, units) = self.last.unwrap_or((now, 0));
            let spent = (now - since).as_nanos() as f64;
            (cost, longest) = (spent / units.max(1) as f64, units.saturating_mul(GROWTH));
            if is_alone && spent > WORTH_SHARING && left > work.grain {
                self.threads_wanted = threads_for(cost * left as f64, work.control);
                if self.threads_wanted > 1 {
                    return None;
                }
            }
        }
        let [least, most] = [SHORTEST_CLAIM, LONGEST_CLAIM].map(|time| ((time / cost) as usize).min(longest).max(1));
        while self.parts_left > 0 {
            let Part { next, end } = &self.parts[self.part];
            let end_from = |start: usize| {
                let wanted = if is_alone { end - start } else { (end - start) / 2 }.clamp(least, most);
                if wanted >= end - start { *end } else { work.rounded(start + wanted).min(*end) }
            };
            if let Ok(start) = next.fetch_update(Relaxed, Relaxed, |start| (start < *end).then(|| end_from(start))) {
                self.last = now.map(|now| (now, end_from(start) - start));
                return Some(start..end_from(start));
            }
            (self.part, self.parts_left) = ((self.part + 1) % self.parts.len(), self.parts_left - 1);
        }
        None
    }
}
