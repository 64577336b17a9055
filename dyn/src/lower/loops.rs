//! Lowers loops, the cap on their steps, and the draws that are keyed on their indices.

use super::call::{Lowered, lane};
use super::cast::saturate;
use super::flaws::{self, Flaw, Flaws, is_absent, is_present, join};
use super::kernel::Lowering;
use super::uses::bounds;
use super::{emit, random};
use crate::DType;
use crate::graph::{Id, Node, Scope, header_of};
use crate::ir::{Op, Ty, Value, recorder};
use crate::operation;
use crate::plan::{Array, Fault, Source};
use crate::types::{Range, Reading, index_type};

/// A loop that has begun and not ended.
pub(super) struct OpenLoop {
    header: Id,
    /// The states that this stage needs.
    states: Vec<Id>,
    /// The primitive variables: the index, the parts of each state, the flaw of the last test if there
    /// may be one, and the count of steps if there is one.
    variables: Vec<Value>,
    /// What the index stays below.
    limit: Value,
    /// Whether the index is below it.
    in_bounds: Value,
    /// The flaw that stops the loop when its condition has failed. Its lanes are among the `variables`.
    stopper: Option<Flaw>,
    /// The flaw of this step's test, if variables of its own must keep it.
    failed_test: Option<Flaw>,
    /// The key of the draws directly inside it, once one is needed.
    key: Option<random::Key>,
}

impl Lowering<'_> {
    /// Whether a state needs a second variable: for an imaginary part, or for an integer's true value.
    fn has_second(&self, state: Id) -> bool {
        let ty = self.ty(state);
        ty.dtype.is_complex() || ty.overflow.is_possible() && self.program.uses.of(state).as_float
    }

    /// What the primitive variables of a state hold for one of its values: the first or the next.
    fn lanes_of_state(&self, state: Id, value: fn(Node) -> Id) -> impl Iterator<Item = Value> + use<> {
        let (id, ty) = (value(self.program.parts.nodes[state.index()]), self.ty(state));
        let Lowered { value, second } = self.operand(id).promoted(ty);
        let second = second.or_else(|| self.has_second(state).then(|| self.operand(id).real(Ty::F64)));
        let uses = self.program.uses.of(state);
        let flaws = self.flaws_of(id).read(Reading::by_arithmetic(ty), &uses);
        [Some(value), second].into_iter().flatten().chain(uses.flaws.lanes(flaws))
    }

    /// Gives the states and the count of steps their values from a loop's variables.
    fn assign(&mut self, states: &[Id], variables: &[Value]) {
        let mut values = variables[1..].iter().copied();
        for &state in states {
            let mut take = || values.next().expect("each part of a state has a variable");
            self.set(state, Lowered { value: take(), second: self.has_second(state).then(take) });
            self.set_flaws(state, self.program.uses.of(state).flaws.flaws(&mut values));
        }
        self.steps = variables.last().copied().filter(|_| self.program.signature.capped);
    }

    /// The flaw that a loop takes on from a bound or from its condition.
    fn failure_of(&self, id: Id) -> Option<Flaw> {
        self.flaws_of(id).read(Reading::Exact, &Default::default()).failed
    }

    pub fn begin_loop(&mut self, header: Id, lo: Id, hi: Id, later: &[Id]) {
        // An argument that is not as small as assumed could make the loop take for ever.
        self.test_arguments();
        let is_state = |id: &&Id| matches!(self.program.parts.nodes[id.index()], Node::State { .. });
        let states: Vec<Id> = later.iter().take_while(is_state).copied().collect();
        let index = index_type(self.ty(lo), self.ty(hi), true);
        let index_lane = lane(&index);
        // A bound below every index is as good as the lowest one.
        let indices = Range { lo: index.range.lo, hi: Range::of(DType::I64).hi };
        let [start, mut limit] = [lo, hi].map(|bound| match self.operand(bound) {
            bound if bound.ty.range.fits(index_lane.dtype()) => bound.int(index_lane),
            bound => emit::convert(saturate(&bound, indices), index_lane),
        });
        // Bounds that mean nothing could take for ever.
        if let Some(failure) = join(self.failure_of(lo), self.failure_of(hi)) {
            limit = emit::select(is_present(failure), start, limit);
        }
        let mut first = vec![start];
        first.extend(states.iter().flat_map(|&state| self.lanes_of_state(state, Node::first_value)));
        let (flawed_condition, after_states) = (self.program.uses.of(header).flawed_condition, first.len());
        first.extend(flawed_condition.into_iter().flat_map(|carries| carries.lanes(None)));
        if self.program.signature.capped {
            first.push(self.steps.unwrap_or_else(|| emit::int(Ty::I64, 0)));
        }
        let variables = recorder(|builder| builder.begin_loop(&first));
        self.assign(&states, &variables);
        self.set(header, emit::convert(variables[0], lane(self.ty(header))).into());
        let in_bounds = emit::compare(Op::Lt, variables[0], limit);
        let stopper = flawed_condition.map(|carries| carries.flaw(&mut variables[after_states..].iter().copied()));
        self.loops.push(OpenLoop {
            header,
            states,
            variables,
            limit,
            in_bounds,
            stopper,
            failed_test: None,
            key: None,
        });
    }

    fn is_past_cap(&mut self, steps: Value) -> Value {
        emit::compare(Op::Lt, self.shared(Source::StepCap, DType::I64), steps)
    }

    /// Whether a lane goes on in the innermost loop, as far as its `condition` decides. One whose
    /// condition has failed stops, with the flaw in the loop's stopper.
    fn passes(&mut self, condition: Id) -> Value {
        let (mut passes, failure) = (self.operand(condition).truth(), self.failure_of(condition));
        let open = self.loops.last_mut().expect("a test is in a loop");
        let (Some(failure), Some(stopper)) = (failure, &mut open.stopper) else { return passes };
        if failure.index.iter().chain([&failure.code]).all(|lane| open.variables.contains(lane)) {
            // The flaw is that of one state, which keeps it already, and which has none in any step that is run.
            *stopper = failure;
            for state in &open.states {
                if let Some(flaws) = self.flaws.get_mut(state).filter(|flaws| flaws.failed == Some(failure)) {
                    flaws.failed = None;
                }
            }
        } else {
            // Only a step can change a variable, so the lane takes one more to record the flaw.
            open.failed_test = Some(failure);
            passes = emit::op(Op::Or, [passes, is_present(failure)]);
        }
        emit::op(Op::And, [passes, is_absent(*stopper)])
    }

    /// Lowers the `While` of the innermost loop.
    pub fn test(&mut self, condition: Id) -> Value {
        let passes = self.passes(condition);
        let open = self.loops.last().expect("a test is in a loop");
        let mut going = emit::op(Op::And, [open.in_bounds, passes]);
        if let (Some(steps), Some(&before)) = (self.steps, open.variables.last()) {
            // If a loop in the condition passed the cap, one more step is taken to record that.
            if steps != before {
                going = emit::op(Op::Or, [going, self.is_past_cap(steps)]);
            }
            going = emit::op(Op::And, [going, emit::op(Op::Not, [self.is_past_cap(before)])]);
        }
        recorder(|builder| builder.loop_while(going));
        going
    }

    /// Lowers the `Final` that is `id`. The first one of a loop ends it.
    pub fn last(&mut self, id: Id, test: Id, variable: Id) -> Lowered {
        let header = header_of(&self.program.parts.nodes, test);
        if let Some(open) = self.loops.pop_if(|open| open.header == header) {
            self.end_loop(open, test);
        }
        if !self.program.uses.is_empty() {
            self.set_flaws(id, self.inherited_flaws(id));
        }
        self.operand(variable).lowered
    }

    fn end_loop(&mut self, open: OpenLoop, test: Id) {
        let plus_one = |value| emit::op(Op::Add, [value, emit::int(emit::ty(value), 1)]);
        let mut next = vec![plus_one(open.variables[0])];
        next.extend(open.states.iter().flat_map(|&state| self.lanes_of_state(state, Node::next_value)));
        let flawed_condition = self.program.uses.of(open.header).flawed_condition;
        next.extend(flawed_condition.into_iter().flat_map(|carries| carries.lanes(open.failed_test)));
        next.extend(self.steps.map(plus_one));
        let last = recorder(|builder| builder.end_loop(&open.variables, &next));
        self.assign(&open.states, &last);
        self.set(open.header, last[0].into());
        if let Some(steps) = self.steps.filter(|_| self.loops.is_empty()) {
            let is_past_cap = self.is_past_cap(steps);
            self.raise(Fault::StepCap, is_past_cap);
        }
        if !self.program.uses.is_empty() {
            self.check_loop(&open, test, &last);
        }
    }

    /// Gives a loop's `test` the flaw of the whole loop, given the `last` values of its variables.
    fn check_loop(&mut self, open: &OpenLoop, test: Id, last: &[Value]) {
        let [lo, hi] = bounds(&self.program.parts.nodes, open.header);
        let at_end = |lane: Value| last[open.variables.iter().position(|&own| own == lane).expect("it is a variable")];
        let mut stopped =
            open.stopper.map(|Flaw { code, index }| Flaw { code: at_end(code), index: index.map(at_end) });
        if stopped.is_some() && open.failed_test.is_none() {
            // A state's flaw has not stopped a loop that ran to its end.
            stopped = flaws::select(emit::compare(Op::Lt, last[0], open.limit), stopped, None);
        }
        let failed = join(join(self.failure_of(lo), self.failure_of(hi)), stopped);
        let large_bounds = [lo, hi].map(|bound| self.operand(bound)).into_iter().filter(|bound| bound.is_large());
        self.check(test, Flaws { failed, overflowed: None }, || {
            let is_beyond = large_bounds.fold(emit::int(Ty::Bool, 0), |any, bound| {
                emit::op(Op::Or, [any, emit::compare(Op::Lt, bound.int(Ty::I64), emit::int(Ty::I64, 0))])
            });
            let is_at_end = emit::compare(Op::Eq, emit::convert(last[0], Ty::I64), emit::int(Ty::I64, i64::MAX.into()));
            emit::op(Op::And, [is_beyond, is_at_end])
        });
    }

    /// The key of the draws directly inside the open loop at `depth`.
    fn key(&mut self, depth: usize) -> random::Key {
        let known = self.loops[..=depth].iter().enumerate().rev().find_map(|(at, open)| Some((at, open.key?)));
        let (start, mut key) = known.unwrap_or_else(|| (0, random::seed_key(self.shared(Source::Seed, DType::U64))));
        for outer in start..depth {
            key = random::inner_key(key, self.loops[outer].variables[0]);
            self.loops[outer + 1].key = Some(key);
        }
        key
    }

    pub fn draw(&mut self, id: Id, op: operation::Op, call: u32, within: Scope) -> Value {
        let element = self.program.number(id).map_or(Source::Element, |view| Source::Viewed(Array::Elements, view));
        let (style, element) = (self.program.style, self.shared(element, DType::I64));
        let Some(header) = within.header() else {
            return random::draw(
                style,
                op,
                random::seed_key(self.shared(Source::Seed, DType::U64)),
                element,
                call,
                None,
            );
        };
        let depth = self.loops.len() - 1;
        let index = (self.loops[depth].variables[0], self.ty(header).range.fits(DType::U32));
        random::draw(style, op, self.key(depth), element, call, Some(index))
    }
}
