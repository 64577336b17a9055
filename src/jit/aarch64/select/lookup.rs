//! Reads tables: small constant ones from registers, and others a lane at a time.

use pointfuse_dyn::ir::{Op, Ty};
use pointfuse_dyn::math::lane::Table;

use super::super::opcodes::*;
use crate::DType;
use crate::jit::inst::{Action, Gather, Inst, NONE, Offsets, TableAt};
use crate::jit::select::{Selector, Vectors};

/// A table of narrow numbers takes an instruction for each vector of it, and reading lanes is quicker than this many.
/// It is always quicker for wide numbers, of which a vector has only two.
const MOST_VECTORS: usize = 4;

/// The purpose, among those of [`Selector::derive`], of the positions of the bytes that an index selects.
const BYTES: usize = 0;

impl Selector<'_> {
    pub fn lookup(&mut self, table: &'static Table, index: Vectors) -> Vectors {
        let (entries, wide) = (table.entries(), index.wide);
        let index = self.derive(index, entries, |this| {
            let low_bits = this.constant(entries as u64 - 1, wide);
            this.apply(AND, index, low_bits)
        });
        if wide || entries > 4 * MOST_VECTORS {
            let place = TableAt::Pool(self.pooled_table(table));
            return self.read_table(place, if wide { DType::U64 } else { DType::U32 }, false, index);
        }
        let bytes = self.derive(index, BYTES, |this| {
            let [within_entry, entry_size] = [0x0302_0100, 0x0404_0404].map(|bits| this.constant(bits, false));
            this.apply_onto(MLA, within_entry, index, entry_size)
        });
        let piece =
            |this: &mut Self, number: usize| this.constant_lanes(false, |lane| table.get((4 * number + lane) as u64));
        let first = piece(self, 0);
        // Each instruction leaves alone the bytes whose positions are past its piece.
        (1..entries / 4).fold(self.apply(TBL, first, bytes), |found, number| {
            let within_piece = self.derive(bytes, number, |this| {
                let start = this.constant(0x1010_1010 * number as u64, false);
                this.apply(EOR, bytes, start)
            });
            let piece = piece(self, number);
            self.apply_onto(TBX, found, piece, within_piece)
        })
    }

    /// The numbers at any `offsets` in one of the batch's tables. A truth value is given as an integer.
    pub fn gather(&mut self, table: u32, dtype: DType, imaginary: bool, offsets: Vectors) -> Vectors {
        let (last, table) = (self.last_offset(table, offsets.wide), TableAt::Batch(table));
        if !offsets.is_uniform() {
            let offsets = self.at_most(offsets, last);
            return self.read_table(table, dtype, imaginary, offsets);
        }
        let offset = self.on_one_vector(offsets.wide, |this| this.at_most(offsets, last)).first;
        let (offsets, wide) = (Offsets::Lanes { wide: offsets.wide }, Ty::of(dtype).is_wide());
        let action = Action::Gather(Gather { table, dtype, imaginary, offsets, first_lane: 0, lanes: 1 });
        let number = self.one(false, Inst::new(action, offset, NONE));
        let copies = Vectors::new(self.one(false, Inst::compute(DUP[usize::from(wide)], number, NONE)), wide);
        Vectors::uniform(self.on_one_vector(wide, |this| this.extended(dtype, copies)).first, wide)
    }

    /// The same for offsets that are the bytes of an array, from its element `first` of this step on. The table must
    /// have an element for each.
    pub fn gather_by_bytes(&mut self, table: u32, dtype: DType, imaginary: bool, array: u32, first: usize) -> Vectors {
        let (table, wide) = (TableAt::Batch(table), Ty::of(dtype).is_wide());
        let lanes = self.lanes(wide) as u8;
        let numbers = self.each(wide, false, |_, i| {
            let offsets = Offsets::Bytes { array, offset: first as u16 + i as u16 * u16::from(lanes) };
            Inst::new(Action::Gather(Gather { table, dtype, imaginary, offsets, first_lane: 0, lanes }), NONE, NONE)
        });
        self.extended(dtype, numbers)
    }

    /// The smaller of two unsigned numbers.
    fn at_most(&mut self, a: Vectors, bound: Vectors) -> Vectors {
        if !a.wide {
            return self.apply(UMIN, a, bound);
        }
        let is_beyond = self.binary(CMHI, a, bound);
        self.apply_onto(BSL, is_beyond, bound, a)
    }

    /// Reads a table at offsets that lie within it.
    fn read_table(&mut self, table: TableAt, dtype: DType, imaginary: bool, offsets: Vectors) -> Vectors {
        let wide = Ty::of(dtype).is_wide();
        let (lanes, offset_lanes) = (self.lanes(wide) as u32, self.lanes(offsets.wide) as u32);
        let numbers = self.each(wide, false, |_, i| {
            let (part, first_lane) = (i * lanes / offset_lanes, (i * lanes % offset_lanes) as u8);
            let last = if lanes > offset_lanes { offsets.part(part + 1) } else { NONE };
            let held = Offsets::Lanes { wide: offsets.wide };
            let gather = Gather { table, dtype, imaginary, offsets: held, first_lane, lanes: lanes as u8 };
            Inst::new(Action::Gather(gather), offsets.part(part), last)
        });
        self.extended(dtype, numbers)
    }

    /// Numbers of `dtype` whose bits start lanes that are otherwise zero, as whole lanes.
    fn extended(&mut self, dtype: DType, numbers: Vectors) -> Vectors {
        if !matches!(dtype, DType::I8 | DType::I16) {
            return numbers;
        }
        let at_top = self.shift(Op::Shl, numbers, 32 - 8 * dtype.size() as u64);
        self.top_of_lanes(at_top, dtype)
    }
}
