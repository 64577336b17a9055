//! Runs the fits that `pointfuse._fit` has unwrapped the arguments of.

use pointfuse::fit::{Fit, Outcome, Problem};
use pointfuse::{Arg, DType, Monitor};
use pyo3::prelude::*;

use crate::error::{Result, warn_of_fallback};
use crate::function::Compiled;
use crate::lent::Loans;
use crate::memory::{self, Memory};
use crate::run::not_native;
use crate::{pool, threads};

/// Fits end within a blink, and so need no thread to listen for Ctrl-C, if their iterations take no more operations
/// than this at worst.
const BRIEF: usize = 1 << 29;

/// A problem, whose values are plain numbers, NumPy's, CuPy's or PyTorch's arrays, or DLPack capsules.
#[derive(FromPyObject)]
pub struct Given<'py> {
    observed: Bound<'py, PyAny>,
    variables: Vec<(String, Bound<'py, PyAny>)>,
    starts: Vec<(String, Bound<'py, PyAny>)>,
    bounds: Vec<(String, Bound<'py, PyAny>, Bound<'py, PyAny>)>,
    sigma: Option<Bound<'py, PyAny>>,
    validity: Option<Bound<'py, PyAny>>,
    absolute_sigma: bool,
    axes: Vec<isize>,
    max_iterations: Option<u32>,
}

/// The objects whose memory a call uses.
#[derive(Default)]
struct Held<'py> {
    loans: Loans<'py>,
    objects: Vec<Bound<'py, PyAny>>,
}

impl<'py> Held<'py> {
    /// The elements of an array, which stay valid while this lives.
    fn memory(&mut self, name: &str, array: &Bound<'py, PyAny>, is_output: bool) -> PyResult<Memory> {
        let mut array = memory::scalar_as_array(array)?.unwrap_or_else(|| array.clone());
        self.loans.borrow(&mut array, name, is_output)?;
        self.objects.push(array.clone());
        Memory::of(&array, name)?.ok_or_else(not_native)
    }

    /// # Safety
    ///
    /// The argument must not outlive this.
    unsafe fn arg<'a>(&mut self, name: &str, value: &Bound<'py, PyAny>) -> Result<Arg<'a>> {
        match memory::scalar(value)? {
            Some(number) => Ok(number.into()),
            // SAFETY: this holds the owner of the elements, for as long as the caller promises.
            None => Ok(unsafe { self.memory(name, value, false)?.view()? }.into()),
        }
    }

    /// A new array of `f64`, from the library of the arguments.
    fn allocate(&self, py: Python<'py>, shape: &[usize]) -> PyResult<Bound<'py, PyAny>> {
        if let Some(model) = self.loans.model() {
            return model.allocate(DType::F64, shape);
        }
        // SAFETY: the fits write every element before anything reads one.
        unsafe { pool::new_result(py, DType::F64, shape, None) }
    }
}

/// The table of results, as the library lays it out.
#[pyfunction]
pub fn fit<'py>(py: Python<'py>, model: &Compiled, given: Given<'py>) -> Result<Bound<'py, PyAny>> {
    let (mut held, pool, monitor) = (Held::default(), threads::pool(py)?, Monitor::new());
    let observed = held.memory("y", &given.observed, false)?;
    // SAFETY: `held` lives until the fits have ended.
    let mut problem = Problem::new(unsafe { observed.view()? }).axes(&given.axes).absolute_sigma(given.absolute_sigma);
    // SAFETY: likewise.
    let mut arg = |name: &str, value| unsafe { held.arg(name, value) };
    let mut call = model.settings.clone().pool(&pool).monitor(&monitor);
    for (name, value) in &given.variables {
        call = call.bind(name, arg(name, value)?);
    }
    for (name, value) in &given.starts {
        problem = problem.start(name, arg(name, value)?);
    }
    for (name, lower, upper) in &given.bounds {
        problem = problem.bounds(name, arg(name, lower)?, arg(name, upper)?);
    }
    if let Some(sigma) = &given.sigma {
        problem = problem.sigma(arg("sigma", sigma)?);
    }
    if let Some(validity) = &given.validity {
        problem = problem.validity(arg("y", validity)?);
    }
    let iterations = given.max_iterations.unwrap_or(Problem::DEFAULT_MAX_ITERATIONS);
    problem = problem.max_iterations(iterations);

    let table = held.allocate(py, &problem.table_shape()?)?;
    // SAFETY: `held` has the table, which is new, so nothing else can see it until it is returned.
    let out = unsafe { held.memory("out", &table, true)?.view_mut()? };
    held.loans.wait(py)?;
    // An iteration adds up the products of each two columns: the derivatives and the residual.
    let columns = given.starts.len() + 1;
    let work = [model.work, columns * columns, iterations as usize].into_iter().chain(observed.shape);
    let is_brief = model.function.is_element_wise() && work.fold(1, usize::saturating_mul) < BRIEF;
    let run = || model.program.fit_into(&problem, &call, out);
    let outcome = if is_brief { threads::detached(py, run) } else { threads::interruptible(py, &monitor, run)? };
    outcome.map_err(|error| model.raise(error))?;
    warn_of_fallback(py, &monitor)?;
    Ok(table)
}

/// The words for the outcomes, in the order of their numbers.
#[pyfunction]
pub fn outcomes() -> Vec<String> {
    Outcome::ALL.iter().map(Outcome::to_string).collect()
}
