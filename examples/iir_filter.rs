//! A second-order low-pass filter on sound whose channels are interleaved. The channels run side by side.

use std::f64::consts::{FRAC_1_SQRT_2, TAU};

use pointfuse::prelude::*;
use pointfuse::{Call, Cpu, Function, Result, View};

/// The transposed direct form, whose two variables hold what earlier samples add to the next two outputs.
const BIQUAD: &str = "
input x, b, a
next = 0; later = 0
scan(axis=0) {
    y = b[0]*x + next
    next = b[1]*x - a[0]*y + later
    later = b[2]*x - a[1]*y
}
y
";

const RATE: f64 = 48_000.0;
const CUTOFF: f64 = 1000.0;

fn main() -> Result<()> {
    // Butterworth's coefficients.
    let (sin, cos) = (TAU * CUTOFF / RATE).sin_cos();
    let scale = 1.0 + sin * FRAC_1_SQRT_2;
    let b = [0.5, 1.0, 0.5].map(|share| share * (1.0 - cos) / scale);
    let a = [-2.0 * cos / scale, (2.0 - scale) / scale];

    // Each channel has a tone, and the filter's gain for it is known.
    let tones = [100.0, CUTOFF, 8000.0];
    let sound: Vec<f64> =
        (0..48_000).flat_map(|at| tones.map(|tone| (TAU * tone * f64::from(at) / RATE).sin())).collect();
    let call = Call::new().arg(View::new(&sound, &[48_000, 3])?).arg(&b).arg(&a);
    let filtered = Cpu.create_program(&BIQUAD.parse::<Function>()?)?.run(&call)?;
    let second_half = &filtered[0].as_slice::<f64>()?[3 * 24_000..];

    for (channel, tone) in tones.into_iter().enumerate() {
        let gain = (second_half[channel..].iter().step_by(3).map(|y| y * y).sum::<f64>() / 12_000.0).sqrt();
        let [tone_warped, cutoff_warped] = [tone, CUTOFF].map(|hertz| (TAU * hertz / RATE / 2.0).tan());
        assert!((gain * (1.0 + (tone_warped / cutoff_warped).powi(4)).sqrt() - 1.0).abs() < 1e-9);
        println!("{tone:5} Hz: {:6.2} dB", 20.0 * gain.log10());
    }
    Ok(())
}
