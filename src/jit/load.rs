//! Machine code in executable memory, and how it and the Rust around it call each other.

use std::any::Any;
use std::cell::{Cell, OnceCell};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};

use pointfuse_dyn::ir::{Kernel, Raised};

use super::code::MachineCode;
use super::inst::{FIRST_SPILL, Patch, Report, Reported, Task};
use super::pages::Pages;
use super::target::{self, TargetCompiler};
use super::vectorise::Vectorised;
use crate::array::CACHE_LINE;
use crate::batch::{
    Batch, BatchCode, BatchLayout, CpuOptions, Direct, DirectEntry, HostTable, Lanes, RoutineCall, Stop,
};
use crate::kernel::Cache;
use crate::{Error, ExecutionMode, KernelTask, Result, Tier};

/// The code for `kernel`, if this CPU has a JIT for the tier. Code for packed arrays is shared through a cache.
pub fn load(
    kernel: &Arc<Kernel>,
    tier: Tier,
    options: CpuOptions,
    layout: &BatchLayout,
) -> Option<Result<Arc<dyn BatchCode>>> {
    static CACHE: LazyLock<Cache<Loaded>> = LazyLock::new(|| Cache::new(16 << 20));
    let compiler = TargetCompiler::of(tier).filter(|_| tier.is_supported())?;
    let mode = if options == CpuOptions::OnePoint { ExecutionMode::Unchecked } else { ExecutionMode::Checked };
    let make = || Loaded::new(compiler.compile(kernel, options, layout, mode)?, tier);
    let weighed = || {
        let loaded = make()?;
        let weight = loaded.pages.len().next_multiple_of(4096);
        Ok((loaded, weight))
    };
    // The cache would keep the embedder's closures alive.
    let loaded = match *layout == BatchLayout::default() && kernel.closures().is_empty() {
        true => {
            KernelTask::new(kernel.clone()).id(&compiler, &options, mode).and_then(|id| CACHE.get_or_make(id, weighed))
        }
        false => make().map(Arc::new),
    };
    Some(loaded.map(|loaded| loaded as _))
}

/// A kernel that can be called.
struct Loaded {
    /// The instructions, then from the next cache line the pool, and then any direct function.
    pages: Pages,
    instruction_bytes: usize,
    direct_start: Option<usize>,
    /// For each [`Patch`], its task and its slots.
    patches: Vec<(LoadedTask, Vec<u32>)>,
    frame_bytes: usize,
    shape: Vectorised,
}

enum LoadedTask {
    Call(RoutineCall),
    Report(Report),
}

/// What compiled code returns once a patch has reported a fault.
pub const REPORTED: u32 = u32::MAX;

/// The one argument of compiled code, which returns 0, [`REPORTED`], or one more than the number of the fault that a
/// point raised.
#[repr(C)]
pub struct Context {
    pub arrays: *const *mut u8,
    pub params: *const u64,
    pub tables: *const HostTable,
    pub pool: *const u8,
    pub frame: *mut u8,
    pub steps: usize,
    /// Code may cut its steps into [streams](Batch::streams) of so many, and keep its place in each here.
    pub stream_steps: usize,
    pub step_in_stream: Cell<usize>,
    /// Not zero if whole vectors are to be stored past the cache.
    pub streaming: usize,
    pub lookahead: usize,
    pub cancelled: *const AtomicBool,
    /// Called with the number of a patch whose mask is not empty, and with every register in its save slot.
    pub run_patch: target::Callback,
    /// For code that takes rows, the batch's, and the point at which the last step of each begins.
    pub rows: usize,
    pub row_strides: *const isize,
    pub last_step: usize,
    /// Code that has phases keeps the first step of its bundle here, and the one after the last.
    pub bundle_start: Cell<usize>,
    pub bundle_end: Cell<usize>,
    /// Before it runs a patch, it notes how many bytes the current step's spills are past those of the bundle's first.
    pub spill_shift: Cell<usize>,
    loaded: *const Loaded,
    reported: Cell<Raised>,
    /// The first panic of the embedder's closures. It cannot unwind through compiled code, so it waits until that returns.
    panic: OnceCell<Box<dyn Any + Send>>,
}

impl Loaded {
    fn new(code: MachineCode, tier: Tier) -> Result<Loaded> {
        let MachineCode { bytes, direct, pool, patches, frame_bytes, shape } = code;
        let denied =
            |error| Error::Unavailable { backend: "the JIT", reason: format!("no executable memory: {error}") };
        let pool_start = bytes.len().next_multiple_of(CACHE_LINE);
        let after_pool = (pool_start + pool.len()).next_multiple_of(CACHE_LINE);
        let (direct_start, direct) = (direct.is_some().then_some(after_pool), direct.unwrap_or_default());
        let fill = |pages: &mut [u8]| {
            pages[..bytes.len()].copy_from_slice(&bytes);
            pages[pool_start..][..pool.len()].copy_from_slice(&pool);
            pages[after_pool..].copy_from_slice(&direct);
        };
        let pages = Pages::new(after_pool + direct.len(), fill).map_err(denied)?;
        let load = |Patch { task, slots }| match task {
            Task::Call { routine, outputs } => {
                (LoadedTask::Call(RoutineCall::new(routine, outputs, tier, super::compile_or_interpret)), slots)
            }
            Task::Report(report) => (LoadedTask::Report(report), slots),
        };
        let patches = patches.into_iter().map(load).collect();
        Ok(Loaded { pages, instruction_bytes: bytes.len(), direct_start, patches, frame_bytes, shape })
    }

    fn entry(&self) -> target::Entry {
        // SAFETY: the pages start with a function of this type, for a tier that this CPU was checked to have.
        unsafe { std::mem::transmute(self.pages.entry()) }
    }

    #[inline(always)]
    fn pool(&self) -> *const u8 {
        self.pages.as_ptr().wrapping_add(self.instruction_bytes.next_multiple_of(CACHE_LINE))
    }

    #[inline(always)]
    fn context(&self, batch: &Batch, step: usize) -> Context {
        let steps = batch.points / step;
        Context {
            arrays: batch.arrays.as_ptr(),
            rows: batch.rows,
            row_strides: batch.row_strides.as_ptr(),
            params: batch.params.as_ptr(),
            tables: batch.tables.as_ptr(),
            pool: self.pool(),
            frame: batch.scratch,
            steps,
            // Streams of one step are the steps in order.
            stream_steps: if batch.streams > 1 { steps.div_ceil(batch.streams) } else { 1 },
            step_in_stream: Cell::new(0),
            last_step: batch.points.wrapping_sub(step),
            streaming: batch.streaming.into(),
            lookahead: batch.lookahead,
            cancelled: batch.cancelled,
            run_patch: target::run_patch,
            bundle_start: Cell::new(0),
            bundle_end: Cell::new(0),
            spill_shift: Cell::new(0),
            loaded: self,
            reported: Cell::default(),
            panic: OnceCell::new(),
        }
    }
}

impl BatchCode for Loaded {
    fn step(&self) -> usize {
        self.shape.step
    }

    fn scratch(&self) -> usize {
        self.frame_bytes
    }

    fn prepare_rare_cases(&self) {
        for (task, _) in &self.patches {
            if let LoadedTask::Call(call) = task {
                call.prepare();
            }
        }
    }

    fn listing(&self) -> String {
        target::disassemble(&self.pages[..self.instruction_bytes], self.shape.step)
    }

    unsafe fn run(&self, batch: &Batch) -> Result<(), Stop> {
        let context = self.context(batch, self.shape.step);
        // SAFETY: the code touches only the pool and what the caller vouches for.
        let returned = unsafe { self.entry()(&context) };
        context.outcome(returned)?;
        if batch.cancelled.load(Relaxed) { Err(Stop::Cancelled) } else { Ok(()) }
    }

    fn direct(&self) -> Option<Direct> {
        let start = self.pages.entry().wrapping_byte_add(self.direct_start?);
        // SAFETY: a function of this type starts there, for a tier that this CPU was checked to have.
        Some(Direct { entry: unsafe { std::mem::transmute::<*const u8, DirectEntry>(start) }, pool: self.pool() })
    }

    unsafe fn run_point(&self, arrays: &[*mut u8], params: &[u64], scratch: *mut u8) -> Result<(), Stop> {
        let context = self.context(&Batch::plain(arrays, params, 1, scratch), 1);
        // SAFETY: likewise.
        let returned = unsafe { self.entry()(&context) };
        context.outcome(returned)
    }
}

impl Context {
    /// What the value that compiled code has returned means.
    #[inline]
    fn outcome(self, returned: u32) -> Result<(), Stop> {
        if let Some(panic) = self.panic.into_inner() {
            resume_unwind(panic);
        }
        match returned {
            0 => Ok(()),
            REPORTED => Err(Stop::Raised(self.reported.get())),
            _ => Err(Stop::Raised((returned - 1).into())),
        }
    }

    /// Does a patch's task for the lanes of its mask.
    #[inline]
    pub fn run_patch(&self, patch: u32) {
        // SAFETY: only running code is given a context, so `loaded` is alive.
        let Loaded { shape, patches, .. } = unsafe { &*self.loaded };
        let (task, slots) = &patches[patch as usize];
        let size = match task {
            LoadedTask::Call(call) => call.size(),
            LoadedTask::Report(report) => 4 << usize::from(report.has_wide_mask),
        };
        let passed = Passed { context: self, shape, slots, size, parts: shape.interleaved * size / shape.unit.bytes() };
        let rare = passed.rare_lanes();
        match task {
            LoadedTask::Call(_) if self.panic.get().is_some() => {}
            LoadedTask::Call(call) => {
                // SAFETY: the slots after the mask's are those of the routine's arguments, and then of its results.
                let run = || unsafe { call.run(&rare, |value, lane| passed.element(value, lane)) };
                if let Err(panic) = catch_unwind(AssertUnwindSafe(run)) {
                    self.panic.get_or_init(|| panic);
                }
            }
            LoadedTask::Report(report) => self.reported.set(passed.raised(report, rare[0].into())),
        }
    }
}

/// What running code has put in its frame for a patch: the parts of its mask, and then those of each value.
struct Passed<'a> {
    context: &'a Context,
    shape: &'a Vectorised,
    slots: &'a [u32],
    /// The bytes in a lane of the mask, and how many vectors the mask takes.
    size: usize,
    parts: usize,
}

impl Passed<'_> {
    /// Lanes are numbered as if every vector had this many, which spares a division.
    const MOST_LANES: usize = 16;

    #[inline]
    fn vector(&self, number: usize) -> *mut u8 {
        let (slot, context) = (self.slots[number], self.context);
        context.frame.wrapping_add(slot as usize + if slot < FIRST_SPILL { 0 } else { context.spill_shift.get() })
    }

    /// The lanes that are set in the mask.
    #[inline]
    fn rare_lanes(&self) -> Lanes {
        let (unit, mut rare) = (self.shape.unit, Lanes::new());
        for part in 0..self.parts {
            let (mask, lanes) = (self.vector(part), 0..unit.bytes() / self.size);
            // SAFETY: the code has written a mask register or a whole vector there.
            let mut bits = unsafe {
                match unit.mask_registers {
                    0 => lanes.map(|lane| u16::from(mask.add(lane * self.size).read() & 1) << lane).sum(),
                    _ => mask.cast::<u16>().read(),
                }
            };
            while bits != 0 {
                rare.push((part * Self::MOST_LANES) as u16 + bits.trailing_zeros() as u16);
                bits &= bits - 1;
            }
        }
        rare
    }

    /// The address of a lane of the value with this number, where all values have lanes of the mask's size.
    #[inline]
    fn element(&self, value: usize, lane: usize) -> *mut u8 {
        let vector = self.vector((1 + value) * self.parts + lane / Self::MOST_LANES);
        vector.wrapping_add(lane % Self::MOST_LANES * self.size)
    }

    /// What a lane reports. Its fault and its detail may each have another size than the mask's lanes.
    fn raised(&self, report: &Report, lane: usize) -> Raised {
        let (bytes, mut next_slot) = (self.shape.unit.bytes(), self.parts);
        let point = lane / Self::MOST_LANES * (bytes / self.size) + lane % Self::MOST_LANES;
        let [fault, detail] = report.fault_and_detail.map(|value| match value {
            Reported::Constant(number) => number,
            Reported::Passed { wide } => {
                let lanes = bytes / (4 << usize::from(wide));
                let (part, lane) = (self.vector(next_slot + point / lanes), point % lanes);
                next_slot += self.shape.interleaved / lanes;
                // SAFETY: the code has written a whole vector of such integers there.
                unsafe {
                    if wide { part.cast::<i64>().add(lane).read() } else { part.cast::<i32>().add(lane).read().into() }
                }
            }
        });
        Raised { fault: fault as u32, detail }
    }
}
