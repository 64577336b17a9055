//! The CPU back end as its users meet it: closures, layouts, single points, threads and bad calls.

#![cfg(feature = "dyn_cpu_backend")]

mod bitmaps;
mod calls;
mod closures;
mod guarded;
mod layouts;
mod points;
mod prepared;
#[path = "../gpu/require.rs"]
mod require;
mod shaped;
#[cfg(target_os = "linux")]
mod system;
mod threads;

use pointfuse::prelude::*;
use pointfuse::{CpuProgram, Function, Tier};

/// A program of the formula for each tier that this CPU has.
fn programs(text: &str) -> Vec<CpuProgram<Function>> {
    let function: Function = text.parse().unwrap();
    let compiled: &[Tier] = if cfg!(target_arch = "aarch64") { &[Tier::Neon] } else { &[Tier::Avx2, Tier::Avx512] };
    let made = |tier: Tier| require::available(tier.name(), tier.create_program(&function));
    [Tier::Interpreter].iter().chain(compiled).copied().filter_map(made).collect()
}

/// Numbers between 0.5 and 2 that do not repeat soon.
fn numbers(count: usize) -> Vec<f64> {
    (0..count).map(|i| 0.5 + (i * 7919 % 10007) as f64 / 6700.0).collect()
}

/// Folds neighbours, level by level, until one value is left.
fn pairwise<T: Copy>(mut values: Vec<T>, fold: impl Fn(T, T) -> T) -> T {
    while values.len() > 1 {
        values =
            values.chunks(2).map(|pair| pair[1..].iter().fold(pair[0], |left, &right| fold(left, right))).collect();
    }
    values[0]
}
