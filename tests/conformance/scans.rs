//! Scans and the cumulative functions, against plain loops.

use pointfuse::prelude::*;
use pointfuse::{Arg, Call, Cpu, Error, View, ViewMut, math};

use crate::moves::table::running_sums;
use crate::subject::{Subject, parse};

const CASES: &str = include_str!("scans.txt");

pub fn values_of_scans(subject: &Subject) {
    crate::missing::check_lines(subject, CASES);
}

#[test]
fn scans_print_as_they_parse() {
    for (formula, _) in CASES.lines().filter_map(|line| line.split_once(" @ ")) {
        let function = parse(formula);
        assert_eq!(parse(&function.to_string()), function, "{formula}");
    }
}

fn samples(count: usize) -> Vec<f64> {
    (0..count).map(|at| (at * 7919 % 1013) as f64 / 337.0).collect()
}

/// `step` of the state and each element, along one axis of a row-major array of three axes.
fn walked<S: Copy>(
    x: &[f64],
    shape: [usize; 3],
    axis: usize,
    reverse: bool,
    first: S,
    step: impl Fn(S, f64) -> S,
) -> Vec<S> {
    let (stride, length) = (shape[axis + 1..].iter().product::<usize>(), shape[axis]);
    let mut states = vec![first; x.len()];
    for start in (0..x.len()).filter(|at| at / stride % length == 0) {
        let places = (0..length).map(|at| start + stride * if reverse { length - 1 - at } else { at });
        places.fold(first, |state, at| {
            states[at] = step(state, x[at]);
            states[at]
        });
    }
    states
}

/// One series, a few and many, short and long, along each axis, with the output apart and over the input.
pub fn scans_in_every_layout(subject: &Subject) {
    let shapes = [[1, 1, 70_001], [3, 2, 700], [1, 37, 130], [5, 300, 3], [70, 3, 129], [1, 1100, 260]];
    for shape in shapes.into_iter().step_by(if subject.compiles_slowly { 3 } else { 1 }) {
        let x = samples(shape.iter().product());
        for (axis, reverse) in [(0, false), (1, true), (1, false), (2, true), (2, false)] {
            let text = format!(
                "s = 1; n = 0; scan(axis={axis}, reverse={reverse}) {{ n += x > s; s = 0.5*s + sin(s - x) }}; s + n"
            );
            let step = |(s, n): (f64, f64), x: f64| (0.5 * s + math::sin(s - x), n + f64::from(x > s));
            let expected: Vec<f64> =
                walked(&x, shape, axis, reverse, (1.0, 0.0), step).iter().map(|(s, n)| s + n).collect();
            let program = subject.program(&text);
            let apart = Program::<_, f64>::map(&*program, View::new(&x, &shape).unwrap()).unwrap();
            assert!(apart == expected, "{text} on {shape:?}");
            let mut in_place = x.clone();
            program
                .run_into(&Call::new().arg(Arg::output(0)), &mut [ViewMut::new(&mut in_place, &shape).unwrap()])
                .unwrap();
            assert!(in_place == expected, "{text} on {shape:?}, in place");
        }
    }
}

/// Two variables change places at each step, so the result is the input two steps late.
pub fn states_of_every_type(subject: &Subject) {
    let casts = ["f32", "u8", "c64", "bool", "i8", "i16", "u16", "i32", "u32", "i64", "c128"];
    for cast in &casts[..if subject.compiles_slowly { 2 } else { casts.len() }] {
        let value = if cast.starts_with('c') { "complex(x, -x)" } else { "floor(x*x)*(x - 1)*9000" };
        let convert = Cpu.create_program(&parse(&format!("{cast}({value})"))).unwrap();
        for (shape, axis, reverse) in
            [([1, 300], 1, false), ([37, 132], 1, true), ([37, 132], 1, false), ([70, 19], 0, false)]
        {
            let x = samples(shape[0] * shape[1]);
            let typed = convert.run(&Call::new().arg(View::new(&x, &shape).unwrap())).unwrap();
            let (call, offset) = (Call::new().arg(&typed[0]), if reverse { -2 } else { 2 });
            let scan =
                format!("a = {cast}(1); b = a; scan(axis={axis}, reverse={reverse}) {{ late = a; a, b = b, x }}; late");
            let shift = parse(&format!("shift(x, {offset}, axis={axis}, edge={cast}(1))"));
            let expected = Cpu.create_program(&shift).unwrap().run(&call).unwrap();
            assert!(
                subject.program(&scan).run(&call).unwrap()[0].bytes() == expected[0].bytes(),
                "{scan} on {shape:?}"
            );
        }
    }
}

/// Outputs this large are streamed, whether or not their rows begin on a cache line.
pub fn scans_past_the_cache(subject: &Subject) {
    let (shape, x) = ([1, 200, 8200], samples(200 * 8200));
    let mut room = vec![0.0; x.len() + 3];
    for (axis, reverse, start) in [(2, false, 1), (2, true, 3), (1, false, 2)] {
        let program = subject.program(&format!("s = 0; scan(axis={axis}, reverse={reverse}) {{ s = 0.5*s + x }}; s"));
        let (call, out) = (Call::new().arg(View::new(&x, &shape).unwrap()), &mut room[start..][..x.len()]);
        program.run_into(&call, &mut [ViewMut::new(out, &shape).unwrap()]).unwrap();
        assert!(*out == walked(&x, shape, axis, reverse, 0.0, |s, x| 0.5 * s + x), "axis {axis}, {reverse}");
    }
}

/// Each level of blocks is reached, with and without a short block at its end.
pub fn cumulative_sums_have_one_order(subject: &Subject) {
    let x = samples(530_000);
    let (expected, program) = (running_sums(&x), subject.program("cumsum(x)"));
    assert!(expected.is_sorted());
    for length in [512, 513, 4096, 1 << 18, x.len()] {
        assert!(Program::<_, f64>::map(&*program, &x[..length]).unwrap() == expected[..length], "{length}");
    }
    let mut in_place = x.clone();
    program.run_into(&Call::new().arg(Arg::output(0)), &mut [ViewMut::from(&mut in_place[..])]).unwrap();
    assert!(in_place == expected);

    let program = subject.program("cumsum(x, axis=0)");
    for width in [5, 70, 301] {
        let table = &x[..1300 * width];
        let sums = Program::<_, f64>::map(&*program, View::new(table, &[1300, width]).unwrap()).unwrap();
        for first in [0, width - 1] {
            let column = |values: &[f64]| Vec::from_iter(values[first..].iter().copied().step_by(width));
            assert!(column(&sums) == running_sums(&column(table)), "column {first} of {width}");
        }
    }
}

/// The product of 512 of these factors overflows, and no running product does.
pub fn products_stay_in_range(subject: &Subject) {
    let program = subject.program("cumprod(x)");
    for first in [0.0, 1e-37] {
        let mut x = [1.0_f32; 1400];
        x[600..1000].fill(1.4);
        x[3] = first;
        let mut expected = x;
        (1..x.len()).for_each(|at| expected[at] *= expected[at - 1]);
        assert!(expected[1399].is_finite() && Program::<_, f32>::map(&*program, &x[..]).unwrap() == expected);
    }
}

/// A block's own total may overflow where no running total does.
pub fn long_runs_of_integers(subject: &Subject) {
    let mut x: Vec<i64> = (0..300_000).map(|at| at * 7919 % 1013 - 500).collect();
    (x[100], x[2000], x[2001]) = (i64::MIN / 4 * 3, i64::MAX / 4 * 3, i64::MAX / 4 * 3);
    let program = subject.program("cumsum(x), cummax(x), cummin(x)");
    let running = |combine: fn(i64, i64) -> i64| {
        let mut values = x.clone();
        (1..x.len()).for_each(|at| values[at] = combine(values[at - 1], values[at]));
        values
    };
    let outputs = program.run(&Call::new().arg(&x[..])).unwrap();
    for (output, expected) in outputs.iter().zip([running(|a, b| a + b), running(i64::max), running(i64::min)]) {
        assert!(output.as_slice::<i64>().unwrap() == expected);
    }
    x[290_000] = i64::MAX / 2;
    assert!(matches!(program.run(&Call::new().arg(&x[..])), Err(Error::Overflow(_))));
}
