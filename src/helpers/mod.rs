//! Borrows threads from a rayon pool for the length of one job.
//!
//! Unlike a scope, a job never waits for a thread that has not woken yet. A helper that has finished
//! stays a moment for the same caller's next job, so a run of short jobs wakes it only once.

mod cores;

use std::any::Any;
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::Thread;
use std::time::{Duration, Instant};

use rayon::ThreadPool;

use crate::lock::lock;

/// How long a thread spins for another before it leaves or sleeps: about what waking it would take.
pub(crate) const LINGERING: Duration = Duration::from_micros(60);

// The fields of `Helpers::state`, from its lowest bits to its highest.
const ONE_WORKING: u64 = 1;
const CALLER_ASLEEP: u64 = 1 << 15;
const ONE_OPENING: u64 = 1 << 16;
const ONE_JOB: u64 = 1 << 32;

thread_local! {
    static HELPERS: Cell<Option<Arc<Helpers>>> = const { Cell::new(None) };
}

/// One thread's helpers from one pool.
struct Helpers {
    /// The helpers that work on the job, whether the caller is asleep, how many more helpers may join (the *openings*), and the job's number.
    state: AtomicU64,
    job: AtomicPtr<Job<'static>>,
    /// The helpers that were asked for and have not left.
    spawned: AtomicUsize,
    caller: Thread,
    /// The core that the caller was on when it began the job.
    callers_core: AtomicUsize,
    /// The address of the pool, unless it is the current one.
    pool: usize,
    /// No helper stays for a caller that is itself in a pool, whose threads have other work.
    lingers: bool,
}

struct Job<'a> {
    work: &'a (dyn Fn(usize) + Sync),
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

/// Calls `work(0)` here, and `work` with other numbers on as many as `threads - 1` of the pool's threads,
/// if they come before that call returns. A thread tends to keep its number from one job to the next.
pub(crate) fn share(pool: Option<&ThreadPool>, threads: usize, work: &(dyn Fn(usize) + Sync)) {
    let address = pool.map_or(0, |pool| std::ptr::from_ref(pool).addr());
    let known = HELPERS.try_with(Cell::take).ok().flatten().filter(|helpers| helpers.pool == address);
    let helpers = known.unwrap_or_else(|| Arc::new(Helpers::new(address)));
    let (job, wanted) = (Job { work, panic: Mutex::new(None) }, (threads - 1).min(CALLER_ASLEEP as usize - 1));
    helpers.callers_core.store(cores::current().unwrap_or(0), Relaxed);
    helpers.job.store(std::ptr::from_ref(&job).cast_mut().cast(), SeqCst);
    helpers.state.store(
        (helpers.state.load(SeqCst) & !(ONE_JOB - 1)).wrapping_add(ONE_JOB) | (wanted as u64 * ONE_OPENING),
        SeqCst,
    );
    job.guarded(|| {
        for _ in helpers.spawned.load(SeqCst)..wanted {
            let (helpers, number) = (helpers.clone(), helpers.spawned.fetch_add(1, SeqCst) + 1);
            match pool {
                Some(pool) => pool.spawn(move || helpers.help(number)),
                None => rayon::spawn(move || helpers.help(number)),
            }
        }
        work(0);
    });
    helpers.close();
    // A thread that is ending has no use for it.
    let _ = HELPERS.try_with(|slot| slot.set(Some(helpers)));
    if let Some(panic) = job.panic.into_inner().unwrap_or_else(PoisonError::into_inner) {
        resume_unwind(panic);
    }
}

impl Job<'_> {
    fn guarded(&self, part: impl FnOnce()) {
        if let Err(panic) = catch_unwind(AssertUnwindSafe(part)) {
            lock(&self.panic).get_or_insert(panic);
        }
    }
}

impl Helpers {
    fn new(pool: usize) -> Helpers {
        Helpers {
            state: AtomicU64::new(0),
            job: AtomicPtr::default(),
            spawned: AtomicUsize::new(0),
            caller: std::thread::current(),
            callers_core: AtomicUsize::new(0),
            pool,
            lingers: rayon::current_thread_index().is_none(),
        }
    }

    /// Takes away the openings, and waits for the helpers that are working.
    fn close(&self) {
        let is_busy = |state: u64| !state.is_multiple_of(CALLER_ASLEEP);
        if is_busy(self.state.fetch_and(!(ONE_JOB - ONE_OPENING), SeqCst)) {
            let since = Instant::now();
            while is_busy(self.state.load(SeqCst)) && since.elapsed() < LINGERING {
                std::hint::spin_loop();
            }
            while is_busy(self.state.fetch_or(CALLER_ASLEEP, SeqCst)) {
                std::thread::park();
            }
        }
    }

    fn help(&self, number: usize) {
        cores::avoid(self.callers_core.load(Relaxed));
        let (mut served, mut since) = (None, Instant::now());
        loop {
            let is_open = move |state: u64| state % ONE_JOB >= ONE_OPENING && served != Some(state / ONE_JOB);
            if let Ok(state) = self
                .state
                .fetch_update(SeqCst, SeqCst, |state| is_open(state).then(|| state - ONE_OPENING + ONE_WORKING))
            {
                // SAFETY: the job was set before its openings, and lives until `close` has seen this thread go out.
                let job = unsafe { &*self.job.load(SeqCst) };
                job.guarded(|| (job.work)(number));
                if self.state.fetch_sub(ONE_WORKING, SeqCst) % ONE_OPENING == CALLER_ASLEEP + ONE_WORKING {
                    self.caller.unpark();
                }
                (served, since) = (Some(state / ONE_JOB), Instant::now());
            } else if self.lingers && since.elapsed() < LINGERING {
                std::hint::spin_loop();
            } else {
                self.spawned.fetch_sub(1, SeqCst);
                // A job that has just begun may have counted on this thread.
                if !is_open(self.state.load(SeqCst)) {
                    return;
                }
                self.spawned.fetch_add(1, SeqCst);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use rayon::ThreadPoolBuilder;

    use super::*;

    #[test]
    fn helpers_come_to_every_job_and_none_outlasts_it() {
        let pool = ThreadPoolBuilder::new().num_threads(3).build().unwrap();
        for pause in 0..200 {
            let (all, ended) = (Barrier::new(3), AtomicUsize::new(0));
            share(Some(&pool), 3, &|number| {
                all.wait();
                std::thread::sleep(Duration::from_micros(if number > 0 && pause % 8 == 0 { 300 } else { 0 }));
                ended.fetch_add(1, SeqCst);
            });
            assert_eq!(ended.load(SeqCst), 3);
            // Some jobs begin just as the helpers leave.
            let since = Instant::now();
            while since.elapsed() < LINGERING * pause / 100 {}
        }
    }

    #[test]
    fn a_job_does_not_wait_for_a_busy_pool() {
        let (pool, release) = (ThreadPoolBuilder::new().num_threads(1).build().unwrap(), Arc::new(Barrier::new(2)));
        let (held, calls) = (release.clone(), AtomicUsize::new(0));
        pool.spawn(move || _ = held.wait());
        share(Some(&pool), 2, &|_| share(Some(&pool), 2, &|_| _ = calls.fetch_add(1, SeqCst)));
        release.wait();
        assert_eq!(calls.load(SeqCst), 1);
    }

    #[test]
    fn a_helpers_panic_reaches_the_caller() {
        let (pool, both) = (ThreadPoolBuilder::new().num_threads(1).build().unwrap(), Barrier::new(2));
        let work = |number| {
            both.wait();
            assert_eq!(number, 0);
        };
        assert!(catch_unwind(AssertUnwindSafe(|| share(Some(&pool), 2, &work))).is_err());
    }
}
