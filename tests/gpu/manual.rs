//! The examples of docs/backends.md.

use pointfuse::prelude::*;
use pointfuse::{Arg, Call, Cpu, DeviceBackend, Function, Gpu, Monitor, Result, Tier};

#[test]
fn each_example_of_the_page_is_here() {
    let unindented = |text: &str| text.lines().map(str::trim).collect::<Vec<_>>().join("\n");
    let (page, here) = (include_str!("../../docs/backends.md"), unindented(include_str!("manual.rs")));
    let examples: Vec<&str> = page.split("```rust\n").skip(1).filter_map(|rest| rest.split("```").next()).collect();
    assert_eq!(examples.len(), 5);
    for example in examples {
        assert!(here.contains(&unindented(example)), "no test runs\n{example}");
    }
}

#[test]
fn by_name() -> Result<()> {
    let function: Function = "x * y + 1".parse()?;
    let backend: DeviceBackend = "interpreter".parse()?;
    let out: Vec<f64> = backend.create_program(&function)?.map((&[1.0, 2.0][..], 3.0))?;
    assert_eq!(out, [4.0, 7.0]);
    Ok(())
}

#[test]
fn threads() -> Result<(), Box<dyn std::error::Error>> {
    let function: Function = "sum(sin(i))".parse()?;
    let pool = rayon::ThreadPoolBuilder::new().num_threads(3).build()?;
    let call = Call::new().arg(0..1_000_000);
    let shared: Vec<f64> = Cpu.create_program(&function)?.map(call.clone().pool(&pool))?;
    let interpreted: Vec<f64> = Tier::Interpreter.create_program(&function)?.map(call)?;
    assert_eq!(shared, interpreted);
    Ok(())
}

#[cfg(feature = "cuda_backend")]
#[test]
fn cuda() -> Result<()> {
    use pointfuse::Cuda;
    let Some(_) = crate::require::available("cuda", Cuda::new()) else { return Ok(()) };
    let program = Cuda::new()?.create_program(&"sqrt(x)".parse()?)?;
    let roots: Vec<f32> = program.map(&[4.0_f32, 9.0][..])?;
    assert_eq!(roots, [2.0, 3.0]);
    Ok(())
}

pub fn resident_arrays(gpu: Gpu) {
    let example = || -> Result<()> {
        let mut x = gpu.upload(&[1.0, 2.0, 6.0][..])?;
        let centre = gpu.create_program(&"x - mean(x)".parse()?)?;
        centre.run_into(&Arg::output(0).into(), &mut [x.view_mut()])?; // in place, on the device
        assert_eq!(x.to_vec::<f64>()?, [-2.0, -1.0, 3.0]);
        Ok(())
    };
    example().unwrap();
}

#[test]
fn the_automatic_choice() -> Result<()> {
    let program = DeviceBackend::auto_detect().create_program(&"sum(i*i)".parse()?)?;
    let monitor = Monitor::new();
    let total: Vec<i64> = program.map(Call::new().arg(0..100).monitor(&monitor))?;
    assert_eq!((total[0], monitor.places()[0].backend), (328_350, "cpu"));
    Ok(())
}
