//! One call of a compiled function.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use pointfuse::{ArgRef, Call, DType, Evaluate, Job, Monitor, OutRef, Prepared};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyList, PyTuple};
use smallvec::SmallVec;

use crate::error::{Result, warn_of_fallback};
use crate::function::Compiled;
use crate::kept::Kept;
use crate::memory::{self, Dims, Memory, NumpyArray};
use crate::operands::{Args, Outs, Store};
use crate::results::{Objects, Types, returned};
use crate::{arrow, lent, threads};

/// The operations, over all points, from which a run is worth giving up the GIL for.
const WORTH_DETACHING: usize = 1 << 15;
/// Nor is one that earlier runs have shown to take less time than this. No second thread would pay, and giving up the
/// GIL, the monitor and the clock take 0.3 µs on Zen 3.
const BRIEF_SECONDS: f32 = 3e-6;
/// The size of a graph from which planning a call is worth giving up the GIL for.
const LARGE_GRAPH: usize = 1 << 10;

/// The arguments of a call.
#[derive(Default)]
pub struct Request<'py> {
    /// One for each input, in order.
    pub values: SmallVec<[Bound<'py, PyAny>; 8]>,
    /// The arrays for the results. A run that is given none leaves its new ones here.
    pub out: Option<Objects<'py>>,
    pub seed: Option<u64>,
    pub shape: Dims<usize>,
    /// Where the run lies in a larger one, and the shape of that.
    pub shard: Option<(Vec<usize>, Vec<usize>)>,
    /// Whether new results are Arrow's buffers, provided that Arrow can hold them all.
    pub gives_buffers: bool,
    /// Whether a run into such buffers stays on the calling thread, because the caller keeps the other CPUs busy.
    pub is_alone: bool,
}

impl<'py> Request<'py> {
    /// Sets the option with this name, if there is one.
    pub fn set(&mut self, function: &Compiled, name: &str, value: &Bound<'py, PyAny>) -> PyResult<bool> {
        let invalid = |message: &'static str| move |_: PyErr| PyValueError::new_err(message);
        match name {
            "out" | "seed" | "shape" if value.is_none() => {}
            "out" => function.results.unpack(value, self.out.insert(Objects::new()))?,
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

/// What a job borrows if the results include a matrix: the last call that was prepared, or else a new one.
#[derive(Default)]
struct HeldMatrices {
    last: Option<Arc<Prepared>>,
    new: Option<Arc<Prepared>>,
}

impl Compiled {
    /// Runs, and gives the results. Arguments of other libraries' types go to `pointfuse._dispatch`.
    pub fn call<'py>(this: &Bound<'py, Compiled>, request: &mut Request<'py>) -> Result<Bound<'py, PyAny>> {
        static DISPATCH: Kept<Py<PyAny>> = Kept::new();
        let py = this.py();
        let detour = &this.get().detour;
        if detour.graph_suits(&request.values)? && this.get().run(py, request)? {
            return Ok(this.get().results.pack(py, request.out.as_mut().expect("the run has left its results"))?);
        }
        if detour.graph_suits_tensors() && lent::is_direct(request)? {
            return Ok(this.get().results.pack(py, &mut lent::run(this.get(), py, request)?)?);
        }
        let Request { values, out, seed, shape, .. } = std::mem::take(request);
        let out = out.map(|arrays| PyList::new(py, arrays)).transpose()?;
        let args = (this, PyList::new(py, values)?, out, seed, PyTuple::new(py, shape)?);
        Ok(DISPATCH.import(py, "pointfuse._dispatch", "call")?.call1(args)?)
    }

    /// The arrays of results, for arguments of which none may be of another library's type.
    pub fn run_native<'py>(&self, py: Python<'py>, request: &mut Request<'py>) -> Result<Objects<'py>> {
        let has_run = self.run(py, request)?;
        Ok(request.out.take().filter(|_| has_run).ok_or_else(not_native)?)
    }

    /// Runs, and leaves the results in the request. It gives false instead if an argument is of another library's type.
    fn run<'py>(&self, py: Python<'py>, request: &mut Request<'py>) -> Result<bool> {
        let Request { values, out, seed, shape, shard, gives_buffers, is_alone } = request;
        self.unwrap_sizes(values)?;
        let mut store = Store::default();
        let (mut args, mut outs, mut types) = (Args::new(), Outs::new(), Types::new());
        let given = out.as_deref().unwrap_or_default();
        // SAFETY: the request holds the arrays until the run has ended.
        if !unsafe { store.take(self.function.inputs(), values, given, &mut args, &mut outs)? } {
            return Ok(false);
        }
        if !given.is_empty() {
            self.results.stack(&mut outs)?;
            self.results.add_types(&outs, &mut types);
        }
        // As in NumPy, the inputs broadcast to `out`.
        let shape = match outs.first() {
            Some(out) if shape.is_empty() && self.function.is_element_wise() => {
                let shape = &out.shape()[self.results.leading[0].len()..];
                let has_it = |arg: &ArgRef| arg.shape().is_some_and(|own| own.iter().eq(shape));
                if args.iter().any(has_it) { &[] } else { shape }
            }
            _ => &shape[..],
        };
        let mut own_settings;
        let settings = if shape.is_empty() && seed.is_none() && shard.is_none() {
            &self.settings
        } else {
            own_settings = self.settings.clone().shape(shape);
            if let Some(seed) = *seed {
                own_settings = own_settings.seed(seed);
            }
            if let Some((origin, whole)) = shard {
                own_settings = own_settings.shard(origin, whole);
            }
            &own_settings
        };

        let mut held = HeldMatrices::default();
        let job = self.prepare(py, &args, settings, values, &types, &mut held)?;
        if *gives_buffers && arrow::can_hold(&self.results, &job) {
            let job = if *is_alone { job.alone() } else { job };
            *out = Some(arrow::fill_new(py, job, |job, outs| self.execute(py, job, outs))?);
            return Ok(true);
        }
        if out.is_some() {
            return self.execute(py, job, &mut outs).map(|()| true);
        }
        let made = out.insert(Objects::new());
        self.results.allocate(py, &self.function, &job, values, made)?;
        let mut has_numbers = false;
        let mut new = Outs::new();
        for (array, leading) in made.iter().zip(&self.results.leading) {
            let array = NumpyArray::of(array).expect("NumPy has made it");
            let dtype = array.supported_dtype("the result")?;
            has_numbers |= array.shape().is_empty();
            // SAFETY: the array is new, so nothing else can see it until it is returned.
            let out = unsafe { OutRef::from_raw(array.first(), dtype, false, array.shape(), array.strides()) };
            new.push(out.stacked(leading.len()));
        }
        self.execute(py, job, &mut new)?;
        drop(new);
        if has_numbers {
            for array in made {
                *array = returned(array.clone())?;
            }
        }
        Ok(true)
    }

    /// The type and shape of each array of results, without running.
    pub fn describe<'py>(&self, py: Python<'py>, request: &mut Request<'py>) -> Result<Vec<(DType, Dims<usize>)>> {
        self.unwrap_sizes(&mut request.values)?;
        let (mut store, settings, mut held) =
            (Store::default(), self.settings.clone().shape(&request.shape), HeldMatrices::default());
        let (mut args, mut outs) = (Args::new(), Outs::new());
        // SAFETY: the request holds the arrays for longer than the store lives.
        if !unsafe { store.take(self.function.inputs(), &mut request.values, &[], &mut args, &mut outs)? } {
            return Err(not_native().into());
        }
        let job = self.prepare(py, &args, &settings, &request.values, &[], &mut held)?;
        Ok(self.results.describe(&job).collect())
    }

    /// Makes a plain integer of each of NumPy's that a slice, a shape or a shift is computed from.
    #[inline(always)]
    fn unwrap_sizes(&self, values: &mut [Bound<PyAny>]) -> PyResult<()> {
        for &input in &self.shaping_inputs {
            let value = memory::scalar_as_array(&values[input])?.unwrap_or_else(|| values[input].clone());
            let is_integer = |dtype: DType| dtype.is_signed() || dtype.is_unsigned();
            if NumpyArray::of(&value)
                .is_some_and(|array| array.shape().is_empty() && array.dtype().is_some_and(is_integer))
            {
                values[input] = value.call_method0("item")?;
            }
        }
        Ok(())
    }

    /// The job for a call with these `values`.
    #[inline(always)]
    fn prepare<'a>(
        &'a self,
        py: Python,
        args: &'a [ArgRef<'a>],
        settings: &'a Call<'a>,
        values: &[Bound<PyAny>],
        types: &[DType],
        held: &'a mut HeldMatrices,
    ) -> Result<Job<'a>> {
        let job = if types.is_empty() && self.results.has_matrix() {
            // Unifying the types of thousands of entries takes longer than computing them, so the last call's are kept.
            held.last = self.last_matrices.try_lock().ok().and_then(|last| last.clone());
            match held.last.as_ref().and_then(|last| last.job(args, settings).ok()) {
                Some(job) => Ok(job),
                None => held.new.insert(self.prepare_matrices(py, args, settings, values)?).job(args, settings),
            }
        } else if self.function.size() >= LARGE_GRAPH {
            threads::detached(py, || self.program.evaluator().job(args, settings, types))
        } else {
            self.program.evaluator().job(args, settings, types)
        };
        job.map_err(|error| self.raise(error))
    }

    /// Prepares a call in which each matrix has one type for all its entries.
    fn prepare_matrices(
        &self,
        py: Python,
        args: &[ArgRef],
        settings: &Call,
        values: &[Bound<PyAny>],
    ) -> Result<Arc<Prepared>> {
        let is_double = |array: Memory| array.dtype.part() != DType::F32 && array.dtype.size() > 2;
        let double = memory::arrays_among(values).any(is_double);
        let prepared = threads::detached(py, || {
            let own = Prepared::for_args(self.program.evaluator(), args, settings, &[])?;
            self.results
                .unify(&own, double)
                .map_or(Ok(own), |types| Prepared::for_args(self.program.evaluator(), args, settings, &types))
        });
        let prepared = prepared.map_err(|error| self.raise(error))?;
        // The lock is held only with the GIL, so it is free unless a thread has panicked.
        if let Ok(mut last) = self.last_matrices.try_lock() {
            *last = Some(prepared.clone());
        }
        Ok(prepared)
    }

    /// Runs a job: at once if it is tiny, and otherwise with the pool and a monitor.
    #[inline(always)]
    pub fn execute(&self, py: Python, job: Job, outs: &mut [OutRef]) -> Result<()> {
        if job.points().saturating_mul(self.work) < WORTH_DETACHING || self.expected_seconds(&job) < BRIEF_SECONDS {
            return job.alone().write(outs).map_err(|error| self.raise(error));
        }
        let (pool, monitor) = (threads::pool(py)?, Monitor::new());
        let job = job.pool(&pool).monitor(&monitor);
        self.execute_detached(py, &job, outs, &monitor)
    }

    #[inline]
    fn expected_seconds(&self, job: &Job) -> f32 {
        f32::from_bits(self.pace.load(Relaxed)) * job.points() as f32
    }

    /// Runs a job without the GIL, and if it may be long, in a way that Ctrl-C can stop.
    fn execute_detached(&self, py: Python, job: &Job, outs: &mut [OutRef], monitor: &Monitor) -> Result<()> {
        let points = job.points();
        let timed = || {
            let started = Instant::now();
            job.write(outs)?;
            // A loop that ended early says nothing of the next run.
            if self.work == self.function.size() {
                self.pace.store((started.elapsed().as_secs_f32() / points as f32).to_bits(), Relaxed);
            }
            Ok(())
        };
        let outcome = match self.expected_seconds(job) > threads::PATIENCE.as_secs_f32() {
            true => threads::interruptible(py, monitor, timed)?,
            false => threads::detached(py, timed),
        };
        outcome.map_err(|error| self.raise(error))?;
        Ok(warn_of_fallback(py, monitor)?)
    }
}

pub fn not_native() -> PyErr {
    PyTypeError::new_err("the arguments must be plain numbers and NumPy arrays")
}
