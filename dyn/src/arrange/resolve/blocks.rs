//! Resolves `argmin` or `argmax` of a whole large array by way of its *blocks*.
//!
//! The extreme of each block needs no positions, and takes half the time. Only the first block that has the best one is
//! then searched. Blocks are all equally long, so they may overlap, which cannot change where the first extreme is.

use super::lookups::by_value;
use super::{Resolved, Resolver};
use crate::DType;
use crate::arrange::items::{AxisBits, Reach, extent, long_axes};
use crate::arrange::linear::{self, Linear};
use crate::graph::{Id, Node};
use crate::operation::Op;
use crate::shape::Dims;

/// Fewer terms than this do not repay two more passes.
const LEAST_TERMS: usize = 1 << 18;
/// With fewer blocks the last search is too much of the work, and more save nothing.
const BLOCKS: std::ops::RangeInclusive<usize> = 64..=256;
/// A block of fewer terms than this is no quicker than its search.
const LEAST_IN_BLOCK: usize = 256;

/// So many blocks, each of which has a `length` of the `axis`, and begins a `step` after the one before it.
#[derive(Clone, Copy)]
pub(super) struct Blocks {
    axis: usize,
    count: usize,
    step: usize,
    length: usize,
}

impl Resolver<'_> {
    /// The blocks along the first long axis of `operand`, if all its axes are reduced and blocks pay. They never do on a
    /// GPU, which carries the positions along as fast as it reads the terms.
    pub(super) fn blocks_to_search(&self, operand: Id, axes: AxisBits) -> Option<Blocks> {
        let (item, long) = (&self[operand], long_axes(&self[operand].shape));
        let is_plain = item.ty.dtype != DType::Bool && !item.ty.overflow.is_possible();
        let pays = item.size() >= LEAST_TERMS && !self.request.is_on_gpu;
        if !is_plain || long & !axes != 0 || !pays || !self.can_look_up_anything() {
            return None;
        }
        let axis = long.ilog2() as usize;
        let all = extent(&item.shape, axis);
        // Up to a sixteenth of the terms are in two blocks. A shorter axis is cut into its single slices.
        let count = Some((all.isqrt() / 4).min(*BLOCKS.end())).filter(|count| BLOCKS.contains(count)).unwrap_or(all);
        let blocks = Blocks { axis, count, step: all / count, length: all / count + all % count };
        (count >= *BLOCKS.start() && item.size() / count >= LEAST_IN_BLOCK).then_some(blocks)
    }

    /// Whether any value can be computed at chosen places, with nothing kept in memory for that.
    fn can_look_up_anything(&self) -> bool {
        self.request.arguments.iter().all(|argument| argument.strides.is_some() || argument.shape.is_empty())
            && !self.parts.nodes.iter().any(|node| matches!(node, Node::Draw { .. } | Node::Final { .. }))
    }

    /// The result of `op`, with the reduced axes kept.
    pub(super) fn by_blocks(&mut self, op: Op, operand: Id, Blocks { axis, count, step, length }: Blocks) -> Resolved {
        let (whole, ty, position) = (self[operand].shape.clone(), self[operand].ty.copied(), self.width.count());
        let (rank, mut of_block) = (whole.len(), whole.clone());
        of_block[rank - 1 - axis] = length;
        let in_block = |number: &Linear| {
            let mut map = linear::identity(rank);
            map[axis] = Linear::axis(axis).plus(step as i64, number);
            map
        };
        let (inner_axes, stacked): (AxisBits, Dims<usize>) =
            ((1 << rank) - 1, [&[count], &of_block[..]].concat().into());
        let blocks = self.view(operand, stacked, in_block(&Linear::axis(rank)), Reach::Whole)?;
        let extremes = self.pass(if op == Op::Argmin { Op::Amin } else { Op::Amax }, blocks, inner_axes, ty)?;
        let best = self.by_one_pass(op, extremes, 1 << rank)?;
        let best = self.view(best, Dims::new(), vec![Linear::default(); rank + 1], Reach::Whole)?;

        let block = self.view(operand, of_block, in_block(&by_value(best)), Reach::Part)?;
        let within = self.by_one_pass(op, block, inner_axes)?;
        let between_blocks = self.size((step * self[operand].size() / extent(&whole, axis)) as i64, position)?;
        let start = self.apply(Op::Mul, &[best, between_blocks], position)?;
        self.apply(Op::Add, &[start, within], position)
    }
}
