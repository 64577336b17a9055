//! Fits of any formula to any numbers. The first line is the model, and the rest are the bytes of the data.

#![no_main]

use pointfuse::fit::{Fits, Problem};
use pointfuse::prelude::*;
use pointfuse::{Call, Error, Function, Result, Tier, View};
use pointfuse_fuzz::choice;

const ODD: [f64; 8] = [f64::NAN, f64::INFINITY, -0.0, 1e-310, 1e-150, 1e150, f64::MAX, 1.7e9];

fn number(byte: u8) -> f64 {
    ODD.get(usize::from(byte)).copied().unwrap_or((f64::from(byte) - 100.0) / 16.0)
}

/// Every input but the last is a parameter. Where it has bounds, its start is within them or on one.
fn fit(model: &Function, tier: Tier, data: &[u8], starts: &[f64]) -> Result<Fits> {
    let (variable, parameters) = model.inputs().split_last().expect("it has inputs");
    let (y, fits) = (Vec::from_iter(data.iter().copied().map(number)), 1 + choice(data, 0, 3));
    let (length, axis) = (y.len() / fits, choice(data, 1, 2));
    let shape = if axis == 0 { [length, fits] } else { [fits, length] };
    let x = Vec::from_iter((0..length).map(|at| at as f32 / 4.0));
    let mut problem = Problem::new(View::new(&y[..fits * length], &shape)?).axis(axis as isize).max_iterations(60);
    for (name, &start) in parameters.iter().zip(starts) {
        problem = problem.start(name, start);
        if let Some([lower, upper]) = bounds(data, name, start) {
            problem = problem.bounds(name, lower, upper);
        }
    }
    if choice(data, 2, 2) == 1 {
        problem = problem.sigma(&y[y.len() - length..]);
    }
    // A cap keeps the model's own loops short. It also has the fits run in passes.
    let call = Call::new().bind(variable, &x);
    let is_capped = model.most_repeats() > 50 || choice(data, 3, 4) == 0;
    tier.create_program(model)?.fit(&problem, &if is_capped { call.step_cap(50) } else { call })
}

fn bounds(data: &[u8], name: &str, start: f64) -> Option<[f64; 2]> {
    [[start, f64::INFINITY], [start - 1.0, start], [start - 0.5, start + 2.0]]
        .get(choice(data, name.len() + 10, 6))
        .copied()
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some(end) = input.iter().position(|&byte| byte == b'\n') else { return };
    let model = str::from_utf8(&input[..end]).ok().and_then(pointfuse_fuzz::parse);
    // A model that makes arrays of its own could make huge ones.
    let Some(model) = model.filter(|model| model.inputs().len() > 1 && model.size() < 200 && !model.has_moves()) else {
        return;
    };
    let Some((starts, data)) = input[end + 1..].split_at_checked(model.inputs().len() - 1) else { return };
    let starts = Vec::from_iter(starts.iter().copied().map(number));
    let (plain, compiled) =
        match [Tier::Interpreter, Tier::best().unwrap()].map(|tier| fit(&model, tier, data, &starts)) {
            [Ok(plain), Ok(compiled)] => (plain, compiled),
            [Err(error), _] | [_, Err(error)] => return assert!(!matches!(error, Error::Device { .. }), "{error}"),
        };
    assert!(plain.outcomes().eq(compiled.outcomes()) && plain.iterations().eq(compiled.iterations()));
    for (name, &start) in plain.names().iter().zip(&starts) {
        let [lower, upper] = bounds(data, name, start).unwrap_or([f64::MIN, f64::MAX]);
        let values = plain.values(name).unwrap().iter().zip(compiled.values(name).unwrap());
        for (((&value, &other), &error), converged) in values.zip(plain.errors(name).unwrap()).zip(plain.converged()) {
            match converged {
                true => assert!(value.to_bits() == other.to_bits() && (lower..=upper).contains(&value) && error >= 0.0),
                false => assert!(value.is_nan() && error.is_nan()),
            }
        }
    }
});
