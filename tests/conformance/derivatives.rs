//! `diff`, against finite differences and against derivatives worked out by hand.

use pointfuse::{Call, Complex64, DType, Function, Operation, Scalar, View};

use crate::column::{Column, assert_holds, assert_near};
use crate::operations::is_element_wise;
use crate::subject::Subject;
use crate::{LENGTHS, cases, plain};

/// The value of a formula in `t` and the constants `u` and `v`, unless their types or a slope are refused.
fn value(text: &str, t: Complex64, complex: bool) -> Option<Complex64> {
    let argument = |z: Complex64| if complex { Column::of(&[z]) } else { Column::of(&[z.re]) };
    let arguments = [t, Complex64::new(0.625, -0.25), Complex64::new(1.5, 0.75)].map(argument);
    let function = match format!("input t, u, v; {text}").parse::<Function>() {
        Err(error) if error.message().contains("cannot differentiate") => return None,
        parsed => parsed.unwrap(),
    };
    Some(number(plain::evaluate(&function, &arguments, 1, false).ok()?[0].value(0)))
}

fn number(value: Scalar) -> Complex64 {
    match value {
        Scalar::Complex(z) => z,
        Scalar::Float(x) => x.into(),
        // What is not a float is constant between its steps.
        _ => Complex64::default(),
    }
}

#[test]
fn every_rule_agrees_with_finite_differences() {
    let mut calls: Vec<String> = ["t**3", "t**-1", "t**0.5", "t**t", "t^u", "polygamma(2, t)"].map(Into::into).into();
    calls.extend(["legendre", "chebyt", "hermite", "laguerre"].map(|family| format!("eval_{family}(5, t)")));
    calls.extend(["lambertwm1(-t / 3)", "hurwitz_zeta(v, t)", "gammainc(t + 20, 21)"].map(Into::into));
    // Rounding to less than double precision would swamp the differences.
    let rounds = |operation: &Operation| ["f16", "bf16", "f32", "c64"].contains(&operation.name());
    let smooth = |operation: &&Operation| is_element_wise(operation) && !rounds(operation);
    for operation in Operation::all().iter().filter(smooth) {
        let orders = ["t u v", "u t v", "u v t"].iter().take(operation.arity());
        let operands = orders.map(|order| order.split(' ').take(operation.arity()).collect::<Vec<_>>().join(", "));
        calls.extend(operands.map(|operands| format!("{}({operands})", operation.name())));
    }
    let (step, mut checked) = (1e-4, 0);
    for text in calls.iter().flat_map(|call| [call.clone(), format!("diff({call}, t)")]) {
        for (re, im) in [(0.37, 0.0), (-0.71, 0.0), (2.3, 0.0), (0.37, 0.6), (-1.7, -0.4), (-0.2, 1.9)] {
            let at = |text: &str, offset: f64| value(text, Complex64::new(re + offset, im), im != 0.0);
            if at(&text, 0.0).is_some_and(Complex64::is_finite)
                && let Some(exact) = at(&format!("diff({text}, t)"), 0.0)
            {
                let across = |offset| at(&text, offset).unwrap() - at(&text, -offset).unwrap();
                let estimate = (8.0 * across(step) - across(2.0 * step)) / (12.0 * step);
                let close = (exact - estimate).norm() <= 1e-8 * (1.0 + estimate.norm());
                assert!(close, "{text} at {re}, {im}: {exact}, not {estimate}");
                checked += 1;
            }
        }
    }
    assert!(checked > 1000, "{checked}");
}

/// Checks that derivatives are near those `expected`, where a NaN stands for any value that is not finite.
#[track_caller]
fn assert_slopes(actual: &Column, expected: &Column, context: &str) {
    assert_eq!((actual.dtype, actual.len()), (expected.dtype, expected.len()), "{context}");
    let tolerance = if expected.dtype.part() == DType::F32 { 1e-6 } else { 1e-12 };
    for (got, wanted) in (0..expected.len()).map(|at| (number(actual.value(at)), number(expected.value(at)))) {
        let agrees =
            if wanted.is_nan() { !got.is_finite() } else { (got - wanted).norm() <= tolerance * wanted.norm() };
        assert!(agrees, "{context}: {actual:?}");
    }
}

pub fn at_flats_tails_and_corners(subject: &Subject) {
    let (tasks, results) = cases::read(include_str!("derivatives.txt"));
    for ((function, arguments), (line, expected)) in tasks.iter().zip(&results) {
        assert_slopes(&plain::evaluate(function, arguments, expected.len(), false).unwrap()[0], expected, line);
    }
    assert_eq!(plain::compare(subject, tasks, &[17], false), results.len());
}

pub fn of_reductions_at_zeros_and_ties(subject: &Subject) {
    let second = "diff(diff(prod(x - s), s), s)";
    for (text, x, s, expected) in [
        (second, "f64 1 2 3", 1.0, "f64 6"),
        (second, "f64 1 1 3", 1.0, "f64 4"),
        (second, "f64 1 1 1 3", 1.0, "f64 0"),
        (second, "f64 1e-17 1 2", 0.0, "f64 6"),
        (second, "f64 1e-17 -1e-17 2", 0.0, "f64 4"),
        (second, "c128 0,0 0,1 2,0", 0.0, "c128 4,2"),
        ("diff(diff(diff(prod(x - s), s), s), s)", "f64 1 1 3", 1.0, "f64 -6"),
        ("diff(diff(diff(prod(x - s), s), s), s)", "f64 1 1 1", 1.0, "f64 nan"),
        ("diff(prod(x + s), s)", "f32 1e-30 1e-20", 0.0, "f32 1e-20"),
        ("diff(prod(x + s), s)", "f32 1e-17 1e-17 -1e-17", 0.0, "f32 -1e-34"),
        ("diff(prod(x + s), s)", "f32 1e-44 2 3", 0.0, "f32 6"),
        ("diff(prod(x + s), s)", "f64 1e200 1e200", 0.0, "f64 2e200"),
        ("diff(prod(x + s), s)", "f64 2 2 2 2 2", 0.0, "f64 80"),
        ("diff(prod(x + s), s)", "i32 0 4 5", 0.0, "f64 20"),
        ("diff(prod(x + s), s)", "f64", 0.0, "f64 0"),
        ("diff(amax(s * x), s) + 10 * diff(amin(s * x), s)", "f64 1 2 6", 0.0, "f64 33"),
        ("diff(sqrt(sum(max(x - s, 0)^2)), s)", "f64 1 2 3", 4.0, "f64 0"),
        ("diff(sqrt(amax(where(x > 2, 0, -s))), s) + diff(cbrt(prod(s * x)), s)", "f64 0 3", 4.0, "f64 0"),
        ("diff(sqrt(sum((x*s)^2)), s)", "f64 1 2", 0.0, "f64 nan"),
        ("diff(sum(1/(1 + (x/s)^0.5)), s)", "f32 0 4", 4.0, "f32 0.03125"),
        ("diff(1/sum(exp(x/s)), s)", "f64 1 800", 1.0, "f64 0"),
        ("diff(1/sum(1/(x - s)), s)", "f64 1 2", 1.0, "f64 nan"),
        ("diff(diff(sum(max(s*x, 0) + log1p(exp(-abs(s*x)))), s), s)", "f64 2 -4", 0.0, "f64 5"),
    ] {
        let x = Column::parse(x);
        let outputs = subject.run(text, Call::new().bind("x", x.arg()).bind("s", s));
        assert_slopes(&Column::from(&outputs[0]), &Column::parse(expected), &format!("{text} of {x:?}"));
    }
}

pub fn through_choices_and_loops(subject: &Subject) {
    let program = subject.program(
        "root = where(x > 0, sqrt(x), -x)
        power = 1
        for i in 0..n { power *= x }
        fn f(t) = t^2 - (x^2 + 1)
        t = 2
        for i in 0..12 { t -= f(t) / diff(f(t), t) }
        (diff(root, x), diff(power, x), diff(diff(power, x), x), diff(t, x), diff(f32(x) * 3, x), diff(x^n, x))",
    );
    for length in LENGTHS {
        let x: Vec<f64> = (0..length).map(|at| (at % 13) as f64 * 0.5 - 3.0).collect();
        let n: Vec<i32> = (0..length).map(|at| at as i32 % 6).collect();
        let outputs = program.run(&Call::new().bind("x", &x).bind("n", &n)).unwrap();
        let each = |exact: &dyn Fn(f64, i32) -> f64| x.iter().zip(&n).map(|(&x, &n)| exact(x, n)).collect::<Vec<_>>();
        let slopes = each(&|x, n| f64::from(n) * x.powi((n - 1).max(0)));
        assert_near(&outputs[0], &each(&|x, _| if x > 0.0 { 0.5 / x.sqrt() } else { -1.0 }), 1e-15);
        assert_near(&outputs[1], &slopes, 0.0);
        assert_near(&outputs[2], &each(&|x, n| f64::from(n * (n - 1)) * x.powi((n - 2).max(0))), 0.0);
        assert_near(&outputs[3], &each(&|x, _| x / x.hypot(1.0)), 1e-14);
        assert_holds(&outputs[4], &[length], &vec![3f32; length]);
        assert_near(&outputs[5], &slopes, 1e-15);
    }
}

pub fn through_reductions(subject: &Subject) {
    let fit = subject.program(
        "input a, b, x; loss = mean((x^2 - a*x - b)^2); (diff(loss, a), diff(diff(loss, b), b), diff(sum(x + b), b))",
    );
    for length in LENGTHS {
        let x: Vec<f64> = (0..length).map(|at| (at % 7) as f64 + 1.0).collect();
        let slope = x.iter().map(|x| -2.0 * x * (x * x - 0.5 * x - 3.0)).sum::<f64>() / length as f64;
        let outputs = fit.run(&(0.5, 3, &x).into()).unwrap();
        for (output, expected) in outputs.iter().zip([slope, 2.0, length as f64]) {
            assert_near(output, &[expected], 1e-15);
        }
    }
    let x = [1.0, 2.0, 3.0];
    assert_near(&fit.run(&(View::new(&[0.5], &[]).unwrap(), 3, &x).into()).unwrap()[2], &[3.0], 0.0);
    assert!(fit.run(&(&x, 3, &x).into()).unwrap_err().to_string().contains("only by a scalar"));

    let rows = [1.0, 2.0, 4.0, -2.0, 3.0, 5.0, -2.0, -2.0, 7.0];
    let text = "(diff(prod(a + x, axis=1), a), diff(amax(a * x, axis=1), a), diff(amin(a * x, axis=1), a))";
    let outputs = subject.run(text, (2.0, View::new(&rows, &[3, 3]).unwrap()));
    assert_near(&outputs[0], &[24.0 + 18.0 + 12.0, 35.0, 0.0], 1e-15);
    assert_holds(&outputs[1], &[3], &[4.0, 5.0, 7.0]);
    assert_holds(&outputs[2], &[3], &[1.0, -2.0, -2.0]);
}
