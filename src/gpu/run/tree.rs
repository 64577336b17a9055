//! The top of a reduction's tree, above the subtrees that pieces fold. They may arrive in any order.

use foldhash::HashMap;
use pointfuse_dyn::plan::Reduction;

use super::pieces::Run;
use super::task::Task as Pass;
use crate::array::lane_bits;
use crate::float_mode::StandardFloats;

/// For each output, one element for each row of a piece, in memory that is aligned for any type.
pub(super) type Node = Vec<Vec<u128>>;

pub(super) struct Tree {
    reductions: Vec<&'static Reduction>,
    /// The points in a row.
    length: usize,
    /// The nodes whose siblings have not arrived, by first row, level and position in the level.
    waiting: HashMap<(usize, u32, usize), Node>,
}

impl Tree {
    pub fn new(pass: &Pass, length: usize) -> Tree {
        Tree { reductions: pass.reductions.to_vec(), length, waiting: HashMap::default() }
    }

    /// Adds a subtree of some rows, and gives their roots if it was the last.
    pub fn add(&mut self, rows: std::ops::Range<usize>, run: Run, mut node: Node) -> Option<Node> {
        let _floats = StandardFloats::enter();
        for level in run.level..self.length.next_power_of_two().ilog2() {
            let position = run.start >> level;
            if (position ^ 1) << level >= self.length {
                continue;
            }
            let Some(sibling) = self.waiting.remove(&(rows.start, level, position ^ 1)) else {
                self.waiting.insert((rows.start, level, position), node);
                return None;
            };
            node = if position & 1 == 0 {
                self.combine(rows.len(), node, &sibling)
            } else {
                self.combine(rows.len(), sibling, &node)
            };
        }
        Some(node)
    }

    fn combine(&self, rows: usize, mut left: Node, right: &Node) -> Node {
        let mut first = 0;
        for reduction in &self.reductions {
            let (dtypes, fields) = (reduction.fields(), first..first + reduction.fields().len());
            first = fields.end;
            for row in 0..rows {
                let read = |(field, &dtype): (&Vec<u128>, &crate::DType)| {
                    lane_bits(dtype, &bytemuck::cast_slice(field)[row * dtype.size()..][..dtype.size()], false)
                };
                let children = [&left, right].map(|child| child[fields.clone()].iter().zip(dtypes).map(read));
                let (children, mut parent): (Vec<_>, _) =
                    (children.into_iter().flatten().collect(), vec![[0; 2]; dtypes.len()]);
                reduction.combine().eval(&children, &[], &mut parent);
                for ((field, dtype), lanes) in left[fields.clone()].iter_mut().zip(dtypes).zip(parent) {
                    let element: &mut [u8] = &mut bytemuck::cast_slice_mut(field)[row * dtype.size()..][..dtype.size()];
                    for (part, bits) in element.chunks_mut(dtype.part().size()).zip(lanes) {
                        part.copy_from_slice(&bits.to_le_bytes()[..part.len()]);
                    }
                }
            }
        }
        left
    }
}
