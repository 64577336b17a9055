//! The sums and products of logarithms and exponentials that probabilities are computed with.

use super::exp::Power;
use super::log::{Split, or_special_log};
use super::{isfinite, log1p};
use crate::math::float::{Float, lit};
use crate::math::lane::Real;
use crate::math::precise;
use crate::math::wide::Wide;

/// e^-|`x`|.
#[inline(always)]
fn decay<R: Real>(x: Wide<R>) -> R {
    let (size, reach) = (x.abs(), -Power::<R>::LOWEST);
    Power::of_wide(-Wide { hi: size.hi.at_most(reach), lo: R::select(size.hi.under(reach), size.lo, lit(0.0)) }).value()
}

/// 1 / (1 + e^-`x`).
#[inline(always)]
pub fn expit<R: Real>(x: R) -> R {
    let (small, one) = (decay(x.into()), lit(1.0));
    Wide::from(R::select(x.under(0.0), small, one)).quotient(Wide::ordered_sum(one, small))
}

/// log(`p` / (1 - `p`)).
#[inline(always)]
pub fn logit<R: Real>(p: R) -> R {
    let rest = Wide::ordered_sum(lit(1.0), -p);
    let odds = p / rest.hi;
    let lost = (-odds).fma(rest.lo, (-odds).fma(rest.hi, p)) / p;
    Split::of(odds).log_plus(R::select(isfinite(lost), lost, lit(0.0)))
}

/// log(e^`x` + e^`y`).
#[inline(always)]
pub fn logaddexp<R: Real>(x: R, y: R) -> R {
    x.max(y) + log1p(R::select(x.eq(y), lit(1.0), decay(Wide::sum(x, -y))))
}

/// `x` times a logarithm of `y`, which is given both as a wide number and, for its special values, as a plain one.
#[inline(always)]
fn times_log<R: Real>(x: R, y: R, wide: Wide<R>, plain: R) -> R {
    let is_ordinary = isfinite(x) & isfinite(plain) & plain.ne(lit(0.0));
    let product = R::select(is_ordinary, x.fma(wide.hi, x * wide.lo), x * plain);
    R::select(x.is(0.0) & y.eq(y), lit(0.0), product)
}

/// `x` log(`y`), and 0 where `x` is 0.
#[inline(always)]
pub fn xlogy<R: Real>(x: R, y: R) -> R {
    let wide = precise::log(y);
    times_log(x, y, wide, or_special_log(y, wide.hi))
}

/// `x` log(1 + `y`), and 0 where `x` is 0.
#[inline(always)]
pub fn xlog1py<R: Real>(x: R, y: R) -> R {
    let wide = precise::log1p(y.into());
    times_log(x, y, wide, or_special_log(y + 1.0, wide.hi.signed_as(y)))
}
