//! The class `pointfuse.Function`.

use std::sync::atomic::AtomicU32;
use std::sync::{Arc, Mutex};

use numpy::PyArrayDescr;
use pointfuse::plan::ArgType;
use pointfuse::{Backend, Call, DeviceBackend, DeviceProgram, Expr, Function, Prepared};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyString, PyTuple};

use crate::compile::Options;
use crate::constants::{Constants, NULL};
use crate::detour::Detour;
use crate::error::{Raised, Result, raise};
use crate::evaluate::{look_up, rebound, with_columns_of};
use crate::memory::{self, Dims, NumpyArray};
use crate::results::{Objects, Results};
use crate::run::{Request, not_native};
use crate::signature::{Signature, Slots, unknown_keyword};
use crate::tables;
use crate::trace::Node;

/// The seconds that an operation is taken to need at a point, until a run has been timed.
const CAUTIOUS_PACE: f32 = 1e-9;

/// A compiled formula, made by `pointfuse.compile`.
///
/// Call it with a value for each of its `inputs`, by name or by position, or with a table that has them as columns.
/// It also takes `out`, `seed` and `shape`, as `evaluate` does. `str` gives its formula. It can be shared among threads
/// and pickled.
#[pyclass(frozen, dict, weakref, subclass, module = "pointfuse", name = "Function")]
pub struct Compiled {
    pub function: Function,
    pub options: Options,
    /// Those of the options that are settings of a call.
    pub settings: Call<'static>,
    pub signature: Signature,
    pub results: Results,
    /// The inputs' names, to look up in mappings.
    pub keys: Vec<Py<PyString>>,
    /// What it was parsed from, if anything.
    pub text: Option<Box<str>>,
    /// The constants that this text may read. Binding any other would not change what it means.
    pub constants: Constants,
    /// The inputs that bound slices and the like, which the library takes only as plain integers.
    pub shaping_inputs: Vec<usize>,
    /// The most operations that a point can take.
    pub work: usize,
    /// The seconds that a point is expected to take, as the bits of an `f32`.
    pub pace: AtomicU32,
    /// The last call that was prepared, if the results include a matrix.
    pub last_matrices: Mutex<Option<Arc<Prepared>>>,
    pub program: DeviceProgram,
    pub detour: Detour,
}

impl Compiled {
    /// The types of arguments that are plain numbers and NumPy arrays.
    fn types_of(&self, values: &[Bound<PyAny>]) -> PyResult<Vec<ArgType>> {
        let type_of = |(input, (value, name)): (usize, (&Bound<PyAny>, &String))| match NumpyArray::of(value) {
            Some(array) => array.supported_dtype(name).map(ArgType::Array),
            None => Ok(self.function.scalar_type(input, memory::scalar(value)?.ok_or_else(not_native)?)),
        };
        values.iter().zip(self.function.inputs()).enumerate().map(type_of).collect()
    }

    pub fn new(py: Python, function: Function, options: Options) -> Result<Compiled> {
        let (outputs, work) = (function.outputs().len(), function.size().saturating_mul(function.most_repeats()));
        Ok(Compiled {
            program: options.backend.parse::<DeviceBackend>()?.create_program(&function)?,
            signature: Signature::of(py, &function)?,
            results: Results::plain(outputs, outputs > 1),
            keys: function.inputs().iter().map(|name| PyString::new(py, name).unbind()).collect(),
            text: None,
            constants: Constants::default(),
            shaping_inputs: if function.has_moves() { function.shaping_inputs() } else { Vec::new() },
            work,
            pace: AtomicU32::new((CAUTIOUS_PACE * work as f32).to_bits()),
            settings: options.max_steps.into_iter().fold(Call::new().contract(options.contract), Call::step_cap),
            last_matrices: Mutex::default(),
            detour: Detour::default(),
            function,
            options,
        })
    }

    /// The position of the input with this name.
    pub fn position(&self, name: &str) -> Option<usize> {
        self.signature.position(&self.function, name)
    }

    /// The exception for an error of this function.
    pub fn raise(&self, error: pointfuse::Error) -> Raised {
        raise(error, self.text.as_deref())
    }

    /// Runs with these arguments, and with the columns of `table` for the inputs that they leave out.
    #[inline(always)]
    fn bind_and_call<'py>(
        this: &Bound<'py, Self>,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
        table: Option<&Bound<'py, PyAny>>,
    ) -> Result<Bound<'py, PyAny>> {
        let (py, compiled) = (this.py(), this.get());
        let Compiled { function, signature, keys, .. } = compiled;
        // One argument too many is for an input that is named `null`.
        if !compiled.constants.is_empty()
            && args.len() > keys.len()
            && let Some(other) = rebound(py, compiled, NULL)?
        {
            return Self::call_instead(&other, args, kwargs, table);
        }
        let (mut slots, mut request) = (Slots::new(), Request::default());
        signature.by_position(function, args, &mut slots)?;
        let mut keywords = kwargs.map(|kwargs| kwargs.iter());
        while let Some((key, value)) = keywords.as_mut().and_then(Iterator::next) {
            let name: &str = key.extract()?;
            if let Some(position) = signature.position(function, name) {
                if slots[position].replace(value).is_some() {
                    return Err(PyTypeError::new_err(format!("`{name}` is given twice")).into());
                }
            } else if !request.set(compiled, name, &value)? {
                return match rebound(py, compiled, name)? {
                    Some(other) if args.is_empty() || name == NULL => Self::call_instead(&other, args, kwargs, table),
                    _ => Err(unknown_keyword(function, name).into()),
                };
            }
        }
        for ((slot, name), key) in slots.iter_mut().zip(function.inputs()).zip(keys) {
            if let (None, Some(table)) = (&slot, table) {
                *slot = look_up(table, key.bind(py))?;
            }
            let value = if slot.is_some() { slot.take() } else { signature.default_of(py, name)? };
            let lack = if table.is_some() { "the table has no column" } else { "no value is given for" };
            request.values.push(value.ok_or_else(|| PyTypeError::new_err(format!("{lack} `{name}`")))?);
        }
        Compiled::call(this, &mut request)
    }

    /// The same, for a function that takes the place of the one that was called. It keeps the usual call's code short.
    #[cold]
    #[inline(never)]
    fn call_instead<'py>(
        other: &Bound<'py, Self>,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
        table: Option<&Bound<'py, PyAny>>,
    ) -> Result<Bound<'py, PyAny>> {
        Self::bind_and_call(other, args, kwargs, table)
    }

    fn request<'py>(&self, values: Vec<Bound<'py, PyAny>>, shape: Vec<usize>) -> PyResult<Request<'py>> {
        if values.len() != self.keys.len() {
            return Err(PyTypeError::new_err("there must be a value for each input"));
        }
        Ok(Request { values: values.into(), shape: shape.into(), ..Request::default() })
    }
}

#[pymethods]
impl Compiled {
    #[pyo3(signature = (*args, **kwargs))]
    fn __call__<'py>(
        this: &Bound<'py, Self>,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> Result<Bound<'py, PyAny>> {
        match tables::given_alone(this, args, kwargs)? {
            None => Compiled::bind_and_call(this, args, kwargs, None),
            Some(table) => {
                let this = with_columns_of(this.clone(), &table)?;
                Compiled::call_instead(&this, &PyTuple::empty(this.py()), kwargs, Some(&table))
            }
        }
    }

    /// The names of the inputs, in the order of positional arguments.
    #[getter]
    fn inputs<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, &self.keys)
    }

    /// The names of the outputs.
    #[getter]
    fn outputs<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.function.outputs())
    }

    /// Gives it the `__signature__` and `__name__` that libraries for fitting ask a model for. The class has neither.
    fn __getattr__<'py>(this: &Bound<'py, Self>, name: &str) -> PyResult<Bound<'py, PyAny>> {
        this.py().import("pointfuse._compile")?.call_method1("attribute", (this, name))
    }

    /// The function as a `scipy.LowLevelCallable`, which SciPy calls on the CPU without going through Python.
    ///
    /// `caller` names what takes it: `quad`, which also stands for `dblquad`, `tplquad` and `nquad`, or ndimage's
    /// `generic_filter` or `geometric_transform`.
    #[pyo3(signature = (caller="quad"))]
    fn low_level<'py>(&self, py: Python<'py>, caller: &str) -> Result<Bound<'py, PyAny>> {
        crate::low_level::callable(py, self, caller)
    }

    /// The back end that it was compiled for.
    #[getter]
    fn backend(&self) -> &str {
        &self.options.backend
    }

    /// The formula, as text that compiles to the same function.
    fn __str__(&self, py: Python) -> PyResult<String> {
        match &self.detour.dims[..] {
            [] => Ok(self.function.to_string()),
            dims => {
                py.import("pointfuse._dims")?.call_method1("with_names", (self.function.to_string(), dims))?.extract()
            }
        }
    }

    fn __repr__(&self) -> String {
        let shown =
            |names: &[String]| if names.len() > 8 { format!("{} values", names.len()) } else { names.join(", ") };
        let (inputs, outputs) = (shown(self.function.inputs()), shown(self.function.outputs()));
        format!("<pointfuse.Function ({inputs}) -> {outputs} on {}>", self.options.backend)
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let stored = serde_json::to_string(&self.function).expect("a function is stored as a number and a string");
        let restore = py.import("pointfuse._compile")?.getattr("restore")?;
        Ok((restore, (stored, &self.options, self._form(py)?)).into_pyobject(py)?.into_any())
    }

    /// The arguments of `_with_form` that give this function's way of taking and returning values.
    #[getter]
    fn _form<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let leading = self._leading(py)?;
        let Compiled { results, signature, detour, .. } = self;
        (leading, results.several, &signature.groups, &signature.defaults, &detour.dims, &detour.recording)
            .into_pyobject(py)
    }

    /// The same graph, with other ways of taking and returning values, and perhaps other options.
    #[pyo3(signature = (leading, several, groups=Vec::new(), defaults=None, dims=Vec::new(), recording=None, *, options=None))]
    #[allow(clippy::too_many_arguments)]
    fn _with_form(
        &self,
        py: Python,
        leading: Vec<Vec<usize>>,
        several: bool,
        groups: Vec<Option<usize>>,
        defaults: Option<Py<PyDict>>,
        dims: Vec<String>,
        recording: Option<Bound<PyAny>>,
        options: Option<Options>,
    ) -> Result<Compiled> {
        let size = |axes: &Vec<usize>| axes.iter().try_fold(1_usize, |size, &extent| size.checked_mul(extent));
        let outputs =
            leading.iter().try_fold(0_usize, |sum, axes| sum.checked_add(size(axes).filter(|&size| size > 0)?));
        if outputs != Some(self.function.outputs().len()) {
            return Err(PyValueError::new_err("the results must hold each output once, and none may be empty").into());
        }
        Ok(Compiled {
            results: Results { leading: leading.into_iter().map(Dims::from_vec).collect(), several, flags: 0 },
            signature: Signature::of(py, &self.function)?.with(groups, defaults),
            detour: Detour::new(dims, recording)?,
            text: self.text.clone(),
            constants: self.constants,
            ..Compiled::new(py, self.function.clone(), options.unwrap_or_else(|| self.options.clone()))?
        })
    }

    #[getter]
    fn _options(&self) -> &Options {
        &self.options
    }

    #[getter]
    fn _dims(&self) -> &[String] {
        &self.detour.dims
    }

    #[getter]
    fn _recording(&self) -> Option<&Py<PyAny>> {
        self.detour.recording.as_ref()
    }

    /// The leading axes of each result, which it has if it is a matrix.
    #[getter]
    fn _leading<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyTuple>>> {
        self.results.leading.iter().map(|axes| PyTuple::new(py, axes)).collect()
    }

    #[getter]
    fn _has_matrix(&self) -> bool {
        self.results.has_matrix()
    }

    #[getter]
    fn _groups(&self) -> &[Option<usize>] {
        &self.signature.groups
    }

    #[getter]
    fn _defaults(&self, py: Python) -> Py<PyDict> {
        self.signature.defaults.as_ref().map_or_else(|| PyDict::new(py).unbind(), |defaults| defaults.clone_ref(py))
    }

    #[getter]
    fn _several(&self) -> bool {
        self.results.several
    }

    #[getter]
    fn _is_random(&self) -> bool {
        self.function.is_random()
    }

    /// Whether it has a view, a look-up or a shift, or asks about a shape.
    #[getter]
    fn _has_moves(&self) -> bool {
        self.function.has_moves()
    }

    /// Whether each element of its results comes from the elements at the same position alone.
    #[getter]
    fn _is_element_wise(&self) -> bool {
        self.function.is_element_wise()
    }

    /// Whether it makes missing values or asks about them, whatever its arguments.
    #[getter]
    fn _has_missing_words(&self) -> bool {
        self.function.has_missing_words()
    }

    /// The list of results for plain numbers, NumPy arrays, Arrow's buffers and DLPack capsules; if `lent`, for CuPy's
    /// arrays and PyTorch's too.
    #[pyo3(signature = (values, out, seed, shape, shard, *, lent=false))]
    #[allow(clippy::too_many_arguments)]
    fn _run<'py>(
        &self,
        py: Python<'py>,
        values: Vec<Bound<'py, PyAny>>,
        out: Option<Vec<Bound<'py, PyAny>>>,
        seed: Option<u64>,
        shape: Vec<usize>,
        shard: Option<(Vec<usize>, Vec<usize>)>,
        lent: bool,
    ) -> Result<Vec<Bound<'py, PyAny>>> {
        let mut request = Request { seed, shard, ..self.request(values, shape)? };
        if let Some(arrays) = out {
            self.results.unpack(PyTuple::new(py, arrays)?.as_any(), request.out.insert(Objects::new()))?;
        }
        if lent {
            return Ok(crate::lent::run(self, py, &mut request)?.into_vec());
        }
        Ok(self.run_native(py, &mut request)?.into_vec())
    }

    /// The same with new results that are Arrow's buffers, unless Arrow cannot hold one of them.
    fn _run_to_buffers<'py>(
        &self,
        py: Python<'py>,
        values: Vec<Bound<'py, PyAny>>,
        seed: Option<u64>,
        shape: Vec<usize>,
        is_alone: bool,
    ) -> Result<Vec<Bound<'py, PyAny>>> {
        let mut request = Request { seed, gives_buffers: true, is_alone, ..self.request(values, shape)? };
        Ok(self.run_native(py, &mut request)?.into_vec())
    }

    /// The type and shape of each result of `_run`.
    fn _describe<'py>(
        &self,
        py: Python<'py>,
        values: Vec<Bound<'py, PyAny>>,
        shape: Vec<usize>,
    ) -> Result<Bound<'py, PyList>> {
        let (arrays, list) = (self.describe(py, &mut self.request(values, shape)?)?, PyList::empty(py));
        for (dtype, shape) in arrays {
            list.append((memory::descriptor(py, dtype)?, PyTuple::new(py, shape)?))?;
        }
        Ok(list)
    }

    /// The type of each output for plain numbers and NumPy arrays, whatever the shapes of those. If
    /// `unrounded`, it is `float32` for one that would be rounded to a half.
    #[pyo3(signature = (values, *, unrounded=false))]
    fn _output_types<'py>(
        &self,
        py: Python<'py>,
        values: Vec<Bound<'py, PyAny>>,
        unrounded: bool,
    ) -> Result<Vec<Bound<'py, PyArrayDescr>>> {
        let types_of_outputs = if unrounded { Function::unrounded_output_types } else { Function::output_types };
        let dtypes = types_of_outputs(&self.function, &self.types_of(&values)?)?;
        Ok(dtypes.into_iter().map(|dtype| memory::descriptor(py, dtype)).collect::<PyResult<_>>()?)
    }

    /// The function that takes one piece after another of the arguments that are `columns`, if there is one.
    fn _in_pieces(&self, py: Python, values: Vec<Bound<PyAny>>, columns: Vec<bool>) -> Result<Option<Compiled>> {
        let is_column = |input: usize| columns.get(input) == Some(&true);
        if !self.function.scans_in_pieces(is_column) {
            return Ok(None);
        }
        let function = self.function.in_pieces(&self.types_of(&values)?, is_column)?;
        Ok(Some(Compiled { text: self.text.clone(), ..Compiled::new(py, function, self.options.clone())? }))
    }

    /// The outputs for these arguments, in the function that is being traced.
    fn _apply(&self, arguments: Vec<PyRef<Node>>) -> Result<Vec<Node>> {
        let arguments: Vec<Expr> = arguments.iter().map(|node| node.0).collect();
        Ok(self.function.apply(&arguments)?.into_iter().map(Node).collect())
    }
}
