//! A function's graph once its shapes are known. Its nodes are called *items*.

use super::geometry::Walk;
use super::linear::Map;
use crate::DType;
use crate::error::Span;
use crate::graph::{Id, Node, Scope};
use crate::operation::Op;
use crate::plan::Tally;
use crate::shape::Dims;
use crate::types::{Range, Strength, Type};

/// A set of axes, with a bit for each.
pub(super) type AxisBits = u64;

/// The axes along which an array of this shape has more elements than one, or none.
pub(super) fn long_axes(shape: &[usize]) -> AxisBits {
    shape.iter().fold(0, |bits, &extent| bits << 1 | AxisBits::from(extent != 1))
}

/// The extent of an axis. An array has the extent 1 along those that it lacks.
pub(super) fn extent(shape: &[usize], axis: usize) -> usize {
    shape.iter().rev().nth(axis).copied().unwrap_or(1)
}

/// What an item is. The items that it names come before it, except a state's `next`.
#[derive(Clone, Debug)]
pub(super) enum Kind {
    /// An input, a literal, an element-wise operation, a draw or a part of a loop.
    Node(Node),
    /// An integer that follows from the shapes. Kernels get it as a parameter.
    Size(i64),
    /// The coordinate along this axis.
    Position(usize),
    View(View),
    /// The reduced axes stay in its shape, with the extent 1.
    Reduce {
        op: Op,
        operand: Id,
        axes: AxisBits,
    },
    /// A table along one axis. `entry` is the pair of a slot and an amount, at each point that is tallied.
    Tally {
        tally: Tally,
        entry: Id,
    },
    /// The items have its shape, but for the extent 1 along `axis`.
    Stack {
        items: Vec<Id>,
        axis: usize,
    },
    Neighbour(Neighbour),
    Scan(ScanPart),
}

/// The items that a scan adds to those of its steps.
#[derive(Clone, Copy, Debug)]
pub(super) enum ScanPart {
    /// A variable before a step. Both its values come after it. The first is an array that the scan overwrites.
    State { first: Id, next: Id },
    /// A result: the array of what a step's item is at each step.
    Each { value: Id },
    /// A result: what a state is once each block has ended.
    Last { state: Id },
    /// It follows the scan's `results`, and has the scan's shape. The scan's items begin at `start`.
    End { walk: Walk, start: Id, results: u32 },
}

/// The elements of another item at other coordinates.
#[derive(Clone, Debug)]
pub(super) struct View {
    pub of: Id,
    /// The coordinates in `of`, given those in the view.
    pub map: Map,
    pub reach: Reach,
}

/// How much of an item a view sees.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Reach {
    Part,
    Whole,
    /// All of it, as one long row. The item must lie in memory in row-major order, and its last coordinate runs on
    /// through the rows that follow.
    Flat,
}

/// A part of a shift that is simple in the *interior*: wherever the shifted position lies within the array.
#[derive(Clone, Copy, Debug)]
pub(super) struct Neighbour {
    /// The item that is right everywhere. It is the shifted position, or whether that is inside.
    pub general: Id,
    pub axis: usize,
    pub offset: i64,
    /// Whether what lies beyond one end is the other end.
    pub wraps: bool,
}

#[derive(Clone, Debug)]
pub(super) struct Item {
    pub kind: Kind,
    pub shape: Dims<usize>,
    pub ty: Type,
    /// The function's node that it has the type of, unless the planner made it up.
    pub origin: Option<Id>,
    pub span: Span,
    /// Its value, if it is one integer that follows from the shapes and the plain arguments.
    pub known: Option<i128>,
    /// The values that an integer can take for these shapes, whatever the plain arguments are.
    pub range: Range,
    pub facts: Facts,
}

/// What an item takes on from its operands.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Facts {
    /// The innermost loop that it changes in.
    pub scope: Scope,
    /// The innermost loop in whose steps it has a value for each lane, which no other lane can see.
    pub private_to: Scope,
    /// The axes whose coordinates computing it takes: its long ones, and all those of any loop that it comes from.
    pub axes: AxisBits,
    /// How many passes of reductions it waits for, one after another.
    pub depth: u32,
    /// A bit for each open scan whose states it depends on, from the outermost.
    pub in_scans: u8,
    /// Whether a draw reaches it through element-wise work alone.
    pub is_random: bool,
    /// Whether a [`Neighbour`] reaches it other than through a reduction.
    pub has_neighbours: bool,
}

impl Facts {
    pub fn union(self, other: Facts) -> Facts {
        Facts {
            scope: self.scope.max(other.scope),
            private_to: self.private_to.max(other.private_to),
            axes: self.axes | other.axes,
            depth: self.depth.max(other.depth),
            in_scans: self.in_scans | other.in_scans,
            is_random: self.is_random | other.is_random,
            has_neighbours: self.has_neighbours | other.has_neighbours,
        }
    }
}

impl Item {
    pub fn size(&self) -> usize {
        self.shape.iter().product()
    }
}

impl Kind {
    /// The items that it names, apart from a state's `next` that is not set yet.
    pub fn operands(&self) -> smallvec::SmallVec<[Id; 4]> {
        match self {
            Kind::Node(node) => node.operands().into_iter().collect(),
            Kind::Size(_) | Kind::Position(_) => Default::default(),
            Kind::View(View { of, map, .. }) => {
                let indices = map.iter().flat_map(|coordinate| coordinate.values().map(|(index, _)| index.item));
                std::iter::once(*of).chain(indices).collect()
            }
            &Kind::Reduce { operand: only, .. }
            | &Kind::Tally { entry: only, .. }
            | &Kind::Neighbour(Neighbour { general: only, .. }) => {
                smallvec::smallvec![only]
            }
            Kind::Stack { items, .. } => items[..].into(),
            // The planner follows these by itself.
            Kind::Scan(_) => Default::default(),
        }
    }
}

/// What is known of a loop that each lane runs on its own.
#[derive(Clone, Debug, Default)]
pub(super) struct Loop {
    pub states: Vec<Id>,
    /// How many such loops its body is in, this one included.
    pub depth: u32,
    /// A guess at how many steps it takes: each time, and over all the steps of the loops around it.
    pub steps: f64,
    pub all_steps: f64,
}

pub(super) struct Items {
    pub items: Vec<Item>,
    /// Each output's item, and its shape, which the item is broadcast to.
    pub outputs: Vec<(Id, Dims<usize>)>,
    /// Each loop, by its header.
    pub loops: foldhash::HashMap<Id, Loop>,
    /// The shape that draws are numbered in.
    pub run: Dims<usize>,
    /// The plain arguments whose values the shapes depend on.
    pub shaping_inputs: Vec<usize>,
    pub width: Width,
    /// See [`Geometry::is_measuring`](super::Geometry::is_measuring).
    pub is_measuring: bool,
    pub could_assume_similar_floats: bool,
}

impl std::ops::Index<Id> for Items {
    type Output = Item;

    fn index(&self, id: Id) -> &Item {
        &self.items[id.index()]
    }
}

/// How many bits the sizes of a call, and the arithmetic on its coordinates, need.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Width {
    Narrow,
    Wide,
}

impl Width {
    /// The largest size. A few of them can be added without overflow.
    pub fn largest(self) -> u64 {
        if self == Width::Narrow { (1 << 29) - 1 } else { crate::shape::MOST_ELEMENTS as u64 }
    }

    /// The type of a size.
    pub fn count(self) -> Type {
        Type { range: Range { lo: 0, hi: self.largest().into() }, ..Type::new(DType::I64, Strength::Strong) }
    }

    /// The type of arithmetic on coordinates, which never overflows.
    pub fn offset(self) -> Type {
        let most = 4 * i128::from(self.largest());
        Type { range: Range { lo: -most, hi: most }, ..self.count() }
    }
}

pub(super) const TRUTH: Type = Type::new(DType::Bool, Strength::Strong);
