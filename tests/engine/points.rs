use std::collections::BTreeMap;

use pointfuse::prelude::*;
use pointfuse::{Call, Complex32, Complex64, Cpu, Element, Error, Function, Point, math};

use crate::counting::without_allocating;
use crate::{HARD_VALUES, maths_calls, programs};

#[test]
fn a_call_does_not_allocate_even_in_a_rare_case() {
    for program in programs("input unused, x, n; sin(x) + n") {
        let point = program.point::<(bool, f64, i8), f64>().unwrap();
        for x in [0.5, 1e22, -3.0] {
            assert_eq!(without_allocating("a point", || point.call((true, x, -2))), math::sin(x) - 2.0);
        }
    }
}

#[test]
fn threads_share_a_point() {
    fn shareable<T: Send + Sync + Clone + std::fmt::Debug>(point: T) -> T {
        assert!(format!("{point:?}").contains("sin(x * y)"));
        point.clone()
    }
    for program in programs("sin(x*y)") {
        let of_tuple: Point<(f64, f64), f64> = shareable(program.point().unwrap());
        let of_slice: Point<[f32], f32> = shareable(program.slice_point().unwrap());
        drop(program);
        let check = |y: f32| {
            for x in (0..300).map(|power| 1.3_f32.powi(power)) {
                assert_eq!(of_tuple.call((x.into(), y.into())), math::sin(f64::from(x) * f64::from(y)));
                assert_eq!(of_slice.call(&[x, y]).unwrap(), math::sin(x * y));
            }
        };
        std::thread::scope(|scope| [1.0, 2.0, 3.0, 4.0].into_iter().for_each(|y| drop(scope.spawn(move || check(y)))));
    }
}

#[test]
fn a_result_may_have_any_type() {
    fn check<O: Element + PartialEq + std::fmt::Debug>(text: &str, wanted: O) {
        for program in programs(text) {
            assert_eq!(program.point::<(f32,), O>().unwrap().call((-2.5,)), wanted, "{text}");
        }
    }
    check("x < 0", true);
    check("x > 0", false);
    check("i8(x)", -2_i8);
    check("i16(x)", -2_i64);
    check("x", -2.5_f64);
    check("x*2i + 1", Complex32::new(1.0, -5.0));
    check("x*2i + 1", Complex64::new(1.0, -5.0));
}

#[test]
fn a_point_may_need_more_memory_than_the_stack_gives() {
    let list = |item: fn(usize) -> String| (0..3000).map(item).collect::<Vec<_>>().join(", ");
    let text = format!("input {}; ({})", list(|k| format!("x{k}")), list(|k| format!("x{} + {k}", 2999 - k)));
    let args: Vec<i16> = (0..3000).map(|k| 2 * k).collect();
    for program in programs(&text) {
        let mut results = vec![0_i64; 3000];
        program.slice_point().unwrap().call_slice(&args, &mut results).unwrap();
        assert!(results.into_iter().eq((0..3000).map(|k| 5998 - k)));
    }
}

#[test]
fn evaluating_once_gives_what_a_program_does() {
    let literals =
        ["2", "0.5", "-1", "0", "1.0", "3", "4", "5", "-2", "1e30", "9007199254740993", "18446744073709551615"];
    let powers = literals.map(|literal| format!("x^{literal} + {literal} / y - min(x, {literal})"));
    let others = ["sqrt(2)*x^y - 2^y", "floor(3)*x + 2^-1*y", "x*0 + y*0 + 3^41", "input x, y; 7"].map(String::from);
    for text in maths_calls().chain(powers).chain(others) {
        let function: Function = text.parse().unwrap();
        let point = Cpu.create_program(&function).unwrap().slice_point::<f64, f64>().unwrap();
        for (&x, &y) in HARD_VALUES.iter().zip(HARD_VALUES.iter().cycle().skip(5)) {
            let (once, compiled) = (Cpu.eval::<f64>(&function, (x, y)).unwrap(), point.call(&[x, y]).unwrap());
            assert!(once.to_bits() == compiled.to_bits() || once.is_nan() && compiled.is_nan(), "{text} at {x}, {y}");
        }
    }
    let parse = |text: &str| text.parse::<Function>().unwrap();
    assert_eq!(Cpu.eval::<f32>(&parse("1 / x"), 3.0).unwrap(), 1.0 / 3.0);
    assert!(Cpu.eval::<i32>(&parse("1 / x"), 3.0).is_err());
    assert_eq!(Cpu.eval::<i64>(&parse("n**2 % 7"), 12).unwrap(), 4);
    assert_eq!(Cpu.eval::<Complex64>(&parse("z * 1i"), 2.0).unwrap(), Complex64::new(0.0, 2.0));
    assert!(Cpu.eval::<bool>(&parse("a < b"), &BTreeMap::from([("b", 2), ("c", 0), ("a", 1)])).unwrap());
    assert_eq!(Cpu.eval::<f64>(&parse("sum(x)"), &[1.0, 2.0]).unwrap(), 3.0);
    assert!(matches!(Cpu.eval::<i64>(&parse("n*n"), 1_i64 << 40), Err(Error::Overflow(_))));
    assert!(matches!(Cpu.eval::<f64>(&parse("x"), &[1.0, 2.0]), Err(Error::Shape(_))));
    let counting = parse("s = 0.0; for i in 0..n { s += i }; s");
    assert_eq!(Cpu.eval::<f64>(&counting, 100).unwrap(), 4950.0);
    assert!(matches!(Cpu.eval::<f64>(&counting, Call::from(100).step_cap(10)), Err(Error::StepCap(10))));
}

#[test]
fn slices_of_inputs_and_outputs() {
    for program in programs("(a * b, a - b, 2)") {
        let point = program.slice_point::<Complex64, Complex64>().unwrap();
        let (a, b, mut results) = (Complex64::new(1.0, 2.0), Complex64::new(3.0, -1.0), [Complex64::ZERO; 3]);
        point.call_slice(&[a, b], &mut results).unwrap();
        assert_eq!(results, [a * b, a - b, 2.0.into()]);
        assert!(point.call_slice(&[a], &mut results).is_err());
        assert!(program.point::<(f64, f64), f64>().is_err());
    }
    assert!(programs("sum(x)")[0].point::<(f64,), f64>().is_err());
}

#[test]
fn a_point_guesses_no_order() {
    for program in programs("y - x") {
        assert!(program.point::<(f64, f64), f64>().is_err_and(|error| error.to_string().contains("ambiguous")));
        assert!(program.slice_point::<f64, f64>().is_err_and(|error| error.to_string().contains("ambiguous")));
    }
}

#[test]
fn a_point_that_overflows_is_an_error() {
    for program in programs("a*a") {
        assert!(program.point::<(i64,), i64>().is_err_and(|error| error.to_string().contains("try_point")));
        assert_eq!(program.point::<(i32,), i64>().unwrap().call((-2_000_000_000,)), 4_000_000_000_000_000_000);
        let point = program.try_point::<(i64,), i64>().unwrap();
        assert!(matches!(point.call((4_000_000_000,)), Err(pointfuse::Error::Overflow(_))));
        assert_eq!(point.call((3_000_000_000,)).unwrap(), 9_000_000_000_000_000_000);
        let mut results = [7_i64];
        assert!(program.slice_point::<i64, i64>().unwrap().call_slice(&[i64::MIN], &mut results).is_err());
        assert_eq!(results, [7]);
    }
}
