//! Reductions, against a balanced tree in Rust.

use pointfuse::{Call, Complex64, Error, View};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use crate::LENGTHS;
use crate::column::{Column, assert_holds};
use crate::subject::Subject;

/// Combines neighbours, passing an odd one out up, until one value is left.
fn tree<T: Copy>(values: impl IntoIterator<Item = T>, combine: fn(T, T) -> T) -> T {
    let mut level: Vec<T> = values.into_iter().collect();
    while level.len() > 1 {
        level = level.chunks(2).map(|pair| pair.iter().copied().reduce(combine).unwrap()).collect();
    }
    level[0]
}

fn sum(values: impl IntoIterator<Item = f64>) -> f64 {
    tree(values, |a, b| a + b)
}

/// Numbers of many magnitudes, whose sum depends on the order.
fn scattered(length: usize) -> Vec<f64> {
    let mut rng = SmallRng::seed_from_u64(length as u64);
    (0..length).map(|_| rng.random_range(-1.0..1.0) * f64::powi(2.0, rng.random_range(-8..8))).collect()
}

pub fn fixed_order(subject: &Subject) {
    let program = subject.program("(sum(x), sum(f32(x)), prod(1 + x / 4096), mean(x), amin(x), amax(x))");
    for length in [2, 3, 63, 64, 65, 1000, 4097, 65_536, 1_000_001].into_iter().chain(LENGTHS) {
        let x = scattered(length);
        let reversed: Vec<f64> = x.iter().rev().copied().collect();
        for view in [View::from(&x[..]), View::strided(&reversed, length - 1, &[length], &[-1]).unwrap()] {
            let outputs = program.run(&view.into()).unwrap();
            assert_holds(&outputs[0], &[], &[sum(x.clone())]);
            assert_holds(&outputs[1], &[], &[tree(x.iter().map(|&x| x as f32), |a, b| a + b)]);
            assert_holds(&outputs[2], &[], &[tree(x.iter().map(|x| 1.0 + x / 4096.0), |a, b| a * b)]);
            assert_holds(&outputs[3], &[], &[sum(x.clone()) / length as f64]);
            assert_holds(&outputs[4], &[], &[tree(x.clone(), f64::min)]);
            assert_holds(&outputs[5], &[], &[tree(x.clone(), f64::max)]);
        }
    }
}

pub fn each_axis(subject: &Subject) {
    let program =
        subject.program("(sum(x, axis=0), sum(x, axis=1, keepdims=true), sum(x, axis=-1), sum(x, keepdims=true))");
    for shape in [[1, 1, 1], [3, 17, 5], [70, 1, 33], [2, 100_003, 1], [5, 3, 4099]] {
        let [a, b, c] = shape;
        let x = scattered(a * b * c);
        let outputs = program.run(&View::new(&x, &shape).unwrap().into()).unwrap();
        let along = |length: usize, inner: usize| -> Vec<f64> {
            let line = |at: usize| sum((0..length).map(|step| x[(at / inner * length + step) * inner + at % inner]));
            (0..x.len() / length).map(line).collect()
        };
        assert_holds(&outputs[0], &[b, c], &along(a, b * c));
        assert_holds(&outputs[1], &[a, 1, c], &along(b, c));
        assert_holds(&outputs[2], &[a, b], &along(c, 1));
        assert_holds(&outputs[3], &[1, 1, 1], &[sum(x.clone())]);
    }
    assert!(matches!(program.run(&(&[1.0, 2.0]).into()), Err(Error::Shape(_))));
}

pub fn every_type(subject: &Subject) {
    let program = subject.program(
        "input a, b, z
        (sum(a), mean(a), amin(a), sum(a > 9), any(a == 255), all(a), amax(a < 0), sum(b), prod(b), amax(b), mean(z), prod(z))",
    );
    for length in LENGTHS {
        let a: Vec<u8> = (0..length).map(|at| (at * 7 + 3) as u8).collect();
        let b: Vec<u64> = (0..length as u64).map(|at| at.wrapping_mul(0x9e37_79b9_7f4a_7c15) | 1).collect();
        let z: Vec<Complex64> = scattered(length).iter().map(|&x| Complex64::new(1.0, x / 4096.0)).collect();
        let total: i64 = a.iter().map(|&a| i64::from(a)).sum();
        let expected = [
            Column::of(&[total]),
            Column::of(&[total as f64 / length as f64]),
            Column::of(&[tree(a.clone(), u8::min)]),
            Column::of(&[a.iter().filter(|&&a| a > 9).count() as i64]),
            Column::of(&[a.contains(&255)]),
            Column::of(&[!a.contains(&0)]),
            Column::of(&[false]),
            Column::of(&[tree(b.clone(), u64::wrapping_add)]),
            Column::of(&[tree(b.clone(), u64::wrapping_mul)]),
            Column::of(&[tree(b.clone(), u64::max)]),
            Column::of(&[tree(z.clone(), |a, b| a + b) / length as f64]),
            Column::of(&[tree(z.clone(), |a, b| a * b)]),
        ];
        for (output, (actual, expected)) in program.run(&(&a, &b, &z).into()).unwrap().iter().zip(expected).enumerate()
        {
            expected.check(actual, |_| format!("output {output} of {length} elements"));
        }
    }
}

pub fn empty_and_nan(subject: &Subject) {
    let nothing = |shape| Call::from(View::new::<f64>(&[], shape).unwrap());
    let totals = subject.program("(sum(x, axis=1), prod(x, axis=1), mean(x, axis=1), any(x, axis=1), all(x, axis=1))");
    assert!(totals.run(&nothing(&[0, 3])).unwrap().iter().all(|output| output.shape() == [0]));
    let identities = ["f64 0", "f64 1", "f64 nan", "bool 0", "bool 1"].map(Column::parse);
    for (actual, expected) in totals.run(&nothing(&[2, 0])).unwrap().iter().zip(identities) {
        assert_eq!(actual.shape(), [2]);
        expected.check(actual, |_| "a reduction of nothing".into());
    }
    let extremes = subject.program("(amin(x), amax(x), sum(x))");
    assert!(matches!(extremes.run(&nothing(&[0])), Err(Error::Shape(_))));
    for length in LENGTHS {
        for at in [0, length / 2, length - 1] {
            let mut x = vec![-0.0; length];
            extremes.run(&(&x).into()).unwrap().iter().for_each(|output| assert_holds(output, &[], &[-0.0]));
            x[at] = 0.0;
            assert_holds(&extremes.run(&(&x).into()).unwrap()[1], &[], &[0.0]);
            x[at] = f64::NAN;
            extremes.run(&(&x).into()).unwrap().iter().for_each(|output| assert_holds(output, &[], &[f64::NAN]));
        }
    }
}

pub fn inside_formulas(subject: &Subject) {
    let program = subject.program("d = x - mean(x, axis=1, keepdims=true); (d / sqrt(sum(d^2) + 1), sum(y), y + 1)");
    for length in LENGTHS {
        let (x, y) = (scattered(2 * length), [1.0, 2.0]);
        let outputs =
            program.run(&(View::new(&x, &[2, length]).unwrap(), View::new(&y, &[2, 1]).unwrap()).into()).unwrap();
        let means: Vec<f64> = x.chunks(length).map(|row| sum(row.to_vec()) / length as f64).collect();
        let d: Vec<f64> = x.iter().enumerate().map(|(at, x)| x - means[at / length]).collect();
        let norm = (sum(d.iter().map(|d| d * d)) + 1.0).sqrt();
        assert_holds(&outputs[0], &[2, length], &d.iter().map(|d| d / norm).collect::<Vec<_>>());
        // A reduction runs over its operand's own shape, and an element-wise output has the whole run's.
        assert_holds(&outputs[1], &[], &[3.0]);
        assert_holds(&outputs[2], &[2, length], &[vec![2.0; length], vec![3.0; length]].concat());
    }
}

/// Neighbouring factors overflow or vanish together, and the whole product does not.
pub fn products_leave_no_range(subject: &Subject) {
    let program = subject.program("(prod(x), prod(f32(sqrt(sqrt(sqrt(x))))), prod(x * 1i))");
    for length in [2, 20, 4100] {
        let (huge, tiny) = (vec![2_f64.powi(1000); length], vec![2_f64.powi(-1000); length]);
        let outputs = program.run(&(&[&huge[..], &[256.0; 4], &tiny].concat()).into()).unwrap();
        assert_holds(&outputs[0], &[], &[2_f64.powi(32)]);
        assert_holds(&outputs[1], &[], &[16_f32]);
        assert_eq!(outputs[2].as_slice::<Complex64>().unwrap(), [Complex64::from(2_f64.powi(32))]);
        for (factors, last, expected) in
            [(&huge, 0.0, 0.0), (&huge, 1.0, f64::INFINITY), (&tiny, f64::INFINITY, f64::INFINITY)]
        {
            let outputs = program.run(&(&[factors, &[last][..]].concat()).into()).unwrap();
            assert_holds(&outputs[0], &[], &[expected]);
            assert_holds(&outputs[1], &[], &[expected as f32]);
        }
    }
    let rows = [1e300, 1e300, 0.0, 5e-324, 0.5, 4.0];
    let outputs = subject.run("2 * prod(x, axis=1)", View::new(&rows, &[2, 3]).unwrap());
    assert_holds(&outputs[0], &[2], &[0.0, 2e-323]);
}
