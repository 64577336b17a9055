//! The Rust API's side of `python.py large`, which starts it.
//!
//! Each line of standard input is a type, a length, whether the output is `fresh` or `kept`, and a formula.
//! The answer is the seconds that one call takes on uniform random arrays.

use std::hint::black_box;
use std::time::Instant;

use pointfuse::prelude::*;
use pointfuse::{Array, Call, DeviceBackend, DeviceProgram, Function};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    if !std::env::args().any(|argument| argument == "serve") {
        println!("run `python benches/python.py`");
        return Ok(());
    }
    let backend = DeviceBackend::auto_detect();
    let mut known: Option<(Function, DeviceProgram, Vec<Array>)> = None;
    for line in std::io::stdin().lines() {
        let line = line?;
        let [dtype, length, output, formula] = line.splitn(4, ' ').collect::<Vec<_>>()[..] else { continue };
        let function: Function = formula.parse()?;
        if known.as_ref().is_none_or(|(last, ..)| *last != function) {
            let draw = backend.create_program(&format!("{dtype}(uniform())").parse()?)?;
            let call = Call::new().shape(&[length.parse()?]);
            let arrays = (0..=function.inputs().len()).map(|_| draw.run(&call).map(|mut only| only.remove(0)));
            let arrays = arrays.collect::<Result<Vec<Array>, _>>()?;
            known = Some((function.clone(), backend.create_program(&function)?, arrays));
        }
        let Some((_, program, [out, inputs @ ..])) = known.as_mut().map(|(f, p, arrays)| (f, p, &mut arrays[..]))
        else {
            continue;
        };
        let call =
            function.inputs().iter().zip(&*inputs).fold(Call::new(), |call, (name, array)| call.bind(name, array));
        let mut time = || {
            let started = Instant::now();
            match output {
                "fresh" => drop(black_box(program.run(&call)?)),
                _ => program.run_into(&call, &mut [out.view_mut()])?,
            }
            pointfuse::Result::<f64>::Ok(started.elapsed().as_secs_f64())
        };
        println!("{}", time()?.min(time()?));
    }
    Ok(())
}
