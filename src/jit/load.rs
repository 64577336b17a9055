//! Machine code in executable memory, and how it and the Rust around it call each other.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};

use memmap2::{Mmap, MmapMut};
use pointfuse_dyn::ir::Kernel;

use super::code::MachineCode;
use super::inst::Patch;
use super::target::{self, TargetCompiler};
use super::vectorise::Vectorised;
use crate::array::CACHE_LINE;
use crate::batch::{Batch, BatchCode, BatchLayout, BoundStep, CpuOptions, Lanes, RoutineCall, Stop};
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
    let loaded = match *layout == BatchLayout::default() {
        true => {
            KernelTask::new(kernel.clone()).id(&compiler, &options, mode).and_then(|id| CACHE.get_or_make(id, weighed))
        }
        false => make().map(Arc::new),
    };
    Some(loaded.map(|loaded| loaded as _))
}

/// A kernel that can be called. Its pages are never writable and executable at once, and are
/// unmapped when it is dropped.
struct Loaded {
    /// The instructions, then from the next cache line the pool.
    pages: Mmap,
    instruction_bytes: usize,
    /// For each [`Patch`], its call and its slots.
    patches: Vec<(RoutineCall, Vec<u32>)>,
    frame_bytes: usize,
    shape: Vectorised,
}

/// The one argument of compiled code, which returns 0, or one more than the number of the fault that a point raised.
#[repr(C)]
pub struct Context {
    pub arrays: *const *mut u8,
    pub params: *const u64,
    pub pool: *const u8,
    pub frame: *mut u8,
    pub steps: usize,
    /// Not zero if whole vectors are to be stored past the cache.
    pub streaming: usize,
    pub lookahead: usize,
    pub cancelled: *const AtomicBool,
    /// Called with the number of a patch whose mask is not empty, and with every register in its save slot.
    pub run_patch: target::Callback,
    loaded: *const Loaded,
}

impl Loaded {
    fn new(MachineCode { bytes, pool, patches, frame_bytes, shape }: MachineCode, tier: Tier) -> Result<Loaded> {
        let denied =
            |error| Error::Unavailable { backend: "the JIT", reason: format!("no executable memory: {error}") };
        let pool_start = bytes.len().next_multiple_of(CACHE_LINE);
        let mut pages = MmapMut::map_anon(pool_start + pool.len()).map_err(denied)?;
        pages[..bytes.len()].copy_from_slice(&bytes);
        pages[pool_start..].copy_from_slice(&pool);
        let call = |patch: Patch| {
            (RoutineCall::new(patch.routine, patch.outputs, tier, super::compile_or_interpret), patch.slots)
        };
        let (pages, patches) = (pages.make_exec().map_err(denied)?, patches.into_iter().map(call).collect());
        Ok(Loaded { pages, instruction_bytes: bytes.len(), patches, frame_bytes, shape })
    }

    fn entry(&self) -> target::Entry {
        // SAFETY: the pages start with a function of this type, for a tier that this CPU was checked to have.
        unsafe { std::mem::transmute(self.pages.as_ptr()) }
    }

    fn context(&self, batch: &Batch) -> Context {
        Context {
            arrays: batch.arrays.as_ptr(),
            params: batch.params.as_ptr(),
            pool: self.pages[self.instruction_bytes.next_multiple_of(CACHE_LINE)..].as_ptr(),
            frame: batch.scratch,
            steps: batch.points / self.shape.step,
            streaming: batch.streaming.into(),
            lookahead: batch.lookahead,
            cancelled: batch.cancelled,
            run_patch: target::run_patch,
            loaded: self,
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
        self.patches.iter().for_each(|(call, _)| call.prepare());
    }

    fn listing(&self) -> String {
        target::disassemble(&self.pages[..self.instruction_bytes], self.shape.step)
    }

    unsafe fn run(&self, batch: &Batch) -> Result<(), Stop> {
        // SAFETY: the code touches only the pool and what the caller vouches for.
        outcome(unsafe { self.entry()(&self.context(batch)) })?;
        if batch.cancelled.load(Relaxed) { Err(Stop::Cancelled) } else { Ok(()) }
    }

    unsafe fn bind(self: Arc<Self>, arrays: Vec<*mut u8>, params: *const [u64], scratch: *mut u8) -> BoundStep {
        let batch = Batch::plain(&arrays, &[], self.step(), scratch);
        let (entry, context) = (self.entry(), Context { params: params.cast(), ..self.context(&batch) });
        Box::new(move || {
            let _alive = (&self, &arrays);
            // SAFETY: likewise.
            outcome(unsafe { entry(&context) })
        })
    }
}

/// What the value that compiled code has returned means.
#[inline]
fn outcome(returned: u32) -> Result<(), Stop> {
    returned.checked_sub(1).map_or(Ok(()), |fault| Err(Stop::Raised(fault)))
}

impl Context {
    /// Runs a patch's routine for the lanes of its mask.
    #[inline]
    pub fn run_patch(&self, patch: u32) {
        // Lanes are numbered as if every vector had this many, which spares a division.
        const MOST_LANES: usize = 16;
        // SAFETY: only running code is given a context, so `loaded` is alive. That code has written the patch's slots,
        // each of which is a mask or a whole vector in the frame.
        unsafe {
            let Loaded { shape: Vectorised { unit, interleaved, .. }, patches, .. } = &*self.loaded;
            let (call, slots) = &patches[patch as usize];
            let (size, lanes) = (call.size(), unit.bytes() / call.size());
            let parts = interleaved / lanes;
            let vector = |value: usize, part: usize| self.frame.add(slots[value * parts + part] as usize);
            let mut rare = Lanes::new();
            for part in 0..parts {
                let (mask, first) = (vector(0, part), (part * MOST_LANES) as u16);
                let mut bits = match unit.mask_registers {
                    0 => (0..lanes).map(|lane| u16::from(mask.add(lane * size).read() & 1) << lane).sum(),
                    _ => mask.cast::<u16>().read(),
                };
                while bits != 0 {
                    rare.push(first + bits.trailing_zeros() as u16);
                    bits &= bits - 1;
                }
            }
            call.run(&rare, |value, lane| vector(1 + value, lane / MOST_LANES).add(lane % MOST_LANES * size));
        }
    }
}
