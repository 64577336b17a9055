//! A kernel that shows that a device works.

use std::hash::{BuildHasher, RandomState};

use super::Kernel;
use crate::{Call, DType, Error, Evaluate, Function, Monitor, Program, Result};

/// Has the device decode a greeting, and answers like `Hello from cuda (NVIDIA H100 80GB HBM3)`.
///
/// The greeting is masked with fresh random numbers each time, so only code that ran just now can give it back.
#[derive(Clone, Copy, Debug, Default)]
pub struct HelloBackend;

const GREETING: &str = "Hello from";

impl Kernel for HelloBackend {
    const NAME: &'static str = "hello";
    const ARGUMENTS: &'static [DType] = &[DType::F32; 2];
    type Input<'a> = ();
    type Output = String;

    fn function() -> Result<Function> {
        Ok("input masked, key; u8(masked - key*key)".parse()?)
    }

    fn run(program: &dyn Evaluate, (): ()) -> Result<String> {
        let (random, monitor) = (RandomState::new(), Monitor::new());
        let keys: Vec<f32> = (0..GREETING.len()).map(|at| (1 + random.hash_one(at) % 4000) as f32).collect();
        let masked: Vec<f32> = GREETING.bytes().zip(&keys).map(|(byte, key)| f32::from(byte) + key * key).collect();
        let answer: Vec<u8> = program.map(Call::from((&masked, &keys)).monitor(&monitor))?;
        let place = monitor.places().pop();
        if answer != GREETING.as_bytes() {
            let message = format!("the hello kernel gave `{}` instead of `{GREETING}`", answer.escape_ascii());
            return Err(Error::Device { backend: place.map_or("cpu", |place| place.backend), message });
        }
        Ok(format!("{GREETING} {}", place.map_or_else(|| "cpu".into(), |place| place.to_string())))
    }
}
