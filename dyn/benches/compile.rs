//! Times parsing and specialising: `cargo bench -p pointfuse-dyn --bench compile -- [FILE...]`.
//!
//! Each file is a further formula to time. Every input is an `f32` array.

use std::hint::black_box;
use std::time::{Duration, Instant};

use pointfuse_dyn::plan::{ArgType, Signature};
use pointfuse_dyn::{DType, Function};

const ARITHMETIC: &str = "(a*b + c*0.5 - d/3.0)*(a - b*1.25) + (c*c - d*a + 2.0)/(a*a + b*b + 1.0) \
    - (c + d)*(c - d)*0.25 + abs(a - c)*sqrt(b*b + d*d)";
const OPTION: &str = "fn ncdf(x) = erfc(-x / sqrt(2)) / 2
    d1 = (log(S/K) + (r + v^2/2)*T) / (v*sqrt(T))
    S*ncdf(d1) - K*exp(-r*T)*ncdf(d1 - v*sqrt(T))";

/// Prints the median times of as many runs as fit in half a second.
fn time(name: &str, text: &str) {
    let (mut parsing, mut specialising, begun) = (Vec::new(), Vec::new(), Instant::now());
    while parsing.len() < 3 || begun.elapsed() < Duration::from_millis(500) {
        let start = Instant::now();
        let function: Function = black_box(text).parse().expect("the formula parses");
        parsing.push(start.elapsed());
        let args = vec![ArgType::Array(DType::F32); function.inputs().len()];
        let start = Instant::now();
        black_box(function.specialize(&Signature { args, ..Signature::default() }).expect("the formula takes f32"));
        specialising.push(start.elapsed());
    }
    let [parsing, specialising] = [parsing, specialising].map(|mut times| {
        times.sort();
        times[times.len() / 2]
    });
    println!("{name:<32} parse {parsing:>9.1?}   specialise {specialising:>9.1?}");
}

fn main() {
    time("30 operations of arithmetic", ARITHMETIC);
    time("Black-Scholes", OPTION);
    for path in std::env::args().skip(1).filter(|argument| !argument.starts_with("--")) {
        time(&path, &std::fs::read_to_string(&path).expect("the file holds text"));
    }
}
