//! The top of a reduction's tree, above the subtrees that pieces fold. They may arrive in any order.

use foldhash::HashMap;
use pointfuse_dyn::plan::Reduction;

use super::pieces::Piece;
use super::staging::all_of;
use crate::array::nest::Operand;
use crate::array::shape::Dims;
use crate::array::{Space, Strided, copy, load_lanes, store_lanes};
use crate::float_mode::StandardFloats;
use crate::{DType, Result, View, ViewMut};

/// A partial result for each row of a piece.
pub(super) struct Partials {
    shape: Dims<usize>,
    fields: Vec<Field>,
}

/// One field of each partial result, in memory that is aligned for any type.
struct Field {
    dtype: DType,
    memory: Vec<u128>,
}

/// The partial results whose siblings have not arrived, by first row, level and position in the level.
#[derive(Default)]
pub(super) struct Tree(HashMap<(usize, u32, usize), Partials>);

impl Field {
    fn element(&mut self, row: usize) -> &mut [u8] {
        &mut bytemuck::cast_slice_mut(&mut self.memory)[row * self.dtype.size()..][..self.dtype.size()]
    }
}

impl Partials {
    pub fn new(piece: &Piece) -> Partials {
        let field =
            |&Operand { dtype, .. }| Field { dtype, memory: vec![0; (piece.span().len() * dtype.size()).div_ceil(16)] };
        Partials { shape: piece.result_shape(), fields: piece.outputs().iter().map(field).collect() }
    }

    pub fn arrays(&mut self) -> impl Iterator<Item = Strided> {
        self.fields.iter_mut().map(|field| Strided::host(field.memory.as_mut_ptr(), field.dtype, &self.shape))
    }

    /// Writes the results of whole rows to the outputs of their piece.
    pub fn deliver(mut self, piece: &Piece) -> Result<()> {
        let shape = piece.result_shape();
        for (field, output) in self.arrays().zip(piece.outputs()) {
            assert!((&field.shape, field.dtype) == (&shape, output.dtype), "these are the piece's own results");
            match output.space {
                Space::Host | Space::Bits { .. } => {
                    // SAFETY: the field has an element for each row of the piece, and the pass vouches for its outputs.
                    all_of(&shape, |run| unsafe { copy::scatter(output, run, copy::address(field.origin)) })
                }
                _ => piece.pass().kernel.gpu.copy(View::wrap(field), ViewMut::wrap(output.over(&shape)))?,
            }
        }
        Ok(())
    }

    fn combine(mut self, mut right: Partials, reductions: &[&Reduction]) -> Partials {
        let mut first = 0;
        for reduction in reductions {
            let fields = first..first + reduction.fields().len();
            first = fields.end;
            let (left, right) = (&mut self.fields[fields.clone()], &mut right.fields[fields]);
            for row in 0..self.shape.iter().product() {
                let children: Vec<_> = left
                    .iter_mut()
                    .chain(&mut *right)
                    .map(|field| load_lanes(field.dtype, field.element(row)))
                    .collect();
                let mut parent = vec![[0; 2]; left.len()];
                reduction.combine().eval(&children, &[], &mut parent);
                left.iter_mut()
                    .zip(parent)
                    .for_each(|(field, lanes)| store_lanes(field.dtype, lanes, field.element(row)));
            }
        }
        self
    }
}

impl Tree {
    /// Adds what a piece has folded, and gives the results of its rows if it was their last.
    pub fn add(&mut self, piece: &Piece, mut own: Partials) -> Option<Partials> {
        let (subtree, rows, layout) = (piece.subtree()?, piece.span(), piece.pass().layout);
        let (waiting, _floats) = (&mut self.0, StandardFloats::enter());
        for level in subtree.level..layout.terms().next_power_of_two().ilog2() {
            let position = subtree.start >> level;
            if (position ^ 1) << level >= layout.terms() {
                continue;
            }
            let Some(sibling) = waiting.remove(&(rows.start, level, position ^ 1)) else {
                waiting.insert((rows.start, level, position), own);
                return None;
            };
            let (left, right) = if position & 1 == 0 { (own, sibling) } else { (sibling, own) };
            own = left.combine(right, layout.reductions());
        }
        Some(own)
    }
}
