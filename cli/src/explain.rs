//! `pointfuse explain`.

use std::sync::Arc;

use pointfuse::ir::Kernel;
use pointfuse::plan::{ArgType, ShapeRule, Signature, Sink, Source};
use pointfuse::{Compiler, DType, ExecutionMode, KernelTask, OpenClCompiler, PtxCompiler, TapeCompiler, Tier};

use crate::args::{Explain, Stage};
use crate::binding::{self, Value};
use crate::failure::Result;
use crate::formula::Formula;

pub fn text(args: &Explain, formula: &Formula) -> Result<String> {
    let bindings = binding::parse(&args.source.bindings, &DType::ALL)?;
    let function = formula.parse(&bindings)?;
    let arg_type = |(index, name): (usize, &String)| match bindings
        .iter()
        .find(|binding| binding.name == *name)
        .map(|binding| &binding.value)
    {
        Some(&Value::Number(number)) => function.scalar_type(index, number),
        Some(Value::Range(..)) => ArgType::Range(DType::F64),
        Some(Value::File(file)) => ArgType::Array(file.dtype()),
        Some(&Value::Type(dtype)) => ArgType::Array(dtype),
        Some(Value::Column(..)) | None => ArgType::Array(DType::F64),
    };
    let types: Vec<ArgType> = function.inputs().iter().enumerate().map(arg_type).collect();
    let is_array = |input: usize| matches!(types[input], ArgType::Array(_) | ArgType::Range(_));
    let signature = Signature { args: types.clone(), contract: args.source.contract, ..Signature::default() };
    if args.emit == Stage::Graph {
        return Ok(lines(function.explain(&signature)?));
    }
    let plan = function.specialize(&signature)?;
    let comment = if matches!(args.emit, Stage::Opencl | Stage::Ptx) { "//" } else { ";" };
    let mut text = String::new();
    for (number, stage) in (1..).zip(&plan.stages) {
        if plan.stages.len() > 1 {
            let job = if matches!(stage.sink, Sink::Store(_)) { "the results" } else { "the operands of reductions" };
            text += &format!("{comment} pass {number} of {}: {job}\n", plan.stages.len());
        }
        let is_uniform = |source: &Source| match *source {
            Source::Input(input) => !is_array(input),
            Source::Temporary(index) => {
                matches!(plan.shapes[plan.temporaries[index].shape], ShapeRule::Reduced { axis: None, .. })
            }
            Source::Element => false,
            _ => true,
        };
        let hoisted = stage.kernel.hoist(&stage.reads.iter().map(is_uniform).collect::<Vec<_>>());
        text += &lines(match args.emit {
            Stage::Asm => assembly(&hoisted.body)?,
            Stage::Opencl => listing(&OpenClCompiler::default(), &hoisted.body)?,
            Stage::Ptx => listing(&PtxCompiler::default(), &hoisted.body)?,
            _ if hoisted.setup.outputs().is_empty() => hoisted.body.to_string(),
            _ => format!(
                "; once, for the parameters\n{}; at each point\n{}",
                lines(hoisted.setup.to_string()),
                hoisted.body
            ),
        });
    }
    Ok(text)
}

fn assembly(kernel: &Arc<Kernel>) -> Result<String> {
    match Tier::best()? {
        #[cfg(target_arch = "x86_64")]
        Tier::Avx512 => listing(&pointfuse::X86Compiler::Avx512, kernel),
        #[cfg(target_arch = "x86_64")]
        Tier::Avx2 => listing(&pointfuse::X86Compiler::Avx2, kernel),
        _ => listing(&TapeCompiler, kernel),
    }
}

fn listing<C: Compiler>(compiler: &C, kernel: &Arc<Kernel>) -> Result<String> {
    Ok(KernelTask::new(kernel.clone()).compile(compiler, &C::Options::default(), ExecutionMode::Checked)?.to_string())
}

/// The text, ending in a line break.
fn lines(text: String) -> String {
    if text.ends_with('\n') { text } else { text + "\n" }
}
