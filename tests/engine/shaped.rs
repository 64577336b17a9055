//! The layouts that compiled code reads or folds by itself, against plain loops.

use std::fmt::Debug;

use pointfuse::prelude::*;
use pointfuse::{Complex64, Element, View};

use crate::{numbers, pairwise, programs};

/// Compares a reduction along each axis of short rows, narrow columns and ragged lengths.
fn check_fold<T: Element, O: Element + PartialEq + Debug>(
    call: &str,
    element: impl Fn(f64) -> T,
    term: impl Fn(T) -> O,
    fold: impl Fn(O, O) -> O + Copy,
) {
    let data: Vec<T> = numbers(40_000).into_iter().map(element).collect();
    let by_axis = [0, 1].map(|axis| programs(&format!("{call}, axis={axis})")));
    for columns in (2..20).chain([24, 31, 50, 64, 100, 127, 132, 160, 333, 512, 516, 1001, 2047, 4099]) {
        let rows = data.len() / columns - 1;
        let at = |row: usize, column: usize| term(data[row * columns + column]);
        let expected: [Vec<O>; 2] = [
            (0..columns).map(|column| pairwise((0..rows).map(|row| at(row, column)).collect(), fold)).collect(),
            (0..rows).map(|row| pairwise((0..columns).map(|column| at(row, column)).collect(), fold)).collect(),
        ];
        for (axis, programs) in by_axis.iter().enumerate() {
            for program in programs {
                let actual: Vec<O> =
                    program.map(View::new(&data[..rows * columns], &[rows, columns]).unwrap()).unwrap();
                assert!(actual == expected[axis], "{call}, axis {axis} of {rows} by {columns}");
            }
        }
    }
}

#[test]
fn sums_and_products() {
    check_fold("sum(x*x", |x| x, |x| x * x, |a, b| a + b);
    check_fold("sum(x", |x| x as f32, |x| x, |a, b| a + b);
    check_fold("sum(x", |x| (x * 100.0) as u8, i64::from, |a, b| a + b);
    check_fold("sum(x", |x| Complex64::new(x, 1.0 / x), |z| z, |a, b| a + b);
    check_fold("prod(x", |x| 1.0 + (x - 1.25) / 64.0, |x| x, |a, b| a * b);
    check_fold("prod(x", |x| (x * 1e3) as u64 | 1, |x| x, u64::wrapping_mul);
}

#[test]
fn extrema_and_truth() {
    check_fold("amin(x", |x| x, |x| x, f64::min);
    check_fold("amax(x", |x| -x as f32, |x| x, f32::max);
    check_fold("amax(x", |x| (x * -1e9) as i64, |x| x, i64::max);
    check_fold("amin(x", |x| (x * 8e18) as u64, |x| x, u64::min);
    check_fold("any(x > 1.98", |x| x, |x| x > 1.98, |a, b| a | b);
    check_fold("all(x < 1.98", |x| x, |x| x < 1.98, |a, b| a & b);
}

#[test]
fn few_long_rows_and_a_middle_axis() {
    let data = numbers(30_000);
    for (shape @ [blocks, terms, width], program) in
        [[1, 3, 9001], [2, 5, 1061], [9, 21, 45], [40, 4, 70], [1, 8, 1030]]
            .into_iter()
            .flat_map(|shape| programs("sum(a*b, axis=1)").into_iter().map(move |program| (shape, program)))
    {
        let (a, b) = (&data[..blocks * terms * width], &data[7..7 + width]);
        let term = |at: usize, term: usize| a[(at / width * terms + term) * width + at % width] * b[at % width];
        let sum = |at: usize| pairwise((0..terms).map(|k| term(at, k)).collect(), |a, b| a + b);
        let actual: Vec<f64> = program.map((View::new(a, &shape).unwrap(), View::from(b))).unwrap();
        assert!(actual == (0..blocks * width).map(sum).collect::<Vec<_>>(), "{shape:?}");
    }
}

#[test]
fn a_sum_of_negative_zeros_keeps_its_sign() {
    for program in programs("sum(x, axis=1)") {
        let sums: Vec<f64> = program.map(View::new(&[-0.0_f64; 7000], &[1000, 7]).unwrap()).unwrap();
        assert!(sums.iter().all(|sum| sum.to_bits() == (-0.0_f64).to_bits()));
    }
}

/// Compares spaced, reversed and repeated elements that begin or end at a page that may not be read.
fn check_spaced<T: Element + bytemuck::Pod + Into<f64>>(element: impl Fn(f64) -> T) {
    let (programs, other) = (programs("f64(a) - b"), numbers(4000));
    let layouts = [-1, 2, 3, 4].map(|stride| (1, stride)).into_iter().chain([2, 3, 5, 8].map(|times| (times, 1_isize)));
    for ((times, stride), (rows, at_end)) in layouts.flat_map(|layout| [(layout, (768, true)), (layout, (771, false))])
    {
        let (rows, span) = (rows.min(other.len() / times), |rows: usize| (rows - 1) * stride.unsigned_abs() + 1);
        let data: &mut [T] = bytemuck::cast_slice_mut(crate::guarded::guarded(span(rows) * size_of::<T>(), at_end));
        data.iter_mut().zip(numbers(4000)).for_each(|(slot, x)| *slot = element(x));
        let first = if stride < 0 { data.len() - 1 } else { 0 };
        let value = |point: usize| {
            Into::<f64>::into(data[first.strict_add_signed((point / times) as isize * stride)]) - other[point]
        };
        let expected: Vec<f64> = (0..rows * times).map(value).collect();
        let a = View::strided(data, first, &[rows, 1], &[stride, 0]).unwrap();
        let b = View::new(&other[..rows * times], &[rows, times]).unwrap();
        for program in &programs {
            let actual: Vec<f64> = program.map((a.clone(), b.clone())).unwrap();
            assert!(actual == expected, "{}, stride {stride}, {times} times", T::DTYPE);
        }
    }
}

#[test]
fn spaced_and_repeated_elements() {
    check_spaced(|x| x);
    check_spaced(|x| x as f32);
    check_spaced(|x| (x * -9e3) as i16);
    check_spaced(|x| (x * 120.0) as u8);
}

#[test]
fn terms_whose_order_does_not_matter_stay_in_their_rows() {
    for program in programs("(sum(x, axis=-1), amax(f32(x), axis=-1), any(x == 77, axis=-1))") {
        for [rows, columns] in [[1, 70_001], [300, 256], [90, 768], [200, 384], [70, 1040], [3, 30_016], [9000, 16]] {
            let x: Vec<i32> = (0..rows * columns).map(|at| (at * 7919 % 10007) as i32).collect();
            let outputs = program.run(&View::new(&x, &[rows, columns]).unwrap().into()).unwrap();
            for (row, terms) in x.chunks(columns).enumerate() {
                assert_eq!(
                    outputs[0].as_slice::<i64>().unwrap()[row],
                    terms.iter().map(|&term| i64::from(term)).sum::<i64>()
                );
                assert_eq!(outputs[1].as_slice::<f32>().unwrap()[row], *terms.iter().max().unwrap() as f32);
                assert_eq!(outputs[2].as_slice::<bool>().unwrap()[row], terms.contains(&77));
            }
        }
    }
}

/// Rows with gaps between them, beside a column, where both end at a page that may not be read.
#[test]
fn rows_with_gaps_beside_a_column() {
    let (differences, sums) = (programs("a - c"), programs("sum(a - c, axis=1)"));
    for columns in [16, 17, 31, 32, 45, 62, 64, 100, 254, 256, 300, 2048, 2100] {
        let (rows, pitch) = (9000 / columns, columns + 3);
        let [data, column] = [rows * pitch - 3, rows].map(|count| {
            let memory: &mut [f32] = bytemuck::cast_slice_mut(crate::guarded::guarded(4 * count, true));
            memory.iter_mut().zip(numbers(count)).for_each(|(slot, x)| *slot = x as f32);
            &*memory
        });
        let a = View::strided(data, 0, &[rows, columns], &[pitch as isize, 1]).unwrap();
        let arguments = (a, View::new(column, &[rows, 1]).unwrap());
        let difference = |point: usize| data[point / columns * pitch + point % columns] - column[point / columns];
        let expected: Vec<f32> = (0..rows * columns).map(difference).collect();
        let totals: Vec<f32> = expected.chunks(columns).map(|row| pairwise(row.into(), |a, b| a + b)).collect();
        for (programs, expected) in [(&differences, expected), (&sums, totals)] {
            for program in programs {
                let actual: Vec<f32> = program.map(arguments.clone()).unwrap();
                assert!(actual == expected, "rows of {columns}");
            }
        }
    }
}

#[test]
fn sums_over_pairs_of_strided_points() {
    let (count, points) = (517, numbers(3 * 517));
    let term = |i: usize, j: usize| (points[3 * j] - points[3 * i]) * points[3 * j + 2];
    let expected: Vec<f64> =
        (0..count).map(|i| pairwise((0..count).map(|j| term(i, j)).collect(), |a, b| a + b)).collect();
    for program in programs("sum((p[:, 0] - p[:, :1]) * p[:, 2], axis=1)") {
        let actual: Vec<f64> = program.map(View::new(&points, &[count, 3]).unwrap()).unwrap();
        assert!(actual == expected);
    }
}

/// Compares rows that are looked up in a matrix, and windows that may pass either end of its elements.
fn check_picked<T: Element + bytemuck::Pod + Into<f64>>(element: impl Fn(f64) -> T) {
    let pairs = programs("input v, k; f64(v[k]) - v[k[::-1]] + arange(v.shape[1])");
    let windows = programs(
        "input v, k; flat = v.reshape(-1); at = k[:, None]*v.shape[1] + arange(v.shape[1]) - 5
         (where(0 <= at and at < v.size, f64(flat[at]), -1), f64(v[k, ::-1]), f64(v.reshape(1, 7, -1)[:, k][0] * 1))",
    );
    for (width, at_end) in [16, 17, 33, 100, 4099].into_iter().flat_map(|width| [(width, true), (width, false)]) {
        let data: &mut [T] = bytemuck::cast_slice_mut(crate::guarded::guarded(7 * width * size_of::<T>(), at_end));
        data.iter_mut().zip(numbers(7 * width)).for_each(|(slot, x)| *slot = element(x));
        let mut rows: Vec<i32> = (0..40_000 / width as i32).map(|at| at * at % 13 - 6).collect();
        let table = |value: &dyn Fn(usize, usize) -> f64| {
            Vec::from_iter((0..rows.len() * width).map(|point| value(point / width, point % width)))
        };
        let at = |row: usize, column: usize| data[rows[row].rem_euclid(7) as usize * width + column].into();
        let in_window = |row: usize, column: usize| {
            let position = usize::try_from(rows[row] as isize * width as isize + column as isize - 5).ok();
            position.and_then(|position| data.get(position)).map_or(-1.0, |&value| value.into())
        };
        let differences = table(&|row, column| at(row, column) - at(rows.len() - 1 - row, column) + column as f64);
        let others = [table(&in_window), table(&|row, column| at(row, width - 1 - column)), table(&at)];
        let matrix = View::new(data, &[7, width]).unwrap();
        for (pairs, windows) in std::iter::zip(&pairs, &windows) {
            let actual: Vec<f64> = pairs.map((matrix.clone(), &rows)).unwrap();
            assert!(actual == differences, "{}, rows of {width}", T::DTYPE);
            let actual = windows.run(&(matrix.clone(), &rows).into()).unwrap();
            assert!(
                actual.iter().map(|array| array.as_slice::<f64>().unwrap()).eq(&others),
                "{}, rows of {width}",
                T::DTYPE
            );
        }
        rows[5] = 7;
        for pairs in &pairs {
            let error = pairs.run(&(matrix.clone(), &rows).into()).unwrap_err();
            assert!(error.to_string().contains("index 7 is out of range for an axis of size 7"), "{error}");
        }
    }
}

#[test]
fn rows_that_are_looked_up() {
    check_picked(|x| x);
    check_picked(|x| x as f32);
    check_picked(|x| (x * -9e3) as i16);
    check_picked(|x| (x * 120.0) as u8);
}
