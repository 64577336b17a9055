//! How a reduction is cut up.
//!
//! Its order is a fixed binary tree, so any aligned run of a power of two values is one subtree. The
//! kernel itself may fold each *group* of a few values. A *leaf* is as many of those as are folded in a
//! buffer, and a *tile* is a row of results over a chunk of leaves.

use std::ops::Range;

use crate::cpu::function::body::{Groups, Layout};
use crate::cpu::parallel::{Cost, threads_for};
use crate::cpu::walk::steps_for_whole_rows;
use crate::run::Pass;

/// A long leaf is computed in blocks, and so many levels of each are folded while it is in the cache.
pub(super) const BLOCK_LEVELS: u32 = 6;

/// The sizes of a reduction. Its points are in the order of blocks of results, of terms, and of the results in a block.
#[derive(Clone, Copy)]
pub(super) struct Extents {
    /// The results, and the points that go into each.
    pub results: usize,
    pub terms: usize,
    /// The results that lie side by side, and how many of the kept axes come before those.
    pub abreast: usize,
    pub outer_axes: usize,
}

impl Extents {
    pub fn of(pass: &Pass) -> Extents {
        let (shape, kept) = (&pass.nest.shape, pass.nest.shape.len() - pass.reduced_axes);
        let (results, terms): (usize, usize) = (shape[..kept].iter().product(), shape[kept..].iter().product());
        let steps =
            |axis: usize| pass.inputs().iter().map(|input| input.strides[axis].unsigned_abs() as u128).sum::<u128>();
        let after = |axis: usize| shape[axis..kept].iter().product::<usize>();
        let outer_axes = match (0..kept).rfind(|&axis| terms > 1 && steps(axis) >= steps(shape.len() - 1)) {
            // Small blocks are not worth a tile each.
            Some(axis) if axis + 1 == kept || terms * after(axis + 1) >= 256 => axis + 1,
            _ => 0,
        };
        Extents { results, terms, abreast: after(outer_axes), outer_axes }
    }

    /// Whether the kernel runs across results, rather than along the terms of one.
    pub fn is_across(self) -> bool {
        self.abreast > 1
    }

    /// The groups that the kernel should fold, given how many vectors it can be written out for.
    pub fn groups(self, pass: &Pass, room: usize) -> Option<Groups> {
        let Extents { results, terms, abreast: width, .. } = self;
        // Beyond this, longer groups save less than their code costs.
        let (longest, mut row) = ((room / 4).clamp(4, 16), None);
        let length = match terms {
            _ if self.is_across() && width > 256 => 1,
            _ if self.is_across() => (room / steps_for_whole_rows(width, 16)).clamp(1, terms.min(8)),
            ..=64 if terms <= room => terms,
            // Rows that are not whole steps would leave too many points over.
            32..=2048 if results > 1 && terms <= 16 * room && !terms.is_multiple_of(256) => {
                row = Some(terms);
                terms.div_ceil(Groups::PER_ROW).next_power_of_two()
            }
            ..512 => longest.min(1 << terms.trailing_zeros()),
            _ => longest.min(terms / 64),
        };
        let length = if length == terms { length } else { 1 << length.ilog2() };
        (length > 1).then(|| Groups { folds: pass.folds.into(), length, width, row })
    }
}

pub(super) struct Tiling {
    pub extents: Extents,
    /// The terms in a group, and the groups that go into each result, which are called values.
    pub group: usize,
    pub values: usize,
    pub is_padded: bool,
    /// The results in a row, and the values in a leaf.
    pub width: usize,
    pub leaf: usize,
    /// The rows that the results make.
    pub rows: usize,
    /// The most values that the kernel computes at once.
    pub block: usize,
    /// The values in a chunk: a power of two of leaves.
    pub chunk: usize,
    /// The points between reports of progress.
    pub reported: usize,
}

impl Tiling {
    pub fn new(pass: &Pass, extents: Extents, layout: Option<&Layout>, cost: Cost) -> Tiling {
        let (Extents { results, abreast, .. }, across) = (extents, extents.is_across());
        let (groups, is_stacked) =
            (layout.and_then(|layout| layout.groups.as_ref()), layout.is_some_and(Layout::is_stacked));
        let (group, is_padded) = groups.map_or((1, false), |groups| (groups.length, groups.row.is_some()));
        let values = if is_padded { Groups::PER_ROW } else { extents.terms.div_ceil(group) };
        let value_bytes: usize = pass.outputs().iter().map(|output| output.dtype.size()).sum();
        let mut block: usize = 1 << ((8 << 10) / value_bytes).clamp(64, 2048).ilog2();
        if cost.is_guess {
            // Even a few points of a loop may be worth sharing.
            block = block.min((pass.nest.points() / 64).next_power_of_two().max(64));
        } else if group > 1 && !is_stacked {
            let least = if across { 16 * steps_for_whole_rows(abreast, 16).max(abreast / 4) } else { 64 };
            block = block.min(8192 / group).max(least).next_power_of_two();
        }
        let (width, leaf) = match across {
            true if abreast <= block => (abreast, 1 << (block / abreast).ilog2()),
            true => (abreast.div_ceil(abreast.div_ceil(block)).next_multiple_of(64), 1),
            // Whole vectors of results leave the kernel no remainder.
            false if values <= block / 16 && !is_padded => (((block / values) & !15).min(results), block),
            false if values <= block => ((block / values).min(results), block),
            false if cost.is_guess => (1, block),
            false => {
                ((block / values.div_ceil(1 << BLOCK_LEVELS)).clamp(1, results.div_ceil(64)), block << BLOCK_LEVELS)
            }
        };
        let rows = if across { results / abreast * abreast.div_ceil(width) } else { results.div_ceil(width) };
        // Enough tiles to keep the threads level.
        let threads = threads_for(cost.nanoseconds * pass.nest.points() as f64, pass.control);
        let chunks = if threads > 1 || cost.is_guess { (16 * threads).div_ceil(rows) } else { 1 };
        let chunk = values.div_ceil(chunks).next_power_of_two().max(if width == 1 { block } else { leaf });
        let reported = if cost.is_guess { 1 } else { 1 << 16 };
        Tiling { extents, group, is_padded, values, width, rows, leaf: leaf.min(chunk), block, chunk, reported }
    }

    /// Whether a leaf holds all the values of several results, one result after another.
    pub fn has_short_rows(&self) -> bool {
        !self.extents.is_across() && self.width > 1
    }

    /// The chunks that each result's values make.
    pub fn chunks(&self) -> usize {
        self.values.div_ceil(self.chunk)
    }

    /// The results and the values of a tile. Tiles are numbered in the order of their points.
    pub fn tile(&self, number: usize) -> (Range<usize>, Range<usize>) {
        let (Extents { results, abreast, .. }, chunks) = (self.extents, self.chunks());
        let (block, rows) =
            if self.extents.is_across() { (abreast, abreast.div_ceil(self.width)) } else { (self.width, 1) };
        let (start, part) = (number / (rows * chunks) * block, number / rows % chunks);
        let first = start + number % rows * self.width;
        (
            first..results.min(start + block).min(first + self.width),
            part * self.chunk..self.values.min((part + 1) * self.chunk),
        )
    }

    /// The terms of these values.
    pub fn terms(&self, values: &Range<usize>) -> Range<usize> {
        values.start * self.group..self.extents.terms.min(values.end * self.group)
    }
}
