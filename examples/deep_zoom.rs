//! Zooms into the Mandelbrot set far beyond the precision of `f64`, by perturbation.
//!
//! One *reference* orbit is computed in long integers. Each pixel then follows only its small distance from that
//! orbit, in plain floats. A pixel that comes nearer to 0 than to the reference starts again from the reference's start.

use pointfuse::prelude::*;
use pointfuse::{Call, Complex64, Cpu, Function, Range, Result};

const PERTURBED: &str = "
c = complex(x, y); away = 0*c; at = 0
for n in 0..limit while abs2(orbit[at] + away) <= 4 {
    away = (2*orbit[at] + away) * away + c
    z = orbit[at + 1] + away
    starts_again = abs2(z) < abs2(away) or at + 2 == orbit.size
    away = where(starts_again, z, away)
    at = where(starts_again, 0, at + 1)
}
n
";

/// Long numbers are whole multiples of two to the minus this.
const FRACTION_BITS: i32 = 120;
const SIDE: usize = 256;
const LIMIT: usize = 1000;

fn long(number: f64) -> i128 {
    (number * 2_f64.powi(FRACTION_BITS)) as i128
}

fn times(a: i128, b: i128) -> i128 {
    let half = FRACTION_BITS / 2;
    let [(a_high, a_low), (b_high, b_low)] = [a, b].map(|number| (number >> half, number & ((1 << half) - 1)));
    a_high * b_high + ((a_high * b_low + a_low * b_high + ((a_low * b_low) >> half)) >> half)
}

/// The orbit of 0 for the point that is `offset` from `i`, up to its first value that has escaped.
fn orbit(offset: Complex64) -> Vec<Complex64> {
    let (c_re, c_im, mut re, mut im) = (long(offset.re), long(1.0) + long(offset.im), 0, 0);
    let mut orbit = vec![Complex64::ZERO];
    while orbit.len() <= LIMIT && orbit[orbit.len() - 1].norm_sqr() <= 4.0 {
        (re, im) = (times(re, re) - times(im, im) + c_re, 2 * times(re, im) + c_im);
        orbit.push(Complex64::new(re as f64, im as f64) / 2_f64.powi(FRACTION_BITS));
    }
    orbit
}

fn main() -> Result<()> {
    let (radius, reference) = (1e-24, orbit(Complex64::ZERO));
    let across = Range::linspace(-radius, radius, SIDE);
    let call = Call::new().bind("orbit", &reference).bind("x", across).bind("y", across.along(1));
    let counts: Vec<i64> =
        Cpu.create_program(&PERTURBED.parse::<Function>()?)?.map(call.bind("limit", LIMIT as i64))?;

    let place = |index: usize| radius * (2.0 * index as f64 / (SIDE - 1) as f64 - 1.0);
    for pixel in (0..SIDE * SIDE).step_by(97) {
        assert_eq!(counts[pixel] as usize, orbit(Complex64::new(place(pixel % SIDE), place(pixel / SIDE))).len() - 1);
    }
    let (least, most) = (counts.iter().min().unwrap_or(&0), counts.iter().max().unwrap_or(&0));
    println!("{SIDE} by {SIDE} pixels within {radius:e} of i escape after {least} to {most} steps");
    Ok(())
}
