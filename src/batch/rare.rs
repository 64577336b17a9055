//! Runs a routine on just the lanes that need it, packed together into vectors.

use std::mem::MaybeUninit;
use std::sync::{Arc, LazyLock, Mutex, OnceLock, PoisonError};

use arrayvec::ArrayVec;
use pointfuse_dyn::ir::Routine;

use crate::Tier;
use crate::array::{Line, Scratch};
use crate::batch::CpuOptions;
use crate::batch::{Batch, BatchCode, LONGEST_STEP};

/// The lanes of one call.
pub(crate) type Lanes = ArrayVec<u16, LONGEST_STEP>;

/// A routine, compiled when a lane first needs it.
pub(crate) struct Rare {
    routine: &'static Routine,
    tier: Tier,
    body: OnceLock<Arc<dyn BatchCode>>,
}

impl Rare {
    pub fn new(routine: &'static Routine, tier: Tier) -> Rare {
        Rare { routine, tier, body: OnceLock::new() }
    }

    fn body(&self) -> &dyn BatchCode {
        // A formula may call one routine in a million places, so they all share its body.
        type Bodies = foldhash::HashMap<(&'static Routine, u8), Arc<dyn BatchCode>>;
        static BODIES: LazyLock<Mutex<Bodies>> = LazyLock::new(Mutex::default);
        &**crate::fork::once(&self.body, || {
            let (key, bodies) =
                ((self.routine, self.tier as u8), || BODIES.lock().unwrap_or_else(PoisonError::into_inner));
            let known = bodies().get(&key).cloned();
            known.unwrap_or_else(|| {
                let body = crate::cpu::code_that_cannot_fail(self.routine.shared(), self.tier, CpuOptions::FewPoints);
                bodies().entry(key).or_insert(body).clone()
            })
        })
    }

    pub fn prepare(&self) {
        self.body().prepare_rare_cases();
    }

    /// The bytes in each argument and result.
    pub fn size(&self) -> usize {
        self.routine.kernel().inputs()[0].size()
    }

    /// Replaces the results of `lanes` by these `outputs` of the routine.
    ///
    /// # Safety
    ///
    /// `element(k, lane)` must address that lane of the routine's `k`th argument, or past those, of
    /// the result for the next of `outputs`.
    #[inline]
    pub unsafe fn run(&self, lanes: &[u16], outputs: &[u8], element: impl Fn(usize, usize) -> *mut u8) {
        let Some(&first) = lanes.first() else { return };
        let (body, kernel, size) = (self.body(), self.routine.kernel(), self.size());
        let (args, points) = (kernel.inputs().len(), lanes.len().next_multiple_of(body.step()));
        let column = (points * size).next_multiple_of(64);
        let columns = args + kernel.outputs().len();
        let bytes = columns * column + body.scratch();
        let mut on_stack = MaybeUninit::<[Line; 256]>::uninit();
        let mut on_heap = (bytes > size_of_val(&on_stack)).then(|| Scratch::take(bytes));
        let memory: *mut u8 = on_heap.as_mut().map_or(on_stack.as_mut_ptr().cast(), |heap| heap.bytes().as_mut_ptr());
        let arrays: smallvec::SmallVec<[*mut u8; 12]> = (0..columns).map(|k| memory.wrapping_add(k * column)).collect();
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
            body.run(&Batch::plain(&arrays, &[], points, memory.add(columns * column)))
                .expect("a routine raises nothing");
            for (k, &output) in outputs.iter().enumerate() {
                for (at, &lane) in lanes.iter().enumerate() {
                    copy(arrays[args + usize::from(output)].add(at * size), element(args + k, lane.into()));
                }
            }
        }
    }
}
