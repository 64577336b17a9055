//! Keeps the module usable in a child that Python forks while other threads are making calls.
//!
//! The child must inherit no lock that is held. The fork waits for the library's locks, as [`pointfuse::fork`]
//! describes. The module's own are held only with the GIL, which the forking thread has. Those of PyO3 and NumPy's
//! bindings guard values that are made once, so importing the module makes them all.

use std::cell::Cell;

use pointfuse::fork::{Paused, pause};
use pointfuse::{DType, Tier};
use pyo3::panic::PanicException;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyMapping, PySequence, PyTuple};

use crate::compile::Options;
use crate::{memory, threads};

thread_local! {
    /// Whether this thread's next fork is Python's. A driver may fork to run its linker, and that must not wait.
    static IS_ANNOUNCED: Cell<bool> = const { Cell::new(false) };
    static PAUSED: Cell<Option<Paused>> = const { Cell::new(None) };
}

/// Prepares for forks, when the module is imported.
pub fn watch(module: &Bound<PyModule>) -> PyResult<()> {
    let py = module.py();
    make_lazy_values(module)?;
    // SAFETY: the handlers stay valid, since Python never unloads a module, and in the child they only store.
    if unsafe { libc::pthread_atfork(Some(before), Some(after), Some(after)) } != 0 {
        return Err(pyo3::exceptions::PyMemoryError::new_err("there is no room for a fork handler"));
    }
    let hooks =
        [("before", wrap_pyfunction!(announce, module)?), ("after_in_child", wrap_pyfunction!(start_afresh, module)?)];
    py.import("os")?.call_method("register_at_fork", (), Some(&hooks.into_py_dict(py)?)).map(drop)
}

/// It is too early to pause: a later hook may hand the GIL to a thread that would then wait for the pause to end.
#[pyfunction]
fn announce() {
    IS_ANNOUNCED.set(true);
}

/// Gives up what depends on the parent's other threads.
#[pyfunction]
fn start_afresh(py: Python) {
    threads::forget_threads(py);
    pointfuse::pool::empty();
}

extern "C" fn before() {
    if IS_ANNOUNCED.take() {
        // The library keeps this under a lock that a pause does not cover. Asking waits for whoever holds it.
        let _ = Tier::best();
        PAUSED.set(Some(pause()));
    }
}

extern "C" fn after() {
    let _ = PAUSED.try_with(Cell::take);
}

/// Does once each thing for which PyO3 or NumPy's bindings make a value on first use.
fn make_lazy_values(module: &Bound<PyModule>) -> PyResult<()> {
    let py = module.py();
    memory::descriptor(py, DType::F64)?;
    module.call_method1("parse", ("0", &Options::on("cpu"), PyTuple::empty(py)))?;
    let _wrong_argument = module.call_method1("set_num_threads", (py.None(),));
    let class = py.get_type::<PanicException>();
    let _ = (py.get_type::<PyMapping>(), py.get_type::<PySequence>(), class.module()?);
    class.mro().try_iter()?.size_hint();
    Ok(())
}
