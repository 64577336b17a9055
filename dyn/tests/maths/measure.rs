//! Distances between numbers, and the worst one seen.

use std::fmt::Debug;

use num_complex::Complex;
use pointfuse_dyn::math::Floating;

/// `f32` or `f64`.
pub trait Format: Floating + Debug + Into<f64> {
    const NAME: &str;
    const DIGITS: i32;
    const MAX_EXP: i32;
    fn narrow(value: f64) -> Self;

    fn wide(self) -> f64 {
        self.into()
    }

    /// The gap between this type's numbers at `size`. An infinity has that of the largest.
    #[inline(always)]
    fn spacing(size: f64) -> f64 {
        let exponent = ((size.to_bits() >> 52 & 0x7ff) as i32 - 1023).clamp(2 - Self::MAX_EXP, Self::MAX_EXP - 1);
        f64::from_bits(((exponent + 1023) as u64) << 52) / (1_u64 << (Self::DIGITS - 1)) as f64
    }

    /// The position among all numbers of the type, in order.
    fn rank(self) -> i64;
}

macro_rules! format_of {
    ($($t:ident),*) => {$(
        impl Format for $t {
            const NAME: &str = stringify!($t);
            const DIGITS: i32 = $t::MANTISSA_DIGITS as i32;
            const MAX_EXP: i32 = $t::MAX_EXP;

            #[inline(always)]
            fn narrow(value: f64) -> Self {
                value as $t
            }

            #[inline(always)]
            fn rank(self) -> i64 {
                if self.is_sign_negative() { -(self.abs().to_bits() as i64) } else { self.to_bits() as i64 }
            }
        }
    )*};
}

format_of!(f32, f64);

/// How many numbers lie between the two, counting one end. A wrong sign or NaN is infinitely far.
#[inline(always)]
pub fn ulps<T: Format>(actual: T, expected: T) -> f64 {
    let (a, e) = (actual.wide(), expected.wide());
    if a.is_nan() && e.is_nan() {
        0.0
    } else if a.is_nan() || e.is_nan() || a.is_sign_negative() != e.is_sign_negative() {
        f64::INFINITY
    } else {
        actual.rank().abs_diff(expected.rank()) as f64
    }
}

/// The distance in units in the last place of the larger of `expected` and `floor`.
#[inline(always)]
pub fn ulps_above<T: Format>(floor: f64, actual: T, expected: T) -> f64 {
    if expected.wide().abs() < floor && !actual.wide().is_nan() {
        (actual.wide() - expected.wide()).abs() / T::spacing(floor)
    } else {
        ulps(actual, expected)
    }
}

/// The larger distance of the two parts, in units in the last place of the larger part.
pub fn complex_ulps<T: Format>(actual: Complex<T>, expected: Complex<T>) -> f64 {
    let size = expected.re.wide().abs().max(expected.im.wide().abs());
    let part = |actual: T, expected: T| match ulps_above(size, actual, expected) {
        // Only the table of special values fixes the signs of zeros.
        _ if actual.wide() == expected.wide() => 0.0,
        _ if size == 0.0 => ulps(T::narrow(actual.wide().abs()), T::narrow(0.0)),
        distance => distance,
    };
    part(actual.re, expected.re).max(part(actual.im, expected.im))
}

/// Whether two numbers have the same bits, or are both NaN.
pub fn same<T: Format>(actual: T, expected: T) -> bool {
    ulps(actual, expected) == 0.0
}

/// The largest error so far, and where it was.
#[derive(Default)]
pub struct Worst {
    error: f64,
    place: String,
    count: u64,
}

impl Worst {
    /// Takes one more result into account.
    #[inline(always)]
    pub fn see(&mut self, error: f64, place: impl Debug) {
        self.count += 1;
        if error > self.error {
            (self.error, self.place) = (error, format!("{place:?}"));
        }
    }

    pub fn error(&self) -> f64 {
        self.error
    }

    /// Prints the worst error, and fails if it is above `bound`.
    #[track_caller]
    pub fn check(&self, title: &str, bound: f64) {
        let report = format!("{title}: {:.2} ULP at {}, of {} cases", self.error, self.place, self.count);
        println!("{report}");
        assert!(self.count > 0 && self.error <= bound, "{report}, is over {bound}");
    }
}
