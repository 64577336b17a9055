//! Runs a reduction.

mod folder;
mod stacked;
mod tiling;
mod tree;

use std::ops::Range;

use self::folder::{Column, Folder, Kernels};
use self::stacked::Stacked;
use self::tiling::{Extents, Tiling};
use super::body::Layout;
use super::device::{Choice, room_for_shaping};
use crate::Result;
use crate::array::copy::{Run, address, index_of, position, scatter};
use crate::array::nest::{Nest, Operand};
use crate::array::shape::{Dims, dims};
use crate::cpu::parallel::{Cost, Work};
use crate::cpu::scratch::Scratch;
use crate::cpu::stream::{self, Fence};
use crate::cpu::walk::Route;
use crate::float_mode::StandardFloats;
use crate::run::Pass;

pub(super) fn run(pass: &Pass, choice: Choice) -> Result<()> {
    let (extents, points) = (Extents::of(pass), pass.nest.points());
    let (body, cost) = choice.pick(pass.variant, points);
    let shaped = choice.shaped(pass.variant, points, || {
        let room = room_for_shaping(&pass.variant.kernel);
        let packed = extents.groups(pass, room).map(|groups| Layout { inputs: Vec::new(), groups: Some(groups) });
        // Stacking costs a call for each group, which short rows do not repay.
        let is_short =
            extents.abreast < 128 && packed.iter().flat_map(|packed| &packed.groups).any(|groups| groups.length >= 4);
        stacked::layout(pass, extents, room).filter(|_| !is_short).or(packed)
    });
    let tiling = Tiling::new(pass, extents, shaped.as_ref().map(|(_, layout)| layout), cost);
    let (results, chunks) = (extents.results, tiling.chunks());
    let (rank, kept) = (pass.nest.shape.len(), pass.nest.shape.len() - pass.reduced_axes);

    let mut inputs = Nest { shape: dims(&pass.nest.shape), operands: Default::default() };
    pass.inputs().iter().for_each(|input| inputs.operands.push(input.clone()));
    if extents.is_across() {
        inputs.permute(&(0..extents.outer_axes).chain(kept..rank).chain(extents.outer_axes..kept).collect::<Dims<_>>());
    }
    inputs.merge(0..rank);
    let route = |step| Route::new(&inputs.shape, &inputs.operands, inputs.operands.len(), step, &[]);
    let kernels = match &shaped {
        None => Kernels { plain: (body, route(body.step())), grouping: None, stacked: None },
        Some((shaped, layout)) => Kernels {
            plain: (body, route(body.step()).without_panels()),
            grouping: (!layout.is_stacked()).then(|| (&**shaped, route(shaped.step()))),
            stacked: layout.is_stacked().then_some(Stacked { body: &**shaped, inputs: &inputs }),
        },
    };
    let (columns, scratch_bytes) = Column::lay_out(pass, &tiling, &kernels);

    // For each output, a row of all the results for each chunk.
    let partial_bytes = |column: &Column| chunks * results * column.size;
    let partials: Vec<Scratch> = columns.iter().filter(|_| chunks > 1).map(partial_bytes).map(Scratch::fresh).collect();
    let streams = chunks == 1 && tiling.width >= 256 && stream::pays(pass.nest.bytes());
    let deliver = |output: &Operand, results: Range<usize>, folded: *mut u8| {
        let (shape, size) = (&pass.nest.shape[..kept], output.dtype.size());
        let (index, output) =
            (index_of(shape, results.start), Operand { strides: dims(&output.strides[..kept]), ..*output });
        // SAFETY: the pass vouches for its outputs, and each result is delivered once, from where it was folded.
        unsafe {
            match streams && !output.swapped && output.packed_from(shape) == 0 {
                true => stream::copy(folded, address(position(&output, &index)), results.len() * size),
                false => scatter(&output, Run { shape, index: &index, count: results.len() }, folded),
            }
        }
    };
    let tile_points = tiling.width * tiling.terms(&(0..tiling.chunk)).len();
    let tile_cost = Cost { nanoseconds: cost.nanoseconds * tile_points as f64, ..cost };
    Work::new(tiling.rows * chunks, tile_cost, pass.control).share(&|claims| {
        let (_floats, _fence, memory) =
            (StandardFloats::enter(), streams.then_some(Fence), Scratch::take(scratch_bytes));
        // SAFETY: the memory is as large as the columns were laid out for, and outlives the folder.
        let mut folder = unsafe { Folder::new(pass, &tiling, &kernels, &columns, memory.start()) };
        for (row, values) in claims.flatten().map(|number| tiling.tile(number)) {
            let part = values.start / tiling.chunk;
            if !folder.fold_tile(row.clone(), values) {
                return;
            }
            for (at, (column, output)) in columns.iter().zip(pass.outputs()).enumerate() {
                let folded = memory.start().wrapping_add(column.stack);
                let Some(all) = partials.get(at) else {
                    deliver(output, row.clone(), folded);
                    continue;
                };
                let place = all.start().wrapping_add((part * results + row.start) * column.size);
                // SAFETY: the stack starts with the row, and each tile has its own place among the partial results.
                unsafe { place.copy_from_nonoverlapping(folded, row.len() * column.size) };
            }
        }
    })?;
    for ((all, column), output) in partials.iter().zip(&columns).zip(pass.outputs()) {
        // SAFETY: no tile was cancelled, so every partial result is written.
        unsafe { column.tree.rows(all.start(), chunks, results) };
        deliver(output, 0..results, all.start());
    }
    Ok(())
}
