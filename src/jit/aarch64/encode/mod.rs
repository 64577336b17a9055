//! Writes a kernel's machine code: a function that loops over steps of points.

mod function;
mod gather;
mod load;

use std::mem::offset_of;

use self::gather::Words;
use super::assembler::{Address, Assembler, Gpr, Jump, When};
use super::opcodes::*;
use crate::batch::HostTable;
use crate::jit::inst::{Action, Allocated, Bundle, LANES_FOR_LEAVING, Memory, Operand, Register, TableAt};
use crate::jit::load::Context;
use crate::jit::vectorise::Vectorised;
use crate::{DType, ExecutionMode};

// The code may change these registers freely. The assembler has `x16`, and `x18` is the system's.
const CONTEXT: Gpr = 0;
const PARAMS: Gpr = 1;
const POOL: Gpr = 2;
const FRAME: Gpr = 3;
const ARRAYS: Gpr = 4;
/// In code that takes rows, the points done, and the point at which the last step of a row begins.
const STEPS_DONE: Gpr = 5;
const STEPS: Gpr = 6;
const CANCELLED: Gpr = 7;
/// The rounds that idle lanes have missed in a loop that may be suspended.
const MISSED: Gpr = 8;
/// Code that takes rows has no loop, so it can count them there.
const ROWS_DONE: Gpr = MISSED;
/// The start of a table, and the current step of an array that has no register of its own.
const TABLE: Gpr = 9;
const STEP: Gpr = 10;
const SCRATCH: Gpr = 17;
/// These follow the first arrays from step to step, or hold a gather's offsets. From `x19` on they are the caller's.
const SPARE: [Gpr; 15] = [11, 12, 13, 14, 15, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28];

/// The address of a field of the [`Context`].
macro_rules! field {
    ($name:ident) => {
        Address { base: CONTEXT, offset: std::mem::offset_of!(Context, $name) as i32 }
    };
}
use field;

/// The vector that stands for one of allocation's registers, or 0 for none. Allocation uses its lowest and its highest
/// first, so those in between get `v8` to `v15`, which must be saved for the caller.
#[inline]
fn vector(register: Register) -> u8 {
    match register {
        0..16 => register + 16,
        16..24 => register - 8,
        24..32 => register - 24,
        _ => 0,
    }
}

/// Work that is seldom needed, and so is written after the function.
enum ColdPath {
    Raise(u32),
    Patch(u32),
    Report(u32),
}

/// What a function needs to have ready, and to save.
#[derive(Clone, Copy, Default)]
struct Needs {
    /// A bit for each of allocation's registers that it writes.
    registers: u32,
    has_loop: bool,
    has_patch: bool,
    has_gather: bool,
}

struct Encoder<'a> {
    asm: Assembler,
    needs: Needs,
    pitches: &'a [i32],
    /// The registers that address the current step of the first arrays.
    pointers: &'static [Gpr],
    /// The top of each loop that has begun, and the jumps that leave it.
    loops: Vec<(usize, Vec<Jump>)>,
    /// The jumps that leave the function early.
    returns: Vec<Jump>,
    cold_paths: Vec<(Jump, ColdPath)>,
    /// What `STEP` addresses, and what `TABLE` does, with the bytes that have been added to it.
    addressed: Option<u32>,
    addressed_table: Option<(TableAt, u8)>,
    words: Words,
}

/// `pitches` are the bytes that a step moves on in each array. Without them, the code runs one step. Code that takes
/// rows has their addresses at the offset `row_starts` in its frame, and its pitches are those of one point.
pub fn encode(
    insts: &[Allocated],
    shape: Vectorised,
    pitches: &[i32],
    row_starts: Option<usize>,
    bundle: Option<Bundle>,
    mode: ExecutionMode,
) -> Vec<u8> {
    debug_assert!(bundle.is_none(), "NEON gives no timings, so its steps are not cut");
    let needs = Needs::of(insts);
    let free = if needs.has_gather { SPARE.len() - Words::COUNT } else { SPARE.len() };
    let write = |is_long: bool| {
        let encoder = Encoder {
            asm: Assembler::new(2 * insts.len() + 128, is_long),
            needs,
            pitches,
            pointers: &SPARE[..if row_starts.is_some() { 0 } else { free.min(pitches.len()) }],
            loops: Vec::new(),
            returns: Vec::new(),
            cold_paths: Vec::new(),
            addressed: None,
            addressed_table: None,
            words: Words::default(),
        };
        encoder.function(insts, shape.step, row_starts, mode)
    };
    let words = Some(write(false)).filter(|words| NEAR.can_hold(words.len() as i32)).unwrap_or_else(|| write(true));
    words.into_iter().flat_map(u32::to_le_bytes).collect()
}

impl Needs {
    fn of(insts: &[Allocated]) -> Needs {
        let mut needs = Needs::default();
        for inst in insts {
            needs.registers |= 1_u32.unbounded_shl(inst.result.into());
            match inst.action {
                Action::Begin => needs.has_loop = true,
                Action::Patch(_) | Action::Report(_) => needs.has_patch = true,
                Action::Gather(_) => needs.has_gather = true,
                _ => {}
            }
        }
        needs
    }
}

impl Encoder<'_> {
    fn instructions(&mut self, mut insts: &[Allocated]) {
        while let Some(inst) = insts.first() {
            let count = match inst.action {
                Action::Load { array, offset, dtype } => self.load(insts, array, offset, dtype),
                _ => {
                    self.instruction(inst);
                    1
                }
            };
            let done = insts.split_off(..count).expect("they were there");
            if self.needs.has_gather {
                done.iter().for_each(|inst| self.words.forget(inst.result));
            }
        }
    }

    #[inline]
    fn instruction(&mut self, inst: &Allocated) {
        let (result, first) = (vector(inst.result), vector(inst.first));
        match (inst.action, inst.last) {
            (Action::Compute(op), Operand::Register(last)) => self.asm.put(op, [result, first, vector(last)]),
            (Action::Gather(gather), Operand::Register(last)) => self.gather(gather, result, [inst.first, last]),
            (Action::Splat { array, offset, bytes }, _) => {
                let address = self.element(array, offset.into());
                self.asm.load_copies(result, bytes, address);
            }
            (Action::Store { array, offset, bytes, .. }, _) => {
                let address = self.element(array, offset);
                self.asm.store(first, bytes, address);
            }
            (Action::Copy, Operand::Register(from)) => self.asm.put(ORR, [result, vector(from), vector(from)]),
            (Action::Copy | Action::Resident, Operand::Memory(from)) => self.read(result, from),
            (Action::Spill, Operand::Memory(Memory::Frame(slot))) => self.asm.store(first, 16, in_frame(slot)),
            _ => self.control(inst.action, first),
        }
    }

    /// An action that may jump. Its mask is in the low 64 bits of the vector `first`.
    fn control(&mut self, action: Action, first: u8) {
        match action {
            Action::Begin => {
                if self.loops.is_empty() {
                    self.asm.mov_constant(MISSED, 0);
                }
                let top = self.label();
                self.loops.push((top, Vec::new()));
            }
            Action::Exit => {
                let is_empty = self.is_empty(first);
                self.leave_if(is_empty);
            }
            Action::ExitAfterLastStep => {
                self.asm.compare(STEPS_DONE, STEPS);
                self.leave_if(When::BELOW.opposite());
            }
            Action::NextStep => self.advance(),
            // The first lane has the sum of the masks, each of which is -1.
            Action::Tally { .. } => self.asm.put(SMOV, [SCRATCH, first]),
            Action::Suspend { lanes, rounds } => {
                // SCRATCH has the tally, negated. It gets the rounds that have been missed, less the most that may be.
                self.leave_if(When::zero(SCRATCH));
                let asm = &mut self.asm;
                asm.add_constant(MISSED, MISSED, lanes.into());
                asm.put(ADD_SCALED, [MISSED, MISSED, SCRATCH]);
                asm.add_constant(SCRATCH, SCRATCH, -LANES_FOR_LEAVING);
                asm.add_multiple(SCRATCH, MISSED, SCRATCH, rounds as i32);
                asm.put(CMP_ZERO, [0, SCRATCH]);
                self.leave_if(When::GREATER);
            }
            Action::End { .. } => {
                let (top, exits) = self.loops.pop().expect("a loop has begun");
                self.asm.put(LOAD_BYTE, [SCRATCH, CANCELLED]);
                self.asm.jump_back_if(When::zero(SCRATCH), top);
                self.returns.push(self.asm.jump());
                self.label();
                exits.into_iter().for_each(|exit| self.asm.land(exit));
            }
            Action::Raise(fault) => self.unless_empty(first, ColdPath::Raise(fault)),
            Action::Report(patch) => self.unless_empty(first, ColdPath::Report(patch)),
            Action::Patch(patch) => {
                self.unless_empty(first, ColdPath::Patch(patch));
                self.words = Words::default();
            }
            other => unreachable!("allocation leaves no {other:?} with such operands"),
        }
    }

    /// The next position, as one that is also reached from elsewhere, with other things in the general registers.
    fn label(&mut self) -> usize {
        (self.addressed, self.addressed_table, self.words) = (None, None, Words::default());
        self.asm.label()
    }

    fn is_empty(&mut self, mask: u8) -> When {
        self.asm.put(WORD_TO_GPR[0], [SCRATCH, mask]);
        When::zero(SCRATCH)
    }

    fn leave_if(&mut self, when: When) {
        self.loops.last_mut().expect("a loop has begun").1.push(self.asm.jump_if(when));
    }

    fn unless_empty(&mut self, mask: u8, path: ColdPath) {
        let is_empty = self.is_empty(mask);
        self.cold_paths.push((self.asm.jump_if(is_empty.opposite()), path));
    }

    /// Goes on to the next step of every array.
    fn advance(&mut self) {
        for (&pointer, &pitch) in self.pointers.iter().zip(self.pitches) {
            self.asm.add_constant(pointer, pointer, pitch);
        }
        self.asm.add_constant(STEPS_DONE, STEPS_DONE, 1);
        self.addressed = None;
    }

    fn read(&mut self, to: u8, from: Memory) {
        let at = |base: Gpr, offset: u32| Address { base, offset: offset as i32 };
        let (address, wide) = match from {
            Memory::Frame(slot) => return self.asm.load(to, 16, in_frame(slot)),
            Memory::Pool(offset) => return self.asm.load(to, 16, at(POOL, offset)),
            Memory::Splat { offset, wide } => (at(POOL, offset), wide),
            Memory::Param { index, wide } => (at(PARAMS, 8 * index), wide),
            Memory::LastOffset { table, wide } => {
                let field = if wide { offset_of!(HostTable, last) } else { offset_of!(HostTable, narrow_last) };
                (self.table_field(table, field), wide)
            }
        };
        self.asm.load_copies(to, 4 << u8::from(wide), address);
    }

    /// The address of a field of one of the batch's tables.
    fn table_field(&mut self, table: u32, field: usize) -> Address {
        self.asm.load_word(SCRATCH, field!(tables));
        Address { base: SCRATCH, offset: (table as usize * size_of::<HostTable>() + field) as i32 }
    }

    /// The address that is `offset` bytes into the current step of an array.
    fn element(&mut self, array: u32, offset: i32) -> Address {
        if let Some(&base) = self.pointers.get(array as usize) {
            return Address { base, offset };
        }
        if self.addressed.replace(array) != Some(array) {
            self.asm.load_word(STEP, start_of(array as usize));
            if let Some(&pitch) = self.pitches.get(array as usize).filter(|&&pitch| pitch != 0) {
                self.asm.add_multiple(STEP, STEP, STEPS_DONE, pitch);
            }
        }
        Address { base: STEP, offset }
    }
}

fn in_frame(slot: u32) -> Address {
    Address { base: FRAME, offset: slot as i32 }
}

/// Where the address of an array's first element is.
fn start_of(array: usize) -> Address {
    Address { base: ARRAYS, offset: 8 * array as i32 }
}
