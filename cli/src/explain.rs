//! `pointfuse explain`.

use std::sync::Arc;

use pointfuse::ir::Kernel;
use pointfuse::plan::Signature;
use pointfuse::prelude::*;
use pointfuse::{
    Array, Call, Compiler, Cpu, DType, Error, ExecutionMode, Function, KernelTask, OpenClCompiler, Prepared,
    PtxCompiler,
};

use crate::args::{Explain, Stage};
use crate::binding::{self, Binding, Value, value_of};
use crate::failure::{Failure, Result};
use crate::formula::Formula;

/// An array that is given only by its type gets a *stand-in*, with about two to this power elements.
const STAND_IN_BITS: usize = 20;
/// The most axes that a stand-in has beyond those of the other arrays.
const MOST_AXES: usize = 8;

pub fn text(args: &Explain, formula: &Formula) -> Result<String> {
    let bindings = binding::parse(&args.source.bindings, &DType::ALL)?;
    let function = formula.parse(&bindings)?;
    let types = binding::types(&function, &bindings);
    let signature = Signature { args: types, contract: args.source.contract, ..Signature::default() };
    if args.emit == Stage::Graph {
        return Ok(lines(function.explain(&signature)?));
    }
    let passes = prepare(&function, &bindings, &signature)?.explain()?;
    let comment = if matches!(args.emit, Stage::Opencl | Stage::Ptx) { "//" } else { ";" };
    let mut text = String::new();
    for (number, pass) in (1..).zip(&passes) {
        if passes.len() > 1 {
            let job = match (pass.reduces, pass.gives_results) {
                (true, _) => "the operands of reductions",
                (false, true) => "the results",
                (false, false) => "values to keep",
            };
            let job = if pass.is_chained { &format!("{job}, on the same few rows") } else { job };
            text += &format!("{comment} pass {number} of {}: {job}\n", passes.len());
        }
        text += &lines(match (args.emit, &pass.setup) {
            (Stage::Asm, _) => pass.code.clone().unwrap_or_default(),
            (Stage::Vectorised | Stage::Selected | Stage::Allocated, _) => jit_stage(args.emit, &pass.kernel)?,
            (Stage::Opencl, _) => listing(&OpenClCompiler::default(), &pass.kernel)?,
            (Stage::Ptx, _) => listing(&PtxCompiler::default(), &pass.kernel)?,
            (_, None) => pass.kernel.to_string(),
            (_, Some(setup)) => format!("; once, for the parameters\n{setup}; at each point\n{}", pass.kernel),
        });
    }
    Ok(text)
}

/// The call that `eval` would make, with a stand-in for each array that is given only by its type.
///
/// Stand-ins have the shape of the files and ranges. More axes are put in front, one at a time, until the formula fits.
fn prepare(function: &Function, bindings: &[Binding], signature: &Signature) -> Result<Arc<Prepared>> {
    let (program, must_be_single) = (Cpu.create_program(function).map_err(Error::from)?, function.single_inputs());
    let with_shape = |shape: &[usize]| -> Result<pointfuse::Result<Arc<Prepared>>> {
        let stand_in = |(index, name): (usize, &String)| match value_of(bindings, name) {
            &Value::Type(dtype) => {
                Array::zeros(dtype, if must_be_single.contains(&index) { &[] } else { shape }).map(Some)
            }
            _ => Ok(None),
        };
        let stand_ins: Vec<_> = function.inputs().iter().enumerate().map(stand_in).collect::<Result<_, _>>()?;
        let mut call = Call::new().contract(signature.contract).shape(shape);
        for (name, stand_in) in function.inputs().iter().zip(&stand_ins) {
            let value = value_of(bindings, name);
            call.push(
                Some(name),
                stand_in.as_ref().map_or_else(|| value.arg(&value.whole()), |array| Ok(array.into()))?,
            );
        }
        Ok(Prepared::new(&program, &call, &[]))
    };
    let known = shape_of_given(bindings);
    let mut refusal = None;
    for more in usize::from(known.is_empty())..=MOST_AXES {
        let extent = if known.is_empty() { 1 << (STAND_IN_BITS / more) } else { 2 };
        match with_shape(&[vec![extent; more], known.clone()].concat())? {
            Err(error @ Error::Shape(_)) => _ = refusal.get_or_insert(error),
            outcome => return Ok(outcome?),
        }
    }
    Err(refusal.expect("every shape was refused").into())
}

/// The shape that the files and ranges among the bindings broadcast to, if they do.
fn shape_of_given(bindings: &[Binding]) -> Vec<usize> {
    // From the last axis to the first.
    let mut extents: Vec<usize> = Vec::new();
    for Binding { value, .. } in bindings {
        let own: Vec<usize> = value.shape().into_iter().rev().collect();
        extents.resize(extents.len().max(own.len()), 1);
        extents.iter_mut().zip(own).filter(|(_, own)| *own != 1).for_each(|(extent, own)| *extent = own);
    }
    extents.into_iter().rev().collect()
}

/// What this CPU's JIT makes of a kernel on packed arrays.
#[cfg_attr(not(any(target_arch = "x86_64", target_arch = "aarch64")), expect(unused_variables))]
fn jit_stage(stage: Stage, kernel: &Kernel) -> Result<String> {
    #[cfg(target_arch = "aarch64")]
    use pointfuse::compilers::NeonCompiler as JitCompiler;
    #[cfg(target_arch = "x86_64")]
    use pointfuse::compilers::X86Compiler as JitCompiler;

    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    if let Some(compiler) = JitCompiler::of(pointfuse::Tier::best()?) {
        let stages = compiler.stages(kernel, Default::default());
        return Ok(match stage {
            Stage::Vectorised => stages.vectorised,
            Stage::Selected => stages.selected,
            _ => stages.allocated,
        });
    }
    Err(Failure::Call("only the JIT has that stage, and it is not used here: `--emit asm` shows what runs".into()))
}

fn listing<C: Compiler>(compiler: &C, kernel: &Arc<Kernel>) -> Result<String> {
    Ok(KernelTask::new(kernel.clone()).compile(compiler, &C::Options::default(), ExecutionMode::Checked)?.to_string())
}

/// The text, ending in a line break.
fn lines(text: String) -> String {
    if text.ends_with('\n') { text } else { text + "\n" }
}
