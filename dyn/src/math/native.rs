//! The primitives on the host's own numbers: the definition that every back end must match.

use std::hint::select_unpredictable;

use super::lane::{Int, Lane, Mask, Real, Table, literal_operators, operator};

/// One `f32`, `f64`, `i32` or `i64` that computes at once.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub struct Native<T>(pub T);

impl Mask for bool {
    #[inline(always)]
    fn lit(value: bool) -> Self {
        value
    }
}

/// An entry of a table of up to 16 `u32`s, by a tree of selections: vectorised, that beats a gather.
#[inline(always)]
fn chosen(table: &Table, index: u32) -> u32 {
    macro_rules! tree {
        ($first:expr;) => { table.get($first) as u32 };
        ($first:expr; $bit:literal $($lower:literal)*) => {
            select_unpredictable(index & $bit == 0, tree!($first; $($lower)*), tree!($first + $bit; $($lower)*))
        };
    }
    tree!(0; 8 4 2 1)
}

macro_rules! lane {
    ($t:ty, $($own:tt)*) => {
        impl Lane for Native<$t> {
            type Bool = bool;
            const BITS: u32 = 8 * size_of::<$t>() as u32;

            inlined! {
                fn eq(self, other: Self) -> bool { self.0 == other.0 }
                fn ne(self, other: Self) -> bool { self.0 != other.0 }
                fn lt(self, other: Self) -> bool { self.0 < other.0 }
                fn le(self, other: Self) -> bool { self.0 <= other.0 }
                fn select(mask: bool, yes: Self, no: Self) -> Self { if mask { yes } else { no } }
                $($own)*
            }

            #[inline(always)]
            fn patch<const N: usize, const K: usize>(
                rare: bool,
                usual: [Self; K],
                args: [Self; N],
                routine: impl Fn([Self; N]) -> [Self; K] + Send + Sync + 'static,
            ) -> [Self; K] {
                if rare { routine(args) } else { usual }
            }

            #[inline(always)]
            fn repeat<const N: usize>(
                mut state: [Self; N],
                going: impl Fn([Self; N]) -> bool,
                step: impl Fn([Self; N]) -> [Self; N],
            ) -> [Self; N] {
                while going(state) {
                    state = step(state);
                }
                state
            }
        }
    };
}

macro_rules! int {
    ($t:ty, $unsigned:ty) => {
        operator!(Native<$t>, Add::add(Self), |a, b| Native(a.0.wrapping_add(b.0)));
        operator!(Native<$t>, Sub::sub(Self), |a, b| Native(a.0.wrapping_sub(b.0)));
        operator!(Native<$t>, Mul::mul(Self), |a, b| Native(a.0.wrapping_mul(b.0)));
        operator!(Native<$t>, BitAnd::bitand(Self), |a, b| Native(a.0 & b.0));
        operator!(Native<$t>, BitOr::bitor(Self), |a, b| Native(a.0 | b.0));
        operator!(Native<$t>, BitXor::bitxor(Self), |a, b| Native(a.0 ^ b.0));
        operator!(Native<$t>, Neg::neg, |a| Native(a.0.wrapping_neg()));
        operator!(Native<$t>, Not::not, |a| Native(!a.0));
        literal_operators!(int Native<$t>);

        lane! { $t,
            fn min(self, other: Self) -> Self { Native(self.0.min(other.0)) }
            fn max(self, other: Self) -> Self { Native(self.0.max(other.0)) }
            fn abs(self) -> Self { Native(self.0.wrapping_abs()) }
        }

        impl Int for Native<$t> {
            type I64 = Native<i64>;

            inlined! {
                fn lit(value: i64) -> Self { Native(value as $t) }
                fn below(self, other: Self) -> bool { (self.0 as $unsigned) < other.0 as $unsigned }
                fn shift_left(self, count: Self) -> Self {
                    Native(if count.below(Native(Self::BITS as $t)) { self.0 << count.0 } else { 0 })
                }
                fn shift_right(self, count: Self) -> Self {
                    let within = count.below(Native(Self::BITS as $t));
                    Native(if within { (self.0 as $unsigned >> count.0) as $t } else { 0 })
                }
                fn shift_signed(self, count: Self) -> Self {
                    Native(self.0 >> (count.0 as $unsigned).min(Self::BITS as $unsigned - 1))
                }
                fn mul_wide(self, other: Self) -> Self {
                    Native((u64::from(self.0 as u32) * u64::from(other.0 as u32)) as $t)
                }
                fn lookup(self, table: &'static Table) -> Self {
                    let index = self.0 as u64;
                    Native(if Self::BITS == 32 && table.entries() <= 16 { chosen(table, index as u32) as $t } else { table.get(index) as $t })
                }
                fn to_i64(self) -> Native<i64> { Native(self.0 as i64) }
                fn from_i64(value: Native<i64>) -> Self { Native(value.0 as $t) }
            }
        }
    };
}

macro_rules! real {
    ($t:ty, $int:ty) => {
        operator!(Native<$t>, Add::add(Self), |a, b| Native(a.0 + b.0));
        operator!(Native<$t>, Sub::sub(Self), |a, b| Native(a.0 - b.0));
        operator!(Native<$t>, Mul::mul(Self), |a, b| Native(a.0 * b.0));
        operator!(Native<$t>, Div::div(Self), |a, b| Native(a.0 / b.0));
        operator!(Native<$t>, Neg::neg, |a| Native(-a.0));
        literal_operators!(real Native<$t>);

        lane! { $t,
            fn min(self, other: Self) -> Self {
                // The two choices differ only for zeros of opposite sign and for NaN, and the union
                // of their bits is right in both cases.
                let first = Self::select(self.lt(other), self, other);
                let second = Self::select(other.lt(self), other, self);
                Self::from_bits(first.to_bits() | second.to_bits())
            }
            fn max(self, other: Self) -> Self { -(-self).min(-other) }
            fn abs(self) -> Self { Native(self.0.abs()) }
        }

        impl Real for Native<$t> {
            type Int = Native<$int>;
            type F32 = Native<f32>;
            type F64 = Native<f64>;

            inlined! {
                fn lit(value: f64) -> Self { Native(value as $t) }
                fn fma(self, factor: Self, addend: Self) -> Self { Native(self.0.mul_add(factor.0, addend.0)) }
                fn at_least(self, bound: f64) -> Self { if self.0 < bound as $t { Self::lit(bound) } else { self } }
                fn at_most(self, bound: f64) -> Self { if self.0 > bound as $t { Self::lit(bound) } else { self } }
                fn sqrt(self) -> Self { Native(self.0.sqrt()) }
                fn floor(self) -> Self { Native(self.0.floor()) }
                fn ceil(self) -> Self { Native(self.0.ceil()) }
                fn trunc(self) -> Self { Native(self.0.trunc()) }
                fn round(self) -> Self { Native(self.0.round_ties_even()) }
                fn to_bits(self) -> Native<$int> { Native(self.0.to_bits() as $int) }
                fn from_bits(bits: Native<$int>) -> Self { Native(<$t>::from_bits(bits.0 as _)) }
                fn to_int(self) -> Native<$int> { Native(self.0 as $int) }
                fn from_int(value: Native<$int>) -> Self { Native(value.0 as $t) }
                fn to_f32(self) -> Native<f32> { Native(self.0 as f32) }
                fn to_f64(self) -> Native<f64> { Native(self.0 as f64) }
                fn from_f32(value: Native<f32>) -> Self { Native(value.0 as $t) }
                fn from_f64(value: Native<f64>) -> Self { Native(value.0 as $t) }
            }
        }
    };
}

int!(i32, u32);
int!(i64, u64);
real!(f32, i32);
real!(f64, i64);
