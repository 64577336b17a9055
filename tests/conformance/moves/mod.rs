//! Views, look-ups and neighbours.

mod script;
mod statistics;
pub mod table;

use pointfuse::prelude::*;
use pointfuse::{Arg, Array, Call, Error, View, ViewMut};
use rand::prelude::*;
use script::Script;

use crate::subject::{Subject, parse};

/// The elements of an array of `f64`, `i64` or `bool`, as text.
pub fn shown(array: &Array) -> String {
    let words: Vec<String> = match (array.as_slice::<f64>(), array.as_slice::<i64>()) {
        (Ok(floats), _) => floats.iter().map(|value| (value + 0.0).to_string()).collect(),
        (_, Ok(integers)) => integers.iter().map(i64::to_string).collect(),
        _ => array.as_slice::<bool>().unwrap().iter().map(bool::to_string).collect(),
    };
    words.join(" ")
}

/// Runs a formula on whichever of a few arrays it names.
fn run(subject: &Subject, text: &str) -> Result<String, Error> {
    const X: [f64; 5] = [1.0, 4.0, 9.0, 16.0, 25.0];
    const M: [f64; 6] = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0];
    let program = subject.compile(&text.parse()?);
    let argument = |name: &str| match name {
        "x" => Arg::from(View::from(&X[..])),
        "m" => View::new(&M, &[2, 3]).unwrap().into(),
        "i" => View::from(&[2_i64, -1, 0][..]).into(),
        "wild" => View::from(&[1, i64::MAX, -6][..]).into(),
        "none" => View::from(&X[..0]).into(),
        "k" => 2.into(),
        _ => 0.5.into(),
    };
    let call =
        program.function().inputs().iter().fold(Call::new().seed(1), |call, name| call.bind(name, argument(name)));
    Ok(program.run(&call)?.iter().map(shown).collect::<Vec<_>>().join("; "))
}

pub fn random_scripts(subject: &Subject) {
    let asked = std::env::var("POINTFUSE_SEEDS").map(|count| count.parse().unwrap());
    for seed in 0..asked.unwrap_or(if subject.compiles_slowly { 12 } else { 600 }) {
        let mut random = SmallRng::seed_from_u64(seed);
        let mut dice = |sides: usize| random.random_range(0..sides);
        let mut script = Script::new(&mut dice, if seed % 12 == 0 { 100_000 } else { 3000 });
        let function = parse(&script.text);
        assert_eq!(parse(&function.to_string()), function, "{}", script.text);
        script.check(&*subject.compile(&function), |bytes| vec![0; bytes].leak());
    }
}

pub fn values_of_moves(subject: &Subject) {
    let cases = [
        ("x[k:-1], x[::-k], x[-1], x.size, m.ndim, m.shape[-1], len(m)", "9 16; 25 9 1; 25; 5; 2; 3; 2"),
        ("m.T, m[:, ::-1], m[..., 1], m[[1, 0], i[1:]], m[i[1:]]", "1 4 2 5 3 6; 3 2 1 6 5 4; 2 5; 6 1; 4 5 6 1 2 3"),
        ("h, w = m.shape; (arange(h * w), arange(7, 2, -2), m.T.reshape(h, w))", "0 1 2 3 4 5; 7 5 3; 1 4 2 5 3 6"),
        ("sum(m * [0.5, 0.25, 1], axis=-1), stack([x[:2], a], axis=-1)", "4 9.25; 1 0.5 4 0.5"),
        ("fn f(u, v) = (v, -u); p, q = f(x[0], x[1]); f(p, q)", "-1; -4"),
        (
            "x in [4, 16], x not in m, isin(m, x)",
            "false true false true false; false false true true true; true false false true false false",
        ),
        (
            "shift(x, 1), shift(i, -k, edge=0), roll(m, 1), roll(m, (1, 1), (0, 1))",
            "NaN 1 4 9 16; 0 0 0; 6 1 2 3 4 5; 6 4 5 3 1 2",
        ),
        (
            "searchsorted(x, [4, 0, 30, nan]), searchsorted(x, [4, nan], side='right'), searchsorted(none, a)",
            "1 0 5 5; 2 5; 0",
        ),
        (
            "interp([0, 1, 6.5, 25, 26, nan], x, x*2), interp(x, [2, 9], [0, 7], left=-1, right=nan)",
            "2 2 13 50 50 NaN; -1 2 7 NaN NaN",
        ),
        ("where(abs(wild) < 5, x[wild], 0), where(k > 2, none[k], 1), take(x, wild, mode='clip')", "4 0 0; 1; 4 25 1"),
        ("s = 0; for j in 0..9 while j < 5 { s += x[j] }; s", "55"),
        ("u = x; for t in 0..3 while u < 20 { u = u + shift(u, 1, edge=0) }; (u, t)", "1 7 24 25 25; 3 3 3 1 0"),
        (
            "diff(sum(shift(a*x, 1, edge=a) * x), a), diff(interp(a, [0, 2], [1, 9]), a), diff([a*a, 3][::-1], a)",
            "585; 4; 0 1",
        ),
        ("u = x; for t in 0..9 while amax(u) > k { u = u / 2 + 0*sum(u) }; (u[-1], t)", "1.5625; 4"),
        ("s = a; for t in 0..k { s = sum(s * x[t:t + 2]) }; (s, diff(s, a))", "32.5; 65"),
        (
            "u = x[1:]; r = u + uniform(); (diff(u*u, u), r[::-1][0] == r[-1], amax(r - u) > amin(r - u))",
            "8 18 32 50; true; true",
        ),
    ];
    for (text, expected) in cases {
        assert_eq!(run(subject, text).unwrap_or_else(|error| panic!("{text}: {error}")), expected, "{text}");
    }
}

pub fn refusals_of_moves(subject: &Subject) {
    let cases = [
        ("x[wild[:2]]", "index 9223372036854775807 is out of range for an axis of size 5"),
        ("sum(sin(x)[wild[2:]])", "index -6 is out of range for an axis of size 5"),
        ("x[:1][i[:1]]", "index 2 is out of range for an axis of size 1"),
        ("m[k]", "index 2 is out of range for an axis of size 2"),
        ("none[0]", "index 0 is out of range for an axis of size 0"),
        ("s = 0; for j in 0..9 { s += x[j] }; s", "index 5 is out of range for an axis of size 5"),
        ("shift(x[wild[::2]], 1, edge='wrap')[[0, 1, 0]]", "index -6 is out of range"),
        ("x[0, 0]", "an array of shape (5,) cannot take 2 indices"),
        ("x[a]", "an index must be an integer, not f64"),
        ("x[x > 1]", "where(mask, a, b)"),
        ("x[i[0]:]", "the bound of a slice must follow from plain integers and shapes"),
        ("x[::0]", "the step of a slice cannot be 0"),
        ("reshape(x, (2, -1))", "an array of shape (5,) cannot take the shape (2, 2)"),
        ("transpose(m, (0, 0))", "must name each axis"),
        ("shift(x, 1, axis=1)", "there is no axis 1 to shift along in the shape (5,)"),
        ("shift(x, 1, edge='left')", "`edge` must be one of"),
        ("x[1:] + x", "the shapes (4,) and (5,) do not broadcast"),
        ("x.shape + 1", "a shape is not a value"),
        ("(())", "needs at least one output"),
        ("diff(x[1:] * x[:-1], x)", "only by a scalar, and `x` is an array"),
        ("u = x; for t in 0..i[0] { u = shift(u, 1) }; u", "needs plain bounds"),
        ("u = x; for t in 0..10^12 { u = shift(u, 1) }; u", "exceeds the limit"),
        ("arange(10^12)[:, None] + arange(10^12)", "too many elements"),
    ];
    for (text, expected) in cases {
        let error = run(subject, text).expect_err(text).to_string();
        assert!(error.contains(expected), "{text}: {error}");
    }
}

pub fn outputs_over_their_inputs(subject: &Subject) {
    let old: Vec<f64> = (0..5000).map(|at| f64::from(at * 37 % 5000)).collect();
    let cases: [(&str, &dyn Fn(usize) -> f64); 3] = [
        ("shift(x, 1, edge='wrap') + x", &|at| old[(at + 4999) % 5000] + old[at]),
        ("x[::-1]", &|at| old[4999 - at]),
        ("x[i64(x)]", &|at| old[old[at] as usize]),
    ];
    for (text, expected) in cases {
        let mut x = old.clone();
        subject.program(text).run_into(&Call::new().arg(Arg::output(0)), &mut [ViewMut::from(&mut x[..])]).unwrap();
        assert!(x.iter().enumerate().all(|(at, &value)| value == expected(at)), "{text}");
    }
}

/// Rows are long and many enough for the passes to be chained.
pub fn rows_in_one_trip(subject: &Subject) {
    let text = "e = exp(x - amax(x, axis=-1, keepdims=true)); e / sum(e, axis=-1, keepdims=true)";
    for [rows, length] in [[37, 4096], [1001, 130], [40_003, 5]] {
        let x: Vec<f64> = (0..rows * length).map(|at| (at * 7919 % 1013) as f64 / 100.0).collect();
        let softmax = |row: &[f64]| {
            let largest = row.iter().copied().fold(0.0, f64::max);
            let terms: Vec<f64> = row.iter().map(|x| pointfuse::math::exp(x - largest)).collect();
            let total = table::tree_sum(&terms);
            terms.into_iter().map(move |term| term / total)
        };
        let expected: Vec<f64> = x.chunks(length).flat_map(softmax).collect();
        let program = subject.program(text);
        assert!(Program::<_, f64>::map(&*program, View::new(&x, &[rows, length]).unwrap()).unwrap() == expected);
        let mut in_place = x.clone();
        program
            .run_into(&Call::new().arg(Arg::output(0)), &mut [ViewMut::new(&mut in_place, &[rows, length]).unwrap()])
            .unwrap();
        assert!(in_place == expected);
    }
}
