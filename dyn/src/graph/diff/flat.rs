//! The conditions under which a value is flat, or has met a pole.
//!
//! A slope of 0 does not show that a value is flat: `x^3` has one at 0, and yet the slope of `cbrt(x^3)` is 1.
//! So flatness is traced from its causes, which are choices, factors of zero and tails. The conditions are nodes of
//! the graph, and a finished function keeps only those that a guard reads.

use super::Tangent;
use super::edges::{Partial, Rise};
use super::rule;
use super::shares::Site;
use crate::Function;
use crate::error::Result;
use crate::graph::{Graph, Id, Node};
use crate::operation::Op;

/// A condition, which makes no node while it is known to hold everywhere or nowhere.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mask {
    Never,
    Always,
    Where(Id),
}

pub(super) fn flat_of(tangent: Option<Tangent>) -> Mask {
    tangent.map_or(Mask::Always, |tangent| tangent.flat)
}

pub(super) fn pole_of(tangent: Option<Tangent>) -> Mask {
    tangent.map_or(Mask::Never, |tangent| tangent.pole)
}

impl Graph {
    pub(super) fn both(&mut self, a: Mask, b: Mask) -> Result<Mask> {
        Ok(match (a, b) {
            (Mask::Where(a), Mask::Where(b)) if a != b => Mask::Where(self.apply(Op::And, &[a, b])?),
            (Mask::Always, other) | (_, other @ Mask::Never) | (other, _) => other,
        })
    }

    pub(super) fn either(&mut self, a: Mask, b: Mask) -> Result<Mask> {
        Ok(match (a, b) {
            (Mask::Where(a), Mask::Where(b)) if a != b => Mask::Where(self.apply(Op::Or, &[a, b])?),
            (Mask::Never, other) | (_, other @ Mask::Always) | (other, _) => other,
        })
    }

    pub(super) fn opposite(&mut self, mask: Mask) -> Result<Mask> {
        Ok(match mask {
            Mask::Never => Mask::Always,
            Mask::Always => Mask::Never,
            Mask::Where(condition) => Mask::Where(self.apply(Op::Not, &[condition])?),
        })
    }

    /// Where `mask` holds, and so does the template `condition` for these arguments.
    pub(super) fn narrowed(&mut self, mask: Mask, condition: &Function, arguments: &[Id]) -> Result<Mask> {
        if mask == Mask::Never {
            return Ok(mask);
        }
        let condition = self.fill(condition, arguments)?;
        self.both(mask, Mask::Where(condition))
    }

    pub(super) fn mask_node(&mut self, mask: Mask) -> Id {
        match mask {
            Mask::Where(condition) => condition,
            _ => self.literal(Node::Bool(mask == Mask::Always)),
        }
    }

    /// Where a value has met no pole that rises as slowly as `rise`.
    pub(super) fn clear_of_poles(&mut self, tangent: Tangent, rise: Rise) -> Result<Mask> {
        if tangent.hazards.has_pole_as_slow_as(rise) { self.opposite(tangent.pole) } else { Ok(Mask::Always) }
    }

    /// Where one operand is flat, at a value that leaves the other no say in the result.
    pub(super) fn absorbed(&mut self, site: &Site) -> Result<Mask> {
        let mut absorbed = Mask::Never;
        for position in 0..site.op.arity().min(2) {
            let is_ordinary_literal = self[site.operands[position]].as_float().is_some_and(|value| value != 0.0);
            if let Some(condition) = site.partial(position).absorbs()
                && site.tangents[1 - position].is_some()
                && !is_ordinary_literal
            {
                let here = self.narrowed(flat_of(site.tangents[position]), condition, &site.arguments(site.result))?;
                absorbed = self.either(absorbed, here)?;
            }
        }
        Ok(absorbed)
    }

    fn passed_over(&mut self, site: &Site, partial: Partial, tangent: Tangent) -> Result<Mask> {
        let Some(condition) = partial.passed_over() else { return Ok(Mask::Never) };
        self.narrowed(Mask::Always, condition, &site.arguments(tangent.slope))
    }

    /// Where choices pass over all that moves in the operands.
    pub(super) fn held(&mut self, site: &Site) -> Result<Mask> {
        let mut held = Mask::Always;
        for (partial, tangent) in site.moving() {
            let passed_over = self.passed_over(site, partial, tangent)?;
            let idle = self.either(tangent.held, passed_over)?;
            held = self.both(held, idle)?;
        }
        Ok(held)
    }

    /// Where the result of an operation is flat, given its slope.
    pub(super) fn flat(&mut self, site: &Site, slope: Id, absorbed: Mask) -> Result<Mask> {
        let mut flat = Mask::Always;
        for (partial, tangent) in site.moving() {
            let arguments = site.arguments(tangent.slope);
            let passed_over = self.passed_over(site, partial, tangent)?;
            let mut idle = self.either(tangent.flat, passed_over)?;
            if let Some(tail) = partial.tail() {
                let clear = self.clear_of_poles(tangent, tail.outrun_by)?;
                let settled = self.narrowed(clear, tail.settled, &arguments)?;
                // An infinite divisor settles the quotient, whatever the dividend does.
                flat = self.either(flat, settled)?;
                idle = self.either(idle, settled)?;
            }
            flat = self.both(flat, idle)?;
        }
        let by_arithmetic = self.flattened_by_arithmetic(site, slope)?;
        let otherwise = self.either(absorbed, by_arithmetic)?;
        self.either(flat, otherwise)
    }

    /// Where a sum or a product is flat although its operands move.
    fn flattened_by_arithmetic(&mut self, site: &Site, slope: Id) -> Result<Mask> {
        let ([x, y, _], arguments) = (site.operands, site.arguments(slope));
        let is_in_tail = |tangent: Tangent| tangent.hazards.tail && tangent.hazards.steep;
        match site.op {
            // A choice cancels against the operand that it chose, as in `x - clip(x, -1, 1)`.
            Op::Add | Op::Sub if self.may_choose(x, y) || self.may_choose(y, x) => {
                self.narrowed(Mask::Always, rule!("r == 0 and d == 0"), &arguments)
            }
            // An exponential's tail is lost in rounding beside a flat term, as in `1 + exp(-40)`.
            Op::Add | Op::Sub => {
                let is_exponential = |position: usize| matches!(self[site.operands[position]], Node::Apply(Op::Exp, _));
                let Some((partial, tangent)) = site.moving().find(|(partial, _)| is_exponential(partial.position))
                else {
                    return Ok(Mask::Never);
                };
                let clear = self.clear_of_poles(tangent, Rise::Power)?;
                let beside_flat = self.both(clear, flat_of(site.tangents[1 - partial.position]))?;
                let is_lost = match (partial.position, site.op) {
                    (1, _) => rule!("r == x"),
                    (_, Op::Add) => rule!("r == y"),
                    _ => rule!("r == -y"),
                };
                self.narrowed(beside_flat, is_lost, &arguments)
            }
            // A product with a tail underflows before the tail itself does.
            Op::Mul | Op::Square | Op::Abs2 | Op::Pow if site.moving().all(|(_, tangent)| is_in_tail(tangent)) => {
                self.narrowed(Mask::Always, rule!("r == 0 and x != 0 and y != 0"), &arguments)
            }
            _ => Ok(Mask::Never),
        }
    }

    /// Whether the node `choice` equals `operand`, or its negative, over whole intervals.
    fn may_choose(&self, choice: Id, operand: Id) -> bool {
        use Op::*;
        matches!(self[choice], Node::Apply(Abs | Min | Max | Fmin | Fmax | Clip | Where, operands) if operands.contains(&operand))
    }

    /// Where an operation is at a pole that its operand moves through, or an operand has met one.
    pub(super) fn pole(&mut self, site: &Site) -> Result<Mask> {
        let mut met = Mask::Never;
        for (partial, tangent) in site.moving() {
            met = self.either(met, tangent.pole)?;
            if let Some(pole) = partial.pole() {
                let moves = self.opposite(tangent.flat)?;
                let here = self.narrowed(moves, pole.at, &site.arguments(tangent.slope))?;
                met = self.either(met, here)?;
            }
        }
        Ok(met)
    }
}
