//! Writes a kernel's machine code: a loop over steps of points, with registers allocated as it goes.

use std::mem::offset_of;

use super::abi::{self, ARRAYS, CANCELLED, CONTEXT, Context, FRAME, LOOKAHEAD, MISSED, PARAMS, POOL, STEP, STREAMING};
use super::encode::{Address, Encoder, Jump, RAX, RDI, Rm, When, WriteMask};
use super::inst::{FIRST, Form, Home, Inst, LAST, MASK, NONE, Selected, Site, TIED};
use super::liveness::{self, NextUses, Span};
use super::opcodes::{COMMUTES, KORTEST, KXNOR, Opcode, PCMPEQ, PXOR, STORE, STREAM, TESTPS, W};
use super::registers::{FIRST_MASK, REALS, Real, Registers};
use super::unroll::Step;
use super::{MachineCode, Width, loops};
use crate::ExecutionMode;

/// Work that is out of the loop's way. Each piece returns to where it was jumped from.
enum Aside {
    Patch(u32),
    /// The streaming twin of a store, and the position after that store.
    Stream(Real, Address, usize),
}

pub(super) struct Emitter {
    pub regs: Registers,
    pub spans: Vec<Span>,
    pub loops: loops::Stack,
    /// The jumps that leave the kernel early.
    pub returns: Vec<Jump>,
    asides: Vec<(Jump, Aside)>,
    /// The jumps that are taken to raise each fault.
    raises: Vec<(Jump, u32)>,
    sites: Vec<Site>,
    patches: usize,
    /// The array whose current element `RAX` addresses.
    pub addressed: Option<u32>,
    /// Empty if the code runs just one step.
    pitches: Vec<i32>,
    /// The array and the cache line of the last prefetch.
    prefetched: Option<(u32, i32)>,
}

/// `pitches` are the bytes that a step moves on in each array. Without them, the code runs one step.
pub(super) fn emit(
    selected: Selected,
    pitches: Vec<i32>,
    width: Width,
    step: Step,
    mode: ExecutionMode,
) -> MachineCode {
    let liveness = liveness::analyse(&selected);
    let code = Encoder { bytes: Vec::with_capacity(8 * selected.insts.len() + 1024), width };
    let mut emitter = Emitter {
        regs: Registers::new(code, &selected.regs),
        spans: liveness.spans,
        loops: loops::Stack::default(),
        returns: Vec::new(),
        asides: Vec::new(),
        raises: Vec::new(),
        sites: selected.sites,
        patches: 0,
        addressed: None,
        pitches,
        prefetched: None,
    };
    emitter.prologue();
    let repeats = !emitter.pitches.is_empty();
    if mode == ExecutionMode::Checked {
        let short = emitter.jump_on_steps(When::Zero);
        emitter.returns.push(short);
    }
    let top = emitter.regs.code.here();
    for (at, (inst, uses)) in selected.insts.iter().zip(&liveness.uses).enumerate() {
        if let Some(uses) = uses {
            emitter.regs.start(at as u32);
            emitter.instruction(*inst, *uses);
        }
    }
    if repeats {
        emitter.regs.code.general(0x8d, STEP, Rm::Mem(Address::new(STEP, 1, 8)));
        let again = emitter.jump_on_steps(When::Below);
        emitter.regs.code.aim(again, top);
    }
    emitter.epilogue();
    emitter.write_asides();
    let Emitter { regs, sites, .. } = emitter;
    MachineCode { bytes: regs.code.bytes, pool: selected.pool, sites, frame: regs.frame_bytes as usize, step, width }
}

impl Emitter {
    fn prologue(&mut self) {
        let code = &mut self.regs.code;
        // push rbx, rbp and r12 to r15
        code.raw(&[0x53, 0x55, 0x41, 0x54, 0x41, 0x55, 0x41, 0x56, 0x41, 0x57]);
        code.general(0x8b, CONTEXT, Rm::Reg(RDI));
        code.load_general(ARRAYS, RDI, offset_of!(Context, arrays));
        code.load_general(PARAMS, RDI, offset_of!(Context, params));
        for (gpr, field, bias) in [
            (POOL, offset_of!(Context, pool), abi::POOL_BIAS),
            (FRAME, offset_of!(Context, frame), abi::frame_bias(code.width)),
        ] {
            code.load_general(gpr, RDI, field);
            code.general(0x8d, gpr, Rm::Mem(Address::new(gpr, bias, 8)));
        }
        code.general(0x33, STEP, Rm::Reg(STEP));
        self.load_volatile();
    }

    fn load_volatile(&mut self) {
        if !self.pitches.is_empty() {
            self.regs.code.load_general(LOOKAHEAD, CONTEXT, offset_of!(Context, lookahead));
            self.regs.code.load_general(STREAMING, CONTEXT, offset_of!(Context, streaming));
        }
        self.regs.code.load_general(CANCELLED, CONTEXT, offset_of!(Context, cancelled));
    }

    /// Compares the steps that are done with those that are wanted, and jumps.
    fn jump_on_steps(&mut self, when: When) -> Jump {
        self.regs.code.general(0x3b, STEP, Rm::Mem(Address::new(CONTEXT, offset_of!(Context, steps) as i32, 8)));
        self.regs.code.jump_if(when)
    }

    fn epilogue(&mut self) {
        let code = &mut self.regs.code;
        self.returns.drain(..).for_each(|jump| code.land(jump));
        code.general(0x33, RAX, Rm::Reg(RAX));
        let exit = code.here();
        code.vzeroupper();
        // pop r15 to r12, rbp and rbx; ret
        code.raw(&[0x41, 0x5f, 0x41, 0x5e, 0x41, 0x5d, 0x41, 0x5c, 0x5d, 0x5b, 0xc3]);
        for (jump, fault) in self.raises.drain(..) {
            code.land(jump);
            // mov eax, fault + 1
            code.raw(&[0xb8]);
            code.raw(&(fault + 1).to_le_bytes());
            let leave = code.jump();
            code.aim(leave, exit);
        }
    }

    fn write_asides(&mut self) {
        let call_out = self.regs.code.here();
        if !self.sites.is_empty() {
            self.call_out();
        }
        let code = &mut self.regs.code;
        for (jump, aside) in self.asides.drain(..) {
            code.land(jump);
            let resume = match aside {
                Aside::Patch(site) => {
                    // mov esi, site
                    code.raw(&[0xbe]);
                    code.raw(&site.to_le_bytes());
                    let call = code.call();
                    code.aim(call, call_out);
                    jump.0
                }
                Aside::Stream(real, address, resume) => {
                    code.vector(STREAM, real, 0, Rm::Mem(address));
                    resume
                }
            };
            let back = code.jump();
            code.aim(back, resume);
        }
    }

    /// A subroutine that calls `Context::patch` with every real register in the save area. With its
    /// return address and the six saved registers, the stack is aligned for that.
    fn call_out(&mut self) {
        let reals = match self.regs.code.width {
            Width::Avx512 => 0..REALS as Real,
            Width::Avx2 => 0..16,
        };
        reals.clone().for_each(|real| self.regs.store(real, 64 * u32::from(real)));
        self.regs.code.vzeroupper();
        // push MISSED, twice
        self.regs.code.raw(&[0x41, 0x50 | MISSED & 7].repeat(2));
        self.regs.code.general(0x8b, RDI, Rm::Reg(CONTEXT));
        self.regs.code.general(0xff, 2, Rm::Mem(Address::new(CONTEXT, offset_of!(Context, patch) as i32, 8)));
        self.regs.code.raw(&[0x41, 0x58 | MISSED & 7].repeat(2));
        reals.for_each(|real| self.regs.load(real, Home::Frame(64 * u32::from(real))));
        self.load_volatile();
        self.regs.code.raw(&[0xc3]);
    }

    #[inline]
    fn instruction(&mut self, inst: Inst, uses: NextUses) {
        inst.src.iter().for_each(|&reg| self.regs.lock(reg));
        match inst.form {
            Form::Plain | Form::Zeroing | Form::Blend => self.plain(inst, uses),
            Form::Fma => self.fma(inst, uses),
            Form::Shift(extension) => {
                let source = self.regs.fetch(inst.src[LAST]);
                let dst = self.result(&inst, uses, None);
                self.regs.code.vector(inst.op, extension, dst, Rm::Reg(source));
                self.regs.code.bytes.extend(inst.imm);
            }
            Form::Extract => {
                let source = self.regs.fetch(inst.src[FIRST]);
                let dst = self.result(&inst, uses, None);
                self.regs.code.vector(inst.op, source, 0, Rm::Reg(dst));
                self.regs.code.bytes.extend(inst.imm);
            }
            Form::Copy | Form::Phi => {
                let dst = self.regs.overwritable(inst.src[TIED], uses.src[TIED]);
                self.result(&inst, uses, Some(dst));
                if inst.form == Form::Phi {
                    self.loops.declare(inst.dst);
                }
            }
            Form::Gather => self.gather(inst, uses),
            Form::Load { bytes, offset } => {
                let dst = self.result(&inst, uses, None);
                let address = self.element(inst.extra, bytes, offset);
                self.regs.code.vector(inst.op, dst, 0, Rm::Mem(address));
                if self.prefetched.replace((inst.extra, offset >> 6)) != Some((inst.extra, offset >> 6)) {
                    self.regs.code.prefetch(Address { index: Some((LOOKAHEAD, 0)), ..address });
                }
            }
            Form::Store { bytes, offset } => {
                let source = self.regs.fetch(inst.src[FIRST]);
                let address = self.element(inst.extra, bytes, offset);
                self.store(inst.op, source, address);
                self.regs.code.bytes.extend(inst.imm);
                self.consume(&inst, uses);
            }
            Form::Begin => self.begin(),
            Form::Exit => {
                let leave = self.jump_on_masks(&inst, uses, When::Zero);
                self.exit(leave);
            }
            Form::Tally => self.tally(&inst, uses),
            Form::Suspend { step } => self.suspend(step, inst.extra),
            Form::Keep => self.keep(&inst, uses),
            Form::Next => self.next(&inst),
            Form::End => self.end(),
            Form::Raise => {
                let raised = self.jump_on_masks(&inst, uses, When::NotZero);
                self.raises.push((raised, inst.extra));
            }
            Form::Patch => {
                let rare = self.jump_on_masks(&inst, uses, When::NotZero);
                self.asides.push((rare, Aside::Patch(self.patches as u32)));
                (self.patches, self.addressed) = (self.patches + 1, None);
            }
            Form::Pass | Form::Receive => {
                let reg = inst.src[FIRST];
                let place = self.regs.real(reg).map_or_else(|| self.regs.slot(reg), |real| 64 * u32::from(real));
                self.sites[self.patches - 1].places.push(place);
                if inst.form == Form::Receive && self.regs.real(reg).is_some() {
                    self.regs.status[reg as usize].saved = false;
                }
                self.consume(&inst, uses);
            }
        }
    }

    #[inline]
    pub fn consume(&mut self, inst: &Inst, uses: NextUses) {
        for (reg, next) in inst.src.into_iter().zip(uses.src) {
            if reg != NONE {
                self.regs.used(reg, next);
            }
        }
    }

    /// Frees the sources that are done, and places the result: in `tied`, or over one of them if it can.
    #[inline]
    fn result(&mut self, inst: &Inst, uses: NextUses, tied: Option<Real>) -> Real {
        let is_mask = self.regs.status[inst.dst as usize].is_mask;
        let reusable = |at: usize| {
            let real = self.regs.real(inst.src[at])?;
            ((real >= FIRST_MASK) == is_mask && self.regs.is_done(inst.src[at], uses.src[at])).then_some(real)
        };
        let real = tied.or_else(|| [MASK, FIRST, LAST].into_iter().find_map(reusable));
        // An eviction stores at once, so it must not take the slot of a source that is yet to be read.
        let real = real.unwrap_or_else(|| self.regs.vacant(is_mask));
        self.consume(inst, uses);
        self.regs.assign(inst.dst, real, uses.dst);
        real
    }

    fn plain(&mut self, mut inst: Inst, mut uses: NextUses) {
        if inst.op.has(COMMUTES) && self.regs.real(inst.src[FIRST]).is_none() {
            inst.src.swap(FIRST, LAST);
            uses.src.swap(FIRST, LAST);
        }
        let [first, mask] =
            [FIRST, MASK].map(|at| if inst.src[at] == NONE { 0 } else { self.regs.fetch(inst.src[at]) });
        let last = self.regs.operand(inst.op, inst.src[LAST], uses.src[LAST]);
        let tied = (inst.src[TIED] != NONE).then(|| self.regs.overwritable(inst.src[TIED], uses.src[TIED]));
        let dst = self.result(&inst, uses, tied);
        self.regs.code.masked(inst.op, dst, first, last, WriteMask { reg: mask, zero: inst.form == Form::Zeroing });
        self.regs.code.bytes.extend(if inst.form == Form::Blend { Some(mask << 4) } else { inst.imm });
    }

    /// Overwrites a source that is done, or else one that must be loaded anyway, and reads another
    /// from memory if it is there.
    fn fma(&mut self, inst: Inst, uses: NextUses) {
        let loaded = [FIRST, LAST, TIED].map(|at| self.regs.real(inst.src[at]).is_some());
        let done = (0..3).find(|&at| loaded[at] && self.regs.is_done(inst.src[at], uses.src[at]));
        let overwritten = done.or_else(|| (0..3).find(|&at| !loaded[at])).unwrap_or(TIED);
        let (form, first, last) = match overwritten {
            TIED if loaded[FIRST] => (0x20, FIRST, LAST),
            TIED => (0x20, LAST, FIRST),
            factor if loaded[1 - factor] => (0x10, 1 - factor, TIED),
            factor => (0, TIED, 1 - factor),
        };
        let first = self.regs.fetch(inst.src[first]);
        let last = self.regs.operand(inst.op, inst.src[last], uses.src[last]);
        let dst = self.regs.overwritable(inst.src[overwritten], uses.src[overwritten]);
        self.result(&inst, uses, Some(dst));
        self.regs.code.vector(inst.op.plus(form), dst, first, last);
    }

    fn gather(&mut self, inst: Inst, uses: NextUses) {
        let evex = self.regs.code.width == Width::Avx512;
        let (index, dst, pending) = (self.regs.fetch(inst.src[FIRST]), self.regs.vacant(false), self.regs.vacant(evex));
        self.result(&inst, uses, Some(dst));
        let scale = 2 + u8::from(inst.op.has(W));
        let table = Address {
            index: Some((index, scale)),
            ..Address::new(POOL, inst.extra as i32 - abi::POOL_BIAS, 1 << scale)
        };
        let code = &mut self.regs.code;
        code.vector(PXOR[0], dst, dst, Rm::Reg(dst));
        if evex {
            code.vector(KXNOR, pending, 0, Rm::Reg(0));
            code.masked(inst.op, dst, 0, Rm::Mem(table), WriteMask { reg: pending, zero: false });
        } else {
            code.vector(PCMPEQ[0], pending, pending, Rm::Reg(pending));
            code.vector(inst.op, dst, pending, Rm::Mem(table));
        }
    }

    /// The address of some bytes of the current step of an array.
    fn element(&mut self, array: u32, bytes: u8, offset: i32) -> Address {
        let code = &mut self.regs.code;
        match self.pitches.get(array as usize) {
            _ if self.addressed.replace(array) == Some(array) => {}
            // RAX = STEP * pitch + ARRAYS[array]
            Some(pitch) => {
                code.general(0x69, RAX, Rm::Reg(STEP));
                code.raw(&pitch.to_le_bytes());
                code.general(0x03, RAX, Rm::Mem(Address::new(ARRAYS, 8 * array as i32, 8)));
            }
            None => code.load_general(RAX, ARRAYS, 8 * array as usize),
        }
        Address::new(RAX, offset, bytes)
    }

    fn store(&mut self, op: Opcode, source: Real, address: Address) {
        let code = &mut self.regs.code;
        let streaming = (op == STORE && !self.pitches.is_empty()).then(|| {
            code.general(0x85, STREAMING, Rm::Reg(STREAMING));
            code.jump_if(When::NotZero)
        });
        code.vector(op, source, 0, Rm::Mem(address));
        self.asides.extend(streaming.map(|jump| (jump, Aside::Stream(source, address, code.here()))));
    }

    fn jump_on_masks(&mut self, inst: &Inst, uses: NextUses, when: When) -> Jump {
        let [first, last] = [FIRST, LAST].map(|at| self.regs.fetch(inst.src[at]));
        self.consume(inst, uses);
        self.regs.code.vector(if first >= FIRST_MASK { KORTEST } else { TESTPS }, first, 0, Rm::Reg(last));
        self.regs.code.jump_if(when)
    }
}
