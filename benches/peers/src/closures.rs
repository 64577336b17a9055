//! Closures beside the same loop written with rayon and the standard library's maths.

use pointfuse::math::{cos, exp, log, pow, sin, tanh};
use pointfuse::{Cpu, prelude::*};
use rayon::prelude::*;

use crate::{median, report, uniform};

fn compare(name: &str, ours: impl Fn(f64, f64) -> f64 + Send + Sync, theirs: impl Fn(f64, f64) -> f64 + Sync) {
    let program = Cpu.create_program(ours).unwrap();
    for count in [1000, 1 << 22] {
        let (a, b, mut out, mut expected) = (uniform(count, 1), uniform(count, 2), vec![0.0; count], vec![0.0; count]);
        let repeats = if count > 1000 { 7 } else { 2001 };
        let by_hand = median(repeats, || {
            expected.par_iter_mut().zip(&a).zip(&b).with_min_len(4096).for_each(|((out, &a), &b)| *out = theirs(a, b));
        });
        let ours = median(repeats, || program.map_into((&a, &b), &mut out).unwrap());
        assert!(out.iter().zip(&expected).all(|(a, b)| (a - b).abs() <= 1e-12 * (1.0 + b.abs())));
        report(
            "closures",
            &format!("{name}, {count} elements"),
            ours / count as f64,
            &[("rayon", by_hand / count as f64)],
        );
    }
}

pub fn run() {
    compare("add", |a, b| a + b, |a, b| a + b);
    compare(
        "trig",
        |a, b| sin(a).powi(2) + cos(b).powi(2) * exp(-a * b),
        |a, b| a.sin().powi(2) + b.cos().powi(2) * (-a * b).exp(),
    );
    compare(
        "large",
        |a, b| {
            pow(a, b) + log(a) * tanh(b) + exp(-a) * sin(b) - cos(a + b) * log(b)
                + exp(tanh(a)) * sin(a * b)
                + log(1.0 + exp(b))
        },
        |a, b| {
            a.powf(b) + a.ln() * b.tanh() + (-a).exp() * b.sin() - (a + b).cos() * b.ln()
                + a.tanh().exp() * (a * b).sin()
                + (1.0 + b.exp()).ln()
        },
    );
}
