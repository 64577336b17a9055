//! Calls with CuPy arrays and PyTorch tensors, which are read and written where they are.

use std::ops::Range;

use pointfuse::DType;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict, PyFloat, PyInt, PyTuple, PyType};
use smallvec::SmallVec;

use crate::dlpack;
use crate::error::Result;
use crate::function::Compiled;
use crate::kept::{Kept, intern};
use crate::memory::{NumpyArray, descriptor};
use crate::results::Objects;
use crate::run::Request;

/// An owner that lends an array for this stream makes it wait for the caller's current one. Our own work waits
/// for it in turn, and has ended when a call returns.
const LEGACY_DEFAULT_STREAM: usize = 1;

/// A library that has been imported, and whose arrays can be results.
struct Library {
    name: Name,
    module: Py<PyAny>,
    class: Py<PyType>,
    /// For CuPy, the keywords of `__dlpack__`. For PyTorch, those of `new_empty` by the name of each type.
    keywords: Py<PyDict>,
}

#[derive(Clone, Copy, PartialEq)]
enum Name {
    CuPy,
    Torch,
}

/// An array of a [`Library`], and the CUDA device that holds it unless the host does.
pub struct Lent<'py> {
    array: Bound<'py, PyAny>,
    library: &'static Library,
    device: Option<usize>,
}

impl Library {
    /// The one whose array this is. It imports nothing: an array cannot be from a library that is not loaded.
    fn of(value: &Bound<PyAny>) -> PyResult<Option<&'static Library>> {
        static LOADED: [Kept<Library>; 2] = [const { Kept::new() }; 2];
        let (py, kind) = (value.py(), value.get_type());
        let owns = |library: &&Library| kind.is_subclass(library.class.bind(py)).unwrap_or(false);
        let exact = LOADED.iter().filter_map(|loaded| loaded.get(py)).find(|library| kind.is(&library.class));
        if exact.is_some() || is_plain(value) {
            return Ok(exact);
        }
        let modules = py.import(intern!(py, "sys"))?.getattr(intern!(py, "modules"))?;
        for (loaded, (name, module, class)) in
            LOADED.iter().zip([(Name::CuPy, "cupy", "ndarray"), (Name::Torch, "torch", "Tensor")])
        {
            if loaded.get(py).is_none()
                && let Ok(module) = modules.get_item(module)
                && let Ok(class) = module.getattr(class)
            {
                let keywords = (name == Name::CuPy).then_some(("stream", LEGACY_DEFAULT_STREAM)).into_py_dict(py)?;
                let (module, class) = (module.unbind(), class.cast_into::<PyType>()?.unbind());
                loaded.get_or_init(py, || Library { name, module, class, keywords: keywords.unbind() });
            }
        }
        Ok(LOADED.iter().filter_map(|loaded| loaded.get(py)).find(owns))
    }

    /// Puts a capsule of the array in its place. `name` is what an error calls it.
    fn borrow<'py>(&'static self, value: &mut Bound<'py, PyAny>, name: &str, is_output: bool) -> PyResult<Lent<'py>> {
        let py = value.py();
        let (capsule, storage) = if self.name == Name::CuPy {
            // CuPy orders the current device's stream, whichever device holds the array.
            let lend = || value.call_method(intern!(py, "__dlpack__"), (), Some(self.keywords.bind(py)));
            (on_device_of(value, lend)?, None)
        } else {
            let lent = torch_checks(py)?.call_method1(intern!(py, "lend"), (name, &*value, is_output))?;
            let (capsule, start, bytes): (_, i128, i128) = lent.extract()?;
            (capsule, Some(start..start.saturating_add(bytes)))
        };
        let memory = dlpack::memory(capsule.cast()?, name)?;
        let extent = memory.extent();
        let leaves =
            |storage: Range<i128>| storage.start == 0 || extent.start < storage.start || extent.end > storage.end;
        if !memory.shape.contains(&0) && storage.is_some_and(leaves) {
            return Err(PyTypeError::new_err(format!("`{name}` has a shape, but no memory for all of its elements")));
        }
        Ok(Lent { array: std::mem::replace(value, capsule), library: self, device: memory.device })
    }
}

/// The module `pointfuse._torch`.
fn torch_checks(py: Python<'_>) -> PyResult<&Bound<'_, PyAny>> {
    static MODULE: Kept<Py<PyAny>> = Kept::new();
    let load = || py.import("pointfuse._lazy")?.call_method1("load", ("pointfuse._torch",)).map(Bound::unbind);
    Ok(MODULE.get_or_try_init(py, load)?.bind(py))
}

/// Does `work` with the device of a CuPy array as the current one.
fn on_device_of<T>(array: &Bound<PyAny>, work: impl FnOnce() -> PyResult<T>) -> PyResult<T> {
    static CURRENT: Kept<Py<PyAny>> = Kept::new();
    let py = array.py();
    let device = array.getattr(intern!(py, "device"))?;
    if CURRENT.import(py, "cupy.cuda.runtime", "getDevice")?.call0()?.eq(device.getattr(intern!(py, "id"))?)? {
        return work();
    }
    device.call_method0("__enter__")?;
    let outcome = work();
    device.call_method1("__exit__", (py.None(), py.None(), py.None())).and(outcome)
}

impl<'py> Lent<'py> {
    /// A new array from the same library and on the same device, so that it comes from that library's pool.
    pub fn allocate(&self, dtype: DType, shape: &[usize]) -> PyResult<Bound<'py, PyAny>> {
        let (py, Library { name, module, class, keywords }) = (self.array.py(), self.library);
        let shape = PyTuple::new(py, shape)?;
        if *name == Name::Torch {
            let keywords = match keywords.bind(py).get_item(dtype.name())? {
                Some(known) => known.cast_into()?,
                None => {
                    // PyTorch has NumPy's names, and one more type.
                    let own = match dtype {
                        DType::BF16 => module.bind(py).getattr("bfloat16")?,
                        _ => module.bind(py).getattr(descriptor(py, dtype)?.getattr("name")?.str()?)?,
                    };
                    let made = [("dtype", own)].into_py_dict(py)?;
                    keywords.bind(py).set_item(dtype.name(), &made).map(|()| made)?
                }
            };
            return self.array.call_method(intern!(py, "new_empty"), (shape,), Some(&keywords));
        }
        on_device_of(&self.array, || class.bind(py).call1((shape, descriptor(py, dtype)?)))
    }
}

/// Waits for PyTorch's current stream on a device, unless our work would.
fn wait_for_torch(py: Python, device: usize) -> PyResult<()> {
    static RAW_STREAM: Kept<Py<PyAny>> = Kept::new();
    // The public call makes an object, which takes twenty times as long.
    let stream: usize = RAW_STREAM.import(py, "torch._C", "_cuda_getCurrentRawStream")?.call1((device,))?.extract()?;
    if stream > LEGACY_DEFAULT_STREAM {
        py.import("torch.cuda")?.call_method1("current_stream", (device,))?.call_method0("synchronize")?;
    }
    Ok(())
}

/// Whether it is one of the commonest values that need no unwrapping.
#[inline]
pub fn is_plain(value: &Bound<PyAny>) -> bool {
    value.is_exact_instance_of::<PyFloat>() || value.is_exact_instance_of::<PyInt>() || NumpyArray::of(value).is_some()
}

/// Whether a call has only such arrays and plain values, so that [`run`] can take it as it is.
pub fn is_direct(request: &Request) -> PyResult<bool> {
    for value in request.values.iter().chain(request.out.iter().flatten()) {
        if !is_plain(value) && Library::of(value)?.is_none() {
            return Ok(false);
        }
    }
    Ok(true)
}

/// The arrays that one call has borrowed.
#[derive(Default)]
pub struct Loans<'py>(SmallVec<[Lent<'py>; 8]>);

impl<'py> Loans<'py> {
    /// Puts a capsule in the place of `value`, if that is such an array. `name` is what an error calls it.
    pub fn borrow(&mut self, value: &mut Bound<'py, PyAny>, name: &str, is_output: bool) -> PyResult<()> {
        let Some(library) = Library::of(value)? else { return Ok(()) };
        if library.name == Name::Torch && self.tensors().next().is_none() {
            torch_checks(value.py())?.call_method0(intern!(value.py(), "check_modes"))?;
        }
        self.0.push(library.borrow(value, name, is_output)?);
        Ok(())
    }

    /// The array that new results are to be like: one on a device, if any is.
    pub fn model(&self) -> Option<&Lent<'py>> {
        self.0.iter().find(|lent| lent.device.is_some()).or(self.0.first())
    }

    /// Waits until our work can read and write them all.
    pub fn wait(&self, py: Python) -> PyResult<()> {
        let mut devices: SmallVec<[usize; 8]> = self.tensors().filter_map(|tensor| tensor.device).collect();
        devices.dedup();
        devices.into_iter().try_for_each(|device| wait_for_torch(py, device))
    }

    fn tensors(&self) -> impl Iterator<Item = &Lent<'py>> {
        self.0.iter().filter(|lent| lent.library.name == Name::Torch)
    }
}

/// The arrays of results. Any argument that is not such an array is one that [`Compiled::run`] takes.
pub fn run<'py>(function: &Compiled, py: Python<'py>, request: &mut Request<'py>) -> Result<Objects<'py>> {
    let mut loans = Loans::default();
    for (value, name) in request.values.iter_mut().zip(function.function.inputs()) {
        loans.borrow(value, name, false)?;
    }
    let results = match request.out.take() {
        Some(out) => out,
        None => {
            let message =
                "no result can be made for such an array: give `out`, or use CuPy's or PyTorch's `from_dlpack`";
            let model = loans.model().ok_or_else(|| PyTypeError::new_err(message))?;
            let described = function.describe(py, request)?;
            described.iter().map(|(dtype, shape)| model.allocate(*dtype, shape)).collect::<PyResult<_>>()?
        }
    };
    for value in request.out.insert(results.clone()) {
        loans.borrow(value, "out", true)?;
    }
    loans.wait(py)?;
    function.run_native(py, request)?;
    Ok(results)
}
