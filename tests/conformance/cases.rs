//! Formulas whose right values are known, in the places where other tools have gone wrong.

use pointfuse::prelude::*;
use pointfuse::{Arg, Call, Complex64, DType, Error, Operation, Range, Scalar, View, ViewMut};

use crate::column::{Column, assert_holds};
use crate::subject::{Subject, Task, parse};
use crate::{LENGTHS, plain};

/// The tasks in a file of cases, and the line and result of each.
pub fn read(file: &str) -> (Vec<Task>, Vec<(&str, Column)>) {
    let case = |line| {
        let mut fields = str::split(line, " @ ");
        let (function, mut columns) = (parse(fields.next().unwrap()), fields.map(Column::parse).collect::<Vec<_>>());
        let expected = columns.pop().unwrap();
        ((function, columns), (line, expected))
    };
    file.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).map(case).unzip()
}

#[test]
fn every_operation_agrees_with_numpy_or_scipy() {
    let (tasks, results) = read(include_str!("library.txt"));
    for ((function, arguments), (line, expected)) in tasks.iter().zip(&results) {
        let actual = plain::evaluate(function, arguments, expected.len(), false).unwrap().remove(0);
        assert_eq!(actual.dtype, expected.dtype, "{line}");
        for at in 0..expected.len() {
            let near = |a: Complex64, b: Complex64| (a - b).norm() <= 2e-15 * b.norm();
            let agrees = match (actual.value(at), expected.value(at)) {
                (Scalar::Float(a), Scalar::Float(b)) => near(a.into(), b.into()),
                (Scalar::Complex(a), Scalar::Complex(b)) => near(a, b),
                (a, b) => a == b,
            };
            assert!(agrees, "{line}: {actual:?}");
        }
    }
    for operation in Operation::all().iter().filter(|operation| crate::operations::is_element_wise(operation)) {
        let call = format!("{}(", operation.name());
        assert!(results.iter().any(|(line, _)| line.starts_with(&call)), "{operation:?} has no case");
    }
}

pub fn reported_faults(subject: &Subject) {
    let (tasks, results) = read(include_str!("cases.txt"));
    // Each value of a case comes first once, so that each is also run alone.
    for first in 0..results.iter().map(|(_, expected)| expected.len()).max().unwrap() {
        let rotated = |column: &Column| column.pick(first..first + column.len());
        let tasks: Vec<Task> =
            tasks.iter().map(|(function, columns)| (function.clone(), columns.iter().map(rotated).collect())).collect();
        subject.run_each(&tasks, if first == 0 { &LENGTHS } else { &[1] }, &Call::new(), |position, outputs| {
            let (line, expected) = &results[position];
            rotated(expected).check(&outputs[0], |_| line.to_string());
        });
    }
    let (x, y) = ([1.0], [5.0]);
    let ambiguous = subject.program("y - x");
    let refusal = ambiguous.run(&(&y, &x).into()).unwrap_err().to_string();
    assert!(refusal.contains("by name") && refusal.contains("`input y, x`"), "{refusal}");
    assert_holds(&ambiguous.run(&Call::new().bind("x", &x).bind("y", &y)).unwrap()[0], &[1], &[4.0]);
}

fn counting(length: usize) -> Vec<f64> {
    (0..length).map(|at| at as f64).collect()
}

pub fn layouts_of_memory(subject: &Subject) {
    let program = subject.program("x+1");
    for length in LENGTHS {
        let (x, expected) = (counting(length), &counting(length + 1)[1..]);
        let big_endian: Vec<u8> = x.iter().flat_map(|value| value.to_be_bytes()).collect();
        let reversed: Vec<f64> = x.iter().rev().copied().collect();
        let records: Vec<u8> = x.iter().flat_map(|value| [&[0xff; 3][..], &value.to_le_bytes()].concat()).collect();
        for view in [
            View::from_bytes(&big_endian, DType::F64, 0, &[length], &[8]).unwrap().byte_swapped(),
            View::strided(&reversed, length - 1, &[length], &[-1]).unwrap(),
            View::from_bytes(&records, DType::F64, 3, &[length], &[11]).unwrap(),
        ] {
            assert_holds(&program.run(&view.into()).unwrap()[0], &[length], expected);
        }
        let mut written = records.clone();
        let field = ViewMut::from_bytes(&mut written, DType::F64, 3, &[length], &[11]).unwrap().byte_swapped();
        program.run_into(&(&x).into(), &mut [field]).unwrap();
        assert!(
            written
                .chunks(11)
                .zip(expected)
                .all(|(record, value)| record[..3] == [0xff; 3] && record[3..] == value.to_be_bytes())
        );
    }
}

pub fn outputs_over_inputs(subject: &Subject) {
    let (add, swap) = (subject.program("a+b"), subject.program("(b + 1, a * 2)"));
    for length in [3].into_iter().chain(LENGTHS) {
        let mut v = counting(length + 2).split_off(1);
        let expected: Vec<f64> = (0..=length).map(|at| (2 * at + 1) as f64).collect();
        let start = v.as_mut_ptr();
        // SAFETY: all three lie inside `v`, which nothing but this run uses meanwhile.
        let (a, b, out) = unsafe {
            let view = |first: *mut f64| View::from_raw(first.cast(), DType::F64, &[length], &[8]).unwrap();
            (view(start.add(1)), view(start), ViewMut::from_raw(start.add(1).cast(), DType::F64, &[length], &[8]))
        };
        add.run_into(&(a, b).into(), &mut [out.unwrap()]).unwrap();
        assert!(v == expected, "a shifted overlap of {length}");

        let (mut a, mut b) = (counting(length), vec![0.5; length]);
        let call = Call::new().bind("a", Arg::output(0)).bind("b", Arg::output(1));
        swap.run_into(&call, &mut [a.as_mut_slice().into(), b.as_mut_slice().into()]).unwrap();
        assert!(a.iter().all(|&a| a == 1.5) && b.iter().zip(counting(length)).all(|(&b, a)| b == 2.0 * a));
    }
}

pub fn kernels_of_similar_formulas(subject: &Subject) {
    let (times, plus) = (subject.program("x*3"), subject.program("x+3"));
    for length in LENGTHS {
        let (double, single) = (vec![5.0f64; length], vec![5.0f32; length]);
        assert_eq!(times.map(&double).ok(), Some(vec![15.0f64; length]));
        assert_eq!(plus.map(&double).ok(), Some(vec![8.0f64; length]));
        assert_eq!(times.map(&single).ok(), Some(vec![15.0f32; length]));
        assert_eq!(plus.map(&single).ok(), Some(vec![8.0f32; length]));
    }
}

pub fn many_values_live_across_a_call(subject: &Subject) {
    // Each value feeds the cosine's argument and then a term that needs its result.
    let joined = |item: fn(i32) -> String, between| (1..=40).map(item).collect::<Vec<_>>().join(between);
    let (values, total) = (joined(|k| format!("v{k} = x * {k}.5"), "; "), joined(|k| format!("v{k}"), " + "));
    let text = format!("{values}; c = cos({total}); {}", joined(|k| format!("(c - v{k})"), " / "));
    let tasks = ["f64 0.1 1e22 -3 7e5 nan", "f32 0.1 1e22 -3 7e5 nan"].map(|x| (parse(&text), vec![Column::parse(x)]));
    assert_eq!(plain::compare(subject, tasks.into(), &LENGTHS, false), 2);
}

fn sum_of(subject: &Subject, terms: usize) {
    let task = (parse(&format!("x{}", "+x".repeat(terms - 1))), vec![Column::parse("f64 1")]);
    subject.run_each(&[task], &LENGTHS, &Call::new(), |_, outputs| {
        Column::of(&[terms as f64]).check(&outputs[0], |_| format!("the sum of {terms} terms"));
    });
}

/// A driver's compile time grows faster than the kernel, so there the full length is left to [`longest_sum`].
pub fn long_sum(subject: &Subject) {
    sum_of(subject, if subject.compiles_slowly { 5_000 } else { 100_000 });
}

pub fn longest_sum(subject: &Subject) {
    sum_of(subject, 100_000);
}

pub fn broadcasting_and_ranges(subject: &Subject) {
    let program = subject.program("input x, y, k; (x * k + y, 7)");
    let (across, down) = (Range::linspace(-1.0, 0.1, 12), [10.0, 20.0, 30.0]);
    let outputs = program.run(&(across, View::new(&down, &[3, 1]).unwrap(), 2).into()).unwrap();
    let x = |at: usize| if at == 11 { 0.1 } else { at as f64 * ((0.1 - -1.0) / 11.0) - 1.0 };
    assert_holds(&outputs[0], &[3, 12], &(0..36).map(|at| x(at % 12) * 2.0 + down[at / 12]).collect::<Vec<_>>());
    assert_holds(&outputs[1], &[3, 12], &[7i64; 36]);
    assert!(matches!(program.run(&(&[1.0; 2], &down, 2).into()), Err(Error::Shape(_))));

    // The span of the first three overflows, and the step of the last underflows.
    let (most, least) = (f64::MAX, 5e-324);
    for expected in [&[-1e308, 0.0, 1e308][..], &[most, -most], &[-most, 0.0, most], &[0.0, 0.0, least, least]] {
        let range = Range::linspace(expected[0], expected[expected.len() - 1], expected.len());
        assert_holds(&subject.program("x").run(&range.into()).unwrap()[0], &[expected.len()], expected);
    }
}
