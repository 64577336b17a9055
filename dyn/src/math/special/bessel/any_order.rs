//! J, Y, I and K of any real order.
//!
//! At a negative order, each is a sum of both kinds at the positive one (DLMF 10.4.7, 10.4.8 and 10.27.2). So all four
//! are such a sum, with a weight for each kind, and share their routines.

use std::f64::consts::FRAC_2_PI;

use super::{debye, series, surfaces};
use crate::math::float::{Float, lit, two_to};
use crate::math::lane::{Mask, Real};
use crate::math::real::trig::{Angle, parity_sign};
use crate::math::wide::Wide;

/// The series of the first kind serves below this argument.
const SERIES: f64 = 2.0;

/// The Bessel function of the first kind. At a negative `x` it is NaN unless the order is whole.
pub fn jv<D: Real>(order: D, x: D) -> D {
    let (sin, cos) = reflection(order);
    mirrored(order, x, bessel_sum::<_, false>(order.abs(), x.abs(), cos, -sin))
}

/// The Bessel function of the second kind.
pub fn yv<D: Real>(order: D, x: D) -> D {
    let (sin, cos) = reflection(order);
    bessel_sum::<_, false>(order.abs(), x, sin, cos)
}

/// The modified Bessel function of the first kind. At a negative `x` it is NaN unless the order is whole.
pub fn iv<D: Real>(order: D, x: D) -> D {
    // As in SciPy, an infinite order gives 0.
    let order = order.at_least(-f64::MAX).at_most(f64::MAX);
    let second = reflection(order).0 * FRAC_2_PI;
    mirrored(order, x, bessel_sum::<_, true>(order.abs(), x.abs(), lit(1.0), second))
}

/// The modified Bessel function of the second kind.
pub fn kv<D: Real>(order: D, x: D) -> D {
    bessel_sum::<_, true>(order.abs(), x.at_most(f64::MAX), lit(0.0), lit(1.0))
}

/// The sine and the cosine of pi |`order`| if it is negative, and otherwise of 0. Their zeros are exact.
fn reflection<D: Real>(order: D) -> (D, D) {
    let half_turns = -order.min(lit(0.0)).at_least(-two_to(60));
    Angle::of_wide(Wide::half_turns((half_turns * 0.5).round().fma(lit(-2.0), half_turns))).sin_cos()
}

/// A function of the first kind at `x`, given its `value` at |`x`|.
fn mirrored<D: Real>(order: D, x: D, value: D) -> D {
    let sign = D::select(order.is_whole(), parity_sign(order), lit(f64::NAN));
    D::select(x.under(0.0), value * sign, value)
}

/// `first` J + `second` Y, or the same of I and K, for an order that is not negative.
fn bessel_sum<D: Real, const MODIFIED: bool>(order: D, x: D, first: D, second: D) -> D {
    let zero = lit::<D>(0.0);
    let is_inside = x.over(0.0) & x.under(f64::INFINITY) & order.under(f64::INFINITY);
    let is_direct = is_inside & debye::is_monotonic::<D, MODIFIED>(order, x);
    let is_stepped = is_inside & !is_direct & order.le(lit(debye::HIGHEST_ORDER));

    // The first kind is computed apart where the recurrence up would lose it.
    let is_small = x.under(SERIES);
    let is_apart = is_stepped & first.ne(zero) & (is_small | order.gt(x) | Mask::lit(MODIFIED));
    let apart =
        patch!(is_apart & is_small, [zero], [order, x], |[order, x]| [series::first_kind::<D, MODIFIED>(order, x)]);
    let apart =
        patch!(is_apart & !is_small, apart, [order, x], |[order, x]| [debye::from_above::<D, MODIFIED>(order, x)]);

    let (low, high) = if MODIFIED { surfaces::MODIFIED } else { surfaces::ORDINARY };
    let along = D::select(is_apart, zero, first);
    let rises = is_stepped & (along.ne(zero) | second.ne(zero));
    let mut rest = patch!(rises & x.under(low), [zero], [order, x, second], |[order, x, second]| {
        [series::second_kind::<D, MODIFIED>(order, x, second)]
    });
    if MODIFIED {
        rest = patch!(rises & !x.under(low), rest, [order, x, second], |[order, x, second]| {
            [surfaces::modified(order, x, second)]
        });
    } else {
        let args = [order, x, along, second];
        rest = patch!(rises & !x.under(low) & x.under(high), rest, args, |[order, x, first, second]| {
            [surfaces::ordinary(order, x, first, second)]
        });
        rest = patch!(rises & !x.under(high), rest, args, |[order, x, first, second]| {
            [debye::oscillating(order, x, first, second)]
        });
    }
    let rest = patch!(is_direct, rest, [order, x, first, second], |[order, x, first, second]| {
        [debye::monotonic::<D, MODIFIED>(order, x, first, second)]
    });

    let pole = second * if MODIFIED { f64::INFINITY } else { f64::NEG_INFINITY };
    let at_zero = D::select(second.is(0.0), D::select(order.is(0.0), first, zero), pole);
    let at_edge = D::select(x.is(0.0) & order.eq(order), at_zero, lit(f64::NAN));
    D::select(is_direct | is_stepped, apart[0].fma(first, rest[0]), at_edge)
}
