//! The types of results. Where the language follows NumPy 2, so do the expected types.

use pointfuse_dyn::plan::Signature;
use pointfuse_dyn::{DType, Scalar};

use crate::{parse, plan, signature};

#[track_caller]
fn check(cases: &[(&str, &str, &str)]) {
    for (text, arguments, expected) in cases {
        let plan = plan(text, arguments).unwrap_or_else(|error| panic!("{text}: {error}"));
        assert_eq!(plan.outputs[0].dtype.name(), *expected, "{text} of {arguments}");
    }
}

#[test]
fn floats_promote_as_in_numpy() {
    check(&[
        ("x * (0.5 * 3.0) + sqrt(2)", "f32", "f32"),
        ("x * exp(-r) + n", "f32 0.5 70000", "f32"),
        ("x + y", "f32 f64", "f64"),
        ("x + a", "f32 u16", "f32"),
        ("x + a", "f32 i32", "f64"),
        ("x * (x > 0)", "f32", "f32"),
        ("a * 0.5", "u8", "f64"),
        ("x * 1i", "f32", "c64"),
        ("z + x", "c64 f64", "c128"),
        ("abs(z) + arg(z) + real(z)", "c64", "f32"),
        ("complex(x, 0)", "f32", "c64"),
        ("where(x > 0, 1.0, 2.0)", "f32", "f64"),
        ("f32(2) * r", "0.5", "f32"),
        ("r * 2", "0.5", "f64"),
    ]);
}

#[test]
fn integer_arithmetic_is_64_bits_wide() {
    check(&[
        ("a + b", "u8 u8", "i64"),
        ("a + b", "bool bool", "i64"),
        ("a * b + 1", "u64 u8", "u64"),
        ("a * b", "u64 i8", "i64"),
        ("abs(-a) >> 1", "i8", "i64"),
        ("a / b", "u8 u8", "f64"),
        ("sin(a)", "u8", "f64"),
        ("a^2", "i16", "i64"),
        ("a^3", "i16", "i64"),
        ("a^3", "u64", "u64"),
        ("a^-3", "i16", "f64"),
        ("a**k", "i16 3", "i64"),
        ("a**k", "i16 -3", "f64"),
        ("a**b", "u64 i8", "i64"),
        ("2^-a", "i16", "f64"),
        ("a^2.0", "i16", "f64"),
        ("2^a", "i16", "i64"),
        ("a + 2^64", "i64", "f64"),
        ("u8(a + b)", "u8 u8", "u8"),
        ("~a", "u8", "u8"),
    ]);
}

#[test]
fn a_choice_has_the_narrowest_type_that_holds_its_operands() {
    check(&[
        ("where(a > 20, a, -9999)", "u8", "i16"),
        ("where(a > 20, a, nodata)", "u8 -9999", "i16"),
        ("where(a > 20, a, nodata)", "u8 255", "u8"),
        ("where(a > 20, a, nodata)", "u8 256", "u16"),
        ("clip(a, lo, hi)", "i16 0 1000", "i16"),
        ("min(a, -n)", "i8 100", "i8"),
        ("max(a, b)", "u8 i8", "i16"),
        ("max(a, b)", "u32 i8", "i64"),
        ("max(a, b)", "u64 i8", "f64"),
        ("a & mask", "u64 255", "u64"),
        ("a | b", "bool bool", "bool"),
    ]);
}

#[test]
fn a_choice_of_weak_integers_is_i64_and_still_weak() {
    check(&[
        ("where(x > 0, 1, 0)", "f64", "i64"),
        ("where(x > 0, 1, 0)", "1.0", "i64"),
        ("where(x > 0, n, x > 5)", "f64 3", "i64"),
        ("max(x > 0, 5)", "f64", "i64"),
        ("(x > 0) | 4", "f64", "i64"),
        ("where(x > 0, 100000, 0) * x", "f32", "f32"),
        ("s = 0; for i in 0..9 { s = where(x > i, 1, s) }; s * x", "f32", "f32"),
        ("where(a > 9, a, where(a > 5, 1, 2))", "u8", "u8"),
        ("where(a > 9, 1, 2) * a", "u64", "u64"),
        ("where(a > 9, 1, -1) * a", "u64", "i64"),
    ]);
}

#[test]
fn a_product_of_booleans_is_a_boolean_and_their_sum_is_a_count() {
    check(&[
        ("p * q", "bool bool", "bool"),
        ("~(p * q * p)", "bool bool", "bool"),
        ("p * q * x", "bool bool f32", "f32"),
        ("p * q + q", "bool bool", "i64"),
        ("~i64(p + q)", "bool bool", "i64"),
        ("(p + q) & 1", "bool bool", "i64"),
        ("-p & q", "bool bool", "i64"),
        ("~(p % q)", "bool bool", "i64"),
        ("xor(p << q, p)", "bool bool", "i64"),
    ]);
    for text in [
        "~(p + q)",
        "~(p * q + q)",
        "~((p + q) * p)",
        "~((p + q) | p)",
        "~abs(p - q)",
        "~where(p, p + q, q)",
        "(p + q) & p",
        "xor(p, p + q)",
        "for i in 0..3 { p += q }; ~p",
    ] {
        let refusal = plan(text, "bool bool").unwrap_err();
        assert!(refusal.hint().unwrap().contains("`|`"), "{text}: {refusal}");
    }
}

#[test]
fn the_remainder_of_a_rounded_integer_is_refused() {
    for text in ["(a + 2^64) % b", "a * 10^30 % b", "3^70 % a + b", "fmod(max(a, u64(b)), 7)", "(-(a * 2^64))^2 % b"] {
        assert!(plan(text, "i64 i64").unwrap_err().to_string().contains("lost to rounding"), "{text}");
    }
    check(&[("f64(a + 2^64) % 7", "i64", "f64"), ("x * 10^30 % 7", "f64", "f64"), ("a * 1e30 % 7.0", "i64", "f64")]);
}

#[test]
fn a_loop_variable_has_the_widest_type_that_it_takes() {
    check(&[
        ("z = 0; for i in 0..9 { z = z^n + c }; z", "3 c64", "c64"),
        ("a = 0; b = 0; for i in 0..9 { a = b; b = x * i }; a", "f32", "f32"),
        ("m = 0; for i in 0..9 { m = max(m, a) }; m", "u8", "u8"),
        ("for i in 0..9 { x = f64(x) }; x", "f32", "f64"),
        ("for i in 0..9 while x > i { }; i", "f32", "i64"),
        ("for i in 0..9 while x > i { }; i + 1 - log(x)", "f32", "f32"),
    ]);
}

#[test]
fn reductions_derivatives_and_draws_have_their_types() {
    check(&[
        ("sum(a)", "bool", "i64"),
        ("prod(a)", "u64", "u64"),
        ("mean(a)", "u8", "f64"),
        ("x - mean(x)", "f32", "f32"),
        ("amax(a)", "u8", "u8"),
        ("any(z)", "c64", "bool"),
        ("diff(2 * x, x)", "f32", "f32"),
        ("diff(z, z)", "c64", "c64"),
        ("diff(a * a, a)", "i32", "f64"),
        ("x + uniform()", "f32", "f64"),
    ]);
}

#[test]
fn an_output_type_must_not_lose_values() {
    for (text, arguments, kept, lost) in [
        ("x", "f64", "f32 f64 c64 c128", "bool i64 u64"),
        ("z", "c128", "c64 c128", "f64 i64"),
        ("a + b", "u8 u8", "i16 u16 i64 f32", "bool i8 u8"),
        ("a - b", "u8 u8", "i16", "u16 u64"),
        ("a + 1", "i64", "i64 f64", "i32 u64 f32"),
        ("x > 0", "f64", "bool u8 f32", ""),
    ] {
        let function = parse(text);
        let fits = |name| {
            let outputs = vec![DType::from_name(name).unwrap()];
            function.specialize(&Signature { outputs, ..signature(&function, arguments) }).is_ok()
        };
        assert!(kept.split_whitespace().all(fits) && !lost.split_whitespace().any(fits), "{text}");
    }
}

#[test]
fn integer_arguments_share_a_class_unless_they_size_a_result() {
    let classes = |text: &str| {
        let function = parse(&format!("input n, a; {text}"));
        let mut classes =
            [-70000, -200, -1, 0, 1, 200, 1000, 70000].map(|n| function.scalar_type(0, Scalar::Int(n))).to_vec();
        classes.dedup();
        classes.len()
    };
    for text in ["a * n", "for i in 0..n { }; where(a, i, 0)", "where(a > n, a, 0)", "max(a - n, 0.0)", "max(a / n, 0)"]
    {
        assert_eq!(classes(text), 1, "{text}");
    }
    assert_eq!(classes("where(a > 0, a, n)"), 7);
}
