//! A command queue of OpenCL.

use std::any::Any;
use std::ptr::{null, null_mut};
use std::sync::Arc;

use ocl::core::DeviceId;
use ocl::ffi::*;

use super::api::{Object, cl, raw};
use super::driver::OpenClModule;
use crate::Result;
use crate::gpu::run::{Address, Command, Owned, Pinned, RawQueue};
use crate::lock::lock;

pub(super) struct OpenClQueue {
    queue: Arc<Object>,
    context: Arc<Object>,
}

impl OpenClQueue {
    pub fn new(context: Arc<Object>, device: DeviceId) -> Result<OpenClQueue> {
        // SAFETY: the context is alive, and this keeps it so.
        let queue = unsafe {
            cl!(new clCreateCommandQueue(raw(**context), device.as_raw(), 0), release clReleaseCommandQueue)?
        };
        Ok(OpenClQueue { queue: Arc::new(queue), context })
    }
}

/// Calls a function that queues a command, which waits for no event and makes none.
macro_rules! enqueue {
    ($function:ident($($arg:expr),*)) => { cl!($function($($arg,)* 0, null(), null_mut())) };
}

impl RawQueue for OpenClQueue {
    /// A buffer that stays mapped. Drivers pin such memory, and copy from it directly.
    fn pin(&self, bytes: usize) -> Result<Pinned> {
        let (flags, access) = (CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR, CL_MAP_READ | CL_MAP_WRITE);
        let queue = self.queue.clone();
        // SAFETY: the call blocks until the whole of the new buffer is mapped, aligned for any type. Its owner keeps
        // the buffer and the queue until it has unmapped it.
        unsafe {
            let buffer =
                cl!(new clCreateBuffer(raw(**self.context), flags, bytes, null_mut()), release clReleaseMemObject)?;
            let host = cl!(new clEnqueueMapBuffer(raw(**queue), raw(*buffer), CL_TRUE, access, 0, bytes, 0, null(), null_mut()))?;
            let unmap = move |host| {
                let _ = enqueue!(clEnqueueUnmapMemObject(raw(**queue), raw(*buffer), raw(host)));
                clFinish(raw(**queue));
            };
            Ok(Pinned::new(Owned::new(host, unmap), bytes, None))
        }
    }

    unsafe fn submit(&mut self, command: Command) -> Result<()> {
        let queue = raw(**self.queue);
        let (buffer, offset) = (|at: Address| raw(at.buffer), |at: Address| at.offset as usize);
        // SAFETY: the caller vouches for the command. A pattern and a kernel's arguments are copied at once, and those
        // are set in order, under a lock.
        unsafe {
            match command {
                Command::Upload { from, to, bytes } => {
                    enqueue!(clEnqueueWriteBuffer(queue, buffer(to), CL_FALSE, offset(to), bytes, from.cast()))
                }
                Command::Download { from, to, bytes } => {
                    enqueue!(clEnqueueReadBuffer(queue, buffer(from), CL_FALSE, offset(from), bytes, to.cast()))
                }
                Command::Copy { from, to, bytes } => {
                    enqueue!(clEnqueueCopyBuffer(queue, buffer(from), buffer(to), offset(from), offset(to), bytes))
                }
                Command::Zero { at, bytes } => {
                    let (zeros, size) = ([0_u8; 16], 1 << bytes.trailing_zeros().min(4));
                    enqueue!(clEnqueueFillBuffer(queue, buffer(at), zeros.as_ptr().cast(), size, offset(at), bytes))
                }
                Command::Launch { module, grid, words, buffers } => {
                    let module: &OpenClModule =
                        (module as &dyn Any).downcast_ref().expect("the module is this driver's");
                    let locked = lock(&module.kernel);
                    let (kernel, group) = (raw(**locked), grid.group as usize);
                    cl!(clSetKernelArg(kernel, 0, size_of_val(words), words.as_ptr().cast()))?;
                    for (index, buffer) in (1..).zip([*module.tables].iter().chain(buffers)) {
                        cl!(clSetKernelArg(kernel, index, size_of::<cl_mem>(), std::ptr::from_ref(buffer).cast()))?;
                    }
                    enqueue!(clEnqueueNDRangeKernel(queue, kernel, 1, null(), &(grid.groups * group), &group))
                }
            }
        }
    }

    fn flush(&mut self) -> Result<()> {
        // SAFETY: the queue is alive.
        unsafe { cl!(clFlush(raw(**self.queue))) }
    }

    fn wait(&mut self) -> Result<()> {
        // SAFETY: the queue is alive.
        unsafe { cl!(clFinish(raw(**self.queue))) }
    }
}
