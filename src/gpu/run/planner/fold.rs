//! Plans one launch of a reduction, which folds each row into one or more parts.

use std::ops::Range;

use super::{LaunchPlan, MOST_BATCHED_OPERANDS, Planner, RowCuts, WARP, in_memory};
use crate::array::nest::{Nest, Operand};
use crate::gpu::code::layout::{Batch, LEAF_LEVELS, Neighbours, Schedule};
use crate::gpu::code::local_bytes;
use crate::gpu::run::pieces::rows_adjoin;
use crate::gpu::run::profile::floor_power;
use crate::run::PassLayout;

/// With more fields than this, the subtrees that wait in a lone thread leave no registers for a batch.
const MOST_BATCHED_FIELDS: usize = 4;
/// Threads go across the lines of a transposed row only if each line has this many points to fold.
const LEAST_LINE: usize = 64;
/// Across lines whose length no larger power of two divides, a thread takes two to this power leaves.
const STRAYING_LEVELS: u32 = 4;
/// Up to so many rows that are interleaved in memory go to teams, which share their cache lines within a group. That
/// makes the sums of four columns an eighth quicker.
const FEW_ROWS: usize = 4;

/// In a large pass, a member of a team would like to load so many bytes, with up to so many operations.
const MEMBER_BYTES: usize = 64;
const MEMBER_OPERATIONS: usize = 1024;
/// In a small pass it takes so many points of a light kernel, which may save a launch.
const FEW_POINTS: usize = 8;
/// The most local memory for one reduction. More would leave room for too few groups.
const MOST_LOCAL_BYTES: usize = 20 << 10;

/// What one launch is to fold.
struct Folding<'a> {
    pass: &'a PassLayout,
    nest: &'a Nest,
    inputs: &'a [Operand],
    /// The nest's rows, and the points in each.
    rows: usize,
    length: usize,
    /// The points of each row that are folded.
    terms: Range<usize>,
    /// The width of a run must divide this.
    grain: usize,
}

impl Folding<'_> {
    /// The height of the tree over the terms.
    fn levels(&self) -> u32 {
        self.terms.len().next_power_of_two().ilog2()
    }

    /// The division of each row into parts of two to the power `leaf_levels` terms.
    fn in_parts(&self, leaf_levels: u32, divisor: usize) -> RowCuts {
        let (length, skipped, leaves) = (self.length, self.terms.start, self.terms.len());
        RowCuts { divisor, length, skipped, leaves, leaf_levels, part_stride: 1 }
    }
}

impl Planner<'_> {
    /// Folds these `terms` of each row. The last axis of the whole pass has the extent `whole_line`.
    pub fn fold(&self, pass: &PassLayout, nest: &Nest, terms: Range<usize>, whole_line: usize) -> LaunchPlan {
        let (kept, fields, last) = (pass.kept_axes(), pass.outputs().len(), nest.shape.len() - 1);
        let (rows, length) = (nest.shape[..kept].iter().product(), nest.shape[kept..].iter().product());
        let (inputs, line) = (&nest.operands[..nest.operands.len() - fields], nest.shape[last]);
        let grain = terms.start | terms.len() | whole_line;
        let folding = Folding { pass, nest, inputs, rows, length, terms, grain };

        let most = if fields <= MOST_BATCHED_FIELDS { 1 << folding.levels() } else { 1 };
        let batch = self.batch(inputs, &nest.shape, most, grain);
        let batch_levels = batch.points().ilog2();
        let is_short = folding.levels() <= if batch_levels > 1 { batch_levels + 1 } else { LEAF_LEVELS };
        if rows == 1 && line >= LEAST_LINE && length / line >= WARP && rows_adjoin(nest, last) {
            self.fold_alone(&folding, batch, Neighbours::Lines)
        } else if kept == last && nest.shape[kept - 1] >= WARP && are_pairs(inputs, kept) {
            self.fold_alone(&folding, batch, Neighbours::Pairs)
        } else if is_short || rows_adjoin(nest, kept) && rows > FEW_ROWS || self.group == 1 {
            self.fold_alone(&folding, batch, Neighbours::Rows)
        } else {
            self.fold_in_teams(&folding)
        }
    }

    fn fold_alone(&self, folding: &Folding, batch: Batch, neighbours: Neighbours) -> LaunchPlan {
        let (&Folding { rows, length, nest, .. }, leaves) = (folding, folding.terms.len());
        let line = nest.shape[nest.shape.len() - 1];
        // With this many levels to a thread, the launch would just fill the device. Threads that read far apart wait
        // longer for memory, so there are four times as many of them.
        let filling = (rows * leaves / self.specs.threads).max(1).ilog2();
        let filling = if rows >= WARP { filling } else { filling.saturating_sub(2) };
        // One level more than the least is quicker than another launch.
        let finishing = if folding.levels() == LEAF_LEVELS + 1 { folding.levels() } else { 0 };
        let levels = filling.max(finishing).clamp(LEAF_LEVELS, LEAF_LEVELS + batch.points().ilog2());
        let (cuts, count) = if neighbours == Neighbours::Lines {
            // Threads keep step only if their parts divide a line. Otherwise short parts stray less.
            let (levels, lines) = (levels.min(line.trailing_zeros().max(STRAYING_LEVELS)), length / line);
            (folding.in_parts(levels, lines), lines * line.div_ceil(1 << levels))
        } else {
            let part_stride = if rows >= WARP { rows } else { 1 };
            (RowCuts { part_stride, ..folding.in_parts(levels, rows) }, rows * leaves.div_ceil(1 << levels))
        };
        let schedule = Schedule::Fold { reductions: folding.pass.reductions().into(), neighbours };
        LaunchPlan { rows: cuts, ..self.plan(schedule, batch, count) }
    }

    fn fold_in_teams(&self, folding: &Folding) -> LaunchPlan {
        let (&Folding { pass, nest, inputs, rows, .. }, terms) = (folding, folding.terms.len());
        let (least, leaves) = (self.batch_side_by_side(inputs, &nest.shape, folding.grain), 1 << folding.levels());
        let (points, width) = (self.points_of_member(inputs, leaves).max(least.points()), least.width as usize);
        let rows_first = rows_adjoin(nest, pass.kept_axes());
        let most = (self.group as usize).min(if rows_first { WARP } else { usize::MAX });
        // A small pass has as many threads as it can use, so that few lengths need code of their own.
        let team = if self.batches { (leaves / points).max(1) } else { leaves }.min(most);

        let fits = |&rounds: &usize| {
            let bytes = |reduction| local_bytes(reduction, self.group, team as u32, rounds as u32);
            pass.reductions().iter().all(|reduction| bytes(reduction) <= MOST_LOCAL_BYTES)
        };
        let mut halvings = std::iter::successors(Some(points / width), |&rounds| (rounds > 1).then_some(rounds / 2));
        let mut rounds = halvings.find(fits).unwrap_or(1);
        let part = team * width * rounds;
        if self.batches {
            // A team that has a whole row takes only the rounds that cover it.
            rounds = rounds.min(terms.div_ceil(team * width));
        }
        let (batch, parts) = (Batch { width: width as u32, rounds: rounds as u32 }, terms.div_ceil(part));
        let schedule = Schedule::TeamFold { reductions: pass.reductions().into(), team: team as u32, rows_first };
        let cuts = folding.in_parts(part.ilog2(), if rows_first { rows } else { parts });
        LaunchPlan { rows: cuts, ..self.plan(schedule, batch, rows * parts) }
    }

    /// How many points each member of a team would like, if a row has so many `leaves`: a power of two.
    fn points_of_member(&self, inputs: &[Operand], leaves: usize) -> usize {
        if !self.batches || inputs.len() > MOST_BATCHED_OPERANDS {
            return if self.profile.is_light() && leaves > self.group as usize { FEW_POINTS } else { 1 };
        }
        let along_rows = in_memory(inputs).filter(|input| input.strides.last() != Some(&0));
        let loaded: usize = along_rows.map(|input| input.dtype.size()).sum();
        let points = (MEMBER_BYTES / loaded.max(2)).min(MEMBER_OPERATIONS / self.profile.cost.operations);
        floor_power(points)
    }
}

/// Whether each term of a reduction pairs what belongs to its row with what is the same in every row. Threads that
/// take neighbouring rows then all read the same elements.
fn are_pairs(inputs: &[Operand], kept: usize) -> bool {
    let mut along = in_memory(inputs).filter(|input| input.strides[kept] != 0).peekable();
    along.peek().is_some() && along.all(|input| input.strides[kept - 1] == 0)
}
