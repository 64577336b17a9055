//! The booleans that say where values are present.

use arrayvec::ArrayVec;

use crate::error::Result;
use crate::graph::{Graph, Id, Node};
use crate::operation::Op;

/// Where a value is present: wherever all of some conditions hold, which are sorted. With none, that is everywhere.
///
/// Most values are present where all their inputs are. Keeping the conditions apart until one boolean is needed lets
/// any amount of arithmetic on two inputs cost a single `and`.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Validity(ArrayVec<Id, 8>);

impl Validity {
    pub const ALWAYS: Validity = Validity(ArrayVec::new_const());

    /// Present where this boolean is true.
    pub fn only_if(condition: Id) -> Validity {
        Validity(ArrayVec::from_iter([condition]))
    }

    pub fn is_always(&self) -> bool {
        self.0.is_empty()
    }
}

impl Graph {
    /// A validity as one boolean.
    pub(super) fn is_valid(&mut self, validity: &Validity) -> Result<Id> {
        match validity.0.split_first() {
            None => Ok(self.literal(Node::Bool(true))),
            Some((&first, rest)) => rest.iter().try_fold(first, |all, &next| self.apply(Op::And, &[all, next])),
        }
    }

    /// Present where both are.
    pub(super) fn both_valid(&mut self, a: &Validity, b: &Validity) -> Result<Validity> {
        let mut conditions = a.0.clone();
        for &condition in &b.0 {
            if let Err(place) = conditions.binary_search(&condition)
                && conditions.try_insert(place, condition).is_err()
            {
                let each = [self.is_valid(a)?, self.is_valid(b)?];
                return self.apply(Op::And, &each).map(Validity::only_if);
            }
        }
        Ok(Validity(conditions))
    }

    /// Present where either is.
    pub(super) fn either_valid(&mut self, a: &Validity, b: &Validity) -> Result<Validity> {
        for (wider, narrower) in [(a, b), (b, a)] {
            if wider.0.iter().all(|condition| narrower.0.contains(condition)) {
                return Ok(wider.clone());
            }
        }
        let each = [self.is_valid(a)?, self.is_valid(b)?];
        self.apply(Op::Or, &each).map(Validity::only_if)
    }

    /// A validity as a boolean that is broadcast to the shape of `value`.
    pub(super) fn is_valid_over(&mut self, value: Id, validity: &Validity) -> Result<Id> {
        let is_valid = self.is_valid(validity)?;
        self.apply(Op::TruthLike, &[value, is_valid])
    }

    /// `value` where it is present, and `filler` elsewhere. The type follows from those two alone.
    pub(super) fn filled(&mut self, value: Id, validity: &Validity, filler: Id) -> Result<Id> {
        // Like a literal, the condition is weak, so that a choice between weak numbers stays weak.
        let literal = self.literal(Node::Bool(true));
        let condition = self.is_valid_over(literal, validity)?;
        self.apply(Op::Where, &[condition, value, filler])
    }
}
