//! `f16` and `bf16`, against their definitions in `f64`.

use pointfuse::{Call, DType, View, ViewMut};

use crate::column::{Column, assert_holds};
use crate::subject::Subject;

const HALVES: [DType; 2] = [DType::F16, DType::BF16];
const SIGN: u16 = 0x8000;

/// The bits of the fraction, and those of infinity.
fn format(half: DType) -> (i32, u16) {
    if half == DType::F16 { (10, 0x7c00) } else { (7, 0x7f80) }
}

/// The value of these bits if no exponent stood for infinity.
fn magnitude(half: DType, bits: u16) -> f64 {
    let (fraction_bits, infinity) = format(half);
    let (exponent, fraction) = (i32::from(bits >> fraction_bits), bits % (1 << fraction_bits));
    let significand = f64::from(fraction) + if exponent > 0 { 2_f64.powi(fraction_bits) } else { 0.0 };
    significand * 2_f64.powi(exponent.max(1) - i32::from(infinity >> fraction_bits) / 2 - fraction_bits)
}

pub fn value(half: DType, bits: u16) -> f64 {
    let size = match (bits & !SIGN).cmp(&format(half).1) {
        std::cmp::Ordering::Less => magnitude(half, bits & !SIGN),
        std::cmp::Ordering::Equal => f64::INFINITY,
        std::cmp::Ordering::Greater => f64::NAN,
    };
    if bits & SIGN == 0 { size } else { -size }
}

/// The bits of the nearest half, found by bisection.
pub fn nearest(half: DType, x: f64) -> u16 {
    let (mut below, mut above) = (0, format(half).1);
    while above - below > 1 {
        let middle = u16::midpoint(below, above);
        *(if magnitude(half, middle) <= x.abs() { &mut below } else { &mut above }) = middle;
    }
    let between = magnitude(half, below).midpoint(magnitude(half, above));
    let goes_down = x.abs() < between || x.abs() == between && below % 2 == 0;
    if x.is_nan() {
        !SIGN
    } else {
        (if goes_down { below } else { above }) | if x.is_sign_negative() { SIGN } else { 0 }
    }
}

fn column(half: DType, values: impl IntoIterator<Item = f64>) -> Column {
    Column::from_parts(half, values.into_iter().map(|x| nearest(half, x).into()))
}

pub fn every_half_converts(subject: &Subject) {
    for half in HALVES {
        let all = Column::from_parts(half, 0..1 << 16);
        let values = Vec::from_iter((0..=u16::MAX).map(|bits| value(half, bits)));
        let outputs = subject.run("(f64(x), x * 3, f32(x[::-1][::-1]))", all.arg());
        assert_holds(&outputs[0], &[values.len()], &values);
        column(half, values.iter().map(|x| x * 3.0)).check(&outputs[1], |_| format!("thrice each {half}"));
        assert_holds(&outputs[2], &[values.len()], &Vec::from_iter(values.iter().map(|&x| x as f32)));

        // The ties, and their neighbours in each type. Rounding an `f64` to `f32` first would make those ties too.
        let ties = (0..format(half).1).step_by(7).chain([format(half).1 - 1]);
        let ties = ties.map(|bits| magnitude(half, bits).midpoint(magnitude(half, bits + 1)));
        let around =
            |x: f64| [x, -x, x.next_up(), -x.next_down(), (x as f32).next_up().into(), (x as f32).next_down().into()];
        let doubles = Vec::from_iter(ties.flat_map(around).chain([1e300, -1e-300, f64::NAN, f64::INFINITY]));
        let outputs = subject.run(&format!("({half}(x), {half}(f32(x)))"), &doubles);
        column(half, doubles.iter().copied()).check(&outputs[0], |at| format!("{half} of {}", doubles[at]));
        column(half, doubles.iter().map(|&x| (x as f32).into())).check(&outputs[1], |_| format!("{half} of f32"));
    }
}

pub fn results_of_halves(subject: &Subject) {
    let cases = [
        // The work is in `f32`, and only the result is rounded.
        ("x * 1000 * 1000 / 1e6", "f16 300 0.1", "f16 300 0.1"),
        ("f32(f16(x * 1000) / 1000)", "f16 300", "f32 inf"),
        ("sum(broadcast_to(x[0], 5000))", "f16 1", "f16 5000"),
        ("f32(sum(broadcast_to(x[0], 70001)))", "bf16 1", "f32 70001"),
        ("x - mean(x)", "bf16 1 2 6", "bf16 -2 -1 3"),
        ("mean(x, where=x > 1)", "f16 1 2 6", "f16 4"),
        ("median(x)", "f16 1 2 6", "f16 2"),
        ("cumsum(x)", "f16 2048 1 1", "f16 2048 2048 2050"),
        ("sum(x, by=x > 1)", "f16 1 2 6", "f16 1 8"),
        ("x[i16(x)]", "f16 2 0 1", "f16 1 2 0"),
        ("stack((x * 2, x))[0]", "bf16 2 3", "bf16 4 6"),
        ("s = 0; for i in 0..3 { s = s + x }; s", "f16 2", "f16 6"),
        ("s = x; for i in 0..3 { s = s + f32(x) }; s", "f16 2", "f32 8"),
        ("where(f32(x) > 1, x, 0.5)", "f16 1 2", "f16 0.5 2"),
        ("stack((x, i16(x)))[0]", "f16 2", "f32 2"),
        ("x + u8(x)", "f16 2", "f16 4"),
        ("x + i16(x)", "f16 2", "f32 4"),
        ("x + i32(x)", "f16 2", "f64 4"),
        ("x + bf16(x)", "f16 2", "f32 4"),
        ("abs(x * 1i)", "f16 2", "f32 2"),
        ("nan_to_num(x) > 6e4", "f16 inf", "bool 1"),
        ("diff(x * x, x)", "f16 3", "f16 6"),
        ("x == 0.1", "f16 0.1 0.2", "bool 1 0"),
        ("x[::-1] <= -9999", "bf16 1 -9999", "bool 1 0"),
        ("shift(x, 1) == 0.1", "f16 0.1 0.2", "bool 0 1"),
        ("where(x > 0, x, x[::-1]) == 0.1", "f16 0.1 -1", "bool 1 1"),
        ("amin(x, where=x > 0) == 0.1", "f16 0.1 -1", "bool 1"),
        ("amax(stack((x, x)), axis=0) == 0.1", "bf16 0.1 -1", "bool 1 0"),
        ("cummax(valid_where(x > -2, x)) == 0.1", "f16 0.1 -1", "bool 1 1"),
        ("f16(x)", "i64 2049 2051 -70000", "f16 2048 2052 -inf"),
        ("bf16(x)", "i32 33685505", "bf16 33816576"),
    ];
    for (text, x, expected) in cases {
        let outputs = subject.run(text, Column::parse(x).arg());
        Column::parse(expected).check(&outputs[0], |_| format!("{text} of {x}"));
    }
    let mut bytes = [0; 4];
    let mut into_halves = |call: &Call| {
        let out = ViewMut::from_bytes(&mut bytes, DType::F16, 0, &[2], &[2]).unwrap();
        subject.program("x + x").run_into(call, &mut [out])
    };
    let refusal = into_halves(&View::from(&[1_u16, 2][..]).into()).unwrap_err().to_string();
    assert!(refusal.contains("storing it as f16 could lose values"), "{refusal}");
    into_halves(&View::from(&[0.05, -1.0][..]).into()).unwrap();
    assert_eq!(bytes[..], Column::parse("f16 0.1 -2").bytes);
}
