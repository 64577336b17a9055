//! What text means.

use pointfuse_dyn::{Function, Operation, ParseOptions};

use crate::{parse, value};

#[track_caller]
fn same(text: &str, plain: &str) {
    assert_eq!(parse(text), parse(plain), "{text}");
}

#[test]
fn operators_group_as_in_python() {
    for (text, bracketed) in [
        ("-a^2", "-(a**2)"),
        ("a**b**c", "a**(b**c)"),
        ("a^-1*6", "(a**(-1))*6"),
        ("2^-a^2", "2**(-(a**2))"),
        ("a - b - c", "(a - b) - c"),
        ("a / b * c // d % f", "(((a / b) * c) // d) % f"),
        ("-a % b", "(-a) % b"),
        ("a + b << c & d | f", "(((a + b) << c) & d) | f"),
        ("a | b & c", "a | (b & c)"),
        ("~a + +b", "(~a) + b"),
        ("a < b <= c != d", "(a < b) and ((b <= c) and (c != d))"),
        ("not a == b and c or d", "((not (a == b)) and c) or d"),
        ("!a && b || !(c > d)", "((not a) and b) or (not (c > d))"),
        ("a << 1 < b", "(a << 1) < b"),
        ("max(a, b, c,)", "max(max(a, b), c)"),
    ] {
        same(text, bracketed);
    }
}

#[test]
fn numbers_have_the_forms_of_python() {
    for (text, plain) in [
        ("2.", "2.0"),
        (".5", "0.5"),
        ("x-1e-3", "x - 0.001"),
        ("1E+3", "1000.0"),
        ("1_000", "1000"),
        ("1_0.2_5", "10.25"),
        ("0xFF + 0b1_01 + 0o17 + 00", "275"),
        ("0x1e-3", "27"),
        ("1.5i + 2.j + 3J", "complex(0.0, 1.5) + complex(0.0, 2.0) + complex(0.0, 3.0)"),
        ("1e999 + 0", "inf + 0"),
    ] {
        same(text, plain);
    }
}

#[test]
fn spellings_with_one_meaning_are_accepted() {
    for (text, plain) in [
        ("z.real + (z*z).imag**2 - -exp(z).real", "real(z) + imag(z*z)**2 - -real(exp(z))"),
        ("x.astype(float) + (x + 1).astype(np.int32) + x.astype(complex)", "f64(x) + i32(x + 1) + c128(x)"),
        ("x.clip(0, 1).round(2) + x.copy() * x.conj()", "round(clip(x, 0, 1), 2) + x * conj(x)"),
        ("fn real(x) = 0; z.real", "real(z)"),
        ("float(x) + round(x, 0)", "f64(x) + round(x)"),
        ("1d-3 * d + 1.5D+2 + 2.d0 + 1e−2", "0.001 * d + 150.0 + 2.0 + 0.01"),
        ("a.*b./c.^2.*d + 2.^a", "a*b/c**2.0*d + 2.0**a"),
        ("arange(n, step=2)", "arange(0, n, 2)"),
        ("c ? a : b", "where(c, a, b)"),
        ("a < 0 || b ? -1 : a > 0 ? 1 : c + 1", "where(a < 0 or b, -1, where(a > 0, 1, c + 1))"),
        ("a ? b ? 1 : 2 : 3", "where(a, where(b, 1, 2), 3)"),
        ("(max(!a ? 1 :\n 2, b), a ? b : 0)", "(max(where(not a, 1, 2), b), where(a, b, 0))"),
        ("−a × b − c·d ÷ 2", "-a * b - c*d / 2"),
        ("(0 ≤ x ≤ 1) ≠ (x ≥ y)", "(0 <= x <= 1) != (x >= y)"),
        ("2·π·r² − x⁻¹ + -(a + b)¹⁰ + 2^x³", "2*pi*r**2 - x**-1 + -((a + b)**10) + 2**(x**3)"),
        ("x/a·b^2", "x/a*b**2"),
        ("20 % -a + a%-2 + a % - 2 + 7%a", "mod(20, -a) + mod(a, -2) + mod(a, -2) + mod(7, a)"),
    ] {
        same(text, plain);
    }
}

#[test]
fn a_new_spelling_takes_no_name() {
    let inputs = |text| parse(text).inputs().join(" ");
    assert_eq!(inputs("input π, N·m, or·; π * N·m + or·"), "π N·m or·");
    assert_eq!(inputs("cot + sec + copy + float + real.real"), "cot sec copy float real");
    assert_eq!(value("π = 3; a·b, c = 2, 5; fn f(p·q) = p·q·1; π * a·b + c", &[]), 11.0);
    let options = ParseOptions { bound: vec!["π".into(), "N·m".into()], ..ParseOptions::default() };
    assert_eq!(Function::parse_with("π * N·m * a·b", &options).unwrap().inputs(), ["π", "N·m", "a", "b"]);
}

#[test]
fn arithmetic_on_integer_literals_never_wraps() {
    for (text, plain) in [
        ("2**63 - 1", "9223372036854775807"),
        ("(1 << 64) - 1", "0xFFFFFFFFFFFFFFFF"),
        ("2^70 // 2^68", "4"),
        ("-7 // 2 * 10 + -7 % 2", "-39"),
        ("7 // 0 + 7 % 0", "0"),
        ("max(2^63, 1) * 4", "2^65"),
        ("10^40", "1e40"),
        ("-3^201", "-7.968419666276243e95"),
        ("(-1)^(2^80 + 1) + (0 << 2^80)", "-1"),
        ("2^(2^80)", "1e999"),
    ] {
        same(text, plain);
    }
    assert_eq!(value("2^64 + x", &[0.0]), 18446744073709551616.0);
    assert_eq!(value("2^-2", &[]), 0.25);
}

#[test]
fn statements_end_at_semicolons_and_line_breaks() {
    for text in [
        "a = x + 1; (a * 2)",
        "# a comment\n\na = x + 1  # another\r\n(a * 2)\n",
        "a = x +\n  1\n(a *\n 2);",
        "a = (x\n + 1)\n(a * 2)",
        "a =\n x\na += 1\na * 2",
        "a, b = x + 1, 2; a * b",
        "(b, a) = (2, x); a, b = b, a + 1; b * a",
        "\u{feff}a\u{a0}= x + 1; a * 2",
    ] {
        same(text, "(x + 1) * 2");
    }
    same("y = x; -y", "-x");
}

#[test]
fn inputs_are_the_names_read_before_they_are_assigned() {
    let inputs = |text| parse(text).inputs().join(" ");
    assert_eq!(inputs("t = b * a; a = t; a + c"), "b a c");
    assert_eq!(inputs("input y, x, unused; x"), "y x unused");
    assert_eq!(inputs("gamma(gamma) * lambda + θ + 長さ"), "gamma lambda θ 長さ");
    assert_eq!(inputs("tp / (tp + fn) + input + in * for"), "tp fn input in for");
    assert_eq!(inputs("`Strike Price` + `a``b` + `inf` + `x` * x"), "Strike Price a`b inf x");
    assert_eq!(inputs("fn f(t) = a * t; fn unused() = q; f(b)"), "a b");
}

#[test]
fn outputs_take_their_variables_names() {
    let outputs = |text| parse(text).outputs().join(" ");
    assert_eq!(outputs("x + 1"), "result");
    assert_eq!(outputs("y = x + 1"), "y");
    assert_eq!(outputs("a = x; b = x; (a, b, a + b, a,)"), "a b result2 result3");
    assert_eq!(outputs("result1 = x; result1, 2"), "result1 result1_");
    assert_eq!(outputs("s, c = sin(x), cos(x)"), "s c");
}

#[test]
fn binding_by_position_needs_one_obvious_order() {
    for text in ["x - y", "input y, x; y - x", "a + B", "1"] {
        assert_eq!(parse(text).check_positional(), Ok(()), "{text}");
    }
    let error = parse("y - x").check_positional().unwrap_err();
    assert!(error.hint().unwrap().contains("input y, x"));
}

#[test]
fn only_an_explicit_binding_replaces_a_constant() {
    assert_eq!(value("pi + e", &[]), std::f64::consts::PI + std::f64::consts::E);
    assert_eq!(value("input e; e + np.e", &[1.0]), 1.0 + std::f64::consts::E);
    assert_eq!(value("e = 0.5; e + True", &[]), 1.5);
    let options = ParseOptions { bound: vec!["e".into(), "unread".into()], ..ParseOptions::default() };
    assert_eq!(Function::parse_with("pi * e", &options).unwrap().inputs(), ["e"]);
}

#[test]
fn every_name_of_an_operation_can_be_called() {
    for operation in Operation::all() {
        let operands = ["x", "y", "z"][..operation.arity()].join(", ");
        let plain = format!("{}({operands})", operation.name());
        for alias in operation.aliases() {
            assert_eq!(Operation::by_name(alias), Some(operation));
            same(&format!("np.{alias}({operands})"), &plain);
        }
        same(&format!("math.{plain}"), &plain);
    }
}

#[test]
fn functions_have_their_own_variables_and_see_the_top_level() {
    assert_eq!(value("fn f(x) { t = x * 2; t + 1 }\nt = 10; f(x) + t", &[3.0]), 17.0);
    assert_eq!(value("fn f(t) = g(t + 1) * t; fn g(t) = t * k; k = 2; a = f(3); k = 10; a + f(3)", &[]), 144.0);
    assert_eq!(value("fn f(t) = u + t; fn g(u) = f(1); g(100)", &[5.0]), 6.0);
    assert_eq!(value("fn bump(x) { k = k + x }; k = 1; bump(5) + k", &[]), 7.0);
    assert_eq!(value("fn sqrt(x) = np.sqrt(x) + 1; sqrt(9)", &[]), 4.0);
}

#[test]
fn loops_carry_the_names_that_they_assign() {
    for (text, expected) in [
        ("s = 0; for i in 0..5 { s += i }; s * 10 + i", 105.0),
        ("for i in 3..1 { }; i", 3.0),
        ("a, b = 0, 1; for i in 0..10 { a, b = b, a + b }; a", 55.0),
        ("s = 0; for i in 0..4 { for j in 0..i { s += 1 } }; s", 6.0),
        ("s = 0; for i in 0..3 { s += 1 }\nfor i in i..5\n{ s += 10 } s", 23.0),
        ("last = -1; for i in 0..9 while i*i < 20 { last = i }; last * 10 + i", 45.0),
        ("k = 1; fn f() = k; s = 0; for i in 0..3 { s += f(); k *= 2 }; s", 7.0),
        ("fn p(x, n) { y = 1; for i in 0..n { y *= x }; y }; s = 0; for i in 0..4 { s += p(2, i) }; s", 15.0),
        ("s = 1; for i in 0..9 while { t = s * 2; t < 20 } { s = t }; s", 16.0),
        ("j = 7; for i in 0..2 { for j in 0..3 { } }; j", 3.0),
        ("for i in 0..2 { e = e * 0 + i }; e", 1.0),
    ] {
        assert_eq!(value(text, &[]), expected, "{text}");
    }
}

#[test]
fn diff_tells_a_variable_from_equal_values() {
    for (text, expected) in [
        ("u = x*x; diff(x*x + u, u)", 1.0),
        ("s = 0.5; diff(0.5*s*x, s)", 1.5),
        ("fn f(a, b) = diff(a*b*b, a); f(x, x)", 9.0),
        ("y = x; diff(x*y, x) * 10 + diff(x*y, y)", 63.0),
        ("fn d(y) = diff(x + y, y); diff(x * d(x), x)", 1.0),
        ("diff(pi * pi * x, pi) / np.pi", 6.0),
        ("y = 1; s = 0; for i in 0..3 { y *= x; s += diff(y, x) }; s", 34.0),
        ("y = 1; for i in 0..2 { y *= pi }; diff(y, pi) / np.pi + 0 * x", 2.0),
        ("for i in 0..1 { y = 1; for j in 0..2 { y *= x }; x = diff(y, x) }; x", 6.0),
        ("y = x * x; s = 0; for i in 0..2 { s += diff(y, x); x += 1; y = x^3 }; s * 100 + diff(y, x)", 5475.0),
        ("k = 0; s = 0; for i in 0..3 { k += 1; s += diff((-x)**k, x) + diff(diff((-x)**k, x), x) }; s", -38.0),
        ("for i in 0..2 { x = diff(x^3, x) }; x", 2187.0),
    ] {
        assert_eq!(value(text, &[3.0]), expected, "{text}");
    }
}

#[test]
fn a_function_of_several_results_gives_a_tuple() {
    same("a, b, c, d = airy(x); a * d + airy(x)[-2]", "airyai(x) * airybiprime(x) + airybi(x)");
    assert_eq!(Function::build(|| pointfuse_dyn::Expr::input("x").airy()).unwrap(), parse("airy(x)"));
    for (text, words) in [("airy(x) + 1", "tuple"), ("a, b = airy(x)", "4 values"), ("airy(x, y)", "1 argument")] {
        assert!(text.parse::<Function>().unwrap_err().message().contains(words), "{text}");
    }
}

#[test]
fn the_name_of_a_function_is_free_for_other_uses() {
    assert_eq!(value("input j0, k1; y0 = j0 * k1; y0 + j0(0)", &[2.0, 3.0]), 7.0);
    assert_eq!(value("fn k1(t) = 2 * t; fn airy(a, b) = a - b; airy(k1(x), 1)", &[4.0]), 7.0);
}
