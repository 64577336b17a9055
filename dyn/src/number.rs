//! Numbers that one generic Rust function can compute with, natively or to be traced.

use std::ops::{Add, Div, Mul, Neg, Sub};

use num_complex::Complex;

use crate::math::complex::{self, Cx};
use crate::math::lane::{Lane, Real};
use crate::math::{Native, real};

/// Declares methods that are a formula's functions of the same names.
macro_rules! functions {
    ($($name:ident($($operand:ident),*))*) => {$(
        #[doc = concat!("The formula language's `", stringify!($name), "`.")]
        fn $name(self $(, $operand: Self)*) -> Self;
    )*};
}

/// `f32`, `f64`, `Complex32`, `Complex64`, or the graph value that `Function::trace` passes.
///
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

    functions! {
        abs() conj() pow(exponent) sqrt() exp() log() log10()
        sin() cos() tan() asin() acos() atan() sinh() cosh() tanh() asinh() acosh() atanh()
    }
}

/// A [`Number`] that is not complex.
pub trait RealNumber: Number {
    /// `yes` if `self < other`, else `no`.
    fn if_less(self, other: Self, yes: Self, no: Self) -> Self;

    functions! {
        min(other) max(other) floor() ceil() trunc() round() fma(factor, addend)
        exp2() expm1() log2() log1p() cbrt() hypot(other) atan2(across)
        erf() erfc() erfinv() ndtr() ndtri() gamma() lgamma()
    }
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

/// Implements methods with the functions of the same names in `$home`.
macro_rules! natively {
    ($home:ident, $wrap:expr, $unwrap:expr; $($name:ident($($operand:ident),*))*) => {$(
        #[inline(always)]
        fn $name(self $(, $operand: Self)*) -> Self {
            $unwrap($home::$name($wrap(self) $(, $wrap($operand))*))
        }
    )*};
}

#[inline(always)]
fn value<T>(number: Native<T>) -> T {
    number.0
}

#[inline(always)]
fn lanes<T>(z: Complex<T>) -> Cx<Native<T>> {
    Cx { re: Native(z.re), im: Native(z.im) }
}

#[inline(always)]
fn parts<T>(z: Cx<Native<T>>) -> Complex<T> {
    Complex { re: z.re.0, im: z.im.0 }
}

macro_rules! numbers {
    ($($t:ty),*) => {$(
        impl Number for $t {
            #[inline(always)]
            fn constant(value: f64) -> Self {
                value as $t
            }

            #[inline(always)]
            fn quotient(self, divisor: Self) -> Self {
                self / divisor
            }

            #[inline(always)]
            fn conj(self) -> Self {
                self
            }

            natively!(Lane, Native, value; abs());
            natively!(Real, Native, value; sqrt());
            natively!(real, Native, value; pow(exponent) exp() log() log10()
                sin() cos() tan() asin() acos() atan() sinh() cosh() tanh() asinh() acosh() atanh());
        }

        impl RealNumber for $t {
            #[inline(always)]
            fn if_less(self, other: Self, yes: Self, no: Self) -> Self {
                if self < other { yes } else { no }
            }

            natively!(Lane, Native, value; min(other) max(other));
            natively!(Real, Native, value; floor() ceil() trunc() round() fma(factor, addend));
            natively!(real, Native, value; exp2() expm1() log2() log1p() cbrt() hypot(other) atan2(across)
                erf() erfc() erfinv() ndtr() ndtri() gamma() lgamma());
        }

        impl Number for Complex<$t> {
            #[inline(always)]
            fn constant(value: f64) -> Self {
                Complex::new(value as $t, 0.0)
            }

            #[inline(always)]
            fn quotient(self, divisor: Self) -> Self {
                parts(lanes(self) / lanes(divisor))
            }

            #[inline(always)]
            fn abs(self) -> Self {
                Complex::new(complex::abs(lanes(self)).0, 0.0)
            }

            #[inline(always)]
            fn conj(self) -> Self {
                Complex::new(self.re, -self.im)
            }

            natively!(complex, lanes, parts; pow(exponent) sqrt() exp() log() log10()
                sin() cos() tan() asin() acos() atan() sinh() cosh() tanh() asinh() acosh() atanh());
        }
    )*};
}

numbers!(f32, f64);
