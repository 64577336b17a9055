//! Lowers loops, the cap on their steps, and the draws that are keyed on their indices.

use super::call::{Lowered, lane};
use super::cast::saturate;
use super::kernel::Lowering;
use super::{emit, random};
use crate::DType;
use crate::graph::{Id, Node, Scope, header_of};
use crate::ir::{Op, Ty, Value, recorder};
use crate::operation;
use crate::plan::{Fault, Source};
use crate::types::{Range, index_type};

/// A loop that has begun and not ended.
pub(super) struct OpenLoop {
    header: Id,
    /// The states that this stage needs.
    states: Vec<Id>,
    /// The primitive variables: the index, the parts of each state, and the count of steps if there is one.
    variables: Vec<Value>,
    /// Whether the index is below its bound.
    in_bounds: Value,
    /// The key of the draws directly inside it, once one is needed.
    key: Option<random::Key>,
}

fn parts(Lowered { value, second }: Lowered) -> impl Iterator<Item = Value> {
    std::iter::once(value).chain(second)
}

impl Lowering<'_> {
    /// A part of a state: its first value if `position` is 1, its next if 2.
    fn state_operand(&self, state: Id, position: usize) -> impl Iterator<Item = Value> + use<> {
        let operand = self.program.parts.nodes[state.index()].operands()[position];
        parts(self.operand(operand).promoted(self.ty(state)))
    }

    /// Gives the states and the count of steps their values from a loop's variables.
    fn assign(&mut self, states: &[Id], variables: &[Value]) {
        let mut values = variables[1..].iter().copied();
        for &state in states {
            let value = values.next().expect("each state has a variable");
            let second = self.ty(state).dtype.is_complex().then(|| values.next()).flatten();
            self.set(state, Lowered { value, second });
        }
        self.steps = values.next();
    }

    pub fn begin_loop(&mut self, header: Id, lo: Id, hi: Id, later: &[Id]) {
        let is_state = |id: &&Id| matches!(self.program.parts.nodes[id.index()], Node::State { .. });
        let states: Vec<Id> = later.iter().take_while(is_state).copied().collect();
        let index = index_type(self.ty(lo), self.ty(hi), true);
        let index_lane = lane(&index);
        // A bound below every index is as good as the lowest one.
        let bounds = Range { lo: index.range.lo, hi: Range::of(DType::I64).hi };
        let [lo, hi] = [lo, hi].map(|bound| match self.operand(bound) {
            bound if bound.ty.range.fits(index_lane.dtype()) => bound.int(index_lane),
            bound => emit::convert(saturate(&bound, bounds), index_lane),
        });
        let mut first = vec![lo];
        first.extend(states.iter().flat_map(|&state| self.state_operand(state, 1)));
        if self.program.signature.capped {
            first.push(self.steps.unwrap_or_else(|| emit::int(Ty::I64, 0)));
        }
        let variables = recorder(|builder| builder.begin_loop(&first));
        self.assign(&states, &variables);
        self.set(header, emit::convert(variables[0], lane(self.ty(header))).into());
        let in_bounds = emit::compare(Op::Lt, variables[0], hi);
        self.loops.push(OpenLoop { header, states, variables, in_bounds, key: None });
    }

    fn is_past_cap(&mut self, steps: Value) -> Value {
        emit::compare(Op::Lt, self.shared(Source::StepCap, DType::I64), steps)
    }

    /// Lowers the `While` of the innermost loop.
    pub fn test(&mut self, condition: Id) -> Value {
        let open = self.loops.last().expect("a test is in a loop");
        let mut going = emit::op(Op::And, [open.in_bounds, self.operand(condition).truth()]);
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

    /// Lowers a `Final`. The first one of a loop ends it.
    pub fn last(&mut self, test: Id, variable: Id) -> Lowered {
        let header = header_of(&self.program.parts.nodes, test);
        if let Some(OpenLoop { states, variables, .. }) = self.loops.pop_if(|open| open.header == header) {
            let plus_one = |value| emit::op(Op::Add, [value, emit::int(emit::ty(value), 1)]);
            let mut next = vec![plus_one(variables[0])];
            next.extend(states.iter().flat_map(|&state| self.state_operand(state, 2)));
            next.extend(self.steps.map(plus_one));
            let last = recorder(|builder| builder.end_loop(&variables, &next));
            self.assign(&states, &last);
            self.set(header, last[0].into());
            if let Some(steps) = self.steps.filter(|_| self.loops.is_empty()) {
                let is_past_cap = self.is_past_cap(steps);
                self.raise(Fault::StepCap, is_past_cap);
            }
        }
        self.operand(variable).lowered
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

    pub fn draw(&mut self, op: operation::Op, call: u32, within: Scope) -> Value {
        let (style, element) = (self.program.style, self.shared(Source::Element, DType::I64));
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
