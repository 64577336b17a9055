//! Makes the registers agree across the edges of a loop.
//!
//! Every value from outside is saved when the loop begins, so inside it only registers change
//! hands. Each variable has a slot in the frame to itself until the loop ends.

use super::liveness::{NextUses, Span};
use super::{Allocator, NOTHING};
use crate::jit::inst::{Action, FIRST, Inst, NO_REGISTER, NONE, REGISTERS, Register, Virtual};

pub struct OpenLoop {
    span: Span,
    /// In the order of their numbers, each with whether its last value took over its slot.
    variables: Vec<(Virtual, bool)>,
    /// What each register holds at the top. `Next` replaces a variable by its new value.
    at_top: [Virtual; REGISTERS],
    /// The variables' last values that are in registers at the exit, and their first uses.
    kept: Vec<(Virtual, Register, u32)>,
    /// The variables' new values.
    carried: Vec<Virtual>,
}

impl Allocator {
    pub fn begin(&mut self) {
        let (span, variables) = (self.spans.pop().expect("each loop has a span"), std::mem::take(&mut self.declared));
        for &variable in &variables {
            self.slot(variable);
            let status = &mut self.status[variable as usize];
            (status.keeps_slot, status.is_saved) = (true, status.register.is_none());
        }
        for (value, next_use) in std::iter::zip(self.owner, self.next_use) {
            if value != NONE && variables.binary_search(&value).is_err() {
                self.save(value);
                if next_use > span.end || self.is_uniform(value) {
                    self.unassign(value);
                }
            }
        }
        let variables = variables.into_iter().map(|variable| (variable, false)).collect();
        self.loops.push(OpenLoop { span, variables, at_top: self.owner, kept: Vec::new(), carried: Vec::new() });
        self.emit(Action::Begin, NO_REGISTER, NO_REGISTER, NOTHING);
    }

    pub fn keep(&mut self, inst: &Inst, uses: &NextUses) {
        let (variable, status) = (inst.sources[FIRST], self.status[inst.sources[FIRST] as usize]);
        self.status[variable as usize].keeps_slot = status.memory.is_some();
        let last = &mut self.status[inst.result as usize];
        (last.memory, last.is_saved) = (status.memory, status.is_saved);
        let inner = self.loops.last_mut().expect("a loop has begun");
        if let Ok(at) = inner.variables.binary_search_by_key(&variable, |&(variable, _)| variable) {
            inner.variables[at].1 = true;
        }
        inner.kept.extend(status.register.map(|register| (inst.result, register, uses.result)));
        self.consume(inst, uses);
    }

    pub fn next(&mut self, variable: Virtual, value: Virtual) {
        let inner = self.loops.last_mut().expect("a loop has begun");
        if let Some(holder) = inner.at_top.iter_mut().find(|holder| **holder == variable) {
            *holder = value;
            inner.carried.push(value);
            if let Some(register) = self.status[value as usize].register {
                self.next_use[usize::from(register)] = inner.span.end;
            }
        } else {
            let register = self.fetch(value);
            self.spill(register, variable);
            self.release(value);
        }
    }

    pub fn end(&mut self, action: Action) {
        let inner = self.loops.pop().expect("a loop has begun");
        self.restore(&inner.at_top);
        self.emit(action, NO_REGISTER, NO_REGISTER, NOTHING);

        self.owner.into_iter().for_each(|value| self.unassign(value));
        inner.kept.into_iter().for_each(|(last, register, next_use)| self.assign(last, register, next_use));
        for (variable, _) in inner.variables.into_iter().filter(|&(_, is_kept)| !is_kept) {
            self.status[variable as usize].keeps_slot = false;
            self.release(variable);
        }
        inner.carried.into_iter().chain(inner.span.expiring).for_each(|value| self.release(value));
    }

    /// Puts the wanted value in each register, as if all at once.
    fn restore(&mut self, wanted: &[Virtual; REGISTERS]) {
        let is_misplaced = |&(to, value): &(Register, Virtual)| value != NONE && self.register(value) != Some(to);
        let mut moves: Vec<_> = (0..).zip(*wanted).filter(is_misplaced).collect();
        while let Some(&(_, blocked)) = moves.first() {
            let is_source = |register| moves.iter().any(|&(_, value)| self.register(value) == Some(register));
            if let Some(at) = moves.iter().position(|&(to, _)| !is_source(to)) {
                let (to, value) = moves.swap_remove(at);
                self.copy(to, value);
            } else {
                // Only cycles are left, and one of them goes through memory.
                self.save(blocked);
                self.unassign(blocked);
            }
        }
    }
}
