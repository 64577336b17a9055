//! The search for a minimum: it judges each step by the sums at its end, and decides when and how a fit ends.
//!
//! The trust region follows Moré (1978). A search is *bold* at first, which is quickest from a fair start. If that
//! fails, it begins again and is *cautious*.

use std::iter::zip;

use super::Outcome;
use super::data::Parameter;
use super::step::{Proposal, Region, Step};
use super::sums::Sums;
use super::triangle::Triangle;
use super::values::{Values, any, real, weighted_squares};
use crate::{Expr, Result};

/// The first radius of a cautious search, in lengths of the start.
const CAUTIOUS: f64 = 0.1;
/// A cautious search starts this far inside a bound, relative to its size. Models are often infinite just there.
const CLEARANCE: f64 = 1e-6;
/// The most times that the sums at one point are taken again in a better basis. Each gains about six digits.
const MOST_REFINEMENTS: f64 = 3.0;
/// A step is taken if it lowers the sum of squares by this share of what it promised.
const LEAST_GAIN: f64 = 1e-4;
/// The radius shrinks after a step that gains less than the first share of that, and grows from the second on.
const POOR_GAIN: f64 = 0.25;
const GOOD_GAIN: f64 = 0.75;

/// A fit has converged once a step could lower the sum of squares by no more than this share of it. Each parameter is
/// then nearer to the minimum than 10^-7 of its error, times the root of the count of observations.
const TOLERANCE: f64 = 1e-14;
/// Or by this share, if the gains fall so quickly that the one after that step would be within the tolerance.
const TOLERANCE_AHEAD: f64 = 1e-10;
/// That last step must also be short, since the errors are found at its start. Its squared length may be this share.
const SHORT_STEP: f64 = 3e-9;
/// The sum of squares is level if no parameter could lower it by more than this share, with the others held.
const LEVEL: f64 = 1e-11;
/// A fit is as good as exact if the squared residuals are no more than this share of the squared observations.
const NEARLY_EXACT: f64 = 1e-12;
/// The model's values are taken to be off by this share of their size.
const ROUNDING: f64 = 2.0 * f64::EPSILON;
/// A fit is singular if the other parameters inflate the variance of one so many times. Four digits of it are left then.
const MOST_INFLATION: f64 = 1e24;
/// The same for a search that has got stuck. It does so where two terms merge into one, which leaves their shares open.
const MOST_INFLATION_IF_STUCK: f64 = 1e19;

/// The state of one fit between two trips over its observations. Every value is an `f64`.
#[derive(Clone)]
pub(super) struct Search {
    /// The best parameters so far, and the sum of squares and the linear model there. The sum starts as infinity.
    best: Vec<Expr>,
    rss: Expr,
    triangle: Triangle,
    /// The step whose end is to be measured next.
    step: Step,
    /// How many times in a row the sums have been taken at `best`, if they are to be taken there again.
    refinements: Expr,
    /// For each parameter, the greatest squared length that its column of the Jacobian has had.
    squared_scales: Vec<Expr>,
    radius: Expr,
    /// The squares of the observations and of the first residuals, added up.
    first_size: Expr,
    /// The last [ideal gain](Proposal::ideal_gain), as a share of the sum of squares.
    last_share: Expr,
    /// 1 once the search is cautious.
    caution: Expr,
    /// The limit that the [report](Self::report) applies, which depends on how the search ended.
    most_inflation: Expr,
    observations: Expr,
    outcome: Expr,
}

impl Values for Search {
    fn values_mut(&mut self) -> Vec<&mut Expr> {
        let Search { best, rss, triangle, step, refinements, squared_scales, radius, .. } = self;
        let lists = best.iter_mut().chain(triangle.values_mut()).chain(step.values_mut()).chain(squared_scales);
        let others = [&mut self.first_size, &mut self.last_share, &mut self.caution, &mut self.observations];
        lists
            .chain([rss, refinements, radius])
            .chain(others)
            .chain([&mut self.most_inflation, &mut self.outcome])
            .collect()
    }
}

fn number_of(outcome: Outcome) -> Expr {
    real(f64::from(outcome as u8))
}

/// The number of the first outcome whose condition holds, or else `otherwise`.
fn first_of<const N: usize>(outcomes: [(Expr, Outcome); N], otherwise: Expr) -> Expr {
    outcomes.into_iter().rfold(otherwise, |later, (holds, outcome)| holds.select(number_of(outcome), later))
}

impl Search {
    pub fn new(parameters: &[Parameter<Expr>]) -> Search {
        // Bounds that leave no room can come in arrays, and fail only their own fits.
        let start = |parameter: &Parameter<Expr>| match (parameter.lower, parameter.upper) {
            (Some(lower), Some(upper)) => lower.lt(upper).select(parameter.clipped(parameter.start), f64::NAN),
            _ => parameter.clipped(parameter.start),
        };
        let (best, zero) = (Vec::from_iter(parameters.iter().map(start)), real(0.0));
        Search {
            rss: real(f64::INFINITY),
            triangle: Triangle::empty(best.len()),
            step: Step::to(best.clone()),
            refinements: zero,
            squared_scales: vec![zero; best.len()],
            radius: zero,
            first_size: zero,
            last_share: zero,
            caution: zero,
            most_inflation: real(MOST_INFLATION),
            observations: zero,
            outcome: number_of(Outcome::Unfinished),
            best,
        }
    }

    /// This search, begun again with caution.
    fn cautious(&self, parameters: &[Parameter<Expr>]) -> Search {
        let inside = |(parameter, start): (&Parameter<Expr>, Expr)| {
            let [lower, upper] = [(parameter.lower, f64::NEG_INFINITY), (parameter.upper, f64::INFINITY)]
                .map(|(bound, none)| bound.unwrap_or(real(none)));
            let size = start.equal(0.0).select(1.0, start.abs()).min(upper - lower);
            start
                .equal(lower)
                .select(size.fma(CLEARANCE, start), start.equal(upper).select(size.fma(-CLEARANCE, start), start))
        };
        let Search { best, rss, squared_scales, refinements, outcome, .. } = Search::new(parameters);
        let step = Step::to(zip(parameters, best).map(inside).collect());
        Search { rss, step, squared_scales, refinements, outcome, caution: real(1.0), ..self.clone() }
    }

    pub fn is_unfinished(&self) -> Expr {
        self.outcome.equal(number_of(Outcome::Unfinished))
    }

    /// The same on the host, given a number for each of a search's [values](Values::values). The outcome is the last.
    pub fn is_unfinished_in(numbers: &[f64]) -> bool {
        numbers.last() == Some(&f64::from(Outcome::Unfinished as u8))
    }

    /// Where the next sums are to be taken, and in which basis.
    pub fn point_and_basis(&self) -> (&[Expr], Triangle) {
        (&self.step.end, self.triangle.if_else(self.refinements.gt(0.0), &Triangle::empty(self.best.len())))
    }

    /// The search once it has seen those sums.
    pub fn advance(&self, parameters: &[Parameter<Expr>], sums: &Sums) -> Result<Search> {
        let (is_finite, is_first) = (sums.is_finite(), self.rss.isinf());
        let gain = self.rss - sums.rss();
        let is_accepted = is_finite & (gain.gt(self.step.gain.abs() * LEAST_GAIN) | self.refinements.gt(0.0));
        let mut next = self.moved(sums).if_else(is_accepted, &Search { refinements: real(0.0), ..self.clone() });
        next.observations = sums.count;
        next.first_size = is_first.select(sums.rss() + sums.observed, self.first_size);
        next.radius = is_first.select(next.first_radius(), self.radius_after(is_finite.select(gain, f64::NAN)));

        // What rounding does to the residuals, and so to the sum of their squares.
        let columns = next.triangle.squared_columns();
        let noise = (sums.observed + weighted_squares(&columns, &next.best)).sqrt() * ROUNDING;
        let resolution = noise.fma(next.rss.sqrt() + noise, next.rss * TOLERANCE);
        let Search { best: centre, triangle, squared_scales, radius, .. } = &next;
        let is_measured = next.refinements.equal(0.0);
        let region = Region { parameters, centre, triangle, squared_scales, radius: *radius, resolution };
        let Proposal { step, is_damped, ideal_gain } = region.propose(is_measured)?;

        let share = ideal_gain / next.rss;
        let is_small = share.le(TOLERANCE_AHEAD) & step.length.square().le(next.rss * SHORT_STEP);
        let is_closing_in = !is_damped & is_small & share.square().le(self.last_share * TOLERANCE);
        let has_arrived = is_measured & (ideal_gain.le(resolution) | is_closing_in);
        // At a corner of the model, or where its rounding is coarse, no step works although the minimum is near.
        let is_stuck = !is_accepted & is_damped & step.gain.abs().le(resolution);
        // It is near if the step that is left would be within about two standard errors.
        let is_near = share.le((4.0 / sums.count).min(0.5)) | next.rss.le(sums.observed * NEARLY_EXACT);
        // Where two columns become parallel at the minimum, the linear model promises a gain that is not there.
        let is_near = is_near | next.is_level(&columns) & resolution.le(next.rss * (2.0 * TOLERANCE));
        let has_ended = has_arrived | is_stuck;
        let outcomes = [
            (sums.count.lt(parameters.len() as f64), Outcome::TooFewObservations),
            (!is_finite & (is_first | is_stuck & !has_arrived) | !step.length.isfinite(), Outcome::NotFinite),
            (has_ended & next.has_idle_parameter(parameters, &columns, sums), Outcome::Singular),
            (has_arrived | is_stuck & is_near, Outcome::Converged),
            (is_stuck, Outcome::Stalled),
        ];
        next.outcome = first_of(outcomes, self.outcome);
        next.most_inflation = has_arrived.select(real(MOST_INFLATION), MOST_INFLATION_IF_STUCK);
        next.last_share = is_measured.select(share, self.last_share);
        // The last step is too small for its gain to be seen, so it is taken on trust.
        let stays = !is_measured | has_ended & (is_damped | step.gain.lt(0.0));
        next.step = Step::to(next.best.clone()).if_else(stays, &step);

        let has_failed = next.outcome.ge(number_of(Outcome::NotFinite)) & !next.is_unfinished();
        Ok(next.cautious(parameters).if_else(has_failed & self.caution.equal(0.0), &next))
    }

    /// The search with the end of its step as the best point.
    fn moved(&self, sums: &Sums) -> Search {
        let (triangle, is_doubtful) = Triangle::of(sums, &self.point_and_basis().1);
        let is_refined = !is_doubtful | self.refinements.equal(MOST_REFINEMENTS);
        let scales = zip(&self.squared_scales, triangle.squared_columns()).map(|(scale, column)| scale.max(column));
        Search {
            best: self.step.end.clone(),
            rss: sums.rss(),
            refinements: is_refined.select(0.0, self.refinements + 1.0),
            squared_scales: scales.collect(),
            triangle,
            ..self.clone()
        }
    }

    /// A bold search may double the parameters, or go as far as explaining the residuals could take it.
    fn first_radius(&self) -> Expr {
        let (start, residuals) = (weighted_squares(&self.squared_scales, &self.best).sqrt(), self.rss.sqrt());
        self.caution.equal(0.0).select(start.max(residuals), start.gt(0.0).select(start, residuals) * CAUTIOUS)
    }

    /// The radius once the step has proved to have this gain, which is NaN if the model is not finite at its end.
    fn radius_after(&self, gain: Expr) -> Expr {
        let Step { length, slope, gain: promised, .. } = self.step;
        // The minimum of the parabola that has the slope at the start of the step, and the value at its end.
        let shrunk = (slope / slope.fma(2.0, -gain)).fmax(0.1).min(0.5) * length.min(self.radius);
        let grown = gain.ge(promised * GOOD_GAIN).select(self.radius.max(length * 2.0), self.radius);
        let is_fair = promised.gt(0.0) & gain.gt(promised * POOR_GAIN);
        self.refinements.gt(0.0).select(self.radius, is_fair.select(grown, shrunk))
    }

    /// Whether the sum of squares is level at the best point, given the squared lengths of the `columns`.
    fn is_level(&self, columns: &[Expr]) -> Expr {
        let slopes = |(descent, &column): (Expr, &Expr)| descent.square().gt(column * (self.rss * LEVEL));
        !any(zip(self.triangle.descents(), columns).map(slopes))
    }

    /// Whether some parameter has no effect of its own at the best point, given the squared lengths of the `columns`.
    fn has_idle_parameter(&self, parameters: &[Parameter<Expr>], columns: &[Expr], sums: &Sums) -> Expr {
        /// A column has faded if its square has shrunk to this share of its greatest, allowing for the whole fit's scale.
        const FADED: f64 = 1e-14;
        /// A parameter's *effect* is the square of its column times its value. It is slight below this share of the
        /// squared observations and residuals, and unseen below the next share of the squared residuals alone.
        const SLIGHT: f64 = 1e-10;
        const UNSEEN: f64 = 1e-16;
        let size = self.rss + sums.observed;
        let is_idle = |at: usize| {
            let (column, value, start) = (columns[at], self.best[at], parameters[at].start);
            // The search has switched it off, as it does a rate whose amplitude goes to 0.
            let has_faded = (column * (self.first_size / size)).lt(self.squared_scales[at] * FADED);
            // It never had any, as with a peak that starts far from the data.
            let is_unseen = start.not_equal(0.0) & (column * start * start).lt(self.rss * UNSEEN);
            let effect = column * value * value;
            has_faded & effect.lt(size * SLIGHT) | is_unseen & effect.lt(self.rss * UNSEEN)
        };
        any(self.triangle.dependent().chain((0..columns.len()).map(is_idle)))
    }

    /// The rows of the [table](super::Problem::table_shape) of a search that has ended.
    pub fn report(&self, iterations: Expr, is_sigma_absolute: bool) -> Vec<Expr> {
        let (inverse, size) = (self.triangle.inverse(), self.best.len());
        let columns = self.triangle.squared_columns();
        let is_singular = any((0..size).map(|at| !(inverse[at][at] * columns[at]).lt(self.most_inflation)));
        let has_converged = self.outcome.equal(number_of(Outcome::Converged));
        let outcome = first_of([(has_converged & is_singular, Outcome::Singular)], self.outcome);

        let (rss, freedom) = ((self.rss - self.step.gain).max(0.0), self.observations - size as f64);
        let covariance = |entry: Expr| match is_sigma_absolute {
            true => entry,
            false => freedom.gt(0.0).select(entry * (rss / freedom), f64::INFINITY),
        };
        let errors = (0..size).map(|at| covariance(inverse[at][at]).sqrt());
        let answers = self.step.end.iter().copied().chain(errors).chain(inverse.concat().into_iter().map(covariance));
        let answers = answers.chain([rss]).map(|answer| (has_converged & !is_singular).select(answer, f64::NAN));
        answers.chain([self.observations, iterations, outcome]).collect()
    }
}
