//! Runs a reduction.
//!
//! The order of a fold is a fixed binary tree, so any aligned run of a power of two values is one
//! subtree. The kernel writes such a *leaf* to a buffer, where it is folded; a stack combines leaves
//! as a binary counter carries. Several results are worked on side by side, as a row.

use std::ops::Range;

use super::body::{Batch, Body, LONGEST_STEP, NEVER_CANCELLED};
use super::device::Choice;
use super::tree::{SLACK, Tree, tree};
use crate::Result;
use crate::cpu::parallel::{Cost, Work, threads_for};
use crate::cpu::scratch::Scratch;
use crate::cpu::walk::{Edges, Route, Walker};
use crate::data::copy::{Run, index_of, scatter};
use crate::data::nest::{Nest, Operand};
use crate::float_mode::StandardFloats;
use crate::run::Pass;

/// A long leaf is computed in blocks, and so many levels of each are folded while it is in the cache.
const BLOCK_LEVELS: u32 = 6;

/// How a reduction is cut up. A tile is a row of results over a chunk of the values that go into them.
struct Tiling {
    /// The results, and the values that go into each.
    results: usize,
    values: usize,
    /// Whether the kernel runs across results, rather than along the values of one.
    across: bool,
    /// The results in a row, and the values in a leaf.
    width: usize,
    leaf: usize,
    /// The most points that the kernel computes at once.
    block: usize,
    /// The values in a chunk: a power of two of leaves.
    chunk: usize,
    /// The points between reports of progress.
    reported: usize,
}

impl Tiling {
    fn new(pass: &Pass, cost: Cost) -> Tiling {
        let (shape, kept) = (&pass.nest.shape, pass.nest.shape.len() - pass.reduced_axes);
        let (results, values): (usize, usize) = (shape[..kept].iter().product(), shape[kept..].iter().product());
        let steps =
            |axis: usize| pass.inputs().iter().map(|input| input.strides[axis].unsigned_abs() as u128).sum::<u128>();
        let across = results > 1 && (values == 1 || steps(kept - 1) < steps(shape.len() - 1));
        let point_bytes: usize = pass.outputs().iter().map(|output| output.dtype.size()).sum();
        let room: usize = 1 << ((8 << 10) / point_bytes).clamp(64, 2048).ilog2();
        // Even a few points of a loop may be worth sharing.
        let room = if cost.is_guess { room.min((pass.nest.points() / 64).next_power_of_two().max(64)) } else { room };
        let (width, leaf) = match across {
            true if results <= room => (results, 1 << (room / results).ilog2()),
            true => (room, 1),
            false if values <= room => ((room / values).min(results), room),
            false if cost.is_guess => (1, room),
            false => ((room / values.div_ceil(1 << BLOCK_LEVELS)).clamp(1, results.div_ceil(64)), room << BLOCK_LEVELS),
        };
        // Enough tiles to keep the threads level.
        let threads = threads_for(cost.nanoseconds * pass.nest.points() as f64, pass.control);
        let chunks = if threads > 1 || cost.is_guess { (32 * threads).div_ceil(results.div_ceil(width)) } else { 1 };
        let chunk = values.div_ceil(chunks).next_power_of_two().max(leaf);
        Tiling {
            results,
            values,
            across,
            width,
            leaf,
            block: room,
            chunk,
            reported: if cost.is_guess { 1 } else { 1 << 16 },
        }
    }

    /// Whether a leaf holds all the values of several results, one result after another.
    fn has_short_rows(&self) -> bool {
        !self.across && self.width > 1
    }

    /// The values from the top of a stack to its spare room, which is as large.
    fn spare(&self) -> usize {
        self.block.min(self.results * self.values) + LONGEST_STEP + SLACK
    }
}

/// One of the kernel's outputs.
struct Column {
    tree: &'static dyn Tree,
    size: usize,
    /// The offset of its stack in a thread's scratch memory.
    stack: usize,
    /// The offset of its partial results, which are a row of all the results for each chunk.
    partials: usize,
    /// The result array, over the axes that are kept.
    output: Operand,
}

pub(super) fn run(pass: &Pass, choice: Choice) -> Result<()> {
    let (body, cost) = choice.pick(pass.variant, pass.nest.points());
    let tiling = Tiling::new(pass, cost);
    let Tiling { results, values, width, leaf, chunk, .. } = tiling;
    let (rank, chunks) = (pass.nest.shape.len(), values.div_ceil(chunk));
    let kept = rank - pass.reduced_axes;

    let mut inputs = Nest { shape: pass.nest.shape.clone(), operands: pass.inputs().into() };
    if tiling.across {
        inputs.permute(&(kept..rank).chain(0..kept).collect::<Vec<_>>());
    }
    inputs.merge(0..rank);
    let route = Route::new(&inputs.shape, &inputs.operands, inputs.operands.len(), body.step());

    let depth = values.div_ceil(leaf).ilog2() as usize + 1;
    let stack_values = width * depth + tiling.spare() * 2;
    let (mut scratch_bytes, mut partial_bytes) = (route.bytes + body.scratch().next_multiple_of(64), 0);
    let mut columns = Vec::new();
    for (&fold, output) in pass.folds.iter().zip(pass.outputs()) {
        let (size, output) =
            (output.dtype.size(), Operand { strides: output.strides[..kept].into(), ..output.clone() });
        columns.push(Column {
            tree: tree(fold, output.dtype),
            size,
            stack: scratch_bytes,
            partials: partial_bytes,
            output,
        });
        scratch_bytes += (stack_values * size).next_multiple_of(64);
        partial_bytes += if chunks > 1 { (chunks * results * size).next_multiple_of(64) } else { 0 };
    }
    let partials = (chunks > 1).then(|| Scratch::fresh(partial_bytes));
    let partials_at = partials.as_ref().map(|partials| partials.start().expose_provenance());

    let rows = results.div_ceil(width);
    let tile_cost = Cost { nanoseconds: cost.nanoseconds * (width * chunk.min(values)) as f64, ..cost };
    Work::new(rows * chunks, tile_cost, pass.control).share(&|claims| {
        let _floats = StandardFloats::enter();
        let memory = Scratch::take(scratch_bytes);
        if tiling.has_short_rows() {
            // SAFETY: the stacks are the last part of the scratch memory.
            unsafe { memory.start().add(columns[0].stack).write_bytes(0, scratch_bytes - columns[0].stack) };
        }
        let mut walker = route.walker(memory.start());
        walker.arrays.extend(columns.iter().map(|_| std::ptr::null_mut()));
        let body_scratch = memory.start().wrapping_add(route.bytes);
        let mut folder =
            Folder { pass, body, tiling: &tiling, columns: &columns, walker, memory: memory.start(), body_scratch };
        for tile in claims.flatten() {
            let (row, part) = (tile % rows * width, tile / rows);
            let row = row..results.min(row + width);
            if !folder.fold_tile(row.clone(), part * chunk..values.min((part + 1) * chunk)) {
                return;
            }
            for column in &columns {
                let folded = memory.start().wrapping_add(column.stack);
                // SAFETY: the stack starts with the row, and each tile has its own part of either destination.
                unsafe {
                    match partials_at.map(std::ptr::with_exposed_provenance_mut::<u8>) {
                        Some(all) => (all.add(column.partials + (part * results + row.start) * column.size))
                            .copy_from_nonoverlapping(folded, row.len() * column.size),
                        None => deliver(pass, column, row.clone(), folded),
                    }
                }
            }
        }
    })?;
    for (partials, column) in partials.iter().flat_map(|partials| columns.iter().map(move |column| (partials, column)))
    {
        // SAFETY: no tile was cancelled, so every partial result is written.
        unsafe {
            let all = partials.start().add(column.partials);
            column.tree.rows(all, chunks, results);
            deliver(pass, column, 0..results, all);
        }
    }
    Ok(())
}

/// # Safety
///
/// `folded` must hold these results, which no other thread delivers.
unsafe fn deliver(pass: &Pass, column: &Column, results: Range<usize>, folded: *mut u8) {
    let shape = &pass.nest.shape[..column.output.strides.len()];
    // SAFETY: the pass vouches for its outputs.
    unsafe {
        scatter(&column.output, Run { shape, index: &index_of(shape, results.start), count: results.len() }, folded)
    }
}

/// One thread's part in a reduction.
struct Folder<'a> {
    pass: &'a Pass<'a>,
    body: &'a dyn Body,
    tiling: &'a Tiling,
    columns: &'a [Column],
    walker: Walker<'a>,
    memory: *mut u8,
    body_scratch: *mut u8,
}

impl Folder<'_> {
    /// Leaves the row of results over these values at the start of each stack, unless it is cancelled.
    fn fold_tile(&mut self, row: Range<usize>, values: Range<usize>) -> bool {
        let (width, mut height, mut unreported) = (row.len(), 0, 0);
        for (number, first) in values.clone().step_by(self.tiling.leaf).enumerate() {
            let leaf = first..values.end.min(first + self.tiling.leaf);
            if !self.fold_leaf(row.clone(), leaf.clone(), height * width) {
                return false;
            }
            let merges = if leaf.end == values.end { height } else { number.trailing_ones() as usize };
            for down in 1..=merges {
                // SAFETY: the stack holds `height` rows and the leaf's.
                self.each_stack((height - down) * width, |tree, top, _| unsafe { tree.rows(top, 2, width) });
            }
            (height, unreported) = (height + 1 - merges, unreported + width * leaf.len());
            if unreported >= self.tiling.reported || leaf.end == values.end {
                self.pass.control.advance(std::mem::take(&mut unreported));
            }
        }
        true
    }

    /// Calls `work` for each stack with its tree, the place `offset` values up it and the size of a value.
    fn each_stack(&self, offset: usize, work: impl Fn(&dyn Tree, *mut u8, usize)) {
        for column in self.columns {
            work(column.tree, self.memory.wrapping_add(column.stack + offset * column.size), column.size);
        }
    }

    /// Leaves a leaf's row of results `offset` values up each stack, unless it is cancelled.
    fn fold_leaf(&mut self, row: Range<usize>, leaf: Range<usize>, offset: usize) -> bool {
        let (tiling, width, mut count) = (self.tiling, row.len(), leaf.len());
        if count > tiling.block {
            count = count.div_ceil(1 << BLOCK_LEVELS);
            for (number, result) in row.enumerate() {
                for first in leaf.clone().step_by(tiling.block) {
                    let block = first..leaf.end.min(first + tiling.block);
                    let at = offset + number * count + ((first - leaf.start) >> BLOCK_LEVELS);
                    if !self.compute(result..result + 1, block.clone(), at) {
                        return false;
                    }
                    // SAFETY: the block was just written there.
                    self.each_stack(at, |tree, top, _| unsafe { tree.runs(top, block.len(), BLOCK_LEVELS) });
                }
            }
        } else if !self.compute(row, leaf, offset) {
            return false;
        }
        // SAFETY: the values were just written there. With short rows, the stack was zeroed at first.
        self.each_stack(offset, |tree, top, size| unsafe {
            match (width, tiling.across) {
                (1, _) => tree.runs(top, count, usize::BITS),
                (_, true) => tree.rows(top, count, width),
                _ => tree.each(top, top.add(tiling.spare() * size), width, count),
            }
        });
        true
    }

    /// Runs the kernel for one block, writing it `offset` values up each stack. False if it is cancelled.
    fn compute(&mut self, row: Range<usize>, leaf: Range<usize>, offset: usize) -> bool {
        let Folder { pass, body, tiling, columns, memory, body_scratch: scratch, .. } = *self;
        // A leaf is one run of points: it has one row or all the results, one result or all the values.
        let first = if tiling.across {
            leaf.start * tiling.results + row.start
        } else {
            row.start * tiling.values + leaf.start
        };
        let cancelled = pass.control.monitor.map_or(&NEVER_CANCELLED, |monitor| &monitor.cancelled);
        let lookahead = self.walker.route.lookahead();
        // SAFETY: the pass vouches for its inputs. Each stack has room for a leaf and its padding.
        unsafe {
            self.walker.walk(first..first + row.len() * leaf.len(), Edges::default(), |arrays, stretch| {
                for (array, column) in arrays[pass.inputs().len()..].iter_mut().zip(columns) {
                    *array = memory.add(column.stack + (offset + stretch.first - first) * column.size);
                }
                body.run(&Batch {
                    arrays,
                    params: pass.params,
                    points: stretch.padded,
                    scratch,
                    streaming: false,
                    lookahead,
                    cancelled,
                });
            });
        }
        pass.control.check().is_ok()
    }
}
