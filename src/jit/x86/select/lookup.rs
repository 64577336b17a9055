//! Reads constant tables: small ones by permuting registers, and others by gathering.

use std::ops::Range;

use pointfuse_dyn::ir::Op;
use pointfuse_dyn::math::lane::{Table, Words};

use super::super::opcodes::*;
use crate::jit::inst::{Action, Inst, NONE};
use crate::jit::select::{Selector, Vectors};

impl Selector<'_> {
    pub fn lookup(&mut self, table: &'static Table, index: Vectors) -> Vectors {
        let entries = table.entries();
        if self.evex() || !index.wide {
            let fits = entries <= 4 * self.lanes(index.wide);
            return if fits { self.permute(&|at| table.get(at), 0..entries, index) } else { self.gather(table, index) };
        }
        if entries > 32 || !self.has_narrow_lanes() {
            return self.gather(table, index);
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

    /// What `make` derives from an index, which the look-ups in several tables share.
    fn derive(&mut self, index: Vectors, purpose: usize, make: impl FnOnce(&mut Self) -> Vectors) -> Vectors {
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

    fn gather(&mut self, table: &'static Table, index: Vectors) -> Vectors {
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
        let gather = Action::Gather { table: offset, wide: index.wide };
        self.each(index.wide, false, |_, i| Inst::new(gather, index.part(i), NONE))
    }
}
