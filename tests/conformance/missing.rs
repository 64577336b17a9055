//! Missing values: the rules one by one, and their agreement with the same work on data that has none.

use pointfuse::{Array, Call, DType, Error, Marker, Missing, NullableArray, Scalar, View};

use crate::column::{Column, assert_holds, assert_near};
use crate::operations::special_values;
use crate::subject::{Subject, parse};

/// The bitmap of these booleans.
fn bitmap(booleans: impl IntoIterator<Item = bool>) -> Vec<u8> {
    let booleans = Vec::from_iter(booleans);
    booleans.chunks(8).map(|eight| eight.iter().rev().fold(0, |byte, &bit| byte << 1 | u8::from(bit))).collect()
}

/// Runs a formula on columns, each with whether each of its elements is present.
pub fn run(subject: &Subject, text: &str, columns: &[(Column, Vec<bool>)]) -> pointfuse::Result<Vec<NullableArray>> {
    let program = subject.program(text);
    // Each bitmap starts at another bit.
    let shifted = |(offset, (_, present)): (usize, &(Column, Vec<bool>))| {
        bitmap(std::iter::repeat_n(false, offset).chain(present.iter().copied()))
    };
    let bitmaps: Vec<_> = columns.iter().enumerate().map(shifted).collect();
    let (mut call, mut validities) = (Call::new().seed(1), Vec::new());
    for (offset, (name, (column, present))) in program.function().inputs().iter().zip(columns).enumerate() {
        call = call.bind(name, column.arg());
        if !present.is_empty() {
            validities.push((name.as_str(), View::bits(&bitmaps[offset], offset, &[present.len()])?));
        }
    }
    program.run_nullable(&call, &validities)
}

/// Reads a column in which `--` is missing. What lies under it is as harmful as can be.
pub fn with_holes(text: &str) -> (Column, Vec<bool>) {
    let present = text.split_whitespace().skip(1).map(|word| word != "--").filter(|_| text.contains("--")).collect();
    let beneath = match text.split_whitespace().next() {
        Some("bool") => "1",
        Some("c128") => "nan,1",
        Some("f32" | "f64") => "-1e30",
        _ => "9223372036854775805",
    };
    (Column::parse(&text.replace("--", beneath)), present)
}

pub fn known_values(subject: &Subject) {
    check_lines(subject, include_str!("missing.txt"));
}

/// Each line is a formula, its arguments in order, and its result.
pub fn check_lines(subject: &Subject, text: &str) {
    let lines = text.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    for line in subject.affordable(9, lines) {
        let parts: Vec<&str> = line.split(" @ ").collect();
        let [formula, arguments @ .., expected] = &parts[..] else { panic!("{line} has no result") };
        let arguments: Vec<_> = arguments.iter().map(|text| with_holes(text)).collect();
        let results = run(subject, formula, &arguments);
        if expected.split(' ').next().and_then(DType::from_name).is_none() {
            assert!(results.as_ref().is_err_and(|error| error.to_string().contains(expected)), "{line}: {results:?}");
            continue;
        }
        let result = results.unwrap_or_else(|error| panic!("{line}: {error}")).remove(0);
        let words = Vec::from_iter(expected.split_whitespace().skip(1));
        let present = Vec::from_iter((0..words.len()).map(|at| result.is_present(at)));
        assert_eq!(present, Vec::from_iter(words.iter().map(|&word| word != "--")), "{line}");
        let zero = if result.values.dtype().is_complex() { "0,0" } else { "0" };
        let expected = Column::parse(&expected.replace("--", zero));
        assert_eq!(result.values.bytes().len(), expected.bytes.len(), "{line}");
        expected.check(&result.values, |_| line.into());
    }
}

/// A reduction of all the elements gives the bits that it gives without a bitmap, and one of some gives what those
/// give alone.
pub fn reductions_in_every_type(subject: &Subject) {
    for &dtype in if subject.compiles_slowly { &[DType::I16][..] } else { &DType::ALL } {
        let extremes = if dtype.is_complex() { "" } else { "amin(x), amax(x), logsumexp(x), " };
        let text = format!("({extremes}f64(abs(sum(x))), mean(x), any(x), all(x), count(x))");
        let values = special_values(dtype);
        // These special values are finite and of one size. Adding zeros before them changes no rounding of two.
        let few = if dtype < DType::F32 {
            [8, 13]
        } else if dtype.is_float() {
            [11, 14]
        } else {
            [0, 1]
        };
        let few = few.map(|at| at % values.len());
        let some = Vec::from_iter((0..values.len()).map(|at| few.contains(&at)));
        let cases = [(vec![true; values.len()], values.clone()), (some, values.pick(few.into_iter()))];
        for (present, alone) in cases {
            let actual = run(subject, &text, &[(values.clone(), present)]).unwrap();
            for (number, (actual, expected)) in actual.iter().zip(subject.run(&text, alone.arg())).enumerate() {
                assert!(actual.is_present(0));
                Column::from(&expected).check(&actual.values, |_| format!("output {number} of {text} for {alone:?}"));
            }
        }
    }
}

/// The outputs of a formula for arguments that include the markers.
fn marked<'a>(subject: &Subject, text: &str, missing: &Missing, call: impl Into<Call<'a>>) -> Vec<Array> {
    subject.compile(&parse(text).with_missing(missing).unwrap()).run(&call.into()).unwrap()
}

pub fn markers_and_axes(subject: &Subject) {
    let masks = Missing { inputs: vec![Marker::Mask], outputs: Marker::Mask, ..Missing::default() };
    let x = View::new(&[1_i16, 2, 3, 4, 5, 6], &[2, 3]).unwrap();
    let mask = View::new(&[false, true, true, true, true, false], &[2, 3]).unwrap();
    let text = "(amax(x, axis=0), mean(x, axis=1, keepdims=true), count(x, axis=0))";
    let outputs = marked(subject, text, &masks, (x.clone(), mask));
    assert_holds(&outputs[0], &[3], &[1_i16, 0, 6]);
    assert_holds(&outputs[1], &[2, 1], &[1.0, 6.0]);
    assert_holds(&outputs[2], &[3], &[1_i64, 0, 1]);
    assert_holds(&outputs[3], &[3], &[false, true, false]);
    assert_holds(&outputs[4], &[2, 1], &[false, false]);
    assert_eq!(outputs.len(), 5);

    // A mask counts at every element that it is broadcast to.
    let outputs = marked(subject, "(count(x), mean(x))", &masks, (x, &[false, true, false]));
    assert_holds(&outputs[0], &[], &[4_i64]);
    assert_holds(&outputs[1], &[], &[3.5]);
    let outputs = marked(subject, "(mean(x), amin(f32(x)), amax(x * x))", &masks, (&[0_i64; 0], &[false; 0]));
    outputs[3..].iter().for_each(|mask| assert_holds(mask, &[], &[true]));
    let no_rows = View::new(&[0_u8; 0], &[0, 2]).unwrap();
    assert_holds(&marked(subject, "coalesce(amax(x, axis=0), 7)", &masks, (no_rows, false))[0], &[2], &[7_u8, 7]);

    let no_data = Missing { inputs: vec![Marker::NoData], ..Missing::default() };
    assert_holds(&marked(subject, "x / 2", &no_data, (&[4_i16, -9999], -9999))[0], &[2], &[2.0, f64::NAN]);
    for (mark, count) in [(f64::NAN, 2_i64), (0.1, 2), (7.0, 3)] {
        assert_holds(&marked(subject, "count(x)", &no_data, (&[0.1, 2.0, f32::NAN], mark))[0], &[], &[count]);
    }
}

pub fn nan_as_pandas_has_it(subject: &Subject) {
    let (skipping, nan) = (Missing { skips_nan: true, ..Missing::default() }, f64::NAN);
    let text = "(a - mean(a), a > 0, count(log(2 - a)), coalesce(a, 7), amax(-a*a * nan) > 0, amin(i8(a)))";
    let outputs = marked(subject, text, &skipping, &[1.0, nan, 3.0]);
    assert_holds(&outputs[0], &[3], &[-1.0, nan, 1.0]);
    assert_holds(&outputs[1], &[3], &[true, false, true]);
    assert_holds(&outputs[2], &[], &[1_i64]);
    assert_holds(&outputs[3], &[3], &[1.0, 7.0, 3.0]);
    assert_holds(&outputs[4], &[], &[false]);
    assert_holds(&outputs[5], &[], &[0_i8]);
    // The slope of a sum leaves out the terms that the sum does.
    let outputs = marked(subject, "input k, x, y; diff(sum(k*x + y), k)", &skipping, (1.0, &[2.0, 5.0], &[1.0, nan]));
    assert_holds(&outputs[0], &[], &[2.0]);

    let nullable = Missing { inputs: vec![Marker::Mask], outputs: Marker::Mask, skips_nan: true };
    let outputs = marked(subject, "a / a", &nullable, (&[0_i64, 2, 3], &[false, false, true]));
    assert_holds(&outputs[1], &[3], &[true, false, true]);
}

pub fn outputs_that_cannot_be_missing(subject: &Subject) {
    assert_holds(&subject.run("where(x > 1, null, x)", &[1_f32, 2.0])[0], &[2], &[1.0, f32::NAN]);
    let program = subject.program("where(x > 1, null, x * x)");
    for length in crate::LENGTHS {
        let mut x = vec![1_i64; length];
        assert_holds(&program.run(&(&x).into()).unwrap()[0], &[length], &x);
        x[length - 1] = 1 << 40;
        let Err(Error::Missing(error)) = program.run(&(&x).into()) else { panic!("a missing integer was stored") };
        assert!(error.hint().unwrap().contains("coalesce(..., 0)") && error.span().is_some());
        let floats = program.prepare(&(&x).into(), &[DType::F64]).and_then(|job| job.run()).unwrap();
        assert!(matches!(Column::from(&floats[0]).value(length - 1), Scalar::Float(last) if last.is_nan()));
    }
}

pub fn draws_ignore_holes(subject: &Subject) {
    let text = "s = x; for i in 0..3 { s += uniform() }; s + normal()";
    let actual = run(subject, text, &[with_holes("f64 1 -- 3")]).unwrap().remove(0);
    let plain = subject.run(text, Call::new().seed(1).arg(&[1.0, 2.0, 3.0])).remove(0);
    let plain: &[f64] = plain.as_slice().unwrap();
    assert_holds(&actual.values, &[3], &[plain[0], 0.0, plain[2]]);
}

pub fn logsumexp(subject: &Subject) {
    let inf = f64::INFINITY;
    let rows = [[1000.0, 1000.0], [0.0, -40.0], [-1000.0, -1001.0], [3.0, -inf]];
    let expected = [1000.0 + 2_f64.ln(), (-40_f64).exp(), -1000.0 + (-1_f64).exp().ln_1p(), 3.0];
    let x = View::new(rows.as_flattened(), &[4, 2]).unwrap();
    assert_near(&subject.run("logsumexp(x, axis=1)", x)[0], &expected, 4e-16);
    let edges = [inf, 1.0, inf, inf, -inf, -inf, inf, -inf, inf, f64::NAN];
    let edges = View::new(&edges, &[5, 2]).unwrap();
    assert_holds(&subject.run("logsumexp(x, axis=-1)", edges)[0], &[5], &[inf, inf, -inf, inf, f64::NAN]);

    // The derivatives are the mean and the variance of `x` under the weights `exp(k*x)`, here with a tie at the top.
    let text = "input k, x; slope = diff(logsumexp(k*x), k); (slope, diff(slope, k))";
    for k in [0.0, 0.7] {
        let x = [1.0, 2.0, 4.0, 4.0];
        let moment = |power: i32| x.iter().map(|x: &f64| x.powi(power) * (k * x).exp()).sum::<f64>();
        let mean = moment(1) / moment(0);
        let outputs = subject.run(text, (k, &x));
        assert_near(&outputs[0], &[mean], 1e-14);
        assert_near(&outputs[1], &[moment(2) / moment(0) - mean * mean], 1e-13);
    }
}
