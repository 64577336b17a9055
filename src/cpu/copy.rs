//! Moves runs of points between an array of any layout and a contiguous buffer.

use super::isa::vectorised;
use crate::DType;
use crate::data::Space;
use crate::data::nest::Operand;
use crate::data::shape::Dims;

/// A run of `count` points of a shape in row-major order, from `index` on.
#[derive(Clone, Copy)]
pub(super) struct Run<'a> {
    pub shape: &'a [usize],
    pub index: &'a [usize],
    pub count: usize,
}

/// The index of the point at a row-major position.
#[inline]
pub(super) fn index_of(shape: &[usize], mut position: usize) -> Dims<usize> {
    let mut index: Dims<usize> = smallvec::smallvec![0; shape.len()];
    for axis in (1..shape.len()).rev() {
        (index[axis], position) = (position % shape[axis], position / shape[axis]);
    }
    index[0] = position;
    index
}

/// Where an operand has its element for an index.
#[inline]
pub(super) fn position(operand: &Operand, index: &[usize]) -> isize {
    std::iter::zip(&operand.strides, index)
        .fold(operand.origin, |at, (stride, &i)| at.wrapping_add(stride * i as isize))
}

#[inline(always)]
pub(super) fn address<T>(position: isize) -> *mut T {
    std::ptr::with_exposed_provenance_mut(position as usize)
}

impl Run<'_> {
    /// Calls `row(position, done, count)` for each stretch of the run along the last axis.
    #[inline(always)]
    fn rows(self, operand: &Operand, mut row: impl FnMut(isize, usize, usize)) {
        let last = self.shape.len() - 1;
        let length = self.shape[last];
        let mut done = self.count.min(length - self.index[last]);
        row(position(operand, self.index), 0, done);
        if done == self.count {
            return;
        }
        let mut index = Dims::from_slice(self.index);
        (index[last - 1], index[last]) = (index[last - 1] + 1, 0);
        while done < self.count {
            for axis in (1..last).rev() {
                if index[axis] == self.shape[axis] {
                    (index[axis - 1], index[axis]) = (index[axis - 1] + 1, 0);
                }
            }
            let (mut at, stride) = (position(operand, &index), operand.strides[last - 1]);
            let end = self.count.min(done + (self.shape[last - 1] - index[last - 1]) * length);
            while done < end {
                row(at, done, length.min(end - done));
                (at, done) = (at.wrapping_add(stride), done + length);
            }
            index[last - 1] = self.shape[last - 1];
        }
    }
}

/// Evaluates `$body` with `$t` as a plain type of `$size` bytes.
macro_rules! sized {
    ($size:expr, $t:ident => $body:expr) => {
        sized!($size, $t => $body; 1 u8, 2 u16, 4 u32, 8 u64)
    };
    ($size:expr, $t:ident => $body:expr; $($bytes:literal $plain:ty),*) => {
        match $size {
            $($bytes => {
                type $t = $plain;
                $body
            })*
            _ => {
                type $t = u128;
                $body
            }
        }
    };
}

/// Copies `count` elements, where either side may be strided.
///
/// # Safety
///
/// The elements must be readable at `from` and writable at `to`, and not overlap.
#[inline(always)]
unsafe fn copy_row<T: Copy>(from: *const T, from_stride: isize, to: *mut T, to_stride: isize, count: usize) {
    let size = size_of::<T>() as isize;
    // SAFETY: every access is to one of the elements.
    let stepping = |from_stride: isize, to_stride: isize| unsafe {
        for i in 0..count as isize {
            to.byte_offset(i * to_stride).write_unaligned(from.byte_offset(i * from_stride).read_unaligned());
        }
    };
    // A stride that is a constant lets the loop be vectorised.
    match from_stride {
        _ if count < 8 || to_stride != size => stepping(from_stride, to_stride),
        0 => {
            // SAFETY: likewise.
            unsafe {
                let value = from.read_unaligned();
                (0..count).for_each(|i| to.add(i).write_unaligned(value));
            }
        }
        _ if from_stride == size => stepping(size, size),
        _ if from_stride == -size => stepping(-size, size),
        _ if from_stride == 2 * size => stepping(2 * size, size),
        _ if from_stride == 3 * size => stepping(3 * size, size),
        _ if from_stride == 4 * size => stepping(4 * size, size),
        _ => stepping(from_stride, size),
    }
}

/// Reads a run of `operand` into `buffer`, and repeats the last element up to `padded` elements.
///
/// # Safety
///
/// The run must lie within the operand, which is on the host or a counter, and not be empty. The
/// buffer must be aligned, with room for `padded` elements.
pub(super) unsafe fn gather(operand: &Operand, run: Run, buffer: *mut u8, padded: usize) {
    let (size, stride) = (operand.dtype.size(), operand.strides[run.shape.len() - 1]);
    macro_rules! count_as {
        ($t:ty) => {
            run.rows(operand, |first, done, count| {
                let mut value = first as $t;
                for i in done..done + count {
                    // SAFETY: the buffer has room for the run.
                    unsafe { buffer.cast::<$t>().add(i).write(value) };
                    value = value.wrapping_add(stride as $t);
                }
            })
        };
    }
    vectorised(
        #[inline(always)]
        || {
            match (operand.space, operand.dtype) {
                (Space::Counter, DType::I32) => count_as!(i32),
                (Space::Counter, _) => count_as!(i64),
                _ => sized!(size, T => run.rows(operand, #[inline(always)] |at, done, count| {
                    // SAFETY: the row lies within the operand and the buffer.
                    unsafe { copy_row::<T>(address(at), stride, buffer.cast::<T>().add(done), size_of::<T>() as isize, count) }
                })),
            }
            // SAFETY: the buffer holds the run, and has room for the rest.
            unsafe {
                swap_bytes(operand, buffer, run.count);
                sized!(size, T => {
                    let last = buffer.cast::<T>().add(run.count - 1).read();
                    (run.count..padded).for_each(|i| buffer.cast::<T>().add(i).write(last));
                });
            }
        },
    );
}

/// Writes `buffer`, which it may change, to a run of `operand`.
///
/// # Safety
///
/// The run must lie within the operand, which is on the host and writable. The aligned buffer must hold it.
pub(super) unsafe fn scatter(operand: &Operand, run: Run, buffer: *mut u8) {
    let stride = operand.strides[run.shape.len() - 1];
    vectorised(
        #[inline(always)]
        // SAFETY: each row lies within the operand and the buffer.
        || unsafe {
            swap_bytes(operand, buffer, run.count);
            sized!(operand.dtype.size(), T => run.rows(operand, #[inline(always)] |at, done, count| {
                copy_row::<T>(buffer.cast::<T>().add(done), size_of::<T>() as isize, address(at), stride, count)
            }));
        },
    );
}

/// # Safety
///
/// The aligned buffer must hold `count` elements of the operand's type.
#[inline(always)]
unsafe fn swap_bytes(operand: &Operand, buffer: *mut u8, count: usize) {
    if operand.swapped {
        let numbers = count << usize::from(operand.dtype.is_complex());
        sized!(operand.dtype.part().size(), T => {
            // SAFETY: as the caller promises.
            for number in unsafe { std::slice::from_raw_parts_mut(buffer.cast::<T>(), numbers) } {
                *number = number.swap_bytes();
            }
        });
    }
}
