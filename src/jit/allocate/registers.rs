//! Moves values between registers and memory.

use super::Allocator;
use super::liveness::NEVER;
use crate::jit::inst::{Action, FIRST_MASK, Memory, NO_REGISTER, NONE, Operand, Register, Virtual};
use crate::jit::select::Definition;
use crate::jit::target::Operation;

/// A constant or spilled value that is needed again within this many instructions is worth a register.
const SOON: u32 = 32;

/// Where a value is now.
#[derive(Clone, Copy)]
pub struct Status {
    pub memory: Option<Memory>,
    pub register: Option<Register>,
    pub is_mask: bool,
    /// Whether its memory holds its value.
    pub is_saved: bool,
    /// Whether its slot in the frame outlives it, as that of a loop's variable does.
    pub keeps_slot: bool,
}

impl Status {
    pub fn new(Definition { memory, is_mask, .. }: Definition) -> Status {
        Status { memory, register: None, is_mask, is_saved: memory.is_some(), keeps_slot: false }
    }
}

impl Allocator {
    #[inline]
    pub fn register(&self, value: Virtual) -> Option<Register> {
        self.status[value as usize].register
    }

    /// Whether the value is a constant or a parameter.
    #[inline]
    pub fn is_uniform(&self, value: Virtual) -> bool {
        !matches!(self.status[value as usize].memory, None | Some(Memory::Frame(_)))
    }

    /// Whether the value's register can be given up after this use, given the next.
    #[inline]
    pub fn is_done(&self, value: Virtual, next_use: u32) -> bool {
        next_use == NEVER || self.is_uniform(value) && next_use - self.at > SOON
    }

    /// A bit for each register of a kind that the current instruction has not locked.
    #[inline]
    fn usable(&self, is_mask: bool) -> u64 {
        let masks = u64::from(self.unit.mask_registers) << FIRST_MASK;
        !self.locked & if is_mask { masks } else { (1 << self.unit.vector_registers) - 1 }
    }

    /// A register that holds nothing, locked for the current instruction.
    #[inline]
    pub fn vacant(&mut self, is_mask: bool) -> Register {
        let register = match self.free & self.usable(is_mask) {
            0 => self.evict(self.usable(is_mask)),
            free => free.trailing_zeros() as Register,
        };
        self.locked |= 1 << register;
        register
    }

    #[inline(never)]
    fn evict(&mut self, mut usable: u64) -> Register {
        let mut furthest = (0, 0);
        while usable != 0 {
            let register = usable.trailing_zeros() as usize;
            usable &= usable - 1;
            // One that is saved already costs no store, so it counts as further away.
            let weight = 1 + u64::from(self.status[self.owner[register] as usize].is_saved);
            furthest = furthest.max((u64::from(self.next_use[register] - self.at) * weight, register as Register));
        }
        let value = self.owner[usize::from(furthest.1)];
        self.save(value);
        self.unassign(value);
        furthest.1
    }

    #[inline]
    pub fn assign(&mut self, value: Virtual, register: Register, next_use: u32) {
        self.status[value as usize].register = Some(register);
        (self.owner[usize::from(register)], self.next_use[usize::from(register)]) = (value, next_use);
        self.free &= !(1 << register);
    }

    #[inline]
    pub fn unassign(&mut self, value: Virtual) {
        if let Some(register) = self.status[value as usize].register.take() {
            self.owner[usize::from(register)] = NONE;
            self.free |= 1 << register;
        }
    }

    /// Frees all that a value holds. A uniform one can still be read from memory.
    #[inline]
    pub fn release(&mut self, value: Virtual) {
        self.unassign(value);
        let status = &mut self.status[value as usize];
        if let (Some(Memory::Frame(slot)), false) = (status.memory, status.keeps_slot) {
            self.free_slots.push(slot);
            status.memory = None;
        }
    }

    /// The offset of the value's slot in the frame, which it is given if it has none.
    pub fn slot(&mut self, value: Virtual) -> u32 {
        if let Some(Memory::Frame(slot)) = self.status[value as usize].memory {
            return slot;
        }
        let slot = self.free_slots.pop().unwrap_or(self.out.frame_bytes as u32);
        self.out.frame_bytes = self.out.frame_bytes.max(slot as usize + self.unit.bytes());
        self.status[value as usize].memory = Some(Memory::Frame(slot));
        slot
    }

    /// Makes sure that the value is in memory.
    pub fn save(&mut self, value: Virtual) {
        if let Status { register: Some(register), is_saved: false, .. } = self.status[value as usize] {
            self.spill(register, value);
            self.status[value as usize].is_saved = true;
        }
    }

    /// Writes a register to the slot of `value`.
    pub fn spill(&mut self, register: Register, value: Virtual) {
        let slot = Memory::Frame(self.slot(value));
        self.emit(Action::Spill, NO_REGISTER, register, Operand::Memory(slot));
    }

    /// Copies a value to a register, from wherever it is.
    pub fn copy(&mut self, to: Register, value: Virtual) {
        let from = match self.status[value as usize] {
            Status { register: Some(from), .. } if from == to => return,
            Status { register: Some(from), .. } => Operand::Register(from),
            Status { memory, .. } => Operand::Memory(memory.expect("a value is defined before it is read")),
        };
        self.emit(Action::Copy, to, NO_REGISTER, from);
    }

    /// The value, if there is one, in a register that is locked for the current instruction.
    #[inline(always)]
    pub fn fetch(&mut self, value: Virtual) -> Register {
        if value == NONE { NO_REGISTER } else { self.register(value).unwrap_or_else(|| self.load(value)) }
    }

    #[inline(never)]
    fn load(&mut self, value: Virtual) -> Register {
        let register = self.vacant(self.status[value as usize].is_mask);
        self.copy(register, value);
        self.assign(value, register, self.at);
        register
    }

    /// The value as the last source of `operation`, which may be in memory, given its next use.
    #[inline]
    pub fn operand(&mut self, operation: Operation, value: Virtual, next_use: u32) -> Operand {
        let is_worth_loading = || next_use - self.at <= SOON && (self.free & self.usable(false)).count_ones() > 2;
        match self.status[value as usize] {
            Status { register: None, memory: Some(memory), .. }
                if operation.can_read(memory, self.unit) && !is_worth_loading() =>
            {
                Operand::Memory(memory)
            }
            _ => Operand::Register(self.fetch(value)),
        }
    }

    /// A register that holds the value and may be overwritten, given the value's next use.
    #[inline]
    pub fn overwritable(&mut self, value: Virtual, next_use: u32) -> Register {
        if let Some(register) = self.register(value).filter(|_| self.is_done(value, next_use)) {
            return register;
        }
        let register = self.vacant(self.status[value as usize].is_mask);
        self.copy(register, value);
        register
    }
}
