//! Keeps the chunks of an image that were used last, so that the pieces which share one decode it once.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

#[derive(Default)]
pub struct Cache(Mutex<Kept>);

#[derive(Default)]
struct Kept {
    /// How many chunks to keep.
    capacity: usize,
    /// By the number of each chunk, its slot and the time of its last use; and by that time, its number.
    slots: HashMap<usize, (Arc<Slot>, u64)>,
    by_time: BTreeMap<u64, usize>,
    time: u64,
}

#[derive(Default)]
struct Slot {
    /// Whether a thread has begun to decode it.
    is_claimed: AtomicBool,
    elements: OnceLock<Result<Vec<u8>, String>>,
}

impl Cache {
    pub fn set_capacity(&self, chunks: usize) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).capacity = chunks;
    }

    /// Passes each of the `chunks` to `read`, with its position in the list.
    pub fn read(
        &self,
        chunks: &[usize],
        decode: impl Fn(usize) -> io::Result<Vec<u8>>,
        mut read: impl FnMut(usize, &[u8]),
    ) -> io::Result<()> {
        let mut kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let slots: Vec<Arc<Slot>> = chunks.iter().map(|&chunk| kept.slot(chunk)).collect();
        drop(kept);
        let mut deliver = |at: usize| {
            let elements = slots[at].elements.get_or_init(|| decode(chunks[at]).map_err(|error| error.to_string()));
            elements.as_ref().map(|elements| read(at, elements)).map_err(|why| io::Error::other(why.clone()))
        };
        // Threads that need the same chunks share the decoding: each waits only when no chunk is left to claim.
        let mut of_others = Vec::new();
        for (at, slot) in slots.iter().enumerate() {
            if slot.is_claimed.swap(true, Relaxed) { of_others.push(at) } else { deliver(at)? }
        }
        of_others.into_iter().try_for_each(deliver)
    }
}

impl Kept {
    fn slot(&mut self, chunk: usize) -> Arc<Slot> {
        self.time += 1;
        let (slot, last_use) = self.slots.entry(chunk).or_default();
        self.by_time.remove(&std::mem::replace(last_use, self.time));
        self.by_time.insert(self.time, chunk);
        let slot = slot.clone();
        while self.slots.len() > self.capacity
            && let Some((_, oldest)) = self.by_time.pop_first()
        {
            self.slots.remove(&oldest);
        }
        slot
    }
}
