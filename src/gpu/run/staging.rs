//! Packs host operands of any layout into pinned memory, and unpacks them.

use super::queue::Direction;
use super::{ALIGNMENT, Address, Gpu, Pinned};
use crate::array::copy::{self, Run};
use crate::array::nest::{Nest, Operand};
use crate::array::shape::{Dims, index_of};

/// Where a host operand goes in staging memory.
pub(super) struct Packing {
    /// Its position among the nest's operands.
    pub operand: usize,
    offset: usize,
    bytes: usize,
    strides: Dims<isize>,
    /// The operand alone, with its axes in the order of the packed elements.
    home: Nest,
}

/// Places the host operands among `operands` from the byte `*end` on, and moves that past them.
///
/// Each keeps the order that it has in memory, so the host copies long runs and leaves transposing to
/// the device. One that is broadcast is not repeated.
pub(super) fn pack(nest: &Nest, operands: std::ops::Range<usize>, end: &mut usize) -> Vec<Packing> {
    let place = |index: usize| {
        let operand = &nest.operands[index];
        let mut axes: Dims<usize> = (0..nest.shape.len()).filter(|&axis| operand.strides[axis] != 0).collect();
        axes.sort_by_key(|&axis| std::cmp::Reverse(operand.strides[axis].unsigned_abs()));
        let (mut strides, mut bytes): (Dims<isize>, _) =
            (smallvec::smallvec![0; nest.shape.len()], operand.dtype.size());
        for &axis in axes.iter().rev() {
            strides[axis] = bytes as isize;
            bytes *= nest.shape[axis];
        }
        let mut home = Nest { shape: nest.shape.clone(), operands: [operand.clone()].into_iter().collect() };
        home.permute(&axes);
        home.merge(0..axes.len());
        let offset = *end;
        *end += bytes.next_multiple_of(ALIGNMENT);
        Packing { operand: index, offset, bytes, strides, home }
    };
    operands.filter(|&index| nest.operands[index].space.is_host_memory()).map(place).collect()
}

impl Packing {
    /// The packed operand, in staging memory that starts at `first`.
    pub fn within(&self, gpu: Gpu, first: Address) -> Operand {
        let (space, origin) = (gpu.space(first.buffer), first.plus(self.offset).offset);
        Operand { space, origin, swapped: false, strides: self.strides.clone(), ..self.home.operands[0] }
    }

    /// Copies an input to its place, or an output from it.
    ///
    /// # Safety
    ///
    /// The operand's elements are valid, and no queued work uses its place.
    pub unsafe fn copy(&self, staging: &Pinned, direction: Direction) {
        let (operand, place) = (&self.home.operands[0], staging.pointer(self.offset..self.offset + self.bytes));
        // SAFETY: as the caller promises, and `pointer` has checked that the aligned place has room for the elements.
        all_of(&self.home.shape, |run| unsafe {
            match direction {
                Direction::In => copy::gather(operand, run, place, run.count),
                Direction::Out => copy::scatter(operand, run, place),
            }
        });
    }
}

/// Calls `copy` with the run of every point of a shape.
pub(super) fn all_of(shape: &[usize], copy: impl FnOnce(Run)) {
    copy(Run { shape, index: &index_of(shape, 0), count: shape.iter().product() });
}
