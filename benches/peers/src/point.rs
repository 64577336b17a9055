//! One point at a time, beside exmex and fasteval; and from text to one result, beside exmex and meval.

use std::hint::black_box;

use exmex::Express;
use fasteval::{Compiler, Evaler};
use pointfuse::{Cpu, Function, ParseOptions, prelude::*};

use crate::{median, report, uniform};

const NAMES: [&str; 3] = ["x", "y", "z"];

/// Each formula's name and text, and how many of [`NAMES`] it reads. `point.cpp` times the same ones.
fn formulas() -> impl Iterator<Item = (&'static str, &'static str, usize)> {
    let lines = include_str!("../points.txt").lines().map(|line| line.split_once(": ").unwrap());
    lines.map(|(name, text)| (name, text, if text.contains('z') { 3 } else { 2 }))
}

/// The nanoseconds of one call, and the sum of the results.
fn time(points: usize, mut call: impl FnMut(&[f64; 3]) -> f64) -> (f64, f64) {
    let numbers = uniform(3 * points, 1);
    let mut sum = || numbers.as_chunks().0.iter().map(|point| call(black_box(point))).sum::<f64>();
    (median(201, &mut sum) / points as f64, sum())
}

fn report_if_equal(section: &str, name: &str, ours: (f64, f64), peers: &[(&str, (f64, f64))]) {
    assert!(peers.iter().all(|(_, (_, sum))| (sum / ours.1 - 1.0).abs() < 1e-9), "{name}: {ours:?}, {peers:?}");
    report(section, name, ours.0, &Vec::from_iter(peers.iter().map(|&(peer, (time, _))| (peer, time))));
}

/// fasteval's `log` is to base 10, and it has no `exp` or `sqrt`, so it is given only the formulas without those.
fn suits_fasteval(text: &str) -> bool {
    !["exp", "sqrt", "log"].iter().any(|name| text.contains(name))
}

pub fn run() {
    for (name, text, inputs) in formulas() {
        let function = Function::parse_with(text, &ParseOptions::default().with_inputs(NAMES)).unwrap();
        let point = Cpu.create_program(function).unwrap().point::<(f64, f64, f64), f64>().unwrap();
        let ours = time(1000, |&[x, y, z]| point.call((x, y, z)));

        let flat = exmex::parse::<f64>(text).unwrap();
        let mut peers = vec![("exmex", time(1000, |point| flat.eval(&point[..inputs]).unwrap()))];
        if suits_fasteval(text) {
            let (mut slab, mut variables) = (fasteval::Slab::new(), [0.0; 3]);
            let variables = variables.as_mut_ptr();
            for (at, name) in NAMES.into_iter().enumerate() {
                // SAFETY: the variables outlive the slab. This is fasteval's fastest way to bind them.
                unsafe { slab.ps.add_unsafe_var(name.into(), &*variables.add(at)) };
            }
            let parsed = fasteval::Parser::new().parse(text, &mut slab.ps).unwrap();
            let compiled = parsed.from(&slab.ps).compile(&slab.ps, &mut slab.cs);
            let call = |&point: &[f64; 3]| {
                // SAFETY: there are three variables.
                unsafe { variables.cast::<[f64; 3]>().write_volatile(point) };
                compiled.eval(&slab, &mut fasteval::EmptyNamespace).unwrap()
            };
            peers.push(("fasteval", time(1000, call)));
        }
        report_if_equal("point", name, ours, &peers);
    }
}

pub fn run_once() {
    let mut context = meval::Context::new();
    context.func("log10", f64::log10);
    for (name, text, inputs) in formulas() {
        let options = ParseOptions::default().with_inputs(NAMES);
        let ours = time(20, |&[x, y, z]| Cpu.eval(&Function::parse_with(text, &options).unwrap(), (x, y, z)).unwrap());
        let exmex = time(20, |point| exmex::parse::<f64>(text).unwrap().eval(&point[..inputs]).unwrap());
        let meval = time(20, |&[x, y, z]| {
            meval::eval_str_with_context(text, ([("x", x), ("y", y), ("z", z)], &context)).unwrap()
        });
        report_if_equal("once", name, ours, &[("exmex", exmex), ("meval", meval)]);
    }
}
