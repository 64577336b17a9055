//! The embedder's own constants and functions.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use pointfuse::plan::{ArgType, Signature};
use pointfuse::prelude::*;
use pointfuse::{Call, Cpu, DType, DeviceBackend, Error, FormulaError, Function, Number, ParseOptions, Tier};
use pointfuse::{Compiler, ExecutionMode, GpuLayout, OpenClCompiler, PtxCompiler, View};

use crate::counting::without_allocating;
use crate::numbers;

fn damped<T: Number>(t: T, rate: T) -> T {
    (-rate * t).exp() * (t * T::constant(3.0)).cos()
}

fn options() -> ParseOptions {
    let defined = || {
        ParseOptions::default()
            .with_constant("g", 9.81)?
            .with_constant("e", 2)?
            .with_function("polar", "(hypot(x, y), atan2(y, x))".parse()?)?
            .with_function("log", "log10(x)".parse()?)?
            .with_function("low_bit", "n & 1".parse()?)?
            .with_function("cube", "p = 1; for i in 0..3 { p *= x }; p".parse()?)?
            .with_function("jitter", "x + uniform()".parse()?)?
            .with_generic("damped", |[t, rate]| damped(t, rate))?
            .with_closure("twice", |[x]| 2.0 * x)?
            .with_closure("less", |[x, y]| x - y)?
            .with_closure("digits", |[a, b, c, d]| 1000.0 * a + 100.0 * b + 10.0 * c + d)
    };
    defined().unwrap()
}

fn parse(text: &str) -> Result<Function, FormulaError> {
    Function::parse_with(text, &options())
}

#[test]
fn a_definition_is_as_if_the_formula_had_it() {
    for (text, plain) in [
        ("g*x^e", "9.81*x^2"),
        ("g = 1; g*x", "1*x"),
        ("input g; g", "input g; g"),
        ("diff(g*x, g)", "g = 9.81; diff(g*x, g)"),
        ("r, a = polar(x, 2*y); r + a", "hypot(x, 2*y) + atan2(2*y, x)"),
        ("log(x) + np.log(x)", "log10(x) + log(x)"),
        ("fn log(x) = x + 1; log(y)", "y + 1"),
        ("diff(log(x), x)", "diff(log10(x), x)"),
        ("jitter(x) - jitter(x)", "(x + uniform()) - (x + uniform())"),
    ] {
        assert_eq!(parse(text).unwrap(), plain.parse().unwrap(), "{text}");
    }
    let nested = parse("s = 0; for k in 1..4 { s += cube(k*x) }; s").unwrap();
    assert_eq!(Cpu.eval::<f64>(&nested, 2.0).unwrap(), 8.0 + 64.0 + 216.0);
    let singles: Vec<f32> = Cpu.create_program(parse("damped(t, 0.5)").unwrap()).unwrap().map(&[0.7_f32]).unwrap();
    assert_eq!(singles, [damped(0.7, 0.5)]);
}

#[test]
fn errors_point_into_the_text_that_was_parsed() {
    for (text, place, words) in [
        ("1 + polar(x)", "polar", "takes 2 arguments"),
        ("1 + dampd(x, 1)", "dampd", "did you mean `damped`"),
        ("1 + twice(x, by=2)", "twice", "no option"),
        ("1 + low_bit(x)", "low_bit", "takes integers"),
        ("1 + twice(x*1i)", "twice", "takes real numbers"),
        ("1 + diff(twice(x), x)", "diff", "cannot go through `twice`"),
    ] {
        let error = parse(text).and_then(|function| function.output_types(&[ArgType::Array(DType::F64)])).unwrap_err();
        assert!(error.to_string().contains(words), "{text}: {error}");
        assert!(text[error.span().unwrap()].starts_with(place), "{text}: {error:?}");
    }
    assert!(options().with_constant("nan", 0).is_err());
    assert!(
        options()
            .with_function("f", "y - x".parse().unwrap())
            .is_err_and(|error| error.message().contains("ambiguous"))
    );
}

#[test]
fn the_options_may_fix_the_inputs() {
    let fixed = options().with_inputs(["y", "pi", "height", "x"]);
    for text in ["x - y*pi", "input x, y; x - y*pi"] {
        assert_eq!(Function::parse_with(text, &fixed).unwrap(), "input y, pi, height, x; x - y*pi".parse().unwrap());
    }
    let unknown = Function::parse_with("x + heigth", &fixed).unwrap_err();
    assert_eq!((unknown.span(), unknown.hint()), (Some(4..10), Some("did you mean `height`?")));
    assert_eq!(Function::parse_with("input z; z", &fixed).unwrap_err().span(), Some(6..7));
    assert!(Function::parse_with("1", &options().with_inputs(["x", "x"])).is_err());
}

#[test]
fn a_closure_runs_wherever_a_built_in_function_could() {
    let plain = "fn twice(x) = 2*f64(x); fn less(x, y) = f64(x) - f64(y)
        fn digits(a, b, c, d) = 1000*f64(a) + 100*f64(b) + 10*f64(c) + f64(d)\n";
    let (options, xs, ns): (_, _, Vec<u8>) = (options(), numbers(3000), (0..60).collect());
    let call = Call::new().bind_all([("x", View::new(&xs, &[50, 60]).unwrap())]).bind("n", &ns).bind("k", 0.25);
    for text in [
        "digits(x, n, k, x > 1) + twice(x) * less(x, twice(k)) + twice(3)",
        "twice(f32(x)) + less(0.1, f32(x))",
        "y = x; for i in 0..n while y < 1e3 { y = twice(y) }; y",
        "sum(twice(x), axis=0) + median(less(x, n))",
        "y = twice(x); y - shift(y, 1, edge=0) + y[::-1]",
        "y = 0; scan { y = less(x, y) }; y",
        "coalesce(twice(where(x > 1, x, null)), -1)",
        "diff(x * twice(k), x)",
    ] {
        let function = Function::parse_with(text, &options).unwrap();
        assert_eq!(Function::parse_with(&function.to_string(), &options).unwrap(), function);
        let expected =
            Cpu.create_program((plain.to_owned() + text).parse::<Function>().unwrap()).unwrap().run(&call).unwrap();
        let by_tier = Tier::supported().map(|tier| tier.create_program(&function).unwrap().run(&call));
        for results in by_tier.chain([DeviceBackend::auto_detect().create_program(&function).unwrap().run(&call)]) {
            assert!(results.unwrap()[0].as_slice::<f64>().unwrap() == expected[0].as_slice::<f64>().unwrap(), "{text}");
        }
    }
    let function = parse("less(x, y)").unwrap();
    assert_eq!(Cpu.eval::<f64>(&function, (5, 3)).unwrap(), 2.0);
    for tier in Tier::supported() {
        let point = tier.create_program(&function).unwrap().point::<(f32, i8), f64>().unwrap();
        assert_eq!(without_allocating("a closure", || point.call((5.0, -3))), 8.0);
    }
}

#[test]
fn a_closure_is_refused_away_from_the_cpu() {
    let function = parse("1 + twice(x)").unwrap();
    assert_eq!(function.check_portable().unwrap_err().span().map(|span| span.start), Some(4));
    let plan =
        function.specialize(&Signature { args: vec![ArgType::Array(DType::F64)], ..Signature::default() }).unwrap();
    let (kernel, mode) = (&*plan.stages[0].kernel, ExecutionMode::Checked);
    let layout = GpuLayout::default();
    let mut errors = vec![
        PtxCompiler::default().lower(kernel, &layout, mode).unwrap_err(),
        OpenClCompiler::default().lower(kernel, &layout, mode).unwrap_err(),
    ];
    let gpus = ["opencl", "cuda"].into_iter().filter_map(|name| name.parse::<DeviceBackend>().ok());
    errors.extend(gpus.map(|gpu| gpu.create_program(&function).unwrap_err()));
    for error in errors {
        assert!(matches!(&error, Error::Formula(error) if error.message().contains("`twice` is a closure")), "{error}");
    }
}

#[test]
fn a_closure_may_panic_and_is_dropped_with_its_last_user() {
    let (captured, xs) = (Arc::new(1e5), Vec::from_iter((0..200_000).map(f64::from)));
    for tier in Tier::supported() {
        let limit = captured.clone();
        let below = move |[x]: [f64; 1]| if x < *limit { x } else { std::panic::resume_unwind(Box::new("too far")) };
        let options = ParseOptions::default().with_closure("below", below).unwrap();
        let program = tier.create_program(Function::parse_with("below(x) + 1", &options).unwrap()).unwrap();
        let point = program.point::<(f64,), f64>().unwrap();
        drop(options);
        let mapping = catch_unwind(AssertUnwindSafe(|| Program::<_, f64>::map(&program, &xs))).unwrap_err();
        assert_eq!(mapping.downcast_ref(), Some(&"too far"));
        drop(program);
        assert!(catch_unwind(AssertUnwindSafe(|| point.call((1e6,)))).is_err());
        assert_eq!(point.call((2.0,)), 3.0);
        drop(point);
        assert_eq!(Arc::strong_count(&captured), 1);
    }
}
