//! Lowers sums, products, quotients, magnitudes and rounding.
//!
//! As in C99, a real or imaginary operand is not given the part that it lacks.

use std::f64::consts::PI;

use super::call::{Call, EXACT, Lowered, Operand, Style, any, maths};
use super::emit;
use crate::ir::{Op, Ty, Value, recorder};
use crate::math::complex::Cx;

/// The parts of a number. One that is absent takes no part in arithmetic.
pub(super) type Parts = [Option<Value>; 2];

impl Style {
    /// `a + b` or `a - b` of floats, fused with a product if that is allowed.
    #[inline]
    fn sum(self, op: Op, a: Value, b: Value) -> Value {
        if !self.contract {
            return emit::op(op, [a, b]);
        }
        let factors = |value| recorder(|builder| Some(*builder.inst(value)).filter(|inst| inst.op == Op::Mul));
        let signed = |value| if op == Op::Sub { emit::op(Op::Neg, [value]) } else { value };
        match (factors(a), factors(b)) {
            (Some(product), _) => emit::op(Op::Fma, [product.args[0], product.args[1], signed(b)]),
            (_, Some(product)) => emit::op(Op::Fma, [signed(product.args[0]), product.args[1], a]),
            _ => emit::op(op, [a, b]),
        }
    }

    fn sum_of_parts(self, op: Op, a: Option<Value>, b: Option<Value>) -> Option<Value> {
        match (a, b) {
            (Some(a), Some(b)) => Some(self.sum(op, a, b)),
            (None, Some(b)) if op == Op::Sub => Some(emit::op(Op::Neg, [b])),
            _ => a.or(b),
        }
    }

    pub(super) fn product(self, [a, b]: Parts, [c, d]: Parts) -> Parts {
        let times = |x: Option<Value>, y: Option<Value>| Some(emit::op(Op::Mul, [x?, y?]));
        [self.sum_of_parts(Op::Sub, times(a, c), times(b, d)), self.sum_of_parts(Op::Add, times(a, d), times(b, c))]
    }
}

impl Call<'_> {
    /// The result with these parts.
    pub(super) fn assemble(&self, parts: Parts) -> Lowered {
        let part = |part: Option<Value>| part.unwrap_or_else(|| emit::int(self.lane, 0));
        Lowered { value: part(parts[0]), second: self.result.dtype.is_complex().then(|| part(parts[1])) }
    }

    /// The result of a primitive on each part of the only operand.
    fn each_part(&self, op: Op) -> Lowered {
        self.assemble(self.operands[0].parts(self.lane).map(|part| Some(emit::op(op, [part?]))))
    }

    /// A sum, difference or product of integers, which needs only as many low bits as its result has.
    fn integer_arithmetic(&self, op: Op, a: &Operand, b: &Operand) -> Lowered {
        let has_double = self.lane == Ty::I64 && self.result.range.is_within(EXACT) && a.has_double() && b.has_double();
        let double = has_double.then(|| {
            let double = emit::op(op, [a.real(Ty::F64), b.real(Ty::F64)]);
            let gives_minus_zero = |a: &Operand, b: &Operand| a.ty.range.lo < 0 && b.ty.range.has_zero();
            match op == Op::Mul && (gives_minus_zero(a, b) || gives_minus_zero(b, a)) {
                true => emit::op(Op::Add, [double, emit::float(Ty::F64, 0.0)]),
                false => double,
            }
        });
        Lowered { value: emit::op(op, [a.int(self.lane), b.int(self.lane)]), second: double }
    }

    #[inline]
    fn add_or_subtract(&self, op: Op) -> Lowered {
        let [a, b] = self.operands();
        if self.result.dtype.is_float() {
            return self.style.sum(op, a.real(self.lane), b.real(self.lane)).into();
        }
        if self.result.is_whole() {
            return self.integer_arithmetic(op, a, b);
        }
        let (a, b) = (a.parts(self.lane), b.parts(self.lane));
        self.assemble([0, 1].map(|part| self.style.sum_of_parts(op, a[part], b[part])))
    }

    #[inline]
    fn multiply(&self, a: &Operand, b: &Operand) -> Lowered {
        if self.result.dtype.is_float() {
            return emit::op(Op::Mul, [a.real(self.lane), b.real(self.lane)]).into();
        }
        if self.lane == Ty::Bool {
            return emit::op(Op::And, [a.truth(), b.truth()]).into();
        }
        if self.result.is_whole() {
            return self.integer_arithmetic(Op::Mul, a, b);
        }
        self.assemble(self.style.product(a.parts(self.lane), b.parts(self.lane)))
    }

    fn rounded(&self, op: Op) -> Lowered {
        if self.result.is_whole() { self.operands[0].lowered } else { self.each_part(op) }
    }

    fn scaled(&self, factor: f64) -> Lowered {
        emit::op(Op::Mul, [self.operands[0].real(self.lane), emit::float(self.lane, factor)]).into()
    }
}

pub(crate) fn add(call: &Call) -> Lowered {
    call.add_or_subtract(Op::Add)
}

pub(crate) fn subtract(call: &Call) -> Lowered {
    call.add_or_subtract(Op::Sub)
}

pub(crate) fn multiply(call: &Call) -> Lowered {
    call.multiply(&call.operands[0], &call.operands[1])
}

pub(crate) fn square(call: &Call) -> Lowered {
    call.multiply(&call.operands[0], &call.operands[0])
}

pub(crate) fn fma(call: &Call) -> Lowered {
    if !call.result.is_whole() {
        return emit::op(Op::Fma, call.operands::<3>().map(|operand| operand.real(call.lane))).into();
    }
    let [a, b, c] = call.operands().map(|operand| operand.int(call.lane));
    emit::op(Op::Add, [emit::op(Op::Mul, [a, b]), c]).into()
}

pub(crate) fn divide(call: &Call) -> Lowered {
    let ([a, b], lane) = (call.operands(), call.lane);
    match (a.is_complex(), b.is_complex()) {
        (false, false) => emit::op(Op::Div, [a.real(lane), b.real(lane)]).into(),
        (true, false) => call.assemble(a.parts(lane).map(|part| Some(emit::op(Op::Div, [part?, b.real(lane)])))),
        (false, true) => {
            let (x, [re, im]) = (a.real(lane), b.complex(lane));
            maths!(call, [x, re, im], |[x, re, im]| complex::real_div(x, Cx { re, im }))
        }
        (true, true) => {
            let [[a, b], [re, im]] = [a, b].map(|operand| operand.complex(lane));
            maths!(call, [a, b, re, im], |[a, b, re, im]| complex::div(Cx { re: a, im: b }, Cx { re, im }))
        }
    }
}

pub(crate) fn negative(call: &Call) -> Lowered {
    let [x] = call.operands();
    if !call.result.is_whole() {
        return call.each_part(Op::Neg);
    }
    let has_double = call.lane == Ty::I64 && call.result.range.is_within(EXACT) && x.has_double();
    let double = has_double.then(|| emit::op(Op::Sub, [emit::float(Ty::F64, 0.0), x.real(Ty::F64)]));
    Lowered { value: emit::op(Op::Neg, [x.int(call.lane)]), second: double }
}

pub(crate) fn abs(call: &Call) -> Lowered {
    match call.operands() {
        [z] if z.is_complex() => maths!(call, z.complex(call.lane), |[re, im]| complex::abs(Cx { re, im })),
        [x] if !x.ty.is_whole() => call.each_part(Op::Abs),
        [x] if x.ty.range.lo >= 0 => Lowered { value: x.int(call.lane), ..x.lowered },
        [x] => {
            let double = (call.lane == Ty::I64 && x.has_double()).then(|| emit::op(Op::Abs, [x.real(Ty::F64)]));
            Lowered { value: emit::op(Op::Abs, [x.int(call.lane)]), second: double }
        }
    }
}

pub(crate) fn abs2(call: &Call) -> Lowered {
    let [z] = call.operands();
    if !z.is_complex() {
        return square(call);
    }
    let [re, im] = z.complex(call.lane).map(|part| emit::op(Op::Mul, [part, part]));
    call.style.sum(Op::Add, re, im).into()
}

pub(crate) fn sign(call: &Call) -> Lowered {
    match call.operands() {
        [x] if x.ty.is_whole() => {
            emit::select(x.is_negative(), emit::int(call.lane, -1), emit::convert(x.truth(), call.lane)).into()
        }
        _ => any!(sign(x))(call),
    }
}

pub(crate) fn floor(call: &Call) -> Lowered {
    call.rounded(Op::Floor)
}

pub(crate) fn ceil(call: &Call) -> Lowered {
    call.rounded(Op::Ceil)
}

pub(crate) fn trunc(call: &Call) -> Lowered {
    call.rounded(Op::Trunc)
}

pub(crate) fn round(call: &Call) -> Lowered {
    call.rounded(Op::Round)
}

pub(crate) fn radians(call: &Call) -> Lowered {
    call.scaled(PI / 180.0)
}

pub(crate) fn degrees(call: &Call) -> Lowered {
    call.scaled(180.0 / PI)
}
