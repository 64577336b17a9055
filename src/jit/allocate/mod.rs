//! Gives each virtual register one of the machine's, in one pass over the instructions.
//!
//! A value is in a register, in memory or in both. What an instruction needs of it decides what is added:
//!
//! | It is needed | In a register | Only in memory |
//! |---|---|---|
//! | As a source | Used | Loaded |
//! | As a source that may be in memory | Used | Read there, unless it is needed again soon and there is room |
//! | As the source that is overwritten | Used if this is its last use, and otherwise copied | Loaded |
//! | By a patch | Found in the register's save slot | Found there |
//!
//! A result takes the register of a source that is done, or else a free one. If none is free, the value whose next
//! use is furthest away is *evicted*: it is left in memory, and first spilled to the frame if it is not there.

mod liveness;
mod loops;
mod phases;
mod registers;
mod residents;

use self::liveness::{NEVER, NextUses, Span};
use self::registers::Status;
use super::inst::*;
use super::select::Selected;
use super::target::Operation;
use super::vectorise::Vectorised;

/// The last source of an instruction that has none.
const NOTHING: Operand = Operand::Register(NO_REGISTER);

pub struct Allocation {
    pub insts: Vec<Allocated>,
    pub pool: Vec<u8>,
    pub patches: Vec<Patch>,
    pub frame_bytes: usize,
    /// It is given if the step has been cut into phases.
    pub bundle: Option<Bundle>,
}

struct Allocator {
    unit: VectorUnit,
    out: Allocation,
    status: Vec<Status>,
    /// The value in each register, and the position of its next use.
    owner: [Virtual; REGISTERS],
    next_use: [u32; REGISTERS],
    /// A bit for each register that holds nothing, and for each that the current instruction needs.
    free: u64,
    locked: u64,
    /// The position of the current instruction.
    at: u32,
    free_slots: Vec<u32>,
    /// The loops that are yet to begin, from the last; the variables of the next one; and those that have begun.
    spans: Vec<Span>,
    declared: Vec<Virtual>,
    loops: Vec<loops::OpenLoop>,
}

pub fn allocate(selected: Selected, Vectorised { unit, may_cut, .. }: Vectorised) -> Allocation {
    let mut liveness = liveness::analyse(&selected);
    let Selected { insts, virtuals, pool, patches } = selected;
    let timing = unit.timing.filter(|_| may_cut);
    let cuts = timing.map_or(Vec::new(), |timing| phases::cuts(&insts, &liveness, virtuals.len(), timing));
    let frame_bytes = FIRST_SPILL as usize;
    let mut allocator = Allocator {
        unit,
        out: Allocation { insts: Vec::with_capacity(insts.len() * 3 / 2), pool, patches, frame_bytes, bundle: None },
        status: virtuals.into_iter().map(Status::new).collect(),
        owner: [NONE; REGISTERS],
        next_use: [NEVER; REGISTERS],
        free: u64::MAX,
        locked: 0,
        at: 0,
        free_slots: Vec::new(),
        spans: std::mem::take(&mut liveness.spans),
        declared: Vec::new(),
        loops: Vec::new(),
    };
    if !unit.reads_memory {
        allocator.settle_residents(&insts, &mut liveness);
    }
    let mut later_cuts = cuts.iter().peekable();
    for (at, (inst, uses)) in insts.iter().zip(&liveness.uses).enumerate() {
        if later_cuts.next_if_eq(&&at).is_some() {
            allocator.cut();
        }
        if let Some(uses) = uses {
            (allocator.at, allocator.locked) = (at as u32, 0);
            allocator.instruction(inst, uses);
        }
    }
    if !cuts.is_empty() {
        allocator.make_bundle();
    }
    allocator.out
}

impl Allocator {
    #[inline]
    fn instruction(&mut self, inst: &Inst, uses: &NextUses) {
        let (action, [first, last, tied, _]) = (inst.action, inst.sources);
        for source in inst.sources {
            self.locked |= self.register(source).map_or(0, |register| 1 << register);
        }
        match action {
            Action::Compute(operation) => self.compute(operation, inst, uses),
            Action::MultiplyAdd { operation, .. } => self.multiply_add(operation, inst, uses),
            Action::WithRow { .. } => {
                self.save(last);
                self.unassign(last);
                let (first, offsets) = (self.fetch(first), Memory::Frame(self.slot(last)));
                let result = self.result(inst, uses, None);
                self.emit(action, result, first, Operand::Memory(offsets));
            }
            Action::Gather(_) => {
                // The result is written while offsets are still to be read.
                let (first, last, result) = (self.fetch(first), self.fetch(last), self.vacant(false));
                self.result(inst, uses, Some(result));
                self.emit(action, result, first, Operand::Register(last));
            }
            Action::Load { .. } | Action::Splat { .. } => {
                let result = self.result(inst, uses, None);
                self.emit(action, result, NO_REGISTER, NOTHING);
            }
            Action::Copy | Action::Variable => {
                let result = self.overwritable(tied, uses.sources[TIED]);
                self.result(inst, uses, Some(result));
                self.declared.extend(matches!(action, Action::Variable).then_some(inst.result));
            }
            Action::Begin => self.begin(),
            Action::Keep => self.keep(inst, uses),
            Action::Next(variable) => self.next(variable, first),
            Action::End { .. } => self.end(action),
            Action::Pass(patch) | Action::Receive(patch) => {
                let slot = self.register(first).map_or_else(|| self.slot(first), save_slot);
                self.out.patches[patch as usize].slots.push(slot);
                if matches!(action, Action::Receive(_)) && self.register(first).is_some() {
                    self.status[first as usize].is_saved = false;
                }
                self.consume(inst, uses);
            }
            // The rest have no result, and read only registers.
            _ => {
                let (first, last) = (self.fetch(first), self.fetch(last));
                self.consume(inst, uses);
                self.emit(action, NO_REGISTER, first, Operand::Register(last));
            }
        }
    }

    #[inline]
    fn emit(&mut self, action: Action, result: Register, first: Register, last: Operand) {
        self.out.insts.push(Allocated { action, result, first, last, mask: NO_REGISTER });
    }

    /// Notes that the sources have been read, and frees those that are done.
    #[inline]
    fn consume(&mut self, inst: &Inst, uses: &NextUses) {
        for (&source, &next_use) in inst.sources.iter().zip(&uses.sources) {
            if source == NONE {
                continue;
            } else if self.is_done(source, next_use) {
                self.release(source);
            } else if let Some(register) = self.register(source) {
                self.next_use[usize::from(register)] = next_use;
            }
        }
    }

    /// Consumes the sources, and places the result: in `tied`, or over one of them if it can.
    #[inline(always)]
    fn result(&mut self, inst: &Inst, uses: &NextUses, tied: Option<Register>) -> Register {
        let is_mask = self.status[inst.result as usize].is_mask;
        let reusable = |at: usize| {
            let register = self.register(inst.sources[at]).filter(|&register| (register >= FIRST_MASK) == is_mask)?;
            self.is_done(inst.sources[at], uses.sources[at]).then_some(register)
        };
        let register = tied.or_else(|| reusable(MASK)).or_else(|| reusable(FIRST)).or_else(|| reusable(LAST));
        // An eviction spills at once, so it must not take the slot of a source that is yet to be read.
        let register = register.unwrap_or_else(|| self.vacant(is_mask));
        self.consume(inst, uses);
        self.assign(inst.result, register, uses.result);
        register
    }

    fn compute(&mut self, operation: Operation, inst: &Inst, uses: &NextUses) {
        let (mut inst, mut uses) = (*inst, *uses);
        if operation.commutes() && self.register(inst.sources[FIRST]).is_none() {
            inst.sources.swap(FIRST, LAST);
            uses.sources.swap(FIRST, LAST);
        }
        let [first, last, tied, mask] = inst.sources;
        let (first, mask) = (self.fetch(first), self.fetch(mask));
        let last = self.operand(operation, last, uses.sources[LAST]);
        let tied = (tied != NONE).then(|| self.overwritable(tied, uses.sources[TIED]));
        let result = self.result(&inst, &uses, tied);
        self.out.insts.push(Allocated { action: inst.action, result, first, last, mask });
    }

    /// Overwrites a source that is done, or else one that must be loaded anyway, and reads another
    /// from memory if it is there.
    fn multiply_add(&mut self, operation: Operation, inst: &Inst, uses: &NextUses) {
        let (sources, next_uses) = (&inst.sources, &uses.sources);
        let loaded: [bool; 3] = std::array::from_fn(|at| self.register(sources[at]).is_some());
        let done = (0..3).find(|&at| loaded[at] && self.is_done(sources[at], next_uses[at]));
        let overwritten = done.or_else(|| (0..3).find(|&at| !loaded[at])).unwrap_or(TIED);
        let (addend, first, last) = match overwritten {
            TIED if loaded[FIRST] => (TIED, FIRST, LAST),
            TIED => (TIED, LAST, FIRST),
            factor if loaded[1 - factor] => (LAST, 1 - factor, TIED),
            factor => (FIRST, TIED, 1 - factor),
        };
        let first = self.fetch(sources[first]);
        let last = self.operand(operation, sources[last], next_uses[last]);
        let result = self.overwritable(sources[overwritten], next_uses[overwritten]);
        self.result(inst, uses, Some(result));
        self.emit(Action::MultiplyAdd { operation, addend: addend as u8 }, result, first, last);
    }
}
