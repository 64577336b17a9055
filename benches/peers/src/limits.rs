//! What the machine can do at best, on all its threads. It needs AVX-512.

use std::arch::x86_64::*;

use pointfuse::{Cpu, prelude::*};
use rayon::prelude::*;

use crate::{median, report};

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

pub fn run() {
    if !is_x86_feature_detected!("avx512f") {
        return eprintln!("limits: skipped, since this CPU has no AVX-512");
    }
    let (threads, bytes) = (rayon::current_num_threads(), 64_usize << 20);
    // The library's vectors get huge pages, as NumPy's arrays do.
    let ones = || Cpu.create_program(|_: i32| 1.0_f64).unwrap().map(0..bytes as i32 / 8).unwrap();
    let (from, mut to) = (ones(), ones());
    // SAFETY: any eight `f64`s are a vector.
    let (from, to) = unsafe { (from.align_to::<__m512d>().1, to.align_to_mut::<__m512d>().1) };
    let share = to.len().div_ceil(threads);
    // SAFETY: the CPU was found to have AVX-512.
    let copy = median(21, || {
        from.par_chunks(share).zip(to.par_chunks_mut(share)).for_each(|(from, to)| unsafe { stream(from, to) })
    });
    report("limits", "byte", copy / (2 * bytes) as f64, &[]);
    // SAFETY: the CPU was found to have AVX-512.
    let arithmetic = median(21, || rayon::broadcast(|_| unsafe { multiply_add() }));
    report("limits", "f64 fma", arithmetic / (threads * ROUNDS * CHAINS * 8) as f64, &[]);
}
