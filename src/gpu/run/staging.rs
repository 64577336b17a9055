//! Packs host operands of any layout into pinned memory, and unpacks them.

use std::ptr::{with_exposed_provenance, with_exposed_provenance_mut};

use crate::data::Space;
use crate::data::nest::{Nest, Operand};
use crate::data::shape::Dims;

/// Where a host operand goes in staging memory.
pub(super) struct Packing {
    pub operand: usize,
    pub offset: usize,
    pub bytes: usize,
    pub strides: Dims<isize>,
}

/// Places the host operands among `operands` from the byte `*end` on, and moves that past them.
///
/// Each keeps the order that it has in memory, so the host copies long runs and leaves transposing to
/// the device. One that is broadcast is not repeated.
pub(super) fn pack(nest: &Nest, operands: std::ops::Range<usize>, end: &mut usize) -> Vec<Packing> {
    let place = |index: usize| {
        let operand = &nest.operands[index];
        let mut axes: Dims<usize> = (0..nest.shape.len()).rev().filter(|&axis| operand.strides[axis] != 0).collect();
        axes.sort_by_key(|&axis| operand.strides[axis].unsigned_abs());
        let (mut strides, mut bytes): (Dims<isize>, _) =
            (smallvec::smallvec![0; nest.shape.len()], operand.dtype.size());
        for axis in axes {
            strides[axis] = bytes as isize;
            bytes *= nest.shape[axis];
        }
        let offset = *end;
        *end += bytes.next_multiple_of(128);
        Packing { operand: index, offset, bytes, strides }
    };
    operands.filter(|&index| nest.operands[index].space == Space::Host).map(place).collect()
}

impl Packing {
    /// The packed operand, in staging memory that starts at `origin`.
    pub fn within(&self, nest: &Nest, (space, origin): (Space, isize)) -> Operand {
        let (dtype, origin) = (nest.operands[self.operand].dtype, origin + self.offset as isize);
        Operand { space, origin, dtype, swapped: false, strides: self.strides.clone() }
    }
}

/// Copies between two host operands of one type, changing the byte order if they differ in it.
///
/// # Safety
///
/// Over `shape`, every element of `from` is readable and every element of `to` is writable and apart from them.
pub(super) unsafe fn copy(from: &Operand, to: &Operand, shape: &[usize]) {
    let moves = |(axis, &extent): (usize, &usize)| if to.strides[axis] == 0 { 1 } else { extent };
    let shape = shape.iter().enumerate().map(moves).collect();
    let mut nest = Nest { shape, operands: [from.clone(), to.clone()].into_iter().collect() };
    nest.sort(nest.shape.len());
    let last = nest.merge(0..nest.shape.len()) - 1;
    let (size, count) = (from.dtype.size(), nest.shape[last]);
    let swap = (from.swapped != to.swapped).then_some(from.dtype.part().size());
    let steps = [0, 1].map(|operand| nest.operands[operand].strides[last]);
    let row = [copy_row::<1>, copy_row::<2>, copy_row::<4>, copy_row::<8>, copy_row::<16>][size.ilog2() as usize];
    let mut index: Dims<usize> = smallvec::smallvec![0; last];
    loop {
        let start = |operand: &Operand| {
            operand.origin + index.iter().zip(&operand.strides).map(|(&at, stride)| at as isize * stride).sum::<isize>()
        };
        let source = with_exposed_provenance(start(&nest.operands[0]) as usize);
        // SAFETY: these are the first elements of a row of each operand, which the caller vouches for.
        unsafe { row(source, with_exposed_provenance_mut(start(&nest.operands[1]) as usize), steps, count, swap) };
        let Some(axis) = (0..last).rfind(|&axis| index[axis] + 1 < nest.shape[axis]) else { return };
        index[axis] += 1;
        index[axis + 1..].fill(0);
    }
}

/// Copies `count` elements of `N` bytes that lie `steps` apart, reversing each `swap` bytes.
unsafe fn copy_row<const N: usize>(from: *const u8, to: *mut u8, steps: [isize; 2], count: usize, swap: Option<usize>) {
    if steps == [N as isize; 2] && swap.is_none() {
        // SAFETY: the elements adjoin, so these are exactly their bytes.
        return unsafe { std::ptr::copy_nonoverlapping(from, to, N * count) };
    }
    for at in 0..count as isize {
        // SAFETY: it is an element of the row, and bytes need no alignment.
        let mut element = unsafe { from.offset(at * steps[0]).cast::<[u8; N]>().read() };
        if let Some(part) = swap {
            element.reverse();
            element.rotate_left(N - part);
        }
        // SAFETY: likewise.
        unsafe { to.offset(at * steps[1]).cast::<[u8; N]>().write(element) };
    }
}
