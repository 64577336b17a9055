//! What fits give.

use std::fmt;

use crate::{Array, Error, Result};

/// How a fit ended. Unless it converged, its values, errors, covariances and sum of squares are NaN.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Outcome {
    /// It found a minimum, which determines every parameter.
    Converged = 0,
    /// It has fewer observations than parameters.
    TooFewObservations = 1,
    /// The data, the model or a derivative is infinite or NaN at the start, or wherever the search would go next.
    NotFinite = 2,
    /// Where the search ended, the data do not determine every parameter.
    Singular = 3,
    /// No step lowers the sum of squares, although the derivatives say that one should.
    Stalled = 4,
    /// It ran out of iterations.
    Unfinished = 5,
}

impl Outcome {
    /// Every outcome, in the order of their numbers.
    pub const ALL: [Outcome; 6] = {
        use Outcome::*;
        [Converged, TooFewObservations, NotFinite, Singular, Stalled, Unfinished]
    };
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Outcome::Converged => "converged",
            Outcome::TooFewObservations => "too few observations",
            Outcome::NotFinite => "not finite",
            Outcome::Singular => "singular",
            Outcome::Stalled => "stalled",
            Outcome::Unfinished => "unfinished",
        })
    }
}

/// Where things are among the rows of a [table](super::Problem::table_shape). The parameters' values come first.
pub(super) struct Rows {
    errors: usize,
    covariances: usize,
    rss: usize,
    observations: usize,
    iterations: usize,
    outcome: usize,
    pub count: usize,
}

impl Rows {
    pub fn new(parameters: usize) -> Rows {
        let (errors, covariances, rss) = (parameters, 2 * parameters, parameters * (2 + parameters));
        Rows { errors, covariances, rss, observations: rss + 1, iterations: rss + 2, outcome: rss + 3, count: rss + 4 }
    }
}

/// The results of some fits. Each slice and iterator has an item for each fit, in row-major order.
#[derive(Clone, Debug)]
pub struct Fits {
    names: Vec<String>,
    table: Array,
}

impl Fits {
    pub(super) fn new(names: Vec<String>, table: Array) -> Fits {
        Fits { names, table }
    }

    /// The names of the parameters, in the order that their starts were given.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// The shape of the fits, which is empty if there is just one.
    pub fn shape(&self) -> &[usize] {
        &self.table.shape()[1..]
    }

    /// The fitted values of a parameter.
    pub fn values(&self, name: &str) -> Result<&[f64]> {
        Ok(self.row(self.position(name)?))
    }

    /// Its standard errors. With no more observations than parameters they are infinite, unless `sigma` is absolute.
    pub fn errors(&self, name: &str) -> Result<&[f64]> {
        Ok(self.row(self.rows().errors + self.position(name)?))
    }

    /// The covariances of two parameters.
    pub fn covariances(&self, first: &str, second: &str) -> Result<&[f64]> {
        Ok(self.row(self.rows().covariances + self.position(first)? * self.names.len() + self.position(second)?))
    }

    /// The sums of the squared residuals, each of which was first divided by its `sigma`.
    pub fn rss(&self) -> &[f64] {
        self.row(self.rows().rss)
    }

    /// How many observations were not skipped.
    pub fn observations(&self) -> impl ExactSizeIterator<Item = usize> {
        self.row(self.rows().observations).iter().map(|&count| count as usize)
    }

    /// How many times the model and its derivatives were evaluated.
    pub fn iterations(&self) -> impl ExactSizeIterator<Item = u32> {
        self.row(self.rows().iterations).iter().map(|&count| count as u32)
    }

    /// How each fit ended.
    pub fn outcomes(&self) -> impl ExactSizeIterator<Item = Outcome> {
        self.row(self.rows().outcome).iter().map(|&number| Outcome::ALL[number as usize])
    }

    /// Whether each fit converged.
    pub fn converged(&self) -> impl ExactSizeIterator<Item = bool> {
        self.outcomes().map(|outcome| outcome == Outcome::Converged)
    }

    fn rows(&self) -> Rows {
        Rows::new(self.names.len())
    }

    fn row(&self, row: usize) -> &[f64] {
        let fits: usize = self.shape().iter().product();
        &bytemuck::cast_slice(self.table.bytes())[row * fits..][..fits]
    }

    fn position(&self, name: &str) -> Result<usize> {
        let position = self.names.iter().position(|own| own == name);
        position.ok_or_else(|| Error::Argument(format!("`{name}` is not a parameter of the fit")))
    }
}
