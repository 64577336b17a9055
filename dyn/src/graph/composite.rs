//! The reductions, draws and other operations that are written over others. A graph holds only their parts, so `diff`,
//! missing values and every back end have them too.

use super::template::template;
use super::{Graph, Id};
use crate::Function;
use crate::error::{FormulaError, Result};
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

    /// `lambertw(x, branch)`, where the branch has SciPy's number.
    pub(super) fn lambert_branch(&mut self, x: Id, branch: Id) -> Result<Id> {
        match self[branch].as_float() {
            Some(0.0) => self.apply(Op::Lambertw, &[x]),
            Some(-1.0) => self.apply(Op::Lambertwm1, &[x]),
            Some(_) => Err(FormulaError::new("the real branches of `lambertw` are 0 and -1")),
            None => {
                self.fill(template!("input x, k; k == 0 ? lambertw(x) : k == -1 ? lambertwm1(x) : nan"), &[x, branch])
            }
        }
    }
}

/// The definition of a draw other than `uniform` and `normal`. Beside a missing parameter, the comparison is missing too.
pub(super) fn draw(op: Op) -> &'static Function {
    match op {
        Op::Exponential => template!("0 - log(1 - uniform())"),
        Op::StandardGamma => template!("drawn_gamma(uniform(), shape)"),
        Op::Poisson => template!("isnull(mean) ? mean != 0 : drawn_poisson(uniform(), mean)"),
        Op::Integers => template!(
            "input lo, hi; isnull(lo) or isnull(hi) ? lo != hi : drawn_integer(complex(uniform(), uniform()), lo, hi)"
        ),
        _ => unreachable!("{op:?} is not written over other draws"),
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
