//! Moves runs of points between an array of any layout and a contiguous buffer.

mod rows;
#[cfg(feature = "cpu_backend")]
pub(crate) mod stream;

use self::rows::copy_rows;
use crate::DType;
use crate::array::Space;
use crate::array::nest::Operand;
use crate::array::shape::dims;
pub(crate) use crate::array::shape::index_of;
use crate::isa::vectorised;

/// A run of `count` points of a shape in row-major order, from `index` on.
#[derive(Clone, Copy)]
pub(crate) struct Run<'a> {
    pub shape: &'a [usize],
    pub index: &'a [usize],
    pub count: usize,
}

/// Where an operand has its element for an index.
#[inline]
pub(crate) fn position(operand: &Operand, index: &[usize]) -> isize {
    operand.position(index)
}

#[inline(always)]
pub(crate) fn address<T>(position: isize) -> *mut T {
    std::ptr::with_exposed_provenance_mut(position as usize)
}

impl Run<'_> {
    /// Calls `row(position, done, count, rows)` for each stretch of the run along the last axis. Rows
    /// that are whole and follow one another along the axis before it come together.
    #[inline(always)]
    fn rows(self, operand: &Operand, mut row: impl FnMut(isize, usize, usize, usize)) {
        let last = self.shape.len() - 1;
        let length = self.shape[last];
        if self.count <= length - self.index[last] {
            return row(position(operand, self.index), 0, self.count, 1);
        }
        let (mut index, mut done) = (dims(self.index), 0);
        while done < self.count {
            for axis in (1..last).rev() {
                if index[axis] == self.shape[axis] {
                    (index[axis - 1], index[axis]) = (index[axis - 1] + 1, 0);
                }
            }
            let count = (self.count - done).min(length - index[last]);
            let rows = if count < length {
                1
            } else {
                ((self.count - done) / length).min(self.shape[last - 1] - index[last - 1])
            };
            row(position(operand, &index), done, count, rows);
            (done, index[last - 1], index[last]) = (done + rows * count, index[last - 1] + rows, 0);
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

#[cfg(feature = "cpu_backend")]
pub(crate) use sized;

/// An operand's strides between rows and between their elements.
#[inline(always)]
fn last_strides(operand: &Operand) -> [isize; 2] {
    match operand.strides[..] {
        [.., row, element] => [row, element],
        _ => [0, operand.strides[0]],
    }
}

/// Reads a run of `operand` into `buffer`, and repeats the last element up to `padded` elements.
///
/// # Safety
///
/// The run must lie within the operand, which is on the host or a counter, and not be empty. The
/// buffer must be aligned, with room for `padded` elements.
pub(crate) unsafe fn gather(operand: &Operand, run: Run, buffer: *mut u8, padded: usize) {
    let (size, strides) = (operand.dtype.size(), last_strides(operand));
    if padded == run.count && operand.is_native() && operand.packed_from(run.shape) == 0 {
        // SAFETY: the run is that many bytes side by side.
        return unsafe { buffer.copy_from_nonoverlapping(address(position(operand, run.index)), run.count * size) };
    }
    macro_rules! count_as {
        ($t:ty) => {
            run.rows(
                operand,
                #[inline(always)]
                |first, done, count, rows| {
                    for row in 0..rows {
                        let mut value = first.wrapping_add(row as isize * strides[0]) as $t;
                        for i in 0..count {
                            // SAFETY: the buffer has room for the run.
                            unsafe { buffer.cast::<$t>().add(done + row * count + i).write(value) };
                            value = value.wrapping_add(strides[1] as $t);
                        }
                    }
                },
            )
        };
    }
    vectorised(
        #[inline(always)]
        move || {
            match (operand.space, operand.dtype) {
                (Space::Counter, DType::I32) => count_as!(i32),
                (Space::Counter, _) => count_as!(i64),
                _ => sized!(size, T => run.rows(operand, #[inline(always)] |at, done, count, rows| {
                    let packed = [count * size, size].map(|bytes| bytes as isize);
                    // SAFETY: the rows lie within the operand and the buffer.
                    unsafe { copy_rows::<T>(address(at), strides, buffer.cast::<T>().add(done), packed, rows, count) }
                })),
            }
            // SAFETY: the buffer holds the run, and has room for the rest.
            unsafe {
                swap_bytes(operand, buffer, run.count);
                repeat_last(buffer, size, run.count, padded);
            }
        },
    );
}

/// Pads `count` elements of `size` bytes to `padded` with copies of the last. Unlike zeros, those raise no fault and
/// run no loop that a real point does not.
///
/// # Safety
///
/// The aligned buffer must hold `count` elements, at least one, and have room for `padded`.
#[inline(always)]
pub(crate) unsafe fn repeat_last(buffer: *mut u8, size: usize, count: usize, padded: usize) {
    // SAFETY: as the caller promises.
    sized!(size, T => unsafe {
        let last = buffer.cast::<T>().add(count - 1).read();
        (count..padded).for_each(|at| buffer.cast::<T>().add(at).write(last));
    });
}

/// Writes `buffer`, which it may change, to a run of `operand`.
///
/// # Safety
///
/// The run must lie within the operand, which is on the host and writable. The aligned buffer must hold it.
pub(crate) unsafe fn scatter(operand: &Operand, run: Run, buffer: *mut u8) {
    let (strides, size) = (last_strides(operand), operand.dtype.size());
    if !operand.swapped && operand.packed_from(run.shape) == 0 {
        // SAFETY: the run is that many bytes side by side.
        return unsafe { buffer.copy_to_nonoverlapping(address(position(operand, run.index)), run.count * size) };
    }
    vectorised(
        #[inline(always)]
        // SAFETY: each row lies within the operand and the buffer.
        move || unsafe {
            swap_bytes(operand, buffer, run.count);
            sized!(operand.dtype.size(), T => run.rows(operand, #[inline(always)] |at, done, count, rows| {
                let packed = [count, 1].map(|elements| (elements * size_of::<T>()) as isize);
                copy_rows::<T>(buffer.cast::<T>().add(done), packed, address(at), strides, rows, count)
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
