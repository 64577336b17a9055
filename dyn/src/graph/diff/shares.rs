//! The slope of an element-wise operation: the sum of its operands' shares, each guarded where it needs to be.

use super::edges::{Hazards, Partial};
use super::flat::Mask;
use super::{Direction, Tangent, has_rule, rule, rule_of};
use crate::Function;
use crate::error::{FormulaError, Result};
use crate::graph::template::template;
use crate::graph::{Graph, Id, Node};
use crate::operation::Op;

/// How many operations deep a slope is searched for a factor that may be huge.
const DEEPEST_FACTOR: u32 = 6;

/// One use of an operation, and the tangents of its operands.
#[derive(Clone, Copy)]
pub(super) struct Site {
    pub op: Op,
    pub operands: [Id; 3],
    pub result: Id,
    pub direction: Direction,
    pub tangents: [Option<Tangent>; 3],
    /// The value of the last operand, if it is a literal.
    literal: Option<f64>,
}

impl Site {
    /// The arguments of a rule, with `slope` as its `d`.
    pub fn arguments(&self, slope: Id) -> [Id; 5] {
        let [x, y, z] = self.operands;
        [x, y, z, self.result, slope]
    }

    pub fn partial(&self, position: usize) -> Partial {
        Partial { op: self.op, position, literal: self.literal, is_alone: self.tangents.iter().flatten().count() == 1 }
    }

    /// The operands that change with the variable.
    pub fn moving(&self) -> impl Iterator<Item = (Partial, Tangent)> {
        (0..3).filter_map(|position| Some((self.partial(position), self.tangents[position]?)))
    }
}

impl Graph {
    pub(super) fn differentiate_operation(
        &mut self,
        result: Id,
        op: Op,
        operands: [Id; 3],
        direction: Direction,
    ) -> Result<Option<Tangent>> {
        let literal = self[operands[2]].as_float();
        let tangent = |position| has_rule(op, position).then(|| self.known_tangent(operands[position], direction))?;
        let site = Site { op, operands, result, direction, tangents: [0, 1, 2].map(tangent), literal };
        let composite = match op {
            Op::Clip => Some(rule!("min(max(x, y), z)")),
            Op::Fma => Some(rule!("x * y + z")),
            Op::Pow if literal == Some(0.0) => return Ok(None),
            _ => None,
        };
        if let Some(composite) = composite {
            let parts = self.fill(composite, &site.arguments(result))?;
            return self.tangent(parts, direction);
        }
        let (approached, absorbed) = (self.approached(site)?, self.absorbed(&site)?);
        let (mut slope, mut hazards) = (None, Hazards::default());
        for (partial, tangent) in site.moving() {
            let share = self.share(&approached, partial, tangent)?;
            let share = self.guarded(&site, (partial, tangent), share, absorbed)?;
            let share = self.vanishing(share, [tangent.slope; 2]);
            slope = Some(match slope {
                Some(sum) => self.sum_of_slopes(sum, share)?,
                None => share,
            });
            hazards = hazards.union(partial.hazards(tangent.hazards));
            // An operand that is flat at a pole holds the result at infinity.
            hazards.steep |= tangent.flat != Mask::Never && partial.pole().is_some() && !self.is_in_loop(result);
        }
        let Some(slope) = slope else { return Ok(None) };
        let slope = self.shared_among_candidates(result, direction)?.unwrap_or(slope);
        let (flat, held, pole) = (self.flat(&site, slope, absorbed)?, self.held(&site)?, self.pole(&site)?);
        Ok(Some(Tangent { slope, flat, held, pole, hazards }))
    }

    pub(super) fn sum_of_slopes(&mut self, a: Id, b: Id) -> Result<Id> {
        let sum = self.apply(Op::Add, &[a, b])?;
        Ok(self.vanishing(sum, [a, b]))
    }

    fn share(&mut self, site: &Site, partial: Partial, tangent: Tangent) -> Result<Id> {
        use Op::*;
        if site.op.row().derivative[partial.position] == "unknown" {
            let (name, position) = (site.op.row().name(), ["first", "second", "third"][partial.position]);
            let error = FormulaError::new(format!("`diff` cannot differentiate `{name}` by its {position} argument"));
            return Err(error.with_hint("take the difference of two nearby values instead"));
        }
        let rule = match (site.op, site.literal) {
            (Pow, Some(..0.0)) => rule!("y * r * (d / x)"),
            (Pow, Some(_)) => rule!("y * like(r, x)**(y - 1) * d"),
            _ => rule_of(site.op, partial.position),
        };
        let divides = match site.op {
            Div => site.tangents[1].is_some(),
            Pow => site.literal.is_some_and(|y| y < 0.0),
            op => matches!(op, Log | Log2 | Log10 | Log1p | Atan | Asinh),
        };
        if divides && tangent.hazards.steep {
            self.share_of_huge_slope(site, rule, tangent.slope, DEEPEST_FACTOR)
        } else {
            self.fill(rule, &site.arguments(tangent.slope))
        }
    }

    /// Applies a rule that divides to a slope's huge factor first. The slope of `1 + exp(k*x)` overflows before
    /// its value does, but `exp(k*x) / (1 + exp(k*x)) * k` does not.
    fn share_of_huge_slope(&mut self, site: &Site, rule: &Function, slope: Id, depth: u32) -> Result<Id> {
        let share_of = |graph: &mut Graph, part| graph.share_of_huge_slope(site, rule, part, depth - 1);
        match self[slope] {
            _ if !self.has_huge_factor(slope, depth) => self.fill(rule, &site.arguments(slope)),
            Node::Apply(Op::Mul, [huge, rest, _] | [rest, huge, _]) if self.has_huge_factor(huge, depth - 1) => {
                let share = share_of(self, huge)?;
                self.apply(Op::Mul, &[share, rest])
            }
            Node::Apply(Op::Add, [a, b, _]) => {
                let shares = [share_of(self, a)?, share_of(self, b)?];
                self.apply(Op::Add, &shares)
            }
            Node::Apply(Op::Neg, [term, ..]) => {
                let share = share_of(self, term)?;
                self.apply(Op::Neg, &[share])
            }
            // A guard still holds, unless the rule divides by zero.
            Node::Apply(Op::ZeroWhere, [term, zero, _]) => {
                let share = share_of(self, term)?;
                let Some(pole) = (0..2).find_map(|position| site.partial(position).pole()) else {
                    return self.apply(Op::ZeroWhere, &[share, zero]);
                };
                let at_pole = self.fill(pole.at, &site.arguments(share))?;
                self.fill(
                    template!("input d, zero, at_pole; zero_where(d, zero and not at_pole)"),
                    &[share, zero, at_pole],
                )
            }
            Node::Apply(Op::Exp, _) if self.is_softplus(site, slope) => {
                let share = self.fill(rule, &site.arguments(slope))?;
                self.fill(template!("input power, d; where(isinf(power), 1, d)"), &[slope, share])
            }
            _ => self.fill(rule, &site.arguments(slope)),
        }
    }

    fn has_huge_factor(&self, id: Id, depth: u32) -> bool {
        use Op::*;
        let is_huge = |id| depth > 0 && self.has_huge_factor(id, depth - 1);
        match self[id] {
            Node::Apply(Exp | Exp2 | Sinh | Cosh | Gamma, _) => true,
            Node::Apply(Pow | Caret, [_, exponent, _]) => !self[exponent].is_literal(),
            Node::Apply(Mul, [a, b, _]) => is_huge(a) || is_huge(b),
            Node::Apply(Add, [a, b, _]) => is_huge(a) && is_huge(b),
            Node::Apply(Neg | ZeroWhere, [a, ..]) => is_huge(a),
            _ => false,
        }
    }

    /// Whether this is the logarithm of `power` plus a literal, whose slope by `log(power)` tends to 1.
    fn is_softplus(&self, site: &Site, power: Id) -> bool {
        let adds_literal = matches!(self[site.operands[0]], Node::Apply(Op::Add, [a, b, _] | [b, a, _])
            if a == power && self[b].is_literal());
        matches!(site.op, Op::Log | Op::Log1p) && (site.operands[0] == power || adds_literal)
    }
}
