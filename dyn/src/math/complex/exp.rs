//! The exponential, the logarithm, and the functions that are built from them.

use super::Cx;
use super::algebraic::{arg, extreme, recip, rescue};
use crate::math::fitted::{LN_2, LOG2_E, LOG10_E};
use crate::math::float::{Both, Float, lit, two_to};
use crate::math::lane::Real;
use crate::math::real::exp::{LAST_OCTAVE, Power};
use crate::math::real::hyperbolic::{Hyperbola, tanh_parts};
use crate::math::real::log::Split;
use crate::math::real::trig::Angle;
use crate::math::real::{self, copysign, isfinite, isinf, isnan};
use crate::math::wide::Wide;

/// e^(i`x`).
#[inline(always)]
pub fn cis<R: Real>(x: R) -> Cx<R> {
    let (im, re) = real::sin_cos(x);
    Cx { re, im }
}

/// `turn` times e^`x` times 2^`octaves`, where the factors alone may be out of range.
#[inline(always)]
fn stretched<R: Real>(turn: Cx<R>, x: R, octaves: f64) -> Cx<R> {
    let (near_one, exponent) = Power::of(x.at_least(-Power::<R>::FAR).at_most(Power::<R>::FAR)).parts();
    // Lifted, so that a subnormal sine keeps its digits.
    let (lifted, exponent) = (turn.times(near_one * two_to(60)), exponent + (octaves - 60.0));
    Cx { re: lifted.re.scaled(exponent), im: lifted.im.scaled(exponent) }
}

/// e^`z`.
#[inline(always)]
pub fn exp<R: Real>(z: Cx<R>) -> Cx<R> {
    let (im, re) = Angle::near(z.im).sin_cos();
    let usual = Cx { re, im }.times(Power::of(z.re.at_least(Power::<R>::LOWEST)).value());
    let rare = !(z.re.under(Power::<R>::HIGHEST) & z.im.abs().under(Angle::<R>::NEAR));
    Cx::from_pair(patch!(rare, usual.pair(), z.pair(), |[x, y]| {
        let value = stretched(cis(y), x, 0.0);
        let lost = Cx::select(x.under(0.0), Cx::from_real(lit(0.0)), Cx { re: x, im: lit(f64::NAN) });
        let value = Cx::select(isinf(x) & !isfinite(y), lost, value);
        [value.re, R::select(y.is(0.0), y, value.im)]
    }))
}

/// e^`z` - 1.
#[inline(always)]
pub fn expm1<R: Real>(z: Cx<R>) -> Cx<R> {
    let (power, turn, one) = (exp(z), cis(z.im), lit::<R>(1.0));
    // Near the imaginary axis the real part is (e^x - 1) cos y - (1 - cos y), and neither bracket need cancel.
    let versine = R::select(turn.re.over(0.5), turn.im * turn.im / (one + turn.re), one - turn.re);
    let near = real::expm1(z.re).fma(turn.re, -versine);
    Cx { re: R::select(z.re.abs().under(1.0), near, power.re - one), im: power.im }
}

/// The parts of sinh(`z`), then those of cosh(`z`).
#[inline(always)]
fn sinh_cosh<R: Real>(z: Cx<R>) -> [R; 4] {
    let (sinh, cosh) = Hyperbola::of(z.re.abs()).sinh_cosh();
    let (sinh, (sin, cos)) = (sinh.signed_as(z.re), Angle::near(z.im).sin_cos());
    let rare = !(z.re.abs().under(R::of(LAST_OCTAVE)) & z.im.abs().under(Angle::<R>::NEAR));
    patch!(rare, [sinh * cos, cosh * sin, cosh * cos, sinh * sin], z.pair(), |[x, y]| {
        let (a, turn) = (x.abs(), cis(y));
        let ((sinh, cosh), far) = (Hyperbola::of(a).sinh_cosh(), stretched(turn, a, -1.0));
        let far = Cx { re: R::select(isinf(x) & !isfinite(y), a, far.re), im: far.im };
        let near = a.under(R::of(LAST_OCTAVE));
        let (odd, even) = (Cx::select(near, turn.times(sinh), far), Cx::select(near, turn.times(cosh), far));
        let odd = Cx::select(x.is(0.0) & !isfinite(y), Cx::from_real(lit(0.0)), odd).pair();
        let (sign, on_axis) = (copysign(lit(1.0), x), y.is(0.0));
        [odd[0] * sign, R::select(on_axis, y, even.im), even.re, R::select(on_axis, y, odd[1]) * sign]
    })
}

/// The hyperbolic sine.
#[inline(always)]
pub fn sinh<R: Real>(z: Cx<R>) -> Cx<R> {
    let [re, im, _, _] = sinh_cosh(z);
    Cx { re, im }
}

/// The hyperbolic cosine.
#[inline(always)]
pub fn cosh<R: Real>(z: Cx<R>) -> Cx<R> {
    let [_, _, re, im] = sinh_cosh(z);
    Cx { re, im }
}

/// The sine.
#[inline(always)]
pub fn sin<R: Real>(z: Cx<R>) -> Cx<R> {
    sinh(z.mirrored()).mirrored()
}

/// The cosine.
#[inline(always)]
pub fn cos<R: Real>(z: Cx<R>) -> Cx<R> {
    let value = cosh(z.mirrored());
    Cx { re: value.re, im: -value.im }
}

/// The hyperbolic tangent.
///
/// With tanh x = n/d and tan y = p/q, it is (nd (p^2 + q^2) + i pq (d^2 - n^2)) / ((dq)^2 + (np)^2).
#[inline(always)]
pub fn tanh<R: Real>(z: Cx<R>) -> Cx<R> {
    let (a, (p, q)) = (z.re.abs(), Angle::precise(z.im).slope());
    let (s, t) = tanh_parts(a);
    let (less, more) = (Wide::sum(s, lit(-1.0)), Wide::sum(s, lit(1.0)));
    let (n, d) = (more.times(t) + less, less.times(t) + more);
    let gap = (-Wide::product(t, t)).plus(lit(1.0)).times_exactly(s * 4.0);
    let (dq, np) = (d.times(q), n.times(p));
    let divisor = dq * dq + np * np;
    let re = (n * d * (Wide::product(p, p) + Wide::product(q, q))).quotient(divisor);
    let im = (Wide::product(p, q) * gap).quotient(divisor).abs().signed_as(p * q);

    let usual = [R::select(a.is(0.0), a, re).signed_as(z.re), im];
    Cx::from_pair(patch!(!a.under(R::of(Both(20.0, 170.0))), usual, [z.re, z.im, p, q], |[x, y, p, q]| {
        let fading = p * q * 4.0 / p.fma(p, q * q) * real::exp(x.abs() * -2.0);
        let flat = y.is(0.0) | (isinf(x) & !isfinite(y));
        let undefined = isnan(x) | (isfinite(x) & !isfinite(y));
        [R::select(undefined, lit(f64::NAN), copysign(lit(1.0), x)), R::select(flat, copysign(lit(0.0), y), fading)]
    }))
}

/// The tangent.
#[inline(always)]
pub fn tan<R: Real>(z: Cx<R>) -> Cx<R> {
    tanh(z.mirrored()).mirrored()
}

/// The cotangent.
#[inline(always)]
pub fn cot<R: Real>(z: Cx<R>) -> Cx<R> {
    recip(tan(z))
}

/// `1 / wave`, where `wave` is the sine or the cosine of a number whose imaginary part is `height`.
///
/// Far from the real axis `wave` overflows before its inverse underflows. There the inverse is
/// 2 e^-|`height`| times `turn`.
#[inline(always)]
fn inverse_wave<R: Real>(wave: Cx<R>, turn: Cx<R>, height: R) -> Cx<R> {
    let far = height.abs().over(R::of(LAST_OCTAVE));
    Cx::from_pair(patch!(far, recip(wave).pair(), [turn.re, turn.im, height], |[re, im, height]| {
        stretched(Cx { re, im }, -height.abs(), 1.0).pair()
    }))
}

/// The secant.
#[inline(always)]
pub fn sec<R: Real>(z: Cx<R>) -> Cx<R> {
    let turn = cis(z.re);
    inverse_wave(cos(z), Cx { re: turn.re, im: turn.im * copysign(lit(1.0), z.im) }, z.im)
}

/// The cosecant.
#[inline(always)]
pub fn csc<R: Real>(z: Cx<R>) -> Cx<R> {
    let turn = cis(z.re);
    inverse_wave(sin(z), Cx { re: turn.im, im: -turn.re * copysign(lit(1.0), z.im) }, z.im)
}

/// log |`z`|, and the squared magnitude, which must not be extreme.
#[inline(always)]
fn log_size<R: Real>(z: Cx<R>) -> (R, R) {
    let norm = Wide::product(z.re, z.re) + Wide::product(z.im, z.im);
    (Split::of_normal(norm.hi).log_plus(norm.lo / norm.hi) * 0.5, norm.hi)
}

/// The natural logarithm, with an imaginary part in [-pi, pi].
#[inline(always)]
pub fn log<R: Real>(z: Cx<R>) -> Cx<R> {
    let (usual, norm) = log_size(z);
    let [re] = patch!(extreme(norm), [usual], z.pair(), |pair| {
        let z = Cx::from_pair(pair);
        let (scale, exponent) = rescue(z);
        let size = exponent.fma(lit(-R::of(LN_2)[0]), log_size(z.times(scale)).0);
        [R::select(z.is_infinite(), lit(f64::INFINITY), R::select(z.is_zero(), lit(f64::NEG_INFINITY), size))]
    });
    Cx { re, im: arg(z) }
}

/// log(1 + `z`).
#[inline(always)]
pub fn log1p<R: Real>(z: Cx<R>) -> Cx<R> {
    let sum = Wide::sum(z.re, lit(1.0));
    let rounded = log(Cx { re: sum.hi, im: z.im });
    // What the sum lost, times the slope of the logarithm. It is NaN where the logarithm is not finite.
    let correction = sum.lo * sum.hi / sum.hi.fma(sum.hi, z.im * z.im);
    Cx { re: R::select(isfinite(correction), rounded.re + correction, rounded.re), im: rounded.im }
}

/// The logarithm to base 2.
#[inline(always)]
pub fn log2<R: Real>(z: Cx<R>) -> Cx<R> {
    log(z).times(lit(R::of(LOG2_E)[0]))
}

/// The logarithm to base 10.
#[inline(always)]
pub fn log10<R: Real>(z: Cx<R>) -> Cx<R> {
    log(z).times(lit(R::of(LOG10_E)[0]))
}

/// A whole power whose magnitude is below this is worked out as products.
pub const FEW_FACTORS: f64 = 128.0;

/// The product of `count` copies of `z`, for a whole `count` from 0 to below [`FEW_FACTORS`].
/// It is formed in the same order as for a literal power.
#[inline(always)]
pub fn few_factors<R: Real>(z: Cx<R>, count: R) -> Cx<R> {
    let mut bit = FEW_FACTORS / 2.0;
    let (mut product, mut rest) = (z, count);
    // Each bit of the count below its highest squares the product, and a set one adds a factor.
    while bit > 1.0 {
        rest = R::select(rest.under(bit), rest, rest - bit);
        let square = product * product;
        product = Cx::select(count.under(bit), z, Cx::select(rest.under(bit / 2.0), square, square * z));
        bit /= 2.0;
    }
    Cx::select(count.is(0.0), Cx::from_real(lit(1.0)), product)
}

#[inline(always)]
fn small_power<R: Real>(z: Cx<R>, n: R) -> Cx<R> {
    let product = few_factors(z, n.abs());
    Cx::select(n.under(0.0), recip(product), product)
}

/// `z` to a power `n` that is known to be whole.
#[inline(always)]
pub fn pow_whole<R: Real>(z: Cx<R>, n: R) -> Cx<R> {
    let many = !n.abs().under(FEW_FACTORS);
    Cx::from_pair(patch!(many, small_power(z, n).pair(), [z.re, z.im, n], |[re, im, n]| {
        pow_real(Cx { re, im }, n).pair()
    }))
}

/// The power whose logarithm is `exponent`, with NumPy's values where the base `z` or the power `w` is zero.
/// A small whole power is a product instead, so that it is exact where it can be.
#[inline(always)]
fn power<R: Real>(z: Cx<R>, w: Cx<R>, exponent: Cx<R>) -> Cx<R> {
    let of_zero = R::select(w.re.over(0.0), lit(0.0), lit(f64::NAN));
    let value = Cx::select(z.is_zero(), Cx { re: of_zero, im: of_zero }, exp(exponent));
    let value = Cx::select(w.is_zero(), Cx::from_real(lit(1.0)), value);
    let is_count = w.im.is(0.0) & w.re.is_whole() & w.re.abs().under(FEW_FACTORS) & !z.is_zero();
    Cx::from_pair(patch!(is_count, value.pair(), [z.re, z.im, w.re], |[re, im, n]| small_power(Cx { re, im }, n).pair()))
}

/// `z` to the power `w`: e^(`w` log `z`).
#[inline(always)]
pub fn pow<R: Real>(z: Cx<R>, w: Cx<R>) -> Cx<R> {
    let log = log(z);
    power(z, w, Cx { re: w.re.fma(log.re, -(w.im * log.im)), im: w.re.fma(log.im, w.im * log.re) })
}

/// `z` to the real power `r`.
#[inline(always)]
pub fn pow_real<R: Real>(z: Cx<R>, r: R) -> Cx<R> {
    power(z, Cx::from_real(r), log(z).times(r))
}
