//! The arrays that a run makes for itself, and how they share memory.

use foldhash::HashMap;

use crate::DType;
use crate::array::Strided;

pub(super) enum OwnArray {
    /// So many elements, on a GPU or else on the host. It gets no memory unless it is [placed](Memory::take).
    Unplaced { device: Option<u64>, dtype: DType, count: usize },
    /// So many bytes into the run's block of host memory.
    Host { offset: usize },
    /// So many bytes in the memory of a GPU.
    Resident { device: u64, bytes: usize },
    /// The memory of an earlier one, which is no longer needed by then. It is given by its position among them.
    Reusing(usize),
    /// One element whose bits are all 0.
    Zero,
    /// A counter that starts at 0.
    Naturals,
    /// A counter that gives each point's row-major position in the whole that the run is a shard of.
    Positions(Strided),
}

/// Places arrays as the passes come to need them.
#[derive(Default)]
pub(super) struct Memory {
    pub arrays: Vec<OwnArray>,
    /// The bytes of those that are on the host, which share one block.
    pub host_bytes: usize,
    /// The device and the bytes of each array that is in use, and the arrays that are not, by the same.
    in_use: HashMap<usize, (Option<u64>, usize)>,
    free: HashMap<(Option<u64>, usize), Vec<usize>>,
}

impl Memory {
    pub fn new(arrays: Vec<OwnArray>) -> Memory {
        Memory { arrays, ..Memory::default() }
    }

    /// Gives the array at this position memory, unless it has some or needs none.
    pub fn take(&mut self, position: usize) {
        let OwnArray::Unplaced { device, dtype, count } = self.arrays[position] else { return };
        let bytes = (count * dtype.size()).next_multiple_of(size_of::<u128>());
        self.in_use.insert(position, (device, bytes));
        self.arrays[position] = match (self.free.get_mut(&(device, bytes)).and_then(Vec::pop), device) {
            (Some(earlier), _) => OwnArray::Reusing(earlier),
            (None, Some(device)) => OwnArray::Resident { device, bytes },
            (None, None) => {
                let offset = self.host_bytes;
                self.host_bytes = offset.saturating_add(bytes);
                OwnArray::Host { offset }
            }
        };
    }

    /// Lets later arrays have its memory.
    pub fn release(&mut self, position: usize) {
        let owner = if let OwnArray::Reusing(earlier) = self.arrays[position] { earlier } else { position };
        if let Some(kind) = self.in_use.remove(&position) {
            self.free.entry(kind).or_default().push(owner);
        }
    }
}
