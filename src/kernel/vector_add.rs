//! The smallest example of a [`Kernel`].

use super::Kernel;
use crate::{DType, Evaluate, Function, Program, Result};

/// Adds two slices of `f32`, which must have equal lengths.
#[derive(Clone, Copy, Debug, Default)]
pub struct VectorAdd;

/// What [`VectorAdd`] adds.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct VectorAddInput<'a> {
    pub a: &'a [f32],
    pub b: &'a [f32],
}

impl Kernel for VectorAdd {
    const NAME: &'static str = "vector_add";
    const ARGUMENTS: &'static [DType] = &[DType::F32; 2];
    type Input<'a> = VectorAddInput<'a>;
    type Output = Vec<f32>;

    fn function() -> Result<Function> {
        Ok("a + b".parse()?)
    }

    fn run(program: &dyn Evaluate, input: VectorAddInput<'_>) -> Result<Vec<f32>> {
        program.map((input.a, input.b))
    }
}
