//! Symbolic numbers, which turn generic maths into IR.

use std::any::{TypeId, type_name};
use std::cell::Cell;
use std::marker::PhantomData;
use std::sync::{LazyLock, OnceLock, PoisonError, RwLock};

use foldhash::HashMap;

use super::{Builder, Kernel, Op, Routine, Ty, Value};
use crate::math::lane::{Int, Lane, Mask, Real, Table, literal_operators, operator};

thread_local! {
    static RECORDER: Cell<Option<Box<Builder>>> = const { Cell::new(None) };
}

/// Runs `work` with `builder` as this thread's [`recorder`], and gives both back. Calls may nest.
pub fn record<T>(builder: Builder, work: impl FnOnce() -> T) -> (Builder, T) {
    struct Restore(Option<Box<Builder>>);
    impl Drop for Restore {
        fn drop(&mut self) {
            RECORDER.set(self.0.take());
        }
    }
    let _restore = Restore(RECORDER.replace(Some(Box::new(builder))));
    let result = work();
    (*RECORDER.take().expect("the builder was put there above"), result)
}

/// Uses the builder of the innermost [`record`]. `work` must not compute with a [`Sym`].
#[inline]
pub fn recorder<T>(work: impl FnOnce(&mut Builder) -> T) -> T {
    // Taken out, not borrowed: folding a patch may record its routine meanwhile.
    let mut builder = RECORDER.take().expect("called inside `record`");
    let result = work(&mut builder);
    RECORDER.set(Some(builder));
    result
}

/// A `bool`, `i32`, `i64`, `f32` or `f64` whose operations go to the [`recorder`].
#[derive(Clone, Copy, Debug)]
pub struct Sym<T>(Value, PhantomData<T>);

impl<T> Sym<T> {
    /// Wraps a value of the matching type.
    pub fn new(value: Value) -> Self {
        Sym(value, PhantomData)
    }

    /// The value that it stands for.
    pub fn value(self) -> Value {
        self.0
    }
}

#[inline(never)]
fn emit_value(op: Op, ty: Ty, operands: &[Value]) -> Value {
    recorder(|builder| builder.emit(op, ty, operands))
}

#[inline]
fn emit<T: Typed>(op: Op, operands: &[Value]) -> Sym<T> {
    Sym::new(emit_value(op, T::TY, operands))
}

pub(crate) trait Typed: Copy + Send + Sync + 'static {
    const TY: Ty;
}

/// The results of `body` by a call in every lane, instead of inline. It takes at most four arguments.
///
/// Its routine is shared by the process, so `variant` must tell apart whatever `body` captures.
pub(crate) fn outlined<T: Typed, const N: usize, const K: usize>(
    name: &'static str,
    variant: u16,
    args: [Sym<T>; N],
    body: impl Fn([Sym<T>; N]) -> [Sym<T>; K] + Send + Sync + 'static,
) -> [Sym<T>; K] {
    patches(routine(name, variant, body), Mask::lit(true), [emit(Op::Const(0), &[]); K], &args)
}

pub(super) fn patches<T: Typed, const K: usize>(
    routine: &'static Routine,
    rare: Sym<bool>,
    usual: [Sym<T>; K],
    args: &[Sym<T>],
) -> [Sym<T>; K] {
    let list = args[1..].iter().fold(args[0].0, |list, arg| emit_value(Op::Pack, Ty::Unit, &[list, arg.0]));
    std::array::from_fn(|k| emit(Op::Patch(routine, k as u8), &[rare.0, usual[k].0, list]))
}

/// The routine that `body` defines, which its type and `variant` identify. It is named for the function at `path`.
fn routine<T: Typed, F, const N: usize, const K: usize>(path: &str, variant: u16, body: F) -> &'static Routine
where
    F: Fn([Sym<T>; N]) -> [Sym<T>; K] + Send + Sync + 'static,
{
    const { assert!(0 < N && N <= 4, "a routine has one to four arguments") };
    let make = move || {
        let inputs = || std::array::from_fn(|_| recorder(|builder| builder.input(T::TY.dtype())));
        let load = |slot| emit(Op::Load(slot), &[]);
        let (mut builder, results) = record(Builder::default(), || body(inputs().map(load)));
        results.iter().for_each(|result| builder.store(T::TY.dtype(), &[result.0]));
        builder.finish()
    };
    registered((TypeId::of::<F>(), variant), path, T::TY, Box::new(make))
}

type Key = (TypeId, u16);

fn registered(key: Key, path: &str, ty: Ty, record: Box<dyn Fn() -> Kernel + Send + Sync>) -> &'static Routine {
    static ROUTINES: LazyLock<RwLock<HashMap<Key, &'static Routine>>> = LazyLock::new(RwLock::default);
    if let Some(routine) = ROUTINES.read().unwrap_or_else(PoisonError::into_inner).get(&key) {
        return routine;
    }
    let function = path.split('<').next().and_then(|path| path.rsplit("::").find(|part| !part.starts_with('{')));
    let name = format!("{}.{}", function.unwrap_or(path), ty.dtype());
    let mut routines = ROUTINES.write().unwrap_or_else(PoisonError::into_inner);
    routines
        .entry(key)
        .or_insert_with(|| Box::leak(Box::new(Routine { name, record, kernel: OnceLock::new(), closure: None })))
}

/// The routine of a `patch`, which is named for the function that it stands in.
fn rare_cases<T: Typed, F, const N: usize, const K: usize>(body: F) -> &'static Routine
where
    F: Fn([Sym<T>; N]) -> [Sym<T>; K] + Send + Sync + 'static,
{
    const { assert!(size_of::<F>() == 0, "a patch captures nothing") };
    routine(type_name::<F>(), 0, body)
}

/// Defines methods that each emit one primitive.
macro_rules! primitives {
    ($($name:ident($this:ident $(, $arg:ident)*) -> $result:ty = $op:ident;)*) => {$(
        fn $name($this $(, $arg: Self)*) -> $result {
            emit(Op::$op, &[$this.0 $(, $arg.0)*])
        }
    )*};
}

macro_rules! logic {
    ($t:ty) => {
        operator!(Sym<$t>, BitAnd::bitand(Self), |a, b| emit(Op::And, &[a.0, b.0]));
        operator!(Sym<$t>, BitOr::bitor(Self), |a, b| emit(Op::Or, &[a.0, b.0]));
        operator!(Sym<$t>, BitXor::bitxor(Self), |a, b| emit(Op::Xor, &[a.0, b.0]));
        operator!(Sym<$t>, Not::not, |a| emit(Op::Not, &[a.0]));
    };
}

macro_rules! lane {
    ($t:ty, $ty:ident) => {
        impl Typed for $t {
            const TY: Ty = Ty::$ty;
        }

        operator!(Sym<$t>, Add::add(Self), |a, b| emit(Op::Add, &[a.0, b.0]));
        operator!(Sym<$t>, Sub::sub(Self), |a, b| emit(Op::Sub, &[a.0, b.0]));
        operator!(Sym<$t>, Mul::mul(Self), |a, b| emit(Op::Mul, &[a.0, b.0]));
        operator!(Sym<$t>, Neg::neg, |a| emit(Op::Neg, &[a.0]));

        impl Lane for Sym<$t> {
            type Bool = Sym<bool>;
            const BITS: u32 = 8 * size_of::<$t>() as u32;

            primitives! {
                eq(self, other) -> Sym<bool> = Eq;
                ne(self, other) -> Sym<bool> = Ne;
                lt(self, other) -> Sym<bool> = Lt;
                le(self, other) -> Sym<bool> = Le;
                min(self, other) -> Self = Min;
                max(self, other) -> Self = Max;
                abs(self) -> Self = Abs;
            }

            fn select(mask: Sym<bool>, yes: Self, no: Self) -> Self {
                emit(Op::Select, &[mask.0, yes.0, no.0])
            }

            fn patch<const N: usize, const K: usize>(
                rare: Sym<bool>,
                usual: [Self; K],
                args: [Self; N],
                body: impl Fn([Self; N]) -> [Self; K] + Send + Sync + 'static,
            ) -> [Self; K] {
                patches(rare_cases(body), rare, usual, &args)
            }

            fn repeat<const N: usize>(
                state: [Self; N],
                going: impl Fn([Self; N]) -> Sym<bool>,
                step: impl Fn([Self; N]) -> [Self; N],
            ) -> [Self; N] {
                let wrap = |values: &[Value]| std::array::from_fn(|i| Sym::new(values[i]));
                let states = recorder(|builder| builder.begin_loop(&state.map(Sym::value)));
                let going = going(wrap(&states));
                recorder(|builder| builder.loop_while(going.0));
                let next = step(wrap(&states)).map(Sym::value);
                wrap(&recorder(|builder| builder.end_loop(&states, &next)))
            }
        }
    };
}

macro_rules! int {
    ($t:ty, $ty:ident) => {
        lane!($t, $ty);
        logic!($t);
        literal_operators!(int Sym<$t>);

        impl Int for Sym<$t> {
            type I64 = Sym<i64>;

            primitives! {
                below(self, other) -> Sym<bool> = Below;
                shift_left(self, count) -> Self = Shl;
                shift_right(self, count) -> Self = Shr;
                shift_signed(self, count) -> Self = Sar;
                mul_wide(self, other) -> Self = MulWide;
                to_i64(self) -> Sym<i64> = Convert;
            }

            fn lit(value: i64) -> Self {
                emit(Op::Const(value as u64 & Ty::$ty.ones()), &[])
            }

            fn lookup(self, table: &'static Table) -> Self {
                emit(Op::Lookup(table), &[self.0])
            }

            fn from_i64(value: Sym<i64>) -> Self {
                emit(Op::Convert, &[value.0])
            }
        }
    };
}

macro_rules! real {
    ($t:ty, $ty:ident, $int:ty) => {
        lane!($t, $ty);
        operator!(Sym<$t>, Div::div(Self), |a, b| emit(Op::Div, &[a.0, b.0]));
        literal_operators!(real Sym<$t>);

        impl Real for Sym<$t> {
            type Int = Sym<$int>;
            type F32 = Sym<f32>;
            type F64 = Sym<f64>;

            primitives! {
                fma(self, factor, addend) -> Self = Fma;
                sqrt(self) -> Self = Sqrt;
                floor(self) -> Self = Floor;
                ceil(self) -> Self = Ceil;
                trunc(self) -> Self = Trunc;
                round(self) -> Self = Round;
                to_bits(self) -> Sym<$int> = Bitcast;
                to_int(self) -> Sym<$int> = Convert;
                to_f32(self) -> Sym<f32> = Convert;
                to_f64(self) -> Sym<f64> = Convert;
            }

            fn lit(value: f64) -> Self {
                emit(Op::Const(Ty::$ty.bits_of(value)), &[])
            }

            fn from_bits(bits: Sym<$int>) -> Self {
                emit(Op::Bitcast, &[bits.0])
            }

            fn from_int(value: Sym<$int>) -> Self {
                emit(Op::Convert, &[value.0])
            }

            fn from_f32(value: Sym<f32>) -> Self {
                emit(Op::Convert, &[value.0])
            }

            fn from_f64(value: Sym<f64>) -> Self {
                emit(Op::Convert, &[value.0])
            }
        }
    };
}

impl Typed for bool {
    const TY: Ty = Ty::Bool;
}

impl Mask for Sym<bool> {
    fn lit(value: bool) -> Self {
        emit(Op::Const(value.into()), &[])
    }
}

logic!(bool);
int!(i32, I32);
int!(i64, I64);
real!(f32, F32, i32);
real!(f64, F64, i64);
