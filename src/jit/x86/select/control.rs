//! Loops, and calls of the routines for rare cases.

use pointfuse_dyn::ir::{self, Op, Ty, Value};

use super::super::inst::{Form, Inst, NONE, Site};
use super::super::opcodes::{KOR, MASK_BITS, POR};
use super::{Group, Selector};

/// A loop that has begun.
pub(super) struct Loop {
    /// The variable that says which lanes are still running.
    variable: Group,
    /// Those lanes now: the variable until the test, and then the lanes that passed it.
    running: Group,
    header: Value,
    /// The values that follow its end: its `Final`s and the like.
    finals: Vec<Value>,
}

impl Selector<'_> {
    pub(super) fn control(&mut self, value: Value, inst: &ir::Inst) {
        match inst.op {
            Op::Patch(..) => return self.patch(value),
            Op::Raise(fault) => return self.raise(fault, inst.args[0]),
            Op::Loop => self.begin(value),
            Op::While => self.test(inst.args[0]),
            _ => self.end(value),
        }
        self.fence = self.out.insts.len() as u32;
        self.prepared = foldhash::HashMap::default();
    }

    /// The instructions from `first` on.
    fn from(&self, first: Value) -> impl Iterator<Item = (Value, ir::Inst)> + use<'_> {
        self.kernel.values_from(first).map(|(value, &inst)| (value, inst))
    }

    /// The value, with a truth value in lanes of the given width.
    fn sized(&mut self, value: Value, wide: bool) -> Group {
        if self.kernel[value].ty == Ty::Bool { self.mask(value, wide) } else { self.group(value) }
    }

    fn begin(&mut self, header: Value) {
        let states: Vec<_> = self.from(header).skip(1).take_while(|(_, inst)| inst.op == Op::State).collect();
        // The masks take the width of most of the variables, which they will blend.
        let numbers = states.iter().filter(|(_, inst)| inst.ty != Ty::Bool);
        let lean: i32 = numbers.map(|(_, inst)| if inst.ty.is_wide() { 1 } else { -1 }).sum();
        let wide = lean > 0 || !self.has_narrow_lanes();
        let running = match self.loops.last() {
            Some(outer) => self.resized(outer.running, wide),
            None => self.constant_mask(true, wide),
        };
        let firsts: Vec<Group> = states.iter().map(|(_, inst)| self.sized(inst.args[0], wide)).collect();
        let variable = self.copy(Form::Phi, running);
        for (&(state, _), first) in states.iter().zip(firsts) {
            self.groups[state.index()] = self.copy(Form::Phi, first);
        }
        self.out.insts.push(Inst::pseudo(Form::Begin, NONE, NONE));
        let finals = self.finals.remove(&header).unwrap_or_default();
        self.loops.push(Loop { variable, running: variable, header, finals });
    }

    fn test(&mut self, going: Value) {
        let mut inner = self.loops.pop().expect("a test is in a loop");
        // Each comparison of a conjunction takes the lanes that are left as its write mask.
        let mut terms = vec![going];
        while let Some(term) = terms.pop() {
            match self.kernel[term] {
                ir::Inst { op: Op::And, args: [a, b, _], .. } if self.group(term).single => terms.extend([b, a]),
                _ => {
                    let passing = self.mask(term, inner.running.wide);
                    inner.running = self.both(inner.running, passing);
                }
            }
        }
        let running = inner.running;
        let keep = |this: &mut Self, group: Group| {
            let is_mask = this.out.regs[group.first as usize].is_mask;
            this.each(group.wide, is_mask, |_, i| Inst::pseudo(Form::Keep, group.part(i), NONE))
        };
        if inner.finals.iter().any(|&last| self.kernel[last].op == Op::Unfinished) {
            self.suspend(&inner);
        } else {
            self.branch(Form::Exit, running);
        }
        let mut kept = foldhash::HashMap::default();
        for &last in &inner.finals {
            let group = self.kernel[last].operands().first().map_or(running, |&state| self.group(state));
            self.groups[last.index()] = *kept.entry(group.first).or_insert_with(|| keep(self, group));
        }
        self.loops.push(inner);
    }

    /// An exit that also leaves when the lanes that are left had better go on among others.
    fn suspend(&mut self, Loop { running, header, finals, .. }: &Loop) {
        let op = MASK_BITS[usize::from(self.evex())][usize::from(running.wide)];
        for i in 0..self.parts(running.wide) {
            self.out.insts.push(Inst { extra: i, ..Inst::new(Form::Tally, op, running.part(i), NONE) });
        }
        // A vector instruction on a 32-bit lane is the unit of cost. Moving a lane takes about 128 for
        // each value, and repeats the test and all that follows the loop.
        let cost = |insts: &[ir::Inst]| insts.iter().map(|inst| 1 + usize::from(inst.ty.is_wide())).sum::<usize>();
        let (round, after) = self.kernel.insts()[header.index()..].split_at(finals[0].index() - header.index());
        let moving = 128 * self.kernel.outputs().len() * self.width.bytes() / 64 + cost(after);
        let rounds = 1 + moving / cost(round);
        self.out
            .insts
            .push(Inst { extra: rounds as u32, ..Inst::pseudo(Form::Suspend { step: self.step as u8 }, NONE, NONE) });
    }

    fn end(&mut self, end: Value) {
        let Loop { variable, running, finals, .. } = self.loops.pop().expect("an end closes a loop");
        let nexts = self.kernel.insts()[..end.index()].iter().rev().take_while(|inst| inst.op == Op::Next);
        let frozen = finals.iter().filter(|&&last| self.kernel[last].op == Op::Final);
        let mut frozen: Vec<Value> = frozen.map(|&last| self.kernel[last].args[0]).collect();
        frozen.sort_unstable();
        let mut updates = Vec::new();
        for &ir::Inst { args: [state, value, _], .. } in nexts.collect::<Vec<_>>().into_iter().rev() {
            let old = self.group(state);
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
        let updates: Vec<_> = updates.into_iter().map(|(old, new)| (old, self.copy(Form::Copy, new))).collect();
        for (old, new) in updates {
            for i in 0..self.parts(old.wide) {
                self.out.insts.push(Inst { extra: old.part(i), ..Inst::pseudo(Form::Next, new.part(i), NONE) });
            }
        }
        self.out.insts.push(Inst { extra: variable.first, ..Inst::pseudo(Form::End, NONE, NONE) });
    }

    fn raise(&mut self, fault: u32, condition: Value) {
        let mask = self.mask(condition, self.is_wide_mask(condition));
        self.branch(Form::Raise, mask);
        self.out.insts.last_mut().expect("the branch was just added").extra = fault;
    }

    /// A branch on whether any lane of `mask` is set.
    fn branch(&mut self, form: Form, mask: Group) {
        let mut left: smallvec::SmallVec<[_; 8]> = (0..self.parts(mask.wide)).map(|i| mask.part(i)).collect();
        let (or, tested) = if self.evex() { (KOR[0], 2) } else { (POR[0], 1) };
        while left.len() > tested {
            let either = self.one(true, Inst::new(Form::Plain, or, left[0], left[1]));
            left.drain(..2);
            left.push(either);
        }
        self.out.insts.push(Inst::pseudo(form, left[0], left[left.len() - 1]));
    }

    /// The patches from `first` on that take outputs of one call share its branch.
    fn patch(&mut self, first: Value) {
        let ir::Inst { op: Op::Patch(routine, _), args: [rare, _, list], ty } = self.kernel[first] else { return };
        if self.group(first).first != NONE {
            return;
        }
        let member = |(value, inst): (Value, ir::Inst)| match (inst.op, inst.args) {
            (Op::Patch(other, output), [mask, usual, args]) if (other, mask, args) == (routine, rare, list) => {
                (usual < first).then_some((value, output, usual))
            }
            _ => None,
        };
        let members: Vec<_> = self.from(first).map_while(member).collect();
        let mut mask = self.mask(rare, ty.is_wide());
        mask.single = self.uses[rare.index()] as usize == members.len() && mask.first == self.group(rare).first;
        if let Some(inner) = self.loops.last() {
            let running = self.resized(inner.running, mask.wide);
            mask = self.both(running, mask);
        } else if mask.single && self.movable_comparison(mask, 0).is_some() {
            mask = self.each(mask.wide, true, |this, i| this.movable(mask, i).expect("all parts are alike"));
        }
        let mut passed = vec![mask];
        for arg in self.kernel.unpack(list) {
            let group = self.group(arg);
            passed.push(if group.is_uniform() { self.copy(Form::Copy, group) } else { group });
        }
        let results: Vec<Group> = members.iter().map(|&(.., usual)| self.copy(Form::Copy, self.group(usual))).collect();
        self.branch(Form::Patch, mask);
        for (form, groups) in [(Form::Pass, &passed), (Form::Receive, &results)] {
            for group in groups {
                (0..self.parts(mask.wide)).for_each(|i| self.out.insts.push(Inst::pseudo(form, group.part(i), NONE)));
            }
        }
        members.iter().zip(results).for_each(|(&(value, ..), result)| self.define(value, result));
        let outputs = members.iter().map(|&(_, output, _)| output).collect();
        self.out.sites.push(Site { routine, outputs, places: Vec::new() });
    }
}

/// The values that follow the end of each `Loop`.
pub(super) fn finals(kernel: &ir::Kernel) -> foldhash::HashMap<Value, Vec<Value>> {
    let (mut open, mut ended) = (Vec::new(), Value::default());
    let mut finals = foldhash::HashMap::<_, Vec<_>>::default();
    for (value, inst) in kernel.values() {
        match inst.op {
            Op::Loop => open.push(value),
            Op::End => ended = open.pop().unwrap_or_default(),
            Op::Final | Op::Unfinished | Op::Suspended => finals.entry(ended).or_default().push(value),
            _ => {}
        }
    }
    finals
}
