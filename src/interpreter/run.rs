//! Runs a tape.

use std::sync::atomic::Ordering::Relaxed;

use pointfuse_dyn::ir::{Raised, Ty};

use super::loops::{Chunks, Constants, Operands};
use super::tape::{Action, Instruction, Location, Tape, Uniform};
use super::{CHUNK, UniformChunk};
use crate::batch::{Batch, BatchCode, Lanes, Stop};
use crate::isa::vectorised;

impl BatchCode for Tape {
    fn step(&self) -> usize {
        CHUNK
    }

    fn scratch(&self) -> usize {
        size_of::<UniformChunk>() * self.uniforms.len() + 8 * self.blocks * self.block_points
    }

    fn prepare_rare_cases(&self) {
        self.patches.iter().for_each(|patch| patch.call.prepare());
    }

    fn listing(&self) -> String {
        self.to_string()
    }

    unsafe fn run(&self, batch: &Batch) -> Result<(), Stop> {
        vectorised(
            #[inline(always)]
            || {
                let blocks = batch.scratch.wrapping_add(size_of::<UniformChunk>() * self.uniforms.len());
                let constants = Constants { uniforms: &[], addends: &self.addends, tables: batch.tables };
                let mut machine = Machine { tape: self, batch, constants, blocks, first: 0, chunks: 1 };
                machine.fill_uniforms();
                while machine.first < batch.points {
                    if batch.cancelled.load(Relaxed) {
                        return Err(Stop::Cancelled);
                    }
                    machine.chunks = self.block_points.min(batch.points - machine.first) / CHUNK;
                    machine.run_block()?;
                    machine.first += self.block_points;
                }
                Ok(())
            },
        )
    }
}

/// A tape at work on one block of a batch. Only [`Tape::run`] makes one, and its caller's promises
/// are what make the methods sound.
struct Machine<'a> {
    tape: &'a Tape,
    batch: &'a Batch<'a>,
    constants: Constants<'a>,
    blocks: *mut u8,
    /// The block's first point, and its length in chunks.
    first: usize,
    chunks: usize,
}

impl Machine<'_> {
    #[inline(always)]
    fn find(&self, location: Location) -> Chunks {
        let (start, advances) = match location {
            Location::Block(index) => (self.blocks.wrapping_add(8 * self.tape.block_points * index as usize), true),
            Location::Uniform(index) => {
                (self.batch.scratch.wrapping_add(size_of::<UniformChunk>() * index as usize), false)
            }
            Location::Array(index, size) => {
                (self.batch.arrays[index as usize].wrapping_add(self.first * usize::from(size)), true)
            }
            Location::None => (self.blocks, false),
        };
        Chunks { start, advances }
    }

    /// Writes the constants and parameters to the start of the scratch memory.
    #[inline(always)]
    fn fill_uniforms(&mut self) {
        let repeated = |&(uniform, ty): &(Uniform, Ty)| {
            let bits = match uniform {
                Uniform::Bits(bits) => bits,
                Uniform::Param(index) => self.batch.params[index as usize],
            };
            match ty.dtype().size() {
                1 => u64::from(bits as u8) * 0x0101_0101_0101_0101,
                4 => u64::from(bits as u32) * 0x1_0000_0001,
                _ => bits,
            }
        };
        let (first, uniforms) = (self.batch.scratch.cast::<UniformChunk>(), &self.tape.uniforms);
        // SAFETY: the scratch memory starts with an aligned chunk for each uniform, and nothing else writes those.
        self.constants.uniforms = unsafe {
            uniforms.iter().enumerate().for_each(|(at, uniform)| first.add(at).write([repeated(uniform); CHUNK]));
            if uniforms.is_empty() { &[] } else { std::slice::from_raw_parts(first, uniforms.len()) }
        };
    }

    #[inline(always)]
    fn run_block(&self) -> Result<(), Stop> {
        let mut at = 0;
        while let Some(&Instruction { action, dst, src: [a, b, c] }) = self.tape.instructions.get(at) {
            at += 1;
            match action {
                Action::Leave(target) if !self.any(a) => at = target as usize,
                Action::Repeat(_) if self.batch.cancelled.load(Relaxed) => return Err(Stop::Cancelled),
                Action::Repeat(target) => at = target as usize,
                Action::Patch(patch) if self.any(a) => self.patch(patch, a),
                Action::Raise(fault) if self.any(a) => return Err(Stop::Raised(fault.into())),
                Action::Report(types) if self.any(a) => return Err(Stop::Raised(self.report(a, [b, c], types))),
                Action::Leave(_) | Action::Patch(_) | Action::Raise(_) | Action::Report(_) => {}
                _ => {
                    let operands = [self.find(dst), self.find(a), self.find(b), self.find(c)];
                    let streams = self.batch.streaming && matches!(dst, Location::Array(..));
                    // SAFETY: the tape was made from a verified kernel, so each source holds the action's type, written
                    // by an earlier instruction or by the batch's caller. Who asks for streaming vouches for that too.
                    unsafe { Operands::new(action, operands, self.chunks, streams, &self.constants) }.execute();
                }
            }
        }
        Ok(())
    }

    /// The address of one lane of a value whose elements have `size` bytes.
    #[inline(always)]
    fn lane(&self, location: Location, lane: usize, size: usize) -> *mut u8 {
        let Chunks { start, advances } = self.find(location);
        start.wrapping_add(if advances { lane * size } else { 0 })
    }

    /// The lanes of one chunk of a value, whose type `T` must be.
    #[inline(always)]
    fn chunk<T: bytemuck::Pod>(&self, value: Location, chunk: usize) -> [T; CHUNK] {
        // SAFETY: an earlier instruction, or the batch's caller, wrote the value for each point of the block.
        unsafe { self.lane(value, chunk * CHUNK, size_of::<T>()).cast::<[T; CHUNK]>().read_unaligned() }
    }

    #[inline(always)]
    fn any(&self, mask: Location) -> bool {
        (0..self.chunks).fold(0, |any, chunk| any | u128::from_ne_bytes(self.chunk(mask, chunk))) != 0
    }

    /// What the first true lane of `mask` raises, given where its number and its detail are.
    #[cold]
    fn report(&self, mask: Location, values: [Location; 2], types: [Ty; 2]) -> Raised {
        let is_true = |&lane: &usize| self.chunk::<u8>(mask, lane / CHUNK)[lane % CHUNK] != 0;
        let lane = (0..self.chunks * CHUNK).find(is_true).expect("some lane is true");
        let [fault, detail] = [0, 1].map(|at| match types[at] {
            Ty::I32 => self.chunk::<i32>(values[at], lane / CHUNK)[lane % CHUNK].into(),
            _ => self.chunk::<i64>(values[at], lane / CHUNK)[lane % CHUNK],
        });
        Raised { fault: fault as u32, detail }
    }

    #[inline(never)]
    fn patch(&self, patch: u32, mask: Location) {
        let patch = &self.tape.patches[patch as usize];
        let (size, mut lanes) = (patch.call.size(), Lanes::new());
        for chunk in 0..self.chunks {
            let flags = self.chunk::<u8>(mask, chunk);
            lanes.extend((0..CHUNK).filter(|&lane| flags[lane] != 0).map(|lane| (chunk * CHUNK + lane) as u16));
            if lanes.remaining_capacity() < CHUNK || chunk + 1 == self.chunks {
                // SAFETY: the patch's locations hold its arguments and its result for each point of the block.
                unsafe { patch.call.run(&lanes, |k, lane| self.lane(patch.locations[k], lane, size)) };
                lanes.clear();
            }
        }
    }
}
