//! Cuts a pass whose operands disagree on the fastest axis, as in `a + b.T`, into tiles that suit them all.

use crate::array::access::LONG_RUN;
use crate::array::nest::{Nest, Operand};
use crate::cpu::walk::{PANEL_BYTES, PANEL_ROWS, is_crosswise};
use crate::run::PassLayout;

/// The columns of a tile whose crosswise inputs are gathered in panels: the fewest that pay, and the most that help.
const WIDE: std::ops::RangeInclusive<usize> = 512..=1024;
/// The columns of any other tile, all of which then fits the first-level cache.
const NARROW: usize = 64;

/// Nests that between them have each point of the pass once: itself, or its margins and its tiles.
pub(super) fn cut(layout: &PassLayout) -> Vec<Nest> {
    let (shape, last) = (&layout.nest.shape, layout.nest.shape.len() - 1);
    let own_axis = |operand: &Operand| (0..last).find(|&axis| is_crosswise(operand, axis) && shape[axis] >= PANEL_ROWS);
    let (mut nests, mut tiled) = (Vec::new(), layout.nest.clone());
    if let Some(down) = layout.nest.operands.iter().find_map(own_axis).filter(|_| shape[last] >= LONG_RUN) {
        let sides = [(down, PANEL_ROWS), (last, columns(layout, down))];
        for (axis, side) in sides {
            let left_over = shape[axis] % side;
            if left_over > 0 {
                let mut edge = tiled.clone();
                edge.narrow(axis, &[shape[axis] - left_over], &[left_over]);
                nests.push(edge);
                tiled.shape[axis] -= left_over;
            }
        }
        sides.into_iter().for_each(|(axis, side)| tiled.split(axis, side));
    }
    nests.push(tiled);
    nests
}

/// The columns of a tile whose rows go along the axis `down`.
fn columns(layout: &PassLayout, down: usize) -> usize {
    let (shape, last) = (&layout.nest.shape, layout.nest.shape.len() - 1);
    let crosswise = layout.inputs().iter().filter(|input| is_crosswise(input, down)).map(|input| input.dtype.size());
    let widest = (PANEL_BYTES / PANEL_ROWS / crosswise.sum::<usize>().max(1)).min(*WIDE.end());
    let is_packed = |output: &Operand| output.strides[last] == output.dtype.size() as isize;
    if !WIDE.contains(&widest) || !layout.outputs().iter().all(is_packed) {
        return NARROW;
    }
    // An odd multiple of 8 keeps a panel's rows from competing for one set of the cache.
    let even_share = shape[last] / shape[last].div_ceil(widest);
    (even_share - 8) / 16 * 16 + 8
}
