//! Each limit is exact and adjustable. Formulas at the default ones are in `pointfuse`'s tests.

use pointfuse_dyn::{Expr, FormulaError, FormulaErrorKind, Function, Limits, Operation, ParseOptions};
use serde::de::DeserializeSeed;

use crate::{parse, signature};

fn numbered(count: usize, item: impl Fn(usize) -> String) -> String {
    (0..count).map(item).collect()
}

#[track_caller]
fn past<T>(result: Result<T, FormulaError>, limit: &str) {
    let error = result.err().expect("the formula is refused");
    assert_eq!((error.kind(), error.limit()), (FormulaErrorKind::Limit, Some(limit)), "{error}");
    assert!(error.to_string().contains(&format!("Limits::{limit}")), "{error}");
}

#[test]
fn building_and_loading_take_limits() {
    let limits = Limits { operations: 100, ..Limits::default() };
    let chain =
        |length| Function::build_with(limits, || Ok((0..length).fold(Expr::input("x"), |value, _| value.sin())));
    assert_eq!(chain(100).unwrap().limits(), limits);
    past(chain(101), "operations");
    let load = |length| limits.deserialize(serde_json::to_value(parse(&"x = sin(x);".repeat(length))).unwrap());
    assert_eq!(load(100).unwrap().limits(), limits);
    assert!(load(101).unwrap_err().to_string().contains("Limits::operations"));
}

#[test]
fn each_limit_is_exact_and_adjustable() {
    let limits = Limits { text_bytes: 40, operations: 5, nesting: 3, inputs: 2, instructions: 20 };
    let compile = |text: &str| {
        let function = Function::parse_with(text, &ParseOptions { limits, ..ParseOptions::default() })?;
        function.specialize(&signature(&function, &"f64 ".repeat(function.inputs().len())))
    };
    for (within, beyond, limit) in [
        (&*format!("{:40}", "x"), &*format!("{:41}", "x"), "text_bytes"),
        ("x+x+x+x+x+x", "x+x+x+x+x+x+x", "operations"),
        ("(((x)))", "((((x))))", "nesting"),
        ("a + b", "a + b + c", "inputs"),
        ("sqrt(x)", "gamma(x)", "instructions"),
    ] {
        compile(within).unwrap();
        past(compile(beyond), limit);
    }
}

#[test]
fn work_that_grows_faster_than_the_text_is_refused() {
    let options =
        ParseOptions { limits: Limits { operations: 10_000, ..Limits::default() }, ..ParseOptions::default() };
    let compile = |text: String| {
        let function = Function::parse_with(&text, &options)?;
        crate::specialize(&function, signature(&function, "f64"))
    };
    // Each step is written out.
    past(compile("for i in 0..9000 { x = x + shift(x, 1) }; x".into()), "operations");
    // Each mean looks through all the marks so far.
    past(compile(format!("s = 0; {}s", "x = skip_nan(x); s += mean(x);".repeat(2000))), "operations");
    // A type moves one variable along at each sweep over the loop.
    let (first, shifts) = (numbered(2000, |k| format!("v{k} = 0;")), numbered(1999, |k| format!("v{k} = v{};", k + 1)));
    past(compile(format!("{first} for i in 0..9 {{ {shifts} v1999 = x }}; v0")), "operations");
}

#[test]
fn a_million_of_any_operation_fit_the_default_limit_on_instructions() {
    const USES: usize = 20;
    let ballast = format!("b = real(y)\n{}", "b = polygamma(170, b)\n".repeat(2000));
    // Most reductions count as all the operations that they are written with.
    let is_single = |name| ["sum", "prod", "mean", "amin", "amax", "any", "all", "argmax"].contains(&name);
    let single = Operation::all().iter().filter(|row| !row.is_reduction() || is_single(row.name()));
    let calls = single.map(|row| format!("{}({})", row.name(), ["X", "y", "y"][..row.arity()].join(", ")));
    for call in calls.chain(["X**127", "X**-127", "polygamma(170, X)"].map(Into::into)) {
        let uses = numbered(USES, |k| call.replace('X', &format!("x{k}")) + ", ");
        let function =
            parse(&format!("input {}y\n{ballast}({uses}where(false, b, 0))", numbered(USES, |k| format!("x{k}, "))));
        for (x, y) in [("f64", "f64"), ("c128", "c128"), ("u64", "i64"), ("i64", "u64"), ("i32", "u32")] {
            let Ok(plan) = function.specialize(&signature(&function, &(format!("{x} ").repeat(USES) + y))) else {
                continue;
            };
            let each = plan.stages.iter().map(|stage| stage.kernel.insts().len()).sum::<usize>() / USES;
            assert!(each * 1_000_000 < Limits::default().instructions / 2, "{call} of {x} and {y} takes {each}");
        }
    }
}
