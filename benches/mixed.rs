//! Times one formula on arrays in files, for benches/mixed.py, and prints the median nanoseconds of a call.
//!
//! The arguments are the formula, and then for each input its name, its type and its shape, as in `x f32 100,3`. The file
//! of that name holds its bare elements.

use std::error::Error;
use std::time::Instant;

use pointfuse::prelude::*;
use pointfuse::{Call, Cpu, DType, Function, View};

/// The elements in `bytes`, which are in row-major order.
fn view<'a>(bytes: &'a [u8], dtype: &str, shape: &str) -> Result<View<'a>, Box<dyn Error>> {
    let dtype = DType::from_name(dtype).ok_or("there is no such type")?;
    let shape: Vec<usize> = shape.split(',').map(str::parse).collect::<Result<_, _>>()?;
    let stride = |axis: usize| (dtype.size() * shape[axis + 1..].iter().product::<usize>()) as isize;
    Ok(View::from_bytes(bytes, dtype, 0, &shape, &Vec::from_iter((0..shape.len()).map(stride)))?)
}

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    // `cargo bench` runs every benchmark with this one argument.
    let Some((formula, inputs)) = arguments.split_first().filter(|(first, _)| *first != "--bench") else {
        return Ok(());
    };
    let inputs = inputs.as_chunks::<3>().0;
    let files: Vec<Vec<u8>> = inputs.iter().map(|[name, ..]| std::fs::read(name)).collect::<Result<_, _>>()?;
    let mut call = Call::new();
    for ([name, dtype, shape], bytes) in inputs.iter().zip(&files) {
        call = call.bind(name, view(bytes, dtype, shape)?);
    }
    let program = Cpu.create_program(&formula.parse::<Function>()?)?;
    let (start, mut times) = (Instant::now(), Vec::new());
    while times.len() < 5 || start.elapsed().as_millis() < 250 {
        let before = Instant::now();
        drop(program.run(&call)?);
        times.push(before.elapsed());
    }
    times.sort();
    println!("{}", times[times.len() / 2].as_nanos());
    Ok(())
}
