//! A queue with its staging memory: all that one piece of work needs while it is on the device.

use std::sync::Arc;

use smallvec::SmallVec;

use super::gpu::Shared;
use super::memory::Memory;
use super::modules::Loaded;
use super::planner::Launch;
use super::task::{GpuKernel as Variant, Task as Pass};
use super::{Grid, Queue, lock};
use crate::array::nest::Nest;
use crate::gpu::layout::INLINE_WORDS;
use crate::monitor::Control;
use crate::relay::Relay;
use crate::{Error, Monitor, Result};

/// The most slots that a device keeps when they are not in use.
const MOST_IDLE: usize = 32;

/// Staging memory starts with the status of kernels, which is zero unless one has raised. Operands follow, from here.
pub(super) const STATUS_BYTES: usize = 128;

pub(super) struct Slot {
    /// Whether a kernel that can raise has been queued since the last wait.
    may_have_raised: bool,
    /// What makes kernels stoppable, and the device's address of their flag. It is dropped before the queue.
    stop: Option<(Relay, u64)>,
    device: &'static Shared,
    pub queue: Box<dyn Queue>,
    /// The address of the queue's pinned memory, and its mirror on the device.
    staging: Option<(usize, Memory)>,
    /// What the queued work uses.
    modules: SmallVec<[Arc<Loaded>; 2]>,
    memories: Vec<Memory>,
    spilled: Vec<Vec<u64>>,
}

impl Slot {
    pub fn take(device: &'static Shared) -> Result<Slot> {
        if let Some(slot) = lock(&device.idle).pop() {
            return Ok(slot);
        }
        let queue = device.driver.queue()?;
        Ok(Slot {
            device,
            queue,
            staging: None,
            modules: SmallVec::new(),
            memories: Vec::new(),
            spilled: Vec::new(),
            stop: None,
            may_have_raised: false,
        })
    }

    /// Lets `monitor` stop the kernels that are queued from now on, where the device can do that.
    ///
    /// # Safety
    ///
    /// The monitor must stay in place until the slot is released or dropped.
    pub unsafe fn watch(&mut self, monitor: &Monitor) -> Result<()> {
        if let Some((flag, address)) = self.queue.stop_flag()? {
            // SAFETY: the flag is the idle queue's, which outlives the relay.
            self.stop = unsafe {
                flag.write_volatile(0);
                monitor.relays.add(flag).map(|relay| (relay, address))
            };
        }
        // A cancellation from before this raised nothing.
        if monitor.is_cancelled() { Err(Error::Cancelled) } else { Ok(()) }
    }

    /// Waits for all the queued work. It fails if a kernel of `pass` raised, or may have been stopped.
    pub fn finish(&mut self, pass: &Pass) -> Result<()> {
        if !std::mem::take(&mut self.may_have_raised) {
            return self.wait(pass.control);
        }
        let (pinned, mirror) = self.staging(STATUS_BYTES).map(|(pinned, mirror)| (pinned, mirror.address))?;
        if self.queue.mapped().is_none() {
            // SAFETY: both blocks start with the status.
            unsafe { self.queue.download(mirror, pinned, 4)? };
        }
        self.wait(pass.control)?;
        // SAFETY: the queue is idle, and its pinned memory is aligned.
        let status = unsafe { pinned.cast::<u32>().read_volatile() };
        status.checked_sub(1).map_or(Ok(()), |number| Err((pass.raised)(number)))
    }

    /// Waits for all the queued work. It fails if that may have been stopped.
    pub fn wait(&mut self, control: Control) -> Result<()> {
        self.queue.wait()?;
        if self.stop.is_some() {
            control.check()?;
        }
        Ok(())
    }

    /// Keeps a slot that has waited for later use. One whose work failed is dropped instead.
    pub fn release(mut self) {
        self.stop = None;
        self.modules.clear();
        self.memories.clear();
        self.spilled.clear();
        let mut idle = lock(&self.device.idle);
        if idle.len() < MOST_IDLE {
            idle.push(self);
        }
    }

    /// At least this many bytes of pinned memory and of device memory. Call it before any work is queued.
    pub fn staging(&mut self, bytes: usize) -> Result<(*mut u8, &Memory)> {
        if self.staging.as_ref().is_none_or(|(_, memory)| memory.bytes < bytes) {
            self.staging = None;
            let memory = Memory::new(self.device, bytes.next_power_of_two())?;
            let pinned = self.queue.pin(memory.bytes)?;
            let mirror = self.staging.insert((pinned.expose_provenance(), memory)).1.address;
            // SAFETY: the slot owns both blocks, which have room for the status.
            unsafe {
                pinned.write_bytes(0, STATUS_BYTES);
                self.queue.zero(mirror, STATUS_BYTES)?;
            }
        }
        let (pinned, memory) = self.staging.as_ref().expect("it was there or has just been made");
        Ok((std::ptr::with_exposed_provenance_mut(*pinned), memory))
    }

    /// Device memory that lasts until the slot is released.
    pub fn scratch(&mut self, bytes: usize) -> Result<&Memory> {
        self.memories.push(Memory::new(self.device, bytes)?);
        Ok(self.memories.last().expect("it was just pushed"))
    }

    /// Queues a kernel. It is `awaited` if the next call is to wait.
    ///
    /// # Safety
    ///
    /// `launch` was planned for `nest`, whose elements are on this device and stay valid until the next wait.
    pub unsafe fn launch(
        &mut self,
        variant: &Variant,
        params: &[u64],
        nest: &Nest,
        mut launch: Launch,
        awaited: bool,
    ) -> Result<()> {
        let stop = self.stop.as_ref().map(|&(_, address)| address);
        (launch.layout.stoppable, launch.stop) = (stop.is_some(), stop.unwrap_or(0));
        let mut status = None;
        if variant.cost().can_raise {
            let mirror = self.staging(STATUS_BYTES)?.1.address;
            launch.status = status.insert(self.queue.mapped().unwrap_or(mirror)).offset as u64;
            self.may_have_raised = true;
        }
        let loaded = self.device.load(variant, &launch.layout, launch.mode)?;
        self.modules.push(loaded.clone());
        let mut words: SmallVec<[u64; 32]> = loaded.words.iter().map(|&word| launch.word(word, params, nest)).collect();
        let mut buffers = std::mem::take(&mut launch.buffers);
        buffers.extend(status.map(|status| status.buffer));
        if words.len() > INLINE_WORDS {
            let (table, bytes) = (words.to_vec(), 8 * words.len());
            let (from, address) = (table.as_ptr().cast(), self.scratch(bytes)?.address);
            self.spilled.push(table);
            // SAFETY: both ends have this size, and the slot keeps them until it has waited.
            unsafe { self.queue.upload(from, address, bytes)? };
            words = smallvec::smallvec![address.offset as u64];
            buffers.push(address.buffer);
        }
        let awaited = awaited && loaded.may_be_brief;
        let grid =
            Grid { groups: launch.groups(&*loaded.module, &self.device.specs), group: launch.layout.group, awaited };
        // SAFETY: the kernel was generated for this layout, so it touches only the nest's elements.
        unsafe { self.queue.launch(&*loaded.module, grid, &words, &buffers) }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        // Nothing may be freed under running work. If waiting fails, the device has stopped.
        let _ = self.queue.wait();
    }
}
