//! Adds items. Each node of the function becomes any number of them, from none to a whole sorting network.
//!
//! A method that has `own` in its name gives its item the type of the node that is being resolved.

use super::known::known_result;
use super::{Resolved, Resolver, Stop, check_rank, scans};
use crate::arrange::items::{Facts, Item, Kind, Reach, TRUTH, View, long_axes};
use crate::arrange::linear::{self, Map};
use crate::graph::{Id, Node, Scope};
use crate::operation::Op;
use crate::shape::{self, Dims};
use crate::types::{Range, Type};

impl Resolver<'_> {
    /// Adds an item, with the facts that follow from its operands.
    pub(super) fn add(&mut self, kind: Kind, shape: Dims<usize>, ty: Type, origin: Option<Id>) -> Resolved {
        check_rank(&shape)?;
        let operands = kind.operands().into_iter().filter(|&operand| operand != Node::UNSET);
        let mut facts = operands.fold(Facts::default(), |facts, operand| facts.union(self[operand].facts));
        let moved = if let Kind::View(View { of, .. }) = kind { self[of].facts } else { facts };
        if !matches!(kind, Kind::Node(_)) {
            if moved.in_scans != 0 {
                return Err(scans::sees_other_elements());
            }
            (facts.axes, facts.is_random) = (0, false);
        }
        facts.axes |= long_axes(&shape);
        self.items.push(Item { kind, shape, ty, origin, span: self.span(), known: None, range: ty.range, facts });
        Ok(Id(self.items.len() as u32 - 1))
    }

    /// Adds an item that has the type of the current node.
    pub(super) fn add_own(&mut self, kind: Kind, shape: Dims<usize>) -> Resolved {
        self.add(kind, shape, self.types[self.current.index()], Some(self.current))
    }

    /// Gives an item the type of a node, which must hold its values.
    pub(super) fn retype(&mut self, item: Id, node: Id) -> Id {
        (self.items[item.index()].ty, self.items[item.index()].origin) =
            (self.types[node.index()].copied(), Some(node));
        item
    }

    /// Adds an integer that follows from the shapes. A kernel reads it as a parameter, so its value is not compiled in.
    pub(super) fn size(&mut self, value: i64, ty: Type) -> Resolved {
        let item = self.add(Kind::Size(value), Dims::new(), ty, None)?;
        (self.items[item.index()].known, self.items[item.index()].range) =
            (Some(value.into()), Range::only(value.into()));
        Ok(item)
    }

    /// The same, in the type of the current node.
    pub(super) fn own_size(&mut self, value: i64) -> Resolved {
        let item = self.size(value, self.width.count())?;
        Ok(self.retype(item, self.current))
    }

    pub(super) fn literal(&mut self, literal: Node) -> Resolved {
        let item = self.add(Kind::Node(literal), Dims::new(), Type::of_literal(literal), None)?;
        self.items[item.index()].known = literal.as_int().or((literal == Node::Bool(true)).then_some(1));
        Ok(item)
    }

    /// An element-wise operation on items, whose result has the type `ty`.
    pub(super) fn apply(&mut self, op: Op, operands: &[Id], ty: Type) -> Resolved {
        let args: [Id; 3] = std::array::from_fn(|position| operands[position.min(operands.len() - 1)]);
        let shape = self.broadcast(operands)?;
        let item = self.add(Kind::Node(Node::Apply(op, args)), shape, ty, None)?;
        if ty.is_whole() && operands.iter().all(|&operand| self[operand].ty.is_whole()) {
            let is_within = |range: &Range| ty.range.lo <= range.lo && range.hi <= ty.range.hi;
            let is_exact = operands.iter().all(|&operand| !self[operand].ty.overflow.is_possible()) && op != Op::Invert;
            let range = Range::apply(op, args.map(|arg| self[arg].range)).filter(|range| is_exact && is_within(range));
            let known =
                known_result(op, args.map(|arg| self[arg].known)).filter(|&value| is_within(&Range::only(value)));
            let item = &mut self.items[item.index()];
            (item.range, item.known) = (range.unwrap_or(ty.range), known.filter(|_| item.shape.is_empty()));
        }
        Ok(item)
    }

    /// The shape that these items broadcast to.
    pub(super) fn broadcast(&self, items: &[Id]) -> Resolved<Dims<usize>> {
        let mut shape = self[items[0]].shape.clone();
        items[1..].iter().try_for_each(|&item| shape::broadcast(&mut shape, &self[item].shape))?;
        Ok(shape)
    }

    /// `yes` where `condition` is true and `no` elsewhere, in the type of the node `like`.
    pub(super) fn choose(&mut self, condition: Id, yes: Id, no: Id, like: Id) -> Resolved {
        let item = self.apply(Op::Where, &[condition, yes, no], self.types[like.index()].copied())?;
        Ok(self.retype(item, like))
    }

    /// `value` in the type of the node `like`.
    pub(super) fn promote(&mut self, value: Id, like: Id) -> Resolved {
        if !self[value].ty.is_whole() && self[value].ty == self.types[like.index()] {
            return Ok(value);
        }
        let always = self.literal(Node::Bool(true))?;
        self.choose(always, value, value, like)
    }

    /// `value` in the type of the current node, always as a new item.
    pub(super) fn choose_own(&mut self, value: Id) -> Resolved {
        let always = self.literal(Node::Bool(true))?;
        self.choose(always, value, value, self.current)
    }

    pub(super) fn both(&mut self, a: Id, b: Id) -> Resolved {
        self.apply(Op::And, &[a, b], TRUTH)
    }

    /// The elements of `of` at the coordinates that `map` gives for each point of `shape`.
    pub(super) fn view(&mut self, of: Id, shape: Dims<usize>, map: Map, reach: Reach) -> Resolved {
        let Item { ty, origin, range, facts, .. } = self[of];
        if facts.private_to != Scope::TOP || reach == Reach::Flat && facts.scope != Scope::TOP {
            return Err(Stop::NeedsLockstep);
        }
        let item = self.add(Kind::View(View { of, map, reach }), shape, ty.copied(), origin)?;
        self.items[item.index()].range = range;
        Ok(item)
    }

    /// `item` repeated to fill a shape that it broadcasts to.
    pub(super) fn spread(&mut self, item: Id, shape: &[usize]) -> Resolved {
        if self[item].shape[..] == *shape {
            return Ok(item);
        }
        let always = self.literal(Node::Bool(true))?;
        let spread = self.apply(Op::Where, &[always, item, item], self[item].ty.copied())?;
        let (origin, copy) = (self[item].origin, &mut self.items[spread.index()]);
        (copy.shape, copy.origin, copy.known) = (shape.into(), origin, None);
        copy.facts.axes |= long_axes(shape);
        Ok(spread)
    }

    /// `item` with new axes of extent 1 in the place of `axis`, so many of them.
    pub(super) fn with_new_axes(&mut self, item: Id, axis: usize, count: usize) -> Resolved {
        let mut shape = self[item].shape.clone();
        if count == 0 || shape.is_empty() {
            return Ok(item);
        }
        let mut map = linear::identity(shape.len() + count);
        map.drain(axis..axis + count);
        shape.insert_many(shape.len() - axis, std::iter::repeat_n(1, count));
        self.view(item, shape, map, Reach::Whole)
    }
}
