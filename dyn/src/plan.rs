//! What specialising a function for its argument types produces: kernels, and the order to run them in.
//!
//! A plan holds no sizes. It refers to those of a call's [`Geometry`](crate::arrange::Geometry) by number.

use std::sync::Arc;

use crate::DType;
use crate::arrange::Structure;
pub(crate) use crate::fault::{AxisSize, OverflowCause};
pub use crate::fault::{BadIndex, Fault, Overflow};
pub use crate::graph::Stepwise;
use crate::ir::Kernel;
pub use crate::reduction::{Fold, Reduction};
pub use crate::tally::Tally;

/// All that a plan depends on besides the function.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Signature {
    /// The type of each input, in the function's order.
    pub args: Vec<ArgType>,
    /// The type to store each output in. Empty means each result's own type.
    pub outputs: Vec<DType>,
    /// Whether a product that feeds a sum may be fused with it.
    pub contract: bool,
    /// Whether each element's loop steps are counted against [`Source::StepCap`].
    pub capped: bool,
    /// Whether maths functions are called instead of inlined, however few they are. The plan is then quicker to make.
    pub outlined: bool,
    /// The stages that the planner has chosen, unless there is just one, over the broadcast arguments.
    pub structure: Option<Arc<Structure>>,
}

/// With no more values than this, a sum of 32-bit integers needs no check for overflow.
pub(crate) const SHORT_REDUCTION: u64 = 1 << 31;

/// A cumulative function cuts its elements into blocks of this length, so that they can run in parallel.
pub(crate) const CUMULATIVE_BLOCK: usize = 512;
/// The totals of those blocks are cut into blocks in turn. This is how many levels there are, counting that of the
/// elements. The last level is one block of any length.
pub(crate) const CUMULATIVE_LEVELS: usize = 3;

impl Signature {
    /// The most values in any reduction.
    pub(crate) fn most_terms(&self) -> u64 {
        self.structure.as_ref().map_or(0, |structure| structure.most_terms)
    }
}

/// The type of one argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ArgType {
    /// An array of this type.
    Array(DType),
    /// A plain number: `bool`, `f64`, `c128`, or an integer type that holds its value.
    /// The kernel reads it as `bool`, `f64`, `c128`, `u64` (for `u64`) or `i64` (for the others).
    Weak(DType),
    /// A plain integer that is not negative and that this signed type holds. The kernel reads it as `i64`.
    Natural(DType),
    /// A plain integer that is negative and that this type holds. The kernel reads it as `i64`.
    Negative(DType),
    /// A plain integer of more than 64 bits. The kernel reads it as `f64`.
    Rounded,
    /// Evenly spaced `f32` or `f64` values. The kernel reads the index `i` as an `i64` array and
    /// computes `i * step + start` in `f64`, or `end` itself at the last index.
    Range(DType),
}

/// The passes that compute a function's outputs.
#[derive(Debug, Default)]
pub struct Plan {
    /// The results of reductions, and the values that are kept.
    pub temporaries: Vec<Buffer>,
    /// The function's outputs.
    pub outputs: Vec<Buffer>,
    /// The passes, in order. Those that store outputs come last.
    pub stages: Vec<Stage>,
    /// What it means when a kernel [raises](crate::ir::Op::Raise) each number.
    pub faults: Vec<Fault>,
}

impl Plan {
    /// For each output of the function, its position among the outputs of the kernel. The plan must be that of a
    /// signature without a structure, which has one stage.
    pub fn kernel_outputs(&self) -> Vec<usize> {
        let Sink::Store(destinations) = &self.stages[0].sink else { unreachable!("one pass stores the outputs") };
        let mut outputs = vec![0; destinations.len()];
        for (of_kernel, destination) in destinations.iter().enumerate() {
            let Array::Output(of_function) = destination.array else { unreachable!("nothing is kept") };
            outputs[of_function] = of_kernel;
        }
        outputs
    }
}

/// An array that a plan produces.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Buffer {
    /// The type of its elements.
    pub dtype: DType,
    /// The number of its shape.
    pub shape: usize,
}

/// One pass: a kernel that runs at every point of a shape.
#[derive(Debug)]
pub struct Stage {
    /// The work done at each point.
    pub kernel: Arc<Kernel>,
    /// What each of the kernel's inputs reads.
    pub reads: Vec<Source>,
    /// The arrays that it looks elements up in.
    pub tables: Vec<Array>,
    /// Where the kernel's outputs go.
    pub sink: Sink,
}

/// An array that a stage reads or writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Array {
    /// This argument; for a range, its `i64` indices.
    Input(usize),
    /// This output of the function.
    Output(usize),
    /// This temporary.
    Temporary(usize),
    /// The row-major position of each element in the whole run, as `i64`. Draws are keyed on them.
    Elements,
    /// 0, 1, 2 and so on, without end, as `i32` or `i64`.
    Naturals(DType),
}

/// What a kernel's input reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Source {
    /// This argument, broadcast to the stage's shape; for a range, its `i64` index.
    Input(usize),
    /// An array, through the view with this number.
    Viewed(Array, u32),
    /// A variable of a scan, which lies in this temporary. Such inputs come first. As many of the first outputs give
    /// their values for the next step, and go to the same temporaries.
    State(usize),
    /// The size with this number, as `i64`.
    Size(u32),
    /// The first value of this range argument, as `f64`.
    RangeStart(usize),
    /// Its step divided by its scale, as `f64`.
    RangeStep(usize),
    /// Its scale, as `f64`: a power of two that keeps the multiples of the step from overflowing or underflowing.
    RangeScale(usize),
    /// Its last value, as `f64`.
    RangeEnd(usize),
    /// Its last index, as `i64`.
    RangeLast(usize),
    /// How many values were folded into each element of this temporary, as `i64`.
    Count(usize),
    /// The run's random seed, as `u64`.
    Seed,
    /// [`Array::Elements`], broadcast to the stage's shape.
    Element,
    /// The most loop steps that one element may take, as `i64`.
    StepCap,
}

/// Where the outputs of a stage's kernel go.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Sink {
    /// To these places, one for each.
    Store(Vec<Destination>),
    /// Into temporaries, by these reductions. Each takes as many of the kernel's outputs as it has fields.
    Fold(Vec<Folded>),
    /// Into tables, by these tallies. Each takes [some](Tally::outputs) of the kernel's outputs. The kernel has no loop.
    Tally(Vec<Tallied>),
}

/// Where one output of a kernel is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Destination {
    /// An output of the function, or a temporary.
    pub array: Array,
    /// The number of the view to write through, unless the array has the stage's own shape.
    pub view: Option<u32>,
}

/// One reduction of a stage.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Folded {
    /// How its values are combined.
    pub reduction: &'static Reduction,
    /// The temporary that gets its answer. Its other fields go to the temporaries that follow.
    pub temporary: usize,
    /// The number of the view that they are written through.
    pub view: u32,
}

/// One tally of a stage.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tallied {
    /// How its amounts are combined.
    pub tally: Tally,
    /// The temporary that is its table.
    pub temporary: usize,
}
