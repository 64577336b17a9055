//! Calls of a traced Python function, when an earlier call has left a trace that fits.
//!
//! `pointfuse._tracing` makes a *variant* from each trace: guards, which say what the function looked at, and the work
//! to do if they all hold. A call that fits a variant does not call the Python function.

mod arrays;
mod guards;
mod plan;
mod returned;

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyTuple};
use pyo3::{PyTraverseError, PyVisit};

use self::guards::{Found, Guard, Spacing};
pub use self::plan::Plan;
use crate::compile::{Options, with_inputs};
use crate::error::Result;
use crate::function::Compiled;
use crate::kept::intern;
use crate::run::Request;

/// Lets Python give a struct as the tuple of these fields.
macro_rules! from_tuple {
    ($name:ident { $($field:ident),* }) => {
        impl<'py> FromPyObject<'_, 'py> for $name {
            type Error = PyErr;

            fn extract(tuple: Borrowed<'_, 'py, PyAny>) -> PyResult<$name> {
                let ($($field),*) = tuple.extract()?;
                Ok($name { $($field),* })
            }
        }
    };
}

use from_tuple;

/// What a variant does.
#[derive(FromPyObject)]
enum Work {
    Plan(Py<Plan>),
    /// One function that serves arrays of any size, and the position of each of its inputs among the objects found.
    Function(Py<Compiled>, Vec<usize>),
}

/// One trace of a function, and the calls that it is right for.
#[pyclass(frozen, module = "pointfuse._native")]
pub struct Variant {
    /// The number of positional arguments, and of keywords.
    counts: (usize, usize),
    guards: Vec<Guard>,
    spacings: Vec<Spacing>,
    /// The values that the function branched on, in order: a plan that gives each as an array, and its bytes.
    decisions: Vec<(Py<Plan>, Vec<u8>)>,
    work: Work,
}

#[pymethods]
impl Variant {
    #[new]
    fn new(
        counts: (usize, usize),
        guards: Vec<Guard>,
        spacings: Vec<Spacing>,
        decisions: Vec<(Py<Plan>, Vec<u8>)>,
        work: Work,
    ) -> Variant {
        Variant { counts, guards, spacings, decisions, work }
    }

    /// Whether it is right for a call without arguments.
    fn is_current(&self, py: Python) -> Result<bool> {
        self.fits(&PyTuple::empty(py), None, &mut Found::new())
    }

    /// Does the work for the call that has just been traced, which `found` these objects.
    fn run<'py>(&self, py: Python<'py>, found: Vec<Bound<'py, PyAny>>) -> Result<Bound<'py, PyAny>> {
        self.work(py, &found)
    }

    fn __traverse__(&self, visit: PyVisit) -> std::result::Result<(), PyTraverseError> {
        self.guards.iter().try_for_each(|guard| guard.traverse(&visit))
    }
}

impl Variant {
    /// Whether it is right for this call. If so, `found` has all that the call reads.
    #[inline]
    fn fits<'py>(
        &self,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
        found: &mut Found<'py>,
    ) -> Result<bool> {
        let py = args.py();
        if self.counts != (args.len(), kwargs.map_or(0, |kwargs| kwargs.len())) {
            return Ok(false);
        }
        found.clear();
        found.push(args.clone().into_any());
        found.push(kwargs.map_or_else(|| py.None().into_bound(py), |kwargs| kwargs.clone().into_any()));
        if !self.guards.iter().all(|guard| guard.holds(py, found))
            || !self.spacings.iter().all(|spacing| spacing.holds(found))
        {
            return Ok(false);
        }
        for (plan, expected) in &self.decisions {
            if !plan.get().gives(py, found, expected)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn work<'py>(&self, py: Python<'py>, found: &[Bound<'py, PyAny>]) -> Result<Bound<'py, PyAny>> {
        match &self.work {
            Work::Plan(plan) => plan.get().call(py, found),
            Work::Function(function, inputs) => {
                let values = inputs.iter().map(|&position| found[position].clone()).collect();
                Compiled::call(function.bind(py), &mut Request { values, ..Request::default() })
            }
        }
    }
}

/// The compiled part of `pointfuse._tracing.TracedFunction`. The graph of its base only names the inputs.
#[pyclass(frozen, subclass, extends = Compiled, module = "pointfuse._native")]
pub struct Traced {
    /// The newest is first.
    #[pyo3(get, name = "_variants")]
    variants: Py<PyList>,
}

impl Traced {
    /// What a call returns, unless no variant fits it.
    #[inline]
    fn attempt<'py>(
        &self,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> Result<Option<Bound<'py, PyAny>>> {
        let (py, mut found) = (args.py(), Found::new());
        for variant in self.variants.bind(py) {
            let variant = variant.cast_exact::<Variant>().map_err(PyErr::from)?.get();
            if variant.fits(args, kwargs, &mut found)? {
                return variant.work(py, &found).map(Some);
            }
        }
        Ok(None)
    }
}

#[pymethods]
impl Traced {
    #[new]
    fn new(
        py: Python,
        inputs: Vec<String>,
        defaults: Py<PyDict>,
        options: Options,
    ) -> Result<PyClassInitializer<Self>> {
        let mut base = Compiled::new(py, with_inputs(&"0".parse()?, &inputs)?, options)?;
        base.signature.defaults = Some(defaults);
        Ok(PyClassInitializer::from(base).add_subclass(Traced { variants: PyList::empty(py).unbind() }))
    }

    #[pyo3(signature = (*args, **kwargs))]
    fn __call__<'py>(
        this: &Bound<'py, Self>,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> Result<Bound<'py, PyAny>> {
        match this.get().attempt(args, kwargs)? {
            Some(result) => Ok(result),
            None => Ok(this.call_method1(intern!(this.py(), "_call_anew"), (args, kwargs))?),
        }
    }

    fn __traverse__(&self, visit: PyVisit) -> std::result::Result<(), PyTraverseError> {
        visit.call(&self.variants)
    }
}
