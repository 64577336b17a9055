//! What the machine can do at best, on all its threads, for `machine.py` to call. It needs AVX-512.

use std::arch::x86_64::*;

use rayon::prelude::*;

#[target_feature(enable = "avx512f")]
fn stream(from: &[__m512d], to: &mut [__m512d]) {
    for (from, to) in from.iter().zip(to) {
        _mm_prefetch::<_MM_HINT_T0>(std::ptr::from_ref(from).wrapping_add(128).cast());
        // SAFETY: the reference is to a whole, aligned vector.
        unsafe { _mm512_stream_pd(std::ptr::from_mut(to).cast(), *from) };
    }
    _mm_sfence();
}

const ROUNDS: usize = 200_000;
const CHAINS: usize = 12;

#[target_feature(enable = "avx512f")]
fn multiply_add() -> [__m512d; CHAINS] {
    let (mut sums, half) = std::hint::black_box(([_mm512_set1_pd(1.0); CHAINS], _mm512_set1_pd(0.5)));
    for _ in 0..ROUNDS {
        for sum in &mut sums {
            *sum = _mm512_fmadd_pd(*sum, half, half);
        }
    }
    sums
}

/// Whether the other two functions can be called.
#[unsafe(no_mangle)]
pub extern "C" fn has_avx512() -> bool {
    is_x86_feature_detected!("avx512f")
}

/// Copies the whole vectors among so many bytes, past the cache.
///
/// # Safety
///
/// The CPU must have AVX-512, and the bytes must be readable at `from` and writable at `to`, and apart.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn streaming_copy(from: *const u8, to: *mut u8, bytes: usize) {
    // SAFETY: as the caller promises. Any 64 bytes are a vector.
    unsafe {
        let from = std::slice::from_raw_parts(from, bytes).align_to::<__m512d>().1;
        let to = std::slice::from_raw_parts_mut(to, bytes).align_to_mut::<__m512d>().1;
        let share = to.len().div_ceil(rayon::current_num_threads());
        from.par_chunks(share).zip(to.par_chunks_mut(share)).for_each(|(from, to)| stream(from, to));
    }
}

/// Does nothing but f64 multiply-adds, and counts them.
///
/// # Safety
///
/// The CPU must have AVX-512.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn multiply_adds() -> usize {
    // SAFETY: as the caller promises.
    std::hint::black_box(rayon::broadcast(|_| unsafe { multiply_add() })).len() * ROUNDS * CHAINS * 8
}
