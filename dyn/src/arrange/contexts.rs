//! Where an item is computed: in which pass, and at which of its coordinates for each point of that pass.
//!
//! That is a *context*, and an item in one is an *instance*. `x[1:] - x[:-1]` has two instances of `x`. Following
//! instances from the outputs down pushes every view to the arrays that are read.

use std::cmp::Reverse;
use std::ops::Range;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::geometry::Walk;
use super::items::{AxisBits, Items, Kind, Neighbour, ScanPart, View, extent};
use super::linear::{self, Linear, Map, Term};
use crate::graph::{Id, Node, Scope};
use crate::shape::Dims;

/// The position of a [`Setting`] in the list of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Context(u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Instance {
    pub item: Id,
    pub context: Context,
}

impl Instance {
    /// An item as a view names it, before the view has a context.
    pub fn anywhere(item: Id) -> Instance {
        Instance { item, context: Context(u32::MAX) }
    }
}

/// Items of one shape that are computed together and written to memory.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Stage {
    pub order: Order,
    pub shape: Dims<usize>,
    /// The axes that it reduces, if it is a stage of reductions or of tallies. Tallies reduce them all.
    pub reduced: Option<AxisBits>,
    pub tallies: bool,
    /// A short axis, all of whose positions are computed at one point.
    pub unrolled: Option<usize>,
    /// How it walks along an axis, if it runs scans.
    pub walk: Option<Walk>,
}

/// When a stage runs. Those with the same order do not need each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Order {
    /// Reductions run in the order of their [depth](super::items::Facts::depth), and the outputs come last. A stage
    /// that keeps a value has the depth of the first stage that reads it.
    pub depth: u32,
    /// For such a stage, one more than for that reader, so that it runs before it. Otherwise 0.
    pub earlier: Reverse<u32>,
}

impl Order {
    pub const OUTPUTS: Order = Order::of_reductions(u32::MAX);

    pub const fn of_reductions(depth: u32) -> Order {
        Order { depth, earlier: Reverse(0) }
    }

    pub fn just_before(self) -> Order {
        Order { earlier: Reverse(self.earlier.0 + 1), ..self }
    }
}

impl Stage {
    /// One that stores an element for each point of `shape`.
    pub fn plain(order: Order, shape: Dims<usize>) -> Stage {
        Stage { order, shape, reduced: None, tallies: false, unrolled: None, walk: None }
    }

    /// Whether its points can be computed in parts. A reduction is one tree over them all, and a scan has an order.
    fn can_be_cut(&self) -> bool {
        self.reduced.is_none() && self.walk.is_none()
    }

    /// The shape that its kernel runs over.
    pub fn domain(&self) -> Dims<usize> {
        let mut domain = self.shape.clone();
        self.unrolled.into_iter().for_each(|axis| domain[self.shape.len() - 1 - axis] = 1);
        domain
    }
}

/// The points of a stage that one kernel computes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Sweep {
    pub stage: usize,
    /// Whether they are the *rim*, where some shift passes an edge, or all the others.
    pub is_rim: bool,
}

/// What a [`Context`] stands for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Setting {
    pub sweep: Sweep,
    /// Inside a loop, the context in which its results are wanted. A loop whose results are read at two places is
    /// computed twice, and this tells the two copies apart.
    frame: Option<Context>,
    /// The item's coordinates, given those of the point.
    pub map: Map,
}

struct Known {
    setting: Setting,
    /// How many loops it is in.
    depth: u32,
    /// How often an instance is computed at each point.
    repeats: f64,
    /// The axes whose coordinates are not 0.
    axes: AxisBits,
}

pub(super) struct Contexts<'a> {
    items: &'a Items,
    known: Vec<Known>,
    by_setting: HashMap<Setting, Context>,
    pub stages: Vec<Stage>,
    by_stage: HashMap<Stage, usize>,
    /// For each stage and axis, the positions at which no shift passes an edge.
    pub interiors: Vec<Vec<Range<i64>>>,
}

impl std::ops::Index<Context> for Contexts<'_> {
    type Output = Setting;

    fn index(&self, context: Context) -> &Setting {
        &self.known[context.0 as usize].setting
    }
}

impl<'a> Contexts<'a> {
    pub fn new(items: &'a Items) -> Self {
        let (known, by_setting, stages, by_stage, interiors) = Default::default();
        Contexts { items, known, by_setting, stages, by_stage, interiors }
    }

    /// The number of a stage, which is added if it is new.
    pub fn stage(&mut self, stage: Stage) -> usize {
        *self.by_stage.entry(stage).or_insert_with_key(|stage| {
            self.interiors.push(stage.domain().iter().rev().map(|&extent| 0..extent as i64).collect());
            self.stages.push(stage.clone());
            self.stages.len() - 1
        })
    }

    fn intern(&mut self, mut setting: Setting) -> Context {
        while setting.map.pop_if(|coordinate| coordinate.as_constant() == Some(0)).is_some() {}
        if let Some(&known) = self.by_setting.get(&setting) {
            return known;
        }
        let of = |context: Context| &self.known[context.0 as usize];
        let values = setting.map.iter().flat_map(Linear::values);
        let repeats = values.map(|(value, _)| self.repeats(value)).fold(1.0, f64::max);
        let axes = setting.map.iter().rev().fold(0, |axes, at| axes << 1 | AxisBits::from(at.as_constant() != Some(0)));
        let depth = setting.frame.map_or(0, |frame| of(frame).depth + 1);
        let context = Context(self.known.len() as u32);
        self.by_setting.insert(setting.clone(), context);
        self.known.push(Known { setting, depth, repeats, axes });
        context
    }

    /// About how often an instance is computed at each point of its sweep.
    pub fn repeats(&self, Instance { item, context }: Instance) -> f64 {
        let in_loop = self.items[item].facts.scope.header().map_or(1.0, |header| self.items.loops[&header].all_steps);
        self.known[context.0 as usize].repeats.max(in_loop)
    }

    /// The contexts in which a sweep computes what it writes: one, or one for each position of an unrolled axis.
    pub fn roots(&mut self, sweep: Sweep) -> SmallVec<[Context; 4]> {
        let Stage { ref shape, unrolled, .. } = self.stages[sweep.stage];
        let own = |axis: usize| if extent(shape, axis) == 1 { Linear::default() } else { Linear::axis(axis) };
        let whole: Map = (0..shape.len()).map(own).collect();
        let count = unrolled.map_or(1, |axis| extent(shape, axis));
        let root = |position: usize| {
            let mut map = whole.clone();
            unrolled.into_iter().for_each(|axis| map[axis] = Linear::constant(position as i64));
            self.intern(Setting { sweep, frame: None, map })
        };
        (0..count).map(root).collect()
    }

    fn depth_of(&self, scope: Scope) -> u32 {
        scope.header().map_or(0, |header| self.items.loops[&header].depth)
    }

    /// The instance of `item` that an instance in `context` reads, where no move lies between them.
    pub fn instance(&mut self, item: Id, context: Context) -> Instance {
        let facts = self.items[item].facts;
        let (known, depth) = (&self.known[context.0 as usize], self.depth_of(facts.scope));
        let is_frame =
            matches!(self.items[item].kind, Kind::Node(Node::Loop { .. } | Node::State { .. } | Node::While { .. }));
        if known.depth == depth && known.axes & !facts.axes == 0 && !is_frame {
            return Instance { item, context };
        }
        let mut frame = known.setting.frame.filter(|_| depth > 0);
        while let Some(inner) = frame.filter(|inner| self.known[inner.0 as usize].depth >= depth) {
            frame = self[inner].frame;
        }
        let map = match frame {
            // A copy of a loop has just one of each of these.
            Some(frame) if is_frame => self[frame].map.clone(),
            _ => {
                let restricted = |(axis, at): (usize, &Linear)| {
                    if facts.axes >> axis & 1 == 1 { at.clone() } else { Linear::default() }
                };
                known.setting.map.iter().enumerate().map(restricted).collect()
            }
        };
        Instance { item, context: self.intern(Setting { sweep: known.setting.sweep, frame, map }) }
    }

    /// The context inside the loop that a `Final` in `context` comes out of.
    pub fn inside(&mut self, context: Context) -> Context {
        self.intern(Setting { frame: Some(context), ..self[context].clone() })
    }

    /// The instances that this one is computed from, if it is not read from memory. A state's `next` is left out.
    ///
    /// Those of a view are what it sees, and then its indices. Those of a stack are the item that it comes down to.
    pub fn operands(&mut self, Instance { item, context }: Instance) -> SmallVec<[Instance; 3]> {
        let items = self.items;
        match items[item].kind {
            Kind::Node(Node::State { header, first, .. }) => {
                [header, first].into_iter().map(|id| self.instance(id, context)).collect()
            }
            Kind::Node(node) => {
                let context = if matches!(node, Node::Final { .. }) { self.inside(context) } else { context };
                node.operands().into_iter().map(|operand| self.instance(operand, context)).collect()
            }
            Kind::View(ref view) => self.through(view, context),
            Kind::Stack { ref items, axis } => {
                let position = linear::coordinate(&self[context].map, axis).as_constant();
                let item = items[position.expect("a stack that is read along its axis is kept") as usize];
                smallvec::smallvec![self.instance(item, context)]
            }
            Kind::Neighbour(neighbour) if self.in_interior(neighbour, item, context).is_none() => {
                smallvec::smallvec![self.instance(neighbour.general, context)]
            }
            Kind::Scan(ScanPart::Each { value }) => smallvec::smallvec![self.instance(value, context)],
            Kind::Scan(_) => SmallVec::new(),
            Kind::Neighbour(_) | Kind::Size(_) | Kind::Position(_) | Kind::Reduce { .. } | Kind::Tally { .. } => {
                SmallVec::new()
            }
        }
    }

    fn through(&mut self, view: &View, context: Context) -> SmallVec<[Instance; 3]> {
        let mut operands: SmallVec<[Instance; 3]> = SmallVec::new();
        let mut composed = |coordinate: &Linear| {
            coordinate.terms.iter().fold(Linear::constant(coordinate.constant), |sum, &(term, factor)| {
                let part = match term {
                    Term::Axis(axis) => linear::coordinate(&self[context].map, axis),
                    Term::Value(Instance { item, .. }) => {
                        if let Kind::Neighbour(neighbour) = self.items[item].kind
                            && let Some(shifted) = self.in_interior(neighbour, item, context)
                        {
                            shifted
                        } else {
                            let index = self.instance(item, context);
                            operands.push(index);
                            Linear::of(Term::Value(index))
                        }
                    }
                };
                sum.plus(factor, &part)
            })
        };
        let map = view.map.iter().map(&mut composed).collect();
        let seen = self.intern(Setting { map, ..self[context].clone() });
        operands.insert(0, self.instance(view.of, seen));
        operands
    }

    /// The position that a shift reads, as a plain view. The interior of the stage shrinks to the points at which that
    /// lies inside the array. There is none if the context is a rim, or its stage cannot be cut.
    fn in_interior(&mut self, Neighbour { axis, offset, .. }: Neighbour, item: Id, context: Context) -> Option<Linear> {
        let Setting { sweep, ref map, .. } = self[context];
        let length = extent(&self.items[item].shape, axis) as i64;
        let shifted = linear::coordinate(map, axis).plus(-1, &Linear::constant(offset));
        match shifted.terms[..] {
            [] if (0..length).contains(&shifted.constant) => {}
            [(Term::Axis(along), step)] if !sweep.is_rim && self.stages[sweep.stage].can_be_cut() => {
                let start = if step > 0 { shifted.constant } else { length - 1 - shifted.constant };
                let first_reaching = |position: i64| (position - start + step.abs() - 1).div_euclid(step.abs());
                let interior = &mut self.interiors[sweep.stage][along];
                *interior = interior.start.max(first_reaching(0))..interior.end.min(first_reaching(length));
            }
            _ => return None,
        }
        Some(shifted)
    }
}
