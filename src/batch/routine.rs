//! Runs a routine on just the lanes that need it, packed together into vectors.

use std::sync::{Arc, LazyLock, Mutex, OnceLock};

use arrayvec::ArrayVec;
use pointfuse_dyn::ir::{Closure, Kernel, Routine};
use smallvec::SmallVec;

use super::{Batch, BatchCode, CpuOptions, LONGEST_STEP};
use crate::Tier;
use crate::array::{CACHE_LINE, with_memory};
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
    /// What is called instead of any code, if the routine is the embedder's.
    closure: Option<Arc<Closure>>,
}

impl RoutineCall {
    pub fn new(routine: &'static Routine, outputs: Vec<u8>, tier: Tier, compile: Compile) -> RoutineCall {
        RoutineCall { routine, outputs, tier, compile, code: OnceLock::new(), closure: routine.closure() }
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
        // A run reads the routine's kernel too, which is recorded at its first use.
        self.routine.kernel();
        if self.closure.is_none() {
            self.code().prepare_rare_cases();
        }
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
        if let Some(closure) = &self.closure {
            // SAFETY: as the caller promises.
            return unsafe { call_for_each(closure, lanes, element) };
        }
        let (code, kernel, size) = (self.code(), self.routine.kernel(), self.size());
        let (args, points) = (kernel.inputs().len(), lanes.len().next_multiple_of(code.step()));
        let (columns, column) = (args + kernel.outputs().len(), (points * size).next_multiple_of(CACHE_LINE));
        // SAFETY: the columns hold `points` elements each and the scratch follows them, all within
        // the memory; the caller vouches for `element`.
        with_memory::<256, _>(columns * column + code.scratch(), |memory| unsafe {
            let arrays: SmallVec<[*mut u8; 12]> = (0..columns).map(|k| memory.add(k * column)).collect();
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
        });
    }
}

/// # Safety
///
/// As for [`RoutineCall::run`], whose arguments and one result are then `f64`.
unsafe fn call_for_each(closure: &Closure, lanes: &[u16], element: impl Fn(usize, usize) -> *mut u8) {
    let mut arguments = [0.0_f64; Closure::MOST_ARGUMENTS];
    let arguments = &mut arguments[..closure.arity()];
    // At a single point every lane is alike, and so is padding. One call serves them all.
    let mut last_result = None;
    for &lane in lanes {
        let number = |k: usize| element(k, lane.into()).cast::<f64>();
        // SAFETY: as the caller promises.
        unsafe {
            for (k, argument) in arguments.iter_mut().enumerate() {
                let before = std::mem::replace(argument, number(k).read_unaligned());
                last_result = last_result.filter(|_| before.to_bits() == argument.to_bits());
            }
            number(arguments.len()).write_unaligned(*last_result.get_or_insert_with(|| closure.call(arguments)));
        }
    }
}
