//! The Airy functions, which solve y'' = x y.

use std::f64::consts::FRAC_2_SQRT_PI;

use crate::math::fitted::{
    AIRY_AI, AIRY_AI_PRIME, AIRY_BI, AIRY_BI_PRIME, AIRY_SLOPE_EVEN, AIRY_SLOPE_ODD, AIRY_VALUE_EVEN, AIRY_VALUE_ODD,
};
use crate::math::float::{Float, horner, lit, two_to};
use crate::math::lane::Real;
use crate::math::real::{Angle, Power};
use crate::math::wide::Wide;

/// The tables hold the functions at *anchors* that are this far apart.
const SPACING: f64 = 3.0 / 16.0;
/// The number of anchors on each side of zero.
const ANCHORS: i32 = 64;
/// The highest power in Taylor's series about an anchor.
const DEGREE: usize = 13;
/// Below this, twice the precision no longer holds the phase.
const LOWEST: f64 = -two_to(30);

/// Ai, Ai', Bi and Bi'. They are NaN below -2^30, and at infinity.
pub fn airy<D: Real>(x: D) -> [D; 4] {
    let (steps, index) = x.nearest_multiple(1.0 / SPACING, ANCHORS);
    let anchor = steps * SPACING;
    let [ai, ai_prime] = continued(anchor, D::entry(AIRY_AI, index), D::entry(AIRY_AI_PRIME, index), x - anchor);
    let [bi, bi_prime] = continued(anchor, D::entry(AIRY_BI, index), D::entry(AIRY_BI_PRIME, index), x - anchor);
    let is_far = x.abs().over(SPACING * f64::from(ANCHORS - 1));
    patch!(is_far, [ai, ai_prime, bi, bi_prime], [x], |[x]| far(x))
}

/// The Airy function Ai.
pub fn airyai<D: Real>(x: D) -> D {
    airy(x)[0]
}

/// The derivative of Ai.
pub fn airyaiprime<D: Real>(x: D) -> D {
    airy(x)[1]
}

/// The Airy function Bi.
pub fn airybi<D: Real>(x: D) -> D {
    airy(x)[2]
}

/// The derivative of Bi.
pub fn airybiprime<D: Real>(x: D) -> D {
    airy(x)[3]
}

/// The value and the slope, at `offset` from `anchor`, of the solution that has this `value` and `slope` there.
fn continued<D: Real>(anchor: D, value: D, slope: D, offset: D) -> [D; 2] {
    let mut derivatives = [value; DEGREE + 2];
    (derivatives[1], derivatives[2]) = (slope, anchor * value);
    for n in 1..DEGREE {
        derivatives[n + 2] = anchor.fma(derivatives[n], derivatives[n - 1] * n as f64);
    }
    let mut sums = [derivatives[DEGREE], derivatives[DEGREE + 1]];
    for n in (0..DEGREE).rev() {
        let step = offset * (1.0 / (n + 1) as f64);
        sums = [sums[0].fma(step, derivatives[n]), sums[1].fma(step, derivatives[n + 1])];
    }
    sums
}

/// The asymptotic series in 1 / zeta, with zeta = 2/3 |x|^(3/2) (DLMF 9.7.5 to 9.7.12).
fn far<D: Real>(x: D) -> [D; 4] {
    // By 200, each function has underflowed or overflowed.
    let size = D::select(x.under(LOWEST) | x.is(f64::INFINITY), lit(f64::NAN), x.at_most(200.0).abs());
    let root = Wide::from(size).sqrt();
    let zeta = root.times(size + size).divided_by(lit(3.0));
    let inverse = lit::<D>(1.0) / zeta.hi;
    let square = (inverse * inverse).signed_as(x);
    let (value_even, value_odd) = (horner(square, AIRY_VALUE_EVEN) * square, horner(square, AIRY_VALUE_ODD) * inverse);
    let (slope_even, slope_odd) = (horner(square, AIRY_SLOPE_EVEN) * square, horner(square, AIRY_SLOPE_ODD) * inverse);

    let (sin, cos) = Angle::of_wide(zeta + Wide::half_turns(lit(-0.25))).sin_cos();
    let exponent = zeta.times_exactly(D::select(x.under(0.0), lit(0.0), lit(1.0)));
    let ((decay, down), (growth, up)) = (Power::of_wide(-exponent).parts(), Power::of_wide(exponent).parts());
    // Each result is `first (1 + even) + second odd`, where the two are a wave's, or else an exponential's.
    let result = |wave: [D; 2], exponential: [D; 2], even: D, odd: D| {
        let first = D::select(x.under(0.0), wave[0], exponential[0]);
        first + first.fma(even, D::select(x.under(0.0), wave[1], exponential[1]) * odd)
    };
    let (half, fourth_root, scale) = (decay * 0.5, root.hi.sqrt(), lit::<D>(FRAC_2_SQRT_PI / 2.0));
    let (of_values, of_slopes) = (scale / fourth_root, scale * fourth_root);
    [
        (result([cos, sin], [half, -half], value_even, value_odd) * of_values).scaled(down),
        (result([sin, -cos], [-half, half], slope_even, slope_odd) * of_slopes).scaled(down),
        (result([-sin, cos], [growth, growth], value_even, value_odd) * of_values).scaled(up),
        (result([cos, sin], [growth, growth], slope_even, slope_odd) * of_slopes).scaled(up),
    ]
}
