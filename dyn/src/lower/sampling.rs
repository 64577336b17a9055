//! Lowers the operations that turn uniform draws into draws from other distributions.

use super::call::{Call, Lowered};
use super::emit;
use crate::error::FormulaError;
use crate::ir::{self, Sym, Ty, Value};
use crate::math::lane::{Lane, Real};
use crate::math::sampling::{self, LARGEST_MEAN};
use crate::operation::Op;

pub(crate) fn gamma(call: &Call) -> Lowered {
    // The draw takes its further random numbers from the bits of an `f64`.
    let operands = call.operands().map(|operand| operand.real(Ty::F64));
    let drawn = |[u, shape]: [Sym<f64>; 2]| [sampling::standard_gamma(u, shape)];
    let [value] = call.style.maths("standard_gamma", 0, operands, drawn);
    emit::convert(value.value(), call.lane).into()
}

pub(crate) fn poisson(call: &Call) -> Lowered {
    let operands = call.operands().map(|operand| operand.real(Ty::F64));
    let [count] = call.style.maths("poisson", 0, operands, |[u, mean]: [Sym<f64>; 2]| [sampling::poisson(u, mean)]);
    call.integer(count.to_int().value())
}

pub(crate) fn integer(call: &Call) -> Lowered {
    let [draws, low, high] = call.operands();
    let [first, second] = draws.complex(Ty::F64).map(|u| Sym::<f64>::new(u).to_bits().value());
    let [low, high] = [low, high].map(|bound| Sym::<i64>::new(bound.int(Ty::I64)));
    let operands = [first, second, (high - low).value()];
    let [offset] = call.style.maths("integers", 0, operands, |[first, second, count]: [Sym<i64>; 3]| {
        [sampling::integer_below([first, second].map(Sym::<f64>::from_bits), count)]
    });
    // Even where it fails, a value must be within the range of its type.
    let least = Sym::new(emit::int(Ty::I64, call.result.range.lo));
    call.integer(Lane::select(Sym::new(are_bounds(call)), low + offset, least).value())
}

/// Whether the bounds of `integers` are in order, and within `i64`.
fn are_bounds(call: &Call) -> Value {
    let [_, low, high] = call.operands();
    let [first, last] = [low, high].map(|bound| bound.int(Ty::I64));
    let is_signed = |value| emit::compare(ir::Op::Le, emit::zero_like(value), value);
    let large = [(low, first), (high, last)].into_iter().filter(|(bound, _)| bound.is_large());
    large.fold(emit::compare(ir::Op::Lt, first, last), |all, (_, value)| emit::op(ir::Op::And, [all, is_signed(value)]))
}

/// For a draw of an integer, which cannot be NaN: where its parameters are valid, and the error elsewhere.
pub(super) fn validity(op: Op, call: &Call) -> Option<(Value, FormulaError)> {
    Some(match op {
        Op::DrawnInteger => {
            let error = FormulaError::new("`integers(lo, hi)` needs `lo` to be below `hi`, and both to fit i64");
            (are_bounds(call), error.with_hint("`hi` itself is never drawn"))
        }
        Op::DrawnPoisson => {
            let mean: Sym<f64> = call.operands[1].sym(Ty::F64);
            let is_valid = mean.ge(Real::lit(0.0)) & mean.le(Real::lit(LARGEST_MEAN));
            (is_valid.value(), FormulaError::new(format!("the mean of `poisson` must be from 0 to {LARGEST_MEAN:e}")))
        }
        _ => return None,
    })
}
