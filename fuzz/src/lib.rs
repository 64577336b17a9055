//! What the fuzz targets share.

#[path = "../../tests/engine/guarded.rs"]
pub mod guarded;

use pointfuse::plan::{ArgType, Signature};
use pointfuse::{DType, Function, Limits, ParseOptions};
use pointfuse_dyn::arrange::{Argument, Arrangement, Request};

const SHAPES: [&[usize]; 8] = [&[], &[0], &[3], &[3], &[70], &[70, 3], &[70, 1], &[2, 70, 3]];

/// Limits that keep each attempt short.
pub fn limits() -> Limits {
    Limits { operations: 2000, inputs: 8, instructions: 50_000, ..Limits::default() }
}

pub fn parse(text: &str) -> Option<Function> {
    parse_with(text, &ParseOptions { limits: limits(), ..ParseOptions::default() })
}

/// An error must point within the text.
pub fn parse_with(text: &str, options: &ParseOptions) -> Option<Function> {
    let check = |error: &pointfuse::FormulaError| assert!(error.span().is_none_or(|span| text.get(span).is_some()));
    Function::parse_with(text, options).inspect_err(check).ok()
}

/// One of so many options for some purpose, which the fuzzer chooses by changing the text.
pub fn choice(text: &[u8], purpose: usize, options: usize) -> usize {
    let hash = text.iter().fold(purpose as u64, |hash, &byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3));
    (hash >> 20) as usize % options
}

pub fn dtype(text: &[u8], input: usize) -> DType {
    DType::ALL.get(choice(text, input, 18)).copied().unwrap_or(DType::F64)
}

/// A function must print as text that parses back to it, and be surveyed and planned, or refused.
pub fn exercise(function: &Function, text: &[u8]) {
    let printed = function.to_string();
    assert!(printed.parse::<Function>().is_ok_and(|again| again == *function), "{printed}");
    let args = (0..function.inputs().len()).map(|input| ArgType::Array(dtype(text, input))).collect();
    let signature = Signature { args, ..Signature::default() };
    let argument = |input: usize| {
        let shape = SHAPES[choice(text, 100 + input, SHAPES.len())];
        Argument { shape, integer: shape.is_empty().then_some(3), ..Argument::default() }
    };
    let request = Request { arguments: (0..function.inputs().len()).map(argument).collect(), ..Request::default() };
    drop(function.dependence(&signature, &request));
    if let Ok(Arrangement { structure, .. }) = function.arrange(&signature, &request) {
        drop(function.specialize(&Signature { structure, ..signature }));
    }
}
