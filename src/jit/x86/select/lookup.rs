//! Reads tables: small constant ones by permuting registers, and others a lane at a time.

use std::ops::Range;

use pointfuse_dyn::ir::{Op, Ty};
use pointfuse_dyn::math::lane::{Table, Words};

use super::super::opcodes::*;
use crate::DType;
use crate::jit::inst::{Action, Gather, Inst, NONE, TableAt};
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
        if entries > 32 || !self.has_narrow_lanes() {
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

    /// What `make` derives from a value, such as an index that the look-ups in several tables share.
    pub(super) fn derive(
        &mut self,
        index: Vectors,
        purpose: usize,
        make: impl FnOnce(&mut Self) -> Vectors,
    ) -> Vectors {
        if let Some(&known) = self.derived.get(&(index.first, purpose)) {
            return known;
        }
        let made = make(self);
        self.derived.insert((index.first, purpose), made);
        made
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
            false => this.shift(Op::Shl, index, 31 - half.trailing_zeros() as u8),
        });
        self.blend(upper, high, low)
    }

    fn gather_constant(&mut self, table: &'static Table, index: Vectors) -> Vectors {
        let offset = match self.tables.iter().find(|(known, _)| *known == table) {
            Some(&(_, offset)) => offset,
            None => {
                let offset = self.pooled(match table.words {
                    Words::U32(words) => bytemuck::cast_slice(words),
                    Words::U64(words) => bytemuck::cast_slice(words),
                });
                self.tables.push((table, offset));
                offset
            }
        };
        let index = self.with_constant(PAND, index, table.entries() as u64 - 1);
        self.read_table(TableAt::Pool(offset), if index.wide { DType::U64 } else { DType::U32 }, false, index)
    }

    /// The numbers at any `offsets` in one of the batch's tables. A truth value is given as an integer.
    pub fn gather(&mut self, table: u32, dtype: DType, imaginary: bool, offsets: Vectors) -> Vectors {
        let (last, wide, table) =
            (self.last_offset(table, offsets.wide), Ty::of(dtype).is_wide(), TableAt::Batch(table));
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
        let offset = self.on_one_vector(offsets.wide, clamp).first;
        let gather = Gather { table, dtype, imaginary, has_wide_offsets: offsets.wide, first_lane: 0, lanes: 1 };
        let number = Vectors::new(self.one(false, Inst::new(Action::Gather(gather), offset, NONE)), wide);
        let everywhere = self.on_one_vector(wide, |this| {
            let everywhere = this.unary(BROADCAST[usize::from(wide)], number);
            this.extended(dtype, everywhere)
        });
        Vectors::uniform(everywhere.first, wide)
    }

    /// Reads a table at offsets that lie within it. Each 128 bits of a vector are filled apart, and then joined.
    fn read_table(&mut self, table: TableAt, dtype: DType, imaginary: bool, offsets: Vectors) -> Vectors {
        let (wide, pieces) = (Ty::of(dtype).is_wide(), self.shape.unit.bits / 128);
        let (lanes, offset_lanes) = (self.lanes(wide) / pieces, self.lanes(offsets.wide));
        self.each(wide, false, |this, part| {
            let read = |piece: usize| {
                let point = (part as usize * pieces + piece) * lanes;
                let (first_lane, lanes) = ((point % offset_lanes) as u8, lanes as u8);
                let gather = Gather { table, dtype, imaginary, has_wide_offsets: offsets.wide, first_lane, lanes };
                Inst::new(Action::Gather(gather), offsets.part((point / offset_lanes) as u32), NONE)
            };
            (1..pieces).fold(read(0), |so_far, piece| {
                let [so_far, next] = [so_far, read(piece)].map(|inst| this.one(false, inst));
                Inst::compute(INSERT[0].imm(piece as u8), so_far, next)
            })
        })
    }

    /// Numbers of `dtype` whose bits end their lanes, as whole lanes.
    fn extended(&mut self, dtype: DType, numbers: Vectors) -> Vectors {
        match dtype.size() as u8 {
            size @ ..4 => self.shift(if dtype.is_signed() { Op::Sar } else { Op::Shr }, numbers, 32 - 8 * size),
            _ => numbers,
        }
    }
}
