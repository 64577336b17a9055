//! Makes a share 0 where its rule would multiply 0 by infinity although the result does not move.
//!
//! A guard is `zero_where(share, condition)`. Unlike `where`, it lets a further derivative through: at `t = 0` the
//! slope of `t*sqrt(D)` by `D` is 0, and yet that slope changes with `t`.

use super::edges::{Partial, Rise};
use super::flat::Mask;
use super::shares::Site;
use super::{Direction, Tangent, rule};
use crate::error::Result;
use crate::graph::template::template;
use crate::graph::{Graph, Id, Node};
use crate::operation::Op;

/// What a further derivative needs to know of the guard of a tail.
#[derive(Clone, Copy)]
pub(super) struct TailGuard {
    /// Where the function is level for all nearby values of `operand`.
    stays: Mask,
    operand: Id,
    outrun_by: Rise,
}

impl Graph {
    /// The share of an operand, with the guards that it needs. `absorbed` is where one operand decides the result.
    pub(super) fn guarded(
        &mut self,
        site: &Site,
        (partial, tangent): (Partial, Tangent),
        share: Id,
        absorbed: Mask,
    ) -> Result<Id> {
        if let Some(&guard) = self.tangents.tail_guards.get(&site.result) {
            return self.guard_again(guard, share, site.direction);
        }
        let share = self.guard_flat(site, partial, tangent, share)?;
        // A cusp in this operand does not count where the other operand silences it.
        let silenced = match (site.op, partial.position) {
            _ if !tangent.hazards.cusp => Mask::Never,
            (Op::Mul, position) => self.other_factor_is_zero(site, position)?,
            (Op::Div, 0) => Mask::Never,
            _ => absorbed,
        };
        let share = self.zero_where(share, silenced)?;
        self.guard_tail(site, partial, tangent, share)
    }

    /// Guards a share against the function's own slope being infinite where its operand is flat.
    fn guard_flat(&mut self, site: &Site, partial: Partial, tangent: Tangent, share: Id) -> Result<Id> {
        let variable = site.direction.variable;
        let mut zero = match partial.has_cusp() || site.op == Op::ZeroWhere {
            // A value that only rounding has flattened still has a slope, which is better than 0 if it is finite.
            true if tangent.hazards.tail => {
                self.narrowed(tangent.flat, rule!("isfinite(r) and not isfinite(d)"), &site.arguments(share))?
            }
            true => tangent.flat,
            false => Mask::Never,
        };
        // At a pole only a choice is trusted: `log(exp(x))` is infinite at -800, but is not flat.
        if zero != tangent.flat && (partial.pole().is_some() || site.op == Op::ZeroWhere) {
            zero = self.either(zero, tangent.held)?;
        }
        if self.tangents.flat_guards.contains(&(site.result, variable)) {
            // What is flat in a variable is so to every order.
            zero = self.either(zero, Mask::Where(site.operands[1]))?;
        }
        let guarded = self.zero_where(share, zero)?;
        if guarded != share {
            self.tangents.flat_guards.insert((guarded, variable));
        }
        Ok(guarded)
    }

    /// Guards a share against an operand's slope that has overflowed where the function is level.
    fn guard_tail(&mut self, site: &Site, partial: Partial, tangent: Tangent, share: Id) -> Result<Id> {
        let (Some(tail), hazards) = (partial.tail(), tangent.hazards) else { return Ok(share) };
        let is_variable = matches!(self[tangent.slope], Node::Apply(Op::Like, [_, one, _]) if self[one].is_literal());
        // Without anything steep, only the poles make the operand infinite, and they would undo the guard.
        if is_variable || hazards.has_pole_as_slow_as(tail.outrun_by) && !hazards.steep && !hazards.cusp {
            return Ok(share);
        }
        let arguments = site.arguments(share);
        let (clear, level) = (self.clear_of_poles(tangent, tail.outrun_by)?, self.fill(tail.level, &arguments)?);
        let zero = self.both(clear, Mask::Where(level))?;
        // A quotient is also level where its dividend passes through 0, but it does not stay so.
        let stays = if site.op == Op::Div { self.narrowed(zero, tail.settled, &arguments)? } else { zero };
        let guard = TailGuard { stays, operand: site.operands[partial.position], outrun_by: tail.outrun_by };
        self.tail_guard(share, zero, guard)
    }

    /// Guards the slope of a tail's guard: the function stays level as any variable moves, except through a pole.
    fn guard_again(&mut self, guard: TailGuard, share: Id, direction: Direction) -> Result<Id> {
        let clear = match self.known_tangent(guard.operand, direction) {
            Some(operand) => self.clear_of_poles(operand, guard.outrun_by)?,
            None => Mask::Always,
        };
        let stays = self.both(guard.stays, clear)?;
        self.tail_guard(share, stays, TailGuard { stays, ..guard })
    }

    fn tail_guard(&mut self, share: Id, zero: Mask, guard: TailGuard) -> Result<Id> {
        let guarded = self.zero_where(share, zero)?;
        if guarded != share {
            self.tangents.tail_guards.insert(guarded, guard);
        }
        Ok(guarded)
    }

    fn zero_where(&mut self, share: Id, zero: Mask) -> Result<Id> {
        if zero == Mask::Never {
            return Ok(share);
        }
        let zero = self.mask_node(zero);
        self.apply(Op::ZeroWhere, &[share, zero])
    }

    /// Where a factor's slope does not count, because the other passes through 0 with a finite one: `x * sqrt(x)`.
    fn other_factor_is_zero(&mut self, site: &Site, position: usize) -> Result<Mask> {
        let other = site.operands[1 - position];
        if self[other].as_float().is_some_and(|value| value != 0.0) {
            return Ok(Mask::Never);
        }
        // At a cusp of its own the other's slope may be infinite too, as in `sqrt(x) * sqrt(x)`.
        let is_gentle = match site.tangents[1 - position] {
            Some(tangent) if tangent.hazards.cusp => tangent.flat,
            _ => Mask::Always,
        };
        self.narrowed(is_gentle, template!("input x; x == 0"), &[other])
    }
}
