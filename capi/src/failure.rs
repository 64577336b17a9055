//! Each thread's last error, and the guard that keeps panics out of C.

use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use pointfuse::{Error, Result};

#[derive(Default)]
struct Failure {
    message: CString,
    span: Option<Range<usize>>,
}

thread_local! {
    static LAST: RefCell<Failure> = RefCell::default();
}

/// The result of `work`. If that fails or panics, there is none, and the reason is this thread's last error.
#[inline(always)]
pub fn guard<T>(work: impl FnOnce() -> Result<T>) -> Option<T> {
    catch_unwind(AssertUnwindSafe(|| work().map_err(note_error).ok())).unwrap_or_else(|panic| {
        let reason = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        note(&format!("pointfuse has a bug, and panicked: {}", reason.unwrap_or("no reason was given")), None);
        None
    })
}

#[cold]
fn note_error(error: Error) {
    let span = match &error {
        Error::Formula(error) | Error::Overflow(error) | Error::Missing(error) | Error::Index(error) => error.span(),
        _ => None,
    };
    note(&error.to_string(), span);
}

#[cold]
fn note(message: &str, span: Option<Range<usize>>) {
    let message = CString::new(message.replace('\0', "")).unwrap_or_default();
    // A thread that is ending has nowhere to keep it.
    let _ = LAST.try_with(|last| last.replace(Failure { message, span }));
}

/// Why the last call that failed on this thread did so, or "" if none has. It is valid until another one fails here.
#[unsafe(no_mangle)]
pub extern "C" fn pointfuse_error() -> *const c_char {
    LAST.try_with(|last| last.borrow().message.as_ptr()).unwrap_or(c"".as_ptr())
}

/// Whether that error has a place in the formula's text. If so, its bytes are from `*start` up to `*end`.
#[unsafe(no_mangle)]
pub extern "C" fn pointfuse_error_span(start: Option<&mut usize>, end: Option<&mut usize>) -> bool {
    let Ok(Some(span)) = LAST.try_with(|last| last.borrow().span.clone()) else { return false };
    start.into_iter().for_each(|start| *start = span.start);
    end.into_iter().for_each(|end| *end = span.end);
    true
}
