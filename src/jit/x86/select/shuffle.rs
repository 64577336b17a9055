//! Moving lanes within and between vectors.

use arrayvec::ArrayVec;

use super::super::opcodes::*;
use crate::jit::inst::{Inst, TIED, Virtual};
use crate::jit::select::{Picks, Selector, Vectors};

/// Whether these are the even or the odd lanes of two vectors, taken in each half from that half of both.
fn unzips_halves(picks: &Picks) -> bool {
    let (half, quarter, odd) = (picks.len() / 2, picks.len() / 4, picks[0].1);
    let expected =
        |lane: usize| (picks[lane % half / quarter * quarter].0, lane / half * half + lane % quarter * 2 + odd);
    odd < 2 && (0..picks.len()).all(|lane| picks[lane] == expected(lane))
}

/// Whether these are the low halves of two vectors, or their high halves.
fn joins_halves(picks: &Picks) -> bool {
    let (half, start) = (picks.len() / 2, picks[0].1);
    start.is_multiple_of(half)
        && (0..picks.len()).all(|lane| picks[lane] == (picks[lane / half * half].0, start + lane % half))
}

impl Selector<'_> {
    /// The positions of `picks`, in the order in which they are quickest to pick. With AVX2 that is one in which no
    /// lane crosses from one half of a vector to the other.
    pub fn quickest_order(&self, picks: &Picks) -> ArrayVec<usize, 16> {
        let as_given: ArrayVec<usize, 16> = (0..picks.len()).collect();
        let mut by_halves = as_given.clone();
        by_halves.sort_by_key(|&at| 2 * picks[at].1 >= picks.len());
        if !self.evex() && unzips_halves(&by_halves.iter().map(|&at| picks[at]).collect()) {
            by_halves
        } else {
            as_given
        }
    }

    /// One vector of the chosen lanes.
    pub fn pick(&mut self, wide: bool, picks: &Picks) -> Vectors {
        let mut sources = ArrayVec::<Virtual, 16>::new();
        for &(reg, _) in picks {
            if !sources.contains(&reg) {
                sources.push(reg);
            }
        }
        let (lanes, vector) = (picks.len(), |reg| Vectors::new(reg, wide));
        let unzipped = |lane: usize| {
            let at = 2 * lane + picks[0].1;
            Some((*sources.get(at / lanes)?, at % lanes))
        };
        self.on_one_vector(wide, |this| match sources[..] {
            [low, high] if (0..lanes).all(|lane| unzipped(lane) == Some(picks[lane])) => {
                this.unzip(vector(low), vector(high), picks[0].1 == 1)
            }
            [first, _, ..] if this.evex() => (1..sources.len()).fold(vector(first), |picked, next| {
                let indices = this.constant_lanes(wide, |lane| match picks[lane] {
                    (reg, from) if reg == sources[next] => (lanes + from) as u64,
                    (_, from) if next == 1 => from as u64,
                    _ => lane as u64,
                });
                this.permute_two(indices, picked, vector(sources[next]))
            }),
            [low, high] if unzips_halves(picks) => this.unzip_halves(vector(low), vector(high), picks[0].1 == 1),
            [low, high] if joins_halves(picks) => {
                let join = if picks[0].1 == 0 { INSERT[0].imm(1) } else { PERM2F128.imm(0x31) };
                this.apply(join, vector(low), vector(high))
            }
            _ => {
                let first = this.rearranged(vector(sources[0]), picks);
                sources[1..].iter().fold(first, |picked, &reg| {
                    let taken = (0..8).map(|word| u8::from(picks[word * lanes / 8].0 == reg) << word).sum();
                    let other = this.rearranged(vector(reg), picks);
                    this.apply(PBLENDD.imm(taken), picked, other)
                })
            }
        })
    }

    /// A vector with the lanes that are picked from it in their places.
    fn rearranged(&mut self, source: Vectors, picks: &Picks) -> Vectors {
        if picks.iter().enumerate().all(|(lane, &(reg, from))| reg != source.first || from == lane) {
            return source;
        }
        // AVX2 permutes only 32-bit lanes.
        let words = 1 + usize::from(source.wide);
        let indices = self.constant_lanes(false, |word| (picks[word / words].1 * words + word % words) as u64);
        self.apply(PERM[0], Vectors { wide: source.wide, ..indices }, source)
    }

    /// The even or the odd lanes of each part of `low` followed by the same part of `high`.
    pub fn unzip(&mut self, low: Vectors, high: Vectors, odd: bool) -> Vectors {
        if self.evex() {
            let lanes = self.constant_lanes(low.wide, |lane| 2 * lane as u64 + u64::from(odd));
            return self.permute_two(lanes, low, high);
        }
        let by_halves = self.unzip_halves(low, high, odd);
        self.unary(PERMQ.imm(0xd8), by_halves)
    }

    /// With AVX2, the same for each half of the vectors on its own.
    fn unzip_halves(&mut self, low: Vectors, high: Vectors, odd: bool) -> Vectors {
        match low.wide {
            true => self.binary(if odd { UNPCKH } else { UNPCKL }, low, high),
            false => self.apply(SHUFPS.imm(if odd { 0xdd } else { 0x88 }), low, high),
        }
    }

    /// The lanes of `even` and `odd` in turn: the first half of them, and the second.
    pub fn zip(&mut self, even: Vectors, odd: Vectors) -> [Vectors; 2] {
        if self.evex() {
            let lanes = 16 >> usize::from(even.wide);
            return [0, lanes / 2].map(|start| {
                let picks = self.constant_lanes(even.wide, |lane| (start + lane / 2 + lane % 2 * lanes) as u64);
                self.permute_two(picks, even, odd)
            });
        }
        let [even, odd] = [even, odd].map(|vectors| self.unary(PERMQ.imm(0xd8), vectors));
        [UNPCKL, UNPCKH].map(|ops| self.binary(ops, even, odd))
    }

    /// With AVX-512, the lanes that `picks` chooses from `low` followed by `high`.
    pub fn permute_two(&mut self, picks: Vectors, low: Vectors, high: Vectors) -> Vectors {
        let op = PERMT2[usize::from(picks.wide)];
        self.each(picks.wide, false, |_, i| Inst::compute(op, picks.part(i), high.part(i)).with(TIED, low.part(i)))
    }
}
