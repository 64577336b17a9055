//! Derivatives through scans and cumulative functions. Like those through reductions, they are by a scalar.

use super::flat::Mask;
use super::{Direction, Tangent};
use crate::error::Result;
use crate::graph::{Cumulative, Graph, Id, Move, Node, header_of, is_scan};
use crate::operation::Op;

impl Graph {
    /// The `slope` that one step of the loop at `header` hands to the next. If the loop is a scan, that mixes the
    /// slopes of different elements, so a variable from outside it must be a scalar.
    pub(super) fn handed_on(&mut self, slope: Id, header: Id, variable: Id) -> Result<Id> {
        if !is_scan(&self.nodes, header) || self.is_inside(variable, header) {
            return Ok(slope);
        }
        let checked = self.apply(Op::ByScalar, &[variable, slope])?;
        Ok(self.vanishing(checked, [slope; 2]))
    }

    /// Whether `variable` is one of the loop's own, at the start of a step or after the last.
    fn is_inside(&self, variable: Id, header: Id) -> bool {
        match self[variable] {
            Node::Final { test, .. } => header_of(&self.nodes, test) == header,
            _ => self.scopes[variable.index()].header() >= Some(header),
        }
    }

    pub(super) fn differentiate_cumulative(
        &mut self,
        function: Cumulative,
        axis: Option<i8>,
        x: Id,
        direction: Direction,
    ) -> Result<Option<Tangent>> {
        let Some(tangent) = self.known_tangent(x, direction) else { return Ok(None) };
        if function != Cumulative::Sum {
            let x = if axis.is_some() { x } else { self.ravel(x)? };
            let first = self.literal(function.identity(crate::DType::F64));
            let scanned = self.as_scan(function, x, axis.unwrap_or(0), first)?;
            return self.tangent(scanned, direction);
        }
        // What is given may have a smaller shape than `x`, so it is spread first.
        let running = |graph: &mut Graph, function: Cumulative, given: Id| {
            let spread = graph.apply(Op::Like, &[x, given])?;
            graph.moved(Move::Cumulate { function, axis }, &[spread])
        };
        // A sum is flat where all its terms are, and has a pole where any has.
        let [flat, pole] =
            [(tangent.flat, Cumulative::Min), (tangent.pole, Cumulative::Max)].map(|(mask, function)| {
                let Mask::Where(condition) = mask else { return Ok(mask) };
                let as_numbers = running(self, function, condition)?;
                self.apply(Op::Bool, &[as_numbers]).map(Mask::Where)
            });
        let total = running(self, function, tangent.slope)?;
        let slope = self.apply(Op::ByScalar, &[direction.variable, total])?;
        let slope = self.vanishing(slope, [tangent.slope; 2]);
        Ok(Some(Tangent { slope, flat: flat?, held: Mask::Never, pole: pole?, hazards: tangent.hazards }))
    }
}
