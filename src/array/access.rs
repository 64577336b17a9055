//! The layouts that compiled code can read by itself.

use super::nest::Operand;

/// Fewer consecutive points than this cost more to visit where they are than to copy through a buffer.
pub(crate) const LONG_RUN: usize = 256;

/// How the elements of consecutive points lie, where code can read them without a buffer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Access {
    /// Side by side, if need be in a buffer.
    #[default]
    Packed,
    /// So many elements apart.
    Every(isize),
    /// Side by side, each serving so many points.
    Repeated(usize),
    /// Side by side in a row of so many, which every step reads again.
    #[cfg(feature = "dyn_cpu_backend")]
    Row(usize),
    /// One element serves them all.
    Single,
}

impl Access {
    pub fn of(operand: &Operand, shape: &[usize]) -> Access {
        let last = shape.len() - 1;
        match (shape[last], operand.strides[last]) {
            _ if !operand.is_native() || operand.dtype.is_complex() => Access::Packed,
            (length, _) if last == 0 || length >= LONG_RUN => Access::along_row(operand),
            (times @ 2..=128, 0) if operand.packed_from(&shape[..last]) == 0 => Access::Repeated(times),
            _ => Access::Packed,
        }
    }

    /// That of an input within one row.
    pub fn along_row(input: &Operand) -> Access {
        let (stride, size) = (input.strides[input.strides.len() - 1], input.dtype.size() as isize);
        match stride / size {
            _ if !input.is_native() || input.dtype.is_complex() || stride % size != 0 => Access::Packed,
            0 if Access::can_be_single(input) => Access::Single,
            apart @ (-1 | 2..=4) => Access::Every(apart),
            _ => Access::Packed,
        }
    }

    /// Whether an input stays the same along the last axis, and has a type that code can broadcast from memory.
    pub fn can_be_single(input: &Operand) -> bool {
        let is_one_lane = !input.dtype.is_complex() && input.dtype.size() >= size_of::<f32>();
        input.is_native() && is_one_lane && input.strides.last() == Some(&0)
    }

    /// Whether it can be that, and has its elements for the rows side by side.
    #[cfg(feature = "dyn_cpu_backend")]
    pub fn is_packed_column(input: &Operand, shape: &[usize]) -> bool {
        Access::can_be_single(input) && shape.len() > 1 && input.packed_from(&shape[..shape.len() - 1]) == 0
    }

    /// Whether an input is one packed row of numbers, which stays the same along the other axes.
    #[cfg(feature = "dyn_cpu_backend")]
    pub fn is_repeated_row(input: &Operand) -> bool {
        let Some((&along_row, others)) = input.strides.split_last() else { return false };
        input.is_native()
            && !input.dtype.is_complex()
            && along_row == input.dtype.size() as isize
            && others.iter().all(|&stride| stride == 0)
    }

    /// The element of a point, counted from that of a point that begins a period.
    pub fn element(self, point: usize) -> isize {
        match self {
            Access::Packed => point as isize,
            Access::Every(apart) => point as isize * apart,
            Access::Repeated(times) => (point / times) as isize,
            #[cfg(feature = "dyn_cpu_backend")]
            Access::Row(length) => (point % length) as isize,
            Access::Single => 0,
        }
    }

    /// The points after which its pattern repeats.
    pub fn period(self) -> usize {
        if let Access::Repeated(times) = self { times } else { 1 }
    }
}

/// A number of steps of so many points that end where a row does: the fewest, if `step` is a power of two.
pub(crate) fn steps_for_whole_rows(row: usize, step: usize) -> usize {
    row >> (row | step).trailing_zeros()
}
