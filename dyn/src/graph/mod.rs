//! A function's graph while it is being built, by the parser or by the builder.

mod axes;
mod calls;
mod closures;
mod diff;
mod finish;
mod fold;
mod functions;
mod groups;
mod histogram;
mod import;
mod missing;
mod moves;
mod node;
mod notation;
mod order;
mod pieces;
mod round;
mod scans;
mod settle;
mod statistics;
mod steps;
mod template;

pub use axes::Axes;
pub(crate) use axes::{Axis, Over};
pub(crate) use closures::{closure_arguments, closure_of};
pub(crate) use finish::Interface;
pub(crate) use fold::fold;
pub use functions::ArrayFunction;
pub(crate) use groups::axes_of_keys;
pub(crate) use import::Import;
pub use missing::{Marker, Missing};
pub(crate) use missing::{split, without_selections};
pub(crate) use moves::{Edge, Move, padded};
pub(crate) use node::{Id, Node, Scope, header_of};
pub(crate) use notation::{Notation, Word, items_of};
pub(crate) use order::canonical;
pub(crate) use scans::{Course, Cumulative, course_of, is_scan, needed_values};
pub(crate) use settle::settle;
pub(crate) use statistics::{LOG_SUM_EXP, MEDIAN};
pub use steps::Stepwise;

use crate::error::{FormulaError, Result, Span};
use crate::index::Index;
use crate::operation::Op;
use crate::{Limits, Scalar};

/// An arena of nodes in which equal ones are shared.
pub(crate) struct Graph {
    nodes: Vec<Node>,
    spans: Vec<Span>,
    scopes: Vec<Scope>,
    /// For each node, the first operation whose newest operand it is. Most are found or ruled out
    /// here, in memory that was just written; only the rest are in `known`.
    first_users: Vec<Id>,
    known: Index,
    /// The `Loop` of each loop that has begun and not ended, outermost first.
    open: Vec<Id>,
    tangents: diff::Tangents,
    /// The closures that it calls, which must live until its function is made.
    closures: Vec<std::sync::Arc<crate::ir::Closure>>,
    has_variables: bool,
    /// Whether there is any move or notation.
    has_notation: bool,
    /// The `call` of the next random draw.
    draws: u32,
    operations: usize,
    steps: usize,
    pub limits: Limits,
    /// The text that new nodes come from.
    pub span: Span,
}

impl Graph {
    pub fn new(limits: Limits, capacity: usize) -> Graph {
        Graph {
            nodes: Vec::with_capacity(capacity),
            spans: Vec::with_capacity(capacity),
            scopes: Vec::with_capacity(capacity),
            first_users: Vec::with_capacity(capacity),
            known: Index::with_capacity(capacity / 2),
            open: Vec::new(),
            tangents: diff::Tangents::default(),
            closures: Vec::new(),
            has_variables: false,
            has_notation: false,
            draws: 0,
            operations: 0,
            steps: 0,
            limits,
            span: Span::default(),
        }
    }

    /// Counts an operation against the limit.
    #[inline]
    pub fn count_operation(&mut self) -> Result<()> {
        self.operations += 1;
        self.limits.check_operations(self.operations)
    }

    /// Counts work that makes no operation against the limit.
    #[inline]
    pub fn count_steps(&mut self, steps: usize) -> Result<()> {
        self.steps += steps;
        self.limits.check_steps(self.steps)
    }

    /// Adds a node that is distinct from every other.
    #[inline]
    fn push(&mut self, node: Node, scope: Scope) -> Id {
        self.nodes.push(node);
        self.spans.push(self.span);
        self.scopes.push(scope);
        self.first_users.push(Node::UNSET);
        Id(self.nodes.len() as u32 - 1)
    }

    /// The node equal to this one, which is added if there is none.
    #[inline(always)]
    fn intern(&mut self, node: Node, scope: Scope) -> Id {
        let Graph { nodes, known, .. } = self;
        let (same, new) = (|at: usize| nodes[at] == node, nodes.len());
        let equal = match node {
            Node::Apply(op, [a, b, c]) => {
                let key = [op as u32, a.0, b.0, c.0].into_iter().fold(0, |key, word| key << 32 | u128::from(word));
                known.find_or_add(key, same, new)
            }
            Node::Float(bits) => known.find_or_add(bits, same, new),
            other => known.find_or_add(other, same, new),
        };
        equal.map_or_else(|| self.push(node, scope), Id)
    }

    /// A new input, given how many there are already.
    pub fn input(&mut self, earlier: usize) -> Result<Id> {
        self.limits.check_inputs(earlier + 1)?;
        Ok(self.push(Node::Input(earlier as u32), Scope::TOP))
    }

    /// So many inputs, in a graph that has none yet.
    fn first_inputs(&mut self, count: usize) -> Result<Vec<Id>> {
        (0..count).map(|earlier| self.input(earlier)).collect()
    }

    #[inline]
    pub fn literal(&mut self, literal: Node) -> Id {
        self.intern(literal, Scope::TOP)
    }

    /// The literal with this value.
    pub fn scalar(&mut self, value: Scalar) -> Result<Id> {
        Ok(match value {
            Scalar::Bool(value) => self.literal(Node::Bool(value)),
            Scalar::Int(value) => self.literal(Node::int(value.into())),
            Scalar::UInt(value) => self.literal(Node::int(value.into())),
            Scalar::RoundedInt(value) if value.abs() < 2_f64.powi(94) => self.literal(Node::int(value as i128)),
            Scalar::Float(value) | Scalar::RoundedInt(value) => self.literal(Node::float(value)),
            Scalar::Complex(value) => {
                let parts = [value.re, value.im].map(|part| self.literal(Node::float(part)));
                self.apply(Op::Complex, &parts)?
            }
        })
    }

    /// The result of an element-wise operation.
    pub fn apply(&mut self, mut op: Op, operands: &[Id]) -> Result<Id> {
        debug_assert_eq!(operands.len(), op.arity());
        self.count_operation()?;
        let (first, last) = (self[operands[0]], self[operands[operands.len() - 1]]);
        if op == Op::Caret && (first.as_float().is_some() || last.as_float().is_some()) {
            op = Op::Pow;
        }
        if first.is_literal()
            && let Some(literal) = fold(op, first, last)
        {
            return Ok(self.literal(literal));
        }
        let args: [Id; 3] = std::array::from_fn(|i| operands[i.min(operands.len() - 1)]);
        let scope = self.scope_of(&args);
        let (node, newest) = (Node::Apply(op, args), args[0].max(args[1]).max(args[2]).index());
        if let Some(closure) = closure_of(&self.nodes, node) {
            self.closures.push(closure);
        }
        Ok(match self.first_users[newest] {
            Node::UNSET => {
                self.first_users[newest] = self.push(node, scope);
                self.first_users[newest]
            }
            first if self[first] == node => first,
            _ => self.intern(node, scope),
        })
    }

    fn reduce(&mut self, op: Op, operand: Id, Over { axis, keepdims }: Over) -> Result<Id> {
        self.count_operation()?;
        // Later passes go through the marks around the operand again for each reduction.
        self.count_steps(missing::marks_of(&self.nodes, operand).count())?;
        let node = Node::Reduce { op, operand, axis, keepdims };
        Ok(self.intern(node, self.scope_of(&node.operands())))
    }

    /// The innermost loop that any of these nodes changes in.
    #[inline]
    fn scope_of(&self, operands: &[Id]) -> Scope {
        operands.iter().fold(Scope::TOP, |scope, id| scope.max(self.scopes[id.index()]))
    }

    /// The random draw with this number.
    pub fn draw(&mut self, op: Op, call: u32, within: Scope) -> Result<Id> {
        self.count_operation()?;
        let next = call.checked_add(1).ok_or_else(|| FormulaError::new("a draw's `call` is too large"))?;
        self.draws = self.draws.max(next);
        Ok(self.intern(Node::Draw { op, call, within }, within))
    }

    /// `value` as a variable that `diff` can differentiate by.
    pub fn variable(&mut self, value: Id) -> Id {
        self.has_variables = true;
        self.push(Node::Variable(value), self.scopes[value.index()])
    }

    /// `value` as the variable that an assignment makes of a name, whose value was `previous`.
    pub fn assigned(&mut self, value: Id, previous: Option<Id>) -> Id {
        let variable = self.variable(value);
        self.tangents.assigned.insert(variable, previous);
        variable
    }

    /// The innermost open loop.
    pub fn scope(&self) -> Scope {
        self.open.last().map_or(Scope::TOP, |&header| Scope::of(header))
    }

    /// Whether `id` is a value here, rather than one inside a loop that has ended.
    pub fn is_in_scope(&self, id: Id) -> bool {
        self.scopes[id.index()].header().is_none_or(|header| self.open.binary_search(&header).is_ok())
    }

    /// Opens a loop, and gives its index.
    pub fn begin_loop(&mut self, lo: Id, hi: Id) -> Result<Id> {
        self.limits.check_nesting(self.open.len() + 1)?;
        let header = self.header(lo, hi, self.scope())?;
        self.open.push(header);
        Ok(header)
    }

    fn header(&mut self, lo: Id, hi: Id, parent: Scope) -> Result<Id> {
        self.count_operation()?;
        Ok(self.push(Node::Loop { lo, hi, parent }, Scope::of(Id(self.nodes.len() as u32))))
    }

    /// Gives a loop one more variable.
    pub fn state(&mut self, header: Id, first: Id) -> Result<Id> {
        self.count_operation()?;
        Ok(self.push(Node::State { header, first, next: Node::UNSET }, Scope::of(header)))
    }

    /// Sets the value that `state` takes for the next step.
    pub fn set_next(&mut self, state: Id, value: Id) {
        if let Node::State { next, .. } = &mut self.nodes[state.index()] {
            *next = value;
        }
    }

    /// Closes the innermost loop, whose states all have their next values, and gives its test.
    pub fn end_loop(&mut self, condition: Id) -> Result<Id> {
        let header = *self.open.last().expect("a loop is open");
        self.complete_tangents(header)?;
        self.open.pop();
        Ok(self.push(Node::While { header, condition }, Scope::of(header)))
    }

    /// The value of a state or of the index after the loop that `test` belongs to.
    pub fn last(&mut self, test: Id, variable: Id) -> Id {
        let Node::Loop { parent, .. } = self[header_of(&self.nodes, test)] else { unreachable!("a header is a loop") };
        self.intern(Node::Final { test, variable }, parent)
    }

    /// The inputs that reach `id` other than through a reduction.
    pub fn inputs_of(&self, id: Id) -> Vec<Id> {
        let mut seen = foldhash::HashSet::from_iter([id]);
        let (mut pending, mut inputs) = (vec![id], Vec::new());
        while let Some(id) = pending.pop() {
            match self[id] {
                Node::Input(_) => inputs.push(id),
                Node::Reduce { .. } => {}
                node => pending.extend(node.operands().into_iter().filter(|&operand| seen.insert(operand))),
            }
        }
        inputs.sort_unstable();
        inputs
    }
}

impl std::ops::Index<Id> for Graph {
    type Output = Node;

    #[inline]
    fn index(&self, id: Id) -> &Node {
        &self.nodes[id.index()]
    }
}
