//! The corners of `abs`, `hypot`, `min` and `max`.
//!
//! At a corner the sides share the slope equally. That is too little for a second derivative: the shared slope of
//! `abs` is 0, and squaring it would lose the curvature of `abs(x)^2`. So a derivative that went through a corner is
//! differentiated again from each side in turn, and the two results are averaged.

use super::shares::Site;
use super::{Direction, Tangent, rule};
use crate::error::Result;
use crate::graph::template::template;
use crate::graph::{Graph, Id, Node};
use crate::operation::Op;

/// A side of every corner: the one that moving the variable `along` up, or else down, would lead to.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Approach {
    along: Id,
    up: bool,
}

impl Approach {
    fn direction(self, variable: Id) -> Direction {
        Direction { variable, approach: Some(self) }
    }
}

impl Graph {
    /// Whether the approach can make a difference to the tangent of `id`.
    pub(super) fn is_approached(&self, id: Id, approach: Approach) -> bool {
        self.is_newer(id, approach.along) || matches!(self[approach.along], Node::Input(_))
    }

    /// The tangent of the derivative of `value` by `variable`.
    pub(super) fn differentiate_derivative(
        &mut self,
        value: Id,
        variable: Id,
        direction: Direction,
    ) -> Result<Option<Tangent>> {
        let mut from = |approach: Approach| {
            // The slopes along the approach say which side of each corner it leads to.
            self.tangent(value, approach.direction(approach.along))?;
            let Some(first) = self.tangent(value, approach.direction(variable))? else { return Ok(None) };
            self.tangent(first.slope, approach.direction(direction.variable))
        };
        let tangent = match direction.approach {
            Some(approach) => from(approach)?,
            None => {
                let [above, below] = [true, false].map(|up| from(Approach { along: variable, up }));
                self.average(above?, below?)?
            }
        };
        let Some(tangent) = tangent else { return Ok(None) };
        let slope = self.derivative(value, Some(tangent))?;
        Ok(Some(Tangent { slope: self.vanishing(slope, [tangent.slope; 2]), ..tangent }))
    }

    fn average(&mut self, a: Option<Tangent>, b: Option<Tangent>) -> Result<Option<Tangent>> {
        let (Some(a), Some(b)) = (a, b) else { return Ok(a.or(b)) };
        let slope = self.fill(template!("input a, b; 0.5 * a + 0.5 * b"), &[a.slope, b.slope])?;
        Ok(Some(Tangent {
            slope: self.vanishing(slope, [a.slope, b.slope]),
            flat: self.both(a.flat, b.flat)?,
            held: self.both(a.held, b.held)?,
            pole: self.either(a.pole, b.pole)?,
            hazards: a.hazards.union(b.hazards),
        }))
    }

    /// The site for the rules to see. At a corner the operands give way to their slopes along the approach, which
    /// compare as the operands would just beside it.
    pub(super) fn approached(&mut self, mut site: Site) -> Result<Site> {
        let (approach, at_corner) = match (site.direction.approach, site.op) {
            (Some(approach), Op::Abs | Op::Hypot) => (approach, rule!("r == 0")),
            (Some(approach), Op::Min | Op::Max) => (approach, rule!("x == y")),
            (Some(approach), Op::Fmin | Op::Fmax) => (approach, rule!("x == y and not (isnan(x) or isnan(y))")),
            _ => return Ok(site),
        };
        let at_corner = self.fill(at_corner, &site.arguments(site.result))?;
        let side = self.literal(Node::float(if approach.up { 1.0 } else { -1.0 }));
        let beside = template!("input x, r, at_corner, side, d; where(at_corner, like(r, side * d), like(r, x))");
        for operand in &mut site.operands {
            let slope = self.slope_or_zero(self.known_tangent(*operand, approach.direction(approach.along)));
            *operand = self.fill(beside, &[*operand, site.result, at_corner, side, slope])?;
        }
        site.result = self.apply(site.op, &site.operands[..site.op.arity()])?;
        Ok(site)
    }

    /// The slope of a `min` or `max` of more than two operands: the mean over those that tie.
    pub(super) fn shared_among_candidates(&mut self, result: Id, direction: Direction) -> Result<Option<Id>> {
        let candidates = self.tangents.candidates.get(&result).filter(|_| direction.approach.is_none());
        let Some(candidates) = candidates.cloned() else { return Ok(None) };
        let (mut total, mut count) = (self.slope_or_zero(None), self.literal(Node::int(0)));
        for &candidate in &candidates {
            let ties = self.apply(Op::Equal, &[candidate, result])?;
            count = self.apply(Op::Add, &[count, ties])?;
            if let Some(Tangent { slope, .. }) = self.known_tangent(candidate, direction) {
                let share =
                    self.fill(template!("input ties, r, d; where(ties, like(r, d), 0)"), &[ties, result, slope])?;
                let share = self.vanishing(share, [slope; 2]);
                total = self.sum_of_slopes(total, share)?;
            }
        }
        let mean = self.fill(template!("input total, count, r; total / like(r, count)"), &[total, count, result])?;
        Ok(Some(self.vanishing(mean, [total; 2])))
    }
}
