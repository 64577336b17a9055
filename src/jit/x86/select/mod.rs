//! Chooses machine instructions for the IR.
//!
//! One step of the compiled loop handles several vectors of points, and each primitive is written out
//! for all of them before the next, so that their latencies overlap. A 64-bit value takes twice as
//! many vectors as a 32-bit one. Patterns repeat or look through earlier instructions freely, since
//! allocation drops the ones that end up unused.

mod arithmetic;
mod control;
mod convert;
mod fold;
mod logic;
mod lookup;
mod memory;
mod shuffle;

pub(crate) use fold::can_fold;
use foldhash::HashMap;
use pointfuse_dyn::ir::{self, Kernel, Op, Value};
use pointfuse_dyn::math::lane::Table;

use super::Width;
use super::inst::{Form, Home, Inst, NONE, Reg, Selected, TIED, Virtual};
use super::opcodes::{Opcode, Pair};
use super::unroll::Step;
use crate::batch::BatchLayout;

/// The registers that hold one value for all the points of a step.
#[derive(Clone, Copy, Debug, Default)]
struct Group {
    first: Reg,
    /// The distance between its registers: 0 if one serves for all.
    stride: u8,
    /// Whether its lanes have 64 bits. A truth value has the lanes of the numbers that it came from.
    wide: bool,
    /// Whether the value has just one use.
    single: bool,
}

impl Group {
    /// One vector.
    fn vector(first: Reg, wide: bool) -> Group {
        Group { first, stride: 1, wide, single: false }
    }

    #[inline]
    fn part(self, index: u32) -> Reg {
        self.first + u32::from(self.stride) * index
    }

    fn is_uniform(self) -> bool {
        self.stride == 0
    }
}

struct Selector<'a> {
    kernel: &'a Kernel,
    width: Width,
    layout: &'a BatchLayout,
    /// The points that are interleaved, those of the step before them, and those of the whole step.
    step: u32,
    done: usize,
    whole_step: usize,
    /// What has been folded of each output.
    levels: Vec<fold::Levels>,
    uses: Vec<u32>,
    groups: Vec<Group>,
    out: Selected,
    constants: HashMap<(u64, bool), Reg>,
    vectors: HashMap<[u8; 64], Reg>,
    /// The tables in the pool, with their offsets.
    tables: Vec<(&'static Table, u32)>,
    /// What look-ups since the fence have made of their indices, by index and by purpose.
    prepared: HashMap<(Reg, usize), Group>,
    loops: Vec<control::Loop>,
    finals: HashMap<Value, Vec<Value>>,
    /// Instructions before this position lie beyond a loop's edge, and are not moved here.
    fence: u32,
}

/// The instructions for one step of `kernel`.
pub(super) fn select(kernel: &Kernel, layout: &BatchLayout, width: Width, step: Step) -> Selected {
    let mut uses = vec![0; kernel.insts().len()];
    kernel.insts().iter().flat_map(ir::Inst::operands).for_each(|arg| uses[arg.index()] += 1);
    let room = (uses.len() + 8) * (8 * step.interleaved / width.bytes()).min(6);
    let mut regs = Vec::with_capacity(room);
    regs.push(Virtual { home: Home::None, is_mask: false, def: 0 });
    let mut selector = Selector {
        kernel,
        width,
        layout,
        step: step.interleaved as u32,
        done: 0,
        whole_step: step.points,
        levels: vec![Vec::new(); layout.groups.as_ref().map_or(0, |groups| groups.reductions.len())],
        groups: vec![Group::default(); uses.len()],
        uses,
        out: Selected { insts: Vec::with_capacity(room), regs, pool: Vec::new(), sites: Vec::new() },
        constants: HashMap::default(),
        vectors: HashMap::default(),
        tables: Vec::new(),
        prepared: HashMap::default(),
        loops: Vec::new(),
        finals: control::finals(kernel),
        fence: 0,
    };
    loop {
        for (value, inst) in kernel.values() {
            if let Some(group) = selector.primitive(value, inst) {
                selector.define(value, group);
            }
        }
        if selector.done + step.interleaved >= step.points {
            return selector.out;
        }
        selector.done = (selector.done + step.interleaved).min(step.points - step.interleaved);
        selector.groups.fill(Group::default());
    }
}

impl Selector<'_> {
    fn primitive(&mut self, value: Value, inst: &ir::Inst) -> Option<Group> {
        let [a, b, c] = inst.args;
        Some(match inst.op {
            Op::Const(_) | Op::Param(_) if inst.ty == ir::Ty::Bool => return None,
            Op::Const(bits) => self.constant(bits, inst.ty.is_wide()),
            Op::Param(index) => self.param(index, inst.ty.is_wide()),
            Op::Load(slot) => self.load(slot, false),
            Op::LoadIm(slot) => self.load(slot, true),
            Op::Store(slot) | Op::StorePair(slot) => {
                self.store(slot, a, b);
                return None;
            }
            Op::Bitcast => {
                self.uses[value.index()] += u32::from(!self.group(a).single);
                self.group(a)
            }
            Op::Convert | Op::Widen => self.convert(inst),
            Op::Lookup(table) => self.lookup(table, self.group(a)),
            Op::And | Op::Or | Op::Xor | Op::Not => self.logic(inst),
            Op::Eq | Op::Ne | Op::Lt | Op::Le | Op::Below => self.compare(inst, false),
            Op::Select if let Some(bounded) = self.bounded(inst) => bounded,
            Op::Select => {
                let mask = self.mask(a, inst.ty.is_wide());
                self.blend(mask, self.group(b), self.group(c))
            }
            Op::Pack | Op::State | Op::Next | Op::Final | Op::Unfinished | Op::Suspended => return None,
            Op::Patch(..) | Op::Raise(_) | Op::Loop | Op::While | Op::End => {
                self.control(value, inst);
                return None;
            }
            _ if inst.ty.is_float() => self.float(inst),
            op => self.integer(op, self.group(a), self.group(b), self.kernel.constant(b)),
        })
    }

    fn define(&mut self, value: Value, group: Group) {
        self.groups[value.index()] = Group { single: self.uses[value.index()] == 1, ..group };
    }

    #[inline]
    fn group(&self, value: Value) -> Group {
        self.groups[value.index()]
    }

    #[inline]
    fn evex(&self) -> bool {
        self.width == Width::Avx512
    }

    /// The vectors that a value takes.
    #[inline]
    fn parts(&self, wide: bool) -> u32 {
        (self.step << (2 + u32::from(wide))) / self.width.bytes() as u32
    }

    fn lanes(&self, wide: bool) -> usize {
        self.width.bytes() >> (2 + usize::from(wide))
    }

    /// Does `work` with values of one vector each.
    fn singly<T>(&mut self, wide: bool, work: impl FnOnce(&mut Self) -> T) -> T {
        let (step, lanes) = (self.step, self.lanes(wide));
        self.step = lanes as u32;
        let result = work(self);
        self.step = step;
        result
    }

    /// Whether a step is a whole number of vectors of 32-bit lanes.
    fn has_narrow_lanes(&self) -> bool {
        self.parts(true).is_multiple_of(2)
    }

    /// New registers for a value, to be defined by [`put`](Self::put).
    #[inline]
    fn fresh(&mut self, wide: bool, is_mask: bool) -> Group {
        let first = self.out.regs.len();
        let blank = Virtual { home: Home::None, is_mask: is_mask && self.evex(), def: 0 };
        self.out.regs.resize(first + self.parts(wide) as usize, blank);
        Group { first: first as Reg, stride: 1, wide, single: false }
    }

    #[inline]
    fn put(&mut self, dst: Reg, inst: Inst) {
        self.out.regs[dst as usize].def = self.out.insts.len() as u32;
        self.out.insts.push(Inst { dst, ..inst });
    }

    /// One instruction, into a new register.
    #[inline]
    fn one(&mut self, is_mask: bool, inst: Inst) -> Reg {
        let dst = self.out.regs.len() as Reg;
        self.out.regs.push(Virtual { home: Home::None, is_mask: is_mask && self.evex(), def: 0 });
        self.put(dst, inst);
        dst
    }

    /// A value whose parts are each defined by the instruction that `make` gives.
    #[inline]
    fn each(&mut self, wide: bool, is_mask: bool, mut make: impl FnMut(&mut Self, u32) -> Inst) -> Group {
        let group = self.fresh(wide, is_mask);
        for part in 0..self.parts(wide) {
            let inst = make(self, part);
            self.put(group.part(part), inst);
        }
        group
    }

    fn binary(&mut self, ops: Pair, a: Group, b: Group) -> Group {
        self.apply(ops[usize::from(a.wide)], a, b, None)
    }

    fn unary(&mut self, op: Opcode, a: Group, imm: Option<u8>) -> Group {
        self.apply(op, Group { first: NONE, stride: 0, ..a }, a, imm)
    }

    fn apply(&mut self, op: Opcode, a: Group, b: Group, imm: Option<u8>) -> Group {
        self.each(a.wide, false, |_, i| Inst { imm, ..Inst::new(Form::Plain, op, a.part(i), b.part(i)) })
    }

    fn with_constant(&mut self, ops: Pair, a: Group, bits: u64) -> Group {
        let constant = self.constant(bits, a.wide);
        self.binary(ops, a, constant)
    }

    /// The value in registers of its own. It costs nothing where the original has no later use.
    fn copy(&mut self, form: Form, group: Group) -> Group {
        let is_mask = self.out.regs[group.first as usize].is_mask;
        self.each(group.wide, is_mask, |_, i| Inst::copy(form, group.part(i)))
    }

    /// The instruction that defines a part of `group`, if it can move to its only use here.
    #[inline]
    fn movable(&self, group: Group, part: u32) -> Option<Inst> {
        let def = self.out.regs[group.part(part) as usize].def;
        let inst = (group.single && !group.is_uniform() && def >= self.fence).then(|| self.out.insts[def as usize])?;
        (inst.form == Form::Plain && inst.src[TIED..] == [NONE; 2]).then_some(inst)
    }

    fn uniform(&mut self, home: Home, wide: bool) -> Group {
        self.out.regs.push(Virtual { home, is_mask: false, def: 0 });
        Group { first: self.out.regs.len() as Reg - 1, stride: 0, wide, single: false }
    }

    fn param(&mut self, index: u32, wide: bool) -> Group {
        self.uniform(Home::Param { index, wide }, wide)
    }

    /// The low bits of `bits` in every lane.
    fn constant(&mut self, bits: u64, wide: bool) -> Group {
        let bits = if wide { bits } else { (bits & 0xffff_ffff) * 0x1_0000_0001 };
        if let Some(&first) = self.constants.get(&(bits, wide)) {
            return Group { first, stride: 0, wide, single: false };
        }
        let home = match self.evex() {
            true => Home::Splat { offset: self.pooled(&bits.to_le_bytes()[..4 << usize::from(wide)]), wide },
            false => Home::Pool(self.pooled(bytemuck::bytes_of(&[bits; 4]))),
        };
        let group = self.uniform(home, wide);
        self.constants.insert((bits, wide), group.first);
        group
    }

    /// A constant whose lanes differ.
    fn vector(&mut self, wide: bool, lane: impl Fn(usize) -> u64) -> Group {
        let (size, mut bytes) = (4 << usize::from(wide), [0; 64]);
        let used = &mut bytes[..self.width.bytes()];
        used.chunks_mut(size).enumerate().for_each(|(i, to)| to.copy_from_slice(&lane(i).to_le_bytes()[..size]));
        if let Some(&first) = self.vectors.get(&bytes) {
            return Group { first, stride: 0, wide, single: false };
        }
        let home = Home::Pool(self.pooled(&bytes[..self.width.bytes()]));
        let group = self.uniform(home, wide);
        self.vectors.insert(bytes, group.first);
        group
    }

    /// Adds bytes to the pool, aligned to their length or to a vector, and gives their offset.
    fn pooled(&mut self, bytes: &[u8]) -> u32 {
        let offset = self.out.pool.len().next_multiple_of(bytes.len().min(64));
        self.out.pool.resize(offset, 0);
        self.out.pool.extend_from_slice(bytes);
        offset as u32
    }
}

const fn sign_bit(wide: bool) -> u64 {
    if wide { 1 << 63 } else { 1 << 31 }
}
