//! Dispatches a kernel to the back end that the command line names, such as `opencl` or `cuda:0`.

use pointfuse::{DeviceBackend, KernelDispatch, VectorAdd, VectorAddInput};

fn main() -> pointfuse::Result<()> {
    let backend: DeviceBackend = std::env::args().nth(1).as_deref().unwrap_or("auto").parse()?;
    let input = VectorAddInput { a: &[1.0, 2.0, 3.0], b: &[10.0, 20.0, 30.0] };
    let sums = KernelDispatch::<VectorAdd>::dispatch(&backend, input)?;
    assert_eq!(sums, [11.0, 22.0, 33.0]);
    println!("{sums:?} on {backend}");
    Ok(())
}
