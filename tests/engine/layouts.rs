//! Seeded random shapes and strides, against indexing by hand.

use pointfuse::prelude::*;
use pointfuse::{Call, Cpu, View, ViewMut, math};
use rand::prelude::*;

use crate::{numbers, pairwise, programs};

struct Layout {
    offset: usize,
    shape: Vec<usize>,
    strides: Vec<isize>,
    span: usize,
}

impl Layout {
    /// Any order of axes, some reversed, some with gaps, and if `broadcasts` some of extent 1.
    fn new(rng: &mut SmallRng, shape: &[usize], broadcasts: bool) -> Layout {
        let shape: Vec<usize> =
            shape.iter().map(|&n| if broadcasts && rng.random_ratio(1, 3) { 1 } else { n }).collect();
        let mut order: Vec<usize> = (0..shape.len()).rev().collect();
        if rng.random_ratio(1, 3) {
            order.shuffle(rng);
        }
        let (mut strides, mut span, mut offset) = (vec![0; shape.len()], 1, 0);
        for axis in order {
            let step = if span == 1 && rng.random_ratio(1, 4) {
                rng.random_range(2..6)
            } else {
                span + rng.random_range(0..5) / 4
            };
            let reversed = rng.random_ratio(1, 6);
            strides[axis] = if reversed { -(step as isize) } else { step as isize };
            offset += if reversed { step * (shape[axis] - 1) } else { 0 };
            span = step * shape[axis];
        }
        let lead = rng.random_range(0..9);
        Layout { offset: offset + lead, shape, strides, span: span + lead }
    }

    fn position(&self, index: &[usize]) -> usize {
        let along = |axis: usize| (index[axis] % self.shape[axis]) as isize * self.strides[axis];
        self.offset.strict_add_signed((0..index.len()).map(along).sum())
    }

    fn view<'a>(&self, data: &'a [f64]) -> View<'a> {
        View::strided(data, self.offset, &self.shape, &self.strides).unwrap()
    }
}

fn indices(shape: &[usize]) -> impl Iterator<Item = Vec<usize>> {
    let index =
        |at: usize| (0..shape.len()).map(|k| at / shape[k + 1..].iter().product::<usize>() % shape[k]).collect();
    (0..shape.iter().product()).map(index)
}

fn shape(rng: &mut SmallRng) -> Vec<usize> {
    let rank = *[1, 2, 2, 2, 3, 3, 4].choose(rng).unwrap();
    loop {
        let extent = |_| *[1, 2, 3, 4, 7, 16, 33, 50, 65, 127, 300, 530, 2100, 9001, 70_001].choose(rng).unwrap();
        let shape: Vec<usize> = (0..rank).map(extent).collect();
        if shape.iter().product::<usize>() < 80_000 {
            return shape;
        }
    }
}

#[test]
fn element_wise() {
    let (programs, data) = (programs("exp(a) - log(b) * c"), numbers(1 << 20));
    let plain = |a: f64, b: f64, c: f64| math::exp(a) - math::log(b) * c;
    let closure = Cpu.create_program(plain).unwrap();
    let mut rng = SmallRng::seed_from_u64(1);
    for _ in 0..200 {
        let shape = shape(&mut rng);
        let [a, b, c, out] = [true, true, true, false].map(|broadcasts| Layout::new(&mut rng, &shape, broadcasts));
        let value = |index: &[usize]| plain(data[a.position(index)], data[b.position(index)], data[c.position(index)]);
        let (mut expected, mut packed) = (vec![-7.0; out.span], Vec::new());
        for index in indices(&shape) {
            packed.push(value(&index));
            expected[out.position(&index)] = packed[packed.len() - 1];
        }
        let call = Call::from((a.view(&data), b.view(&data), c.view(&data))).shape(&shape);
        for program in &programs {
            let mut actual = vec![-7.0; out.span];
            let view = ViewMut::strided(&mut actual, out.offset, &shape, &out.strides).unwrap();
            program.run_into(&call, &mut [view]).unwrap();
            assert!(actual == expected, "shape {shape:?}, strides {:?}", [&a, &b, &c, &out].map(|l| &l.strides));
        }
        assert!(closure.map(call).unwrap() == packed, "closure, shape {shape:?}");
    }
}

#[test]
fn reductions() {
    let data = numbers(1 << 20);
    let mut rng = SmallRng::seed_from_u64(2);
    let axes = [None, Some(0), Some(1), Some(2), Some(3)];
    let by_axis =
        axes.map(|axis| programs(&format!("sum(a * exp(b){})", axis.map_or(String::new(), |k| format!(", axis={k}")))));
    for _ in 0..200 {
        let shape = shape(&mut rng);
        let [a, b] = [false, true].map(|broadcasts| Layout::new(&mut rng, &shape, broadcasts));
        let choice = rng.random_range(0..=shape.len());
        let is_reduced = |k: usize| axes[choice].is_none_or(|axis| axis == k);
        let mut terms = std::collections::BTreeMap::<Vec<usize>, Vec<f64>>::new();
        for index in indices(&shape) {
            let kept = (0..shape.len()).filter(|&k| !is_reduced(k)).map(|k| index[k]).collect();
            terms.entry(kept).or_default().push(data[a.position(&index)] * math::exp(data[b.position(&index)]));
        }
        let expected: Vec<f64> = terms.into_values().map(|terms| pairwise(terms, |a, b| a + b)).collect();
        for program in &by_axis[choice] {
            let actual: Vec<f64> = program.map((a.view(&data), b.view(&data))).unwrap();
            assert!(
                actual == expected,
                "shape {shape:?}, axis {:?}, strides {:?}",
                axes[choice],
                [&a.strides, &b.strides]
            );
        }
    }
}

#[test]
fn every_length_and_alignment_near_the_vector_widths() {
    let data: Vec<f32> = numbers(5000).iter().map(|&x| x as f32).collect();
    for program in programs("x * 3 - 1") {
        for length in (0..200).chain(2040..2060).chain([4097]) {
            let (start, mut out) = (length % 17, vec![9.0_f32; length + 40]);
            program.map_into(&data[3..3 + length], &mut out[start..start + length]).unwrap();
            let expected =
                |i: usize| if (start..start + length).contains(&i) { data[3 + i - start] * 3.0 - 1.0 } else { 9.0 };
            assert!(out.iter().enumerate().all(|(i, &y)| y == expected(i)), "length {length}");
        }
    }
}

#[test]
fn transposed_operands() {
    let data = numbers(1 << 18);
    for (program, [rows, columns]) in
        programs("a - 2*b").iter().flat_map(|p| [[70, 2500], [33, 264], [12, 999]].map(|s| (p, s)))
    {
        let a = View::strided(&data, 3, &[rows, columns], &[1, rows as isize + 30]).unwrap();
        let out: Vec<f64> = program.map((a, View::new(&data[..rows * columns], &[rows, columns]).unwrap())).unwrap();
        let expected = |at: usize| data[3 + at / columns + at % columns * (rows + 30)] - 2.0 * data[at];
        assert!(out.iter().enumerate().all(|(at, &y)| y == expected(at)), "{rows} by {columns}");
    }
    let (square, all) = (View::strided(&data, 0, &[500, 300], &[1, 500]).unwrap(), &data[..150_000]);
    let in_order = (0..all.len()).map(|at| all[at / 300 + at % 300 * 500]).collect();
    let expected = [pairwise(in_order, |a, b| a + b), all.iter().copied().fold(0.0, f64::max)];
    for (text, expected) in ["sum(a)", "amax(a)"].into_iter().zip(expected) {
        programs(text).iter().for_each(|program| assert_eq!(program.map(square.clone()).ok(), Some(vec![expected])));
    }
}

#[test]
fn interleaved_operands() {
    let data = numbers(1 << 18);
    for (program, rows) in programs("a - 2*b").iter().flat_map(|program| [2, 7, 31].map(|rows| (program, rows))) {
        let (shape, interleaved) = ([rows, 100_003 / rows], [1, rows as isize]);
        let (a, b) = (View::strided(&data, 0, &shape, &interleaved).unwrap(), &data[..rows * shape[1]]);
        let call = Call::from((a, View::new(b, &shape).unwrap()));
        let expected = |row: usize, column: usize| data[row + column * rows] - 2.0 * b[row * shape[1] + column];
        let mut out = vec![0.0; b.len()];
        program.map_into(call.clone(), &mut out).unwrap();
        assert!(out.iter().enumerate().all(|(at, &y)| y == expected(at / shape[1], at % shape[1])), "{rows} rows");
        program.run_into(&call, &mut [ViewMut::strided(&mut out, 0, &shape, &interleaved).unwrap()]).unwrap();
        assert!(out.iter().enumerate().all(|(at, &y)| y == expected(at % rows, at / rows)), "{rows} rows");
    }
}

/// Each row has terms left after the last step of the code, and its values are padded for the tree.
#[test]
fn reductions_of_ragged_rows() {
    let data = numbers(1 << 18);
    let programs = programs("(sum(sqrt(a*a + 1)/a + exp(a)*0, axis=1), amin(a, axis=1), argmax(a, axis=1))");
    for shape @ [rows, columns] in [[200, 998], [37, 2049], [3, 70_001], [400, 513], [50, 4112]] {
        let data = &data[..rows * columns];
        let terms = |row: &[f64]| Vec::from_iter(row.iter().map(|a| (a * a + 1.0).sqrt() / a));
        let sums = Vec::from_iter(data.chunks(columns).map(|row| pairwise(terms(row), |a, b| a + b)));
        let least = Vec::from_iter(data.chunks(columns).map(|row| row.iter().copied().fold(f64::MAX, f64::min)));
        let place = |row: &[f64]| (0..columns).rev().max_by(|&a, &b| row[a].total_cmp(&row[b])).unwrap() as i64;
        for program in &programs {
            let outputs = program.run(&Call::from(View::new(data, &shape).unwrap())).unwrap();
            assert_eq!([0, 1].map(|at| outputs[at].as_slice::<f64>().unwrap()), [&sums[..], &least], "{shape:?}");
            assert_eq!(outputs[2].as_slice::<i64>().unwrap(), Vec::from_iter(data.chunks(columns).map(place)));
        }
    }
}

/// A row that is one step reads the same vector as the row before it. A long sum is read in several streams at once.
#[test]
fn products_of_matrices_and_vectors() {
    let data = numbers(1 << 21);
    let programs = programs("input a, b; (sum(a*b, axis=1), sum(a*a))");
    for shape @ [rows, columns] in [[5000, 333], [300, 512], [1001, 2000], [9000, 100]] {
        let (a, b) = (&data[..rows * columns], &data[7..][..columns]);
        let dot = |a: &[f64], b: &[f64]| pairwise(a.iter().zip(b).map(|(a, b)| a * b).collect(), |a, b| a + b);
        let products = Vec::from_iter(a.chunks(columns).map(|row| dot(row, b)));
        for program in &programs {
            let outputs = program.run(&Call::from(View::new(a, &shape).unwrap()).arg(b)).unwrap();
            assert_eq!(
                [0, 1].map(|at| outputs[at].as_slice::<f64>().unwrap()),
                [&products[..], &[dot(a, a)]],
                "{shape:?}"
            );
        }
    }
}

/// One batch takes many rows, whose inputs may be strided, or count the rows or the columns.
#[test]
fn strided_and_counted_rows() {
    let data = numbers(1 << 18);
    let programs = programs(
        "input a, k; a[:, ::-1] + 2*a[:, k] + 4*a[:, 0:1] + arange(a.shape[1]) + 8*arange(a.shape[0])[:, None]",
    );
    for (rows, columns, apart) in [(300, 16, 1), (700, 45, 2), (9, 1999, 3), (270, 301, 1)] {
        let element = |row: usize, column: usize| data[row * (columns * apart + 1) + column * apart];
        let a = View::strided(&data, 0, &[rows, columns], &[(columns * apart + 1) as isize, apart as isize]).unwrap();
        let picks = Vec::from_iter((0..columns).map(|column| (column * 7 % columns) as i64));
        let expected =
            Vec::from_iter((0..rows * columns).map(|at| (at / columns, at % columns)).map(|(row, column)| {
                let picked = element(row, columns - 1 - column) + 2.0 * element(row, picks[column] as usize);
                picked + 4.0 * element(row, 0) + column as f64 + (8 * row) as f64
            }));
        for program in &programs {
            let outputs = program.run(&Call::from(a.clone()).arg(&picks)).unwrap();
            assert_eq!(outputs[0].as_slice::<f64>().unwrap(), expected, "{rows} by {columns}");
        }
    }
}

/// Each matrix has its columns packed, and a row of it is cut into runs of as many terms as divide it.
#[test]
fn reductions_of_transposed_matrices() {
    let data = numbers(1 << 18);
    let programs = programs("(sum(a*a, axis=(1, 2)), prod(1 + (a - 1.25)/64, axis=(1, 2)))");
    for shape @ [planes, rows, columns] in [[1, 300, 512], [3, 77, 200], [2, 4100, 4], [1, 64, 4096], [5, 129, 66]] {
        let a = View::strided(&data, 0, &shape, &[(rows * columns) as isize, 1, rows as isize]).unwrap();
        let in_order = |plane: usize, term: fn(f64) -> f64| {
            let element = |at: usize| data[plane * rows * columns + at / columns + at % columns * rows];
            Vec::from_iter((0..rows * columns).map(element).map(term))
        };
        let sums = Vec::from_iter((0..planes).map(|plane| pairwise(in_order(plane, |a| a * a), |a, b| a + b)));
        let factors = |plane: usize| in_order(plane, |a| 1.0 + (a - 1.25) / 64.0);
        let products = Vec::from_iter((0..planes).map(|plane| pairwise(factors(plane), |a, b| a * b)));
        for program in &programs {
            let outputs = program.run(&Call::from(a.clone())).unwrap();
            assert_eq!([0, 1].map(|at| outputs[at].as_slice::<f64>().unwrap()), [&sums[..], &products], "{shape:?}");
        }
    }
}

#[test]
fn bytes_in_place_at_every_alignment() {
    for (program, start) in programs("u8(x + 1)").iter().flat_map(|program| (0..64).map(move |start| (program, start)))
    {
        let mut bytes = vec![1_u8; 5000];
        program.run_into(&Call::from(pointfuse::Arg::output(0)), &mut [(&mut bytes[start..]).into()]).unwrap();
        assert!(bytes.iter().enumerate().all(|(at, &byte)| byte == 1 + u8::from(at >= start)), "from {start}");
    }
}

#[test]
fn outputs_larger_than_the_cache() {
    let data = numbers(1_200_003);
    for program in programs("(x + 1, x * 2)") {
        let (mut first, mut second) = (vec![0.0; data.len() + 1], vec![0.0; data.len() + 1]);
        program.run_into(&Call::from(&data), &mut [(&mut first[1..]).into(), (&mut second[1..]).into()]).unwrap();
        assert!(data.iter().enumerate().all(|(i, x)| (first[i + 1], second[i + 1]) == (x + 1.0, x * 2.0)));
    }
    let triples = Cpu.create_program(|x: f64| [x as f32, 1.0, -x as f32]).unwrap().map(&data.repeat(2)).unwrap();
    assert!(triples.iter().zip(data.iter().cycle()).all(|(&triple, &x)| triple == [x as f32, 1.0, -x as f32]));
}

#[test]
fn loops_that_end_at_different_times() {
    let next = |&n: &i64| (n != 1).then_some(if n % 2 == 0 { n / 2 } else { 3 * n + 1 });
    let steps = |n: i64| std::iter::successors(Some(n), next).count() as i64 - 1;
    let expected: Vec<i64> = (1..30_000).map(|n| n + 1000 * steps(n)).collect();
    let collatz = "v = x; for n in 0..1000 while v != 1 { v = where(v % 2 == 0, v // 2, 3*v + 1) }";
    for program in programs(&format!("{collatz}; x + 1000*n")) {
        let mut values: Vec<i64> = (1..30_000).collect();
        program.run_into(&Call::from(pointfuse::Arg::output(0)), &mut [(&mut values[..]).into()]).unwrap();
        assert!(values == expected);
    }
    for program in programs(&format!("{collatz}; sum(x + 1000*n)")) {
        assert_eq!(program.map(1..30_000_i64).ok(), Some(vec![expected.iter().sum::<i64>()]));
    }
}
