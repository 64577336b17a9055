//! Lowers the nodes of one stage to a kernel.

use std::sync::Arc;

use foldhash::HashMap;

use super::call::{Call, Lowered, Operand, lane};
use super::flaws::{Flaw, Flaws};
use super::loops::OpenLoop;
use super::reads::At;
use super::reductions::Part;
use super::stages::Pass;
use super::{Program, emit, sampling};
use crate::DType;
use crate::error::Result;
use crate::graph::{Id, Node};
use crate::ir::{self, Builder, Ty, Value, record, recorder};
use crate::operation::Op;
use crate::plan::{Array, Fault, Sink, Source, Stage};
use crate::types::Type;

/// Something that the kernel stores.
pub(super) struct Target {
    pub node: Id,
    pub part: Part,
    /// The type to store it in.
    pub dtype: DType,
}

/// The values of the nodes that have been lowered.
enum Values {
    /// For a stage that has much of the graph.
    Dense(Vec<Lowered>),
    Sparse(HashMap<Id, Lowered>),
}

pub(super) struct Lowering<'a> {
    pub program: &'a Program<'a>,
    values: Values,
    pub reads: Vec<Source>,
    /// The arrays that it gathers from.
    pub tables: Vec<Array>,
    /// The sources that several nodes may read.
    shared: Vec<(Source, Value)>,
    pub loops: Vec<OpenLoop>,
    /// The loop steps that the element has taken, if they are capped and a loop has begun.
    pub steps: Option<Value>,
    /// The faults of the whole plan.
    faults: &'a mut Vec<Fault>,
    /// The flaws of the nodes that have any.
    pub flaws: HashMap<Id, Flaws<Flaw>>,
    /// The flaw that fails the run, joined from all the values that are certain to count.
    pub failure: Option<Flaw>,
    /// For narrow lanes and for wide ones, the bits of the arguments that are assumed small and not yet tested.
    pub untested: [Option<Value>; 2],
}

/// The stage that a pass becomes. The size of its kernel is added to `instructions`.
pub(super) fn lower(program: &Program, pass: Pass, instructions: &mut usize, faults: &mut Vec<Fault>) -> Result<Stage> {
    let Pass { nodes, targets, sink, states } = pass;
    let all = program.parts.nodes.len();
    let values = if all <= 8 * nodes.len() {
        Values::Dense(vec![Lowered::default(); all])
    } else {
        Values::Sparse(HashMap::default())
    };
    let mut lowering = Lowering {
        program,
        values,
        reads: Vec::new(),
        tables: Vec::new(),
        shared: Vec::new(),
        loops: Vec::new(),
        steps: None,
        faults,
        flaws: HashMap::default(),
        failure: None,
        untested: [None; 2],
    };
    let (builder, outcome) = record(Builder::with_capacity(nodes.len() + 200), || {
        states.iter().for_each(|&state| lowering.load_state(state));
        // A scan overwrites its states, so it stores nothing until it has done all else.
        let (early, late) = targets.split_at(if states.is_empty() { targets.len() } else { 0 });
        let mut targets = early.iter().peekable();
        let mut folds = if let Sink::Fold(folds) = &sink { folds.iter() } else { Default::default() };
        for (position, &id) in nodes.iter().enumerate() {
            lowering.node(id, &nodes[position + 1..]);
            while let Some(&Target { part, dtype, .. }) = targets.next_if(|target| target.node == id) {
                lowering.raise_failures();
                match folds.next().map(|folded| folded.reduction.fields()) {
                    Some(&[_, second]) => {
                        let fields = lowering.two_fields(id, part, [dtype, second]);
                        std::iter::zip([dtype, second], fields).for_each(|(dtype, field)| store(dtype, field));
                    }
                    _ => store(dtype, lowering.part(id, part, dtype)),
                }
            }
            if position % 64 == 0 {
                program.parts.limits.check_instructions(*instructions + recorder(|builder| builder.size()))?;
            }
        }
        lowering.test_arguments();
        lowering.raise_failures();
        late.iter().for_each(|&Target { node, part, dtype }| store(dtype, lowering.part(node, part, dtype)));
        Ok(())
    });
    *instructions += builder.size();
    outcome.and(program.parts.limits.check_instructions(*instructions))?;
    Ok(Stage { kernel: Arc::new(builder.finish()), reads: lowering.reads, tables: lowering.tables, sink })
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
        let number = self.number(fault);
        recorder(|builder| builder.raise(number, condition));
    }

    /// The number that raises `fault`.
    pub fn number(&mut self, fault: Fault) -> u32 {
        if self.faults.last() != Some(&fault) {
            self.faults.push(fault);
        }
        self.faults.len() as u32 - 1
    }

    /// Lowers a node, given those that come after it.
    #[inline]
    fn node(&mut self, id: Id, later: &[Id]) {
        let (node, result) = (self.program.parts.nodes[id.index()], self.ty(id));
        let lowered = match node {
            Node::Apply(op @ (Op::CheckedIndex | Op::CheckedKey), [index, size, _]) => {
                self.checked_index(id, op, index, size)
            }
            Node::Apply(Op::CheckedEdges, [are_sound, ..]) => self.checked_edges(id, are_sound),
            Node::Apply(Op::SimilarBand, [x, largest, _]) => self.similar_band(id, x, largest),
            Node::Apply(Op::Narrowed, [wide, ..]) => self.narrowed(id, wide),
            Node::Apply(Op::CheckedLevel, [level, ..]) => self.checked_level(id, level),
            Node::Apply(op, args) => {
                let operands = [self.operand(args[0]), self.operand(args[1]), self.operand(args[2])];
                if op == crate::operation::Op::Required {
                    self.require(id, operands[0].truth());
                }
                let style = self.program.style;
                let call = Call { operands: &operands[..op.arity()], result, lane: lane(result), style };
                let lowered = (op.row().lower)(&call);
                if self.program.uses.is_empty() {
                    lowered
                } else if let Some((is_valid, error)) = sampling::validity(op, &call) {
                    self.fail_unless(id, is_valid, error);
                    lowered
                } else {
                    self.checked(id, op, &call, lowered)
                }
            }
            Node::Input(position) => self.input(id, position as usize, At::Broadcast),
            Node::Planned(kind, operands) => self.planned(id, kind, operands),
            Node::Bool(value) => emit::int(Ty::Bool, value.into()).into(),
            Node::Int { .. } if result.is_whole() => emit::int(lane(result), result.range.lo).into(),
            Node::Int { .. } | Node::Float(_) => emit::float(Ty::F64, node.as_float().unwrap_or_default()).into(),

            Node::Draw { op, call, within } => self.draw(id, op, call, within).into(),
            Node::Loop { lo, hi, .. } => return self.begin_loop(id, lo, hi, later),
            Node::State { .. } => return,
            Node::While { condition, .. } => self.test(condition).into(),
            Node::Final { test, variable } => self.last(id, test, variable),
            Node::Reduce { .. } | Node::Move(..) | Node::Notation(..) | Node::Variable(_) => {
                unreachable!("the planner leaves no {node:?} in a stage")
            }
        };
        self.set(id, lowered);
    }

    pub fn load(&mut self, source: Source, dtype: DType) -> Lowered {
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
}
