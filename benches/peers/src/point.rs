//! One point at a time, beside exmex and fasteval.

use std::hint::black_box;

use exmex::Express;
use fasteval::{Compiler, Evaler};
use pointfuse::{Cpu, Function, prelude::*};

use crate::{median, report, uniform};

const FORMULAS: [(&str, &str); 3] = [
    ("three operations", "x * y + x / 3"),
    ("polynomial", "((0.25*x + 0.75)*x - 1.5)*x - 2 + y*x + (x - y)*(x + y)/(1 + y*y)"),
    ("trigonometry", "sin(x)^2 + cos(y)^2 * x^y"),
];

/// The nanoseconds of one call, and the sum of the results.
fn time(mut call: impl FnMut(f64, f64) -> f64) -> (f64, f64) {
    let (xs, ys) = (uniform(1000, 1), uniform(1000, 2));
    let mut sum = || xs.iter().zip(&ys).map(|(&x, &y)| call(black_box(x), black_box(y))).sum::<f64>();
    (median(501, &mut sum) / 1000.0, sum())
}

pub fn run() {
    for (name, text) in FORMULAS {
        let function: Function = text.parse().unwrap();
        let mut point = Cpu.create_program(&function).unwrap().point::<(f64, f64), f64>().unwrap();
        let ours = time(|x, y| point.call((x, y)));

        let flat = exmex::parse::<f64>(text).unwrap();
        let exmex = time(|x, y| flat.eval(&[x, y]).unwrap());

        let (mut slab, mut variables) = (fasteval::Slab::new(), [0.0; 2]);
        let variables = variables.as_mut_ptr();
        // SAFETY: the variables outlive the slab. This is fasteval's fastest way to bind them.
        unsafe {
            ["x", "y"]
                .iter()
                .enumerate()
                .for_each(|(i, name)| slab.ps.add_unsafe_var(name.to_string(), &*variables.add(i)))
        };
        let compiled =
            fasteval::Parser::new().parse(text, &mut slab.ps).unwrap().from(&slab.ps).compile(&slab.ps, &mut slab.cs);
        let fasteval = time(|x, y| {
            // SAFETY: there are two variables.
            unsafe { variables.cast::<[f64; 2]>().write_volatile([x, y]) };
            compiled.eval(&slab, &mut fasteval::EmptyNamespace).unwrap()
        });
        assert!((ours.1 - exmex.1).abs() < 1e-9 && (ours.1 - fasteval.1).abs() < 1e-9);
        report("point", name, ours.0, &[("exmex", exmex.0), ("fasteval", fasteval.0)]);
    }
}
