//! How OpenCL's raw bindings are called.
//!
//! ocl's safe layer lists and describes devices. It cannot do the rest: it sleeps for seconds when there is no
//! platform, and panics on a failed release and on a vendor's own error code, which any call in a lost context may give.

use std::ffi::c_void;
use std::ptr::null_mut;

use ocl::ffi::*;

use crate::gpu::run::Owned;
use crate::{Error, Result};

/// Calls a function of OpenCL that returns a status, or with `new`, one whose last argument receives it. With
/// `release`, it gives the owner of what was made.
macro_rules! cl {
    ($function:ident($($arg:expr),*)) => { $crate::gpu::opencl::api::check($function($($arg),*), stringify!($function)) };
    (new $function:ident($($arg:expr),*)) => {{
        let mut status = CL_SUCCESS;
        let made = $function($($arg,)* &mut status);
        $crate::gpu::opencl::api::check(status, stringify!($function)).map(|()| made.expose_provenance())
    }};
    (new $function:ident($($arg:expr),*), release $release:ident) => {
        cl!(new $function($($arg),*)).map(|made| Object::new(made, |made| _ = $release(raw(made))))
    };
}

pub(super) use cl;

/// An object of OpenCL, by its address. Any thread may use it, except to set a kernel's arguments.
pub(super) type Object = Owned<usize>;

pub(super) fn raw(address: usize) -> *mut c_void {
    std::ptr::with_exposed_provenance_mut(address)
}

pub(super) fn check(status: cl_int, function: &str) -> Result<()> {
    match status {
        CL_SUCCESS => Ok(()),
        CL_MEM_OBJECT_ALLOCATION_FAILURE | CL_OUT_OF_HOST_MEMORY | CL_INVALID_BUFFER_SIZE => {
            Err(Error::OutOfMemory(format!("OpenCL's {function} found no room")))
        }
        _ => Err(Error::Device { backend: "opencl", message: format!("{function} gave the error {status}") }),
    }
}

/// The bytes that a query gives when it is asked first for its size, then for its contents.
pub(super) fn query(ask: impl Fn(usize, *mut c_void, *mut usize) -> Result<()>) -> Result<Vec<u8>> {
    let mut size = 0;
    ask(0, null_mut(), &mut size)?;
    let mut bytes = vec![0; size];
    ask(size, bytes.as_mut_ptr().cast(), null_mut()).map(|()| bytes)
}

/// The number that an answer starts with, or zero if there is no answer.
pub(super) fn number<T: bytemuck::Pod, E>(answer: Result<Vec<u8>, E>) -> T {
    answer.unwrap_or_default().get(..size_of::<T>()).map_or(T::zeroed(), bytemuck::pod_read_unaligned)
}

/// The text of an answer, which is empty if there is no answer.
pub(super) fn text<E>(answer: Result<Vec<u8>, E>) -> String {
    String::from_utf8_lossy(&answer.unwrap_or_default()).trim_matches(|c: char| c == '\0' || c.is_whitespace()).into()
}
