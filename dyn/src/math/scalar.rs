//! The functions on the host's own numbers.

use num_complex::Complex;
use sealed::Parts;

use super::complex::{self, Cx};
use super::{Native, real};

mod sealed {
    use super::super::complex::Cx;
    use super::super::lane::Real;

    /// A number as the lanes that the maths is written in. A real one ignores the imaginary part.
    pub trait Parts: Copy {
        const COMPLEX: bool;
        type Lane: Real<Bool = bool>;
        fn parts(self) -> Cx<Self::Lane>;
        fn from_parts(parts: Cx<Self::Lane>) -> Self;

        #[inline(always)]
        fn from_real(re: Self::Lane) -> Self {
            Self::from_parts(Cx::from_real(re))
        }
    }
}

/// `f32`, `f64`, `Complex32` or `Complex64`.
pub trait Number: Parts {
    /// The real type of the same precision.
    type Real: RealNumber + Parts<Lane = Self::Lane>;
}

/// `f32` or `f64`.
pub trait RealNumber: Number<Real = Self> {}

macro_rules! numbers {
    ($($t:ty),*) => {$(
        impl Parts for $t {
            const COMPLEX: bool = false;
            type Lane = Native<$t>;
            inlined! {
                fn parts(self) -> Cx<Self::Lane> { Cx::from_real(Native(self)) }
                fn from_parts(parts: Cx<Self::Lane>) -> Self { parts.re.0 }
            }
        }

        impl Parts for Complex<$t> {
            const COMPLEX: bool = true;
            type Lane = Native<$t>;
            inlined! {
                fn parts(self) -> Cx<Self::Lane> { Cx { re: Native(self.re), im: Native(self.im) } }
                fn from_parts(parts: Cx<Self::Lane>) -> Self { Complex::new(parts.re.0, parts.im.0) }
            }
        }

        impl Number for $t {
            type Real = $t;
        }

        impl Number for Complex<$t> {
            type Real = $t;
        }

        impl RealNumber for $t {}
    )*};
}

numbers!(f32, f64);

macro_rules! for_all_numbers {
    ($($(#[$doc:meta])* $name:ident($($arg:ident),*);)*) => {$(
        $(#[$doc])*
        #[inline(always)]
        pub fn $name<T: Number>($($arg: T),*) -> T {
            if T::COMPLEX {
                T::from_parts(complex::$name($($arg.parts()),*))
            } else {
                T::from_real(real::$name($($arg.parts().re),*))
            }
        }
    )*};
}

macro_rules! for_real_numbers {
    ($($(#[$doc:meta])* $name:ident($($arg:ident),*);)*) => {$(
        $(#[$doc])*
        #[inline(always)]
        pub fn $name<T: RealNumber>($($arg: T),*) -> T {
            T::from_real(real::$name($($arg.parts().re),*))
        }
    )*};
}

for_all_numbers! {
    /// `x / y`. Unlike the `/` of `Complex`, it does not overflow before the result does.
    div(x, y);
    /// The square root.
    sqrt(x);
    /// `x` to the power `y`.
    pow(x, y);
    /// e to the power `x`.
    exp(x);
    /// The natural logarithm.
    log(x);
    /// The logarithm to base 10.
    log10(x);
    /// The sine.
    sin(x);
    /// The cosine.
    cos(x);
    /// The tangent.
    tan(x);
    /// The inverse sine.
    asin(x);
    /// The inverse cosine.
    acos(x);
    /// The inverse tangent.
    atan(x);
    /// The hyperbolic sine.
    sinh(x);
    /// The hyperbolic cosine.
    cosh(x);
    /// The hyperbolic tangent.
    tanh(x);
    /// The inverse hyperbolic sine.
    asinh(x);
    /// The inverse hyperbolic cosine.
    acosh(x);
    /// The inverse hyperbolic tangent.
    atanh(x);
}

for_real_numbers! {
    /// -1, 0 or 1, or NaN for NaN.
    sign(x);
    /// The magnitude of `x` with the sign of `y`. NaN reads as positive.
    copysign(x, y);
    /// The smaller number. NaN propagates, and -0 is below +0.
    min(x, y);
    /// The larger number. NaN propagates, and -0 is below +0.
    max(x, y);
    /// The smaller number, ignoring one NaN.
    fmin(x, y);
    /// The larger number, ignoring one NaN.
    fmax(x, y);
    /// The remainder of `x / y` with the sign of `x`.
    fmod(x, y);
    /// A formula's `x // y`.
    floor_div(x, y);
    /// A formula's `x % y`: the remainder with the sign of `y`.
    floor_mod(x, y);
    /// 2 to the power `x`.
    exp2(x);
    /// `exp(x) - 1`, accurate near zero.
    expm1(x);
    /// The logarithm to base 2.
    log2(x);
    /// `log(1 + x)`, accurate near zero.
    log1p(x);
    /// The cube root.
    cbrt(x);
    /// The length of the vector (`x`, `y`).
    hypot(x, y);
    /// The angle of the point (`x`, `y`).
    atan2(y, x);
    /// The error function.
    erf(x);
    /// `1 - erf(x)`, accurate for large `x`.
    erfc(x);
    /// The inverse of [`erf`].
    erfinv(x);
    /// The standard normal distribution function.
    ndtr(x);
    /// The inverse of [`ndtr`].
    ndtri(x);
    /// The gamma function.
    gamma(x);
    /// The logarithm of the magnitude of [`gamma`].
    lgamma(x);
}

/// The sine and the cosine, for less work than both.
#[inline(always)]
pub fn sin_cos<T: RealNumber>(x: T) -> (T, T) {
    let (sin, cos) = real::sin_cos(x.parts().re);
    (T::from_real(sin), T::from_real(cos))
}

/// e to the power i`x`.
#[inline(always)]
pub fn cis<T: RealNumber>(x: T) -> Complex<T> {
    let (sin, cos) = sin_cos(x);
    Complex::new(cos, sin)
}

/// The magnitude.
#[inline(always)]
pub fn abs<T: Number>(x: T) -> T::Real {
    T::Real::from_real(if T::COMPLEX { complex::abs(x.parts()) } else { super::lane::Lane::abs(x.parts().re) })
}

/// The angle from the positive real axis, in [-pi, pi].
#[inline(always)]
pub fn arg<T: Number>(x: T) -> T::Real {
    T::Real::from_real(complex::arg(x.parts()))
}
