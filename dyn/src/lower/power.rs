//! Lowers powers, and the other maths functions that look at the form of their operands.

use super::arithmetic::square;
use super::call::{Call, EXACT, Lowered, Operand, Results, Style, for_lane, maths, real};
use super::cast::saturate;
use super::emit;
use crate::ir::{Op, Sym, Ty, Typed, Value};
use crate::math::complex::{self, Cx, FEW_FACTORS};
use crate::math::lane::Real;
use crate::math::{integer, real};
use crate::number::product;
use crate::types::Range;

/// Beyond these exponents, the power of an integer depends only on whether the exponent is odd.
const TELLING_EXPONENTS: Range = Range { lo: -2048, hi: 2048 };

pub(crate) fn power(call: &Call) -> Lowered {
    let ([base, exponent], lane) = (call.operands(), call.lane);
    let literal = exponent.node.as_float();
    // These two have their own forms for integers and for complex numbers.
    if literal == Some(2.0) {
        return square(call);
    }
    if literal == Some(0.5) {
        return sqrt(call);
    }
    if call.result.dtype.is_complex() {
        return complex_power(call, base, exponent);
    }
    if call.result.is_whole() {
        return integer_power(call, base, exponent);
    }
    for_lane!(lane, T => match literal.and_then(|literal| real::pow_of_literal(base.sym::<T>(lane), literal)) {
        Some(power) => power.into(),
        None => real!(pow(x, y))(call),
    })
}

/// The low bits of an integer to an integer power.
fn integer_power(call: &Call, base: &Operand, exponent: &Operand) -> Lowered {
    let Some(count) = exponent.node.as_int() else {
        let [base, exponent] = [base, exponent].map(|operand| Sym::new(operand.int(Ty::I64)));
        let estimate = estimated_power(call);
        let value = call.integer(integer::power::<Sym<f64>>(base, exponent, Sym::new(estimate)).value()).value;
        // A rounded power of two is exact, and so is any that `f64` holds.
        let is_nearest = call.result.range.is_within(EXACT) || call.operands[0].node.as_int() == Some(2);
        return Lowered { value, second: (is_nearest && !call.result.wraps()).then_some(estimate) };
    };
    let power = product(base.int(call.lane), count as u128, |a, b| emit::op(Op::Mul, [a, b]));
    // If a cube or a fourth power fits 64 bits, only the last of its products rounds.
    let has_double = call.lane == Ty::I64 && count <= 4 && base.has_double() && !call.result.wraps();
    Lowered {
        value: power.unwrap_or_else(|| emit::int(call.lane, 1)),
        second: has_double.then(|| estimated_power(call)),
    }
}

/// An integer to an integer power, worked out in `f64`.
pub(super) fn estimated_power(call: &Call) -> Value {
    let [base, exponent] = call.operands();
    let mut operands = [base.as_double(), exponent.as_double()];
    if !exponent.ty.range.is_within(EXACT) {
        // As a float, a large exponent would always be even.
        let even = emit::op(Op::And, [saturate(exponent, TELLING_EXPONENTS), emit::int(Ty::I64, -2)]);
        let odd = emit::op(Op::And, [exponent.int(Ty::I64), emit::int(Ty::I64, 1)]);
        operands[1].lowered = emit::convert(emit::convert(emit::op(Op::Or, [even, odd]), Ty::I32), Ty::F64).into();
    }
    power(&call.on_doubles(&operands)).value
}

fn complex_power(call: &Call, base: &Operand, exponent: &Operand) -> Lowered {
    let lane = call.lane;
    let whole = |value: &f64| value.fract() == 0.0 && value.abs() < FEW_FACTORS;
    let Some(count) = exponent.node.as_int().or(exponent.node.as_float().filter(whole).map(|value| value as i128))
    else {
        let ([re, im], [a, b]) = (base.complex(lane), exponent.complex(lane));
        let range = exponent.ty.range;
        return if exponent.is_complex() {
            maths!(call, [re, im, a, b], |[re, im, a, b]| complex::pow(Cx { re, im }, Cx { re: a, im: b }))
        } else if !exponent.ty.is_whole() {
            maths!(call, [re, im, a], |[re, im, a]| complex::pow_real(Cx { re, im }, a))
        } else if range.lo >= 0 && range.hi < FEW_FACTORS as i128 {
            maths!(call, [re, im, a], |[re, im, a]| complex::few_factors(Cx { re, im }, a))
        } else {
            maths!(call, [re, im, a], |[re, im, a]| complex::pow_whole(Cx { re, im }, a))
        };
    };
    // Each count that is called has a routine for ever, so they must be few.
    let (short, imaginary) = (i8::try_from(count), base.ty.imaginary);
    let style = Style { outlined: call.style.outlined && short.is_ok(), ..call.style };
    let variant = u16::from_le_bytes([short.unwrap_or(0) as u8, u8::from(imaginary) << 1 | u8::from(style.contract)]);
    for_lane!(lane, T => style.maths("powi", variant, base.complex(lane), move |[re, im]: [Sym<T>; 2]| {
        whole_power::<T>(style, [(!imaginary).then_some(re.value()), Some(im.value())], count)
    }))
}

/// A complex number to a whole power, as products.
fn whole_power<T: Typed>(style: Style, base: [Option<Value>; 2], count: i128) -> [Sym<T>; 2]
where
    Sym<T>: Real,
{
    let power = product(base, count.unsigned_abs(), |a, b| style.product(a, b));
    let parts = power.unwrap_or_else(|| [Some(Sym::<T>::lit(1.0).value()), None]);
    let [re, im] = parts.map(|part| part.map_or_else(|| Sym::lit(0.0), Sym::new));
    let Cx { re, im } = if count < 0 { complex::recip(Cx { re, im }) } else { Cx { re, im } };
    [re, im]
}

pub(crate) fn sqrt(call: &Call) -> Lowered {
    match call.operands() {
        [z] if z.is_complex() => maths!(call, z.complex(call.lane), |[re, im]| complex::sqrt(Cx { re, im })),
        [x] => emit::op(Op::Sqrt, [x.real(call.lane)]).into(),
    }
}

pub(crate) fn arg(call: &Call) -> Lowered {
    maths!(call, call.operands[0].complex(call.lane), |[re, im]| complex::arg(Cx { re, im }))
}

pub(crate) fn wofz(call: &Call) -> Lowered {
    maths!(call, call.operands[0].complex(call.lane), |[re, im]| complex::wofz(Cx { re, im }))
}

pub(crate) fn polygamma(call: &Call) -> Lowered {
    let [order, x] = call.operands();
    let order = order.node.as_int().expect("typing checked that the order is a small literal") as u16;
    if x.is_complex() {
        return for_lane!(call.lane, T => call.style.maths("polygamma", order, x.complex(call.lane), move |[re, im]: [Sym<T>; 2]| {
            complex::polygamma(order.into(), Cx { re, im }).parts()
        }));
    }
    for_lane!(call.lane, T => call.style.maths("polygamma", order, [x.real(call.lane)], move |[x]: [Sym<T>; 1]| {
        [real::polygamma(order.into(), x)]
    }))
}
