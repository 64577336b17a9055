//! Runs the kernel of a reduction, to get the values at the foot of its tree.
//!
//! Plain code gives a value for each term. That leaves memory idle while the values are combined, so wherever it can,
//! the code itself combines each *group* of a few terms:
//!
//! | Method | For | How |
//! |---|---|---|
//! | Grouped | Rows, and few columns | The terms of a group lie in a few vectors, and shaped code shuffles them together |
//! | Stacked | Many columns | The terms of a group lie in several long rows, and a kernel with an input for each combines them |

use std::ops::Range;

use super::tiling::{NARROW_RADIX, Sizes, Tile, Tiling};
use super::tree::{Room, Tree};
use crate::Result;
use crate::array::access::{Access, LONG_RUN, steps_for_whole_rows};
use crate::array::nest::{Nest, Operand};
use crate::batch::{BatchLayout, Groups};
use crate::cpu::device::SharedPass;
use crate::cpu::threads::Cost;
use crate::cpu::tiering::{CodePicker, CpuKernel, Rewrite};
use crate::cpu::walk::{Edges, Fed, Reader, RouteOptions};
use crate::run::PassLayout;

/// Stacked code is called for each row of values, which fewer columns than this would not repay.
pub(super) const LEAST_STACKED: usize = 32;
/// Groups of at least this many terms are quicker than stacking.
const GOOD_GROUP: usize = 4;
/// With more columns than this, grouped code would be too long.
const MOST_GROUPED: usize = 256;
/// The most rows that are read at once. The processor's prefetcher follows only so many streams.
const MOST_STREAMS: usize = 16;
/// A large reduction reads so many streams in all. With one, a sum of 64 MiB takes 1.2 times as long on Zen 3.
const STREAMS: usize = 4;
/// In bytes: the shortest stream that the processor's prefetcher gets going on, the longest step that keeps it busy with
/// all of them, and how far ahead the code prefetches each.
const SHORTEST_STREAM: usize = 16 << 10;
const LONGEST_STREAMED_STEP: usize = 1024;
const STREAM_LOOKAHEAD: usize = 1024;
/// The most terms in a group of columns, and in one of a long row. More save less than their code costs.
const LONGEST_IN_COLUMNS: usize = 8;
const LONGEST_IN_ROWS: usize = 16;
/// The same in one long row of bytes or the like, of which the tree would otherwise take a third of the time.
const LONGEST_OF_SMALL_TERMS: usize = 64;
/// A row of up to so many terms may be one group, and one of up to so many may be one step.
const SHORT_ROW: usize = 64;
const MIDDLING_ROW: usize = 2048;
/// The most lanes that a vector has, and a multiple of every step of grouped code for several long rows.
const LANES: usize = 16;
const WHOLE_STEPS: usize = LANES * LONGEST_IN_ROWS;

#[derive(Clone, Copy, PartialEq)]
enum Method {
    Grouped,
    /// Grouped, with each row as one step that gives [`Groups::PER_ROW`] values.
    GroupedRows,
    Stacked,
}

pub(super) struct ValuePlan {
    sizes: Sizes,
    /// What each point costs.
    pub cost: Cost,
    /// The terms in a group, which is 1 if there is only plain code.
    pub group: usize,
    /// It computes the terms that do not fill a group or a step, if the other code does the rest.
    plain: Fed,
    combining: Option<(Method, Fed)>,
}

impl ValuePlan {
    pub fn new(kernel: &CpuKernel, layout: &PassLayout, sizes: Sizes, picker: &mut CodePicker) -> Result<ValuePlan> {
        let (points, kept) = (layout.points(), layout.kept_axes());
        let inputs = Nest { shape: layout.nest.shape.clone(), operands: layout.inputs().into() };
        let (code, cost) = picker.plain(kernel, points)?;
        let groups = groups(layout, sizes, kernel.room_for_copies());
        let is_good = |groups: &Groups| groups.length >= GOOD_GROUP;
        let stacked = stacked_rows(kernel, layout, sizes).filter(|_| !groups.as_ref().is_some_and(is_good));

        let into_tree = RouteOptions { spare_arrays: layout.outputs().len(), ..RouteOptions::default() };
        let (mut group, mut combining) = (1, None);
        if let Some(rows) = stacked {
            group = rows;
            combining = Some((Method::Stacked, stacked_code(kernel, layout, sizes, rows, picker)?));
        } else if let Some(groups) = groups {
            let (length, method) = (groups.length, groups.row.map_or(Method::Grouped, |_| Method::GroupedRows));
            let nest = sizes.arrange(inputs.clone(), kept);
            // Steps do not end where the rows of a sum over several axes do. Filling buffers costs less than those ends.
            let row = nest.shape[nest.shape.len() - 1];
            let is_quick_to_copy = |input: &Operand| {
                input.strides.last().is_some_and(|&stride| stride.unsigned_abs() <= input.dtype.size())
            };
            let has_ragged_runs = sizes.inner == 1
                && layout.reduced_axes > 1
                && row < MIDDLING_ROW
                && !row.is_multiple_of(WHOLE_STEPS)
                && nest.operands.iter().all(is_quick_to_copy);
            let access = |input: &Operand| match Access::of(input, &nest.shape) {
                _ if has_ragged_runs => Access::Packed,
                // Each step takes the next element of a column.
                _ if groups.row == Some(row) && Access::is_packed_column(input, &nest.shape) => Access::Repeated(row),
                _ if groups.row == Some(row) && Access::is_repeated_row(input) => Access::Row(row),
                Access::Repeated(_) => Access::Packed,
                access => access,
            };
            let grouped = BatchLayout::grouped(nest.operands.iter().map(access).collect(), groups);
            if let Some(code) = picker.shaped(kernel, &grouped, points)? {
                let long_run = if has_ragged_runs { MIDDLING_ROW } else { into_tree.long_run };
                let options = RouteOptions { accesses: &grouped.inputs, long_run, ..into_tree };
                group = length;
                combining = Some((method, Fed::reading(code, nest, options)));
            }
        }
        let options = RouteOptions { panels: combining.is_none(), ..into_tree };
        Ok(ValuePlan { sizes, cost, group, plain: Fed::reading(code, sizes.arrange(inputs, kept), options), combining })
    }

    fn method(&self) -> Option<Method> {
        self.combining.as_ref().map(|&(method, _)| method)
    }

    /// Whether a tile must have all the inner positions.
    pub fn needs_whole_rows(&self) -> bool {
        matches!(self.method(), Some(Method::Grouped | Method::GroupedRows))
    }

    /// The rows of values that so many terms give.
    pub fn rows_for(&self, terms: usize) -> usize {
        match self.method() {
            Some(Method::GroupedRows) => Groups::PER_ROW,
            // With the identity after them, the tree can combine those of many outer positions in one call.
            _ if self.has_ragged_rows() => terms.div_ceil(self.group).next_multiple_of(NARROW_RADIX),
            _ => terms.div_ceil(self.group),
        }
    }

    /// Whether there are many long rows, each of which has some terms left after the last step of grouped code.
    fn has_ragged_rows(&self) -> bool {
        let Sizes { outer, terms, inner, .. } = self.sizes;
        let leaves_terms =
            |(method, fed): &(Method, Fed)| *method == Method::Grouped && !terms.is_multiple_of(fed.code.step());
        outer > 1 && inner == 1 && terms >= 2 * WHOLE_STEPS && self.combining.as_ref().is_some_and(leaves_terms)
    }

    /// Decides how the code reads memory. Where a tile leaps from each row of terms to the next, it prefetches the row that it
    /// will leap to. Where it goes straight through a large array, it does so in several streams.
    pub fn prefetch_for(&mut self, layout: &PassLayout, tiling: &Tiling) {
        let leaps = tiling.values > 1 && (tiling.width < self.sizes.inner || self.method() == Some(Method::Stacked));
        let fed = self.combining.as_mut().map_or(&mut self.plain, |(_, fed)| fed);
        if let Some(band) = layout.band {
            fed.lookahead = band.lookahead;
        } else if let Some(&stride) = layout.inputs().first().and_then(|input| input.strides.last()).filter(|_| leaps) {
            fed.lookahead = (stride as usize).wrapping_mul(self.group);
        } else if fed.lookahead > 0 {
            let term_bytes = layout.inputs().iter().map(|input| input.dtype.size()).max().unwrap_or(1);
            let in_block = tiling.results() * self.sizes.terms.min(tiling.block_rows * self.group);
            let (batch, step) = (in_block.min(fed.route.longest_batch()) * term_bytes, fed.code.step() * term_bytes);
            let streams = STREAMS / fed.route.direct_inputs();
            if streams > 1 && batch / streams >= SHORTEST_STREAM && step <= LONGEST_STREAMED_STEP {
                (fed.streams, fed.lookahead) = (streams, STREAM_LOOKAHEAD);
            }
        }
    }

    /// What it needs of the tree's memory.
    pub fn room(&self, tiling: &Tiling) -> Room {
        let (plain, group) = (self.plain.code.step(), self.group * tiling.width);
        let (overrun, loose) = match &self.combining {
            None => (plain, 0),
            Some((Method::Stacked, fed)) => (plain.max(fed.code.step()), group),
            Some((_, fed)) => (plain, fed.code.step() + group),
        };
        Room { overrun, loose, ragged_group: self.has_ragged_rows().then_some(self.group) }
    }

    /// The bytes that each thread needs: a whole number of cache lines.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.plain.bytes() + self.combining.as_ref().map_or(0, |(_, fed)| fed.bytes())
    }

    /// One thread's source of values, given as many bytes as the plan asks for. `pass` must have the layout that the
    /// plan was made for.
    #[inline]
    pub fn source<'a>(&'a self, pass: SharedPass<'a>, mut memory: &'a mut [u8]) -> Source<'a> {
        let plain = self.plain.reader(pass, &mut memory);
        Source { plan: self, plain, combining: self.combining.as_ref().map(|(_, fed)| fed.reader(pass, &mut memory)) }
    }
}

/// The groups for shaped code, if so many `copies` of the kernel would fit it and make any.
fn groups(layout: &PassLayout, Sizes { outer, terms, inner, .. }: Sizes, copies: usize) -> Option<Groups> {
    let has_small_terms = layout.inputs().iter().all(|input| input.dtype.size() <= 2);
    let longest = match outer == 1 && layout.reduced_axes == 1 && has_small_terms {
        true => (copies / 2).clamp(GOOD_GROUP, LONGEST_OF_SMALL_TERMS),
        false => (copies / 4).clamp(GOOD_GROUP, LONGEST_IN_ROWS),
    };
    // Rows that are not whole steps would leave too many points to plain code.
    let are_ragged = !terms.is_multiple_of(WHOLE_STEPS);
    // An input that is the same for each row would end a batch there, unless the row is one step.
    let repeats_row = terms >= LONG_RUN && layout.inputs().iter().any(Access::is_repeated_row);
    let want_a_step_each = outer > 1 && layout.reduced_axes == 1 && (are_ragged || repeats_row);
    let mut row = None;
    let length = match terms {
        _ if inner > MOST_GROUPED => 1,
        _ if inner > 1 => (copies / steps_for_whole_rows(inner, LANES)).clamp(1, terms.min(LONGEST_IN_COLUMNS)),
        ..=SHORT_ROW if terms <= copies => terms,
        // One such row is in the cache anyway, and its ragged end would cost more than groups save.
        ..=MIDDLING_ROW if outer == 1 => 1,
        _ if want_a_step_each && (2 * LANES..=MIDDLING_ROW.min(LANES * copies)).contains(&terms) => {
            row = Some(terms);
            terms.div_ceil(Groups::PER_ROW).next_power_of_two()
        }
        _ if terms < 2 * WHOLE_STEPS => longest.min(1 << terms.trailing_zeros()),
        _ => longest.min(terms / (4 * LANES)),
    };
    // A group is a subtree: a power of two of terms, or all of them.
    let length = if length == terms { length } else { 1 << length.ilog2() };
    let are_whole_steps = layout.reduced_axes == 1 && terms.is_multiple_of(WHOLE_STEPS);
    let share_results = inner == 1 && length < terms && row.is_none() && (outer == 1 || are_whole_steps);
    (length > 1).then(|| Groups { reductions: layout.reductions.clone(), length, width: inner, row, share_results })
}

/// How many rows of terms to stack, if that can be done and pays.
fn stacked_rows(kernel: &CpuKernel, layout: &PassLayout, sizes: Sizes) -> Option<usize> {
    let is_stream = |input: &&Operand| input.strides[layout.kept_axes() - 1..].iter().all(|&stride| stride != 0);
    let is_suited = sizes.inner >= LEAST_STACKED && layout.reduced_axes == 1 && !kernel.kernel.has_loop();
    let streams = is_suited.then(|| layout.inputs().iter().filter(is_stream).count())?;
    let streams = (MOST_STREAMS / streams.max(1)).clamp(GOOD_GROUP, LONGEST_IN_COLUMNS);
    let most = streams.min(kernel.room_for_copies() / 2);
    (layout.inputs > 0 && most.min(sizes.terms) > 1)
        .then(|| if sizes.terms <= most { sizes.terms } else { 1 << most.ilog2() })
}

/// Code that combines so many `rows` of terms. The last axis of its nest goes over whole groups of them, and it has each
/// operand that differs among them once for each row.
fn stacked_code(
    kernel: &CpuKernel,
    layout: &PassLayout,
    sizes: Sizes,
    rows: usize,
    picker: &mut CodePicker,
) -> Result<Fed> {
    let (mut shape, last) = (layout.nest.shape.clone(), layout.nest.shape.len() - 1);
    shape[last] /= rows;
    let is_shared = |input: &Operand| input.strides[last] == 0;
    let (shared, own): (Vec<Operand>, Vec<Operand>) = layout.inputs().iter().cloned().partition(is_shared);
    let in_row = |row: usize, input: &Operand| {
        let mut operand = Operand { origin: input.origin + row as isize * input.strides[last], ..input.clone() };
        operand.strides[last] *= rows as isize;
        operand
    };
    let of_rows = (0..rows).flat_map(|row| own.iter().map(move |input| in_row(row, input)));
    let nest = sizes.arrange(Nest { shape, operands: shared.into_iter().chain(of_rows).collect() }, layout.kept_axes());

    let (shared, reductions) = (layout.inputs().iter().map(is_shared).collect(), layout.reductions.clone());
    let (stacked, points) =
        (kernel.derived(Rewrite::Combining { terms: rows, shared, reductions })?, layout.points() / rows);
    let has_long_rows = nest.shape[nest.shape.len() - 1] >= LEAST_STACKED;
    let access =
        |input: &Operand| if has_long_rows && Access::can_be_single(input) { Access::Single } else { Access::Packed };
    let mut singles = BatchLayout { inputs: nest.operands.iter().map(access).collect(), ..BatchLayout::default() };
    let has_singles = singles.inputs.contains(&Access::Single);
    let code = match if has_singles { picker.shaped(&stacked.main, &singles, points)? } else { None } {
        Some(code) => code,
        None => {
            singles.inputs.clear();
            picker.plain(&stacked.main, points)?.0
        }
    };
    let spare_arrays = layout.outputs().len();
    let options = RouteOptions { accesses: &singles.inputs, long_run: LEAST_STACKED, spare_arrays, panels: true };
    Ok(Fed::reading(code, nest, options))
}

pub(super) struct Source<'a> {
    plan: &'a ValuePlan,
    plain: Reader<'a>,
    combining: Option<Reader<'a>>,
}

impl Source<'_> {
    /// Puts these rows of a tile's values at the foot of the tree, for one outer position after another.
    pub fn compute(&mut self, tile: &Tile, rows: Range<usize>, tree: &mut Tree) -> Result<()> {
        let (plan, control) = (self.plan, self.plain.pass.control);
        let (Sizes { terms: all_terms, inner, .. }, group, width) = (plan.sizes, plan.group, tile.inners.len());
        let terms = rows.start * group..all_terms.min(rows.end * group);
        // Unless each outer position ends in a short group, they can all be walked as one.
        let is_padded = plan.has_ragged_rows();
        let is_even = all_terms.is_multiple_of(group) && !is_padded || plan.method() == Some(Method::GroupedRows);
        let together = if is_even { tile.outers.len() } else { 1 };
        for (number, outer) in tile.outers.clone().step_by(together).enumerate() {
            let (first, to) = (outer * all_terms + terms.start, number * rows.len() * width);
            let term_rows = first..first + together * terms.len();
            match (plan.method(), &mut self.combining) {
                (Some(Method::Stacked), Some(stacked)) => {
                    let (first, whole) = (outer * (all_terms / group) + rows.start, term_rows.len() / group);
                    read_rows(stacked, first..first + whole, inner, &tile.inners, tree, to)?;
                    let rest = term_rows.start + whole * group..term_rows.end;
                    read_rows(&mut self.plain, rest.clone(), inner, &tile.inners, tree, tree.loose())?;
                    tree.combine(tree.loose(), to + whole * width, rest.len(), group, width);
                }
                (_, Some(_)) => self.read_grouped(term_rows.start * inner..term_rows.end * inner, tree, to)?,
                (_, None) => read_rows(&mut self.plain, term_rows, inner, &tile.inners, tree, to)?,
            }
            if is_padded {
                tree.pad(to + terms.len().div_ceil(group)..to + rows.len());
            }
        }
        control.advance(tile.outers.len() * terms.len() * width);
        control.check()
    }

    /// The same for points that start a group, with grouped code for all that fill its steps.
    fn read_grouped(&mut self, mut points: Range<usize>, tree: &mut Tree, mut to: usize) -> Result<()> {
        let (plan, grouped) = (self.plan, self.combining.as_mut().expect("there is grouped code"));
        let (step, width) = (grouped.fed.code.step(), plan.sizes.inner);
        let values_per_step =
            if plan.method() == Some(Method::GroupedRows) { Groups::PER_ROW } else { step / plan.group };
        while !points.is_empty() {
            let unbroken = grouped.fed.route.unbroken(&points);
            let first = points.start;
            if unbroken >= step {
                points.start += unbroken / step * step;
                read(grouped, first..points.start, Edges::default(), tree, |done| to + done / step * values_per_step)?;
                to += unbroken / step * values_per_step;
            } else {
                points.start = points.end.min(first + unbroken.next_multiple_of(plan.group * width));
                let (loose, rows) = (tree.loose(), (points.start - first) / width);
                read(&mut self.plain, first..points.start, Edges::OVERLAPPING, tree, |done| loose + done)?;
                tree.combine(loose, to, rows, plan.group, width);
                to += rows.div_ceil(plan.group) * width;
            }
        }
        Ok(())
    }
}

/// Puts a value for each of the `inners` of each of these rows of a reader's nest in the tree, from `to` on. A whole row has
/// so many `inner` positions.
fn read_rows(
    reader: &mut Reader,
    rows: Range<usize>,
    inner: usize,
    inners: &Range<usize>,
    tree: &mut Tree,
    to: usize,
) -> Result<()> {
    if inners.len() == inner {
        return read(reader, rows.start * inner..rows.end * inner, Edges::OVERLAPPING, tree, |done| to + done);
    }
    rows.enumerate().try_for_each(|(number, row)| {
        let points = row * inner + inners.start..row * inner + inners.end;
        read(reader, points, Edges::OVERLAPPING, tree, |done| to + number * inners.len() + done)
    })
}

/// Runs a reader's code on these points. `place` gives where in the tree the values go once so many points are done.
fn read(
    reader: &mut Reader,
    points: Range<usize>,
    edges: Edges,
    tree: &mut Tree,
    place: impl Fn(usize) -> usize,
) -> Result<()> {
    let aim = |outputs: &mut [*mut u8], places: Range<usize>| {
        let [first, end] = [places.start, places.end].map(&place);
        outputs.iter_mut().zip(tree.fields_at(first, end - first)).for_each(|(array, field)| *array = field);
    };
    // SAFETY: the points are a tile's, and the tree checks that it has room for their values.
    unsafe { reader.read(points, edges, aim) }
}
