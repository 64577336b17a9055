//! Lays out the stage of a scan as passes whose last axis is walked forwards.

use pointfuse_dyn::arrange::Walk;

use super::PassLayout;
use crate::array::shape::Dims;

/// The passes of a scan, given its layout over the stage's own axes. A scan in blocks has a series for each block,
/// and a second pass for the last block if that is short.
pub(super) fn passes(mut layout: PassLayout, walk: Walk) -> Vec<PassLayout> {
    let (rank, nest) = (layout.nest.shape.len(), &mut layout.nest);
    let (axis, last) = (rank - 1 - walk.axis, rank - 1);
    nest.permute(&(0..rank).filter(|&other| other != axis).chain([axis]).collect::<Dims<_>>());
    let steps = nest.shape[last];
    for operand in nest.operands.iter_mut().filter(|_| walk.reverse) {
        operand.origin = operand.origin.wrapping_add(operand.strides[last].wrapping_mul(steps as isize - 1));
        operand.strides[last] = operand.strides[last].wrapping_neg();
    }
    let Some(block) = walk.block else { return vec![layout] };

    // So many blocks, from the one with this number on, each of so many steps.
    let blocks = |(first, count, length): (usize, usize, usize)| {
        let mut part = layout.clone();
        part.nest.shape[last] = count;
        part.nest.shape.push(length);
        for (at, operand) in part.nest.operands.iter_mut().enumerate() {
            let own = operand.strides[last];
            let [between, within] =
                if layout.is_state(at) { [own, 0] } else { [own.wrapping_mul(block as isize), own] };
            operand.origin = operand.origin.wrapping_add(between.wrapping_mul(first as isize));
            operand.strides[last] = between;
            operand.strides.push(within);
        }
        part
    };
    let both = [(0, steps / block, block), (steps / block, 1, steps % block)];
    both.into_iter().filter(|&(_, count, length)| count * length > 0).map(blocks).collect()
}
