//! What the planner gives to be lowered: a graph without moves, cut into stages.

use std::fmt;

use crate::function::Parts;
use crate::graph::Id;
use crate::plan::Tally;
use crate::types::Type;

/// The nodes that only the planner makes, each with its operands. Some have a [number](Structure::numbers).
///
/// A *source* is an input, a `Keep`, a `Tally` or a reduction. It stands for an array in memory, and only a `Read` or a `Gather`
/// has one as its operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Planned {
    /// The size with its number.
    Size,
    /// The element of an array of 0, 1, 2 and so on, through the view with its number.
    Position,
    /// The element of a source, through the view with its number. `reads_all` if no element of the source goes unread.
    Read { reads_all: bool },
    /// The element of a source at an offset, counted from its lowest element.
    Gather,
    /// The array that holds its operand.
    Keep,
    /// The table into which its operand, an `entry`, is tallied.
    Tally(Tally),
    /// One of two values that are written to different parts of one array. It is never computed.
    Either,
    /// Its operand in its own type, as a scan hands it on. If that has any flaw, the run fails.
    Settled,
    /// A variable of a scan before a step. It lies in the source that is its operand.
    State,
}

impl Planned {
    pub fn arity(self) -> usize {
        match self {
            Planned::Size | Planned::Position => 0,
            Planned::Read { .. } | Planned::Keep | Planned::Tally(_) | Planned::Settled | Planned::State => 1,
            Planned::Gather | Planned::Either => 2,
        }
    }
}

/// All of an arrangement that kernels depend on.
pub struct Structure {
    /// Its results are the function's outputs. It has no names.
    pub(crate) parts: Parts,
    pub(crate) types: Vec<Type>,
    /// For each node, the node of the function that it has the type of, unless the planner made it up.
    pub(crate) origins: Vec<Option<Id>>,
    /// For each node, what it refers to in the geometry: a size, a view, or the shape of a temporary.
    pub(crate) numbers: Vec<u32>,
    /// The number of each output's shape.
    pub(crate) output_shapes: Vec<usize>,
    /// What each stage writes, in the order of the nodes.
    pub(crate) stages: Vec<Vec<Write>>,
    /// The most values that a reduction has, as far as that decides how it is computed.
    pub(crate) most_terms: u64,
    /// Whether every argument is read by a kernel, outside its loops, and none by the planner.
    pub(crate) reads_arguments_plainly: bool,
}

/// A value that a stage writes at each point, or that it reduces.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Write {
    pub node: Id,
    pub place: Place,
    /// The number of the view that it writes through.
    pub view: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    Output(usize),
    /// The temporaries of this `Keep`, `Tally` or reduction.
    Source(Id),
    /// This `State` of a scan, for the next step.
    State(Id),
}

impl PartialEq for Structure {
    fn eq(&self, other: &Structure) -> bool {
        let (a, b) = (self, other);
        (&a.stages, &a.numbers, &a.output_shapes, a.most_terms, a.reads_arguments_plainly)
            == (&b.stages, &b.numbers, &b.output_shapes, b.most_terms, b.reads_arguments_plainly)
            && (&a.parts.nodes, &a.parts.results, &a.parts.spans) == (&b.parts.nodes, &b.parts.results, &b.parts.spans)
            && (&a.types, &a.origins) == (&b.types, &b.origins)
    }
}

impl Eq for Structure {}

impl fmt::Debug for Structure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Structure").field("stages", &self.stages.len()).finish_non_exhaustive()
    }
}
