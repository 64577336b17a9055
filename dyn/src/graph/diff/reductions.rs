//! Derivatives through reductions, which are by a scalar.

use super::flat::Mask;
use super::{Direction, Tangent, has_rule, rule, rule_of};
use crate::Function;
use crate::error::Result;
use crate::graph::{Graph, Id, Over};
use crate::operation::Op;

impl Graph {
    pub(super) fn differentiate_reduction(
        &mut self,
        result: Id,
        op: Op,
        x: Id,
        axes: Over,
        direction: Direction,
    ) -> Result<Option<Tangent>> {
        let Some(tangent) = self.known_tangent(x, direction).filter(|_| has_rule(op, 0)) else { return Ok(None) };
        // What is given as `d` may have a smaller shape than `x`, so it is spread first.
        let reduced = |graph: &mut Graph, rule: &Function, d: Id| {
            let spread = graph.apply(Op::Like, &[x, d])?;
            graph.fill_over(rule, &[x, x, x, result, spread], axes)
        };
        let is_flat = match op {
            Op::Amin => rule!("all(d or x > amin(x, keepdims=true))"),
            Op::Amax => rule!("all(d or x < amax(x, keepdims=true))"),
            Op::Prod => rule!("all(d) or any(d and x == 0)"),
            _ => rule!("all(d)"),
        };
        let [flat, pole] = [(tangent.flat, is_flat), (tangent.pole, rule!("any(d)"))].map(|(mask, rule)| match mask {
            Mask::Where(condition) => reduced(self, rule, condition).map(Mask::Where),
            _ => Ok(mask),
        });
        let total = reduced(self, rule_of(op, 0), tangent.slope)?;
        let slope = self.apply(Op::ByScalar, &[direction.variable, total])?;
        let slope = self.vanishing(slope, [tangent.slope; 2]);
        Ok(Some(Tangent { slope, flat: flat?, held: Mask::Never, pole: pole?, hazards: tangent.hazards }))
    }
}
