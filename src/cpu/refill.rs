//! Keeps the lanes of a loop busy when points finish at different times.
//!
//! Compiled code leaves a loop once its idle lanes have wasted as much as moving the others would
//! cost. Those wait in a queue, and go on when there are enough of them to fill whole vectors.

use std::sync::{Arc, OnceLock};

use pointfuse_dyn::ir::{Kernel, Resumable};
use smallvec::SmallVec;

use crate::batch::CpuOptions;
use crate::batch::{Batch, BatchCode, BatchLayout, LONGEST_STEP, Stop};
use crate::array::copy::sized;
use crate::{Result, Tier, jit};
use crate::array::Scratch;

/// The points that start at once, and half the points that a round resumes at most.
const BLOCK: usize = 1024;
/// The elements in each buffer.
const ROOM: usize = 2 * BLOCK + LONGEST_STEP;
/// A kernel that needs more buffers than this runs as it is.
const MOST_BUFFERS: usize = 48;

pub(super) struct Refilling {
    parts: Resumable,
    tier: Tier,
    start: Arc<dyn BatchCode>,
    /// Compiled when a lane is first suspended.
    resume: OnceLock<Arc<dyn BatchCode>>,
    /// The kernel's own outputs.
    results: usize,
}

impl Refilling {
    /// A body for `kernel`, if it has a loop that diverges.
    pub fn compile(kernel: &Kernel, tier: Tier) -> Option<Result<Arc<dyn BatchCode>>> {
        let parts = kernel.resumable().filter(|parts| buffers(parts) <= MOST_BUFFERS)?;
        let start = jit::compile(&parts.start, tier, CpuOptions::Arrays, &BatchLayout::default());
        let results = kernel.outputs().len();
        Some(start.map(|start| Arc::new(Refilling { parts, tier, start, resume: OnceLock::new(), results }) as _))
    }
}

/// One for each output and each queued value, one for the queue's points and one for lanes.
fn buffers(parts: &Resumable) -> usize {
    parts.start.outputs().iter().map(|dtype| dtype.size().div_ceil(8)).sum::<usize>() + parts.resume.inputs().len() + 2
}

impl BatchCode for Refilling {
    fn step(&self) -> usize {
        self.start.step()
    }

    fn scratch(&self) -> usize {
        8 * ROOM * buffers(&self.parts) + self.start.scratch()
    }

    fn prepare_rare_cases(&self) {
        self.start.prepare_rare_cases();
    }

    fn listing(&self) -> String {
        self.start.listing()
    }

    unsafe fn run(&self, batch: &Batch) -> Result<(), Stop> {
        let mut free = batch.scratch;
        let mut buffer = |size: usize| {
            free = free.wrapping_add(size.next_multiple_of(8) * ROOM);
            free.wrapping_sub(size.next_multiple_of(8) * ROOM)
        };
        let (start, resume) = (&self.parts.start, &self.parts.resume);
        let mut waiting = Waiting {
            owner: self,
            batch,
            written: start.outputs().iter().map(|dtype| buffer(dtype.size())).collect(),
            values: resume.inputs().iter().map(|dtype| buffer(dtype.size())).collect(),
            points: buffer(8).cast(),
            lanes: buffer(8).cast(),
            len: 0,
        };
        let mut arrays: Arrays = batch.arrays.iter().chain(&waiting.written[self.results..]).copied().collect();
        let block = BLOCK - BLOCK % self.step();
        for first in (0..batch.points).step_by(block) {
            let points = block.min(batch.points - first);
            for (at, dtype) in start.inputs().iter().chain(&start.outputs()[..self.results]).enumerate() {
                arrays[at] = batch.arrays[at].wrapping_add(first * dtype.size());
            }
            // SAFETY: the caller vouches for the kernel's arrays. The others have room for a block, and
            // the queue, which is shorter than one between blocks, for two.
            unsafe {
                self.start.run(&Batch { arrays: &arrays, points, scratch: free, streaming: false, ..*batch })?;
                waiting.admit(points, |lane| first + lane);
                while waiting.len >= if first + points < batch.points { BLOCK } else { 1 } {
                    waiting.resume()?;
                }
            }
        }
        Ok(())
    }
}

type Arrays = SmallVec<[*mut u8; 16]>;

/// The suspended lanes of one batch.
struct Waiting<'a> {
    owner: &'a Refilling,
    batch: &'a Batch<'a>,
    /// Where a part writes each of its outputs, and the queue of each value that `resume` reads.
    written: Arrays,
    values: Arrays,
    /// The queue of the points that the lanes stand for.
    points: *mut usize,
    lanes: *mut u16,
    len: usize,
}

impl Waiting<'_> {
    /// Queues the unfinished among the `count` lanes just written, which stand for `point(lane)`.
    ///
    /// # Safety
    ///
    /// A part must have just run on that many lanes, and the queue must have room for them.
    unsafe fn admit(&mut self, count: usize, point: impl Fn(usize) -> usize) {
        let (flags, carried) = (self.written[self.owner.results], &self.written[self.owner.results + 1..]);
        // SAFETY: lanes are below `count`, and each buffer has room for the queue and for padding.
        unsafe {
            flags.add(count).write_bytes(0, 64);
            let mut found = 0;
            for first in (0..count).step_by(64) {
                let words = flags.add(first).cast::<[u64; 8]>().read();
                // The product gathers the low bit of each byte into the top byte.
                let byte = |word: u64| (u64::from_le(word).wrapping_mul(0x0102_0408_1020_4080) >> 56) as u8;
                let mut bits = u64::from_le_bytes(words.map(byte));
                while bits != 0 {
                    self.lanes.add(found).write((first + bits.trailing_zeros() as usize) as u16);
                    (found, bits) = (found + 1, bits & (bits - 1));
                }
            }
            let lanes = std::slice::from_raw_parts(self.lanes, found).iter().map(|&lane| usize::from(lane));
            lanes.clone().enumerate().for_each(|(at, lane)| self.points.add(self.len + at).write(point(lane)));
            for ((&from, &to), dtype) in carried.iter().zip(&self.values).zip(self.owner.parts.resume.inputs()) {
                sized!(dtype.size(), T => {
                    let (from, to) = (from.cast::<T>(), to.cast::<T>().add(self.len));
                    lanes.clone().enumerate().for_each(|(at, lane)| to.add(at).write(from.add(lane).read()));
                });
            }
            self.len += found;
        }
    }

    /// Runs every queued lane until it finishes or is suspended again.
    ///
    /// # Safety
    ///
    /// The queue must not be empty.
    unsafe fn resume(&mut self) -> Result<(), Stop> {
        let Refilling { parts, tier, resume, results, .. } = self.owner;
        let body = crate::fork::once(resume, || jit::compile_or_interpret(&parts.resume, *tier, CpuOptions::Arrays));
        let (count, mut scratch) = (std::mem::take(&mut self.len), Scratch::take(body.scratch()));
        let (padded, points) = (count.next_multiple_of(body.step()), self.points);
        let arrays: Arrays = self.values.iter().chain(&self.written).copied().collect();
        let outputs = &self.batch.arrays[parts.start.inputs().len()..];
        // SAFETY: the buffers have room for the padding, and the queue's points are the batch's. A
        // lane's point is read before the queue grows back to it.
        unsafe {
            for (&values, dtype) in self.values.iter().zip(parts.resume.inputs()) {
                sized!(dtype.size(), T => (count..padded).for_each(|at| values.cast::<T>().add(at).write(values.cast::<T>().read())));
            }
            body.run(&Batch {
                arrays: &arrays,
                points: padded,
                scratch: scratch.bytes().as_mut_ptr(),
                streaming: false,
                lookahead: 0,
                ..*self.batch
            })?;
            {
                for ((&from, &to), dtype) in self.written.iter().zip(outputs).zip(&parts.start.outputs()[..*results]) {
                    sized!(dtype.size(), T => for lane in 0..count {
                        to.cast::<T>().add(points.add(lane).read()).write_unaligned(from.cast::<T>().add(lane).read());
                    });
                }
            }
            self.admit(count, |lane| points.add(lane).read());
        }
        Ok(())
    }
}
