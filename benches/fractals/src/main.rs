//! Prints a line for each fractal and renderer: their names, the median milliseconds, and the mean count.

use std::error::Error;
use std::time::{Duration, Instant};

use julia_set::{Backend as _, Render as _};
use pointfuse::prelude::*;
use pointfuse::{Complex32, Cpu, Function, Number, Params};

type Peer = peer_complex::Complex32;

struct Fractal {
    name: &'static str,
    formula: &'static str,
    size: [u32; 2],
    height: f32,
    radius: f32,
    steps: u8,
}

impl Fractal {
    /// Times a renderer, which allocates its picture, for half a second and at least three times.
    /// `unit` is the count that a pixel's value of 1 stands for.
    fn time<T: Copy + Into<f64>>(&self, renderer: &str, unit: f64, render: impl Fn() -> Vec<T>) {
        let (counts, began, mut times) = (render(), Instant::now(), Vec::new());
        while times.len() < 3 || began.elapsed() < Duration::from_millis(500) {
            let start = Instant::now();
            std::hint::black_box(render());
            times.push(start.elapsed());
        }
        times.sort();
        let mean = unit * counts.iter().map(|&count| count.into()).sum::<f64>() / counts.len() as f64;
        println!("{},{renderer},{},{mean}", self.name, times[times.len() / 2].as_secs_f64() * 1e3);
    }

    fn compare(
        &self,
        ours: impl Fn(Complex32) -> Complex32 + Send + Sync,
        theirs: impl Fn(Peer) -> Peer + Sync,
    ) -> Result<(), Box<dyn Error>> {
        let params = Params::new(self.size, self.height.into());
        let params = params.with_radius(self.radius.into()).with_max_iterations(self.steps.into());
        let formula = Cpu.create_program(&self.formula.parse::<Function>()?)?;
        self.time("pointfuse formula", 1.0, || formula.render(&params).unwrap());
        let closure = Cpu.create_program(ours)?;
        self.time("pointfuse closure", 1.0, || closure.render(&params).unwrap());

        let params = julia_set::Params::new(self.size, self.height);
        let params = params.with_infinity_distance(self.radius).with_max_iterations(self.steps);
        let grey = f64::from(self.steps) / 255.0;
        let closure = julia_set::Cpu.create_program(theirs)?;
        self.time("julia-set closure", grey, || closure.render(&params).unwrap().into_raw());
        let formula = julia_set::Cpu.create_program(&self.formula.parse::<julia_set::Function>()?)?;
        self.time("julia-set formula", grey, || formula.render(&params).unwrap().into_raw());
        Ok(())
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let formula = "z*z - 0.8 + 0.156i";
    Fractal { name: "julia", formula, size: [1920, 1080], height: 2.2, radius: 3.0, steps: 255 }
        .compare(|z| z * z + Complex32::new(-0.8, 0.156), |z| z * z + Peer::new(-0.8, 0.156))?;
    let formula = "0.8*z + z/atanh(z^-4)";
    Fractal { name: "atanh", formula, size: [960, 540], height: 2.0, radius: 10.0, steps: 100 }
        .compare(|z| z * 0.8 + z.quotient(Number::atanh(Number::powi(z, -4))), |z| z * 0.8 + z / z.powi(-4).atanh())
}
