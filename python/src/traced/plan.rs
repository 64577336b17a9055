//! The work of one trace: compiled functions that run in order, on views of the call's arrays and of new ones.

use std::ops::Range;
use std::sync::OnceLock;

use numpy::npyffi::{NPY_ARRAY_OWNDATA, NPY_ARRAY_WRITEABLE, PY_ARRAY_API};
use pointfuse::{ArgRef, DType, Evaluate, OutRef, Prepared, View};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyList, PyTuple};
use smallvec::SmallVec;

use crate::error::Result;
use crate::function::Compiled;
use crate::kept::intern;
use crate::memory::{self, NumpyArray, new_array};
use crate::run::not_native;
use crate::{pool, results};

/// The object that each of a plan's sources has given.
type Slots<'py> = SmallVec<[Bound<'py, PyAny>; 12]>;

/// So many runs pass between two looks for signals. A long run looks for them itself.
const RUNS_BETWEEN_SIGNALS: usize = 16;

/// A type of elements. Python gives it as an array that has it.
#[derive(Clone, Copy)]
struct Element {
    dtype: DType,
    is_swapped: bool,
}

impl<'py> FromPyObject<'_, 'py> for Element {
    type Error = PyErr;

    fn extract(model: Borrowed<'_, 'py, PyAny>) -> PyResult<Element> {
        let array = NumpyArray::of(&model).ok_or_else(not_native)?;
        Ok(Element { dtype: array.supported_dtype("an array")?, is_swapped: array.is_swapped() })
    }
}

/// The type, the shape and the strides in bytes of an array.
#[derive(FromPyObject)]
struct Layout(Element, Vec<usize>, Vec<isize>);

/// Where an array starts: a slot, and an offset in bytes from the first element of the array in it.
#[derive(Clone, Copy, FromPyObject)]
struct Start(usize, isize);

impl Start {
    #[inline]
    fn address(self, slots: &Slots) -> *mut u8 {
        NumpyArray::of(&slots[self.0]).expect("the guards have seen an array").first().wrapping_offset(self.1)
    }
}

impl Layout {
    fn reach(&self) -> Range<i128> {
        View::reach(self.0.dtype, &self.1, &self.2)
    }

    fn bytes(&self) -> usize {
        self.0.dtype.size() * self.1.iter().product::<usize>()
    }

    /// Whether an array has this layout, and memory of its own that can be written.
    fn can_be(&self, array: NumpyArray) -> bool {
        (array.dtype(), array.is_swapped()) == (Some(self.0.dtype), self.0.is_swapped)
            && (array.shape(), array.strides()) == (&self.1[..], &self.2[..])
            && array.has(NPY_ARRAY_WRITEABLE | NPY_ARRAY_OWNDATA)
    }

    /// Whether it has all the bytes of an array.
    fn fills(&self, array: NumpyArray) -> bool {
        array.dtype().is_some_and(|dtype| View::reach(dtype, array.shape(), array.strides()) == self.reach())
    }

    /// A NumPy array that keeps the array in its slot alive. It can be written only if that one can.
    fn view<'py>(&self, start: Start, slots: &Slots<'py>, is_writable: bool) -> PyResult<Bound<'py, PyAny>> {
        let (Layout(element, shape, strides), base) = (self, &slots[start.0]);
        let py = base.py();
        // SAFETY: `Plan::new` has seen that it lies within `base`. `PyArray_SetBaseObject` takes over the reference.
        let view = unsafe {
            let view = new_array(py, element.dtype, shape, Some(strides), Some(start.address(slots)))?;
            if PY_ARRAY_API.PyArray_SetBaseObject(py, view.as_ptr().cast(), base.clone().into_ptr()) != 0 {
                return Err(PyErr::fetch(py));
            }
            view
        };
        if is_writable && NumpyArray::of(base).is_some_and(|base| base.has(NPY_ARRAY_WRITEABLE)) {
            view.call_method1(intern!(py, "setflags"), (true,))?;
        }
        match element.is_swapped {
            true => view.call_method1("view", (view.getattr("dtype")?.call_method0("newbyteorder")?,)),
            false => Ok(view),
        }
    }
}

/// Where a plan gets an array or a number.
enum Source {
    /// The object that the guards found at this position.
    Found(usize),
    /// The same, but a NumPy scalar becomes an array.
    Scalar(usize),
    /// A new array, whose strides leave no gaps.
    New(Layout),
    Constant(Py<PyAny>),
}

impl<'py> FromPyObject<'_, 'py> for Source {
    type Error = PyErr;

    fn extract(tuple: Borrowed<'_, 'py, PyAny>) -> PyResult<Source> {
        let first = tuple.get_item(1)?;
        Ok(match tuple.get_item(0)?.extract()? {
            "found" => Source::Found(first.extract()?),
            "scalar" => Source::Scalar(first.extract()?),
            "new" => Source::New(first.extract()?),
            "constant" => Source::Constant(first.unbind()),
            other => return Err(PyValueError::new_err(format!("`{other}` is no source"))),
        })
    }
}

impl Source {
    #[inline]
    fn get<'py>(&self, py: Python<'py>, found: &[Bound<'py, PyAny>]) -> PyResult<Bound<'py, PyAny>> {
        match self {
            Source::Found(position) => Ok(found[*position].clone()),
            Source::Scalar(position) => memory::scalar_as_array(&found[*position])?.ok_or_else(not_native),
            Source::New(layout @ Layout(element, shape, strides)) => {
                // SAFETY: `Plan::new` has seen that the strides stay within the memory that NumPy allocates.
                let allocate = || unsafe { new_array(py, element.dtype, shape, Some(strides), None) };
                if layout.bytes() < pointfuse::pool::LARGE { allocate() } else { pool::with_pool(py, allocate) }
            }
            Source::Constant(array) => Ok(array.bind(py).clone()),
        }
    }

    /// The bytes that its array has, counted from its first element.
    fn reach(&self, py: Python, found: &[Bound<PyAny>]) -> Option<Range<i128>> {
        match self {
            Source::New(layout) => {
                Some(layout.reach()).filter(|own| own.start == 0 && own.end <= layout.bytes() as i128)
            }
            _ => {
                let object = self.get(py, found).ok()?;
                let array = NumpyArray::of(&object)?;
                Some(View::reach(array.dtype()?, array.shape(), array.strides()))
            }
        }
    }
}

/// A function, and the layouts that it runs on. An input without one is a plain number.
#[derive(FromPyObject)]
struct Routine(Callee, Vec<Option<Layout>>, Vec<Layout>);

#[derive(FromPyObject)]
enum Callee {
    Compiled(Py<Compiled>),
    /// It takes the inputs and then the outputs, as NumPy arrays. If it has one output, which is a new array, it may
    /// return an array to take the place of that.
    Python(Py<PyAny>),
}

/// The number of a routine, and where each of its inputs and then each of its outputs starts.
#[derive(FromPyObject)]
struct Run(usize, Vec<Start>);

/// How to make what the function returns.
enum Returned {
    Constant(Py<PyAny>),
    /// The object in a slot.
    Whole(usize),
    /// A view, and whether it may be written.
    View(Layout, Start, bool),
    /// The one element of the array in a slot, as NumPy's scalar or as Python's number.
    Scalar(usize),
    Number(usize),
    Tuple(Vec<Returned>),
    List(Vec<Returned>),
    /// What a Python function makes of other results.
    Made(Py<PyAny>, Vec<Returned>),
}

impl<'py> FromPyObject<'_, 'py> for Returned {
    type Error = PyErr;

    fn extract(tuple: Borrowed<'_, 'py, PyAny>) -> PyResult<Returned> {
        let first = tuple.get_item(1)?;
        Ok(match tuple.get_item(0)?.extract()? {
            "constant" => Returned::Constant(first.unbind()),
            "whole" => Returned::Whole(first.extract()?),
            "view" => Returned::View(first.extract()?, tuple.get_item(2)?.extract()?, tuple.get_item(3)?.extract()?),
            "scalar" => Returned::Scalar(first.extract()?),
            "number" => Returned::Number(first.extract()?),
            "tuple" => Returned::Tuple(first.extract()?),
            "list" => Returned::List(first.extract()?),
            "made" => Returned::Made(first.unbind(), tuple.get_item(2)?.extract()?),
            other => return Err(PyValueError::new_err(format!("`{other}` is no kind of result"))),
        })
    }
}

impl Returned {
    fn make<'py>(&self, py: Python<'py>, slots: &Slots<'py>) -> PyResult<Bound<'py, PyAny>> {
        let all = |items: &[Returned]| items.iter().map(|item| item.make(py, slots)).collect::<PyResult<Slots>>();
        match self {
            Returned::Constant(object) => Ok(object.bind(py).clone()),
            Returned::Whole(slot) => Ok(slots[*slot].clone()),
            Returned::View(layout, start, is_writable) => layout.view(*start, slots, *is_writable),
            Returned::Scalar(slot) => results::returned(slots[*slot].clone()),
            Returned::Number(slot) => slots[*slot].call_method0(intern!(py, "item")),
            Returned::Tuple(items) => Ok(PyTuple::new(py, all(items)?)?.into_any()),
            Returned::List(items) => Ok(PyList::new(py, all(items)?)?.into_any()),
            Returned::Made(maker, items) => maker.bind(py).call1(PyTuple::new(py, all(items)?)?),
        }
    }

    fn has_only_views_that(&self, fit: &impl Fn(&Layout, Start) -> bool) -> bool {
        match self {
            Returned::View(layout, start, _) => fit(layout, *start),
            Returned::Tuple(items) | Returned::List(items) | Returned::Made(_, items) => {
                items.iter().all(|item| item.has_only_views_that(fit))
            }
            _ => true,
        }
    }
}

/// All the work of one trace. It may be run only on arrays that have the layouts of those that it was made with.
#[pyclass(frozen, module = "pointfuse._native")]
pub struct Plan {
    sources: Vec<Source>,
    /// Each with its call as it was first prepared. A function's own cache would lose some of a long plan's layouts.
    routines: Vec<(Routine, OnceLock<Prepared>)>,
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
        let fits = |layout: &Layout, Start(slot, offset): Start| {
            let (own, offset) = (layout.reach(), offset as i128);
            let is_within = |all: &Range<i128>| all.start <= own.start + offset && own.end + offset <= all.end;
            reaches[slot].as_ref().is_some_and(|all| own.is_empty() || is_within(all))
        };
        let run_fits = |Run(routine, starts): &Run| {
            let Routine(_, inputs, outputs) = &routines[*routine];
            let layouts = inputs.iter().map(Option::as_ref).chain(outputs.iter().map(Some));
            layouts.zip(starts).all(|(layout, &start)| layout.is_none_or(|layout| fits(layout, start)))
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
        for (done, Run(routine, starts)) in self.runs.iter().enumerate() {
            if done % RUNS_BETWEEN_SIGNALS == RUNS_BETWEEN_SIGNALS - 1 {
                py.check_signals()?;
            }
            let (routine, prepared) = &self.routines[*routine];
            match &routine.0 {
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
    #[inline]
    fn run_compiled(
        &self,
        py: Python,
        compiled: &Compiled,
        prepared: &OnceLock<Prepared>,
        starts: &[Start],
        slots: &Slots,
    ) -> Result<()> {
        let Routine(_, inputs, outputs) = self;
        let (mut args, mut outs) = (SmallVec::<[ArgRef; 12]>::new(), SmallVec::<[OutRef; 4]>::new());
        for (input, start) in inputs.iter().zip(starts) {
            args.push(match input {
                None => memory::scalar(&slots[start.0])?.ok_or_else(not_native)?.into(),
                // SAFETY: the guards have seen the layout that the view was checked against, and `slots` holds the array.
                Some(Layout(element, shape, strides)) => unsafe {
                    ArgRef::from_raw(start.address(slots), element.dtype, element.is_swapped, shape, strides)
                },
            });
        }
        for (Layout(element, shape, strides), start) in outputs.iter().zip(&starts[inputs.len()..]) {
            // SAFETY: likewise. They have also seen that it can be written, and the outputs of one run share no byte.
            outs.push(unsafe {
                OutRef::from_raw(start.address(slots), element.dtype, element.is_swapped, shape, strides)
            });
        }
        let (evaluator, settings) = (compiled.program.evaluator(), &compiled.settings);
        let types = || outputs.iter().map(|layout| layout.0.dtype).collect::<results::Types>();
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
        let Routine(_, inputs, outputs) = self;
        let layouts = inputs.iter().map(Option::as_ref).chain(outputs.iter().map(Some));
        let argument = |(at, (layout, &start)): (usize, (Option<&Layout>, &Start))| match layout {
            Some(layout) => layout.view(start, slots, at >= inputs.len()),
            None => Ok(slots[start.0].clone()),
        };
        let arguments = layouts.zip(starts).enumerate().map(argument).collect::<PyResult<Slots>>()?;
        let made = function.call1(PyTuple::new(function.py(), arguments)?)?;
        let (Some(array), [layout], Some(&start)) = (NumpyArray::of(&made), &outputs[..], starts.last()) else {
            return Ok(());
        };
        if layout.can_be(array) && start.1 == 0 && NumpyArray::of(&slots[start.0]).is_some_and(|old| layout.fills(old))
        {
            slots[start.0] = made;
            return Ok(());
        }
        layout.view(start, slots, true)?.set_item(made.py().Ellipsis(), made)
    }
}
