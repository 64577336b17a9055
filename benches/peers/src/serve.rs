//! The Rust interface's side of `interfaces.py`.
//!
//! Each line of standard input is a float type, a length and a formula. The answer is the median nanoseconds
//! of a call on uniform random slices, into a slice.

use pointfuse::{Call, Cpu, Element, Function, prelude::*};

use crate::median;

fn time<T: Element>(function: &Function, length: usize) -> f64 {
    let draw = Cpu.create_program(&format!("{}(1 - uniform())", T::DTYPE).parse::<Function>().unwrap()).unwrap();
    let column = || -> Vec<T> { draw.map(Call::new().shape(&[length])).unwrap() };
    let (columns, mut out): (Vec<_>, _) = (function.inputs().iter().map(|_| column()).collect(), column());
    let (program, calls) = (Cpu.create_program(function).unwrap(), 20_000_usize.div_ceil(length));
    let call =
        || function.inputs().iter().zip(&columns).fold(Call::new(), |call, (name, column)| call.bind(name, column));
    let repeats = (20_000_000 / (calls * length)).max(15);
    median(repeats, || (0..calls).for_each(|_| program.map_into(call(), &mut out).unwrap())) / calls as f64
}

pub fn run() {
    for line in std::io::stdin().lines().map(Result::unwrap) {
        let [dtype, length, formula] = line.splitn(3, ' ').collect::<Vec<_>>()[..] else {
            panic!("`{line}` is no request")
        };
        let time = if dtype == "float32" { time::<f32> } else { time::<f64> };
        println!("{}", time(&formula.parse().unwrap(), length.parse().unwrap()));
    }
}
