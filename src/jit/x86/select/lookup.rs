//! Reads tables: small constant ones by permuting registers, and others a lane at a time.

use std::ops::Range;

use pointfuse_dyn::ir::{Op, Ty};
use pointfuse_dyn::math::lane::Table;

use super::super::opcodes::*;
use crate::DType;
use crate::jit::inst::{Action, Gather, Inst, NONE, Offsets, TableAt};
use crate::jit::select::{Selector, Vectors};

impl Selector<'_> {
    pub fn lookup(&mut self, table: &'static Table, index: Vectors) -> Vectors {
        let entries = table.entries();
        if self.evex() || !index.wide {
            let fits = entries <= 4 * self.lanes(index.wide);
            return if fits {
                self.permute(&|at| table.get(at), 0..entries, index)
            } else {
                self.gather_constant(table, index)
            };
        }
        if entries > 32 || !self.has_narrow_lanes() || self.shape.is_one_point() {
            return self.gather_constant(table, index);
        }
        // AVX2 permutes only 32-bit lanes. Two vectors of indices share one, and find each half of
        // their entries apart.
        let both = self.derive(index, 0, |this| {
            this.each(false, false, |_, i| Inst::compute(SHUFPS.imm(0x88), index.part(2 * i), index.part(2 * i + 1)))
        });
        let [low, high] = [0, 32].map(|shift| self.permute(&|at| table.get(at) >> shift, 0..entries, both));
        self.each(true, false, |_, i| {
            Inst::compute([UNPCKL, UNPCKH][i as usize % 2][0], low.part(i / 2), high.part(i / 2))
        })
    }

    /// Picks from a run of entries by permuting, or else by choosing between its halves.
    fn permute(&mut self, entry: &dyn Fn(u64) -> u64, run: Range<usize>, index: Vectors) -> Vectors {
        let (wide, lanes, half) = (index.wide, self.lanes(index.wide), run.len() / 2);
        let from =
            |this: &mut Self, skip: usize| this.constant_lanes(wide, |lane| entry((run.start + skip + lane) as u64));
        if run.len() <= lanes {
            let entries = from(self, 0);
            return self.binary(PERM, index, entries);
        }
        if half == lanes && self.evex() {
            let (low, high) = (from(self, 0), from(self, half));
            return self.permute_two(index, low, high);
        }
        let low = self.permute(entry, run.start..run.start + half, index);
        let high = self.permute(entry, run.start + half..run.end, index);
        let upper = self.derive(index, half, |this| match this.evex() {
            true => {
                let bit = this.with_constant(PAND, index, half as u64);
                this.nonzero(bit)
            }
            // A blend reads only the sign bit.
            false => this.shift(Op::Shl, index, (31 - half.trailing_zeros()).into()),
        });
        self.blend(upper, high, low)
    }

    fn gather_constant(&mut self, table: &'static Table, index: Vectors) -> Vectors {
        let (place, last) = (TableAt::Pool(self.pooled_table(table)), table.entries() - 1);
        let dtype = if index.wide { DType::U64 } else { DType::U32 };
        let masked = |this: &mut Self| this.with_constant(PAND, index, last as u64);
        if self.shape.is_one_point() {
            let offset = self.on_one_vector(index.wide, |this| this.derive(index, last, masked));
            return self.read_for_all_lanes(place, dtype, false, offset);
        }
        let offsets = masked(self);
        self.read_table(place, dtype, false, offsets)
    }

    /// The numbers at any `offsets` in one of the batch's tables. A truth value is given as an integer.
    pub fn gather(&mut self, table: u32, dtype: DType, imaginary: bool, offsets: Vectors) -> Vectors {
        let (last, table) = (self.last_offset(table, offsets.wide), TableAt::Batch(table));
        let clamp = |this: &mut Self| match this.evex() || !offsets.wide {
            true => this.binary(PMINU, offsets, last),
            false => {
                let is_within = this.compare_vectors(Op::Below, false, offsets, last, false);
                this.blend(is_within, offsets, last)
            }
        };
        if !offsets.is_uniform() {
            let offsets = clamp(self);
            let numbers = self.read_table(table, dtype, imaginary, offsets);
            return self.extended(dtype, numbers);
        }
        let offset = self.on_one_vector(offsets.wide, clamp);
        self.read_for_all_lanes(table, dtype, imaginary, offset)
    }

    /// Reads a table at an offset that lies within it, and is the same in every lane.
    fn read_for_all_lanes(&mut self, table: TableAt, dtype: DType, imaginary: bool, offset: Vectors) -> Vectors {
        let (wide, offsets) = (Ty::of(dtype).is_wide(), Offsets::Lanes { wide: offset.wide });
        let gather = Gather { table, dtype, imaginary, offsets, first_lane: 0, lanes: 1 };
        let number = Vectors::new(self.one(false, Inst::new(Action::Gather(gather), offset.first, NONE)), wide);
        let everywhere = self.on_one_vector(wide, |this| {
            let everywhere = if dtype.size() < 4 { this.unary(BROADCAST[0], number) } else { number };
            this.extended(dtype, everywhere)
        });
        Vectors::uniform(everywhere.first, wide)
    }

    /// The same for offsets that are the bytes of an array, from its element `first` of this step on. The table must
    /// have an element for each.
    pub fn gather_by_bytes(&mut self, table: u32, dtype: DType, imaginary: bool, array: u32, first: usize) -> Vectors {
        let numbers = self.in_pieces(dtype, |_, point, lanes| {
            let offsets = Offsets::Bytes { array, offset: (first + point / 4 * 4) as u16 };
            let (table, first_lane) = (TableAt::Batch(table), (point % 4) as u8);
            Inst::new(Action::Gather(Gather { table, dtype, imaginary, offsets, first_lane, lanes }), NONE, NONE)
        });
        self.extended(dtype, numbers)
    }

    /// Reads a table at offsets that lie within it.
    fn read_table(&mut self, table: TableAt, dtype: DType, imaginary: bool, offsets: Vectors) -> Vectors {
        let pieces = self.shape.unit.bits / 128;
        let offset_lanes = self.lanes(offsets.wide) / pieces;
        // The register whose first 128 bits hold the offset of a point.
        let mut latest = None;
        let mut holder = |this: &mut Self, point: usize| {
            let piece = point / offset_lanes;
            let vector = offsets.part((piece / pieces) as u32);
            let register = match (latest, piece % pieces) {
                (_, 0) => vector,
                (Some((known, register)), _) if known == piece => register,
                (_, within) => this.one(false, Inst::compute(EXTRACT[0].imm(within as u8), NONE, vector)),
            };
            latest.insert((piece, register)).1
        };
        self.in_pieces(dtype, |this, point, lanes| {
            let first = holder(this, point);
            let last = if usize::from(lanes) > offset_lanes { holder(this, point + offset_lanes) } else { NONE };
            let (offsets, first_lane) = (Offsets::Lanes { wide: offsets.wide }, (point % offset_lanes) as u8);
            Inst::new(Action::Gather(Gather { table, dtype, imaginary, offsets, first_lane, lanes }), first, last)
        })
    }

    /// Numbers of `dtype` whose vectors are joined from pieces of 128 bits. `make` gives the instruction for one, from
    /// its first point and its count of lanes.
    fn in_pieces(&mut self, dtype: DType, mut make: impl FnMut(&mut Self, usize, u8) -> Inst) -> Vectors {
        let (wide, pieces) = (Ty::of(dtype).is_wide(), self.shape.unit.bits / 128);
        let lanes = self.lanes(wide) / pieces;
        self.each(wide, false, |this, part| {
            let mut read =
                |this: &mut Self, piece: usize| make(this, (part as usize * pieces + piece) * lanes, lanes as u8);
            (1..pieces).fold(read(this, 0), |so_far, piece| {
                let (so_far, next) = (this.one(false, so_far), read(this, piece));
                Inst::compute(INSERT[0].imm(piece as u8), so_far, this.one(false, next))
            })
        })
    }

    /// Numbers of `dtype` whose bits end their lanes, as whole lanes.
    fn extended(&mut self, dtype: DType, numbers: Vectors) -> Vectors {
        if dtype.size() < 4 { self.top_of_lanes(numbers, dtype) } else { numbers }
    }
}
