//! The inverses of sine, cosine and tangent.

use std::f64::consts::{FRAC_PI_2, PI};

use crate::math::fitted::{ASIN, ATAN, ATAN_ANCHOR, ATAN_ANGLE};
use crate::math::float::{Float, lit};
use crate::math::lane::Real;

/// `base` + asin(`x`) where |`x`| is at most 1/2. Elsewhere `base` + acos(|`x`|), with the second
/// term negated where the top bit of `flip` is set.
#[inline(always)]
fn arc<R: Real>(x: R, base: R, flip: R::Int) -> R {
    let steep = x.abs().over(0.5);
    // acos(a) = 2 asin(sqrt((1 - a) / 2)).
    let z = R::select(steep, x.abs().fma(lit(-0.5), lit(0.5)), x * x);
    let chord = R::select(steep, (z * 4.0).sqrt().flipped(flip), x);
    base + (chord * z).fma(z.poly(ASIN), chord)
}

/// The arcsine.
#[inline(always)]
pub fn asin<R: Real>(x: R) -> R {
    let base = R::select(x.abs().over(0.5), lit(FRAC_PI_2), lit(0.0));
    arc(x.abs(), base, lit::<R>(-0.0).to_bits()).signed_as(x)
}

/// The arccosine.
#[inline(always)]
pub fn acos<R: Real>(x: R) -> R {
    let base = R::select(x.abs().over(0.5), R::select(x.under(0.0), lit(PI), lit(0.0)), lit(FRAC_PI_2));
    arc(-x, base, x.to_bits())
}

/// The arctangent of `q` in [0, 1], or where `steep` that of 1 / `q`.
#[inline(always)]
fn octant<R: Real>(q: R, steep: R::Bool) -> R {
    let angle = if R::SINGLE {
        atan_series(q)
    } else {
        // An interval starts just below each power of two, where the rounding of `q` counts double.
        let index = (q.fma(lit(15.9), lit(-0.45)) + R::SHIFTER).to_bits();
        let anchor = R::entry(ATAN_ANCHOR, index);
        atan_series((q - anchor) / q.fma(anchor, lit(1.0))) + R::entry(ATAN_ANGLE, index)
    };
    R::select(steep, lit::<R>(FRAC_PI_2) - angle, angle)
}

#[inline(always)]
fn atan_series<R: Real>(t: R) -> R {
    let z = t * t;
    (t * z).fma(z.poly(ATAN), t)
}

/// The arctangent.
#[inline(always)]
pub fn atan<R: Real>(x: R) -> R {
    let (a, steep) = (x.abs(), x.abs().over(1.0));
    octant(R::select(steep, lit::<R>(1.0) / a, a), steep).signed_as(x)
}

/// The angle of the point (`x`, `y`), in [-pi, pi].
#[inline(always)]
pub fn atan2<R: Real>(y: R, x: R) -> R {
    let steep = y.abs().gt(x.abs());
    let (small, large) = (R::select(steep, x.abs(), y.abs()), R::select(steep, y.abs(), x.abs()));
    // Two zeros or two infinities have no quotient.
    let q = R::select(small.eq(large), R::select(large.is(0.0), lit(0.0), lit(1.0)), small / large);
    let angle = octant(q, steep);
    R::select(x.has_sign(), lit::<R>(PI) - angle, angle).signed_as(y)
}
