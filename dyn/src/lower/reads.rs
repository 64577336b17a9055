//! Lowers the reading of arrays: arguments, kept values and the results of reductions.

use super::call::{DOUBLE, Lowered, Operand, lane};
use super::flaws::Carries;
use super::kernel::Lowering;
use super::reductions::Part;
use super::{Program, emit, halves};
use crate::DType;
use crate::arrange::Planned;
use crate::graph::{Id, Node};
use crate::ir::{self, Ty, Value, recorder};
use crate::plan::{ArgType, Array, Source};
use crate::types::Type;

/// Which element of an array a point reads.
#[derive(Clone, Copy)]
pub(super) enum At {
    /// The one that broadcasting gives it.
    Broadcast,
    /// The one that the view with this number does.
    View(u32),
    /// The one that is so many elements from the lowest.
    Offset(Value),
}

impl Program<'_> {
    /// The parts of a kept value that are stored, each with its type.
    pub fn kept_parts(&self, id: Id) -> Vec<(Part, DType)> {
        let (ty, uses) = (&self.types[id.index()], self.uses.of(id));
        let dtype = match ty.range.narrowest() {
            _ if ty.dtype == DType::Bool || !ty.is_whole() => ty.dtype,
            Some(narrow) if narrow.size() < 4 => narrow,
            _ => lane(ty).dtype(),
        };
        let mut parts = vec![(Part::Value, dtype)];
        parts.extend((ty.overflow.is_possible() && uses.as_float).then_some((Part::Estimate, DType::F64)));
        let lanes = [uses.flaws.failed, uses.flaws.overflowed].into_iter().flatten().flat_map(Carries::lane_types);
        parts.extend((0..).zip(lanes).map(|(lane, ty)| (Part::FlawLane { kept: id, lane }, ty.dtype())));
        parts
    }
}

impl Lowering<'_> {
    /// Lowers a node of the planner's.
    pub fn planned(&mut self, id: Id, kind: Planned, [source, offset, _]: [Id; 3]) -> Lowered {
        let (number, lane) = (self.program.number(id).expect("it was arranged"), lane(self.ty(id)));
        let at = match kind {
            Planned::Size => return emit::convert(self.load(Source::Size(number), DType::I64).value, lane).into(),
            Planned::Position => return self.load(Source::Viewed(Array::Naturals(lane.dtype()), number), lane.dtype()),
            Planned::State => return self.operand(id).lowered,
            Planned::Settled => {
                self.set_flaws(id, self.inherited_flaws(id));
                return self.operand(source).promoted(self.ty(id));
            }
            Planned::Read { .. } => At::View(number),
            Planned::Gather => At::Offset(self.operand(offset).lowered.value),
            Planned::Keep | Planned::Tally(_) | Planned::Either => unreachable!("no stage computes {kind:?}"),
        };
        let lowered = match self.program.parts.nodes[source.index()] {
            Node::Input(position) => self.input(source, position as usize, at),
            Node::Reduce { op, operand, .. } => self.reduced(source, op, operand, at),
            _ => self.kept(source, at),
        };
        if !self.program.uses.is_empty() {
            self.set_flaws(id, self.inherited_flaws(id));
        }
        lowered
    }

    /// Makes a scan's state the kernel's next input.
    pub fn load_state(&mut self, state: Id) {
        let source = self.program.parts.nodes[state.index()].operands()[0];
        let (temporary, dtype) = self.program.temporaries[&(source, Part::Value)];
        let lowered = self.load(Source::State(temporary), dtype);
        self.set(state, lowered);
    }

    /// An element of an array.
    pub fn element(&mut self, array: Array, at: At, dtype: DType) -> Lowered {
        let offset = match (array, at) {
            (Array::Input(position), At::Broadcast) => return self.load(Source::Input(position), dtype),
            (_, At::Broadcast) => unreachable!("only arguments are read without a view"),
            (_, At::View(view)) => return self.load(Source::Viewed(array, view), dtype),
            (_, At::Offset(offset)) => offset,
        };
        let table = self.tables.iter().position(|&known| known == array).unwrap_or(self.tables.len());
        self.tables.extend((table == self.tables.len()).then_some(array));
        let parts = recorder(|builder| builder.gather(table as u32, dtype, offset));
        Lowered { value: parts[0], second: parts.get(1).copied() }
    }

    /// An element of one part of a kept value or a reduction, if that part is stored.
    pub fn stored_part(&mut self, source: Id, part: Part, at: At) -> Option<Lowered> {
        let &(temporary, dtype) = self.program.temporaries.get(&(source, part))?;
        Some(self.element(Array::Temporary(temporary), at, dtype))
    }

    fn kept(&mut self, source: Id, at: At) -> Lowered {
        let lowered = self.stored_part(source, Part::Value, at).expect("a kept value is stored");
        let estimate = self.stored_part(source, Part::Estimate, at).map(|estimate| estimate.value);
        if !self.program.uses.is_empty() {
            let lanes: Vec<_> =
                (0..).map_while(|lane| self.stored_part(source, Part::FlawLane { kept: source, lane }, at)).collect();
            let flaws = self.program.uses.of(source).flaws.flaws(&mut lanes.iter().map(|lane| lane.value));
            self.set_flaws(source, flaws);
        }
        Lowered { second: lowered.second.or(estimate), ..lowered }
    }

    /// An element of the argument at this position, whose node is `id`.
    pub fn input(&mut self, id: Id, position: usize, at: At) -> Lowered {
        let argument = self.program.signature.args[position];
        let (general, array) = (Type::of_argument(argument), Array::Input(position));
        let lowered = match argument {
            ArgType::Array(half) if half.is_half() => halves::widened(self.element(array, at, half).value, half).into(),
            ArgType::Array(dtype) => self.element(array, at, dtype),
            ArgType::Weak(DType::U64) => self.load(Source::Input(position), DType::U64),
            // They come in the widest type of their kind.
            ArgType::Weak(_) | ArgType::Natural(_) | ArgType::Negative(_) | ArgType::Rounded => {
                let loaded = self.load(Source::Input(position), general.dtype);
                Lowered { value: emit::convert(loaded.value, lane(&general)), ..loaded }
            }
            ArgType::Range(_) => {
                let index = self.element(array, at, DType::I64).value;
                Operand { ty: &DOUBLE, node: &Node::Bool(false), lowered: self.in_range(position, index).into() }
                    .promoted(&general)
            }
        };
        let lowered = if argument == ArgType::Array(DType::U32) { widened_unsigned(lowered.value) } else { lowered };
        if let Some(bits) = self.program.assumed_bits.filter(|_| self.ty(id).range != general.range) {
            self.assume_small(lowered.value, bits);
        }
        lowered
    }

    /// The value that a range of floats has at an index.
    fn in_range(&mut self, position: usize, index: Value) -> Value {
        let sources = [Source::RangeStart, Source::RangeStep, Source::RangeScale, Source::RangeEnd];
        let [start, step, scale, end] = sources.map(|source| self.load(source(position), DType::F64).value);
        let is_last = emit::compare(ir::Op::Eq, index, self.load(Source::RangeLast(position), DType::I64).value);
        let offset = emit::op(ir::Op::Mul, [emit::convert(index, Ty::F64), step]);
        emit::select(is_last, end, emit::op(ir::Op::Fma, [offset, scale, start]))
    }
}

/// A `u32`, given its bits: as an `i64`, and as an `f64`.
fn widened_unsigned(bits: Value) -> Lowered {
    let signed = emit::op(ir::Op::Xor, [bits, emit::int(Ty::I32, 1 << 31)]);
    let double = emit::op(ir::Op::Add, [emit::convert(signed, Ty::F64), emit::float(Ty::F64, 2f64.powi(31))]);
    [emit::to(ir::Op::Widen, Ty::I64, &[bits]), double].into()
}
