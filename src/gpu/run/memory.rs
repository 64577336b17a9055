//! Device memory. Drivers take up to milliseconds to allocate and free, so freed blocks are kept for a while.

use std::collections::VecDeque;
use std::sync::Mutex;

use super::gpu::Shared;
use super::{Address, lock};
use crate::array::Space;
use crate::{Error, Result};

/// A block of a device's memory. No work may be using it when it is dropped.
pub(super) struct Memory {
    device: &'static Shared,
    pub address: Address,
    pub bytes: usize,
}

/// Freed blocks and their sizes, oldest first.
#[derive(Default)]
pub(super) struct Spares(Mutex<VecDeque<(Address, usize)>>);

const MOST_SPARES: usize = 64;
/// Spares take at most the device's memory divided by this.
const SPARE_SHARE: usize = 16;

impl Memory {
    pub fn new(device: &'static Shared, wanted: usize) -> Result<Memory> {
        // Sizes are rounded up by at most a sixteenth, so that a spare block is likely to fit.
        let bytes = wanted.max(1).next_multiple_of((wanted.next_power_of_two() / 32).max(512));
        let spare = {
            let mut spares = lock(&device.spares.0);
            spares.iter().rposition(|&(_, size)| size == bytes).and_then(|at| spares.remove(at))
        };
        if let Some((address, _)) = spare {
            return Ok(Memory { device, address, bytes });
        }
        let no_room = || Error::OutOfMemory(format!("{} has no room for {wanted} bytes", device.name));
        // Some drivers grant any size, and fail only when the memory is used.
        if wanted > device.specs.memory {
            return Err(no_room());
        }
        let (allocated, bytes) = match device.driver.allocate(bytes) {
            Err(Error::OutOfMemory(_)) => {
                release_spares(device, 0);
                (device.driver.allocate(wanted.max(1)), wanted.max(1))
            }
            other => (other, bytes),
        };
        let named = |error| if matches!(error, Error::OutOfMemory(_)) { no_room() } else { error };
        Ok(Memory { device, address: allocated.map_err(named)?, bytes })
    }

    /// The space that it is in, and the position there of the byte at `offset`.
    pub fn at(&self, offset: usize) -> (Space, isize) {
        self.device.place(self.address.plus(offset))
    }
}

impl Shared {
    /// The space of an address, and its position there.
    pub fn place(&self, address: Address) -> (Space, isize) {
        (Space::Device { device: self.id, buffer: address.buffer }, address.offset)
    }
}

/// Frees the oldest spares until the rest take at most `room` bytes.
pub(super) fn release_spares(device: &Shared, room: usize) {
    let mut spares = lock(&device.spares.0);
    let mut total: usize = spares.iter().map(|&(_, bytes)| bytes).sum();
    while (total > room || spares.len() > MOST_SPARES)
        && let Some((address, bytes)) = spares.pop_front()
    {
        total -= bytes;
        // SAFETY: a spare was allocated by this driver, and has no owner.
        unsafe { device.driver.free(address) };
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        lock(&self.device.spares.0).push_back((self.address, self.bytes));
        release_spares(self.device, self.device.specs.memory / SPARE_SHARE);
    }
}
