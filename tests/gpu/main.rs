//! What OpenCL and CUDA do beyond the conformance suite. The CPU, which passes that suite, is the oracle.

#![cfg(all(feature = "dyn_cpu_backend", any(feature = "opencl_backend", feature = "cuda_backend")))]

mod choice;
#[cfg(target_os = "linux")]
mod drivers;
mod faults;
mod large;
mod manual;
mod require;
mod resident;
mod rows;
mod tables;

use std::process::Command;

use pointfuse::prelude::*;
use pointfuse::{Array, Call, Cpu, DeviceArray, DeviceProgram, Function, Gpu};

macro_rules! on_each_backend {
    ($($area:ident::$check:ident),*) => {
        #[cfg(feature = "opencl_backend")]
        on_each_backend!(opencl; $($area::$check),*);
        #[cfg(feature = "cuda_backend")]
        on_each_backend!(cuda; $($area::$check),*);
    };
    ($backend:ident; $($area:ident::$check:ident),*) => {
        mod $backend {
            $(#[test]
            fn $check() {
                let name = stringify!($backend);
                if let Some(backend) = crate::require::available(name, name.parse::<pointfuse::DeviceBackend>()) {
                    crate::$area::$check(backend.gpu().unwrap());
                }
            })*
        }
    };
}

on_each_backend! {
    choice::kernels_are_dispatched,
    choice::devices_are_listed_and_selected,
    faults::every_schedule_raises,
    faults::large_passes_raise,
    faults::reductions_raise,
    large::host_arrays_are_streamed,
    large::repeated_jobs_keep_their_bits,
    large::large_reductions_keep_their_bits,
    large::transposed_operands_are_tiled,
    large::both_loop_schedules_agree,
    large::indices_pass_32_bits,
    large::a_thousand_inputs,
    large::long_jobs_are_cancelled,
    large::one_long_loop_is_cancelled,
    large::long_loops_are_resumed,
    manual::resident_arrays,
    resident::arrays_go_there_and_back,
    resident::results_stay_between_calls,
    resident::small_launches_are_repeated,
    resident::misuse_is_refused,
    rows::rows_of_any_length,
    rows::rows_with_every_kind_of_work,
    rows::rows_raise,
    rows::a_neighbouring_rank_takes_one_pass,
    tables::tables_under_every_schedule,
    tables::tables_and_views_of_resident_arrays,
    tables::tables_are_not_sent_for_a_few_points
}

fn program(gpu: Gpu, text: &str) -> DeviceProgram {
    gpu.create_program(&text.parse().unwrap()).unwrap()
}

fn on_cpu<'a>(text: &str, call: impl Into<Call<'a>>) -> Vec<Array> {
    Cpu.create_program(&text.parse::<Function>().unwrap()).unwrap().run(&call.into()).unwrap()
}

fn downloaded(arrays: &[DeviceArray]) -> Vec<Array> {
    arrays.iter().map(|array| array.download().unwrap()).collect()
}

/// Runs a test again in a process of its own, where it must pass. In that process, it gives false instead.
fn passes_alone(test: &str, prepare: impl FnOnce(&mut Command)) -> bool {
    if std::env::var_os("POINTFUSE_TEST_ALONE").is_some() {
        return false;
    }
    let mut again = Command::new(std::env::current_exe().unwrap());
    prepare(again.args(["--exact", test]).env("POINTFUSE_TEST_ALONE", "1"));
    let report = String::from_utf8(again.output().unwrap().stdout).unwrap();
    assert!(report.contains("1 passed"), "{report}");
    true
}

/// Distinct numbers between 0 and 1.
fn numbers(count: usize) -> Vec<f64> {
    (1..=count).map(|at| (at as f64 * 0.618_033_988_749_895).fract()).collect()
}

#[track_caller]
fn assert_same(actual: &[Array], expected: &[Array]) {
    assert_eq!(format!("{actual:?}"), format!("{expected:?}"));
    for (output, (actual, expected)) in actual.iter().zip(expected).enumerate() {
        let differs = actual.bytes().iter().zip(expected.bytes()).position(|(a, b)| a != b);
        assert_eq!(differs.map(|byte| byte / actual.dtype().size()), None, "an element of output {output} differs");
    }
}
