//! One call of a compiled function.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use pointfuse::{Call, DType, Evaluate, Job, Monitor, Prepared, ViewMut};
use pyo3::exceptions::{PyRuntimeWarning, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyList, PyTuple};
use rayon::ThreadPool;
use smallvec::SmallVec;

use crate::error::{Result, warn};
use crate::function::Compiled;
use crate::kept::Kept;
use crate::memory::{self, Dims, Memory, NumpyArray};
use crate::results::{Objects, Views, returned};
use crate::{lent, threads};

/// The operations, over all points, from which a run is worth giving up the GIL for.
const WORTH_DETACHING: usize = 1 << 15;
/// The same for the size of a graph that may have to be compiled.
const LARGE_GRAPH: usize = 1 << 10;

/// The arguments of a call.
#[derive(Default)]
pub struct Request<'py> {
    /// One for each input, in order.
    pub values: SmallVec<[Bound<'py, PyAny>; 8]>,
    pub out: Option<Objects<'py>>,
    pub seed: Option<u64>,
    pub shape: Dims<usize>,
    /// Where the run lies in a larger one, and the shape of that.
    pub shard: Option<(Vec<usize>, Vec<usize>)>,
}

impl<'py> Request<'py> {
    /// Sets the option with this name, if there is one.
    pub fn set(&mut self, function: &Compiled, name: &str, value: &Bound<'py, PyAny>) -> PyResult<bool> {
        let invalid = |message: &'static str| move |_: PyErr| PyValueError::new_err(message);
        match name {
            "out" | "seed" | "shape" if value.is_none() => {}
            "out" => self.out = Some(function.results.unpack(value)?),
            "seed" => {
                self.seed = Some(value.extract().map_err(invalid("`seed` must be an integer from 0 to 2**64 - 1"))?)
            }
            "shape" => {
                let extents = value.extract::<Vec<usize>>().or_else(|_| value.extract().map(|only| vec![only]));
                self.shape = extents.map_err(invalid("`shape` must be a length or a tuple of lengths"))?.into();
            }
            _ => return Ok(false),
        }
        Ok(true)
    }
}

impl Compiled {
    /// Runs, and gives the results. Arguments of other libraries' types go to `pointfuse._dispatch`.
    pub fn call<'py>(this: &Bound<'py, Compiled>, mut request: Request<'py>) -> Result<Bound<'py, PyAny>> {
        static DISPATCH: Kept<Py<PyAny>> = Kept::new();
        let py = this.py();
        let detour = &this.get().detour;
        if detour.spares(&request.values)?
            && let Some(arrays) = this.get().run(py, &mut request)?
        {
            return Ok(this.get().results.pack(py, arrays)?);
        }
        if detour.spares_tensors() && lent::is_direct(&request)? {
            return Ok(this.get().results.pack(py, lent::run(this.get(), py, &mut request)?)?);
        }
        let Request { values, out, seed, shape, .. } = request;
        let out = out.map(|arrays| PyList::new(py, arrays)).transpose()?;
        let args = (this, PyList::new(py, values)?, out, seed, PyTuple::new(py, shape)?);
        Ok(DISPATCH.import(py, "pointfuse._dispatch", "call")?.call1(args)?)
    }

    /// The arrays of results, or nothing if an argument is of another library's type.
    pub fn run<'py>(&self, py: Python<'py>, request: &mut Request<'py>) -> Result<Option<Objects<'py>>> {
        let Request { values, out, seed, shape, shard } = request;
        let mut call = Call::with_capacity(values.len());
        // SAFETY: the request holds the arrays until the run has ended.
        if !unsafe { self.bind(values, &mut call)? } {
            return Ok(None);
        }
        let mut views = Views::new();
        // SAFETY: likewise.
        if !unsafe { self.results.add_views(out.as_deref().unwrap_or_default(), &mut views)? } {
            return Ok(None);
        }
        // As in NumPy, the inputs broadcast to `out`.
        let shape = match views.first() {
            Some(view) if shape.is_empty() && !self.function.has_reductions() => {
                &view.shape()[self.results.leading[0].len()..]
            }
            _ => shape,
        };
        call = self.with_options(call).shape(shape);
        if let Some(seed) = *seed {
            call = call.seed(seed);
        }
        if let Some((origin, whole)) = shard {
            call = call.shard(origin, whole);
        }

        let (mut held, mut lent) = Default::default();
        let job = self.prepare(py, &call, values, &self.results.types_of(&views), &mut held)?;
        if let Some(arrays) = out {
            self.execute(py, job, &mut views, &mut lent)?;
            return Ok(Some(std::mem::take(arrays)));
        }
        // SAFETY: the arrays are returned only after the run has ended.
        let mut arrays = unsafe { self.results.allocate(py, &job, values, &mut views)? };
        self.execute(py, job, &mut views, &mut lent)?;
        for (array, _) in arrays.iter_mut().zip(&views).filter(|(_, view)| view.shape().is_empty()) {
            *array = returned(array.clone())?;
        }
        Ok(Some(arrays))
    }

    /// The type and shape of each array of results, without running.
    pub fn describe<'py>(&self, py: Python<'py>, request: &mut Request<'py>) -> Result<Bound<'py, PyList>> {
        let (mut call, mut held) = (self.with_options(Call::new()).shape(&request.shape), Default::default());
        // SAFETY: the request holds the arrays for longer than the call lives.
        if !unsafe { self.bind(&mut request.values, &mut call)? } {
            return Err(not_native().into());
        }
        let job = self.prepare(py, &call, &request.values, &[], &mut held)?;
        let described =
            |(dtype, shape): (_, Dims<usize>)| Ok((memory::descriptor(py, dtype), PyTuple::new(py, shape)?));
        let arrays = self.results.describe(&job).map(described).collect::<PyResult<Vec<_>>>()?;
        Ok(PyList::new(py, arrays)?)
    }

    #[inline(always)]
    fn with_options<'a>(&self, call: Call<'a>) -> Call<'a> {
        let call = call.contract(self.options.contract);
        if let Some(steps) = self.options.max_steps { call.step_cap(steps) } else { call }
    }

    /// Adds these values to `call`, unless one is of another library's type. NumPy's scalars become arrays.
    ///
    /// # Safety
    ///
    /// `values` must hold the arrays for `'a`.
    #[inline(always)]
    unsafe fn bind<'a>(&'a self, values: &mut [Bound<PyAny>], call: &mut Call<'a>) -> Result<bool> {
        for (value, name) in values.iter_mut().zip(self.function.inputs()) {
            let key = (!self.positional).then_some(&**name);
            if NumpyArray::of(value).is_none() {
                if let Some(number) = memory::scalar(value)? {
                    call.push(key, number.into());
                    continue;
                }
                if let Some(array) = memory::scalar_as_array(value)? {
                    *value = array;
                }
            }
            let Some(array) = Memory::of(value, name)? else { return Ok(false) };
            // SAFETY: as the caller promises.
            call.push(key, unsafe { array.arg()? });
        }
        Ok(true)
    }

    /// The job for a call with these `values`. `held` keeps what it runs, if that is not the program's to keep.
    #[inline(always)]
    fn prepare<'a>(
        &'a self,
        py: Python,
        call: &'a Call<'a>,
        values: &[Bound<PyAny>],
        types: &[DType],
        held: &'a mut [Option<Arc<Prepared>>; 2],
    ) -> Result<Job<'a>> {
        let job = if types.is_empty() && self.results.has_matrix() {
            // Unifying the types of thousands of entries takes longer than computing them, so the last call's are kept.
            let [last, new] = held;
            *last = self.last_matrices.try_lock().ok().and_then(|last| last.clone());
            match last.as_ref().and_then(|last| last.job(call).ok()) {
                Some(job) => Ok(job),
                None => new.insert(self.prepare_matrices(py, call, values)?).job(call),
            }
        } else if self.function.size() >= LARGE_GRAPH {
            threads::detached(py, || self.program.prepare(call, types))
        } else {
            self.program.prepare(call, types)
        };
        job.map_err(|error| self.raise(error))
    }

    /// Prepares a call in which each matrix has one type for all its entries.
    fn prepare_matrices(&self, py: Python, call: &Call, values: &[Bound<PyAny>]) -> Result<Arc<Prepared>> {
        let is_double = |array: Memory| array.dtype.part() != DType::F32 && array.dtype.size() > 2;
        let double = memory::arrays_among(values).any(is_double);
        let prepared = threads::detached(py, || {
            let own = Prepared::new(&self.program, call, &[])?;
            self.results.unify(&own, double).map_or(Ok(own), |types| Prepared::new(&self.program, call, &types))
        });
        let prepared = Arc::new(prepared.map_err(|error| self.raise(error))?);
        // The lock is held only with the GIL, so it is free unless a thread has panicked.
        if let Ok(mut last) = self.last_matrices.try_lock() {
            *last = Some(prepared.clone());
        }
        Ok(prepared)
    }

    /// Runs a job: at once if it is tiny, and otherwise with a pool and a monitor, which `lent` keeps.
    #[inline(always)]
    fn execute<'a>(
        &self,
        py: Python,
        job: Job<'a>,
        views: &mut [ViewMut],
        lent: &'a mut Option<(Arc<ThreadPool>, Monitor)>,
    ) -> Result<()> {
        if job.points().saturating_mul(self.work) < WORTH_DETACHING {
            return job.alone().run_into(views).map_err(|error| self.raise(error));
        }
        let (pool, monitor) = &*lent.insert((threads::pool(py)?, Monitor::new()));
        self.execute_detached(py, &job.pool(pool).monitor(monitor), views, monitor)
    }

    /// Runs a job without the GIL, and if it may be long, in a way that Ctrl-C can stop.
    fn execute_detached(&self, py: Python, job: &Job, views: &mut [ViewMut], monitor: &Monitor) -> Result<()> {
        let points = job.points();
        let timed = || {
            let started = Instant::now();
            job.run_into(views)?;
            // A loop that ended early says nothing of the next run.
            if self.work == self.function.size() {
                self.pace.store((started.elapsed().as_secs_f32() / points as f32).to_bits(), Relaxed);
            }
            Ok(())
        };
        let expected = f32::from_bits(self.pace.load(Relaxed)) * points as f32;
        let outcome = match expected > threads::PATIENCE.as_secs_f32() {
            true => threads::interruptible(py, monitor, timed)?,
            false => threads::detached(py, timed),
        };
        outcome.map_err(|error| self.raise(error))?;
        if let Some(error) = monitor.fallback() {
            warn::<PyRuntimeWarning>(py, format!("the CPU finished the job, because {error}"))?;
        }
        Ok(())
    }
}

pub fn not_native() -> PyErr {
    PyTypeError::new_err("the arguments must be plain numbers and NumPy arrays")
}
