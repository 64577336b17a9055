//! Chooses NEON instructions for the primitives.
//!
//! An instruction's `FIRST` source is its register `N`, and its `LAST` is `M`. Patterns look through earlier
//! instructions freely, since allocation drops the ones that end up unused.

mod arithmetic;
mod convert;
mod logic;
mod lookup;
mod short;
mod shuffle;

use pointfuse_dyn::ir::{self, Op, Value};
use smallvec::SmallVec;

use super::opcodes::*;
use crate::DType;
use crate::jit::inst::{Action, FIRST, Inst, LAST, NONE, TIED, Virtual};
use crate::jit::select::{Selector, Vectors};

impl Selector<'_> {
    /// The result of a primitive that computes.
    pub fn compute(&mut self, _: Value, inst: &ir::Inst) -> Vectors {
        let [a, b, c] = inst.args;
        match inst.op {
            Op::Convert | Op::Widen => self.convert(inst),
            Op::FromHalf => self.widen_halves(self.vectors(a)),
            Op::ToHalf => {
                let packed = self.apply(TO_HALF, self.vectors(a), Vectors::default());
                self.apply(UXTL_16[0], packed, Vectors::default())
            }
            Op::Lookup(table) => self.lookup(table, self.vectors(a)),
            Op::And | Op::Or | Op::Xor | Op::Not => self.logic(inst),
            Op::Eq | Op::Ne | Op::Lt | Op::Le | Op::Below => self.compare(inst),
            Op::Select => {
                let mask = self.mask(a, inst.ty.is_wide());
                self.blend(mask, self.vectors(b), self.vectors(c))
            }
            _ if inst.ty.is_float() => self.float(inst),
            _ => self.integer(inst),
        }
    }

    /// Writes numbers to an array, from its element `first` of this step on.
    pub fn write(&mut self, array: u32, dtype: DType, first: usize, [real, imaginary]: [Vectors; 2]) {
        let (size, parts) = (dtype.size(), self.parts(real.wide));
        let mut offset = first * size;
        let mut store = |this: &mut Self, source: Virtual, bytes: usize| {
            let operation = STORE[bytes.ilog2() as usize];
            let action = Action::Store { operation, array, offset: offset as i32, bytes: bytes as u8 };
            this.out.insts.push(Inst::new(action, source, NONE));
            offset += bytes;
        };
        if self.shape.is_one_point() {
            let element = if dtype.is_complex() { self.binary(ZIP[0], real, imaginary) } else { real };
            return store(self, element.first, size);
        }
        if dtype.is_complex() {
            let halves = self.zip(real, imaginary);
            return (0..2 * parts).for_each(|i| store(self, halves[i as usize % 2].part(i / 2), 16));
        }
        let before_extending = |this: &Self, i: u32| Some(this.sources_of(UXTL_16[0], real.part(i))?[0]);
        if size == 2 && before_extending(self, 0).is_some() {
            for i in 0..parts {
                let packed = before_extending(self, i).expect("all parts are alike");
                store(self, packed, 8);
            }
            return;
        }
        // Narrower numbers are packed from as many vectors as will fit one.
        let (bytes, mut done) = (self.shape.unit.bytes_of(dtype), 0);
        while done < parts {
            let count = (1 << (parts - done).ilog2()).min(16 / bytes as u32);
            let mut vectors: SmallVec<[Virtual; 4]> = (done..done + count).map(|i| real.part(i)).collect();
            for &pack in &PACK[..(16 / bytes).ilog2() as usize] {
                let packed = |pair: &[Virtual]| self.one(false, Inst::compute(pack, pair[0], pair[pair.len() - 1]));
                vectors = vectors.chunks(2).map(packed).collect();
            }
            store(self, vectors[0], bytes * count as usize);
            done += count;
        }
    }

    /// The first and the last source of the instruction that defines a register, if that is `op` and near enough.
    fn sources_of(&self, op: Opcode, register: Virtual) -> Option<[Virtual; 2]> {
        let Inst { action, sources, .. } = self.definition(register)?;
        matches!(action, Action::Compute(known) if known == op).then_some([sources[FIRST], sources[LAST]])
    }

    /// An instruction as it is, for each part.
    fn apply(&mut self, op: Opcode, a: Vectors, b: Vectors) -> Vectors {
        self.each(a.wide, false, |_, i| Inst::compute(op, a.part(i), b.part(i)))
    }

    /// The same for one that also reads what it overwrites.
    fn apply_onto(&mut self, op: Opcode, tied: Vectors, a: Vectors, b: Vectors) -> Vectors {
        self.each(tied.wide, false, |_, i| Inst::compute(op, a.part(i), b.part(i)).with(TIED, tied.part(i)))
    }

    /// An instruction in its form for the width of `a`.
    fn binary(&mut self, op: Opcode, a: Vectors, b: Vectors) -> Vectors {
        self.apply(op.sized(a.wide), a, b)
    }

    fn unary(&mut self, op: Opcode, a: Vectors) -> Vectors {
        self.binary(op, a, Vectors::default())
    }
}
