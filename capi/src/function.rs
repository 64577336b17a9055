//! Compiling a formula, and evaluating it at one point.

use std::ffi::{CString, c_char};
use std::ptr::NonNull;
use std::sync::OnceLock;

use pointfuse::{Backend, Cpu, CpuProgram, Function, ParseOptions, Point, Result};

use crate::failure::guard;
use crate::pointers::{given, items, text};
use crate::pointfuse_options;

/// A compiled formula.
pub struct pointfuse_function {
    pub(crate) program: CpuProgram<Function>,
    inputs: Vec<CString>,
    outputs: Vec<CString>,
    /// It is compiled at the first point, since a function may be only for arrays.
    point: OnceLock<Point<[f64], f64>>,
}

impl pointfuse_function {
    #[inline(always)]
    fn point(&self) -> Result<&Point<[f64], f64>> {
        self.point.get().map_or_else(|| self.compile_point(), Ok)
    }

    #[cold]
    fn compile_point(&self) -> Result<&Point<[f64], f64>> {
        let point = self.program.slice_point()?;
        Ok(self.point.get_or_init(|| point))
    }
}

/// Compiles a formula, or gives NULL. `options` may be NULL.
///
/// Arguments go by position. So unless the options or an `input` statement list the inputs, they must first appear in
/// alphabetical order. If they do not, the function can only tell their names: list those, and compile it again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pointfuse_compile(
    formula: *const c_char,
    options: Option<&pointfuse_options>,
) -> Option<Box<pointfuse_function>> {
    guard(|| {
        // SAFETY: the caller gives a string.
        let (formula, usual) = (unsafe { text(formula, "formula")? }, ParseOptions::default());
        let function = Function::parse_with(formula, options.map_or(&usual, |options| &options.0))?;
        let for_c = |name: &String| CString::new(&**name).expect("it came from a C string");
        let [inputs, outputs] = [function.inputs(), function.outputs()].map(|names| names.iter().map(for_c).collect());
        Ok(Box::new(pointfuse_function {
            program: Cpu.create_program(function)?,
            inputs,
            outputs,
            point: OnceLock::new(),
        }))
    })
}

/// Frees a function, unless it is NULL.
#[unsafe(no_mangle)]
pub extern "C" fn pointfuse_free(function: Option<Box<pointfuse_function>>) {
    guard(|| Ok(function.map(drop)));
}

/// The number of its inputs.
#[unsafe(no_mangle)]
pub extern "C" fn pointfuse_input_count(function: Option<&pointfuse_function>) -> usize {
    function.map_or(0, |function| function.inputs.len())
}

/// The number of its outputs.
#[unsafe(no_mangle)]
pub extern "C" fn pointfuse_output_count(function: Option<&pointfuse_function>) -> usize {
    function.map_or(0, |function| function.outputs.len())
}

/// The name of an input, which lasts as long as the function. Past the last input it is NULL.
#[unsafe(no_mangle)]
pub extern "C" fn pointfuse_input_name(function: Option<&pointfuse_function>, index: usize) -> *const c_char {
    function.and_then(|function| function.inputs.get(index)).map_or(std::ptr::null(), |name| name.as_ptr())
}

/// The same for an output.
#[unsafe(no_mangle)]
pub extern "C" fn pointfuse_output_name(function: Option<&pointfuse_function>, index: usize) -> *const c_char {
    function.and_then(|function| function.outputs.get(index)).map_or(std::ptr::null(), |name| name.as_ptr())
}

/// The result at one point, of a function with one output. `args` has a value for each input.
///
/// A failure gives NaN. `pointfuse_eval_all` tells that from a result that is NaN. The first point compiles the code for
/// all of them, and no later one that succeeds allocates or locks.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pointfuse_eval(function: Option<&pointfuse_function>, args: *const f64) -> f64 {
    // SAFETY: the caller gives a value for each input.
    unsafe {
        if let Some(pointfuse_function { point, inputs, .. }) = function
            && !args.is_null()
            && let Some(point) = point.get()
            && let Some(result) = point.call_directly(std::slice::from_raw_parts(args, inputs.len()))
        {
            return result;
        }
        eval_guarded(function, args)
    }
}

/// What `pointfuse_eval` does in any case but the usual one. It has the same ABI, so that a jump reaches it.
///
/// cbindgen:ignore
#[inline(never)]
unsafe extern "C" fn eval_guarded(function: Option<&pointfuse_function>, args: *const f64) -> f64 {
    let result = guard(|| {
        let function = given(function, "function")?;
        // SAFETY: the caller gives a value for each input.
        function.point()?.call(unsafe { items(args, function.inputs.len(), "args")? })
    });
    result.unwrap_or(f64::NAN)
}

/// The same for any function. `results` has room for each output, and must not overlap `args`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pointfuse_eval_all(
    function: Option<&pointfuse_function>,
    args: *const f64,
    results: *mut f64,
) -> bool {
    let outcome = guard(|| {
        let function = given(function, "function")?;
        let (results, outputs) = (given(NonNull::new(results), "results")?, function.outputs.len());
        // SAFETY: the caller gives a value for each input, and other memory for each output, which is only written.
        let (args, results) = unsafe {
            (items(args, function.inputs.len(), "args")?, NonNull::slice_from_raw_parts(results, outputs).as_mut())
        };
        function.point()?.call_slice(args, results)
    });
    outcome.is_some()
}
