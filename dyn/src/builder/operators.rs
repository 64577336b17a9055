//! The operators and methods of graph values.

use std::ops;

use num_complex::{Complex32, Complex64};

use super::{Expr, deferred, make};
use crate::operation::Op;
use crate::{DType, Number, RealNumber};

macro_rules! operators {
    ($($trait:ident $method:ident $update_trait:ident $update:ident $op:ident: $($number:ty),*;)*) => {$(
        impl<T: Into<Expr>> ops::$trait<T> for Expr {
            type Output = Expr;
            fn $method(self, other: T) -> Expr {
                Expr::apply(Op::$op, &[self, other.into()])
            }
        }

        impl<T: Into<Expr>> ops::$update_trait<T> for Expr {
            fn $update(&mut self, other: T) {
                *self = Expr::apply(Op::$op, &[*self, other.into()]);
            }
        }

        $(impl ops::$trait<Expr> for $number {
            type Output = Expr;
            fn $method(self, other: Expr) -> Expr {
                Expr::apply(Op::$op, &[self.into(), other])
            }
        })*
    )*};
}

// One type of each kind on the left, so that `(2.0 * x).sin()` needs no annotation.
operators! {
    Add add AddAssign add_assign Add: i32, f64, Complex32, Complex64;
    Sub sub SubAssign sub_assign Sub: i32, f64, Complex32, Complex64;
    Mul mul MulAssign mul_assign Mul: i32, f64, Complex32, Complex64;
    Div div DivAssign div_assign Div: i32, f64, Complex32, Complex64;
    Rem rem RemAssign rem_assign Mod: i32, f64;
    BitAnd bitand BitAndAssign bitand_assign BitAnd: i32;
    BitOr bitor BitOrAssign bitor_assign BitOr: i32;
    BitXor bitxor BitXorAssign bitxor_assign Xor: i32;
    Shl shl ShlAssign shl_assign Shl: i32;
    Shr shr ShrAssign shr_assign Shr: i32;
}

impl ops::Neg for Expr {
    type Output = Expr;
    fn neg(self) -> Expr {
        Expr::apply(Op::Neg, &[self])
    }
}

/// As in Rust, `!` inverts a truth value or each bit of an integer.
impl ops::Not for Expr {
    type Output = Expr;
    fn not(self) -> Expr {
        Expr::apply(Op::Invert, &[self])
    }
}

macro_rules! methods {
    ($($method:ident($($operand:ident),*) $op:ident),* $(,)?) => {
        impl Expr {$(
            #[doc = concat!("`", stringify!($method), "` of this value", $(" and `", stringify!($operand), "`",)* ".")]
            pub fn $method(self $(, $operand: impl Into<Expr>)*) -> Expr {
                Expr::apply(Op::$op, &[self $(, $operand.into())*])
            }
        )*}
    };
}

methods! {
    lt(other) Less, le(other) LessEqual, gt(other) Greater, ge(other) GreaterEqual,
    equal(other) Equal, not_equal(other) NotEqual, and(other) And, or(other) Or,
    floor_divide(divisor) FloorDiv, fmod(divisor) Fmod, pow(exponent) Pow, fma(factor, addend) Fma,
    abs() Abs, sign() Sign, copysign(sign) Copysign, signbit() Signbit,
    min(other) Min, max(other) Max, fmin(other) Fmin, fmax(other) Fmax, clip(lo, hi) Clip,
    floor() Floor, ceil() Ceil, trunc() Trunc, round() Round, sqrt() Sqrt, square() Square,
    isnan() IsNan, isnull() IsNull, coalesce(other) Coalesce, isinf() IsInf, isfinite() IsFinite,
    nan_to_num() NanToNum, zeros_like() ZerosLike, ones_like() OnesLike,
    complex(imaginary) Complex, real() Re, imag() Im, conj() Conj, abs2() Abs2, arg() Arg, wofz() Wofz,
    sum() Sum, prod() Prod, mean() Mean, amin() Amin, amax() Amax, any() Any, all() All,
    count() Count, logsumexp() LogSumExp, count_nonzero() CountNonzero, argmin() Argmin, argmax() Argmax,
    var() Var, std() Std, median() Median, quantile(level) Quantile, percentile(level) Percentile,
    nansum() NanSum, nanprod() NanProd, nanmean() NanMean, nanmin() NanMin, nanmax() NanMax,
    nanargmin() NanArgmin, nanargmax() NanArgmax, nanvar() NanVar, nanstd() NanStd, nanmedian() NanMedian,
    nanquantile(level) NanQuantile, nanpercentile(level) NanPercentile,
}

macro_rules! maths_methods {
    ($($op:ident $name:ident($x:ident $(, $operand:ident)*) $($alias:literal)*: $domain:ident, $derivative:tt, $help:literal;)*) => {
        impl Expr {$(
            #[doc = concat!($help, ".\n\nThis value is `x`.")]
            pub fn $name(self $(, $operand: impl Into<Expr>)*) -> Expr {
                Expr::apply(Op::$op, &[self $(, $operand.into())*])
            }
        )*}
    };
}

with_maths!(maths_methods! {});

macro_rules! tuple_methods {
    ($($name:ident($x:ident $(, $operand:ident)*) -> [$($op:ident),*], $help:literal;)*) => {
        impl Expr {$(
            #[doc = concat!($help, ".")]
            pub fn $name(self $(, $operand: impl Into<Expr>)*) -> [Expr; [$(Op::$op),*].len()] {
                let operands = [self $(, $operand.into())*];
                [$(Op::$op),*].map(|op| Expr::apply(op, &operands))
            }
        )*}
    };
}

with_tuples!(tuple_methods);

impl Expr {
    /// `yes` where this value is true, and `no` elsewhere: the language's `where`.
    pub fn select(self, yes: impl Into<Expr>, no: impl Into<Expr>) -> Expr {
        Expr::apply(Op::Where, &[self, yes.into(), no.into()])
    }

    /// This value rounded to a number of decimals: the language's `round(x, digits)`. With -2 it rounds to hundreds.
    pub fn round_to(self, digits: i32) -> Expr {
        Expr::apply(Op::Round, &[self, digits.into()])
    }

    /// This value as another type. To an integer it truncates and saturates.
    pub fn cast(self, dtype: DType) -> Expr {
        deferred(Expr::call(dtype.name(), &[self]))
    }

    /// The exact derivative by an input, a loop's variable or a [`variable`](Self::variable). Make such a
    /// variable first, and compute this value from it.
    pub fn diff(self, variable: Expr) -> Expr {
        Expr::apply(Op::Diff, &[self, variable])
    }

    /// A missing value. It takes the type of what is beside it.
    pub fn null() -> Expr {
        deferred(make(|build| build.graph.null()))
    }

    /// A new random draw from 0 up to, but not including, 1.
    pub fn uniform() -> Expr {
        Expr::apply(Op::Uniform, &[])
    }

    /// A new random draw from the standard normal distribution.
    pub fn normal() -> Expr {
        Expr::apply(Op::Normal, &[])
    }

    /// A new random draw from the exponential distribution of mean 1.
    pub fn exponential() -> Expr {
        Expr::apply(Op::Exponential, &[])
    }

    /// A new random draw from the gamma distribution of this shape and scale 1.
    pub fn standard_gamma(shape: impl Into<Expr>) -> Expr {
        Expr::apply(Op::StandardGamma, &[shape.into()])
    }

    /// A new random draw from the Poisson distribution of this mean.
    pub fn poisson(mean: impl Into<Expr>) -> Expr {
        Expr::apply(Op::Poisson, &[mean.into()])
    }

    /// A new random integer from `lo` up to, but not including, `hi`.
    pub fn integers(lo: impl Into<Expr>, hi: impl Into<Expr>) -> Expr {
        Expr::apply(Op::Integers, &[lo.into(), hi.into()])
    }
}

macro_rules! delegated {
    ($($method:ident($x:ident $(, $operand:ident)*) $($help:literal)?;)*) => {$(
        fn $method(self $(, $operand: Self)*) -> Self {
            Expr::$method(self $(, $operand)*)
        }
    )*};
}

impl Number for Expr {
    fn constant(value: f64) -> Self {
        Expr::traced_constant(value)
    }

    fn quotient(self, divisor: Self) -> Self {
        self / divisor
    }

    fn abs(self) -> Self {
        Expr::apply(Op::Like, &[self, Expr::abs(self)])
    }

    delegated!(conj(x); pow(x, y); sqrt(x););
    with_domain!(Any, delegated);
}

impl RealNumber for Expr {
    fn if_less(self, other: Self, yes: Self, no: Self) -> Self {
        self.lt(other).select(yes, no)
    }

    delegated!(min(x, y); max(x, y); floor(x); ceil(x); trunc(x); round(x); fma(x, y, z););
    with_domain!(Real, delegated);
}
