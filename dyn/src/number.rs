//! Numbers that one generic Rust function can compute with, natively or to be traced.

use std::ops::{Add, Div, Mul, Neg, Sub};

use num_complex::Complex;

use crate::math;

/// Declares methods that are a formula's functions of the same names.
macro_rules! declared {
    ($($name:ident($x:ident $(, $operand:ident)*) $help:literal;)*) => {$(
        #[doc = concat!($help, ".")]
        fn $name(self $(, $operand: Self)*) -> Self;
    )*};
}

/// `f32`, `f64`, `Complex32`, `Complex64`, or the graph value that `Function::trace` passes.
///
/// Its methods are a formula's functions of the same names, with `self` as `x`.
/// A function that is generic over it gives the same bits natively and traced, with one exception:
/// `/` on native complex numbers is num-complex's, which overflows early. [`quotient`](Self::quotient) does not.
pub trait Number:
    Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self> + Neg<Output = Self>
{
    /// `value`, rounded to this type.
    fn constant(value: f64) -> Self;

    /// The formula language's `/`.
    fn quotient(self, divisor: Self) -> Self;

    /// An integer power, as products.
    #[inline(always)]
    fn powi(self, exponent: i32) -> Self {
        let power = product(self, exponent.unsigned_abs().into(), |a, b| a * b).unwrap_or(Self::constant(1.0));
        if exponent < 0 { Self::constant(1.0).quotient(power) } else { power }
    }

    declared! {
        abs(x) "The magnitude, as a number of the same type";
        conj(x) "The complex conjugate";
        pow(x, y) "`x` to the power `y`";
        sqrt(x) "The square root";
    }

    with_domain!(Any, declared);
}

/// A [`Number`] that is not complex.
pub trait RealNumber: Number {
    /// `yes` if `self < other`, else `no`.
    fn if_less(self, other: Self, yes: Self, no: Self) -> Self;

    declared! {
        min(x, y) "The smaller number. NaN propagates, and -0 is below +0";
        max(x, y) "The larger number. NaN propagates, and -0 is below +0";
        floor(x) "Rounds down";
        ceil(x) "Rounds up";
        trunc(x) "Rounds towards zero";
        round(x) "Rounds to the nearest, ties to even";
        fma(x, y, z) "`x * y + z`, rounded once";
    }

    with_domain!(Real, declared);
}

/// The product of `count` copies of `base`, by repeated squaring; `None` of no copies.
#[inline(always)]
pub(crate) fn product<T: Copy>(base: T, count: u128, times: impl Fn(T, T) -> T) -> Option<T> {
    let step = |power, bit| {
        let square = times(power, power);
        if count >> bit & 1 == 1 { times(square, base) } else { square }
    };
    Some((0..count.checked_ilog2()?).rev().fold(base, step))
}

/// Implements methods with the functions of the same names in [`math`].
macro_rules! by_maths {
    ($($name:ident($x:ident $(, $operand:ident)*) $($help:literal)?;)*) => {$(
        #[inline(always)]
        fn $name(self $(, $operand: Self)*) -> Self {
            math::$name(self $(, $operand)*)
        }
    )*};
}

macro_rules! numbers {
    ($($t:ty),*) => {$(
        impl Number for $t {
            inlined! {
                fn constant(value: f64) -> Self { value as $t }
                fn quotient(self, divisor: Self) -> Self { self / divisor }
                fn abs(self) -> Self { self.abs() }
                fn conj(self) -> Self { self }
            }
            by_maths!(pow(x, y); sqrt(x););
            with_domain!(Any, by_maths);
        }

        impl RealNumber for $t {
            inlined! {
                fn if_less(self, other: Self, yes: Self, no: Self) -> Self { if self < other { yes } else { no } }
                fn floor(self) -> Self { self.floor() }
                fn ceil(self) -> Self { self.ceil() }
                fn trunc(self) -> Self { self.trunc() }
                fn round(self) -> Self { self.round_ties_even() }
                fn fma(self, y: Self, z: Self) -> Self { self.mul_add(y, z) }
            }
            by_maths!(min(x, y); max(x, y););
            with_domain!(Real, by_maths);
        }

        impl Number for Complex<$t> {
            inlined! {
                fn constant(value: f64) -> Self { Complex::new(value as $t, 0.0) }
                fn quotient(self, divisor: Self) -> Self { math::div(self, divisor) }
                fn abs(self) -> Self { Complex::new(math::abs(self), 0.0) }
                fn conj(self) -> Self { Complex::new(self.re, -self.im) }
            }
            by_maths!(pow(x, y); sqrt(x););
            with_domain!(Any, by_maths);
        }
    )*};
}

numbers!(f32, f64);
