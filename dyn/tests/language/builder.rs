//! Functions built from Rust. The parser is the reference.

use num_complex::Complex64;
use pointfuse_dyn::{Axes, DType, Expr, FormulaError, Function, Operation};

use crate::{parse, value_of};

#[track_caller]
fn same(text: &str, build: impl FnOnce(Expr, Expr) -> Expr) {
    let built = Function::build(|| build(Expr::input("x"), Expr::input("y"))).unwrap();
    assert_eq!(built, parse(&format!("input x, y; {text}")));
}

#[test]
fn operators_and_methods_build_what_text_does() {
    same("2.5 * x - y / 3 % 2 + -x", |x, y| 2.5 * x - y / 3 % 2 + -x);
    same("xor(x << 2 & y, ~y >> 1) | 1", |x, y| (x << 2 & y ^ !y >> 1) | 1);
    same("where(x < y and y != 0, sin(x)**2, u8(y))", |x, y| {
        x.lt(y).and(y.not_equal(0)).select(x.sin().pow(2), y.cast(DType::U8))
    });
    same("round(cot(x), 2) + nextafter(nan_to_num(x), ones_like(y))", |x, y| {
        x.cot().round_to(2) + x.nan_to_num().nextafter(y.ones_like())
    });
    same("x * complex(1.0, -2.0)", |x, _| x * Complex64::new(1.0, -2.0));
    same("x - mean(x) + sum(y, axis=1, keepdims=true)", |x, y| {
        x - x.mean() + Operation::by_name("sum").unwrap().reduce(y, Axes { axis: Some(1), keepdims: true }).unwrap()
    });
    same("max(x, y, 0) + uniform() * normal()", |x, y| {
        Expr::call("maximum", &[x, y, 0.into()]).unwrap() + Expr::uniform() * Expr::normal()
    });
    same("u = x * x; diff(u * y + x * x, u) + 0", |x, y| {
        let u = (x * x).variable();
        (u * y + x * x).diff(u) + 0
    });
    same("for i in 0..3 { for j in 0..i while x < y { x += j } }; x + i", |x, y| {
        let inner = |i, state: Vec<Expr>| Expr::for_loop(0, i, state, |_, s| s[0].lt(y), |j, s| vec![s[0] + j]).1;
        let (i, last) = Expr::for_loop(0, 3, vec![x], |_, _| true.into(), inner);
        last[0] + i
    });
}

#[test]
fn a_function_applies_to_values() {
    let definition = "{ for k in 0..2 { t = t * t + uniform() }; t + 0 }";
    let inner = parse(&format!("fn f(t) {definition}; f(t)"));
    same(&format!("fn f(t) {definition}; for i in 0..3 {{ x = f(x) }}; x - f(y)"), |x, y| {
        let call = |argument| inner.apply(&[argument]).unwrap()[0];
        Expr::for_loop(0, 3, [x], |_, _| true.into(), |_, [x]| [call(x)]).1[0] - call(y)
    });
}

#[test]
fn an_applied_function_keeps_its_keys() {
    let inner = parse("input v, k; v - mean(v, by=k, groups=3, keepdims=true)");
    same("v = sin(x) * 2; v - mean(v, by=y, groups=3, keepdims=true)", |x, y| {
        inner.apply(&[x.sin() * 2, y]).unwrap()[0]
    });
}

#[test]
fn reductions_can_be_rewritten() {
    let (original, mut seen) = (parse("sum(a * (b - amax(a)))"), Vec::new());
    same("sum(where(y, x * (y - amax(where(y, x, 0))), 0))", |x, y| {
        let masked = |reduction: &Operation, operand: Expr, axes| {
            seen.push((reduction.name(), operand.inputs()?));
            reduction.reduce(y.select(operand, 0), axes)
        };
        original.apply_with(&[x, y], masked).unwrap()[0]
    });
    assert_eq!(seen, [("amax", vec!["x".into()]), ("sum", vec!["x".into(), "y".into()])]);
}

#[test]
fn a_build_inside_another_leaves_it_alone() {
    same("x + y", |x, y| {
        let inner = Function::build(|| Expr::input("t") * 2).unwrap();
        assert_eq!(value_of(&inner, &[4.0]), 8.0);
        assert!(std::panic::catch_unwind(|| Function::build(|| -> Expr { panic!("the closure fails") })).is_err());
        x + y
    });
}

#[test]
fn a_mistake_ends_the_build_with_an_error() {
    let message = |result: Result<Function, FormulaError>| result.unwrap_err().to_string();
    let mut leaked = Expr::input("outside");
    assert!(message(Function::build(|| leaked + 1)).contains("outside the function"));
    let leaking = || {
        leaked = Expr::input("x");
        leaked
    };
    Function::build(leaking).unwrap();
    assert!(message(Function::build(|| Expr::input("x") + leaked)).contains("outside the function"));
    let escaping = || {
        Expr::for_loop(
            0,
            3,
            [],
            |_, _| true.into(),
            |i, []| {
                leaked = i * 2;
                []
            },
        );
        leaked.sin()
    };
    assert!(message(Function::build(escaping)).contains("after the loop"));
    let shrinking = || Expr::for_loop(0, 3, vec![1.into()], |_, _| true.into(), |_, _| vec![]).0;
    assert!(message(Function::build(shrinking)).contains("1 variable,"));
    assert!(message(Function::build(|| Expr::input("x").diff(Expr::input("x") * 2))).contains("not by an expression"));
    assert!(message(Function::build(Vec::<Expr>::new)).contains("one output"));
    assert!(message(Function::build_with(Default::default(), || Expr::call("sine", &[]))).contains("`sin`"));
}
