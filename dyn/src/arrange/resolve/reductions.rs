//! Resolves reductions. One of a few terms is written out, so that it needs no pass of its own.

use foldhash::HashMap;

use super::{Resolved, Resolver, Stop, axis_from_last, shape_error};
use crate::DType;
use crate::arrange::items::{AxisBits, Kind, Reach, extent};
use crate::arrange::linear::{self, Linear};
use crate::graph::{Axis, Id, Node, Scope};
use crate::operation::Op;
use crate::shape::{Dims, Shown};
use crate::types::Type;

/// The most terms along one axis that are written out: the channels of a colour, or the components of a vector.
pub(in crate::arrange) const SHORT_AXIS: usize = 4;
/// The most along several such axes together, as in the mean of each block of a picture.
const SMALL_BLOCK: usize = 16;
/// The most layers of a [stack](Resolver::is_stack) that are written out, and the most that they may be times the
/// operations of the function.
const SHALLOW_STACK: usize = 32;
const MOST_STACKED_OPERATIONS: usize = 4096;
/// The sizes of the layers for which that is done. Smaller ones do not repay the compiling, and the results of larger
/// ones might be computed again for each layer, for want of room to keep them.
const STACKED_LAYER: std::ops::RangeInclusive<usize> = 1 << 15..=1 << 24;
/// A last axis this long fills the vectors of code that reads it where it is.
const LONG_AXIS: usize = 256;

/// The items that reductions have made, which others may share. They go by their operand and their axes.
#[derive(Default)]
pub(super) struct Shared {
    /// The results, with the reduced axes kept.
    results: HashMap<(Op, Id, AxisBits), Id>,
    /// The terms in order, where a network has sorted them.
    pub sorted: HashMap<(Id, AxisBits), Vec<Id>>,
    /// The order statistics that have been found by counting. Those go by their rank too.
    pub counted: HashMap<(Id, Id, AxisBits), Id>,
    /// The tables of reductions by groups. Those go by their operand and the item of their keys.
    pub tables: HashMap<(Op, Id, Id), Id>,
}

fn is_among(axes: AxisBits, axis: usize) -> bool {
    axes >> axis & 1 == 1
}

impl Resolver<'_> {
    pub(super) fn reduce(&mut self, op: Op, operand: Id, axis: Axis, keepdims: bool) -> Resolved {
        if let Axis::By(keys) = axis {
            return self.reduce_by_groups(op, operand, keys, keepdims);
        }
        let whole = self[operand].shape.clone();
        let mut axes: AxisBits = 0;
        for axis in axis.listed().unwrap_or_else(|| (0..whole.len() as i32).collect()) {
            let bit = 1 << axis_from_last(&whole, axis.into(), "reduce")?;
            if axes & bit != 0 {
                return shape_error(format!("the axis {axis} of the shape {} is named twice", Shown(&whole)));
            }
            axes |= bit;
        }
        let reduced = match self.shared.results.get(&(op, operand, axes)) {
            Some(&known) => known,
            None => self.own_reduction(op, operand, axes)?,
        };
        self.shared.results.insert((op, operand, axes), reduced);
        if keepdims || axes == 0 {
            return Ok(reduced);
        }
        let kept: Vec<usize> = (0..whole.len()).filter(|&axis| !is_among(axes, axis)).collect();
        let mut map = vec![Linear::default(); whole.len()];
        kept.iter().enumerate().for_each(|(new, &old)| map[old] = Linear::axis(new));
        self.view(reduced, kept.iter().rev().map(|&axis| extent(&whole, axis)).collect(), map, Reach::Whole)
    }

    /// The result of the current node, with the reduced axes kept.
    fn own_reduction(&mut self, op: Op, operand: Id, axes: AxisBits) -> Resolved {
        let (terms, shape) = (self.count_terms(operand, axes), self.reduced_shape(operand, axes));
        let op = match op {
            Op::AminOfAny | Op::AmaxOfAny | Op::FirstTrue | Op::OrderStatistic if terms == 0 => {
                let zero = self.literal(Node::Bool(false))?;
                let zero = self.promote(zero, self.current)?;
                return self.spread(zero, &shape);
            }
            Op::Argmin | Op::Argmax if terms == 0 => {
                return shape_error(format!("`{}` of no elements has no value", op.row().name()));
            }
            Op::Argmin | Op::Argmax | Op::FirstTrue => return self.place_of_extreme(op, operand, axes),
            Op::OrderStatistic => return self.order_statistic(operand, axes),
            // This is `count` where nothing is missing.
            Op::Sum if self.constant_truth(operand) == Some(true) => {
                let count = self.own_size(terms as i64)?;
                return self.spread(count, &shape);
            }
            Op::AminOfAny => Op::Amin,
            Op::AmaxOfAny => Op::Amax,
            _ => op,
        };
        let ty = self.types[self.current.index()];
        let result = self.reduced(op, operand, axes, ty)?;
        self.items[result.index()].origin = Some(self.current);
        Ok(result)
    }

    /// A reduction whose result has the type `ty`. It is written out if that is quicker.
    fn reduced(&mut self, op: Op, operand: Id, axes: AxisBits, ty: Type) -> Resolved {
        let Some(combine) = self.combiner(op, operand, axes) else { return self.pass(op, operand, axes, ty) };
        let mut level = self.terms(operand, axes)?;
        let count = level.len();
        // This is the order of a reduction's tree.
        while level.len() > 1 {
            let combined = |pair: &[Id]| if pair.len() == 2 { self.apply(combine, pair, ty) } else { Ok(pair[0]) };
            level = level.chunks(2).map(combined).collect::<Resolved<_>>()?;
        }
        if op != Op::Mean {
            return Ok(level[0]);
        }
        // A quotient of `f32`s has the same bits as one that is rounded to `f64` first.
        let count = self.literal(Node::float(count as f64))?;
        self.apply(Op::Div, &[level[0], count], ty)
    }

    /// The same, computed by a pass.
    pub(super) fn pass(&mut self, op: Op, operand: Id, axes: AxisBits, ty: Type) -> Resolved {
        if self[operand].facts.scope != Scope::TOP {
            return Err(Stop::NeedsLockstep);
        }
        let item = self.add(Kind::Reduce { op, operand, axes }, self.reduced_shape(operand, axes), ty, None)?;
        let facts = &mut self.items[item.index()].facts;
        (facts.depth, facts.has_neighbours) = (facts.depth + 1, false);
        Ok(item)
    }

    /// The operation that combines two terms, if the reduction is to be written out.
    fn combiner(&self, op: Op, operand: Id, axes: AxisBits) -> Option<Op> {
        let (ty, terms) = (&self[operand].ty, self.count_terms(operand, axes));
        let is_shallow_stack = self.is_shallow_stack(operand, axes);
        let combiner = op.fold().combiner()?.op;
        // The counts and the tests for NaN that go with a network join it in one pass.
        let joins_network = self.has_order_statistics && terms > 1 && self.suits_network(operand, axes);
        if ty.dtype == DType::Bool && (joins_network || is_shallow_stack) {
            return matches!(op, Op::Sum | Op::Any).then_some(combiner);
        }
        let mut extents = self[operand].shape.iter().rev().enumerate();
        let is_small_block = (2..=SMALL_BLOCK).contains(&terms)
            && extents.all(|(axis, &extent)| !is_among(axes, axis) || extent <= SHORT_AXIS);
        // A result that is one number is no quicker so.
        if !(is_small_block && self[operand].size() > terms || is_shallow_stack) {
            return None;
        }
        let gives_same_bits = match op {
            // With `contract`, a product would be fused with the written sum, and round otherwise.
            Op::Sum | Op::Mean => ty.dtype.is_float() && !self.signature.contract,
            Op::Amin | Op::Amax => !ty.overflow.is_possible(),
            _ => false,
        };
        gives_same_bits.then_some(combiner)
    }

    /// Whether the terms of a reduction on the CPU are *layers* that can be read where they are, as pictures can.
    pub(super) fn is_stack(&self, operand: Id, axes: AxisBits) -> bool {
        let after_reduced = self[operand].shape.iter().rev().take(axes.trailing_zeros() as usize);
        after_reduced.product::<usize>() >= LONG_AXIS && !self.may_be_turned && !self.request.is_on_gpu
    }

    /// Whether it is a stack that had better be written out. Several reductions of it then read it once.
    pub(super) fn is_shallow_stack(&self, operand: Id, axes: AxisBits) -> bool {
        let layers = self.count_terms(operand, axes);
        (2..=SHALLOW_STACK).contains(&layers)
            && layers * self.parts.nodes.len() <= MOST_STACKED_OPERATIONS
            && STACKED_LAYER.contains(&(self[operand].size() / layers))
            && self.is_stack(operand, axes)
    }

    /// How many terms go into each result.
    pub(super) fn count_terms(&self, operand: Id, axes: AxisBits) -> usize {
        let extents = self[operand].shape.iter().rev().enumerate();
        extents.filter(|&(axis, _)| is_among(axes, axis)).map(|(_, &extent)| extent).product()
    }

    fn reduced_shape(&self, operand: Id, axes: AxisBits) -> Dims<usize> {
        let extents = self[operand].shape.iter().rev().enumerate();
        extents.map(|(axis, &extent)| if is_among(axes, axis) { 1 } else { extent }).rev().collect()
    }

    /// A view for each of the terms, in row-major order.
    pub(super) fn terms(&mut self, operand: Id, axes: AxisBits) -> Resolved<Vec<Id>> {
        let (whole, shape) = (self[operand].shape.clone(), self.reduced_shape(operand, axes));
        let count = self.count_terms(operand, axes);
        let term = |mut number: usize| {
            let mut map = linear::identity(shape.len());
            for axis in (0..whole.len()).filter(|&axis| is_among(axes, axis)) {
                map[axis] = Linear::constant((number % extent(&whole, axis)) as i64);
                number /= extent(&whole, axis);
            }
            self.view(operand, shape.clone(), map, Reach::Whole)
        };
        (0..count).map(term).collect()
    }

    /// The value of a boolean that has the same one everywhere, because it is made of a literal.
    fn constant_truth(&self, mut item: Id) -> Option<bool> {
        // `count` has three operations around its literal. Following a long chain for each sum would take quadratic time.
        const DEEPEST: usize = 8;
        let mut is_negated = false;
        for _ in 0..DEEPEST {
            match self[item].kind {
                Kind::Node(Node::Bool(value)) => return Some(value != is_negated),
                Kind::Node(Node::Apply(Op::Not, [operand, ..])) => (item, is_negated) = (operand, !is_negated),
                Kind::Node(Node::Apply(Op::TruthLike, [_, operand, _])) => item = operand,
                _ => break,
            }
        }
        None
    }
}
