//! The form of plans: what makes them fast.

use pointfuse_dyn::Operation;
use pointfuse_dyn::arrange::Argument;
use pointfuse_dyn::ir::{Kernel, Op, Ty, Value};
use pointfuse_dyn::plan::{Array, Plan, Signature, Sink, Source};

use crate::{arranged, arranged_for, parse, plan, signature, value_of};

fn count(kernel: &Kernel, op: Op) -> usize {
    kernel.insts().iter().filter(|inst| inst.op == op).count()
}

/// The most values, constants aside, that are needed at once.
fn most_live(kernel: &Kernel) -> usize {
    let mut live = std::collections::HashSet::<Value>::new();
    let sizes = kernel.values().rev().map(|(value, inst)| {
        live.remove(&value);
        live.extend(inst.operands().iter().filter(|&&operand| kernel.constant(operand).is_none()));
        live.len()
    });
    sizes.max().unwrap()
}

#[test]
fn a_fractal_loop_is_its_arithmetic_and_a_narrow_counter() {
    let text = "c = complex(x, y); z = 0; for n in 0..limit while abs2(z) <= 4 { z = z*z + c }; u32(n)";
    insta::assert_snapshot!(plan(text, "f32 f32 255").unwrap().stages[0].kernel);
}

#[test]
fn band_maths_has_no_64_bit_integers() {
    for text in [
        "(a - b) / (a + b)",
        "(a^2 - b) / (a * b + 1)",
        "where(a * a > b * 3, abs(-(a * b * b)), 0.5)",
        "u16((a + b) // 3 % b)",
        "k = 0; for i in 0..1000 { k += a > i * b }; i32(k)",
    ] {
        let plan = plan(text, "u16 u16").unwrap();
        assert!(plan.stages[0].kernel.insts().iter().all(|inst| inst.ty != Ty::I64), "{text}");
    }
}

#[test]
fn what_cannot_overflow_is_not_checked() {
    for (text, arguments) in [
        ("(a * b - a) // 3 + (a << 31)", "i32 i32"),
        ("a^7 - 2^(b & 31)", "u8 u8"),
        ("a * b + (a << b) + a^5", "u64 u64"),
        ("(a >> 1) + (b // -7) + a % b % 1000", "i64 i64"),
        ("(a * b * a) / (a - b)", "i64 i64"),
        ("s = 0; for i in 0..n { s += 1 }; s", "i64"),
        ("s = 0; for i in 0..m { for j in 0..n { s = where(x > j, s + 1, s) } }; s", "i32 i32 f64"),
        ("(sum(a), mean(b), prod(a > b))", "u32 i32"),
    ] {
        let plan = plan(text, arguments).unwrap();
        assert_eq!(plan.faults, [], "{text}");
        assert!(plan.temporaries.len() <= 3, "{text}");
    }
    assert_eq!(plan_for("sum(a)", "i32", &[&[1 << 32]]).faults.len(), 1, "a long sum is checked");
}

#[test]
fn small_integers_need_one_test_instead_of_all_the_checks() {
    let for_small_integers = |text: &str, arguments| {
        let function = parse(text);
        let signature =
            arranged(&function, signature(&function, arguments), &vec![&[9][..]; function.inputs().len()]).unwrap();
        function.specialize_for_small_integers(&signature, &function.specialize(&signature).unwrap())
    };
    for text in ["a*b + c", "where(a > b, a*b*c, a - c) % 7", "(a - b) / (a + c)", "sum(a*b) - sum(c)"] {
        let plan = for_small_integers(text, "i64 i64 i64").unwrap_or_else(|| panic!("{text}"));
        assert_eq!(plan.faults.len(), 1, "{text}");
    }
    assert!(for_small_integers("a*b + c", "i32 i32 i32").is_none(), "nothing is checked");
    assert!(for_small_integers("a + b", "i64 i64").is_none(), "one check is cheaper than the test");
    assert!(for_small_integers("for i in 0..b { a *= 3 }; a", "i64 i64").is_none(), "no size is small enough");
}

#[test]
fn work_is_shared() {
    let size = |text, arguments| plan(text, arguments).unwrap().stages[0].kernel.insts().len();
    assert!(size("exp(1i * x)", "f64") <= size("(sin(x), cos(x))", "f64"));
    assert!(size("(sin(x), cos(x))", "f64") < 2 * size("sin(x)", "f64"));
    let jacobian = plan("y = 1; for i in 0..9 { y = y * a + b }; (y, diff(y, a), diff(y, b))", "f64 f64").unwrap();
    assert_eq!(count(&jacobian.stages[0].kernel, Op::Loop), 1);
    assert_eq!(count(&plan("z * 2.5", "c128").unwrap().stages[0].kernel, Op::Mul), 2);
}

#[test]
fn few_values_are_live_at_once() {
    let terms = || (1..200).map(|k| format!("sqrt(x + {k})"));
    let nested = terms().fold("x".to_owned(), |inner, term| format!("{term} * ({inner})"));
    let twice = format!("({}, {})", terms().collect::<Vec<_>>().join("+"), terms().collect::<Vec<_>>().join("*"));
    let outputs = terms().collect::<Vec<_>>().join(", ");
    for text in [nested, twice, outputs] {
        assert!(most_live(&plan(&text, "f64").unwrap().stages[0].kernel) <= 5);
    }
}

#[test]
fn products_are_fused_only_on_request() {
    let function = parse("(a * b + c, c - a * c)");
    let fused = |contract| {
        let plan = function.specialize(&Signature { contract, ..signature(&function, "f64 f64 f64") }).unwrap();
        count(&plan.stages[0].kernel, Op::Fma)
    };
    assert_eq!((fused(false), fused(true)), (0, 2));
}

#[test]
fn reductions_over_one_shape_share_a_pass() {
    let folds = |plan: Plan| -> Vec<usize> {
        let folds = |sink| if let Sink::Fold(folds) = sink { Some(folds.len()) } else { None };
        plan.stages.into_iter().filter_map(|stage| folds(stage.sink)).collect()
    };
    let fit = "r = y - a * x - b; loss = sum(r^2); (loss, diff(loss, a), diff(loss, b), amax(x * y))";
    assert_eq!(folds(plan(fit, "f64 1.0 f64 2.0").unwrap()), [4]);
    assert_eq!(folds(plan("(sum(x), mean((x - mean(x))^2), sum(x, axis=0))", "f64").unwrap()), [1, 2, 1]);
    assert_eq!(folds(plan_for("sum(x) / sum(y)", "f64 f64", &[&[9], &[9]])), [2]);
    assert_eq!(folds(plan_for("sum(x) / sum(y)", "f64 f64", &[&[9], &[8]])), [1, 1]);
}

#[test]
fn a_stage_reads_only_what_it_needs() {
    let plan = plan("input x, y, unused; x - sum(y)", "f64 f64 f64").unwrap();
    assert!(matches!(plan.stages[0].reads[..], [Source::Viewed(Array::Input(1), _)]));
    assert_eq!(plan.stages[1].reads.len(), 2);
}

#[track_caller]
fn plan_for(text: &str, arguments: &str, shapes: &[&[usize]]) -> Plan {
    let function = parse(text);
    function.specialize(&arranged(&function, signature(&function, arguments), shapes).unwrap()).unwrap()
}

#[test]
fn dear_work_on_few_points_is_done_once() {
    for (k, shape) in [("1.5", &[][..]), ("f64", &[1000, 1])] {
        let plan = plan_for("for i in 0..1000 { k = sin(k) }; k * x", &format!("{k} f64"), &[shape, &[1000, 1000]]);
        assert_eq!(plan.stages.iter().map(|stage| stage.kernel.has_loop()).collect::<Vec<_>>(), [true, false]);
    }
    assert_eq!(plan_for("x - mean(x + 1)", "f64", &[&[1 << 20]]).temporaries.len(), 1, "cheap work is repeated");
}

#[test]
fn a_chain_of_reductions_takes_linear_room() {
    for points in [5, 1 << 20] {
        let plan = plan_for(&"x = x - mean(x)\n".repeat(2000), "f64", &[&[points]]);
        assert!(plan.stages.iter().map(|stage| stage.kernel.insts().len()).sum::<usize>() < 2000 * 100);
    }
}

#[test]
fn views_leave_no_trace_in_kernels() {
    let plan = plan_for("(a * b)[1:, ::2].T + a[0, 0]", "f32 f32", &[&[50, 60], &[60]]);
    assert_eq!(plan.stages[0].kernel.to_string().lines().count(), 6, "three loads, two operations and a store");
    let plan = plan_for("shift(x, 1, edge=0) + shift(x, (-1, 0), edge='wrap')", "f32", &[&[50, 60]]);
    assert_eq!(plan.stages.iter().map(|stage| stage.tables.len()).collect::<Vec<_>>(), [0, 1], "only the rim looks up");
}

#[test]
fn a_new_size_needs_no_new_plan() {
    let function = parse("y = x[1:-1] * shift(x, 2, edge='reflect')[2:]; y[arange(y.size) // 2] - mean(y)");
    let [small, large] = [100, 173].map(|size| arranged(&function, signature(&function, "f32"), &[&[size]]).unwrap());
    assert_eq!(small, large);
}

#[test]
fn a_tally_never_shares_a_pass_with_a_reduction() {
    for rank in [1, 64] {
        let shape = [vec![1; rank - 1], vec![8]].concat();
        let plan = plan_for("(sum(x), sum(x, by=x, groups=9))", "u8", &[&shape]);
        assert!(plan.stages.iter().any(|stage| matches!(stage.sink, Sink::Fold(_))), "{rank}");
        assert!(plan.stages.iter().any(|stage| matches!(stage.sink, Sink::Tally(_))), "{rank}");
    }
}

#[test]
fn offsets_are_as_wide_as_the_memory_that_a_table_spans() {
    let function = parse("input table, k; table[..., k]");
    for (rank, stride, expected) in [(1, 1 << 20, Ty::I32), (1, 1 << 28, Ty::I64), (25, 1 << 28, Ty::I64)] {
        let (shape, strides) = ([vec![1; rank - 1], vec![20]].concat(), [vec![0; rank - 1], vec![stride]].concat());
        let arguments = vec![
            Argument { shape: &shape, strides: Some(strides.into()), ..Argument::default() },
            Argument { shape: &[9], ..Argument::default() },
        ];
        let signature = arranged_for(&function, signature(&function, "u8 u8"), arguments).unwrap();
        let kernel = &function.specialize(&signature).unwrap().stages[0].kernel;
        let gather = kernel.insts().iter().find(|inst| matches!(inst.op, Op::Gather { .. })).unwrap();
        assert_eq!(kernel[gather.args[0]].ty, expected, "{rank} axes");
    }
}

#[test]
fn rows_from_a_large_table_are_kept_before_they_are_transposed() {
    let keeps_rows = |text, rows| {
        let plan = plan_for(text, "f32 u32", &[&[rows, 512], &[2048]]);
        plan.temporaries.iter().any(|temporary| temporary.dtype.is_float())
    };
    assert!(keeps_rows("table[k].T", 2048));
    assert!(keeps_rows("table[k][::2].T", 2048));
    assert!(!keeps_rows("table[k][::8].T", 2048), "most rows are not read");
    assert!(!keeps_rows("table[k]", 2048));
    assert!(!keeps_rows("table[k].T", 16), "the table stays in the cache");
}

/// Formulas can call them, since a stored function may have them.
#[test]
fn the_parts_of_draws_take_any_real_type() {
    for text in ["drawn_gamma(x, y)", "drawn_poisson(x, y)"] {
        for arguments in ["f32 f32", "f16 u8", "f64 i64"] {
            assert_eq!(plan(text, arguments).unwrap().stages[0].kernel.verify(), Ok(()), "{text} of {arguments}");
        }
    }
}

#[test]
fn evaluating_the_graph_gives_the_bits_of_the_plan() {
    let mut evaluated = Vec::new();
    for row in Operation::all().iter().filter(|row| (1..=2).contains(&row.arity())) {
        let function = parse(&format!("input x, y; {}({})", row.name(), ["x", "y"][..row.arity()].join(", ")));
        for arguments in [[0.3, -1.7], [2.5, 0.25], [-1e22, 3.0], [-0.0, f64::INFINITY]] {
            let Some(direct) = function.eval_doubles(&arguments) else { continue };
            let planned = value_of(&function, &arguments);
            assert!(
                direct.to_bits() == planned.to_bits() || direct.is_nan() && planned.is_nan(),
                "{row:?}{arguments:?}"
            );
            evaluated.push(row.name());
        }
    }
    assert!(["add", "pow", "exp", "atan2", "atanh"].iter().all(|name| evaluated.contains(name)));
}
