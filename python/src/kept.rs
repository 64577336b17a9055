//! Python objects that are made on first use and then kept.
//!
//! These replace PyO3's `PyOnceLock` and `intern!`, which give up the GIL while they hold a lock. If another thread
//! forks just then, the child waits for that lock for ever.

use std::sync::OnceLock;

use pyo3::prelude::*;

/// A value that is stored in one step, under the GIL. If two threads make it at once, the first to finish wins.
pub struct Kept<T>(OnceLock<T>);

impl<T> Kept<T> {
    pub const fn new() -> Kept<T> {
        Kept(OnceLock::new())
    }

    #[inline]
    pub fn get(&self, _: Python) -> Option<&T> {
        self.0.get()
    }

    #[inline]
    pub fn get_or_init(&self, py: Python, make: impl FnOnce() -> T) -> &T {
        self.get(py).unwrap_or_else(|| {
            let made = make();
            self.0.get_or_init(|| made)
        })
    }
}

impl Kept<Py<PyAny>> {
    /// The attribute `name` of a module.
    pub fn import<'py>(&self, py: Python<'py>, module: &str, name: &str) -> PyResult<&Bound<'py, PyAny>> {
        if let Some(known) = self.get(py) {
            return Ok(known.bind(py));
        }
        let found = py.import(module)?.getattr(name)?;
        Ok(self.get_or_init(py, || found.unbind()).bind(py))
    }
}

/// The interned Python string with this text.
macro_rules! intern {
    ($py:expr, $text:expr) => {{
        static STRING: $crate::kept::Kept<pyo3::Py<pyo3::types::PyString>> = $crate::kept::Kept::new();
        STRING.get_or_init($py, || pyo3::types::PyString::intern($py, $text).unbind()).bind($py)
    }};
}

pub(crate) use intern;
