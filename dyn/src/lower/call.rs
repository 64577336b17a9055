//! What the lowering of one operation is given, and what it gives back.

use super::{emit, halves};
use crate::DType;
use crate::graph::Node;
use crate::ir::{self, Op, Sym, Ty, Typed, Value};
use crate::math::complex::Cx;
use crate::math::integer::{SMALL_BITS, from_small, from_unsigned};
use crate::types::{Range, Strength, Type};

/// The largest magnitude up to which `f64` holds every integer.
pub(super) const EXACT: i128 = 1 << f64::MANTISSA_DIGITS;

/// The type that an integer has as a float.
pub(super) const DOUBLE: Type = Type::new(DType::F64, Strength::Strong);

/// The primitive values of a node.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Lowered {
    /// The value or its real part, in the [`lane`] of its type. That of an integer argument may be wider.
    pub value: Value,
    /// For a complex number, its imaginary part.
    ///
    /// For an integer, its true value as an `f64`, if it may have overflowed or if computing that is cheaper than a
    /// conversion. Both forms are then emitted, and the builder drops one that nothing reads.
    pub second: Option<Value>,
}

impl From<Value> for Lowered {
    fn from(value: Value) -> Self {
        Lowered { value, second: None }
    }
}

impl From<[Value; 2]> for Lowered {
    fn from([re, im]: [Value; 2]) -> Self {
        Lowered { value: re, second: Some(im) }
    }
}

impl<T> From<Sym<T>> for Lowered {
    fn from(value: Sym<T>) -> Self {
        value.value().into()
    }
}

impl<T: Copy, const K: usize> From<[Sym<T>; K]> for Lowered {
    fn from(parts: [Sym<T>; K]) -> Self {
        Lowered { value: parts[0].value(), second: parts.get(1).map(|im| im.value()) }
    }
}

/// What a maths function gives: one number, or the two parts of a complex one.
pub(crate) trait Results<T, const K: usize> {
    fn parts(self) -> [Sym<T>; K];
}

impl<T> Results<T, 1> for Sym<T> {
    fn parts(self) -> [Sym<T>; 1] {
        [self]
    }
}

impl<T> Results<T, 2> for Cx<Sym<T>> {
    fn parts(self) -> [Sym<T>; 2] {
        [self.re, self.im]
    }
}

/// The lane that holds a value of this type. An integer takes 32 bits if its range fits them signed.
#[inline]
pub(super) fn lane(ty: &Type) -> Ty {
    match ty.dtype {
        dtype if dtype == DType::Bool || !ty.is_whole() => Ty::of(dtype),
        _ => integer_lane(ty.range),
    }
}

pub(super) fn integer_lane(range: Range) -> Ty {
    if range.fits(DType::I32) { Ty::I32 } else { Ty::I64 }
}

/// A lowered node that an operation reads.
#[derive(Clone, Copy)]
pub(crate) struct Operand<'a> {
    pub ty: &'a Type,
    pub node: &'a Node,
    pub lowered: Lowered,
}

impl Operand<'_> {
    pub fn is_complex(&self) -> bool {
        self.ty.dtype.is_complex()
    }

    /// Whether it is an integer that may be too large for `i64`.
    pub fn is_large(&self) -> bool {
        !self.ty.range.fits(DType::I64)
    }

    /// Whether it is an integer that is exact as an `f64` and needs no 64-bit integer to get there.
    pub fn has_double(&self) -> bool {
        let is_cheap = self.lowered.second.is_some() || self.node.is_literal() || lane(self.ty) != Ty::I64;
        self.ty.is_whole() && self.ty.range.is_within(EXACT) && is_cheap
    }

    /// A boolean or an integer, or its low bits.
    pub fn int(&self, ty: Ty) -> Value {
        emit::convert(self.lowered.value, ty)
    }

    /// The value, or its real part, as a float.
    #[inline(always)]
    pub fn real(&self, ty: Ty) -> Value {
        if self.ty.dtype == ty.dtype() { self.lowered.value } else { self.converted(ty) }
    }

    fn converted(&self, ty: Ty) -> Value {
        let Lowered { value, second } = self.lowered;
        if let Node::Float(bits) = *self.node {
            return emit::float(ty, f64::from_bits(bits));
        }
        match second {
            _ if !self.ty.is_whole() => emit::convert(value, ty),
            Some(double) if ty == Ty::F64 || self.ty.range.is_within(EXACT) => emit::convert(double, ty),
            // An integer that fits its lanes is rounded once, not by way of `f64`.
            Some(double) => {
                let fits = emit::compare(Op::Eq, double, self.wrapped(Ty::F64));
                emit::select(fits, self.wrapped(ty), emit::convert(double, ty))
            }
            None => self.wrapped(ty),
        }
    }

    /// What the lanes of an integer hold, as a float.
    pub fn wrapped(&self, ty: Ty) -> Value {
        let value = self.lowered.value;
        match ty {
            Ty::F32 if self.is_large() => from_unsigned::<Sym<f32>>(Sym::new(value)).value(),
            _ if self.is_large() => from_unsigned::<Sym<f64>>(Sym::new(value)).value(),
            Ty::F64 if emit::ty(value) == Ty::I64 && self.ty.range.is_within(1 << SMALL_BITS) => {
                from_small::<Sym<f64>>(Sym::new(value)).value()
            }
            _ => emit::convert(value, ty),
        }
    }

    /// The same number as an operand of type `f64`.
    pub fn as_double(&self) -> Self {
        Operand { ty: &DOUBLE, lowered: self.real(Ty::F64).into(), ..*self }
    }

    /// The parts that it has: no real one if it is imaginary, and no imaginary one if it is real.
    #[inline]
    pub fn parts(&self, ty: Ty) -> [Option<Value>; 2] {
        let im = self.lowered.second.filter(|_| self.is_complex()).map(|im| emit::convert(im, ty));
        [(!self.ty.imaginary).then(|| self.real(ty)), im]
    }

    /// Both parts, with zero for one that it lacks.
    pub fn complex(&self, ty: Ty) -> [Value; 2] {
        self.parts(ty).map(|part| part.unwrap_or_else(|| emit::int(ty, 0)))
    }

    /// Whether it is not zero.
    pub fn truth(&self) -> Value {
        let first = emit::convert(self.lowered.value, Ty::Bool);
        match self.lowered.second {
            Some(im) if self.is_complex() => emit::op(Op::Or, [first, emit::convert(im, Ty::Bool)]),
            _ => first,
        }
    }

    /// Whether an integer is below zero.
    pub fn is_negative(&self) -> Value {
        match self.ty.range.lo {
            0.. => emit::int(Ty::Bool, 0),
            _ => emit::compare(Op::Lt, self.lowered.value, emit::zero_like(self.lowered.value)),
        }
    }

    /// The value in lanes of `ty`, as a number of the kind of `dtype`, which must hold it.
    pub fn stored(&self, dtype: DType, ty: Ty) -> Lowered {
        match dtype {
            DType::Bool => self.truth().into(),
            DType::C64 | DType::C128 => self.complex(ty).into(),
            DType::F32 | DType::F64 => self.real(ty).into(),
            DType::F16 | DType::BF16 => halves::narrowed(self, dtype).into(),
            _ => self.int(ty).into(),
        }
    }

    /// The value as one of the type `ty`, which must hold it.
    pub fn promoted(&self, ty: &Type) -> Lowered {
        self.stored(ty.dtype, lane(ty))
    }

    pub fn sym<T>(&self, ty: Ty) -> Sym<T> {
        Sym::new(self.real(ty))
    }
}

/// The choices that hold for a whole plan.
#[derive(Clone, Copy)]
pub(crate) struct Style {
    /// Whether a product that feeds a sum is fused with it.
    pub contract: bool,
    /// Whether maths functions are called instead of inlined.
    pub outlined: bool,
}

impl Style {
    /// The results of some maths, in the sense of [`ir::outlined`] if that is the style.
    pub fn maths<T: Typed, const N: usize, const K: usize>(
        self,
        name: &'static str,
        variant: u16,
        args: [Value; N],
        body: impl Fn([Sym<T>; N]) -> [Sym<T>; K] + Send + Sync + 'static,
    ) -> [Sym<T>; K] {
        let args = args.map(Sym::new);
        if self.outlined { ir::outlined(name, variant, args, body) } else { body(args) }
    }
}

/// One use of an operation.
pub(crate) struct Call<'a> {
    pub operands: &'a [Operand<'a>],
    pub result: &'a Type,
    /// The [`lane`] of the result.
    pub lane: Ty,
    pub style: Style,
}

impl<'a> Call<'a> {
    #[inline]
    pub fn operands<const N: usize>(&self) -> &'a [Operand<'a>; N] {
        self.operands.first_chunk().expect("the table gives the arity")
    }

    /// The narrowest integer lane that holds every operand.
    pub fn integer_lane(&self) -> Ty {
        integer_lane(self.operands.iter().fold(Range::only(0), |range, operand| range.union(operand.ty.range)))
    }

    /// The same use of an operation, on `f64` operands and with nothing fused.
    pub fn on_doubles<'b>(&self, operands: &'b [Operand<'b>]) -> Call<'b> {
        Call { operands, result: &DOUBLE, lane: Ty::F64, style: Style { contract: false, ..self.style } }
    }

    /// An integer, or its low bits, as the result.
    pub fn integer(&self, value: Value) -> Lowered {
        emit::convert(value, self.lane).into()
    }
}

/// Evaluates generic maths for the float lane `$lane`, with `$t` as `f32` or `f64`.
macro_rules! for_lane {
    ($lane:expr, $t:ident => $body:expr) => {
        if $lane == $crate::ir::Ty::F32 {
            type $t = f32;
            $crate::lower::call::Lowered::from($body)
        } else {
            type $t = f64;
            $crate::lower::call::Lowered::from($body)
        }
    };
}

/// The result of `module::name(arguments)`, a function of `math`, for these values in the call's lane.
macro_rules! maths {
    ($call:expr, $values:expr, |$parameters:pat_param| $module:ident::$name:ident($($argument:expr),*)) => {
        $crate::lower::call::for_lane!($call.lane, T => $call.style.maths::<T, _, _>(stringify!($name), 0, $values, |$parameters| {
            $crate::lower::call::Results::parts($crate::math::$module::$name($($argument),*))
        }))
    };
}

/// The lowering that calls a function of `math::real`.
macro_rules! real {
    ($name:ident($($operand:ident),*)) => {
        |call: &$crate::lower::call::Call| {
            let [$($operand),*] = call.operands();
            $crate::lower::call::maths!(call, [$($operand.real(call.lane)),*], |[$($operand),*]| real::$name($($operand),*))
        }
    };
}

/// The lowering that calls the function of this name in `math::real` or in `math::complex`.
macro_rules! any {
    // An imaginary operand needs no exponential.
    (exp($x:ident)) => {
        |call: &$crate::lower::call::Call| match call.operands() {
            [z] if z.ty.imaginary => $crate::lower::call::maths!(call, [z.complex(call.lane)[1]], |[im]| complex::cis(im)),
            _ => $crate::lower::call::any!(@plain exp($x))(call),
        }
    };
    ($name:ident($x:ident, $y:ident)) => {
        |call: &$crate::lower::call::Call| {
            if !call.result.dtype.is_complex() {
                return $crate::lower::call::real!($name($x, $y))(call);
            }
            let [[a, b], [c, d]] = call.operands().map(|operand| operand.complex(call.lane));
            $crate::lower::call::maths!(call, [a, b, c, d], |[a, b, re, im]|
                complex::$name($crate::math::complex::Cx { re: a, im: b }, $crate::math::complex::Cx { re, im }))
        }
    };
    ($(@plain)? $name:ident($x:ident)) => {
        |call: &$crate::lower::call::Call| match call.operands() {
            [z] if z.is_complex() => $crate::lower::call::maths!(call, z.complex(call.lane), |[re, im]|
                complex::$name($crate::math::complex::Cx { re, im })),
            _ => $crate::lower::call::real!($name($x))(call),
        }
    };
}

pub(crate) use {any, for_lane, maths, real};
