//! Every row of the table of operations, on special values, against plain evaluation.

use pointfuse::plan::{ArgType, Plan, Signature};
use pointfuse::{Call, DType, Operation};

use crate::column::Column;
use crate::plain;
use crate::subject::{Subject, Task, parse};

/// Values at the edges of a type, and of the maths functions' cases.
pub fn special_values(dtype: DType) -> Column {
    let (large, tiny) = match dtype.part() {
        DType::F16 => ("65504", "6e-8"),
        DType::BF16 => ("3.38e38", "1e-40"),
        DType::F32 => ("3.4e38", "1e-45"),
        _ => ("1.7e308", "5e-324"),
    };
    if dtype.is_float() {
        let ordinary = "0.3 0.5 -0.99 2 2.5 -3 -7.5 35.25 -104 300.7 710 2147483648 -1e10 1e19 1e22 1e-20";
        return Column::parse(&format!("{dtype} 0 -0 1 -1 inf -inf nan {large} -{large} {tiny} -{tiny} {ordinary}"));
    }
    if dtype.is_complex() {
        let parts = ["0", "-0", "1", "-2.5", "inf", "nan", large, tiny];
        let pairs = parts.iter().flat_map(|re| parts.map(|im| format!(" {re},{im}")));
        return Column::parse(&format!("{dtype} 0.3,0.4 -1,1e-9 800,1 -1,-1e22{}", pairs.collect::<String>()));
    }
    let top = 1u64 << (8 * dtype.size() - 1);
    let edges = [0, 1, 2, 7, 31, 32, 64, 100, top - 1, top, top + 1, (top >> 3) + 5, -7i64 as u64, u64::MAX];
    Column::from_parts(dtype, if dtype == DType::Bool { &edges[..2] } else { &edges }.iter().copied())
}

/// Columns that between them hold every pair of special values of the first two types.
fn combinations(types: [DType; 3]) -> [Column; 3] {
    let [x, y, z] = types.map(special_values);
    let points = 0..x.len() * y.len();
    [
        x.pick(points.clone()),
        y.pick(points.clone().map(|at| at / x.len())),
        z.pick(points.map(|at| at / 3 + at / x.len())),
    ]
}

pub fn is_element_wise(operation: &Operation) -> bool {
    !operation.is_reduction() && !operation.is_random() && operation.name() != "diff"
}

/// A call of each element-wise operation, and of the forms that are lowered in their own ways.
fn calls() -> impl Iterator<Item = String> {
    let call =
        |operation: &Operation| format!("{}({})", operation.name(), ["x", "y", "z"][..operation.arity()].join(", "));
    let forms = "x**2; x**3; x**4; x**-1; x**0.5; x**-3; x // 8; x % 8; x // -7; exp(1i * x); polygamma(1, x); \
        x * y / 3; round(x, 2)";
    Operation::all()
        .iter()
        .filter(|operation| is_element_wise(operation))
        .map(call)
        .chain(forms.split(';').map(Into::into))
}

fn tasks(calls: impl Iterator<Item = String>, columns: &[Column; 3]) -> Vec<Task> {
    calls.map(|call| (parse(&format!("input x, y, z; {call}")), columns.to_vec())).collect()
}

/// Whether a call of integers or halves only converts them, and then does what it does for `f64` or `f32`.
fn is_maths(call: &str) -> bool {
    let function = parse(&format!("input x, y, z; {call}"));
    let signature = Signature { args: vec![ArgType::Array(DType::U8); 3], ..Default::default() };
    function.specialize(&signature).is_ok_and(|plan| plan.stages[0].kernel.insts().len() > 24)
}

/// Whether a call is of one of the long special functions, in a type that it only converts to double precision.
/// Single precision is still worth trying where compiling is quick.
fn is_long_and_converted(subject: &Subject, call: &str, dtype: DType) -> bool {
    let function = parse(&format!("input x, y, z; {call}"));
    let signature = Signature { args: vec![ArgType::Array(dtype); 3], ..Default::default() };
    let is_tried = dtype.part() == DType::F64 || dtype.part() == DType::F32 && !subject.compiles_slowly;
    let is_long = |plan: Plan| plan.stages[0].kernel.cost().has_loop || plan.stages[0].kernel.cost().doubles > 200;
    !is_tried && function.specialize(&signature).is_ok_and(is_long)
}

pub fn every_operation_in_every_type(subject: &Subject) {
    for dtype in DType::ALL {
        let columns = combinations([dtype; 3]);
        let only_converts = subject.compiles_slowly && dtype < DType::F32 || dtype.is_half();
        let repeats = |call: &str| only_converts && is_maths(call) || is_long_and_converted(subject, call, dtype);
        let tasks = tasks(calls().filter(|call| !repeats(call)), &columns);
        assert!(plain::compare(subject, tasks, &[columns[0].len() + 67], false) > 50, "{dtype}");
    }
}

pub fn operands_of_mixed_types(subject: &Subject) {
    let calls = "x + y; x * y; x / y; x // y; x % y; x < y; x == y; x & y; x >> y; min(x, y); where(z, x, y)";
    let mut pairs: Vec<_> =
        DType::ALL.iter().flat_map(|&a| DType::ALL.map(|b| (a, b))).filter(|(a, b)| a != b).collect();
    if subject.compiles_slowly {
        pairs = vec![(DType::U64, DType::I8), (DType::U32, DType::F32), (DType::C64, DType::F64)];
    }
    for (a, b) in pairs {
        let columns = combinations([a, b, DType::Bool]);
        let tasks = tasks(calls.split(';').map(Into::into), &columns);
        assert!(plain::compare(subject, tasks, &[columns[0].len()], false) >= 5, "{a} and {b}");
    }
}

/// A huge formula calls its maths functions. The bits are those of a small one, which inlines them.
pub fn called_instead_of_inlined(subject: &Subject) {
    use DType::*;
    // It is huge as a graph, but none of this is left in the kernel.
    let ballast = format!("b = real(x)\n{}", "b = gamma(b)\n".repeat(20_000));
    let types: &[DType] = if subject.compiles_slowly { &[F32] } else { &[F32, F64, C64, C128, I64, U64] };
    for &dtype in types {
        let (columns, signature) =
            (combinations([dtype; 3]), Signature { args: vec![ArgType::Array(dtype); 3], ..Signature::default() });
        let more = ["uniform()", "normal()", "(1i * real(x))**5", "x**100", "x**-200", "2 / x", "x**real(y)"];
        let mut calls: Vec<String> = calls().chain(more.map(Into::into)).collect();
        calls.retain(|call| parse(&format!("input x, y, z; {call}")).specialize(&signature).is_ok());
        calls.retain(|call| !is_long_and_converted(subject, call, dtype));
        let function =
            |before: &str, last: &str| parse(&format!("input x, y, z; {before}({}, {last})", calls.join(", ")));
        let (small, huge) = (function("", "0"), function(&ballast, "where(false, b, 0)"));
        let routines = huge.specialize(&signature).unwrap().stages[0].kernel.routines();
        assert!(routines.iter().any(|routine| routine.name() == "normal.i64"));

        let columns = plain::without_faults(&small, &columns).unwrap();
        let expected = plain::evaluate(&small, &columns, columns[0].len(), false).unwrap();
        let call = columns.iter().fold(Call::new().seed(plain::SEED), |call, column| call.arg(column.arg()));
        for ((call, expected), actual) in calls.iter().zip(expected).zip(subject.compile(&huge).run(&call).unwrap()) {
            expected.check(&actual, |at| {
                format!("{call} of {dtype}, at {:?}", Vec::from_iter(columns.iter().map(|column| column.value(at))))
            });
        }
    }
}
