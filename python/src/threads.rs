//! The threads that runs use, and how a run lets Python go on meanwhile.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use pointfuse::Monitor;
use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

/// The module's own pool, which is started on first use. Unlike rayon's global one, it can be replaced.
static POOL: Mutex<Option<Arc<ThreadPool>>> = Mutex::new(None);
/// The threads that the user asked for, or 0 for rayon's default.
static WANTED: AtomicUsize = AtomicUsize::new(0);
/// The calls that are working without the GIL.
static DETACHED: AtomicUsize = AtomicUsize::new(0);
/// The forks that cut such a call off, which may have left its program locked for ever.
static CUT_OFF: AtomicU64 = AtomicU64::new(0);

const MOST_THREADS: usize = 1024;
/// How long a signal may wait for its handler to run.
pub const PATIENCE: Duration = Duration::from_millis(20);

/// Locks state that is used only with the GIL, so that it is never locked when Python forks.
fn lock<'a, T>(_: Python, mutex: &'a Mutex<T>) -> MutexGuard<'a, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn start(threads: usize) -> PyResult<Arc<ThreadPool>> {
    let builder = ThreadPoolBuilder::new().num_threads(threads).thread_name(|index| format!("pointfuse-{index}"));
    let pool =
        builder.build().map_err(|error| PyRuntimeError::new_err(format!("threads cannot be started: {error}")))?;
    Ok(Arc::new(pool))
}

pub fn pool(py: Python) -> PyResult<Arc<ThreadPool>> {
    match &mut *lock(py, &POOL) {
        Some(pool) => Ok(pool.clone()),
        none => Ok(none.insert(start(WANTED.load(Relaxed))?).clone()),
    }
}

/// The most threads that one call uses.
#[pyfunction]
pub fn get_num_threads(py: Python) -> PyResult<usize> {
    Ok(pool(py)?.current_num_threads())
}

/// Sets the most threads that one call uses, and returns the previous number. Results do not depend on it.
#[pyfunction]
pub fn set_num_threads(py: Python, n: i64) -> PyResult<usize> {
    let Some(threads) = usize::try_from(n).ok().filter(|threads| (1..=MOST_THREADS).contains(threads)) else {
        return Err(PyValueError::new_err(format!("the number of threads must be from 1 to {MOST_THREADS}, not {n}")));
    };
    let previous = get_num_threads(py)?;
    if threads != previous {
        *lock(py, &POOL) = Some(start(threads)?);
    }
    WANTED.store(threads, Relaxed);
    Ok(previous)
}

/// Forgets the threads that a forked child has not inherited.
#[pyfunction]
pub fn after_fork(py: Python) {
    // Dropping the pool would signal its threads, under locks that they may have held.
    std::mem::forget(lock(py, &POOL).take());
    CUT_OFF.fetch_add((DETACHED.swap(0, Relaxed) > 0).into(), Relaxed);
}

/// A number that changes when the programs made so far can no longer be used.
pub fn generation() -> u64 {
    CUT_OFF.load(Relaxed)
}

/// Does `work` without the GIL.
pub fn detached<T: Send>(py: Python, work: impl FnOnce() -> T + Send) -> T {
    DETACHED.fetch_add(1, Relaxed);
    let result = py.detach(work);
    DETACHED.fetch_sub(1, Relaxed);
    result
}

/// Does `work` without the GIL, while Python handles signals. If a handler raises, `monitor` is cancelled.
pub fn interruptible<T: Send>(
    py: Python,
    pool: &ThreadPool,
    monitor: &Monitor,
    work: impl FnOnce() -> T + Send,
) -> PyResult<T> {
    let threading = py.import("threading")?;
    if !threading.call_method0("current_thread")?.is(threading.call_method0("main_thread")?) {
        return Ok(detached(py, work));
    }
    // Handlers run on the main thread alone, so it waits while one of the pool's takes its place.
    detached(py, || {
        let mut result = None;
        let (slot, (working, ended)) = (&mut result, mpsc::channel::<()>());
        pool.in_place_scope(|scope| {
            scope.spawn(move |_| {
                *slot = Some(work());
                drop(working);
            });
            while ended.recv_timeout(PATIENCE) == Err(RecvTimeoutError::Timeout) {
                Python::attach(|py| py.check_signals()).inspect_err(|_| monitor.cancel())?;
            }
            PyResult::Ok(())
        })?;
        Ok(result.expect("the scope has waited for the work"))
    })
}
