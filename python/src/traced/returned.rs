//! Makes what a traced function returns, from the arrays of its plan.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyList, PyTuple};

use super::arrays::{Layout, Slots, Start};
use crate::kept::intern;
use crate::results;

/// How to make what the function returns.
pub enum Returned {
    Constant(Py<PyAny>),
    /// The object in a slot.
    Whole(usize),
    /// A view, and whether it may be written.
    View(Layout, Start, bool),
    /// The one element of the array in a slot, as NumPy's scalar or as Python's number.
    Scalar(usize),
    Number(usize),
    Tuple(Vec<Returned>),
    List(Vec<Returned>),
    /// What a Python function makes of other results.
    Made(Py<PyAny>, Vec<Returned>),
}

impl<'py> FromPyObject<'_, 'py> for Returned {
    type Error = PyErr;

    fn extract(tuple: Borrowed<'_, 'py, PyAny>) -> PyResult<Returned> {
        let first = tuple.get_item(1)?;
        Ok(match tuple.get_item(0)?.extract()? {
            "constant" => Returned::Constant(first.unbind()),
            "whole" => Returned::Whole(first.extract()?),
            "view" => Returned::View(first.extract()?, tuple.get_item(2)?.extract()?, tuple.get_item(3)?.extract()?),
            "scalar" => Returned::Scalar(first.extract()?),
            "number" => Returned::Number(first.extract()?),
            "tuple" => Returned::Tuple(first.extract()?),
            "list" => Returned::List(first.extract()?),
            "made" => Returned::Made(first.unbind(), tuple.get_item(2)?.extract()?),
            other => return Err(PyValueError::new_err(format!("`{other}` is no kind of result"))),
        })
    }
}

impl Returned {
    pub fn make<'py>(&self, py: Python<'py>, slots: &Slots<'py>) -> PyResult<Bound<'py, PyAny>> {
        let all = |items: &[Returned]| items.iter().map(|item| item.make(py, slots)).collect::<PyResult<Slots>>();
        match self {
            Returned::Constant(object) => Ok(object.bind(py).clone()),
            Returned::Whole(slot) => Ok(slots[*slot].clone()),
            Returned::View(layout, start, is_writable) => layout.view(*start, slots, *is_writable),
            Returned::Scalar(slot) => results::returned(slots[*slot].clone()),
            Returned::Number(slot) => slots[*slot].call_method0(intern!(py, "item")),
            Returned::Tuple(items) => Ok(PyTuple::new(py, all(items)?)?.into_any()),
            Returned::List(items) => Ok(PyList::new(py, all(items)?)?.into_any()),
            Returned::Made(maker, items) => maker.bind(py).call1(PyTuple::new(py, all(items)?)?),
        }
    }

    pub fn has_only_views_that(&self, fit: &impl Fn(&Layout, Start) -> bool) -> bool {
        match self {
            Returned::View(layout, start, _) => fit(layout, *start),
            Returned::Tuple(items) | Returned::List(items) | Returned::Made(_, items) => {
                items.iter().all(|item| item.has_only_views_that(fit))
            }
            _ => true,
        }
    }
}
