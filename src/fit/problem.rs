//! What is to be fitted.

use super::results::Rows;
use crate::array::shape::{Dims, Shown};
use crate::run::Kind;
use crate::{Arg, Error, Result};

/// Observations, and the parameters to fit to them.
///
/// The observations of a fit lie along the last axis, and every other position is a fit of its own. An observation is
/// skipped if it is NaN, or its `sigma` or one of its variables is.
///
/// A variable, a `sigma` or a validity broadcasts to the shape of the observations, except that one with a single axis
/// lies along [theirs](Self::axis). A start or a bound is a number, or an array that broadcasts to the shape of the fits.
#[derive(Clone, Debug)]
#[must_use]
pub struct Problem<'a> {
    pub(super) observed: Arg<'a>,
    pub(super) starts: Vec<(&'a str, Arg<'a>)>,
    pub(super) bounds: Vec<(&'a str, [Arg<'a>; 2])>,
    pub(super) sigma: Option<Arg<'a>>,
    pub(super) is_sigma_absolute: bool,
    pub(super) validity: Option<Arg<'a>>,
    pub(super) max_iterations: u32,
    axes: Dims<isize>,
}

impl<'a> Problem<'a> {
    /// The usual limit on the iterations of a fit.
    pub const DEFAULT_MAX_ITERATIONS: u32 = 5000;

    /// A problem with these observations, and no parameters yet.
    pub fn new(observed: impl Into<Arg<'a>>) -> Self {
        Problem {
            observed: observed.into(),
            starts: Vec::new(),
            bounds: Vec::new(),
            sigma: None,
            is_sigma_absolute: false,
            validity: None,
            max_iterations: Self::DEFAULT_MAX_ITERATIONS,
            axes: [-1][..].into(),
        }
    }

    /// Makes an input of the model the next parameter, and gives the value that its search starts from.
    pub fn start(mut self, name: &'a str, value: impl Into<Arg<'a>>) -> Self {
        self.starts.push((name, value.into()));
        self
    }

    /// Keeps a parameter from `lower` to `upper`, either of which may be infinite.
    pub fn bounds(mut self, name: &'a str, lower: impl Into<Arg<'a>>, upper: impl Into<Arg<'a>>) -> Self {
        self.bounds.push((name, [lower.into(), upper.into()]));
        self
    }

    /// Divides each residual by the standard deviation of its observation.
    pub fn sigma(mut self, sigma: impl Into<Arg<'a>>) -> Self {
        self.sigma = Some(sigma.into());
        self
    }

    /// Whether the errors follow from `sigma` alone. By default they are scaled by the scatter of the residuals.
    pub fn absolute_sigma(mut self, is_absolute: bool) -> Self {
        self.is_sigma_absolute = is_absolute;
        self
    }

    /// Skips the observations at which these booleans are false. They may be a [bitmap](crate::View::bits).
    pub fn validity(mut self, validity: impl Into<Arg<'a>>) -> Self {
        self.validity = Some(validity.into());
        self
    }

    /// The axis that the observations of a fit lie along. A negative one counts from the end.
    pub fn axis(self, axis: isize) -> Self {
        self.axes(&[axis])
    }

    /// The same for observations that fill several axes, as the pixels of a spot do.
    pub fn axes(mut self, axes: &[isize]) -> Self {
        self.axes = axes.into();
        self
    }

    /// Gives a fit up once it has evaluated the model so many times.
    pub fn max_iterations(mut self, iterations: u32) -> Self {
        self.max_iterations = iterations;
        self
    }

    /// The shape of the table that [`fit_into`](super::Fit::fit_into) fills: a count of rows, and then the shape of the fits.
    ///
    /// The rows are each parameter's value, each one's error, the covariances in row-major order, and last the sum of
    /// squares, the count of observations, the count of iterations and the number of the [`Outcome`](super::Outcome).
    pub fn table_shape(&self) -> Result<Vec<usize>> {
        let (shape, axes) = self.shape_and_axes()?;
        let fits = shape.iter().enumerate().filter(|(axis, _)| !axes.contains(axis)).map(|(_, &extent)| extent);
        Ok([Rows::new(self.starts.len()).count].into_iter().chain(fits).collect())
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &'a str> + Clone {
        self.starts.iter().map(|&(name, _)| name)
    }

    /// The shape of all the observations, and in order the axes that those of one fit lie along.
    pub(super) fn shape_and_axes(&self) -> Result<(Dims<usize>, Dims<usize>)> {
        let shape: Dims<usize> = match &self.observed.0 {
            Kind::Slice(view) | Kind::View(view) => view.shape().into(),
            Kind::Range(range) => range.counter().shape,
            Kind::Scalar(_) | Kind::Output(_) => Dims::new(),
        };
        let rank = shape.len() as isize;
        let counted_from_first = |&axis: &isize| match (-rank..rank).contains(&axis) {
            true => Ok(axis.rem_euclid(rank) as usize),
            false => Err(Error::Shape(format!("observations of shape {} have no axis {axis}", Shown(&shape)))),
        };
        let mut axes: Dims<usize> = self.axes.iter().map(counted_from_first).collect::<Result<_>>()?;
        axes.sort_unstable();
        if axes.is_empty() || axes.windows(2).any(|pair| pair[0] == pair[1]) {
            return Err(Error::Shape("the observations need at least one axis, and none can be named twice".into()));
        }
        Ok((shape, axes))
    }
}
