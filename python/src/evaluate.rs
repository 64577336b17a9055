//! `pointfuse.evaluate`: finds a formula in the cache, and its inputs in a mapping or the caller's frame.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use pyo3::exceptions::{PyKeyError, PyTypeError, PyUserWarning};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyMapping, PyString, PyTuple};

use crate::compile::{Options, parse};
use crate::constants::{Constants, NULL};
use crate::error::{FormulaError, Result, warn};
use crate::function::Compiled;
use crate::kept::{Kept, intern};
use crate::run::Request;
use crate::signature::unknown_keyword;
use crate::tables;

/// What the cache may hold, in values of graphs and bytes of text, and what each entry weighs besides.
const BUDGET: usize = 1 << 20;
const ENTRY: usize = 1 << 10;

/// Functions by their text, or by a tuple of that and how it was compiled.
static CACHE: Kept<Py<PyDict>> = Kept::new();

fn cache(py: Python<'_>) -> &Bound<'_, PyDict> {
    CACHE.get_or_init(py, || PyDict::new(py).unbind()).bind(py)
}

/// The function for this text, in which the constants that one of the `scopes` binds are inputs.
fn for_text<'py>(
    text: &Bound<'py, PyString>,
    backend: &str,
    scopes: [Option<&Bound<'py, PyAny>>; 2],
) -> Result<Bound<'py, Compiled>> {
    let options = (backend != "auto").then(|| Options::on(backend));
    // Nearly every call wants the function that its text has with no options and no constant bound.
    let usual = if options.is_none() { cache(text.py()).get_item(text)? } else { None };
    let usual = usual.and_then(|found| found.cast_into::<Compiled>().ok());
    let constants = usual.as_ref().map_or(Constants::ALL, |usual| usual.get().constants);
    let mut bound = Constants::default();
    for scope in scopes.into_iter().flatten() {
        if !constants.is_empty() && is_explicit(scope)? {
            bound.bits |= constants.bound_in(scope)?.bits;
        }
    }
    match usual {
        Some(usual) if bound.is_empty() => Ok(usual),
        _ => cached(text, options, bound),
    }
}

/// The function for this text, in which the `bound` constants are inputs.
fn cached<'py>(
    text: &Bound<'py, PyString>,
    options: Option<Options>,
    bound: Constants,
) -> Result<Bound<'py, Compiled>> {
    static WEIGHT: AtomicUsize = AtomicUsize::new(0);
    let (py, cache) = (text.py(), cache(text.py()));
    let key = if options.is_none() && bound.is_empty() {
        text.clone().into_any()
    } else {
        let options = options
            .as_ref()
            .map(|options| (&options.backend, options.contract, options.max_steps, format!("{:?}", options.limits)));
        (text, options, bound.bits).into_pyobject(py)?.into_any()
    };
    if let Some(found) = cache.get_item(&key)? {
        return Ok(found.cast_into().map_err(PyErr::from)?);
    }
    let (source, names) = (text.to_str()?, bound.names().map(String::from).collect());
    let compiled = parse(py, source, options.unwrap_or_else(|| Options::on("auto")), names, None)?;
    let weight = ENTRY + source.len() + compiled.function.size();
    if WEIGHT.fetch_add(weight, Relaxed) > BUDGET {
        WEIGHT.store(weight, Relaxed);
        cache.clear();
    }
    let compiled = Bound::new(py, compiled)?;
    cache.set_item(key, &compiled)?;
    Ok(compiled)
}

/// The same formula with the constant `name` as an input, if it reads such a constant.
pub fn rebound<'py>(py: Python<'py>, compiled: &Compiled, name: &str) -> Result<Option<Bound<'py, Compiled>>> {
    let Some(text) = compiled.text.as_deref().filter(|_| compiled.constants.contains(name)) else { return Ok(None) };
    let bound = Constants::ALL.filter(|constant| constant == name || compiled.position(constant).is_some());
    let other = cached(&PyString::new(py, text), Some(compiled.options.clone()), bound)?;
    Ok(other.get().position(name).map(|_| other.clone()))
}

/// The value that a mapping or a table has for a name.
pub fn look_up<'py>(scope: &Bound<'py, PyAny>, key: &Bound<'py, PyString>) -> PyResult<Option<Bound<'py, PyAny>>> {
    if let Ok(dict) = scope.cast_exact::<PyDict>() {
        return dict.get_item(key);
    }
    match scope.get_item(key) {
        Ok(value) => Ok(Some(value)),
        Err(error) if error.is_instance_of::<PyKeyError>(scope.py()) => Ok(None),
        Err(error) => {
            let message = format!("`{key}` cannot be read from `variables`, a {}: {error}", scope.get_type().name()?);
            Err(PyTypeError::new_err(message))
        }
    }
}

/// Whether `variables` binds names on purpose, unlike a table, whose columns are there anyway.
fn is_explicit(variables: &Bound<PyAny>) -> PyResult<bool> {
    let is_dataset = || variables.hasattr(intern!(variables.py(), "data_vars"));
    Ok(variables.is_instance_of::<PyDict>() || variables.cast::<PyMapping>().is_ok() && !is_dataset()?)
}

/// The function to run on a table. A column named `null` is an input. One that has the name of any other constant that
/// the formula reads is not, and gets a warning.
pub fn with_columns_of<'py>(mut this: Bound<'py, Compiled>, table: &Bound<PyAny>) -> Result<Bound<'py, Compiled>> {
    let py = this.py();
    for name in this.get().constants.names() {
        let has_column = || matches!(look_up(table, &PyString::new(table.py(), name)), Ok(Some(_)));
        match rebound(py, this.get(), name) {
            Ok(Some(other)) if name == NULL && has_column() => this = other,
            Ok(Some(_)) if has_column() => {
                let message = format!("`{name}` is the constant here; to read the column, write it in backticks");
                warn::<PyUserWarning>(py, message)?;
            }
            _ => {}
        }
    }
    Ok(this)
}

/// The function to run on the caller's variables, of which one may be named `null`.
fn with_variables_of_caller(this: Bound<'_, Compiled>) -> Result<Bound<'_, Compiled>> {
    let py = this.py();
    let Some(caller) = Caller::find(py)? else { return Ok(this) };
    let has_null = caller.get(intern!(py, NULL))?.is_some();
    caller.release()?;
    Ok(if has_null { rebound(py, this.get(), NULL)?.unwrap_or(this) } else { this })
}

/// The variables of the Python code that is calling.
struct Caller<'py> {
    frame: Bound<'py, PyAny>,
    locals: Bound<'py, PyAny>,
    globals: Bound<'py, PyAny>,
}

impl<'py> Caller<'py> {
    fn find(py: Python<'py>) -> PyResult<Option<Caller<'py>>> {
        // SAFETY: both give a borrowed reference, or null if no Python code is running.
        let found = unsafe {
            let frame = Bound::from_borrowed_ptr_or_opt(py, ffi::PyEval_GetFrame().cast());
            frame.zip(Bound::from_borrowed_ptr_or_opt(py, ffi::PyEval_GetGlobals()))
        };
        let Some((frame, globals)) = found else { return Ok(None) };
        Ok(Some(Caller { locals: frame.getattr(intern!(py, "f_locals"))?, frame, globals }))
    }

    fn get(&self, key: &Bound<'py, PyString>) -> PyResult<Option<Bound<'py, PyAny>>> {
        look_up(&self.locals, key)?.map_or_else(|| look_up(&self.globals, key), |value| Ok(Some(value)))
    }

    /// Before Python 3.13, a function's `f_locals` is a copy that the frame keeps, which would stop `del`
    /// from freeing an array. Unless something else holds the copy, this takes the variables out of it again.
    fn release(self) -> PyResult<()> {
        const IS_FUNCTION: i32 = 1;
        let py = self.frame.py();
        // SAFETY: it reads the count of a live object.
        let is_ours = unsafe { ffi::Py_REFCNT(self.locals.as_ptr()) } == 2;
        let Some(copy) = self.locals.cast_exact::<PyDict>().ok().filter(|_| is_ours) else { return Ok(()) };
        let code = self.frame.getattr(intern!(py, "f_code"))?;
        if code.getattr(intern!(py, "co_flags"))?.extract::<i32>()? & IS_FUNCTION == 0 {
            return Ok(());
        }
        for name in code.getattr(intern!(py, "co_varnames"))?.cast::<PyTuple>()?.iter_borrowed() {
            if copy.contains(name)? {
                copy.del_item(name)?;
            }
        }
        Ok(())
    }
}

/// Evaluates a formula in one pass over its inputs.
///
/// The inputs may be numbers, or arrays of NumPy, pandas, xarray, Polars, Arrow, Dask, CuPy or PyTorch. Results come
/// in the same library, with its labels and missing values. Several results are a tuple.
///
/// Args:
///     formula: Text such as `"sqrt(a*a + b*b)"`, or anything else that `compile` takes.
///     variables: A mapping or a table that has the inputs which no keyword gives. Without it, they are looked up
///         among the caller's variables.
///     out: An array for the result, or a tuple of arrays for several. It may overlap the inputs.
///     backend: `auto`, `cpu`, `interpreter`, `opencl` or `cuda`; `cuda:1` chooses a device.
///     seed: Makes random draws repeatable.
///     shape: A shape to broadcast the inputs with. If none is an array, it says how many random numbers to draw.
#[pyfunction]
#[pyo3(signature = (formula, variables=None, out=None, backend="auto", *, seed=None, shape=None, **bindings))]
pub fn evaluate<'py>(
    formula: &Bound<'py, PyAny>,
    variables: Option<&Bound<'py, PyAny>>,
    out: Option<&Bound<'py, PyAny>>,
    backend: &str,
    seed: Option<&Bound<'py, PyAny>>,
    shape: Option<&Bound<'py, PyAny>>,
    bindings: Option<&Bound<'py, PyDict>>,
) -> Result<Bound<'py, PyAny>> {
    let py = formula.py();
    let mut this = if let Ok(text) = formula.cast::<PyString>() {
        for_text(text, backend, [bindings.map(Bound::as_any), variables])?
    } else if let (Ok(compiled), "auto") = (formula.cast::<Compiled>(), backend) {
        compiled.clone()
    } else {
        let compiled = py.import("pointfuse._compile")?.call_method1("for_backend", (formula, backend))?;
        compiled.cast_into().map_err(PyErr::from)?
    };
    let table = match variables {
        Some(table) if !is_explicit(table)? => Some(tables::opened(table, this.get(), bindings)?),
        _ => None,
    };
    if let Some(table) = &table {
        this = with_columns_of(this, table)?;
    } else if variables.is_none() && !this.get().constants.is_empty() && this.get().constants.contains(NULL) {
        this = with_variables_of_caller(this)?;
    }
    let compiled = this.get();
    let mut request = Request::default();
    for (key, _) in bindings.into_iter().flatten() {
        let name: &str = key.extract()?;
        if compiled.position(name).is_none() {
            return Err(unknown_keyword(&compiled.function, name).into());
        }
    }
    let needs_caller = variables.is_none() && bindings.map_or(0, |bindings| bindings.len()) < compiled.keys.len();
    let caller = if needs_caller { Caller::find(py)? } else { None };
    for (position, (key, name)) in compiled.keys.iter().zip(compiled.function.inputs()).enumerate() {
        let key = key.bind(py);
        // Keywords and variables have Python's spelling of a name. A table's columns have the user's.
        let respelt = compiled.signature.respelt(position).map(|spelling| PyString::new(py, spelling));
        let in_code = respelt.as_ref().unwrap_or(key);
        let in_either_spelling = |scope| match (look_up(scope, key)?, &respelt) {
            (None, Some(respelt)) => look_up(scope, respelt),
            (value, _) => Ok(value),
        };
        let mut value = bindings.map_or(Ok(None), |bindings| in_either_spelling(bindings.as_any()))?;
        value = match (value, &table, variables, &caller) {
            (None, Some(table), ..) => look_up(table, key)?,
            (None, _, Some(variables), _) => in_either_spelling(variables)?,
            (None, .., Some(caller)) => caller.get(in_code)?,
            (value, ..) => value,
        };
        if value.is_none() {
            value = compiled.signature.default_of(py, name)?;
        }
        let place = if variables.is_some() { "in `variables`" } else { "among the caller's variables" };
        request.values.push(value.ok_or_else(|| FormulaError::new_err(format!("there is no `{name}` {place}")))?);
    }
    caller.map(Caller::release).transpose()?;
    if !this.is_exact_instance_of::<Compiled>() {
        // It is a traced function, whose own graph only names its inputs.
        let values = PyTuple::new(py, request.values)?;
        return Ok(this.call_method1("_evaluate", (values, out, seed, shape))?);
    }
    for (name, value) in [("out", out), ("seed", seed), ("shape", shape)] {
        value.map(|value| request.set(compiled, name, value)).transpose()?;
    }
    Compiled::call(&this, &mut request)
}
