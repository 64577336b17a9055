//! Device memory. Drivers take up to milliseconds to allocate and free, so freed blocks are kept for a while.

use std::collections::VecDeque;

use super::gpu::GpuState;
use super::{Address, Owned};
use crate::lock::lock;
use crate::{Error, Result};

/// The most spare blocks, which are searched one by one.
const MOST_SPARES: usize = 64;
/// Spares take at most the device's memory divided by this.
const SPARE_SHARE: usize = 16;

/// A block of a device's memory, which becomes a spare when it is dropped. No work may be using it then.
pub(super) struct Memory {
    gpu: &'static GpuState,
    block: Option<Block>,
}

pub(super) struct Block {
    address: Owned<Address>,
    bytes: usize,
}

/// Blocks that are not in use, oldest first.
pub(super) type Spares = VecDeque<Block>;

impl Memory {
    pub fn new(gpu: &'static GpuState, wanted: usize) -> Result<Memory> {
        gpu.check_process()?;
        // Sizes are rounded up by at most a sixteenth, so that a spare block is likely to fit.
        let (wanted, largest) = (wanted.max(1), gpu.specs.largest_buffer);
        let bytes = wanted.next_multiple_of((wanted.next_power_of_two() / 32).max(512)).min(largest.max(wanted));
        let spare = {
            let mut spares = lock(&gpu.spares);
            spares.iter().rposition(|spare| spare.bytes == bytes).and_then(|at| spares.remove(at))
        };
        let allocate = |bytes| match gpu.driver.allocate(bytes) {
            Ok(address) => Ok(Block { address, bytes }),
            Err(Error::OutOfMemory(_)) => Err(no_room(gpu, wanted)),
            Err(other) => Err(other),
        };
        let block = match spare {
            Some(spare) => spare,
            // Some drivers grant any size, and fail only when the memory is used.
            None if wanted > gpu.specs.memory => return Err(no_room(gpu, wanted)),
            // NVIDIA's grants more than the largest buffer that it promises, so a driver is asked in any case.
            None => allocate(bytes).or_else(|_| {
                release_spares(gpu, 0);
                allocate(wanted)
            })?,
        };
        Ok(Memory { gpu, block: Some(block) })
    }

    fn block(&self) -> &Block {
        self.block.as_ref().expect("it has its block until it is dropped")
    }

    pub fn address(&self) -> Address {
        *self.block().address
    }

    pub fn bytes(&self) -> usize {
        self.block().bytes
    }
}

fn no_room(gpu: &GpuState, bytes: usize) -> Error {
    let (name, largest) = (&gpu.name, gpu.specs.largest_buffer);
    let limit = if bytes > largest { format!(": one array on it may have at most {largest}") } else { String::new() };
    Error::OutOfMemory(format!("{name} has no room for {bytes} bytes{limit}"))
}

/// Frees the oldest spares until the rest take at most `room` bytes.
pub(super) fn release_spares(gpu: &GpuState, room: usize) {
    let mut spares = lock(&gpu.spares);
    let mut total: usize = spares.iter().map(|spare| spare.bytes).sum();
    while (total > room || spares.len() > MOST_SPARES)
        && let Some(spare) = spares.pop_front()
    {
        total -= spare.bytes;
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        // In a forked child, the lock may be held by a thread that is gone.
        if self.gpu.check_process().is_ok() {
            lock(&self.gpu.spares).extend(self.block.take());
            release_spares(self.gpu, self.gpu.specs.memory / SPARE_SHARE);
        }
    }
}
