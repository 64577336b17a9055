//! The reductions that order their terms: order statistics, `argmin` and `argmax`.
//!
//! The planner finds order statistics of integers alone. So each term becomes a *key*: an integer that sorts as the
//! term does. A missing term gets the largest key, where no rank reaches it.

use super::split::Splitter;
use super::validity::Validity;
use super::{marks_of, unselected};
use crate::DType;
use crate::error::{FormulaError, Result};
use crate::graph::template::template;
use crate::graph::{Id, Node, Over};
use crate::operation::Op;
use crate::types::Range;

impl Splitter<'_> {
    /// The ordinary value of the order statistic `id`, and its validity. Of no terms it is any value.
    pub(super) fn order_statistic(&mut self, id: Id, operand: Id, axes: Over) -> Result<(Id, Validity)> {
        let rank = marks_of(self.nodes, operand).find_map(|(op, first)| (op == Op::WithRank).then_some(first));
        let rank = rank.filter(|rank| self.types[rank.index()].is_whole());
        let rank = rank.ok_or_else(|| FormulaError::new("`order_statistic` needs `with_rank` and an integer rank"))?;
        let ((terms, of_terms), dtype) = (self.get(operand), self.types[id.index()].dtype);
        let (graph, cast) = (&mut self.graph, Op::cast_to(dtype));

        let terms = graph.apply(cast, &[terms])?;
        let (keys, largest) = match dtype {
            DType::F32 => (graph.apply(Op::FloatKey, &[terms])?, Range::of(DType::I32).hi),
            DType::F64 => (graph.apply(Op::FloatKey, &[terms])?, Range::of(DType::I64).hi),
            DType::U64 => {
                let less_half = template!("low = i64(x & (2^63 - 1)); where(x >> 63, low, low + -2^63)");
                (graph.fill(less_half, &[terms])?, Range::of(DType::I64).hi)
            }
            DType::Bool => (graph.apply(Op::U8, &[terms])?, 1),
            _ => (terms, self.types[id.index()].range.hi),
        };
        let largest = graph.literal(Node::int(largest));
        let keys = if of_terms.is_always() { keys } else { graph.filled(keys, &of_terms, largest)? };
        let ranked = graph.apply(Op::WithRank, &[self.values[rank], keys])?;
        let key = graph.reduce(Op::OrderStatistic, ranked, axes)?;
        let mut value = match dtype {
            DType::F32 | DType::F64 => graph.apply(Op::KeyFloat, &[key])?,
            DType::U64 => graph.fill(template!("xor(x & (2^64 - 1), 2^63)"), &[key])?,
            _ => graph.apply(cast, &[key])?,
        };

        let skips_nan = marks_of(self.nodes, operand).any(|(op, _)| op == Op::SkipNan);
        if !skips_nan && !self.types[operand.index()].is_whole() {
            let is_nan = Validity::only_if(graph.apply(Op::IsNan, &[terms])?);
            let is_nan = graph.both_valid(&of_terms, &is_nan)?;
            let is_nan = graph.is_valid(&is_nan)?;
            let (has_nan, nan) = (graph.reduce(Op::Any, is_nan, axes)?, graph.literal(Node::float(f64::NAN)));
            value = graph.apply(Op::Where, &[has_nan, nan, value])?;
        }
        if self.validities[unselected(self.nodes, operand).index()].is_always() {
            return Ok((value, Validity::ALWAYS));
        }
        let is_present = graph.is_valid_over(terms, &of_terms)?;
        let count = graph.reduce(Op::Sum, is_present, axes)?;
        Ok((value, Validity::only_if(graph.apply(Op::Bool, &[count])?)))
    }

    /// The `argmin` or `argmax` of the terms that are present, and whether there are any.
    pub(super) fn place_of_extreme(&mut self, op: Op, operand: Id, axes: Over) -> Result<(Id, Id)> {
        let kind = if op == Op::Argmin { Op::Amin } else { Op::Amax };
        let (extreme, _) = self.extreme(kind, operand, Over { keepdims: true, ..axes })?;
        let ((terms, of_terms), graph) = (self.get(operand), &mut self.graph);
        let is_present = graph.is_valid_over(terms, &of_terms)?;
        let is_extreme = template!("input x, extreme, is_present; is_present and (x == extreme or isnan(x))");
        let is_extreme = graph.fill(is_extreme, &[terms, extreme, is_present])?;
        Ok((graph.reduce(Op::FirstTrue, is_extreme, axes)?, graph.reduce(Op::Any, is_present, axes)?))
    }
}
