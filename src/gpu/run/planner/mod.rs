//! Chooses the layout and the grid of one launch, whose operands are all on the device.

mod fold;
mod rows;
mod scan;
mod tally;

use std::num::NonZeroU8;

use smallvec::SmallVec;

use super::Specs;
use super::pieces::rows_adjoin;
use super::profile::{Profile, floor_power};
use crate::array::Space;
use crate::array::nest::{Nest, Operand};
use crate::array::shape::Dims;
use crate::gpu::code::VECTOR_BYTES;
use crate::gpu::code::layout::{Access, Batch, GpuLayout, MOST_BUFFERS, OF_SCHEDULE, Schedule, Word};
use crate::{DType, ExecutionMode};

/// The bytes that a GPU reads from memory at once.
const SECTOR: usize = 32;
/// The threads that run in step, whose accesses are merged if they adjoin.
const WARP: usize = 32;
/// The most points in a batch of a light kernel, and of any other. More would crowd the registers.
const MOST_LIGHT_POINTS: usize = 16;
const MOST_POINTS: usize = 4;
/// With more operands than this, so would any batch.
const MOST_BATCHED_OPERANDS: usize = 12;
/// The threads to a row of a tile, if each moves a vector: together, a cache line.
const VECTORS_ACROSS: u32 = 8;
/// The same for a stencil, whose tile need only be high enough for its rows to share some loads.
const STENCIL_ACROSS: u32 = 128;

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
    rows: RowCuts,
}

/// How a launch divides each row: into tiles, or into the subtrees of a reduction. See [`Word`].
#[derive(Clone, Copy, Default)]
struct RowCuts {
    divisor: usize,
    length: usize,
    skipped: usize,
    leaves: usize,
    leaf_levels: u32,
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
        let widest = in_memory(operands).map(|operand| operand.dtype.size()).max().unwrap_or(1);
        let (bytes, limit) =
            if self.profile.is_light() { (SECTOR, MOST_LIGHT_POINTS) } else { (VECTOR_BYTES, MOST_POINTS) };
        let points = (bytes / widest).min(limit).min(most);
        let width = widest_run(widest, grain | shape[shape.len() - 1], |width| {
            let is_aligned = |operand: &Operand| !is_contiguous(operand, shape) || is_vector(operand, shape, width);
            width <= points && in_memory(operands).all(is_aligned)
        });
        Batch { width: width as u32, rounds: (points / width) as u32 }
    }

    /// The same for threads whose runs adjoin. An array with small gaps, such as one colour of a picture, is read an
    /// element at a time, so a run spans at most a sector of it. More would spread each of a warp's reads over too many
    /// cache lines: sums along rows of four `f32`s then take a fifth longer.
    fn batch_side_by_side(&self, operands: &[Operand], shape: &[usize], grain: usize) -> Batch {
        let longest_step = in_memory(operands).filter_map(small_step).max().map_or(1, |step| usize::from(step.get()));
        let most_width = floor_power(SECTOR / longest_step);
        // No larger power of two than `most_width` divides this.
        self.batch(operands, shape, usize::MAX, grain | most_width)
    }

    /// A piece of an element-wise pass, with a fixed share for each thread. So that all the pieces have the same code,
    /// it is told the `line`, or extent of the last axis, and the `points` of the whole pass.
    pub fn fixed(&self, nest: &Nest, line: usize, points: usize) -> LaunchPlan {
        let (count, last) = (nest.points(), nest.shape.len() - 1);
        let (batch, length) = (self.batch_side_by_side(&nest.operands, &nest.shape, line), nest.shape[last]);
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
            let rows = RowCuts { divisor: length.div_ceil(wide), length, ..RowCuts::default() };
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

    /// The most threads in a group. A kernel that needs smaller groups than others cannot have larger ones.
    fn largest_group(&self) -> u32 {
        if self.group < self.specs.group { self.group } else { self.specs.largest_group }
    }

    fn plan(&self, schedule: Schedule, batch: Batch, count: usize) -> LaunchPlan {
        let (group, mode, rows) = (self.group, ExecutionMode::Checked, RowCuts::default());
        LaunchPlan { group, mode, schedule, batch, count, most_threads: usize::MAX, rows }
    }
}

impl LaunchPlan {
    /// How many partial results a reduction's launch leaves of each row.
    pub fn parts(&self) -> usize {
        self.rows.leaves.div_ceil(1 << self.rows.leaf_levels)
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
            let step = small_step(operand).filter(|_| !vector);
            Access { buffer, axes: (!is_contiguous(operand, &nest.shape)).then(axes), vector, step, short_strides }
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
            Schedule::TeamFold { team, .. } | Schedule::WholeRows { team, .. } => {
                self.count.div_ceil(group / team as usize)
            }
            Schedule::Tally { .. } => self.most_threads.div_ceil(group),
            Schedule::Persistent | Schedule::Resumable => {
                let most = resident_threads.min(self.most_threads).min(self.count).div_ceil(group);
                // Work is dealt in turn, and a prime number of groups cannot fall in step with an image's rows.
                (2..=most).rev().find(|&n| (2..=n.isqrt()).all(|factor| n % factor != 0)).unwrap_or(1)
            }
        }
    }

    /// The value of a word that describes the plan or the operands.
    pub fn word(&self, word: Word, nest: &Nest) -> u64 {
        let extent = |axis: usize| if axis == OF_SCHEDULE { self.rows.divisor } else { nest.shape[axis] } as u64;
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
            Word::PartStride => self.rows.part_stride as u64,
            Word::Start(_) | Word::Resumes | Word::Fuel | Word::Param(_) | Word::LastOffset(_) => {
                unreachable!("{word:?} is not planned")
            }
        }
    }
}

/// The operands that are not counters.
fn in_memory(operands: &[Operand]) -> impl Iterator<Item = &Operand> {
    operands.iter().filter(|operand| operand.space != Space::Counter)
}

/// The width of the widest run of elements of this `size` that fits a vector, divides `length`, and `is_allowed`.
fn widest_run(size: usize, length: usize, is_allowed: impl Fn(usize) -> bool) -> usize {
    let fits = |&width: &usize| width * size <= VECTOR_BYTES && length.is_multiple_of(width) && is_allowed(width);
    [4, 2].into_iter().find(fits).unwrap_or(1)
}

/// An operand's stride along the last axis, if it goes forwards by no more than a sector.
fn small_step(operand: &Operand) -> Option<NonZeroU8> {
    let step = u8::try_from(*operand.strides.last()?).ok().filter(|&step| usize::from(step) <= SECTOR);
    step.and_then(NonZeroU8::new)
}

/// Whether two operands that follow one another are the same array, a row or more apart.
fn is_stencil(nest: &Nest) -> bool {
    nest.operands.array_windows().any(|[first, second]| {
        let row = first.strides[nest.shape.len() - 2].unsigned_abs();
        first.array == second.array && (1..=first.origin.abs_diff(second.origin)).contains(&row)
    })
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
