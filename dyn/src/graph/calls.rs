//! Turns a call of any operation into nodes.
//!
//! Many operations are written over others, as `count` and `exponential` are. A graph holds only their parts, so `diff`,
//! missing values and every back end have them too.

use std::sync::OnceLock;

use super::template::template;
use super::{Graph, Id, Over};
use crate::Function;
use crate::error::{FormulaError, Result};
use crate::operation::{Op, Recipe, Rule};

impl Graph {
    /// The result of any operation, as a call in a formula gives it.
    pub fn call(&mut self, op: Op, operands: &[Id], axes: Over) -> Result<Id> {
        op.row().check_arity(operands.len())?;
        match op {
            Op::Min | Op::Max if operands.len() > 2 => {
                let extreme = self.apply_in_turn(op, operands)?;
                self.tangents.candidates.insert(extreme, operands.into());
                Ok(extreme)
            }
            Op::Round if operands.len() == 2 => self.round_to_digits(operands[0], operands[1]),
            Op::Zeta if operands.len() == 2 => self.apply(Op::HurwitzZeta, operands),
            Op::Lambertw if operands.len() == 2 => self.lambert_branch(operands[0], operands[1]),
            Op::Coalesce => self.apply_in_turn(op, operands),
            Op::Copy => Ok(operands[0]),
            Op::Diff => self.diff(operands[0], operands[1]),
            Op::Uniform | Op::Normal => self.draw(op, self.draws, self.scope()),
            _ if op.row().is_random() => self.fill(formula_of_draw(op), operands),
            _ if op.row().is_reduction() => self.call_reduction(op, operands[0], operands.get(1).copied(), axes),
            _ => self.apply(op, operands),
        }
    }

    /// An operation of two operands, applied to any number from the left.
    fn apply_in_turn(&mut self, op: Op, operands: &[Id]) -> Result<Id> {
        operands[1..].iter().try_fold(operands[0], |so_far, &next| self.apply(op, &[so_far, next]))
    }

    /// The result of any reduction of `x`. The `parameter` is a variance's `ddof` or a quantile's levels.
    pub fn call_reduction(&mut self, op: Op, x: Id, parameter: Option<Id>, axes: Over) -> Result<Id> {
        let (plain, skips_nan) = (op.keeping_nan(), op.keeping_nan() != op);
        let x = if skips_nan { self.apply(Op::SkipNan, &[x])? } else { x };
        match plain.row().rule {
            Rule::Composite(Recipe::Formula(_)) => self.fill_over(formula_of_reduction(plain), &[x], axes),
            Rule::Composite(Recipe::Spread) => self.spread(op, x, parameter, axes),
            Rule::Composite(Recipe::AtLevels) => {
                self.quantiles(plain, x, parameter.expect("it has two operands"), axes)
            }
            _ => self.reduce(plain, x, axes),
        }
    }

    /// The operand with which the reduction `op` leaves out the `terms` at which `mask` is false.
    pub fn selected_terms(&mut self, op: Op, terms: Id, mask: Id) -> Result<Id> {
        match op {
            // Its reductions are not directly around the terms, so they would take the others for missing.
            Op::LogSumExp => self.fill(template!("input x, mask; where(mask, like(x, x), -inf)"), &[terms, mask]),
            _ => self.apply(Op::OnlyWhere, &[mask, terms]),
        }
    }

    /// `lambertw(x, branch)`, where the branch has SciPy's number.
    fn lambert_branch(&mut self, x: Id, branch: Id) -> Result<Id> {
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
fn formula_of_draw(op: Op) -> &'static Function {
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

/// The formula in the row of a reduction that has one.
pub(super) fn formula_of_reduction(op: Op) -> &'static Function {
    static PARSED: [OnceLock<Function>; Op::COUNT] = [const { OnceLock::new() }; Op::COUNT];
    let Rule::Composite(Recipe::Formula(text)) = op.row().rule else { unreachable!("{op:?} has no formula") };
    PARSED[op as usize].get_or_init(|| text.parse().expect("the table's reductions parse"))
}
