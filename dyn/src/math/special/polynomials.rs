//! Orthogonal polynomials, by their recurrences.
//!
//! Each step keeps its rounding errors, so a result is nearly always rounded correctly, even beside a root.

use crate::math::float::{Float, lit};
use crate::math::lane::{Lane, Real};
use crate::math::real::isfinite;
use crate::math::wide::Wide;

/// The highest degree. Each takes a step, and no loop may be endless.
const HIGHEST_DEGREE: f64 = 1e6;

fn is_degree<D: Real>(n: D) -> D::Bool {
    n.is_whole() & n.le(lit(HIGHEST_DEGREE))
}

/// The nearest plain number. After an overflow, the second part is NaN.
fn unless_overflowed<D: Real>(x: Wide<D>) -> D {
    D::select(isfinite(x.hi), x.rounded(), x.hi)
}

/// The polynomial of degree k + 1 is (`factor` times that of degree k, less `back` times the one before) over `divisor`.
struct Step<D> {
    factor: Wide<D>,
    back: D,
    divisor: Option<D>,
}

/// Runs a recurrence up to the degree `n`. One that `rescales` at each step is slower, and overflows only at the end.
fn recur<D: Real>(n: D, rescales: bool, step: impl Fn(D) -> Step<D>) -> D {
    let (zero, one) = (lit::<D>(0.0), lit::<D>(1.0));
    let next = |[k, hi, lo, older_hi, older_lo, octaves]: [D; 6]| {
        let Step { factor, back, divisor } = step(k);
        let sum = factor * Wide { hi, lo } - Wide { hi: older_hi, lo: older_lo }.times(back);
        let new = divisor.map_or(sum, |divisor| sum.divided_by(divisor));
        let shift = if rescales { new.hi.abs().at_least(1.0).unpacked().1 } else { zero };
        let scale = if rescales { (-shift).power_of_two() } else { one };
        [k + 1.0, new.hi * scale, new.lo * scale, hi * scale, lo * scale, octaves + shift]
    };
    let [_, hi, lo, _, _, octaves] = D::repeat([zero, one, zero, zero, zero, zero], |[k, ..]| k.lt(n), next);
    if rescales { (hi + lo).scaled(octaves) } else { unless_overflowed(Wide { hi, lo }) }
}

/// Defines the polynomial of a family, which is 0 for a negative degree and NaN for one that is too high or not whole.
macro_rules! family {
    ($(#[$doc:meta])* $name:ident: |$k:ident, $alpha:pat_param, $x:ident| $step:expr) => {
        $(#[$doc])*
        pub fn $name<D: Real>(n: D, alpha: D, x: D) -> D {
            let step = |$k: D, $alpha: D, $x: D| $step;
            let is_valid = is_degree(n) & x.eq(x);
            let steps = D::select(is_valid, n, lit(0.0));
            let usual = recur(steps, false, |k| step(k, alpha, x));
            let has_overflowed = steps.over(1.0) & !isfinite(usual);
            let [value] = Lane::patch(has_overflowed, [usual], [steps, alpha, x], move |[steps, alpha, x]| {
                [recur(steps, true, |k| step(k, alpha, x.at_least(-1e200).at_most(1e200)))]
            });
            D::select(is_valid, D::select(n.under(0.0), lit(0.0), value), lit(f64::NAN))
        }
    };
}

family! {
    /// Gegenbauer's polynomial. Twice `alpha` must be whole.
    gegenbauer: |k, alpha, x| Step {
        factor: Wide::product((k + alpha) * 2.0, x),
        back: k + (alpha * 2.0 - 1.0),
        divisor: Some(k + 1.0),
    }
}

family! {
    /// The generalised Laguerre polynomial. `alpha` must be whole.
    generalised_laguerre: |k, alpha, x| Step {
        factor: Wide::sum(k.fma(lit(2.0), alpha + 1.0), -x),
        back: k + alpha,
        divisor: Some(k + 1.0),
    }
}

family! {
    hermite: |k, _, x| Step { factor: (x + x).into(), back: k + k, divisor: None }
}

/// Legendre's polynomial. That of degree -1 - `n` is the same.
pub fn eval_legendre<D: Real>(n: D, x: D) -> D {
    gegenbauer(n.max(-n - 1.0), lit(0.5), x)
}

/// Chebyshev's polynomial of the first kind. That of degree -`n` is the same.
pub fn eval_chebyt<D: Real>(n: D, x: D) -> D {
    // Each bit of the degree takes the pair of degrees k and k + 1 to 2k + 1 and one of its neighbours. `leading` is the
    // degree halved until its whole part is k.
    let (degree, one) = (n.abs(), lit::<D>(1.0));
    let is_valid = is_degree(degree) & x.eq(x);
    let degree = D::select(is_valid, degree, one);
    // Errors grow with the square of the degree, so the product of the second parts counts too.
    let twice_product = |a: Wide<D>, b: Wide<D>| {
        let Wide { hi, lo } = Wide::product(a.hi, b.hi);
        Wide { hi, lo: a.lo.fma(b.rounded(), a.hi.fma(b.lo, lo)) }.times_exactly(lit(2.0))
    };
    let step = |[leading, last_bit, odd_hi, odd_lo, even_hi, even_lo]: [D; 6]| {
        let (odd, even) = (Wide { hi: odd_hi, lo: odd_lo }, Wide { hi: even_hi, lo: even_lo });
        let bit = leading.floor().fma(lit(-2.0), (leading + leading).floor());
        let half = Wide::select(bit.eq(last_bit), even, odd);
        let (odd, even) = (twice_product(odd, even).plus(-x), twice_product(half, half).plus(-one));
        [leading + leading, bit, odd.hi, odd.lo, even.hi, even.lo]
    };
    let second = Wide::product(x + x, x).plus(-one);
    let start = [degree * degree.inverse_octave(), one, x, lit(0.0), second.hi, second.lo];
    let [_, last_bit, odd_hi, odd_lo, hi, lo] = D::repeat(start, |[leading, ..]| leading.lt(degree * 0.5), step);

    // The last bit needs only one of the two products.
    let (odd, even, is_odd) = (Wide { hi: odd_hi, lo: odd_lo }, Wide { hi, lo }, !(degree * 0.5).is_whole());
    let half = Wide::select(last_bit.is(1.0), odd, even);
    let product = twice_product(Wide::select(is_odd, odd, half), Wide::select(is_odd, even, half));
    let last_term = D::select(is_odd, x, one);
    let value = D::select(degree.under(2.0), last_term, unless_overflowed(product.plus(-last_term)));
    D::select(is_valid, value, lit(f64::NAN))
}

/// The physicists' Hermite polynomial. It has no negative degrees.
pub fn eval_hermite<D: Real>(n: D, x: D) -> D {
    D::select(n.under(0.0), lit(f64::NAN), hermite(n, lit(0.0), x))
}

/// Laguerre's polynomial.
pub fn eval_laguerre<D: Real>(n: D, x: D) -> D {
    generalised_laguerre(n, lit(0.0), x)
}
