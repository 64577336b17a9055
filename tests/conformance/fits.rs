//! Least-squares fits: right by the parameters that made the data, and with the interpreter's bits.

use pointfuse::fit::{Fits, Outcome, Problem};
use pointfuse::prelude::*;
use pointfuse::{Call, Range, Tier, View};

use crate::subject::{Subject, parse};

const DECAY: &str = "a*exp(-k*t) + c";

/// Rows of noisy decays whose rates are `rate_of` their numbers. The second row is all NaN, and the third is flat.
fn decays(rows: usize, length: usize) -> Vec<f64> {
    let sample = |at: usize| {
        let (row, t) = (at / length, (at % length) as f64 * 4.0 / (length - 1) as f64);
        let noise = ((at * at * 7919 + at * 31) % 1009) as f64 / 1009.0 - 0.5;
        match row {
            1 => f64::NAN,
            2 => 1.0,
            _ if at % 11 == 5 => f64::NAN,
            _ => 2.0 * (-rate_of(row) * t).exp() + 0.25 + 1e-6 * noise,
        }
    };
    (0..rows * length).map(sample).collect()
}

/// One rate in a thousand is so slow that its fit takes more than a hundred iterations.
fn rate_of(row: usize) -> f64 {
    if row % 1000 == 3 { 0.005 } else { 0.6 + (row % 50) as f64 / 40.0 }
}

fn bits(fits: &Fits) -> Vec<Option<u64>> {
    let columns = ["a", "k", "c"].map(|name| [fits.values(name), fits.errors(name), fits.covariances("k", name)]);
    let numbers = columns.into_iter().flatten().flat_map(Result::unwrap).chain(fits.rss());
    let counts = fits.iterations().map(|count| Some(count.into()));
    numbers.map(|number| (!number.is_nan()).then(|| number.to_bits())).chain(counts).collect()
}

/// Fits such rows with the rate kept below 1.5.
fn check(subject: &Subject, model: &str, [rows, length]: [usize; 2]) -> Fits {
    let (y, levels) = (decays(rows, length), Vec::from_iter((0..rows).map(|row| (row % 3) as f32)));
    let problem = Problem::new(View::new(&y, &[rows, length]).unwrap()).sigma(Range::linspace(1.0, 2.0, length));
    let problem = problem.start("a", 1).start("k", 0.5).start("c", &levels).bounds("k", 0.0, 1.5);
    let call = Call::new().bind("t", Range::linspace(0.0, 4.0, length));
    let fits = subject.program(model).fit(&problem, &call).unwrap();
    let interpreted = Tier::Interpreter.create_program(&parse(model)).unwrap().fit(&problem, &call).unwrap();
    assert!(bits(&fits) == bits(&interpreted), "{model} of {rows} rows differs from the interpreter");

    for (row, outcome) in fits.outcomes().enumerate() {
        let (rate, expected) = (fits.values("k").unwrap()[row], rate_of(row).min(1.5));
        match row {
            1 => assert!(outcome == Outcome::TooFewObservations && rate.is_nan()),
            2 => assert!(outcome == Outcome::Singular && rate.is_nan()),
            _ => assert!(outcome == Outcome::Converged && (rate - expected).abs() < 1e-4, "{row}: {outcome}, {rate}"),
        }
    }
    fits
}

pub fn a_fit_in_each_lane(subject: &Subject) {
    check(subject, DECAY, [45, 70]);
}

pub fn fits_in_heats(subject: &Subject) {
    let fits = check(subject, DECAY, [4100, 6]);
    assert!(fits.iterations().nth(3003).unwrap() > 32);
}

pub fn fits_in_passes(subject: &Subject) {
    check(subject, DECAY, [3, 1500]);
    if !subject.compiles_slowly {
        check(subject, "a*exp(-k*(t - t[0])) + c", [70, 20]);
    }
}
