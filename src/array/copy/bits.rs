//! Moves booleans between a bitmap, least significant bit first, and a buffer that has a byte for each.
//!
//! Two threads' points may meet inside a byte, so a bitmap's bytes are atomic. One that a run fills is simply stored.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use super::{Run, last_strides};
use crate::array::View;
use crate::array::nest::Operand;

/// For each byte of a bitmap, its bits as booleans.
static SPREAD: [[u8; 8]; 256] = {
    let (mut table, mut at) = ([[0; 8]; 256], 0);
    while at < 256 * 8 {
        table[at / 8][at % 8] = ((at / 8) >> (at % 8)) as u8 & 1;
        at += 1;
    }
    table
};

/// Eight booleans as a byte of a bitmap. The product has each one's bit in its top byte, and nothing carries.
#[inline(always)]
fn packed(booleans: [u8; 8]) -> u8 {
    (u64::from_le_bytes(booleans).wrapping_mul(0x0102_0408_1020_4080) >> 56) as u8
}

/// The bytes of a bitmap, from its first to the last that an operand over `shape` has a bit in.
pub(super) fn bytes_used(operand: &Operand, shape: &[usize]) -> usize {
    (operand.origin as usize + View::reach(operand.dtype, shape, &operand.strides).end as usize).div_ceil(8)
}

/// Booleans that lie evenly in a bitmap, and side by side in a buffer.
struct Row {
    /// The position of the first in the bitmap, and the distance to the next.
    first: usize,
    stride: isize,
    in_buffer: Range<usize>,
}

impl Row {
    /// Calls `visit` for each row of a run.
    #[inline(always)]
    fn each(operand: &Operand, run: Run, mut visit: impl FnMut(Row)) {
        let [between_rows, stride] = last_strides(operand);
        run.rows(operand, |first, done, count, rows| {
            for row in 0..rows {
                let (first, start) = ((first + row as isize * between_rows) as usize, done + row * count);
                visit(Row { first, stride, in_buffer: start..start + count });
            }
        });
    }

    /// The byte that holds the boolean at this place of the buffer, and its bit there.
    #[inline(always)]
    fn bit(&self, place: usize) -> (usize, u8) {
        let position = self.first.wrapping_add_signed((place - self.in_buffer.start) as isize * self.stride);
        (position / 8, 1 << (position % 8))
    }

    /// The places of the buffer that fill whole bytes of the bitmap, the first of those bytes, and the other places.
    #[inline(always)]
    fn cut(&self) -> (Range<usize>, usize, impl Iterator<Item = usize> + use<>) {
        let Range { start, end } = self.in_buffer;
        let aligned = if self.stride == 1 { end.min(start + self.first.wrapping_neg() % 8) } else { end };
        let whole = aligned..end - (end - aligned) % 8;
        (whole.clone(), self.first.div_ceil(8), (start..aligned).chain(whole.end..end))
    }
}

/// Reads a run of `operand`, which lies in `bitmap`, into `buffer`.
#[inline(always)]
pub(super) fn unpack(bitmap: &[AtomicU8], operand: &Operand, run: Run, buffer: &mut [MaybeUninit<u8>]) {
    Row::each(operand, run, |row| {
        let (whole, first_byte, others) = row.cut();
        unpack_bytes(&bitmap[first_byte..], &mut buffer[whole]);
        for place in others {
            let (byte, bit) = row.bit(place);
            buffer[place].write(u8::from(bitmap[byte].load(Relaxed) & bit != 0));
        }
    });
}

/// Writes `buffer`, which holds zeros and ones, to a run of `operand`. The other bits of `bitmap` stay as they are.
#[inline(always)]
pub(super) fn pack(buffer: &[u8], bitmap: &[AtomicU8], operand: &Operand, run: Run) {
    Row::each(operand, run, |row| {
        let (whole, first_byte, others) = row.cut();
        pack_bytes(&buffer[whole], &bitmap[first_byte..]);
        for place in others {
            let (byte, bit) = row.bit(place);
            // Changing a byte atomically is slow, so a bit that is right already is left alone.
            if (bitmap[byte].load(Relaxed) & bit != 0) != (buffer[place] != 0) {
                bitmap[byte].fetch_xor(bit, Relaxed);
            }
        }
    });
}

/// Fills `booleans` from the first of `bytes`. All the bits of those belong to the run, so no thread is writing them.
#[inline(always)]
fn unpack_bytes(bytes: &[AtomicU8], booleans: &mut [MaybeUninit<u8>]) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the CPU has the instructions, and no thread is writing the bytes.
    let done = if is_x86_feature_detected!("avx2") { unsafe { avx2::unpack(bytes, booleans) } } else { 0 };
    #[cfg(not(target_arch = "x86_64"))]
    let done = 0;
    for (eight, byte) in booleans.as_chunks_mut::<8>().0.iter_mut().zip(bytes).skip(done) {
        eight.write_copy_of_slice(&SPREAD[usize::from(byte.load(Relaxed))]);
    }
}

/// Writes `booleans` to the first of `bytes`. All the bits of those belong to the run, so no other thread uses them.
#[inline(always)]
fn pack_bytes(booleans: &[u8], bytes: &[AtomicU8]) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the CPU has the instructions, and no other thread uses the bytes.
    let done = if is_x86_feature_detected!("avx2") { unsafe { avx2::pack(booleans, bytes) } } else { 0 };
    #[cfg(not(target_arch = "x86_64"))]
    let done = 0;
    for (&eight, byte) in booleans.as_chunks::<8>().0.iter().zip(bytes).skip(done) {
        byte.store(packed(eight), Relaxed);
    }
}

/// The same for four bytes at a time, which takes a third as long. Each gives the number of bytes that it has done.
#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::*;
    use std::mem::MaybeUninit;
    use std::sync::atomic::AtomicU8;

    /// # Safety
    ///
    /// No thread may be writing the bytes that hold the booleans.
    #[target_feature(enable = "avx2")]
    pub unsafe fn unpack(bytes: &[AtomicU8], booleans: &mut [MaybeUninit<u8>]) -> usize {
        const EACH_BYTE: i64 = 0x0101_0101_0101_0101;
        // Boolean `i` takes the byte `i / 8`, and its bit `i % 8`.
        let which_byte = _mm256_setr_epi64x(0, EACH_BYTE, 2 * EACH_BYTE, 3 * EACH_BYTE);
        let which_bit = _mm256_set1_epi64x(i64::from_le_bytes([1, 2, 4, 8, 16, 32, 64, 128]));
        let pairs = bytes.as_chunks::<4>().0.iter().zip(booleans.as_chunks_mut::<32>().0);
        let done = 4 * pairs.len();
        for (four, spread) in pairs {
            // SAFETY: these are four bytes, which nothing is writing.
            let word = _mm256_set1_epi32(unsafe { four.as_ptr().cast::<i32>().read_unaligned() });
            let bits = _mm256_and_si256(_mm256_shuffle_epi8(word, which_byte), which_bit);
            spread.write_copy_of_slice(bytemuck::bytes_of(&_mm256_min_epu8(bits, _mm256_set1_epi8(1))));
        }
        done
    }

    /// # Safety
    ///
    /// No other thread may be using the bytes that get the booleans.
    #[target_feature(enable = "avx2")]
    pub unsafe fn pack(booleans: &[u8], bytes: &[AtomicU8]) -> usize {
        let pairs = booleans.as_chunks::<32>().0.iter().zip(bytes.as_chunks::<4>().0);
        let done = 4 * pairs.len();
        for (&spread, four) in pairs {
            let word = _mm256_movemask_epi8(_mm256_slli_epi16::<7>(bytemuck::cast(spread)));
            // SAFETY: these are four bytes, which may be written through a shared reference, and nothing else uses them.
            unsafe { four.as_ptr().cast::<i32>().cast_mut().write_unaligned(word) };
        }
        done
    }
}
