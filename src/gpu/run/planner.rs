//! Chooses the layout and the grid of one launch, whose operands are all on the device.

use pointfuse_dyn::plan::Reduction;
use smallvec::SmallVec;

use super::pieces::rows_adjoin;
use super::profile::Cost;
use super::{Module, Specs};
use crate::array::Space;
use crate::array::nest::{Nest, Operand};
use crate::array::shape::Dims;
use crate::gpu::layout::{Access, Batch, LEAF_LEVELS, MOST_BUFFERS, Neighbours, Schedule, Word};
use crate::{DType, ExecutionMode, GpuLayout};

/// The bytes that a GPU reads from memory at once.
const SECTOR: usize = 32;

pub(super) struct Launch {
    pub layout: GpuLayout,
    pub mode: ExecutionMode,
    /// The kernel's buffers, with 0 for those that it does not use.
    pub buffers: SmallVec<[usize; 4]>,
    /// The values of [`Word::Stop`] and [`Word::Count`].
    pub stop: u64,
    pub status: u64,
    count: usize,
    rows: Rows,
}

/// How a launch divides each row: into tiles, or into the subtrees of a reduction.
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

/// Plans the launches of one kernel over the pieces of one pass.
#[derive(Clone, Copy)]
pub(super) struct Planner<'a> {
    pub specs: &'a Specs,
    pub cost: Cost,
    /// The shape of the whole pass.
    pub whole: &'a [usize],
    /// Whether threads take batches. Those keep more loads in flight and share constants, but take longer to compile.
    pub batches: bool,
}

/// Where the results of a reduction's launch go, if each row has several.
#[derive(Clone, Copy)]
pub(super) struct Parts {
    pub count: usize,
    /// Whether those of neighbouring rows adjoin, rather than those of one row.
    pub by_rows: bool,
}

impl Planner<'_> {
    /// A batch of at most `most` points of these operands, whose runs start at multiples of `grain`. A brief kernel
    /// takes a sector of the widest: in a reduction its runs adjoin, and more would scatter a warp's reads.
    fn batch(&self, operands: &[Operand], shape: &[usize], most: usize, grain: usize) -> Batch {
        if !self.batches || operands.len() > 12 {
            return Batch::SINGLE;
        }
        let in_memory = || operands.iter().filter(|operand| operand.space != Space::Counter);
        let widest = in_memory().map(|operand| operand.dtype.size()).max().unwrap_or(1);
        let points = most.min(if self.cost.is_brief() { (SECTOR / widest).min(16) } else { (16 / widest).clamp(1, 4) });
        let fits = |&width: &usize| {
            let aligned = |operand: &Operand| !is_contiguous(operand, shape) || is_vector(operand, shape, width);
            let extents = [grain, self.whole[self.whole.len() - 1], shape[shape.len() - 1]];
            width <= points
                && width * widest <= 16
                && extents.iter().all(|extent| extent.is_multiple_of(width))
                && in_memory().all(aligned)
        };
        let width = [4, 2].into_iter().find(fits).unwrap_or(1);
        Batch { width: width as u32, rounds: (points / width) as u32 }
    }

    /// A piece of an element-wise pass, with a fixed share for each thread.
    pub fn fixed(&self, nest: &Nest) -> Launch {
        let (group, count, last) = (self.specs.group, nest.points(), nest.shape.len() - 1);
        let batch = self.batch(&nest.operands, &nest.shape, usize::MAX, 0);
        let (across, length) = (if batch.width > 1 { 8 } else { 32 }, nest.shape[last]);
        let (wide, high) = ((across * batch.width) as usize, (group / across * batch.rounds) as usize);
        if self.batches && last > 0 && length >= wide && (1..=count / length).contains(&high) && rows_adjoin(nest, last)
        {
            let rows = Rows { divisor: length.div_ceil(wide), length, ..Rows::default() };
            return Launch { rows, ..self.launch(nest, Schedule::Tiled { across }, batch, count) };
        }
        let mut launch = self.launch(nest, Schedule::Fixed, batch, count);
        let whole_groups = |count: usize| count.is_multiple_of(batch.points() * group as usize);
        if batch != Batch::SINGLE && whole_groups(count) && whole_groups(self.whole.iter().product()) {
            launch.mode = ExecutionMode::Unchecked;
        }
        launch
    }

    pub fn persistent(&self, nest: &Nest) -> Launch {
        self.launch(nest, Schedule::Persistent, Batch::SINGLE, nest.points())
    }

    /// Folds `leaves` points of each row after the first `skipped`. `aim` points the nest's outputs at room for
    /// the results.
    pub fn fold<E>(
        &self,
        reductions: &[&'static Reduction],
        (nest, kept): (&mut Nest, usize),
        (skipped, leaves): (usize, usize),
        aim: impl FnOnce(&mut Nest, Parts) -> Result<(), E>,
    ) -> Result<Launch, E> {
        let (rows, length) = (nest.shape[..kept].iter().product::<usize>(), nest.shape[kept..].iter().product());
        let fields: usize = reductions.iter().map(|reduction| reduction.fields().len()).sum();
        let (last, inputs) = (nest.shape.len() - 1, &nest.operands[..nest.operands.len() - fields]);
        let (line, levels) = (nest.shape[last], leaves.next_power_of_two().ilog2());
        let batch = self.batch(inputs, &nest.shape, if fields <= 4 { 1 << levels } else { 1 }, skipped | leaves);
        let (batch_levels, group_levels) = (batch.points().ilog2(), self.specs.group.ilog2());
        let is_short = levels <= if batch_levels > 1 { batch_levels + 1 } else { LEAF_LEVELS };
        let neighbours = if rows == 1 && line >= 64 && length / line >= 32 && rows_adjoin(nest, last) {
            Neighbours::Lines
        } else if is_short || group_levels == 0 || rows_adjoin(nest, kept) {
            Neighbours::Rows
        } else {
            Neighbours::Team
        };
        // With this many levels to a thread, the launch would just fill the device.
        let filling = (rows * leaves / self.specs.threads).max(1).ilog2();
        let alone = |levels: u32| levels.clamp(LEAF_LEVELS, LEAF_LEVELS + batch_levels);
        let (leaf_levels, team_levels) = match neighbours {
            Neighbours::Team => {
                let in_memory = inputs.iter().filter(|input| input.space != Space::Counter);
                let sector = in_memory.map(|input| (SECTOR / input.dtype.size()).ilog2()).min();
                // A few more leaves to a thread cost less than another launch.
                let finishing = levels.checked_sub(group_levels).filter(|&own| own <= 3 && self.cost.is_short());
                let own = filling.min(sector.unwrap_or(LEAF_LEVELS)).max(batch_levels).max(finishing.unwrap_or(0));
                (own, levels.saturating_sub(own).min(group_levels))
            }
            Neighbours::Rows => (alone(filling.saturating_sub(if rows >= 32 { 1 } else { 2 })), 0),
            // Threads keep step only if their parts divide a line. Otherwise short parts stray less.
            Neighbours::Lines => (alone(filling.saturating_sub(2)).min(line.trailing_zeros().max(4)), 0),
        };
        let by_rows = neighbours == Neighbours::Rows && rows >= 32;
        let parts = Parts { count: leaves.div_ceil(1 << (leaf_levels + team_levels)), by_rows };
        aim(nest, parts)?;
        let (runs, part_stride) = (parts.count << team_levels, if by_rows { rows } else { 1 });
        let (divisor, count) = match neighbours {
            Neighbours::Team => (runs, rows * runs),
            Neighbours::Rows => (rows, rows * runs),
            Neighbours::Lines => (length / line, length / line * line.div_ceil(1 << leaf_levels)),
        };
        let launch = self.launch(nest, Schedule::Fold { reductions: reductions.into(), neighbours }, batch, count);
        Ok(Launch { rows: Rows { divisor, length, skipped, leaves, leaf_levels, team_levels, part_stride }, ..launch })
    }

    fn launch(&self, nest: &Nest, schedule: Schedule, batch: Batch, count: usize) -> Launch {
        // While there are few operands each has a buffer of its own, so that the code does not depend on which share one.
        let own_buffers = nest.operands.len() <= MOST_BUFFERS;
        let mut buffers: SmallVec<[usize; 4]> = SmallVec::new();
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
            Access { buffer, axes: (!is_contiguous(operand, &nest.shape)).then(axes), vector }
        };
        let (group, accesses) = (self.specs.group, nest.operands.iter().enumerate().map(access).collect());
        let layout = GpuLayout { group, rank: nest.shape.len(), accesses, schedule, batch, stoppable: false };
        Launch { layout, mode: ExecutionMode::Checked, buffers, stop: 0, status: 0, count, rows: Rows::default() }
    }
}

impl Launch {
    /// How many groups of threads to start.
    pub fn groups(&self, module: &dyn Module, specs: &Specs) -> usize {
        let group = self.layout.group as usize;
        match self.layout.schedule {
            Schedule::Fixed => self.count.div_ceil(group * self.layout.batch.points()),
            Schedule::Tiled { across } => {
                let high = group / across as usize * self.layout.batch.rounds as usize;
                (self.count / self.rows.length).div_ceil(high) * self.rows.divisor
            }
            Schedule::Fold { .. } => self.count.div_ceil(group),
            Schedule::Persistent => {
                let threads = module.resident_threads(self.layout.group).unwrap_or(specs.threads);
                let most = threads.min(self.count).div_ceil(group);
                // Work is dealt in turn, and a prime number of groups cannot fall in step with an image's rows.
                (2..=most).rev().find(|&n| (2..=n.isqrt()).all(|factor| n % factor != 0)).unwrap_or(1)
            }
        }
    }

    pub fn word(&self, word: Word, params: &[u64], nest: &Nest) -> u64 {
        let extent = |axis: usize| if axis == 0 { self.rows.divisor } else { nest.shape[axis] } as u64;
        // Granlund and Montgomery's division by an invariant: for n < 2^31, n / d is n * ceil(2^(31 + s) / d)
        // shifted right by 31 + s, where s = ceil(log2 d).
        let shift = |axis: usize| extent(axis).next_power_of_two().ilog2();
        match word {
            Word::Count => self.count as u64,
            Word::Stop => self.stop,
            Word::Status => self.status,
            Word::Param(index) => params[index],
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
        }
    }
}

/// The order of axes that suits an element-wise pass, unless it has it: the one along which `output` adjoins
/// comes last, and before it one along which a transposed input does, for tiles to span both.
pub(super) fn reordering(nest: &Nest, output: &Operand) -> Option<Dims<usize>> {
    let nearest = |operand: &Operand| {
        let moving = (0..nest.shape.len()).filter(|&axis| operand.strides[axis] != 0 && nest.shape[axis] > 1);
        moving.min_by_key(|&axis| operand.strides[axis].unsigned_abs()).filter(|_| operand.space != Space::Counter)
    };
    let last = nearest(output)?;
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
