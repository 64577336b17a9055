//! Chooses x86 instructions for the primitives.
//!
//! Patterns repeat or look through earlier instructions freely, since allocation drops the ones that end up unused.

mod arithmetic;
mod convert;
mod logic;
mod lookup;
mod piecewise;
mod short;
mod shuffle;

use pointfuse_dyn::ir::{self, Op, Value};

use super::has_evex;
use super::opcodes::*;
use crate::DType;
use crate::jit::inst::{Action, Inst, NONE, Virtual};
use crate::jit::select::{Selector, Vectors};

impl Selector<'_> {
    /// The result of a primitive that computes.
    pub fn compute(&mut self, value: Value, inst: &ir::Inst) -> Vectors {
        let [a, b, c] = inst.args;
        match inst.op {
            Op::Convert | Op::Widen => self.convert(inst),
            Op::FromHalf => self.widen_halves(self.vectors(a)),
            Op::ToHalf => {
                let packed = self.unary(CVTPS2PH.form(Form::Extract), self.vectors(a));
                self.unary(PMOVZXWD, packed)
            }
            Op::Lookup(table) => self.piecewise(value).unwrap_or_else(|| self.lookup(table, self.vectors(a))),
            Op::And | Op::Or | Op::Xor | Op::Not => self.logic(inst),
            Op::Eq | Op::Ne | Op::Lt | Op::Le | Op::Below => self.compare(inst, false),
            Op::Select => self.bounded(inst).unwrap_or_else(|| {
                let mask = self.mask(a, inst.ty.is_wide());
                self.blend(mask, self.vectors(b), self.vectors(c))
            }),
            _ if inst.ty.is_float() => self.float(inst),
            op => self.integer(op, self.vectors(a), self.vectors(b), self.kernel.constant(b)),
        }
    }

    /// Writes numbers to an array, from its element `first` of this step on.
    pub fn write(&mut self, array: u32, dtype: DType, first: usize, [real, imaginary]: [Vectors; 2]) {
        let (size, parts, is_one_point) = (dtype.size(), self.parts(real.wide), self.shape.is_one_point());
        let bytes = if is_one_point { size } else { self.shape.unit.bytes_of(dtype) };
        let store = |this: &mut Self, operation: Opcode, part: u32, source: Virtual| {
            let offset = (first * size + part as usize * bytes) as i32;
            this.out.insts.push(Inst::new(
                Action::Store { operation, array, offset, bytes: bytes as u8 },
                source,
                NONE,
            ));
        };
        let store_low = || STORE_LOW[bytes.ilog2() as usize];
        if is_one_point {
            let element = if dtype.is_complex() { self.binary(UNPCKL, real, imaginary) } else { real };
            return store(self, store_low(), 0, element.first);
        }
        if dtype.is_complex() {
            let halves = self.zip(real, imaginary);
            return (0..2 * parts).for_each(|i| store(self, STORE, i, halves[i as usize % 2].part(i / 2)));
        }
        if size == 2 && self.before_narrowing(real.first).is_some() {
            return (0..parts).for_each(|i| {
                let single = self.before_narrowing(real.part(i)).expect("all parts are alike");
                store(self, CVTPS2PH, i, single);
            });
        }
        let (op, value) = match (size, self.evex()) {
            (1, true) => (PMOVDB, real),
            (2, true) => (PMOVDW, real),
            (1 | 2, false) => {
                // The low bytes go to the start of each half of the vector, and then the halves together.
                let picks = if size == 1 { [0x0c08_0400; 2] } else { [0x0504_0100, 0x0d0c_0908] };
                let picks = self.constant_lanes(false, |lane| picks[lane % 2]);
                let packed = self.apply(PSHUFB, real, picks);
                let joins = if size == 1 { [0, 4, 0, 0] } else { [0, 1, 4, 5] };
                let joins = self.constant_lanes(false, |lane| joins[lane % 4]);
                (store_low(), self.binary(PERM, joins, packed))
            }
            _ => (STORE, real),
        };
        (0..parts).for_each(|i| store(self, op, i, value.part(i)));
    }

    fn evex(&self) -> bool {
        has_evex(self.shape.unit)
    }

    fn apply(&mut self, op: Opcode, a: Vectors, b: Vectors) -> Vectors {
        self.each(a.wide, false, |_, i| Inst::compute(op, a.part(i), b.part(i)))
    }

    fn unary(&mut self, op: Opcode, a: Vectors) -> Vectors {
        self.apply(op, Vectors::uniform(NONE, a.wide), a)
    }

    fn binary(&mut self, ops: Pair, a: Vectors, b: Vectors) -> Vectors {
        self.apply(ops[usize::from(a.wide)], a, b)
    }

    fn with_constant(&mut self, ops: Pair, a: Vectors, bits: u64) -> Vectors {
        let constant = self.constant(bits, a.wide);
        self.binary(ops, a, constant)
    }
}

const fn sign_bit(wide: bool) -> u64 {
    if wide { 1 << 63 } else { 1 << 31 }
}
