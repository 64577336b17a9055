//! Chooses the layout and the grid of one launch, whose operands are all on the device.

use std::sync::atomic::Ordering::Relaxed;

use pointfuse_dyn::plan::Fold;
use smallvec::SmallVec;

use super::pieces::rows_adjoin;
use super::profile::Profile;
use super::{Module, Specs};
use crate::data::Space;
use crate::data::nest::{Nest, Operand};
use crate::gpu::layout::{Access, LEAF_LEVELS, MOST_BUFFERS, Schedule, Word};
use crate::{ExecutionMode, GpuLayout};

pub(super) struct Launch {
    pub layout: GpuLayout,
    pub mode: ExecutionMode,
    /// The kernel's buffers, with 0 for those that it does not use.
    pub buffers: SmallVec<[usize; 4]>,
    /// The values of [`Word::Stop`] and [`Word::Count`].
    pub stop: u64,
    count: usize,
    tree: Tree,
}

/// How a launch of a reduction divides each row.
#[derive(Clone, Copy, Default)]
struct Tree {
    divisor: usize,
    row_length: usize,
    skipped: usize,
    leaves: usize,
    leaf_levels: u32,
    team_levels: u32,
}

impl Launch {
    fn new(specs: &Specs, nest: &Nest, schedule: Schedule, count: usize) -> Launch {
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
            Access { buffer, axes: (!is_contiguous(operand, &nest.shape)).then(axes) }
        };
        let accesses = nest.operands.iter().enumerate().map(access).collect();
        let layout = GpuLayout { group: specs.group, rank: nest.shape.len(), accesses, schedule, stoppable: false };
        Launch { layout, mode: ExecutionMode::Checked, buffers, stop: 0, count, tree: Tree::default() }
    }

    /// A piece of the element-wise pass over `whole`, with a fixed share for each thread.
    pub fn fixed(specs: &Specs, profile: &Profile, whole: &[usize], nest: &Nest) -> Launch {
        // Several points to a thread keep more loads in flight and share constants, but take longer to
        // compile. That pays only on a job that fills the device many times, and is long or comes again.
        let (cost, count) = (&profile.cost, whole.iter().product::<usize>());
        let is_large = count >= 8 * specs.threads;
        let repays = || profile.has_run.load(Relaxed) || count as f64 * cost.seconds(specs) > 0.05;
        let widest =
            nest.operands.iter().filter(|operand| operand.space != Space::Counter).map(|o| o.dtype.size()).max();
        let widest = widest.unwrap_or(1);
        let points = match cost.operations() {
            _ if !is_large || cost.has_loop || nest.operands.len() > 12 => 1,
            0..=16 => (32 / widest).min(16),
            17..=600 if repays() => (16 / widest).clamp(1, 4),
            _ => 1,
        };
        let fits = |&width: &usize| {
            let aligned = |operand: &Operand| {
                let vector = operand.space != Space::Counter && is_contiguous(operand, &nest.shape);
                !vector || (operand.origin as usize).is_multiple_of(width * operand.dtype.size())
            };
            let divides = |shape: &[usize]| shape[shape.len() - 1].is_multiple_of(width);
            width <= points
                && width * widest <= 16
                && divides(whole)
                && divides(&nest.shape)
                && nest.operands.iter().all(aligned)
        };
        let width = [4, 2].into_iter().find(fits).unwrap_or(1);
        let schedule = Schedule::Fixed { width: width as u32, rounds: (points / width) as u32 };
        let mut launch = Launch::new(specs, nest, schedule, nest.points());
        let whole_groups = |count: usize| count.is_multiple_of(points * specs.group as usize);
        if points > 1 && whole_groups(nest.points()) && whole_groups(count) {
            launch.mode = ExecutionMode::Unchecked;
        }
        launch
    }

    pub fn persistent(specs: &Specs, nest: &Nest) -> Launch {
        Launch::new(specs, nest, Schedule::Persistent, nest.points())
    }

    /// Folds `leaves` points of each row after the first `skipped`. `aim` is given how many results each
    /// row will have, and points the nest's outputs at room for them.
    pub fn fold<E>(
        specs: &Specs,
        folds: &[Fold],
        (nest, kept): (&mut Nest, usize),
        (skipped, leaves): (usize, usize),
        aim: impl FnOnce(&mut Nest, usize) -> Result<(), E>,
    ) -> Result<Launch, E> {
        let rows: usize = nest.shape[..kept].iter().product();
        let teams = leaves > 1 << LEAF_LEVELS && specs.group > 1 && !rows_adjoin(nest, kept);
        let (mut leaf_levels, mut team_levels) = (LEAF_LEVELS, 0);
        if teams {
            // A thread's leaves adjoin, so it reads one 32-byte sector: more would scatter a warp's reads.
            let inputs = nest.operands[..nest.operands.len() - folds.len()].iter();
            let widest = inputs.filter(|input| input.space != Space::Counter).map(|input| input.dtype.size()).max();
            let most = widest.map_or(LEAF_LEVELS, |size| (32 / size).ilog2());
            leaf_levels = (rows * leaves / specs.threads).max(1).ilog2().min(most);
            team_levels = leaves.div_ceil(1 << leaf_levels).next_power_of_two().ilog2().min(specs.group.ilog2());
        }
        let parts = leaves.div_ceil(1 << (leaf_levels + team_levels));
        aim(nest, parts)?;
        let (runs, row_length) = (parts << team_levels, nest.shape[kept..].iter().product());
        let divisor = if teams { runs } else { rows };
        let launch = Launch::new(specs, nest, Schedule::Fold { folds: folds.into(), teams }, rows * runs);
        Ok(Launch { tree: Tree { divisor, row_length, skipped, leaves, leaf_levels, team_levels }, ..launch })
    }

    /// How many groups of threads to start.
    pub fn groups(&self, module: &dyn Module, specs: &Specs) -> usize {
        let group = self.layout.group as usize;
        match self.layout.schedule {
            Schedule::Fixed { width, rounds } => self.count.div_ceil(group * (width * rounds) as usize),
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
        let extent = |axis: usize| if axis == 0 { self.tree.divisor } else { nest.shape[axis] } as u64;
        // Granlund and Montgomery's division by an invariant: for n < 2^31, n / d is n * ceil(2^(31 + s) / d)
        // shifted right by 31 + s, where s = ceil(log2 d).
        let shift = |axis: usize| extent(axis).next_power_of_two().ilog2();
        match word {
            Word::Count => self.count as u64,
            Word::Stop => self.stop,
            Word::Param(index) => params[index],
            Word::Origin(operand) => nest.operands[operand].origin as u64,
            Word::Stride(operand, axis) => nest.operands[operand].strides[axis] as u64,
            Word::Extent(axis) => extent(axis),
            Word::Multiplier(axis) => (1_u64 << (31 + shift(axis))).div_ceil(extent(axis)),
            Word::Shift(axis) => shift(axis).into(),
            Word::RowLength => self.tree.row_length as u64,
            Word::Skipped => self.tree.skipped as u64,
            Word::Leaves => self.tree.leaves as u64,
            Word::LeafLevels => self.tree.leaf_levels.into(),
            Word::TeamLevels => self.tree.team_levels.into(),
        }
    }
}

/// Whether the elements follow one another in the order of the points.
fn is_contiguous(operand: &Operand, shape: &[usize]) -> bool {
    let mut next = if operand.space == Space::Counter { 1 } else { operand.dtype.size() };
    std::iter::zip(shape, &operand.strides).rev().all(|(&extent, &stride)| {
        let expected = next;
        next *= extent;
        extent == 1 || stride == expected as isize
    })
}
