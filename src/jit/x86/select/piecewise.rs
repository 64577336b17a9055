//! Polynomials whose wide coefficients come from tables, as those of `erf` and of many special functions do, with AVX2.
//!
//! AVX2 permutes only narrow lanes, and slowly. So the tables are put side by side in *rows*, two at a time, and each
//! lane loads its own. A vector goes through the whole polynomial before the next one does, so that the offsets of its
//! rows can stay in general registers.

use pointfuse_dyn::ir::{self, Op, Table, Value};

use super::super::opcodes::*;
use crate::jit::inst::{Action, Inst, NONE, TIED, Virtual};
use crate::jit::select::{Selector, Vectors};

/// With fewer tables than this, permuting is as quick on Zen 3.
const FEWEST_TABLES: usize = 4;
/// The instructions from one round of Horner's rule to the next: two look-ups with their casts at most, and itself.
const LONGEST_ROUND: usize = 5;

/// Rounds of Horner's rule whose coefficients are all looked up at one index.
struct Polynomial {
    variable: Value,
    /// Those of the coefficients, from the highest power down.
    tables: Vec<&'static Table>,
    /// The instructions that compute it, of which the last gives the result. Nothing else reads the others.
    members: Vec<Value>,
}

impl Selector<'_> {
    /// If the look-up `first` begins such a polynomial, writes all of that, and gives its result.
    pub fn piecewise(&mut self, first: Value) -> Option<Vectors> {
        let index = self.vectors(self.kernel[first].args[0]);
        if self.evex() || !index.wide || self.shape.is_one_point() {
            return None;
        }
        let Polynomial { variable, tables, members } = self.polynomial_from(first)?;
        let row_bytes = self.shape.unit.bytes();
        let scaled = self.shift(Op::Shl, index, row_bytes.ilog2().into());
        let offsets = self.with_constant(PAND, scaled, (row_bytes * (tables[0].entries() - 1)) as u64);
        let rows = Vec::from_iter(tables.chunks(2).map(|pair| self.pooled_rows([pair[0], pair[pair.len() - 1]])));

        let (variable, round) = (self.vectors(variable), Action::MultiplyAdd { operation: FMA[1], addend: TIED as u8 });
        let result = self.each(true, false, |this, part| {
            let (mut sum, mut entries) = (NONE, [NONE; 2]);
            for number in 0..tables.len() {
                if number % 2 == 0 {
                    entries = this.read_rows_at(rows[number / 2], offsets.part(part));
                }
                sum = match (sum, entries[number % 2]) {
                    (NONE, highest) => highest,
                    (_, addend) => this.one(false, Inst::new(round, sum, variable.part(part)).with(TIED, addend)),
                };
            }
            Inst::copy(Action::Copy, sum)
        });
        members.into_iter().for_each(|member| self.define(member, result));
        Some(result)
    }

    /// One vector of entries from each of two tables, whose rows are at this offset in the pool.
    fn read_rows_at(&mut self, rows: u32, offsets: Virtual) -> [Virtual; 2] {
        let with_row = |operation, first, lane| Inst::new(Action::WithRow { operation, rows, lane }, first, offsets);
        // Each half of one of these has both entries for a lane.
        let [even, odd] = [0, 1].map(|lane| {
            let low = self.one(false, with_row(LOAD, NONE, lane));
            self.one(false, with_row(PBLENDD.imm(0xf0), low, lane + 2))
        });
        [UNPCKL, UNPCKH].map(|ops| self.one(false, Inst::compute(ops[1], even, odd)))
    }

    fn polynomial_from(&self, first: Value) -> Option<Polynomial> {
        let ir::Inst { op: Op::Lookup(highest), args: [index, ..], .. } = self.kernel[first] else { return None };
        // The look-up that a float is cast from, and its table.
        let coefficient = |cast: Value| {
            let ir::Inst { op: Op::Bitcast, args: [lookup, ..], .. } = self.kernel[cast] else { return None };
            let ir::Inst { op: Op::Lookup(table), args: [at, ..], .. } = self.kernel[lookup] else { return None };
            let is_alone = self.uses(cast) == 1 && self.uses(lookup) == 1;
            (is_alone && at == index && table.entries() == highest.entries()).then_some((lookup, table))
        };
        let following = |value: Value| self.kernel.values_from(value).skip(1).take(LONGEST_ROUND);
        let (mut sum, _) = following(first).next().filter(|&(cast, _)| coefficient(cast) == Some((first, highest)))?;
        let (mut variable, mut tables, mut members) = (None, vec![highest], vec![first, sum]);
        while self.uses(sum) == 1
            && let Some((round, &ir::Inst { args: [a, b, addend], .. })) =
                following(sum).find(|(_, inst)| inst.op == Op::Fma && inst.args[..2].contains(&sum))
            && let Some((lookup, table)) = coefficient(addend)
        {
            let factor = if a == sum { b } else { a };
            if factor > first || *variable.get_or_insert(factor) != factor {
                break;
            }
            tables.push(table);
            members.extend([lookup, addend, round]);
            sum = round;
        }
        (tables.len() >= FEWEST_TABLES).then_some(Polynomial { variable: variable?, tables, members })
    }
}
