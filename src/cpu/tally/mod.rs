//! Runs a pass of [tallies](pointfuse_dyn::plan::Tally).
//!
//! The kernel fills short buffers with slots and amounts, and plain loops then combine those with the tables.

mod scatter;
mod table;

use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

use self::scatter::Updates;
use self::table::SharedTable;
use super::device::SharedPass;
use super::threads::{Claims, Cost, Work, threads_for};
use super::tiering::{CodePicker, CpuKernel};
use super::walk::{Edges, Fed, RouteOptions};
use crate::Result;
use crate::array::copy::address;
use crate::array::{CACHE_LINE, Scratch};
use crate::batch::HostTable;
use crate::run::{Pass, PassLayout};

/// The points that fill the buffers. With 128 a histogram takes a quarter longer, and more would crowd the first-level cache.
const BUFFERED_POINTS: usize = 1024;
/// A pass of many tallies has fewer points in its buffers, so that they stay within about so many bytes.
const MOST_BUFFERED_BYTES: usize = 256 << 10;
/// The nanoseconds that it takes to combine an amount with an entry that is in the cache.
const COMBINING: f64 = 0.6;

/// The plan of a pass of tallies.
pub(super) struct Tallies {
    layout: Arc<PassLayout>,
    fed: Fed,
    cost: Cost,
    /// The points in a buffer: a whole number of the code's steps.
    buffered: usize,
    /// The bytes of an element of each of the kernel's outputs.
    output_sizes: Vec<usize>,
}

impl Tallies {
    pub fn new(kernel: &CpuKernel, layout: &Arc<PassLayout>, picker: &mut CodePicker) -> Result<Tallies> {
        let (code, cost) = picker.plain(kernel, layout.points())?;
        let output_sizes: Vec<usize> = kernel.kernel.outputs().iter().map(|dtype| dtype.size()).collect();
        let options = RouteOptions { spare_arrays: output_sizes.len(), ..RouteOptions::default() };
        let buffered = (MOST_BUFFERED_BYTES / output_sizes.iter().sum::<usize>()).clamp(1, BUFFERED_POINTS);
        Ok(Tallies {
            layout: layout.clone(),
            cost: Cost { nanoseconds: cost.nanoseconds + COMBINING * layout.tallies.len() as f64, ..cost },
            buffered: buffered.next_multiple_of(code.step()).next_multiple_of(CACHE_LINE),
            fed: Fed::reading(code, layout.nest.clone(), options),
            output_sizes,
        })
    }

    pub fn run(&self, pass: &Pass) -> Result<()> {
        pass.assert_layout(&self.layout);
        let (points, host_tables) = (self.layout.points(), HostTable::all_of(pass));
        let threads = threads_for(self.cost.nanoseconds * points as f64, pass.control());
        let mut tables = Vec::with_capacity(self.layout.tallies.len());
        for (number, tally) in self.layout.tallies() {
            let HostTable { first, last, .. } = host_tables[number];
            let words = (last as usize + 1) * scatter::words_of(tally);
            // SAFETY: the pass vouches that these entries are its alone. The run has made them, aligned, and cleared them.
            let words = unsafe { std::slice::from_raw_parts_mut(address::<u64>(first as isize), words) };
            tables.push(SharedTable::new(tally, words, points, threads));
        }
        let shared = SharedPass::new(pass, &host_tables);
        let work = Work::new(points, self.cost, pass.control()).in_grains(self.buffered, 0);
        work.share(|claims| self.tally_claims(shared, &tables, claims))
    }

    /// Does one thread's claims.
    fn tally_claims(&self, pass: SharedPass, tables: &[SharedTable], claims: &mut Claims) -> Result<()> {
        // A buffer has room for the padding of a last step.
        let length = (self.buffered + self.fed.code.step()).next_multiple_of(CACHE_LINE);
        let mut memory = Scratch::take(self.fed.bytes() + length * self.output_sizes.iter().sum::<usize>())?;
        let (_floats, mut memory) = (claims.standard_floats(), memory.bytes());
        let mut reader = self.fed.reader(pass, &mut memory);
        let buffer = |&size: &usize| memory.split_off_mut(..size * length).expect("they were counted");
        let mut buffers: SmallVec<[&mut [u8]; 4]> = self.output_sizes.iter().map(buffer).collect();

        let mut writers = Vec::from_iter(tables.iter().map(SharedTable::writer));
        for claim in claims {
            for start in claim.clone().step_by(self.buffered) {
                let points = start..claim.end.min(start + self.buffered);
                let aim = |outputs: &mut [*mut u8], places: Range<usize>| {
                    for ((array, buffer), size) in outputs.iter_mut().zip(&mut buffers).zip(&self.output_sizes) {
                        *array = buffer[places.start * size..places.end * size].as_mut_ptr();
                    }
                };
                // SAFETY: the points are the pass's, and each output gets a slice of the right length.
                unsafe { reader.read(points.clone(), Edges::OVERLAPPING, aim)? };
                let mut filled = buffers.iter();
                for writer in &mut writers {
                    let mut outputs = filled.by_ref().take(writer.tally().outputs());
                    let slots: &[u32] = bytemuck::cast_slice(outputs.next().expect("a tally has slots"));
                    let amounts = outputs.next().map_or(&[][..], |amounts| bytemuck::cast_slice(amounts));
                    writer.add(Updates { slots: &slots[..points.len()], amounts })?;
                }
            }
            pass.control.advance(claim.len());
        }
        writers.into_iter().for_each(table::Writer::finish);
        Ok(())
    }
}
