//! Cuts a reduction into tiles whose values stay in the cache.

use std::ops::Range;

use super::values::ValuePlan;
use crate::array::access::LONG_RUN;
use crate::array::nest::Nest;
use crate::array::shape::Dims;
use crate::run::PassLayout;

/// The sizes of a reduction, whose points are walked as an array of `outer` by `terms` by `inner`, which is their
/// order in memory. A sum along rows has an `inner` of 1, and one down columns an `outer` of 1.
#[derive(Clone, Copy)]
pub(super) struct Sizes {
    pub outer: usize,
    pub terms: usize,
    pub inner: usize,
    /// How many of the axes that are kept make up `outer`.
    pub outer_axes: usize,
}

impl Sizes {
    pub fn of(layout: &PassLayout) -> Sizes {
        let (shape, kept, terms) = (&layout.nest.shape, layout.kept_axes(), layout.terms());
        let distance = |axis: usize| -> u128 {
            layout.inputs().iter().map(|input| input.strides[axis].unsigned_abs() as u128).sum()
        };
        let last = shape.len() - 1;
        // In a sum over pairs no input moves along both axes, so memory does not mind. Many results are then quickest
        // side by side, since combining their terms moves no lanes: gravity takes 0.6 of the time, and `amin` a sixth.
        let is_over_pairs = |axis: usize| {
            shape[last] >= LONG_RUN
                && layout.inputs().iter().all(|input| input.strides[axis] == 0 || input.strides[last] == 0)
        };
        let is_outer = |&axis: &usize| match is_over_pairs(axis) {
            _ if terms == 1 => false,
            true => shape[axis] < LONG_RUN || layout.reduced_axes > 1,
            false => distance(axis) >= distance(last),
        };
        let outer_axes = (0..kept).rfind(is_outer).map_or(0, |axis| axis + 1);
        let [outer, inner] = [0..outer_axes, outer_axes..kept].map(|axes| shape[axes].iter().product());
        Sizes { outer, terms, inner, outer_axes }
    }

    /// Puts the axes of a nest like the pass's, whose first `kept` axes are not reduced, in that order.
    pub fn arrange(self, mut nest: Nest, kept: usize) -> Nest {
        let rank = nest.shape.len();
        nest.permute(&(0..self.outer_axes).chain(kept..rank).chain(self.outer_axes..kept).collect::<Dims<_>>());
        nest.merge(0..rank);
        nest
    }
}

/// The bytes of values that are computed at once, so that they and the kernel's inputs fit the first-level cache.
const BLOCK_BYTES: usize = 16 << 10;
/// The fewest and the most values in such a block.
const BLOCK: std::ops::RangeInclusive<usize> = 64..=2048;
/// So that threads can share a job of middling size, it has at least so many blocks of groups, unless their terms would
/// take fewer bytes than this, counting up to 4 for each. A band of a chain has one thread anyway.
const FEWEST_BLOCKS: usize = 128;
const LEAST_INPUT_BYTES: usize = 32 << 10;
/// How many values the tree combines at once if each row has only one.
pub(super) const NARROW_RADIX: usize = 16;
/// So many tiles for each thread keep them level.
const TILES_EACH: usize = 16;

/// The shape of a tile. Its values form *rows*: one for each group of terms, with a value for each inner position.
pub(super) struct Tiling {
    pub sizes: Sizes,
    /// The rows of values that go into each result.
    pub values: usize,
    /// The most inner positions, and the most outer ones, in a tile. If it has several outer ones, it has all else too.
    pub width: usize,
    pub outers: usize,
    /// The most rows that are computed at once: a power of two.
    pub block_rows: usize,
    /// How many rows the tree combines at once: a power of two, and at most `block_rows`.
    pub radix: usize,
}

impl Tiling {
    pub fn new(layout: &PassLayout, sizes: Sizes, plan: &ValuePlan) -> Tiling {
        let value_bytes: usize = layout.outputs().iter().map(|output| output.dtype.size()).sum();
        let mut block = BLOCK_BYTES / value_bytes;
        if plan.cost.is_guess {
            // Even a few points of a loop may be worth sharing.
            block = block.min((layout.points() / 64).next_power_of_two());
        } else if sizes.inner == 1 && layout.band.is_none() {
            let term_bytes: usize = layout.inputs().iter().map(|input| input.dtype.size()).sum();
            let least_terms = LEAST_INPUT_BYTES / term_bytes.clamp(1, size_of::<f32>());
            block = block.min(least_terms.max(layout.points() / FEWEST_BLOCKS) / plan.group);
        }
        let block = 1 << block.clamp(*BLOCK.start(), *BLOCK.end()).ilog2();
        let width = match sizes.inner.div_ceil(block) {
            _ if plan.needs_whole_rows() => sizes.inner,
            1 => sizes.inner,
            strips => sizes.inner.div_ceil(strips).next_multiple_of(*BLOCK.start()),
        };
        // A step of code that combines groups makes up to 16 rows.
        let (radix, least_rows) =
            if width == 1 { (NARROW_RADIX, 16) } else { (8, if plan.needs_whole_rows() { 16 } else { 8 }) };
        let block_rows = 1 << (block / width).max(least_rows).ilog2();
        let values = plan.rows_for(sizes.terms);
        // Whole vectors of results leave that code no remainder.
        let outers = match block_rows / values {
            _ if width < sizes.inner => 1,
            many @ 64.. => many / 64 * 64,
            some @ 16.. => some / 16 * 16,
            few => few.max(1),
        };
        Tiling { sizes, values, width, outers: outers.min(sizes.outer), block_rows, radix }
    }

    /// The points of the whole pass.
    pub fn points(&self) -> usize {
        self.sizes.outer * self.sizes.terms * self.sizes.inner
    }

    /// The most results in a tile.
    pub fn results(&self) -> usize {
        self.outers * self.width
    }

    /// The tiles for so many threads. If the work's cost `is_guess`, more threads may come.
    #[inline]
    pub fn tiles(&self, threads: usize, is_guess: bool) -> Tiles<'_> {
        let (bands, strips) = (self.sizes.outer.div_ceil(self.outers), self.sizes.inner.div_ceil(self.width));
        let wanted = if threads > 1 || is_guess { (TILES_EACH * threads).div_ceil(bands * strips) } else { 1 };
        let chunk = self.values.div_ceil(wanted).next_power_of_two().max(self.block_rows);
        Tiles { tiling: self, bands, chunks: self.values.div_ceil(chunk), strips, chunk }
    }
}

/// The tiles of one run. The outer positions are cut into *bands*, the values into *chunks*, and the inner positions
/// into *strips*. Tiles are numbered in the order of their points.
pub(super) struct Tiles<'a> {
    tiling: &'a Tiling,
    bands: usize,
    pub chunks: usize,
    strips: usize,
    /// The rows in a chunk: a power of two, so that each chunk is a subtree.
    chunk: usize,
}

#[derive(Clone)]
pub(super) struct Tile {
    pub outers: Range<usize>,
    pub values: Range<usize>,
    pub inners: Range<usize>,
    /// Its results, in row-major order.
    pub results: Range<usize>,
}

impl Tiles<'_> {
    #[inline]
    pub fn count(&self) -> usize {
        self.bands * self.chunks * self.strips
    }

    #[inline]
    pub fn get(&self, number: usize) -> Tile {
        let Tiling { sizes, values, width, outers, .. } = *self.tiling;
        let part = |index: usize, length: usize, all: usize| index * length..all.min((index + 1) * length);
        let outers = part(number / (self.strips * self.chunks), outers, sizes.outer);
        let inners = part(number % self.strips, width, sizes.inner);
        let first = outers.start * sizes.inner + inners.start;
        let results = first..first + outers.len() * inners.len();
        Tile { outers, values: part(number / self.strips % self.chunks, self.chunk, values), inners, results }
    }

    /// The numbers of the tiles that have the first chunk.
    pub fn first_chunks(&self) -> impl Iterator<Item = usize> {
        (0..self.count()).filter(|number| (number / self.strips).is_multiple_of(self.chunks))
    }

    /// The number of the tile that has the same results as one of those, and this chunk.
    pub fn with_chunk(&self, first: usize, chunk: usize) -> usize {
        first + chunk * self.strips
    }
}
