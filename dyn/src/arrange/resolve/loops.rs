//! Resolves loops.
//!
//! As a rule each lane runs a loop on its own. A loop is *unrolled* instead, with items for each of its steps:
//!
//! - if it must run in *lockstep*, because a step reads other elements of a variable, or has shapes of its own;
//! - or if it is short and its index chooses views, which are quicker than look-ups.

use std::ops::Range;

use foldhash::{HashMap, HashSet};

use super::{Resolved, Resolver};
use crate::arrange::items::{Facts, Kind, Loop, long_axes};
use crate::error::FormulaError;
use crate::graph::{Id, Node, Scope, header_of, is_scan};
use crate::operation::Op;
use crate::shape::{self, Dims};
use crate::types;

/// The most items that a loop is unrolled to for the sake of speed.
const MOST_UNROLLED: usize = 1 << 14;
/// The most steps of such a loop. Each may read an array in a place of its own.
const MOST_UNROLLED_STEPS: i128 = 64;
/// A step in lockstep is a pass as a rule, which takes about as long to prepare as this many operations.
const OPERATIONS_PER_PASS: i128 = 64;
/// A guess at the steps of a loop whose bounds are not known.
const USUAL_STEPS: f64 = 100.0;

/// What has been learnt of the function's loops. They go by their header nodes.
pub(super) struct Unrolling {
    /// The node that follows the body of each, which is its first `Final`.
    ends: HashMap<Id, Id>,
    in_lockstep: HashSet<Id>,
    /// Those that are unrolled for speed, and those that will be once the shapes have settled.
    for_speed: HashSet<Id>,
    proposed: Vec<Id>,
    /// The largest shape that each state has been seen to take.
    state_shapes: HashMap<Id, Dims<usize>>,
    /// Whether one of those has grown since the outermost loop of the lanes began.
    has_grown: bool,
    /// What the steps of the loops in lockstep count for against the limit.
    operations: i128,
    /// The loop that has just ended.
    ended: Option<OpenLoop>,
}

impl Unrolling {
    pub fn new(nodes: &[Node]) -> Unrolling {
        let mut ends = HashMap::default();
        for (id, node) in (0..).map(Id).zip(nodes) {
            if let &Node::Final { test, .. } = node {
                ends.entry(header_of(nodes, test)).or_insert(id);
            }
        }
        let (in_lockstep, for_speed, proposed, state_shapes) = Default::default();
        Unrolling { ends, in_lockstep, for_speed, proposed, state_shapes, has_grown: false, operations: 0, ended: None }
    }
}

/// A loop that has begun and not ended.
pub(super) struct OpenLoop {
    header: Id,
    /// The positions of its states among the nodes.
    states: Range<u32>,
    /// How many items there were before it.
    earlier_items: usize,
    /// The innermost loop of the lanes that its body is in, which may be this one.
    scope: Scope,
    run: Run,
}

enum Run {
    InLanes {
        /// Whether a move in it would be a view if it were unrolled, and whether it has a draw, which forbids that.
        has_views: bool,
        has_draws: bool,
        /// How many more items the loops in it will take once they are unrolled.
        growth: usize,
        /// What its finals take on from it.
        facts: Facts,
    },
    Unrolled {
        /// The indices of all its steps, and that of the current one.
        steps: Range<i128>,
        index: i128,
        /// For each step so far, whether the condition has held up to it. It is empty if there is no condition.
        running: Vec<Id>,
    },
}

impl Resolver<'_> {
    pub(super) fn scope(&self) -> Scope {
        self.open.last().map_or(Scope::TOP, |open| open.scope)
    }

    /// The item of a state's first value.
    pub(super) fn first_of(&self, state: u32) -> Id {
        self.of(self.parts.nodes[state as usize].first_value())
    }

    /// The item of a state's next value.
    pub(super) fn next_of(&self, state: u32) -> Id {
        self.of(self.parts.nodes[state as usize].next_value())
    }

    /// Opens the loop at the current node, and gives the node to go on with.
    pub(super) fn begin_loop(&mut self, lo: Id, hi: Id) -> Resolved {
        let (header, earlier_items) = (self.current, self.items.len());
        let is_state = |node: &&Node| matches!(node, Node::State { .. });
        let count = self.parts.nodes[header.index() + 1..].iter().take_while(is_state).count();
        let states = header.0 + 1..header.0 + 1 + count as u32;
        let Unrolling { in_lockstep, for_speed, .. } = &self.unrolling;
        if !in_lockstep.contains(&header) && !for_speed.contains(&header) {
            let scope = self.begin_in_lanes(lo, hi, states.clone())?;
            let run = Run::InLanes { has_views: false, has_draws: false, growth: 0, facts: Facts::default() };
            self.open.push(OpenLoop { header, states: states.clone(), earlier_items, scope, run });
            return Ok(Id(states.end));
        }
        let [lo, hi] = [lo, hi].map(|bound| self.known(bound).filter(|&bound| i64::try_from(bound).is_ok()));
        let Some((lo, hi)) = lo.zip(hi) else {
            let error = FormulaError::new("a loop whose steps see other elements of its variables needs plain bounds");
            return Err(error.with_hint("give the bounds as plain integers or as sizes, not as arrays").into());
        };
        if self.unrolling.in_lockstep.contains(&header) {
            let each_step = (self.unrolling.ends[&header].0 - header.0) as i128 + OPERATIONS_PER_PASS;
            self.unrolling.operations += (hi - lo).max(0) * each_step;
            let advice = |error: FormulaError| {
                error.with_hint(
                    "each step of this loop is compiled, so run fewer in each call, or raise `Limits::operations`",
                )
            };
            self.parts
                .limits
                .check_operations(self.unrolling.operations.try_into().unwrap_or(usize::MAX))
                .map_err(advice)?;
        }
        for state in states.clone() {
            self.item_of[state as usize] = self.as_state(self.first_of(state), state)?;
        }
        let run = Run::Unrolled { steps: lo..hi, index: lo, running: Vec::new() };
        self.open.push(OpenLoop { header, states, earlier_items, scope: self.scope(), run });
        self.begin_step()
    }

    fn begin_in_lanes(&mut self, lo: Id, hi: Id, states: Range<u32>) -> Resolved<Scope> {
        let parent = self.scope();
        // Lanes that start from one index have the same one in every step, wherever they stop.
        let header = self.add_own(Kind::Node(Node::Loop { lo, hi, parent }), self[lo].shape.clone())?;
        let (scope, is_shared) = (Scope::of(header), self[lo].size() == 1);
        let range = types::Range { lo: self[lo].range.lo, hi: (self[hi].range.hi - 1).max(self[lo].range.lo) };
        let private_to = if is_shared { self[lo].facts.private_to } else { scope };
        let item = &mut self.items[header.index()];
        item.facts = Facts { scope, private_to, axes: long_axes(&item.shape), ..item.facts };
        item.range = range.clamped(crate::DType::I64);
        self.item_of[self.current.index()] = header;

        let steps = self[lo].known.zip(self[hi].known).map_or(USUAL_STEPS, |(lo, hi)| (hi - lo).max(1) as f64);
        let (depth, outer_steps) =
            parent.header().map_or((0, 1.0), |parent| (self.loops[&parent].depth, self.loops[&parent].all_steps));
        let mut new = Loop { states: Vec::new(), depth: depth + 1, steps, all_steps: (steps * outer_steps).min(1e15) };
        for state in states {
            let first = self.first_of(state);
            let mut shape = self.unrolling.state_shapes.get(&Id(state)).cloned().unwrap_or_default();
            shape::broadcast(&mut shape, &self[first].shape)?;
            let kind = Kind::Node(Node::State { header, first, next: Node::UNSET });
            let item = self.add(kind, shape, self.types[state as usize], Some(Id(state)))?;
            self.items[item.index()].facts.private_to = scope;
            self.item_of[state as usize] = item;
            new.states.push(item);
        }
        self.loops.insert(header, new);
        Ok(scope)
    }

    /// `value` as a state of an unrolled loop: in its type, and in the shape that lanes would give it.
    fn as_state(&mut self, value: Id, state: u32) -> Resolved {
        let mut shape = self.unrolling.state_shapes.get(&Id(state)).cloned().unwrap_or_default();
        shape::broadcast(&mut shape, &self[value].shape)?;
        let promoted = self.promote(value, Id(state))?;
        self.spread(promoted, &shape)
    }

    /// Begins the next step of the innermost loop, which is unrolled, or ends it. Gives the node to go on with.
    fn begin_step(&mut self) -> Resolved {
        let Some(&OpenLoop { header, ref states, run: Run::Unrolled { ref steps, index, .. }, .. }) = self.open.last()
        else {
            unreachable!("an unrolled loop is open")
        };
        if index >= steps.end {
            self.unrolling.ended = self.open.pop();
            return Ok(self.unrolling.ends[&header]);
        }
        let body = Id(states.end);
        if self.unrolling.in_lockstep.contains(&header) {
            // The shapes of this step may be new ones.
            self.unrolling.state_shapes.clear();
            self.unrolling.for_speed.clear();
        }
        let index = self.size(index as i64, self.types[header.index()])?;
        self.item_of[header.index()] = self.retype(index, header);
        Ok(body)
    }

    pub(super) fn test(&mut self, condition: Id) -> Resolved {
        let open = self.open.last().expect("a test is in a loop");
        let Run::Unrolled { running, .. } = &open.run else {
            let header = self.of(open.header);
            let Kind::Node(Node::Loop { lo, hi, .. }) = self[header].kind else { unreachable!("a header is a loop") };
            let test =
                self.add_own(Kind::Node(Node::While { header, condition }), self.broadcast(&[lo, hi, condition])?)?;
            self.items[test.index()].facts.axes |= self[lo].facts.axes | self[hi].facts.axes;
            return Ok(test);
        };
        if !matches!(self[condition].kind, Kind::Node(Node::Bool(true))) {
            let still = self.both(running.last().copied().unwrap_or(condition), condition)?;
            if let Some(OpenLoop { run: Run::Unrolled { running, .. }, .. }) = self.open.last_mut() {
                running.push(still);
            }
        }
        Ok(condition)
    }

    pub(super) fn draw(&mut self, op: Op, call: u32) -> Resolved {
        let Node::Draw { within, .. } = self.parts.nodes[self.current.index()] else { unreachable!("it is a draw") };
        for open in self.open.iter_mut().rev() {
            match &mut open.run {
                Run::InLanes { has_draws: true, .. } => break,
                Run::InLanes { has_draws, .. } => *has_draws = true,
                Run::Unrolled { .. } => {
                    let error = FormulaError::new("a loop whose steps see other elements of its variables cannot draw");
                    return Err(error.with_hint("draw before the loop, or run one step in each call").into());
                }
            }
        }
        // Each step of a scan has an element of its own, and so its own draws.
        let within = within.header().filter(|&header| !is_scan(&self.parts.nodes, header));
        let within = within.map_or(Scope::TOP, |header| Scope::of(self.of(header)));
        let item = self.add_own(Kind::Node(Node::Draw { op, call, within }), self.run.clone())?;
        let facts = &mut self.items[item.index()].facts;
        (facts.is_random, facts.private_to) = (true, within);
        Ok(item)
    }

    /// Notes that a move is a look-up because `index` is not known. If that is one integer for all lanes, such as a loop's
    /// own index, then unrolling the loops around it would make the move a view.
    pub(super) fn note_unknown_index(&mut self, index: Id) {
        let Facts { scope, private_to, .. } = self[index].facts;
        if private_to == Scope::TOP && self[index].shape.is_empty() {
            for open in self.open.iter_mut().take_while(|open| open.scope <= scope) {
                if let Run::InLanes { has_views, .. } = &mut open.run {
                    *has_views = true;
                }
            }
        }
    }

    /// If the current node follows the body of the innermost loop, ends the step. If another node is to come next,
    /// gives that.
    pub(super) fn end_step(&mut self) -> Resolved<Option<Id>> {
        let Some(open) = self.open.last().filter(|open| self.unrolling.ends[&open.header] == self.current) else {
            return Ok(None);
        };
        let states = open.states.clone();
        let Run::Unrolled { running, .. } = &open.run else { return self.end_in_lanes() };
        let running = running.last().copied();
        let next = |state: u32| {
            let (old, new) = (self.of(Id(state)), self.next_of(state));
            let value = running.map_or(Ok(new), |running| self.choose(running, new, old, Id(state)))?;
            self.as_state(value, state)
        };
        let next = states.clone().map(next).collect::<Resolved<Vec<_>>>()?;
        self.item_of[states.start as usize..states.end as usize].copy_from_slice(&next);
        if let Some(OpenLoop { run: Run::Unrolled { index, .. }, .. }) = self.open.last_mut() {
            *index += 1;
        }
        self.begin_step().map(Some)
    }

    fn end_in_lanes(&mut self) -> Resolved<Option<Id>> {
        let mut open = self.open.pop().expect("a loop is open");
        let Node::Final { test, .. } = self.parts.nodes[self.current.index()] else { unreachable!("the loop ends") };
        let mut all = self[self.of(test)].facts;
        for state in open.states.clone() {
            let (item, next) = (self.of(Id(state)), self.next_of(state));
            let shape = self.broadcast(&[item, next])?;
            self.unrolling.has_grown |= shape != self[item].shape;
            self.unrolling.state_shapes.insert(Id(state), shape);
            if let Kind::Node(Node::State { next: slot, .. }) = &mut self.items[item.index()].kind {
                *slot = next;
            }
            all = all.union(self[item].facts).union(self[next].facts);
        }
        self.propose_unrolling(&open, test);
        if let Run::InLanes { facts, .. } = &mut open.run {
            *facts = Facts { scope: self.scope(), private_to: self.scope(), ..all };
        }
        if self.scope() == Scope::TOP {
            let proposed = std::mem::take(&mut self.unrolling.proposed);
            if std::mem::take(&mut self.unrolling.has_grown) {
                return Ok(Some(self.take_back(&open)));
            }
            if !proposed.is_empty() {
                self.unrolling.for_speed.extend(proposed);
                return Ok(Some(self.take_back(&open)));
            }
        }
        self.unrolling.ended = Some(open);
        Ok(None)
    }

    /// Proposes to unroll a loop that has just ended, if that would pay.
    fn propose_unrolling(&mut self, open: &OpenLoop, test: Id) {
        let Run::InLanes { has_views, has_draws, mut growth, .. } = open.run else { return };
        let Node::While { condition, .. } = self.parts.nodes[test.index()] else { unreachable!("it is a test") };
        let Kind::Node(Node::Loop { lo, hi, .. }) = self[self.of(open.header)].kind else {
            unreachable!("it is a loop")
        };
        let is_plain = self.parts.nodes[condition.index()] == Node::Bool(true) && !has_draws && !self.signature.capped;
        let steps =
            self[lo].known.zip(self[hi].known).filter(|&(lo, hi)| i32::try_from(lo).and(i32::try_from(hi)).is_ok());
        if let Some(steps @ ..=MOST_UNROLLED_STEPS) =
            steps.map(|(lo, hi)| (hi - lo).max(1)).filter(|_| has_views && is_plain)
        {
            let length = self.items.len() - open.earlier_items;
            if (length + growth) * steps as usize <= MOST_UNROLLED {
                growth = (length + growth) * steps as usize - length;
                self.unrolling.proposed.push(open.header);
            }
        }
        if let Some(OpenLoop { run: Run::InLanes { growth: outer, .. }, .. }) = self.open.last_mut() {
            *outer += growth;
        }
    }

    /// Takes back the items of a loop and all that follow, and gives its header, from which to resolve it again.
    fn take_back(&mut self, open: &OpenLoop) -> Id {
        self.steps += self.items.len() - open.earlier_items;
        self.items.truncate(open.earlier_items);
        self.scans.retain(|scan| scan.node < open.header);
        self.relied_on.clear();
        self.neighbours.clear();
        self.shared = Default::default();
        open.header
    }

    /// Puts every open loop in lockstep, and gives the node from which to resolve again.
    pub(super) fn begin_again_in_lockstep(&mut self) -> Id {
        let unrolling = &mut self.unrolling;
        let first = self.open.iter().take_while(|open| unrolling.in_lockstep.contains(&open.header)).count();
        let abandoned = self.open.split_off(first);
        unrolling.in_lockstep.extend(abandoned.iter().map(|open| open.header));
        (unrolling.has_grown, unrolling.proposed) = (false, Vec::new());
        unrolling.state_shapes.clear();
        self.take_back(&abandoned[0])
    }

    /// The value of a variable after the loop that has just ended.
    pub(super) fn last(&mut self, test: Id, variable: Id) -> Resolved {
        let OpenLoop { header, run, .. } = self.unrolling.ended.as_ref().expect("a final follows its loop");
        match *run {
            Run::InLanes { facts, .. } => {
                let (test, variable) = (self.of(test), self.of(variable));
                let item =
                    self.add_own(Kind::Node(Node::Final { test, variable }), self.broadcast(&[test, variable])?)?;
                self.items[item.index()].facts = facts;
                Ok(item)
            }
            Run::Unrolled { .. } if variable != *header => Ok(self.of(variable)),
            Run::Unrolled { ref steps, ref running, .. } => {
                let (steps, running) = (steps.clone(), running.clone());
                let mut index =
                    self.own_size(if running.is_empty() { steps.end.max(steps.start) } else { steps.start } as i64)?;
                for (step, still) in steps.zip(running) {
                    let after = self.own_size(step as i64 + 1)?;
                    index = self.choose(still, after, index, self.current)?;
                }
                Ok(index)
            }
        }
    }
}
