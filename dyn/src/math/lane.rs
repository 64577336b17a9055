//! The primitives that all maths is written in.
//!
//! Code that is generic over these traits computes when given [`Native`](super::Native) numbers and
//! records IR when given symbolic ones. Each method is one exactly specified operation.

use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Not, Shl, Shr, Sub};

/// A constant table whose length is a power of two. Declare it as a `static`.
#[derive(Debug)]
pub struct Table {
    /// An identifier that no other table has.
    pub name: &'static str,
    /// The entries. Floats are given by their bits.
    pub words: Words,
}

/// The entries of a [`Table`], as wide as the integers that index it.
#[derive(Clone, Copy, Debug, Hash)]
#[allow(missing_docs)]
pub enum Words {
    U32(&'static [u32]),
    U64(&'static [u64]),
}

impl Table {
    /// The number of entries.
    #[inline(always)]
    pub const fn entries(&self) -> usize {
        match self.words {
            Words::U32(words) => words.len(),
            Words::U64(words) => words.len(),
        }
    }

    /// The entry that the low bits of `index` select.
    #[inline(always)]
    pub const fn get(&self, index: u64) -> u64 {
        match self.words {
            Words::U32(words) => words[index as usize & (words.len() - 1)] as u64,
            Words::U64(words) => words[index as usize & (words.len() - 1)],
        }
    }
}

/// A truth value in each lane.
pub trait Mask:
    Copy + 'static + BitAnd<Output = Self> + BitOr<Output = Self> + BitXor<Output = Self> + Not<Output = Self>
{
    /// The same truth value in every lane.
    fn lit(value: bool) -> Self;
}

/// A number in each lane. Integers compare as signed; a comparison with NaN is false, except `ne`.
#[allow(missing_docs)]
pub trait Lane:
    Copy + 'static + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Neg<Output = Self>
{
    /// What comparisons give.
    type Bool: Mask;
    /// 32 or 64.
    const BITS: u32;

    fn eq(self, other: Self) -> Self::Bool;
    fn ne(self, other: Self) -> Self::Bool;
    fn lt(self, other: Self) -> Self::Bool;
    fn le(self, other: Self) -> Self::Bool;

    #[inline(always)]
    fn gt(self, other: Self) -> Self::Bool {
        other.lt(self)
    }

    #[inline(always)]
    fn ge(self, other: Self) -> Self::Bool {
        other.le(self)
    }

    /// The smaller value. NaN propagates, and -0 is below +0.
    fn min(self, other: Self) -> Self;
    /// The larger value. NaN propagates, and -0 is below +0.
    fn max(self, other: Self) -> Self;
    /// The magnitude. The most negative integer is its own.
    fn abs(self) -> Self;
    /// `yes` where `mask` is true, `no` elsewhere.
    fn select(mask: Self::Bool, yes: Self, no: Self) -> Self;

    /// `usual`, except in the lanes where `rare` is true, which get `routine(args)`.
    ///
    /// The routine is skipped when no lane needs it. It takes at most four arguments and captures
    /// nothing. It also runs on the neighbours of a rare lane, so it must end for any arguments.
    fn patch<const N: usize, const K: usize>(
        rare: Self::Bool,
        usual: [Self; K],
        args: [Self; N],
        routine: impl Fn([Self; N]) -> [Self; K] + Send + Sync + 'static,
    ) -> [Self; K];

    /// Applies `step` to each lane's state for as long as `going` is true of it.
    fn repeat<const N: usize>(
        state: [Self; N],
        going: impl Fn([Self; N]) -> Self::Bool,
        step: impl Fn([Self; N]) -> [Self; N],
    ) -> [Self; N];
}

/// A wrapping two's-complement integer in each lane. `>>` shifts zeros in.
///
/// A shift count is unsigned; one of [`BITS`](Lane::BITS) or more shifts every bit out.
pub trait Int:
    Lane
    + BitAnd<Output = Self>
    + BitOr<Output = Self>
    + BitXor<Output = Self>
    + Not<Output = Self>
    + Shl<u32, Output = Self>
    + Shr<u32, Output = Self>
    + Add<i64, Output = Self>
    + Sub<i64, Output = Self>
    + BitAnd<i64, Output = Self>
{
    /// The 64-bit integer of the same family.
    type I64: Int<Bool = Self::Bool>;

    /// The low bits of `value` in every lane.
    fn lit(value: i64) -> Self;
    /// Unsigned less-than.
    fn below(self, other: Self) -> Self::Bool;
    /// Shifts left.
    fn shift_left(self, count: Self) -> Self;
    /// Shifts right, bringing zeros in.
    fn shift_right(self, count: Self) -> Self;
    /// Shifts right, bringing the sign in.
    fn shift_signed(self, count: Self) -> Self;
    /// The product of the low 32 bits of each, as unsigned. For 64-bit integers only.
    fn mul_wide(self, other: Self) -> Self;
    /// The entry of `table` that the low bits select.
    fn lookup(self, table: &'static Table) -> Self;
    /// Extends the sign to 64 bits.
    fn to_i64(self) -> Self::I64;
    /// Keeps the low bits.
    fn from_i64(value: Self::I64) -> Self;
}

/// An IEEE 754 number in each lane. Every operation rounds once, to nearest even.
///
/// An `f64` operand is a literal, rounded to the lane's type. The sign and payload of a NaN are
/// not specified, so no result may depend on them.
pub trait Real:
    Lane
    + Div<Output = Self>
    + Add<f64, Output = Self>
    + Sub<f64, Output = Self>
    + Mul<f64, Output = Self>
    + Div<f64, Output = Self>
{
    /// The integer of the same width.
    type Int: Int<Bool = Self::Bool>;
    /// The single-precision number of the same family.
    type F32: Real<Bool = Self::Bool>;
    /// The double-precision number of the same family.
    type F64: Real<Bool = Self::Bool, Int = <Self::Int as Int>::I64>;

    /// `value`, rounded to this type, in every lane.
    fn lit(value: f64) -> Self;
    /// `self * factor + addend`.
    fn fma(self, factor: Self, addend: Self) -> Self;
    /// The square root.
    fn sqrt(self) -> Self;
    /// Rounds down to a whole number.
    fn floor(self) -> Self;
    /// Rounds up to a whole number.
    fn ceil(self) -> Self;
    /// Rounds towards zero to a whole number.
    fn trunc(self) -> Self;
    /// Rounds to the nearest whole number, ties to even.
    fn round(self) -> Self;
    /// The bit pattern.
    fn to_bits(self) -> Self::Int;
    /// The number with this bit pattern.
    fn from_bits(bits: Self::Int) -> Self;
    /// Truncates. Out of the integer's range the result is not specified and must be discarded.
    fn to_int(self) -> Self::Int;
    /// The nearest number to a signed integer.
    fn from_int(value: Self::Int) -> Self;
    /// Converts to single precision.
    fn to_f32(self) -> Self::F32;
    /// Converts to double precision.
    fn to_f64(self) -> Self::F64;
    /// Converts from single precision.
    fn from_f32(value: Self::F32) -> Self;
    /// Converts from double precision.
    fn from_f64(value: Self::F64) -> Self;

    /// [`max`](Lane::max) with a bound that is neither zero nor NaN, which is cheaper.
    fn at_least(self, bound: f64) -> Self {
        self.max(Self::lit(bound))
    }

    /// [`min`](Lane::min) with a bound that is neither zero nor NaN.
    fn at_most(self, bound: f64) -> Self {
        self.min(Self::lit(bound))
    }
}

/// Implements an operator trait with an expression in the two operands.
macro_rules! operator {
    ($ty:ty, $trait:ident::$method:ident($rhs:ty), |$a:ident, $b:ident| $body:expr) => {
        impl std::ops::$trait<$rhs> for $ty {
            type Output = Self;
            #[inline(always)]
            fn $method(self, $b: $rhs) -> Self {
                let $a = self;
                $body
            }
        }
    };
    ($ty:ty, $trait:ident::$method:ident, |$a:ident| $body:expr) => {
        impl std::ops::$trait for $ty {
            type Output = Self;
            #[inline(always)]
            fn $method(self) -> Self {
                let $a = self;
                $body
            }
        }
    };
}

/// Implements the operators whose right side is a literal.
macro_rules! literal_operators {
    (real $ty:ty) => {
        operator!($ty, Add::add(f64), |a, b| a + <$ty as Real>::lit(b));
        operator!($ty, Sub::sub(f64), |a, b| a - <$ty as Real>::lit(b));
        operator!($ty, Mul::mul(f64), |a, b| a * <$ty as Real>::lit(b));
        operator!($ty, Div::div(f64), |a, b| a / <$ty as Real>::lit(b));
    };
    (int $ty:ty) => {
        operator!($ty, Add::add(i64), |a, b| a + <$ty as Int>::lit(b));
        operator!($ty, Sub::sub(i64), |a, b| a - <$ty as Int>::lit(b));
        operator!($ty, BitAnd::bitand(i64), |a, b| a & <$ty as Int>::lit(b));
        operator!($ty, Shl::shl(u32), |a, b| a.shift_left(Int::lit(b.into())));
        operator!($ty, Shr::shr(u32), |a, b| a.shift_right(Int::lit(b.into())));
    };
}

pub(crate) use {literal_operators, operator};
