//! Works out the shape of every value, and turns a function's nodes into items.

mod adding;
mod blocks;
mod groups;
mod known;
mod lookups;
mod loops;
mod ordering;
mod reductions;
mod scans;
mod shifts;
mod views;

use foldhash::{HashMap, HashSet};
pub(super) use groups::MOST_MEASURED;
use loops::{OpenLoop, Unrolling};
pub(super) use reductions::SHORT_AXIS;

use super::items::{AxisBits, Item, Items, Kind, TRUTH, Width, long_axes};
use super::{Refusal, Request, Result};
use crate::error::{FormulaError, Span};
use crate::function::Parts;
use crate::graph::{Id, Move, Node, course_of, header_of, is_scan, settle};
use crate::lower::ignores_first;
use crate::operation::Op;
use crate::plan::Signature;
use crate::shape::{self, Dims, ShapeError, Shown};
use crate::types::{self, Type};

pub(super) fn resolve(parts: &Parts, signature: &Signature, request: &Request) -> Result<Items> {
    let has_moves = parts.nodes.iter().any(|node| matches!(node, Node::Move(..)));
    let has_draws = parts.nodes.iter().any(|node| matches!(node, Node::Draw { .. }));
    let mut run = if has_draws && !has_moves { request.run_shape(&parts.inputs)? } else { request.least_shape.into() };
    let mut width = Width::Narrow;
    loop {
        let types = types::infer_for_sizes(parts, &signature.args, width.largest())?;
        let is_count = |node: &Node| {
            matches!(*node, Node::Reduce { op, operand, .. }
            if op == Op::OrderStatistic || types::is_count(op, &types[operand.index()]))
        };
        let has_sizes = has_moves || parts.nodes.iter().any(is_count);
        let mut resolver = Resolver::new(parts, signature, request, &types, width, run.clone());
        resolver.walk()?;
        let items = resolver.finish(has_moves)?;
        if has_sizes && width == Width::Narrow && largest_size(&items, request) > width.largest() {
            width = Width::Wide;
            continue;
        }
        // Beside moves the inputs need not broadcast, so draws take the shape of the values that they meet.
        for item in items.items.iter().filter(|item| has_moves && item.facts.is_random) {
            shape::broadcast(&mut run, &item.shape)?;
        }
        if run == items.run {
            return Ok(items);
        }
    }
}

/// The most elements that any item has, or that any argument spans in memory.
fn largest_size(items: &Items, request: &Request) -> u64 {
    let size = |shape: &[usize]| shape.iter().map(|&extent| extent.max(1) as u64).product();
    let spans = request.arguments.iter().filter_map(|argument| {
        let along_axis = |(stride, &extent): (&isize, &usize)| {
            (stride.unsigned_abs() as u64).saturating_mul(extent.saturating_sub(1) as u64)
        };
        Some(argument.strides.as_ref()?.iter().zip(argument.shape).map(along_axis).fold(1, u64::saturating_add))
    });
    items.items.iter().map(|item| size(&item.shape)).chain(spans).max().unwrap_or(0)
}

/// Why a node gives no item.
enum Stop {
    Refused(Refusal),
    /// It can be had only if all the lanes of the open loops take each step together.
    NeedsLockstep,
    /// It can be had only once a run has found the value of this item.
    NeedsValue(Id),
}

impl<E: Into<Refusal>> From<E> for Stop {
    fn from(error: E) -> Stop {
        Stop::Refused(error.into())
    }
}

type Resolved<T = Id> = Result<T, Stop>;

fn shape_error<T>(message: String) -> Resolved<T> {
    Err(ShapeError(message).into())
}

/// The number, from the last, of the axis that a formula calls `axis`. It is wanted for `purpose`.
fn axis_from_last(shape: &[usize], axis: i128, purpose: &str) -> Resolved<usize> {
    match usize::try_from(if axis < 0 { -1 - axis } else { shape.len() as i128 - 1 - axis }) {
        Ok(axis) if axis < shape.len() => Ok(axis),
        _ => shape_error(format!("there is no axis {axis} to {purpose} in the shape {}", Shown(shape))),
    }
}

struct Resolver<'a> {
    parts: &'a Parts,
    signature: &'a Signature,
    request: &'a Request<'a>,
    types: &'a [Type],
    width: Width,
    run: Dims<usize>,
    items: Vec<Item>,
    /// The item of each node. For a node in an unrolled loop, it is that of the current step.
    item_of: Vec<Id>,
    /// The node that is being resolved.
    current: Id,
    /// The operations whose known values have been used, and the inputs that those come from.
    relied_on: HashSet<Id>,
    shaping_inputs: Vec<usize>,
    /// For each look-up among the nodes, how many axes of its result follow those of its indices.
    axes_after_indices: HashMap<Id, usize>,
    /// The items that shifts have made, which others may share.
    neighbours: HashMap<shifts::Key, shifts::Sight>,
    shared: reductions::Shared,
    has_order_statistics: bool,
    /// Whether the last axis of a value may not be the one that lies side by side in memory.
    may_be_turned: bool,
    /// Whether any value can be computed at chosen places, with nothing kept in memory for that.
    can_look_up_anything: bool,
    /// How many of the request's measured values have been used, and the item that is to be measured next, if one is.
    measured: usize,
    to_measure: Option<Id>,
    could_assume_similar_floats: bool,
    loops: HashMap<Id, super::items::Loop>,
    open: Vec<OpenLoop>,
    unrolling: Unrolling,
    scans: Vec<scans::OpenScan>,
    /// How many items have been made, including those that were taken back.
    steps: usize,
}

impl<'a> Resolver<'a> {
    fn new(
        parts: &'a Parts,
        signature: &'a Signature,
        request: &'a Request,
        types: &'a [Type],
        width: Width,
        run: Dims<usize>,
    ) -> Self {
        Resolver {
            parts,
            signature,
            request,
            types,
            width,
            run,
            items: Vec::with_capacity(parts.nodes.len() + 8),
            item_of: vec![Id::default(); parts.nodes.len()],
            current: Id::default(),
            relied_on: HashSet::default(),
            shaping_inputs: Vec::new(),
            axes_after_indices: HashMap::default(),
            neighbours: HashMap::default(),
            shared: Default::default(),
            measured: 0,
            to_measure: None,
            may_be_turned: request.arguments.iter().any(|argument| argument.is_turned)
                || parts.nodes.iter().any(|node| matches!(node, Node::Move(Move::Transpose, _))),
            can_look_up_anything: request
                .arguments
                .iter()
                .all(|argument| argument.strides.is_some() || argument.shape.is_empty())
                && !parts.nodes.iter().any(|node| matches!(node, Node::Draw { .. } | Node::Final { .. })),
            could_assume_similar_floats: false,
            has_order_statistics: parts.nodes.iter().any(|node| matches!(node, Node::Apply(Op::WithRank, _))),
            loops: HashMap::default(),
            open: Vec::new(),
            unrolling: Unrolling::new(&parts.nodes),
            scans: Vec::new(),
            steps: 0,
        }
    }

    fn walk(&mut self) -> Result<()> {
        while self.current.index() < self.parts.nodes.len() {
            let span = self.span();
            self.current = match self.step() {
                Ok(next) => next,
                Err(Stop::NeedsLockstep) => self.begin_again_in_lockstep(),
                Err(Stop::NeedsValue(item)) => {
                    self.to_measure = Some(item);
                    break;
                }
                Err(Stop::Refused(Refusal::Formula(error))) => return Err(error.at(span).into()),
                Err(Stop::Refused(refusal)) => return Err(refusal),
            };
        }
        Ok(())
    }

    /// Resolves the current node, and gives the one to go on with.
    fn step(&mut self) -> Resolved<Id> {
        let (id, nodes) = (self.current, &self.parts.nodes[..]);
        self.steps += 1;
        self.parts.limits.check_steps(self.steps)?;
        self.parts.limits.check_operations(self.items.len() / 4)?;
        if let Some(again) = self.end_step()? {
            return Ok(again);
        }
        self.item_of[id.index()] = match self.parts.nodes[id.index()] {
            node @ Node::Input(input) => {
                let argument = &self.request.arguments[input as usize];
                let item = self.add_own(Kind::Node(node), argument.shape.into())?;
                self.items[item.index()].known = argument.integer;
                item
            }
            literal @ (Node::Bool(_) | Node::Int { .. } | Node::Float(_)) => {
                let item = self.literal(literal)?;
                self.retype(item, id)
            }
            node @ Node::Apply(..) => self.element_wise(node)?,
            Node::Reduce { op, operand, axis, keepdims } => self.reduce(op, self.of(operand), axis, keepdims)?,
            Node::Move(kind, operands) => self.moved(kind, operands)?,
            Node::Notation(..) => Id::default(),
            Node::Draw { op, call, .. } => self.draw(op, call)?,
            Node::Loop { .. } if is_scan(nodes, id) => return self.begin_scan(),
            Node::While { header, condition } if is_scan(nodes, header) => self.of(condition),
            Node::Loop { lo, hi, .. } => return self.begin_loop(self.of(lo), self.of(hi)),
            Node::While { condition, .. } => self.test(self.of(condition))?,
            Node::Final { test, variable } => match course_of(nodes, header_of(nodes, test)) {
                Some(course) => self.scanned(header_of(nodes, test), course, test, variable)?,
                None => self.last(test, variable)?,
            },
            Node::State { .. } | Node::Variable(_) | Node::Planned(..) => unreachable!("the walk meets no such node"),
        };
        Ok(Id(id.0 + 1))
    }

    fn moved(&mut self, kind: Move, [first, second, third]: [Id; 3]) -> Resolved {
        let x = self.of(first);
        match kind {
            Move::Index => self.index(x, second),
            Move::Transpose => self.transpose(x, second),
            Move::Reshape => self.reshape(x, second),
            Move::Broadcast => self.broadcast_to(x, second),
            Move::Stack { axis } => self.stack(first, axis),
            Move::Shift { axis, edge } => self.shift(x, self.of(second), axis, edge, third),
            Move::Take { axis } => self.take(x, self.of(second), axis),
            Move::TakeAlong { axis } => self.take_along(x, self.of(second), axis),
            Move::Search { after_equal } => self.search(x, self.of(second), after_equal),
            Move::Arange => self.arange(x),
            // The scan finds its own length.
            Move::Steps(_) => Ok(Id::default()),
            Move::Cumulate { function, axis } => self.cumulate(function, x, axis),
            Move::AlongIndices => {
                self.with_new_axes(self.of(second), 0, self.axes_after_indices.get(&first).copied().unwrap_or(0))
            }
            Move::Extent => {
                let axis = self.required(self.of(second), "an axis")?;
                let shape = &self[x].shape;
                self.own_size(super::items::extent(shape, axis_from_last(shape, axis, "measure")?) as i64)
            }
            Move::Keys => self.groups_as_slots(x),
            Move::Measured => self.measured_count(x, self.of(second)),
            Move::BinCount => self.bin_count(x),
            Move::GroupCount => unreachable!("splitting has replaced it"),
            Move::Size => self.own_size(self[x].size() as i64),
            Move::Rank => self.own_size(self[x].shape.len() as i64),
        }
    }

    fn finish(mut self, has_moves: bool) -> Result<Items> {
        let outputs = self.to_measure.map_or_else(|| self.outputs(has_moves), |item| Ok(vec![(item, Dims::new())]))?;
        self.shaping_inputs.sort_unstable();
        self.shaping_inputs.dedup();
        let Resolver { items, loops, run, shaping_inputs, width, to_measure, could_assume_similar_floats, .. } = self;
        Ok(Items {
            items,
            outputs,
            loops,
            run,
            shaping_inputs,
            width,
            is_measuring: to_measure.is_some(),
            could_assume_similar_floats,
        })
    }

    /// The item and the shape of each of the function's outputs.
    fn outputs(&self, has_moves: bool) -> Result<Vec<(Id, Dims<usize>)>> {
        // An output that neither a move nor a reduction has a part in takes the shape of the whole run.
        let mut has_own_shape = vec![has_moves; self.parts.nodes.len()];
        settle(self.parts, |id| {
            let node = self.parts.nodes[id.index()];
            let new = has_moves
                || matches!(node, Node::Reduce { .. })
                || node.operands().iter().any(|operand| has_own_shape[operand.index()]);
            Ok(std::mem::replace(&mut has_own_shape[id.index()], new) != new)
        })?;
        let mut run = None;
        let mut outputs = Vec::with_capacity(self.parts.results.len());
        for &result in &self.parts.results {
            let item = self.of(result);
            let shape = match &mut run {
                _ if has_own_shape[result.index()] => &self[item].shape,
                Some(run) => run,
                None => run.insert(self.request.run_shape(&self.parts.inputs)?),
            };
            check_rank(shape)?;
            outputs.push((item, shape.clone()));
        }
        Ok(outputs)
    }

    fn of(&self, node: Id) -> Id {
        self.item_of[node.index()]
    }

    fn span(&self) -> Span {
        self.parts.spans[self.current.index()]
    }

    fn element_wise(&mut self, node: Node) -> Resolved {
        let Node::Apply(op, mut args) = node.map(|operand| self.of(operand)) else {
            unreachable!("it is an operation")
        };
        let first = args[0];
        if op == Op::ByScalar && self[first].size() != 1 {
            return Err(FormulaError::by_array(&self.name_of(first)).into());
        }
        if op == Op::CheckedLevel && !self[first].shape.is_empty() {
            let error = FormulaError::new("a quantile's level must be one number, or a list of them, not an array");
            return Err(error.with_hint("write the list in the formula, as in `quantile(x, [q[0], q[1]])`").into());
        }
        let taken = self.branch_taken(node);
        let shape = (ignores_first(node) || taken.is_some()).then(|| self.broadcast(&args)).transpose()?;
        if let Some(taken) = taken {
            args = [self.literal(Node::Bool(true))?, taken, taken];
        } else if shape.is_some() {
            args[0] = args[1];
        }
        let id = self.apply(op, &args[..op.arity()], self.types[self.current.index()])?;
        let item = &mut self.items[id.index()];
        item.origin = Some(self.current);
        if let Some(shape) = shape {
            item.known = item.known.filter(|_| shape.is_empty());
            item.facts.axes |= long_axes(&shape);
            item.shape = shape;
        }
        Ok(id)
    }

    /// The item that a `where` chooses, if its condition is a number of axes or a literal. The other is not computed.
    fn branch_taken(&self, node: Node) -> Option<Id> {
        let Node::Apply(Op::Where, [condition, yes, no]) = node else { return None };
        let is_fixed = matches!(self.parts.nodes[condition.index()], Node::Move(Move::Rank, _) | Node::Int { .. });
        let value = self[self.of(condition)].known.filter(|_| is_fixed)?;
        Some(self.of(if value != 0 { yes } else { no }))
    }

    fn name_of(&self, item: Id) -> String {
        match self[item].kind {
            Kind::Node(Node::Input(input)) => format!("`{}`", self.parts.inputs[input as usize]),
            _ => "this variable".into(),
        }
    }
}

impl std::ops::Index<Id> for Resolver<'_> {
    type Output = Item;

    fn index(&self, item: Id) -> &Item {
        &self.items[item.index()]
    }
}

fn check_rank(shape: &[usize]) -> Result<(), ShapeError> {
    if shape.len() > AxisBits::BITS as usize {
        return Err(ShapeError(format!("a value has {} axes, and may have only {}", shape.len(), AxisBits::BITS)));
    }
    shape::count(shape).map(drop)
}
