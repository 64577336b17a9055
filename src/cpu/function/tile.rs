//! Cuts a pass whose operands disagree on the fastest axis into tiles that suit them all.

use crate::Result;
use crate::array::nest::Operand;
use crate::cpu::walk::{PANEL_BYTES, PANEL_ROWS, is_crosswise};
use crate::run::Pass;

/// Runs an element-wise pass with `launch`, whole or as its tiles and their two margins.
pub(super) fn tiled(pass: &Pass, launch: &dyn Fn(&Pass) -> Result<()>) -> Result<()> {
    let (shape, last) = (&pass.nest.shape, pass.nest.shape.len() - 1);
    let preferred =
        |operand: &Operand| (0..last).find(|&axis| is_crosswise(operand, axis) && shape[axis] >= PANEL_ROWS);
    let Some(other) = pass.nest.operands.iter().find_map(preferred).filter(|_| shape[last] >= 256) else {
        return launch(pass);
    };
    let odd = pass.inputs().iter().filter(|input| is_crosswise(input, other)).map(|input| input.dtype.size());
    let longest = (PANEL_BYTES / PANEL_ROWS / odd.sum::<usize>().max(1)).min(1024);
    let is_packed = |output: &Operand| output.strides[last] == output.dtype.size() as isize;
    // Odd inputs are gathered in panels, beside long rows of the rest. A length that is no multiple of 16 keeps
    // a panel's rows from competing for one set of the cache. Otherwise every operand goes through small tiles.
    let tile = match longest >= 512 && pass.outputs().iter().all(is_packed) {
        true => [PANEL_ROWS, (shape[last] / shape[last].div_ceil(longest) - 8) / 16 * 16 + 8],
        false => [PANEL_ROWS, 64],
    };
    let mut nest = pass.nest.clone();
    for (axis, extent) in [other, last].into_iter().zip(tile) {
        let (whole, mut margin) = (shape[axis] - shape[axis] % extent, nest.clone());
        (nest.shape[axis], margin.shape[axis]) = (whole, shape[axis] - whole);
        if whole < shape[axis] {
            for operand in &mut margin.operands {
                operand.origin = operand.origin.wrapping_add(whole as isize * operand.strides[axis]);
            }
            launch(&Pass { nest: margin, ..*pass })?;
        }
    }
    for (axis, extent) in [other, last].into_iter().zip(tile) {
        nest.shape[axis] /= extent;
        nest.shape.push(extent);
        for operand in &mut nest.operands {
            operand.strides.push(operand.strides[axis]);
            operand.strides[axis] *= extent as isize;
        }
    }
    launch(&Pass { nest, ..*pass })
}
