//! Seeded arguments: every binade, ordinary values, and the places where maths functions go wrong.

use std::f64::consts::{FRAC_PI_2, LN_2, PI};

use num_complex::Complex;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use crate::measure::Format;

/// Zeros, infinities, NaN, the ends of the range and small whole and half numbers, with both signs.
pub fn specials<T: Format>() -> Vec<T> {
    let top = 2_f64.powi(T::MAX_EXP - 1);
    let (whole, least) = (2_f64.powi(T::DIGITS), T::spacing(0.0));
    let ends = [least, 2.0 / top - least, 2.0 / top, whole / 2.0 - 0.5, whole - 1.0, whole, top * (2.0 - 2.0 / whole)];
    let sizes = [0.0, 0.25, 0.5, 1.0, 1.5, 2.0, 3.0, 10.0, 1000.0, f64::INFINITY, f64::NAN].into_iter().chain(ends);
    sizes.flat_map(|size| [T::narrow(size), T::narrow(-size)]).collect()
}

pub struct Samples(SmallRng);

impl Samples {
    pub fn new() -> Samples {
        Samples(SmallRng::seed_from_u64(1))
    }

    pub fn within(&mut self, low: f64, high: f64) -> f64 {
        // The second draw fills the low bits of results near zero.
        low + (high - low) * self.0.random::<f64>() + (high - low) * f64::EPSILON * self.0.random::<f64>()
    }

    pub fn pick(&mut self, choices: u32) -> u32 {
        self.0.random_range(0..choices)
    }

    pub fn signed(&mut self, size: f64) -> f64 {
        if self.0.random() { size } else { -size }
    }

    /// A positive number in one of these binades.
    pub fn binade(&mut self, low: i32, high: i32) -> f64 {
        let exponent = self.0.random_range(low..high);
        self.within(1.0, 2.0) * 2_f64.powi(exponent / 2) * 2_f64.powi(exponent - exponent / 2)
    }

    /// A number of any size that `T` has.
    pub fn any<T: Format>(&mut self) -> f64 {
        self.binade(3 - T::MAX_EXP - T::DIGITS, T::MAX_EXP)
    }

    /// A number that shares anything from one digit to all of them with `place`.
    pub fn near<T: Format>(&mut self, place: f64) -> f64 {
        let offset = self.binade(-T::DIGITS - 1, -2);
        place + place * self.signed(offset)
    }

    /// A number of any kind, but most often of a size up to `reach`.
    pub fn real<T: Format>(&mut self, reach: f64) -> T {
        let count = self.binade(0, 12).floor();
        let size = match self.pick(16) {
            0 | 1 => self.any::<T>(),
            2 => self.binade(-T::DIGITS - 8, T::DIGITS + 8),
            3 | 4 => self.binade(-8, 8),
            5 => self.near::<T>(1.0),
            6 => self.near::<T>(count * FRAC_PI_2),
            // Where the reduced angle, and so its rounding error, has just doubled.
            7 => {
                let power = 0.5_f64.powi(self.pick(12) as i32) * self.within(1.0, 1.05);
                count * PI / 2.0 + self.signed(power)
            }
            8 => self.near::<T>((count % 256.0) * LN_2 / 4.0),
            9 => self.near::<T>((count % 400.0) / 2.0),
            // The edges of overflow and underflow, for e^x and 2^x.
            10 => {
                let octaves = f64::from(T::MAX_EXP) + self.within(-4.0, f64::from(T::DIGITS));
                octaves * [1.0, LN_2][self.pick(2) as usize]
            }
            11 | 12 => self.within(0.0, 1.0),
            _ => self.within(0.0, reach),
        };
        T::narrow(self.signed(size))
    }

    /// Two numbers, often of much the same size.
    pub fn pair<T: Format>(&mut self) -> (T, T) {
        let first = self.real::<T>(4.0);
        let second = match self.pick(4) {
            0 => T::narrow(first.wide() * self.within(-1.0, 1.0)),
            1 => T::narrow(first.wide() * self.binade(-8, 8)),
            _ => self.real(4.0),
        };
        (first, second)
    }

    /// A complex number, at times near the unit circle.
    pub fn complex<T: Format>(&mut self) -> Complex<T> {
        if self.pick(8) > 0 {
            let (re, im) = self.pair();
            return Complex::new(re, im);
        }
        let z = Complex::from_polar(self.near::<T>(1.0), self.within(-PI, PI));
        Complex::new(T::narrow(z.re), T::narrow(z.im))
    }
}
