//! Borrows threads from a rayon pool for the length of one job.
//!
//! Unlike a scope, a job never waits for a thread that has not woken yet. A helper that has finished
//! stays a moment for the same caller's next job, so a run of short jobs wakes it only once.

use std::any::Any;
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::Thread;
use std::time::{Duration, Instant};

use rayon::ThreadPool;

/// How long a thread spins for another before it leaves or sleeps: about what waking it would take.
pub(crate) const PATIENCE: Duration = Duration::from_micros(60);

// The fields of `Crew::door`.
const INSIDE: u64 = 1;
const ASLEEP: u64 = 1 << 15;
const SEAT: u64 = 1 << 16;
const JOB: u64 = 1 << 32;

thread_local! {
    static CREW: Cell<Option<Arc<Crew>>> = const { Cell::new(None) };
}

/// One thread's helpers from one pool.
struct Crew {
    /// The helpers inside the job, whether the caller is asleep, the free seats, and the job's number.
    door: AtomicU64,
    job: AtomicPtr<Job<'static>>,
    /// The helpers that were asked for and have not left.
    hired: AtomicUsize,
    caller: Thread,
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
    let known = CREW.try_with(Cell::take).ok().flatten().filter(|crew| crew.pool == address);
    let crew = known.unwrap_or_else(|| Arc::new(Crew::new(address)));
    let (job, helpers) = (Job { work, panic: Mutex::new(None) }, (threads - 1).min(ASLEEP as usize - 1));
    crew.job.store(std::ptr::from_ref(&job).cast_mut().cast(), SeqCst);
    crew.door.store((crew.door.load(SeqCst) & !(JOB - 1)).wrapping_add(JOB) | (helpers as u64 * SEAT), SeqCst);
    job.guarded(|| {
        for _ in crew.hired.load(SeqCst)..helpers {
            let (crew, number) = (crew.clone(), crew.hired.fetch_add(1, SeqCst) + 1);
            match pool {
                Some(pool) => pool.spawn(move || crew.help(number)),
                None => rayon::spawn(move || crew.help(number)),
            }
        }
        work(0);
    });
    crew.close();
    // A thread that is ending has no use for it.
    let _ = CREW.try_with(|slot| slot.set(Some(crew)));
    if let Some(panic) = job.panic.into_inner().unwrap_or_else(PoisonError::into_inner) {
        resume_unwind(panic);
    }
}

impl Job<'_> {
    fn guarded(&self, part: impl FnOnce()) {
        if let Err(panic) = catch_unwind(AssertUnwindSafe(part)) {
            self.panic.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(panic);
        }
    }
}

impl Crew {
    fn new(pool: usize) -> Crew {
        Crew {
            door: AtomicU64::new(0),
            job: AtomicPtr::default(),
            hired: AtomicUsize::new(0),
            caller: std::thread::current(),
            pool,
            lingers: rayon::current_thread_index().is_none(),
        }
    }

    /// Takes away the free seats, and waits for the helpers inside.
    fn close(&self) {
        let is_busy = |door: u64| !door.is_multiple_of(ASLEEP);
        if is_busy(self.door.fetch_and(!(JOB - SEAT), SeqCst)) {
            let since = Instant::now();
            while is_busy(self.door.load(SeqCst)) && since.elapsed() < PATIENCE {
                std::hint::spin_loop();
            }
            while is_busy(self.door.fetch_or(ASLEEP, SeqCst)) {
                std::thread::park();
            }
        }
    }

    fn help(&self, number: usize) {
        let (mut served, mut since) = (None, Instant::now());
        loop {
            let is_open = move |door: u64| door % JOB >= SEAT && served != Some(door / JOB);
            if let Ok(door) = self.door.fetch_update(SeqCst, SeqCst, |door| is_open(door).then(|| door - SEAT + INSIDE))
            {
                // SAFETY: the job was set before its seats, and lives until `close` has seen this thread go out.
                let job = unsafe { &*self.job.load(SeqCst) };
                job.guarded(|| (job.work)(number));
                if self.door.fetch_sub(INSIDE, SeqCst) % SEAT == ASLEEP + INSIDE {
                    self.caller.unpark();
                }
                (served, since) = (Some(door / JOB), Instant::now());
            } else if self.lingers && since.elapsed() < PATIENCE {
                std::hint::spin_loop();
            } else {
                self.hired.fetch_sub(1, SeqCst);
                // A job that has just begun may have counted on this thread.
                if !is_open(self.door.load(SeqCst)) {
                    return;
                }
                self.hired.fetch_add(1, SeqCst);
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
            while since.elapsed() < PATIENCE * pause / 100 {}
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
