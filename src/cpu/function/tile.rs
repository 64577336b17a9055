//! Cuts a pass whose operands disagree on the fastest axis into tiles that suit them all.

use crate::Result;
use crate::data::Space;
use crate::data::nest::Operand;
use crate::run::Pass;

/// The extents of a tile: along the axis that the odd operand prefers, and along the last.
const TILE: [usize; 2] = [32, 64];

/// Runs an element-wise pass with `launch`, whole or as its tiles and their two margins.
pub(super) fn tiled(pass: &Pass, launch: &dyn Fn(&Pass) -> Result<()>) -> Result<()> {
    let (shape, last) = (&pass.nest.shape, pass.nest.shape.len() - 1);
    let preferred = |operand: &Operand| {
        let leaps = operand.space == Space::Host && operand.strides[last].unsigned_abs() >= 256;
        (0..last)
            .find(|&axis| leaps && (1..32).contains(&operand.strides[axis].unsigned_abs()) && shape[axis] >= TILE[0])
    };
    let Some(other) = pass.nest.operands.iter().find_map(preferred).filter(|_| shape[last] >= 4 * TILE[1]) else {
        return launch(pass);
    };
    let mut nest = pass.nest.clone();
    for (axis, extent) in [other, last].into_iter().zip(TILE) {
        let (whole, mut margin) = (shape[axis] - shape[axis] % extent, nest.clone());
        (nest.shape[axis], margin.shape[axis]) = (whole, shape[axis] - whole);
        if whole < shape[axis] {
            for operand in &mut margin.operands {
                operand.origin = operand.origin.wrapping_add(whole as isize * operand.strides[axis]);
            }
            launch(&Pass { nest: margin, ..*pass })?;
        }
    }
    for (axis, extent) in [other, last].into_iter().zip(TILE) {
        nest.shape[axis] /= extent;
        nest.shape.push(extent);
        for operand in &mut nest.operands {
            operand.strides.push(operand.strides[axis]);
            operand.strides[axis] *= extent as isize;
        }
    }
    launch(&Pass { nest, ..*pass })
}
