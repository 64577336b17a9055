//! Runs a routine on just the lanes that need it, packed together into vectors.

use std::mem::MaybeUninit;
use std::sync::{Arc, LazyLock, Mutex, OnceLock};

use arrayvec::ArrayVec;
use pointfuse_dyn::ir::{Kernel, Routine};
use smallvec::SmallVec;

use super::{Batch, BatchCode, CpuOptions, LONGEST_STEP};
use crate::Tier;
use crate::array::{CACHE_LINE, Line, Scratch};
use crate::lock::lock;

/// The lanes of one call.
pub(crate) type Lanes = ArrayVec<u16, LONGEST_STEP>;

/// Makes code for packed arrays. It cannot fail, since it is called in the middle of a batch.
type Compile = fn(&Arc<Kernel>, Tier, CpuOptions) -> Arc<dyn BatchCode>;

/// One place where a kernel calls a routine, which is compiled when a lane first needs it.
pub(crate) struct RoutineCall {
    routine: &'static Routine,
    /// The outputs of the routine that are used.
    outputs: Vec<u8>,
    tier: Tier,
    compile: Compile,
    code: OnceLock<Arc<dyn BatchCode>>,
}

impl RoutineCall {
    pub fn new(routine: &'static Routine, outputs: Vec<u8>, tier: Tier, compile: Compile) -> RoutineCall {
        RoutineCall { routine, outputs, tier, compile, code: OnceLock::new() }
    }

    fn code(&self) -> &dyn BatchCode {
        // A formula may call one routine in a million places, so they all share its code.
        type Shared = foldhash::HashMap<(&'static Routine, Tier), Arc<dyn BatchCode>>;
        static SHARED: LazyLock<Mutex<Shared>> = LazyLock::new(Mutex::default);
        let shared = || lock(&SHARED);
        &**crate::fork::once(&self.code, || {
            let known = shared().get(&(self.routine, self.tier)).cloned();
            known.unwrap_or_else(|| {
                let code = (self.compile)(self.routine.shared(), self.tier, CpuOptions::FewPoints);
                shared().entry((self.routine, self.tier)).or_insert(code).clone()
            })
        })
    }

    pub fn prepare(&self) {
        self.code().prepare_rare_cases();
    }

    /// The bytes in each argument and result.
    pub fn size(&self) -> usize {
        self.routine.kernel().inputs()[0].size()
    }

    /// Replaces the results of `lanes` by the routine's.
    ///
    /// # Safety
    ///
    /// `element(k, lane)` must address that lane of the routine's `k`th argument, or past those, of the result for
    /// the next of the outputs that are used.
    #[inline]
    pub unsafe fn run(&self, lanes: &[u16], element: impl Fn(usize, usize) -> *mut u8) {
        let Some(&first) = lanes.first() else { return };
        let (code, kernel, size) = (self.code(), self.routine.kernel(), self.size());
        let (args, points) = (kernel.inputs().len(), lanes.len().next_multiple_of(code.step()));
        let (columns, column) = (args + kernel.outputs().len(), (points * size).next_multiple_of(CACHE_LINE));
        let bytes = columns * column + code.scratch();
        // It is left uninitialised, because clearing it would take as long as a short routine does.
        let mut on_stack = MaybeUninit::<[Line; 256]>::uninit();
        let mut on_heap = (bytes > size_of_val(&on_stack)).then(|| Scratch::take(bytes));
        let memory: *mut u8 = on_heap.as_mut().map_or(on_stack.as_mut_ptr().cast(), |heap| heap.bytes().as_mut_ptr());
        let arrays: SmallVec<[*mut u8; 12]> = (0..columns).map(|k| memory.wrapping_add(k * column)).collect();
        // SAFETY: the columns hold `points` elements each and the scratch follows them, all within
        // `bytes`; the caller vouches for `element`.
        unsafe {
            let copy = |from: *mut u8, to: *mut u8| match size {
                4 => to.copy_from_nonoverlapping(from, 4),
                _ => to.copy_from_nonoverlapping(from, 8),
            };
            for (k, array) in arrays[..args].iter().enumerate() {
                for at in 0..points {
                    copy(element(k, usize::from(*lanes.get(at).unwrap_or(&first))), array.add(at * size));
                }
            }
            code.run(&Batch::plain(&arrays, &[], points, memory.add(columns * column)))
                .expect("a routine raises nothing");
            for (k, &output) in self.outputs.iter().enumerate() {
                for (at, &lane) in lanes.iter().enumerate() {
                    copy(arrays[args + usize::from(output)].add(at * size), element(args + k, lane.into()));
                }
            }
        }
    }
}
