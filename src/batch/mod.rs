//! What the CPU asks of compiled code, whether the JIT or the interpreter provides it.
//!
//! Code computes a *batch* at a time: consecutive points whose elements lie side by side in each array. It does so
//! in *steps* of a fixed number of points, so a batch is a whole number of steps.

mod direct;
mod layout;
mod routine;
mod table;

use std::sync::atomic::AtomicBool;

pub(crate) use direct::Direct;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
pub(crate) use direct::DirectEntry;
pub(crate) use layout::{BatchLayout, Groups, Scanning, byte_input, byte_tables, largest_short_param};
use pointfuse_dyn::ir::Raised;
pub(crate) use routine::{Lanes, RoutineCall};
pub(crate) use table::HostTable;

use crate::monitor::Control;

/// What a CPU compiler's code is meant for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum CpuOptions {
    /// Throughput on long arrays.
    #[default]
    Arrays,
    /// Latency on arrays of a vector or two.
    FewPoints,
    /// Latency at one point, for a kernel that has parameters and no inputs. Every batch is one step, and the JIT's
    /// step is one point.
    OnePoint,
}

/// The most points in a step of code for packed arrays.
pub(crate) const LONGEST_STEP: usize = 128;

/// A flag for runs that nothing cancels.
static NEVER_CANCELLED: AtomicBool = AtomicBool::new(false);

/// The flag that stops a run's batches.
#[inline]
pub(crate) fn cancel_flag(control: Control<'_>) -> &AtomicBool {
    control.monitor.map_or(&NEVER_CANCELLED, |monitor| &monitor.cancelled)
}

/// The arguments of [`BatchCode::run`].
pub(crate) struct Batch<'a> {
    /// The first element of each input, then of each output.
    pub arrays: &'a [*mut u8],
    /// For code that [takes rows](BatchLayout::longest_step), how many there are, and the bytes from one to the next in
    /// each array. For other code there is one, and no strides.
    #[cfg_attr(not(any(target_arch = "x86_64", target_arch = "aarch64")), expect(dead_code))]
    pub rows: usize,
    #[cfg_attr(not(any(target_arch = "x86_64", target_arch = "aarch64")), expect(dead_code))]
    pub row_strides: &'a [isize],
    pub params: &'a [u64],
    pub tables: &'a [HostTable],
    /// A multiple of the code's step. Code that takes rows needs only a step or more in each: it lets the last overlap.
    pub points: usize,
    /// As many bytes as the code asks for, aligned to a cache line. Only a routine's or a point's may be uninitialised.
    pub scratch: *mut u8,
    /// Lets stores bypass the cache. Every output must then be aligned to the code's vectors, and a `Fence` must follow.
    pub streaming: bool,
    /// How many bytes ahead of its loads the code may prefetch.
    #[cfg_attr(not(any(target_arch = "x86_64", target_arch = "aarch64")), expect(dead_code))]
    pub lookahead: usize,
    /// The code may cut the batch into so many *streams*, and take a step of each in turn. Memory serves several streams
    /// faster than one.
    #[cfg_attr(not(any(target_arch = "x86_64", target_arch = "aarch64")), expect(dead_code))]
    pub streams: usize,
    /// Once it is set, the code may stop.
    pub cancelled: &'a AtomicBool,
}

impl<'a> Batch<'a> {
    /// A small batch that has no tables, and that nothing cancels.
    #[inline]
    pub fn plain(arrays: &'a [*mut u8], params: &'a [u64], points: usize, scratch: *mut u8) -> Batch<'a> {
        let cancelled = &NEVER_CANCELLED;
        Batch {
            arrays,
            rows: 1,
            row_strides: &[],
            params,
            tables: &[],
            points,
            scratch,
            streaming: false,
            lookahead: 0,
            streams: 1,
            cancelled,
        }
    }
}

/// Why a batch was left undone. Each element of its outputs then holds its old value or its right one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stop {
    Cancelled,
    Raised(Raised),
}

/// A kernel that is ready to run on batches.
pub(crate) trait BatchCode: Send + Sync + 'static {
    /// The points that it computes at once.
    fn step(&self) -> usize;

    /// The bytes of scratch memory that it needs.
    fn scratch(&self) -> usize;

    /// Its instructions, for people to read.
    fn listing(&self) -> String;

    /// Compiles its routines now, so that no later run allocates or locks.
    fn prepare_rare_cases(&self);

    /// Computes the points of the batch.
    ///
    /// # Safety
    ///
    /// The batch must be as its fields describe, with an array for each of the kernel's inputs and
    /// outputs that holds that many points, a value for each parameter, and a readable table of the right type for
    /// each that it gathers from. Arrays and tables need no alignment.
    unsafe fn run(&self, batch: &Batch) -> Result<(), Stop>;

    /// A quicker way to call code for [one point](CpuOptions::OnePoint), if it has one.
    fn direct(&self) -> Option<Direct> {
        None
    }

    /// Runs code for [one point](CpuOptions::OnePoint) that has no tables, with as little else to do as possible.
    ///
    /// # Safety
    ///
    /// The memory must be fit to [`run`](Self::run) one step on.
    unsafe fn run_point(&self, arrays: &[*mut u8], params: &[u64], scratch: *mut u8) -> Result<(), Stop> {
        // SAFETY: as the caller promises.
        unsafe { self.run(&Batch::plain(arrays, params, self.step(), scratch)) }
    }
}
