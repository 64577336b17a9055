//! All that the shared logic needs of a GPU back end.

use std::any::Any;
use std::sync::Arc;

use pointfuse_dyn::ir;

use crate::{Compiler, ExecutionMode, GpuLayout, KernelId, KernelTask, Result};

/// A byte of a device's memory. Where memory is flat, the buffer is 0 and the offset is the address.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Address {
    pub buffer: usize,
    pub offset: isize,
}

impl Address {
    pub fn plus(self, bytes: usize) -> Address {
        Address { offset: self.offset + bytes as isize, ..self }
    }
}

/// What planning needs to know about a device.
#[derive(Clone, Debug)]
pub(crate) struct Specs {
    /// The driver's version, and whatever else changes the binaries that it builds.
    pub version: String,
    /// Its memory, in bytes.
    pub memory: usize,
    /// The threads in a group: a power of two.
    pub group: u32,
    /// The most host bytes in one piece: enough to hide the cost of queuing it.
    pub staging: usize,
    /// The threads that it holds at once.
    pub threads: usize,
    /// Simple operations in a second.
    pub speed: f64,
    /// How many of those one `f64` operation costs.
    pub double_cost: f64,
    /// The seconds that it takes to compile so many operations, erring on the slow side.
    pub compiling: fn(f64) -> f64,
}

/// The threads of a launch.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Grid {
    pub groups: usize,
    /// The threads in each.
    pub group: u32,
    /// Whether the kernel [may be brief](GpuLayout::may_be_brief) and the host will wait next, so that how soon it
    /// learns of the end matters.
    #[allow(dead_code, reason = "it is a hint, which a driver may ignore")]
    pub awaited: bool,
}

/// A [`Compiler`] of source text, as a trait object.
pub(crate) trait Emit {
    fn id(&self, kernel: &Arc<ir::Kernel>, layout: &GpuLayout, mode: ExecutionMode) -> Result<KernelId>;
    fn source(&self, kernel: &Arc<ir::Kernel>, layout: &GpuLayout, mode: ExecutionMode) -> Result<String>;
}

impl<C: Compiler<Options = GpuLayout, Code = String>> Emit for C {
    fn id(&self, kernel: &Arc<ir::Kernel>, layout: &GpuLayout, mode: ExecutionMode) -> Result<KernelId> {
        KernelTask::new(kernel.clone()).id(self, layout, mode)
    }

    fn source(&self, kernel: &Arc<ir::Kernel>, layout: &GpuLayout, mode: ExecutionMode) -> Result<String> {
        Ok(KernelTask::new(kernel.clone()).compile(self, layout, mode)?.code)
    }
}

/// An open device.
pub(crate) trait Driver: Any + Send + Sync {
    fn specs(&self) -> Specs;

    fn compiler(&self) -> &dyn Emit;

    /// Compiles and loads the source of `kernel`. A failure carries the compiler's log.
    fn build(&self, source: &str, kernel: &ir::Kernel) -> Result<Box<dyn Module>>;

    /// Loads what [`Module::binary`] gave for `kernel`.
    fn restore(&self, binary: &[u8], kernel: &ir::Kernel) -> Result<Box<dyn Module>>;

    /// Memory that is aligned to 128 bytes.
    fn allocate(&self, bytes: usize) -> Result<Address>;

    /// # Safety
    ///
    /// `allocate` gave the address, and nothing uses the memory any more.
    unsafe fn free(&self, address: Address);

    fn queue(&self) -> Result<Box<dyn Queue>>;
}

/// A loaded kernel.
pub(crate) trait Module: Any + Send + Sync {
    /// What to keep on disk, if it is worth keeping.
    fn binary(&mut self) -> Option<Vec<u8>>;

    /// How many of its threads the device holds at once, if the driver can tell.
    fn resident_threads(&self, _group: u32) -> Option<usize> {
        None
    }
}

/// Work that the device does in order, while the host goes on.
///
/// # Safety
///
/// The unsafe methods need addresses and modules of the queue's own driver, and all that they read or
/// write must be in bounds and stay valid until [`wait`](Self::wait) returns.
pub(crate) trait Queue: Send {
    /// Replaces the queue's page-locked host memory, while it is idle, with this many bytes.
    fn pin(&mut self, bytes: usize) -> Result<*mut u8>;

    /// Where kernels find the page-locked memory, if they can write to it directly.
    fn mapped(&self) -> Option<Address> {
        None
    }

    unsafe fn upload(&mut self, from: *const u8, to: Address, bytes: usize) -> Result<()>;

    unsafe fn download(&mut self, from: Address, to: *mut u8, bytes: usize) -> Result<()>;

    unsafe fn copy(&mut self, from: Address, to: Address, bytes: usize) -> Result<()>;

    unsafe fn zero(&mut self, at: Address, bytes: usize) -> Result<()>;

    unsafe fn launch(&mut self, module: &dyn Module, grid: Grid, words: &[u64], buffers: &[usize]) -> Result<()>;

    /// Lets the device start on what was queued.
    fn flush(&mut self) -> Result<()> {
        Ok(())
    }

    fn wait(&mut self) -> Result<()>;

    /// A flag for stoppable kernels to poll, as the host and the device address it, if the device can
    /// read the host's memory as it changes. It lasts as long as the queue.
    fn stop_flag(&mut self) -> Result<Option<(*mut u32, u64)>> {
        Ok(None)
    }
}
