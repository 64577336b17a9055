//! Copies packed lines to packed lines that cross them.

use super::rows::prefetch;

/// How many lines are read together. One at a time, each store would go to another cache line, and the lines of rows
/// that lie a power of two apart would evict each other.
const GROUP: usize = 8;
/// The side of the squares that vectors transpose.
const SIDE: usize = 4;
/// Lines that are more bytes apart than this share no cache line, and the hardware does not foresee them.
const FAR: usize = 128;

/// Lines of packed elements, which lie `stride` bytes apart.
#[derive(Clone, Copy)]
pub(super) struct Lines<T> {
    pub first: *mut T,
    pub stride: isize,
}

impl<T: Copy> Lines<T> {
    #[inline(always)]
    fn at(self, line: usize, element: usize) -> *mut T {
        self.first.wrapping_byte_offset(line as isize * self.stride).wrapping_add(element)
    }

    /// The same lines from one of their elements on.
    #[inline(always)]
    fn starting_at(self, line: usize, element: usize) -> Lines<T> {
        Lines { first: self.at(line, element), ..self }
    }
}

/// Whether [`transpose`] takes so many lines of this length and stride, and is quicker than a plain loop.
#[inline(always)]
pub(super) fn is_worth_transposing<T>(lines: usize, length: usize, stride: isize) -> bool {
    has_squares::<T>(lines, length) || lines >= 256 && length > 1 && stride.unsigned_abs() > FAR
}

#[inline(always)]
fn has_squares<T>(lines: usize, length: usize) -> bool {
    matches!(size_of::<T>(), 4 | 8) && lines.min(length) >= SIDE && squares::are_quick()
}

/// The starts of pieces of this size that cover a length, which is no less. The last overlaps the one before it.
#[inline(always)]
fn pieces(length: usize, size: usize) -> impl Iterator<Item = usize> {
    (0..length.div_ceil(size)).map(move |piece| (piece * size).min(length - size))
}

/// Writes element `j` of line `i` of `from` to element `i` of line `j` of `to`.
///
/// # Safety
///
/// It must be [worth it](is_worth_transposing). Those elements must be readable and writable, and not overlap.
#[inline(never)]
pub(super) unsafe fn transpose<T: Copy>(from: Lines<T>, to: Lines<T>, lines: usize, length: usize) {
    let (group, leaps) = (lines.min(GROUP), from.stride.unsigned_abs() > FAR && length * size_of::<T>() <= 1024);
    for first in pieces(lines, group) {
        for ahead in (first + 4 * GROUP..first + 5 * GROUP).filter(|_| leaps) {
            (0..length * size_of::<T>() + 63)
                .step_by(64)
                .for_each(|byte| prefetch(from.at(ahead, 0).wrapping_byte_add(byte)));
        }
        let (from, to) = (from.starting_at(first, 0), to.starting_at(0, first));
        // SAFETY: every access is to one of the elements. Without squares there are enough lines for whole groups.
        unsafe {
            if has_squares::<T>(lines, length) {
                squares::transpose(from, to, group, length);
                continue;
            }
            for element in 0..length {
                (0..GROUP)
                    .for_each(|line| to.at(element, line).write_unaligned(from.at(line, element).read_unaligned()));
            }
        }
    }
}

#[cfg(target_arch = "x86_64")]
mod squares {
    use std::arch::x86_64::*;

    use super::{Lines, SIDE, pieces};

    pub fn are_quick() -> bool {
        is_x86_feature_detected!("avx")
    }

    /// Transposes one or two squares' worth of lines, whose elements have 4 or 8 bytes.
    ///
    /// # Safety
    ///
    /// As for [`transpose`](super::transpose), and squares must be quick.
    #[target_feature(enable = "avx")]
    pub unsafe fn transpose<T: Copy>(from: Lines<T>, to: Lines<T>, lines: usize, length: usize) {
        let second = lines - SIDE;
        for element in pieces(length, SIDE) {
            let (from, to) = (from.starting_at(0, element), to.starting_at(element, 0));
            // SAFETY: each load and each store is of elements within the two squares.
            unsafe {
                // A vector holds 16 bytes from each of two lines.
                let load = |low: *mut T, high: *mut T| _mm256_loadu2_m128(high.cast(), low.cast());
                if size_of::<T>() == 4 {
                    let pair = |line| load(from.at(line, 0), from.at(second + line, 0));
                    let [a, b, c, d] = [pair(0), pair(1), pair(2), pair(3)];
                    let (ab, cd) = (_mm256_unpacklo_ps(a, b), _mm256_unpacklo_ps(c, d));
                    let (later_ab, later_cd) = (_mm256_unpackhi_ps(a, b), _mm256_unpackhi_ps(c, d));
                    let store =
                        |line, both| _mm256_storeu2_m128(to.at(line, second).cast(), to.at(line, 0).cast(), both);
                    store(0, _mm256_shuffle_ps::<0x44>(ab, cd));
                    store(1, _mm256_shuffle_ps::<0xee>(ab, cd));
                    store(2, _mm256_shuffle_ps::<0x44>(later_ab, later_cd));
                    store(3, _mm256_shuffle_ps::<0xee>(later_ab, later_cd));
                    continue;
                }
                for (line, element) in [(0, 0), (second, 0), (0, 2), (second, 2)] {
                    let even = _mm256_castps_pd(load(from.at(line, element), from.at(line + 2, element)));
                    let odd = _mm256_castps_pd(load(from.at(line + 1, element), from.at(line + 3, element)));
                    _mm256_storeu_pd(to.at(element, line).cast(), _mm256_unpacklo_pd(even, odd));
                    _mm256_storeu_pd(to.at(element + 1, line).cast(), _mm256_unpackhi_pd(even, odd));
                }
            }
        }
    }
}

#[cfg(not(target_arch = "x86_64"))]
mod squares {
    pub fn are_quick() -> bool {
        false
    }

    /// # Safety
    ///
    /// It is never called.
    pub unsafe fn transpose<T>(_: super::Lines<T>, _: super::Lines<T>, _: usize, _: usize) {
        unreachable!("squares are not quick")
    }
}
