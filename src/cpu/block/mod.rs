//! A function that takes a stream a block at a time, in real time.
//!
//! `compile` makes one kernel of the work for a sample, and hoists the work on the controls out of it. Here the samples
//! are copied to buffers of the block's own, a *part* at a time, so that no length needs any other code or memory.

mod compile;

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use self::compile::Compiled;
use super::CpuProgram;
use crate::array::{Scratch, load_lanes};
use crate::batch::{Batch, Stop};
use crate::float_mode::StandardFloats;
use crate::run::seed_of;
use crate::{Call, Element, Error, Function, Result, fork};

/// A function of *signals*, which have a sample of type `T` at each instant, and of *controls*, which are numbers that
/// hold for a block. The variables of its scans carry over from one block to the next, so the results are those of one
/// call on the whole stream, however that is cut.
///
/// Processing never allocates, frees, locks or compiles, whatever the values and the length. Even its errors are made
/// beforehand, which is why they are shared. A clone has a state of its own, and the same code.
///
/// ```
/// use pointfuse::{Cpu, Function, prelude::*};
///
/// let smooth: Function = "y = 0; scan { y += rate * (x - y) }; y".parse()?;
/// let mut block = Cpu.create_program(smooth)?.block::<f32>(&["x"], &["rate"])?;
/// let mut out = [0.0; 2];
/// block.process(&[&[8.0, 8.0]], &[0.5], &mut [&mut out])?;
/// assert_eq!(out, [4.0, 6.0]);
/// block.process(&[&[8.0, 8.0]], &[0.5], &mut [&mut out])?;
/// assert_eq!(out, [7.0, 7.5]);
/// # Ok::<(), pointfuse::Error>(())
/// ```
#[derive(Clone)]
pub struct Block<T> {
    compiled: Arc<Compiled>,
    seed: u64,
    /// How many samples it has taken.
    position: i64,
    /// For each state, room for a step of the code in any type.
    states: Vec<u128>,
    /// Room for a part of each signal, and then of each output.
    buffers: Vec<Vec<T>>,
    /// The position of each sample of the part, if there are draws.
    positions: Vec<i64>,
    /// The inputs of the setup, and its outputs, which are the parameters of the body.
    uniforms: Vec<u64>,
    params: Vec<u64>,
    arrays: Addresses,
    scratch: Scratch,
}

/// Room for the arrays of a batch.
#[derive(Clone)]
struct Addresses(Vec<*mut u8>);

// SAFETY: each address is written anew before it is used, within one call that has the block to itself.
unsafe impl Send for Addresses {}
// SAFETY: likewise.
unsafe impl Sync for Addresses {}

impl CpuProgram<Function> {
    /// Compiles the function for blocks of samples. Each of its inputs must be named as a signal or as a control, in the
    /// order that [`Block::process`] is to take them. Other names may be listed too, and their values are ignored.
    ///
    /// The function may have element-wise work, loops, draws, forward scans, cumulative functions, `x[0]`, and shifts
    /// that look back by up to 64 samples.
    pub fn block<T: Element>(&self, signals: &[&str], controls: &[&str]) -> Result<Block<T>> {
        let (_floats, policy) = (StandardFloats::enter(), self.parts().1.policy()?);
        let compiled = fork::postpone(|| Compiled::new(&self.function, T::DTYPE, signals, controls, policy))?;
        let (step, outputs) = (compiled.body.step(), self.function.outputs().len());
        let room = compiled.longest_part.next_multiple_of(step);
        Ok(Block {
            seed: seed_of(&self.function, &Call::new()),
            position: 0,
            states: vec![0; compiled.states * step],
            buffers: vec![vec![T::zero(); room]; signals.len() + outputs],
            positions: vec![0; if self.function.is_random() { room } else { 0 }],
            uniforms: vec![0; controls.len() + 2],
            params: vec![0; compiled.params.len()],
            arrays: Addresses(vec![std::ptr::null_mut(); 2 * compiled.states + signals.len() + 1 + outputs]),
            scratch: Scratch::fresh(compiled.body.scratch().max(compiled.setup.bytes()).max(1))?,
            compiled: Arc::new(compiled),
        })
    }
}

impl<T: Element> Block<T> {
    /// Takes the next samples of each signal, and writes as many to each output. The slices must have equal lengths.
    ///
    /// If an integer overflows, the block stays at some earlier sample, and the outputs are not written from there on.
    pub fn process(&mut self, signals: &[&[T]], controls: &[f64], outputs: &mut [&mut [T]]) -> Result<(), Arc<Error>> {
        let lengths = signals.iter().map(|signal| signal.len()).chain(outputs.iter().map(|output| output.len()));
        let length = self.check(signals.len(), controls.len(), outputs.len(), lengths)?;
        let (_floats, mut part) = (StandardFloats::enter(), 0..0);
        while self.next_part(&mut part, length, controls) {
            self.read(signals.iter().map(|signal| &signal[part.clone()]));
            self.compute(part.clone(), outputs)?;
        }
        Ok(())
    }

    /// The same, with each output written over the signal at its position. There must be as many of both.
    pub fn process_in_place(&mut self, signals: &mut [&mut [T]], controls: &[f64]) -> Result<(), Arc<Error>> {
        let length =
            self.check(signals.len(), controls.len(), signals.len(), signals.iter().map(|signal| signal.len()))?;
        let (_floats, mut part) = (StandardFloats::enter(), 0..0);
        while self.next_part(&mut part, length, controls) {
            self.read(signals.iter().map(|signal| &signal[part.clone()]));
            self.compute(part.clone(), signals)?;
        }
        Ok(())
    }

    /// Goes back to the start of the stream.
    pub fn reset(&mut self) {
        self.position = 0;
    }

    /// Seeds its random draws. A new block has a fresh seed, and a clone has the original's.
    pub fn set_seed(&mut self, seed: u64) {
        self.seed = seed;
    }

    /// The one length of the slices, if there are the right numbers of things.
    fn check(
        &self,
        signals: usize,
        controls: usize,
        outputs: usize,
        mut lengths: impl Iterator<Item = usize>,
    ) -> Result<usize, Arc<Error>> {
        let compiled = &self.compiled;
        if (signals, controls, outputs) != (compiled.signals, compiled.controls, compiled.function.outputs().len()) {
            return Err(compiled.wrong_counts.clone());
        }
        let length = lengths.next().unwrap_or(0);
        if lengths.all(|other| other == length) { Ok(length) } else { Err(compiled.unequal_lengths.clone()) }
    }

    /// Moves `part` on and sets the parameters for it, unless the block has ended.
    fn next_part(&mut self, part: &mut Range<usize>, length: usize, controls: &[f64]) -> bool {
        // Whether a sample is the stream's first is a parameter, so that one is a part by itself.
        let is_first = self.position == 0;
        *part = part.end..length.min(part.end + if is_first { 1 } else { self.compiled.longest_part });
        if part.start == 0 || self.position == 1 {
            let uniforms = controls.iter().map(|control| control.to_bits()).chain([is_first.into(), self.seed]);
            self.uniforms.iter_mut().zip(uniforms).for_each(|(word, bits)| *word = bits);
            let (Compiled { setup, params: dtypes, .. }, params) = (&*self.compiled, &mut self.params);
            // SAFETY: those are the setup's inputs, it has an output of each of these types, and the scratch has room.
            let outcome = unsafe {
                setup.run(&self.uniforms, dtypes.len(), self.scratch.bytes().as_mut_ptr(), |at, output| {
                    params[at] = load_lanes(dtypes[at], std::slice::from_raw_parts(output, dtypes[at].size()))[0]
                })
            };
            outcome.expect("faults are not hoisted");
        }
        part.start < length
    }

    /// Fills the buffers of the signals with whole steps. Padding repeats the last sample, so it raises no fault of its own.
    fn read<'a>(&mut self, signals: impl Iterator<Item = &'a [T]>) {
        for (buffer, signal) in self.buffers.iter_mut().zip(signals) {
            let padded = signal.len().next_multiple_of(self.compiled.body.step());
            buffer[..signal.len()].copy_from_slice(signal);
            buffer[signal.len()..padded].fill(signal[signal.len() - 1]);
        }
    }

    /// Computes a part whose signals have been read, and writes it to `outputs`.
    fn compute(&mut self, part: Range<usize>, outputs: &mut [&mut [T]]) -> Result<(), Arc<Error>> {
        let Compiled { body, states, signals, faults, .. } = &*self.compiled;
        let (step, first_state) = (body.step(), self.states.as_mut_ptr());
        let points = part.len().next_multiple_of(step);
        for (at, position) in self.positions.iter_mut().take(points).enumerate() {
            *position = self.position + at.min(part.len() - 1) as i64;
        }
        let states = (0..*states).map(|state| first_state.wrapping_add(state * step).cast::<u8>());
        let (of_signals, of_outputs) = self.buffers.split_at_mut(*signals);
        let address = |buffer: &mut Vec<T>| buffer.as_mut_ptr().cast();
        let inputs =
            states.clone().chain(of_signals.iter_mut().map(address)).chain([self.positions.as_mut_ptr().cast()]);
        let arrays = inputs.chain(states).chain(of_outputs.iter_mut().map(address));
        self.arrays.0.iter_mut().zip(arrays).for_each(|(slot, array)| *slot = array);

        let batch = Batch::plain(&self.arrays.0, &self.params, points, self.scratch.bytes().as_mut_ptr());
        // SAFETY: these are the body's arrays in order. Each has room for the points or, if it is a state, for a step,
        // except that there are no positions if it reads none.
        unsafe { body.run(&batch) }.map_err(|stop| match stop {
            Stop::Raised(raised) => faults[raised.fault as usize].clone(),
            Stop::Cancelled => unreachable!("nothing cancels a block"),
        })?;
        for (output, buffer) in outputs.iter_mut().zip(of_outputs) {
            output[part.clone()].copy_from_slice(&buffer[..part.len()]);
        }
        self.position += part.len() as i64;
        Ok(())
    }
}

impl<T> fmt::Debug for Block<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Block { compiled, position, .. } = self;
        f.debug_struct("Block")
            .field("function", &compiled.function)
            .field("position", position)
            .finish_non_exhaustive()
    }
}
