//! The language on its own: text, graphs, types and plans. Values on the back ends are in `pointfuse`'s tests.

#![cfg(feature = "function")]

mod builder;
mod derivatives;
mod hints;
mod limits;
mod plans;
mod printing;
mod refusals;
mod syntax;
mod types;

use pointfuse_dyn::arrange::{Argument, Refusal, Request};
use pointfuse_dyn::plan::{ArgType, Plan, Signature, Source};
use pointfuse_dyn::shape::Dims;
use pointfuse_dyn::{DType, FormulaError, Function, Scalar};

#[track_caller]
fn parse(text: &str) -> Function {
    text.parse().unwrap_or_else(|error| panic!("{text}: {error}"))
}

/// The signature for arguments that are each a type's name, for an array, or a plain number.
fn signature(function: &Function, arguments: &str) -> Signature {
    let argument = |(input, word): (usize, &str)| match DType::from_name(word) {
        Some(dtype) => ArgType::Array(dtype),
        None => {
            let integer = word.parse().map(Scalar::Int).or(word.parse().map(Scalar::UInt));
            function.scalar_type(input, integer.unwrap_or_else(|_| Scalar::Float(word.parse().unwrap())))
        }
    };
    Signature { args: arguments.split_whitespace().enumerate().map(argument).collect(), ..Signature::default() }
}

fn plan(text: &str, arguments: &str) -> Result<Plan, FormulaError> {
    let function: Function = text.parse()?;
    specialize(&function, signature(&function, arguments))
}

/// The plan for arrays that are all cubes of one size.
fn specialize(function: &Function, signature: Signature) -> Result<Plan, FormulaError> {
    let shapes: Vec<&[usize]> =
        signature.args.iter().map(|arg| if let ArgType::Array(_) = arg { &[6; 3][..] } else { &[] }).collect();
    function.specialize(&arranged(function, signature, &shapes)?)
}

fn row_major(shape: &[usize]) -> Dims<isize> {
    (0..shape.len()).map(|axis| shape[axis + 1..].iter().product::<usize>() as isize).collect()
}

/// The signature with the structure for arguments of these shapes.
fn arranged(function: &Function, signature: Signature, shapes: &[&[usize]]) -> Result<Signature, FormulaError> {
    let in_rows = |&shape| Argument { shape, strides: Some(row_major(shape)), ..Argument::default() };
    arranged_for(function, signature, shapes.iter().map(in_rows).collect())
}

fn arranged_for(
    function: &Function,
    signature: Signature,
    arguments: Vec<Argument>,
) -> Result<Signature, FormulaError> {
    match function.arrange(&signature, &Request { arguments, ..Request::default() }) {
        Ok(arrangement) => Ok(Signature { structure: arrangement.structure, ..signature }),
        Err(Refusal::Formula(error)) => Err(error),
        Err(Refusal::Shape(error)) => panic!("{error}"),
    }
}

/// The first output of an element-wise function of `f64`s, as an `f64`.
#[track_caller]
fn value_of(function: &Function, arguments: &[f64]) -> f64 {
    let (args, outputs) = (vec![ArgType::Array(DType::F64); arguments.len()], vec![DType::F64]);
    let plan = function.specialize(&Signature { args, outputs, ..Signature::default() }).unwrap();
    let read = |source: &Source| match *source {
        Source::Input(input) => [arguments[input].to_bits(), 0],
        other => panic!("an element-wise function reads {other:?}"),
    };
    let mut output = [[0; 2]];
    plan.stages[0].kernel.eval(&plan.stages[0].reads.iter().map(read).collect::<Vec<_>>(), &[], &mut output);
    f64::from_bits(output[0][0])
}

#[track_caller]
fn value(text: &str, arguments: &[f64]) -> f64 {
    value_of(&parse(text), arguments)
}
