//! Conversions between number types.

use pointfuse_dyn::ir::{self, Op, Ty};

use super::super::opcodes::*;
use crate::DType;
use crate::jit::inst::{Action, Inst, NONE, TIED};
use crate::jit::select::{Selector, Vectors};

impl Selector<'_> {
    pub fn convert(&mut self, inst: &ir::Inst) -> Vectors {
        let a = self.vectors(inst.args[0]);
        match (self.kernel[inst.args[0]].ty, inst.ty) {
            (Ty::I32, Ty::F32) | (Ty::I64, Ty::F64) => self.unary(SCVTF, a),
            (Ty::F32, Ty::I32) | (Ty::F64, Ty::I64) => self.unary(FCVTZS, a),
            (Ty::I32, Ty::I64) => self.widen(if inst.op == Op::Widen { UXTL } else { SXTL }, a),
            (Ty::I64, Ty::I32) => self.low_halves(a),
            (Ty::F32, Ty::F64) => self.widen(FCVTL, a),
            (Ty::F64, Ty::F32) => self.narrow_floats(a),
            (Ty::I32, Ty::F64) => {
                let long = self.widen(SXTL, a);
                self.unary(SCVTF, long)
            }
            (Ty::F32, Ty::I64) => {
                let double = self.widen(FCVTL, a);
                self.unary(FCVTZS, double)
            }
            (Ty::F64, Ty::I32) => {
                let long = self.unary(FCVTZS, a);
                self.low_halves(long)
            }
            (Ty::I64, Ty::F32) => self.i64_to_f32(a),
            (from, to) => unreachable!("there is no conversion from {from:?} to {to:?}"),
        }
    }

    /// The `f32`s that have the values of the `f16`s in these lanes.
    pub fn widen_halves(&mut self, bits: Vectors) -> Vectors {
        let action = self.definition(bits.first).filter(|_| self.is_local(bits)).map(|inst| inst.action);
        if !matches!(action, Some(Action::Load { dtype: DType::U16, .. })) {
            let packed = self.apply(PACK[0], bits, bits);
            return self.apply(FROM_HALF[0], packed, Vectors::default());
        }
        // Nothing else reads the integers, so their loads can give floats instead.
        for part in 0..self.parts(false) {
            let position = self.position(bits.part(part));
            if let Action::Load { dtype, .. } = &mut self.out.insts[position].action {
                *dtype = DType::F16;
            }
        }
        bits
    }

    /// Applies the two instructions that each make a whole vector from half of one.
    pub fn widen(&mut self, ops: [Opcode; 2], a: Vectors) -> Vectors {
        self.each(true, false, |_, i| Inst::compute(ops[i as usize % 2], a.part(i / 2), NONE))
    }

    fn narrow_floats(&mut self, a: Vectors) -> Vectors {
        self.each(false, false, |this, i| {
            let low = this.one(false, Inst::compute(FCVTN[0], a.part(2 * i), NONE));
            Inst::compute(FCVTN[1], a.part(2 * i + 1), NONE).with(TIED, low)
        })
    }

    /// The low 32 bits of each 64-bit lane.
    pub fn low_halves(&mut self, a: Vectors) -> Vectors {
        self.each(false, false, |_, i| Inst::compute(UZP[0], a.part(2 * i), a.part(2 * i + 1)))
    }

    /// Going through `f64` would round an integer twice if it is beyond 2^53 and has any of its low 11 bits set. Such a
    /// one moves to the middle of its run of 4096, which `f64` holds, and all of which rounds to the same `f32`.
    fn i64_to_f32(&mut self, a: Vectors) -> Vectors {
        let [limit, lost, run, middle] = [1 << 53, 0x7ff, 0xfff, 0x800].map(|bits| self.constant(bits, true));
        let magnitude = self.unary(ABS, a);
        let (is_large, has_low_bits) = (self.binary(CMHI, magnitude, limit), self.binary(CMTST, a, lost));
        let moves = self.apply(AND, is_large, has_low_bits);
        let replaced = self.apply(AND, moves, run);
        let exact = self.apply_onto(BSL, replaced, middle, a);
        let double = self.unary(SCVTF, exact);
        self.narrow_floats(double)
    }
}
