//! Loops, faults, and calls of the routines for rare cases.

use pointfuse_dyn::ir::{self, Cost, LoopExtent, Op, Ty, Value};

use super::{Selector, Vectors};
use crate::jit::inst::{Action, Inst, NONE, Patch, Report, Reported, Task};

/// Moving one value of a lane to the queue and back costs about as much as so many operations, for each bit of a vector.
const MOVING_PER_BIT: f64 = 0.25;

pub struct OpenLoop<'a> {
    extent: &'a LoopExtent,
    /// The variable that says which lanes are still running.
    variable: Vectors,
    /// Those lanes now: the variable until the test, and then the lanes that passed it.
    running: Vectors,
}

impl Selector<'_> {
    pub(super) fn control(&mut self, value: Value, inst: &ir::Inst) {
        match inst.op {
            Op::Patch(..) => return self.patch(value),
            Op::Raise(fault) => {
                let mask = self.mask(inst.args[0], self.is_wide_mask(inst.args[0]));
                return self.branch(Action::Raise(fault), mask);
            }
            Op::Report => return self.report(inst.args),
            Op::Loop => self.begin(value),
            Op::While => self.test(inst.args[0]),
            _ => self.end(),
        }
        self.put_fence();
    }

    /// Notes that an edge of a loop is here.
    pub(super) fn put_fence(&mut self) {
        self.fence = self.out.insts.len();
        self.derived = foldhash::HashMap::default();
    }

    /// Adds an action with no result for each part of a value.
    pub fn for_each_part(&mut self, value: Vectors, action: impl Fn(u32) -> Action) {
        (0..self.parts(value.wide)).for_each(|i| self.out.insts.push(Inst::new(action(i), value.part(i), NONE)));
    }

    /// The value, with a truth value in lanes of the given width.
    fn sized(&mut self, value: Value, wide: bool) -> Vectors {
        if self.kernel[value].ty == Ty::Bool { self.mask(value, wide) } else { self.vectors(value) }
    }

    fn begin(&mut self, header: Value) {
        let (kernel, extent) = (self.kernel, self.kernel.loop_at(header.index()));
        let states = || kernel.values_in(extent.states.clone());
        // The masks take the width of most of the variables, which they will blend.
        let numbers = states().filter(|(_, inst)| inst.ty != Ty::Bool);
        let lean: i32 = numbers.map(|(_, inst)| if inst.ty.is_wide() { 1 } else { -1 }).sum();
        let wide = lean > 0 || !self.has_narrow_lanes();
        let running = match self.loops.last() {
            Some(outer) => self.resized(outer.running, wide),
            None => self.constant_mask(true, wide),
        };
        let firsts: Vec<Vectors> = states().map(|(_, inst)| self.sized(inst.args[0], wide)).collect();
        let variable = self.copy(Action::Variable, running);
        for ((state, _), first) in states().zip(firsts) {
            self.values[state.index()] = self.copy(Action::Variable, first);
        }
        self.out.insts.push(Inst::new(Action::Begin, NONE, NONE));
        self.loops.push(OpenLoop { extent, variable, running: variable });
    }

    fn test(&mut self, going: Value) {
        let OpenLoop { extent, variable, mut running } = self.loops.pop().expect("a test is in a loop");
        // Each comparison of a conjunction can take the lanes that are left as its write mask.
        let mut terms = vec![going];
        while let Some(term) = terms.pop() {
            match self.kernel[term] {
                ir::Inst { op: Op::And, args: [a, b, _], .. } if self.vectors(term).has_one_use => terms.extend([b, a]),
                _ => {
                    let passing = self.mask(term, running.wide);
                    running = self.both(running, passing);
                }
            }
        }
        if self.kernel.insts()[extent.finals.clone()].iter().any(|inst| inst.op == Op::Unfinished) {
            self.suspend(extent, running);
        } else {
            self.branch(Action::Exit, running);
        }
        let mut kept = foldhash::HashMap::default();
        for (last, inst) in self.kernel.values_in(extent.finals.clone()) {
            let value = inst.operands().first().map_or(running, |&state| self.vectors(state));
            let is_mask = self.out.virtuals[value.first as usize].is_mask;
            let keep = || self.each(value.wide, is_mask, |_, i| Inst::new(Action::Keep, value.part(i), NONE));
            self.values[last.index()] = *kept.entry(value.first).or_insert_with(keep);
        }
        self.loops.push(OpenLoop { extent, variable, running });
    }

    /// An exit that also leaves when the lanes that are left had better go on among others.
    fn suspend(&mut self, extent: &LoopExtent, running: Vectors) {
        self.tally(running);
        // A lane that is moved also repeats all that follows the loop.
        let (round, after) = self.kernel.insts()[extent.header..].split_at(extent.finals.start - extent.header);
        let moving = MOVING_PER_BIT * (self.kernel.outputs().len() * self.shape.unit.bits) as f64;
        let rounds = 1 + (moving as usize + Cost::of(after).vector_work()) / Cost::of(round).vector_work();
        let suspend = Action::Suspend { lanes: self.shape.interleaved as u8, rounds: rounds as u32 };
        self.out.insts.push(Inst::new(suspend, NONE, NONE));
    }

    fn end(&mut self) {
        let OpenLoop { extent, variable, running } = self.loops.pop().expect("an end closes a loop");
        let finals = self.kernel.insts()[extent.finals.clone()].iter().filter(|inst| inst.op == Op::Final);
        let mut frozen: Vec<Value> = finals.map(|inst| inst.args[0]).collect();
        frozen.sort_unstable();
        let mut updates = Vec::new();
        for &ir::Inst { args: [state, value, _], .. } in &self.kernel.insts()[extent.updates.clone()] {
            let old = self.vectors(state);
            let mut new = self.sized(value, old.wide);
            // A variable that nothing reads after the loop can run on in the lanes that have stopped.
            if frozen.binary_search(&state).is_ok() {
                let mask = self.resized(running, old.wide);
                new = match self.kernel[state].ty {
                    Ty::Bool => self.blend_masks(mask, new, old),
                    _ => self.blend(mask, new, old),
                };
            }
            updates.push((old, new));
        }
        updates.push((variable, running));
        updates.iter_mut().for_each(|(_, new)| *new = self.copy(Action::Copy, *new));
        updates.into_iter().for_each(|(old, new)| self.for_each_part(new, |part| Action::Next(old.part(part))));
        self.out.insts.push(Inst::new(Action::End { first_variable: variable.first }, NONE, NONE));
    }

    /// The patches from `first` on that take outputs of one call share its branch.
    fn patch(&mut self, first: Value) {
        let ir::Inst { op: Op::Patch(routine, _), args: [rare, _, list], ty } = self.kernel[first] else { return };
        let member = |(value, inst): (Value, &ir::Inst)| match (inst.op, inst.args) {
            (Op::Patch(other, output), [mask, usual, args]) if (other, mask, args) == (routine, rare, list) => {
                (usual < first).then_some((value, output, usual))
            }
            _ => None,
        };
        let members: Vec<_> = self.kernel.values_from(first).map_while(member).collect();
        let mut mask = self.mask(rare, ty.is_wide());
        mask.has_one_use = self.uses[rare.index()] as usize == members.len() && mask.first == self.vectors(rare).first;
        if let Some(inner) = self.loops.last() {
            let running = self.resized(inner.running, mask.wide);
            mask = self.both(running, mask);
        } else {
            mask = self.recompared(mask);
        }
        let mut passed = vec![mask];
        passed.extend(self.kernel.unpack(list).into_iter().map(|arg| self.passable(arg)));
        let results: Vec<_> = members.iter().map(|&(.., usual)| self.copy(Action::Copy, self.vectors(usual))).collect();
        let number = self.out.patches.len() as u32;
        self.branch(Action::Patch(number), mask);
        passed.iter().for_each(|&value| self.for_each_part(value, |_| Action::Pass(number)));
        results.iter().for_each(|&value| self.for_each_part(value, |_| Action::Receive(number)));
        members.iter().zip(results).for_each(|(&(value, ..), result)| self.define(value, result));
        let outputs = members.iter().map(|&(_, output, _)| output).collect();
        self.out.patches.push(Patch { task: Task::Call { routine, outputs }, slots: Vec::new() });
    }

    fn report(&mut self, [condition, fault, detail]: [Value; 3]) {
        let mask = self.mask(condition, self.is_wide_mask(condition));
        let mut passed = vec![mask];
        let fault_and_detail =
            [fault, detail].map(|value| match (self.kernel.constant(value), self.kernel[value].ty) {
                (Some(bits), Ty::I32) => Reported::Constant((bits as i32).into()),
                (Some(bits), _) => Reported::Constant(bits as i64),
                (None, _) => {
                    passed.push(self.passable(value));
                    Reported::Passed { wide: self.kernel[value].ty.is_wide() }
                }
            });
        let number = self.out.patches.len() as u32;
        self.branch(Action::Report(number), mask);
        passed.iter().for_each(|&value| self.for_each_part(value, |_| Action::Pass(number)));
        let task = Task::Report(Report { has_wide_mask: mask.wide, fault_and_detail });
        self.out.patches.push(Patch { task, slots: Vec::new() });
    }

    /// A number as a patch takes it, with a register or a slot for each part.
    fn passable(&mut self, value: Value) -> Vectors {
        let vectors = self.vectors(value);
        if vectors.is_uniform() { self.copy(Action::Copy, vectors) } else { vectors }
    }
}
