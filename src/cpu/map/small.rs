//! A small pass along one axis, whose one or two batches are worked out beforehand.
//!
//! A sweep would compute the same batches. But setting up claims and a walker takes as long as a thousand
//! additions, which is a fifth of such a call from Python.

use std::sync::Arc;

use crate::Result;
use crate::array::copy::{address, repeat_last};
use crate::array::nest::Operand;
use crate::array::shape::filled;
use crate::array::{CACHE_LINE, Scratch};
use crate::batch::{BatchCode, HostTable};
use crate::cpu::device::SharedPass;
use crate::cpu::walk::Fed;
use crate::run::{Pass, PassLayout};

pub(in crate::cpu) struct Small {
    layout: Arc<PassLayout>,
    code: Arc<dyn BatchCode>,
    step: usize,
    inputs: usize,
    arrays: Vec<Direct>,
    /// The offset of each one's buffer, which holds one step.
    buffers: Vec<usize>,
    /// The points that fill whole steps, and those that are left.
    whole: usize,
    left: usize,
    /// Whether those are computed in a step that overlaps the one before it, rather than in padded buffers.
    overlaps: bool,
    /// The bytes of the code's scratch memory, and of the buffers after it.
    bytes: usize,
}

/// One operand. It is kept short, since a matrix of results has thousands.
struct Direct {
    origin: isize,
    array: u32,
    /// In bytes. It is the size of an element, if buffers are used.
    stride: i32,
}

impl Small {
    /// The plan for some code, if the pass has one axis and the code takes every operand where it is.
    pub(super) fn new(Fed { code, route, .. }: &Fed, layout: &Arc<PassLayout>) -> Option<Small> {
        let (&[points], step) = (&layout.nest.shape[..], code.step()) else { return None };
        let (left, overlaps) = (points % step, points > step && !layout.in_place);
        let mut bytes = code.scratch().next_multiple_of(CACHE_LINE);
        let mut buffers = Vec::new();
        let direct = |(number, operand): (usize, &Operand)| {
            let &Operand { array, origin, dtype, .. } = operand;
            buffers.push(bytes);
            bytes += (step * dtype.size()).next_multiple_of(size_of::<u128>());
            let is_packed = operand.packed_from(&[points]) == 0;
            let stride = if is_packed { dtype.size() as isize } else { operand.strides[0] };
            // Code that reads a stride could not read a buffer.
            let suits = route.is_direct(number) && (is_packed || left == 0 || overlaps);
            suits.then_some(Direct { origin, array: array.try_into().ok()?, stride: stride.try_into().ok()? })
        };
        let arrays = layout.nest.operands.iter().enumerate().map(direct).collect::<Option<_>>()?;
        Some(Small {
            layout: layout.clone(),
            code: code.clone(),
            step,
            inputs: layout.inputs,
            arrays,
            buffers,
            whole: points - left,
            left,
            overlaps,
            bytes,
        })
    }

    #[inline]
    pub fn run(&self, pass: &Pass) -> Result<()> {
        pass.assert_layout(&self.layout);
        let (starts, mut memory) = (pass.starts(), Scratch::take(self.bytes)?);
        let (scratch, tables) = (memory.bytes().as_mut_ptr(), HostTable::all_of(pass));
        let element = |operand: &Direct, point: usize| -> *mut u8 {
            address(starts[operand.array as usize].position + operand.origin + point as isize * operand.stride as isize)
        };
        let mut room = filled::<_, 8>(scratch, self.arrays.len());
        let arrays = &mut room[..];
        // SAFETY: each batch is whole steps of the pass's operands, or of buffers that hold a step. Each operand has
        // `left` elements after the whole steps.
        unsafe {
            let compute = |arrays: &[*mut u8], points| {
                let batch = SharedPass::new(pass, &tables).batch(arrays, points, scratch);
                self.code.run(&batch).map_err(|stop| stop.into_error(pass.faults()))
            };
            if self.whole > 0 {
                arrays.iter_mut().zip(&self.arrays).for_each(|(array, operand)| *array = element(operand, 0));
                compute(arrays, self.whole)?;
            }
            if self.left > 0 && self.overlaps {
                let first = self.whole + self.left - self.step;
                arrays.iter_mut().zip(&self.arrays).for_each(|(array, operand)| *array = element(operand, first));
                compute(arrays, self.step)?;
            } else if self.left > 0 {
                arrays.iter_mut().zip(&self.buffers).for_each(|(array, &buffer)| *array = scratch.add(buffer));
                for (&buffer, input) in arrays.iter().zip(&self.arrays[..self.inputs]) {
                    let size = input.stride as usize;
                    buffer.copy_from_nonoverlapping(element(input, self.whole), self.left * size);
                    repeat_last(std::slice::from_raw_parts_mut(buffer, self.step * size), size, self.left);
                }
                compute(arrays, self.step)?;
                for (&buffer, output) in arrays.iter().zip(&self.arrays).skip(self.inputs) {
                    buffer.copy_to_nonoverlapping(element(output, self.whole), self.left * output.stride as usize);
                }
            }
        }
        pass.control().advance(self.whole + self.left);
        Ok(())
    }
}
