//! Inputs, outputs, parameters and constants.

use pointfuse_dyn::ir::{Op, Ty, Value};
use pointfuse_dyn::math::lane::{Table, Words};

use super::{Definition, Picks, Selector, Vectors, uniform};
use crate::DType;
use crate::array::access::Access;
use crate::batch::byte_input;
use crate::jit::inst::{Action, Inst, Memory, NONE, Virtual};

impl Selector<'_> {
    /// The instruction that reads one vector, `offset` bytes from the input's element for the step's first point.
    fn read(&self, array: u32, offset: isize) -> Inst {
        let dtype = self.kernel.inputs()[array as usize];
        Inst::new(Action::Load { array, offset: offset as i32, dtype }, NONE, NONE)
    }

    pub(super) fn load(&mut self, slot: u32, imaginary: bool) -> Vectors {
        let value = self.held.input(slot, imaginary).unwrap_or_else(|| self.numbers(slot, imaginary));
        if self.kernel.inputs()[slot as usize] == DType::Bool { self.positive(value) } else { value }
    }

    /// The elements of an input as its array holds them, so with truth values as numbers.
    pub(super) fn numbers(&mut self, slot: u32, imaginary: bool) -> Vectors {
        let (dtype, access) = (self.kernel.inputs()[slot as usize], self.layout.access(slot as usize));
        let (wide, bytes) = (Ty::of(dtype).is_wide(), self.shape.unit.bytes_of(dtype));
        let start = access.element(self.done) * dtype.size() as isize;
        let vectors = |this: &mut Self, every: usize, first: usize| {
            this.each(wide, false, |this, i| this.read(slot, start + ((first + every * i as usize) * bytes) as isize))
        };
        match access {
            _ if access.element(self.shape.step - 1) == 0 => {
                let bytes = dtype.part().size() as u8;
                let splat = Action::Splat { array: slot, offset: u8::from(imaginary) * bytes, bytes };
                let copies = Vectors::uniform(self.one(false, Inst::new(splat, NONE, NONE)), wide);
                if bytes < 4 { self.top_of_lanes(copies, dtype) } else { copies }
            }
            Access::Packed if dtype.is_complex() => {
                let (low, high) = (vectors(self, 2, 0), vectors(self, 2, 1));
                self.unzip(low, high, imaginary)
            }
            Access::Packed | Access::Row(_) => vectors(self, 1, 0),
            _ => {
                let picked: Vec<Virtual> = (0..self.parts(wide)).map(|part| self.spaced(slot, access, part)).collect();
                self.each(wide, false, |_, i| Inst::copy(Action::Copy, picked[i as usize]))
            }
        }
    }

    /// Narrow lanes that each end with an integer of `dtype`, as that integer.
    pub fn top_of_lanes(&mut self, lanes: Vectors, dtype: DType) -> Vectors {
        self.shift(if dtype.is_signed() { Op::Sar } else { Op::Shr }, lanes, 32 - 8 * dtype.size() as u64)
    }

    /// The element, or a part of it, that one of the batch's tables has at `offset`.
    pub(super) fn element_of(&mut self, table: u32, dtype: DType, imaginary: bool, offset: Value) -> Vectors {
        let is_direct = |&input: &u32| {
            self.layout.byte_tables.contains(&table) && self.layout.access(input as usize) == Access::Packed
        };
        let value = match byte_input(self.kernel, offset).filter(is_direct) {
            Some(input) => self.gather_by_bytes(table, dtype, imaginary, input, self.done),
            None if self.uniform.get_or_init(|| uniform::values(self.kernel))[offset.index()] => {
                self.gather(table, dtype, imaginary, Vectors { stride: 0, ..self.vectors(offset) })
            }
            None => self.gather(table, dtype, imaginary, self.vectors(offset)),
        };
        if dtype == DType::Bool { self.nonzero(value) } else { value }
    }

    /// One vector of an input that is not packed. It reads nothing outside the step's first and last elements.
    fn spaced(&mut self, slot: u32, access: Access, part: u32) -> Virtual {
        let dtype = self.kernel.inputs()[slot as usize];
        let (wide, mut window) = (Ty::of(dtype).is_wide(), None);
        let lanes = self.lanes(wide);
        let (first, highest) = (self.done + part as usize * lanes, access.element(self.shape.step - 1).max(0));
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

    pub(super) fn store(&mut self, output: usize, value: Value, imaginary: Value) {
        let mut parts = [self.vectors(value), self.vectors(imaginary)];
        if self.kernel[value].ty == Ty::Bool {
            let (mask, one, zero) = (self.mask(value, false), self.constant(1, false), self.constant(0, false));
            parts[0] = self.blend(mask, one, zero);
        }
        match &self.layout.groups {
            _ if self.held.takes(output, parts) => {}
            Some(groups) => self.fold(groups, output, parts),
            None => self.write_output(output, self.done, parts),
        }
    }

    pub(super) fn write_output(&mut self, output: usize, first: usize, parts: [Vectors; 2]) {
        self.write((self.kernel.inputs().len() + output) as u32, self.kernel.outputs()[output], first, parts);
    }

    fn in_memory(&mut self, memory: Memory) -> Virtual {
        self.out.virtuals.push(Definition { memory: Some(memory), ..Definition::default() });
        self.out.virtuals.len() as Virtual - 1
    }

    pub(super) fn param(&mut self, index: u32, wide: bool) -> Vectors {
        Vectors::uniform(self.in_memory(Memory::Param { index, wide }), wide)
    }

    /// The greatest offset that lies in one of the batch's tables.
    pub fn last_offset(&mut self, table: u32, wide: bool) -> Vectors {
        Vectors::uniform(self.in_memory(Memory::LastOffset { table, wide }), wide)
    }

    /// The low bits of `bits` in every lane.
    pub fn constant(&mut self, bits: u64, wide: bool) -> Vectors {
        let bits = if wide { bits } else { (bits & 0xffff_ffff) * 0x1_0000_0001 };
        if let Some(&known) = self.constants.get(&(bits, wide)) {
            return Vectors::uniform(known, wide);
        }
        let memory = match self.shape.unit.has_splats {
            true => Memory::Splat { offset: self.pooled(&bits.to_le_bytes()[..4 << usize::from(wide)]), wide },
            false => Memory::Pool(self.pooled(&bytemuck::bytes_of(&[bits; 8])[..self.shape.unit.bytes()])),
        };
        let constant = self.in_memory(memory);
        self.constants.insert((bits, wide), constant);
        Vectors::uniform(constant, wide)
    }

    /// A constant whose lanes differ.
    pub fn constant_lanes(&mut self, wide: bool, lane: impl Fn(usize) -> u64) -> Vectors {
        let (size, mut bytes) = (4 << usize::from(wide), [0; 64]);
        let used = &mut bytes[..self.shape.unit.bytes()];
        used.chunks_mut(size).enumerate().for_each(|(i, to)| to.copy_from_slice(&lane(i).to_le_bytes()[..size]));
        if let Some(&known) = self.constant_vectors.get(&bytes) {
            return Vectors::uniform(known, wide);
        }
        let offset = self.pooled(&bytes[..self.shape.unit.bytes()]);
        let constant = self.in_memory(Memory::Pool(offset));
        self.constant_vectors.insert(bytes, constant);
        Vectors::uniform(constant, wide)
    }

    /// The offset of a table in the pool, where it is put if it is not there yet.
    pub fn pooled_table(&mut self, table: &'static Table) -> u32 {
        if let Some(&(_, offset)) = self.tables.iter().find(|(known, _)| *known == table) {
            return offset;
        }
        let offset = self.pooled(match table.words {
            Words::U32(words) => bytemuck::cast_slice(words),
            Words::U64(words) => bytemuck::cast_slice(words),
        });
        self.tables.push((table, offset));
        offset
    }

    /// The same for a table that has a vector for each index, whose wide lanes are the entries of these two in turn.
    #[cfg_attr(target_arch = "aarch64", expect(dead_code, reason = "NEON reads tables a lane at a time"))]
    pub fn pooled_rows(&mut self, tables: [&'static Table; 2]) -> u32 {
        if let Some(&offset) = self.row_tables.get(&tables) {
            return offset;
        }
        let lanes = self.lanes(true);
        let row = |index: u64| (0..lanes).map(move |lane| tables[lane % 2].get(index));
        let rows: Vec<u64> = (0..tables[0].entries() as u64).flat_map(row).collect();
        let offset = self.pooled(bytemuck::cast_slice(&rows));
        self.row_tables.insert(tables, offset);
        offset
    }

    /// Adds bytes to the pool, aligned to their length or to a vector, and gives their offset.
    fn pooled(&mut self, bytes: &[u8]) -> u32 {
        let offset = self.out.pool.len().next_multiple_of(bytes.len().min(64));
        self.out.pool.resize(offset, 0);
        self.out.pool.extend_from_slice(bytes);
        offset as u32
    }
}
