//! Resolves `argmin` or `argmax` of many terms by way of *blocks* of them.
//!
//! The extreme of each block needs no positions, and takes half the time. Only the first block that has the best one is
//! then searched. Blocks are all equally long, so they may overlap, which cannot change where the first extreme is.

use super::lookups::by_value;
use super::{Resolved, Resolver};
use crate::DType;
use crate::arrange::items::{AxisBits, Reach, extent, long_axes};
use crate::arrange::linear::{self, Linear};
use crate::graph::Id;
use crate::operation::Op;
use crate::shape::Dims;

/// An operand of fewer elements than this does not repay two more passes.
const LEAST_SIZE: usize = 1 << 18;
/// With fewer blocks the last search is too much of the work, and more save nothing.
const BLOCKS: std::ops::RangeInclusive<usize> = 64..=256;
/// A block of fewer terms than this is no quicker than its search.
const LEAST_IN_BLOCK: usize = 256;
/// The blocks may have one term more for each so many of the operand.
const TERMS_PER_OVERLAP: usize = 8;

/// So many blocks, each of which has a `length` of the `axis`, and begins a `step` after the one before it.
#[derive(Clone, Copy)]
pub(super) struct Blocks {
    axis: usize,
    count: usize,
    step: usize,
    length: usize,
}

impl Resolver<'_> {
    /// The blocks along the first long axis among `axes` that overlap least, if blocks pay. They never do on a GPU, which
    /// carries the positions along as fast as it reads the terms.
    pub(super) fn blocks_to_search(&self, operand: Id, axes: AxisBits) -> Option<Blocks> {
        let (item, terms) = (&self[operand], self.count_terms(operand, axes));
        let is_plain = item.ty.dtype != DType::Bool && !item.ty.overflow.is_possible();
        let pays = item.size() >= LEAST_SIZE && !self.request.is_on_gpu;
        // The blocks are stacked along one more axis.
        let has_spare_axis = item.shape.len() < AxisBits::BITS as usize;
        if !is_plain || !pays || !has_spare_axis || !self.can_look_up_anything {
            return None;
        }
        let axis = (long_axes(&item.shape) & axes).checked_ilog2()? as usize;
        let all = extent(&item.shape, axis);
        let counts = BLOCKS
            .rev()
            .chain([all])
            .filter(|&count| (*BLOCKS.start()..=all.min(terms / LEAST_IN_BLOCK)).contains(&count));
        let covered = |blocks: &Blocks| blocks.count * blocks.length;
        let cuts = counts.map(|count| Blocks { axis, count, step: all / count, length: all / count + all % count });
        // An overlap of a few in a thousand is as good as none.
        cuts.min_by_key(|blocks| covered(blocks) * 256 / all)
            .filter(|blocks| covered(blocks) <= all + all / TERMS_PER_OVERLAP)
    }

    /// The result of `op`, with the reduced axes kept.
    pub(super) fn by_blocks(&mut self, op: Op, operand: Id, axes: AxisBits, blocks: Blocks) -> Resolved {
        let Blocks { axis, count, step, length } = blocks;
        let (whole, ty, position) = (self[operand].shape.clone(), self[operand].ty.copied(), self.width.count());
        let (rank, mut of_block) = (whole.len(), whole.clone());
        of_block[rank - 1 - axis] = length;
        let in_block = |number: &Linear| {
            let mut map = linear::identity(rank);
            map[axis] = Linear::axis(axis).plus(step as i64, number);
            map
        };
        let stacked: Dims<usize> = [&[count], &of_block[..]].concat().into();
        let blocks = self.view(operand, stacked, in_block(&Linear::axis(rank)), Reach::Whole)?;
        let extremes = self.pass(if op == Op::Argmin { Op::Amin } else { Op::Amax }, blocks, axes, ty)?;
        let best = self.by_one_pass(op, extremes, 1 << rank)?;
        let best = self.view(best, self[best].shape[1..].into(), linear::identity(rank), Reach::Whole)?;

        let block = self.view(operand, of_block, in_block(&by_value(best)), Reach::Part)?;
        let within = self.by_one_pass(op, block, axes)?;
        let between_blocks =
            self.size((step * self.count_terms(operand, axes) / extent(&whole, axis)) as i64, position)?;
        let start = self.apply(Op::Mul, &[best, between_blocks], position)?;
        self.apply(Op::Add, &[start, within], position)
    }
}
