//! Lowers powers, and the other maths functions that look at the form of their operands.

use super::arithmetic::square;
use super::call::{Call, Lowered, Operand, both, for_lane, real};
use super::emit;
use crate::ir::{Op, Sym};
use crate::math::complex::{self, Cx};
use crate::math::lane::Real;
use crate::math::real;
use crate::number::product;

/// The largest float literal that is taken as a count of complex factors, as in NumPy.
const MOST_FLOAT_FACTORS: f64 = 100.0;

pub(crate) fn power(call: &Call) -> Lowered {
    let ([base, exponent], lane) = (call.operands(), call.lane);
    let literal = exponent.node.as_float();
    if literal == Some(2.0) {
        return square(call);
    }
    if literal == Some(0.5) {
        return sqrt(call);
    }
    if call.result.dtype.is_complex() {
        return complex_power(call, base, exponent);
    }
    let (x, times) = (base.real(lane), |a, b| emit::op(Op::Mul, [a, b]));
    match literal {
        Some(-1.0) => emit::op(Op::Div, [emit::float(lane, 1.0), x]).into(),
        Some(count @ (0.0 | 1.0 | 3.0 | 4.0)) => {
            product(x, count as u128, times).unwrap_or_else(|| emit::float(lane, 1.0)).into()
        }
        _ => real!(pow(x, y))(call),
    }
}

fn complex_power(call: &Call, base: &Operand, exponent: &Operand) -> Lowered {
    let lane = call.lane;
    let whole = |value: &f64| value.fract() == 0.0 && value.abs() <= MOST_FLOAT_FACTORS;
    let Some(count) = exponent.node.as_int().or(exponent.node.as_float().filter(whole).map(|value| value as i128))
    else {
        return match exponent.is_complex() {
            true => for_lane!(lane, T => complex::pow(base.cx::<T>(lane), exponent.cx(lane))),
            false => for_lane!(lane, T => complex::pow_real(base.cx::<T>(lane), exponent.sym(lane))),
        };
    };
    let power = product(base.parts(lane), count.unsigned_abs(), |a, b| call.product(a, b));
    match call.assemble(power.unwrap_or_else(|| [Some(emit::float(lane, 1.0)), None])) {
        Lowered { value: re, second: Some(im) } if count < 0 => {
            for_lane!(lane, T => complex::recip(Cx { re: Sym::<T>::new(re), im: Sym::new(im) }))
        }
        power => power,
    }
}

pub(crate) fn sqrt(call: &Call) -> Lowered {
    match call.operands() {
        [z] if z.is_complex() => for_lane!(call.lane, T => complex::sqrt(z.cx::<T>(call.lane))),
        [x] => emit::op(Op::Sqrt, [x.real(call.lane)]).into(),
    }
}

pub(crate) fn exp(call: &Call) -> Lowered {
    match call.operands() {
        [z] if z.ty.imaginary => for_lane!(call.lane, T => complex::cis(z.cx::<T>(call.lane).im)),
        _ => both!(exp)(call),
    }
}

pub(crate) fn arg(call: &Call) -> Lowered {
    match call.operands() {
        [z] if z.is_complex() => for_lane!(call.lane, T => complex::arg(z.cx::<T>(call.lane))),
        [x] => for_lane!(call.lane, T => real::atan2(Sym::<T>::lit(0.0), x.sym(call.lane))),
    }
}

pub(crate) fn polygamma(call: &Call) -> Lowered {
    let [order, x] = call.operands();
    let order = order.node.as_int().expect("typing checked that the order is a literal") as u32;
    for_lane!(call.lane, T => real::polygamma(order, x.sym::<T>(call.lane)))
}
