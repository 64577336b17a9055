//! Resolves reductions. One of a few terms is written out, so that it needs no pass of its own.

use super::{Resolved, Resolver, Stop, axis_from_last, shape_error};
use crate::arrange::items::{AxisBits, Kind, Reach, extent, long_axes};
use crate::arrange::linear::{self, Linear};
use crate::graph::{Axis, Id, Node, Scope};
use crate::operation::Op;
use crate::shape::{Dims, Shown};

/// The most terms that are written out: the channels of a colour, or the components of a vector.
pub(in crate::arrange) const SHORT_AXIS: usize = 4;

impl Resolver<'_> {
    pub(super) fn reduce(&mut self, op: Op, operand: Id, axis: Axis, keepdims: bool) -> Resolved {
        let whole = self[operand].shape.clone();
        let mut axes: AxisBits = 0;
        for axis in axis.listed().unwrap_or_else(|| (0..whole.len() as i32).collect()) {
            let bit = 1 << axis_from_last(&whole, axis.into(), "reduce")?;
            if axes & bit != 0 {
                return shape_error(format!("the axis {axis} of the shape {} is named twice", Shown(&whole)));
            }
            axes |= bit;
        }
        let is_reduced = |axis: usize| axes >> axis & 1 == 1;
        let shape: Dims<usize> =
            (0..whole.len()).rev().map(|axis| if is_reduced(axis) { 1 } else { extent(&whole, axis) }).collect();
        let has_no_terms = (0..whole.len()).any(|axis| is_reduced(axis) && extent(&whole, axis) == 0);
        let (op, needs_terms) = match op {
            Op::AminOfAny => (Op::Amin, false),
            Op::AmaxOfAny => (Op::Amax, false),
            _ => (op, true),
        };
        let reduced = match self.combiner(op, operand, axes) {
            _ if has_no_terms && !needs_terms => {
                let zero = self.literal(Node::Bool(false))?;
                let zero = self.promote(zero, self.current)?;
                self.spread(zero, &shape)?
            }
            Some(combine) => {
                self.written_out(op, combine, operand, (axes & long_axes(&whole)).trailing_zeros() as usize, &shape)?
            }
            None if self[operand].facts.scope != Scope::TOP => return Err(Stop::NeedsLockstep),
            None => {
                let item = self.add_own(Kind::Reduce { op, operand, axes }, shape.clone())?;
                let facts = &mut self.items[item.index()].facts;
                (facts.depth, facts.has_neighbours) = (facts.depth + 1, false);
                item
            }
        };

        if keepdims || axes == 0 {
            return Ok(reduced);
        }
        let kept: Vec<usize> = (0..shape.len()).filter(|&axis| !is_reduced(axis)).collect();
        let mut map = vec![Linear::default(); shape.len()];
        kept.iter().enumerate().for_each(|(new, &old)| map[old] = Linear::axis(new));
        self.view(reduced, kept.iter().rev().map(|&axis| extent(&shape, axis)).collect(), map, Reach::Whole)
    }

    /// The operation that combines two terms, if the reduction is to be written out.
    fn combiner(&self, op: Op, operand: Id, axes: AxisBits) -> Option<Op> {
        let (shape, ty) = (&self[operand].shape, &self[operand].ty);
        let reduced = axes & long_axes(shape);
        let terms = extent(shape, reduced.trailing_zeros() as usize);
        // A result that is only stored, or is one number, is no quicker so.
        let pays = self.is_read[self.current.index()] && self[operand].size() > terms;
        if !pays || reduced.count_ones() != 1 || !(2..=SHORT_AXIS).contains(&terms) {
            return None;
        }
        match op {
            // With `contract`, a product would be fused with the written sum, and round otherwise.
            Op::Sum | Op::Mean if ty.dtype.is_float() && !self.signature.contract => Some(Op::Add),
            Op::Prod if ty.dtype.is_float() => Some(Op::Mul),
            Op::Amin if !ty.overflow.is_possible() => Some(Op::Min),
            Op::Amax if !ty.overflow.is_possible() => Some(Op::Max),
            _ => None,
        }
    }

    /// The reduction along `axis`, in the order of its tree.
    fn written_out(&mut self, op: Op, combine: Op, operand: Id, axis: usize, shape: &[usize]) -> Resolved {
        let count = extent(&self[operand].shape, axis);
        let term = |position: usize| {
            let mut map = linear::identity(shape.len());
            map[axis] = Linear::constant(position as i64);
            self.view(operand, shape.into(), map, Reach::Whole)
        };
        let mut level = (0..count).map(term).collect::<Resolved<Vec<_>>>()?;
        while level.len() > 1 {
            let combined = |pair: &[Id]| if pair.len() == 2 { self.apply_own(combine, pair) } else { Ok(pair[0]) };
            level = level.chunks(2).map(combined).collect::<Resolved<_>>()?;
        }
        if op != Op::Mean {
            return Ok(level[0]);
        }
        // A quotient of `f32`s has the same bits as one that is rounded to `f64` first.
        let count = self.literal(Node::float(count as f64))?;
        self.apply_own(Op::Div, &[level[0], count])
    }

    fn apply_own(&mut self, op: Op, operands: &[Id]) -> Resolved {
        let item = self.apply(op, operands, self.types[self.current.index()])?;
        Ok(self.retype(item, self.current))
    }
}
