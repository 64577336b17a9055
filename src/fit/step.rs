//! The step that is best for the linear model, within the trust region and the bounds.
//!
//! A step's *length* is measured with each parameter multiplied by its *scale*, so the parameters' units do not matter.
//! The step of Gauss and Newton is taken if it is no longer than the region's radius. Otherwise it is *damped*: the
//! equation "this parameter stays" is added for each, with a weight that Newton's method raises until the step fits.
//!
//! If that step would leave the bounds, it goes as far as the first that it meets. That parameter is *pinned* there by an
//! equation of overwhelming weight, and the others go on towards what is best for them then.

use std::iter::zip;

use super::data::Parameter;
use super::triangle::Triangle;
use super::values::{Values, any, real, weighted_squares};
use crate::{DType, Expr, Result};

/// A step may be this many times as long as the radius.
const SLACK: f64 = 1.1;
/// The damping of a pinned parameter.
const OVERWHELMING: f64 = 1e40;
/// The most times that the damping is raised. It seldom takes more than three.
const MOST_DAMPINGS: i32 = 30;

/// Where a step starts, and how far it may go.
pub(super) struct Region<'a> {
    pub parameters: &'a [Parameter<Expr>],
    pub centre: &'a [Expr],
    pub triangle: &'a Triangle,
    pub squared_scales: &'a [Expr],
    pub radius: Expr,
    /// A change in the sum of squares that is too small to be seen.
    pub resolution: Expr,
}

/// A step, with what the linear model expects of it.
#[derive(Clone)]
pub(super) struct Step {
    /// The parameters after it.
    pub end: Vec<Expr>,
    pub length: Expr,
    /// Half the rate at which it begins to lower the sum of squares, and by how much it lowers that.
    pub slope: Expr,
    pub gain: Expr,
}

impl Step {
    /// The step that stays at a point. Any lowering of the sum of squares is more than it promises.
    pub fn to(point: Vec<Expr>) -> Step {
        Step { end: point, length: real(0.0), slope: real(0.0), gain: real(0.0) }
    }
}

impl Values for Step {
    fn values_mut(&mut self) -> Vec<&mut Expr> {
        self.end.iter_mut().chain([&mut self.length, &mut self.slope, &mut self.gain]).collect()
    }
}

pub(super) struct Proposal {
    pub step: Step,
    pub is_damped: Expr,
    /// The gain of the undamped step in the parameters that no bound holds back. It is 0 at a minimum.
    pub ideal_gain: Expr,
}

/// The variables of the loop that damps and pins.
#[derive(Clone)]
struct Round {
    /// The change in each parameter so far. It keeps within the bounds.
    changes: Vec<Expr>,
    damping: Expr,
    /// The bound that each parameter is pinned to, or NaN. It is kept only for those that have bounds.
    pins: Vec<Option<Expr>>,
    ideal_gain: Expr,
    /// Whether the damping is final, and whether the whole step is.
    is_damping_settled: Expr,
    is_settled: Expr,
}

impl Values for Round {
    fn values_mut(&mut self) -> Vec<&mut Expr> {
        let Round { changes, damping, pins, ideal_gain, is_damping_settled, is_settled } = self;
        let lists = changes.iter_mut().chain(pins.iter_mut().flatten());
        lists.chain([damping, ideal_gain, is_damping_settled, is_settled]).collect()
    }
}

impl Parameter<Expr> {
    /// The value within the bounds that is nearest to `value`.
    pub fn clipped(&self, value: Expr) -> Expr {
        let value = self.lower.map_or(value, |lower| value.max(lower));
        self.upper.map_or(value, |upper| value.min(upper))
    }

    /// Whether `value` is outside the bounds, if there are any.
    fn excludes(&self, value: Expr) -> Option<Expr> {
        let tests = [self.lower.map(|lower| value.lt(lower)), self.upper.map(|upper| value.gt(upper))];
        tests.into_iter().flatten().reduce(|below, above| below | above)
    }
}

impl Region<'_> {
    /// The step to try. Where it is not `is_wanted` it means nothing, and takes little time.
    pub fn propose(&self, is_wanted: Expr) -> Result<Proposal> {
        let changes = self.triangle.solution();
        let crosses = zip(self.parameters, self.ends(&changes)).filter_map(|(parameter, end)| parameter.excludes(end));
        let is_settled = !is_wanted | !(any(crosses) | self.is_too_long(&changes));
        let first = Round {
            ideal_gain: self.triangle.slope_and_gain(&changes).1,
            is_settled,
            is_damping_settled: false.into(),
            damping: real(0.0),
            pins: self.pressed_bounds(),
            changes: changes.map(|change| is_settled.select(change, 0.0)),
        };
        // A count of 64 bits leaves the kernel no narrow numbers, which would double the points in each of its steps.
        let most_rounds = real(f64::from(MOST_DAMPINGS) + self.parameters.len() as f64).cast(DType::I64);
        let (_, last) =
            first.repeat(most_rounds, |_, round| !round.is_settled, |at, round| Ok(self.next(at, round)))?;

        let ends = zip(self.parameters, self.ends(&last.changes)).zip(&last.pins).map(|((parameter, end), pin)| {
            // A sum might miss the bound by a rounding.
            let is_pinned = |pin: Expr| !first.is_settled & !pin.isnan();
            parameter.clipped(pin.map_or(end, |pin| is_pinned(pin).select(pin, end)))
        });
        let (slope, gain) = self.triangle.slope_and_gain(&last.changes);
        let step = Step { end: ends.collect(), length: self.squared_length(&last.changes).sqrt(), slope, gain };
        Ok(Proposal { step, is_damped: last.damping.gt(0.0), ideal_gain: last.ideal_gain })
    }

    fn ends(&self, changes: &[Expr]) -> Vec<Expr> {
        zip(self.centre, changes).map(|(&start, &change)| start + change).collect()
    }

    fn squared_length(&self, changes: &[Expr]) -> Expr {
        weighted_squares(self.squared_scales, changes)
    }

    fn is_too_long(&self, changes: &[Expr]) -> Expr {
        self.squared_length(changes).gt((self.radius * SLACK).square())
    }

    /// For each parameter that has bounds, the one that it lies against and is pushed towards, or NaN.
    fn pressed_bounds(&self) -> Vec<Option<Expr>> {
        let pressed = |(at, descent): (usize, Expr)| {
            let sides = [(self.parameters[at].lower, descent.lt(0.0)), (self.parameters[at].upper, descent.gt(0.0))];
            sides.into_iter().fold(None, |pin: Option<Expr>, (bound, is_pushed)| {
                let Some(bound) = bound else { return pin };
                // Closing the gap would make no change that could be seen.
                let gap = bound - self.centre[at];
                let is_against = (self.squared_scales[at].fma(gap, descent) * gap).le(self.resolution * 0.25);
                Some((is_pushed & is_against).select(bound, pin.unwrap_or(real(f64::NAN))))
            })
        };
        self.triangle.descents().into_iter().enumerate().map(pressed).collect()
    }

    /// Solves for the step with the damping and the pins so far, and then adds to one of those if it needs to.
    fn next(&self, index: Expr, round: Round) -> Round {
        let mut triangle = self.triangle.clone();
        for (unknown, (&scale, pin)) in zip(self.squared_scales, &round.pins).enumerate() {
            let free = vec![real(0.0), round.damping];
            let pinned = |pin: Expr| free.if_else(pin.isnan(), &vec![pin - self.centre[unknown], real(OVERWHELMING)]);
            let equation = pin.map_or(free.clone(), pinned);
            triangle.add_equation(unknown, equation[0], equation[1] * scale);
        }
        let changes = triangle.solution();

        // The inverse of the length is nearly linear in the damping, and Newton's method never overshoots on it.
        let length = self.squared_length(&changes).sqrt();
        let direction = zip(self.squared_scales, &changes).map(|(&scale, &change)| scale * (change * (1.0 / length)));
        let raised = round.damping + (length / self.radius - 1.0) / triangle.inverse_form(direction);
        let raises = self.is_too_long(&changes) & !round.is_damping_settled & index.lt(MOST_DAMPINGS - 1);

        let ideal_gain = index.equal(0).select(self.triangle.slope_and_gain(&changes).1, round.ideal_gain);
        let damped = Round { damping: raised, ideal_gain, ..round.clone() };
        damped.if_else(raises, &self.towards(&changes, Round { ideal_gain, is_damping_settled: true.into(), ..round }))
    }

    /// Takes the step on towards these changes, as far as the bounds allow, and pins the parameter that meets one.
    fn towards(&self, wanted: &[Expr], mut round: Round) -> Round {
        let ends = self.ends(wanted);
        // The share of the way at which each parameter meets a bound, or infinity.
        let meeting = |at: usize| {
            let (parameter, so_far) = (&self.parameters[at], round.changes[at]);
            let share = (parameter.clipped(ends[at]) - self.centre[at] - so_far) / (wanted[at] - so_far);
            let meets = parameter.excludes(ends[at])? & round.pins[at]?.isnan();
            Some(meets.select(share.fmax(0.0), f64::INFINITY))
        };
        let meetings = Vec::from_iter((0..wanted.len()).map(meeting));
        let Some(first) = meetings.iter().flatten().copied().reduce(Expr::min) else {
            return Round { changes: wanted.into(), is_settled: true.into(), ..round };
        };
        round.is_settled = first.isinf();
        for (at, meeting) in meetings.into_iter().enumerate() {
            let so_far = round.changes[at];
            round.changes[at] = round.is_settled.select(wanted[at], first.fma(wanted[at] - so_far, so_far));
            if let (Some(pin), Some(meeting)) = (&mut round.pins[at], meeting) {
                *pin = (meeting.equal(first) & !round.is_settled).select(self.parameters[at].clipped(ends[at]), *pin);
            }
        }
        round
    }
}
