//! Debye's expansions (DLMF 10.19(ii) and 10.41(ii)).
//!
//! They are series in the inverse of the *radius*, which is the square root of |order^2 - x^2|, or of order^2 + x^2 for the
//! modified functions. So they need a large order or a large argument. The ordinary functions oscillate while the order is
//! below the argument, and are *monotonic* above it. Near that *turning point* the series fail, and the recurrence goes
//! there from an order at which they hold.

use super::recurrence::{Corrections, DOWN, Pair, UP};
use crate::math::fitted::{
    DEBYE_SLOPE_EVEN, DEBYE_SLOPE_ODD, DEBYE_VALUE_EVEN, DEBYE_VALUE_ODD, ROOT_TWO_OVER_PI, SIXTEENTH_ANGLE,
    SIXTEENTH_ANGLE_TAIL,
};
use crate::math::float::{Float, horner, lit, surface, two_to};
use crate::math::lane::Real;
use crate::math::precise::Exponential;
use crate::math::real::{Angle, Power, Split, cbrt};
use crate::math::wide::Wide;

/// The error of an exponent or a phase grows with the order, and is about 2^-33 here.
pub const HIGHEST_ORDER: f64 = two_to(32);
/// From this radius on, the first term that the series of a modified function leaves out is below 2^-56.
const LEAST_RADIUS: f64 = 28.0;
/// The same holds for an ordinary one whose order is this many cube roots of x away from x.
const TURNING_WIDTH: f64 = 9.6;
/// On the monotonic side it must be this much further, which matters for a small x,
const MARGIN: f64 = 4.0;
/// and at least this high.
const LEAST_ORDER: f64 = 18.0;

/// Whether [`monotonic`] holds.
pub fn is_monotonic<D: Real, const MODIFIED: bool>(order: D, x: D) -> D::Bool {
    if MODIFIED {
        order.fma(order, x * x).over(LEAST_RADIUS * LEAST_RADIUS)
    } else {
        let distance = (order - x - MARGIN) * (1.0 / TURNING_WIDTH);
        order.over(LEAST_ORDER) & (distance * distance * distance).gt(x)
    }
}

/// The sums of a series' terms of even and of odd degree, without the leading 1.
#[derive(Clone, Copy)]
struct Sums<D> {
    even: D,
    odd: D,
}

struct Expansion<D> {
    radius: Wide<D>,
    of_value: Sums<D>,
    of_slope: Sums<D>,
}

impl<D: Real> Expansion<D> {
    /// `sign` is -1 where the functions oscillate, which makes the radius imaginary in the series, and 1 elsewhere.
    fn new<const MODIFIED: bool>(order: Wide<D>, x: D, sign: f64) -> Self {
        let square = if MODIFIED { order * order + Wide::product(x, x) } else { order.plus(-x) * order.plus(x) };
        let radius = square.normalised().times_exactly(lit(sign)).sqrt();
        let inverse = lit::<D>(1.0) / radius.hi;
        let w = inverse * inverse * sign;
        let q = order.hi * order.hi * w;
        let of_value =
            Sums { even: surface(w, q, DEBYE_VALUE_EVEN) * w, odd: surface(w, q, DEBYE_VALUE_ODD) * inverse };
        let of_slope =
            Sums { even: surface(w, q, DEBYE_SLOPE_EVEN) * w, odd: surface(w, q, DEBYE_SLOPE_ODD) * inverse };
        Expansion { radius, of_value, of_slope }
    }

    /// The logarithm of the exponential factor of the first kind.
    fn exponent(&self, order: Wide<D>, x: D) -> Wide<D> {
        let ratio = (self.radius + order).divided_by(x);
        let log = Split::of_normal(ratio.hi).half_log().times_exactly(lit(2.0));
        let exponent = self.radius - order * log.normalised().plus(ratio.lo / ratio.hi);
        exponent.normalised()
    }
}

/// `value` times the square root of 2 / (pi `radius`).
fn damped<D: Real>(value: Wide<D>, radius: Wide<D>) -> Wide<D> {
    (value * Wide::lit(ROOT_TWO_OVER_PI)).over(radius.sqrt())
}

/// `first` J + `second` Y, or the same of I and K, where [`is_monotonic`].
pub fn monotonic<D: Real, const MODIFIED: bool>(order: D, x: D, first: D, second: D) -> D {
    // Neither shrinking both arguments nor bounding x changes the side on which a result is out of range.
    let is_too_high = order.over(HIGHEST_ORDER);
    let x = D::select(is_too_high, x / order * HIGHEST_ORDER, x).at_least(two_to(-600)).at_most(two_to(40));
    let order = Wide::from(order.at_most(HIGHEST_ORDER));
    let expansion = Expansion::new::<MODIFIED>(order, x, 1.0);
    let (exponent, Sums { even, odd }) = (expansion.exponent(order, x), expansion.of_value);
    let second = if MODIFIED { Wide::half_turns(second * 0.5) } else { Wide::from(-second) };
    let first = damped(Wide::ordered_sum(lit(1.0), even + odd).times(first * 0.5), expansion.radius);
    let second = damped(Wide::ordered_sum(lit(1.0), even - odd) * second, expansion.radius);
    let value = Exponential::of(exponent).times_wide(first) + Exponential::of(-exponent).times_wide(second);
    D::select(is_too_high & !exponent.hi.abs().over(Power::<D>::FAR), lit(f64::NAN), value)
}

/// J or I, by the recurrence down from the first order that [`is_monotonic`]. `x` is at least 2.
pub fn from_above<D: Real, const MODIFIED: bool>(order: D, x: D) -> D {
    let lowest = match MODIFIED {
        true => (-x).fma(x, lit(LEAST_RADIUS * LEAST_RADIUS)).abs().sqrt(),
        false => cbrt(x).fma(lit(TURNING_WIDTH), x + MARGIN),
    };
    let steps = (lowest - order).ceil().max(lit(0.0));
    let start = Wide::sum(order, steps);
    let expansion = Expansion::new::<MODIFIED>(start, x, 1.0);
    let Expansion { radius, of_value, of_slope } = expansion;
    let gradient = radius.divided_by(x);
    let slope = gradient.hi + gradient.hi.fma(of_slope.even + of_slope.odd, gradient.lo);
    let value = Pair::from_slope(start, DOWN, x, of_value.even + of_value.odd + 1.0, slope).after::<MODIFIED>(steps);
    Exponential::of(expansion.exponent(start, x)).times_wide(damped((value * 0.5).into(), radius))
}

/// `first` J + `second` Y for an `x` of at least 32, by the recurrence up from the last order at which the series hold.
/// If `first` is not zero, the order must not exceed `x`.
pub fn oscillating<D: Real>(order: D, x: D, first: D, second: D) -> D {
    let steps = (order - cbrt(x).fma(lit(-TURNING_WIDTH), x)).ceil().max(lit(0.0));
    // Beyond this bound x can still be squared, and the corrections have long vanished.
    let (start, bounded) = (order - steps, x.at_most(two_to(200)));
    let Expansion { radius, of_value, of_slope } = Expansion::new::<false>(start.into(), bounded, -1.0);

    // The phase is x - (start / 2 + 1/4) pi + start asin(start / x) - (x - radius).
    let half_turns = (start * 0.25).round().fma(lit(2.0), start * -0.5);
    let shortfall = Wide::product(start, start).over(radius.plus(bounded));
    let lead = arctangent(start.into(), radius).times(start) - shortfall;
    let phase = Angle::of_sum(x, lead + Wide::half_turns(half_turns) + Wide::half_turns(lit(-0.25)));

    let corrections = Corrections { p: of_value.even, q: -of_value.odd, r: of_slope.even, s: -of_slope.odd };
    let (value, slope) = corrections.combined(phase.sin_cos(), first, second);
    let slope = radius.divided_by(bounded).times(slope).rounded();
    let value = Pair::from_slope(start.into(), UP, bounded, value, slope).after::<false>(steps);
    damped(value.into(), Wide { hi: D::select(x.eq(bounded), radius.hi, x), ..radius }).rounded()
}

/// The angle of a positive `rise` over a positive `run`, to within about 2^-68.
fn arctangent<D: Real>(rise: Wide<D>, run: Wide<D>) -> Wide<D> {
    let is_steep = rise.hi.gt(run.hi);
    let (small, large) = (Wide::select(is_steep, run, rise), Wide::select(is_steep, rise, run));
    let (sixteenths, index) = (small.hi / large.hi).at_most(0.95).nearest_multiple(16.0, 0);
    let anchor = sixteenths * 0.0625;
    let above = small + large.times(-anchor);
    let t = above.normalised().over(large + small.times(anchor));
    let square = t.hi * t.hi;
    let series = [-1.0 / 3.0, 1.0 / 5.0, -1.0 / 7.0, 1.0 / 9.0, -1.0 / 11.0, 1.0 / 13.0];
    let rest = Wide::ordered_sum(t.hi, square.fma(t.hi.fma(horner(square, &series), -t.lo), t.lo));
    let angle = Wide { hi: D::entry(SIXTEENTH_ANGLE, index), lo: D::entry(SIXTEENTH_ANGLE_TAIL, index) } + rest;
    Wide::select(is_steep, Wide::half_turns(lit(0.5)) - angle, angle)
}
