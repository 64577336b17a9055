//! What the printers make of each schedule and primitive. No device is needed.

#[path = "../../../tests/gpu/require.rs"]
mod require;

use std::process::Command;
use std::sync::Arc;

use pointfuse_dyn::ir::{Builder, Kernel, Op, Ty};
use pointfuse_dyn::math::lane::{Table, Words};
use pointfuse_dyn::plan::{ArgType, Fold, Signature, Tally};
pub(crate) use require::available;

use super::layout::{Access, Batch, Cache, Neighbours, Schedule};
use crate::{Compiler, DType, ExecutionMode, Function, GpuLayout, KernelTask, OpenClCompiler, PtxCompiler, VectorAdd};

pub(crate) const NUMBERS: [Ty; 4] = [Ty::I32, Ty::I64, Ty::F32, Ty::F64];

/// Every primitive that takes two inputs of type `ty`, each stored to an output.
pub(crate) fn primitives(ty: Ty) -> Kernel {
    use Op::*;
    static NARROW: Table = Table { name: "narrow", words: Words::U32(&[7, 0, u32::MAX, 1 << 31]) };
    static WIDE: Table = Table { name: "wide", words: Words::U64(&[u64::MAX, 1 << 40]) };
    let mut builder = Builder::default();
    let [a, b] = [(); 2].map(|()| builder.input(ty.dtype())).map(|input| builder.load(input));
    let table = if ty.is_wide() { &WIDE } else { &NARROW };
    let own: &[Op] = match ty.is_int() {
        true => &[And, Or, Xor, Not, Shl, Shr, Sar, Lookup(table)],
        false => &[Div, Fma, Sqrt, Floor, Ceil, Trunc, Round],
    };
    let mut steps: Vec<(Op, Ty)> = [Add, Sub, Mul, Neg, Abs, Min, Max].iter().chain(own).map(|&op| (op, ty)).collect();
    steps.extend([Eq, Ne, Lt, Le].into_iter().chain(ty.is_int().then_some(Below)).map(|op| (op, Ty::Bool)));
    // Floats are not converted to integers here, since most of those results are unspecified.
    steps.extend(NUMBERS.into_iter().filter(|&to| to != ty && (ty.is_int() || to.is_float())).map(|to| (Convert, to)));
    steps
        .extend([(Ty::I32, Widen), (Ty::I64, MulWide)].into_iter().filter(|step| step.0 == ty).map(|s| (s.1, Ty::I64)));
    if ty == Ty::F32 {
        let bits = builder.emit(ToHalf, Ty::I32, &[a]);
        let rounded = builder.emit(FromHalf, ty, &[bits]);
        builder.store(DType::F32, &[rounded]);
    }
    for (op, to) in steps {
        let value = builder.emit(op, to, &[a, b, a][..op.arity()]);
        builder.store(to.dtype(), &[value]);
    }
    builder.finish()
}

/// Reads a table of each type at an offset of type `ty`, and stores each element to an output.
pub(crate) fn gathers(ty: Ty) -> Kernel {
    let mut builder = Builder::default();
    let offset = builder.load_new(ty.dtype())[0];
    for (table, dtype) in (0..).zip(DType::ALL) {
        let element = builder.gather(table, dtype, offset);
        builder.store(dtype, &element);
    }
    builder.finish()
}

/// Loops before, inside and after the longest, one in a condition, and variables of every kind.
pub(crate) const NESTED: &str = "input n
    fn halvings(k) { for steps in 0..64 while k > 1 { k = k // 2 }; steps }
    a = 0.5; b = 0.0; for h in 0..n while b < 90 { a = 1 - 1.9*a*a; b += 1 }
    s = a; odd = false
    for i in 0..n while halvings(i) < 7 {
        for j in i..n { s = 0.5*s + j }
        odd = not odd; s = sin(s)
        for k in 0..i % 5 { s += k }
    }
    t = f32(s); for m in 0..3*n { t = t*t/4 + 0.5 }
    (a, s, odd, t, i)";

/// The first pass of a formula whose inputs are all arrays of `dtype`.
fn kernel(text: &str, dtype: DType) -> Arc<Kernel> {
    let function: Function = text.parse().unwrap();
    let signature = Signature { args: vec![ArgType::Array(dtype); function.inputs().len()], ..Signature::default() };
    function.specialize(&signature).unwrap().stages[0].kernel.clone()
}

/// A kernel for whole rows, which stores a term before it loads the result.
fn sum_of_each_row() -> Kernel {
    let mut builder = Builder::default();
    let (sum, term) = (builder.input(DType::F32), builder.load_new(DType::F32));
    builder.input(DType::F32);
    builder.store(DType::F32, &term);
    let sum = builder.load_parts(sum);
    builder.store(DType::F32, &sum);
    builder.finish()
}

fn scheduled(schedule: Schedule) -> GpuLayout {
    GpuLayout { schedule, ..GpuLayout::default() }
}

fn batched(layout: GpuLayout) -> GpuLayout {
    GpuLayout { batch: Batch { width: 4, rounds: 2 }, ..layout }
}

fn folded(fold: Fold, dtype: DType, neighbours: Neighbours) -> GpuLayout {
    scheduled(Schedule::Fold { reductions: [fold.over(dtype)][..].into(), neighbours })
}

fn in_teams(fold: Fold, dtype: DType) -> GpuLayout {
    scheduled(Schedule::TeamFold { reductions: [fold.over(dtype)][..].into(), team: 64, rows_first: false })
}

/// A kernel and a layout with every kind of tally, each with tags, with copies and without a cache.
fn tallied() -> (Arc<Kernel>, GpuLayout) {
    let (mut outputs, mut caches) = (Vec::new(), Vec::new());
    for (tally, digits) in
        [(Tally::Count, 1), (Tally::Add, 2), (Tally::SplitAdd { bits: 32 }, 2), (Tally::WideAdd, 4), (Tally::Max, 2)]
    {
        for (lines, copies, is_tagged) in [(64, 1, true), (8, 4, false), (0, 1, true)] {
            outputs.extend(&[DType::I32, tally.dtype()][..tally.outputs()]);
            caches.push(Cache { tally, digits, lines, copies, is_tagged });
        }
    }
    (Arc::new(Kernel::identity(&outputs)), scheduled(Schedule::Tally { first_table: 0, caches }))
}

/// A contiguous array, a row that is broadcast, and a contiguous output, two points at a time.
fn broadcast() -> GpuLayout {
    let accesses = [None, Some(0b10), None].into_iter().zip(0..).map(|(axes, at)| Access {
        buffer: Some(at),
        axes,
        vector: axes.is_none(),
        step: None,
        short_strides: true,
    });
    GpuLayout { rank: 2, accesses: accesses.collect(), batch: Batch { width: 2, rounds: 1 }, ..GpuLayout::default() }
}

#[test]
fn listings_are_as_reviewed() {
    fn listing<C: Compiler<Options = GpuLayout, Code = String> + Default>() -> String {
        let add = KernelTask::new(VectorAdd).compile(&C::default(), &GpuLayout::default(), ExecutionMode::Checked);
        let choice = kernel("min(a, b) / 3", DType::F64);
        format!("{}\n{}", add.unwrap(), C::default().lower(&choice, &broadcast(), ExecutionMode::Unchecked).unwrap())
    }
    insta::assert_snapshot!("ptx", listing::<PtxCompiler>());
    insta::assert_snapshot!("opencl", listing::<OpenClCompiler>());
}

#[test]
fn ptxas_assembles_every_schedule() {
    let ptxas = std::env::var_os("PTXAS").unwrap_or_else(|| "ptxas".into());
    // Under an emulator, a program that is missing seems to start and then fails.
    let runs = Command::new(&ptxas).arg("--version").output().is_ok_and(|output| output.status.success());
    let Some(()) = available("ptxas", runs.then_some(()).ok_or("it does not run")) else { return };
    let escape = "z = c; for n in 0..100 while abs2(z) < 4 { z = z*z + c }; (n, z, exp(real(z)))";
    let whole_rows = Schedule::WholeRows { reductions: [Fold::Sum.over(DType::F32)][..].into(), team: 64 };
    let many: Vec<String> = (0..100).map(|input| format!("x{input:02}")).collect();
    let mut cases: Vec<_> = NUMBERS.into_iter().map(|ty| (Arc::new(primitives(ty)), GpuLayout::default())).collect();
    cases.extend([
        (Arc::new(gathers(Ty::I32)), GpuLayout::default()),
        (Arc::new(gathers(Ty::I64)), GpuLayout::default()),
        (kernel("i32(checked_index(i, 9))", DType::I16), batched(GpuLayout::default())),
        (kernel("(sin(x)^x, u8(x), x > 0, true, 3 / sqrt(x))", DType::F32), batched(GpuLayout::default())),
        (kernel("a*b", DType::I16), broadcast()),
        (kernel(escape, DType::C64), GpuLayout::default()),
        (kernel(escape, DType::C128), scheduled(Schedule::Persistent)),
        (kernel(escape, DType::C64), scheduled(Schedule::Resumable)),
        (kernel(NESTED, DType::I32), GpuLayout { guarded: true, ..scheduled(Schedule::Persistent) }),
        (kernel("a*b", DType::I64), broadcast()),
        (kernel("a*b", DType::I64), in_teams(Fold::Max, DType::I64)),
        (kernel(NESTED, DType::I32), scheduled(Schedule::Resumable)),
        (kernel("(z, real(z))", DType::C128), in_teams(Fold::Prod, DType::C128)),
        (kernel("x", DType::Bool), batched(in_teams(Fold::Any, DType::Bool))),
        (kernel("a - b", DType::F32), batched(GpuLayout { schedule: Schedule::Tiled { across: 8 }, ..broadcast() })),
        (kernel("x", DType::U64), folded(Fold::Min, DType::U64, Neighbours::Rows)),
        (
            kernel("a*b", DType::F32),
            GpuLayout { schedule: folded(Fold::Sum, DType::F32, Neighbours::Lines).schedule, ..broadcast() },
        ),
        (Arc::new(sum_of_each_row()), batched(GpuLayout { schedule: whole_rows, ..broadcast() })),
        (
            kernel("a*b", DType::F64),
            GpuLayout { schedule: folded(Fold::Sum, DType::F64, Neighbours::Pairs).schedule, ..broadcast() },
        ),
        tallied(),
        (kernel(&many.join("+"), DType::I8), GpuLayout::default()),
    ]);
    let folder = tempfile::tempdir().unwrap();
    let (source, binary) = (folder.path().join("kernel.ptx"), folder.path().join("kernel.cubin"));
    for ((kernel, layout), major) in cases.iter().flat_map(|case| [(case, 5), (case, 9)]) {
        let ptx = PtxCompiler::for_capability(major).lower(kernel, layout, ExecutionMode::Checked).unwrap();
        std::fs::write(&source, &ptx).unwrap();
        let run =
            Command::new(&ptxas).args(["-arch=sm_90", "--warning-as-error", "-o"]).args([&binary, &source]).output();
        let run = run.unwrap();
        assert!(run.status.success(), "{}\n{ptx}", String::from_utf8_lossy(&run.stderr));
    }
}

#[test]
fn a_device_that_lacks_something_is_worked_around_or_refused() {
    let full = OpenClCompiler::default();
    let lower = |compiler: OpenClCompiler, text, dtype| {
        let lowered = compiler.lower(&kernel(text, dtype), &GpuLayout::default(), ExecutionMode::Checked);
        lowered.unwrap_or_else(|error| error.to_string())
    };
    let single = OpenClCompiler { doubles: false, ..full };
    assert!(lower(single, "a + b", DType::F64).contains("has no f64"));
    assert!(lower(single, "f32(a / b)", DType::U16).contains("has no f64"));
    assert!(!lower(single, "a / b", DType::F32).contains("f64"));
    assert!(
        lower(OpenClCompiler { exact_division: false, ..full }, "a / b", DType::F32)
            .contains("(double)f0 / (double)f1")
    );
    assert!(lower(OpenClCompiler { exact_division: false, ..single }, "sqrt(a)", DType::F32).contains("neither exact"));
    assert!(lower(OpenClCompiler { subnormals: false, ..full }, "a * b", DType::F32).contains("flushes subnormal"));
}
