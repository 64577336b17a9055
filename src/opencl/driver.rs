//! The calls into OpenCL.
//!
//! They go through `ocl`'s raw bindings, because its wrappers sleep for seconds when there is no
//! platform, and panic on the vendors' own error codes and on a failed release.

use std::any::Any;
use std::ffi::{CString, c_void};
use std::ptr::{null, null_mut};
use std::sync::{Mutex, PoisonError};

use ocl::ffi::*;
use pointfuse_dyn::ir;

use super::OpenClCompiler;
use crate::gpu::code::{ENTRY, Tables};
use crate::gpu::run::{Address, Driver, Emit, Entry, Grid, Module, Queue, Specs};
use crate::{Error, Result};

/// Calls a function of OpenCL that returns a status, or with `new`, one whose last argument receives it.
macro_rules! cl {
    ($function:ident($($arg:expr),*)) => { check($function($($arg),*), stringify!($function)) };
    (new $function:ident($($arg:expr),*)) => {{
        let mut status = CL_SUCCESS;
        let made = $function($($arg,)* &mut status);
        check(status, stringify!($function)).map(|()| made)
    }};
}

fn check(status: cl_int, function: &str) -> Result<()> {
    match status {
        CL_SUCCESS => Ok(()),
        CL_MEM_OBJECT_ALLOCATION_FAILURE | CL_OUT_OF_HOST_MEMORY | CL_INVALID_BUFFER_SIZE => {
            Err(Error::OutOfMemory(format!("OpenCL's {function} found no room")))
        }
        _ => Err(Error::Device { backend: "opencl", message: format!("{function} gave the error {status}") }),
    }
}

/// An object of OpenCL and the function that releases it.
struct Owned(*mut c_void, unsafe extern "system" fn(*mut c_void) -> cl_int);

// SAFETY: OpenCL's calls are thread-safe, except that of setting a kernel's arguments, which is under a lock.
unsafe impl Send for Owned {}
// SAFETY: likewise.
unsafe impl Sync for Owned {}

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: this is the only reference that we hold to it.
        unsafe { self.1(self.0) };
    }
}

/// The array that a query gives when it is asked first for its size, then for its contents.
fn query<T: Copy + Default>(ask: impl Fn(usize, *mut c_void, *mut usize) -> Result<()>) -> Result<Vec<T>> {
    let mut bytes = 0;
    ask(0, null_mut(), &mut bytes)?;
    let mut items = vec![T::default(); bytes.div_ceil(size_of::<T>())];
    ask(bytes, items.as_mut_ptr().cast(), null_mut())?;
    Ok(items)
}

fn text(bytes: Vec<u8>) -> String {
    String::from_utf8_lossy(&bytes).trim_matches(|c: char| c == '\0' || c.is_whitespace()).into()
}

#[derive(Clone, Copy)]
struct DeviceId(usize);

impl DeviceId {
    fn raw(self) -> cl_device_id {
        std::ptr::with_exposed_provenance_mut(self.0)
    }

    fn info<T: Copy + Default>(self, name: cl_device_info) -> Result<Vec<T>> {
        // SAFETY: the loader gave the device, and `query` gives room for `size` bytes.
        query(|size, to, needed| unsafe { cl!(clGetDeviceInfo(self.raw(), name, size, to, needed)) })
    }

    /// A property of type `T`, or zero if the device does not know it.
    fn number<T: Copy + Default>(self, name: cl_device_info) -> T {
        self.info(name).ok().and_then(|items| items.first().copied()).unwrap_or_default()
    }
}

/// Lists the devices of every platform.
pub(super) fn find() -> Result<Vec<Entry>, String> {
    /// The objects that a call lists, or none if it fails.
    fn list(ask: impl Fn(cl_uint, *mut *mut c_void, *mut cl_uint) -> cl_int) -> Vec<*mut c_void> {
        let (mut items, mut count) = (vec![null_mut(); 64], 0);
        let status = ask(items.len() as cl_uint, items.as_mut_ptr(), &mut count);
        items.truncate(if status == CL_SUCCESS { count as usize } else { 0 });
        items
    }
    // SAFETY: `list` gives room for as many objects as it says.
    let platforms = list(|room, to, count| unsafe { clGetPlatformIDs(room, to, count) });
    if platforms.is_empty() {
        return Err("there is no platform; install your GPU's OpenCL driver, or PoCL (pocl-opencl-icd)".into());
    }
    let mut entries = Vec::new();
    for platform in platforms {
        // SAFETY: likewise, and the loader gave the platform.
        for device in list(|room, to, count| unsafe { clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, room, to, count) }) {
            let (device, platform) = (DeviceId(device.expose_provenance()), platform as cl_context_properties);
            let name = device.info(CL_DEVICE_NAME).map_or_else(|_| "unnamed".into(), text);
            let is_gpu = device.number::<cl_device_type>(CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU == 0;
            let open = move || Ok(Box::new(OpenClDriver::open(platform, device, is_gpu)?) as Box<dyn Driver>);
            entries.push(Entry::new("opencl", name, is_gpu, Box::new(open)));
        }
    }
    Ok(entries)
}

struct OpenClDriver {
    device: DeviceId,
    context: Owned,
    compiler: OpenClCompiler,
    is_gpu: bool,
}

impl OpenClDriver {
    fn open(platform: cl_context_properties, device: DeviceId, is_gpu: bool) -> Result<OpenClDriver> {
        let needs = [
            (CL_DEVICE_AVAILABLE, "the driver marks the device as unavailable"),
            (CL_DEVICE_COMPILER_AVAILABLE, "the device has no compiler"),
            (CL_DEVICE_ENDIAN_LITTLE, "the device is big-endian"),
        ];
        if let Some((_, reason)) = needs.into_iter().find(|&(name, _)| device.number::<cl_bool>(name) == CL_FALSE) {
            return Err(Error::Unavailable { backend: "opencl", reason: reason.into() });
        }
        let single: cl_device_fp_config = device.number(CL_DEVICE_SINGLE_FP_CONFIG);
        let compiler = OpenClCompiler {
            doubles: device.number::<cl_device_fp_config>(CL_DEVICE_DOUBLE_FP_CONFIG) != 0,
            subnormals: single & CL_FP_DENORM != 0,
            exact_division: single & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT != 0,
        };
        let properties = [CL_CONTEXT_PLATFORM as cl_context_properties, platform, 0];
        // SAFETY: the properties end with zero, and there is one device.
        let context = unsafe { cl!(new clCreateContext(properties.as_ptr(), 1, &device.raw(), None, null_mut()))? };
        Ok(OpenClDriver { device, context: Owned(context, clReleaseContext), compiler, is_gpu })
    }

    /// Builds a program that was just created.
    fn finish(&self, program: cl_program, kernel: &ir::Kernel) -> Result<Box<dyn Module>> {
        let (program, device) = (Owned(program, clReleaseProgram), self.device.raw());
        let options = if self.compiler.exact_division { c"-w -cl-fp32-correctly-rounded-divide-sqrt" } else { c"-w" };
        let (entry, mut tables) = (CString::new(ENTRY).expect("it has no NUL"), Tables::of(kernel).words);
        tables.resize(tables.len().max(1), 0);
        // SAFETY: the objects are alive, the strings end with NUL, and sizes are those of what is pointed at.
        unsafe {
            if let Err(error) = cl!(clBuildProgram(program.0, 1, &device, options.as_ptr(), None, null_mut())) {
                let log = query(|size, to, needed| {
                    cl!(clGetProgramBuildInfo(program.0, device, CL_PROGRAM_BUILD_LOG, size, to, needed))
                });
                let message = format!("a kernel did not build:\n{}", log.map_or_else(|_| error.to_string(), text));
                return Err(Error::Device { backend: "opencl", message });
            }
            let kernel = Owned(cl!(new clCreateKernel(program.0, entry.as_ptr()))?, clReleaseKernel);
            let flags = CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR;
            let tables = cl!(new clCreateBuffer(self.context.0, flags, 8 * tables.len(), tables.as_mut_ptr().cast()))?;
            let tables = Owned(tables, clReleaseMemObject);
            Ok(Box::new(OpenClModule { kernel: Mutex::new(kernel), program, tables, is_gpu: self.is_gpu }))
        }
    }
}

impl Driver for OpenClDriver {
    fn specs(&self) -> Specs {
        let device = self.device;
        let units = device.number::<cl_uint>(CL_DEVICE_MAX_COMPUTE_UNITS).max(1) as usize;
        let hertz = 1e6 * f64::from(device.number::<cl_uint>(CL_DEVICE_MAX_CLOCK_FREQUENCY).max(500));
        let group =
            [CL_DEVICE_MAX_WORK_GROUP_SIZE, CL_DEVICE_MAX_WORK_ITEM_SIZES].map(|name| device.number::<usize>(name));
        // OpenCL does not say how wide a unit is, or how slow in f64, so these are cautious guesses.
        let (lanes, double_cost) = if self.is_gpu { (64.0, 16.0) } else { (1.0, 1.0) };
        let versions =
            [CL_DRIVER_VERSION, CL_DEVICE_VERSION].map(|name| device.info(name).map(text).unwrap_or_default());
        Specs {
            version: versions.join(" "),
            memory: device.number::<cl_ulong>(CL_DEVICE_GLOBAL_MEM_SIZE) as usize,
            group: 1 << group[0].min(group[1]).clamp(1, 256).ilog2(),
            // NVIDIA's OpenCL takes a lock around each call, so it needs larger pieces than CUDA.
            staging: if self.is_gpu { 8 << 20 } else { 2 << 20 },
            threads: 2048 * units,
            speed: units as f64 * lanes * hertz,
            double_cost,
            // NVIDIA's compiler and PoCL both slow down with the square of a kernel's branches.
            compiling: |operations| 0.1 + operations * (5e-4 + 4e-7 * operations),
        }
    }

    fn compiler(&self) -> &dyn Emit {
        &self.compiler
    }

    fn build(&self, source: &str, kernel: &ir::Kernel) -> Result<Box<dyn Module>> {
        let (start, length) = (source.as_ptr().cast(), source.len());
        // SAFETY: there is one string, of this length.
        self.finish(unsafe { cl!(new clCreateProgramWithSource(self.context.0, 1, &start, &length))? }, kernel)
    }

    fn restore(&self, binary: &[u8], kernel: &ir::Kernel) -> Result<Box<dyn Module>> {
        let (context, device, start, length) = (self.context.0, self.device.raw(), binary.as_ptr(), binary.len());
        // SAFETY: there is one binary, of this length, which this driver built.
        let program = unsafe { cl!(new clCreateProgramWithBinary(context, 1, &device, &length, &start, null_mut()))? };
        self.finish(program, kernel)
    }

    fn allocate(&self, bytes: usize) -> Result<Address> {
        // SAFETY: no host memory is given.
        let buffer = unsafe { cl!(new clCreateBuffer(self.context.0, CL_MEM_READ_WRITE, bytes, null_mut()))? };
        Ok(Address { buffer: buffer.expose_provenance(), offset: 0 })
    }

    unsafe fn free(&self, address: Address) {
        drop(Owned(mem(address), clReleaseMemObject));
    }

    fn queue(&self) -> Result<Box<dyn Queue>> {
        // SAFETY: the context is alive, and the queue takes a reference of its own to it.
        unsafe {
            let queue =
                Owned(cl!(new clCreateCommandQueue(self.context.0, self.device.raw(), 0))?, clReleaseCommandQueue);
            cl!(clRetainContext(self.context.0))?;
            Ok(Box::new(OpenClQueue { pinned: None, queue, context: Owned(self.context.0, clReleaseContext) }))
        }
    }
}

fn mem(address: Address) -> cl_mem {
    std::ptr::with_exposed_provenance_mut(address.buffer)
}

struct OpenClModule {
    kernel: Mutex<Owned>,
    program: Owned,
    tables: Owned,
    is_gpu: bool,
}

impl Module for OpenClModule {
    fn binary(&mut self) -> Option<Vec<u8>> {
        // To give a binary, PoCL compiles the kernel a second time, and it keeps a cache of its own.
        if !self.is_gpu && !cfg!(test) {
            return None;
        }
        // SAFETY: `query` gives room for `size` bytes, and the program has one device, so one binary.
        unsafe {
            let info = |name, size, to, needed| cl!(clGetProgramInfo(self.program.0, name, size, to, needed));
            let sizes: Vec<usize> = query(|size, to, needed| info(CL_PROGRAM_BINARY_SIZES, size, to, needed)).ok()?;
            let mut binary = vec![0_u8; *sizes.first().filter(|&&size| size > 0)?];
            let mut start = binary.as_mut_ptr();
            info(CL_PROGRAM_BINARIES, size_of_val(&start), (&raw mut start).cast(), null_mut()).ok()?;
            Some(binary)
        }
    }
}

struct OpenClQueue {
    /// A buffer that stays mapped, and where. Drivers pin such memory, and copy from it directly.
    pinned: Option<(Owned, usize)>,
    queue: Owned,
    context: Owned,
}

impl OpenClQueue {
    fn unpin(&mut self) {
        if let Some((buffer, host)) = self.pinned.take() {
            let host = std::ptr::with_exposed_provenance_mut(host);
            // SAFETY: the buffer is mapped there, and the queue is idle.
            unsafe { clEnqueueUnmapMemObject(self.queue.0, buffer.0, host, 0, null(), null_mut()) };
        }
    }
}

impl Drop for OpenClQueue {
    fn drop(&mut self) {
        self.unpin();
        let _ = self.wait();
    }
}

impl Queue for OpenClQueue {
    fn pin(&mut self, bytes: usize) -> Result<*mut u8> {
        self.unpin();
        let (flags, access) = (CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR, CL_MAP_READ | CL_MAP_WRITE);
        // SAFETY: the whole of a new buffer is mapped, and the call blocks until it is.
        unsafe {
            let buffer = Owned(cl!(new clCreateBuffer(self.context.0, flags, bytes, null_mut()))?, clReleaseMemObject);
            let queue = self.queue.0;
            let host = cl!(new clEnqueueMapBuffer(queue, buffer.0, CL_TRUE, access, 0, bytes, 0, null(), null_mut()))?;
            self.pinned = Some((buffer, host.expose_provenance()));
            Ok(host.cast())
        }
    }

    unsafe fn upload(&mut self, from: *const u8, to: Address, bytes: usize) -> Result<()> {
        let (queue, at) = (self.queue.0, to.offset as usize);
        // SAFETY: the caller vouches for both ends.
        unsafe { cl!(clEnqueueWriteBuffer(queue, mem(to), CL_FALSE, at, bytes, from.cast(), 0, null(), null_mut())) }
    }

    unsafe fn download(&mut self, from: Address, to: *mut u8, bytes: usize) -> Result<()> {
        let (queue, at) = (self.queue.0, from.offset as usize);
        // SAFETY: the caller vouches for both ends.
        unsafe { cl!(clEnqueueReadBuffer(queue, mem(from), CL_FALSE, at, bytes, to.cast(), 0, null(), null_mut())) }
    }

    unsafe fn copy(&mut self, from: Address, to: Address, bytes: usize) -> Result<()> {
        let (queue, source, target) = (self.queue.0, from.offset as usize, to.offset as usize);
        // SAFETY: the caller vouches for both ends.
        unsafe { cl!(clEnqueueCopyBuffer(queue, mem(from), mem(to), source, target, bytes, 0, null(), null_mut())) }
    }

    unsafe fn zero(&mut self, at: Address, bytes: usize) -> Result<()> {
        let (queue, zeros, size) = (self.queue.0, [0_u8; 16], 1 << bytes.trailing_zeros().min(4));
        let (pattern, offset) = (zeros.as_ptr().cast(), at.offset as usize);
        // SAFETY: the caller vouches for the memory, and the pattern is copied before the call returns.
        unsafe { cl!(clEnqueueFillBuffer(queue, mem(at), pattern, size, offset, bytes, 0, null(), null_mut())) }
    }

    unsafe fn launch(&mut self, module: &dyn Module, grid: Grid, words: &[u64], buffers: &[usize]) -> Result<()> {
        let module: &OpenClModule = (module as &dyn Any).downcast_ref().expect("the module is this driver's");
        let kernel = module.kernel.lock().unwrap_or_else(PoisonError::into_inner);
        let (threads, group) = (grid.groups * grid.group as usize, grid.group as usize);
        // SAFETY: these are the kernel's arguments in order, and the caller vouches for what it touches.
        unsafe {
            cl!(clSetKernelArg(kernel.0, 0, size_of_val(words), words.as_ptr().cast()))?;
            for (index, buffer) in (1..).zip([module.tables.0.addr()].iter().chain(buffers)) {
                cl!(clSetKernelArg(kernel.0, index, size_of::<cl_mem>(), std::ptr::from_ref(buffer).cast()))?;
            }
            cl!(clEnqueueNDRangeKernel(self.queue.0, kernel.0, 1, null(), &threads, &group, 0, null(), null_mut()))
        }
    }

    fn flush(&mut self) -> Result<()> {
        // SAFETY: the queue is alive.
        unsafe { cl!(clFlush(self.queue.0)) }
    }

    fn wait(&mut self) -> Result<()> {
        // SAFETY: the queue is alive.
        unsafe { cl!(clFinish(self.queue.0)) }
    }
}
