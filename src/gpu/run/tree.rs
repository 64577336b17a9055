//! The top of a reduction's tree, above the subtrees that pieces fold. They may arrive in any order.

use foldhash::HashMap;
use pointfuse_dyn::ir;

use super::pieces::Run;
use crate::array::lane_bits;
use crate::float_mode::StandardFloats;
use crate::gpu::code::combiner;
use crate::run::Pass;

/// For each output, one element for each row of a piece, in memory that is aligned for any type.
pub(super) type Node = Vec<Vec<u128>>;

pub(super) struct Tree {
    combiners: Vec<ir::Kernel>,
    /// The points in a row.
    length: usize,
    /// The nodes whose siblings have not arrived, by first row, level and position in the level.
    waiting: HashMap<(usize, u32, usize), Node>,
}

impl Tree {
    pub fn new(pass: &Pass, length: usize) -> Tree {
        let combiners = pass.folds.iter().zip(pass.outputs()).map(|(&fold, output)| combiner(fold, output.dtype));
        Tree { combiners: combiners.collect(), length, waiting: HashMap::default() }
    }

    /// Adds a subtree of the rows from `first_row`, and gives their roots if it was the last.
    pub fn add(&mut self, first_row: usize, run: Run, mut node: Node) -> Option<Node> {
        let _floats = StandardFloats::enter();
        for level in run.level..self.length.next_power_of_two().ilog2() {
            let position = run.start >> level;
            if (position ^ 1) << level >= self.length {
                continue;
            }
            let Some(sibling) = self.waiting.remove(&(first_row, level, position ^ 1)) else {
                self.waiting.insert((first_row, level, position), node);
                return None;
            };
            node = if position & 1 == 0 { self.combine(node, &sibling) } else { self.combine(sibling, &node) };
        }
        Some(node)
    }

    fn combine(&self, mut left: Node, right: &Node) -> Node {
        for ((combiner, left), right) in self.combiners.iter().zip(&mut left).zip(right) {
            let dtype = combiner.outputs()[0];
            let (left, right): (&mut [u8], &[u8]) = (bytemuck::cast_slice_mut(left), bytemuck::cast_slice(right));
            for (left, right) in left.chunks_mut(dtype.size()).zip(right.chunks(dtype.size())) {
                let mut parent = [[0; 2]];
                combiner.eval(&[&*left, right].map(|bytes| lane_bits(dtype, bytes, false)), &[], &mut parent);
                for (part, bits) in left.chunks_mut(dtype.part().size()).zip(parent[0]) {
                    part.copy_from_slice(&bits.to_le_bytes()[..part.len()]);
                }
            }
        }
        left
    }
}
