//! The functions that CORE-MATH lacks, against mpmath's values from `tools/reference.py`.

use std::collections::BTreeMap;

use num_complex::Complex64;
use pointfuse_dyn::math::{self, Native, real};

use crate::complex::{FUNCTIONS, bound};
use crate::measure::{Worst, complex_ulps, same, ulps, ulps_above};
use crate::real::{Unary, describe, map};
use crate::samples::Samples;

/// mpmath vouches for each function in `f64`, which is then the oracle for `f32`.
macro_rules! functions {
    ($($name:ident $bound:literal),*) => {
        [$(describe!($name, [$bound; 2], 15.0, |x| math::$name(f64::from(x)) as f32, math::$name)),*]
    };
}

static REAL_FUNCTIONS: [Unary; 6] = functions!(erfinv 5.0, ndtr 5.0, ndtri 5.0, cot 3.0, sec 3.0, csc 3.0);

/// Where its terms cancel, polygamma is measured against the size that they have.
fn polygamma_floor(n: u32, x: f64) -> f64 {
    if n == 0 || x < 0.0 && n.is_multiple_of(2) { 4.0 } else { 0.0 }
}

/// The error of one case, and its bound.
fn judge(name: &str, numbers: &[f64]) -> (f64, f64) {
    let c = Complex64::new;
    match (name, numbers) {
        ("div", &[a, b, x, y, re, im]) => (complex_ulps(math::div(c(a, b), c(x, y)), c(re, im)), 4.0),
        ("pow", &[a, b, x, y, re, im]) => (complex_ulps(math::pow(c(a, b), c(x, y)), c(re, im)), 32.0),
        ("polygamma", &[n, x, y]) => {
            (ulps_above(polygamma_floor(n as u32, x), real::polygamma(n as u32, Native(x)).0, y), 64.0)
        }
        (_, &[x, y, re, im]) => {
            let (_, _, function) = FUNCTIONS.iter().find(|row| row.0 == name).unwrap();
            (complex_ulps(function(c(x, y)), c(re, im)), bound(name))
        }
        (_, &[x, y]) => {
            let function = REAL_FUNCTIONS.iter().find(|function| function.name == name).unwrap();
            (ulps(function.oracles.1(x), y), function.bounds[1])
        }
        _ => panic!("a case of {name} has {} numbers", numbers.len()),
    }
}

fn check_cases(text: &str) {
    let mut found: BTreeMap<(&str, usize), (Worst, f64)> = BTreeMap::new();
    for (name, numbers) in text.lines().map(|line| line.split_once(' ').unwrap()) {
        let numbers: Vec<f64> = numbers.split(' ').map(|number| number.parse().unwrap()).collect();
        let (error, bound) = judge(name, &numbers);
        found.entry((name, numbers.len())).or_insert((Worst::default(), bound)).0.see(error, numbers);
    }
    assert_eq!(found.len(), FUNCTIONS.len() + REAL_FUNCTIONS.len() + 3);
    for ((name, numbers), (worst, bound)) in found {
        worst.check(&format!("{name} against mpmath, {numbers} numbers a case"), bound);
    }
}

#[test]
fn double_precision_is_within_its_bounds() {
    check_cases(include_str!("reference.txt"));
}

#[test]
#[ignore = "part of the full sweep"]
fn dense_mpmath() {
    let path = std::env::var("REFERENCE").expect("REFERENCE names a file that tools/reference.py wrote");
    check_cases(&std::fs::read_to_string(path).unwrap());
}

#[test]
fn single_precision_follows_double() {
    for function in &REAL_FUNCTIONS {
        function.sample(100_000, function.single, function.oracles.0, function.bounds[0]);
    }
    let (mut samples, mut worst) = (Samples::new(), Worst::default());
    for (n, x) in (0..20_000).map(|i| (i % 5, samples.within(-20.0, 40.0) as f32)) {
        let expected = real::polygamma(n, Native(f64::from(x))).0 as f32;
        worst.see(ulps_above(polygamma_floor(n, x.into()), real::polygamma(n, Native(x)).0, expected), (n, x));
    }
    worst.check("polygamma f32", 64.0);
}

#[test]
fn ends_and_poles_are_exact() {
    let (inf, nan) = (f64::INFINITY, f64::NAN);
    let cases: [&[(f64, f64)]; 6] = [
        &[(0.0, 0.0), (-0.0, -0.0), (1.0, inf), (-1.0, -inf), (1.5, nan), (-inf, nan), (nan, nan)],
        &[(0.0, 0.5), (inf, 1.0), (-inf, 0.0), (50.0, 1.0), (-50.0, 0.0), (nan, nan)],
        &[(0.5, 0.0), (0.0, -inf), (-0.0, -inf), (1.0, inf), (-0.5, nan), (1.5, nan), (inf, nan), (nan, nan)],
        &[(0.0, inf), (-0.0, -inf), (inf, nan), (nan, nan)],
        &[(0.0, 1.0), (-0.0, 1.0), (inf, nan), (nan, nan)],
        &[(0.0, inf), (-0.0, -inf), (inf, nan), (nan, nan)],
    ];
    for (function, cases) in REAL_FUNCTIONS.iter().zip(cases) {
        for &(x, y) in cases {
            let mut single = [0.0];
            (function.single)(&[x as f32], &mut single);
            assert!(same(single[0], y as f32) && same(function.oracles.1(x), y), "{}({x})", function.name);
        }
    }
}

#[test]
#[ignore = "part of the full sweep"]
fn every_f32() {
    REAL_FUNCTIONS.iter().for_each(Unary::every_f32);
}
