//! Times formulas on one thread and on arrays that fit the cache. `benches/maths.py` drives it.
//!
//! Each line of input is `type;low;high;formula`, and is answered with nanoseconds per element.

use std::error::Error;
use std::time::Instant;

use pointfuse::prelude::*;
use pointfuse::{Complex32, Complex64, Cpu, Element, Function};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

const ELEMENTS: usize = 8192;
const REPEATS: usize = 41;

fn time<T: Element>(function: &Function, mut draw: impl FnMut() -> T) -> Result<f64, Box<dyn Error>> {
    let program = Cpu.create_program(function)?;
    let [x, y, mut out] = [(); 3].map(|()| (0..ELEMENTS).map(|_| draw()).collect::<Vec<T>>());
    let mut times = Vec::new();
    for _ in 0..REPEATS {
        let start = Instant::now();
        match function.inputs().len() {
            1 => program.map_into(&x[..], &mut out)?,
            _ => program.map_into((&x[..], &y[..]), &mut out)?,
        }
        times.push(start.elapsed());
    }
    times.sort();
    Ok(times[REPEATS / 2].as_nanos() as f64 / ELEMENTS as f64)
}

fn main() -> Result<(), Box<dyn Error>> {
    if !std::env::args().any(|arg| arg == "serve") {
        eprintln!("run `python benches/maths.py`, which times this beside PyTorch and NumPy");
        return Ok(());
    }
    rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build_global()?;
    let mut rng = SmallRng::seed_from_u64(0);
    for line in std::io::stdin().lines() {
        let line = line?;
        let [dtype, low, high, formula] = line.splitn(4, ';').collect::<Vec<_>>()[..] else {
            return Err(format!("`{line}` is not `type;low;high;formula`").into());
        };
        let (function, range) = (formula.parse()?, low.parse()?..high.parse()?);
        let mut draw = || rng.random_range::<f64, _>(range.clone());
        let nanoseconds = match dtype {
            "float32" => time(&function, || draw() as f32),
            "float64" => time(&function, draw),
            "complex64" => time(&function, || Complex32::new(draw() as f32, draw() as f32)),
            "complex128" => time(&function, || Complex64::new(draw(), draw())),
            _ => Err(format!("`{dtype}` is not a floating-point type of NumPy").into()),
        };
        println!("{}", nanoseconds?);
    }
    Ok(())
}
