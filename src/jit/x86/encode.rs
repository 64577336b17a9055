//! Writes x86-64 instructions as bytes.

use super::Width;
use super::opcodes::{Opcode, VEX_L0, VEX_L1, VEX_W, W, XMM};

/// A general register, by its number.
pub(super) type Gpr = u8;

pub(super) const RAX: Gpr = 0;
pub(super) const RCX: Gpr = 1;
pub(super) const RDX: Gpr = 2;
pub(super) const RBX: Gpr = 3;
pub(super) const RBP: Gpr = 5;
pub(super) const RDI: Gpr = 7;

/// The operand that may be in memory.
#[derive(Clone, Copy, Debug)]
pub(super) enum Rm {
    Reg(u8),
    Mem(Address),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Address {
    pub base: Gpr,
    /// A register, general or for a gather a vector, and the log of its scale.
    pub index: Option<(u8, u8)>,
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
}

/// The mask register that limits a write, and whether the other lanes become zero.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct WriteMask {
    pub reg: u8,
    pub zero: bool,
}

/// The condition of a jump.
#[derive(Clone, Copy)]
pub(super) enum When {
    Below = 0x82,
    Zero = 0x84,
    NotZero = 0x85,
    Above = 0x87,
}

/// The end of a jump whose target is not set yet.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Jump(pub usize);

pub(super) struct Encoder {
    pub bytes: Vec<u8>,
    pub width: Width,
}

impl Encoder {
    #[inline]
    pub fn here(&self) -> usize {
        self.bytes.len()
    }

    #[inline]
    pub fn raw(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    /// A vector instruction with no write mask.
    #[inline]
    pub fn vector(&mut self, op: Opcode, reg: u8, vvvv: u8, rm: Rm) {
        self.masked(op, reg, vvvv, rm, WriteMask::default());
    }

    /// A vector instruction. Mask registers are numbered from 32, and `vvvv` is 0 if it is not used.
    pub fn masked(&mut self, op: Opcode, reg: u8, vvvv: u8, rm: Rm, mask: WriteMask) {
        let bit = |number: u8, at: u8| (number >> at) & 1;
        let evex = self.width == Width::Avx512 && !op.has(VEX_L0 | VEX_L1);
        let w = u8::from(op.has(if evex { W } else { VEX_W }));
        let (x, b, high_index, broadcast) = match rm {
            Rm::Reg(number) => (bit(number, 4), bit(number, 3), 0, false),
            Rm::Mem(Address { base, index, broadcast, .. }) => {
                let index = index.map_or(0, |(index, _)| index);
                (bit(index, 3), bit(base, 3), bit(index, 4), broadcast)
            }
        };
        let extensions = bit(reg, 3) << 7 | x << 6 | b << 5;
        let sources = w << 7 | (!vvvv & 15) << 3 | op.prefix;
        if evex {
            let first = (extensions | bit(reg, 4) << 4) ^ 0xf0 | op.map;
            let high = (bit(vvvv, 4) | high_index) ^ 1;
            let length = if op.has(XMM) { 0 } else { 0x40 };
            let last = u8::from(mask.zero) << 7 | length | u8::from(broadcast) << 4 | high << 3 | mask.reg & 7;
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

    /// A 64-bit instruction on a general register or an opcode extension, and `rm`.
    pub fn general(&mut self, byte: u8, reg: Gpr, rm: Rm) {
        self.escaped(&[byte], reg, rm);
    }

    /// The same, with an opcode of several bytes.
    pub fn escaped(&mut self, opcode: &[u8], reg: Gpr, rm: Rm) {
        let (index, base) = match rm {
            Rm::Reg(number) => (0, number),
            Rm::Mem(Address { base, index, .. }) => (index.map_or(0, |(index, _)| index), base),
        };
        self.raw(&[0x48 | (reg >> 3) << 2 | (index >> 3) << 1 | base >> 3]);
        self.raw(opcode);
        self.modrm(reg, rm, false);
    }

    pub fn prefetch(&mut self, address: Address) {
        self.escaped(&[0x0f, 0x18], 1, Rm::Mem(address));
    }

    /// `mov to, [base + offset]`
    pub fn load_general(&mut self, to: Gpr, base: Gpr, offset: usize) {
        self.general(0x8b, to, Rm::Mem(Address::new(base, offset as i32, 8)));
    }

    #[inline]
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

    pub fn jump_if(&mut self, when: When) -> Jump {
        self.raw(&[0x0f, when as u8, 0, 0, 0, 0]);
        Jump(self.here())
    }

    pub fn jump(&mut self) -> Jump {
        self.raw(&[0xe9, 0, 0, 0, 0]);
        Jump(self.here())
    }

    pub fn call(&mut self) -> Jump {
        self.raw(&[0xe8, 0, 0, 0, 0]);
        Jump(self.here())
    }

    /// Makes `jump` go to `target`.
    pub fn aim(&mut self, Jump(end): Jump, target: usize) {
        self.bytes[end - 4..end].copy_from_slice(&(target.wrapping_sub(end) as u32).to_le_bytes());
    }

    /// Makes `jump` go to the next instruction written.
    pub fn land(&mut self, jump: Jump) {
        self.aim(jump, self.here());
    }

    pub fn vzeroupper(&mut self) {
        self.raw(&[0xc5, 0xf8, 0x77]);
    }
}
