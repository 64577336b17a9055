//! Works out, before anything is lowered, how each value is used and which flaws it may have.
//!
//! That decides which checks, floats and flaws a kernel computes, and which of them a loop or a
//! reduction must carry along. A formula in which nothing can overflow, and no index be out of range, has none.

use arrayvec::ArrayVec;

use super::flaws::{Carries, Flaws, join};
use super::ignores_first;
use super::index::is_surely_within;
use crate::DType;
use crate::arrange::Planned;
use crate::error::Result;
use crate::function::Parts;
use crate::graph::{Id, Node, header_of, settle};
use crate::operation::Op;
use crate::types::{Reading, Type};

/// What is known of the uses of one node.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Use {
    /// Whether its value reaches an output at every point, so that its failure is the run's.
    pub is_certain: bool,
    /// Whether, moreover, it must be an exact integer at every point.
    is_certainly_exact: bool,
    /// Whether floating-point work goes on with its true value after an overflow.
    pub as_float: bool,
    /// Whether anything needs to know that it has overflowed.
    pub as_integer: bool,
    /// Whether it may overflow although its operands have not.
    pub can_overflow: bool,
    /// The flaw that it may give itself, if it checks an index, a quantile's level or the parameters of a draw.
    pub own_check: Option<Carries>,
    /// For a loop, the flaw of its condition, if that may have failed.
    pub flawed_condition: Option<Carries>,
    pub flaws: Flaws<Carries>,
}

/// The use of each node; empty if nothing can go wrong.
#[derive(Default)]
pub(super) struct Uses(Vec<Use>);

/// One node's reading of another.
#[derive(Clone, Copy)]
pub(super) struct Edge {
    pub operand: Id,
    pub reading: Reading,
    /// Whether the operand counts at every point where its reader does.
    is_certain: bool,
}

/// The operands whose flaws can reach a node. Those of a loop's bounds go to its test, not to its index.
pub(super) fn edges(nodes: &[Node], types: &[Type], id: Id) -> ArrayVec<Edge, 3> {
    let (node, ty) = (nodes[id.index()], &types[id.index()]);
    let uncertain = |operand, reading| Edge { operand, reading, is_certain: false };
    let mut edges = ArrayVec::new();
    match node {
        Node::Apply(op, args) => {
            let (types, nodes) = (args.map(|arg| &types[arg.index()]), args.map(|arg| &nodes[arg.index()]));
            edges.extend((usize::from(ignores_first(node))..op.arity()).map(|position| Edge {
                operand: args[position],
                reading: Reading::of(op, position, &types, &nodes, ty),
                is_certain: match op {
                    Op::Where => position == 0 || args[1] == args[2],
                    _ => op.deciding_value(ty.dtype).is_none(),
                },
            }));
        }
        Node::Reduce { operand, .. } => {
            let reading = if ty.dtype == DType::Bool { Reading::Exact } else { Reading::by_arithmetic(ty) };
            edges.push(Edge { operand, reading, is_certain: true });
        }
        Node::Planned(kind, operands) => {
            let is_certain =
                matches!(kind, Planned::Read { reads_all: true } | Planned::Keep | Planned::Either | Planned::Settled);
            let copied = |&operand: &Id| Edge { operand, reading: Reading::by_arithmetic(ty), is_certain };
            match kind {
                Planned::Gather => edges.extend([copied(&operands[0]), uncertain(operands[1], Reading::Exact)]),
                Planned::Settled if ty.is_whole() => {
                    edges.push(Edge { operand: operands[0], reading: Reading::Exact, is_certain: true });
                }
                _ => edges.extend(operands[..kind.arity()].iter().map(copied)),
            }
        }
        Node::State { first, next, .. } => {
            edges.extend([first, next].map(|operand| uncertain(operand, Reading::by_arithmetic(ty))));
        }
        Node::While { header, condition } => {
            let [lo, hi] = bounds(nodes, header);
            edges.extend([lo, hi, condition].map(|operand| uncertain(operand, Reading::Exact)));
        }
        Node::Final { test, variable } => {
            edges.extend([uncertain(test, Reading::Exact), uncertain(variable, Reading::by_arithmetic(ty))]);
        }
        _ => {}
    }
    edges
}

/// The bounds of the loop whose `Loop` node is `header`.
pub(super) fn bounds(nodes: &[Node], header: Id) -> [Id; 2] {
    let Node::Loop { lo, hi, .. } = nodes[header.index()] else { unreachable!("a header is a loop") };
    [lo, hi]
}

impl Uses {
    /// The uses of the nodes of a function whose outputs are stored as `outputs`.
    pub fn infer(parts: &Parts, types: &[Type], outputs: &[DType]) -> Result<Uses> {
        let nodes = &parts.nodes[..];
        let can_overflow = |(node, ty): (&Node, &Type)| match *node {
            Node::Apply(..) | Node::Reduce { .. } => ty.overflow.starts_here,
            Node::While { header, .. } => {
                bounds(nodes, header).iter().any(|bound| !types[bound.index()].range.fits(DType::I64))
            }
            _ => false,
        };
        let own_check = |node: &Node| match *node {
            Node::Apply(op @ (Op::CheckedIndex | Op::CheckedKey), [index, size, _])
                if !is_surely_within(nodes, types, op, index, size) =>
            {
                Some(if types[index.index()].range.fits(DType::I32) {
                    Carries::NarrowIndex
                } else {
                    Carries::WideIndex
                })
            }
            Node::Apply(Op::CheckedLevel | Op::CheckedEdges | Op::DrawnInteger | Op::DrawnPoisson, _) => {
                Some(Carries::NarrowIndex)
            }
            _ => None,
        };
        let own =
            |(node, ty)| Use { can_overflow: can_overflow((node, ty)), own_check: own_check(node), ..Use::default() };
        if nodes.iter().zip(types).map(own).all(|own| !own.can_overflow && own.own_check.is_none()) {
            return Ok(Uses::default());
        }
        let mut uses = Uses(nodes.iter().zip(types).map(own).collect());
        uses.spare_counters(nodes, types);
        for (own, node) in uses.0.iter_mut().zip(nodes) {
            own.is_certain = matches!(node, Node::Planned(Planned::Settled, _));
        }
        for (result, &dtype) in parts.results.iter().zip(outputs) {
            let reading = if dtype < DType::F32 { Reading::Exact } else { Reading::Float };
            let output = Use { is_certain: true, ..Use::default() };
            uses.note_reader(&output, Edge { operand: *result, reading, is_certain: true }, types);
        }
        // A table has no room for flaws, so those of what is tallied fail the run at once.
        for (own, node) in uses.0.iter_mut().zip(nodes) {
            own.is_certain |= matches!(node, Node::Apply(Op::Entry, _));
        }
        uses.spread_backwards(nodes, types);
        settle(parts, |id| Ok(uses.update_flaws(nodes, types, id)))?;
        Ok(uses)
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn of(&self, id: Id) -> Use {
        self.0.get(id.index()).copied().unwrap_or_default()
    }

    /// A variable that is known to fit after its loop's last step needs no check in any step.
    fn spare_counters(&mut self, nodes: &[Node], types: &[Type]) {
        for (node, ty) in nodes.iter().zip(types) {
            if let Node::State { next, .. } = node
                && Reading::by_arithmetic(ty) == Reading::Carried
                && !ty.overflow.is_possible()
            {
                self.0[next.index()].can_overflow = false;
            }
        }
    }

    /// Passes what each node needs on to its operands. One sweep settles all but what a state's next
    /// value needs, and nothing inside a loop is certain, so each node changes only a few times.
    fn spread_backwards(&mut self, nodes: &[Node], types: &[Type]) {
        let mut pending = Vec::new();
        for index in (0..nodes.len() as u32).rev() {
            pending.push(Id(index));
            while let Some(id) = pending.pop() {
                let reader = self.0[id.index()];
                for edge in edges(nodes, types, id) {
                    if self.note_reader(&reader, edge, types) && edge.operand >= Id(index) {
                        pending.push(edge.operand);
                    }
                }
            }
        }
    }

    /// Adds what `reader` needs of an operand, and says whether that is news.
    fn note_reader(&mut self, reader: &Use, edge: Edge, types: &[Type]) -> bool {
        let operand = &mut self.0[edge.operand.index()];
        let before = *operand;
        let is_certain = reader.is_certain && edge.is_certain;
        let (as_float, as_integer, is_exact) = match edge.reading {
            Reading::Float => (true, false, false),
            Reading::Exact => (false, true, true),
            Reading::Carried => (reader.as_float, reader.as_integer, reader.is_certainly_exact),
        };
        operand.is_certain |= is_certain;
        operand.is_certainly_exact |= is_certain && is_exact;
        // Where an overflow ends the run anyway, nothing goes on after one.
        operand.as_float = (operand.as_float || as_float) && !operand.is_certainly_exact;
        operand.as_integer |= as_integer || as_float && types[edge.operand.index()].overflow.loses_bits;
        *operand != before
    }

    /// Works out again which flaws a node may have, and says whether that changed.
    fn update_flaws(&mut self, nodes: &[Node], types: &[Type], id: Id) -> bool {
        let before = self.of(id);
        let read = |edge: &Edge| self.of(edge.operand).flaws.read(edge.reading, &before);
        let operands: ArrayVec<Flaws<Carries>, 3> = edges(nodes, types, id).iter().map(read).collect();
        let mut flaws = operands.iter().copied().fold(Flaws::default(), Flaws::join);
        if before.can_overflow && before.as_integer {
            flaws = flaws.with_overflow(Carries::Code, &before);
        }
        flaws.failed = join(flaws.failed, before.own_check);
        if before.is_certain {
            flaws.failed = None;
        }
        if let (Node::While { .. }, Some(condition)) = (nodes[id.index()], operands.last()) {
            self.0[header_of(nodes, id).index()].flawed_condition = condition.failed;
        }
        self.0[id.index()].flaws = flaws;
        flaws != before.flaws
    }
}
