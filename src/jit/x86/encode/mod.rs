//! Writes a kernel's machine code: a function that loops over steps of points.

use std::mem::offset_of;

use super::assembler::{Address, Assembler, Gpr, Jump, RAX, RBP, RBX, RCX, RDI, RDX, RSI, RSP, Rm, When};
use super::has_evex;
use super::opcodes::*;
use crate::batch::HostTable;
use crate::jit::inst::{
    Action, Allocated, Bundle, FIRST_MASK, FIRST_SPILL, Gather, LANES_FOR_LEAVING, Memory, NO_REGISTER, Offsets,
    Operand, REGISTERS, Register, TableAt, VectorUnit, save_slot,
};
use crate::jit::load::{Context, REPORTED};
use crate::jit::vectorise::Vectorised;
use crate::{DType, ExecutionMode};

// These survive a call.
const POOL: Gpr = RBX;
const FRAME: Gpr = RBP;
const CONTEXT: Gpr = 12;
const PARAMS: Gpr = 13;
/// In code that takes rows, the points done.
const STEPS_DONE: Gpr = 14;
const ARRAYS: Gpr = 15;
const SAVED: [Gpr; 6] = [POOL, FRAME, CONTEXT, PARAMS, STEPS_DONE, ARRAYS];
/// The rounds that idle lanes have missed in a loop that may be suspended. It is saved around a call.
const MISSED: Gpr = 9;
/// Code that takes rows has no loop, so it can count them there.
const ROWS_DONE: Gpr = MISSED;

// These are loaded again after one.
const LOOKAHEAD: Gpr = 8;
const STREAMING: Gpr = 10;
const CANCELLED: Gpr = 11;
const TABLES: Gpr = RDI;

/// These hold the offsets of rows while only vector instructions run. Any other action may change them.
const ROW_OFFSETS: [Gpr; 4] = [RAX, RCX, RDX, RSI];

/// The registers that point to the memory which instructions read.
#[derive(Clone, Copy)]
struct Bases {
    pool: Gpr,
    frame: Gpr,
    params: Gpr,
}

/// The most bytes that a direct function takes from the stack. Windows needs a probe for a page or more.
const MOST_DIRECT_STACK: usize = 4000;

/// `POOL` points this far into the pool, so that more of it is within a short offset.
const POOL_BIAS: i32 = 512;

/// The address of a field of the [`Context`] that a register points to.
macro_rules! field {
    ($context:expr, $name:ident) => {
        Address::word($context, offset_of!(Context, $name) as i32)
    };
}

// They come after the macro, which they use.
mod function;
mod memory;

/// Work that is seldom needed, and so is written after the function.
enum ColdPath {
    Raise(u32),
    Patch(u32),
    Report(u32),
    /// The streaming twins of a run of stores, and the position after that run.
    Stream {
        stores: Vec<(Register, Address)>,
        resume: usize,
    },
}

struct Encoder<'a> {
    asm: Assembler,
    bases: Bases,
    pitches: &'a [i32],
    /// `FRAME` points this far into the frame, so that short offsets start just past the save slots.
    frame_bias: i32,
    /// The top of each loop that has begun, and the jump that leaves it.
    loops: Vec<(usize, Jump)>,
    /// The jumps that leave the function early.
    returns: Vec<Jump>,
    cold_paths: Vec<(Jump, ColdPath)>,
    /// The array whose current step `RAX` addresses.
    addressed: Option<u32>,
    /// The batch's table that `RSI` addresses.
    addressed_table: Option<u32>,
    /// The slot of the frame whose lanes are in `ROW_OFFSETS`.
    held_offsets: Option<u32>,
    /// Whether the code reads any of the batch's tables.
    has_tables: bool,
    /// The array and the cache line of the last prefetch.
    prefetched: Option<(u32, i32)>,
    takes_rows: bool,
    bundle: Option<Bundle>,
    /// Where the current phase begins.
    phase: usize,
}

/// `pitches` are the bytes that a step moves on in each array. Without them, the code runs one step. Code that takes
/// rows has their addresses at the offset `row_starts` in its frame, and its pitches are those of one point. Code that is
/// cut into phases has a `bundle`.
pub fn encode(
    insts: &[Allocated],
    Vectorised { unit, step, .. }: Vectorised,
    pitches: &[i32],
    row_starts: Option<usize>,
    bundle: Option<Bundle>,
    mode: ExecutionMode,
) -> Vec<u8> {
    let mut encoder = Encoder { takes_rows: row_starts.is_some(), bundle, ..Encoder::new(insts, unit, pitches) };
    encoder.prologue(mode);
    row_starts.into_iter().for_each(|offset| encoder.first_row(offset));

    let top = encoder.asm.here();
    bundle.into_iter().for_each(|bundle| encoder.begin_bundle(bundle));
    insts.iter().for_each(|inst| encoder.instruction(inst));
    if encoder.takes_rows {
        encoder.next_in_rows(top, step);
    } else if bundle.is_some() {
        encoder.next_bundle(top);
    } else if !pitches.is_empty() {
        encoder.next_step(top);
    }
    encoder.epilogue();
    encoder.asm.bytes
}

/// The [direct function](crate::batch::Direct) for the instructions of one point, which have no loop or table and store
/// one number. There is none if they spill too much.
pub fn encode_direct(insts: &[Allocated], unit: VectorUnit, frame_bytes: usize) -> Option<Vec<u8>> {
    let (&Allocated { action: Action::Store { .. }, first: result, .. }, body) = insts.split_last()? else {
        return None;
    };
    // It calls nothing, so its frame needs no save slots. The rest goes on the stack, with room to align it.
    let first_spill = FIRST_SPILL as usize;
    let stack = if frame_bytes > first_spill { frame_bytes - first_spill + 64 } else { 0 };
    if stack > MOST_DIRECT_STACK {
        return None;
    }
    // The first two are its arguments, and it need not save any of them.
    let bases = Bases { params: RDI, pool: RSI, frame: 8 };
    let mut encoder = Encoder { bases, frame_bias: first_spill as i32, ..Encoder::new(insts, unit, &[]) };
    let asm = &mut encoder.asm;
    asm.lea(bases.pool, Address::word(bases.pool, POOL_BIAS));
    if stack > 0 {
        asm.lea(RSP, Address::word(RSP, -(stack as i32)));
        asm.lea(bases.frame, Address::word(RSP, 63));
        asm.align(bases.frame);
    }
    body.iter().for_each(|inst| encoder.instruction(inst));
    encoder.copy(0, Operand::Register(result));

    let leave = |asm: &mut Assembler, is_done: bool| {
        asm.mov_constant(RAX, is_done.into());
        if stack > 0 {
            asm.lea(RSP, Address::word(RSP, stack as i32));
        }
        asm.vzeroupper();
        asm.ret();
    };
    leave(&mut encoder.asm, true);
    encoder.cold_paths.iter().for_each(|&(jump, _)| encoder.asm.land(jump));
    leave(&mut encoder.asm, false);
    Some(encoder.asm.bytes)
}

impl<'a> Encoder<'a> {
    fn new(insts: &[Allocated], unit: VectorUnit, pitches: &'a [i32]) -> Self {
        Encoder {
            asm: Assembler { bytes: Vec::with_capacity(8 * insts.len() + 1024), unit },
            bases: Bases { pool: POOL, frame: FRAME, params: PARAMS },
            pitches,
            frame_bias: FIRST_SPILL as i32 + 128 * if has_evex(unit) { 64 } else { 1 },
            loops: Vec::new(),
            returns: Vec::new(),
            cold_paths: Vec::new(),
            addressed: None,
            addressed_table: None,
            held_offsets: None,
            has_tables: insts
                .iter()
                .any(|inst| matches!(inst.action, Action::Gather(Gather { table: TableAt::Batch(_), .. }))),
            prefetched: None,
            takes_rows: false,
            bundle: None,
            phase: 0,
        }
    }

    #[inline]
    fn instruction(&mut self, inst: &Allocated) {
        let Allocated { result, first, last, mask, .. } = *inst;
        self.held_offsets = self.held_offsets.filter(|&held| match (inst.action, last) {
            (Action::Compute(_) | Action::MultiplyAdd { .. } | Action::WithRow { .. } | Action::Copy, _) => true,
            (Action::Spill, Operand::Memory(Memory::Frame(slot))) => slot != held,
            _ => false,
        });
        match inst.action {
            Action::Compute(op) => self.asm.compute(op, result, first, self.rm(last), mask),
            Action::MultiplyAdd { operation, addend } => {
                self.asm.vector(operation.with_addend_at(addend), result, first, self.rm(last))
            }
            Action::WithRow { operation, rows, lane } => {
                self.hold_row_offsets(last);
                let start = Address::new(self.bases.pool, rows as i32 - POOL_BIAS, self.asm.unit.bytes() as u8);
                self.asm.compute(
                    operation,
                    result,
                    first,
                    Address { index: Some((ROW_OFFSETS[usize::from(lane)], 0)), ..start }.into(),
                    mask,
                );
            }
            Action::Gather(gather) => self.gather(gather, inst),
            Action::Load { array, offset, dtype } => self.load(result, array, offset, dtype),
            Action::Splat { array, offset, bytes } => {
                let address = self.element(array, offset.into(), bytes);
                self.asm.vector(SPLAT[bytes.ilog2() as usize], result, 0, address);
            }
            Action::Store { operation, array, offset, bytes } => {
                let address = self.element(array, offset, bytes);
                let moves_on = self.pitches.get(array as usize).is_some_and(|&pitch| pitch != 0);
                self.store(operation, first, address, moves_on);
            }
            Action::Copy => self.copy(result, last),
            Action::Spill => self.spill(first, last),
            Action::Cut => {
                self.finish_phase();
                self.asm.mov(STEPS_DONE, field!(CONTEXT, bundle_start));
                (self.phase, self.addressed, self.addressed_table) = (self.asm.here(), None, None);
            }
            Action::Begin => {
                if self.loops.is_empty() {
                    self.asm.xor(MISSED, MISSED);
                }
                self.loops.push((self.asm.here(), Jump::default()));
                (self.addressed, self.addressed_table) = (None, None);
            }
            Action::Exit => self.loops.last_mut().expect("a loop has begun").1 = self.jump_on_masks(inst, When::Zero),
            Action::ExitAfterLastStep => {
                self.asm.cmp(STEPS_DONE, field!(CONTEXT, steps));
                self.loops.last_mut().expect("a loop has begun").1 = self.asm.jump_if(When::Zero);
            }
            Action::NextStep => self.asm.lea(STEPS_DONE, Address::word(STEPS_DONE, 1)),
            Action::Tally { wide, is_first } => {
                let (ops, bits) =
                    (if first >= FIRST_MASK { KMOV_TO_GPR } else { MOVMSK }, if is_first { RDX } else { RCX });
                self.asm.vector(ops[usize::from(wide)], bits, 0, first);
                self.asm.popcnt(bits, bits);
                if !is_first {
                    self.asm.add(RDX, bits);
                }
            }
            Action::Suspend { lanes, rounds } => {
                // The tally is in RDX. RCX gets the most rounds that may be missed, which is 0 if no lane runs.
                let asm = &mut self.asm;
                asm.lea(MISSED, Address::word(MISSED, lanes.into()));
                asm.sub(MISSED, RDX);
                asm.lea(RCX, Address::word(RDX, LANES_FOR_LEAVING));
                asm.imul(RCX, RCX, rounds as i32);
                asm.test(RDX, RDX);
                asm.cmovz(RCX, RDX);
                asm.cmp(MISSED, RCX);
                self.loops.last_mut().expect("a loop has begun").1 = asm.jump_if(When::Above);
            }
            Action::End { .. } => {
                let (top, leave) = self.loops.pop().expect("a loop has begun");
                self.asm.cmp_byte(Address::word(CANCELLED, 0), 0);
                self.asm.jump_back_if(When::Zero, top);
                self.returns.push(self.asm.jump());
                self.asm.land(leave);
                (self.addressed, self.addressed_table) = (None, None);
            }
            Action::Raise(fault) => {
                let raised = self.jump_on_masks(inst, When::NotZero);
                self.cold_paths.push((raised, ColdPath::Raise(fault)));
            }
            Action::Patch(patch) => {
                let rare = self.jump_on_masks(inst, When::NotZero);
                self.cold_paths.push((rare, ColdPath::Patch(patch)));
                (self.addressed, self.addressed_table) = (None, None);
            }
            Action::Report(patch) => {
                let raised = self.jump_on_masks(inst, When::NotZero);
                self.cold_paths.push((raised, ColdPath::Report(patch)));
            }
            other => unreachable!("allocation leaves no {other:?}"),
        }
    }

    #[inline]
    fn rm(&self, operand: Operand) -> Rm {
        let Bases { pool, frame, params } = self.bases;
        let whole = |base, offset| Rm::Mem(Address::new(base, offset, self.asm.unit.bytes() as u8));
        let splat = |base, offset, wide| {
            Rm::Mem(Address { broadcast: true, ..Address::new(base, offset, 4 << u8::from(wide)) })
        };
        match operand {
            Operand::Register(register) => Rm::Reg(register),
            Operand::Memory(Memory::Frame(slot)) => whole(frame, slot as i32 - self.frame_bias),
            Operand::Memory(Memory::Pool(offset)) => whole(pool, offset as i32 - POOL_BIAS),
            Operand::Memory(Memory::Splat { offset, wide }) => splat(pool, offset as i32 - POOL_BIAS, wide),
            Operand::Memory(Memory::Param { index, wide }) => splat(params, 8 * index as i32, wide),
            Operand::Memory(Memory::LastOffset { table, wide }) => {
                let field = if wide { offset_of!(HostTable, last) } else { offset_of!(HostTable, narrow_last) };
                splat(TABLES, table_field(table, field), wide)
            }
        }
    }

    fn copy(&mut self, to: Register, from: Operand) {
        match self.rm(from) {
            from if to >= FIRST_MASK => self.asm.vector(KMOV[0], to, 0, from),
            Rm::Mem(from) if from.broadcast => {
                self.asm.vector(BROADCAST[usize::from(from.bytes == 8)], to, 0, Address { broadcast: false, ..from })
            }
            Rm::Mem(from) => self.asm.vector(LOAD, to, 0, from),
            Rm::Reg(from) => self.asm.vector(MOVE, to, 0, from),
        }
    }

    /// Loads `ROW_OFFSETS`, unless they have these offsets already.
    fn hold_row_offsets(&mut self, offsets: Operand) {
        let Operand::Memory(Memory::Frame(slot)) = offsets else {
            unreachable!("the offsets of rows are in the frame")
        };
        if self.held_offsets.replace(slot) != Some(slot) {
            for (lane, gpr) in (0..).zip(ROW_OFFSETS) {
                self.asm.mov_low(gpr, Address::word(self.bases.frame, slot as i32 - self.frame_bias + 8 * lane));
            }
            (self.addressed, self.addressed_table) = (None, None);
        }
    }

    fn spill(&mut self, from: Register, slot: Operand) {
        self.asm.vector(if from < FIRST_MASK { STORE } else { KSTORE }, from, 0, self.rm(slot));
    }

    fn jump_on_masks(&mut self, inst: &Allocated, when: When) -> Jump {
        self.asm.vector(if inst.first >= FIRST_MASK { KORTEST } else { TESTPS }, inst.first, 0, self.rm(inst.last));
        self.asm.jump_if(when)
    }
}

/// The offset from `TABLES` of a field of one of the batch's tables.
fn table_field(table: u32, field: usize) -> i32 {
    (table as usize * size_of::<HostTable>() + field) as i32
}
