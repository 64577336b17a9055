//! Blurs a colour picture with any small kernel of weights, and checks it against plain loops.

use pointfuse::prelude::*;
use pointfuse::{Cpu, Function, Result, View};

const BLUR: &str = r#"
input picture, weights
radius = weights.shape[0] // 2
total = 0
for i in 0..weights.shape[0] { for j in 0..weights.shape[1] {
    total += weights[i, j] * shift(picture, (radius - i, radius - j), axis=(0, 1), edge="edge")
} }
u8(round(total / sum(weights)))
"#;

fn main() -> Result<()> {
    let [height, width] = [240, 320];
    let picture: Vec<u8> = (0..height * width * 3).map(|at| (at * at / 7 % 256) as u8).collect();
    let binomial = [1.0_f32, 4.0, 6.0, 4.0, 1.0];
    let weights: Vec<f32> = (0..25).map(|at| binomial[at / 5] * binomial[at % 5]).collect();
    let blur = Cpu.create_program(&BLUR.parse::<Function>()?)?;
    let blurred: Vec<u8> = blur.map((View::new(&picture, &[height, width, 3])?, View::new(&weights, &[5, 5])?))?;

    for (at, &value) in blurred.iter().enumerate() {
        let near = |own: usize, offset: usize, length: usize| (own + offset).clamp(2, length + 1) - 2;
        let term = |tap: usize| {
            let (row, column) = (near(at / 3 / width, tap / 5, height), near(at / 3 % width, tap % 5, width));
            weights[tap] * f32::from(picture[(row * width + column) * 3 + at % 3])
        };
        assert_eq!(f32::from(value), ((0..25).map(term).sum::<f32>() / 256.0).round_ties_even());
    }
    println!("blurred {height} by {width} pixels");
    Ok(())
}
