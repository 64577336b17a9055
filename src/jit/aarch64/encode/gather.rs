//! Reads a table a lane at a time, since NEON has no instruction for it.

use super::*;
use crate::jit::inst::{Gather, NO_REGISTER, Offsets};

/// The halves of vectors that have been moved to general registers, which are the last of `SPARE`. The maths functions
/// read several tables at the same offsets, and such a move takes a vector pipe.
pub struct Words {
    /// The vector that each came from, and which half of it.
    sources: [(Register, u8); Words::COUNT],
    oldest: usize,
}

impl Default for Words {
    fn default() -> Words {
        Words { sources: [(NO_REGISTER, 0); Words::COUNT], oldest: 0 }
    }
}

impl Words {
    pub const COUNT: usize = 12;

    /// Notes that a vector has changed.
    #[inline]
    pub fn forget(&mut self, changed: Register) {
        self.sources.iter_mut().filter(|(source, _)| *source == changed).for_each(|(source, _)| *source = NO_REGISTER);
    }

    fn get(&mut self, asm: &mut Assembler, source: Register, half: u8) -> Gpr {
        let holder = |place: usize| SPARE[SPARE.len() - Words::COUNT + place];
        if let Some(place) = self.sources.iter().position(|&known| known == (source, half)) {
            return holder(place);
        }
        let place = self.oldest;
        (self.sources[place], self.oldest) = ((source, half), (place + 1) % Words::COUNT);
        asm.put(WORD_TO_GPR[usize::from(half)], [holder(place), vector(source)]);
        holder(place)
    }
}

impl Encoder<'_> {
    /// The bits of a narrower number start its lane, and the rest are zero.
    pub(super) fn gather(&mut self, gather: Gather, result: u8, sources: [Register; 2]) {
        let Gather { table, dtype, imaginary, offsets, first_lane, lanes } = gather;
        let (size, scale) = (dtype.part().size() as u8, dtype.size() as i32);
        self.address_table(table, if imaginary { size } else { 0 });
        for lane in 0..lanes {
            let (offset, form) = (self.take_offset(offsets, sources, first_lane + lane), size.ilog2() as usize);
            if lane == 0 && !dtype.is_complex() {
                self.asm.put(LOAD_INDEXED[form], [result, TABLE, offset]);
                continue;
            }
            self.asm.add_multiple(SCRATCH, TABLE, offset, scale);
            let narrow_lane = lane * size.max(4) / 4;
            let ops: &[Opcode] = [&LOAD[..], &LOAD_LANE_1, &LOAD_LANE_2, &LOAD_LANE_3][usize::from(narrow_lane)];
            self.asm.put(ops[form], [result, SCRATCH]);
        }
    }

    /// Points `TABLE` so many bytes into a table.
    fn address_table(&mut self, table: TableAt, skipped: u8) {
        if self.addressed_table.replace((table, skipped)) == Some((table, skipped)) {
            return;
        }
        match table {
            TableAt::Pool(offset) => self.asm.add_constant(TABLE, POOL, offset as i32),
            TableAt::Batch(table) => {
                let first = self.table_field(table, offset_of!(HostTable, first));
                self.asm.load_word(TABLE, first);
            }
        }
        self.asm.add_constant(TABLE, TABLE, skipped.into());
    }

    /// Puts the offset in this lane into a general register.
    fn take_offset(&mut self, offsets: Offsets, sources: [Register; 2], lane: u8) -> Gpr {
        match offsets {
            Offsets::Lanes { wide: true } => {
                return self.words.get(&mut self.asm, sources[usize::from(lane / 2)], lane % 2);
            }
            Offsets::Lanes { wide: false } => {
                let word = self.words.get(&mut self.asm, sources[0], lane / 2);
                self.asm.put(HALF[usize::from(lane % 2)], [SCRATCH, word]);
            }
            Offsets::Bytes { array, offset } => {
                let byte = self.element(array, i32::from(offset) + i32::from(lane));
                self.asm.access(LOAD_BYTE, 1, SCRATCH, byte);
            }
        }
        SCRATCH
    }
}
