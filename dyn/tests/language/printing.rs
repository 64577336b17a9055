//! The printed and stored forms.

use pointfuse_dyn::{Expr, Function, ParseOptions};

use crate::{parse, signature, value_of};

#[test]
fn printed_text_parses_back_to_the_same_graph() {
    for text in [
        "x",
        "-x",
        "inf",
        "y = x + 1; -y",
        "(-2)**x + (-x)**2 + -(x**2) + x**-y + (x**y)**z + --x - -0.0",
        "a - (b - c) + a / (b * c) + (a < b) + ((a & b) == c) + ((a < b) < c) + (not a) * ~-b + (a ^ b)",
        "x + 1e300 + x * 5e-324 + nan * x + 1.5j + (x + 2^80) + (x + true)",
        "input e, pi, `true`, `a b`, `and`, t1, t0_1; u = e + pi; (u * u, `true` + true, `a b`, `and`, t1 * t1, t0_1)",
        "x, y = y, x",
        "null",
        "a = coalesce(where(x > 0, null, x), y, null); null = isnull(a) + count(a, axis=0) + logsumexp(a); null",
        "diff(diff(sqrt(abs(a * x)) / (1 + exp(-a * x)) + max(x, a, 1)**a, x), a)",
        "input π, a·b, d1; p·q = mod(20, -π) + mod(2.5, -1) * round(a·b, 2) + np.pi + 2e1 * d1",
        "input fn, for, input, in, while; for i in fn..in while while { for += input }; for",
        "sum(x, axis=-1, keepdims=True) + mean(x, axis=None) + amax(x, keepdims=true)",
        "a = uniform(); unused = normal(); b = normal(); b * sin(b * x) + a",
        "for i in 0..n { for j in -i..i + 1 while x < j { x += uniform() * y }; y += normal() }; (x, i)",
        "fn f(t) { for j in 0..9 while t > 1 { t /= 2 }; j }; for i in 0..f(y) while f(x) < 5 { x *= f(y) }; x",
        "for i in 0..n while sin(x) * sin(x) < 0.5 { x = x - sin(x) / diff(sin(x), x) * a }; diff(diff(x, a), a)",
        "loss = sum((y - a * x)^2); (loss, diff(loss, a), diff(amax(a * x, axis=0), a), diff(prod(a + x), a))",
    ] {
        let function = parse(text);
        assert_eq!(parse(&function.to_string()), function, "{text}");
    }
}

#[test]
fn equality_is_of_graphs_and_names() {
    assert_eq!(parse("input x, y; b = cos(y); a = sin(x); dead = a - b; a * b"), parse("sin(x) * cos(y)"));
    for other in ["y * x", "x * z", "p = x * y", "x * y * 1"] {
        assert_ne!(parse(other), parse("x * y"));
    }
    assert_ne!(parse("x + 0.0"), parse("x + -0.0"));
    assert_ne!(parse("uniform() - uniform()"), parse("u = uniform(); u - u"));
}

#[test]
fn the_typed_graph_has_a_line_for_each_operation() {
    let function = parse("for i in 0..9 while a < 99 { a = min(a + b, 255) }; a * x");
    insta::assert_snapshot!(function.explain(&signature(&function, "u8 u8 f32")).unwrap());
}

#[test]
fn a_stored_function_of_the_first_version_opens() {
    let function: Function = serde_json::from_str(include_str!("function-v1.json")).unwrap();
    let source = "input x, `rate %`; y = 1; for i in 0..3 { y = y * x + `rate %` }; slope = diff(y, x)";
    assert_eq!((function.inputs(), function.outputs()), (parse(source).inputs(), parse(source).outputs()));
    // The loop gives x^3 + r (x^2 + x + 1).
    assert_eq!(value_of(&function, &[2.0, 10.0]), 3.0 * 4.0 + 10.0 * 5.0);
    assert_eq!(serde_json::from_str::<Function>(&serde_json::to_string(&function).unwrap()).unwrap(), function);
}

#[test]
fn a_scan_is_stored() {
    let function =
        parse("input x, a; s = x[0]; scan(axis=0, reverse=true) { y = a*s; s = y + x }; (cumsum(y), diff(s, a))");
    assert_eq!(serde_json::from_str::<Function>(&serde_json::to_string(&function).unwrap()).unwrap(), function);
}

#[test]
fn names_and_remainders_that_the_first_release_printed_keep_their_meaning() {
    let json = r#"{"version": 1, "formula": "input π, a, b, a·b\nb·a, r = π * 20 % -b + a·b, a"}"#;
    let function: Function = serde_json::from_str(json).unwrap();
    assert_eq!(function, parse("input `π`, a, b, `a·b`; `b·a`, r = mod(`π` * 20, -b) + `a·b`, a"));
}

#[test]
fn the_words_for_missing_values_take_no_name() {
    let json = r#"{"version": 1, "formula": "input null, count, coalesce\nnull * count + coalesce"}"#;
    let stored: Function = serde_json::from_str(json).unwrap();
    assert_eq!(value_of(&stored, &[2.0, 3.0, 4.0]), 10.0);
    let bound = ParseOptions { bound: vec!["null".into()], ..ParseOptions::default() };
    assert_eq!(Function::parse_with("null * count + coalesce", &bound).unwrap(), stored);
    assert_eq!(parse("`null` * count + coalesce"), stored);
    assert_eq!(parse("fn count(a) = a; fn coalesce(a) = -a; null = x; coalesce(count(null)) + 1"), parse("-x + 1"));

    let both = Function::build(|| Expr::input("null").gt(0).select(Expr::null(), 1.5)).unwrap();
    assert_eq!(parse(&both.to_string()), both);
    assert!(value_of(&both, &[1.0]).is_nan());
}

#[test]
fn a_plain_string_or_number_is_a_function() {
    let loaded: Vec<Function> = serde_json::from_str(r#"["x + 1", 2, -3, 1e-7, [1, "x"]]"#).unwrap();
    assert_eq!(loaded, ["x + 1", "2", "-3", "1e-7", "x"].map(parse));
    assert!(serde_json::from_str::<Function>(r#""x +""#).is_err());
    assert!(serde_json::from_str::<Function>(r#"{"version": 1, "formula": "x", "formula": "y"}"#).is_err());
}

#[test]
fn options_apply_to_plain_text_but_leave_a_stored_function_as_it_was() {
    let options = ParseOptions::default().with_function("log", parse("log10(x)")).unwrap();
    let options = options.with_closure("twice", |[x]| 2.0 * x).unwrap();
    let load =
        |json: &str| serde::de::DeserializeSeed::deserialize(&options, &mut serde_json::Deserializer::from_str(json));
    assert_eq!(load(r#""log(y)""#).unwrap(), parse("log10(y)"));
    assert_eq!(load(&serde_json::to_string(&parse("log(y)")).unwrap()).unwrap(), parse("log(y)"));
    let refusal = serde_json::to_string(&load(r#""twice(y)""#).unwrap()).unwrap_err();
    assert!(refusal.to_string().contains("`twice` is a closure"));
}

#[test]
fn a_stored_function_is_checked_when_it_is_loaded() {
    for (json, words) in [
        (r#"{"version": 2, "formula": "x"}"#, "version 2"),
        (r#"{"formula": "x"}"#, "version"),
        (r#"{"version": 1, "formula": "input x\nt1 + x"}"#, "`t1`"),
        (r#"{"version": 1, "formula": "frobnicate(x)"}"#, "`frobnicate`"),
    ] {
        let error = serde_json::from_str::<Function>(json).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
}
