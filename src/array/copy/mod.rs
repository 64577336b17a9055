//! Moves runs of points between an array of any layout and a contiguous buffer.

mod bits;
mod rows;
#[cfg(feature = "cpu_backend")]
pub(crate) mod stream;
mod transpose;

use std::mem::MaybeUninit;

pub(crate) use self::rows::copy_rows;
#[cfg(feature = "dyn_cpu_backend")]
pub(crate) use self::rows::prefetch;
use crate::DType;
use crate::array::Space;
use crate::array::nest::Operand;
use crate::array::shape::dims;
use crate::isa::vectorised;

/// A run of `count` points of a shape in row-major order, from `index` on.
#[derive(Clone, Copy)]
pub(crate) struct Run<'a> {
    pub shape: &'a [usize],
    pub index: &'a [usize],
    pub count: usize,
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
            return row(operand.position(self.index), 0, self.count, 1);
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
            row(operand.position(&index), done, count, rows);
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

/// Reads a run of `operand` into `buffer`, and pads it to `padded` elements with copies of the last.
///
/// # Safety
///
/// The run must lie within the operand, which is on the host or a counter, and not be empty. The buffer must be
/// aligned and have room for `padded` elements, of which those after the run must be initialised.
pub(crate) unsafe fn gather(operand: &Operand, run: Run, buffer: *mut u8, padded: usize) {
    let (size, strides) = (operand.dtype.size(), last_strides(operand));
    vectorised(
        #[inline(always)]
        // SAFETY: the rows lie within the operand and the buffer, all of which is initialised once they are copied.
        // A bitmap is one slice from its address on.
        move || unsafe {
            if operand.space == Space::Counter {
                let room = std::slice::from_raw_parts_mut(buffer.cast(), run.count * size);
                count(operand, run, room);
            } else if let Space::Bits { address: first } = operand.space {
                let bitmap = std::slice::from_raw_parts(address(first as isize), bits::bytes_used(operand, run.shape));
                bits::unpack(bitmap, operand, run, std::slice::from_raw_parts_mut(buffer.cast(), run.count));
            } else if operand.packed_from(run.shape) == 0 {
                buffer.copy_from_nonoverlapping(address(operand.position(run.index)), run.count * size);
            } else {
                sized!(size, T => run.rows(operand, #[inline(always)] |at, done, count, rows| {
                    let packed = [count * size, size].map(|bytes| bytes as isize);
                    copy_rows::<T>(address(at), strides, buffer.cast::<T>().add(done), packed, rows, count)
                }));
            }
            let elements = std::slice::from_raw_parts_mut(buffer, padded * size);
            swap_bytes(operand, &mut elements[..run.count * size]);
            repeat_last(elements, size, run.count);
        },
    );
}

/// Writes a run of a counter to `room`.
#[inline(always)]
fn count(counter: &Operand, run: Run, room: &mut [MaybeUninit<u8>]) {
    let strides = last_strides(counter);
    macro_rules! count_as {
        ($t:ty) => {
            run.rows(
                counter,
                #[inline(always)]
                |first, done, count, rows| {
                    let (elements, _) = room.as_chunks_mut::<{ size_of::<$t>() }>();
                    for (row, elements) in elements[done..].chunks_mut(count).take(rows).enumerate() {
                        let mut value = first.wrapping_add(row as isize * strides[0]) as $t;
                        for element in elements {
                            element.write_copy_of_slice(&value.to_ne_bytes());
                            value = value.wrapping_add(strides[1] as $t);
                        }
                    }
                },
            )
        };
    }
    if counter.dtype == DType::I32 { count_as!(i32) } else { count_as!(i64) }
}

/// Fills aligned `elements` of `size` bytes, after the first `count`, with copies of the last of those. Unlike zeros,
/// such padding raises no fault and runs no loop that a real point does not.
#[inline(always)]
pub(crate) fn repeat_last(elements: &mut [u8], size: usize, count: usize) {
    if count * size < elements.len() {
        sized!(size, T => {
            let (real, padding) = bytemuck::cast_slice_mut::<u8, T>(elements).split_at_mut(count);
            padding.fill(real[count - 1]);
        });
    }
}

/// Writes `buffer`, which it may change, to a run of `operand`.
///
/// # Safety
///
/// The run must lie within the operand, which is on the host and writable. The aligned buffer must hold it.
pub(crate) unsafe fn scatter(operand: &Operand, run: Run, buffer: *mut u8) {
    let (strides, size) = (last_strides(operand), operand.dtype.size());
    vectorised(
        #[inline(always)]
        // SAFETY: each row lies within the operand and the buffer. A bitmap is one slice from its address on.
        move || unsafe {
            let elements = std::slice::from_raw_parts_mut(buffer, run.count * size);
            if let Space::Bits { address: first } = operand.space {
                let bitmap = std::slice::from_raw_parts(address(first as isize), bits::bytes_used(operand, run.shape));
                return bits::pack(elements, bitmap, operand, run);
            }
            swap_bytes(operand, elements);
            if operand.packed_from(run.shape) == 0 {
                return buffer.copy_to_nonoverlapping(address(operand.position(run.index)), run.count * size);
            }
            sized!(size, T => run.rows(operand, #[inline(always)] |at, done, count, rows| {
                let packed = [count * size, size].map(|bytes| bytes as isize);
                copy_rows::<T>(buffer.cast::<T>().add(done), packed, address(at), strides, rows, count)
            }));
        },
    );
}

/// Reverses the bytes of each number among aligned `elements`, if the operand's are swapped.
#[inline(always)]
fn swap_bytes(operand: &Operand, elements: &mut [u8]) {
    if operand.swapped {
        sized!(operand.dtype.part().size(), T => for number in bytemuck::cast_slice_mut::<u8, T>(elements) {
            *number = number.swap_bytes();
        });
    }
}
