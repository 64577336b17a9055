//! Formulas at the stated limits work on a small stack and in bounded memory, and larger ones are refused by name.

use pointfuse_dyn::{Expr, FormulaError, FormulaErrorKind, Function, Limits, ParseOptions};

use crate::memory::peak_bytes;
use crate::{parse, plan, signature, value, value_of};

/// Runs `work` on a 256 KiB stack, and checks that it never holds more than 512 MiB.
fn constrained(work: impl FnOnce() + Send + 'static) {
    let peak = std::thread::Builder::new().stack_size(256 << 10).spawn(|| peak_bytes(work)).unwrap().join().unwrap();
    assert!(peak < 512 << 20, "{peak} bytes were held at once");
}

fn numbered(count: usize, item: impl Fn(usize) -> String) -> String {
    (0..count).map(item).collect()
}

/// Checks the value at `x = 1`, also after storing and loading.
#[track_caller]
fn works(text: &str, expected: f64) {
    let function = parse(text);
    let loaded: Function = serde_json::from_str(&serde_json::to_string(&function).unwrap()).unwrap();
    assert!(loaded == function);
    assert_eq!(value_of(&loaded, &[1.0]), expected);
}

#[track_caller]
fn past<T>(result: Result<T, FormulaError>, limit: &str) {
    let error = result.err().expect("the formula is refused");
    assert_eq!(error.kind(), FormulaErrorKind::Limit, "{error}");
    assert!(error.to_string().contains(&format!("Limits::{limit}")), "{error}");
}

#[test]
fn a_million_operations_work() {
    constrained(|| works(&format!("x{}", "+x".repeat(1_000_000)), 1_000_001.0));
}

#[test]
fn ten_thousand_levels_of_nesting_work() {
    const DEPTH: usize = 10_000;
    constrained(|| {
        let nested = |open: &str, inner: &str, close: &str| open.repeat(DEPTH) + inner + &close.repeat(DEPTH);
        works(&nested("(x + ", "x", ")"), 10_001.0);
        works(&nested("abs(-", "x", ")"), 1.0);
        works(&nested("-", "x", ""), 1.0);
        works(&nested("x**", "x", "")[3 * (DEPTH - 1000)..], 1.0);
        works(&format!("diff({}, x)", nested("x * (", "x", ")")), 10_001.0);
        let calls = numbered(DEPTH, |k| format!("fn f{}(t) = f{k}(t) + 1\n", k + 1));
        works(&format!("fn f0(t) = t\n{calls}f{DEPTH}(x)"), 10_001.0);
        let loops = numbered(DEPTH, |k| format!("for i{k} in 0..2 {{"));
        let function = parse(&format!("{loops} x *= x + uniform() {}; (x, diff(x, x))", "}".repeat(DEPTH)));
        assert!(parse(&function.to_string()) == function);
        let plan = function.specialize(&signature(&function, "f32")).unwrap();
        assert!(plan.stages[0].kernel.insts().len() > DEPTH);
    });
}

#[test]
fn memory_grows_with_the_operations() {
    for step in [
        "x = x * y + 1\n",
        "x = sin(x)\n",
        "x = diff(x * x, x) + y\n",
        "for i in 0..2 { x *= y }\n",
        "x *= y; s += sum(x)\n",
    ] {
        let peak = |count| {
            let function = || parse(&format!("input x, y, s\n{}x + s", step.repeat(count)));
            peak_bytes(|| drop(function().specialize(&signature(&parse("x + y + s"), "f64 f64 f64")).unwrap()))
        };
        assert!(peak(8000) < 12 * peak(1000), "{step}");
    }
}

#[test]
fn a_thousand_inputs_work() {
    let text = numbered(1000, |k| format!("x{k} * {k} + ")) + "0";
    assert_eq!(value(&text, &[2.0; 1000]), 999_000.0);
    assert_eq!(plan(&format!("sum({text})"), &"f64 ".repeat(1000)).unwrap().stages.len(), 2);
}

#[test]
fn a_built_function_has_the_same_limits() {
    constrained(|| {
        let chain = |length| Function::build(|| (0..length).fold(Expr::input("x"), |sum, k| sum + k));
        assert_eq!(value_of(&chain(100_000).unwrap(), &[0.0]), 4_999_950_000.0);
        let limits = Limits { operations: 100, ..Limits::default() };
        let long = || Ok((0..101).fold(Expr::input("x"), |value, _| value.sin()));
        past(Function::build_with(limits, long), "operations");
    });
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
fn formulas_past_the_default_limits_are_refused() {
    constrained(|| {
        let refused = |text: String, limit| past(text.parse::<Function>(), limit);
        refused("(".repeat(1_000_000), "nesting");
        refused("for i in 0..1 {".repeat(100_000), "nesting");
        refused(numbered(100_000, |k| format!("x{k}+")) + "1", "inputs");
        refused(" ".repeat(Limits::default().text_bytes + 1), "text_bytes");
        let doubling = numbered(100, |k| format!("fn f{}(t) = f{k}(f{k}(t))\n", k + 1));
        refused(format!("fn f0(t) = t * t + 1\n{doubling}f100(x)"), "operations");
        refused(format!("fn f0(t) = t\n{doubling}f100(x)"), "operations");
        refused(format!("y = exp(sin(x) * x)\n{}y", "y = diff(y, x)\n".repeat(10_000)), "operations");
        past(plan(&"z = asinh(z)**z\n".repeat(200_000), "c128"), "instructions");
    });
}

#[test]
fn work_that_grows_faster_than_the_text_is_refused() {
    let options =
        ParseOptions { limits: Limits { operations: 10_000, ..Limits::default() }, ..ParseOptions::default() };
    let compile = |text: String| {
        let function = Function::parse_with(&text, &options)?;
        function.specialize(&signature(&function, "f64"))
    };
    // Each pass computes all that came before it again.
    past(compile("x = x - mean(x)\n".repeat(2000)), "operations");
    // A type moves one variable along at each sweep over the loop.
    let (first, shifts) = (numbered(2000, |k| format!("v{k} = 0;")), numbered(1999, |k| format!("v{k} = v{};", k + 1)));
    past(compile(format!("{first} for i in 0..9 {{ {shifts} v1999 = x }}; v0")), "operations");
}
