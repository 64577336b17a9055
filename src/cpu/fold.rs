//! Runs a reduction.
//!
//! The order of a fold is a fixed binary tree, so any aligned run of a power of two values is one
//! subtree. The kernel writes such a *leaf* to a buffer, where it is folded; a stack combines leaves
//! as a binary counter carries. Several results are worked on side by side, as a row.

use std::ops::Range;

use num_complex::{Complex, Complex32, Complex64};
use pointfuse_dyn::math::Native;
use pointfuse_dyn::math::lane::Lane;
use pointfuse_dyn::plan::Fold;

use super::body::{Batch, Body, LONGEST_STEP, NEVER_CANCELLED};
use super::copy::{Run, index_of, scatter};
use super::device::{Bodies, Choice};
use super::isa::vectorised;
use super::parallel::{Cost, Queue, threads_for};
use super::scratch::Scratch;
use super::walk::{Edges, Route, Walker};
use crate::data::nest::{Nest, Operand};
use crate::float_mode::StandardFloats;
use crate::run::Pass;
use crate::{DType, Result};

/// Folds `count` rows of `width` values, which lie side by side, into the first.
type Tree = unsafe fn(values: *mut u8, count: usize, width: usize);

fn tree(fold: Fold, dtype: DType) -> Tree {
    macro_rules! of {
        ($t:ty, $op:expr) => {
            // SAFETY: the caller of a `Tree` vouches for the values.
            |values, count, width| unsafe { fold_rows::<$t>(values.cast(), count, width, $op) }
        };
    }
    macro_rules! ordered {
        ($t:ty) => {
            match fold {
                Fold::Sum => of!(Native<$t>, |a, b| a + b),
                Fold::Prod => of!(Native<$t>, |a, b| a * b),
                Fold::Min => of!(Native<$t>, Lane::min),
                _ => of!(Native<$t>, Lane::max),
            }
        };
    }
    macro_rules! complex {
        ($t:ty) => {
            match fold {
                Fold::Sum => of!($t, |a, b| a + b),
                _ => of!($t, |a, b| Complex::new(a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re)),
            }
        };
    }
    match (dtype, fold) {
        (DType::Bool, Fold::All) => of!(u8, |a, b| a & b),
        (DType::Bool, _) => of!(u8, |a, b| a | b),
        (DType::U64, Fold::Min) => of!(u64, Ord::min),
        (DType::U64, Fold::Max) => of!(u64, Ord::max),
        (DType::I64 | DType::U64, _) => ordered!(i64),
        (DType::F32, _) => ordered!(f32),
        (DType::F64, _) => ordered!(f64),
        (DType::C64, _) => complex!(Complex32),
        (DType::C128, _) => complex!(Complex64),
        _ => unreachable!("a plan does not fold {dtype}"),
    }
}

/// # Safety
///
/// `values` must be aligned, and hold `count * width` values.
#[inline(always)]
unsafe fn fold_rows<T: Copy>(values: *mut T, mut count: usize, width: usize, op: impl Fn(T, T) -> T) {
    const LANES: usize = 16;
    /// Folds the neighbours of two runs into one run.
    #[inline(always)]
    fn halve<T: Copy>(runs: [[T; LANES]; 2], op: &impl Fn(T, T) -> T) -> [T; LANES] {
        let (mut folded, values) = (runs[0], runs.as_flattened());
        for lane in 0..LANES {
            folded[lane] = op(values[2 * lane], values[2 * lane + 1]);
        }
        folded
    }
    vectorised(
        #[inline(always)]
        // SAFETY: every index is below `count * width`. A row is written only after it has been read.
        move || unsafe {
            while width == 1 && count.is_multiple_of(4 * LANES) {
                count /= 4;
                for run in 0..count / LANES {
                    let [left, right] = values.cast::<[[[T; LANES]; 2]; 2]>().add(run).read();
                    values.cast::<[T; LANES]>().add(run).write(halve([halve(left, &op), halve(right, &op)], &op));
                }
            }
            while count > 1 {
                let (pairs, mut pair) = (count / 2, 0);
                if width == 1 {
                    while pair + LANES <= pairs {
                        values.add(pair).cast::<[T; LANES]>().write(halve(values.add(2 * pair).cast::<[_; 2]>().read(), &op));
                        pair += LANES;
                    }
                    (pair..pairs).for_each(|at| values.add(at).write(op(values.add(2 * at).read(), values.add(2 * at + 1).read())));
                    pair = pairs;
                }
                for pair in pair..pairs {
                    let (to, left, right) = (values.add(pair * width), values.add(2 * pair * width), values.add((2 * pair + 1) * width));
                    let whole = width - width % LANES;
                    for at in (0..whole).step_by(LANES) {
                        let (mut folded, right) = (left.add(at).cast::<[T; LANES]>().read(), right.add(at).cast::<[T; LANES]>().read());
                        for lane in 0..LANES {
                            folded[lane] = op(folded[lane], right[lane]);
                        }
                        to.add(at).cast::<[T; LANES]>().write(folded);
                    }
                    (whole..width).for_each(|at| to.add(at).write(op(left.add(at).read(), right.add(at).read())));
                }
                if count % 2 == 1 {
                    values.add(pairs * width).copy_from(values.add(2 * pairs * width), width);
                }
                count = count.div_ceil(2);
            }
        },
    );
}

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
    /// The values in a chunk: a power of two of leaves.
    chunk: usize,
    /// The points between reports of progress.
    reported: usize,
}

impl Tiling {
    fn new(pass: &Pass, cost: Cost) -> Tiling {
        let (shape, kept) = (&pass.nest.shape, pass.nest.shape.len() - pass.reduced_axes);
        let (results, values): (usize, usize) = (shape[..kept].iter().product(), shape[kept..].iter().product());
        let steps = |axis: usize| pass.inputs().iter().map(|input| input.strides[axis].unsigned_abs() as u128).sum::<u128>();
        let across = results >= 8 && (values < 8 || steps(kept - 1) < steps(shape.len() - 1));
        let point_bytes: usize = pass.outputs().iter().map(|output| output.dtype.size()).sum();
        let room: usize = 1 << ((8 << 10) / point_bytes).clamp(64, 2048).ilog2();
        // Even a few points of a loop may be worth sharing.
        let room = if cost.is_guess { room.min((pass.nest.points() / 64).next_power_of_two().max(64)) } else { room };
        let (width, leaf) = match across {
            true if results <= room => (results, 1 << (room / results).ilog2()),
            true => (room, 1),
            false => ((room / values).clamp(1, results), room),
        };
        // Enough tiles to keep the threads level.
        let threads = threads_for(cost.nanoseconds * pass.nest.points() as f64, pass.control);
        let chunks = if threads > 1 || cost.is_guess { (32 * threads).div_ceil(results.div_ceil(width)) } else { 1 };
        let chunk = values.div_ceil(chunks).next_power_of_two().max(leaf);
        Tiling { results, values, across, width, leaf, chunk, reported: if cost.is_guess { 1 } else { 1 << 16 } }
    }
}

/// One of the kernel's outputs.
struct Column {
    tree: Tree,
    size: usize,
    /// The offset of its stack in a thread's scratch memory.
    stack: usize,
    /// The offset of its partial results, which are a row of all the results for each chunk.
    partials: usize,
    /// The result array, over the axes that are kept.
    output: Operand,
}

pub(super) fn run(pass: &Pass, choice: Choice) -> Result<()> {
    let (kernel, bodies) = (&pass.variant.kernel, Bodies::of(pass.variant)?);
    let (body, cost) = bodies.pick(kernel, choice, pass.nest.points());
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
    let stack_values = width * (depth + leaf.min(values)) + LONGEST_STEP;
    let (mut scratch_bytes, mut partial_bytes) = (route.bytes + body.scratch().next_multiple_of(64), 0);
    let mut columns = Vec::new();
    for (&fold, output) in pass.folds.iter().zip(pass.outputs()) {
        let (size, output) = (output.dtype.size(), Operand { strides: output.strides[..kept].into(), ..output.clone() });
        columns.push(Column { tree: tree(fold, output.dtype), size, stack: scratch_bytes, partials: partial_bytes, output });
        scratch_bytes += (stack_values * size).next_multiple_of(64);
        partial_bytes += if chunks > 1 { (chunks * results * size).next_multiple_of(64) } else { 0 };
    }
    let partials = (chunks > 1).then(|| Scratch::fresh(partial_bytes));
    let partials_at = partials.as_ref().map(|partials| partials.start().expose_provenance());

    let rows = results.div_ceil(width);
    let tile_cost = Cost { nanoseconds: cost.nanoseconds * (width * chunk.min(values)) as f64, ..cost };
    let queue = Queue::new(rows * chunks, tile_cost, 1, 0, pass.control);
    queue.share(&|| {
        let _floats = StandardFloats::enter();
        let memory = Scratch::take(scratch_bytes);
        let mut walker = route.walker(memory.start());
        walker.arrays.extend(columns.iter().map(|_| std::ptr::null_mut()));
        let body_scratch = memory.start().wrapping_add(route.bytes);
        let mut folder = Folder { pass, body, tiling: &tiling, columns: &columns, walker, memory: memory.start(), body_scratch };
        for tile in queue.claims().flatten() {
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
    for (partials, column) in partials.iter().flat_map(|partials| columns.iter().map(move |column| (partials, column))) {
        // SAFETY: no tile was cancelled, so every partial result is written.
        unsafe {
            let all = partials.start().add(column.partials);
            (column.tree)(all, chunks, results);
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
    unsafe { scatter(&column.output, Run { shape, index: &index_of(shape, results.start), count: results.len() }, folded) }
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
            if !self.compute(row.clone(), leaf.clone(), height * width) {
                return false;
            }
            let merges = if leaf.end == values.end { height } else { number.trailing_ones() as usize };
            for column in self.columns {
                let top = self.memory.wrapping_add(column.stack + height * width * column.size);
                // SAFETY: the leaf was just written at the top of the stack, above `height` rows.
                unsafe {
                    if self.tiling.across {
                        (column.tree)(top, leaf.len(), width);
                    } else {
                        for result in 0..width {
                            let own = top.add(result * leaf.len() * column.size);
                            (column.tree)(own, leaf.len(), 1);
                            top.add(result * column.size).copy_from(own, column.size);
                        }
                    }
                    (1..=merges).for_each(|down| (column.tree)(top.sub(down * width * column.size), 2, width));
                }
            }
            (height, unreported) = (height + 1 - merges, unreported + width * leaf.len());
            if unreported >= self.tiling.reported || leaf.end == values.end {
                self.pass.control.advance(std::mem::take(&mut unreported));
            }
        }
        true
    }

    /// Runs the kernel for one leaf, writing it `offset` values up each stack. False if it is cancelled.
    fn compute(&mut self, row: Range<usize>, leaf: Range<usize>, offset: usize) -> bool {
        let Folder { pass, body, tiling, columns, memory, body_scratch: scratch, .. } = *self;
        // A leaf is one run of points: it has one row or all the results, one result or all the values.
        let first = if tiling.across { leaf.start * tiling.results + row.start } else { row.start * tiling.values + leaf.start };
        let cancelled = pass.control.monitor.map_or(&NEVER_CANCELLED, |monitor| &monitor.cancelled);
        let lookahead = self.walker.route.lookahead();
        // SAFETY: the pass vouches for its inputs. Each stack has room for a leaf and its padding.
        unsafe {
            self.walker.walk(first..first + row.len() * leaf.len(), Edges::default(), |arrays, stretch| {
                for (array, column) in arrays[pass.inputs().len()..].iter_mut().zip(columns) {
                    *array = memory.add(column.stack + (offset + stretch.first - first) * column.size);
                }
                body.run(&Batch { arrays, params: pass.params, points: stretch.padded, scratch, streaming: false, lookahead, cancelled });
            });
        }
        pass.control.check().is_ok()
    }
}
