//! `round(x, digits)`, which keeps the kind of `x` as NumPy's does.

use super::template::template;
use super::{Graph, Id, Node};
use crate::error::{FormulaError, Result};
use crate::operation::Op;

/// The highest power of ten that an `i64` holds.
const MOST_WHOLE_DIGITS: i128 = 18;

impl Graph {
    pub(super) fn round_to_digits(&mut self, x: Id, digits: Id) -> Result<Id> {
        let Some(digits) = self[digits].as_int().filter(|&digits| digits >= -MOST_WHOLE_DIGITS) else {
            let message = format!("the digits of `round` must be an integer literal, -{MOST_WHOLE_DIGITS} or more");
            return Err(FormulaError::new(message).with_hint("write `round(x * 10**n) / 10**n`"));
        };
        if digits == 0 {
            return self.apply(Op::Round, &[x]);
        }
        let [ten, exponent] = [10, digits.abs()].map(|value| self.literal(Node::int(value)));
        let power = self.apply(Op::Pow, &[ten, exponent])?;
        if digits > 0 {
            return self.apply(Op::RoundScaled, &[x, power]);
        }
        // Division with a remainder is exact for integers of any size. Ties go to the even multiple.
        let to_multiple = template!(
            "input x, step
            below = x // step; twice_rest = 2 * (x % step)
            goes_up = twice_rest > step or twice_rest == step and below % 2 == 1
            where(isfinite(x), (below + goes_up) * step, x)"
        );
        self.fill(to_multiple, &[x, power])
    }
}
