//! Python objects that are made on first use and then kept.
//!
//! These replace PyO3's `PyOnceLock` and `intern!`, which give up the GIL while they hold a lock. If another thread
//! forks just then, the child waits for that lock for ever.

use std::convert::Infallible;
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
        let Ok(value) = self.get_or_try_init(py, || Ok::<_, Infallible>(make()));
        value
    }

    #[inline]
    pub fn get_or_try_init<E>(&self, py: Python, make: impl FnOnce() -> Result<T, E>) -> Result<&T, E> {
        self.get(py).map_or_else(|| self.init(make), Ok)
    }

    #[cold]
    fn init<E>(&self, make: impl FnOnce() -> Result<T, E>) -> Result<&T, E> {
        make().map(|made| self.0.get_or_init(|| made))
    }
}

impl Kept<Py<PyAny>> {
    /// The attribute `name` of a module.
    pub fn import<'py>(&self, py: Python<'py>, module: &str, name: &str) -> PyResult<&Bound<'py, PyAny>> {
        Ok(self.get_or_try_init(py, || py.import(module)?.getattr(name).map(Bound::unbind))?.bind(py))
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
