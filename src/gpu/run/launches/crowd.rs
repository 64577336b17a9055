//! Pools the resident operands of a piece in one buffer, where they lie in more than a kernel takes.

use super::QueuedPiece;
use crate::Result;
use crate::array::Space;
use crate::array::nest::{Nest, Operand};
use crate::gpu::code::layout::MOST_BUFFERS;
use crate::gpu::run::queue::Direction;
use crate::gpu::run::{ALIGNMENT, Address};

/// The extent of one of the piece's operands, and room for it in the queue's scratch memory.
pub(super) struct Pooled {
    home: Address,
    copy: Address,
    bytes: usize,
}

/// Whether the operands lie in more buffers than a kernel takes, with staging and scratch memory.
pub(in crate::gpu::run) fn is_crowded(nest: &Nest) -> bool {
    if nest.operands.len() <= MOST_BUFFERS {
        return false;
    }
    let buffers: foldhash::HashSet<usize> = nest.operands.iter().filter_map(buffer_of).collect();
    buffers.len() + 2 > MOST_BUFFERS
}

fn buffer_of(operand: &Operand) -> Option<usize> {
    if let Space::Device { buffer, .. } = operand.space { Some(buffer) } else { None }
}

impl QueuedPiece<'_> {
    /// Copies the resident operands into one buffer, and gives the outputs among them, which must be copied back.
    pub(super) fn pool_resident(&mut self) -> Result<Vec<Pooled>> {
        let (pass, mut extents, mut total) = (self.pass(), Vec::new(), 0);
        for (index, operand) in self.nest.operands.iter().enumerate() {
            let Some(buffer) = buffer_of(operand) else { continue };
            let extent = operand.over(&self.nest.shape).extent();
            let bytes = (extent.end - extent.start) as usize;
            extents.push((index, Address { buffer, offset: extent.start as isize }, bytes));
            total += bytes.next_multiple_of(ALIGNMENT);
        }
        let (mut copy, mut pooled) = (self.queue.scratch(total)?, Vec::new());
        for &(index, home, bytes) in &extents {
            let operand = &mut self.nest.operands[index];
            operand.space = pass.kernel.gpu.space(copy.buffer);
            operand.origin += copy.offset - home.offset;
            pooled.push(Pooled { home, copy, bytes });
            copy = copy.plus(bytes.next_multiple_of(ALIGNMENT));
        }
        self.copy_pooled(&pooled, Direction::In)?;
        Ok(pooled.split_off(extents.partition_point(|&(index, ..)| index < pass.layout.inputs)))
    }

    /// Queues copies into the pool, or of outputs out of it.
    pub(super) fn copy_pooled(&mut self, operands: &[Pooled], direction: Direction) -> Result<()> {
        operands.iter().try_for_each(|&Pooled { home, copy, bytes }| {
            let (from, to) = match direction {
                Direction::In => (home, copy),
                Direction::Out => (copy, home),
            };
            // SAFETY: the pass vouches for an operand's extent, and the queue keeps its copy until it has waited.
            unsafe { self.queue.copy(from, to, bytes) }
        })
    }
}
