//! Lanes of 8 and 16 bits.

use pointfuse_dyn::ir::Op;

use super::super::opcodes::*;
use crate::jit::inst::{Inst, NONE, Virtual};
use crate::jit::select::{Selector, ShortOp, Vectors};

impl Selector<'_> {
    pub fn short_operation(&mut self, op: ShortOp, a: Vectors, b: Vectors) -> Vectors {
        let ops = match op {
            ShortOp::Add => ADD_SHORT,
            ShortOp::Sub => SUB_SHORT,
            ShortOp::Mul => [MUL_SHORT; 2],
            ShortOp::MulHigh => {
                let [low, high] = UMULL_SHORT.map(|op| self.apply(op, a, b));
                return self.apply(ODD_SHORTS, low, high);
            }
            ShortOp::Min { signed: true } => SMIN_SHORT,
            ShortOp::Min { signed: false } => UMIN_SHORT,
            ShortOp::Max { signed: true } => SMAX_SHORT,
            ShortOp::Max { signed: false } => UMAX_SHORT,
            ShortOp::And => [AND; 2],
            ShortOp::Or => [ORR; 2],
            ShortOp::Xor => [EOR; 2],
        };
        self.apply(ops[usize::from(a.wide)], a, b)
    }

    /// Shifts lanes of 16 bits by less than that. To NEON, a negative count means a shift to the right.
    pub fn short_shift(&mut self, direction: Op, a: Vectors, count: u8) -> Vectors {
        let count = self.short_constant(if direction == Op::Shl { count } else { count.wrapping_neg() }.into(), true);
        self.apply(if direction == Op::Sar { SSHL_SHORT } else { USHL_SHORT }, a, count)
    }

    /// The first short lane of a register, in every lane.
    pub fn short_copies(&mut self, register: Virtual, wide: bool) -> Vectors {
        Vectors::uniform(self.one(false, Inst::compute(DUP_SHORT[usize::from(wide)], register, NONE)), wide)
    }

    pub fn widen_bytes(&mut self, a: Vectors, signed: bool) -> Vectors {
        self.widen(if signed { SXTL_8 } else { UXTL_8 }, a)
    }

    pub fn low_bytes(&mut self, a: Vectors) -> Vectors {
        self.each(false, false, |_, i| Inst::compute(PACK[1], a.part(2 * i), a.part(2 * i + 1)))
    }
}
