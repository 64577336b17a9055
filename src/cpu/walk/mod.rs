//! Presents a loop nest of any layout as batches of contiguous arrays.
//!
//! An operand whose elements lie side by side is used where it is. Any other goes through a buffer
//! that stays in the cache, as do the few points that do not fill a step.

mod access;
mod route;
mod walker;

pub(super) use access::Access;
pub(super) use route::{PANEL_BYTES, PANEL_ROWS, Route, is_crosswise};
pub(super) use walker::{Edges, Walker, points_to_line};

use crate::array::Space;
use crate::array::nest::Nest;
use crate::{Error, Result};

/// A batch of fewer points than this costs more than copying them through buffers would.
const LONG_RUN: usize = 256;

/// A number of steps of so many points that end where a row does: the fewest, if `step` is a power of two.
pub(super) fn steps_for_whole_rows(row: usize, step: usize) -> usize {
    row >> (row | step).trailing_zeros()
}

/// Refuses arrays that the CPU cannot reach.
pub(super) fn check_on_host(nest: &Nest) -> Result<()> {
    if nest.operands.iter().any(|operand| matches!(operand.space, Space::Device { .. })) {
        return Err(Error::Argument("an array is on a GPU, and this program runs on the CPU".into()));
    }
    Ok(())
}
