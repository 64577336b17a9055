//! What is past a limit, or too large for memory, is refused without taking that memory.

use std::fmt::Debug;

use pointfuse::prelude::*;
use pointfuse::{
    Array, Call, Complex32, Cpu, DType, Error, Expr, FormulaErrorKind, Function, Limits, Params, ParseOptions, Range,
    View,
};

use crate::confined;
use crate::forms::PAST;

#[track_caller]
fn past<T>(result: Result<T, impl Into<Error>>, limit: &str) {
    let Err(Error::Formula(error)) = result.map_err(Into::into) else { panic!("it is not refused for {limit}") };
    assert_eq!(error.kind(), FormulaErrorKind::Limit, "{error}");
    assert!(error.to_string().contains(&format!("Limits::{limit}")), "{error}");
}

#[test]
fn the_manual_gives_the_defaults() {
    let rows = include_str!("../../docs/limits.md").lines().skip_while(|line| !line.starts_with("| Limit |")).skip(2);
    let field = |row: &str| row.replace(['`', ',', ' '], "").split('|').skip(1).take(2).collect::<Vec<_>>().join(": ");
    let fields: Vec<String> = rows.take_while(|line| line.starts_with('|')).map(field).collect();
    assert_eq!(format!("Limits {{ {} }}", fields.join(", ")), format!("{:?}", Limits::default()));
}

#[test]
fn texts_past_the_default_limits() {
    confined(768, || {
        for &(_, limit, text) in PAST {
            let run = || Cpu.create_program(&text().parse::<Function>()?)?.run(&Call::from(&[0.75]));
            past(run(), limit);
        }
    });
}

#[test]
fn built_and_stored_functions_have_the_same_limits() {
    confined(384, || {
        past(Function::build(|| (0..2_100_000).fold(Expr::input("x"), |value, _| -value)), "operations");
        past(Function::build(|| (0..5000).map(|k| Expr::input(&format!("x{k}"))).collect::<Vec<_>>()), "inputs");
        let stored = format!(r#"{{"version": 1, "formula": "{}"}}"#, "(".repeat(20_000));
        assert!(serde_json::from_str::<Function>(&stored).unwrap_err().to_string().contains("Limits::nesting"));
    });
}

#[test]
fn a_map_keeps_its_limits_when_it_is_rendered() {
    let render = |text: &str, limits| {
        let map = Function::parse_with(text, &ParseOptions { limits, ..ParseOptions::default() })?;
        Cpu.create_program(&map)?.render(&Params::new([1, 1], 1.0))
    };
    assert_eq!(render("z*z", Limits { operations: 1, nesting: 0, inputs: 1, ..Limits::default() }).unwrap(), [255]);
    past(render("asinh(z)", Limits { instructions: 100, ..Limits::default() }), "instructions");
}

#[test]
fn shapes_too_large_are_errors() {
    #[track_caller]
    fn refused<T: Debug>(result: Result<T, Error>, overflows: bool) {
        match (result.unwrap_err(), overflows) {
            (Error::OutOfMemory(_), false) | (Error::Shape(_), true) => {}
            (other, _) => panic!("{other}"),
        }
    }
    confined(128, || {
        let program = |text: &str| Cpu.create_program(&text.parse::<Function>().unwrap()).unwrap();
        for (side, overflows) in [(1 << 14, false), (1 << 29, false), (1 << 32, true), (usize::MAX, true)] {
            let range = Range::linspace(0.0, 1.0, side);
            let grid = Call::new().bind("x", range).bind("y", range.along(1));
            refused(Array::zeros(DType::F64, &[side, side]), overflows);
            refused(program("x + y").run(&grid), overflows);
            refused::<Vec<f64>>(program("x + y").map(grid.clone()), overflows);
            refused(program("uniform()").run(&Call::new().shape(&[side, side])), overflows);
            // The result is small, but not that of the inner reduction.
            refused(program("sum(sum(x + y + w, axis=0))").run(&grid.bind("w", Range::from(0..1).along(2))), overflows);
            let repeated = View::from_bytes(&[0; 8], DType::F64, 0, &[side, side], &[0, 0]);
            refused(repeated.and_then(|view| program("x").run(&view.into())), overflows);
        }
        for (side, overflows) in [(1 << 14, false), (i32::MAX as u32, true)] {
            let params = Params::new([side, side], 1.0);
            refused(program("z*z").render(&params), overflows);
            refused(Cpu.create_program(|z: Complex32| z * z).unwrap().render(&params), overflows);
        }
        refused::<Vec<i64>>(program("k").map(i64::MIN..i64::MAX), true);
        let bytes = vec![0_u8; 20 << 20];
        refused(Cpu.create_program(|x: u8| f64::from(x)).unwrap().map(&bytes), false);
    });
}
