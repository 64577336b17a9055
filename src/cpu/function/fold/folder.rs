//! One thread's part in a reduction. A stack combines leaves as a binary counter carries.

use std::ops::Range;

use smallvec::SmallVec;

use super::stacked::Stacked;
use super::tiling::{BLOCK_LEVELS, Extents, Tiling};
use super::tree::{SLACK, Tree, tree};
use crate::cpu::function::body::{Batch, Body, LONGEST_STEP, cancel_flag};
use crate::cpu::walk::{Access, Edges, Route, Walker};
use crate::run::Pass;

/// The body that gives each point's value, and perhaps one of two kinds that fold whole groups.
pub(super) struct Kernels<'a> {
    pub plain: (&'a dyn Body, Route<'a>),
    pub grouping: Option<(&'a dyn Body, Route<'a>)>,
    pub stacked: Option<Stacked<'a>>,
}

impl Kernels<'_> {
    /// The offsets in a thread's memory of the second route's buffers, of the bodies' scratch, and past that.
    fn offsets(&self) -> [usize; 3] {
        let (scratch, buffers) = self.grouping.as_ref().map_or((0, 0), |(body, route)| (body.scratch(), route.bytes));
        let scratch = self.stacked.as_ref().map_or(scratch, |stacked| stacked.body.scratch());
        let (second, scratch) = (self.plain.1.bytes, scratch.max(self.plain.0.scratch()).next_multiple_of(64));
        [second, second + buffers, second + buffers + scratch]
    }
}

/// One of the kernel's outputs.
pub(super) struct Column {
    pub tree: &'static dyn Tree,
    pub size: usize,
    /// The offsets in a thread's memory of its stack, and of the room for points that do not fill a step of groups.
    pub stack: usize,
    loose: usize,
}

impl Column {
    /// The columns of a pass, and the bytes that a thread needs in all.
    pub fn lay_out(pass: &Pass, tiling: &Tiling, kernels: &Kernels) -> (SmallVec<[Column; 2]>, usize) {
        let depth = tiling.values.div_ceil(tiling.leaf).ilog2() as usize + 1;
        let loose = match (&kernels.grouping, &kernels.stacked) {
            (Some((body, _)), _) => body.step() + LONGEST_STEP,
            (_, Some(_)) => tiling.group * tiling.width + LONGEST_STEP,
            _ => 0,
        };
        let [.., mut bytes] = kernels.offsets();
        let mut take = |more: usize| {
            bytes += more.next_multiple_of(64);
            bytes - more.next_multiple_of(64)
        };
        let mut columns = SmallVec::new();
        for (&fold, output) in pass.folds.iter().zip(pass.outputs()) {
            let size = output.dtype.size();
            let stack = take((tiling.width * depth + 2 * spare(tiling)) * size);
            columns.push(Column { tree: tree(fold, output.dtype), size, stack, loose: take(loose * size) });
        }
        (columns, bytes)
    }
}

/// The values from the top of a stack to its spare room, which is as large.
fn spare(tiling: &Tiling) -> usize {
    tiling.block.min(tiling.extents.results * tiling.values) + LONGEST_STEP + SLACK
}

pub(super) struct Folder<'a> {
    pass: &'a Pass<'a>,
    tiling: &'a Tiling,
    columns: &'a [Column],
    plain: Lane<'a>,
    grouping: Option<Lane<'a>>,
    stacked: Option<&'a Stacked<'a>>,
    memory: *mut u8,
}

/// A body on its way through the inputs.
struct Lane<'a> {
    body: &'a dyn Body,
    walker: Walker<'a>,
    scratch: *mut u8,
    lookahead: usize,
    /// So many points make so many values.
    points: usize,
    values: usize,
}

impl<'a> Folder<'a> {
    /// # Safety
    ///
    /// `memory` must be aligned to 64, as large as [`Column::lay_out`] said, and the folder's own while it lives.
    pub unsafe fn new(
        pass: &'a Pass,
        tiling: &'a Tiling,
        kernels: &'a Kernels,
        columns: &'a [Column],
        memory: *mut u8,
    ) -> Folder<'a> {
        let [second, scratch, _] = kernels.offsets().map(|offset| memory.wrapping_add(offset));
        let lane = |(body, route): &'a (&dyn Body, Route), buffers: *mut u8, [points, values]: [usize; 2]| {
            let mut walker = route.walker(buffers);
            columns.iter().for_each(|_| walker.arrays.push(std::ptr::null_mut()));
            let lookahead = match pass.inputs().first() {
                // A tile leaps from each row of terms to the next.
                Some(input)
                    if tiling.values > 1 && (tiling.width < tiling.extents.abreast || kernels.stacked.is_some()) =>
                {
                    (input.strides[input.strides.len() - 1] as usize).wrapping_mul(tiling.group)
                }
                _ if kernels.stacked.is_some() => route.lookahead() / tiling.group,
                _ => route.lookahead(),
            };
            Lane { body: *body, walker, scratch, lookahead, points, values }
        };
        for column in columns.iter().filter(|_| tiling.has_short_rows() && tiling.values > 1) {
            // SAFETY: the stack lies between those offsets.
            unsafe { memory.add(column.stack).write_bytes(0, column.loose - column.stack) };
        }
        let ratio = if tiling.is_padded { [tiling.extents.terms, tiling.values] } else { [tiling.group, 1] };
        let grouping = kernels.grouping.as_ref().map(|grouping| lane(grouping, second, ratio));
        Folder {
            pass,
            tiling,
            columns,
            plain: lane(&kernels.plain, memory, [1, 1]),
            grouping,
            stacked: kernels.stacked.as_ref(),
            memory,
        }
    }

    /// Leaves the row of results over these values at the start of each stack, unless it is cancelled.
    pub fn fold_tile(&mut self, row: Range<usize>, values: Range<usize>) -> bool {
        let (width, mut height) = (row.len(), 0);
        let mut reported = values.start;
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
            height = height + 1 - merges;
            let unreported = width * self.tiling.terms(&(reported..leaf.end)).len();
            if unreported >= self.tiling.reported || leaf.end == values.end {
                self.pass.control.advance(unreported);
                reported = leaf.end;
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
            match (count, width, tiling.extents.is_across()) {
                (1, ..) => {}
                (_, 1, _) => tree.runs(top, count, usize::BITS),
                (.., true) => tree.rows(top, count, width),
                _ if count.is_power_of_two() => tree.runs(top, width * count, count.ilog2()),
                _ => tree.each(top, top.add(spare(tiling) * size), width, count),
            }
        });
        true
    }

    /// Writes one block of values, `offset` up each stack. False if it is cancelled.
    fn compute(&mut self, row: Range<usize>, values: Range<usize>, offset: usize) -> bool {
        let (Extents { terms, abreast, .. }, own) = (self.tiling.extents, self.tiling.terms(&values));
        // Across, a block has one value or all the results that are abreast.
        let first = (row.start / abreast * terms + own.start) * abreast + row.start % abreast;
        if let Some(stacked) = self.stacked {
            for (number, term) in (0..own.len()).step_by(self.tiling.group).enumerate() {
                let rows = self.tiling.group.min(own.len() - term);
                self.stack_rows(stacked, first + term * abreast, [rows, row.len()], offset + number * row.len());
            }
        } else if abreast > 1 {
            self.values(first..first + (own.len() - 1) * abreast + row.len(), offset);
        } else if own.len() == terms && (self.tiling.is_padded || terms.is_multiple_of(self.tiling.group)) {
            self.values(row.start * terms..row.end * terms, offset);
        } else {
            for (number, result) in row.enumerate() {
                self.values(result * terms + own.start..result * terms + own.end, offset + number * values.len());
            }
        }
        self.pass.control.check().is_ok()
    }

    /// The same for one group of rows of terms, whose first point is `first`.
    fn stack_rows(&mut self, stacked: &Stacked, first: usize, [rows, width]: [usize; 2], offset: usize) {
        let Folder { pass, tiling, columns, memory, .. } = *self;
        let stack = |column: &Column| memory.wrapping_add(column.stack + offset * column.size);
        // SAFETY: each stack has room for the row, and the loose room for a group of rows and its padding.
        unsafe {
            if rows == tiling.group && width >= Access::STACKED {
                let batch = Batch {
                    lookahead: self.plain.lookahead,
                    raised: pass.flag,
                    ..Batch::plain(&[], pass.params, 0, self.plain.scratch)
                };
                return stacked.run(first, width, &batch, columns, stack);
            }
            let loose = |column: &Column, row: usize| memory.add(column.loose + row * width * column.size);
            for (row, first) in (first..).step_by(tiling.extents.abreast).take(rows).enumerate() {
                self.plain.run(pass, columns, first..first + width, |column| loose(column, row));
            }
            for column in columns {
                column.tree.rows(loose(column, 0), rows, width);
                stack(column).copy_from_nonoverlapping(loose(column, 0), width * column.size);
            }
        }
    }

    /// The same for a run of points that starts a group.
    fn values(&mut self, mut points: Range<usize>, mut offset: usize) {
        let Folder { pass, tiling, columns, memory, .. } = *self;
        let stack = |column: &Column, offset: usize| memory.wrapping_add(column.stack + offset * column.size);
        let Some(grouping) = &mut self.grouping else {
            // SAFETY: each stack has room for a block and its padding.
            return unsafe { self.plain.run(pass, columns, points, |column| stack(column, offset)) };
        };
        let (step, width) = (grouping.body.step(), tiling.extents.abreast);
        let (group, loose) = (tiling.group * width, |column: &Column| memory.wrapping_add(column.loose));
        while !points.is_empty() {
            let unbroken = grouping.walker.route.unbroken(&points);
            let count = if unbroken < step {
                unbroken.next_multiple_of(group).min(points.len())
            } else {
                unbroken / step * step
            };
            let part = points.start..points.start + count;
            // SAFETY: each stack has room for a block, and the loose room for a step of groups and its padding.
            unsafe {
                if unbroken >= step {
                    grouping.run(pass, columns, part, |column| stack(column, offset));
                } else {
                    self.plain.run(pass, columns, part, loose);
                    for column in columns {
                        column.tree.groups(loose(column), count / width, tiling.group, width);
                        stack(column, offset)
                            .copy_from_nonoverlapping(loose(column), count.div_ceil(group) * width * column.size);
                    }
                }
            }
            (points.start, offset) = (points.start + count, offset + count / grouping.points * grouping.values);
        }
    }
}

impl Lane<'_> {
    /// # Safety
    ///
    /// `place` must give room for each column's values at these points, and for their padding.
    unsafe fn run(
        &mut self,
        pass: &Pass,
        columns: &[Column],
        points: Range<usize>,
        place: impl Fn(&Column) -> *mut u8,
    ) {
        let Lane { body, scratch, lookahead, points: each, values, .. } = *self;
        let (params, cancelled) = (pass.params, cancel_flag(pass.control));
        // SAFETY: the pass vouches for its inputs, and the caller for the outputs.
        unsafe {
            self.walker.walk(points.clone(), Edges::default(), |arrays, stretch| {
                for (array, column) in arrays[pass.inputs().len()..].iter_mut().zip(columns) {
                    *array = place(column).add((stretch.first - points.start) / each * values * column.size);
                }
                body.run(&Batch {
                    arrays,
                    params,
                    points: stretch.padded,
                    scratch,
                    streaming: false,
                    lookahead,
                    cancelled,
                    raised: pass.flag,
                });
            });
        }
    }
}
