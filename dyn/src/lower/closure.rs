//! Lowers calls of the embedder's closures.

use super::call::{Call, Lowered};
use crate::ir::{Closure, Ty};

pub(crate) fn arguments(call: &Call) -> Lowered {
    call.operands::<2>().map(|argument| argument.real(Ty::F64)).into()
}

pub(crate) fn call(call: &Call) -> Lowered {
    let [number, pairs @ ..] = call.operands::<3>();
    let closure = Closure::numbered(number.node.as_int().expect("a closure's number is a literal") as usize);
    closure.record_call(&pairs.map(|pair| pair.complex(Ty::F64)).as_flattened()[..closure.arity()]).into()
}
