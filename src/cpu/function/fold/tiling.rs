//! How a reduction is cut up.
//!
//! Its order is a fixed binary tree, so any aligned run of a power of two values is one subtree. The
//! kernel itself may fold each *group* of a few values. A *leaf* is as many of those as are folded in a
//! buffer, and a *tile* is a row of results over a chunk of leaves.

use crate::cpu::function::body::Groups;
use crate::cpu::parallel::{Cost, threads_for};
use crate::run::Pass;

/// A long leaf is computed in blocks, and so many levels of each are folded while it is in the cache.
pub(super) const BLOCK_LEVELS: u32 = 6;

/// The sizes of a reduction.
#[derive(Clone, Copy)]
pub(super) struct Extents {
    /// The results, and the points that go into each.
    pub results: usize,
    pub terms: usize,
    /// Whether the kernel runs across results, rather than along the terms of one.
    pub across: bool,
}

impl Extents {
    pub fn of(pass: &Pass) -> Extents {
        let (shape, kept) = (&pass.nest.shape, pass.nest.shape.len() - pass.reduced_axes);
        let (results, terms) = (shape[..kept].iter().product(), shape[kept..].iter().product());
        let steps =
            |axis: usize| pass.inputs().iter().map(|input| input.strides[axis].unsigned_abs() as u128).sum::<u128>();
        Extents { results, terms, across: results > 1 && (terms == 1 || steps(kept - 1) < steps(shape.len() - 1)) }
    }

    /// The groups that the kernel should fold, given how many vectors it can be written out for.
    pub fn groups(self, pass: &Pass, room: usize) -> Option<Groups> {
        let Extents { results, terms, across } = self;
        // Beyond this, longer groups save less than their code costs.
        let longest: usize = 1 << (room / 4).clamp(4, 16).ilog2();
        let (length, width) = match across {
            true => ((room / results).clamp(1, 8.min(terms)), results),
            false if terms <= room.min(128) => (terms, 1),
            // Several rows can run together if groups divide them.
            false if terms < 1024 && results > 1 && terms.is_multiple_of(4) => {
                (longest.min(1 << terms.trailing_zeros()), 1)
            }
            false if terms < 512 => (longest.min(1 << terms.trailing_zeros()), 1),
            false => (longest.min(terms / 64), 1),
        };
        let length = if length == terms { length } else { 1 << length.ilog2() };
        (length > 1).then(|| Groups { folds: pass.folds.into(), length, width })
    }
}

pub(super) struct Tiling {
    pub extents: Extents,
    /// The terms in a group, and the groups that go into each result, which are called values.
    pub group: usize,
    pub values: usize,
    /// The results in a row, and the values in a leaf.
    pub width: usize,
    pub leaf: usize,
    /// The most values that the kernel computes at once.
    pub block: usize,
    /// The values in a chunk: a power of two of leaves.
    pub chunk: usize,
    /// The points between reports of progress.
    pub reported: usize,
}

impl Tiling {
    pub fn new(pass: &Pass, extents: Extents, group: usize, cost: Cost) -> Tiling {
        let (Extents { results, across, .. }, values) = (extents, extents.terms.div_ceil(group));
        let value_bytes: usize = pass.outputs().iter().map(|output| output.dtype.size()).sum();
        let mut block: usize = 1 << ((8 << 10) / value_bytes).clamp(64, 2048).ilog2();
        if cost.is_guess {
            // Even a few points of a loop may be worth sharing.
            block = block.min((pass.nest.points() / 64).next_power_of_two().max(64));
        } else if group > 1 {
            let least = if across { 16 * results } else { 64 };
            block = block.min(8192 / group).max(least).next_power_of_two();
        }
        let (width, leaf) = match across {
            true if results <= block => (results, 1 << (block / results).ilog2()),
            true => (block, 1),
            // Whole vectors of results leave the kernel no remainder.
            false if values <= block / 16 => (((block / values) & !15).min(results), block),
            false if values <= block => ((block / values).min(results), block),
            false if cost.is_guess => (1, block),
            false => {
                ((block / values.div_ceil(1 << BLOCK_LEVELS)).clamp(1, results.div_ceil(64)), block << BLOCK_LEVELS)
            }
        };
        // Enough tiles to keep the threads level.
        let threads = threads_for(cost.nanoseconds * pass.nest.points() as f64, pass.control);
        let chunks = if threads > 1 || cost.is_guess { (16 * threads).div_ceil(results.div_ceil(width)) } else { 1 };
        let chunk = values.div_ceil(chunks).next_power_of_two().max(if width == 1 { block } else { leaf });
        let reported = if cost.is_guess { 1 } else { 1 << 16 };
        Tiling { extents, group, values, width, leaf: leaf.min(chunk), block, chunk, reported }
    }

    /// Whether a leaf holds all the values of several results, one result after another.
    pub fn has_short_rows(&self) -> bool {
        !self.extents.across && self.width > 1
    }

    /// The terms of these values.
    pub fn terms(&self, values: &std::ops::Range<usize>) -> std::ops::Range<usize> {
        values.start * self.group..self.extents.terms.min(values.end * self.group)
    }
}
