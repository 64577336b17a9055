//! The real functions against CORE-MATH, which rounds correctly.

use pointfuse_dyn::math;

use crate::measure::{Format, Worst, same, ulps, ulps_above};
use crate::samples::{Samples, specials};

const SLICE: usize = 150_000;
const DENSE: usize = 100_000_000;

type Oracle<T> = fn(T) -> T;

/// A function of one number.
pub struct Unary {
    pub name: &'static str,
    /// The allowed error in `f32` and in `f64`.
    pub bounds: [f64; 2],
    /// How far the interesting arguments go.
    pub reach: f64,
    pub single: fn(&[f32], &mut [f32]),
    pub double: fn(&[f64], &mut [f64]),
    pub oracles: (Oracle<f32>, Oracle<f64>),
}

impl Unary {
    /// Below zero lgamma promises only an absolute error, as if its result were at least 16.
    #[inline(always)]
    fn floor(&self, x: f64) -> f64 {
        if x < 0.0 && self.name == "lgamma" { 16.0 } else { 0.0 }
    }

    pub fn sample<T: Format>(&self, count: usize, function: fn(&[T], &mut [T]), oracle: fn(T) -> T, bound: f64) {
        let (mut samples, mut worst, mut xs) = (Samples::new(), Worst::default(), specials::<T>());
        for _ in 0..=count / 1000 {
            let mut ys = xs.clone();
            function(&xs, &mut ys);
            for (&x, &y) in xs.iter().zip(&ys) {
                let (expected, floor) = (oracle(x), self.floor(x.wide()));
                worst.see(ulps_above(floor, y, expected), (x, y, expected));
            }
            xs = (0..1000).map(|_| samples.real(self.reach)).collect();
        }
        worst.check(&format!("{} {}", self.name, T::NAME), bound);
    }

    /// Zeros, infinities and ones are not merely near.
    fn landmarks<T: Format>(&self, function: fn(&[T], &mut [T]), oracle: fn(T) -> T) {
        let xs = [0.0, -0.0, 1.0, -1.0, f64::INFINITY, f64::NEG_INFINITY].map(T::narrow);
        let mut ys = xs;
        function(&xs, &mut ys);
        for (x, y) in xs.into_iter().zip(ys) {
            let plain = (oracle(x).wide() * 2.0).fract() == 0.0 || x.wide().abs() != 1.0;
            assert!(!plain || same(y, oracle(x)), "{}({x:?}) is {y:?}", self.name);
        }
    }

    fn slice(&self, count: usize) {
        self.landmarks(self.single, self.oracles.0);
        self.landmarks(self.double, self.oracles.1);
        self.sample(count.min(SLICE), self.single, self.oracles.0, self.bounds[0]);
        self.sample(count, self.double, self.oracles.1, self.bounds[1]);
    }

    /// Our `f64` function screens every result. The oracle judges each block's worst and first.
    pub fn every_f32(&self) {
        const BLOCK: usize = 1024;
        let mut worst = Worst::default();
        let (mut ys, mut exact) = ([0.0; BLOCK], [0.0; BLOCK]);
        for start in (0..=u32::MAX).step_by(BLOCK) {
            let xs: [f32; BLOCK] = std::array::from_fn(|i| f32::from_bits(start + i as u32));
            (self.single)(&xs, &mut ys);
            (self.double)(&xs.map(f64::from), &mut exact);
            let floor = self.floor(xs[0].into());
            let screened = |i: usize| ulps_above(floor, ys[i], exact[i] as f32);
            let highest = (0..BLOCK).fold(0, |highest, i| screened(i).to_bits().max(highest));
            let suspect = f64::from_bits(highest) > worst.error();
            for i in 0..if suspect { BLOCK } else { 1 } {
                let expected = self.oracles.0(xs[i]);
                worst.see(ulps_above(floor, ys[i], expected), (xs[i], ys[i], expected));
            }
        }
        worst.check(&format!("{} every f32", self.name), self.bounds[0]);
    }
}

#[inline(always)]
pub fn map<T: Copy>(xs: &[T], ys: &mut [T], function: impl Fn(T) -> T) {
    for (x, y) in xs.iter().zip(ys) {
        *y = function(*x);
    }
}

macro_rules! describe {
    ($name:ident, $bounds:expr, $reach:expr, $single:expr, $double:expr) => {
        Unary {
            name: stringify!($name),
            bounds: $bounds,
            reach: $reach,
            single: |xs, ys| {
                map(
                    xs,
                    ys,
                    #[inline(always)]
                    |x| math::$name(x),
                )
            },
            double: |xs, ys| {
                map(
                    xs,
                    ys,
                    #[inline(always)]
                    |x| math::$name(x),
                )
            },
            oracles: ($single, $double),
        }
    };
}

pub(crate) use describe;

macro_rules! unary {
    ($($name:ident: $bounds:expr, $reach:expr, $single:expr, $double:expr;)*) => {$(
        mod $name {
            use core_math::*;

            use super::*;

            const FUNCTION: Unary = describe!($name, $bounds, $reach, $single, $double);

            #[test]
            fn is_within_its_bound() {
                FUNCTION.slice(SLICE);
            }

            #[test]
            #[ignore = "part of the full sweep"]
            fn dense_f64() {
                FUNCTION.slice(DENSE);
            }

            #[test]
            #[ignore = "part of the full sweep"]
            fn every_f32() {
                FUNCTION.every_f32();
            }
        }
    )*};
}

unary! {
    exp: [2.0, 1.0], 40.0, expf, exp;
    exp2: [2.0, 1.0], 40.0, exp2f, exp2;
    expm1: [2.0, 1.0], 40.0, expm1f, expm1;
    log: [2.0, 1.0], 3.0, logf, log;
    log2: [2.0, 1.0], 3.0, log2f, log2;
    log10: [2.0, 1.0], 3.0, log10f, log10;
    log1p: [2.0, 1.0], 2.0, log1pf, log1p;
    sin: [2.0, 1.0], 100.0, sinf, sin;
    cos: [2.0, 1.0], 100.0, cosf, cos;
    tan: [2.0, 2.0], 100.0, tanf, tan;
    asin: [2.0, 2.0], 1.0, asinf, asin;
    acos: [2.0, 2.0], 1.0, acosf, acos;
    atan: [2.0, 2.0], 2.0, atanf, atan;
    sinh: [2.0, 2.0], 20.0, sinhf, sinh;
    cosh: [2.0, 2.0], 20.0, coshf, cosh;
    tanh: [2.0, 2.0], 20.0, tanhf, tanh;
    asinh: [2.0, 2.0], 4.0, asinhf, asinh;
    acosh: [2.0, 2.0], 4.0, acoshf, acosh;
    atanh: [2.0, 2.0], 1.0, atanhf, atanh;
    cbrt: [2.0, 2.0], 8.0, cbrtf, cbrt;
    erf: [2.0, 2.0], 6.5, erff, erf;
    erfc: [4.0, 4.0], 28.0, erfcf, erfc;
    gamma: [10.0, 10.0], 40.0, tgammaf, tgamma;
    lgamma: [10.0, 10.0], 12.0, lgammaf, lgamma;
}

/// Draws the arguments of a function of two numbers.
type Draw<T> = fn(&mut Samples) -> (T, T);

fn binary<T: Format>(name: &str, count: usize, draw: Draw<T>, [function, oracle]: [fn(T, T) -> T; 2], bound: f64) {
    let (mut samples, mut worst, specials) = (Samples::new(), Worst::default(), specials::<T>());
    for (x, y) in specials.iter().flat_map(|&x| specials.iter().map(move |&y| (x, y))) {
        let (actual, expected) = (function(x, y), oracle(x, y));
        let plain = [0.0, f64::INFINITY].contains(&expected.wide().abs()) || x.wide().abs() == 1.0 && name == "pow";
        assert!(ulps(actual, expected) <= if plain { 0.0 } else { bound }, "{name}({x:?}, {y:?}) is {actual:?}");
    }
    for _ in 0..count {
        let (x, y) = draw(&mut samples);
        worst.see(ulps(function(x, y), oracle(x, y)), (x, y));
    }
    worst.check(&format!("{name} {}", T::NAME), bound);
}

/// A base, and a power that is whole, ordinary, or takes the result anywhere in the range.
fn base_and_power<T: Format>(samples: &mut Samples) -> (T, T) {
    let x = samples.real::<T>(2.0).wide();
    let octaves = f64::from(T::MAX_EXP + T::DIGITS);
    let spanning = samples.within(-octaves, octaves) / x.abs().log2();
    let (x, y) = match samples.pick(6) {
        0 => (x, spanning.round()),
        1 => (x, samples.real::<T>(8.0).wide()),
        2 => (x.abs(), samples.within(-4.0, 4.0)),
        _ => (x.abs(), spanning),
    };
    (T::narrow(x), T::narrow(y))
}

fn binaries(count: usize) {
    binary::<f32>("pow", count, base_and_power, [math::pow, core_math::powf], 2.0);
    binary::<f64>("pow", count, base_and_power, [math::pow, core_math::pow], 1.0);
    binary::<f32>("hypot", count, Samples::pair, [math::hypot, core_math::hypotf], 2.0);
    binary::<f64>("hypot", count, Samples::pair, [math::hypot, core_math::hypot], 1.0);
    binary::<f32>("atan2", count, Samples::pair, [math::atan2, core_math::atan2f], 2.0);
    binary::<f64>("atan2", count, Samples::pair, [math::atan2, core_math::atan2], 2.0);
}

#[test]
fn functions_of_two_numbers_are_within_their_bounds() {
    binaries(SLICE);
}

#[test]
#[ignore = "part of the full sweep"]
fn dense_pairs() {
    binaries(DENSE);
}

#[test]
fn angles_closest_to_a_quarter_turn_keep_their_digits() {
    let closest = 6_381_956_970_095_103.0 * 2_f64.powi(797);
    for x in [closest, 45.553093477052, 1e22, 5.319372648326541e255, 14461176.67027838, f64::MAX] {
        assert!(ulps(math::sin(x), core_math::sin(x)) <= 1.0, "{x}");
        assert!(ulps(math::cos(x), core_math::cos(x)) <= 1.0, "{x}");
        assert!(ulps(math::tan(x), core_math::tan(x)) <= 2.0, "{x}");
    }
}

#[test]
fn the_pair_has_the_bits_of_sine_and_cosine() {
    fn check<T: Format>() {
        let mut samples = Samples::new();
        for x in specials::<T>().into_iter().chain((0..20_000).map(|_| samples.real(10.0))) {
            let (sin, cos) = math::sin_cos(x);
            assert!(same(sin, math::sin(x)) && same(cos, math::cos(x)), "{x:?}");
        }
    }
    check::<f32>();
    check::<f64>();
}

#[test]
fn whole_results_are_exact() {
    fn check<T: Format>() {
        let exact = |actual: T, expected: f64| assert!(same(actual, T::narrow(expected)), "{actual:?} {expected}");
        for n in 3 - T::MAX_EXP - T::DIGITS..T::MAX_EXP {
            let power = core_math::exp2(n.into());
            exact(math::exp2(T::narrow(n.into())), power);
            exact(math::pow(T::narrow(2.0), T::narrow(n.into())), power);
            exact(math::log2(T::narrow(power)), n.into());
        }
        for n in -T::MAX_EXP * 29 / 100..T::MAX_EXP * 3 / 10 {
            exact(math::log10(T::narrow(core_math::exp10(n.into()))), n.into());
        }
        for n in (1..250).map(f64::from) {
            exact(math::cbrt(T::narrow(n * n * n)), n);
            exact(math::hypot(T::narrow(3.0 * n), T::narrow(4.0 * n)), 5.0 * n);
        }
        for n in 1..=14 {
            exact(math::gamma(T::narrow(n.into())), (1..n).map(f64::from).product());
        }
    }
    check::<f32>();
    check::<f64>();
    for (base, power) in (2..60_u64).flat_map(|base| (1..53).map(move |power| (base, power))) {
        if let Some(whole) = base.checked_pow(power).filter(|&whole| whole < 1 << 53) {
            assert_eq!(math::pow(base as f64, power.into()), whole as f64, "{base}^{power}");
        }
    }
}
