//! The vector instructions that the JIT uses, as the fields of their VEX and EVEX encodings.

/// One instruction's encoding, and what may be done with its operands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Opcode {
    /// The legacy prefix: none, 66, F3 or F2 as 0 to 3.
    pub prefix: u8,
    /// The escape: 0F, 0F38 or 0F3A as 1 to 3.
    pub map: u8,
    pub byte: u8,
    pub flags: u8,
}

/// Its lanes have 64 bits, which EVEX says with the W bit.
pub(super) const W: u8 = 1;
/// The last source may be a whole vector in memory, or with EVEX one element of W's width.
pub(super) const MEMORY: u8 = 2;
/// The two sources can change places.
pub(super) const COMMUTES: u8 = 4;
/// Each lane of the result comes from the same lane of the sources, so a write mask applies to it.
pub(super) const LANEWISE: u8 = 8;
/// It is encoded with VEX and a length bit of 0, whatever the vector length.
pub(super) const VEX_L0: u8 = 16;
/// The same, with a length bit of 1.
pub(super) const VEX_L1: u8 = 32;
/// VEX needs the W bit too. Elsewhere a CPU ignores it, but some emulators refuse it.
pub(super) const VEX_W: u8 = 64;
/// It works on the low 128 bits of its registers.
pub(super) const XMM: u8 = 128;

const PLAIN: u8 = MEMORY | LANEWISE;
const SYMMETRIC: u8 = PLAIN | COMMUTES;

impl Opcode {
    #[inline]
    pub const fn has(self, flag: u8) -> bool {
        self.flags & flag != 0
    }

    /// The instruction whose opcode byte is `by` further on.
    pub const fn plus(self, by: u8) -> Opcode {
        Opcode { byte: self.byte + by, ..self }
    }
}

/// The forms of an instruction for 32-bit and for 64-bit lanes.
pub(super) type Pair = [Opcode; 2];

const fn op(prefix: u8, map: u8, byte: u8, flags: u8) -> Opcode {
    Opcode { prefix, map, byte, flags }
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

pub(super) const ADD: Pair = float(0x58, SYMMETRIC);
pub(super) const MUL: Pair = float(0x59, SYMMETRIC);
pub(super) const SUB: Pair = float(0x5c, PLAIN);
pub(super) const DIV: Pair = float(0x5e, PLAIN);
pub(super) const SQRT: Pair = float(0x51, PLAIN);
/// `MIN` and `MAX` give their second source if either is NaN or both are zero.
pub(super) const MIN: Pair = float(0x5d, PLAIN);
pub(super) const MAX: Pair = float(0x5f, PLAIN);
/// A minimum or maximum that orders the zeros and ignores a quiet NaN.
pub(super) const RANGE: Pair = packed(3, [0x50; 2], MEMORY | COMMUTES);
pub(super) const ROUND: Pair = packed(3, [0x08, 0x09], PLAIN);
pub(super) const CMP: Pair = float(0xc2, MEMORY);
/// `vfmadd132`. Add 2 to negate the addend, 4 to negate the product, and 16 or 32 for 213 or 231.
pub(super) const FMA: Pair = by_w([0x98; 2], MEMORY);

pub(super) const PADD: Pair = packed(1, [0xfe, 0xd4], SYMMETRIC);
pub(super) const PSUB: Pair = packed(1, [0xfa, 0xfb], PLAIN);
pub(super) const PMULL: Pair = packed(2, [0x40; 2], SYMMETRIC);
pub(super) const PMULUDQ: Pair = packed(1, [0xf4; 2], SYMMETRIC);
pub(super) const PABS: Pair = packed(2, [0x1e, 0x1f], PLAIN);
pub(super) const PMINS: Pair = packed(2, [0x39; 2], SYMMETRIC);
pub(super) const PMAXS: Pair = packed(2, [0x3d; 2], SYMMETRIC);
pub(super) const PAND: Pair = packed(1, [0xdb; 2], SYMMETRIC);
pub(super) const PANDN: Pair = packed(1, [0xdf; 2], PLAIN);
pub(super) const POR: Pair = packed(1, [0xeb; 2], SYMMETRIC);
pub(super) const PXOR: Pair = packed(1, [0xef; 2], SYMMETRIC);
pub(super) const PTERNLOG: Pair = packed(3, [0x25; 2], MEMORY);
pub(super) const PSLLV: Pair = by_w([0x47; 2], PLAIN);
pub(super) const PSRLV: Pair = by_w([0x45; 2], PLAIN);
pub(super) const PSRAV: Pair = packed(2, [0x46; 2], PLAIN);
/// Shifts by a constant; an opcode extension gives the direction.
pub(super) const PSHIFT: Pair = packed(1, [0x72, 0x73], 0);
pub(super) const PSRA: Pair = packed(1, [0x72; 2], 0);
pub(super) const PCMP: Pair = packed(3, [0x1f; 2], MEMORY);
pub(super) const PCMPU: Pair = packed(3, [0x1e; 2], MEMORY);
pub(super) const PCMPEQ: Pair = [op(1, 1, 0x76, MEMORY | COMMUTES), op(1, 2, 0x29, MEMORY | COMMUTES)];
pub(super) const PCMPGT: Pair = [op(1, 1, 0x66, MEMORY), op(1, 2, 0x37, MEMORY)];

pub(super) const BLENDM: Pair = packed(2, [0x65; 2], MEMORY);
pub(super) const BLENDV: Pair = [op(1, 3, 0x4a, MEMORY), op(1, 3, 0x4b, MEMORY)];
pub(super) const PBLENDD: Opcode = op(1, 3, 0x02, MEMORY);
pub(super) const UNPCKL: Pair = float(0x14, 0);
pub(super) const UNPCKH: Pair = float(0x15, 0);
pub(super) const SHUFPS: Opcode = op(0, 1, 0xc6, 0);
pub(super) const PSHUFB: Opcode = op(1, 2, 0x00, MEMORY);
pub(super) const PERMQ: Opcode = op(1, 3, 0x00, W | VEX_W);
pub(super) const PERM: Pair = packed(2, [0x36; 2], MEMORY);
pub(super) const PERMT2: Pair = packed(2, [0x7e; 2], MEMORY);
pub(super) const GATHER: Pair = by_w([0x90, 0x91], 0);
/// The upper half of a vector, for AVX2 and for AVX-512.
pub(super) const EXTRACT: [Opcode; 2] = packed(3, [0x19, 0x1b], 0);
pub(super) const INSERT: [Opcode; 2] = packed(3, [0x18, 0x1a], 0);

pub(super) const CVTDQ2PS: Opcode = op(0, 1, 0x5b, MEMORY);
pub(super) const CVTTPS2DQ: Opcode = op(2, 1, 0x5b, MEMORY);
pub(super) const CVTQQ2PD: Opcode = op(2, 1, 0xe6, MEMORY | W);
pub(super) const CVTTPD2QQ: Opcode = op(1, 1, 0x7a, MEMORY | W);
pub(super) const CVTPS2PD: Opcode = op(0, 1, 0x5a, 0);
pub(super) const CVTDQ2PD: Opcode = op(2, 1, 0xe6, 0);
pub(super) const CVTTPS2QQ: Opcode = op(1, 1, 0x7a, 0);
pub(super) const CVTPD2PS: Opcode = op(1, 1, 0x5a, W);
pub(super) const CVTTPD2DQ: Opcode = op(1, 1, 0xe6, W);
pub(super) const CVTQQ2PS: Opcode = op(0, 1, 0x5b, W);
pub(super) const PMOVSXDQ: Opcode = op(1, 2, 0x25, 0);
pub(super) const PMOVZXDQ: Opcode = op(1, 2, 0x35, 0);
pub(super) const PMOVSXBD: Opcode = op(1, 2, 0x21, 0);
pub(super) const PMOVSXWD: Opcode = op(1, 2, 0x23, 0);
pub(super) const PMOVZXBD: Opcode = op(1, 2, 0x31, 0);
pub(super) const PMOVZXWD: Opcode = op(1, 2, 0x33, 0);
pub(super) const PMOVDB: Opcode = op(2, 2, 0x31, 0);
pub(super) const PMOVDW: Opcode = op(2, 2, 0x33, 0);

pub(super) const LOAD: Opcode = op(0, 1, 0x10, 0);
pub(super) const STORE: Opcode = op(0, 1, 0x11, 0);
/// Stores of the first 1, 2, 4, 8 and 16 bytes of a vector. The first two take the number of a lane.
pub(super) const STORE_LOW: [Opcode; 5] =
    [op(1, 3, 0x14, XMM), op(1, 3, 0x15, XMM), op(2, 1, 0x11, XMM), op(1, 1, 0xd6, XMM | W), op(0, 1, 0x11, XMM)];
pub(super) const STREAM: Opcode = op(0, 1, 0x2b, 0);
pub(super) const MOVE: Opcode = op(0, 1, 0x28, 0);
pub(super) const BROADCAST: Pair = packed(2, [0x18, 0x19], 0);
/// The lanes of a mask as bits of a general register, for AVX2 and for AVX-512.
pub(super) const MASK_BITS: [Pair; 2] = [mask(0x50, 0), mask(0x93, VEX_L0)];
pub(super) const TESTPS: Opcode = op(1, 2, 0x0e, 0);

pub(super) const KAND: Pair = mask(0x41, VEX_L1);
pub(super) const KANDN: Pair = mask(0x42, VEX_L1);
pub(super) const KOR: Pair = mask(0x45, VEX_L1);
pub(super) const KXOR: Pair = mask(0x47, VEX_L1);
pub(super) const KNOT: Pair = mask(0x44, VEX_L0);
pub(super) const KMOV: Pair = mask(0x90, VEX_L0);
pub(super) const KSTORE: Opcode = op(0, 1, 0x91, VEX_L0);
pub(super) const KORTEST: Opcode = op(0, 1, 0x98, VEX_L0);
pub(super) const KUNPCKBW: Opcode = op(1, 1, 0x4b, VEX_L1);
pub(super) const KSHIFTRW: Opcode = op(1, 3, 0x30, VEX_L0 | VEX_W);
pub(super) const KXNOR: Opcode = op(0, 1, 0x46, VEX_L1);
