//! All that the shared logic needs of a GPU back end.

use std::any::Any;
use std::sync::Arc;

use pointfuse_dyn::ir;

use super::{Owned, Pinned};
use crate::gpu::GpuLayout;
use crate::{Compiler, ExecutionMode, KernelId, KernelTask, Result};

/// A byte of a device's memory. Where memory is flat, the buffer is 0 and the offset is the address.
#[derive(Clone, Copy, Debug, Default)]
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
    /// The most bytes that it promises in one buffer.
    pub largest_buffer: usize,
    /// The threads in a group, and the most that may share a long row: powers of two.
    pub group: u32,
    pub largest_group: u32,
    /// The bytes of local memory that a group may have.
    pub local_bytes: usize,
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

impl Specs {
    /// The seconds that work of this cost adds for each point.
    pub fn seconds(&self, cost: ir::Cost) -> f64 {
        (cost.operations as f64 + cost.doubles as f64 * (self.double_cost - 1.0)) / self.speed
    }

    /// The most bytes that a piece takes where it can choose: few enough to be kept as a spare for the next.
    pub fn most_scratch(&self) -> usize {
        (self.memory / 64).min(self.largest_buffer)
    }
}

/// The threads of a launch.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Grid {
    pub groups: usize,
    /// The threads in each.
    pub group: u32,
    /// Whether the kernel [may signal](GpuLayout::may_signal) and the host will wait next, so that how soon it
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

    /// Loads the code of `kernel`. A failure to compile it carries the compiler's log.
    fn load(&self, image: Image, kernel: &ir::Kernel) -> Result<Box<dyn Module>>;

    /// Memory that is aligned to [`ALIGNMENT`].
    fn allocate(&self, bytes: usize) -> Result<Owned<Address>>;

    fn queue(&self) -> Result<Box<dyn RawQueue>>;
}

/// The bytes of a GPU's cache line. Every block of memory, and every array that is placed in one, starts on such a line.
pub(crate) const ALIGNMENT: usize = 128;

/// The code of a kernel.
#[derive(Clone, Copy)]
pub(crate) enum Image<'a> {
    Source(&'a str),
    /// What [`Module::binary`] gave.
    Binary(&'a [u8]),
}

/// A loaded kernel.
pub(crate) trait Module: Any + Send + Sync {
    /// What to keep on disk, if it is worth keeping.
    fn binary(&mut self) -> Option<Vec<u8>>;

    /// How many of its threads the device holds at once, if the driver can tell.
    fn resident_threads(&self) -> Option<usize> {
        None
    }

    /// The most threads that a group of this kernel can have, which may be fewer than the device allows others.
    fn largest_group(&self) -> usize {
        usize::MAX
    }
}

/// One item of work for a device.
#[derive(Clone, Copy)]
pub(crate) enum Command<'a> {
    Upload {
        from: *const u8,
        to: Address,
        bytes: usize,
    },
    Download {
        from: Address,
        to: *mut u8,
        bytes: usize,
    },
    Copy {
        from: Address,
        to: Address,
        bytes: usize,
    },
    Zero {
        at: Address,
        bytes: usize,
    },
    Launch {
        module: &'a dyn Module,
        grid: Grid,
        words: &'a [u64],
        #[cfg_attr(
            not(feature = "opencl_backend"),
            expect(dead_code, reason = "CUDA's addresses are among the words")
        )]
        buffers: &'a [usize],
    },
}

/// Work that the device does in order, while the host goes on. A [`Queue`](super::queue::Queue) wraps it.
pub(crate) trait RawQueue: Send {
    /// Host memory for this queue to copy to and from.
    fn pin(&self, bytes: usize) -> Result<Pinned>;

    /// # Safety
    ///
    /// The command's addresses and module are of the queue's own driver, and all that it reads or writes is in bounds
    /// and stays valid until [`wait`](Self::wait) returns. A module must last until the wait after that.
    unsafe fn submit(&mut self, command: Command) -> Result<()>;

    /// Lets the device start on what was queued.
    fn flush(&mut self) -> Result<()> {
        Ok(())
    }

    fn wait(&mut self) -> Result<()>;
}
