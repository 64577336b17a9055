//! Tables whose columns are a call's arguments. `pointfuse._tables` knows each library's.

use pyo3::prelude::*;
use pyo3::types::{PyDict, PySet, PyTuple, PyType};

use crate::constants::NULL;
use crate::function::Compiled;
use crate::kept::Kept;
use crate::lent::is_plain;

/// The names that a table may have to give values for: the inputs that no keyword binds, and perhaps `null`.
fn wanted<'a>(compiled: &'a Compiled, keywords: Option<&Bound<PyDict>>) -> Vec<&'a str> {
    let Compiled { function, signature, constants, .. } = compiled;
    let position = |key: Bound<PyAny>| signature.position(function, key.extract().ok()?);
    let bound: Vec<usize> = keywords.into_iter().flatten().filter_map(|(key, _)| position(key)).collect();
    let unbound = function.inputs().iter().enumerate().filter(|(at, _)| !bound.contains(at));
    unbound.map(|(_, name)| name.as_str()).chain(constants.contains(NULL).then_some(NULL)).collect()
}

/// A table in a form that can be indexed by name any number of times, which a stream of rows cannot.
pub fn opened<'py>(
    table: &Bound<'py, PyAny>,
    compiled: &Compiled,
    keywords: Option<&Bound<PyDict>>,
) -> PyResult<Bound<'py, PyAny>> {
    static OPENED: Kept<Py<PyAny>> = Kept::new();
    OPENED.import(table.py(), "pointfuse._tables", "opened")?.call1((table, wanted(compiled, keywords)))
}

/// The opened table, if a call has just one positional argument and that is a table of the function's inputs.
#[inline]
pub fn given_alone<'py>(
    this: &Bound<'py, Compiled>,
    args: &Bound<'py, PyTuple>,
    keywords: Option<&Bound<PyDict>>,
) -> PyResult<Option<Bound<'py, PyAny>>> {
    static GIVEN_ALONE: Kept<Py<PyAny>> = Kept::new();
    if args.len() != 1 {
        return Ok(None);
    }
    let (py, only) = (this.py(), args.get_borrowed_item(0)?);
    if is_plain(&only) || !may_be_table(only.get_type())? {
        return Ok(None);
    }
    let (wanted, has_order) = (wanted(this.get(), keywords), this.get().function.check_positional().is_ok());
    let table = GIVEN_ALONE.import(py, "pointfuse._tables", "given_alone")?.call1((only, this, wanted, has_order))?;
    Ok(Some(table).filter(|table| !table.is_none()))
}

/// Asking Python would add a fifth to a call with one of NumPy's scalars, so the classes that are not are remembered.
fn may_be_table(class: Bound<PyType>) -> PyResult<bool> {
    const MOST_REMEMBERED: usize = 64;
    static OTHERS: Kept<Py<PySet>> = Kept::new();
    static MAY_BE_TABLE: Kept<Py<PyAny>> = Kept::new();
    let py = class.py();
    let others = OTHERS.get_or_try_init(py, || PySet::empty(py).map(Bound::unbind))?.bind(py);
    if others.contains(&class)? {
        return Ok(false);
    }
    let may_be = MAY_BE_TABLE.import(py, "pointfuse._tables", "may_be_table")?.call1((&class,))?.is_truthy()?;
    if !may_be && others.len() < MOST_REMEMBERED {
        others.add(class)?;
    }
    Ok(may_be)
}
