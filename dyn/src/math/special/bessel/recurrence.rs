//! The recurrence between three consecutive orders (DLMF 10.6.1 and 10.29.1).
//!
//! It is stable in the direction in which a function grows or oscillates: down for the first kind, and up for the second.
//! It runs with twice the precision, so that thousands of steps add no error.

use crate::math::float::{Float, lit};
use crate::math::lane::Real;
use crate::math::wide::Wide;

/// No caller asks for more.
const MOST_STEPS: f64 = 32768.0;

pub const UP: f64 = 1.0;
pub const DOWN: f64 = -1.0;

/// A function at `order`, and at the next order in some direction.
#[derive(Clone, Copy)]
pub struct Pair<D> {
    pub order: Wide<D>,
    pub direction: f64,
    pub x: D,
    pub value: D,
    pub next: Wide<D>,
}

impl<D: Real> Pair<D> {
    /// The pair, from the function's `value` and its `slope` by `x` (DLMF 10.6.2 and 10.29.2).
    pub fn from_slope(order: Wide<D>, direction: f64, x: D, value: D, slope: D) -> Self {
        Pair { order, direction, x, value, next: order.divided_by(x).times(value).plus(slope * -direction) }
    }

    /// The function at the order that is so many `steps` further on.
    pub fn after<const MODIFIED: bool>(self, steps: D) -> D {
        let Pair { order, direction, x, value, next } = self;
        let rate = Wide::from(lit::<D>(2.0)).divided_by(x);
        let [_, _, hi, lo, ..] = D::repeat(
            [steps.at_most(MOST_STEPS), order.hi + direction, value, lit(0.0), next.hi, next.lo],
            |[left, ..]| left.over(0.0),
            |[left, middle, before_hi, before_lo, hi, lo]| {
                let before = Wide { hi: before_hi, lo: before_lo };
                let product = Wide { hi: middle, lo: order.lo } * rate * Wide { hi, lo };
                let after = product + if MODIFIED { before } else { -before };
                [left - 1.0, middle + direction, hi, lo, after.hi, after.lo]
            },
        );
        hi + lo
    }
}

/// The corrections in H = a e^(i phase) (1 + p + i q) and H' = i b e^(i phase) (1 + r + i s), where H is J + i Y.
pub struct Corrections<D> {
    pub p: D,
    pub q: D,
    pub r: D,
    pub s: D,
}

impl<D: Real> Corrections<D> {
    /// The value of `first` J + `second` Y over a, and its slope over b, given the sine and the cosine of the phase.
    pub fn combined(self, (sin, cos): (D, D), first: D, second: D) -> (D, D) {
        let (sin, cos) = (first.fma(sin, -second * cos), first.fma(cos, second * sin));
        (cos + cos.fma(self.p, -sin * self.q), -(sin + sin.fma(self.r, cos * self.s)))
    }
}
