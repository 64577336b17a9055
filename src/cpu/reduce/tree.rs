//! Combines the values of a tile in the order of the reduction's tree, with the reduction's own kernel.
//!
//! Values wait in *levels*, like the digits of a counter. The foot holds those that the pass has just computed. When a
//! level is full, each `radix` of its rows are combined into one row of the next.

use std::ops::Range;
use std::sync::Arc;

use arrayvec::ArrayVec;
use pointfuse_dyn::plan::Reduction;
use smallvec::SmallVec;

use super::tiling::{Tile, Tiling};
use super::values::LEAST_STACKED;
use crate::array::copy::repeat_last;
use crate::array::{CACHE_LINE, store_lanes};
use crate::batch::{Batch, BatchCode, BatchLayout, Groups, LONGEST_STEP};
use crate::cpu::tiering::{CodePicker, CpuKernel, Policy, Rewrite};
use crate::isa::vectorised;
use crate::memo::Memo;
use crate::run::PassLayout;
use crate::{DType, Result};

/// A radix of 8 or more needs no more levels than this for any number of values.
const MOST_LEVELS: usize = 24;

/// What the code that computes values needs of the tree's memory, in values.
pub(super) struct Room {
    /// How far past its values it may write.
    pub overrun: usize,
    /// The room for terms that it leaves to the tree to combine into values.
    pub loose: usize,
    /// The length of the groups of those terms, if there are some in each of many rows.
    pub ragged_group: Option<usize>,
}

/// The code of one reduction.
struct Combiner {
    reduction: &'static Reduction,
    /// It combines two arrays, element by element.
    pairs: Arc<dyn BatchCode>,
    /// Quicker code for the lengths of group that are common: the radix, and that of [`Room::ragged_group`].
    groups: Vec<GroupCode>,
}

/// Code that combines `length` rows: with an input for each if rows are wide, and otherwise as shaped code.
struct GroupCode {
    length: usize,
    code: Arc<dyn BatchCode>,
}

impl Combiner {
    fn new(
        reduction: &'static Reduction,
        tiling: &Tiling,
        room: &Room,
        policy: Policy,
        picker: &mut CodePicker,
    ) -> Result<Self> {
        // Every program shares each reduction's own kernel. Those that combine more than two rows are made from the identity.
        static ALL: Memo<CpuKernel> = Memo::new();
        let is_its_own = |known: &CpuKernel| Arc::ptr_eq(&known.kernel, reduction.combine()) && known.policy == policy;
        let combine = ALL.find_or_make(is_its_own, || Ok(CpuKernel::new(reduction.combine().clone(), policy)))?;
        let identity = CpuKernel::identity(reduction.fields(), policy)?;
        picker.note(|| format!("the code that follows combines the partial results of `{}`", reduction.name()));
        let Tiling { sizes, values, width, radix, .. } = *tiling;
        let (all_values, reductions) = (sizes.outer * values * sizes.inner, vec![reduction]);
        let narrow = |length: usize, picker: &mut CodePicker| {
            let groups = Groups { reductions: reductions.clone(), length, width, row: None, share_results: false };
            picker.shaped(&identity, &BatchLayout::grouped(Vec::new(), groups), tiling.points())
        };
        let mut groups = Vec::new();
        if let Some(length) = room.ragged_group.filter(|&length| length != radix) {
            groups.extend(narrow(length, picker)?.map(|code| GroupCode { length, code }));
        }
        if values >= radix {
            let code = if width >= LEAST_STACKED {
                let shared = vec![false; reduction.fields().len()];
                let stacked = identity.derived(Rewrite::Combining { terms: radix, shared, reductions })?;
                Some(picker.plain(&stacked.main, all_values / radix)?.0)
            } else {
                narrow(radix, picker)?
            };
            groups.extend(code.map(|code| GroupCode { length: radix, code }));
        }
        Ok(Combiner { reduction, pairs: picker.plain(&combine, all_values)?.0, groups })
    }

    /// Its code for groups of more than two rows.
    fn for_groups(&self) -> impl Iterator<Item = &Arc<dyn BatchCode>> {
        self.groups.iter().map(|group| &group.code)
    }

    /// Its code for groups of this length, if it has any.
    fn for_length(&self, length: usize) -> Option<&dyn BatchCode> {
        self.groups.iter().find(|group| group.length == length).map(|group| &*group.code)
    }
}

/// Where one field's values are in a thread's memory.
#[derive(Clone, Copy)]
struct Column {
    start: usize,
    dtype: DType,
}

impl Column {
    /// The bytes of so many values, from the one numbered `first` on.
    #[inline]
    fn bytes(self, first: usize, count: usize) -> Range<usize> {
        let start = self.start + first * self.dtype.size();
        start..start + count * self.dtype.size()
    }
}

pub(super) struct TreePlan {
    /// One for each distinct reduction.
    combiners: Vec<Combiner>,
    /// For each of the pass's reductions, its combiner and its columns.
    reductions: Vec<(usize, Range<usize>)>,
    /// One for each output of the pass. It holds the levels, and then the loose terms.
    columns: Vec<Column>,
    radix: usize,
    is_wide: bool,
    /// Whether every combiner has code for `radix` rows.
    has_radix_code: bool,
    /// The rows of a full level, the values from the start of one to the next, and how many there are.
    level_rows: usize,
    level_room: usize,
    levels: usize,
    /// The values in a column.
    column_room: usize,
    /// Where the arrays for combining in pairs begin, and the bytes of each. There are three for each field.
    pairs_start: usize,
    pairs_bytes: usize,
    /// The bytes that the code uses for itself.
    scratch: Range<usize>,
}

impl TreePlan {
    pub fn new(
        layout: &PassLayout,
        tiling: &Tiling,
        room: Room,
        policy: Policy,
        picker: &mut CodePicker,
    ) -> Result<Self> {
        let (mut combiners, mut reductions, mut fields) = (Vec::<Combiner>::new(), Vec::new(), 0..0);
        for &reduction in &layout.reductions {
            let at = combiners.iter().position(|known| known.reduction == reduction).unwrap_or(combiners.len());
            if at == combiners.len() {
                combiners.push(Combiner::new(reduction, tiling, &room, policy, picker)?);
            }
            fields = fields.end..fields.end + reduction.fields().len();
            reductions.push((at, fields.clone()));
        }

        let Tiling { values, width, outers, block_rows, radix, .. } = *tiling;
        let (mut levels, mut rows_held) = (2, block_rows * radix);
        while rows_held < values {
            (levels, rows_held) = (levels + 1, rows_held * radix);
        }
        let is_wide = width >= LEAST_STACKED;
        let level_values = outers * values.min(block_rows) * width;
        // Code reads and writes whole steps, so each level, and the loose room, is a step longer than its values.
        let overrun =
            combiners.iter().flat_map(Combiner::for_groups).map(|code| code.step()).fold(room.overrun, usize::max);
        let level_room = level_values + overrun;
        let has_radix_code = combiners.iter().all(|combiner| combiner.for_length(radix).is_some());
        let column_room = levels * level_room + if room.loose > 0 { room.loose + overrun } else { 0 };

        let mut end = 0;
        let mut take = |bytes: usize| {
            let start = end;
            end += bytes.next_multiple_of(CACHE_LINE);
            start..end
        };
        let column = |dtype: DType| Column { start: take(column_room * dtype.size()).start, dtype };
        let columns = layout.outputs().iter().map(|output| output.dtype).map(column).collect();
        let all_fields = || combiners.iter().map(|combiner| combiner.reduction.fields());
        let widest = all_fields().flatten().map(|dtype| dtype.size()).max().unwrap_or(1);
        let pairs_bytes = ((level_values.max(room.loose) + LONGEST_STEP) * widest).next_multiple_of(CACHE_LINE);
        let pairs_start = take(3 * pairs_bytes * all_fields().map(<[_]>::len).max().unwrap_or(1)).start;
        let codes = combiners.iter().flat_map(|combiner| combiner.for_groups().chain([&combiner.pairs]));
        let scratch = take(codes.map(|code| code.scratch()).max().unwrap_or(0));
        Ok(TreePlan {
            combiners,
            reductions,
            columns,
            radix,
            is_wide,
            has_radix_code,
            level_rows: block_rows,
            level_room,
            levels,
            column_room,
            pairs_start,
            pairs_bytes,
            scratch,
        })
    }

    /// The bytes that each thread needs.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.scratch.end
    }

    /// The bytes of so many partial results.
    pub fn bytes_of(&self, count: usize) -> usize {
        self.columns.iter().map(|column| count * column.dtype.size()).sum()
    }

    /// One thread's tree, given that many bytes from the start of a cache line.
    #[inline]
    pub fn with_memory<'a>(&'a self, memory: &'a mut [u8]) -> Tree<'a> {
        assert!(self.bytes() <= memory.len() && memory.as_ptr().addr().is_multiple_of(CACHE_LINE));
        Tree { plan: self, memory }
    }
}

/// A place in a tree is the number of a value, and is the same in every column. The foot starts at 0.
pub(super) struct Tree<'a> {
    plan: &'a TreePlan,
    memory: &'a mut [u8],
}

impl Tree<'_> {
    /// The place for terms that are yet to be combined into values.
    pub fn loose(&self) -> usize {
        self.plan.levels * self.plan.level_room
    }

    /// The address of the value at `place` in each column, which has room for `count` values from there on.
    #[inline]
    pub fn fields_at(&mut self, place: usize, count: usize) -> impl Iterator<Item = *mut u8> {
        assert!(place + count <= self.plan.column_room);
        let memory = self.memory.as_mut_ptr();
        self.plan.columns.iter().map(move |column| memory.wrapping_add(column.bytes(place, count).start))
    }

    /// Copies so many values from `place` on to `saved`, one column after another.
    pub fn save(&self, place: usize, count: usize, mut saved: &mut [u8]) {
        for bytes in self.plan.columns.iter().map(|column| column.bytes(place, count)) {
            saved.split_off_mut(..bytes.len()).expect("there is room").copy_from_slice(&self.memory[bytes]);
        }
    }

    /// The reverse of [`save`](Self::save).
    pub fn restore(&mut self, place: usize, count: usize, mut saved: &[u8]) {
        for bytes in self.plan.columns.iter().map(|column| column.bytes(place, count)) {
            self.memory[bytes.clone()].copy_from_slice(saved.split_off(..bytes.len()).expect("they were saved"));
        }
    }

    /// Combines all of a tile's rows of values, and gives the place of its results. `compute` puts some of those rows
    /// at the foot, for one outer position after another.
    pub fn reduce(
        &mut self,
        tile: &Tile,
        mut compute: impl FnMut(&mut Self, Range<usize>) -> Result<()>,
    ) -> Result<usize> {
        let (&TreePlan { level_rows, level_room, radix, .. }, width) = (self.plan, tile.inners.len());
        let (mut rows, mut top) = ([0; MOST_LEVELS], 0);
        let carry = |tree: &mut Self, rows: &mut [usize], level: usize| {
            tree.combine(
                level * level_room,
                (level + 1) * level_room + rows[level + 1] * width,
                rows[level],
                radix,
                width,
            );
            rows[level + 1] += std::mem::take(&mut rows[level]).div_ceil(radix);
        };
        for first in tile.values.clone().step_by(level_rows) {
            // Full levels are carried only when another block comes, so the last block never starts a new level.
            let mut level = 0;
            while rows[level] == level_rows {
                carry(self, &mut rows, level);
                level += 1;
            }
            top = top.max(level);
            rows[0] = level_rows.min(tile.values.end - first);
            compute(self, first..first + rows[0])?;
        }
        (0..top).for_each(|level| carry(self, &mut rows, level));
        Ok(self.collapse(top, tile.outers.len(), rows[top], width))
    }

    /// Combines each of `sets` sets of `rows` rows in a level into one row, and gives the place of those.
    fn collapse(&mut self, level: usize, sets: usize, mut rows: usize, width: usize) -> usize {
        let TreePlan { level_room, radix, .. } = *self.plan;
        let (mut from, mut to) = (level * level_room, usize::from(level == 0) * level_room);
        while rows > 1 {
            let length =
                if self.plan.has_radix_code && (sets == 1 || rows.is_multiple_of(radix)) { radix } else { rows };
            self.combine(from, to, sets * rows, length, width);
            (from, to, rows) = (to, from, rows.div_ceil(length));
        }
        from
    }

    /// Combines each `length` of so many `rows` at the place `from`, the last perhaps fewer, into a row from `to` on.
    pub fn combine(&mut self, from: usize, to: usize, rows: usize, length: usize, width: usize) {
        let plan = self.plan;
        for (combiner, columns) in &plan.reductions {
            let (combiner, columns) = (&plan.combiners[*combiner], &plan.columns[columns.clone()]);
            let mut groups = RowGroups { from, to, count: rows / length, length, width };
            let last = RowGroups { count: 1, length: rows % length, ..groups.skip(groups.count) };
            match combiner.for_length(length) {
                Some(code) if plan.is_wide => {
                    self.stacked(code, columns, groups);
                    groups.count = 0;
                }
                Some(code) => {
                    let (end, points) = (from + rows * width, (rows * width).next_multiple_of(code.step()));
                    // The identity fills the code's last step.
                    self.fill(combiner.reduction, columns, end..from + points);
                    self.call(code, points, [(columns, from, points), (columns, to, points / length)].into_iter());
                    continue;
                }
                None => {}
            }
            for groups in [groups, last].into_iter().filter(|groups| groups.count * groups.length > 0) {
                self.in_pairs(combiner, columns, groups);
            }
        }
    }

    /// Puts the identity of each reduction at these places.
    pub fn pad(&mut self, places: Range<usize>) {
        let plan = self.plan;
        for (combiner, columns) in &plan.reductions {
            self.fill(plan.combiners[*combiner].reduction, &plan.columns[columns.clone()], places.clone());
        }
    }

    /// The same for one reduction.
    fn fill(&mut self, reduction: &Reduction, columns: &[Column], places: Range<usize>) {
        for (column, &identity) in columns.iter().zip(reduction.identity()).filter(|_| !places.is_empty()) {
            fill(&mut self.memory[column.bytes(places.start, places.len())], column.dtype, identity);
        }
    }

    /// Combines groups of `radix` wide rows with code that has an input for each.
    fn stacked(&mut self, code: &dyn BatchCode, columns: &[Column], groups: RowGroups) {
        let points = groups.width.next_multiple_of(code.step());
        for group in (0..groups.count).map(|done| groups.skip(done)) {
            let places = (0..group.length).map(|row| group.from + row * group.width).chain([group.to]);
            self.call(code, points, places.map(|place| (columns, place, points)));
        }
    }

    /// Combines groups of any length, one level of the binary tree at a time.
    fn in_pairs(&mut self, Combiner { reduction, pairs, .. }: &Combiner, columns: &[Column], groups: RowGroups) {
        let RowGroups { mut from, to, count, mut length, width } = groups;
        let TreePlan { pairs_start, pairs_bytes, .. } = *self.plan;
        let [left, right, both] = [0, 1, 2].map(|array| {
            let start = |field: usize| pairs_start + (3 * field + array) * pairs_bytes;
            let column = |(field, column): (usize, &Column)| Column { start: start(field), ..*column };
            columns.iter().enumerate().map(column).collect::<ArrayVec<Column, 4>>()
        });
        let mut source = columns;
        while length > 1 {
            let halved = count * length.div_ceil(2) * width;
            for (field, &identity) in reduction.identity().iter().enumerate() {
                let places = [
                    source[field].bytes(from, count * length * width),
                    left[field].bytes(0, halved),
                    right[field].bytes(0, halved),
                ];
                let [rows, lefts, rights] = self.memory.get_disjoint_mut(places).expect("the arrays are apart");
                let dtype = source[field].dtype;
                unzip(rows, [lefts, rights], length, width * dtype.size(), |row| fill(row, dtype, identity));
            }
            let points = halved.next_multiple_of(pairs.step());
            self.call(&**pairs, points, [&left, &right, &both].into_iter().map(|columns| (&columns[..], 0, points)));
            (source, from, length) = (&both, 0, length.div_ceil(2));
        }
        for (source, column) in source.iter().zip(columns) {
            self.memory.copy_within(source.bytes(from, count * width), column.bytes(to, 0).start);
        }
    }

    /// Runs a combiner's code on so many points. `arrays` are its inputs and then its outputs: for each partial result
    /// its columns, its place, and the values that those points cover.
    fn call<'c>(
        &mut self,
        code: &dyn BatchCode,
        points: usize,
        arrays: impl Iterator<Item = (&'c [Column], usize, usize)>,
    ) {
        let (memory, scratch) = (self.memory.as_mut_ptr(), self.plan.scratch.start);
        let mut addresses = SmallVec::<[*mut u8; 18]>::new();
        for (columns, place, count) in arrays {
            for bytes in columns.iter().map(|column| column.bytes(place, count)) {
                assert!(bytes.end <= scratch);
                addresses.push(memory.wrapping_add(bytes.start));
            }
        }
        // SAFETY: every array lies within the memory, below scratch memory that is enough for any of the plan's code.
        let outcome = unsafe { code.run(&Batch::plain(&addresses, &[], points, memory.add(scratch))) };
        outcome.expect("a reduction's kernel raises nothing");
    }
}

/// So many groups of `length` rows of `width` values at the place `from`, each of which is to become a row from `to` on.
#[derive(Clone, Copy)]
struct RowGroups {
    from: usize,
    to: usize,
    count: usize,
    length: usize,
    width: usize,
}

impl RowGroups {
    fn skip(self, groups: usize) -> RowGroups {
        let (from, to) = (self.from + groups * self.length * self.width, self.to + groups * self.width);
        RowGroups { from, to, count: self.count - groups, ..self }
    }
}

/// Sets each of the `values`, of which there is at least one, to the value that has these lanes.
fn fill(values: &mut [u8], dtype: DType, lanes: [u64; 2]) {
    store_lanes(dtype, lanes, &mut values[..dtype.size()]);
    repeat_last(values, dtype.size(), 1);
}

/// Deals the `rows` of each group of `length` to two arrays in turn. Where a group is odd, `pad` fills the last right row.
fn unzip(rows: &[u8], [lefts, rights]: [&mut [u8]; 2], length: usize, row_bytes: usize, pad: impl Fn(&mut [u8])) {
    if length.is_multiple_of(2) {
        return deal(rows, lefts, rights, row_bytes);
    }
    let (paired, half) = (length / 2 * row_bytes, length.div_ceil(2) * row_bytes);
    let halves = lefts.chunks_exact_mut(half).zip(rights.chunks_exact_mut(half));
    for (group, (lefts, rights)) in rows.chunks_exact(length * row_bytes).zip(halves) {
        deal(group, lefts, rights, row_bytes);
        lefts[paired..].copy_from_slice(&group[2 * paired..]);
        pad(&mut rights[paired..]);
    }
}

/// Deals the whole pairs among `rows`.
#[inline]
fn deal(rows: &[u8], lefts: &mut [u8], rights: &mut [u8], row_bytes: usize) {
    /// Rows that are one number each, which rustc can vectorise.
    #[inline(always)]
    fn numbers<T: bytemuck::Pod>(rows: &[u8], lefts: &mut [u8], rights: &mut [u8]) {
        let (pairs, _) = bytemuck::cast_slice::<u8, T>(rows).as_chunks::<2>();
        let halves =
            std::iter::zip(bytemuck::cast_slice_mut::<u8, T>(lefts), bytemuck::cast_slice_mut::<u8, T>(rights));
        for (&[first, second], (left, right)) in pairs.iter().zip(halves) {
            (*left, *right) = (first, second);
        }
    }
    let is_one = |size: usize| row_bytes == size && rows.as_ptr().addr().is_multiple_of(size);
    vectorised(
        #[inline(always)]
        || match () {
            () if is_one(1) => numbers::<u8>(rows, lefts, rights),
            () if is_one(4) => numbers::<u32>(rows, lefts, rights),
            () if is_one(8) => numbers::<u64>(rows, lefts, rights),
            () => {
                let halves = lefts.chunks_exact_mut(row_bytes).zip(rights.chunks_exact_mut(row_bytes));
                for (pair, (left, right)) in rows.chunks_exact(2 * row_bytes).zip(halves) {
                    left.copy_from_slice(&pair[..row_bytes]);
                    right.copy_from_slice(&pair[row_bytes..]);
                }
            }
        },
    );
}
