//! Folds the first levels of a reduction's tree while the values are still in registers.
//!
//! Each level is a packed run of vectors, half as long as the one below. A vector is made as soon as the
//! lanes that it needs are there, so few are live at once.

use pointfuse_dyn::ir::{Op, Ty};
use pointfuse_dyn::plan::Fold;

use super::super::inst::{NONE, Reg};
use super::super::opcodes::{ADD, MUL, PAND, POR};
use super::shuffle::Picks;
use super::{Group, Selector};
use crate::DType;
use crate::cpu::function::body::Groups;

/// For each level, its vectors so far: their real parts, and their imaginary ones.
pub(super) type Levels = Vec<Vec<[Reg; 2]>>;

/// Whether such a fold can be done here.
pub(in super::super) fn can_fold(fold: Fold, dtype: DType) -> bool {
    !matches!((fold, dtype), (Fold::Min | Fold::Max, DType::U64) | (Fold::Prod, DType::C64 | DType::C128))
}

impl Selector<'_> {
    /// Takes more values of an output, and stores the results that they complete.
    pub(super) fn fold(&mut self, groups: &Groups, output: u32, [real, imaginary]: [Group; 2]) {
        let (fold, dtype) = (groups.folds[output as usize], self.kernel.outputs()[output as usize]);
        let (wide, lanes, width) = (real.wide, self.lanes(real.wide), groups.width);
        let mut levels = std::mem::take(&mut self.levels[output as usize]);
        levels.resize(1 + groups.length.next_power_of_two().ilog2() as usize, Vec::new());
        levels[0].extend((0..self.parts(wide)).map(|i| [real.part(i), imaginary.part(i)]));
        for level in 1..levels.len() {
            let (below, length) = (groups.length.div_ceil(1 << (level - 1)), groups.length.div_ceil(1 << level));
            loop {
                // Where a lane's two values are in the level below. An odd one out has no second.
                let first = levels[level].len() * lanes;
                let pair = |lane: usize| {
                    let (row, column) = ((first + lane) / width, (first + lane) % width);
                    let left = (row / length * below + row % length * 2) * width + column;
                    (left, (row % length * 2 + 1 < below).then_some(left + width))
                };
                let known = &levels[level - 1];
                if (0..lanes).map(pair).any(|(left, right)| right.unwrap_or(left) >= known.len() * lanes) {
                    break;
                }
                let mut folded = [NONE; 2];
                for part in 0..1 + usize::from(dtype.is_complex()) {
                    let place = |at: usize| (known[at / lanes][part], at % lanes);
                    let neutral = self.neutral(fold, Ty::of(dtype));
                    let second = |lane| match pair(lane) {
                        (_, Some(right)) => place(right),
                        (left, None) => neutral.map_or(place(left), |reg| (reg, lane)),
                    };
                    let (lefts, rights): (Picks, Picks) =
                        ((0..lanes).map(|lane| place(pair(lane).0)).collect(), (0..lanes).map(second).collect());
                    let (left, right) = (self.pick(wide, &lefts), self.pick(wide, &rights));
                    folded[part] = self.singly(wide, |this| this.combine(fold, Ty::of(dtype), left, right)).first;
                }
                levels[level].push(folded);
                if level + 1 == levels.len() {
                    self.singly(wide, |this| this.write(output, first, folded.map(|reg| Group::vector(reg, wide))));
                }
            }
        }
        self.levels[output as usize] = levels;
    }

    /// What leaves any value as it is, unless the value itself does.
    fn neutral(&mut self, fold: Fold, ty: Ty) -> Option<Reg> {
        let value = match fold {
            Fold::Sum => -0.0,
            Fold::Prod => 1.0,
            _ => return None,
        };
        Some(self.constant(ty.bits_of(value), ty.is_wide()).first)
    }

    fn combine(&mut self, fold: Fold, ty: Ty, a: Group, b: Group) -> Group {
        let op = match fold {
            Fold::Any => return self.binary(POR, a, b),
            Fold::All => return self.binary(PAND, a, b),
            Fold::Sum if ty.is_float() => return self.binary(ADD, a, b),
            Fold::Prod if ty.is_float() => return self.binary(MUL, a, b),
            Fold::Sum => Op::Add,
            Fold::Prod => Op::Mul,
            Fold::Min => Op::Min,
            Fold::Max => Op::Max,
        };
        if ty.is_float() { self.extremum(op, a, b, None) } else { self.integer(op, a, b, None) }
    }
}
