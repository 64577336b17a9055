//! Float and integer arithmetic.

use pointfuse_dyn::ir::{self, Op, Ty, Value};

use super::super::opcodes::*;
use super::sign_bit;
use crate::jit::inst::{Action, Inst, MASK, TIED};
use crate::jit::select::{Selector, Vectors};

/// Predicates of `CMP`.
const ORDERED: u8 = 7;
const UNORDERED: u8 = 3;

impl Selector<'_> {
    pub fn float(&mut self, inst: &ir::Inst) -> Vectors {
        let [a, b, _] = inst.args.map(|arg| self.vectors(arg));
        let wide = usize::from(a.wide);
        match inst.op {
            // Sums usually outnumber products, and some CPUs have pipes for each.
            Op::Add if inst.args[0] == inst.args[1] => self.with_constant(MUL, a, inst.ty.bits_of(2.0)),
            Op::Add => self.binary(ADD, a, b),
            Op::Sub => self.binary(SUB, a, b),
            Op::Mul => self.binary(MUL, a, b),
            Op::Div => self.binary(DIV, a, b),
            Op::Sqrt => self.unary(SQRT[wide], a),
            Op::Neg => self.with_constant(PXOR, a, sign_bit(a.wide)),
            Op::Abs => self.with_constant(PAND, a, !sign_bit(a.wide)),
            Op::Round => self.unary(ROUND[wide].imm(8), a),
            Op::Floor => self.unary(ROUND[wide].imm(9), a),
            Op::Ceil => self.unary(ROUND[wide].imm(10), a),
            Op::Trunc => self.unary(ROUND[wide].imm(11), a),
            Op::Fma => {
                let [(a, minus_a), (b, minus_b), (c, minus_c)] = inst.args.map(|arg| self.without_negation(arg));
                let operation = FMA[wide].negating(minus_a != minus_b, minus_c);
                let action = Action::MultiplyAdd { operation, addend: TIED as u8 };
                self.each(a.wide, false, |_, i| Inst::new(action, a.part(i), b.part(i)).with(TIED, c.part(i)))
            }
            op => self.extremum(op, a, b, self.kernel.constant(inst.args[1]).filter(|&bits| !is_nan(inst.ty, bits))),
        }
    }

    /// The value under a negation, and whether there was one.
    fn without_negation(&self, value: Value) -> (Vectors, bool) {
        let negated = self.under(Op::Neg, value);
        (self.vectors(negated.unwrap_or(value)), negated.is_some())
    }

    /// `a < b ? a : b` and `b < a ? a : b` are just what `MIN` and `MAX` do.
    pub fn bounded(&mut self, select: &ir::Inst) -> Option<Vectors> {
        let ([mask, yes, no], is_float) = (select.args, select.ty.is_float());
        let ops = match self.kernel[mask] {
            ir::Inst { op: Op::Lt, args: [a, b, _], .. } if is_float && (a, b) == (yes, no) => MIN,
            ir::Inst { op: Op::Lt, args: [a, b, _], .. } if is_float && (a, b) == (no, yes) => MAX,
            _ => return None,
        };
        Some(self.binary(ops, self.vectors(yes), self.vectors(no)))
    }

    /// `bound` is `b`, if that is a constant and a number.
    pub fn extremum(&mut self, op: Op, a: Vectors, b: Vectors, bound: Option<u64>) -> Vectors {
        let (is_max, wide) = (op == Op::Max, usize::from(a.wide));
        let plain = if is_max { MAX } else { MIN };
        // With a bound that is neither NaN nor the losing zero's opposite, the plain instruction is right.
        if bound.is_some_and(|bits| bits != if is_max { 0 } else { sign_bit(a.wide) }) {
            return self.binary(plain, b, a);
        }
        if self.evex() {
            let nan = if bound.is_some() { a } else { self.constant(u64::MAX, a.wide) };
            return self.each(a.wide, false, |this, i| {
                let numbers = this.one(true, Inst::compute(CMP[wide].imm(ORDERED), a.part(i), b.part(i)));
                let range = Inst::compute(RANGE[wide].imm(4 + u8::from(is_max)), a.part(i), b.part(i));
                range.with(TIED, nan.part(i)).with(MASK, numbers)
            });
        }
        let (one_way, other_way) = (self.binary(plain, a, b), self.binary(plain, b, a));
        if !is_max {
            return self.binary(POR, one_way, other_way);
        }
        let (number, nan) = (self.binary(PAND, one_way, other_way), self.apply(CMP[wide].imm(UNORDERED), a, b));
        self.binary(POR, number, nan)
    }

    /// `known` is `b`, if that is a constant.
    pub fn integer(&mut self, op: Op, a: Vectors, b: Vectors, known: Option<u64>) -> Vectors {
        // AVX2 lacks most 64-bit integer instructions.
        let native = self.evex() || !a.wide;
        match op {
            Op::Add => self.binary(PADD, a, b),
            Op::Sub => self.binary(PSUB, a, b),
            Op::MulWide => self.binary(PMULUDQ, a, b),
            Op::Neg => {
                let zero = self.constant(0, a.wide);
                self.binary(PSUB, zero, a)
            }
            Op::Mul if native => self.binary(PMULL, a, b),
            Op::Mul => {
                let (high_a, high_b) = (self.shift(Op::Shr, a, 32), self.shift(Op::Shr, b, 32));
                let (left, right) = (self.binary(PMULUDQ, high_a, b), self.binary(PMULUDQ, a, high_b));
                let cross = self.binary(PADD, left, right);
                let (high, low) = (self.shift(Op::Shl, cross, 32), self.binary(PMULUDQ, a, b));
                self.binary(PADD, high, low)
            }
            Op::Abs if native => self.unary(PABS[usize::from(a.wide)], a),
            Op::Abs => {
                let negative = self.negative(a);
                self.negate_where(negative, a)
            }
            Op::Min | Op::Max if native => self.binary(if op == Op::Min { PMINS } else { PMAXS }, a, b),
            Op::Min | Op::Max => {
                let greater = self.binary(PCMPGT, a, b);
                if op == Op::Min { self.blend(greater, b, a) } else { self.blend(greater, a, b) }
            }
            Op::Sar if !native => {
                let negative = self.negative(a);
                let flipped = self.binary(PXOR, a, negative);
                let shifted = self.binary(PSRLV, flipped, b);
                self.binary(PXOR, shifted, negative)
            }
            _ => match known {
                Some(count) => self.shift(op, a, count),
                None if op == Op::Shl => self.binary(PSLLV, a, b),
                None => self.binary(if op == Op::Shr { PSRLV } else { PSRAV }, a, b),
            },
        }
    }

    pub fn shift(&mut self, direction: Op, a: Vectors, count: u64) -> Vectors {
        let ops = match direction {
            Op::Shl => PSLL,
            Op::Shr => PSRL,
            _ => PSRA,
        };
        self.unary(ops[usize::from(a.wide)].imm(count.min(64) as u8), a)
    }

    /// With AVX2, all ones in the lanes whose sign bit is set.
    pub fn negative(&mut self, a: Vectors) -> Vectors {
        let zero = self.constant(0, a.wide);
        self.binary(PCMPGT, zero, a)
    }

    pub fn negate_where(&mut self, ones: Vectors, a: Vectors) -> Vectors {
        let flipped = self.binary(PXOR, a, ones);
        self.binary(PSUB, flipped, ones)
    }
}

fn is_nan(ty: Ty, bits: u64) -> bool {
    bits & !ty.sign_bit() > ty.bits_of(f64::INFINITY)
}
