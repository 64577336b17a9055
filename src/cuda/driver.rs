//! The calls into NVIDIA's driver, which is loaded at run time.

use std::any::Any;
use std::ffi::{CStr, CString, c_void};
use std::ptr::{null_mut, with_exposed_provenance_mut, without_provenance_mut};
use std::sync::OnceLock;

use cudarc::driver::sys::CUdevice_attribute::*;
use cudarc::driver::sys::CUjit_option::*;
use cudarc::driver::sys::*;
use cudarc::driver::{DriverError, result};
use pointfuse_dyn::ir;

use super::PtxCompiler;
use crate::gpu::code::ENTRY;
use crate::gpu::run::{Address, Driver, Emit, Entry, Module, Queue, Specs};
use crate::{Error, Result};

/// Calls a function of the driver. With `new`, its first argument receives what it makes.
macro_rules! cu {
    ($function:ident($($arg:expr),*)) => { check($function($($arg),*), stringify!($function)) };
    (new $function:ident($($arg:expr),*)) => {{
        let mut made = std::mem::zeroed();
        check($function(&mut made, $($arg),*), stringify!($function)).map(|()| made)
    }};
}

fn describe(status: CUresult) -> String {
    DriverError(status).error_string().map_or_else(|_| "an unknown error".into(), |text| text.to_string_lossy().into())
}

fn check(status: CUresult, function: &str) -> Result<()> {
    match status {
        CUresult::CUDA_SUCCESS => Ok(()),
        CUresult::CUDA_ERROR_OUT_OF_MEMORY => Err(Error::OutOfMemory(format!("CUDA's {function} found no room"))),
        _ => Err(Error::Device { backend: "cuda", message: format!("{function}: {}", describe(status)) }),
    }
}

pub(super) fn is_installed() -> bool {
    // SAFETY: it loads the driver's library, whose initialisers are sound to run.
    unsafe { is_culib_present() }
}

pub(super) fn find() -> Result<Vec<Entry>, String> {
    // Every other call would panic without the library.
    if !is_installed() {
        return Err("NVIDIA's driver (libcuda) is not installed".into());
    }
    let reason = |DriverError(status)| describe(status);
    result::init().map_err(reason)?;
    // SAFETY: it writes one integer.
    let version: i32 = unsafe { cu!(new cuDriverGetVersion()) }.map_err(|error| error.to_string())?;
    if version < 11_000 {
        return Err("NVIDIA's driver is older than CUDA 11".into());
    }
    let entry = |ordinal| {
        let device = result::device::get(ordinal)?;
        let open = move || Ok(Box::new(CudaDriver::open(device, version)?) as Box<dyn Driver>);
        Ok(Entry::new("cuda", result::device::get_name(device)?, true, Box::new(open)))
    };
    (0..result::device::get_count().map_err(reason)?).map(entry).collect::<Result<_, _>>().map_err(reason)
}

/// A device's primary context, which is retained until the process ends.
#[derive(Clone, Copy)]
struct Context(usize);

impl Context {
    /// Runs `calls` in the context, leaving the thread's own current afterwards.
    fn enter<T>(self, calls: impl FnOnce() -> Result<T>) -> Result<T> {
        // SAFETY: the context is alive.
        unsafe { cu!(cuCtxPushCurrent_v2(with_exposed_provenance_mut(self.0)))? };
        let result = calls();
        // SAFETY: it was pushed above, and the result goes to a local.
        unsafe { cuCtxPopCurrent_v2(&mut null_mut()) };
        result
    }
}

pub(super) struct CudaDriver {
    context: Context,
    units: usize,
    compiler: PtxCompiler,
    specs: Specs,
}

impl CudaDriver {
    fn open(device: CUdevice, version: i32) -> Result<CudaDriver> {
        // SAFETY: the driver gave the device, and the call writes one integer.
        let attribute = |name| unsafe { cu!(new cuDeviceGetAttribute(name, device)).map(|value: i32| value as usize) };
        let major = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
        let minor = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        if major < 5 {
            let reason = format!("the device has compute capability {major}.{minor}, and 5.0 is needed");
            return Err(Error::Unavailable { backend: "cuda", reason });
        }
        let units = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?;
        // SAFETY: the driver gave the device, and each call writes one value of the type that it is given.
        let (memory, context) =
            unsafe { (cu!(new cuDeviceTotalMem_v2(device))?, cu!(new cuDevicePrimaryCtxRetain(device))?) };
        let specs = Specs {
            version: format!("{version} sm_{major}{minor}"),
            memory,
            group: 128,
            staging: 2 << 20,
            threads: units * attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR)?,
            speed: (units * 128) as f64 * 1e3 * attribute(CU_DEVICE_ATTRIBUTE_CLOCK_RATE)? as f64,
            double_cost: attribute(CU_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO)? as f64,
        };
        let (context, compiler) =
            (Context(CUcontext::expose_provenance(context)), PtxCompiler::for_capability(major as u32));
        Ok(CudaDriver { context, units, compiler, specs })
    }

    /// # Safety
    ///
    /// The stream is a special one, or alive in this context.
    pub unsafe fn wait_for_stream(&self, stream: usize) -> Result<()> {
        // SAFETY: the caller vouches for it.
        self.context.enter(|| unsafe { cu!(cuStreamSynchronize(with_exposed_provenance_mut(stream))) })
    }

    /// Compiles PTX with the driver's linker, which unlike its loader gives the machine code back.
    fn assemble(&self, source: &str) -> Result<Vec<u8>> {
        let (mut ptx, mut log) = ([source.as_bytes(), &[0]].concat(), vec![0_u8; 16 << 10]);
        // The optimiser's time grows with the square of a kernel, to minutes at 100,000 operations.
        let level = match source.lines().count() {
            ..15_000 => 4,
            15_000..150_000 => 1,
            _ => 0,
        };
        let mut options = [CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, CU_JIT_OPTIMIZATION_LEVEL];
        let mut values =
            [log.as_mut_ptr().cast(), without_provenance_mut(log.len() - 1), without_provenance_mut(level)];
        // SAFETY: the options and the log outlive the linker, and its result is copied before it is destroyed.
        let built = self.context.enter(|| unsafe {
            let (mut linker, mut cubin, mut size) = (null_mut(), null_mut(), 0);
            cu!(cuLinkCreate_v2(3, options.as_mut_ptr(), values.as_mut_ptr(), &mut linker))?;
            let (kind, text, name) = (CUjitInputType::CU_JIT_INPUT_PTX, ptx.as_mut_ptr().cast(), c"kernel".as_ptr());
            let binary = cu!(cuLinkAddData_v2(linker, kind, text, ptx.len(), name, 0, null_mut(), null_mut()))
                .and_then(|()| cu!(cuLinkComplete(linker, &mut cubin, &mut size)))
                .map(|()| std::slice::from_raw_parts(cubin.cast::<u8>(), size).to_vec());
            cuLinkDestroy(linker);
            binary
        });
        built.map_err(|error| match (error, CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy()) {
            (Error::Device { backend, message }, log) => {
                Error::Device { backend, message: format!("a kernel did not build ({message}):\n{log}") }
            }
            (other, _) => other,
        })
    }

    fn load(&self, binary: &[u8]) -> Result<CudaModule> {
        let entry = CString::new(ENTRY).expect("it has no NUL");
        // SAFETY: the binary is a whole image that this driver built, and the name ends with NUL.
        self.context.enter(|| unsafe {
            let (context, units) = (self.context, self.units);
            let module = cu!(new cuModuleLoadData(binary.as_ptr().cast()))?;
            let mut loaded =
                CudaModule { context, module, function: null_mut(), units, binary: None, groups: OnceLock::new() };
            loaded.function = cu!(new cuModuleGetFunction(module, entry.as_ptr()))?;
            Ok(loaded)
        })
    }
}

impl Driver for CudaDriver {
    fn specs(&self) -> Specs {
        self.specs.clone()
    }

    fn compiler(&self) -> &dyn Emit {
        &self.compiler
    }

    fn build(&self, source: &str, _: &ir::Kernel) -> Result<Box<dyn Module>> {
        let binary = self.assemble(source)?;
        let mut module = self.load(&binary)?;
        module.binary = Some(binary);
        Ok(Box::new(module))
    }

    fn restore(&self, binary: &[u8], _: &ir::Kernel) -> Result<Box<dyn Module>> {
        Ok(Box::new(self.load(binary)?))
    }

    fn allocate(&self, bytes: usize) -> Result<Address> {
        // SAFETY: it writes one device pointer.
        let address: CUdeviceptr = self.context.enter(|| unsafe { cu!(new cuMemAlloc_v2(bytes)) })?;
        Ok(Address { buffer: 0, offset: address as isize })
    }

    unsafe fn free(&self, address: Address) {
        // SAFETY: the caller vouches for it. It fails only if the context is lost, and the memory with it.
        let _ = self.context.enter(|| unsafe { cu!(cuMemFree_v2(pointer(address))) });
    }

    fn queue(&self) -> Result<Box<dyn Queue>> {
        // SAFETY: it writes one handle. With no flags, the stream waits for the legacy default stream.
        let stream = self.context.enter(|| unsafe { cu!(new cuStreamCreate(0)) })?;
        Ok(Box::new(CudaQueue { context: self.context, stream, pinned: null_mut(), stop: null_mut() }))
    }
}

fn pointer(address: Address) -> CUdeviceptr {
    address.offset as CUdeviceptr
}

struct CudaModule {
    context: Context,
    module: CUmodule,
    function: CUfunction,
    units: usize,
    binary: Option<Vec<u8>>,
    /// How many of its groups one multiprocessor holds.
    groups: OnceLock<Option<i32>>,
}

// SAFETY: the driver's handles may be used from any thread, at the same time too.
unsafe impl Send for CudaModule {}
// SAFETY: likewise.
unsafe impl Sync for CudaModule {}

impl Module for CudaModule {
    fn binary(&mut self) -> Option<Vec<u8>> {
        self.binary.take()
    }

    fn resident_threads(&self, group: u32) -> Option<usize> {
        // SAFETY: the function is loaded, and the call writes one integer.
        let ask = || unsafe { cu!(new cuOccupancyMaxActiveBlocksPerMultiprocessor(self.function, group as i32, 0)) };
        let groups = (*self.groups.get_or_init(|| self.context.enter(ask).ok()))?;
        Some(groups.max(1) as usize * self.units * group as usize)
    }
}

impl Drop for CudaModule {
    fn drop(&mut self) {
        // SAFETY: whoever launches it keeps it until the launch has ended.
        let _ = self.context.enter(|| unsafe { cu!(cuModuleUnload(self.module)) });
    }
}

struct CudaQueue {
    context: Context,
    stream: CUstream,
    pinned: *mut c_void,
    /// A pinned `u32`, once a kernel has needed it.
    stop: *mut c_void,
}

// SAFETY: the driver's handles and pinned memory may be used from any thread.
unsafe impl Send for CudaQueue {}

impl CudaQueue {
    fn unpin(&mut self) -> Result<()> {
        let pinned = std::mem::replace(&mut self.pinned, null_mut());
        // SAFETY: the queue allocated it and is idle.
        if pinned.is_null() { Ok(()) } else { self.context.enter(|| unsafe { cu!(cuMemFreeHost(pinned)) }) }
    }
}

impl Drop for CudaQueue {
    fn drop(&mut self) {
        let _ = self.unpin();
        if !self.stop.is_null() {
            // SAFETY: the queue allocated it and is idle.
            let _ = self.context.enter(|| unsafe { cu!(cuMemFreeHost(self.stop)) });
        }
        // SAFETY: the queue made the stream.
        let _ = self.context.enter(|| unsafe { cu!(cuStreamDestroy_v2(self.stream)) });
    }
}

impl Queue for CudaQueue {
    fn pin(&mut self, bytes: usize) -> Result<*mut u8> {
        self.unpin()?;
        // SAFETY: it writes one pointer. With no flags the memory is cached, which downloads need.
        self.pinned = self.context.enter(|| unsafe { cu!(new cuMemHostAlloc(bytes, 0)) })?;
        Ok(self.pinned.cast())
    }

    unsafe fn upload(&mut self, from: *const u8, to: Address, bytes: usize) -> Result<()> {
        // SAFETY: the caller vouches for both ends.
        self.context.enter(|| unsafe { cu!(cuMemcpyHtoDAsync_v2(pointer(to), from.cast(), bytes, self.stream)) })
    }

    unsafe fn download(&mut self, from: Address, to: *mut u8, bytes: usize) -> Result<()> {
        // SAFETY: the caller vouches for both ends.
        self.context.enter(|| unsafe { cu!(cuMemcpyDtoHAsync_v2(to.cast(), pointer(from), bytes, self.stream)) })
    }

    unsafe fn copy(&mut self, from: Address, to: Address, bytes: usize) -> Result<()> {
        // SAFETY: the caller vouches for both ends.
        self.context.enter(|| unsafe { cu!(cuMemcpyDtoDAsync_v2(pointer(to), pointer(from), bytes, self.stream)) })
    }

    unsafe fn zero(&mut self, at: Address, bytes: usize) -> Result<()> {
        // SAFETY: the caller vouches for the memory.
        self.context.enter(|| unsafe { cu!(cuMemsetD8Async(pointer(at), 0, bytes, self.stream)) })
    }

    unsafe fn launch(&mut self, module: &dyn Module, grid: [usize; 2], words: &[u64], _: &[usize]) -> Result<()> {
        let module: &CudaModule = (module as &dyn Any).downcast_ref().expect("the module is this driver's");
        let ([groups, group], mut arguments) = (grid.map(|count| count as u32), [words.as_ptr().cast_mut().cast()]);
        let (function, arguments) = (module.function, arguments.as_mut_ptr());
        // SAFETY: the words are the kernel's only argument and are copied at once. The caller vouches for the rest.
        self.context.enter(|| unsafe {
            cu!(cuLaunchKernel(function, groups, 1, 1, group, 1, 1, 0, self.stream, arguments, null_mut()))
        })
    }

    fn wait(&mut self) -> Result<()> {
        // SAFETY: the stream is alive.
        self.context.enter(|| unsafe { cu!(cuStreamSynchronize(self.stream)) })
    }

    fn stop_flag(&mut self) -> Result<Option<(*mut u32, u64)>> {
        if self.stop.is_null() {
            // SAFETY: it writes one pointer, to four bytes that are then ours.
            self.stop = self.context.enter(|| unsafe { cu!(new cuMemHostAlloc(4, CU_MEMHOSTALLOC_DEVICEMAP)) })?;
        }
        // SAFETY: the memory is mapped, and the call writes one device pointer.
        let address = self.context.enter(|| unsafe { cu!(new cuMemHostGetDevicePointer_v2(self.stop, 0)) })?;
        Ok(Some((self.stop.cast(), address)))
    }
}
