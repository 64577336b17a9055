//! `pointfuse.evaluate`: finds a formula in the cache, and its inputs in a mapping or the caller's frame.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use pyo3::exceptions::{PyKeyError, PyTypeError, PyUserWarning};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyMapping, PyString, PyTuple};

use crate::error::{FormulaError, Result, warn};
use crate::function::{Compiled, Options, parse};
use crate::kept::{Kept, intern};
use crate::run::Request;
use crate::signature::unknown_keyword;

/// The constants that an explicit binding turns into inputs.
const CONSTANTS: [&str; 3] = ["pi", "e", "π"];
/// What the cache may hold, in values of graphs and bytes of text, and what each entry weighs besides.
const BUDGET: usize = 1 << 20;
const ENTRY: usize = 1 << 10;

/// Functions by their text, or by a tuple of that and how it was compiled.
static CACHE: Kept<Py<PyDict>> = Kept::new();

/// Whether `text` might read one of the [`CONSTANTS`].
pub fn may_read_constants(text: &str) -> bool {
    !text.is_ascii() || text.split(|c: char| !c.is_ascii_alphabetic()).any(|word| CONSTANTS.contains(&word))
}

/// The function for this text, in which the constants that one of the `scopes` binds are inputs.
fn for_text<'py>(
    text: &Bound<'py, PyString>,
    backend: &str,
    scopes: [Option<&Bound<'py, PyAny>>; 2],
) -> Result<Bound<'py, Compiled>> {
    let (py, options) = (text.py(), (backend != "auto").then(|| Options::on(backend)));
    // Searching the scopes would be a tenth of a small call.
    if options.is_none()
        && let Some(found) = CACHE.get_or_init(py, || PyDict::new(py).unbind()).bind(py).get_item(text)?
        && let Ok(found) = found.cast_into::<Compiled>()
        && !found.get().may_read_constants
    {
        return Ok(found);
    }
    let mut bound = [false; 3];
    for scope in scopes.into_iter().flatten() {
        if is_explicit(scope)? {
            bound[0] |= scope.contains(intern!(py, CONSTANTS[0]))?;
            bound[1] |= scope.contains(intern!(py, CONSTANTS[1]))?;
            bound[2] |= scope.contains(intern!(py, CONSTANTS[2]))?;
        }
    }
    cached(text, options, bound)
}

/// The function for this text. `bound` tells which of the [`CONSTANTS`] are inputs.
fn cached<'py>(
    text: &Bound<'py, PyString>,
    options: Option<Options>,
    bound: [bool; 3],
) -> Result<Bound<'py, Compiled>> {
    static WEIGHT: AtomicUsize = AtomicUsize::new(0);
    let py = text.py();
    let cache = CACHE.get_or_init(py, || PyDict::new(py).unbind()).bind(py);
    let key = match (&options, bound) {
        (None, [false, false, false]) => text.clone().into_any(),
        _ => {
            let options = options.as_ref().map(|options| {
                (&options.backend, options.contract, options.max_steps, format!("{:?}", options.limits))
            });
            (text, options, bound[0], bound[1], bound[2]).into_pyobject(py)?.into_any()
        }
    };
    if let Some(found) = cache.get_item(&key)? {
        return Ok(found.cast_into().map_err(PyErr::from)?);
    }
    let names = CONSTANTS.into_iter().zip(bound).filter(|&(_, bound)| bound).map(|(name, _)| name.into()).collect();
    let source = text.to_str()?;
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
    let Some(text) = compiled.text.as_deref().filter(|_| CONSTANTS.contains(&name)) else { return Ok(None) };
    let is_input = |of: &Compiled, name: &str| of.signature.position(&of.function, name).is_some();
    let bound = CONSTANTS.map(|constant| constant == name || is_input(compiled, constant));
    let other = cached(&PyString::new(py, text), Some(compiled.options.clone()), bound)?;
    Ok(is_input(other.get(), name).then_some(other))
}

/// The value that a mapping or a table has for a name.
fn look_up<'py>(scope: &Bound<'py, PyAny>, key: &Bound<'py, PyString>) -> PyResult<Option<Bound<'py, PyAny>>> {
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

/// Warns if the formula reads a constant that is also the name of one of the table's columns.
fn warn_of_hidden_columns(compiled: &Compiled, table: &Bound<PyAny>) -> Result<()> {
    let py = table.py();
    for name in CONSTANTS {
        let is_constant = compiled.signature.position(&compiled.function, name).is_none();
        let has_column = || matches!(look_up(table, &PyString::new(py, name)), Ok(Some(_)));
        if is_constant && matches!(rebound(py, compiled, name), Ok(Some(_))) && has_column() {
            warn::<PyUserWarning>(
                py,
                format!("`{name}` is the constant here; to read the column, write it in backticks"),
            )?;
        }
    }
    Ok(())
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
/// `formula` is text, or anything else that `compile` takes. Its inputs are looked up in the keyword
/// arguments and then in `variables`, a mapping or a table; without one, among the caller's variables.
///
/// `out` is an array for the result, or a tuple for several, and may overlap the inputs. `backend` is `auto`,
/// `cpu`, `interpreter`, `opencl` or `cuda`; `cuda:1` chooses a device. `seed` fixes random draws, and `shape`
/// broadcasts the run, which gives draws a size.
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
    let this = if let Ok(text) = formula.cast::<PyString>() {
        for_text(text, backend, [bindings.map(Bound::as_any), variables])?
    } else if let (Ok(compiled), "auto") = (formula.cast::<Compiled>(), backend) {
        compiled.clone()
    } else {
        let compiled = py.import("pointfuse._compile")?.call_method1("for_backend", (formula, backend))?;
        compiled.cast_into().map_err(PyErr::from)?
    };
    let compiled = this.get();
    let mut request = Request::default();
    for (name, value) in [("out", out), ("seed", seed), ("shape", shape)] {
        value.map(|value| request.set(compiled, name, value)).transpose()?;
    }
    if let Some(table) = variables
        && !is_explicit(table)?
    {
        warn_of_hidden_columns(compiled, table)?;
    }
    for (key, _) in bindings.into_iter().flatten() {
        let name: &str = key.extract()?;
        if compiled.signature.position(&compiled.function, name).is_none() {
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
            (None, Some(respelt)) if is_explicit(scope)? => look_up(scope, respelt),
            (value, _) => Ok(value),
        };
        let mut value = bindings.map_or(Ok(None), |bindings| in_either_spelling(bindings.as_any()))?;
        value = match (value, variables, &caller) {
            (None, Some(variables), _) => in_either_spelling(variables)?,
            (None, _, Some(caller)) => caller.get(in_code)?,
            (value, ..) => value,
        };
        if value.is_none() {
            value = compiled.signature.default_of(py, name)?;
        }
        let place = if variables.is_some() { "in `variables`" } else { "among the caller's variables" };
        request.values.push(value.ok_or_else(|| FormulaError::new_err(format!("there is no `{name}` {place}")))?);
    }
    caller.map(Caller::release).transpose()?;
    Compiled::call(&this, &mut request)
}
