//! Resolves scans and the cumulative functions.
//!
//! A scan's steps are ordinary items, in which an array keeps its whole shape and a state is one number. Those that
//! depend on a state are *stepwise*: they exist only while the scan runs, so nothing may move or reduce them.

use super::{Resolved, Resolver, Stop, axis_from_last, shape_error};
use crate::arrange::geometry::Walk;
use crate::arrange::items::{Facts, Kind, ScanPart, extent, long_axes};
use crate::arrange::structure::Planned;
use crate::error::FormulaError;
use crate::graph::{Course, Cumulative, Id, Node, Scope, padded};
use crate::plan::{CUMULATIVE_BLOCK, CUMULATIVE_LEVELS};
use crate::shape::{self, Dims, Shown};
use crate::types::{self, Type};

/// A scan that has begun and not ended.
pub(super) struct OpenScan {
    /// The node that it was begun at.
    pub node: Id,
    /// The first of its items.
    start: Id,
    states: Vec<Id>,
}

/// What is asked of a scan.
#[derive(Clone, Copy)]
enum Wanted {
    /// The array of a stepwise item.
    Each(Id),
    /// What a state is at the end of each block.
    Last(Id),
}

/// What the scans of one cumulative function share.
#[derive(Clone, Copy)]
struct Running {
    function: Cumulative,
    axis: usize,
    ty: Type,
}

pub(super) fn sees_other_elements() -> Stop {
    FormulaError::new("a step of a scan cannot see other elements of its variables")
        .with_hint("give each its own variable, or move the view, reduction or scan out of the block")
        .into()
}

impl Resolver<'_> {
    fn open_scan(&mut self) -> Resolved<()> {
        if self.scans.len() == u8::BITS as usize {
            return Err(FormulaError::new(format!("scans can lie only {} deep", u8::BITS)).into());
        }
        self.scans.push(OpenScan { node: self.current, start: Id(self.items.len() as u32), states: Vec::new() });
        Ok(())
    }

    /// A new state of the innermost scan. [`link`](Self::link) gives it its values.
    fn state(&mut self, ty: Type, origin: Option<Id>) -> Resolved {
        let part = ScanPart::State { first: Node::UNSET, next: Node::UNSET };
        let state = self.add(Kind::Scan(part), Dims::new(), ty, origin)?;
        self.items[state.index()].facts.in_scans = 1 << (self.scans.len() - 1);
        self.scans.last_mut().expect("a scan is open").states.push(state);
        Ok(state)
    }

    /// Gives a state its `first` value and its `next`, each in the state's own type. Gives the latter.
    fn link(&mut self, state: Id, [first, next]: [Id; 2], shape: &[usize], walk: Walk) -> Resolved {
        let mut settled = |value: Id, shape: Dims<usize>| {
            let kind = Kind::Node(Node::Planned(Planned::Settled, padded(&[value])));
            self.add(kind, shape, self[state].ty, self[state].origin)
        };
        let (first, next) = (settled(first, walk.shape_of_states(shape))?, settled(next, shape.into())?);
        self.items[state.index()].kind = Kind::Scan(ScanPart::State { first, next });
        Ok(next)
    }

    /// Ends the innermost scan, whose states are linked, and gives an item for each thing that is `wanted`.
    fn close_scan(&mut self, shape: &[usize], walk: Walk, wanted: &[Wanted]) -> Resolved<Vec<Id>> {
        let OpenScan { start, states, .. } = self.scans.pop().expect("a scan is open");
        let mut all = Facts::default();
        for state in states {
            let Kind::Scan(ScanPart::State { first, next }) = self[state].kind else { unreachable!("it is a state") };
            all = all.union(self[first].facts).union(self[next].facts);
        }
        if all.in_scans & !(1 << self.scans.len()) != 0 {
            return Err(sees_other_elements());
        }
        let mut results = Vec::with_capacity(wanted.len());
        for &wanted in wanted {
            let (part, like, shape) = match wanted {
                Wanted::Each(value) => (ScanPart::Each { value }, value, shape.into()),
                Wanted::Last(state) => (ScanPart::Last { state }, state, walk.shape_of_states(shape)),
            };
            let facts = Facts { depth: all.depth, axes: long_axes(&shape), ..Facts::default() };
            let result = self.add(Kind::Scan(part), shape, self[like].ty.copied(), self[like].origin)?;
            self.items[result.index()].facts = facts;
            results.push(result);
        }
        let end = ScanPart::End { walk, start, results: wanted.len() as u32 };
        self.add(Kind::Scan(end), shape.into(), super::TRUTH, None)?;
        Ok(results)
    }

    /// Opens the scan at the current node, and gives the node to go on with.
    pub(super) fn begin_scan(&mut self) -> Resolved {
        if self.scope() != Scope::TOP {
            return Err(Stop::NeedsLockstep);
        }
        self.open_scan()?;
        let mut node = Id(self.current.0 + 1);
        while let Node::State { .. } = self.parts.nodes[node.index()] {
            self.item_of[node.index()] = self.state(self.types[node.index()], Some(node))?;
            node.0 += 1;
        }
        Ok(node)
    }

    /// The array of a variable of the scan at `header`. The first that is asked for ends the scan.
    pub(super) fn scanned(&mut self, header: Id, course: Course, test: Id, variable: Id) -> Resolved {
        if self.scans.last().is_some_and(|open| open.node == header) {
            self.end_scan(header, course, self.of(test))?;
        }
        Ok(self.of(variable))
    }

    /// From here on, each of the scan's `State` nodes stands for its array.
    fn end_scan(&mut self, header: Id, Course { axis, reverse }: Course, condition: Id) -> Resolved<()> {
        let count = self.scans.last().expect("a scan is open").states.len() as u32;
        let states = header.0 + 1..header.0 + 1 + count;
        let nexts = states.clone().map(|state| self.next_of(state));
        let read = self.broadcast(&Vec::from_iter(nexts.chain([condition])))?;
        if read.is_empty() {
            return shape_error("a scan must read an array, since it takes a step for each element".into());
        }
        let walk = Walk { axis: axis_from_last(&read, axis.into(), "scan along")?, reverse, block: None };

        let (mut shape, mut firsts) = (read.clone(), Vec::new());
        for given in states.clone().map(|state| self.first_of(state)).collect::<Vec<_>>() {
            // It may have the axis of the steps already, with the extent 1.
            let lacks_axis = (walk.axis + 1..read.len()).contains(&self[given].shape.len());
            let first = if lacks_axis { self.with_new_axes(given, walk.axis, 1)? } else { given };
            firsts.push(first);
            let own = &self[first].shape;
            if own.len() > read.len() || extent(own, walk.axis) != 1 || shape::broadcast(&mut shape, own).is_err() {
                let (given, read) = (Shown(&self[given].shape), Shown(&read));
                return shape_error(format!(
                    "a variable has the shape {given} before a scan, which is not one slice of {read} across axis {axis}"
                ));
            }
        }
        let mut wanted = Vec::new();
        for (state, first) in states.clone().zip(firsts) {
            let next = self.next_of(state);
            wanted.push(Wanted::Each(self.link(self.of(Id(state)), [first, next], &shape, walk)?));
        }
        let results = self.close_scan(&shape, walk, &wanted)?;
        self.item_of[states.start as usize..states.end as usize].copy_from_slice(&results);
        Ok(())
    }

    /// A cumulative function of `x`: along `axis`, or else along all its elements.
    pub(super) fn cumulate(&mut self, function: Cumulative, mut x: Id, axis: Option<i8>) -> Resolved {
        if self[x].facts.scope != Scope::TOP {
            return Err(Stop::NeedsLockstep);
        }
        if axis.is_none() {
            x = self.reshaped(x, smallvec::smallvec![self[x].size()])?;
        }
        let axis = axis_from_last(&self[x].shape, axis.unwrap_or(0).into(), "accumulate along")?;
        Ok(self.run_through(Running { function, axis, ty: self.types[self.current.index()] }, x, 0)?[0])
    }

    /// Scans `x` in blocks, which can run side by side once the totals of those before each are known.
    ///
    /// At `level` 0, `x` is the function's operand, and the one result is the function's.
    ///
    /// At each higher level, `x` has the totals of the blocks of the level below. The result is then the *carry* of
    /// each of those blocks: the total of all the blocks before it. For a sum of floats a carry comes in several
    /// parts, one for each level from this one up, since the order in which they are added decides the rounding.
    fn run_through(&mut self, running: Running, x: Id, level: usize) -> Resolved<Vec<Id>> {
        let (Running { function, axis, ty }, shape) = (running, self[x].shape.clone());
        let is_long = extent(&shape, axis) > CUMULATIVE_BLOCK && level + 1 < CUMULATIVE_LEVELS;
        let has_blocks = is_long && function.has_blocks(ty.dtype);
        let walk = Walk { axis, reverse: false, block: has_blocks.then_some(CUMULATIVE_BLOCK) };
        let (op, mut first) = (function.combiner(), self.literal(function.identity(ty.dtype))?);

        let mut carries = Vec::new();
        if has_blocks {
            // Integers wrap here. If one overflows, it does so at level 0 too, in a block whose carry is right.
            self.open_scan()?;
            let total = self.state(ty, None)?;
            let next = self.apply(op, &[total, x], ty)?;
            self.link(total, [first, next], &shape, walk)?;
            let totals = self.close_scan(&shape, walk, &[Wanted::Last(total)])?[0];
            carries = self.run_through(running, totals, level + 1)?;
            if !function.rounds_in_blocks(ty.dtype) {
                first = carries.remove(0);
            }
        }

        self.open_scan()?;
        let total = self.state(ty, None)?;
        let is_checked = level == 0 && types::may_overflow(function, &self[x].ty, self.width.largest());
        let next = self.apply(op, &[total, x], if is_checked { Type::overflowing(ty.dtype) } else { ty })?;
        let mut value = self.link(total, [first, next], &shape, walk)?;
        let mut parts = vec![Wanted::Each(total)];
        for carry in carries {
            let constant = self.state(ty, None)?;
            self.link(constant, [carry, constant], &shape, walk)?;
            parts.push(Wanted::Each(constant));
            // In this order, the last value of a block is what the next one starts from, so a sum never steps back.
            value = self.apply(op, &[constant, value], ty)?;
        }
        self.close_scan(&shape, walk, &if level == 0 { vec![Wanted::Each(value)] } else { parts })
    }
}
