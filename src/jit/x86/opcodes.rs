//! The vector instructions that the JIT uses, as the fields of their VEX and EVEX encodings.

use crate::jit::inst::{Memory, VectorUnit};

/// One instruction's encoding, and what may be done with its operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Opcode {
    /// The legacy prefix: none, 66, F3 or F2 as 0 to 3.
    pub prefix: u8,
    /// The escape: 0F, 0F38 or 0F3A as 1 to 3.
    pub map: u8,
    pub byte: u8,
    pub flags: u8,
    pub form: Form,
    pub imm: Option<u8>,
}

/// Which field of the encoding holds which operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// The result is in `reg`, the first source in `vvvv` and the last in `r/m`.
    Plain,
    /// The same, and the lanes outside the write mask become zero.
    Zeroing,
    /// The same, and the mask is a vector that a last byte names.
    Blend,
    /// The result is in `vvvv`, and `reg` holds this extension of the opcode.
    Shift(u8),
    /// The result is in `r/m`, and the last source in `reg`.
    Extract,
}

/// Its lanes have 64 bits, which EVEX says with the W bit.
pub const W: u8 = 1;
/// The last source may be a whole vector in memory, or with EVEX one element of W's width.
pub const MEMORY: u8 = 2;
/// The two sources can change places.
pub const COMMUTES: u8 = 4;
/// Each lane of the result comes from the same lane of the sources, so a write mask applies to it.
pub const LANEWISE: u8 = 8;
/// It is encoded with VEX and a length bit of 0, whatever the vector length.
pub const VEX_L0: u8 = 16;
/// The same, with a length bit of 1.
pub const VEX_L1: u8 = 32;
/// VEX needs the W bit too. Elsewhere a CPU ignores it, but some emulators refuse it.
pub const VEX_W: u8 = 64;
/// It works on the low 128 bits of its registers.
pub const XMM: u8 = 128;

const PLAIN: u8 = MEMORY | LANEWISE;
const SYMMETRIC: u8 = PLAIN | COMMUTES;

impl Opcode {
    #[inline]
    pub const fn has(self, flag: u8) -> bool {
        self.flags & flag != 0
    }

    /// Whether it is either of these, with any constant.
    #[inline]
    pub fn is_one_of(self, ops: Pair) -> bool {
        ops.iter().any(|op| (op.map, op.byte) == (self.map, self.byte))
    }

    pub fn commutes(self) -> bool {
        self.has(COMMUTES)
    }

    /// Whether its last source may be there.
    #[inline]
    pub fn can_read(self, memory: Memory, unit: VectorUnit) -> bool {
        match memory {
            Memory::Frame(_) | Memory::Pool(_) => self.has(MEMORY),
            Memory::Splat { wide, .. } | Memory::Param { wide, .. } | Memory::LastOffset { wide, .. } => {
                self.has(MEMORY) && unit.has_splats && wide == self.has(W)
            }
        }
    }

    pub const fn imm(self, imm: u8) -> Opcode {
        Opcode { imm: Some(imm), ..self }
    }

    pub const fn form(self, form: Form) -> Opcode {
        Opcode { form, ..self }
    }

    /// Turns `vfmadd132` into the variant that negates the product, the addend or both.
    pub const fn negating(self, product: bool, addend: bool) -> Opcode {
        Opcode { byte: self.byte + 4 * product as u8 + 2 * addend as u8, ..self }
    }

    /// Turns it into 213 for an addend that is the last source, or 231 for one that is overwritten.
    pub const fn with_addend_at(self, position: u8) -> Opcode {
        Opcode { byte: self.byte + 16 * position, ..self }
    }
}

/// The forms of an instruction for 32-bit and for 64-bit lanes.
pub type Pair = [Opcode; 2];

const fn op(prefix: u8, map: u8, byte: u8, flags: u8) -> Opcode {
    Opcode { prefix, map, byte, flags, form: Form::Plain, imm: None }
}

/// A `ps` and a `pd` instruction.
const fn float(byte: u8, flags: u8) -> Pair {
    [op(0, 1, byte, flags), op(1, 1, byte, flags | W)]
}

/// Two instructions with the prefix 66.
const fn packed(map: u8, [narrow, wide]: [u8; 2], flags: u8) -> Pair {
    [op(1, map, narrow, flags), op(1, map, wide, flags | W)]
}

/// Two instructions that only the W bit tells apart.
const fn by_w(bytes: [u8; 2], flags: u8) -> Pair {
    [op(1, 2, bytes[0], flags), op(1, 2, bytes[1], flags | W | VEX_W)]
}

/// An instruction on 16 and on 8 bits of mask registers.
const fn mask(byte: u8, flags: u8) -> Pair {
    [op(0, 1, byte, flags), op(1, 1, byte, flags)]
}

const fn in_form(form: Form, [narrow, wide]: Pair) -> Pair {
    [narrow.form(form), wide.form(form)]
}

pub const ADD: Pair = float(0x58, SYMMETRIC);
pub const MUL: Pair = float(0x59, SYMMETRIC);
pub const SUB: Pair = float(0x5c, PLAIN);
pub const DIV: Pair = float(0x5e, PLAIN);
pub const SQRT: Pair = float(0x51, PLAIN);
/// `MIN` and `MAX` give their second source if either is NaN or both are zero.
pub const MIN: Pair = float(0x5d, PLAIN);
pub const MAX: Pair = float(0x5f, PLAIN);
/// A minimum or maximum that orders the zeros and ignores a quiet NaN.
pub const RANGE: Pair = packed(3, [0x50; 2], MEMORY | COMMUTES);
pub const ROUND: Pair = packed(3, [0x08, 0x09], PLAIN);
pub const CMP: Pair = float(0xc2, MEMORY);
pub const FMA: Pair = by_w([0x98; 2], MEMORY);

pub const PADD: Pair = packed(1, [0xfe, 0xd4], SYMMETRIC);
pub const PSUB: Pair = packed(1, [0xfa, 0xfb], PLAIN);
pub const PMULL: Pair = packed(2, [0x40; 2], SYMMETRIC);
pub const PMULUDQ: Pair = packed(1, [0xf4; 2], SYMMETRIC);
pub const PABS: Pair = packed(2, [0x1e, 0x1f], PLAIN);
pub const PMINS: Pair = packed(2, [0x39; 2], SYMMETRIC);
pub const PMINU: Pair = packed(2, [0x3b; 2], SYMMETRIC);
pub const PMAXS: Pair = packed(2, [0x3d; 2], SYMMETRIC);
pub const PAND: Pair = packed(1, [0xdb; 2], SYMMETRIC);
pub const PANDN: Pair = packed(1, [0xdf; 2], PLAIN);
pub const POR: Pair = packed(1, [0xeb; 2], SYMMETRIC);
pub const PXOR: Pair = packed(1, [0xef; 2], SYMMETRIC);
pub const PTERNLOG: Pair = packed(3, [0x25; 2], MEMORY);
pub const PSLLV: Pair = by_w([0x47; 2], PLAIN);
pub const PSRLV: Pair = by_w([0x45; 2], PLAIN);
pub const PSRAV: Pair = packed(2, [0x46; 2], PLAIN);
pub const PSLL: Pair = in_form(Form::Shift(6), packed(1, [0x72, 0x73], 0));
pub const PSRL: Pair = in_form(Form::Shift(2), packed(1, [0x72, 0x73], 0));
pub const PSRA: Pair = in_form(Form::Shift(4), packed(1, [0x72; 2], 0));
pub const PCMP: Pair = packed(3, [0x1f; 2], MEMORY);
pub const PCMPU: Pair = packed(3, [0x1e; 2], MEMORY);
pub const PCMPEQ: Pair = [op(1, 1, 0x76, MEMORY | COMMUTES), op(1, 2, 0x29, MEMORY | COMMUTES)];
pub const PCMPGT: Pair = [op(1, 1, 0x66, MEMORY), op(1, 2, 0x37, MEMORY)];

// Lanes of 8 and of 16 bits, for which an operand in memory cannot be one element. Extrema are unsigned, then signed.
pub const PADD_SHORT: Pair = [op(1, 1, 0xfc, 0), op(1, 1, 0xfd, 0)];
pub const PSUB_SHORT: Pair = [op(1, 1, 0xf8, 0), op(1, 1, 0xf9, 0)];
pub const PMIN_SHORT: [Pair; 2] = [[op(1, 1, 0xda, 0), op(1, 2, 0x3a, 0)], [op(1, 2, 0x38, 0), op(1, 1, 0xea, 0)]];
pub const PMAX_SHORT: [Pair; 2] = [[op(1, 1, 0xde, 0), op(1, 2, 0x3e, 0)], [op(1, 2, 0x3c, 0), op(1, 1, 0xee, 0)]];
pub const PMULLW: Opcode = op(1, 1, 0xd5, 0);
pub const PMULHUW: Opcode = op(1, 1, 0xe4, 0);
pub const PSLLW: Opcode = op(1, 1, 0x71, 0).form(Form::Shift(6));
pub const PSRLW: Opcode = op(1, 1, 0x71, 0).form(Form::Shift(2));
pub const PSRAW: Opcode = op(1, 1, 0x71, 0).form(Form::Shift(4));
pub const PMOVSXBW: Opcode = op(1, 2, 0x20, 0);
pub const PMOVZXBW: Opcode = op(1, 2, 0x30, 0);
pub const PACKUSWB: Opcode = op(1, 1, 0x67, 0);

pub const BLENDM: Pair = packed(2, [0x65; 2], MEMORY);
pub const BLENDV: Pair = in_form(Form::Blend, packed(3, [0x4a, 0x4b], MEMORY));
pub const PBLENDD: Opcode = op(1, 3, 0x02, MEMORY);
pub const UNPCKL: Pair = float(0x14, 0);
pub const UNPCKH: Pair = float(0x15, 0);
pub const SHUFPS: Opcode = op(0, 1, 0xc6, 0);
pub const PSHUFB: Opcode = op(1, 2, 0x00, MEMORY);
pub const PERMQ: Opcode = op(1, 3, 0x00, W | VEX_W);
pub const PERM: Pair = packed(2, [0x36; 2], MEMORY);
pub const PERM2F128: Opcode = op(1, 3, 0x06, 0);
pub const PERMT2: Pair = packed(2, [0x7e; 2], MEMORY);
/// A part of a vector: of 128 bits, and of 256.
pub const EXTRACT: [Opcode; 2] = in_form(Form::Extract, packed(3, [0x19, 0x1b], 0));
pub const INSERT: [Opcode; 2] = packed(3, [0x18, 0x1a], 0);

pub const CVTDQ2PS: Opcode = op(0, 1, 0x5b, MEMORY);
pub const CVTTPS2DQ: Opcode = op(2, 1, 0x5b, MEMORY);
pub const CVTQQ2PD: Opcode = op(2, 1, 0xe6, MEMORY | W);
pub const CVTTPD2QQ: Opcode = op(1, 1, 0x7a, MEMORY | W);
pub const CVTPS2PD: Opcode = op(0, 1, 0x5a, 0);
pub const CVTDQ2PD: Opcode = op(2, 1, 0xe6, 0);
pub const CVTTPS2QQ: Opcode = op(1, 1, 0x7a, 0);
pub const CVTPD2PS: Opcode = op(1, 1, 0x5a, W);
pub const CVTTPD2DQ: Opcode = op(1, 1, 0xe6, W);
pub const CVTQQ2PS: Opcode = op(0, 1, 0x5b, W);
pub const CVTPH2PS: Opcode = op(1, 2, 0x13, 0);
/// It rounds to the nearest, ties to even.
pub const CVTPS2PH: Opcode = op(1, 3, 0x1d, 0).imm(0);
pub const PACKUSDW: Opcode = op(1, 2, 0x2b, 0);
pub const PMOVSXDQ: Opcode = op(1, 2, 0x25, 0);
pub const PMOVZXDQ: Opcode = op(1, 2, 0x35, 0);
pub const PMOVSXBD: Opcode = op(1, 2, 0x21, 0);
pub const PMOVSXWD: Opcode = op(1, 2, 0x23, 0);
pub const PMOVZXBD: Opcode = op(1, 2, 0x31, 0);
pub const PMOVZXWD: Opcode = op(1, 2, 0x33, 0);
pub const PMOVDB: Opcode = op(2, 2, 0x31, 0);
pub const PMOVDW: Opcode = op(2, 2, 0x33, 0);

pub const LOAD: Opcode = op(0, 1, 0x10, 0);
/// Loads of 4 and of 8 bytes into the start of a vector, which clear the rest.
pub const LOAD_LOW: Pair = [op(1, 1, 0x6e, XMM), op(1, 1, 0x6e, XMM | W | VEX_W)];
/// Loads of 1, 2, 4 and 8 bytes into one place among the first 16 of a vector.
pub const PINSR: [Opcode; 4] =
    [op(1, 3, 0x20, XMM), op(1, 1, 0xc4, XMM), op(1, 3, 0x22, XMM), op(1, 3, 0x22, XMM | W | VEX_W)];
/// Moves of the first 8 bytes of a vector, and of the next 8, to a general register.
pub const WORD_TO_GPR: [Opcode; 2] = [op(1, 1, 0x7e, XMM | W | VEX_W), op(1, 3, 0x16, XMM | W | VEX_W).imm(1)];
pub const STORE: Opcode = op(0, 1, 0x11, 0);
/// Stores of the first 1, 2, 4, 8 and 16 bytes of a vector.
pub const STORE_LOW: [Opcode; 5] = [
    op(1, 3, 0x14, XMM).imm(0),
    op(1, 3, 0x15, XMM).imm(0),
    op(2, 1, 0x11, XMM),
    op(1, 1, 0xd6, XMM | W),
    op(0, 1, 0x11, XMM),
];
pub const STREAM: Opcode = op(0, 1, 0x2b, 0);
pub const MOVE: Opcode = op(0, 1, 0x28, 0);
pub const BROADCAST: Pair = packed(2, [0x18, 0x19], 0);
/// Broadcasts of 1, 2, 4 and 8 bytes.
pub const SPLAT: [Opcode; 4] = [op(1, 2, 0x78, 0), op(1, 2, 0x79, 0), BROADCAST[0], BROADCAST[1]];
pub const MOVMSK: Pair = mask(0x50, 0);
pub const TESTPS: Opcode = op(1, 2, 0x0e, 0);

pub const KAND: Pair = mask(0x41, VEX_L1);
pub const KANDN: Pair = mask(0x42, VEX_L1);
pub const KOR: Pair = mask(0x45, VEX_L1);
pub const KXOR: Pair = mask(0x47, VEX_L1);
pub const KNOT: Pair = mask(0x44, VEX_L0);
pub const KMOV: Pair = mask(0x90, VEX_L0);
pub const KMOV_TO_GPR: Pair = mask(0x93, VEX_L0);
pub const KSTORE: Opcode = op(0, 1, 0x91, VEX_L0);
pub const KORTEST: Opcode = op(0, 1, 0x98, VEX_L0);
pub const KUNPCKBW: Opcode = op(1, 1, 0x4b, VEX_L1);
pub const KSHIFTRW: Opcode = op(1, 3, 0x30, VEX_L0 | VEX_W);
