//! One call of a compiled function.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use pointfuse::{Call, DType, DeviceProgram, Evaluate, Job, Monitor, Scalar, ViewMut};
use pyo3::exceptions::{PyRuntimeWarning, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyList, PyTuple};
use smallvec::SmallVec;

use crate::error::{Result, warn};
use crate::function::Compiled;
use crate::kept::Kept;
use crate::memory::{self, Dims, Memory};
use crate::results::{Objects, Types, returned};
use crate::{flat, lent, threads};

/// The operations, over all points, from which a run is worth giving up the GIL for.
pub const WORTH_DETACHING: usize = 1 << 15;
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

/// What the arguments of a call have in common.
#[derive(Default)]
struct Survey {
    /// The greatest extent of each axis, the last axis first.
    extents: Dims<usize>,
    /// Whether any holds numbers that single precision does not.
    double: bool,
    /// How many of the arguments, plain numbers included, are `f64`.
    floats: usize,
    /// The first with the most axes that does not repeat along any, if it has several.
    model: Option<Memory>,
}

impl Survey {
    fn cover(&mut self, shape: &[usize]) {
        self.extents.resize(self.extents.len().max(shape.len()), 1);
        self.extents.iter_mut().zip(shape.iter().rev()).for_each(|(most, &extent)| *most = extent.max(*most));
    }

    fn add(&mut self, array: Memory) {
        self.cover(&array.shape);
        self.floats += usize::from(array.dtype == DType::F64);
        self.double |= array.dtype.part() != DType::F32 && array.dtype.size() > 2;
        let axes = self.model.as_ref().map_or(1, |model| model.shape.len());
        if array.shape.len() > axes && !array.strides.contains(&0) {
            self.model = Some(array);
        }
    }

    fn points(&self) -> usize {
        self.extents.iter().fold(1, |points, &extent| points.saturating_mul(extent))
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
        if let Some(arrays) = self.point.run(py, self, request)? {
            return Ok(Some(arrays));
        }
        if let Some(arrays) = flat::run(py, self, request)? {
            return Ok(Some(arrays));
        }
        let (pool, monitor, program) = (threads::pool(py)?, Monitor::new(), &self.program);
        let Request { values, out, seed, shape, shard } = request;
        let mut survey = Survey::default();
        let Some(mut call) = self.bind(values, &mut survey)? else { return Ok(None) };
        let mut given: SmallVec<[Memory; 1]> = SmallVec::new();
        for array in out.iter().flatten() {
            let Some(memory) = Memory::of(array, "out")? else { return Ok(None) };
            for earlier in &given {
                if memory.overlaps(earlier, py)? {
                    return Err(PyValueError::new_err("the arrays of `out` overlap one another").into());
                }
            }
            given.push(memory);
        }
        // SAFETY: the request holds the arrays until the run has ended.
        let mut views = unsafe { self.results.views(&given)? };
        // As in NumPy, the inputs broadcast to `out`.
        let shape = match views.first() {
            Some(view) if shape.is_empty() && !self.function.has_reductions() => view.shape(),
            _ => shape,
        };
        survey.cover(shape);
        call = call.shape(shape).pool(&pool);
        let points = survey.points();
        let is_tiny = points.saturating_mul(self.work) < WORTH_DETACHING;
        if !is_tiny {
            call = call.monitor(&monitor);
        }
        if let Some(seed) = *seed {
            call = call.seed(seed);
        }
        if let Some((origin, whole)) = shard {
            call = call.shard(origin, whole);
        }
        let types: Types = views.iter().map(ViewMut::dtype).collect();
        let job = self.prepare(py, program, &call, &types, &survey)?;
        let execute = |views: &mut [ViewMut]| match is_tiny {
            true => job.run_into(views).map_err(|error| self.raise(error)),
            false => self.execute(py, &job, views, points, &monitor),
        };
        if let Some(arrays) = out {
            execute(&mut views)?;
            return Ok(Some(std::mem::take(arrays)));
        }
        let mut arrays = self.results.allocate(py, &job, survey.model.as_ref())?;
        for array in &arrays {
            given.push(Memory::of(array, "the result")?.ok_or_else(not_native)?);
        }
        // SAFETY: the arrays are new, and live until the run has ended.
        let mut views = unsafe { self.results.views(&given)? };
        execute(&mut views)?;
        if survey.floats == self.keys.len() {
            self.point.learn(self, &job);
        }
        for (array, _) in arrays.iter_mut().zip(&given).filter(|(_, memory)| memory.shape.is_empty()) {
            *array = returned(array.clone())?;
        }
        Ok(Some(arrays))
    }

    /// The type and shape of each array of results, without running.
    pub fn describe<'py>(&self, py: Python<'py>, request: &mut Request<'py>) -> Result<Bound<'py, PyList>> {
        let (program, mut survey) = (&self.program, Survey::default());
        let call = self.bind(&mut request.values, &mut survey)?.ok_or_else(not_native)?.shape(&request.shape);
        let job = self.prepare(py, program, &call, &[], &survey)?;
        let described =
            |(dtype, shape): (_, Dims<usize>)| Ok((memory::descriptor(py, dtype), PyTuple::new(py, shape)?));
        let arrays = self.results.describe(&job).map(described).collect::<PyResult<Vec<_>>>()?;
        Ok(PyList::new(py, arrays)?)
    }

    /// A call with these values, or nothing if one is of another library's type.
    #[inline(always)]
    fn bind<'a>(&'a self, values: &'a mut [Bound<PyAny>], survey: &mut Survey) -> Result<Option<Call<'a>>> {
        let mut call = Call::new().contract(self.options.contract);
        if let Some(steps) = self.options.max_steps {
            call = call.step_cap(steps);
        }
        for (value, name) in values.iter_mut().zip(self.function.inputs()) {
            let key = (!self.positional).then_some(&**name);
            let array = if let Some(array) = Memory::of(value, name)? {
                array
            } else if let Some(number) = memory::scalar(value)? {
                survey.floats += usize::from(matches!(number, Scalar::Float(_)));
                call.push(key, number.into());
                continue;
            } else if let Some(array) = memory::scalar_as_array(value)? {
                *value = array;
                Memory::of(value, name)?.ok_or_else(not_native)?
            } else {
                return Ok(None);
            };
            // SAFETY: `values` holds the array for `'a`.
            call.push(key, unsafe { array.arg()? });
            survey.add(array);
        }
        Ok(Some(call))
    }

    #[inline(always)]
    fn prepare<'a>(
        &self,
        py: Python,
        program: &'a DeviceProgram,
        call: &'a Call<'a>,
        types: &[DType],
        survey: &Survey,
    ) -> Result<Job<'a>> {
        let double = survey.double;
        if self.function.size() < LARGE_GRAPH && !self.results.has_matrix() {
            return program.prepare(call, types).map_err(|error| self.raise(error));
        }
        let prepare = || {
            let job = program.prepare(call, types)?;
            match types.is_empty().then(|| self.results.unify(&job, double)).flatten() {
                Some(types) => program.prepare(call, &types),
                None => Ok(job),
            }
        };
        let job = if self.function.size() < LARGE_GRAPH { prepare() } else { threads::detached(py, prepare) };
        job.map_err(|error| self.raise(error))
    }

    /// Runs a job without the GIL, and if it may be long, in a way that Ctrl-C can stop.
    fn execute(&self, py: Python, job: &Job, views: &mut [ViewMut], points: usize, monitor: &Monitor) -> Result<()> {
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
