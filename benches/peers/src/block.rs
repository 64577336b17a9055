//! Blocks of audio, beside the loops that one would write in Rust.

use std::hint::black_box;

use pointfuse::{Cpu, Function, prelude::*};

use crate::{median, report, uniform};

const SAMPLES: usize = 256;

fn compare(name: &str, text: &str, mut by_hand: impl FnMut(f32, f32) -> f32) {
    let input: Vec<f32> = uniform(SAMPLES, 1).into_iter().map(|x| x as f32 - 0.5).collect();
    let (mut ours, mut theirs) = (vec![0.0; SAMPLES], vec![0.0; SAMPLES]);
    let program = Cpu.create_program(text.parse::<Function>().unwrap()).unwrap();
    let mut block = program.block::<f32>(&["x"], &["k"]).unwrap();
    let time = median(2001, || block.process(&[&input], &[0.25], &mut [&mut ours]).unwrap());
    let rust = median(2001, || {
        let k = black_box(0.25);
        black_box(&mut theirs).iter_mut().zip(black_box(&input)).for_each(|(y, &x)| *y = by_hand(x, k))
    });
    assert!(ours.iter().zip(&theirs).all(|(a, b)| (a - b).abs() < 1e-4), "{name}");
    report("block", name, time / SAMPLES as f64, &[("Rust", rust / SAMPLES as f64)]);
}

pub fn run() {
    compare("saturation", "tanh(x / k)", |x, k| (x / k).tanh());
    let (mut a, mut b) = (0.0, 0.0);
    compare("biquad", "a = 0; b = 0; scan { y = k*x + a; a = 0.2*x - 0.5*y + b; b = 0.1*x - k*y }; y", |x, k| {
        let y = k * x + a;
        (a, b) = (0.2 * x - 0.5 * y + b, 0.1 * x - k * y);
        y
    });
    let mut y = 0.0;
    compare("saturation, then a low-pass", "y = 0; scan { y += k * (tanh(x / k) - y) }; y", |x, k| {
        y += k * ((x / k).tanh() - y);
        y
    });
}
