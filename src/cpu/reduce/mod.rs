//! Runs a pass that reduces.
//!
//! The points that go into one result are its *terms*. They are combined in the order of a fixed binary tree, so any
//! aligned run of a power of two of them can be combined apart from the rest.
//!
//! | File | Job |
//! |---|---|
//! | `tiling` | Cuts the pass into tiles, which threads take |
//! | `values` | Runs the kernel, which gives a *value* for each term, or for each group of a few terms |
//! | `tree` | Combines the values of a tile, in the cache |
//! | `turned` | Makes two such passes of one whose terms are transposed in memory |

mod tiling;
mod tree;
mod turned;
mod values;

use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use self::tiling::{Sizes, Tile, Tiling};
use self::tree::{Tree, TreePlan};
pub(super) use self::turned::Turned;
use self::values::ValuePlan;
use super::device::SharedPass;
use super::threads::{Cost, Work, threads_for};
use super::tiering::{CodePicker, CpuKernel};
use crate::Result;
use crate::array::Scratch;
use crate::array::copy::stream::{self, Fence};
use crate::array::copy::{Run, address, scatter};
use crate::array::nest::Operand;
use crate::array::shape::{dims, index_of};
use crate::batch::HostTable;
use crate::lock::lock;
use crate::run::{Pass, PassLayout};

/// The plan of a pass that reduces.
pub(super) struct Reduce {
    layout: Arc<PassLayout>,
    values: ValuePlan,
    tiling: Tiling,
    tree: TreePlan,
    /// The outputs, without the reduced axes.
    outputs: Vec<Operand>,
    /// Whether results bypass the cache.
    streams: bool,
}

impl Reduce {
    /// Fewer results than this at a time are mostly parts of cache lines, which cannot be streamed.
    const LEAST_STREAMED: usize = 256;

    pub fn new(kernel: &CpuKernel, layout: &Arc<PassLayout>, picker: &mut CodePicker) -> Result<Reduce> {
        let sizes = Sizes::of(layout);
        let mut values = ValuePlan::new(kernel, layout, sizes, picker)?;
        let tiling = Tiling::new(layout, sizes, &values);
        values.prefetch_for(layout, &tiling);
        let kept = |output: &Operand| Operand { strides: dims(&output.strides[..layout.kept_axes()]), ..*output };
        Ok(Reduce {
            layout: layout.clone(),
            tree: TreePlan::new(layout, &tiling, values.room(&tiling), kernel.policy, picker)?,
            outputs: layout.outputs().iter().map(kept).collect(),
            streams: tiling.results() >= Self::LEAST_STREAMED && layout.streams(),
            values,
            tiling,
        })
    }

    pub fn run(&self, pass: &Pass) -> Result<()> {
        pass.assert_layout(&self.layout);
        let (starts, control, cost) = (pass.starts(), pass.control(), self.values.cost);
        let nanoseconds = cost.nanoseconds * self.tiling.points() as f64;
        let tiles = self.tiling.tiles(threads_for(nanoseconds, control), cost.is_guess);
        // Where a result's values are cut into chunks, each tile leaves a partial result here.
        let partial_bytes = if tiles.chunks > 1 { self.tree.bytes_of(self.tiling.results()) } else { 0 };
        let partials = Mutex::new(Scratch::fresh(tiles.count() * partial_bytes)?);

        // Writes the values from `root` on to these elements of the outputs.
        let deliver = |tree: &mut Tree, root: usize, results: Range<usize>| {
            let shape = &self.layout.nest.shape[..self.layout.kept_axes()];
            let run = Run { shape, index: &index_of(shape, results.start), count: results.len() };
            for (output, values) in self.outputs.iter().zip(tree.fields_at(root, run.count)) {
                let output = output.placed(starts);
                // SAFETY: the pass vouches for its outputs, and each result is delivered once, by a thread that holds a
                // fence if it streams. Each field has that many values, which a kernel of its type has stored.
                unsafe {
                    match self.streams && output.is_native() && output.packed_from(shape) == 0 {
                        true => {
                            stream::copy(values, address(output.position(run.index)), run.count * output.dtype.size())
                        }
                        false => scatter(&output, run, values),
                    }
                }
            }
        };

        let tables = HostTable::all_of(pass);
        let shared = SharedPass::new(pass, &tables);
        let tile_cost = Cost { nanoseconds: nanoseconds / tiles.count() as f64, ..cost };
        Work::new(tiles.count(), tile_cost, control).share(|claims| {
            let (_floats, _fence) = (claims.standard_floats(), self.streams.then(|| Fence));
            let mut memory = Scratch::take(self.values.bytes() + self.tree.bytes())?;
            let (for_values, for_tree) = memory.bytes().split_at_mut(self.values.bytes());
            let (mut source, mut tree) = (self.values.source(shared, for_values), self.tree.with_memory(for_tree));
            for number in claims.flatten() {
                let tile = tiles.get(number);
                let root = tree.reduce(&tile, |tree, values| source.compute(&tile, values, tree))?;
                if tiles.chunks > 1 {
                    let mut partials = lock(&partials);
                    tree.save(root, tile.results.len(), &mut partials.bytes()[number * partial_bytes..]);
                } else {
                    deliver(&mut tree, root, tile.results);
                }
            }
            Ok(())
        })?;

        if tiles.chunks > 1 {
            let mut partials = partials.into_inner().unwrap_or_else(PoisonError::into_inner);
            let (_fence, mut memory) = (self.streams.then(|| Fence), Scratch::take(self.tree.bytes())?);
            let mut tree = self.tree.with_memory(memory.bytes());
            for first in tiles.first_chunks() {
                let tile = Tile { values: 0..tiles.chunks, ..tiles.get(first) };
                let root = tree.reduce(&tile, |tree, chunks| {
                    for (row, chunk) in chunks.enumerate() {
                        let saved = &partials.bytes()[tiles.with_chunk(first, chunk) * partial_bytes..];
                        tree.restore(row * tile.results.len(), tile.results.len(), saved);
                    }
                    Ok(())
                })?;
                deliver(&mut tree, root, tile.results);
            }
        }
        Ok(())
    }
}
