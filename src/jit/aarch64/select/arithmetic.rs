//! Float and integer arithmetic.

use pointfuse_dyn::ir::{self, Op, Value};

use super::super::opcodes::*;
use crate::jit::inst::{Inst, NONE, TIED, Virtual};
use crate::jit::select::{Selector, Vectors};

impl Selector<'_> {
    pub fn float(&mut self, inst: &ir::Inst) -> Vectors {
        let [a, b, c] = inst.args.map(|arg| self.vectors(arg));
        match inst.op {
            Op::Add => self.each(a.wide, false, |this, i| this.float_sum(a.part(i), b.part(i), a.wide)),
            Op::Sub => self.binary(FSUB, a, b),
            Op::Mul => self.binary(FMUL, a, b),
            Op::Div => self.binary(FDIV, a, b),
            // These two pass NaN on, and put -0 below +0, just as the primitives do.
            Op::Min => self.binary(FMIN, a, b),
            Op::Max => self.binary(FMAX, a, b),
            Op::Sqrt => self.unary(FSQRT, a),
            Op::Neg => self.unary(FNEG, a),
            Op::Abs => self.unary(FABS, a),
            Op::Round => self.unary(FRINTN, a),
            Op::Floor => self.unary(FRINTM, a),
            Op::Ceil => self.unary(FRINTP, a),
            Op::Trunc => self.unary(FRINTZ, a),
            Op::Fma => {
                let [left, right] =
                    [0, 1].map(|at| self.under(Op::Neg, inst.args[at]).map(|inner| self.vectors(inner)));
                let op = if left.is_some() == right.is_some() { FMLA } else { FMLS };
                self.apply_onto(op.sized(c.wide), c, left.unwrap_or(a), right.unwrap_or(b))
            }
            op => unreachable!("{op:?} does not apply to floats"),
        }
    }

    /// A level of a sum adds the even lanes of two vectors to their odd ones, and one instruction does all that.
    fn float_sum(&self, a: Virtual, b: Virtual, wide: bool) -> Inst {
        match self.sources_of(UZP[0].sized(wide), a) {
            Some([low, high]) if self.sources_of(UZP[1].sized(wide), b) == Some([low, high]) => {
                Inst::compute(FADDP.sized(wide), low, high)
            }
            _ => Inst::compute(FADD.sized(wide), a, b),
        }
    }

    /// Whether this is a product of narrow integers that nothing else reads.
    fn is_lone_product(&self, value: Vectors) -> bool {
        self.is_local(value) && self.sources_of(MUL, value.first).is_some()
    }

    pub fn integer(&mut self, inst: &ir::Inst) -> Vectors {
        let [a, b, _] = inst.args.map(|arg| self.vectors(arg));
        match inst.op {
            Op::Add => match [(a, b), (b, a)].into_iter().find(|&(term, _)| self.is_lone_product(term)) {
                Some((product, other)) => self.each(false, false, |this, i| {
                    let [left, right] = this.sources_of(MUL, product.part(i)).expect("all parts are alike");
                    Inst::compute(MLA, left, right).with(TIED, other.part(i))
                }),
                None => self.binary(ADD, a, b),
            },
            Op::Sub => self.binary(SUB, a, b),
            Op::Neg => self.unary(NEG, a),
            Op::Abs => self.unary(ABS, a),
            Op::Mul if !a.wide => self.apply(MUL, a, b),
            Op::Mul | Op::MulWide => self.wide_product(inst),
            Op::Min | Op::Max if !a.wide => self.apply(if inst.op == Op::Min { SMIN } else { SMAX }, a, b),
            Op::Min | Op::Max => {
                let takes_a = if inst.op == Op::Min { self.binary(CMGT, b, a) } else { self.binary(CMGT, a, b) };
                self.apply_onto(BSL, takes_a, a, b)
            }
            Op::Shl | Op::Shr | Op::Sar => match self.kernel.constant(inst.args[1]) {
                Some(count) => self.shift(inst.op, a, count),
                None => self.shift_each(inst.op, a, b),
            },
            op => unreachable!("{op:?} does not apply to integers"),
        }
    }

    pub fn shift(&mut self, direction: Op, a: Vectors, count: u64) -> Vectors {
        // The count of a shift to the left is less than the bits of a lane, and one to the right is not 0.
        let bits = 32 << u32::from(a.wide);
        let op = match (direction, count.min(bits as u64) as i32) {
            (Op::Shl, count) if count < bits => SHL.with(LEFT, bits + count),
            (_, 0) => SHL.with(LEFT, bits),
            (Op::Sar, count) => SSHR.with(RIGHT, 2 * bits - count),
            (_, count) => USHR.with(RIGHT, 2 * bits - count),
        };
        self.unary(op, a)
    }

    /// The instructions take the low byte of a count as signed, and shift right if it is negative.
    fn shift_each(&mut self, direction: Op, a: Vectors, counts: Vectors) -> Vectors {
        let up_to_127 = if a.wide {
            let saturated = self.unary(UQSHL.with(LEFT, 64 + 57), counts);
            self.shift(Op::Shr, saturated, 57)
        } else {
            let most = self.constant(127, false);
            self.apply(UMIN, counts, most)
        };
        let counts = if direction == Op::Shl { up_to_127 } else { self.unary(NEG, up_to_127) };
        self.binary(if direction == Op::Sar { SSHL } else { USHL }, a, counts)
    }

    /// NEON multiplies only 32 bits by 32. So the halves of each two wide vectors are collected in narrow ones.
    fn wide_product(&mut self, inst: &ir::Inst) -> Vectors {
        let ([a, b, _], mut lows, mut crossed) = (inst.args, [NONE; 2], NONE);
        self.each(true, false, |this, i| {
            if i % 2 == 0 {
                lows = [a, b].map(|factor| this.halves(factor, i, false));
            }
            let side = i as usize % 2;
            if inst.op == Op::MulWide {
                return Inst::compute(UMULL[side], lows[0], lows[1]);
            }
            if i % 2 == 0 {
                let highs = [a, b].map(|factor| this.halves(factor, i, true));
                crossed = this.one(false, Inst::compute(MUL, highs[0], lows[1]));
                if this.kernel.constant(b).is_none_or(|bits| bits >> 32 != 0) {
                    crossed = this.one(false, Inst::compute(MLA, lows[0], highs[1]).with(TIED, crossed));
                }
            }
            let high = this.one(false, Inst::compute(SHLL[side], crossed, NONE));
            Inst::compute(UMLAL[side], lows[0], lows[1]).with(TIED, high)
        })
    }

    /// The low or the high halves of the lanes of a wide value's part and of the next, if there is one.
    fn halves(&mut self, value: Value, part: u32, is_high: bool) -> Virtual {
        if let Some(bits) = self.kernel.constant(value) {
            return self.constant(if is_high { bits >> 32 } else { bits }, false).first;
        }
        let (vectors, next) = (self.vectors(value), (part + 1).min(self.parts(true) - 1));
        self.one(false, Inst::compute(UZP[usize::from(is_high)], vectors.part(part), vectors.part(next)))
    }
}
