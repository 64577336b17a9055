//! A function on the back end that the options ask for, and the settings of its runs.

use std::hash::{BuildHasher, RandomState};
use std::time::Instant;

use pointfuse::prelude::*;
use pointfuse::{Call, Cpu, Function, Monitor, Tier};

use crate::args::{Running, Source};
use crate::failure::{Failure, Result, tell};

pub struct Engine {
    pub program: Box<dyn Evaluate>,
    pub monitor: Monitor,
    /// One seed serves every piece of the job.
    seed: u64,
    contract: bool,
    /// When the command began and when the back end was ready, if they are to be reported.
    timing: Option<[Instant; 2]>,
}

impl Engine {
    pub fn new(function: &Function, source: &Source, running: &Running, began: Instant) -> Result<Engine> {
        if let Some(threads) = running.threads {
            (rayon::ThreadPoolBuilder::new().num_threads(threads.into()).build_global())
                .map_err(|error| Failure::Job(format!("cannot start {threads} threads: {error}")))?;
        }
        let program = match running.backend.as_str() {
            "interpreter" => Tier::Interpreter.create_program(function)?,
            "auto" | "cpu" => Cpu.create_program(function).map_err(pointfuse::Error::from)?,
            other => return Err(Failure::Job(format!("{other} is not built in"))),
        };
        Ok(Engine {
            program: Box::new(program),
            monitor: Monitor::new(),
            seed: running.seed.unwrap_or_else(|| RandomState::new().hash_one(0)),
            contract: source.contract,
            timing: running.timing.then(|| [began, Instant::now()]),
        })
    }

    /// A call with the settings, and no arguments yet.
    pub fn call(&self) -> Call<'_> {
        Call::new().seed(self.seed).contract(self.contract).monitor(&self.monitor)
    }

    /// The bytes of results to compute at once.
    pub fn piece_bytes(&self) -> usize {
        2 << 20
    }

    /// Reports the times, if that was asked for.
    pub fn finish(&self) {
        let Some([began, ready]) = self.timing else { return };
        let (preparing, running) = ((ready - began).as_secs_f64(), ready.elapsed().as_secs_f64());
        let points = self.monitor.progress().0;
        tell(format_args!("prepare  {:10.3} ms  parsing, opening the inputs and the back end", preparing * 1e3));
        tell(format_args!(
            "run      {:10.3} ms  compiling, reading, computing {points} points, writing",
            running * 1e3
        ));
        tell(format_args!("total    {:10.3} ms  on the CPU", (preparing + running) * 1e3));
    }
}
