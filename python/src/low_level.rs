//! A function as C code that SciPy calls.
//!
//! SciPy takes a capsule whose pointer is the code, whose name is its signature, and whose context it passes last.

use std::ffi::{CStr, c_int, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::NonNull;
use std::slice;

use pointfuse::{Backend, Cpu, Point, Tier};
use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use smallvec::{SmallVec, smallvec};

use crate::error::{Result, raise};
use crate::function::Compiled;

/// What a capsule's context points to.
struct Context {
    point: Point<[f64], f64>,
    text: Option<Box<str>>,
}

/// The `scipy.LowLevelCallable` of a function, for the SciPy function with this name and its relatives.
pub fn callable<'py>(py: Python<'py>, compiled: &Compiled, caller: &str) -> Result<Bound<'py, PyAny>> {
    let (code, signature): (*mut c_void, &CStr) = match caller {
        "quad" => (integrand as _, c"double (int, double *, void *)"),
        "generic_filter" => (filter as _, c"int (double *, intptr_t, double *, void *)"),
        "geometric_transform" => (mapping as _, c"int (intptr_t *, double *, int, int, void *)"),
        _ => return refuse(&format!("serves 'quad', 'generic_filter' or 'geometric_transform', not '{caller}'")),
    };
    let Compiled { function, options, .. } = compiled;
    if options.contract || options.max_steps.is_some() {
        return refuse("cannot follow `contract` or `max_steps`: compile the function without them");
    }
    if !function.is_element_wise() || function.is_random() {
        return refuse("takes single numbers, so the function cannot have reductions, views, look-ups or draws");
    }
    if caller != "geometric_transform" && function.outputs().len() != 1 {
        return refuse(&format!("needs a function with one output for '{caller}'"));
    }
    let point = match &*options.backend {
        "interpreter" => Tier::Interpreter.create_program(function).and_then(|program| program.slice_point()),
        _ => Cpu.create_program(function).map_err(Into::into).and_then(|program| program.slice_point()),
    };
    let context =
        Box::new(Context { point: point.map_err(|error| compiled.raise(error))?, text: compiled.text.clone() });
    let code = NonNull::new(code).expect("a function has an address");
    // SAFETY: the code has that signature and lasts for ever, and `release` frees just what is set as the context.
    let capsule = unsafe { PyCapsule::new_with_pointer_and_destructor(py, code, signature, Some(release))? };
    capsule.set_context(Box::into_raw(context).cast())?;
    Ok(py.import("scipy")?.call_method1("LowLevelCallable", (capsule,))?)
}

fn refuse<T>(reason: &str) -> Result<T> {
    Err(PyValueError::new_err(format!("`low_level` {reason}")).into())
}

unsafe extern "C" fn release(capsule: *mut ffi::PyObject) {
    // SAFETY: `callable` has given the capsule a boxed context, or has failed before it gave it any.
    unsafe {
        if let Some(context) = NonNull::new(ffi::PyCapsule_GetContext(capsule)) {
            drop(Box::from_raw(context.cast::<Context>().as_ptr()));
        }
    }
}

impl Context {
    /// Writes the results at a point. If that fails it sets Python's exception, unless one is set already.
    #[inline(always)]
    fn call(&self, args: &[f64], results: &mut [f64]) -> bool {
        let error = match catch_unwind(AssertUnwindSafe(|| self.point.call_slice(args, results))) {
            Ok(Ok(())) => return true,
            Ok(Err(error)) => raise(error, self.text.as_deref()).0,
            Err(_) => PyRuntimeError::new_err("pointfuse has a bug, and panicked"),
        };
        Python::attach(|py| PyErr::take(py).unwrap_or(error).restore(py));
        false
    }
}

/// `quad` has no way to hear of a failure. It goes on with NaN, and Python finds the exception when it returns.
unsafe extern "C" fn integrand(count: c_int, args: *const f64, context: &Context) -> f64 {
    let mut result = [f64::NAN];
    // SAFETY: SciPy gives so many numbers.
    context.call(unsafe { slice::from_raw_parts(args, count as usize) }, &mut result);
    result[0]
}

unsafe extern "C" fn filter(window: *const f64, count: isize, result: *mut f64, context: &Context) -> c_int {
    let mut value = [0.0];
    // SAFETY: SciPy gives so many numbers, and room for one.
    unsafe {
        let is_fine =
            context.call(if count > 0 { slice::from_raw_parts(window, count as usize) } else { &[] }, &mut value);
        result.write(value[0]);
        is_fine.into()
    }
}

unsafe extern "C" fn mapping(
    to: *const isize,
    from: *mut f64,
    to_axes: c_int,
    from_axes: c_int,
    context: &Context,
) -> c_int {
    let mut results: SmallVec<[f64; 8]> = smallvec![0.0; from_axes as usize];
    // SAFETY: SciPy gives a coordinate for each axis of its output, and room for each of its input.
    unsafe {
        let args: SmallVec<[f64; 8]> = (0..to_axes as usize).map(|axis| to.add(axis).read() as f64).collect();
        let is_fine = context.call(&args, &mut results);
        results.iter().enumerate().for_each(|(axis, &coordinate)| from.add(axis).write(coordinate));
        is_fine.into()
    }
}
