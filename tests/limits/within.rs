//! What is within the default limits works.

use pointfuse::arrange::{Argument, Request};
use pointfuse::plan::{ArgType, Signature};
use pointfuse::{Call, DType, Expr, Function, math};

use crate::forms::{FORMS, POINTS, numbered};
use crate::{check, confined, reloaded};

const X: f64 = 0.75;

fn call() -> Call<'static> {
    Call::new().bind("x", &[X; POINTS])
}

fn check_forms(operations: usize, wanted: impl Fn(&str) -> bool) {
    for form in FORMS.iter().filter(|form| wanted(form.name)) {
        check(form.name, &form.text(operations).parse().unwrap(), &call(), form.value(operations, X));
    }
}

#[test]
fn a_million_operations_of_arithmetic() {
    confined(512, || check_forms(1_000_000, |name| name == "chain"));
}

#[test]
fn a_million_calls_of_a_costly_function() {
    confined(1536, || check_forms(1_000_000, |name| name == "gamma"));
}

#[test]
fn every_form_needs_memory_in_proportion() {
    confined(384, || check_forms(100_000, |name| name != "passes"));
}

#[test]
fn fifty_thousand_passes() {
    confined(512, || check_forms(100_000, |name| name == "passes"));
}

#[test]
fn many_sums_by_groups_share_their_buffers() {
    const SUMS: usize = 20_000;
    confined(384, || {
        let text =
            format!("k = i32(4 * x); f64({}0)", numbered(SUMS, |n| format!("sum(k + {n}, by=k, groups=4)[3] + ")));
        let expected = POINTS * (1..=SUMS).map(|n| 3 + n).sum::<usize>();
        check("groups", &text.parse().unwrap(), &call(), expected as f64);
    });
}

/// Each variable takes its value from the next, so what the result needs is found one variable at a time.
#[test]
fn the_dependence_of_a_long_ring_of_variables() {
    const VARIABLES: usize = 50_000;
    confined(384, || {
        let first = numbered(VARIABLES, |k| format!("v{k} = f64({k})\n"));
        let step = numbered(VARIABLES - 1, |k| format!("v{k} = v{} + x\n", k + 1)) + &format!("v{VARIABLES} = v1");
        let all = numbered(VARIABLES, |k| format!(" + v{k}"));
        for (text, margin) in [
            (format!("{first}for i in 0..2 {{ {step} }}; shift(v1, 1)"), Some(1)),
            (format!("{first}scan {{ {step} }}; 0{all}"), None),
        ] {
            let signature = Signature { args: vec![ArgType::Array(DType::F64)], ..Signature::default() };
            let request =
                Request { arguments: vec![Argument { shape: &[POINTS], ..Argument::default() }], ..Request::default() };
            let dependence = text.parse::<Function>().unwrap().dependence(&signature, &request).unwrap();
            assert_eq!((dependence.margins[0], &dependence.arguments[0][0].covered), (margin, &(0..POINTS)));
        }
    });
}

#[test]
fn a_million_operations_built_stored_and_loaded() {
    confined(768, || {
        let built = Function::build(|| (0..1_000_000).fold(Expr::input("x"), |sum, k| sum + k)).unwrap();
        check("sum", &reloaded(&built), &call(), X + 499_999_500_000.0);
    });
}

#[test]
fn ten_thousand_levels_of_nesting() {
    const DEPTH: usize = 10_000;
    let nested = |open: &str, inner: &str, close: &str| open.repeat(DEPTH) + inner + &close.repeat(DEPTH);
    let calls = numbered(DEPTH - 1, |k| format!("fn f{k}(t) = f{}(t) + 1\n", k - 1));
    let loops = |body: &str| numbered(DEPTH, |k| format!("for i{k} in 0..1 {{")) + body + &"}".repeat(DEPTH);
    confined(768, || {
        for (text, expected) in [
            (nested("(x + ", "x", ")"), 10_001.0 * X),
            (nested("sin(", "x", ")"), (0..DEPTH).fold(X, |x, _| math::sin(x))),
            (nested("-", "x", ""), X),
            (nested("x**", "x", ""), (0..DEPTH).fold(X, |power, _| math::pow(X, power))),
            (nested("where(x > 1, 0, ", "x", ")"), X),
            (nested("amax(", "x", ")"), X),
            (format!("diff({}, x)", nested("x + (", "x", ")")), 10_001.0),
            (format!("fn f0(t) = t\n{calls}f{}(x)", DEPTH - 1), X + 9_999.0),
            (format!("y = x; {}; diff(y, x)", loops("y = y * y + floor(uniform())")), 2.0 * X),
        ] {
            let function = reloaded(&text.parse().unwrap());
            check(&text[..20], &function, &call(), expected);
            check(&text[..20], &function, &call().step_cap(DEPTH as u64), expected);
        }
    });
}

#[test]
fn a_thousand_inputs() {
    confined(128, || {
        let (names, values) = (Vec::from_iter((1..=1000).map(|k| format!("x{k}"))), [X; POINTS]);
        let call = names.iter().fold(Call::new(), |call, name| call.bind(name, &values));
        let text = numbered(1000, |k| format!("x{k} * {k} + ")) + "0";
        let built = Function::build(|| names.iter().fold(Expr::from(0), |total, name| total + Expr::input(name).sum()));
        check("text", &reloaded(&text.parse().unwrap()), &call, X * 500_500.0);
        check("built", &reloaded(&built.unwrap()), &call, X * 1000.0 * POINTS as f64);
    });
}

#[test]
fn a_long_name_is_stored_once() {
    confined(128, || {
        let name = "n".repeat(100_000);
        let function: Function = format!("y = {name}; 0{}", " + y".repeat(100_000)).parse().unwrap();
        check("long", &reloaded(&function), &Call::new().bind(&name, X), X * 100_000.0);
    });
}

#[test]
fn elements_take_no_memory_of_their_own() {
    confined(128, || {
        let function: Function = "f64(sum(k - amin(k)))".parse().unwrap();
        check("sum", &function, &Call::new().bind("k", 5_i64..20_000_005), 199_999_990_000_000.0);
    });
}
