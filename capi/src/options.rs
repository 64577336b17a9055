//! The names that a formula may use.

use std::ffi::{c_char, c_void};

use pointfuse::{Error, Function, ParseOptions, Result};

use crate::failure::guard;
use crate::pointers::{given, items, text};

/// The inputs, constants, functions and limits that formulas are compiled with.
#[derive(Default)]
pub struct pointfuse_options(pub(crate) ParseOptions);

/// A function of your own. It gets its arguments, and the context that it was defined with.
pub type pointfuse_callback = Option<unsafe extern "C" fn(args: *const f64, context: *mut c_void) -> f64>;

/// Replaces the options by what `change` makes of them, unless it fails.
fn update(options: Option<&mut pointfuse_options>, change: impl FnOnce(ParseOptions) -> Result<ParseOptions>) -> bool {
    let work = || {
        let pointfuse_options(options) = given(options, "options")?;
        *options = change(options.clone())?;
        Ok(())
    };
    guard(work).is_some()
}

/// New options, which define nothing.
#[unsafe(no_mangle)]
pub extern "C" fn pointfuse_options_new() -> Box<pointfuse_options> {
    Box::default()
}

/// Frees options, unless they are NULL. Functions that were compiled with them go on working.
#[unsafe(no_mangle)]
pub extern "C" fn pointfuse_options_free(options: Option<Box<pointfuse_options>>) {
    guard(|| Ok(options.map(drop)));
}

/// Gives each function just these `count` inputs, in this order. Its formula need not read them all.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pointfuse_set_inputs(
    options: Option<&mut pointfuse_options>,
    names: *const *const c_char,
    count: usize,
) -> bool {
    update(options, |options| {
        // SAFETY: the caller gives so many strings.
        let names = unsafe { items(names, count, "names")?.iter().map(|&name| text(name, "names[i]")) };
        Ok(options.with_inputs(names.collect::<Result<Vec<_>>>()?))
    })
}

/// Changes the limit named "text_bytes", "operations", "nesting", "inputs" or "instructions".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pointfuse_set_limit(
    options: Option<&mut pointfuse_options>,
    name: *const c_char,
    value: usize,
) -> bool {
    update(options, |options| {
        // SAFETY: the caller gives a string.
        let name = unsafe { text(name, "name")? };
        Ok(ParseOptions { limits: options.limits.with(name, value)?, ..options })
    })
}

/// Defines a constant.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pointfuse_define_constant(
    options: Option<&mut pointfuse_options>,
    name: *const c_char,
    value: f64,
) -> bool {
    // SAFETY: the caller gives a string.
    update(options, |options| Ok(options.with_constant(unsafe { text(name, "name")? }, value)?))
}

/// Defines a function by a formula, such as "input a, b, t; a + (b - a)*t". That may use what is defined already.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pointfuse_define_function(
    options: Option<&mut pointfuse_options>,
    name: *const c_char,
    formula: *const c_char,
) -> bool {
    update(options, |options| {
        // SAFETY: the caller gives two strings.
        let (name, formula) = unsafe { (text(name, "name")?, text(formula, "formula")?) };
        let function = Function::parse_with(formula, &ParseOptions { inputs: None, ..options.clone() })?;
        Ok(options.with_function(name, function)?)
    })
}

/// Defines a function of one to four arguments that calls your own code.
///
/// Its result must depend on its arguments alone, and it must not throw or jump out. It may be called on several threads
/// at once, and for values whose results are not used. `context` must last as long as any function that calls it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pointfuse_define_callback(
    options: Option<&mut pointfuse_options>,
    name: *const c_char,
    arg_count: usize,
    callback: pointfuse_callback,
    context: *mut c_void,
) -> bool {
    update(options, |options| {
        // SAFETY: the caller gives a string.
        let name = unsafe { text(name, "name")? };
        let (callback, context) = (given(callback, "callback")?, context.expose_provenance());
        // SAFETY: the caller vouches for calls with so many arguments and this context, on any thread.
        let call =
            move |args: &[f64]| unsafe { callback(args.as_ptr(), std::ptr::with_exposed_provenance_mut(context)) };
        Ok(match arg_count {
            1 => options.with_closure::<1>(name, move |args| call(&args)),
            2 => options.with_closure::<2>(name, move |args| call(&args)),
            3 => options.with_closure::<3>(name, move |args| call(&args)),
            4 => options.with_closure::<4>(name, move |args| call(&args)),
            _ => return Err(Error::Argument(format!("a callback takes one to four arguments, not {arg_count}"))),
        }?)
    })
}
