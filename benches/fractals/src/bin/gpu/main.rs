//! Times a Julia set from a GPU into a new host picture of `u8`, beside the julia-set crate on OpenCL.

use std::error::Error;
use std::time::Instant;

use julia_set::{Backend as _, Render as _};
use pointfuse::prelude::*;
use pointfuse::{DType, DeviceBackend, Function, Params};

const FORMULA: &str = "z*z - 0.8 + 0.156i";
const SIZE: [u32; 2] = [7680, 4320];

fn report<T>(renderer: &str, render: impl Fn() -> T, bytes: impl Fn(&T) -> &[u8]) {
    let time = |_| {
        let started = Instant::now();
        (render(), started.elapsed()).1
    };
    let mut times: Vec<_> = (0..101).map(time).collect();
    times.sort();
    let total: f64 = bytes(&render()).iter().copied().map(f64::from).sum();
    println!("{renderer}: {:.2?}, mean count {:.2}", times[times.len() / 2], total / f64::from(SIZE[0] * SIZE[1]));
}

fn main() -> Result<(), Box<dyn Error>> {
    let params = Params::new(SIZE, 2.2).with_radius(3.0).with_max_iterations(255).with_precision(DType::F32);
    for name in ["cuda", "opencl"] {
        let program = name.parse::<DeviceBackend>()?.create_program(&FORMULA.parse::<Function>()?)?;
        report(&format!("pointfuse on {name}"), || program.render_u8(&params).unwrap(), Vec::as_slice);
    }
    let params = julia_set::Params::new(SIZE, 2.2).with_infinity_distance(3.0).with_max_iterations(255);
    let program = julia_set::OpenCl.create_program(&FORMULA.parse::<julia_set::Function>()?)?;
    report("julia-set on OpenCL", || program.render(&params).unwrap().into_raw(), Vec::as_slice);
    Ok(())
}
