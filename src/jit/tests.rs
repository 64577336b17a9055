//! What each stage makes of a few small kernels, for each width of the target, and that long ones run rightly.

use std::sync::Arc;

use pointfuse_dyn::ir::{Builder, Kernel, Op, Sym, Ty, Value, record, recorder};
use pointfuse_dyn::math::lane::Lane;
use pointfuse_dyn::math::real;
use rand::prelude::*;

use super::target::TargetCompiler;
use crate::array::Scratch;
use crate::batch::{Batch, BatchLayout, CpuOptions, Groups};
use crate::{DType, ExecutionMode, Tier};

fn emit(op: Op, ty: Ty, operands: &[Value]) -> Value {
    recorder(|builder| builder.emit(op, ty, operands))
}

/// Pins the code that stores `body(x, y)`, for two inputs of `f32`. No CPU with such vectors is needed.
fn pin(name: &str, groups: Option<Groups>, body: fn(Sym<f32>, Sym<f32>) -> Sym<f32>) {
    let (builder, ()) = record(Builder::default(), || {
        let [x, y] = [(); 2].map(|()| Sym::new(recorder(|builder| builder.load_new(DType::F32)[0])));
        let result = body(x, y).value();
        recorder(|builder| builder.store(DType::F32, &[result]));
    });
    let (kernel, layout) = (builder.finish(), BatchLayout { groups, ..BatchLayout::default() });
    for compiler in [Tier::Neon, Tier::Avx2, Tier::Avx512].into_iter().filter_map(TargetCompiler::of) {
        let stages = compiler.stages_for(&kernel, CpuOptions::FewPoints, &layout);
        let code = compiler.compile(&kernel, CpuOptions::FewPoints, &layout, ExecutionMode::Checked).unwrap();
        let text = [stages.vectorised, stages.selected, stages.allocated, code.to_string()].join("\n");
        insta::assert_snapshot!(format!("{name}_{}", compiler.unit().bits), text);
    }
}

#[test]
fn stages() {
    pin("map", None, |x, y| x * x + y);
    pin("patch", None, |x, y| Lane::patch(x.lt(y), [x * y], [x], |[x]| [x * x])[0]);
    pin("raise", None, |x, y| {
        let condition = x.lt(y).value();
        recorder(|builder| builder.raise(3, condition));
        x - y
    });
    pin("gather", None, |x, y| {
        let (offset, condition) = (emit(Op::Bitcast, Ty::I32, &[x.value()]), x.lt(y).value());
        let fault = emit(Op::Const(3), Ty::I32, &[]);
        recorder(|builder| builder.report(condition, fault, offset));
        Sym::new(recorder(|builder| builder.gather(1, DType::F32, offset)[0]))
    });
    pin("loop", None, |x, y| {
        let states = recorder(|builder| builder.begin_loop(&[x.value()]));
        let going = emit(Op::Lt, Ty::Bool, &[states[0], y.value()]);
        recorder(|builder| builder.loop_while(going));
        let next = emit(Op::Mul, Ty::F32, &[states[0], x.value()]);
        Sym::new(recorder(|builder| builder.end_loop(&states, &[next]))[0])
    });
    let reductions = vec![pointfuse_dyn::plan::Fold::Sum.over(DType::F32)];
    pin("grouped_sum", Some(Groups { reductions, length: 4, width: 1, row: None, share_results: false }), |x, y| x * y);
}

/// A long chain of functions, among which are rare cases and polynomials from tables.
fn long_kernel() -> Arc<Kernel> {
    let (builder, ()) = record(Builder::default(), || {
        let [x, y] = [(); 2].map(|()| Sym::<f64>::new(recorder(|builder| builder.load_new(DType::F64)[0])));
        let inner = real::erf(real::sin(x) * y) + real::pow(y, real::cos(x * y));
        let result = real::sin(real::i0e(inner) * x) + y;
        recorder(|builder| builder.store(DType::F64, &[result.value()]));
    });
    Arc::new(builder.finish())
}

#[test]
fn phases_give_the_bits_of_the_kernel() {
    let (kernel, mut rng) = (long_kernel(), SmallRng::seed_from_u64(0));
    if let Some(avx2) = TargetCompiler::of(Tier::Avx2) {
        let allocated = avx2.stages(&kernel, CpuOptions::Arrays).allocated;
        assert!(allocated.contains("\ncut\n") && allocated.contains(" row of "), "{allocated}");
    }
    for tier in Tier::supported().filter(|&tier| tier != Tier::Interpreter) {
        let code = super::compile(&kernel, tier, CpuOptions::Arrays, &BatchLayout::default()).unwrap();
        // Whole bundles and parts of one, with a few huge angles and powers among ordinary ones.
        for points in [1, 3, 16, 17, 37].map(|steps| steps * code.step()) {
            let mut number = || rng.random_range(0.0..4.0) * if rng.random_ratio(1, 20) { 1e300 } else { 1.0 };
            let [mut x, mut y] = [(); 2].map(|()| Vec::<f64>::from_iter((0..points).map(|_| number())));
            let eval = |(x, y): (&f64, &f64)| {
                let mut result = [[0; 2]];
                kernel.eval(&[[x.to_bits(), 0], [y.to_bits(), 0]], &[], &mut result);
                f64::from_bits(result[0][0])
            };
            let expected = Vec::from_iter(x.iter().zip(&y).map(eval));
            let (inputs, mut scratch) =
                ([x.as_mut_ptr().cast(), y.as_mut_ptr().cast()], Scratch::take(code.scratch()).unwrap());
            // SAFETY: both arrays hold so many points. The output overwrites the first input.
            unsafe {
                code.run(&Batch::plain(&[inputs[0], inputs[1], inputs[0]], &[], points, scratch.bytes().as_mut_ptr()))
            }
            .unwrap();
            let is_same = |(a, b): (&f64, &f64)| a.to_bits() == b.to_bits() || a.is_nan() && b.is_nan();
            assert!(x.iter().zip(&expected).all(is_same), "{tier:?} at {points} points");
        }
    }
}

/// Each reduction has one term that decides it, which is tried in every lane of a step.
#[test]
fn extrema_of_short_integers_find_every_lane() {
    use pointfuse_dyn::plan::Fold;
    let cases = [DType::U8, DType::I8, DType::U16, DType::I16].map(|dtype| [(dtype, Fold::Min), (dtype, Fold::Max)]);
    let cases = cases.into_iter().flatten().chain([(DType::Bool, Fold::Any), (DType::Bool, Fold::All)]);
    for ((dtype, fold), length) in cases.flat_map(|case| [4, 16].map(|length| (case, length))) {
        let field = if dtype == DType::Bool { dtype } else { DType::I32 };
        let mut builder = Builder::default();
        let term = builder.load_new(dtype);
        builder.store(field, &term);
        let groups = Groups { reductions: vec![fold.over(field)], length, width: 1, row: None, share_results: true };
        let (kernel, layout) = (Arc::new(builder.finish()), BatchLayout::grouped(Vec::new(), groups));
        assert!(super::select::ShortLanes::of(&kernel, &layout).is_some());
        let ends: [i32; 2] = match dtype {
            DType::Bool => [0, 1],
            DType::U8 => [7, 200],
            DType::I8 => [-100, 100],
            DType::U16 => [0x1ff, 0xf000],
            _ => [-0x7000, 0x1ff],
        };
        let [usual, deciding] = if matches!(fold, Fold::Max | Fold::Any) { ends } else { [ends[1], ends[0]] };
        for tier in Tier::supported().filter(|&tier| tier != Tier::Interpreter) {
            let code = super::compile(&kernel, tier, CpuOptions::Arrays, &layout).unwrap();
            let (points, mut scratch) = (code.step(), Scratch::take(code.scratch()).unwrap());
            let bytes = |value: i32, dtype: DType| value.to_le_bytes()[..dtype.size()].to_vec();
            for place in 0..points {
                let element = |at: usize| bytes(if at == place { deciding } else { usual }, dtype);
                let mut terms = Vec::from_iter((0..points).flat_map(element));
                let mut results = vec![0x55_u8; points / length * field.size()];
                let arrays = [terms.as_mut_ptr(), results.as_mut_ptr()];
                // SAFETY: the arrays hold one step.
                unsafe { code.run(&Batch::plain(&arrays, &[], points, scratch.bytes().as_mut_ptr())) }.unwrap();
                let count =
                    |value: i32| results.chunks(field.size()).filter(|&result| result == bytes(value, field)).count();
                assert_eq!([count(deciding), count(usual)], [1, points / length - 1], "{fold:?} of {dtype} at {place}");
            }
        }
    }
}
