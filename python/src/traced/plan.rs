//! The work of one trace: compiled functions that run in order, on views of the call's arrays and of new ones.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use pointfuse::{ArgRef, Evaluate, OutRef, Prepared};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use smallvec::SmallVec;

use super::arrays::{Layout, Slots, Source, Start};
use super::from_tuple;
use super::returned::Returned;
use crate::error::Result;
use crate::function::Compiled;
use crate::memory::{self, NumpyArray};
use crate::results;
use crate::run::not_native;

/// So many runs pass between two looks for signals. A long run looks for them itself.
const RUNS_BETWEEN_SIGNALS: usize = 16;

/// A function, and the layouts that it runs on.
struct Routine {
    callee: Callee,
    /// An input without a layout is a plain number.
    inputs: Vec<Option<Layout>>,
    outputs: Vec<Layout>,
}

from_tuple!(Routine { callee, inputs, outputs });

#[derive(FromPyObject)]
enum Callee {
    Compiled(Py<Compiled>),
    /// It takes the inputs and then the outputs, as NumPy arrays. If it has one output, which is a new array, it may
    /// return an array to take the place of that.
    Python(Py<PyAny>),
}

/// One call of a routine.
struct Run {
    routine: usize,
    /// Where each of its inputs starts, and then each of its outputs.
    starts: Vec<Start>,
}

from_tuple!(Run { routine, starts });

/// All the work of one trace. It may be run only on arrays that have the layouts of those that it was made with.
#[pyclass(frozen, module = "pointfuse._native")]
pub struct Plan {
    sources: Vec<Source>,
    /// Each with its call as it was first prepared. A function's own cache would lose some of a long plan's layouts.
    routines: Vec<(Routine, OnceLock<Arc<Prepared>>)>,
    runs: Vec<Run>,
    returned: Returned,
}

#[pymethods]
impl Plan {
    #[new]
    fn new(
        py: Python,
        found: Vec<Bound<PyAny>>,
        sources: Vec<Source>,
        routines: Vec<Routine>,
        runs: Vec<Run>,
        returned: Returned,
    ) -> PyResult<Plan> {
        let reaches: Vec<_> = sources.iter().map(|source| source.reach(py, &found)).collect();
        let fits = |layout: &Layout, Start { slot, offset }: Start| {
            let (own, offset) = (layout.reach(), offset as i128);
            let is_within = |all: &Range<i128>| all.start <= own.start + offset && own.end + offset <= all.end;
            reaches[slot].as_ref().is_some_and(|all| own.is_empty() || is_within(all))
        };
        let run_fits = |Run { routine, starts }: &Run| {
            routines[*routine]
                .layouts()
                .zip(starts)
                .all(|(layout, &start)| layout.is_none_or(|layout| fits(layout, start)))
        };
        if !runs.iter().all(run_fits) || !returned.has_only_views_that(&fits) {
            return Err(PyValueError::new_err("a view reaches outside its array"));
        }
        let routines = routines.into_iter().map(|routine| (routine, OnceLock::new())).collect();
        Ok(Plan { sources, routines, runs, returned })
    }

    /// Runs on the objects that it was made with.
    fn run<'py>(&self, py: Python<'py>, found: Vec<Bound<'py, PyAny>>) -> Result<Bound<'py, PyAny>> {
        self.call(py, &found)
    }
}

impl Plan {
    /// Does the work, and gives what the function returns.
    pub fn call<'py>(&self, py: Python<'py>, found: &[Bound<'py, PyAny>]) -> Result<Bound<'py, PyAny>> {
        let mut slots = Slots::new();
        for source in &self.sources {
            slots.push(source.get(py, found)?);
        }
        for (done, Run { routine, starts }) in self.runs.iter().enumerate() {
            if done % RUNS_BETWEEN_SIGNALS == RUNS_BETWEEN_SIGNALS - 1 {
                py.check_signals()?;
            }
            let (routine, prepared) = &self.routines[*routine];
            match &routine.callee {
                Callee::Compiled(function) => routine.run_compiled(py, function.get(), prepared, starts, &slots)?,
                Callee::Python(function) => routine.run_python(function.bind(py), starts, &mut slots)?,
            }
        }
        Ok(self.returned.make(py, &slots)?)
    }

    /// Whether it returns an array with these bytes.
    pub fn gives<'py>(&self, py: Python<'py>, found: &[Bound<'py, PyAny>], expected: &[u8]) -> Result<bool> {
        let result = self.call(py, found)?;
        let array = NumpyArray::of(&result).ok_or_else(not_native)?;
        let bytes = array.supported_dtype("a decision")?.size() * array.shape().iter().product::<usize>();
        // SAFETY: the plan of a decision returns a new array without gaps, and has written all of it.
        Ok(unsafe { std::slice::from_raw_parts(array.first(), bytes) } == expected)
    }
}

impl Routine {
    /// Those of the inputs, and then of the outputs.
    fn layouts(&self) -> impl Iterator<Item = Option<&Layout>> {
        self.inputs.iter().map(Option::as_ref).chain(self.outputs.iter().map(Some))
    }

    #[inline]
    fn run_compiled(
        &self,
        py: Python,
        compiled: &Compiled,
        prepared: &OnceLock<Arc<Prepared>>,
        starts: &[Start],
        slots: &Slots,
    ) -> Result<()> {
        let Routine { inputs, outputs, .. } = self;
        let (mut args, mut outs) = (SmallVec::<[ArgRef; 12]>::new(), SmallVec::<[OutRef; 4]>::new());
        for (input, start) in inputs.iter().zip(starts) {
            args.push(match input {
                None => memory::scalar(&slots[start.slot])?.ok_or_else(not_native)?.into(),
                // SAFETY: the guards have seen the layout that the view was checked against, and `slots` holds the array.
                Some(Layout { element, shape, strides }) => unsafe {
                    ArgRef::from_raw(start.address(slots), element.dtype, element.is_swapped, shape, strides)
                },
            });
        }
        for (Layout { element, shape, strides }, start) in outputs.iter().zip(&starts[inputs.len()..]) {
            // SAFETY: likewise. They have also seen that it can be written, and the outputs of one run share no byte.
            outs.push(unsafe {
                OutRef::from_raw(start.address(slots), element.dtype, element.is_swapped, shape, strides)
            });
        }
        let (evaluator, settings) = (compiled.program.evaluator(), &compiled.settings);
        let types = || outputs.iter().map(|layout| layout.element.dtype).collect::<results::Types>();
        let prepared = match prepared.get() {
            Some(prepared) => prepared,
            None => {
                let made = Prepared::for_args(evaluator, &args, settings, &types())?;
                prepared.get_or_init(|| made)
            }
        };
        // An integer may need a wider type than it did the first time.
        let job = prepared.job(&args, settings).or_else(|_| evaluator.job(&args, settings, &types()))?;
        compiled.execute(py, job, &mut outs)
    }

    fn run_python<'py>(&self, function: &Bound<'py, PyAny>, starts: &[Start], slots: &mut Slots<'py>) -> PyResult<()> {
        let Routine { inputs, outputs, .. } = self;
        let argument = |(at, (layout, &start)): (usize, (Option<&Layout>, &Start))| match layout {
            Some(layout) => layout.view(start, slots, at >= inputs.len()),
            None => Ok(slots[start.slot].clone()),
        };
        let arguments = self.layouts().zip(starts).enumerate().map(argument).collect::<PyResult<Slots>>()?;
        let made = function.call1(PyTuple::new(function.py(), arguments)?)?;
        let (Some(array), [layout], Some(&start)) = (NumpyArray::of(&made), &outputs[..], starts.last()) else {
            return Ok(());
        };
        if layout.can_be(array)
            && start.offset == 0
            && NumpyArray::of(&slots[start.slot]).is_some_and(|old| layout.fills(old))
        {
            slots[start.slot] = made;
            return Ok(());
        }
        layout.view(start, slots, true)?.set_item(made.py().Ellipsis(), made)
    }
}
