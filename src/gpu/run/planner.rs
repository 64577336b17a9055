//! Chooses the layout and the grid of one launch, whose operands are all on the device.

use std::ops::Range;

use smallvec::SmallVec;

use super::pieces::rows_adjoin;
use super::profile::{Profile, floor_power};
use super::{Specs, caches};
use crate::array::Space;
use crate::array::nest::{Nest, Operand};
use crate::array::shape::Dims;
use crate::gpu::code::layout::{
    Access, Batch, GpuLayout, LEAF_LEVELS, MOST_BUFFERS, Neighbours, Schedule, Staging, Word,
};
use crate::gpu::code::local_bytes;
use crate::run::PassLayout;
use crate::{DType, ExecutionMode};

/// The bytes that a GPU reads from memory at once, and that one instruction moves for a thread.
const SECTOR: usize = 32;
const VECTOR: usize = 16;
/// The threads that run in step, whose accesses are merged if they adjoin.
const WARP: usize = 32;
/// The most points in a batch of a light kernel, and of any other. More would crowd the registers.
const MOST_LIGHT_POINTS: usize = 16;
const MOST_POINTS: usize = 4;
/// With more operands, or more fields to fold, than these, so would any batch.
const MOST_BATCHED_OPERANDS: usize = 12;
const MOST_BATCHED_FIELDS: usize = 4;
/// The threads to a row of a tile, if each moves a vector: together, a cache line.
const VECTORS_ACROSS: u32 = 8;
/// The same for a stencil, whose tile need only be high enough for its rows to share some loads.
const STENCIL_ACROSS: u32 = 128;
/// Threads go across the lines of a transposed row only if each line has this many points to fold.
const LEAST_LINE: usize = 64;
/// A thread of a team takes up to two to this power leaves, if that saves a second launch.
const FINISHING_LEVELS: u32 = 3;
/// Across lines whose length no larger power of two divides, a thread takes two to this power leaves.
const STRAYING_LEVELS: u32 = 4;

/// A thread that holds a part of a whole row would like so many bytes of it: enough to keep memory busy.
const HELD_BYTES: usize = 64;
/// A larger team than this has a multiprocessor to itself, so that nothing is loaded while it computes.
const LARGE_TEAM: usize = 512;
/// The most bytes of a row that a thread, and that a group, may hold. That is half of their registers.
const MOST_HELD_BYTES: [usize; 2] = [256, 128 << 10];
/// The operations that such a thread would like for all its points, and the most that compile in reasonable time.
const HELD_OPERATIONS: [usize; 2] = [2000, 8000];

/// A thread that tallies takes at least so many points, to repay its share of emptying the caches.
const LEAST_TALLIED: usize = 8;
/// With no more operands than this, it has two rounds of loads in flight.
const FEW_OPERANDS: usize = 3;

/// A thread of a scan loads so many bytes of all its inputs at once, which for one input is a cache line. It takes at
/// most so many steps together, with at most so many operations.
const SCANNED_BYTES: usize = 128;
const SCANNED_STEPS: usize = 32;
const SCANNED_OPERATIONS: usize = 1000;
/// A group that stages the arrays of a scan holds so many bytes of them. Each series would like so many steps of that,
/// for a light kernel and for any other: long runs are read faster, but leave fewer threads to compute.
const STAGED_BYTES: usize = 16 << 10;
const STAGED_STEPS: [usize; 2] = [256, 64];
/// Such a group has at most so many rows of all its arrays, each with a gap after it, and so many threads.
const STAGED_ROWS: usize = 256;
const STAGING_GROUP: u32 = 128;

/// How one launch shares its points among threads.
pub(super) struct LaunchPlan {
    pub group: u32,
    pub mode: ExecutionMode,
    schedule: Schedule,
    batch: Batch,
    /// The value of [`Word::Count`].
    count: usize,
    /// The most threads of a schedule whose groups stay resident.
    most_threads: usize,
    rows: Rows,
}

/// How a launch divides each row: into tiles, or into the subtrees of a reduction. See [`Word`].
#[derive(Clone, Copy, Default)]
struct Rows {
    divisor: usize,
    length: usize,
    skipped: usize,
    leaves: usize,
    leaf_levels: u32,
    team_levels: u32,
    part_stride: usize,
}

/// Plans the launches of one kernel.
#[derive(Clone, Copy)]
pub(super) struct Planner<'a> {
    pub specs: &'a Specs,
    pub profile: &'a Profile,
    pub group: u32,
    /// Whether threads take batches. Those keep more loads in flight and share constants, but take longer to compile.
    pub batches: bool,
}

impl Planner<'_> {
    /// A batch of at most `most` points of these operands, whose width divides `grain`. A light kernel takes a sector
    /// of the widest: in a reduction its runs adjoin, and more would scatter a warp's reads.
    fn batch(&self, operands: &[Operand], shape: &[usize], most: usize, grain: usize) -> Batch {
        if !self.batches || operands.len() > MOST_BATCHED_OPERANDS {
            return Batch::SINGLE;
        }
        let in_memory = || operands.iter().filter(|operand| operand.space != Space::Counter);
        let widest = in_memory().map(|operand| operand.dtype.size()).max().unwrap_or(1);
        let (bytes, limit) = if self.profile.is_light() { (SECTOR, MOST_LIGHT_POINTS) } else { (VECTOR, MOST_POINTS) };
        let points = (bytes / widest).min(limit).min(most);
        let fits = |&width: &usize| {
            let aligned = |operand: &Operand| !is_contiguous(operand, shape) || is_vector(operand, shape, width);
            let divides = (grain | shape[shape.len() - 1]).is_multiple_of(width);
            width <= points && width * widest <= VECTOR && divides && in_memory().all(aligned)
        };
        let width = [4, 2].into_iter().find(fits).unwrap_or(1);
        Batch { width: width as u32, rounds: (points / width) as u32 }
    }

    /// A piece of an element-wise pass, with a fixed share for each thread. So that all the pieces have the same code,
    /// it is told the `line`, or extent of the last axis, and the `points` of the whole pass.
    pub fn fixed(&self, nest: &Nest, (line, points): (usize, usize)) -> LaunchPlan {
        let (count, last) = (nest.points(), nest.shape.len() - 1);
        let (batch, length) = (self.batch(&nest.operands, &nest.shape, usize::MAX, line), nest.shape[last]);
        let across = match last {
            0 => None,
            _ if rows_adjoin(nest, last) => Some(if batch.width > 1 { VECTORS_ACROSS } else { WARP as u32 }),
            _ => is_stencil(nest).then_some(self.group.min(STENCIL_ACROSS)),
        };
        if let Some(across) = across.filter(|_| self.batches)
            && let (wide, high) = ((across * batch.width) as usize, (self.group / across * batch.rounds) as usize)
            && length >= wide
            && (1..=count / length).contains(&high)
        {
            let rows = Rows { divisor: length.div_ceil(wide), length, ..Rows::default() };
            return LaunchPlan { rows, ..self.plan(Schedule::Tiled { across }, batch, count) };
        }
        let has_whole_groups =
            batch != Batch::SINGLE && (count | points).is_multiple_of(batch.points() * self.group as usize);
        let mode = if has_whole_groups { ExecutionMode::Unchecked } else { ExecutionMode::Checked };
        LaunchPlan { mode, ..self.plan(Schedule::Fixed, batch, count) }
    }

    pub fn persistent(&self, nest: &Nest) -> LaunchPlan {
        self.plan(Schedule::Persistent, Batch::SINGLE, nest.points())
    }

    pub fn resumable(&self, nest: &Nest, most_threads: usize) -> LaunchPlan {
        LaunchPlan { most_threads, ..self.plan(Schedule::Resumable, Batch::SINGLE, nest.points()) }
    }

    /// A piece of a pass of tallies. Each group fills and empties its caches once, so the groups are few and large.
    pub fn tally(&self, pass: &PassLayout, nest: &Nest) -> LaunchPlan {
        let line = pass.nest.shape[pass.nest.shape.len() - 1];
        let mut batch = self.batch(&nest.operands, &nest.shape, usize::MAX, line);
        if batch != Batch::SINGLE && nest.operands.len() <= FEW_OPERANDS {
            batch.rounds = batch.rounds.max(2);
        }
        let (first_table, caches) =
            (pass.tables.len() - pass.tallies.len(), caches::plan(pass, self.specs.local_bytes));
        let plan = self.plan(Schedule::Tally { first_table, caches }, batch, nest.points());
        LaunchPlan { group: self.largest_group(), most_threads: self.specs.threads, ..plan }
    }

    /// The most threads in a group. A kernel that needs smaller groups than others cannot have larger ones.
    fn largest_group(&self) -> u32 {
        if self.group < self.specs.group { self.group } else { self.specs.largest_group }
    }

    /// Folds these `terms` of each row. The last axis of the whole pass has the extent `whole_line`.
    pub fn fold(&self, pass: &PassLayout, nest: &Nest, terms: Range<usize>, whole_line: usize) -> LaunchPlan {
        let (kept, fields, last) = (pass.kept_axes(), pass.outputs().len(), nest.shape.len() - 1);
        let (rows, length) = (nest.shape[..kept].iter().product::<usize>(), nest.shape[kept..].iter().product());
        let (skipped, leaves) = (terms.start, terms.len());
        let inputs = &nest.operands[..nest.operands.len() - fields];
        let (line, levels) = (nest.shape[last], leaves.next_power_of_two().ilog2());
        let most = if fields <= MOST_BATCHED_FIELDS { 1 << levels } else { 1 };
        let batch = self.batch(inputs, &nest.shape, most, skipped | leaves | whole_line);
        let (batch_levels, group_levels) = (batch.points().ilog2(), self.group.ilog2());
        let is_short = levels <= if batch_levels > 1 { batch_levels + 1 } else { LEAF_LEVELS };
        let neighbours = if rows == 1 && line >= LEAST_LINE && length / line >= WARP && rows_adjoin(nest, last) {
            Neighbours::Lines
        } else if kept == last && nest.shape[kept - 1] >= WARP && are_pairs(inputs, kept) {
            Neighbours::Pairs
        } else if is_short || group_levels == 0 || rows_adjoin(nest, kept) {
            Neighbours::Rows
        } else {
            Neighbours::Team
        };
        // With this many levels to a thread, the launch would just fill the device. Threads that have no team take
        // one or two fewer, since they wait longer for memory.
        let filling = (rows * leaves / self.specs.threads).max(1).ilog2();
        let alone = |fewer: u32| filling.saturating_sub(fewer).clamp(LEAF_LEVELS, LEAF_LEVELS + batch_levels);
        let (leaf_levels, team_levels) = match neighbours {
            Neighbours::Team => {
                let in_memory = inputs.iter().filter(|input| input.space != Space::Counter);
                let sector = in_memory.map(|input| (SECTOR / input.dtype.size()).ilog2()).min();
                let finishing =
                    levels.checked_sub(group_levels).filter(|&own| own <= FINISHING_LEVELS && self.profile.is_short());
                let own = filling.min(sector.unwrap_or(LEAF_LEVELS)).max(batch_levels).max(finishing.unwrap_or(0));
                (own, levels.saturating_sub(own).min(group_levels))
            }
            Neighbours::Rows | Neighbours::Pairs => (alone(if rows >= WARP { 1 } else { 2 }), 0),
            // Threads keep step only if their parts divide a line. Otherwise short parts stray less.
            Neighbours::Lines => (alone(2).min(line.trailing_zeros().max(STRAYING_LEVELS)), 0),
        };
        let threads_in_row = leaves.div_ceil(1 << (leaf_levels + team_levels)) << team_levels;
        let part_stride =
            if matches!(neighbours, Neighbours::Rows | Neighbours::Pairs) && rows >= WARP { rows } else { 1 };
        let (divisor, count) = match neighbours {
            Neighbours::Team => (threads_in_row, rows * threads_in_row),
            Neighbours::Rows | Neighbours::Pairs => (rows, rows * threads_in_row),
            Neighbours::Lines => (length / line, length / line * line.div_ceil(1 << leaf_levels)),
        };
        let rows = Rows { divisor, length, skipped, leaves, leaf_levels, team_levels, part_stride };
        let schedule = Schedule::Fold { reductions: pass.reductions().into(), neighbours };
        LaunchPlan { rows, ..self.plan(schedule, batch, count) }
    }

    /// Gives each row of a chain's pass, or of a piece of it, to a team that holds all its points at once.
    pub fn whole_rows(&self, pass: &PassLayout, nest: &Nest) -> LaunchPlan {
        let (rows, length) = (nest.shape[0], nest.shape[1]);
        let widest = pass.nest.operands.iter().filter_map(size_along_row).max().unwrap_or(1);
        let width =
            [4, 2].into_iter().find(|&width| width * widest <= VECTOR && length.is_multiple_of(width)).unwrap_or(1);
        let wanted = (HELD_BYTES / held_bytes(pass)).min(HELD_OPERATIONS[0] / self.profile.cost.operations);
        let (runs, wanted_rounds) = (length / width, floor_power(wanted / width));
        let team = runs.div_ceil(wanted_rounds).next_power_of_two();
        let team = if team > LARGE_TEAM { team / 2 } else { team }.min(self.largest_group() as usize);
        let batch = Batch { width: width as u32, rounds: runs.div_ceil(team) as u32 };
        let schedule = Schedule::WholeRows { reductions: pass.reductions().into(), team: team as u32 };
        let (group, plan) = (self.group.max(team as u32), self.plan(schedule, batch, rows));
        LaunchPlan { group, rows: Rows { divisor: 1, length, ..Rows::default() }, ..plan }
    }

    /// Whether that is quicker than a pass for each link of the chain: a row must fit, and its reads must adjoin.
    pub fn can_hold_rows(&self, pass: &PassLayout) -> bool {
        if pass.terms() > MOST_HELD_BYTES[1] / held_bytes(pass) {
            return false;
        }
        let LaunchPlan { group, batch, schedule: Schedule::WholeRows { team, .. }, .. } =
            self.whole_rows(pass, &pass.nest)
        else {
            unreachable!("that is the schedule that was asked for")
        };
        batch.points() * held_bytes(pass) <= MOST_HELD_BYTES[0]
            && batch.points() * self.profile.cost.operations <= HELD_OPERATIONS[1]
            && pass
                .reductions()
                .iter()
                .all(|reduction| local_bytes(reduction, group, team, batch.rounds) <= self.specs.local_bytes)
            && (team == 1 || !rows_adjoin(&pass.nest, 1))
    }

    /// Gives each series of a piece of a scan to a thread.
    pub fn scan(&self, pass: &PassLayout, nest: &Nest) -> LaunchPlan {
        let length = nest.shape[nest.shape.len() - 1];
        let arrays = || (0..nest.operands.len()).filter(|&at| !pass.is_state(at)).map(|at| &nest.operands[at]);
        let loaded: usize = pass.inputs()[pass.states..].iter().map(|input| input.dtype.size().max(4)).sum();
        let cost = self.profile.cost;
        let most = if cost.has_loop { 1 } else { (SCANNED_OPERATIONS / cost.operations.max(1)).min(SCANNED_STEPS) };
        let steps = floor_power((SCANNED_BYTES / loaded.max(1)).min(most).min(length));
        let widest = arrays().map(|array| array.dtype.size()).max().unwrap_or(1);
        let fits = |&width: &usize| width <= steps && width * widest <= VECTOR && length.is_multiple_of(width);
        let width = [4, 2].into_iter().find(fits).unwrap_or(1);
        let batch = Batch { width: width as u32, rounds: (steps / width) as u32 };
        let few = self.group.min(STAGING_GROUP);
        let staging = Planner { group: few, ..*self }.staging(pass, nest, width);
        let plan = self.plan(Schedule::Scan { states: pass.states, staging }, batch, nest.points() / length);
        let group = if staging.is_some() { few } else { self.group };
        LaunchPlan { group, rows: Rows { divisor: 1, length, ..Rows::default() }, ..plan }
    }

    /// How to stage the arrays of a scan whose steps adjoin, in runs of `width`, unless that does not pay.
    fn staging(&self, pass: &PassLayout, nest: &Nest, width: usize) -> Option<Staging> {
        let (length, group) = (nest.shape[nest.shape.len() - 1], self.group as usize);
        let has_steps_together = |operand: &Operand| match operand.strides[..] {
            [.., series, step] => step != 0 && step.unsigned_abs() < SECTOR && series.unsigned_abs() > SECTOR,
            _ => false,
        };
        let is_staged =
            |&(_, operand): &(usize, &Operand)| operand.space != Space::Counter && has_steps_together(operand);
        let staged = || nest.operands.iter().enumerate().filter(is_staged);
        if staged().count() == 0 || nest.operands.len() > MOST_BATCHED_OPERANDS || self.profile.cost.has_loop {
            return None;
        }
        // An output takes the place of an input of its size.
        let bytes_of_size = |size: usize| {
            let count = |is_input: bool| {
                staged().filter(|&(at, array)| (at < pass.inputs) == is_input && array.dtype.size() == size).count()
            };
            size * count(true).max(count(false))
        };
        let point_bytes: usize = [1, 2, 4, 8, 16].map(bytes_of_size).iter().sum();
        let points = floor_power(STAGED_BYTES / point_bytes.max(4));
        let wanted = STAGED_STEPS[usize::from(!self.profile.is_light())];
        let most_series = group.min(STAGED_ROWS / staged().count());
        // With few series, each group takes fewer, so that the groups have an eighth of the threads that the device holds.
        let filling = (nest.points() / length * group * 8 / self.specs.threads).max(1);
        let series = floor_power((points / wanted.min(length.next_power_of_two())).min(filling).min(most_series));
        let steps = (points / series).min(length.next_power_of_two());
        let series = series.max((group * width).div_ceil(steps));
        let operands = staged().map(|(at, _)| 1 << at).sum();
        (series <= most_series && series * steps <= points).then_some(Staging {
            operands,
            series: series as u32,
            steps: steps as u32,
        })
    }

    fn plan(&self, schedule: Schedule, batch: Batch, count: usize) -> LaunchPlan {
        let (group, mode, rows) = (self.group, ExecutionMode::Checked, Rows::default());
        LaunchPlan { group, mode, schedule, batch, count, most_threads: usize::MAX, rows }
    }
}

impl LaunchPlan {
    /// How many partial results a reduction's launch leaves of each row.
    pub fn parts(&self) -> usize {
        self.rows.leaves.div_ceil(1 << (self.rows.leaf_levels + self.rows.team_levels))
    }

    /// Whether those of neighbouring rows adjoin, rather than those of one row.
    pub fn parts_by_rows(&self) -> bool {
        self.rows.part_stride > 1
    }

    /// What the code must know of the plan and of these operands, and their buffers, with 0 for any that is not used.
    pub fn layout(&self, nest: &Nest, guarded: bool) -> (GpuLayout, SmallVec<[usize; 8]>) {
        // While there are few operands each has a buffer of its own, so that the code does not depend on which share one.
        let own_buffers = nest.operands.len() <= MOST_BUFFERS;
        let (mut buffers, batch) = (SmallVec::<[usize; 8]>::new(), self.batch);
        let access = |(index, operand): (usize, &Operand)| {
            let buffer = match operand.space {
                Space::Device { buffer, .. } => {
                    let shared = || buffers.iter().position(|&known| known == buffer).unwrap_or(buffers.len());
                    let at = if own_buffers { index } else { shared() };
                    buffers.resize(buffers.len().max(at + 1), 0);
                    buffers[at] = buffer;
                    Some(at as u8)
                }
                _ => None,
            };
            let axes = || operand.strides.iter().rev().fold(0, |axes, &stride| axes << 1 | u64::from(stride != 0));
            let vector = batch.width == 1 || is_vector(operand, &nest.shape, batch.width as usize);
            let short_strides = operand.strides.iter().all(|&stride| u32::try_from(stride).is_ok());
            Access { buffer, axes: (!is_contiguous(operand, &nest.shape)).then(axes), vector, short_strides }
        };
        let accesses = nest.operands.iter().enumerate().map(access).collect();
        (
            GpuLayout {
                group: self.group,
                rank: nest.shape.len(),
                accesses,
                schedule: self.schedule.clone(),
                batch,
                guarded,
            },
            buffers,
        )
    }

    /// How many groups of threads to start, on a device that holds so many of the kernel's threads at once.
    pub fn groups(&self, resident_threads: usize) -> usize {
        let group = self.group as usize;
        match self.schedule {
            Schedule::Fixed => self.count.div_ceil(group * self.batch.points()),
            Schedule::Tiled { across } => {
                let high = group / across as usize * self.batch.rounds as usize;
                (self.count / self.rows.length).div_ceil(high) * self.rows.divisor
            }
            Schedule::Scan { staging: Some(staging), .. } => self.count.div_ceil(staging.series as usize),
            Schedule::Fold { .. } | Schedule::Scan { .. } => self.count.div_ceil(group),
            Schedule::WholeRows { team, .. } => self.count.div_ceil(group / team as usize),
            Schedule::Tally { .. } => self.count.div_ceil(LEAST_TALLIED).min(self.most_threads).div_ceil(group),
            Schedule::Persistent | Schedule::Resumable => {
                let most = resident_threads.min(self.most_threads).min(self.count).div_ceil(group);
                // Work is dealt in turn, and a prime number of groups cannot fall in step with an image's rows.
                (2..=most).rev().find(|&n| (2..=n.isqrt()).all(|factor| n % factor != 0)).unwrap_or(1)
            }
        }
    }

    /// The value of a word that describes the plan or the operands.
    pub fn word(&self, word: Word, nest: &Nest) -> u64 {
        let extent = |axis: usize| if axis == 0 { self.rows.divisor } else { nest.shape[axis] } as u64;
        // Granlund and Montgomery's division by an invariant: for n < 2^31, n / d is n * ceil(2^(31 + s) / d)
        // shifted right by 31 + s, where s = ceil(log2 d).
        let shift = |axis: usize| extent(axis).next_power_of_two().ilog2();
        match word {
            Word::Count => self.count as u64,
            Word::Origin(operand) => nest.operands[operand].origin as u64,
            Word::Stride(operand, axis) => nest.operands[operand].strides[axis] as u64,
            Word::Extent(axis) => extent(axis),
            Word::Multiplier(axis) => (1_u64 << (31 + shift(axis))).div_ceil(extent(axis)),
            Word::Shift(axis) => shift(axis).into(),
            Word::RowLength => self.rows.length as u64,
            Word::Skipped => self.rows.skipped as u64,
            Word::Leaves => self.rows.leaves as u64,
            Word::LeafLevels => self.rows.leaf_levels.into(),
            Word::TeamLevels => self.rows.team_levels.into(),
            Word::PartStride => self.rows.part_stride as u64,
            Word::Start(_) | Word::Resumes | Word::Fuel | Word::Param(_) | Word::LastOffset(_) => {
                unreachable!("{word:?} is not planned")
            }
        }
    }
}

/// Whether two operands that follow one another are the same array, a row or more apart.
fn is_stencil(nest: &Nest) -> bool {
    nest.operands.array_windows().any(|[first, second]| {
        let row = first.strides[nest.shape.len() - 2].unsigned_abs();
        first.array == second.array && (1..=first.origin.abs_diff(second.origin)).contains(&row)
    })
}

/// Whether each term of a reduction pairs what belongs to its row with what is the same in every row. Threads that
/// take neighbouring rows then all read the same elements.
fn are_pairs(inputs: &[Operand], kept: usize) -> bool {
    let in_memory = inputs.iter().filter(|input| input.space != Space::Counter);
    let mut along = in_memory.filter(|input| input.strides[kept] != 0).peekable();
    along.peek().is_some() && along.all(|input| input.strides[kept - 1] == 0)
}

/// The size of an operand's elements, if a row has several in memory.
fn size_along_row(operand: &Operand) -> Option<usize> {
    (operand.strides[1] != 0 && operand.space != Space::Counter).then(|| operand.dtype.size())
}

/// The bytes of registers that a point of a chain takes between its reductions.
fn held_bytes(pass: &PassLayout) -> usize {
    let inputs = pass.inputs().iter().filter_map(size_along_row).map(|size| size.max(4)).sum();
    pass.reductions().iter().map(|reduction| reduction.fields()[0].size()).fold(inputs, usize::max).max(4)
}

/// The order of axes that suits an element-wise pass, unless it has it: the one along which its last output adjoins
/// comes last, and before it one along which a transposed input does, for tiles to span both.
pub(super) fn reordering(nest: &Nest) -> Option<Dims<usize>> {
    let nearest = |operand: &Operand| {
        let moving = (0..nest.shape.len()).filter(|&axis| operand.strides[axis] != 0 && nest.shape[axis] > 1);
        moving.min_by_key(|&axis| operand.strides[axis].unsigned_abs()).filter(|_| operand.space != Space::Counter)
    };
    let last = nearest(nest.operands.last()?)?;
    let transposed = nest.operands.iter().filter(|operand| operand.strides[last] != 0);
    let before = transposed.filter_map(nearest).find(|&axis| axis != last)?;
    let order: Dims<usize> =
        (0..nest.shape.len()).filter(|&axis| axis != before && axis != last).chain([before, last]).collect();
    (!order.is_sorted()).then_some(order)
}

/// Whether each run of `width` points, which divides the last axis, has its elements side by side and aligned.
fn is_vector(operand: &Operand, shape: &[usize], width: usize) -> bool {
    let (size, last) = (operand.dtype.size(), shape.len() - 1);
    let moving = (0..last).filter(|&axis| shape[axis] > 1);
    let offsets = moving.fold(operand.origin, |bits, axis| bits | operand.strides[axis]);
    operand.strides[last] == size as isize && (offsets as usize).is_multiple_of(width * size)
}

/// Whether the elements follow one another in the order of the points.
fn is_contiguous(operand: &Operand, shape: &[usize]) -> bool {
    match operand.space {
        // A counter steps by one, as bytes do.
        Space::Counter => Operand { dtype: DType::U8, ..operand.clone() }.packed_from(shape) == 0,
        _ => operand.packed_from(shape) == 0,
    }
}
