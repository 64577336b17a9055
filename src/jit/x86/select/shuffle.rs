//! Moving lanes within and between vectors.

use arrayvec::ArrayVec;

use super::super::inst::{Form, Inst, Reg, TIED};
use super::super::opcodes::*;
use super::{Group, Selector};

/// For each lane of a vector, the register and the lane that it comes from.
pub(super) type Picks = ArrayVec<(Reg, usize), 16>;

impl Selector<'_> {
    /// One vector of the chosen lanes.
    pub(super) fn pick(&mut self, wide: bool, picks: &Picks) -> Group {
        let mut sources = ArrayVec::<Reg, 16>::new();
        for &(reg, _) in picks {
            if !sources.contains(&reg) {
                sources.push(reg);
            }
        }
        let (lanes, vector) = (picks.len(), |reg| Group::vector(reg, wide));
        let unzipped = |lane: usize| {
            let at = 2 * lane + picks[0].1;
            Some((*sources.get(at / lanes)?, at % lanes))
        };
        self.singly(wide, |this| match sources[..] {
            [low, high] if (0..lanes).all(|lane| unzipped(lane) == Some(picks[lane])) => {
                this.unzip(vector(low), vector(high), picks[0].1 == 1)
            }
            [first, _, ..] if this.evex() => (1..sources.len()).fold(vector(first), |picked, next| {
                let indices = this.vector(wide, |lane| match picks[lane] {
                    (reg, from) if reg == sources[next] => (lanes + from) as u64,
                    (_, from) if next == 1 => from as u64,
                    _ => lane as u64,
                });
                this.permute_two(indices, picked, vector(sources[next]))
            }),
            _ => {
                let first = this.rearranged(vector(sources[0]), picks);
                sources[1..].iter().fold(first, |picked, &reg| {
                    let taken = (0..8).map(|word| u8::from(picks[word * lanes / 8].0 == reg) << word).sum();
                    let other = this.rearranged(vector(reg), picks);
                    this.apply(PBLENDD, picked, other, Some(taken))
                })
            }
        })
    }

    /// A vector with the lanes that are picked from it in their places.
    fn rearranged(&mut self, source: Group, picks: &Picks) -> Group {
        if picks.iter().enumerate().all(|(lane, &(reg, from))| reg != source.first || from == lane) {
            return source;
        }
        // AVX2 permutes only 32-bit lanes.
        let words = 1 + usize::from(source.wide);
        let indices = self.vector(false, |word| (picks[word / words].1 * words + word % words) as u64);
        self.apply(PERM[0], Group { wide: source.wide, ..indices }, source, None)
    }

    /// The even or the odd lanes of each part of `low` followed by the same part of `high`.
    pub(super) fn unzip(&mut self, low: Group, high: Group, odd: bool) -> Group {
        if self.evex() {
            let lanes = self.vector(low.wide, |lane| 2 * lane as u64 + u64::from(odd));
            return self.permute_two(lanes, low, high);
        }
        let by_halves = match low.wide {
            true => self.binary(if odd { UNPCKH } else { UNPCKL }, low, high),
            false => self.apply(SHUFPS, low, high, Some(if odd { 0xdd } else { 0x88 })),
        };
        self.unary(PERMQ, by_halves, Some(0xd8))
    }

    /// The lanes of `even` and `odd` in turn: the first half of them, and the second.
    pub(super) fn zip(&mut self, even: Group, odd: Group) -> [Group; 2] {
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
