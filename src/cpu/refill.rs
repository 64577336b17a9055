//! Keeps the lanes of a loop busy when points finish at different times.
//!
//! Compiled code leaves a loop once its idle lanes have wasted as much as moving the others would cost. Those wait
//! in a queue, and go on when there are enough of them to fill whole vectors. Their results mean nothing until then,
//! so the code writes to buffers, and only the results of finished lanes are copied to the outputs.

use std::hint::select_unpredictable;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::slice::from_raw_parts_mut;
use std::sync::{Arc, OnceLock};

use pointfuse_dyn::ir::{Kernel, Resumable};
use smallvec::SmallVec;

use crate::array::Scratch;
use crate::array::copy::sized;
use crate::batch::{Batch, BatchCode, BatchLayout, CpuOptions, LONGEST_STEP, Stop};
use crate::{DType, Result, Tier, fork, jit};

/// The points that start at once, and half the points that are resumed at once at most.
const BLOCK: usize = 1024;
/// The elements in each buffer.
const ROOM: usize = 2 * BLOCK + LONGEST_STEP;
/// A kernel that needs buffers for more values than this runs as it is.
const MOST_BUFFERS: usize = 46;

pub(super) struct Refilling {
    parts: Resumable,
    tier: Tier,
    start: Arc<dyn BatchCode>,
    /// Compiled when a lane is first suspended.
    resume: OnceLock<Arc<dyn BatchCode>>,
    /// How many outputs the kernel itself has.
    results: usize,
    buffer_bytes: usize,
}

impl Refilling {
    /// The code for `kernel`, if it has a loop that diverges.
    pub fn compile(kernel: &Kernel, tier: Tier) -> Option<Result<Arc<dyn BatchCode>>> {
        let parts = kernel
            .resumable()
            .filter(|parts| parts.start.outputs().len() + parts.resume.inputs().len() <= MOST_BUFFERS)?;
        let values = parts.start.outputs().iter().chain(parts.resume.inputs()).map(|dtype| dtype.size());
        let lane_bytes = values.sum::<usize>() + size_of::<usize>() + size_of::<u16>();
        let (results, buffer_bytes) = (kernel.outputs().len(), ROOM * lane_bytes);
        let start = jit::compile(&parts.start, tier, CpuOptions::Arrays, &BatchLayout::default());
        Some(start.map(|start| {
            Arc::new(Refilling { parts, tier, start, resume: OnceLock::new(), results, buffer_bytes }) as _
        }))
    }
}

impl BatchCode for Refilling {
    fn step(&self) -> usize {
        self.start.step()
    }

    fn scratch(&self) -> usize {
        self.buffer_bytes + self.start.scratch()
    }

    fn prepare_rare_cases(&self) {
        self.start.prepare_rare_cases();
    }

    fn listing(&self) -> String {
        self.start.listing()
    }

    unsafe fn run(&self, batch: &Batch) -> Result<(), Stop> {
        // SAFETY: the caller vouches for the scratch memory.
        let mut free = unsafe { from_raw_parts_mut(batch.scratch, self.buffer_bytes) };
        let mut buffer = |size: usize| free.split_off_mut(..size * ROOM).expect("the buffers were counted");
        let mut queue = Queue {
            owner: self,
            batch,
            written: self.parts.start.outputs().iter().map(|dtype| buffer(dtype.size())).collect(),
            values: self.parts.resume.inputs().iter().map(|dtype| buffer(dtype.size())).collect(),
            points: bytemuck::cast_slice_mut(buffer(size_of::<usize>())),
            unfinished: bytemuck::cast_slice_mut(buffer(size_of::<u16>())),
            len: 0,
        };
        let block = BLOCK - BLOCK % self.step();
        for first in (0..batch.points).step_by(block) {
            let end = batch.points.min(first + block);
            queue.advance(Some(first..end))?;
            while queue.len >= if end < batch.points { BLOCK } else { 1 } {
                queue.advance(None)?;
            }
        }
        Ok(())
    }
}

/// The suspended lanes of one batch. Only [`Refilling::run`] makes one, and its caller vouches for the batch.
struct Queue<'a> {
    owner: &'a Refilling,
    batch: &'a Batch<'a>,
    /// Where a part writes each of its outputs.
    written: SmallVec<[&'a mut [u8]; 8]>,
    /// For the `len` lanes that wait, each value that `resume` reads, and the points that they stand for.
    values: SmallVec<[&'a mut [u8]; 8]>,
    points: &'a mut [usize],
    len: usize,
    /// Room to list the lanes that a part has left unfinished.
    unfinished: &'a mut [u16],
}

impl Queue<'_> {
    /// Runs some fresh points, or else all the lanes that wait, until each finishes or is suspended.
    fn advance(&mut self, fresh: Option<Range<usize>>) -> Result<(), Stop> {
        let Refilling { parts, tier, start, resume, buffer_bytes, .. } = self.owner;
        let (mut arrays, mut own_scratch) = (SmallVec::<[*mut u8; 16]>::new(), Scratch::default());
        let (code, count, scratch, lookahead) = if let Some(points) = &fresh {
            let input = |(array, dtype): (&*mut u8, &DType)| array.wrapping_add(points.start * dtype.size());
            arrays.extend(self.batch.arrays.iter().zip(parts.start.inputs()).map(input));
            (start, points.len(), self.batch.scratch.wrapping_add(*buffer_bytes), self.batch.lookahead)
        } else {
            let code = fork::once(resume, || jit::compile_or_interpret(&parts.resume, *tier, CpuOptions::Arrays));
            let count = std::mem::take(&mut self.len);
            for (values, dtype) in self.values.iter_mut().zip(parts.resume.inputs()) {
                sized!(dtype.size(), T => {
                    let values: &mut [T] = bytemuck::cast_slice_mut(values);
                    let padding = values[0];
                    values[count..count.next_multiple_of(code.step())].fill(padding);
                });
                arrays.push(values.as_mut_ptr());
            }
            own_scratch = Scratch::take_or_abort(code.scratch());
            (code, count, own_scratch.bytes().as_mut_ptr(), 0)
        };
        arrays.extend(self.written.iter_mut().map(|buffer| buffer.as_mut_ptr()));
        let points = count.next_multiple_of(code.step());
        // SAFETY: the inputs are the batch's or have just been padded. Fewer than two blocks wait, so each buffer has room.
        unsafe { code.run(&Batch { arrays: &arrays, points, scratch, streaming: false, lookahead, ..*self.batch }) }?;
        drop(own_scratch);
        self.settle(count, fresh.map(|points| points.start));
        Ok(())
    }

    /// Of the `count` lanes just written, copies out the finished ones and queues the others. They stand for the
    /// points from `first` on, or else for those that were waiting.
    fn settle(&mut self, count: usize, first: Option<usize>) {
        let Refilling { parts, results, .. } = self.owner;
        let found = list_true(self.written[*results], count, self.unfinished);
        let unfinished = self.unfinished[..found].iter().map(|&lane| usize::from(lane));
        let starts = [0].into_iter().chain(unfinished.clone().map(|lane| lane + 1));
        let runs = starts.zip(unfinished.clone().chain([count])).map(|(start, end)| start..end);
        let finished = runs.filter(|run| !run.is_empty());

        let outputs = &self.batch.arrays[parts.start.inputs().len()..];
        for ((&output, from), dtype) in outputs.iter().zip(&self.written).zip(parts.start.outputs()) {
            let size = dtype.size();
            // SAFETY: the output has an element for each point of the batch, and nothing else uses it meanwhile.
            let to: &mut [MaybeUninit<u8>] = unsafe { from_raw_parts_mut(output.cast(), self.batch.points * size) };
            match first {
                Some(first) => finished.clone().map(|run| run.start * size..run.end * size).for_each(|bytes| {
                    to[first * size..][bytes.clone()].write_copy_of_slice(&from[bytes]);
                }),
                None => sized!(size, T => {
                    const SIZE: usize = size_of::<T>();
                    let (from, to) = (from.as_chunks::<SIZE>().0, to.as_chunks_mut::<SIZE>().0);
                    let mut discarded = [MaybeUninit::uninit(); SIZE];
                    for ((&flag, &point), from) in self.written[*results][..count].iter().zip(&*self.points).zip(from) {
                        *select_unpredictable(flag == 0, &mut to[point], &mut discarded) = from.map(MaybeUninit::new);
                    }
                }),
            }
        }

        // Where lanes were waiting, `len` is 0, so a lane's point is read before the queue grows back to it.
        for (at, lane) in (self.len..).zip(unfinished.clone()) {
            self.points[at] = first.map_or_else(|| self.points[lane], |first| first + lane);
        }
        for ((from, to), dtype) in self.written[results + 1..].iter().zip(&mut self.values).zip(parts.resume.inputs()) {
            sized!(dtype.size(), T => {
                let (from, to): (&[T], &mut [T]) = (bytemuck::cast_slice(from), bytemuck::cast_slice_mut(to));
                to[self.len..].iter_mut().zip(unfinished.clone()).for_each(|(to, lane)| *to = from[lane]);
            });
        }
        self.len += found;
    }
}

/// Lists which of the first `count` flags are 1 rather than 0, and gives how many are.
fn list_true(flags: &mut [u8], count: usize, lanes: &mut [u16]) -> usize {
    let flags = &mut flags[..count.next_multiple_of(64)];
    flags[count..].fill(0);
    let mut found = 0;
    for (first, &words) in (0..).step_by(64).zip(bytemuck::cast_slice::<u8, [u64; 8]>(flags)) {
        // The product gathers the low bit of each byte into the top byte.
        let byte = |word: u64| (u64::from_le(word).wrapping_mul(0x0102_0408_1020_4080) >> 56) as u8;
        let mut bits = u64::from_le_bytes(words.map(byte));
        while bits != 0 {
            lanes[found] = first + bits.trailing_zeros() as u16;
            (found, bits) = (found + 1, bits & (bits - 1));
        }
    }
    found
}
