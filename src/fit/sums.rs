//! What one trip over the observations adds up.
//!
//! Each observation gives a *row*: the model's derivative by each parameter, and then the residual, all divided by
//! `sigma`. The rows make a matrix, and the sums are the products of its columns with one another.

use std::iter::zip;

use pointfuse_dyn::FormulaError;

use super::data::{Observations, Parameter, room_for_fits};
use super::triangle::Triangle;
use super::values::{Values, real};
use crate::{DType, Expr, Function, Result};

/// An argument at the observations that are being added.
#[derive(Clone, Copy)]
pub(super) struct Reading {
    pub value: Expr,
    pub is_float: bool,
    /// Whether it has a value for each observation, unlike a table that the model looks things up in.
    pub is_aligned: bool,
}

impl Reading {
    fn widened(&self) -> Expr {
        if self.is_float { self.value.cast(DType::F64) } else { self.value }
    }
}

/// The sums, or the terms that go into them.
#[derive(Clone)]
pub(super) struct Sums {
    /// `products[i][j]` is that of column `j` with column `i`, for `j <= i`.
    products: Vec<Vec<Expr>>,
    /// The squares of the observations, divided by those of `sigma`.
    pub observed: Expr,
    pub count: Expr,
}

impl Sums {
    /// Those of no observations.
    pub fn zero(parameters: usize) -> Sums {
        let zero = real(0.0);
        Sums { products: (0..=parameters).map(|i| vec![zero; i + 1]).collect(), observed: zero, count: zero }
    }

    pub fn parameters(&self) -> usize {
        self.products.len() - 1
    }

    pub fn product(&self, i: usize, j: usize) -> Expr {
        self.products[i.max(j)][i.min(j)]
    }

    /// The sum of the squared residuals.
    pub fn rss(&self) -> Expr {
        self.product(self.parameters(), self.parameters())
    }

    pub fn is_finite(&self) -> Expr {
        (0..=self.parameters()).map(|i| self.product(i, i)).fold(self.observed, |sum, term| sum + term).isfinite()
    }

    /// Makes each product seem to depend on all the others, through choices that the compiler later removes.
    ///
    /// The planner computes a value only when it is needed. So in a trip that is written out, it would finish one product
    /// before it began the next, and keep every row meanwhile. With this it adds each row to all the products at once.
    pub fn tie(&mut self) {
        let after = |earlier: Expr, value: Expr| Expr::from(true).select(value, earlier);
        let all = self.products.concat().into_iter().fold(self.rss(), after);
        self.products.iter_mut().flatten().for_each(|product| *product = after(all, *product));
    }

    /// Adds the row of an observation.
    pub fn add(&mut self, row: &Row) {
        for (products, &first) in zip(&mut self.products, &row.entries) {
            zip(products, &row.entries).for_each(|(sum, &second)| *sum = first.fma(second, *sum));
        }
        self.observed = row.observed.fma(row.observed, self.observed);
        self.count += row.is_present.select(1.0, 0.0);
    }
}

impl Values for Sums {
    fn values_mut(&mut self) -> Vec<&mut Expr> {
        self.products.iter_mut().flatten().chain([&mut self.observed, &mut self.count]).collect()
    }
}

/// What an observation adds. It is all zeros if the observation is skipped.
pub(super) struct Row {
    entries: Vec<Expr>,
    observed: Expr,
    is_present: Expr,
}

/// A model with its derivatives.
pub(super) struct Model {
    /// Gives the derivative by each parameter, then the value, and then whether that is not missing.
    function: Function,
    /// The position of each parameter among the inputs.
    parameters: Vec<usize>,
}

impl Model {
    pub fn new<T>(model: &Function, parameters: &[Parameter<T>]) -> Result<Model> {
        let parameters = Vec::from_iter(parameters.iter().map(|parameter| parameter.input));
        let function = Function::build_with(room_for_fits(model.limits(), parameters.len()), || {
            let inputs = Vec::from_iter(model.inputs().iter().map(|name| Expr::input(name)));
            let value = model.apply(&inputs)?[0];
            let outputs = parameters.iter().map(|&input| value.diff(inputs[input])).chain([value]);
            Ok::<_, FormulaError>(match model.has_missing_words() {
                true => Vec::from_iter(outputs.map(|output| output.coalesce(0.0)).chain([!value.isnull()])),
                false => Vec::from_iter(outputs.chain([true.into()])),
            })
        })?;
        Ok(Model { function, parameters })
    }

    /// The row for some `readings`, with the parameters at `point`, and with its derivatives taken in `basis`.
    pub fn row(&self, readings: &Observations<Reading>, point: &[Expr], basis: &Triangle) -> Result<Row> {
        let mut variables = readings.variables.iter().map(Reading::widened);
        let argument = |input| match self.parameters.iter().position(|&own| own == input) {
            Some(parameter) => point[parameter],
            None => variables.next().expect("every other input is a variable"),
        };
        let outputs = self.function.apply(&Vec::from_iter((0..self.function.inputs().len()).map(argument)))?;
        let [slopes @ .., value, is_known] = &outputs[..] else { unreachable!("the function has those outputs") };

        let can_be_nan = readings.iter().filter(|reading| reading.is_float && reading.is_aligned);
        let is_present = can_be_nan.fold(*is_known, |all, reading| all & reading.value.equal(reading.value));
        let is_valid = readings.validity.map(|validity| validity.value.not_equal(0));
        let sigma = readings.sigma.map(|sigma| sigma.value.cast(DType::F64));
        let has_weight = sigma.map(|sigma| !sigma.isinf());
        let is_present = is_valid.into_iter().chain(has_weight).fold(is_present, |all, holds| all & holds);

        let weight = sigma.map(|sigma| 1.0 / sigma);
        let weighted = |value: Expr| is_present.select(weight.map_or(value, |weight| value * weight), 0.0);
        let observed = readings.observed.value.cast(DType::F64);
        let mut entries = basis.coordinates_of(slopes.iter().map(|slope| weighted(slope.cast(DType::F64))));
        entries.push(weighted(observed - value.cast(DType::F64)));
        Ok(Row { entries, observed: weighted(observed), is_present })
    }
}
