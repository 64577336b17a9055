//! Batches whose arrays are not all packed, with an element for each point. Code for one is called *shaped*.

use pointfuse_dyn::plan::Reduction;

use crate::array::access::{Access, steps_for_whole_rows};

/// How the arrays of a batch lie.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct BatchLayout {
    /// For each input; empty if all are packed.
    pub inputs: Vec<Access>,
    /// If it is given, the outputs get the first levels of a reduction, not a value for each point.
    pub groups: Option<Groups>,
}

/// The points come as *groups* of `length` rows of `width`, and the outputs get each group combined into one row.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Groups {
    pub reductions: Vec<&'static Reduction>,
    pub length: usize,
    pub width: usize,
    /// If it is given, a step has just so many points, and is padded with the identity to [`Groups::PER_ROW`] groups.
    pub row: Option<usize>,
    /// Whether neighbouring groups of one column, as many as a vector has lanes, always go into the same result. Where
    /// order does not matter, their terms may then be shared out among them in any way.
    pub share_results: bool,
}

impl Groups {
    pub const PER_ROW: usize = 16;
}

impl BatchLayout {
    pub fn access(&self, input: usize) -> Access {
        self.inputs.get(input).copied().unwrap_or_default()
    }

    /// The elements of each output for a step of so many points.
    pub fn results(&self, step: usize) -> usize {
        self.groups.as_ref().map_or(step, |groups| groups.row.map_or(step / groups.length, |_| Groups::PER_ROW))
    }

    /// The fewest points that a step can have, with vectors of so many lanes, a power of two.
    pub fn unit(&self, lanes: usize) -> usize {
        match &self.groups {
            Some(Groups { row: Some(row), .. }) => *row,
            Some(Groups { length, width, .. }) => length * lanes * steps_for_whole_rows(*width, lanes),
            None => lanes * self.inputs.iter().map(|access| access.period()).max().unwrap_or(1),
        }
    }
}
