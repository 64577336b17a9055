//! Folds the first levels of a reduction's tree while the values are still in registers.
//!
//! Each level is a packed run of vectors, half as long as the one below. A vector is made as soon as the
//! lanes that it needs are there, so few are live at once.

use pointfuse_dyn::ir::{Op, Ty};
use pointfuse_dyn::plan::{Fold, Reduction};

use super::super::inst::{NONE, Reg};
use super::super::opcodes::{ADD, MUL, PAND, POR};
use super::{Group, Selector};
use crate::DType;
use crate::batch::Groups;

/// For each level, its values so far: the vectors of their real and their imaginary parts, and their lanes.
pub(super) type Levels = Vec<Vec<([Reg; 2], usize)>>;

/// Whether such a fold can be done here.
pub(crate) fn can_fold(reduction: &Reduction) -> bool {
    !matches!(
        (reduction.fold(), reduction.fields()[0]),
        (Fold::Min | Fold::Max, DType::U64) | (Fold::Prod, DType::C64 | DType::C128)
    )
}

/// The bits of what leaves any value as it is.
fn neutral(fold: Fold, ty: Ty) -> u64 {
    let ty = if ty == Ty::Bool { Ty::I32 } else { ty };
    ty.bits_of(match fold {
        Fold::Sum | Fold::Any => -0.0,
        Fold::Prod | Fold::All => 1.0,
        Fold::Min => f64::INFINITY,
        Fold::Max => f64::NEG_INFINITY,
    })
}

impl Selector<'_> {
    /// Takes more values of an output, and stores the results that they complete.
    pub(super) fn fold(&mut self, groups: &Groups, output: u32, [real, imaginary]: [Group; 2]) {
        let (fold, dtype) = (groups.reductions[output as usize].fold(), self.kernel.outputs()[output as usize]);
        let (wide, lanes, width) = (real.wide, self.lanes(real.wide), groups.width);
        let mut levels = std::mem::take(&mut self.levels[output as usize]);
        levels.resize(1 + groups.length.next_power_of_two().ilog2() as usize, Vec::new());
        let points = levels[0].len() - self.done..self.step as usize;
        levels[0].extend(points.map(|at| ([real, imaginary].map(|group| group.part((at / lanes) as u32)), at % lanes)));
        let (ty, top) = (Ty::of(dtype), levels.len() - 1);
        let neutral = self.constant(neutral(fold, ty), wide).first;
        for level in 1..=top {
            let [below, length] = [level - 1, level].map(|level| groups.length.div_ceil(1 << level));
            // The values of a level that are more than padding.
            let count = |level: usize| groups.row.map_or(usize::MAX, |row| row.div_ceil(1 << level));
            while levels[level].len() < if level == top { self.layout.results(self.whole_step) } else { count(level) } {
                // Where the first or the second value of a lane is in the level below. An odd one out has no second.
                let (first, known) = (levels[level].len(), &levels[level - 1]);
                let source = |lane: usize, side: usize| {
                    let (row, column) = ((first + lane) / width, (first + lane) % width);
                    let within = row % length * 2 + side;
                    Some((row / length * below + within) * width + column)
                        .filter(|&at| within < below && at < count(level - 1))
                };
                if (0..2 * lanes).filter_map(|at| source(at / 2, at % 2)).any(|at| at >= known.len()) {
                    break;
                }
                let mut folded = [NONE; 2];
                for (part, folded) in folded.iter_mut().enumerate().take(1 + usize::from(dtype.is_complex())) {
                    let [left, right] = [0, 1].map(|side| {
                        let pick =
                            |lane| source(lane, side).map_or((neutral, lane), |at| (known[at].0[part], known[at].1));
                        self.pick(wide, &(0..lanes).map(pick).collect())
                    });
                    *folded = self.singly(wide, |this| this.combine(fold, ty, left, right)).first;
                }
                levels[level].extend((0..lanes).map(|lane| (folded, lane)));
                if level == top {
                    self.singly(wide, |this| this.write(output, first, folded.map(|reg| Group::vector(reg, wide))));
                }
            }
        }
        self.levels[output as usize] = levels;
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
