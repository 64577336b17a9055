//! Calls on floats alone, such as a solver makes, which run scalar machine code.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, TryLockError};

use pointfuse::{Backend, Cpu, DType, Job, Operation, Point};
use pyo3::prelude::*;
use pyo3::types::PyFloat;
use smallvec::SmallVec;

use crate::error::Result;
use crate::function::Compiled;
use crate::memory::{NumpyArray, new_array};
use crate::results::{Objects, returned};
use crate::run::{Request, WORTH_DETACHING};
use crate::threads;

/// The operations past which a point is too long to run where nothing can cancel it.
const LONGEST: usize = 1 << 22;

/// The code for single points of one function. An ordinary call first shows that it gives the same results.
#[derive(Default)]
pub struct Shortcut {
    applies: AtomicBool,
    code: Mutex<Option<Code>>,
}

struct Code {
    point: Point<[f64], f64>,
    results: Vec<f64>,
}

impl Shortcut {
    /// Takes note of an ordinary call whose arguments were all `f64`.
    #[inline]
    pub fn learn(&self, compiled: &Compiled, job: &Job) {
        if !job.outputs().all(|(dtype, shape)| dtype == DType::F64 && shape.is_empty()) {
            return;
        }
        let Compiled { function, options, .. } = compiled;
        // Python's floats are weak and the code's are not, which tells only beside single precision.
        let narrows = || ["f32", "c64"].into_iter().filter_map(Operation::by_name).any(|cast| function.applies(cast));
        let is_plain =
            !(function.has_reductions() || function.is_random() || options.contract || options.max_steps.is_some());
        if is_plain && compiled.work < LONGEST && matches!(&*options.backend, "auto" | "cpu") && !narrows() {
            self.applies.store(true, Relaxed);
        }
    }

    /// The results, if this call can take the shortcut.
    #[inline]
    pub fn run<'py>(
        &self,
        py: Python<'py>,
        compiled: &Compiled,
        request: &Request<'py>,
    ) -> Result<Option<Objects<'py>>> {
        if !self.applies.load(Relaxed) || request.out.is_some() || !request.shape.is_empty() {
            return Ok(None);
        }
        let floats = request.values.iter().map(|value| value.cast::<PyFloat>().ok().map(|float| float.value()));
        let Some(args) = floats.collect::<Option<SmallVec<[f64; 16]>>>() else { return Ok(None) };
        let mut code = match self.code.try_lock() {
            Ok(code) => code,
            Err(TryLockError::WouldBlock | TryLockError::Poisoned(_)) => return Ok(None),
        };
        let (function, slot) = (&compiled.function, &mut *code);
        let mut compute = || {
            let Code { point, results } = match slot {
                Some(code) => code,
                None => {
                    let point = Cpu.create_program(function)?.slice_point()?;
                    slot.insert(Code { point, results: vec![0.0; function.outputs().len()] })
                }
            };
            point.call_slice(&args, results)
        };
        if compiled.work < WORTH_DETACHING { compute() } else { threads::detached(py, compute) }?;
        let results = &code.as_ref().expect("the code has just run").results;
        let gather = |(shape, outputs): (&[usize], std::ops::Range<usize>)| {
            // SAFETY: the array is new and row-major, and has an `f64` for each of these outputs.
            unsafe {
                let array = new_array(py, DType::F64, shape, None, None)?;
                let first = NumpyArray::of(&array).expect("NumPy has made it").first().cast::<f64>();
                first.copy_from_nonoverlapping(results[outputs.clone()].as_ptr(), outputs.len());
                returned(array)
            }
        };
        Ok(Some(compiled.results.arrays().map(gather).collect::<PyResult<_>>()?))
    }
}
