//! Runs a tape.

use std::sync::atomic::Ordering::Relaxed;

use pointfuse_dyn::ir::Ty;
use pointfuse_dyn::math::Native;
use pointfuse_dyn::math::lane::Real;

use super::CHUNK;
use super::loops::{Operands, Stream};
use super::tape::{Action, Fill, Place, Step, Tape};
use crate::batch::{Batch, BatchCode, Stop};
use crate::batch::Lanes;
use crate::isa::vectorised;

impl BatchCode for Tape {
    fn step(&self) -> usize {
        CHUNK
    }

    fn scratch(&self) -> usize {
        8 * (self.uniforms.len() * CHUNK + self.blocks * self.block)
    }

    fn prepare_rare_cases(&self) {
        self.sites.iter().for_each(|site| site.rare.prepare());
    }

    fn listing(&self) -> String {
        self.to_string()
    }

    unsafe fn run(&self, batch: &Batch) -> Result<(), Stop> {
        vectorised(
            #[inline(always)]
            || {
                let blocks = batch.scratch.wrapping_add(8 * self.uniforms.len() * CHUNK);
                let mut machine = Machine { tape: self, batch, blocks, first: 0, chunks: 1 };
                machine.fill_uniforms();
                while machine.first < batch.points {
                    if batch.cancelled.load(Relaxed) {
 return Err(Stop::Cancelled);
 }
                    machine.chunks = self.block.min(batch.points - machine.first) / CHUNK;
                    machine.run_block()?;
                    machine.first += self.block;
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
    blocks: *mut u8,
    /// The block's first point, and its length in chunks.
    first: usize,
    chunks: usize,
}

impl Machine<'_> {
    #[inline(always)]
    fn stream(&self, place: Place) -> Stream {
        match place {
            Place::Block(index) => {
                Stream { start: self.blocks.wrapping_add(8 * self.tape.block * index as usize), advances: true }
            }
            Place::Uniform(index) => {
                Stream { start: self.batch.scratch.wrapping_add(8 * CHUNK * index as usize), advances: false }
            }
            Place::Array(index, size) => self.array(index, size.into()),
            Place::None => Stream { start: self.blocks, advances: false },
        }
    }

    #[inline(always)]
    fn operands(&self, Step { dst, src: [a, b, c], .. }: Step) -> Operands {
        Operands {
            streams: [self.stream(dst), self.stream(a), self.stream(b), self.stream(c)],
            chunks: self.chunks,
            bypasses: self.batch.streaming && matches!(dst, Place::Array(..)),
        }
    }

    #[inline(always)]
    fn array(&self, index: u32, size: usize) -> Stream {
        Stream { start: self.batch.arrays[index as usize].wrapping_add(self.first * size), advances: true }
    }

    #[inline(always)]
    fn polynomial<R: Real>(&self, operands: &Operands, addends: &[u32]) {
        operands.chunkwise(
            #[inline(always)]
            |mut sum: [R; CHUNK], x: [R; CHUNK], _: [(); CHUNK]| {
                for &addend in addends {
                    // SAFETY: a uniform place holds numbers of the step's type.
                    let addend = unsafe { self.stream(Place::Uniform(addend)).start.cast::<R>().read() };
                    for lane in 0..CHUNK {
                        sum[lane] = sum[lane].fma(x[lane], addend);
                    }
                }
                sum
            },
        );
    }

    #[inline(always)]
    fn fill_uniforms(&self) {
        for (index, &(fill, ty)) in self.tape.uniforms.iter().enumerate() {
            let bits = match fill {
                Fill::Bits(bits) => bits,
                Fill::Param(index) => self.batch.params[index as usize],
            };
            let operands =
                Operands { streams: [self.stream(Place::Uniform(index as u32)); 4], chunks: 1, bypasses: false };
            match ty.dtype().size() {
                1 => operands.unary(|()| bits as u8),
                4 => operands.unary(|()| bits as u32),
                _ => operands.unary(|()| bits),
            }
        }
    }

    #[inline(always)]
    fn run_block(&self) -> Result<(), Stop> {
        let mut at = 0;
        while let Some(&step) = self.tape.steps.get(at) {
            let mut operands = self.operands(step);
            at += 1;
            match step.action {
                Action::Compute(op, ty, from) => operands.compute(op, ty, from),
                Action::Polynomial(ty, start, end) => match &self.tape.addends[start as usize..end as usize] {
                    addends if ty == Ty::F32 => self.polynomial::<Native<f32>>(&operands, addends),
                    addends => self.polynomial::<Native<f64>>(&operands, addends),
                },
                Action::Copy(ty) => operands.copy(ty.dtype().size()),
                Action::Load(array, dtype, imaginary) => {
                    operands.streams[1] = self.array(array, dtype.size());
                    operands.load(dtype, imaginary);
                }
                Action::Store(array, dtype) => {
                    (operands.streams[0], operands.bypasses) = (self.array(array, dtype.size()), self.batch.streaming);
                    operands.store(dtype);
                }
                Action::Leave(target) if !self.any(step.src[0]) => at = target as usize,
                Action::Repeat(_) if self.batch.cancelled.load(Relaxed) => return Err(Stop::Cancelled),
                Action::Repeat(target) => at = target as usize,
                Action::Patch(site) if self.any(step.src[0]) => self.patch(site, step.src[0]),
                Action::Raise(fault) if self.any(step.src[0]) => return Err(Stop::Raised(fault)),
                Action::Leave(_) | Action::Patch(_) | Action::Raise(_) => {}
            }
        }
        Ok(())
    }

    /// The address of one lane of a value whose elements have `size` bytes.
    #[inline(always)]
    fn lane(&self, place: Place, lane: usize, size: usize) -> *mut u8 {
        let Stream { start, advances } = self.stream(place);
        start.wrapping_add(if advances { lane * size } else { 0 })
    }

    /// The truth values of the lanes of one chunk, a byte each.
    #[inline(always)]
    fn flags(&self, mask: Place, chunk: usize) -> [u8; CHUNK] {
        // SAFETY: an earlier step wrote a byte for each point of the block.
        unsafe { self.lane(mask, chunk * CHUNK, 1).cast::<[u8; CHUNK]>().read() }
    }

    #[inline(always)]
    fn any(&self, mask: Place) -> bool {
        (0..self.chunks).fold(0, |any, chunk| any | u128::from_ne_bytes(self.flags(mask, chunk))) != 0
    }

    #[inline(never)]
    fn patch(&self, site: u32, mask: Place) {
        let site = &self.tape.sites[site as usize];
        let (size, mut lanes) = (site.rare.size(), Lanes::new());
        for chunk in 0..self.chunks {
            let flags = self.flags(mask, chunk);
            lanes.extend((0..CHUNK).filter(|&lane| flags[lane] != 0).map(|lane| (chunk * CHUNK + lane) as u16));
            if lanes.remaining_capacity() < CHUNK || chunk + 1 == self.chunks {
                // SAFETY: the site's places hold its arguments and its result for each point of the block.
                unsafe { site.rare.run(&lanes, &[site.output], |k, lane| self.lane(site.places[k], lane, size)) };
                lanes.clear();
            }
        }
    }
}
