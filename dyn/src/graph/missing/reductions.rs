//! Reductions that skip what is missing.
//!
//! A missing term gives way to one that changes nothing, so the others are combined in the order that they have when
//! nothing is missing.

use super::split::Splitter;
use super::unselected;
use super::validity::Validity;
use crate::DType;
use crate::error::Result;
use crate::graph::template::template;
use crate::graph::{Axis, Id, Node, Over};
use crate::operation::Op;

impl Splitter<'_> {
    /// The ordinary value of the reduction `id`, and its validity.
    pub(super) fn reduction(&mut self, id: Id, op: Op, operand: Id, axes: Over) -> Result<(Id, Validity)> {
        if op == Op::OrderStatistic {
            return self.order_statistic(id, operand, axes);
        }
        let (terms, of_terms) = self.get(operand);
        let may_lack_terms = matches!((op, axes.axis), (Op::Mean | Op::Amin | Op::Amax, Axis::By(_)));
        if of_terms.is_always() && !may_lack_terms {
            return Ok((self.graph.reduce(op, terms, axes)?, Validity::ALWAYS));
        }
        let (value, has_terms) = match op {
            Op::Mean => self.mean(id, operand, axes)?,
            Op::Amin | Op::Amax => self.extreme(op, operand, axes)?,
            Op::Argmin | Op::Argmax => self.place_of_extreme(op, operand, axes)?,
            _ => {
                let filler = op.fold().of_nothing(self.types[operand.index()].dtype);
                let filler = self.graph.literal(filler.expect("a reduction that needs terms has its own arm"));
                let terms = self.graph.filled(terms, &of_terms, filler)?;
                return Ok((self.graph.reduce(op, terms, axes)?, Validity::ALWAYS));
            }
        };
        // With no terms left, a result is missing. But if the data cannot be missing and the result is a float, it is NaN.
        let is_plain = self.validities[unselected(self.nodes, operand).index()].is_always();
        if is_plain && !self.types[id.index()].is_whole() {
            let nan = self.graph.literal(Node::float(f64::NAN));
            return Ok((self.graph.filled(value, &Validity::only_if(has_terms), nan)?, Validity::ALWAYS));
        }
        Ok((value, Validity::only_if(has_terms)))
    }

    /// The mean of the terms that are present, and whether there are any.
    fn mean(&mut self, id: Id, operand: Id, axes: Over) -> Result<(Id, Id)> {
        let ((terms, of_terms), graph) = (self.get(operand), &mut self.graph);
        let is_present = graph.is_valid_over(terms, &of_terms)?;
        let count = graph.reduce(Op::Sum, is_present, axes)?;
        let quotient = match self.types[operand.index()].dtype {
            // A sum of these wraps, and a mean divides the exact one.
            DType::U64 => template!("input x, n; ((sum(i64(x >> 32)) << 32) + sum(i64(x & 0xffff_ffff))) / n"),
            _ => template!("input x, n; sum(x) / n"),
        };
        let zero = graph.literal(Node::Bool(false));
        let terms = graph.filled(terms, &of_terms, zero)?;
        let quotient = graph.fill_over(quotient, &[terms, count], axes)?;
        let cast = Op::cast_to(self.types[id.index()].dtype);
        Ok((graph.apply(cast, &[quotient])?, graph.apply(Op::Bool, &[count])?))
    }

    /// The `amin` or `amax` of the terms that are present, and whether there are any.
    pub(super) fn extreme(&mut self, op: Op, operand: Id, axes: Over) -> Result<(Id, Id)> {
        let ((terms, of_terms), graph, ty) = (self.get(operand), &mut self.graph, &self.types[operand.index()]);
        let mut filler = graph.literal(op.fold().identity(ty.dtype));
        if ty.overflow.is_possible() {
            // No literal is an identity beside a term that has overflowed. But the largest term never changes the smallest,
            // so that takes the place of the missing ones in `amin`, and the other way round.
            let opposite = if op == Op::Amin { Op::Amax } else { Op::Amin };
            let identity = graph.literal(opposite.fold().identity(ty.dtype));
            let terms = graph.filled(terms, &of_terms, identity)?;
            filler = graph.reduce(of_any(opposite), terms, Over { keepdims: true, ..axes })?;
        }
        let (filled, is_present) = (graph.filled(terms, &of_terms, filler)?, graph.is_valid_over(terms, &of_terms)?);
        Ok((graph.reduce(of_any(op), filled, axes)?, graph.reduce(Op::Any, is_present, axes)?))
    }
}

/// The form of `amin` or `amax` that takes an empty array, of which it gives any value. The caller marks that as missing.
fn of_any(op: Op) -> Op {
    if op == Op::Amin { Op::AminOfAny } else { Op::AmaxOfAny }
}
