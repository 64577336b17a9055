//! Copies a block of rows, in the way that suits its strides.

use std::mem::MaybeUninit;
use std::slice::{from_raw_parts, from_raw_parts_mut};

use super::transpose::{Lines, is_worth_transposing, transpose};
use crate::isa::vectorised;

/// Copies `rows` rows of `count` elements, given the strides between rows and between elements.
///
/// # Safety
///
/// The elements must be readable at `from` and writable at `to`, and not overlap.
#[inline(always)]
pub(crate) unsafe fn copy_rows<T: Copy>(
    from: *const T,
    from_strides: [isize; 2],
    to: *mut T,
    to_strides: [isize; 2],
    rows: usize,
    count: usize,
) {
    let size = size_of::<T>() as isize;
    let span = |axis: usize| from_strides[axis].unsigned_abs() + to_strides[axis].unsigned_abs();
    let is_packed = to_strides == [count as isize * size, size];
    // SAFETY: each way makes the accesses that the caller vouches for.
    unsafe {
        match (from_strides, count * size_of::<T>()) {
            ([0, stride], bytes) if is_packed && rows > 4 => {
                (0..count)
                    .for_each(|i| to.add(i).write_unaligned(from.byte_offset(i as isize * stride).read_unaligned()));
                return repeat_row(from_raw_parts_mut(to.cast(), rows * bytes), bytes);
            }
            ([stride, 0], _) if is_packed && stride == size && count == 2 => {
                return spread::<T, 2>(from_raw_parts(from.cast(), rows), from_raw_parts_mut(to.cast(), rows));
            }
            ([stride, 0], _) if is_packed && stride == size && count == 3 => {
                return spread::<T, 3>(from_raw_parts(from.cast(), rows), from_raw_parts_mut(to.cast(), rows));
            }
            ([_, stride], bytes)
                if count >= 4 && to_strides[1] == size && (stride == 0 || stride == size && bytes <= 512) =>
            {
                let block = PackedRows { from, to, strides: [from_strides[0], to_strides[0]], rows, bytes };
                return if stride == 0 { block.copy::<true>() } else { block.copy::<false>() };
            }
            ([stride, far], _)
                if stride == size && to_strides[1] == size && is_worth_transposing::<T>(count, rows, far) =>
            {
                return transpose(
                    Lines { first: from.cast_mut(), stride: far },
                    Lines { first: to, stride: to_strides[0] },
                    count,
                    rows,
                );
            }
            ([far, stride], _)
                if stride == size && to_strides[0] == size && is_worth_transposing::<T>(rows, count, far) =>
            {
                return transpose(
                    Lines { first: from.cast_mut(), stride: far },
                    Lines { first: to, stride: to_strides[1] },
                    rows,
                    count,
                );
            }
            _ => {}
        }
    }
    // The inner loop takes the axis that stays within cache lines, or the long one.
    let crosswise = rows > count.min(4) && (count < 8 || span(0) < span(1) && span(1) > 128);
    let (outer, inner) = if crosswise { (1, 0) } else { (0, 1) };
    let extents = [rows as isize, count as isize];
    // The hardware does not foresee short runs that lie far apart.
    let leaps = rows > 1 && span(outer) > 4096 && extents[inner] * size <= 1024;
    let (far, leap) = std::cmp::max_by_key((from, from_strides[outer]), (to.cast_const(), to_strides[outer]), |side| {
        side.1.unsigned_abs()
    });
    macro_rules! stepping {
        ($from_stride:expr, $to_stride:expr) => {
            for row in 0..extents[outer] {
                if leaps {
                    for line in (0..extents[inner] * size + 63).step_by(64) {
                        prefetch(far.wrapping_byte_offset((row + 24) * leap + line));
                    }
                }
                // SAFETY: every access is to one of the elements.
                unsafe {
                    let (from, to) =
                        (from.byte_offset(row * from_strides[outer]), to.byte_offset(row * to_strides[outer]));
                    let first = from.read_unaligned();
                    for i in 0..extents[inner] {
                        let value =
                            if $from_stride == 0 { first } else { from.byte_offset(i * $from_stride).read_unaligned() };
                        to.byte_offset(i * $to_stride).write_unaligned(value);
                    }
                }
            }
        };
    }
    // A stride that is a constant lets the loop be vectorised.
    match from_strides[inner] {
        stride if to_strides[inner] != size => stepping!(stride, to_strides[inner]),
        0 => stepping!(0, size),
        stride if stride == size => stepping!(size, size),
        stride if stride == -size => stepping!(-size, size),
        stride if stride == 2 * size => stepping!(2 * size, size),
        stride if stride == 3 * size => stepping!(3 * size, size),
        stride if stride == 4 * size => stepping!(4 * size, size),
        stride => stepping!(stride, size),
    }
}

/// Fills `rows` with copies of their first `row_bytes`, by copying what is done after itself.
#[inline(always)]
fn repeat_row(rows: &mut [MaybeUninit<u8>], row_bytes: usize) {
    let mut done = row_bytes;
    while done < rows.len() {
        rows.copy_within(..done.min(rows.len() - done), done);
        done *= 2;
    }
}

/// A value at any address.
#[derive(Clone, Copy)]
#[repr(C, packed)]
struct Unaligned<T>(T);

/// Writes each element `N` times.
#[inline(always)]
fn spread<T: Copy, const N: usize>(from: &[Unaligned<T>], to: &mut [MaybeUninit<Unaligned<[T; N]>>]) {
    for (&Unaligned(element), row) in from.iter().zip(to) {
        row.write(Unaligned([element; N]));
    }
}

/// How far ahead rows of less than a cache line are prefetched.
const ROWS_AHEAD: isize = 128;

/// Rows of so many `bytes`, of at least four elements, that are packed where they go. The `strides` are those between
/// the rows, where they come from and where they go.
#[derive(Clone, Copy)]
struct PackedRows<T> {
    from: *const T,
    to: *mut T,
    strides: [isize; 2],
    rows: usize,
    bytes: usize,
}

impl<T: Copy> PackedRows<T> {
    /// Copies the rows or, if it `FILLS` them, copies the first element of each to all of it.
    ///
    /// # Safety
    ///
    /// As for [`copy_rows`].
    #[inline(never)]
    unsafe fn copy<const FILLS: bool>(self) {
        vectorised(
            #[inline(always)]
            // SAFETY: each piece is no longer than a row, and is whole elements since four are no longer either.
            move || unsafe {
                match self.bytes {
                    64.. => self.in_pieces::<64, FILLS>(),
                    32.. if size_of::<T>() <= 8 => self.in_pieces::<32, FILLS>(),
                    16.. if size_of::<T>() <= 4 => self.in_pieces::<16, FILLS>(),
                    8.. if size_of::<T>() <= 2 => self.in_pieces::<8, FILLS>(),
                    _ if size_of::<T>() == 1 => self.in_pieces::<4, FILLS>(),
                    _ => unreachable!("a row has four elements"),
                }
            },
        );
    }

    /// The same in pieces of `N` bytes, the last of which overlaps the one before it. Below 64, a row has at most two.
    #[inline(always)]
    unsafe fn in_pieces<const N: usize, const FILLS: bool>(self) {
        let PackedRows { strides, bytes, .. } = self;
        // The hardware does not foresee short runs that lie far apart.
        let leaps = !FILLS && strides[0].unsigned_abs().max(strides[1].unsigned_abs()) > 4096;
        for row in 0..self.rows as isize {
            // SAFETY: as the caller promises. `N` copies of an element are at least `N` bytes.
            unsafe {
                let (from, to) = (self.from.byte_offset(row * strides[0]), self.to.byte_offset(row * strides[1]));
                if leaps {
                    for line in (0..bytes as isize + 63).step_by(64) {
                        prefetch(from.wrapping_byte_offset(8 * strides[0] + line));
                        prefetch(to.wrapping_byte_offset(8 * strides[1] + line));
                    }
                }
                if !FILLS && N < 64 {
                    // Such rows fill a buffer in bursts, between which the hardware would fetch nothing.
                    prefetch(from.wrapping_byte_offset(ROWS_AHEAD * strides[0]));
                }
                let same = std::mem::transmute_copy::<_, [u8; N]>(&[from.read_unaligned(); N]);
                let copy_piece = |at: usize| {
                    let piece = if FILLS { same } else { from.byte_add(at).cast::<[u8; N]>().read() };
                    to.byte_add(at).cast::<[u8; N]>().write(piece);
                };
                copy_piece(0);
                let mut at = N;
                while N == 64 && at < bytes - N {
                    // This keeps the loop from becoming a call of `memcpy`.
                    copy_piece(std::hint::black_box(at));
                    at += N;
                }
                copy_piece(bytes - N);
            }
        }
    }
}

#[inline(always)]
pub(crate) fn prefetch<T>(_place: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 CPU has it, and it reads nothing.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(_place.cast())
    };
    #[cfg(target_arch = "aarch64")]
    // SAFETY: it reads nothing, and no address makes it fault.
    unsafe {
        std::arch::asm!("prfm pldl2keep, [{}]", in(reg) _place, options(nostack, readonly, preserves_flags))
    };
}
