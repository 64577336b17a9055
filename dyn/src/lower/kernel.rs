//! Lowers the nodes of one stage to a kernel.

use foldhash::HashMap;

use super::call::{Call, Lowered, Operand, lane};
use super::loops::OpenLoop;
use super::{Pass, Program, emit};
use crate::DType;
use crate::error::Result;
use crate::graph::{Id, Node};
use crate::ir::{self, Builder, Kernel, Ty, Value, record, recorder};
use crate::operation::Op;
use crate::plan::{ArgType, Fault, Sink, Source};
use crate::types::{Strength, Type};

/// A node that the kernel stores, and the type to store it in.
pub(super) type Target = (Id, DType);

/// The values of the nodes that have been lowered.
enum Values {
    /// For a stage that has much of the graph.
    Dense(Vec<Lowered>),
    Sparse(HashMap<Id, Lowered>),
}

pub(super) struct Lowering<'a> {
    pub program: &'a Program<'a>,
    values: Values,
    reads: Vec<Source>,
    /// The sources that several nodes may read.
    shared: Vec<(Source, Value)>,
    pub loops: Vec<OpenLoop>,
    /// The loop steps that the element has taken, if they are capped and a loop has begun.
    pub steps: Option<Value>,
    /// The faults of the whole plan.
    faults: &'a mut Vec<Fault>,
}

/// The kernel of a pass, and what it reads. Its size is added to `instructions`.
pub(super) fn lower(
    program: &Program,
    pass: &Pass,
    instructions: &mut usize,
    faults: &mut Vec<Fault>,
) -> Result<(Kernel, Vec<Source>)> {
    let Pass { nodes, targets, sink, .. } = pass;
    let all = program.parts.nodes.len();
    let values = if all <= 8 * nodes.len() {
        Values::Dense(vec![Lowered::default(); all])
    } else {
        Values::Sparse(HashMap::default())
    };
    let mut lowering =
        Lowering { program, values, reads: Vec::new(), shared: Vec::new(), loops: Vec::new(), steps: None, faults };
    let (builder, outcome) = record(Builder::with_capacity(nodes.len() + 200), || {
        let mut targets = targets.iter().peekable();
        let mut folds = if let Sink::Fold { folds, .. } = sink { folds.iter() } else { Default::default() };
        for (position, &id) in nodes.iter().enumerate() {
            lowering.node(id, &nodes[position + 1..]);
            while let Some(&(_, dtype)) = targets.next_if(|target| target.0 == id) {
                store(dtype, lowering.operand(id).stored(dtype, Ty::of(dtype)));
                if let Some(folded) = folds.next() {
                    recorder(|builder| folded.reduction.store_other_fields(builder));
                }
            }
            if position % 64 == 0 {
                program.parts.limits.check_instructions(*instructions + recorder(|builder| builder.size()))?;
            }
        }
        Ok(())
    });
    *instructions += builder.size();
    outcome.and(program.parts.limits.check_instructions(*instructions))?;
    Ok((builder.finish(), lowering.reads))
}

fn store(dtype: DType, Lowered { value, second }: Lowered) {
    recorder(|builder| match second {
        Some(im) => builder.store(dtype, &[value, im]),
        None => builder.store(dtype, &[value]),
    });
}

impl<'a> Lowering<'a> {
    #[inline]
    pub fn ty(&self, id: Id) -> &'a Type {
        &self.program.types[id.index()]
    }

    /// A node that has been lowered, or whose value is not going to be read.
    #[inline(always)]
    pub fn operand(&self, id: Id) -> Operand<'a> {
        let lowered = match &self.values {
            Values::Dense(values) => values[id.index()],
            Values::Sparse(values) => values.get(&id).copied().unwrap_or_default(),
        };
        Operand { ty: self.ty(id), node: &self.program.parts.nodes[id.index()], lowered }
    }

    #[inline]
    pub fn set(&mut self, id: Id, lowered: Lowered) {
        match &mut self.values {
            Values::Dense(values) => values[id.index()] = lowered,
            Values::Sparse(values) => drop(values.insert(id, lowered)),
        }
    }

    /// Fails the run with `fault` if `condition` is true at any point. No loop may be open.
    pub fn raise(&mut self, fault: Fault, condition: Value) {
        if self.faults.last() != Some(&fault) {
            self.faults.push(fault);
        }
        recorder(|builder| builder.raise(self.faults.len() as u32 - 1, condition));
    }

    /// Lowers a node, given those that come after it.
    #[inline]
    fn node(&mut self, id: Id, later: &[Id]) {
        let (node, result) = (self.program.parts.nodes[id.index()], self.ty(id));
        let lowered = match node {
            Node::Apply(op, args) => {
                let operands = [self.operand(args[0]), self.operand(args[1]), self.operand(args[2])];
                let style = self.program.style;
                (op.row().lower)(&Call { operands: &operands[..op.arity()], result, lane: lane(result), style })
            }
            Node::Input(position) => self.input(position as usize, result),
            Node::Bool(value) => emit::int(Ty::Bool, value.into()).into(),
            Node::Int { .. } if result.is_whole() => emit::int(lane(result), result.range.lo).into(),
            Node::Int { .. } | Node::Float(_) => emit::float(Ty::F64, node.as_float().unwrap_or_default()).into(),
            Node::Reduce { op, .. } => self.reduced(op, id),
            Node::Draw { op, call, within } => self.draw(op, call, within).into(),
            Node::Loop { lo, hi, .. } => return self.begin_loop(id, lo, hi, later),
            Node::State { .. } => return,
            Node::While { condition, .. } => self.test(condition).into(),
            Node::Final { test, variable } => self.last(test, variable),
            Node::Variable(operand) => self.operand(operand).lowered,
        };
        self.set(id, lowered);
    }

    fn load(&mut self, source: Source, dtype: DType) -> Lowered {
        self.reads.push(source);
        recorder(|builder| {
            let slot = builder.input(dtype);
            let value = builder.load(slot);
            Lowered {
                value,
                second: dtype.is_complex().then(|| builder.emit(ir::Op::LoadIm(slot), Ty::of(dtype), &[])),
            }
        })
    }

    /// A 64-bit integer that any number of nodes may ask for.
    pub fn shared(&mut self, source: Source, dtype: DType) -> Value {
        if let Some(&(_, value)) = self.shared.iter().find(|(known, _)| *known == source) {
            return value;
        }
        let value = self.load(source, dtype).value;
        self.shared.push((source, value));
        value
    }

    /// Loads a value of type `ty` from the widest type of its kind.
    fn load_widened(&mut self, source: Source, dtype: DType, ty: &Type) -> Lowered {
        let loaded = self.load(source, dtype);
        Lowered { value: emit::convert(loaded.value, lane(ty)), ..loaded }
    }

    fn input(&mut self, position: usize, ty: &Type) -> Lowered {
        let source = Source::Input(position);
        match self.program.signature.args[position] {
            ArgType::Array(DType::U32) => {
                let bits = self.load(source, DType::U32).value;
                let signed = emit::op(ir::Op::Xor, [bits, emit::int(Ty::I32, 1 << 31)]);
                let double =
                    emit::op(ir::Op::Add, [emit::convert(signed, Ty::F64), emit::float(Ty::F64, 2f64.powi(31))]);
                [emit::to(ir::Op::Widen, Ty::I64, &[bits]), double].into()
            }
            ArgType::Array(dtype) => self.load(source, dtype),
            ArgType::Weak(DType::U64) => self.load(source, DType::U64),
            ArgType::Weak(_) | ArgType::Natural(_) => self.load_widened(source, ty.dtype, ty),
            ArgType::Range(_) => {
                let index = self.load(source, DType::I64).value;
                let sources = [Source::RangeStart, Source::RangeStep, Source::RangeScale, Source::RangeEnd];
                let [start, step, scale, end] = sources.map(|source| self.load(source(position), DType::F64).value);
                let is_last =
                    emit::compare(ir::Op::Eq, index, self.load(Source::RangeLast(position), DType::I64).value);
                let offset = emit::op(ir::Op::Mul, [emit::convert(index, Ty::F64), step]);
                let point = emit::select(is_last, end, emit::op(ir::Op::Fma, [offset, scale, start]));
                let double = Type::new(DType::F64, Strength::Strong);
                Operand { ty: &double, node: &Node::Bool(false), lowered: point.into() }.promoted(ty)
            }
        }
    }

    /// The result of a reduction that an earlier stage ran.
    fn reduced(&mut self, op: Op, id: Id) -> Lowered {
        let (ty, (temporary, dtype)) = (self.ty(id), self.program.temporaries[&id]);
        let total = self.load_widened(Source::Temporary(temporary), dtype, ty);
        if op != Op::Mean {
            return total;
        }
        // In double precision, so that a count above 2^24 is not rounded.
        let count = emit::convert(self.load(Source::Count(temporary), DType::I64).value, Ty::F64);
        let mean = |part| emit::convert(emit::op(ir::Op::Div, [emit::convert(part, Ty::F64), count]), lane(ty));
        Lowered { value: mean(total.value), second: total.second.map(mean) }
    }
}
