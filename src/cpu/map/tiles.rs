//! Cuts a pass whose operands disagree on the fastest axis, as in `a + b.T`, into tiles that suit them all.

use crate::array::Space;
use crate::array::access::LONG_RUN;
use crate::array::nest::{Nest, Operand};
use crate::cpu::walk::{PANEL_BYTES, PANEL_ROWS, is_crosswise};
use crate::run::PassLayout;

/// The columns of a tile whose crosswise inputs are gathered in panels: the fewest that pay, and the most that help.
const WIDE: std::ops::RangeInclusive<usize> = 512..=1024;
/// The columns of any other tile, all of which then fits the first-level cache.
const NARROW: usize = 64;

/// The bytes of an interleaved operand in one tile, and the fewest in its whole row that need tiles.
const INTERLEAVED_BYTES: usize = 24 << 10;
const LEAST_INTERLEAVED_BYTES: usize = 256 << 10;

/// The shape of a tile: so many `rows` along the axis `down`, and so many `columns` along the last.
struct Sides {
    down: usize,
    rows: usize,
    columns: usize,
}

/// Nests that between them have each point of the pass once: itself, or its margins and its tiles.
pub(super) fn cut(layout: &PassLayout) -> Vec<Nest> {
    let (shape, mut nests, mut tiled) = (&layout.nest.shape, Vec::new(), layout.nest.clone());
    if let Some(Sides { down, rows, columns }) = crosswise_sides(layout).or_else(|| interleaved_sides(&layout.nest)) {
        let sides = [(down, rows), (shape.len() - 1, columns)];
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

/// The tile for an operand that is a transposed matrix, if there is one.
fn crosswise_sides(layout: &PassLayout) -> Option<Sides> {
    let (shape, last) = (&layout.nest.shape, layout.nest.shape.len() - 1);
    let own_axis = |operand: &Operand| (0..last).find(|&axis| is_crosswise(operand, axis) && shape[axis] >= PANEL_ROWS);
    let down = layout.nest.operands.iter().find_map(own_axis).filter(|_| shape[last] >= LONG_RUN)?;
    Some(Sides { down, rows: PANEL_ROWS, columns: columns(layout, down) })
}

/// The tile for an operand whose few rows are interleaved in memory, as the channels of a picture are. Each row alone
/// would go through all of that memory, which takes five times as long for 12 rows.
fn interleaved_sides(Nest { shape, operands }: &Nest) -> Option<Sides> {
    let last = shape.len() - 1;
    operands.iter().filter(|operand| operand.space == Space::Host).find_map(|operand| {
        let far = operand.strides[last].unsigned_abs();
        let down = (0..last).find(|&axis| (1..far).contains(&operand.strides[axis].unsigned_abs()))?;
        let columns = (INTERLEAVED_BYTES / far).next_multiple_of(NARROW).max(NARROW);
        let needs_tiles = shape[last] > columns && shape[last] * far >= LEAST_INTERLEAVED_BYTES;
        (needs_tiles && shape[down] < PANEL_ROWS).then(|| Sides { down, rows: shape[down], columns })
    })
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
