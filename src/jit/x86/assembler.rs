//! Writes x86-64 instructions as bytes.

use super::has_evex;
use super::opcodes::{Form, Opcode, VEX_L0, VEX_L1, VEX_W, W, XMM};
use crate::jit::inst::{NO_REGISTER, VectorUnit};

/// A general register, by its number.
pub type Gpr = u8;

pub const RAX: Gpr = 0;
pub const RCX: Gpr = 1;
pub const RDX: Gpr = 2;
pub const RBX: Gpr = 3;
pub const RSP: Gpr = 4;
pub const RBP: Gpr = 5;
pub const RSI: Gpr = 6;
pub const RDI: Gpr = 7;

/// The operand that may be in memory.
#[derive(Clone, Copy, Debug)]
pub enum Rm {
    Reg(u8),
    Mem(Address),
}

#[derive(Clone, Copy, Debug)]
pub struct Address {
    pub base: Gpr,
    /// A register, and the log of its scale.
    pub index: Option<(Gpr, u8)>,
    pub offset: i32,
    /// The bytes accessed, in which EVEX counts short offsets.
    pub bytes: u8,
    /// Whether one element goes to every lane.
    pub broadcast: bool,
}

impl Address {
    #[inline]
    pub const fn new(base: Gpr, offset: i32, bytes: u8) -> Address {
        Address { base, index: None, offset, bytes, broadcast: false }
    }

    pub const fn word(base: Gpr, offset: i32) -> Address {
        Address::new(base, offset, 8)
    }
}

impl From<u8> for Rm {
    fn from(register: u8) -> Rm {
        Rm::Reg(register)
    }
}

impl From<Address> for Rm {
    fn from(address: Address) -> Rm {
        Rm::Mem(address)
    }
}

/// The condition of a jump.
#[derive(Clone, Copy)]
pub enum When {
    Below = 0x82,
    Zero = 0x84,
    NotZero = 0x85,
    Above = 0x87,
}

/// A jump whose target may not be set yet.
#[derive(Clone, Copy, Debug, Default)]
pub struct Jump {
    pub end: usize,
}

pub struct Assembler {
    pub bytes: Vec<u8>,
    pub unit: VectorUnit,
}

/// Defines the instructions that take a 64-bit general register and another operand.
macro_rules! instructions {
    ($($name:ident $opcode:expr),*) => {$(
        pub fn $name(&mut self, reg: Gpr, rm: impl Into<Rm>) {
            self.general(true, &$opcode, reg, rm.into());
        }
    )*};
}

impl Assembler {
    pub fn here(&self) -> usize {
        self.bytes.len()
    }

    #[inline]
    fn raw(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    /// A vector instruction of any form, with its constant.
    #[inline(always)]
    pub fn compute(&mut self, op: Opcode, result: u8, first: u8, last: Rm, mask: u8) {
        match (op.form, last) {
            (Form::Shift(extension), _) => self.vector(op, extension, result, last),
            (Form::Extract, Rm::Reg(source)) => self.vector(op, source, 0, result),
            _ => self.masked(op, result, first, last, mask),
        }
        if let Some(byte) = if op.form == Form::Blend { Some(mask << 4) } else { op.imm } {
            self.bytes.push(byte);
        }
    }

    /// A vector instruction with no write mask. Mask registers are numbered from 32, and `vvvv` is 0 if it is not used.
    #[inline]
    pub fn vector(&mut self, op: Opcode, reg: u8, vvvv: u8, rm: impl Into<Rm>) {
        self.masked(op, reg, vvvv, rm.into(), NO_REGISTER);
    }

    fn masked(&mut self, op: Opcode, reg: u8, vvvv: u8, rm: Rm, mask: u8) {
        let bit = |number: u8, at: u8| (number >> at) & 1;
        let evex = has_evex(self.unit) && !op.has(VEX_L0 | VEX_L1);
        let w = u8::from(op.has(if evex { W } else { VEX_W }));
        let (x, b, broadcast) = match rm {
            Rm::Reg(number) => (bit(number, 4), bit(number, 3), false),
            Rm::Mem(Address { base, index, broadcast, .. }) => {
                (index.map_or(0, |(index, _)| bit(index, 3)), bit(base, 3), broadcast)
            }
        };
        let extensions = bit(reg, 3) << 7 | x << 6 | b << 5;
        let sources = w << 7 | (!vvvv & 15) << 3 | op.prefix;
        if evex {
            let first = (extensions | bit(reg, 4) << 4) ^ 0xf0 | op.map;
            let high = bit(vvvv, 4) ^ 1;
            let length = if op.has(XMM) { 0 } else { 0x40 };
            let last =
                u8::from(op.form == Form::Zeroing) << 7 | length | u8::from(broadcast) << 4 | high << 3 | mask & 7;
            self.raw(&[0x62, first, sources | 4, last, op.byte]);
        } else {
            let sources = sources | u8::from(!op.has(VEX_L0 | XMM)) << 2;
            if op.map == 1 && x | b | w == 0 {
                self.raw(&[0xc5, sources | !extensions & 0x80, op.byte]);
            } else {
                self.raw(&[0xc4, extensions ^ 0xe0 | op.map, sources, op.byte]);
            }
        }
        self.modrm(reg, rm, evex);
    }

    /// An instruction on a general register or an opcode extension, and `rm`.
    fn general(&mut self, is_64_bits: bool, opcode: &[u8], reg: Gpr, rm: Rm) {
        let (index, base) = match rm {
            Rm::Reg(number) => (0, number),
            Rm::Mem(Address { base, index, .. }) => (index.map_or(0, |(index, _)| index), base),
        };
        self.raw(&[0x40 | u8::from(is_64_bits) << 3 | (reg >> 3) << 2 | (index >> 3) << 1 | base >> 3]);
        self.raw(opcode);
        self.modrm(reg, rm, false);
    }

    #[inline(always)]
    fn modrm(&mut self, reg: u8, rm: Rm, scaled: bool) {
        let reg = (reg & 7) << 3;
        let Address { base, index, offset, bytes, .. } = match rm {
            Rm::Reg(number) => return self.bytes.push(0xc0 | reg | number & 7),
            Rm::Mem(address) => address,
        };
        let shift = if scaled { bytes.trailing_zeros() } else { 0 };
        let short = i8::try_from(offset >> shift).ok().filter(|&short| i32::from(short) << shift == offset);
        let mode = if short.is_some() { 0x40 } else { 0x80 };
        match index {
            Some((index, scale)) => self.raw(&[mode | reg | 4, scale << 6 | (index & 7) << 3 | base & 7]),
            None if base & 7 == 4 => self.raw(&[mode | reg | 4, 0x24]),
            None => self.bytes.push(mode | reg | base & 7),
        }
        match short {
            Some(short) => self.bytes.push(short as u8),
            None => self.raw(&offset.to_le_bytes()),
        }
    }

    instructions! { add [0x03], sub [0x2b], xor [0x33], cmp [0x3b], test [0x85], mov [0x8b], lea [0x8d], cmovz [0x0f, 0x44], cmova [0x0f, 0x47] }

    pub fn store(&mut self, to: Address, from: Gpr) {
        self.general(true, &[0x89], from, to.into());
    }

    /// Copies the low 32 bits, extended with zeros.
    pub fn mov_low(&mut self, to: Gpr, from: impl Into<Rm>) {
        self.general(false, &[0x8b], to, from.into());
    }

    /// Copies the lowest or the second byte, extended with zeros, between two of the first four registers.
    pub fn mov_byte(&mut self, to: Gpr, from: Gpr, is_second: bool) {
        self.raw(&[0x0f, 0xb6]);
        self.modrm(to, Rm::Reg(from + 4 * u8::from(is_second)), false);
    }

    pub fn shr(&mut self, gpr: Gpr, count: u8) {
        self.general(true, &[0xc1], 5, gpr.into());
        self.raw(&[count]);
    }

    /// Rounds down to a multiple of 64.
    pub fn align(&mut self, gpr: Gpr) {
        self.general(true, &[0x83], 4, gpr.into());
        self.raw(&[0xc0]);
    }

    pub fn imul(&mut self, to: Gpr, from: Gpr, factor: i32) {
        self.general(true, &[0x69], to, from.into());
        self.raw(&factor.to_le_bytes());
    }

    pub fn popcnt(&mut self, to: Gpr, from: Gpr) {
        self.raw(&[0xf3]);
        self.general(true, &[0x0f, 0xb8], to, from.into());
    }

    pub fn cmp_byte(&mut self, address: Address, value: u8) {
        self.general(false, &[0x80], 7, address.into());
        self.raw(&[value]);
    }

    pub fn prefetch(&mut self, address: Address) {
        self.general(false, &[0x0f, 0x18], 1, address.into());
    }

    pub fn call(&mut self, pointer: Address) {
        self.general(false, &[0xff], 2, pointer.into());
    }

    /// An instruction whose register is part of its opcode.
    fn short(&mut self, opcode: u8, gpr: Gpr) {
        self.bytes.extend((gpr >= 8).then_some(0x41).into_iter().chain([opcode | gpr & 7]));
    }

    pub fn push(&mut self, gpr: Gpr) {
        self.short(0x50, gpr);
    }

    pub fn pop(&mut self, gpr: Gpr) {
        self.short(0x58, gpr);
    }

    pub fn mov_constant(&mut self, to: Gpr, value: u32) {
        self.short(0xb8, to);
        self.raw(&value.to_le_bytes());
    }

    pub fn ret(&mut self) {
        self.raw(&[0xc3]);
    }

    pub fn vzeroupper(&mut self) {
        self.raw(&[0xc5, 0xf8, 0x77]);
    }

    pub fn jump_if(&mut self, when: When) -> Jump {
        self.branch(&[0x0f, when as u8], 0)
    }

    pub fn jump(&mut self) -> Jump {
        self.branch(&[0xe9], 0)
    }

    pub fn jump_back_if(&mut self, when: When, target: usize) {
        self.branch(&[0x0f, when as u8], target);
    }

    pub fn jump_back(&mut self, target: usize) {
        self.branch(&[0xe9], target);
    }

    pub fn call_back(&mut self, target: usize) {
        self.branch(&[0xe8], target);
    }

    fn branch(&mut self, opcode: &[u8], target: usize) -> Jump {
        self.raw(opcode);
        self.raw(&(target.wrapping_sub(self.here() + 4) as u32).to_le_bytes());
        Jump { end: self.here() }
    }

    /// Makes `jump` go to the next instruction written.
    pub fn land(&mut self, Jump { end }: Jump) {
        let distance = (self.here() - end) as u32;
        self.bytes[end - 4..end].copy_from_slice(&distance.to_le_bytes());
    }
}
