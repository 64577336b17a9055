//! Conversions between number types.

use pointfuse_dyn::ir::{self, Op, Ty, Value};

use super::super::opcodes::*;
use crate::DType;
use crate::jit::inst::{Action, Inst, LAST, NONE, Virtual};
use crate::jit::select::{Selector, Vectors};

impl Selector<'_> {
    pub fn convert(&mut self, inst: &ir::Inst) -> Vectors {
        let a = self.vectors(inst.args[0]);
        match (self.kernel[inst.args[0]].ty, inst.ty, self.evex()) {
            (Ty::I32, Ty::I64, _) => self.widen(if inst.op == Op::Widen { PMOVZXDQ } else { PMOVSXDQ }, a),
            (Ty::I32, Ty::F32, _) => self.unary(CVTDQ2PS, a),
            (Ty::I32, _, _) => self.widen(CVTDQ2PD, a),
            (Ty::F32, Ty::I32, _) => self.unary(CVTTPS2DQ, a),
            (Ty::F32, Ty::F64, _) => self.widen(CVTPS2PD, a),
            (Ty::F32, _, true) => self.widen(CVTTPS2QQ, a),
            (Ty::F32, _, false) => {
                let double = self.widen(CVTPS2PD, a);
                self.f64_to_i64(double)
            }
            (Ty::I64, Ty::I32, _) => self.low_halves(a),
            (Ty::I64, Ty::F32, true) => self.narrow(CVTQQ2PS, a),
            (Ty::I64, Ty::F32, false) => self.i64_to_f32(a),
            (Ty::I64, _, true) => self.unary(CVTQQ2PD, a),
            (Ty::I64, _, false) if self.has_no_low_half(inst.args[0]) => self.high_half_to_f64(a, 0.0),
            (Ty::I64, _, false) => self.i64_to_f64(a),
            (_, Ty::I32, _) => self.narrow(CVTTPD2DQ, a),
            (_, Ty::F32, _) => self.narrow(CVTPD2PS, a),
            (_, _, true) => self.unary(CVTTPD2QQ, a),
            (_, _, false) => self.f64_to_i64(a),
        }
    }

    /// The `f32`s that have the values of the `f16`s in these lanes.
    pub fn widen_halves(&mut self, bits: Vectors) -> Vectors {
        let just_loaded = |this: &Self, part| match this.definition(bits.part(part))?.action {
            Action::Load { array, offset, dtype: DType::U16 } => {
                Some(Action::Load { array, offset, dtype: DType::F16 })
            }
            _ => None,
        };
        // A later load could find that an output has overwritten the elements.
        let is_last = self.position(bits.part(self.parts(false) - 1)) + 1 == self.out.insts.len();
        if is_last && just_loaded(self, 0).is_some() {
            return self.each(false, false, |this, i| {
                Inst::new(just_loaded(this, i).expect("all parts are alike"), NONE, NONE)
            });
        }
        let packed = if self.evex() {
            self.unary(PMOVDW.form(Form::Extract), bits)
        } else {
            let in_each_half = self.apply(PACKUSDW, bits, bits);
            self.unary(PERMQ.imm(0x08), in_each_half)
        };
        self.unary(CVTPH2PS, packed)
    }

    /// The `f32`s that have been rounded to the `f16`s in this register, if they are near enough to be used again.
    pub fn before_narrowing(&self, bits: Virtual) -> Option<Virtual> {
        let source = |register, expected: Opcode| match self.definition(register)? {
            Inst { action: Action::Compute(op), sources, .. } if op == expected => Some(sources[LAST]),
            _ => None,
        };
        source(source(bits, PMOVZXWD)?, CVTPS2PH.form(Form::Extract))
    }

    /// Applies an instruction that makes a whole vector from half of one.
    pub fn widen(&mut self, op: Opcode, a: Vectors) -> Vectors {
        let extract = EXTRACT[usize::from(self.evex())];
        self.each(true, false, |this, i| {
            let half = match i % 2 {
                0 => a.part(i / 2),
                _ => this.one(false, Inst::compute(extract.imm(1), NONE, a.part(i / 2))),
            };
            Inst::compute(op, NONE, half)
        })
    }

    /// Applies an instruction that makes half a vector from a whole one.
    fn narrow(&mut self, op: Opcode, a: Vectors) -> Vectors {
        let (halves, insert) = (self.unary(op, a), INSERT[usize::from(self.evex())]);
        self.each(false, false, |_, i| Inst::compute(insert.imm(1), halves.part(2 * i), halves.part(2 * i + 1)))
    }

    /// The low 32 bits of each 64-bit lane.
    pub fn low_halves(&mut self, a: Vectors) -> Vectors {
        let even = Vectors { stride: 2 * a.stride, wide: false, ..a };
        self.unzip(even, Vectors { first: a.part(1), ..even }, false)
    }

    /// Each half of the integer becomes the low bits of a float with a known exponent, which is then
    /// taken away exactly; adding the two rounds once.
    fn i64_to_f64(&mut self, a: Vectors) -> Vectors {
        let two_52 = 2_f64.powi(52);
        let low = self.with_constant(PAND, a, 0xffff_ffff);
        let (low, high) = (self.with_constant(POR, low, two_52.to_bits()), self.high_half_to_f64(a, two_52));
        self.binary(ADD, high, low)
    }

    /// The integer without its low 32 bits, and with `less` taken away.
    fn high_half_to_f64(&mut self, a: Vectors, less: f64) -> Vectors {
        let (high, two_84) = (self.shift(Op::Shr, a, 32), 2_f64.powi(84));
        let high = self.with_constant(PXOR, high, two_84.to_bits() | 1 << 31);
        self.with_constant(SUB, high, (two_84 + 2_f64.powi(63) + less).to_bits())
    }

    /// Whether the low 32 bits of an integer have just been cleared, as those of a float's exponent field are.
    fn has_no_low_half(&self, value: Value) -> bool {
        let ir::Inst { op, args: [_, mask, _], .. } = self.kernel[value];
        op == Op::And && self.kernel.constant(mask).is_some_and(|bits| bits as u32 == 0)
    }

    /// Beyond 2^53, the low 11 bits are folded into one sticky bit, so that going through `f64` is exact.
    fn i64_to_f32(&mut self, a: Vectors) -> Vectors {
        let low = self.with_constant(PAND, a, 0x7ff);
        let carry = self.with_constant(PADD, low, 0x7ff);
        let sticky = self.binary(POR, a, carry);
        let folded = self.with_constant(PAND, sticky, !0x7ff);
        let centred = self.with_constant(PADD, a, 1 << 53);
        let beyond = self.shift(Op::Shr, centred, 54);
        let small = self.with_constant(PCMPEQ, beyond, 0);
        let exact = self.blend(small, a, folded);
        let double = self.i64_to_f64(exact);
        self.narrow(CVTPD2PS, double)
    }

    /// Shifts the significand into place from the top of the lane.
    fn f64_to_i64(&mut self, a: Vectors) -> Vectors {
        let fraction = self.shift(Op::Shl, a, 11);
        let significand = self.with_constant(POR, fraction, 1 << 63);
        let top = self.shift(Op::Shr, a, 52);
        let (exponent, widest) = (self.with_constant(PAND, top, 0x7ff), self.constant(1023 + 63, true));
        let count = self.binary(PSUB, widest, exponent);
        let (magnitude, negative) = (self.binary(PSRLV, significand, count), self.negative(a));
        self.negate_where(negative, magnitude)
    }
}
