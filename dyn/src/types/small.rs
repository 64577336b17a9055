//! Finds how small the integers of a formula's arguments must be for nothing in it to overflow.
//!
//! Most data is that small. One cheap test of each argument then does the work of all the checks.

use super::infer::infer_assuming;
use super::{Overflow, Range, Type, infer};
use crate::DType;
use crate::function::Parts;
use crate::graph::Node;
use crate::operation::Op;
use crate::plan::Signature;

/// With fewer bits than this, real data would seldom be small enough.
const FEWEST_BITS: u32 = 8;

/// What is assumed of the arguments.
#[derive(Clone, Copy)]
pub(super) struct Assumption {
    /// The range of every integer that is not a `u64`.
    range: Range,
    /// How many values a reduction may have.
    terms: Range,
}

impl Assumption {
    /// Narrows the type of a node by what is assumed, given the types of those before it.
    pub fn narrow(self, node: Node, types: &[Type], ty: &mut Type) {
        match node {
            Node::Input(_) if ty.is_whole() && ty.dtype != DType::U64 => {
                ty.range = Range { lo: ty.range.lo.max(self.range.lo), hi: ty.range.hi.min(self.range.hi) };
            }
            Node::Reduce { op: Op::Sum, operand, .. } if ty.dtype == DType::I64 => {
                if let Some(range) = self.total(&types[operand.index()]) {
                    (ty.range, ty.overflow) = (range, Overflow::NEVER);
                }
            }
            _ => {}
        }
    }

    /// The range of a sum of such values, if it fits `i64`.
    fn total(self, values: &Type) -> Option<Range> {
        Some(values.true_range() * self.terms).filter(|range| range.fits(DType::I64))
    }

    /// Whether a node of type `ty` needs no check, and has the bits that it has as type `general`.
    fn suffices(self, node: Node, ty: &Type, general: &Type, types: &[Type]) -> bool {
        let is_plain = match node {
            // Otherwise, a power that might overflow would be rounded by `pow`, and this one by conversion.
            Node::Apply(Op::Pow | Op::Caret, [_, exponent, _]) if general.overflow.is_possible() => {
                ty.range.is_within(1 << f64::MANTISSA_DIGITS) || types[exponent.index()].range == Range::only(2)
            }
            Node::Reduce { op: Op::Mean, operand, .. } => {
                !types[operand.index()].is_whole() || self.total(&types[operand.index()]).is_some()
            }
            _ => true,
        };
        is_plain && !ty.overflow.is_possible() && (ty.dtype, ty.wraps()) == (general.dtype, general.wraps())
    }
}

/// The most bits, sign apart, that integer arguments may have if nothing is to overflow, and the type of each
/// node then. `None` if no number of bits is enough, or if nothing can overflow anyway.
pub(crate) fn for_small_integers(parts: &Parts, signature: &Signature) -> Option<(u32, Vec<Type>)> {
    let general = infer(parts, &signature.args).ok()?;
    let is_checked = |(node, ty): (&Node, &Type)| match *node {
        Node::Reduce { op: Op::Mean, operand, .. } => general[operand.index()].is_whole(),
        _ => ty.overflow.starts_here,
    };
    if !parts.nodes.iter().zip(&general).any(is_checked) {
        return None;
    }
    let types_for = |bits: u32| {
        let range = Range { lo: -(1 << bits), hi: (1 << bits) - 1 };
        let small = Assumption { range, terms: Range { lo: 0, hi: signature.most_terms().into() } };
        let types = infer_assuming(parts, &signature.args, crate::shape::MOST_ELEMENTS as u64, Some(small)).ok()?;
        let mut nodes = parts.nodes.iter().zip(types.iter().zip(&general));
        nodes.all(|(&node, (ty, general))| small.suffices(node, ty, general, &types)).then_some((bits, types))
    };
    let (mut best, mut too_many) = (types_for(FEWEST_BITS)?, i64::BITS - 1);
    while too_many - best.0 > 1 {
        let bits = best.0.midpoint(too_many);
        match types_for(bits) {
            Some(better) => best = better,
            None => too_many = bits,
        }
    }
    Some(best)
}
