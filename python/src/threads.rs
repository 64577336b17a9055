//! The threads that runs use, and how a run lets Python go on meanwhile.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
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
/// Idle threads that do the main thread's long calls while it handles signals, each a pool of one. They are apart from
/// [`POOL`], where other threads' calls could keep one waiting. There are several only if a signal handler makes a call.
static STAND_INS: Mutex<Vec<Arc<ThreadPool>>> = Mutex::new(Vec::new());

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
#[cfg(unix)]
pub fn forget_threads(py: Python) {
    // Dropping a pool would signal its threads, under locks that they may have held.
    std::mem::forget((lock(py, &POOL).take(), std::mem::take(&mut *lock(py, &STAND_INS))));
}

/// Does `work` without the GIL. It must end soon, because a fork waits for it.
pub fn detached<T: Send>(py: Python, work: impl FnOnce() -> T + Send) -> T {
    py.detach(|| pointfuse::fork::postpone(work))
}

/// Does a run of any length without the GIL, while Python handles signals. If a handler raises, `monitor` is cancelled.
pub fn interruptible<T: Send>(py: Python, monitor: &Monitor, run: impl FnOnce() -> T + Send) -> PyResult<T> {
    let threading = py.import("threading")?;
    if !threading.call_method0("current_thread")?.is(threading.call_method0("main_thread")?) {
        return Ok(py.detach(run));
    }
    // Handlers run on the main thread alone, so it waits while another takes its place.
    let idle = lock(py, &STAND_INS).pop();
    let stand_in = idle.map_or_else(|| start(1), Ok)?;
    let outcome = py.detach(|| {
        let mut result = None;
        let (slot, (working, ended)) = (&mut result, mpsc::channel::<()>());
        stand_in.in_place_scope(|scope| {
            scope.spawn(move |_| {
                *slot = Some(run());
                drop(working);
            });
            while ended.recv_timeout(PATIENCE) == Err(RecvTimeoutError::Timeout) {
                Python::attach(|py| py.check_signals()).inspect_err(|_| monitor.cancel())?;
            }
            PyResult::Ok(())
        })?;
        Ok(result.expect("the scope has waited for the run"))
    });
    lock(py, &STAND_INS).push(stand_in);
    outcome
}
