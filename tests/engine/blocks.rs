use pointfuse::prelude::*;
use pointfuse::{Block, Call, Complex64, CpuProgram, Element, Error, Function, ViewMut};

use crate::counting::without_allocating;
use crate::{HARD_VALUES, maths_calls, numbers, programs};

/// The outputs of a block for the signal `x` and the control `k`, in blocks of lengths that keep changing.
fn in_blocks<T: Element>(what: &str, block: &mut Block<T>, x: &[T], outputs: usize) -> Vec<Vec<T>> {
    let mut results = vec![x.to_vec(); outputs];
    let (mut start, mut lengths) = (0, [0, 3, 1, 64, 17, 600].into_iter().cycle());
    while start < x.len() {
        let part = start..x.len().min(start + lengths.next().unwrap());
        let mut outs: Vec<&mut [T]> = results.iter_mut().map(|result| &mut result[part.clone()]).collect();
        without_allocating(what, || block.process(&[&x[part.clone()]], &[0.3], &mut outs)).unwrap();
        start = part.end;
    }
    results
}

/// The same from one call on the whole signal.
fn at_once<T: Element>(program: &CpuProgram<Function>, x: &[T]) -> Vec<Vec<T>> {
    let mut results = vec![x.to_vec(); program.function().outputs().len()];
    let mut outs: Vec<ViewMut> = results.iter_mut().map(|result| result[..].as_mut().into()).collect();
    program.run_into(&Call::new().bind_all([("x", x)]).bind("k", 0.3).seed(7), &mut outs).unwrap();
    drop(outs);
    results
}

fn check<T: Element + std::fmt::Debug>(text: &str, x: &[T]) {
    for program in programs(text) {
        let mut block = program.block::<T>(&["x"], &["k"]).unwrap_or_else(|error| panic!("{text}: {error}"));
        block.set_seed(7);
        let whole = at_once(&program, x);
        // As text, NaN equals NaN, and -0 is not 0.
        assert!(format!("{:?}", in_blocks(text, &mut block, x, whole.len())) == format!("{whole:?}"), "{text}");
    }
}

#[test]
fn blocks_give_the_bits_of_one_call_and_never_allocate() {
    let doubles: Vec<f64> = numbers(1200).iter().map(|x| x - 1.2).collect();
    let singles: Vec<f32> = doubles.iter().map(|&x| x as f32).collect();
    for text in [
        "tanh(exp(k) * x)",
        "a = 0; b = 0; scan { y = k*x + a; a = 0.2*x - 0.5*y + b; b = 0.1*x - k*k*y }; (y, b)",
        "low = x[0]; scan { low += k*(x - low) }; high = 0; scan { high = 0.9*high + (x - low) }; sin(high * 1e9)",
        "phase = 0; scan { needs x; phase = (phase + k/7) % 1 }; x * sin(2*pi*phase)",
        "n = 0; on = false; scan { n += 1; on = x > 0.5 or on and x > -0.5 }; where(on and n % 3 == 0, x, 0)",
        "(x + shift(x, 1, edge=0) - shift(2*x, 5, edge=k), shift(x, 2), cumsum(x), cummax(x))",
        "z = 1; scan { z = z * exp(1i*k) * 0.9 + x }; real(z)",
        "y = k; scan { for i in 0..9 while abs(y) < 2 { y = 1.5*y + x }; y /= 4 }; y",
        "y = x; for i in 0..50 while y < 9 { y = y*y + k }; y",
        "y = 0; scan { y = k*y + x*normal() }; y + uniform()",
        "last = 0; scan { last = coalesce(where(x > 0, x, null), last) }; last",
    ] {
        check(text, &doubles);
        check(text, &singles);
    }
    check("peak = 0; scan { peak = max(peak, x) }; peak", &[3_i16, -9, 40, 2, 41, 7]);
    check("z = 0; scan { z = z*k + sqrt(x) }; z", &[Complex64::I, Complex64::new(-4.0, 1e300), Complex64::ONE]);
}

#[test]
fn no_rare_case_allocates() {
    let xs: Vec<f64> = HARD_VALUES.iter().flat_map(|&x| [x; HARD_VALUES.len()]).collect();
    let (ys, mut out) = (HARD_VALUES.repeat(HARD_VALUES.len()), xs.clone());
    for text in maths_calls() {
        for program in programs(&text) {
            let mut block = program.block::<f64>(&["x", "y"], &[]).unwrap();
            without_allocating(&text, || block.process(&[&xs, &ys], &[], &mut [&mut out])).unwrap();
        }
    }
}

#[test]
fn a_clone_goes_its_own_way_and_a_reset_starts_again() {
    for program in programs("total = start; scan { total += gain*x }; total") {
        let mut left = program.block::<f64>(&["x"], &["spare", "gain", "start"]).unwrap();
        let next = |block: &mut Block<f64>, gain: f64| {
            let mut samples = [1.0, 2.0];
            block.process_in_place(&mut [&mut samples], &[f64::NAN, gain, 100.0 * gain]).unwrap();
            samples
        };
        assert_eq!(next(&mut left, 1.0), [101.0, 103.0]);
        let mut right = left.clone();
        assert_eq!(next(&mut left, 2.0), [105.0, 109.0]);
        assert_eq!(next(&mut right, 3.0), [106.0, 112.0]);
        left.reset();
        assert_eq!(next(&mut left, 2.0), [202.0, 206.0]);
    }
}

#[test]
fn errors_do_not_allocate_either() {
    for program in programs("n = 1; scan { n *= i64(x) }; f64(n)") {
        let (mut block, mut out) = (program.block::<f64>(&["x"], &[]).unwrap(), [0.0; 3]);
        let mut fail = |x: &[f64], controls: &[f64]| {
            Error::from(without_allocating("an error", || block.process(&[x], controls, &mut [&mut out])).unwrap_err())
        };
        assert!(fail(&[1.0; 2], &[]).to_string().contains("equal lengths"));
        assert_eq!(fail(&[1.0; 3], &[1.0]).to_string(), "the block has 1 signal, 0 controls and 1 output");
        assert!(matches!(fail(&[1e10; 3], &[]), Error::Overflow(_)));
        assert_eq!(out, [1e10, 0.0, 0.0]);
        block.process(&[&[2.0; 3]], &[], &mut [&mut out]).unwrap();
        assert_eq!(out, [2e10, 4e10, 8e10]);
    }
}

#[test]
fn what_needs_the_whole_stream_is_refused_where_it_stands() {
    for (text, place) in [("x - mean(x)", "mean"), ("1 + shift(x, -1)", "shift"), ("2 * x[::-1]", "[")] {
        let Err(Error::Formula(error)) = programs(text)[0].block::<f32>(&["x"], &[]) else { panic!("{text}") };
        assert!(text[error.span().unwrap()].starts_with(place), "{text}: {error:?}");
    }
    let refusal = |controls| programs("x*k")[0].block::<f32>(&["x"], controls).unwrap_err().to_string();
    assert_eq!(refusal(&[]), "`k` is neither a signal nor a control");
    assert_eq!(refusal(&["k", "x"]), "`x` is listed twice");
}
