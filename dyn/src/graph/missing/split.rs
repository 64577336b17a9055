//! Splits each value of a function into an ordinary value and its validity.
//!
//! The ordinary values are the function's own operations, run on whatever a missing element holds. Each reaches an
//! output or a reduction only through a `where`, so that a missing element cannot overflow.

use foldhash::{HashMap, HashSet};

use super::can_be_missing;
use super::scans::states_that_stay_present;
use super::validity::Validity;
use crate::error::Result;
use crate::function::Parts;
use crate::graph::import::begin_copy;
use crate::graph::{Axis, Graph, Id, Import, Move, Node, Over, Scope, course_of, is_scan};
use crate::operation::Op;
use crate::plan::Signature;
use crate::types::{self, Type};
use crate::{DType, Function};

/// The pass. It reads the *original* function node by node, and writes a new graph.
pub(super) struct Splitter<'a> {
    pub nodes: &'a [Node],
    pub types: Vec<Type>,
    can_be_missing: Vec<bool>,
    pub graph: Graph,
    /// The ordinary value of each original node so far, and its validity.
    pub values: Import<'a>,
    pub validities: Vec<Validity>,
    /// The loops, by their original headers.
    loops: HashMap<Id, Loop>,
    /// The original headers of the loops whose conditions can be missing.
    missing_conditions: HashSet<Id>,
}

struct Loop {
    of_bounds: Validity,
    /// If the condition can be missing, a state that is true while it and the bounds have been present.
    decided_state: Option<Id>,
    /// Where the part of the loop that is being split counts. Loops inside it take no step elsewhere.
    counts: Validity,
}

/// A function without missing values that gives the results of `parts` for this signature.
pub(crate) fn split(parts: &Parts, signature: &Signature) -> Result<Function> {
    let (mut graph, inputs) = begin_copy(parts)?;
    let mut can_be_missing = can_be_missing(parts, |_| false)?;
    for state in states_that_stay_present(&parts.nodes, &can_be_missing) {
        can_be_missing[state.index()] = false;
    }
    let missing_condition = |node: &Node| match *node {
        Node::While { header, condition } if can_be_missing[condition.index()] => {
            (!is_scan(&parts.nodes, header)).then_some(header)
        }
        _ => None,
    };
    let mut splitter = Splitter {
        nodes: &parts.nodes,
        types: types::infer(parts, &signature.args)?,
        missing_conditions: parts.nodes.iter().filter_map(missing_condition).collect(),
        can_be_missing,
        values: Import::new(&mut graph, &parts.nodes, &inputs),
        graph,
        validities: Vec::with_capacity(parts.nodes.len()),
        loops: HashMap::default(),
    };
    for (id, &span) in (0..).map(Id).zip(&parts.spans) {
        splitter.graph.span = span;
        let validity = splitter.node(id)?;
        splitter.validities.push(validity);
    }
    splitter.link_states()?;
    splitter.skip_steps()?;

    let mut interface = splitter.values.interface(parts);
    for (position, ((_, output), &result)) in interface.outputs.iter_mut().zip(&parts.results).enumerate() {
        let span = parts.spans[result.index()];
        splitter.graph.span = span;
        *output = splitter.output(result, signature.outputs.get(position).copied()).map_err(|error| error.at(span))?;
    }
    splitter.graph.finish(interface)
}

impl Splitter<'_> {
    /// The ordinary value of an original node, and its validity.
    pub fn get(&self, id: Id) -> (Id, Validity) {
        (self.values[id], self.validities[id.index()].clone())
    }

    /// Gives the next node its ordinary value, and returns its validity.
    fn node(&mut self, id: Id) -> Result<Validity> {
        match self.nodes[id.index()] {
            Node::Input(_)
            | Node::Bool(_)
            | Node::Int { .. }
            | Node::Float(_)
            | Node::Draw { .. }
            | Node::Notation(..) => {
                self.values.step(&mut self.graph)?;
                Ok(Validity::ALWAYS)
            }
            Node::Apply(op, operands) => {
                let (value, validity) = self.operation(id, op, operands)?;
                self.values.replace(value);
                Ok(validity)
            }
            Node::Reduce { op, operand, axis, keepdims } => {
                let axes = Over { axis: axis.map(|keys| self.values[keys]), keepdims };
                let (value, validity) = self.reduction(id, op, operand, axes)?;
                self.values.replace(self.graph.keeping_half(value, &self.types[id.index()])?);
                match axis {
                    Axis::By(keys) if keepdims => self.graph.both_valid(&validity, &self.validities[keys.index()]),
                    _ => Ok(validity),
                }
            }
            Node::Move(Move::Keys, operands) => {
                let (value, validity) = self.keys(operands)?;
                self.values.replace(value);
                Ok(validity)
            }
            Node::Move(Move::GroupCount, [keys, ..]) => {
                let count = self.group_count(keys)?;
                self.values.replace(count);
                Ok(Validity::ALWAYS)
            }
            Node::Move(Move::Cumulate { function, axis }, [x, ..]) => {
                let (value, validity) = self.cumulative(function, axis, x)?;
                self.values.replace(self.graph.keeping_half(value, &self.types[id.index()])?);
                Ok(validity)
            }
            Node::Move(kind, operands) => {
                self.values.step(&mut self.graph)?;
                self.moved(id, kind, operands)
            }
            Node::Loop { lo, hi, parent } => {
                self.values.step(&mut self.graph)?;
                self.begin_loop(id, [lo, hi], parent)?;
                Ok(Validity::ALWAYS)
            }
            Node::State { header, first, .. } => {
                match course_of(self.nodes, header) {
                    Some(_) => self.state_of_scan(header, first)?,
                    None => self.values.step(&mut self.graph)?,
                }
                if !self.can_be_missing[id.index()] {
                    return Ok(Validity::ALWAYS);
                }
                let first = self.graph.is_valid(&self.validities[first.index()])?;
                self.graph.state(self.values[header], first).map(Validity::only_if)
            }
            Node::While { header, condition } if is_scan(self.nodes, header) => self.test_of_scan(header, condition),
            Node::While { header, condition } => self.test(header, condition),
            Node::Final { test, variable } => {
                self.values.step(&mut self.graph)?;
                let at_end = self.after_loop(self.values[test], &self.get(variable).1)?;
                self.graph.both_valid(&self.validities[test.index()], &at_end)
            }
            Node::Variable(_) | Node::Planned(..) => unreachable!("a function has no such node"),
        }
    }

    /// The ordinary value of an element-wise operation, and its validity.
    fn operation(&mut self, id: Id, op: Op, operands: [Id; 3]) -> Result<(Id, Validity)> {
        let [(x, of_x), (y, of_y), (z, of_z)] = operands.map(|operand| self.get(operand));
        let (graph, first_type) = (&mut self.graph, &self.types[operands[0].index()]);
        Ok(match op {
            Op::ValidWhere | Op::OnlyWhere => {
                let condition = if first_type.dtype == DType::Bool { x } else { graph.apply(Op::Bool, &[x])? };
                let of_both = graph.both_valid(&of_x, &of_y)?;
                (y, graph.both_valid(&of_both, &Validity::only_if(condition))?)
            }
            Op::WithRank => (y, of_y),
            Op::SkipNan if first_type.is_whole() => (x, of_x),
            Op::SkipNan => {
                let is_number = graph.apply(Op::Equal, &[x, x])?;
                (x, graph.both_valid(&of_x, &Validity::only_if(is_number))?)
            }
            Op::IsNull => {
                let is_present = graph.is_valid_over(x, &of_x)?;
                (graph.apply(Op::Not, &[is_present])?, Validity::ALWAYS)
            }
            Op::Coalesce => (graph.filled(x, &of_x, y)?, graph.either_valid(&of_x, &of_y)?),
            _ if [&of_x, &of_y, &of_z].iter().all(|validity| validity.is_always()) => {
                (graph.apply(op, &[x, y, z][..op.arity()])?, Validity::ALWAYS)
            }
            Op::IsNan => {
                let (is_nan, yes) = (graph.apply(op, &[x])?, graph.literal(Node::Bool(true)));
                (graph.filled(is_nan, &of_x, yes)?, Validity::ALWAYS)
            }
            Op::Fmin | Op::Fmax => {
                let mut or_other = |own: Id, of_own: &Validity, other: Id| match of_own.is_always() {
                    true => Ok(own),
                    false => graph.filled(own, of_own, other),
                };
                let each = [or_other(x, &of_x, y)?, or_other(y, &of_y, x)?];
                (graph.apply(op, &each)?, graph.either_valid(&of_x, &of_y)?)
            }
            Op::Where if of_y != of_z => {
                let choice = [x, graph.is_valid(&of_y)?, graph.is_valid(&of_z)?];
                let of_branch = Validity::only_if(graph.apply(op, &choice)?);
                (graph.apply(op, &[x, y, z])?, graph.both_valid(&of_x, &of_branch)?)
            }
            // A guard of `diff` may ask about an operand that the value passed over. It then does not apply.
            Op::ZeroWhere => {
                let no = graph.literal(Node::Bool(false));
                let applies = graph.filled(y, &of_y, no)?;
                (graph.apply(op, &[x, applies])?, of_x)
            }
            _ => {
                let of_two = graph.both_valid(&of_x, &of_y)?;
                let mut validity = graph.both_valid(&of_two, &of_z)?;
                // Logic has three values: an operand that decides the result makes the other one pointless.
                if let Some(deciding) = op.deciding_value(self.types[id.index()].dtype) {
                    for (operand, of_operand) in [(x, &of_x), (y, &of_y)].into_iter().filter(|side| *side.1 != of_two) {
                        let decides = graph.apply(if deciding { Op::Bool } else { Op::Not }, &[operand])?;
                        let decided = graph.both_valid(of_operand, &Validity::only_if(decides))?;
                        validity = graph.either_valid(&validity, &decided)?;
                    }
                }
                (graph.apply(op, &[x, y, z][..op.arity()])?, validity)
            }
        })
    }

    fn begin_loop(&mut self, header: Id, [lo, hi]: [Id; 2], parent: Scope) -> Result<()> {
        let of_bounds = self.graph.both_valid(&self.validities[lo.index()], &self.validities[hi.index()])?;
        let mut decided_state = None;
        if self.missing_conditions.contains(&header) {
            let first = self.graph.is_valid(&of_bounds)?;
            decided_state = Some(self.graph.state(self.values[header], first)?);
        }
        let is_decided = decided_state.map_or(of_bounds.clone(), Validity::only_if);
        let outside = parent.header().map_or(Validity::ALWAYS, |parent| self.loops[&parent].counts.clone());
        let counts = self.graph.both_valid(&outside, &is_decided)?;
        self.loops.insert(header, Loop { of_bounds, decided_state, counts });
        Ok(())
    }

    /// Splits a loop's test. The validity that it gives is that of the loop as a whole.
    fn test(&mut self, header: Id, condition: Id) -> Result<Validity> {
        let (mut passes, of_condition) = self.get(condition);
        let (graph, open) = (&mut self.graph, self.loops.get_mut(&header).expect("a test follows its header"));
        let yes = graph.literal(Node::Bool(true));
        // Only a step can change a state, so a missing condition takes one more to record that. Its results are not
        // used, and the loops inside it take no step.
        if let Some(state) = open.decided_state {
            passes = graph.filled(passes, &of_condition, yes)?;
            let is_decided = graph.is_valid(&of_condition)?;
            graph.set_next(state, is_decided);
        }
        if !open.counts.is_always() {
            let counts = graph.is_valid(&open.counts)?;
            passes = graph.apply(Op::And, &[counts, passes])?;
        }
        open.counts = graph.both_valid(&open.counts, &of_condition)?;

        let header = self.values[header];
        let test = graph.push(Node::While { header, condition: passes }, Scope::of(header));
        self.values.replace(test);
        let at_end = open.decided_state.map_or(Validity::ALWAYS, |state| Validity::only_if(graph.last(test, state)));
        graph.both_valid(&open.of_bounds, &at_end)
    }

    /// The validity that a loop's variable has once the loop's `test` has failed.
    fn after_loop(&mut self, test: Id, of_variable: &Validity) -> Result<Validity> {
        if of_variable.is_always() {
            return Ok(Validity::ALWAYS);
        }
        let state = self.graph.is_valid(of_variable)?;
        Ok(Validity::only_if(self.graph.last(test, state)))
    }

    /// Gives the states and their validities their next values, once every node is split.
    fn link_states(&mut self) -> Result<()> {
        self.values.link(&mut self.graph);
        for (node, validity) in self.nodes.iter().zip(&self.validities) {
            if let (Node::State { next, .. }, false) = (node, validity.is_always()) {
                let state = self.graph.is_valid(validity)?;
                let next = self.graph.is_valid(&self.validities[next.index()])?;
                self.graph.set_next(state, next);
            }
        }
        Ok(())
    }

    /// What an output that cannot be missing holds. It is stored in the type `stored`, or else in its own.
    fn output(&mut self, result: Id, stored: Option<DType>) -> Result<Id> {
        let ((value, validity), ty) = (self.get(result), &self.types[result.index()]);
        if validity.is_always() {
            return Ok(value);
        }
        let stored = stored.unwrap_or(ty.dtype);
        ty.check_stored_as(stored)?;
        if stored.part().is_float() {
            let nan = self.graph.literal(Node::float(f64::NAN));
            return self.graph.filled(value, &validity, nan);
        }
        let zero = self.graph.literal(Node::Bool(false));
        let operands = [self.graph.is_valid(&validity)?, self.graph.filled(value, &validity, zero)?];
        self.graph.apply(Op::Required, &operands)
    }
}
