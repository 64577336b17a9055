//! From text that no cache has seen to a result.

use pointfuse::{Call, Cpu, Function, Tier, prelude::*};

use crate::{median, report, uniform};

/// A formula in `x` and `y` of about so many operations, one in five a maths function.
fn formula(operations: usize, seed: usize) -> String {
    let term = |i: usize| format!("{}(x*0.{i}1{seed}1 + y)*x", ["sin", "exp", "log", "cos", "tanh"][i % 5]);
    (0..operations / 5).map(term).collect::<Vec<_>>().join(" + ")
}

pub fn run() {
    let (xs, ys, mut out) = (uniform(200, 1), uniform(200, 2), vec![0.0; 200]);
    let mut seeds = 0..;
    let mut time = |operations: usize, repeats: usize, tier: Option<Tier>, rows: usize| {
        let mut texts =
            seeds.by_ref().take(repeats).map(|seed| formula(operations, seed)).collect::<Vec<_>>().into_iter();
        median(repeats, || {
            let function: Function = texts.next().unwrap().parse().unwrap();
            let program =
                tier.map_or_else(|| Ok(Cpu.create_program(&function)?), |tier| tier.create_program(&function));
            program.unwrap().map_into(Call::from((&xs[..rows], &ys[..rows])), &mut out[..rows]).unwrap();
        })
    };
    for (operations, repeats) in [(50, 501), (1000, 31), (100_000, 1), (1_000_000, 1)] {
        report(
            "compile",
            &format!("text to machine code, {operations} operations"),
            time(operations, repeats, Tier::best().ok(), 2),
            &[],
        );
    }
    report("compile", "text to result, 30 operations, 200 rows", time(30, 2001, None, 200), &[]);
}
