//! A driver's queue with all that its work uses, so that nothing is freed or reused under the device.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use pointfuse_dyn::ir::Raised;
use smallvec::SmallVec;

use super::gpu::GpuState;
use super::kernel::Loaded;
use super::memory::Memory;
use super::{ALIGNMENT, Address, Command, Grid, Pinned, RawQueue};
use crate::Result;
use crate::gpu::code::layout::{DETAIL, INLINE_WORDS, RAISED, TOO_LONG, UNFINISHED};
use crate::lock::lock;

/// The most queues that a device keeps when they are not in use: two for each thread that may feed it.
const MOST_IDLE: usize = 32;
/// Staging memory starts with the status of launches. Operands follow, from this byte on.
pub(super) const STATUS_BYTES: usize = ALIGNMENT;
/// The offset in the status of the count of threads that report. It is always on the device, where counting is quick.
const REPORTS: usize = DETAIL + size_of::<i64>();

pub(super) struct Queue {
    gpu: &'static GpuState,
    staging: Option<Staging>,
    scratch: Vec<Memory>,
    /// The words of launches that have too many to pass by value.
    words: Vec<Vec<u64>>,
    modules: SmallVec<[Arc<Loaded>; 2]>,
    /// Those of its last user. A kernel that has signalled its end may still be returning.
    earlier_modules: SmallVec<[Arc<Loaded>; 2]>,
    /// Whether a launch since the last wait was given the status.
    has_status: bool,
    /// The work of earlier passes that has not been waited for, as a share of what one launch may take.
    pub backlog: f64,
    raw: Box<dyn RawQueue>,
}

/// The way between the host's arrays and the device: a block of memory on each side.
struct Staging {
    host: Pinned,
    device: Memory,
    bytes: usize,
}

/// Which way elements go: from their arrays towards a kernel, or back.
#[derive(Clone, Copy)]
pub(super) enum Direction {
    In,
    Out,
}

/// What kernels have reported.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Status {
    pub raised: Option<Raised>,
    /// Whether a thread was suspended, or a point gave up.
    pub unfinished: bool,
}

impl Queue {
    /// An idle queue.
    pub fn take(gpu: &'static GpuState) -> Result<Queue> {
        if let Some(queue) = lock(&gpu.idle).pop() {
            return Ok(queue);
        }
        let (staging, scratch, words, modules, earlier_modules) = Default::default();
        Ok(Queue {
            gpu,
            staging,
            scratch,
            words,
            modules,
            earlier_modules,
            has_status: false,
            backlog: 0.0,
            raw: gpu.driver.queue()?,
        })
    }

    /// Waits for all the queued work, and gives what it reported.
    pub fn wait(&mut self) -> Result<Status> {
        self.raw.wait()?;
        self.backlog = 0.0;
        if !std::mem::take(&mut self.has_status) {
            return Ok(Status::default());
        }
        let words = [RAISED, UNFINISHED, DETAIL, DETAIL + 4];
        let [raised, unfinished, low, high] = words.map(|offset| self.pinned().word(offset).load(Relaxed));
        let (gave_up, detail) = (raised == TOO_LONG + 1, i64::from(high) << 32 | i64::from(low));
        let raised = raised.checked_sub(1).filter(|_| !gave_up).map(|fault| Raised { fault, detail });
        let status = Status { raised, unfinished: unfinished != 0 || gave_up };
        if status != Status::default() {
            self.clear_status()?;
        }
        Ok(status)
    }

    /// Keeps a queue that has waited for later use. One whose work failed is dropped instead.
    pub fn release(mut self) {
        self.scratch.clear();
        self.words.clear();
        self.earlier_modules = std::mem::take(&mut self.modules);
        let mut idle = lock(&self.gpu.idle);
        if idle.len() < MOST_IDLE {
            idle.push(self);
        }
    }

    /// Lets the device start on what was queued.
    pub fn flush(&mut self) -> Result<()> {
        self.raw.flush()
    }

    /// Makes the staging memory at least this long. If it must grow, it loses its contents.
    pub fn reserve(&mut self, bytes: usize) -> Result<()> {
        if self.staging.as_ref().is_some_and(|staging| staging.bytes >= bytes) {
            return Ok(());
        }
        self.raw.wait()?;
        self.staging = None;
        let bytes = STATUS_BYTES + (bytes - STATUS_BYTES).next_power_of_two();
        self.staging = Some(Staging { device: Memory::new(self.gpu, bytes)?, host: self.raw.pin(bytes)?, bytes });
        self.clear_status()
    }

    fn staging(&self) -> &Staging {
        self.staging.as_ref().expect("staging memory is reserved before it is used")
    }

    /// The host's side of the staging memory.
    pub fn pinned(&self) -> &Pinned {
        &self.staging().host
    }

    /// The start of the device's side.
    pub fn staged(&self) -> Address {
        self.staging().device.address()
    }

    /// Queues a copy of some staging memory to its other side.
    pub fn transfer(&mut self, bytes: Range<usize>, direction: Direction) -> Result<()> {
        let (host, device) = (self.pinned().pointer(bytes.clone()), self.staged().plus(bytes.start));
        let command = match direction {
            Direction::In => Command::Upload { from: host, to: device, bytes: bytes.len() },
            Direction::Out => Command::Download { from: device, to: host, bytes: bytes.len() },
        };
        // SAFETY: `pointer` has checked the range, the device's side is as long, and the queue keeps both until it has waited.
        unsafe { self.raw.submit(command) }
    }

    /// Where a kernel is to write its status, which is zero until one does.
    pub fn status(&mut self) -> Result<Address> {
        self.reserve(STATUS_BYTES)?;
        self.has_status = true;
        Ok(self.pinned().mapped.unwrap_or(self.staged()))
    }

    /// Where a kernel that has a status is to count the threads that report.
    pub fn reports(&self) -> Address {
        self.staged().plus(REPORTS)
    }

    fn clear_status(&mut self) -> Result<()> {
        [RAISED, UNFINISHED, REPORTS].into_iter().for_each(|offset| self.pinned().word(offset).store(0, Relaxed));
        self.transfer(0..STATUS_BYTES, Direction::In)
    }

    /// Device memory that lasts until the queue is released.
    pub fn scratch(&mut self, bytes: usize) -> Result<Address> {
        let memory = Memory::new(self.gpu, bytes)?;
        let address = memory.address();
        self.scratch.push(memory);
        Ok(address)
    }

    /// Fills a block with zeros, and gives it back when that is done.
    pub fn zero(mut self, block: Memory) -> Result<Memory> {
        let command = Command::Zero { at: block.address(), bytes: block.bytes() };
        self.scratch.push(block);
        // SAFETY: that is the whole of a block, which the queue keeps until it has waited.
        unsafe { self.raw.submit(command)? };
        self.wait()?;
        let block = self.scratch.pop().expect("it was just pushed");
        self.release();
        Ok(block)
    }

    /// Queues a copy on the device.
    ///
    /// # Safety
    ///
    /// Both ends have so many bytes, and stay valid until the next wait.
    pub unsafe fn copy(&mut self, from: Address, to: Address, bytes: usize) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe { self.raw.submit(Command::Copy { from, to, bytes }) }
    }

    /// Queues a kernel, with all its buffers but that for its words.
    ///
    /// # Safety
    ///
    /// With these arguments, the kernel touches only memory that stays valid until the next wait.
    pub unsafe fn launch(&mut self, loaded: &Arc<Loaded>, grid: Grid, words: &[u64], buffers: &[usize]) -> Result<()> {
        if !self.modules.last().is_some_and(|last| Arc::ptr_eq(last, loaded)) {
            self.modules.push(loaded.clone());
        }
        let module = &*loaded.module;
        // SAFETY: as the caller promises. The queue keeps the module, and both ends of the words' upload, which have their size.
        unsafe {
            if words.len() <= INLINE_WORDS {
                self.raw.submit(Command::Launch { module, grid, words, buffers })?;
            } else {
                let kept = words.to_vec();
                let (bytes, from) = (size_of_val(words), kept.as_ptr().cast());
                self.words.push(kept);
                let to = self.scratch(bytes)?;
                let (words, buffers) = (&[to.offset as u64], &[buffers, &[to.buffer]].concat());
                self.raw.submit(Command::Upload { from, to, bytes })?;
                self.raw.submit(Command::Launch { module, grid, words, buffers })?;
            }
        }
        if self.has_status && self.pinned().mapped.is_none() {
            self.transfer(0..STATUS_BYTES, Direction::Out)?;
        }
        Ok(())
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        // If waiting fails, the device has stopped.
        let _ = self.raw.wait();
    }
}
