//! Reading inputs and writing outputs.

use pointfuse_dyn::ir::{Ty, Value};

use super::super::inst::{Form, Inst, NONE, Reg, TIED};
use super::super::opcodes::*;
use super::{Group, Selector};
use crate::DType;

impl Selector<'_> {
    /// The bytes of an array of `dtype` that one vector of lanes stands for.
    fn access(&self, dtype: DType) -> u8 {
        (self.width.bytes() * dtype.size().min(4) / 4) as u8
    }

    pub(super) fn load(&mut self, slot: u32, imaginary: bool) -> Group {
        let dtype = self.kernel.inputs()[slot as usize];
        let (wide, size, bytes) = (Ty::of(dtype).is_wide(), dtype.size() as u8, self.access(dtype));
        let op = match dtype {
            DType::I8 => PMOVSXBD,
            DType::I16 => PMOVSXWD,
            DType::U8 | DType::Bool => PMOVZXBD,
            DType::U16 => PMOVZXWD,
            _ => LOAD,
        };
        let read = |this: &mut Self, every: u32, first: u32| {
            let form = |i: u32| Form::Load { size, bytes, part: (first + every * i) as u8 };
            this.each(wide, false, |_, i| Inst { extra: slot, ..Inst::new(form(i), op, NONE, NONE) })
        };
        let value = if self.one_point {
            self.param(2 * slot + u32::from(imaginary), wide)
        } else if dtype.is_complex() {
            let (low, high) = (read(self, 2, 0), read(self, 2, 1));
            self.unzip(low, high, imaginary)
        } else {
            read(self, 1, 0)
        };
        if dtype == DType::Bool { self.nonzero(value) } else { value }
    }

    pub(super) fn store(&mut self, output: u32, value: Value, imaginary: Value) {
        let dtype = self.kernel.outputs()[output as usize];
        let (size, bytes) = (dtype.size() as u8, self.access(dtype));
        let array = self.kernel.inputs().len() as u32 + output;
        let write = |this: &mut Self, op: Opcode, part: u32, reg: Reg| {
            let inst = Inst::new(Form::Store { size, bytes, part: part as u8 }, op, reg, NONE);
            this.out.insts.push(Inst { extra: array, ..inst });
        };
        let mut group = self.group(value);
        if dtype.is_complex() {
            let halves = self.zip(group, self.group(imaginary));
            return (0..2 * self.parts(group.wide))
                .for_each(|i| write(self, STORE, i, halves[i as usize % 2].part(i / 2)));
        }
        if dtype == DType::Bool {
            let (mask, one, zero) = (self.mask(value, false), self.constant(1, false), self.constant(0, false));
            group = self.blend(mask, one, zero);
        }
        let op = match (size, self.evex()) {
            (1, true) => PMOVDB,
            (2, true) => PMOVDW,
            (1 | 2, false) => {
                // The low bytes go to the start of each half of the vector, and then the halves together.
                let picks = if size == 1 { [0x0c08_0400; 2] } else { [0x0504_0100, 0x0d0c_0908] };
                let picks = self.vector(false, |lane| picks[lane % 2]);
                let packed = self.apply(PSHUFB, group, picks, None);
                let joins = self.vector(false, |lane| if size == 1 { [0, 4, 0, 0] } else { [0, 1, 4, 5] }[lane % 4]);
                group = self.binary(PERM, joins, packed);
                if size == 1 { STORE_8 } else { STORE_16 }
            }
            _ => STORE,
        };
        (0..self.parts(group.wide)).for_each(|i| write(self, op, i, group.part(i)));
    }

    /// The lanes of `even` and `odd` in turn: the first half of them, and the second.
    fn zip(&mut self, even: Group, odd: Group) -> [Group; 2] {
        if self.evex() {
            let lanes = 16 >> usize::from(even.wide);
            return [0, lanes / 2].map(|start| {
                let picks = self.vector(even.wide, |lane| (start + lane / 2 + lane % 2 * lanes) as u64);
                self.permute_two(picks, even, odd)
            });
        }
        let [even, odd] = [even, odd].map(|group| self.unary(PERMQ, group, Some(0xd8)));
        [UNPCKL, UNPCKH].map(|ops| self.binary(ops, even, odd))
    }

    /// With AVX-512, the lanes that `picks` chooses from `low` followed by `high`.
    pub(super) fn permute_two(&mut self, picks: Group, low: Group, high: Group) -> Group {
        let op = PERMT2[usize::from(picks.wide)];
        self.each(picks.wide, false, |_, i| {
            Inst::new(Form::Plain, op, picks.part(i), high.part(i)).with(TIED, low.part(i))
        })
    }
}
