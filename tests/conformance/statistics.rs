//! Medians, quantiles, variances and the places of extremes, against sorting and plain loops.

use pointfuse::{Call, DType, Scalar, View};
use rand::prelude::*;

use crate::column::Column;
use crate::missing;
use crate::operations::special_values;
use crate::subject::Subject;

pub fn known_statistics(subject: &Subject) {
    missing::check_lines(subject, include_str!("statistics.txt"));
}

/// A real number, in a form that sorts exactly. The two zeros differ.
#[derive(Clone, Copy, Debug)]
enum Number {
    Whole(i128),
    Float(f64),
}

impl Number {
    fn of(column: &Column, at: usize) -> Number {
        match column.value(at) {
            Scalar::Bool(value) => Number::Whole(value.into()),
            Scalar::Int(value) => Number::Whole(value.into()),
            Scalar::UInt(value) => Number::Whole(value.into()),
            _ => Number::Float(column.real(at)),
        }
    }

    fn real(self) -> f64 {
        match self {
            Number::Whole(value) => value as f64,
            Number::Float(value) => value,
        }
    }

    fn order(&self, other: &Number) -> std::cmp::Ordering {
        match (self, other) {
            (Number::Whole(a), Number::Whole(b)) => a.cmp(b),
            _ => self.real().total_cmp(&other.real()),
        }
    }

    fn minus(self, other: Number) -> f64 {
        match (self, other) {
            (Number::Whole(a), Number::Whole(b)) => (a - b) as f64,
            _ => self.real() - other.real(),
        }
    }
}

/// The terms of one result that count, each with its position among them all.
struct Row {
    terms: Vec<(usize, Number)>,
    /// Rounds to the precision of the results. One operation on `f32`s has the same bits in `f64`, once it is rounded.
    round: fn(f64) -> f64,
}

impl Row {
    /// The terms in order, unless there is none or one is NaN.
    fn sorted(&self) -> Option<Vec<Number>> {
        let mut numbers = Vec::from_iter(self.terms.iter().map(|&(_, number)| number));
        numbers.sort_by(Number::order);
        (!numbers.is_empty() && !numbers.iter().any(|number| number.real().is_nan())).then_some(numbers)
    }

    fn median(&self) -> f64 {
        let Some(sorted) = self.sorted() else { return f64::NAN };
        let [low, high] = [(sorted.len() - 1) / 2, sorted.len() / 2].map(|at| sorted[at].real());
        let sum = (self.round)(low + high);
        (self.round)(if sum.is_infinite() { low / 2.0 + high / 2.0 } else { sum / 2.0 })
    }

    fn quantile(&self, level: f64) -> f64 {
        let (Some(sorted), round) = (self.sorted(), self.round) else { return f64::NAN };
        let place = (sorted.len() - 1) as f64 * level;
        let (low, high) = (sorted[place as usize], sorted[(place as usize + 1).min(sorted.len() - 1)]);
        let (gap, to_high, to_low) = (round(high.minus(low)), round(place.fract()), round(1.0 - place.fract()));
        round(match place.fract() {
            0.0 if !gap.is_finite() => low.real(),
            _ if !gap.is_finite() => round(low.real() * to_low) + round(high.real() * to_high),
            ..0.5 => low.real() + round(gap * to_high),
            _ => high.real() - round(gap * to_low),
        })
    }

    /// The position of the first NaN, or else of the first term that none beats. It is -1 if there are no terms.
    fn place_of_best(&self, sign: f64) -> i64 {
        let beats =
            |new: Number, best: Number| !best.real().is_nan() && (new.real().is_nan() || sign * new.minus(best) > 0.0);
        let best = self.terms.iter().copied().reduce(|best, new| if beats(new.1, best.1) { new } else { best });
        best.map_or(-1, |(position, _)| position as i64)
    }
}

/// Elements of one of several kinds: any bits, special values, a few values with many ties, or sorted ones.
fn random_column(rng: &mut SmallRng, dtype: DType, count: usize) -> Column {
    let special = special_values(dtype);
    let is_number = |at: &usize| !special.real(*at).is_nan();
    let numbers = special.pick((0..special.len()).filter(is_number));
    let ordinary = |value: f64| match dtype {
        DType::F32 => (value as f32).to_bits().into(),
        DType::F64 => value.to_bits(),
        DType::Bool => u64::from(value > 0.0),
        _ => value as i64 as u64,
    };
    match rng.random_range(0..6) {
        0 if dtype != DType::Bool => Column::from_parts(dtype, (0..count).map(|_| rng.random())),
        1 => special.pick((0..count).map(|_| rng.random_range(0..special.len()))),
        2 => numbers.pick((0..count).map(|_| rng.random_range(0..numbers.len()))),
        3 => numbers.pick((0..count).map(|_| rng.random_range(0..3))),
        4 => Column::from_parts(dtype, (0..count).map(|at| ordinary(at as f64 - 50.0))),
        _ => Column::from_parts(dtype, (0..count).map(|_| ordinary(rng.random_range(-1e3..1e3)))),
    }
}

/// A shape, and the axes to reduce. Between them they take every way of finding an order statistic.
const LAYOUTS: &[(&[usize], &[usize])] = &[
    (&[16, 2100], &[0]),
    (&[5, 300], &[1]),
    (&[6, 33_000], &[0]),
    (&[7000, 3], &[1]),
    (&[1], &[0]),
    (&[9, 2, 700], &[0]),
    (&[40, 3, 50, 2], &[1, 3]),
    (&[600, 33], &[1]),
    (&[67, 70], &[0]),
    (&[66, 4300], &[0]),
    (&[3, 130, 5], &[1]),
    (&[20, 4, 30], &[0, 2]),
    (&[2, 5000], &[1]),
    (&[100_001], &[0]),
    (&[60_000, 2], &[0]),
    (&[20, 50], &[1]),
    (&[250, 3, 400], &[0, 2]),
];

pub fn against_sorting(subject: &Subject) {
    let mut rng = SmallRng::seed_from_u64(17);
    let types = [DType::F32, DType::F64, DType::U8, DType::I64, DType::I32, DType::U64, DType::Bool, DType::U32];
    let cases = if subject.compiles_slowly { 4 } else { 4 * LAYOUTS.len() };
    for (case, &(shape, axes)) in LAYOUTS.iter().cycle().take(cases).enumerate() {
        let dtype = if case % 2 == 0 { types[case / 2 % 2] } else { types[case / 2 % types.len()] };
        let count = shape.iter().product();
        let column = random_column(&mut rng, dtype, count);
        let (skips_nan, share) = (rng.random_bool(0.5), [1.0, 1.0, 0.8, 0.1][rng.random_range(0..4)]);
        let counts = Vec::from_iter((0..count).map(|_| rng.random_bool(share)));
        let level = [0.0, 1.0, 0.25, rng.random(), rng.random()][rng.random_range(0..5)];

        // Half of the arrays lie in memory with their axes reversed.
        let (mut strides, mut stride) = (vec![0; shape.len()], 1);
        let is_reversed = rng.random_bool(0.5);
        for axis in (0..shape.len()).map(|axis| if is_reversed { axis } else { shape.len() - 1 - axis }) {
            (strides[axis], stride) = (stride, stride * shape[axis]);
        }
        let round = if dtype == DType::F32 { |value| f64::from(value as f32) } else { |value: f64| value };
        let results = count / axes.iter().map(|&axis| shape[axis]).product::<usize>();
        let mut rows = Vec::from_iter((0..results).map(|_| Row { terms: Vec::new(), round }));
        for (point, &counts) in counts.iter().enumerate() {
            let (mut result, mut term, mut element) = (0, 0, 0);
            for (axis, &extent) in shape.iter().enumerate() {
                let at = point / shape[axis + 1..].iter().product::<usize>() % extent;
                let number = if axes.contains(&axis) { &mut term } else { &mut result };
                (*number, element) = (*number * extent + at, element + at * strides[axis]);
            }
            let number = Number::of(&column, element);
            if counts && !(skips_nan && number.real().is_nan()) {
                rows[result].terms.push((term, number));
            }
        }

        let (nan, mask) = (if skips_nan { "nan" } else { "" }, if share < 1.0 { ", where=m" } else { "" });
        let text = format!(
            "input x, m, q; ({nan}median(x, OPTIONS), {nan}quantile(x, q, OPTIONS),
            coalesce({nan}argmin(x, OPTIONS), -1), coalesce({nan}argmax(x, OPTIONS), -1))"
        );
        let text = text.replace("OPTIONS", &format!("axis={axes:?}{mask}"));
        let strides = Vec::from_iter(strides.iter().map(|&stride| (stride * dtype.size()) as isize));
        let x = View::from_bytes(&column.bytes, dtype, 0, shape, &strides).unwrap();
        let outputs = subject.run(&text, Call::new().arg(x).arg(View::new(&counts, shape).unwrap()).arg(level));
        let floats = |value: &dyn Fn(&Row) -> f64| match dtype {
            DType::F32 => Column::of(&Vec::from_iter(rows.iter().map(|row| value(row) as f32))),
            _ => Column::of(&Vec::from_iter(rows.iter().map(value))),
        };
        let places = |sign: f64| Column::of(&Vec::from_iter(rows.iter().map(|row| row.place_of_best(sign))));
        let expected = [floats(&Row::median), floats(&|row| row.quantile(level)), places(-1.0), places(1.0)];
        for (output, (actual, expected)) in outputs.iter().zip(expected).enumerate() {
            assert_eq!(actual.bytes().len(), expected.bytes.len(), "{text}");
            expected.check(actual, |_| format!("output {output} of {text}\nq = {level}, x = {column:?} in {shape:?}"));
        }
    }
}

/// A large array is searched in blocks, which overlap. The first extreme must win wherever it is, and so must the first NaN.
pub fn extremes_of_large_arrays(subject: &Subject) {
    let (program, mut rng) =
        (subject.program("(argmax(x), argmin(-x), argmin(i32(-nan_to_num(x))))"), SmallRng::seed_from_u64(5));
    let with_most_axes = [&[1; 63][..], &[270_001]].concat();
    let shapes: [&[usize]; 5] = [&[270_001], &[1, 700, 401], &[90_001, 3], &[2, 140_000], &with_most_axes];
    for shape in shapes.into_iter().take(if subject.compiles_slowly { 1 } else { shapes.len() }) {
        let count = shape.iter().product();
        for odd in [7.0, f32::NAN, 7.0, 7.0] {
            let mut x = Vec::from_iter((0..count).map(|at| (at % 7) as f32));
            let first = [0, count - 1, count / 129 * 64, rng.random_range(0..count)][rng.random_range(0..4)];
            (x[first], x[rng.random_range(first..count)]) = (odd, odd);
            let outputs = program.run(&View::new(&x, shape).unwrap().into()).unwrap();
            let of_whole_numbers = x.iter().position(|&value| value == if odd.is_nan() { 6.0 } else { odd }).unwrap();
            for (output, expected) in outputs.iter().zip([first, first, of_whole_numbers]) {
                assert_eq!(output.as_slice::<i64>().unwrap(), [expected as i64], "{odd} at {first} in {shape:?}");
            }
        }
    }
    // Each series has a best block of its own.
    let (series, length) = (9, 31_013);
    let places = Vec::from_iter((0..series).map(|_| rng.random_range(0..length as i64)));
    let x = Vec::from_iter(places.iter().flat_map(|&place| (0..length as i64).map(move |at| at.min(place) as f64)));
    let text = "(argmax(x, axis=1), argmin(-x.T, axis=0))";
    for output in subject.run(text, View::new(&x, &[series, length]).unwrap()) {
        assert_eq!(output.as_slice::<i64>().unwrap(), places);
    }
}

/// Small whole numbers far from 0 have a variance that integers give exactly.
pub fn variances_do_not_cancel(subject: &Subject) {
    let mut rng = SmallRng::seed_from_u64(3);
    for (rows, length, axis) in [(1, 100_003, 1), (300, 1000, 1), (5000, 3, 1), (33_000, 7, 0)] {
        let offsets = Vec::from_iter((0..rows * length).map(|_| rng.random_range(0..10_i64)));
        let shape = if axis == 1 { [rows, length] } else { [length, rows] };
        let laid_out =
            || (0..rows * length).map(|at| offsets[if axis == 1 { at } else { at % rows * length + at / rows }]);
        let singles = Vec::from_iter(laid_out().map(|offset| (offset + 50_000) as f32));
        let doubles = Vec::from_iter(laid_out().map(|offset| offset as f64 + 1e13));
        let call = Call::new().arg(View::new(&singles, &shape).unwrap()).arg(View::new(&doubles, &shape).unwrap());
        let text = format!("input x, y; (f64(var(x, axis={axis}, ddof=1)), std(y, axis={axis}, ddof=1)^2)");
        let outputs = subject.run(&text, call);
        let exact = |row: &[i64]| {
            let (count, sum) = (length as i64, row.iter().sum::<i64>());
            (count * row.iter().map(|offset| offset * offset).sum::<i64>() - sum * sum) as f64
                / (count * (count - 1)) as f64
        };
        let expected = Vec::from_iter(offsets.chunks(length).map(exact));
        crate::column::assert_near(&outputs[0], &expected, 1e-6);
        crate::column::assert_near(&outputs[1], &expected, 2e-15);
    }
}
