//! Makes the registers agree across the edges of a loop.
//!
//! Every value from outside is saved when the loop begins, so inside it only real registers change
//! hands. Each variable has a place in the frame to itself until the loop ends.

use super::abi::{CANCELLED, MISSED};
use super::emit::Emitter;
use super::encode::{Address, Jump, RCX, RDX, Rm, When};
use super::inst::{FIRST, Home, Inst, NONE, Reg};
use super::liveness::{NextUses, Span};
use super::registers::{REALS, Real};

/// The loops that have begun, and the variables of the one that is about to.
#[derive(Default)]
pub(super) struct Stack {
    open: Vec<Open>,
    declared: Vec<Reg>,
}

impl Stack {
    pub fn declare(&mut self, variable: Reg) {
        self.declared.push(variable);
    }

    fn innermost(&mut self) -> &mut Open {
        self.open.last_mut().expect("a loop has begun")
    }
}

struct Open {
    span: Span,
    /// In the order of their numbers, each with whether its last value took over its place in the frame.
    variables: Vec<(Reg, bool)>,
    top: usize,
    /// What each real register holds at the top. `Next` replaces a variable by its new value.
    at_top: [Reg; REALS],
    leave: Jump,
    /// The variables' last values that are in real registers at the exit, and their first uses.
    kept: Vec<(Reg, Real, u32)>,
    /// The variables' new values.
    carried: Vec<Reg>,
}

impl Emitter {
    pub fn begin(&mut self) {
        let (span, variables) =
            (self.spans.pop().expect("each loop has a span"), std::mem::take(&mut self.loops.declared));
        for &variable in &variables {
            self.regs.slot(variable);
            self.regs.status[variable as usize].keeps_home = true;
            self.regs.status[variable as usize].saved = self.regs.real(variable).is_none();
        }
        for (reg, next) in std::iter::zip(self.regs.owner, self.regs.next) {
            if reg != NONE && variables.binary_search(&reg).is_err() {
                self.regs.save(reg);
                if next > span.end || self.regs.is_uniform(reg) {
                    self.regs.unassign(reg);
                }
            }
        }
        let variables = variables.into_iter().map(|variable| (variable, false)).collect();
        if self.loops.open.is_empty() {
            self.regs.code.general(0x33, MISSED, Rm::Reg(MISSED));
        }
        let (top, at_top) = (self.regs.code.here(), self.regs.owner);
        self.loops.open.push(Open {
            span,
            variables,
            top,
            at_top,
            leave: Jump::default(),
            kept: Vec::new(),
            carried: Vec::new(),
        });
        self.addressed = None;
    }

    pub fn exit(&mut self, leave: Jump) {
        self.loops.innermost().leave = leave;
    }

    /// Counts in `RDX`.
    pub fn tally(&mut self, inst: &Inst, uses: NextUses) {
        let (mask, bits) = (self.regs.fetch(inst.src[FIRST]), if inst.extra == 0 { RDX } else { RCX });
        self.consume(inst, uses);
        let code = &mut self.regs.code;
        code.vector(inst.op, bits, 0, Rm::Reg(mask));
        // popcnt
        code.raw(&[0xf3]);
        code.escaped(&[0x0f, 0xb8], bits, Rm::Reg(bits));
        if bits != RDX {
            code.general(0x03, RDX, Rm::Reg(bits));
        }
    }

    pub fn suspend(&mut self, step: u8, rounds: u32) {
        let code = &mut self.regs.code;
        // MISSED += step - tally; RCX = if tally == 0 { 0 } else { (tally + 4) * rounds }
        code.general(0x8d, MISSED, Rm::Mem(Address::new(MISSED, step.into(), 8)));
        code.general(0x2b, MISSED, Rm::Reg(RDX));
        code.general(0x8d, RCX, Rm::Mem(Address::new(RDX, 4, 8)));
        code.general(0x69, RCX, Rm::Reg(RCX));
        code.raw(&rounds.to_le_bytes());
        code.general(0x85, RDX, Rm::Reg(RDX));
        code.escaped(&[0x0f, 0x44], RCX, Rm::Reg(RDX));
        code.general(0x3b, MISSED, Rm::Reg(RCX));
        let leave = code.jump_if(When::Above);
        self.exit(leave);
    }

    pub fn keep(&mut self, inst: &Inst, uses: NextUses) {
        let variable = self.regs.status[inst.src[FIRST] as usize];
        self.regs.status[inst.src[FIRST] as usize].keeps_home = variable.home != Home::None;
        let last = &mut self.regs.status[inst.dst as usize];
        (last.home, last.saved) = (variable.home, variable.saved);
        let inner = self.loops.innermost();
        if let Ok(at) = inner.variables.binary_search_by_key(&inst.src[FIRST], |&(variable, _)| variable) {
            inner.variables[at].1 = true;
        }
        inner.kept.extend(variable.real.map(|real| (inst.dst, real, uses.dst)));
        self.consume(inst, uses);
    }

    pub fn next(&mut self, inst: &Inst) {
        let (variable, value) = (inst.extra, inst.src[FIRST]);
        let inner = self.loops.innermost();
        if let Some(holder) = inner.at_top.iter_mut().find(|holder| **holder == variable) {
            *holder = value;
            inner.carried.push(value);
            if let Some(real) = self.regs.real(value) {
                self.regs.next[usize::from(real)] = inner.span.end;
            }
        } else {
            let (real, slot) = (self.regs.fetch(value), self.regs.slot(variable));
            self.regs.store(real, slot);
            self.regs.release(value);
        }
    }

    pub fn end(&mut self) {
        let inner = self.loops.open.pop().expect("a loop has begun");
        self.restore(&inner.at_top);
        // cmp byte [CANCELLED], 0
        self.regs.code.raw(&[0x41, 0x80, 0x38 | CANCELLED & 7, 0]);
        let again = self.regs.code.jump_if(When::Zero);
        self.regs.code.aim(again, inner.top);
        self.returns.push(self.regs.code.jump());
        self.regs.code.land(inner.leave);
        self.addressed = None;

        self.regs.owner.into_iter().for_each(|reg| self.regs.unassign(reg));
        inner.kept.into_iter().for_each(|(last, real, next)| self.regs.assign(last, real, next));
        for (variable, _) in inner.variables.into_iter().filter(|&(_, kept)| !kept) {
            self.regs.status[variable as usize].keeps_home = false;
            self.regs.release(variable);
        }
        inner.carried.into_iter().chain(inner.span.expiring).for_each(|reg| self.regs.release(reg));
    }

    /// Puts the given value in each real register, as if all at once.
    fn restore(&mut self, wanted: &[Reg; REALS]) {
        let misplaced = |&real: &usize| wanted[real] != NONE && self.regs.real(wanted[real]) != Some(real as Real);
        let mut pending: Vec<usize> = (0..REALS).filter(misplaced).collect();
        while let Some(&blocked) = pending.first() {
            let is_source =
                |real: usize| pending.iter().any(|&other| self.regs.real(wanted[other]) == Some(real as Real));
            match pending.iter().position(|&real| !is_source(real)) {
                Some(at) => {
                    let real = pending.swap_remove(at);
                    self.regs.copy(real as Real, wanted[real]);
                }
                // Only cycles are left, and one of them goes through memory.
                None => {
                    self.regs.save(wanted[blocked]);
                    self.regs.unassign(wanted[blocked]);
                }
            }
        }
    }
}
