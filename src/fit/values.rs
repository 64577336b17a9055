//! Structures of graph values, as the variables of loops and as the inputs and outputs of functions.

use std::iter::zip;

use crate::{DType, Expr, Result};

/// A structure that is made of graph values.
pub(super) trait Values: Clone {
    /// Each of them, always in the same order.
    fn values_mut(&mut self) -> Vec<&mut Expr>;

    fn values(&self) -> Vec<Expr> {
        self.clone().values_mut().into_iter().map(|value| *value).collect()
    }

    /// The same structure, with what `change` makes of each value.
    fn map(&self, mut change: impl FnMut(Expr) -> Expr) -> Self {
        let mut changed = self.clone();
        changed.values_mut().into_iter().for_each(|value| *value = change(*value));
        changed
    }

    /// The same structure, with other values.
    fn with(&self, values: Vec<Expr>) -> Self {
        let mut values = values.into_iter();
        self.map(|_| values.next().expect("there is a value for each"))
    }

    /// This where `condition` is true, and `other` elsewhere.
    fn if_else(&self, condition: Expr, other: &Self) -> Self {
        self.with(zip(self.values(), other.values()).map(|(yes, no)| condition.select(yes, no)).collect())
    }

    /// Runs a loop that starts with this as its variables, and gives the steps that it took and what they become.
    fn repeat(
        &self,
        most_steps: impl Into<Expr>,
        goes_on: impl FnOnce(Expr, Self) -> Expr,
        step: impl FnOnce(Expr, Self) -> Result<Self>,
    ) -> Result<(Expr, Self)> {
        let mut outcome = Ok(());
        let (steps, last) = Expr::for_loop(
            0,
            most_steps,
            self.values(),
            |index, values| goes_on(index, self.with(values)),
            |index, values| match step(index, self.with(values.clone())) {
                Ok(next) => next.values(),
                Err(error) => {
                    outcome = Err(error);
                    values
                }
            },
        );
        outcome.map(|()| (steps, self.with(last)))
    }
}

impl Values for Vec<Expr> {
    fn values_mut(&mut self) -> Vec<&mut Expr> {
        self.iter_mut().collect()
    }
}

/// A constant that is an `f64`, whatever is beside it.
pub(super) fn real(value: f64) -> Expr {
    Expr::from(value).cast(DType::F64)
}

/// `start + Σ a * b`.
pub(super) fn dot(start: Expr, pairs: impl IntoIterator<Item = (Expr, Expr)>) -> Expr {
    pairs.into_iter().fold(start, |sum, (a, b)| a.fma(b, sum))
}

/// The sum of the squares of `values`, each with its weight.
pub(super) fn weighted_squares(weights: &[Expr], values: &[Expr]) -> Expr {
    dot(real(0.0), zip(weights, values).map(|(&weight, &value)| (weight * value, value)))
}

pub(super) fn any(conditions: impl IntoIterator<Item = Expr>) -> Expr {
    conditions.into_iter().reduce(|any, condition| any | condition).unwrap_or_else(|| false.into())
}
