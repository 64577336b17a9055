//! A loop nest: arrays broadcast to one shape, with as few axes as their layouts allow.

#[cfg(feature = "function")]
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use smallvec::SmallVec;

use super::shape::{Dims, dims, zeros};
use super::{Space, Start, Strided};
use crate::{DType, Error, Result};

/// One array of a [`Nest`]. Its element at the index `i` is at `origin + Σ i[k] * strides[k]`.
///
/// In a plan, which serves many runs, `origin` counts from the [`Start`] of one of the run's arrays.
/// [`placed`](Self::placed) adds that.
#[derive(Debug)]
pub(crate) struct Operand {
    /// In a plan, the number of that array.
    pub array: usize,
    pub space: Space,
    pub origin: isize,
    pub dtype: DType,
    pub swapped: bool,
    pub strides: Dims<isize>,
}

impl Clone for Operand {
    #[inline]
    fn clone(&self) -> Operand {
        Operand { strides: dims(&self.strides), ..*self }
    }
}

impl Operand {
    /// `array` broadcast to a shape of `rank` axes.
    #[inline]
    pub fn new(array: &Strided, rank: usize) -> Operand {
        let mut strides: Dims<isize> = zeros(rank);
        let own = array.shape.iter().zip(&array.strides).rev();
        for (slot, (&extent, &stride)) in strides.iter_mut().rev().zip(own) {
            *slot = if extent == 1 { 0 } else { stride };
        }
        Operand {
            array: 0,
            space: array.space,
            origin: array.origin,
            dtype: array.dtype.in_kernels(),
            swapped: array.swapped,
            strides,
        }
    }

    /// The same for a plan, where the run's array number `array` has this `layout`.
    pub fn planned(array: usize, layout: &Strided, rank: usize) -> Operand {
        Operand { array, origin: 0, ..Operand::new(layout, rank) }
    }

    /// A plan's operand in the run whose arrays have these `starts`.
    #[inline]
    pub fn placed(&self, starts: &[Start]) -> Operand {
        let Start { buffer, position } = starts[self.array];
        Operand { space: self.space.with_buffer(buffer), origin: position.wrapping_add(self.origin), ..self.clone() }
    }

    /// Its elements over `shape`, as an array.
    #[cfg(feature = "gpu")]
    pub fn over(&self, shape: &[usize]) -> Strided {
        let Operand { space, origin, dtype, swapped, .. } = *self;
        Strided { space, origin, dtype, swapped, shape: dims(shape), strides: dims(&self.strides) }
    }

    /// Where it has its element for an index.
    #[inline]
    pub fn position(&self, index: &[usize]) -> isize {
        let steps = std::iter::zip(&self.strides, index).map(|(stride, &at)| stride.wrapping_mul(at as isize));
        steps.fold(self.origin, isize::wrapping_add)
    }

    /// The element at an index as the IR's lanes.
    ///
    /// # Safety
    ///
    /// The operand must be a counter, or on the host with a readable element there.
    #[cfg(feature = "function")]
    pub unsafe fn lane_bits(&self, index: &[usize]) -> [u64; 2] {
        let position = self.position(index);
        if self.space == Space::Counter {
            return [position as u64 & crate::ir::Ty::of(self.dtype).ones(), 0];
        }
        let first = std::ptr::with_exposed_provenance(position as usize);
        // SAFETY: as the caller promises. A byte of a bitmap is only ever changed atomically during a run.
        unsafe {
            if let Space::Bits { address } = self.space {
                let byte: &AtomicU8 = &*std::ptr::with_exposed_provenance(address + position as usize / 8);
                return [u64::from(byte.load(Relaxed) >> (position % 8) & 1), 0];
            }
            super::lane_bits(self.dtype, std::slice::from_raw_parts(first, self.dtype.size()), self.swapped)
        }
    }

    /// Refuses it if the CPU cannot reach it.
    pub fn check_on_host(&self) -> Result<()> {
        match self.space {
            Space::Device { .. } => {
                Err(Error::Argument("an array is on a GPU, and this program runs on the CPU".into()))
            }
            Space::Host | Space::Bits { .. } | Space::Counter => Ok(()),
        }
    }

    /// Whether the CPU can read and write its elements as they stand.
    #[inline]
    pub fn is_native(&self) -> bool {
        self.space == Space::Host && !self.swapped
    }

    /// The bytes of its distinct elements over `shape`.
    pub fn bytes(&self, shape: &[usize]) -> usize {
        let moving = shape.iter().zip(&self.strides).filter(|&(_, &stride)| stride != 0);
        moving.map(|(extent, _)| extent).product::<usize>() * self.dtype.size()
    }

    /// The first axis from which on, to the last, the elements lie side by side in row-major order.
    pub fn packed_from(&self, shape: &[usize]) -> usize {
        let mut next = self.dtype.size() as isize;
        for axis in (0..shape.len()).rev() {
            if self.strides[axis] != next && shape[axis] != 1 {
                return axis + 1;
            }
            next *= shape[axis] as isize;
        }
        0
    }
}

/// The points of a shape in row-major order, and where each operand has its element for each point.
#[derive(Clone, Debug)]
pub(crate) struct Nest {
    /// At least one axis once it is simplified, and none that is empty.
    pub shape: Dims<usize>,
    pub operands: SmallVec<[Operand; 4]>,
}

impl Nest {
    /// The number of points.
    pub fn points(&self) -> usize {
        self.shape.iter().product()
    }

    /// The bytes of all the operands' elements.
    pub fn bytes(&self) -> usize {
        self.operands.iter().map(|operand| operand.bytes(&self.shape)).fold(0, usize::saturating_add)
    }

    /// A plan's nest in the run whose arrays have these `starts`.
    #[cfg(feature = "gpu")]
    pub fn placed(&self, starts: &[Start]) -> Nest {
        Nest {
            shape: dims(&self.shape),
            operands: self.operands.iter().map(|operand| operand.placed(starts)).collect(),
        }
    }

    /// Restricts the axes from `first` on to the box that has these `extents` from `corner` on.
    pub fn narrow(&mut self, first: usize, corner: &[usize], extents: &[usize]) {
        self.shape[first..first + extents.len()].copy_from_slice(extents);
        for operand in &mut self.operands {
            for (&index, &stride) in corner.iter().zip(&operand.strides[first..]) {
                operand.origin = operand.origin.wrapping_add(stride.wrapping_mul(index as isize));
            }
        }
    }

    /// Cuts `axis` into whole runs of `length` points. It then counts the runs, and a new last axis goes along each.
    pub fn split(&mut self, axis: usize, length: usize) {
        self.shape[axis] /= length;
        self.shape.push(length);
        for operand in &mut self.operands {
            operand.strides.push(operand.strides[axis]);
            operand.strides[axis] = operand.strides[axis].wrapping_mul(length as isize);
        }
    }

    /// Keeps just these axes, in this order.
    pub fn permute(&mut self, order: &[usize]) {
        fn reordered<T: Copy + Default>(numbers: &[T], order: &[usize]) -> Dims<T> {
            let mut new = zeros(order.len());
            new.iter_mut().zip(order).for_each(|(number, &axis)| *number = numbers[axis]);
            new
        }
        self.shape = reordered(&self.shape, order);
        self.operands.iter_mut().for_each(|operand| operand.strides = reordered(&operand.strides, order));
    }

    /// Orders these axes so that those with the shortest steps in memory vary fastest.
    pub fn sort(&mut self, axes: std::ops::Range<usize>) {
        self.sort_by_visits(axes, |_| 1);
    }

    /// The same where the operand with each number counts so many times.
    pub fn sort_by_visits(&mut self, axes: std::ops::Range<usize>, visits: impl Fn(usize) -> usize) {
        let weight = |&axis: &usize| {
            let in_memory = self.operands.iter().enumerate().filter(|(_, operand)| operand.space != Space::Counter);
            let steps =
                in_memory.map(|(at, operand)| operand.strides[axis].unsigned_abs() as u128 * visits(at) as u128);
            std::cmp::Reverse(steps.fold(0, u128::saturating_add))
        };
        if !axes.clone().is_sorted_by_key(|axis| weight(&axis)) {
            let mut order: Dims<usize> = (0..self.shape.len()).collect();
            order[axes].sort_by_key(weight);
            self.permute(&order);
        }
    }

    /// Merges the neighbours among `axes` that every operand walks as one, keeping the order of the
    /// points, and gives how many axes are left of them: at least one.
    pub fn merge(&mut self, axes: std::ops::Range<usize>) -> usize {
        if axes.is_empty() {
            self.shape.insert(axes.start, 1);
            self.operands.iter_mut().for_each(|operand| operand.strides.insert(axes.start, 0));
            return 1;
        }
        let mut left = axes.len();
        for inner in (axes.start + 1..axes.end).rev() {
            let (outer, extent) = (inner - 1, self.shape[inner]);
            let continues =
                |operand: &Operand| operand.strides[inner].checked_mul(extent as isize) == Some(operand.strides[outer]);
            let dropped = match extent {
                1 => inner,
                _ if self.shape[outer] == 1 || self.operands.iter().all(continues) => outer,
                _ => continue,
            };
            self.shape[outer] *= extent;
            self.shape.remove(inner);
            for operand in &mut self.operands {
                operand.strides.remove(dropped);
            }
            left -= 1;
        }
        left
    }
}
