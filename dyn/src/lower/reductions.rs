//! Lowers a reduction as one or more folds, and the work that puts their results together.
//!
//! A fold of integers wraps, so it gives the low 64 bits of the true result whatever the partial results
//! do. Where that may not be all of it, a second fold estimates the result in `f64`.

use arrayvec::ArrayVec;

use super::call::{Lowered, Operand, integer_lane, lane};
use super::flaws::{Carries, Flaw, Flaws, is_present};
use super::kernel::Lowering;
use super::reads::At;
use super::same_type::scaled;
use super::uses::edges;
use super::{Program, emit, overflow};
use crate::DType;
use crate::arrange::Planned;
use crate::graph::{Id, Node};
use crate::ir::{self, Ty};
use crate::operation::Op;
use crate::plan::{Array, Fold, Source};
use crate::reduction::as_factor;
use crate::types::{Range, Reading, Strength, Type};

/// What a kernel stores of a node.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Part {
    Value,
    /// An integer's true value as an `f64`.
    Estimate,
    /// Whether it has this flaw or, for one with an index, the flaw itself as [`Fold::Flaw`] takes it.
    Failed,
    Overflowed,
    /// The operands of a tally's `entry`.
    Slot,
    Amount,
    /// One of the lanes in which the `kept` value has its flaws.
    FlawLane {
        kept: Id,
        lane: u8,
    },
}

/// The type of the sum of which a mean of integers is taken.
const TOTAL: Type = Type::new(DType::I64, Strength::Strong);

impl Program<'_> {
    /// The folds that make up a reduction: the part of its operand that each takes, and in which type.
    pub fn folds(&self, id: Id) -> ArrayVec<(Part, Fold, DType), 4> {
        let Node::Reduce { op, operand, .. } = self.parts.nodes[id.index()] else { unreachable!("it is a reduction") };
        let (fold, values, result) = (op.fold(), &self.types[operand.index()], &self.types[id.index()]);
        let dtype = match fold {
            _ if is_exact_mean(op, values) => TOTAL.dtype,
            Fold::Min | Fold::Max if result.dtype < DType::U64 => integer_lane(result.range).dtype(),
            Fold::Sum | Fold::Select if lane(result) == Ty::I32 => DType::I32,
            Fold::Select => DType::I64,
            Fold::Argmin | Fold::Argmax => {
                let compared = self.second_field(operand).expect("the planner pairs the values with their positions");
                compared_as(&self.types[compared.index()], lane(result))
            }
            _ => result.dtype,
        };
        let is_checked = is_exact_mean(op, values) || result.overflow.is_possible();
        let needs_estimate = match fold {
            _ if !is_checked => false,
            Fold::Min | Fold::Max => self.uses.of(id).as_float,
            _ if values.overflow.is_possible() => true,
            Fold::Prod => !values.range.is_within(1),
            _ => !(values.range * Range::only(self.signature.most_terms().into())).fits(dtype),
        };
        let mut folds = ArrayVec::from_iter([(Part::Value, fold, dtype)]);
        folds.extend(needs_estimate.then_some((Part::Estimate, fold, DType::F64)));
        let flaws = self.uses.of(operand).flaws;
        folds.extend(flaws.failed.map(|carries| match carries {
            Carries::Code => (Part::Failed, Fold::Any, DType::Bool),
            _ => (Part::Failed, Fold::Flaw, DType::C128),
        }));
        if result.is_whole() && self.uses.of(id).as_integer || result.dtype == DType::Bool {
            folds.extend(flaws.overflowed.map(|_| (Part::Overflowed, Fold::Any, DType::Bool)));
        }
        folds
    }

    /// The node that gives the second field of a fold of `terms`, if the planner has named one.
    fn second_field(&self, mut terms: Id) -> Option<Id> {
        loop {
            match self.parts.nodes[terms.index()] {
                Node::Apply(Op::WithField, [field, ..]) => return Some(field),
                // The parts of an array all have the same types.
                Node::Planned(Planned::Either, [_, part, _]) => terms = part,
                _ => return None,
            }
        }
    }
}

/// The type in which `values` are compared. It is as wide as they are, and as the lanes of their `positions`.
fn compared_as(values: &Type, positions: Ty) -> DType {
    match lane(values).is_wide() || positions.is_wide() {
        _ if values.dtype == DType::U64 => DType::U64,
        true if values.is_whole() => DType::I64,
        false if values.is_whole() => DType::I32,
        true => DType::F64,
        false => DType::F32,
    }
}

/// Whether a reduction is a mean of integers, which is taken of their exact sum.
fn is_exact_mean(op: Op, values: &Type) -> bool {
    op == Op::Mean && values.is_whole() && !values.overflow.loses_bits
}

impl Lowering<'_> {
    /// A part of a node, in the lanes of `dtype`.
    pub fn part(&self, id: Id, part: Part, dtype: DType) -> Lowered {
        match part {
            Part::Value | Part::Estimate => self.operand(id).stored(dtype, Ty::of(dtype)),
            Part::Slot | Part::Amount => self.part_of_entry(id, usize::from(part == Part::Amount), dtype),
            Part::Failed if dtype == DType::C128 => {
                let lanes = Carries::WideIndex.lanes(self.flaws_of(id).failed);
                [0, 1].map(|at| emit::to(ir::Op::Bitcast, Ty::F64, &[emit::convert(lanes[at], Ty::I64)])).into()
            }
            Part::FlawLane { kept, lane } => {
                let uses = self.program.uses.of(kept);
                uses.flaws.lanes(self.flaws_of(id).read(Reading::by_arithmetic(self.ty(kept)), &uses))
                    [usize::from(lane)]
                .into()
            }
            Part::Failed => is_present(self.flaws_of(id).failed).into(),
            Part::Overflowed => is_present(self.flaws_of(id).overflowed).into(),
        }
    }

    /// A term of a fold that has two fields. Unless the planner has named the second, it is a factor of a product.
    pub fn two_fields(&self, terms: Id, part: Part, [first, second]: [DType; 2]) -> [Lowered; 2] {
        let term = self.part(terms, part, first);
        if let Some(field) = self.program.second_field(terms) {
            return [term, self.part(field, Part::Value, second)];
        }
        let parts = Vec::from_iter([term.value].into_iter().chain(term.second));
        let fields = ir::recorder(|builder| as_factor(builder, &parts));
        [Lowered { value: fields[0], second: term.second.map(|_| fields[1]) }, fields[parts.len()].into()]
    }

    /// What the fold of one part of a reduction has given, if it has such a fold.
    fn folded(&mut self, id: Id, op: Op, part: Part, at: At) -> Option<Lowered> {
        let &(temporary, dtype) = self.program.temporaries.get(&(id, part))?;
        let first = self.element(Array::Temporary(temporary), at, dtype);
        if !matches!(op, Op::Prod | Op::ProdExponent) || !dtype.part().is_float() {
            return Some(first);
        }
        let exponent = self.element(Array::Temporary(temporary + 1), at, dtype.part()).value;
        Some(match op {
            Op::Prod => {
                Lowered { value: scaled(first.value, exponent), second: first.second.map(|im| scaled(im, exponent)) }
            }
            _ => Lowered { value: exponent, second: first.second.map(emit::zero_like) },
        })
    }

    /// The result of a reduction whose folds an earlier stage ran.
    pub fn reduced(&mut self, id: Id, op: Op, operand: Id, at: At) -> Lowered {
        let total = self.folded(id, op, Part::Value, at).expect("every reduction folds its values");
        let estimate = self.folded(id, op, Part::Estimate, at).map(|estimate| estimate.value);
        let (flaws, style) = (self.folded_flaws(id, at), self.program.style);
        let mut result = Operand { lowered: total, ..self.operand(id) };
        if op == Op::Mean {
            self.set_flaws(id, flaws);
            let total = Operand { ty: &TOTAL, ..result };
            return self.mean(
                id,
                estimate.map_or(total.lowered, |estimate| overflow::true_value(style, &total, estimate, None).into()),
            );
        }
        result.lowered.value = emit::convert(total.value, lane(result.ty));
        let Some(mut estimate) = estimate else {
            self.set_flaws(id, flaws);
            return result.lowered;
        };
        if op == Op::Prod && !self.ty(operand).overflow.loses_bits {
            // A factor that is infinite in `f64` gives NaN beside a zero.
            let is_number = emit::compare(ir::Op::Eq, estimate, estimate);
            estimate = emit::select(is_number, estimate, emit::zero_like(estimate));
        }
        let overflowed = self.check(id, flaws, || overflow::has_wrapped(&result, estimate));
        let double =
            self.program.uses.of(id).as_float.then(|| overflow::true_value(style, &result, estimate, overflowed));
        Lowered { second: double, ..result.lowered }
    }

    /// The flaws that a reduction takes on from any of its elements. Those without an index name the reduction.
    fn folded_flaws(&mut self, id: Id, at: At) -> Flaws<Flaw> {
        if self.program.uses.is_empty() {
            return Flaws::default();
        }
        let [failed, overflowed] = [Part::Failed, Part::Overflowed].map(|part| {
            let bits = |part| emit::to(ir::Op::Bitcast, Ty::I64, &[part]);
            Some(match self.stored_part(id, part, at)? {
                Lowered { value: anywhere, second: None } => self.flaw_where(anywhere, self.fault(id)),
                Lowered { value, second } => {
                    Flaw { code: emit::convert(bits(value), Ty::I32), index: second.map(bits) }
                }
            })
        });
        let reading = edges(&self.program.parts.nodes, &self.program.types, id)[0].reading;
        Flaws { failed, overflowed }.read(reading, &self.program.uses.of(id))
    }

    /// A total divided by its count, in double precision so that a count above 2^24 is not rounded.
    fn mean(&mut self, id: Id, total: Lowered) -> Lowered {
        let (temporary, _) = self.program.temporaries[&(id, Part::Value)];
        let count = emit::convert(self.load(Source::Count(temporary), DType::I64).value, Ty::F64);
        let lane = lane(self.ty(id));
        let mean = |part| emit::convert(emit::op(ir::Op::Div, [emit::convert(part, Ty::F64), count]), lane);
        Lowered { value: mean(total.value), second: total.second.map(mean) }
    }
}
