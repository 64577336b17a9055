//! Moving lanes within and between vectors.

use arrayvec::ArrayVec;

use super::super::opcodes::*;
use crate::jit::inst::{Inst, TIED, Virtual};
use crate::jit::select::{Picks, Selector, Vectors};

/// The instructions that need no table, each with the four words of 32 bits that it takes. Those of its first source
/// are numbered from 0, and those of its last from 4.
const PERMUTATIONS: [(Opcode, [usize; 4]); 11] = [
    (UZP[0], [0, 2, 4, 6]),
    (UZP[1], [1, 3, 5, 7]),
    (ZIP[0], [0, 4, 1, 5]),
    (ZIP[1], [2, 6, 3, 7]),
    (TRN[0], [0, 4, 2, 6]),
    (TRN[1], [1, 5, 3, 7]),
    (ZIP[0].sized(true), [0, 1, 4, 5]),
    (ZIP[1].sized(true), [2, 3, 6, 7]),
    (EXT.with(FIRST_BYTE, 4), [1, 2, 3, 4]),
    (EXT.with(FIRST_BYTE, 8), [2, 3, 4, 5]),
    (EXT.with(FIRST_BYTE, 12), [3, 4, 5, 6]),
];

/// For each word of a vector, the register and the word that it comes from.
type Words = [(Virtual, usize); 4];

/// One of those instructions that gives these words.
fn permutation(words: Words) -> Option<Inst> {
    PERMUTATIONS.into_iter().find_map(|(op, taken)| {
        let sources = [words[0].0, words[3].0];
        (taken.map(|word| (sources[word / 4], word % 4)) == words).then(|| Inst::compute(op, sources[0], sources[1]))
    })
}

impl Selector<'_> {
    /// The positions of `picks`, in the order in which they are quickest to pick. Here all orders are alike.
    pub fn quickest_order(&self, picks: &Picks) -> ArrayVec<usize, 16> {
        (0..picks.len()).collect()
    }

    /// One vector of the chosen lanes.
    pub fn pick(&mut self, wide: bool, picks: &Picks) -> Vectors {
        let per_lane = 4 / picks.len();
        let words: Words = std::array::from_fn(|word| {
            let (source, lane) = picks[word / per_lane];
            (source, lane * per_lane + word % per_lane)
        });
        let picked = match permutation(words) {
            Some(inst) => self.one(false, inst),
            None => self.pick_from_each(words),
        };
        Vectors::new(picked, wide)
    }

    /// Takes the words of each source in turn, by a table of their bytes. One whose words are in place needs none.
    fn pick_from_each(&mut self, words: Words) -> Virtual {
        let is_in_place = |source: &Virtual| (0..4).all(|to| words[to].0 != *source || words[to].1 == to);
        let sources = (0..4).filter(|&at| words[..at].iter().all(|word| word.0 != words[at].0)).map(|at| words[at].0);
        let base = sources.clone().find(is_in_place);
        let picked = sources.filter(|&source| Some(source) != base).fold(base, |picked, source| {
            let bytes = self.constant_lanes(false, |to| match words[to] {
                (known, from) if known == source => 0x0302_0100 + 0x0404_0404 * from as u64,
                _ => u64::MAX,
            });
            let inst = match picked {
                Some(picked) => Inst::compute(TBX, source, bytes.first).with(TIED, picked),
                None => Inst::compute(TBL, source, bytes.first),
            };
            Some(self.one(false, inst))
        });
        picked.expect("the words have a source")
    }

    /// The even or the odd lanes of each part of `low` followed by the same part of `high`.
    pub fn unzip(&mut self, low: Vectors, high: Vectors, odd: bool) -> Vectors {
        self.binary(UZP[usize::from(odd)], low, high)
    }

    /// The lanes of `even` and `odd` in turn: the first half of them, and the second.
    pub fn zip(&mut self, even: Vectors, odd: Vectors) -> [Vectors; 2] {
        ZIP.map(|op| self.binary(op, even, odd))
    }
}
