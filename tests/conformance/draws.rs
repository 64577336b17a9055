//! Random draws: their distributions, and what they are keyed on.

use pointfuse::{Array, Call};

use crate::column::{Column, assert_holds};
use crate::plain::{self, SEED};
use crate::subject::{Subject, parse};

/// Draws that must all be independent: of two calls, two uses of a function, and the steps of nested loops.
const DRAWS: &str = "fn draw() = uniform()
    a = 0; b = 0; c = 0
    for i in 0..2 { for j in 0..2 { a, b, c = b, c, uniform() } }
    d = 0; f = 0
    for k in 0..2 { d, f = f, draw() }
    g = 0
    for k in 2^32..2^32 + 1 { g = draw() }
    (uniform(), uniform(), draw(), draw(), a, b, c, d, f, g, ndtr(normal()), ndtr(normal()))";

fn floats(array: &Array) -> &[f64] {
    array.as_slice().unwrap()
}

/// Checks that points fall evenly into `cells`, by the chi-squared test at five standard deviations.
#[track_caller]
fn assert_even(points: impl Iterator<Item = usize>, cells: usize, what: &str) {
    let mut counts = vec![0.0; cells];
    points.for_each(|cell| counts[cell] += 1.0);
    let (expected, freedom) = (counts.iter().sum::<f64>() / cells as f64, cells as f64 - 1.0);
    let statistic: f64 = counts.iter().map(|count| (count - expected).powi(2) / expected).sum();
    assert!((statistic - freedom).abs() < 5.0 * (2.0 * freedom).sqrt(), "{what}: {statistic} for {cells} cells");
}

pub fn distributions(subject: &Subject) {
    let program = subject.program(DRAWS);
    let run = |seed| program.run(&Call::new().shape(&[100_003]).seed(seed)).unwrap();
    let mut streams = run(1);
    streams.extend([run(2).remove(0), run(1 + (1 << 32)).remove(0)]);
    let cell = |(a, b): (&f64, &f64)| (a * 16.0) as usize * 16 + (b * 16.0) as usize;
    for (first, a) in streams.iter().map(floats).enumerate() {
        assert!(a.iter().all(|value| (0.0..1.0).contains(value)));
        assert_even(a.iter().map(|value| (value * 1000.0) as usize), 1000, &format!("draw {first}"));
        assert_even(a.iter().map(|value| (value * 2f64.powi(44)) as usize % 256), 256, &format!("low bits of {first}"));
        assert_even(a.iter().zip(&a[1..]).step_by(2).map(cell), 256, &format!("neighbours in draw {first}"));
        for (second, b) in streams[..first].iter().map(floats).enumerate() {
            assert_even(a.iter().zip(b).map(cell), 256, &format!("draws {first} and {second}"));
        }
    }
    let count = 1_000_000;
    let moments =
        subject.run("z = normal(); (mean(z), mean(z^2) - 1, mean(z^4) - 3)", Call::new().shape(&[count]).seed(3));
    for (moment, variance) in moments.iter().zip([1.0, 2.0, 96.0]) {
        assert!(floats(moment)[0].abs() < 5.0 * (variance / count as f64).sqrt());
    }
}

pub fn keys(subject: &Subject) {
    let (program, seeded) = (subject.program(DRAWS), Call::new().seed(SEED));
    let whole = program.run(&seeded.clone().shape(&[6, 17])).unwrap();
    let part = program.run(&seeded.clone().shape(&[2, 5]).shard(&[3, 9], &[6, 17])).unwrap();
    for ((whole, part), expected) in
        whole.iter().zip(&part).zip(plain::evaluate(&parse(DRAWS), &[], 6 * 17, false).unwrap())
    {
        expected.check(whole, |_| "a draw".into());
        assert_holds(part, &[2, 5], &[&floats(whole)[3 * 17 + 9..][..5], &floats(whole)[4 * 17 + 9..][..5]].concat());
    }
    // Positions past 2^32 have their own draws, wherever a shard begins.
    let far =
        |origin, length| program.run(&seeded.clone().shape(&[length]).shard(&[origin], &[1 << 40])).unwrap().remove(0);
    assert_holds(&far(1 << 32, 17), &[17], &floats(&far((1 << 32) - 3, 20))[3..]);
    assert_ne!(floats(&far(1 << 32, 17)), &floats(&whole[0])[..17]);

    let unseeded = || program.run(&Call::new().shape(&[17])).unwrap().remove(0);
    assert_ne!(floats(&unseeded()), floats(&unseeded()));
    // One draw is the same in every pass, and a reduction of draws has the run's shape.
    let passes = subject.run("u = uniform(); (amax(u - amax(u)), sum(u * 0 + 1))", Call::new().shape(&[6, 17]));
    assert_holds(&passes[0], &[], &[0.0]);
    assert_holds(&passes[1], &[], &[102.0]);
}

/// The draws that are written over uniform ones. Python's tests compare their distributions with SciPy's.
pub fn with_parameters(subject: &Subject) {
    let text = "input p; (exponential(), standard_gamma(p), poisson(p), integers(-3, i64(p) + 1))";
    let parameters = Column::parse("f64 0 1e-3 0.5 1 2.5 9.9 10 64 1e6 1e15");
    let parameters = [parameters.pick(0..131)];
    let drawn = subject.program(text).run(&Call::new().arg(parameters[0].arg()).seed(SEED)).unwrap();
    for (actual, expected) in drawn.iter().zip(plain::evaluate(&parse(text), &parameters, 131, false).unwrap()) {
        expected.check(actual, |at| format!("a draw for {:?}", parameters[0].value(at)));
    }
    let failure = subject.program("poisson(p)").run(&(&[1.0, -1.0],).into()).unwrap_err();
    assert!(failure.to_string().contains("the mean of `poisson`"), "{failure}");
}
