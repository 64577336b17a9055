//! Named computations with typed inputs and outputs.

use std::sync::Arc;

use pointfuse_dyn::ir;
use pointfuse_dyn::plan::{ArgType, Signature};

use super::Lower;
use crate::{Backend, DType, Error, Evaluate, Function, Result};

/// A named computation that a [`Function`] defines. Every back end can [dispatch](KernelDispatch) it,
/// and a [`KernelTask`](crate::KernelTask) can compile it. [`VectorAdd`](crate::VectorAdd) is the smallest example.
pub trait Kernel {
    /// A name for people.
    const NAME: &'static str;
    /// The element type of each of the function's inputs.
    const ARGUMENTS: &'static [DType];
    /// What a caller gives.
    type Input<'a>;
    /// What a caller gets.
    type Output;

    /// What is computed at each point.
    fn function() -> Result<Function>;

    /// Runs a program of that function on `input`.
    fn run(program: &dyn Evaluate, input: Self::Input<'_>) -> Result<Self::Output>;

    /// Runs on `backend`. It is [`KernelDispatch::dispatch`] without the need to spell out a type.
    fn run_on(backend: &impl KernelDispatch<Self>, input: Self::Input<'_>) -> Result<Self::Output>
    where
        Self: Sized,
    {
        backend.dispatch(input)
    }
}

/// Somewhere that the kernel `K` runs: any back end of [`Function`]s.
pub trait KernelDispatch<K: Kernel> {
    /// Runs the kernel here.
    fn dispatch(&self, input: K::Input<'_>) -> Result<K::Output>;
}

impl<K: Kernel, B, P: Evaluate, E: Into<Error>> KernelDispatch<K> for B
where
    B: for<'a> Backend<&'a Function, Program = P, Error = E>,
{
    fn dispatch(&self, input: K::Input<'_>) -> Result<K::Output> {
        K::run(&self.create_program(&K::function()?).map_err(Into::into)?, input)
    }
}

impl<K: Kernel> Lower for K {
    fn name(&self) -> &str {
        K::NAME
    }

    fn lower(&self) -> Result<Arc<ir::Kernel>> {
        let function = K::function()?;
        let (name, inputs, types) = (K::NAME, function.inputs().len(), K::ARGUMENTS.len());
        if inputs != types {
            return Err(Error::Argument(format!("`{name}` has {inputs} inputs, but lists the types of {types}")));
        }
        let args = K::ARGUMENTS.iter().copied().map(ArgType::Array).collect();
        if !function.is_element_wise() {
            return Err(Error::Argument(format!("`{name}` is not element-wise, so it is not one kernel")));
        }
        Ok(function.specialize(&Signature { args, ..Signature::default() })?.stages.remove(0).kernel)
    }
}
