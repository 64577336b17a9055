//! The CPU back end as its users meet it: closures, layouts, single points, threads and bad calls.

#![cfg(feature = "dyn_cpu_backend")]

mod bitmaps;
mod blocks;
mod calls;
mod closures;
mod counting;
mod definitions;
mod everyday;
mod guarded;
#[cfg(feature = "half")]
mod halves;
mod layouts;
mod points;
mod prepared;
#[path = "../gpu/require.rs"]
mod require;
mod shaped;
mod short_lanes;
#[cfg(target_os = "linux")]
mod system;
mod threads;

use pointfuse::prelude::*;
use pointfuse::{CpuProgram, Function, Operation, Tier};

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

/// Numbers that between them reach the rare cases of the maths functions.
const HARD_VALUES: [f64; 17] = [
    0.0,
    -0.0,
    5e-324,
    1e-40,
    0.3,
    -0.99,
    1.0,
    -2.5,
    7.0,
    40.5,
    -170.2,
    800.0,
    2e6,
    -1e22,
    1e300,
    f64::INFINITY,
    f64::NAN,
];

/// For each element-wise function of real numbers, a formula in `x` and `y` that calls it and gives a float.
fn maths_calls() -> impl Iterator<Item = String> {
    let doubles = [pointfuse::plan::ArgType::Array(pointfuse::DType::F64); 2];
    let call = |operation: &Operation| {
        format!("input x, y; {}({})", operation.name(), ["x", "y", "abs(x)", "y"][..operation.arity()].join(", "))
    };
    let fits = move |text: &String| {
        let function =
            text.parse::<Function>().ok().filter(|function| function.is_element_wise() && !function.is_random());
        function.is_some_and(|function| function.output_types(&doubles).is_ok_and(|types| types[0].is_float()))
    };
    Operation::all().iter().map(call).filter(fits)
}
