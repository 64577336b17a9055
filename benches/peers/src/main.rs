//! Times the Rust interface beside other crates.
//!
//!     pointfuse-peers [closures] [point] [once] [block] [compile] [prospero=FILE.vm] [serve]
//!
//! Each row is a line of JSON, with times in nanoseconds.

mod block;
mod closures;
mod compile;
mod point;
mod prospero;
mod serve;

use std::time::Instant;

/// The median nanoseconds of `repeats` calls.
fn median<T>(repeats: usize, mut call: impl FnMut() -> T) -> f64 {
    let mut time = |_| {
        let start = Instant::now();
        std::hint::black_box(call());
        start.elapsed().as_nanos() as f64
    };
    let mut times: Vec<f64> = (0..repeats).map(&mut time).collect();
    times.sort_by(f64::total_cmp);
    times[repeats / 2]
}

fn report(section: &str, name: &str, ours: f64, peers: &[(&str, f64)]) {
    let peers: Vec<String> = peers.iter().map(|(peer, time)| format!("{peer:?}: {time:.5}")).collect();
    println!(r#"{{"section": {section:?}, "name": {name:?}, "ours": {ours:.5}, "peers": {{{}}}}}"#, peers.join(", "));
}

/// Numbers spread evenly over (0, 1), in no order.
fn uniform(count: usize, seed: u64) -> Vec<f64> {
    let scramble = |i: u64| (i ^ i >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 11;
    (1..=count as u64)
        .map(|i| (scramble((i + (seed << 32)).wrapping_mul(0x9e37_79b9_7f4a_7c15)) | 1) as f64 / 2_f64.powi(53))
        .collect()
}

fn main() {
    for section in std::env::args().skip(1) {
        match section.split_once('=') {
            Some(("prospero", path)) => prospero::run(&std::fs::read_to_string(path).expect("the file is readable")),
            _ if section == "closures" => closures::run(),
            _ if section == "point" => point::run(),
            _ if section == "once" => point::run_once(),
            _ if section == "block" => block::run(),
            _ if section == "compile" => compile::run(),
            _ if section == "serve" => serve::run(),
            _ => panic!("there is no section `{section}`"),
        }
    }
}
