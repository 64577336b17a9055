//! Drives an analysis of a finished graph to its fixed point.

use super::{Id, Node, Scope};
use crate::error::Result;
use crate::function::Parts;

/// Calls `update` on each node in order, and on each outermost loop again until nothing changes.
/// `update` says whether what it knows of the node changed.
#[inline]
pub(crate) fn settle(parts: &Parts, mut update: impl FnMut(Id) -> Result<bool>) -> Result<()> {
    let nodes = &parts.nodes[..];
    let loop_of = |index: usize| match nodes.get(index) {
        Some(&Node::Final { test, .. }) => Some(super::header_of(nodes, test).index()),
        _ => None,
    };
    let (mut index, mut outermost, mut changed, mut repeats) = (0, None, false, 0);
    while index < nodes.len() {
        if let Node::Loop { parent: Scope::TOP, .. } = nodes[index] {
            (outermost, changed) = (Some(index), false);
        }
        changed |= update(Id(index as u32))?;
        index += 1;
        if let Some(start) = outermost
            && loop_of(index - 1) == outermost
            && loop_of(index) != outermost
        {
            outermost = None;
            if changed {
                repeats += index - start;
                parts.limits.check_steps(repeats)?;
                index = start;
            }
        }
    }
    Ok(())
}
