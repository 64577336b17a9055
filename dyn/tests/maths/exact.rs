//! The exact real functions and integer division, against the host's own arithmetic.

use pointfuse_dyn::math::{self, Native, integer, real};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use crate::measure::{Format, same};
use crate::samples::{Samples, specials};

fn pairs<T: Format>() -> Vec<(T, T)> {
    let (mut samples, specials) = (Samples::new(), specials::<T>());
    let grid = specials.iter().flat_map(|&x| specials.iter().map(move |&y| (x, y)));
    grid.chain((0..100_000).map(|_| samples.pair())).collect()
}

#[test]
fn remainders_are_exact() {
    fn check<T: Format>() {
        for (x, y) in pairs::<T>() {
            let (a, b) = (x.wide(), y.wide());
            assert!(same(math::fmod(x, y), T::narrow(a % b)), "fmod({x:?}, {y:?})");
            let floored = if a % b != 0.0 && (a < 0.0) != (b < 0.0) { a % b + b } else { (a % b).copysign(b) };
            assert!(same(math::floor_mod(x, y), T::narrow(floored)), "{x:?} % {y:?}");
        }
    }
    check::<f32>();
    check::<f64>();
}

#[test]
fn floor_division_is_that_of_numpy() {
    let (inf, nan) = (f64::INFINITY, f64::NAN);
    let cases = [
        [1.0, 0.1, 9.0],
        [-1.0, 0.1, -10.0],
        [-7.0, 2.0, -4.0],
        [6.0, -3.0, -2.0],
        [0.0, -3.0, -0.0],
        [-1.0, -3.0, 0.0],
        [1.0, inf, 0.0],
        [-1.0, inf, -1.0],
        [inf, 2.0, nan],
        [-1.0, 0.0, -inf],
        [0.0, 0.0, nan],
        [1e300, 1e-300, inf],
        [-1e-300, 1e300, -1.0],
    ];
    for [x, y, quotient] in cases {
        assert!(same(math::floor_div(x, y), quotient), "{x} // {y}");
    }
    // The quotient of two `f32`s is too far from a whole number for `f64` to round across it.
    for (x, y) in pairs::<f32>().into_iter().filter(|(x, y)| (x / y).abs() < 1e6 && y.is_finite()) {
        assert_eq!(math::floor_div(x, y), (x.wide() / y.wide()).floor() as f32, "{x} // {y}");
    }
}

#[test]
fn signs_and_classes_ignore_the_sign_of_nan() {
    for (x, y) in pairs::<f64>() {
        let negative = y.is_sign_negative() && !y.is_nan();
        assert_eq!(real::signbit(Native(y)), negative);
        assert!(same(math::copysign(x, y), if negative { -x.abs() } else { x.abs() }));
        assert!(same(math::sign(x), if x == 0.0 { 0.0 } else { x.signum() }));
        let classes = [real::isnan, real::isinf, real::isfinite].map(|class| class(Native(x)));
        assert_eq!(classes, [x.is_nan(), x.is_infinite(), x.is_finite()]);
        let numbers = || [x, y].into_iter().filter(|number| !number.is_nan());
        assert!(same(math::fmin(x, y), numbers().min_by(f64::total_cmp).unwrap_or(x)));
        assert!(same(math::fmax(x, y), numbers().max_by(f64::total_cmp).unwrap_or(x)));
    }
}

#[test]
fn nextafter_takes_one_step() {
    macro_rules! check {
        ($($t:ident),*) => {$(
            for (x, y) in pairs::<$t>() {
                let expected = match x.partial_cmp(&y) {
                    Some(std::cmp::Ordering::Less) => x.next_up(),
                    Some(std::cmp::Ordering::Greater) => x.next_down(),
                    Some(std::cmp::Ordering::Equal) => y,
                    None => $t::NAN,
                };
                assert!(same(math::nextafter(x, y), expected), "nextafter({x:?}, {y:?})");
            }
        )*};
    }
    check!(f32, f64);
}

/// Integers of every length, many of them next to a power of two.
fn integers() -> impl Iterator<Item = i64> {
    let mut rng = SmallRng::seed_from_u64(2);
    std::iter::repeat_with(move || match rng.random_range(0..4) {
        0 => (rng.random_range(-1..=1_i64) << rng.random_range(0..64)).wrapping_add(rng.random_range(-2..=2)),
        _ => rng.random::<i64>() >> rng.random_range(0..64),
    })
}

#[test]
fn integer_division_is_exact() {
    for (a, b) in integers().zip(integers().skip(1)).take(400_000) {
        for a in [a, a.checked_div(b).map_or(i64::MIN, |quotient| quotient * b)] {
            let (quotient, rest) = integer::floor_div_mod::<Native<f64>>(Native(a), Native(b));
            let (wide_a, wide_b) = (i128::from(a), i128::from(b));
            let floor = (wide_a * wide_b.signum()).checked_div_euclid(wide_b.abs());
            let expected = floor.map_or((0, 0), |floor| (floor as i64, (wide_a - floor * wide_b) as i64));
            assert_eq!((quotient.0, rest.0), expected, "{a} // {b}");

            let (quotient, rest) = integer::div_mod_unsigned::<Native<f64>>(Native(a), Native(b));
            let (a, b) = (a as u64, b as u64);
            let expected = (a.checked_div(b).unwrap_or(0), a.checked_rem(b).unwrap_or(0));
            assert_eq!((quotient.0 as u64, rest.0 as u64), expected, "{a} / {b}");
        }
    }
}

#[test]
fn unsigned_integers_round_once() {
    // Just past the middle of two `f32`s, by less than `f64` can tell.
    let traps = (54..64).map(|top| (1 << top) + (1 << (top - 24)) + 1);
    for value in integers().take(100_000).chain(traps) {
        assert_eq!(integer::from_unsigned::<Native<f32>>(Native(value)).0, value as u64 as f32);
        assert_eq!(integer::from_unsigned::<Native<f64>>(Native(value)).0, value as u64 as f64);
    }
}
