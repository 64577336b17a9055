//! How NVIDIA's driver is called: from a library that is loaded at run time, in a device's context, and with its
//! status checked.
//!
//! cudarc supplies the types. Its own loader would take a toolkit's stub, `libcuda.so`, before the driver.

use std::ffi::{CStr, c_char, c_void};
use std::sync::OnceLock;

use cudarc::driver::sys::*;

use crate::gpu::run::Owned;
use crate::{Error, Result, fork};

/// The driver's library. Windows is told where it is, or it would try the current folder if there is no driver.
///
/// # Safety
///
/// This runs the library's initialisers.
unsafe fn open_driver() -> Option<libloading::Library> {
    // SAFETY: the caller allows it.
    unsafe {
        #[cfg(windows)]
        {
            use libloading::os::windows::{LOAD_LIBRARY_SEARCH_SYSTEM32, Library};
            Library::load_with_flags("nvcuda.dll", LOAD_LIBRARY_SEARCH_SYSTEM32).ok().map(Into::into)
        }
        // dyld tries the current folder too, and macOS has no such driver.
        #[cfg(not(windows))]
        (["libcuda.so.1", "libcuda.so"].into_iter().filter(|_| cfg!(not(target_os = "macos"))))
            .find_map(|name| libloading::Library::new(name).ok())
    }
}

/// An object of the driver, such as a stream. It has the size of a pointer, and any thread may use it.
pub(super) type Handle = usize;
/// A `CUresult`, which a newer driver may give values that cudarc does not know.
pub(super) type Status = u32;

macro_rules! library {
    (sound { $($sound:ident($($checked:ty),*);)* } $($function:ident($($parameter:ty),*);)*) => {
        /// The functions that are used. An older driver lacks some.
        #[allow(non_snake_case, clippy::type_complexity)]
        pub(super) struct Library {
            $(pub $sound: Option<extern "system" fn($($checked),*) -> Status>,)*
            $(pub $function: Option<unsafe extern "system" fn($($parameter),*) -> Status>,)*
        }

        fn load() -> Option<Library> {
            // SAFETY: the driver's initialisers are sound to run, it is never unloaded, and the types are those of cuda.h.
            unsafe {
                let file = Box::leak(Box::new(open_driver()?));
                Some(Library {
                    $($sound: file.get(stringify!($sound)).ok().map(|symbol| *symbol),)*
                    $($function: file.get(stringify!($function)).ok().map(|symbol| *symbol),)*
                })
            }
        }
    };
}

library! {
    // These are sound with any arguments: they write only through a reference, and refuse a device that is not there.
    sound {
        cuInit(u32);
        cuDriverGetVersion(&mut i32);
        cuDeviceGetCount(&mut i32);
        cuDeviceGet(&mut CUdevice, i32);
        cuDeviceGetAttribute(&mut i32, CUdevice_attribute, CUdevice);
        cuDeviceTotalMem_v2(&mut usize, CUdevice);
        cuDevicePrimaryCtxRetain(&mut Handle, CUdevice);
    }
    cuGetErrorString(Status, *mut *const c_char);
    cuDeviceGetName(*mut u8, i32, CUdevice);
    cuCtxPushCurrent_v2(Handle);
    cuCtxPopCurrent_v2(*mut Handle);
    cuStreamCreate(*mut Handle, u32);
    cuStreamQuery(Handle);
    cuStreamSynchronize(Handle);
    cuStreamDestroy_v2(Handle);
    cuLinkCreate_v2(u32, *mut CUjit_option, *mut *mut c_void, *mut Handle);
    cuLinkAddData_v2(Handle, CUjitInputType, *mut u8, usize, *const c_char, u32, *mut CUjit_option, *mut *mut c_void);
    cuLinkComplete(Handle, *mut *mut u8, *mut usize);
    cuLinkDestroy(Handle);
    cuModuleLoadData(*mut Handle, *const u8);
    cuModuleGetFunction(*mut Handle, Handle, *const c_char);
    cuModuleUnload(Handle);
    cuOccupancyMaxActiveBlocksPerMultiprocessor(*mut i32, Handle, i32, usize);
    cuLaunchKernel(Handle, u32, u32, u32, u32, u32, u32, u32, Handle, *mut *mut c_void, *mut *mut c_void);
    cuGraphCreate(*mut Handle, u32);
    cuGraphAddKernelNode_v2(*mut Handle, Handle, *const Handle, usize, *const CUDA_KERNEL_NODE_PARAMS);
    cuGraphInstantiateWithFlags(*mut Handle, Handle, u64);
    cuGraphExecKernelNodeSetParams_v2(Handle, Handle, *const CUDA_KERNEL_NODE_PARAMS);
    cuGraphLaunch(Handle, Handle);
    cuGraphExecDestroy(Handle);
    cuGraphDestroy(Handle);
    cuMemAlloc_v2(*mut CUdeviceptr, usize);
    cuMemFree_v2(CUdeviceptr);
    cuMemHostAlloc(*mut *mut u8, usize, u32);
    cuMemHostGetDevicePointer_v2(*mut CUdeviceptr, *mut u8, u32);
    cuMemFreeHost(*mut u8);
    cuMemcpyHtoDAsync_v2(CUdeviceptr, *const u8, usize, Handle);
    cuMemcpyDtoHAsync_v2(*mut u8, CUdeviceptr, usize, Handle);
    cuMemcpyDtoDAsync_v2(CUdeviceptr, CUdeviceptr, usize, Handle);
    cuMemsetD8Async(CUdeviceptr, u8, usize, Handle);
}

/// The driver, if it is installed. Loading it starts nothing.
pub(super) fn library() -> Option<&'static Library> {
    static LIBRARY: OnceLock<Option<Library>> = OnceLock::new();
    fork::once(&LIBRARY, load).as_ref()
}

/// Calls a function of the driver and checks its status. With `new`, its first argument receives what it makes, and
/// with `status`, that is the result.
macro_rules! cu {
    (status $function:ident($($arg:expr),*)) => {
        match $crate::gpu::cuda::api::library().and_then(|library| library.$function) {
            Some(function) => function($($arg),*),
            None => cudarc::driver::sys::CUresult::CUDA_ERROR_NOT_SUPPORTED as u32,
        }
    };
    ($function:ident($($arg:expr),*)) => {
        $crate::gpu::cuda::api::check(cu!(status $function($($arg),*)), stringify!($function))
    };
    (new $function:ident($($arg:expr),*)) => {{
        let mut made = Default::default();
        cu!($function(&mut made $(, $arg)*)).map(|()| made)
    }};
}

pub(super) use cu;

pub(super) fn check(status: Status, function: &str) -> Result<()> {
    if status == CUresult::CUDA_SUCCESS as Status {
        return Ok(());
    }
    if status == CUresult::CUDA_ERROR_OUT_OF_MEMORY as Status {
        return Err(Error::OutOfMemory(format!("CUDA's {function} found no room")));
    }
    let mut text = std::ptr::null();
    // SAFETY: the call writes one pointer, to a string that lasts for ever.
    let cause = unsafe { (cu!(status cuGetErrorString(status, &mut text)) == 0).then(|| CStr::from_ptr(text)) };
    let cause = cause.map_or_else(|| format!("the error {status}"), |cause| cause.to_string_lossy().into());
    Err(Error::Device { backend: "cuda", message: format!("{function}: {cause}") })
}

/// A device's primary context, which is retained until the process ends.
#[derive(Clone, Copy)]
pub(super) struct Context(pub Handle);

impl Context {
    /// Runs `calls` in the context, leaving the thread's own current afterwards.
    pub fn enter<T>(self, calls: impl FnOnce() -> Result<T>) -> Result<T> {
        // SAFETY: the context is alive, and what is popped was pushed here.
        unsafe {
            cu!(cuCtxPushCurrent_v2(self.0))?;
            let result = calls();
            cu!(new cuCtxPopCurrent_v2()).and(result)
        }
    }

    /// Owns an object that is released in this context. That fails only if the context is lost, and the object with it.
    pub fn own<T: Copy>(self, object: T, release: impl FnOnce(T) -> Result<()> + Send + Sync + 'static) -> Owned<T> {
        Owned::new(object, move |object| drop(self.enter(|| release(object))))
    }
}
