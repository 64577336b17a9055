//! Derivatives through moves. A slope goes wherever its value goes.

use super::flat::{Mask, flat_of, pole_of};
use super::{Direction, Tangent};
use crate::error::Result;
use crate::graph::{Edge, Graph, Id, Move, Node};
use crate::operation::Op;

impl Graph {
    /// The same move of `others`, each of which stands for one of the moved values and is broadcast to its shape.
    /// `outside` fills the edge of a shift that has no value for it.
    fn move_instead(&mut self, kind: Move, mut operands: [Id; 3], others: Vec<Id>, outside: Node) -> Result<Id> {
        let pairs = kind.moved_values(operands, &self.nodes).into_iter().zip(others);
        let spread = pairs.map(|(value, other)| self.apply(Op::Like, &[value, other])).collect::<Result<Vec<_>>>()?;
        match kind {
            Move::Stack { axis } => return self.stack(&spread, axis),
            Move::Shift { edge: Edge::Filled, .. } => {
                operands[2] = spread.get(1).copied().unwrap_or_else(|| self.literal(outside));
            }
            _ => {}
        }
        operands[0] = spread[0];
        self.moved(kind, &operands[..kind.arity()])
    }

    pub(super) fn differentiate_move(
        &mut self,
        kind: Move,
        operands: [Id; 3],
        direction: Direction,
    ) -> Result<Option<Tangent>> {
        let values = kind.moved_values(operands, &self.nodes);
        let tangents: Vec<_> = values.iter().map(|&value| self.known_tangent(value, direction)).collect();
        let Some(hazards) = tangents.iter().flatten().map(|tangent| tangent.hazards).reduce(|a, b| a.union(b)) else {
            return Ok(None);
        };
        let [flat, pole] = [flat_of, pole_of].map(|mask_of| {
            let masks: Vec<Mask> = tangents.iter().map(|&tangent| mask_of(tangent)).collect();
            if masks.iter().all(|&mask| mask == masks[0]) && !matches!(masks[0], Mask::Where(_)) {
                return Ok(masks[0]);
            }
            let conditions = masks.into_iter().map(|mask| self.mask_node(mask)).collect();
            let outside = Node::Bool(mask_of(None) == Mask::Always);
            let as_numbers = self.move_instead(kind, operands, conditions, outside)?;
            self.apply(Op::Bool, &[as_numbers]).map(Mask::Where)
        });
        let slopes = tangents.iter().map(|&tangent| self.slope_or_zero(tangent)).collect();
        let moved = self.move_instead(kind, operands, slopes, Node::float(0.0))?;
        let slope = self.apply(Op::ByScalar, &[direction.variable, moved])?;
        Ok(Some(Tangent { slope, flat: flat?, held: Mask::Never, pole: pole?, hazards }))
    }
}
