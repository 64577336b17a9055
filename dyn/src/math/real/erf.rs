//! The error function, the normal distribution, and their inverses.

use std::f64::consts::{FRAC_1_SQRT_2, SQRT_2};

use super::exp::Power;
use super::log::log;
use crate::math::fitted::{ERF, ERF_ORIGIN, ERFC, ERFINV, ERFINV_TAIL};
use crate::math::float::{Both, Float, lit};
use crate::math::lane::Real;

const SQRT_PI: f64 = 1.772_453_850_905_516;

/// The error function: a polynomial on each of a few equal pieces, with coefficients from tables.
#[inline(always)]
pub fn erf<R: Real>(x: R) -> R {
    let a = x.abs().at_most(R::of(Both(3.99, 6.0)));
    let (_, piece) = a.nearest_multiple(R::of(Both(1.875, 2.578_125)), 0);
    let (d, tables) = (a - R::entry(R::of(ERF_ORIGIN), piece), R::of(ERF));
    let mut power = tables.len() - 1;
    let mut sum = R::entry(&tables[power], piece);
    while power > 0 {
        power -= 1;
        sum = sum.fma(d, R::entry(&tables[power], piece));
    }
    sum.signed_as(x)
}

/// erfc(`x` `scale`) times `height`, where the square of `scale` is `height`, a power of two.
#[inline(always)]
fn upper_tail<R: Real>(x: R, scale: f64, height: f64) -> R {
    let a = x.abs().at_most((-Power::<R>::LOWEST / height).sqrt());
    let gaussian = Power::of_product(a * -height, a, lit(-0.0)).value();
    let u = a * scale;
    let tail = gaussian / (u / height).fma(lit::<R>(SQRT_PI) - u.ratio(ERFC), lit(1.0 / height));
    R::select(x.under(0.0), lit::<R>(2.0 * height) - tail, tail)
}

/// 1 - erf(`x`).
#[inline(always)]
pub fn erfc<R: Real>(x: R) -> R {
    upper_tail(x, 1.0, 1.0)
}

/// The standard normal distribution function.
#[inline(always)]
pub fn ndtr<R: Real>(x: R) -> R {
    upper_tail(-x, FRAC_1_SQRT_2, 0.5)
}

/// erfinv(`x`) times `scale`, given `w` = -log(1 - `x`^2). One argument in 16,000 is in the tails.
#[inline(always)]
fn quantile<R: Real>(x: R, w: R, scale: f64) -> R {
    let usual = x * (w * scale).fma(w.ratio(ERFINV), lit(scale * SQRT_PI / 2.0));
    patch!(w.over(9.0), [usual], [x, w, lit(scale)], |[x, w, scale]| {
        // Adding log((1 + |x|) / 2) to w leaves a function of 1 - |x| alone, which is far smoother.
        let d = x.abs().fma(lit(0.5), lit(-0.5));
        let s = d.fma(d.fma(d.fma(lit(1.0 / 3.0), lit(-0.5)), lit(1.0)), w).sqrt();
        [(R::select(s.is(f64::INFINITY), s, s - (s - 3.0).ratio(ERFINV_TAIL)) * scale).signed_as(x)]
    })[0]
}

/// The inverse of [`erf`].
#[inline(always)]
pub fn erfinv<R: Real>(x: R) -> R {
    quantile(x, -log((-x).fma(x, lit(1.0))), 1.0)
}

/// The inverse of [`ndtr`].
#[inline(always)]
pub fn ndtri<R: Real>(p: R) -> R {
    let four = p * 4.0;
    quantile(p.fma(lit(2.0), lit(-1.0)), -log((-four).fma(p, four)), SQRT_2)
}
