//! The reductions that are written over others. A graph holds only their parts, so `diff`, missing values and every
//! back end have them too.

use super::template::template;
use super::{Graph, Id};
use crate::Function;
use crate::error::Result;
use crate::operation::Op;

/// Each largest element gives exactly 1. Adding those apart from the rest keeps the digits of a result near 0.
const LOG_SUM_EXP: &str = "
    x = like(x, x); largest = amax(x, keepdims=true); is_largest = x == largest
    rest = sum(exp(where(is_largest and isinf(largest), 0, x - largest)) - is_largest)
    amax(x) + log1p(rest + like(rest, sum(is_largest) - 1))";

impl Graph {
    /// The operand with which the reduction `op` leaves out the `terms` at which `mask` is false.
    pub fn selected_terms(&mut self, op: Op, terms: Id, mask: Id) -> Result<Id> {
        match op {
            // Its reductions are not directly around the terms, so they would take the others for missing.
            Op::LogSumExp => self.fill(template!("input x, mask; where(mask, like(x, x), -inf)"), &[terms, mask]),
            _ => self.apply(Op::OnlyWhere, &[mask, terms]),
        }
    }
}

/// The definition of `op`, if it is such a reduction.
pub(super) fn reduction(op: Op) -> Option<&'static Function> {
    match op {
        Op::Count => Some(template!("sum(not isnull(x))")),
        Op::CountNonzero => Some(template!("sum(bool(x))")),
        Op::LogSumExp => Some(template!(LOG_SUM_EXP)),
        _ => None,
    }
}
