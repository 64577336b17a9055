//! The library's errors as Python exceptions.

use pointfuse::Monitor;
use pyo3::exceptions::{PyIndexError, PyMemoryError, PyOverflowError, PyRuntimeError, PyRuntimeWarning, PyValueError};
use pyo3::prelude::*;

pyo3::create_exception!(
    pointfuse,
    FormulaError,
    PyValueError,
    "A formula is wrong, does not fit its arguments' types, or exceeds a limit."
);

/// An exception, which the library's errors convert to with `?`.
pub struct Raised(pub PyErr);

pub type Result<T> = std::result::Result<T, Raised>;

impl From<Raised> for PyErr {
    fn from(raised: Raised) -> PyErr {
        raised.0
    }
}

impl From<PyErr> for Raised {
    fn from(error: PyErr) -> Raised {
        Raised(error)
    }
}

impl From<pointfuse::FormulaError> for Raised {
    fn from(error: pointfuse::FormulaError) -> Raised {
        raise(error.into(), None)
    }
}

impl From<pointfuse::Error> for Raised {
    fn from(error: pointfuse::Error) -> Raised {
        raise(error, None)
    }
}

/// The exception for an error of the formula with this text, if it has one.
pub fn raise(error: pointfuse::Error, text: Option<&str>) -> Raised {
    use pointfuse::Error::*;
    let message = if let Formula(error) = &error
        && let Some(name) = error.limit()
    {
        format!("{}; split it up, or raise the entry of `limits` for `{name}`", error.message())
    } else {
        error.to_string()
    };
    let with_excerpt =
        |error: &pointfuse::FormulaError| match text.zip(error.span()).and_then(|(text, span)| excerpt(text, span)) {
            Some(excerpt) => format!("{message}\n{excerpt}"),
            None => message.clone(),
        };
    Raised(match error {
        Formula(error) => FormulaError::new_err(with_excerpt(&error)),
        Overflow(error) => PyOverflowError::new_err(with_excerpt(&error)),
        Index(error) => PyIndexError::new_err(with_excerpt(&error)),
        Missing(error) => PyValueError::new_err(with_excerpt(&error)),
        Argument(_) | Shape(_) => PyValueError::new_err(message),
        OutOfMemory(_) => PyMemoryError::new_err(message),
        _ => PyRuntimeError::new_err(message),
    })
}

/// Issues a warning of the category `W`, from the line of Python that is calling.
pub fn warn<W: pyo3::PyTypeInfo>(py: Python, message: String) -> PyResult<()> {
    py.import("warnings")?.call_method1("warn", (message, py.get_type::<W>())).map(drop)
}

/// Warns if a GPU that was chosen automatically has failed during a run.
pub fn warn_of_fallback(py: Python, monitor: &Monitor) -> PyResult<()> {
    let warn = |error| warn::<PyRuntimeWarning>(py, format!("the CPU finished the job, because {error}"));
    monitor.fallback().map_or(Ok(()), warn)
}

/// The part of a line around `span`, with carets beneath it.
fn excerpt(text: &str, span: std::ops::Range<usize>) -> Option<String> {
    const AROUND: usize = 40;
    let (before, rest) = text.split_at_checked(span.start)?;
    let printable = |c: char| if c.is_control() { ' ' } else { c };
    let mut left: Vec<char> = before.chars().rev().take_while(|&c| c != '\n').take(AROUND).map(printable).collect();
    left.reverse();
    let right: Vec<char> = rest.chars().take_while(|&c| c != '\n').take(2 * AROUND).map(printable).collect();
    let marked = rest.get(..span.len())?.chars().take(right.len()).count().max(1);
    let label = format!("  line {}: ", before.matches('\n').count() + 1);
    let line: String = left.iter().chain(&right).collect();
    Some(format!("{label}{line}\n{}{}", " ".repeat(label.len() + left.len()), "^".repeat(marked)))
}
