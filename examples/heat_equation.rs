//! Lets heat spread over a plate whose opposite edges are joined, and checks how quickly a wave of it fades.

use std::f64::consts::TAU;

use pointfuse::prelude::*;
use pointfuse::{Cpu, Function, Result, View};

const HEAT: &str = "
input u, rate, steps
for step in 0..steps {
    u += rate * (roll(u, 1, 0) + roll(u, -1, 0) + roll(u, 1, 1) + roll(u, -1, 1) - 4*u)
}
u
";

fn main() -> Result<()> {
    let (side, rate, steps) = (128, 0.2, 200);
    let angle = TAU / side as f64;
    let wave = |cell: usize| (angle * (cell / side) as f64).sin() * (angle * (cell % side) as f64).cos();
    let start: Vec<f64> = (0..side * side).map(wave).collect();
    let heat = Cpu.create_program(&HEAT.parse::<Function>()?)?;
    let end: Vec<f64> = heat.map((View::new(&start, &[side, side])?, rate, steps))?;

    // Each step scales such a wave by one factor.
    let fading = (1.0 - 4.0 * rate * (1.0 - angle.cos())).powi(steps);
    assert!(start.iter().zip(&end).all(|(start, end)| (end - fading * start).abs() < 1e-12));
    println!("after {steps} steps the wave has {:.1}% of its height", 100.0 * fading);
    Ok(())
}
