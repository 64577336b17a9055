//! Folds several long rows of terms at once, reading each where it is.

use smallvec::SmallVec;

use crate::array::copy::{address, index_of, position};
use crate::array::nest::{Nest, Operand};
use crate::cpu::function::body::{Batch, Body, Groups, Layout};
use crate::cpu::walk::Access;
use crate::run::Pass;

use super::folder::Column;
use super::tiling::Extents;

/// The layout for it, if the results that are abreast lie side by side in every input.
pub(super) fn layout(pass: &Pass, extents: Extents, room: usize) -> Option<Layout> {
    let kept = pass.nest.shape.len() - pass.reduced_axes;
    let most = (room / 2).min(if pass.inputs().len() > 2 { 4 } else { 8 });
    if extents.abreast < Access::STACKED
        || pass.inputs().is_empty()
        || pass.reduced_axes > 1
        || most.min(extents.terms) < 2
    {
        return None;
    }
    let length = if extents.terms <= most { extents.terms } else { 1 << most.ilog2() };
    let access = |input: &Operand| {
        let (stride, size) = (input.strides[kept], input.dtype.size() as isize);
        let is_plain = input.is_native() && stride % size == 0;
        // Compiled code has 32 bits for the distance to the last row.
        let fits = input.packed_from(&pass.nest.shape[..kept]) <= extents.outer_axes && stride.unsigned_abs() < 1 << 27;
        (is_plain && fits).then_some(Access::Stacked(stride / size))
    };
    let groups = Groups { folds: pass.folds.into(), length, width: Access::STACKED, row: None };
    Some(Layout { inputs: pass.inputs().iter().map(access).collect::<Option<_>>()?, groups: Some(groups) })
}

/// A body of that layout, and the inputs in the order of the reduction's points.
pub(super) struct Stacked<'a> {
    pub body: &'a dyn Body,
    pub inputs: &'a Nest,
}

impl Stacked<'_> {
    /// Folds the group of rows whose first has `width` points from `first` on.
    ///
    /// # Safety
    ///
    /// The rows must all be there, and be at least [`Access::STACKED`] wide. `batch` must have the body's parameters and
    /// scratch memory, and `place` must give room for `width` values of each column.
    pub unsafe fn run(
        &self,
        first: usize,
        width: usize,
        batch: &Batch,
        columns: &[Column],
        place: impl Fn(&Column) -> *mut u8,
    ) {
        let index = index_of(&self.inputs.shape, first);
        // The last step overlaps the one before it.
        for (skipped, steps) in
            [(0, width / Access::STACKED), (width - Access::STACKED, (width % Access::STACKED).min(1))]
        {
            let mut arrays = SmallVec::<[*mut u8; 8]>::new();
            for input in &self.inputs.operands {
                arrays.push(address::<u8>(position(input, &index)).wrapping_add(skipped * input.dtype.size()));
            }
            columns.iter().for_each(|column| arrays.push(place(column).wrapping_add(skipped * column.size)));
            // SAFETY: as the caller promises.
            unsafe { self.body.run(&Batch { arrays: &arrays, points: steps * self.body.step(), ..*batch }) };
        }
    }
}
