//! Solves many tridiagonal systems at once by Thomas's algorithm: one scan eliminates, and one goes back.

use pointfuse::prelude::*;
use pointfuse::{Call, Cpu, Function, Result, View};

/// Row `i` of a system says `below*x[i - 1] + diagonal*x[i] + above*x[i + 1] = right`.
const THOMAS: &str = "
input below, diagonal, above, right
factor = 0; rest = 0
scan {
    pivot = diagonal - below*factor
    factor, rest = above / pivot, (right - below*rest) / pivot
}
x = 0
scan(reverse=true) { x = rest - factor*x }
x
";

const SYSTEMS: usize = 500;
const UNKNOWNS: usize = 64;

fn main() -> Result<()> {
    let wave = |pace: f64, mean: f64| Vec::from_iter((0..SYSTEMS * UNKNOWNS).map(|at| mean + (pace * at as f64).sin()));
    let [below, diagonal, above, right] = [wave(0.3, 0.0), wave(0.7, 4.0), wave(1.1, 0.0), wave(1.9, 0.0)];
    let mut call = Call::new();
    for coefficients in [&below, &diagonal, &above, &right] {
        call = call.arg(View::new(coefficients, &[SYSTEMS, UNKNOWNS])?);
    }
    let solutions = Cpu.create_program(&THOMAS.parse::<Function>()?)?.run(&call)?;
    let x = solutions[0].as_slice::<f64>()?;

    let residual = |at: usize| {
        let before = if at.is_multiple_of(UNKNOWNS) { 0.0 } else { below[at] * x[at - 1] };
        let after = if at % UNKNOWNS < UNKNOWNS - 1 { above[at] * x[at + 1] } else { 0.0 };
        (before + diagonal[at] * x[at] + after - right[at]).abs()
    };
    let largest = (0..x.len()).map(residual).fold(0.0, f64::max);
    assert!(largest < 1e-14 && x.iter().all(|x| x.is_finite()));
    println!("{SYSTEMS} systems of {UNKNOWNS} unknowns, with no residual above {largest:.1e}");
    Ok(())
}
