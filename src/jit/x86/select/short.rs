//! Lanes of 8 and 16 bits.

use pointfuse_dyn::ir::Op;

use super::super::opcodes::*;
use crate::jit::inst::{Inst, NONE, Virtual};
use crate::jit::select::{Selector, ShortOp, Vectors};

impl Selector<'_> {
    pub fn short_operation(&mut self, op: ShortOp, a: Vectors, b: Vectors) -> Vectors {
        let ops = match op {
            ShortOp::Add => PADD_SHORT,
            ShortOp::Sub => PSUB_SHORT,
            ShortOp::Mul => [PMULLW; 2],
            ShortOp::MulHigh => [PMULHUW; 2],
            ShortOp::Min { signed } => PMIN_SHORT[usize::from(signed)],
            ShortOp::Max { signed } => PMAX_SHORT[usize::from(signed)],
            ShortOp::And => [PAND[0]; 2],
            ShortOp::Or => [POR[0]; 2],
            ShortOp::Xor => [PXOR[0]; 2],
        };
        self.binary(ops, a, b)
    }

    /// Shifts lanes of 16 bits by less than that.
    pub fn short_shift(&mut self, direction: Op, a: Vectors, count: u8) -> Vectors {
        let op = match direction {
            Op::Shl => PSLLW,
            Op::Shr => PSRLW,
            _ => PSRAW,
        };
        self.unary(op.imm(count), a)
    }

    /// The first short lane of a register, in every lane.
    pub fn short_copies(&mut self, register: Virtual, wide: bool) -> Vectors {
        Vectors::uniform(self.one(false, Inst::compute(SPLAT[usize::from(wide)], NONE, register)), wide)
    }

    pub fn widen_bytes(&mut self, a: Vectors, signed: bool) -> Vectors {
        self.widen(if signed { PMOVSXBW } else { PMOVZXBW }, a)
    }

    pub fn low_bytes(&mut self, a: Vectors) -> Vectors {
        let mask = self.short_constant(0xff, true);
        let low = self.apply(PAND[0], a, mask);
        // Each 128 bits of a packed vector have 64 from the first source and 64 from the second.
        let packed = self.each(false, false, |_, i| Inst::compute(PACKUSWB, low.part(2 * i), low.part(2 * i + 1)));
        if !self.evex() {
            return self.unary(PERMQ.imm(0xd8), packed);
        }
        let order = self.constant_lanes(true, |lane| (2 * lane % 8 + lane / 4) as u64);
        self.apply(PERM[1], Vectors { wide: false, ..order }, packed)
    }
}
