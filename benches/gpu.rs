//! Our side of `benches/gpu.py`, which sends one request a line and reads back times in seconds.
//!
//! A request is tab-separated: a kind, a back end, and the kind's own fields.

use std::io::BufRead;
use std::time::{Duration, Instant};

use pointfuse::prelude::*;
use pointfuse::{Array, Call, DType, DeviceArray, DeviceBackend, Function, Gpu, LoopSchedule, Params};

type Outcome<T> = Result<T, Box<dyn std::error::Error>>;

fn seconds(work: impl FnOnce() -> pointfuse::Result<()>) -> Outcome<f64> {
    let started = Instant::now();
    work()?;
    Ok(started.elapsed().as_secs_f64())
}

/// The median time of `work`, after it has run for a while.
fn median(mut work: impl FnMut() -> pointfuse::Result<()>) -> Outcome<f64> {
    let mut times = Vec::new();
    for (least_runs, least_time) in [(3, 400), (11, 100)] {
        let end = Instant::now() + Duration::from_millis(least_time);
        times.clear();
        while times.len() < least_runs || Instant::now() < end {
            times.push(seconds(&mut work)?);
        }
    }
    times.sort_by(f64::total_cmp);
    Ok(times[times.len() / 2])
}

fn uniform(gpu: Gpu, dtype: DType, count: usize, arrays: usize) -> Outcome<Vec<DeviceArray>> {
    let program = gpu.create_program(&format!("{dtype}(uniform())").parse()?)?;
    let make = |seed| Ok(gpu.run_resident(&program.prepare(&Call::new().shape(&[count]).seed(seed), &[])?)?.remove(0));
    (0..arrays as u64).map(make).collect()
}

/// The time from text to the first result, and of later runs.
fn formula(gpu: Gpu, resident: bool, dtype: DType, count: usize, text: &str) -> Outcome<Vec<f64>> {
    let names = text.parse::<Function>()?.inputs().to_vec();
    let mut arrays = uniform(gpu, dtype, count, names.len() + 1)?;
    let mut copies: Vec<Array> =
        arrays.iter().filter(|_| !resident).map(DeviceArray::download).collect::<Result<_, _>>()?;
    let (out, inputs): (_, Vec<_>) = match (copies.split_first_mut(), arrays.split_first_mut()) {
        (Some((out, inputs)), _) => (out.view_mut(), inputs.iter().map(Array::view).collect()),
        (_, Some((out, inputs))) => (out.view_mut(), inputs.iter().map(DeviceArray::view).collect()),
        _ => unreachable!("there is an output"),
    };
    let (call, mut outs) =
        (names.iter().zip(inputs).fold(Call::new(), |call, (name, view)| call.bind(name, view)), [out]);
    let started = Instant::now();
    let program = gpu.create_program(&text.parse()?)?;
    let mut run = || match program.function().has_reductions() {
        true => program.run(&call).map(drop),
        false => program.run_into(&call, &mut outs),
    };
    run()?;
    Ok(vec![started.elapsed().as_secs_f64(), median(run)?])
}

/// An array that is described as `f32 3000 3`, with random numbers from 0 to 1, or as `i32 1000`, with some below 256.
fn random(gpu: Gpu, seed: u64, description: &str) -> Outcome<DeviceArray> {
    let (dtype, extents) = description.split_once(' ').ok_or("an array has no shape")?;
    let shape: Vec<usize> = extents.split(' ').map(str::parse).collect::<Result<_, _>>()?;
    let scale = if DType::from_name(dtype).is_some_and(DType::is_float) { 1 } else { 256 };
    let program = gpu.create_program(&format!("{dtype}({scale} * uniform())").parse()?)?;
    Ok(gpu.run_resident(&program.prepare(&Call::new().shape(&shape).seed(seed), &[])?)?.remove(0))
}

/// The time of a formula on resident arrays, which are described in the order of its inputs.
fn job(gpu: Gpu, text: &str, descriptions: &[&str]) -> Outcome<Vec<f64>> {
    let arrays: Vec<_> =
        (0..).zip(descriptions).map(|(seed, array)| random(gpu, seed, array)).collect::<Outcome<_>>()?;
    let (program, call) = (gpu.create_program(&text.parse()?)?, arrays.iter().fold(Call::new(), Call::arg));
    let mut results = gpu.run_resident(&program.prepare(&call, &[])?)?;
    let mut outs: Vec<_> = results.iter_mut().map(DeviceArray::view_mut).collect();
    Ok(vec![median(|| program.run_into(&call, &mut outs))?])
}

/// The time to render the Julia set, and the sum of its counts.
fn julia(gpu: Gpu, resident: bool, steps: u32) -> Outcome<Vec<f64>> {
    let program = gpu.create_program(&"z*z - 0.8 + 0.156i".parse()?)?;
    let params = Params::new([7680, 4320], 2.2).with_radius(3.0).with_max_iterations(steps).with_precision(DType::F32);
    let mut on_device = gpu.zeros(if resident { DType::U32 } else { DType::U8 }, &params.shape())?;
    let mut on_host = on_device.download()?;
    let time = median(|| {
        program.render_into(&params, &Call::new(), if resident { on_device.view_mut() } else { on_host.view_mut() })
    })?;
    let counts = if resident { on_device.view() } else { on_host.view() };
    let total: Vec<f64> = gpu.create_program(&"f64(sum(x))".parse()?)?.map(counts)?;
    Ok(vec![time, total[0]])
}

fn answer(request: &str) -> Outcome<Vec<f64>> {
    let fields: Vec<&str> = request.split('\t').collect();
    let [kind, backend, ref rest @ ..] = fields[..] else { return Err("too few fields".into()) };
    let gpu = backend.parse::<DeviceBackend>()?.gpu().ok_or("not a GPU back end")?;
    let with = |loops: &str| match loops {
        "fixed" => gpu.with_loops(LoopSchedule::Fixed),
        "persistent" => gpu.with_loops(LoopSchedule::Persistent),
        _ => gpu,
    };
    match (kind, rest) {
        ("formula", &[place, dtype, count, text]) => {
            formula(gpu, place == "resident", DType::from_name(dtype).ok_or("not a type")?, count.parse()?, text)
        }
        ("job", &[text, ref arrays @ ..]) => job(gpu, text, arrays),
        ("julia", &[place, steps, loops]) => julia(with(loops), place == "resident", steps.parse()?),
        _ => Err("unknown request".into()),
    }
}

fn main() -> Outcome<()> {
    if !std::env::args().any(|arg| arg == "serve") {
        eprintln!("run `python benches/gpu.py`, which drives this program");
        return Ok(());
    }
    for request in std::io::stdin().lock().lines() {
        match answer(&request?) {
            Ok(numbers) => println!("{}", serde_json::to_string(&numbers)?),
            Err(error) => println!("{}", serde_json::to_string(&error.to_string())?),
        }
    }
    Ok(())
}
