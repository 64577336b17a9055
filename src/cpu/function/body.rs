//! A kernel that is ready to run on contiguous arrays, by whichever means.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32};

use pointfuse_dyn::plan::Fold;

use crate::cpu::walk::{Access, steps_for_whole_rows};
use crate::monitor::Control;

/// What a CPU compiler's code is meant for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum CpuOptions {
    /// Throughput on long arrays.
    #[default]
    Arrays,
    /// Latency on arrays of a vector or two.
    FewPoints,
    /// Latency at one point. Inputs come as parameters: two for each, the bits of its lane and of its
    /// imaginary part.
    OnePoint,
}

/// How a body's arrays differ from packed ones with an element for each point.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Layout {
    /// For each input; empty if all are packed.
    pub inputs: Vec<Access>,
    pub groups: Option<Groups>,
}

/// The points come as groups of `length` rows of `width`, and the outputs get each group folded to one row.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Groups {
    pub folds: Vec<Fold>,
    pub length: usize,
    pub width: usize,
    /// If a step has just so many points, it is padded to [`Groups::PER_ROW`] groups with values that change nothing.
    pub row: Option<usize>,
}

impl Groups {
    pub const PER_ROW: usize = 16;
}

impl Layout {
    pub fn access(&self, input: usize) -> Access {
        self.inputs.get(input).copied().unwrap_or_default()
    }

    pub fn is_stacked(&self) -> bool {
        matches!(self.access(0), Access::Stacked(_))
    }

    /// The elements of each output for a step of so many points.
    #[cfg_attr(not(target_arch = "x86_64"), expect(dead_code))]
    pub fn results(&self, step: usize) -> usize {
        self.groups.as_ref().map_or(step, |groups| groups.row.map_or(step / groups.length, |_| Groups::PER_ROW))
    }

    /// The fewest points that a step can have, with vectors of so many lanes, a power of two.
    pub fn unit(&self, lanes: usize) -> usize {
        match &self.groups {
            Some(Groups { row: Some(row), .. }) => *row,
            Some(Groups { length, width, .. }) => length * lanes * steps_for_whole_rows(*width, lanes),
            None => lanes * self.inputs.iter().map(|access| access.period()).max().unwrap_or(1),
        }
    }
}

/// The most points in a step of a body for packed arrays, and the most that any body interleaves.
pub(super) const LONGEST_STEP: usize = 128;

/// A flag for runs that nothing cancels.
static NEVER_CANCELLED: AtomicBool = AtomicBool::new(false);

pub(super) const NO_FAULT: u32 = u32::MAX;
static IGNORED: AtomicU32 = AtomicU32::new(0);

/// The flag that stops a run's batches.
pub(super) fn cancel_flag(control: Control<'_>) -> &AtomicBool {
    control.monitor.map_or(&NEVER_CANCELLED, |monitor| &monitor.cancelled)
}

/// The arguments of [`Body::run`].
pub(crate) struct Batch<'a> {
    /// The first element of each input, then of each output.
    pub arrays: &'a [*mut u8],
    pub params: &'a [u64],
    /// A multiple of the body's step.
    pub points: usize,
    /// As many bytes as the body asks for, aligned to 64.
    pub scratch: *mut u8,
    /// Lets stores bypass the cache. Every output must then be aligned to 64 bytes, and a `Fence` must follow.
    pub streaming: bool,
    /// How many bytes ahead of its loads the body may prefetch.
    #[cfg_attr(not(target_arch = "x86_64"), expect(dead_code))]
    pub lookahead: usize,
    /// Once it is set, the body may return with its work undone.
    pub cancelled: &'a AtomicBool,
    /// Gets the number of a fault that a point raises. The body then returns with its work undone.
    pub raised: &'a AtomicU32,
}

impl<'a> Batch<'a> {
    /// A small batch that nothing cancels.
    #[inline]
    pub fn plain(arrays: &'a [*mut u8], params: &'a [u64], points: usize, scratch: *mut u8) -> Batch<'a> {
        Batch {
            arrays,
            params,
            points,
            scratch,
            streaming: false,
            lookahead: 0,
            cancelled: &NEVER_CANCELLED,
            raised: &IGNORED,
        }
    }
}

pub(crate) trait Body: Send + Sync + 'static {
    /// The points that it computes at once.
    fn step(&self) -> usize;

    /// The bytes of scratch memory that it needs.
    fn scratch(&self) -> usize;

    /// Compiles its routines now, so that no later run allocates or locks.
    fn prepare_rare_cases(&self);

    /// Computes the points of the batch.
    ///
    /// # Safety
    ///
    /// The batch must be as its fields describe, with an array for each of the kernel's inputs and
    /// outputs that holds that many points, and a value for each parameter. Arrays need no alignment.
    unsafe fn run(&self, batch: &Batch);

    /// A call that runs one step, with as little as possible left to do each time.
    ///
    /// # Safety
    ///
    /// The memory must be fit to [`run`](Self::run) on, now and whenever the call is made.
    unsafe fn bind(self: Arc<Self>, arrays: Vec<*mut u8>, params: *const [u64], scratch: *mut u8) -> Box<dyn Fn()> {
        // SAFETY: as the caller promises.
        Box::new(move || unsafe { self.run(&Batch::plain(&arrays, &*params, self.step(), scratch)) })
    }
}
