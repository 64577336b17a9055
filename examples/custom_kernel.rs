//! Defines a kernel, dispatches it, and prints the PTX that it becomes. No GPU is needed for that.

use pointfuse::compilers::{GpuLayout, PtxCompiler};
use pointfuse::prelude::*;
use pointfuse::{DType, DeviceBackend, ExecutionMode, Function, KernelTask, Result};

/// The length of each vector in the plane.
struct Length;

impl Kernel for Length {
    const NAME: &'static str = "length";
    const ARGUMENTS: &'static [DType] = &[DType::F64; 2];
    type Input<'a> = (&'a [f64], &'a [f64]);
    type Output = Vec<f64>;

    fn function() -> Result<Function> {
        Ok("sqrt(x*x + y*y)".parse()?)
    }

    fn run(program: &dyn Evaluate, input: Self::Input<'_>) -> Result<Vec<f64>> {
        program.map(input)
    }
}

fn main() -> Result<()> {
    assert_eq!(Length::run_on(&DeviceBackend::auto_detect(), (&[3.0, 5.0], &[4.0, 12.0]))?, [5.0, 13.0]);

    let (task, compiler, layout) = (KernelTask::new(Length), PtxCompiler::default(), GpuLayout::default());
    println!("// {} is {}", task.name(), task.id(&compiler, &layout, ExecutionMode::Checked)?);
    print!("{}", task.compile(&compiler, &layout, ExecutionMode::Checked)?);
    Ok(())
}
