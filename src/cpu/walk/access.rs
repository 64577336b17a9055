//! The layouts that compiled code can read by itself.

use super::LONG_RUN;
use crate::array::nest::Operand;

/// How the elements of consecutive points lie, where a body can read them without a buffer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Access {
    /// Side by side, if need be in a buffer.
    #[default]
    Packed,
    /// So many elements apart.
    Every(isize),
    /// Side by side, each serving so many points.
    Repeated(usize),
    /// Side by side in rows of [`Access::STACKED`], which lie so many elements apart. Each step moves along the rows.
    Stacked(isize),
}

impl Access {
    pub const STACKED: usize = 32;

    pub fn of(operand: &Operand, shape: &[usize]) -> Access {
        let (last, size) = (shape.len() - 1, operand.dtype.size() as isize);
        match (shape[last], operand.strides[last]) {
            _ if !operand.is_native() || operand.dtype.is_complex() => Access::Packed,
            (times @ 2..=128, 0) if last > 0 && operand.packed_from(&shape[..last]) == 0 => Access::Repeated(times),
            (_, stride)
                if (last == 0 || shape[last] >= LONG_RUN)
                    && stride % size == 0
                    && matches!(stride / size, -1 | 2..=4) =>
            {
                Access::Every(stride / size)
            }
            _ => Access::Packed,
        }
    }

    /// The element of a point, counted from that of a point that begins a period.
    pub fn element(self, point: usize) -> isize {
        match self {
            Access::Packed => point as isize,
            Access::Every(apart) => point as isize * apart,
            Access::Repeated(times) => (point / times) as isize,
            Access::Stacked(apart) => (point / Self::STACKED) as isize * apart + (point % Self::STACKED) as isize,
        }
    }

    /// The elements that a step of so many points moves on by.
    #[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
    pub fn pitch(self, step: usize) -> isize {
        if let Access::Stacked(_) = self { Self::STACKED as isize } else { self.element(step) }
    }

    /// The points after which its pattern repeats.
    pub fn period(self) -> usize {
        if let Access::Repeated(times) = self { times } else { 1 }
    }
}
