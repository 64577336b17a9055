//! The planner. Given the shapes of a function's arguments, it decides what is computed in which pass.
//!
//! | Step | Does |
//! |---|---|
//! | `resolve` | Gives each value its shape, and turns each move into a rule for coordinates. The result is made of `items` |
//! | `keep` | Chooses between computing an item again wherever it is needed, and keeping it in memory |
//! | `flatten` | Makes a copy of each item for each of its `contexts`. The copies read arrays through views, so no move is left |
//!
//! The result has two halves. The [`Structure`] is all that kernels depend on, and holds no size. The [`Geometry`]
//! holds the sizes. So a call with new sizes is arranged again, but finds its kernels compiled.
//!
//! Throughout, axes are numbered from the last, which is 0. Broadcasting then leaves an axis its number.

mod contexts;
mod cost;
mod dependence;
mod flatten;
mod geometry;
mod items;
mod keep;
mod linear;
mod resolve;
mod structure;

use std::sync::Arc;

pub use dependence::{Dependence, Follows, Reading};
pub use geometry::{Domain, Geometry, Region, View, Walk};
use items::{Item, Kind};
pub use structure::Structure;
pub(crate) use structure::{Place, Planned, Write};

use crate::function::Parts;
use crate::graph::Node;
use crate::operation::Op;
use crate::plan::Signature;
use crate::shape::{self, Dims, ShapeError};
use crate::{FormulaError, Function};

/// What the planner knows of one argument.
#[derive(Clone, Debug, Default)]
pub struct Argument<'a> {
    /// Its shape, which is empty for a plain number.
    pub shape: &'a [usize],
    /// Its strides in elements, if it can be looked up where it is.
    pub strides: Option<Dims<isize>>,
    /// Whether its elements do not lie side by side along its last axis, as those of a transposed array do not.
    pub is_turned: bool,
    /// Its value, if it is a plain integer.
    pub integer: Option<i128>,
}

/// A call, as the planner sees it.
#[derive(Clone, Debug, Default)]
pub struct Request<'a> {
    /// One for each input.
    pub arguments: Vec<Argument<'a>>,
    /// A shape that the run is broadcast to as well.
    pub least_shape: &'a [usize],
    /// Whether it runs on a GPU, where computing is cheap beside a trip to memory.
    pub is_on_gpu: bool,
    /// The results of the earlier arrangements of this call, all of which were [measuring](Geometry::is_measuring).
    pub measured: &'a [i64],
    /// Whether long sums by groups may assume floats that are finite, and neither huge nor tiny. Any other fails the run
    /// with an overflow. See [`Geometry::could_assume_similar_floats`].
    pub assumes_similar_floats: bool,
    /// Whether the device runs the reductions that [select](crate::plan::Reduction::selects).
    pub can_select: bool,
}

/// How a call is to be computed.
#[derive(Debug)]
pub struct Arrangement {
    /// What to put in the [`Signature`]. There is none if one pass over the broadcast arguments does it all.
    pub structure: Option<Arc<Structure>>,
    /// The shapes and views that the plan refers to by number.
    pub geometry: Geometry,
}

/// Why a call cannot be arranged.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Refusal {
    /// The formula has no meaning for these arguments, or is past a limit.
    #[error(transparent)]
    Formula(#[from] FormulaError),
    /// The shapes do not fit together.
    #[error(transparent)]
    Shape(#[from] ShapeError),
}

type Result<T, E = Refusal> = std::result::Result<T, E>;

/// An element-wise function goes to the planner only for a loop on its smaller arguments, which could run once for each
/// of their elements instead of at each point. With fewer points than this, that would save too little.
const LEAST_POINTS_FOR_LOOPS: usize = 64;

impl Request<'_> {
    /// The broadcast of all the arguments, which have these names.
    fn run_shape(&self, names: &[String]) -> Result<Dims<usize>, ShapeError> {
        let mut run = Dims::from_slice(self.least_shape);
        for (argument, name) in self.arguments.iter().zip(names) {
            shape::broadcast(&mut run, argument.shape)
                .map_err(|error| ShapeError(format!("`{name}` does not fit the other inputs: {error}")))?;
        }
        shape::count(&run).map(|_| run)
    }
}

impl Function {
    /// Decides how to compute a call whose arguments have the types in `signature`.
    pub fn arrange(&self, signature: &Signature, request: &Request) -> Result<Arrangement> {
        if request.arguments.len() != self.inputs().len() {
            return Err(self.parts().wrong_count(request.arguments.len()).into());
        }
        if !self.is_element_wise() {
            return Ok(self
                .with_plain_parts(signature, |parts| arrange(parts, signature, request, false))?
                .expect("it has stages"));
        }
        let run = request.run_shape(self.inputs())?;
        let points = shape::count(&run)?;
        let is_smaller = |argument: &Argument| argument.shape.iter().product::<usize>() < points;
        if self.has_loops()
            && points >= LEAST_POINTS_FOR_LOOPS
            && request.arguments.iter().any(is_smaller)
            && let Some(arrangement) =
                self.with_plain_parts(signature, |parts| arrange(parts, signature, request, true))?
        {
            return Ok(arrangement);
        }
        Ok(Arrangement { structure: None, geometry: Geometry::plain(run) })
    }
}

/// The arrangement of a function. There is none if it `is_element_wise`, and nothing in it is worth keeping.
fn arrange(
    parts: &Parts,
    signature: &Signature,
    request: &Request,
    is_element_wise: bool,
) -> Result<Option<Arrangement>> {
    let items = resolve::resolve(parts, signature, request)?;
    let may_keep = |item: &Item| match item.kind {
        _ if item.facts.in_scans != 0 => false,
        // In one pass, a device does the other work on broadcast operands once by itself.
        Kind::Node(Node::Final { .. }) => true,
        _ if is_element_wise => false,
        // With `contract`, a product is fused with a sum only if it is not kept, and no choice may change a result.
        Kind::Node(Node::Apply(Op::Add | Op::Sub, _)) => true,
        _ => !signature.contract,
    };
    let (contexts, choices) = keep::choose(&items, may_keep, request, parts.limits)?;
    if is_element_wise && choices.homes.iter().all(Option::is_none) {
        return Ok(None);
    }
    let (structure, geometry) = flatten::flatten(&items, contexts, &choices, request, parts.limits)?;
    Ok(Some(Arrangement { structure: Some(Arc::new(structure)), geometry }))
}
