//! A loop nest: arrays broadcast to one shape, with as few axes as their layouts allow.

use smallvec::SmallVec;

use super::shape::{Dims, dims, zeros};
use super::{Space, Strided};
use crate::DType;

/// One array of a [`Nest`]. Its element at the index `i` is at `origin + Σ i[k] * strides[k]`.
#[derive(Debug)]
pub(crate) struct Operand {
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
        Operand { space: array.space, origin: array.origin, dtype: array.dtype, swapped: array.swapped, strides }
    }

    /// The element at `position` as the IR's lanes.
    ///
    /// # Safety
    ///
    /// The operand must be a counter, or on the host with a readable element there.
    #[cfg(feature = "function")]
    pub unsafe fn lane_bits(&self, position: isize) -> [u64; 2] {
        if self.space == Space::Counter {
            return [position as u64 & crate::ir::Ty::of(self.dtype).ones(), 0];
        }
        let first = std::ptr::with_exposed_provenance(position as usize);
        // SAFETY: as the caller promises.
        super::lane_bits(self.dtype, unsafe { std::slice::from_raw_parts(first, self.dtype.size()) }, self.swapped)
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

    /// Orders the first `axes` axes so that those with the shortest steps in memory vary fastest.
    pub fn sort(&mut self, axes: usize) {
        let weight = |&axis: &usize| {
            let in_memory = self.operands.iter().filter(|operand| operand.space != Space::Counter);
            std::cmp::Reverse(in_memory.map(|operand| operand.strides[axis].unsigned_abs() as u128).sum::<u128>())
        };
        if !(0..axes).is_sorted_by_key(|axis| weight(&axis)) {
            let mut order: Dims<usize> = (0..self.shape.len()).collect();
            order[..axes].sort_by_key(weight);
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
