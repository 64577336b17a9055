//! Functions of complex numbers, with the cuts and special values of C's Annex G.
//!
//! Where that leaves a sign open, it is fixed here without reading the sign of a NaN.

mod algebraic;
pub(super) mod erf;
mod exp;
mod gamma;
mod inverse;
mod special;

use std::ops::{Add, Div, Mul, Neg, Sub};

pub use self::{
    algebraic::*,
    erf::{erf, wofz},
    exp::*,
    gamma::*,
    inverse::*,
    special::*,
};
use super::lane::Real;

/// A complex number in each lane.
#[derive(Clone, Copy, Debug)]
pub struct Cx<R> {
    /// The real part.
    pub re: R,
    /// The imaginary part.
    pub im: R,
}

impl<R: Real> Cx<R> {
    /// `re` + 0i.
    #[inline(always)]
    pub fn from_real(re: R) -> Self {
        Cx { re, im: R::lit(0.0) }
    }

    inlined! {
        fn pair(self) -> [R; 2] { [self.re, self.im] }
        fn from_pair([re, im]: [R; 2]) -> Self { Cx { re, im } }
        fn undefined() -> Self { Cx { re: R::lit(f64::NAN), im: R::lit(f64::NAN) } }
        fn times(self, factor: R) -> Self { Cx { re: self.re * factor, im: self.im * factor } }
        fn conj(self) -> Self { Cx { re: self.re, im: -self.im } }
        fn folded(self) -> Self { Cx { re: self.re.abs(), im: self.im.abs() } }
        fn is_zero(self) -> R::Bool { self.re.eq(R::lit(0.0)) & self.im.eq(R::lit(0.0)) }
        fn is_infinite(self) -> R::Bool { super::real::isinf(self.re) | super::real::isinf(self.im) }
        fn select(mask: R::Bool, yes: Self, no: Self) -> Self {
            Cx { re: R::select(mask, yes.re, no.re), im: R::select(mask, yes.im, no.im) }
        }
    }

    /// The product, with one rounding fewer in each part than `*` has.
    #[inline(always)]
    fn fused_product(self, other: Self) -> Self {
        Cx { re: self.re.fma(other.re, -(self.im * other.im)), im: self.re.fma(other.im, self.im * other.re) }
    }

    /// The polynomial with these coefficients, lowest power first.
    fn polynomial(self, coefficients: &[f64]) -> Self {
        let step = |sum: Self, next: Self| Cx {
            re: sum.re.fma(self.re, (-sum.im).fma(self.im, next.re)),
            im: sum.re.fma(self.im, sum.im * self.re),
        };
        let terms = coefficients.iter().rev().map(|&coefficient| Cx::from_real(R::lit(coefficient)));
        terms.reduce(step).expect("a polynomial has a term")
    }

    /// The result of a function that is written for `f64` alone.
    fn in_double(self, function: impl Fn(Cx<R::F64>) -> Cx<R::F64>) -> Self {
        Cx::from_pair(function(Cx::from_pair(self.pair().map(R::to_f64))).pair().map(R::from_f64))
    }

    /// The parts exchanged. Around an odd hyperbolic function, this gives the circular one.
    #[inline(always)]
    fn mirrored(self) -> Self {
        Cx { re: self.im, im: self.re }
    }
}

macro_rules! operators {
    ($($trait:ident::$method:ident($($arg:ident),*) => $body:expr;)*) => {$(
        operators!(@one $trait $method $($arg)*, $body);
    )*};
    (@one $trait:ident $method:ident $first:ident $($second:ident)?, $body:expr) => {
        impl<R: Real> $trait for Cx<R> {
            type Output = Self;

            #[inline(always)]
            fn $method(self $(, $second: Self)?) -> Self {
                let $first = self;
                $body
            }
        }
    };
}

operators! {
    Add::add(z, w) => Cx { re: z.re + w.re, im: z.im + w.im };
    Sub::sub(z, w) => Cx { re: z.re - w.re, im: z.im - w.im };
    Mul::mul(z, w) => Cx { re: z.re * w.re - z.im * w.im, im: z.re * w.im + z.im * w.re };
    Div::div(z, w) => div(z, w);
    Neg::neg(z) => Cx { re: -z.re, im: -z.im };
}
