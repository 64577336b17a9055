//! Takes Newton steps on an array that stays on the GPU between calls. Name `opencl` or `cuda` on the command line.

use pointfuse::prelude::*;
use pointfuse::{Arg, Call, DeviceBackend, Error};

fn main() -> pointfuse::Result<()> {
    let backend: DeviceBackend = std::env::args().nth(1).as_deref().unwrap_or("opencl").parse()?;
    let gpu = backend.gpu().ok_or_else(|| Error::Argument(format!("{backend} has no memory of its own")))?;
    let squares: Vec<f64> = (1..=1000).map(|n| f64::from(n * n)).collect();
    let (target, mut guess) = (gpu.upload(&squares[..])?, gpu.upload(&squares[..])?);

    let step = gpu.create_program(&"(x + a/x) / 2".parse()?)?;
    for _ in 0..20 {
        step.run_into(&Call::new().bind("x", Arg::output(0)).bind("a", &target), &mut [guess.view_mut()])?;
    }
    assert_eq!(guess.to_vec::<f64>()?, (1..=1000).map(f64::from).collect::<Vec<_>>());
    println!("found 1,000 square roots on {backend}");
    Ok(())
}
