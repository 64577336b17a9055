//! Draws from distributions that have parameters. `D` is the family's `f64`.
//!
//! Each is a function of a uniform draw. One that needs more randomness uses that draw's bits as a key of Philox, and
//! the number of its attempt as the counter.

use super::float::{Float, lit, two_to};
use super::lane::{Int, Lane, Real};
use super::random::{normal, philox, uniform};
use super::real::{exp, log, log1p};
use super::special::stirling::PoissonTerm;

/// At least two attempts in three succeed, so no draw has ever needed this many.
const MOST_ATTEMPTS: f64 = 100.0;

/// The largest mean of [`poisson`]. Its draws stay below 2^50.
pub const LARGEST_MEAN: f64 = 1e15;

/// The first proposal that is accepted, in the lanes where one `is_needed`. `propose` is given a source of random
/// words, each set of which has a number.
fn first_accepted<D: Real>(
    key: D,
    is_needed: D::Bool,
    propose: impl Fn(&dyn Fn(i64) -> [D::Int; 4]) -> (D, D::Bool),
) -> D {
    let (key, zero) = ([key.to_bits(), key.to_bits() >> 32], D::Int::lit(0));
    let attempt = |[left, _]: [D; 2]| {
        let (proposal, is_accepted) =
            propose(&|set| philox([(left + D::SHIFTER).to_bits(), Int::lit(set), zero, zero], key));
        [D::select(is_accepted, lit(0.0), left - 1.0), proposal]
    };
    D::repeat([D::select(is_needed, lit(MOST_ATTEMPTS), lit(0.0)), lit(0.0)], |[left, _]| left.over(0.0), attempt)[1]
}

/// A draw from the gamma distribution with this `shape`, by the method of Marsaglia and Tsang (2000).
pub fn standard_gamma<D: Real>(u: D, shape: D) -> D {
    let (is_small, one) = (shape.under(1.0), lit::<D>(1.0));
    let mode = D::select(is_small, shape + 2.0 / 3.0, shape - 1.0 / 3.0);
    let spread = one / (mode.sqrt() * 3.0);
    let is_ordinary = shape.over(0.0) & shape.under(f64::INFINITY);
    let drawn = first_accepted(u, is_ordinary, |words| {
        let t = normal::<D>(words(0)) * spread;
        // What log(1 + t) has beyond its third power. For a large shape t is small, and the difference would cancel.
        let beyond = log1p(t) - t * t.fma(t.fma(lit(1.0 / 3.0), lit(-0.5)), one);
        let beyond = D::select(t.abs().under(1e-4), t * t * (t * t) * t.fma(lit(0.2), lit(-0.25)), beyond);
        let root = t + 1.0;
        (root * root * root * mode, log(uniform::<D>(words(1))).lt(beyond * mode * 3.0))
    });
    // A draw for the shape plus 1, times a power of a uniform one, is a draw for the shape.
    let value = D::select(is_small, drawn * exp(log(one - u) / shape), drawn);
    D::select(is_ordinary, value, D::select(shape.under(0.0), lit(f64::NAN), shape))
}

/// A draw from the Poisson distribution, for a `mean` from 0 to [`LARGEST_MEAN`]. For any other it is 0.
///
/// A small mean inverts the distribution function. From 10 on it is Hörmann's transformed rejection (1993).
pub fn poisson<D: Real>(u: D, mean: D) -> D {
    let is_small = mean.over(0.0) & mean.under(10.0);
    // The chances fall below the spacing of uniform draws within 50 steps.
    let going = |[_, left, chance]: [D; 3]| left.ge(chance) & chance.over(two_to(-60));
    let step = |[k, left, chance]: [D; 3]| [k + 1.0, left - chance, chance * (mean / (k + 1.0))];
    let [counted, ..] = D::repeat([lit(0.0), u, D::select(is_small, exp(-mean), lit(0.0))], going, step);

    let width = mean.sqrt().fma(lit(2.53), lit(0.931));
    let tails = width.fma(lit(0.02483), lit(-0.059));
    let area = lit::<D>(1.1328) / (width - 3.4) + 1.1239;
    let drawn = first_accepted(u, mean.ge(lit(10.0)) & mean.le(lit(LARGEST_MEAN)), |words| {
        let [a, b, c, d] = words(0);
        let (across, up) = (uniform::<D>([a, b, c, d]) - 0.5, uniform::<D>([c, d, a, b]));
        let inverse = lit::<D>(1.0) / (lit::<D>(0.5) - across.abs());
        // The whole part of a large mean is added last, so that its rounding moves no boundary.
        let k = (tails * 2.0).fma(inverse, width).fma(across, mean - mean.floor() + 0.43).floor() + mean.floor();
        let height = PoissonTerm::of(k, mean).times((inverse * inverse).fma(tails, width));
        (k, k.ge(lit(0.0)) & (up * area).lt(height))
    });
    counted + drawn
}

/// The high half of the product of two unsigned 64-bit integers.
fn high_product<I: Int>(a: I, b: I) -> I {
    let first = (a >> 32).mul_wide(b) + (a.mul_wide(b) >> 32);
    let second = a.mul_wide(b >> 32) + (first & 0xffff_ffff);
    (a >> 32).mul_wide(b >> 32) + (first >> 32) + (second >> 32)
}

/// One of the integers below the unsigned `count`, from two uniform draws. They make a fraction of 106 bits, so each
/// integer's chance is within 2^-106 of 1 / `count`.
pub fn integer_below<D: Real>(draws: [D; 2], count: D::Int) -> D::Int {
    let [first, second] = draws.map(|u| (u * two_to(53)).to_int());
    let (high, low) = (first << 11 | second >> 42, second << 22);
    let fraction = high * count;
    let carries = (fraction + high_product(low, count)).below(fraction);
    high_product(high, count) + Lane::select(carries, D::Int::lit(1), Int::lit(0))
}
