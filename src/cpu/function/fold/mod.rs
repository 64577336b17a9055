//! Runs a reduction.

mod folder;
mod tiling;
mod tree;

use std::ops::Range;

use self::folder::{Column, Folder, Kernels};
use self::tiling::{Extents, Tiling};
use super::body::Layout;
use super::device::{Choice, room_for_shaping};
use crate::Result;
use crate::cpu::parallel::{Cost, Work};
use crate::cpu::scratch::Scratch;
use crate::cpu::walk::Route;
use crate::data::copy::{Run, index_of, scatter};
use crate::data::nest::{Nest, Operand};
use crate::float_mode::StandardFloats;
use crate::run::Pass;

pub(super) fn run(pass: &Pass, choice: Choice) -> Result<()> {
    let (extents, points) = (Extents::of(pass), pass.nest.points());
    let (body, cost) = choice.pick(pass.variant, points);
    let mut group = 1;
    let grouping = choice.shaped(pass.variant, points, || {
        let groups = extents.groups(pass, room_for_shaping(&pass.variant.kernel))?;
        group = groups.length;
        Some(Layout { inputs: Vec::new(), groups: Some(groups) })
    });
    let tiling = Tiling::new(pass, extents, if grouping.is_some() { group } else { 1 }, cost);
    let (Tiling { values, width, chunk, .. }, results) = (&tiling, extents.results);
    let (rank, chunks, rows) = (pass.nest.shape.len(), values.div_ceil(*chunk), results.div_ceil(*width));
    let kept = rank - pass.reduced_axes;

    let mut inputs = Nest { shape: pass.nest.shape.clone(), operands: pass.inputs().into() };
    if extents.across {
        inputs.permute(&(kept..rank).chain(0..kept).collect::<Vec<_>>());
    }
    inputs.merge(0..rank);
    let route = |step| Route::new(&inputs.shape, &inputs.operands, inputs.operands.len(), step, &[]);
    let kernels = Kernels {
        plain: (body, route(body.step())),
        grouping: grouping.as_deref().map(|body| (body, route(body.step()))),
    };
    let (columns, scratch_bytes) = Column::lay_out(pass, &tiling, &kernels);

    // For each output, a row of all the results for each chunk.
    let partial_bytes = |column: &Column| chunks * results * column.size;
    let partials: Vec<Scratch> = columns.iter().filter(|_| chunks > 1).map(partial_bytes).map(Scratch::fresh).collect();
    let deliver = |output: &Operand, results: Range<usize>, folded: *mut u8| {
        let (shape, output) = (&pass.nest.shape[..kept], Operand { strides: output.strides[..kept].into(), ..*output });
        // SAFETY: the pass vouches for its outputs, and each result is delivered once, from where it was folded.
        unsafe { scatter(&output, Run { shape, index: &index_of(shape, results.start), count: results.len() }, folded) }
    };
    let tile_cost = Cost { nanoseconds: cost.nanoseconds * (width * tiling.terms(&(0..*chunk)).len()) as f64, ..cost };
    Work::new(rows * chunks, tile_cost, pass.control).share(&|claims| {
        let (_floats, memory) = (StandardFloats::enter(), Scratch::take(scratch_bytes));
        // SAFETY: the memory is as large as the columns were laid out for, and outlives the folder.
        let mut folder = unsafe { Folder::new(pass, &tiling, &kernels, &columns, memory.start()) };
        for tile in claims.flatten() {
            // Tiles follow one another in memory.
            let (row, part) = if extents.across { (tile % rows, tile / rows) } else { (tile / chunks, tile % chunks) };
            let row = row * width..results.min((row + 1) * width);
            if !folder.fold_tile(row.clone(), part * chunk..(*values).min((part + 1) * chunk)) {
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
