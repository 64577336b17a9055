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
pub trait Inexact: Parts {
    /// The real type of the same precision.
    type Real: Floating + Parts<Lane = Self::Lane>;
}

/// `f32` or `f64`.
pub trait Floating: Inexact<Real = Self> {}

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

        impl Inexact for $t {
            type Real = $t;
        }

        impl Inexact for Complex<$t> {
            type Real = $t;
        }

        impl Floating for $t {}
    )*};
}

numbers!(f32, f64);

macro_rules! for_all_numbers {
    ($($name:ident($($arg:ident),*) $help:literal;)*) => {$(
        #[doc = concat!($help, ".")]
        #[inline(always)]
        pub fn $name<T: Inexact>($($arg: T),*) -> T {
            if T::COMPLEX {
                T::from_parts(complex::$name($($arg.parts()),*))
            } else {
                T::from_real(real::$name($($arg.parts().re),*))
            }
        }
    )*};
}

macro_rules! for_real_numbers {
    ($($name:ident($($arg:ident),*) $help:literal;)*) => {$(
        #[doc = concat!($help, ".")]
        #[inline(always)]
        pub fn $name<T: Floating>($($arg: T),*) -> T {
            T::from_real(real::$name($($arg.parts().re),*))
        }
    )*};
}

macro_rules! with_several_results {
    ($($name:ident($($arg:ident),*) -> [$($result:ident),*], $help:literal;)*) => {$(
        #[doc = concat!($help, ".")]
        #[inline(always)]
        pub fn $name<T: Floating>($($arg: T),*) -> [T; [$(stringify!($result)),*].len()] {
            real::$name($($arg.parts().re),*).map(T::from_real)
        }
    )*};
}

with_tuples!(with_several_results);
with_domain!(Any, for_all_numbers);
with_domain!(Real, for_real_numbers);

for_all_numbers! {
    div(x, y) "`x / y`. Unlike the `/` of `Complex`, it does not overflow before the result does";
    sqrt(x) "The square root";
    pow(x, y) "`x` to the power `y`";
    sign(x) "-1, 0 or 1, or NaN for NaN; for a complex number, `x / abs(x)`";
}

for_real_numbers! {
    copysign(x, y) "The magnitude of `x` with the sign of `y`. NaN reads as positive";
    min(x, y) "The smaller number. NaN propagates, and -0 is below +0";
    max(x, y) "The larger number. NaN propagates, and -0 is below +0";
    fmin(x, y) "The smaller number, ignoring one NaN";
    fmax(x, y) "The larger number, ignoring one NaN";
    fmod(x, y) "The remainder of `x / y` with the sign of `x`";
    floor_div(x, y) "A formula's `x // y`";
    floor_mod(x, y) "A formula's `x % y`: the remainder with the sign of `y`";
}

/// The sine and the cosine, for less work than both.
#[inline(always)]
pub fn sin_cos<T: Floating>(x: T) -> (T, T) {
    let (sin, cos) = real::sin_cos(x.parts().re);
    (T::from_real(sin), T::from_real(cos))
}

/// e to the power i`x`.
#[inline(always)]
pub fn cis<T: Floating>(x: T) -> Complex<T> {
    let (sin, cos) = sin_cos(x);
    Complex::new(cos, sin)
}

/// Faddeeva's function, `exp(-z*z) * erfc(-1i * z)`.
pub fn wofz<T: Inexact>(z: T) -> Complex<T::Real> {
    let Cx { re, im } = complex::wofz(z.parts());
    Complex::new(T::Real::from_real(re), T::Real::from_real(im))
}

/// The magnitude.
#[inline(always)]
pub fn abs<T: Inexact>(x: T) -> T::Real {
    T::Real::from_real(if T::COMPLEX { complex::abs(x.parts()) } else { super::lane::Lane::abs(x.parts().re) })
}

/// The angle from the positive real axis, in [-pi, pi].
#[inline(always)]
pub fn arg<T: Inexact>(x: T) -> T::Real {
    T::Real::from_real(complex::arg(x.parts()))
}
