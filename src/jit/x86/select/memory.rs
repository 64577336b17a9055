//! Reading inputs and writing outputs.

use pointfuse_dyn::ir::{Ty, Value};

use super::super::inst::{Form, Inst, NONE, Reg};
use super::super::opcodes::*;
use super::shuffle::Picks;
use super::{Group, Selector};
use crate::DType;
use crate::array::access::Access;

impl Selector<'_> {
    /// The bytes of an array of `dtype` that one vector of lanes stands for.
    fn vector_bytes(&self, dtype: DType) -> usize {
        self.width.bytes() * dtype.size().min(4) / 4
    }

    /// The instruction that reads one vector, `offset` bytes from the input's element for the step's first point.
    fn read(&self, slot: u32, offset: isize) -> Inst {
        let dtype = self.kernel.inputs()[slot as usize];
        let op = match dtype {
            DType::I8 => PMOVSXBD,
            DType::I16 => PMOVSXWD,
            DType::U8 | DType::Bool => PMOVZXBD,
            DType::U16 => PMOVZXWD,
            _ => LOAD,
        };
        let form = Form::Load { bytes: self.vector_bytes(dtype) as u8, offset: offset as i32 };
        Inst { extra: slot, ..Inst::new(form, op, NONE, NONE) }
    }

    pub(super) fn load(&mut self, slot: u32, imaginary: bool) -> Group {
        let dtype = self.kernel.inputs()[slot as usize];
        let (wide, bytes, access) =
            (Ty::of(dtype).is_wide(), self.vector_bytes(dtype), self.layout.access(slot as usize));
        let start = access.element(self.done) * dtype.size() as isize;
        let vectors = |this: &mut Self, every: usize, first: usize| {
            this.each(wide, false, |this, i| this.read(slot, start + ((first + every * i as usize) * bytes) as isize))
        };
        let value = match access {
            Access::Packed if dtype.is_complex() => {
                let (low, high) = (vectors(self, 2, 0), vectors(self, 2, 1));
                self.unzip(low, high, imaginary)
            }
            Access::Packed => vectors(self, 1, 0),
            _ => {
                let picked: Vec<Reg> = (0..self.parts(wide)).map(|part| self.spaced(slot, access, part)).collect();
                self.each(wide, false, |_, i| Inst::copy(Form::Copy, picked[i as usize]))
            }
        };
        if dtype == DType::Bool { self.nonzero(value) } else { value }
    }

    /// One vector of an input that is not packed. It reads nothing outside the step's first and last elements.
    fn spaced(&mut self, slot: u32, access: Access, part: u32) -> Reg {
        let dtype = self.kernel.inputs()[slot as usize];
        let (wide, mut window) = (Ty::of(dtype).is_wide(), None);
        let lanes = self.lanes(wide);
        let (first, highest) = (self.done + part as usize * lanes, access.element(self.whole_step - 1).max(0));
        let lowest = access.element(first).min(access.element(first + lanes - 1));
        let mut picks = Picks::new();
        for element in (first..first + lanes).map(|point| access.element(point)) {
            let start = (element - (element - lowest) % lanes as isize).min(highest + 1 - lanes as isize);
            let known = window.filter(|&(_, known)| known == start).map(|(reg, _)| reg);
            let reg = known.unwrap_or_else(|| self.one(false, self.read(slot, start * dtype.size() as isize)));
            window = Some((reg, start));
            picks.push((reg, (element - start) as usize));
        }
        self.pick(wide, &picks).first
    }

    pub(super) fn store(&mut self, output: u32, value: Value, imaginary: Value) {
        let mut parts = [self.group(value), self.group(imaginary)];
        if self.kernel[value].ty == Ty::Bool {
            let (mask, one, zero) = (self.mask(value, false), self.constant(1, false), self.constant(0, false));
            parts[0] = self.blend(mask, one, zero);
        }
        match &self.layout.groups {
            Some(groups) => self.fold(groups, output, parts),
            None if self.whole_step == 1 => self.write_one(output, parts),
            None => self.write(output, self.done, parts),
        }
    }

    /// Writes just the first lane to an output.
    fn write_one(&mut self, output: u32, [real, imaginary]: [Group; 2]) {
        let dtype = self.kernel.outputs()[output as usize];
        let (size, array) = (dtype.size(), self.kernel.inputs().len() as u32 + output);
        let element = if dtype.is_complex() { self.binary(UNPCKL, real, imaginary) } else { real };
        let form = Form::Store { bytes: size as u8, offset: 0 };
        let store = Inst::new(form, STORE_LOW[size.ilog2() as usize], element.first, NONE);
        self.out.insts.push(Inst { extra: array, imm: (size < 4).then_some(0), ..store });
    }

    /// Writes numbers to an output, from its element `first` of this step on.
    pub(super) fn write(&mut self, output: u32, first: usize, [mut group, imaginary]: [Group; 2]) {
        let dtype = self.kernel.outputs()[output as usize];
        let (size, bytes) = (dtype.size(), self.vector_bytes(dtype));
        let array = self.kernel.inputs().len() as u32 + output;
        let write = |this: &mut Self, op: Opcode, part: u32, reg: Reg| {
            let form = Form::Store { bytes: bytes as u8, offset: (first * size + part as usize * bytes) as i32 };
            this.out.insts.push(Inst { extra: array, ..Inst::new(form, op, reg, NONE) });
        };
        if dtype.is_complex() {
            let halves = self.zip(group, imaginary);
            let part = |i: u32| halves[i as usize % 2].part(i / 2);
            return (0..2 * self.parts(group.wide)).for_each(|i| write(self, STORE, i, part(i)));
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
                STORE_LOW[2 + size]
            }
            _ => STORE,
        };
        (0..self.parts(group.wide)).for_each(|i| write(self, op, i, group.part(i)));
    }
}
