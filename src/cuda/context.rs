//! How the driver is called: in a device's context, and with its status checked.

use std::ptr::{null_mut, with_exposed_provenance_mut};

use cudarc::driver::DriverError;
use cudarc::driver::sys::*;

use crate::gpu::run::Address;
use crate::{Error, Result};

/// Calls a function of the driver. With `new`, its first argument receives what it makes.
macro_rules! cu {
    ($function:ident($($arg:expr),*)) => { $crate::cuda::context::check($function($($arg),*), stringify!($function)) };
    (new $function:ident($($arg:expr),*)) => {{
        let mut made = std::mem::zeroed();
        $crate::cuda::context::check($function(&mut made, $($arg),*), stringify!($function)).map(|()| made)
    }};
}

pub(super) use cu;

pub(super) fn describe(status: CUresult) -> String {
    DriverError(status).error_string().map_or_else(|_| "an unknown error".into(), |text| text.to_string_lossy().into())
}

pub(super) fn check(status: CUresult, function: &str) -> Result<()> {
    match status {
        CUresult::CUDA_SUCCESS => Ok(()),
        CUresult::CUDA_ERROR_OUT_OF_MEMORY => Err(Error::OutOfMemory(format!("CUDA's {function} found no room"))),
        _ => Err(Error::Device { backend: "cuda", message: format!("{function}: {}", describe(status)) }),
    }
}

pub(super) fn pointer(address: Address) -> CUdeviceptr {
    address.offset as CUdeviceptr
}

/// A device's primary context, which is retained until the process ends.
#[derive(Clone, Copy)]
pub(super) struct Context(pub usize);

impl Context {
    /// Runs `calls` in the context, leaving the thread's own current afterwards.
    pub fn enter<T>(self, calls: impl FnOnce() -> Result<T>) -> Result<T> {
        // SAFETY: the context is alive.
        unsafe { cu!(cuCtxPushCurrent_v2(with_exposed_provenance_mut(self.0)))? };
        let result = calls();
        // SAFETY: it was pushed above, and the result goes to a local.
        unsafe { cuCtxPopCurrent_v2(&mut null_mut()) };
        result
    }
}
