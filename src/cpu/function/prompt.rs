//! Runs a compiled body on a few packed points, with no planning.

use std::sync::Arc;

use pointfuse_dyn::ir::Kernel;
use smallvec::SmallVec;

use super::body::{Batch, Body};
use crate::cpu::scratch::Scratch;
use crate::run::Prompt;

pub(super) struct Packed {
    body: Arc<dyn Body>,
    step: usize,
    most_points: usize,
    inputs: usize,
    /// The size of an element of each array.
    sizes: Vec<usize>,
    /// The bytes of the body's scratch memory, and of that with a step of each array after it.
    scratch: usize,
    bytes: usize,
}

impl Packed {
    pub fn new(kernel: &Kernel, body: Arc<dyn Body>, most_points: usize) -> Packed {
        let sizes: Vec<usize> = kernel.inputs().iter().chain(kernel.outputs()).map(|dtype| dtype.size()).collect();
        let (step, scratch) = (body.step(), body.scratch().next_multiple_of(64));
        let bytes = scratch + step * sizes.iter().sum::<usize>();
        Packed { body, step, most_points, inputs: kernel.inputs().len(), sizes, scratch, bytes }
    }
}

impl Prompt for Packed {
    fn most_points(&self) -> usize {
        self.most_points
    }

    unsafe fn run(&self, arrays: &mut [*mut u8], params: &[u64], points: usize, in_place: bool) {
        let (memory, tail) = (Scratch::take(self.bytes), points % self.step);
        // SAFETY: every batch is whole steps of the caller's arrays, or of buffers that hold a step.
        let compute = |arrays: &[*mut u8], points| unsafe {
            self.body.run(&Batch::plain(arrays, params, points, memory.start()));
        };
        if points > tail {
            compute(arrays, points - tail);
        }
        if tail == 0 {
            return;
        }
        let overlaps = points > self.step && !in_place;
        let skipped = points - if overlaps { self.step } else { tail };
        std::iter::zip(&mut *arrays, &self.sizes).for_each(|(array, size)| *array = array.wrapping_add(skipped * size));
        if overlaps {
            return compute(arrays, self.step);
        }
        let (mut buffers, mut free) = (SmallVec::<[*mut u8; 16]>::new(), memory.start().wrapping_add(self.scratch));
        // SAFETY: each array has `tail` elements left, and each buffer has room for a step.
        unsafe {
            for (at, (&array, size)) in std::iter::zip(&*arrays, &self.sizes).enumerate() {
                if at < self.inputs {
                    free.write_bytes(0, self.step * size);
                    free.copy_from_nonoverlapping(array, tail * size);
                }
                buffers.push(free);
                free = free.add(self.step * size);
            }
            compute(&buffers, self.step);
            for at in self.inputs..arrays.len() {
                arrays[at].copy_from_nonoverlapping(buffers[at], tail * self.sizes[at]);
            }
        }
    }
}
