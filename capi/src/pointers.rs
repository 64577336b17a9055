//! Turns C's pointers into references, refusing those that are null.

use std::ffi::{CStr, c_char};

use pointfuse::{Error, Result};

#[cold]
fn null(name: &str) -> Error {
    Error::Argument(format!("`{name}` is NULL"))
}

#[inline(always)]
pub fn given<T>(pointer: Option<T>, name: &str) -> Result<T> {
    pointer.ok_or_else(|| null(name))
}

/// # Safety
///
/// `start` must be null, or a string that lasts for `'a`.
pub unsafe fn text<'a>(start: *const c_char, name: &str) -> Result<&'a str> {
    if start.is_null() {
        return Err(null(name));
    }
    // SAFETY: as the caller promises.
    unsafe { CStr::from_ptr(start) }
        .to_str()
        .map_err(|error| Error::Argument(format!("`{name}` is not UTF-8: {error}")))
}

/// # Safety
///
/// `first` must be null, or point to so many items that last for `'a`.
#[inline(always)]
pub unsafe fn items<'a, T>(first: *const T, count: usize, name: &str) -> Result<&'a [T]> {
    match first.is_null() {
        true if count == 0 => Ok(&[]),
        true => Err(null(name)),
        // SAFETY: as the caller promises.
        false => Ok(unsafe { std::slice::from_raw_parts(first, count) }),
    }
}
