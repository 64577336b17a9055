//! Machine code in executable memory.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};

use memmap2::{Mmap, MmapMut};
use pointfuse_dyn::ir;

use super::abi::Context;
use super::inst::Site;
use super::unroll::Step;
use super::{MachineCode, Width, X86Compiler};
use crate::Tier;
use crate::batch::CpuOptions;
use crate::batch::{Batch, BatchCode, BatchLayout, BoundStep, Stop};
use crate::batch::{Lanes, Rare};
use crate::kernel::Cache;
use crate::{Error, ExecutionMode, KernelTask, Result};

/// A kernel that can be called. Its pages are never writable and executable at once, and are
/// unmapped when it is dropped.
pub(crate) struct Loaded {
    /// The instructions, then the pool.
    pages: Mmap,
    length: usize,
    pool: usize,
    sites: Vec<(Site, Rare)>,
    frame: usize,
    step: Step,
    width: Width,
}

impl Loaded {
    /// The code for `kernel`, compiled now unless the cache has it. The CPU must be able to run it.
    pub fn cached(kernel: &Arc<ir::Kernel>, compiler: X86Compiler, options: &CpuOptions) -> Result<Arc<Loaded>> {
        static CACHE: LazyLock<Cache<Loaded>> = LazyLock::new(|| Cache::new(16 << 20));
        let task = KernelTask::new(kernel.clone());
        let mode = if *options == CpuOptions::OnePoint { ExecutionMode::Unchecked } else { ExecutionMode::Checked };
        CACHE.get_or_make(task.id(&compiler, options, mode)?, || {
            let loaded = Loaded::new(task.compile(&compiler, options, mode)?.code)?;
            let weight = loaded.pages.len().next_multiple_of(4096);
            Ok((loaded, weight))
        })
    }

    /// The code for a kernel without loops, on arrays of this layout.
    pub fn shaped(kernel: &ir::Kernel, compiler: X86Compiler, layout: &BatchLayout) -> Result<Loaded> {
        Loaded::new(compiler.lower_for(kernel, layout, &CpuOptions::Arrays, ExecutionMode::Checked)?)
    }

    fn new(MachineCode { bytes, pool, sites, frame, step, width }: MachineCode) -> Result<Loaded> {
        let denied =
            |error| Error::Unavailable { backend: "the JIT", reason: format!("no executable memory: {error}") };
        let offset = bytes.len().next_multiple_of(64);
        let mut pages = MmapMut::map_anon(offset + pool.len()).map_err(denied)?;
        pages[..bytes.len()].copy_from_slice(&bytes);
        pages[offset..].copy_from_slice(&pool);
        let tier = if width == Width::Avx512 { Tier::Avx512 } else { Tier::Avx2 };
        let sites =
            sites.into_iter().map(|site| (Rare::new(site.routine, tier), site)).map(|(rare, site)| (site, rare));
        Ok(Loaded {
            pages: pages.make_exec().map_err(denied)?,
            length: bytes.len(),
            pool: offset,
            sites: sites.collect(),
            frame,
            step,
            width,
        })
    }

    fn entry(&self) -> unsafe extern "sysv64" fn(&Context) -> u32 {
        // SAFETY: the pages start with a function of this type, for a tier that this CPU was checked to have.
        unsafe { std::mem::transmute(self.pages.as_ptr()) }
    }

    fn context(&self, batch: &Batch) -> Context {
        Context {
            arrays: batch.arrays.as_ptr(),
            params: batch.params.as_ptr(),
            pool: self.pages[self.pool..].as_ptr(),
            frame: batch.scratch,
            steps: batch.points / self.step.points,
            streaming: batch.streaming.into(),
            lookahead: batch.lookahead,
            cancelled: batch.cancelled,
            patch,
            loaded: self,
        }
    }
}

impl BatchCode for Loaded {
    fn step(&self) -> usize {
        self.step.points
    }

    fn scratch(&self) -> usize {
        self.frame
    }

    fn prepare_rare_cases(&self) {
        self.sites.iter().for_each(|(_, rare)| rare.prepare());
    }

    fn listing(&self) -> String {
        let bytes = self.pages[..self.length].to_vec();
        MachineCode {
            bytes,
            pool: Vec::new(),
            sites: Vec::new(),
            frame: self.frame,
            step: self.step,
            width: self.width,
        }
        .to_string()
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

/// Runs a site's routine for the lanes of its mask.
///
/// # Safety
///
/// Only compiled code calls it, with every real register in the save area.
unsafe extern "sysv64" fn patch(context: &Context, site: u32) {
    // SAFETY: the code that is running keeps itself alive.
    let Loaded { step, width, sites, .. } = unsafe { &*context.loaded };
    let (site, rare) = &sites[site as usize];
    let size = rare.size();
    let lanes = width.bytes() / size;
    let parts = step.interleaved / lanes;
    let vector = |value: usize, part: usize| context.frame.wrapping_add(site.places[value * parts + part] as usize);
    let mut set = Lanes::new();
    for part in 0..parts {
        let mask = vector(0, part);
        // SAFETY: the place holds a mask register, or a vector whose lanes are all ones or all zeros.
        let mut bits = unsafe {
            match width {
                Width::Avx512 => u32::from(mask.cast::<u16>().read()),
                Width::Avx2 => {
                    (0..lanes).fold(0, |bits, lane| bits | u32::from(mask.add(lane * size).read() & 1) << lane)
                }
            }
        };
        while bits != 0 {
            set.push((part * 16) as u16 + bits.trailing_zeros() as u16);
            bits &= bits - 1;
        }
    }
    let element = |value: usize, lane: usize| vector(1 + value, lane / 16).wrapping_add(lane % 16 * size);
    // SAFETY: the site's places are vectors in the frame: its arguments, then its results.
    unsafe { rare.run(&set, &site.outputs, element) }
}
