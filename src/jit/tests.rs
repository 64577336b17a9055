//! What each stage makes of a few small kernels, for each width of the target. No such CPU is needed.

use pointfuse_dyn::ir::{Builder, Op, Sym, Ty, Value, record, recorder};
use pointfuse_dyn::math::lane::Lane;

use super::target::TargetCompiler;
use crate::batch::{BatchLayout, CpuOptions, Groups};
use crate::{DType, ExecutionMode, Tier};

fn emit(op: Op, ty: Ty, operands: &[Value]) -> Value {
    recorder(|builder| builder.emit(op, ty, operands))
}

/// Pins the code that stores `body(x, y)`, for two inputs of `f32`.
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
