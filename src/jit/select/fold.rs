//! Combines the first levels of a reduction's tree while the values are still in registers.
//!
//! Each level is a packed run of vectors, half as long as the one below. A vector is made as soon as the
//! lanes that it needs are there, so few are live at once.

use std::mem::{replace, take};
use std::ops::Range;

use arrayvec::ArrayVec;
use pointfuse_dyn::ir::{self, Kernel, Op, Ty};
use pointfuse_dyn::plan::Reduction;

use super::{Picks, Selector, Vectors};
use crate::DType;
use crate::batch::{BatchLayout, Groups};
use crate::jit::inst::{NONE, Virtual};

const MOST_FIELDS: usize = 2;

/// The real and the imaginary part of each field of some partial results.
type Fields<T> = [[T; 2]; MOST_FIELDS];

/// What has been combined of one reduction.
#[derive(Default)]
pub struct Tree {
    /// The kernel's outputs that are its fields.
    outputs: Range<usize>,
    /// The fields that have been stored for the interleaved points, and how many those are.
    stored: Fields<Vectors>,
    stored_count: usize,
    /// For each level, the registers and the lane of each partial result so far.
    levels: Vec<Vec<(Fields<Virtual>, usize)>>,
}

/// Whether `kernel` can have shaped code that folds the groups of this layout, if it has any.
pub fn supports(kernel: &Kernel, layout: &BatchLayout) -> bool {
    let can_fold = |reduction: &&Reduction| {
        let (fields, is_wide) = (reduction.fields(), |field: &DType| Ty::of(*field).is_wide());
        let is_bitwise = |inst: &ir::Inst| matches!(inst.op, Op::Load(_) | Op::Store(_) | Op::And | Op::Or);
        fields.len() <= MOST_FIELDS
            && fields.iter().all(|field| is_wide(field) == is_wide(&fields[0]))
            && (!fields.contains(&DType::Bool) || reduction.combine().insts().iter().all(is_bitwise))
    };
    !kernel.has_loop() && layout.groups.iter().flat_map(|groups| &groups.reductions).all(can_fold)
}

pub fn trees(layout: &BatchLayout) -> Vec<Tree> {
    let mut outputs = 0..0;
    let tree = |reduction: &&Reduction| {
        outputs = outputs.end..outputs.end + reduction.fields().len();
        Tree { outputs: outputs.clone(), ..Tree::default() }
    };
    layout.groups.iter().flat_map(|groups| &groups.reductions).map(tree).collect()
}

impl Selector<'_> {
    /// Takes more values of an output. Once its reduction has them for every field, it goes up the tree.
    pub(super) fn fold(&mut self, groups: &Groups, output: usize, parts: [Vectors; 2]) {
        let at = self.trees.partition_point(|tree| tree.outputs.end <= output);
        let mut tree = take(&mut self.trees[at]);
        tree.stored[output - tree.outputs.start] = parts;
        tree.stored_count = (tree.stored_count + 1) % tree.outputs.len();
        if tree.stored_count == 0 {
            self.climb(&mut tree, groups, groups.reductions[at]);
        }
        self.trees[at] = tree;
    }

    /// Makes every vector that the stored values complete, and writes out those of the top level.
    fn climb(
        &mut self,
        Tree { outputs, stored, levels, .. }: &mut Tree,
        groups: &Groups,
        reduction: &'static Reduction,
    ) {
        let (wide, top) = (stored[0][0].wide, groups.length.next_power_of_two().ilog2() as usize);
        let (lanes, width) = (self.lanes(wide), groups.width);
        let combines_whole_vectors = groups.share_results && !reduction.order_matters();
        levels.resize(1 + top, Vec::new());
        let points = levels[0].len() - self.done..self.shape.interleaved;
        let registers = |at: usize| stored.map(|field| field.map(|part| part.part((at / lanes) as u32)));
        levels[0].extend(points.map(|at| (registers(at), at % lanes)));
        let mut identity: Fields<Virtual> = Fields::default();
        for (field, (dtype, bits)) in reduction.fields().iter().zip(reduction.identity()).enumerate() {
            (0..dtype.parts()).for_each(|part| identity[field][part] = self.constant(bits[part], wide).first);
        }
        for level in 1..=top {
            let [below, length] = [level - 1, level].map(|level| groups.length.div_ceil(1 << level));
            // The values of a level that are more than padding.
            let count = |level: usize| groups.row.map_or(usize::MAX, |row| row.div_ceil(1 << level));
            while levels[level].len() < if level == top { self.layout.results(self.shape.step) } else { count(level) } {
                // Where the left or the right value of a lane is in the level below. An odd one out has no right one.
                let (first, known) = (levels[level].len(), &levels[level - 1]);
                let source = |lane: usize, side: usize| {
                    if combines_whole_vectors {
                        return Some(2 * first + side * lanes + lane);
                    }
                    let (row, column) = ((first + lane) / width, (first + lane) % width);
                    let within = row % length * 2 + side;
                    Some((row / length * below + within) * width + column)
                        .filter(|&at| within < below && at < count(level - 1))
                };
                if (0..2 * lanes).filter_map(|at| source(at / 2, at % 2)).any(|at| at >= known.len()) {
                    break;
                }
                let picks_in = |order: &[usize], input: usize, part: usize| -> Picks {
                    let (side, field) = (input / outputs.len(), input % outputs.len());
                    let found = |(lane, &result): (usize, &usize)| match source(result, side) {
                        Some(at) => (known[at].0[field][part], known[at].1),
                        None => (identity[field][part], lane),
                    };
                    order.iter().enumerate().map(found).collect()
                };
                // Which result each lane gets. Only the top level is stored, so those below may be in any order.
                let mut order: ArrayVec<usize, 16> = (0..lanes).collect();
                if level < top {
                    order = self.quickest_order(&picks_in(&order, 0, 0));
                }
                let picks = |input: usize, part: usize| picks_in(&order, input, part);
                let combined = self.on_one_vector(wide, |this| this.combine(reduction.combine(), wide, &picks));
                levels[level].resize(first + lanes, (combined, 0));
                order.iter().enumerate().for_each(|(lane, result)| levels[level][first + result].1 = lane);
                for (output, field) in outputs.clone().zip(combined).filter(|_| level == top) {
                    let parts = field.map(|register| Vectors::new(register, wide));
                    self.on_one_vector(wide, |this| this.write_output(output, first, parts));
                }
            }
        }
    }

    /// Writes out a reduction's own kernel, given the lanes to pick for each part of each of its inputs.
    fn combine(
        &mut self,
        kernel: &'static Kernel,
        wide: bool,
        picks: &dyn Fn(usize, usize) -> Picks,
    ) -> Fields<Virtual> {
        let count = kernel.insts().len();
        let outer_kernel = replace(&mut self.kernel, kernel);
        let outer_values = replace(&mut self.values, vec![Vectors::default(); count]);
        let outer_uses = replace(&mut self.uses, vec![0; count]);
        let mut combined: Fields<Virtual> = Fields::default();
        for (value, &inst) in kernel.values().filter(|(_, inst)| !inst.op.is_load()) {
            // An input is picked just before its first use, so that it holds a register no longer than it must.
            for &arg in inst.operands() {
                if let (op @ (Op::Load(input) | Op::LoadIm(input)), NONE) = (kernel[arg].op, self.vectors(arg).first) {
                    self.values[arg.index()] =
                        self.pick(wide, &picks(input as usize, usize::from(op != Op::Load(input))));
                }
            }
            match inst.op {
                Op::Store(field) | Op::StorePair(field) => {
                    combined[field as usize] = [0, 1].map(|part| self.vectors(inst.args[part]).first);
                }
                // Truth values go up the tree as the integers 0 and 1.
                _ if kernel.outputs().contains(&DType::Bool) => {
                    self.primitive(value, &ir::Inst { ty: Ty::I32, ..inst })
                }
                _ => self.primitive(value, &inst),
            }
        }
        (self.kernel, self.values, self.uses) = (outer_kernel, outer_values, outer_uses);
        combined
    }
}
