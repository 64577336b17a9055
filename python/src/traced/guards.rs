//! The tests of whether a call is like one that was traced. Python gives each as a tuple that starts with its name.

use numpy::npyffi::NPY_ARRAY_WRITEABLE;
use pointfuse::DType;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFloat, PyString, PyTuple};
use pyo3::{PyTraverseError, PyVisit};
use smallvec::SmallVec;

use crate::memory::{Dims, NumpyArray};

/// All that a call reads: the tuple of its arguments, the dictionary of its keywords, and then what each guard found.
pub type Found<'py> = SmallVec<[Bound<'py, PyAny>; 32]>;

/// Finds one thing that the function read, such as an argument or a global variable, and tests it.
#[derive(FromPyObject)]
pub struct Guard(Path, Test);

/// How to find an object. Each number is the position of its owner among those already found.
enum Path {
    Given(Py<PyAny>),
    /// An item of a tuple.
    Position(usize, usize),
    Item(usize, Py<PyAny>),
    Attribute(usize, Py<PyString>),
}

enum Test {
    /// There is no such object.
    Absent,
    /// It is this very object.
    Is(Py<PyAny>),
    /// It is the object that was found at this position.
    IsFound(usize),
    /// It has the class of this object, and no code could tell their values apart.
    Equals(Py<PyAny>),
    Class(Py<PyAny>),
    /// It is a Python integer that fits 64 bits.
    Integer,
    /// It has this class and this length.
    Length(Py<PyAny>, usize),
    /// It is a dictionary with these keys, in this order.
    Keys(Vec<Py<PyAny>>),
    /// It is a NumPy array. Without `geometry`, which is its shape and strides, it may have any size.
    Array {
        dtype: DType,
        is_swapped: bool,
        is_written: bool,
        rank: usize,
        geometry: Option<(Dims<usize>, Dims<isize>)>,
    },
    /// This Python function gives true for it.
    Passes(Py<PyAny>),
}

impl<'py> FromPyObject<'_, 'py> for Path {
    type Error = PyErr;

    fn extract(tuple: Borrowed<'_, 'py, PyAny>) -> PyResult<Path> {
        let item = |at: usize| tuple.get_item(at);
        Ok(match item(0)?.extract()? {
            "given" => Path::Given(item(1)?.unbind()),
            "position" => Path::Position(item(1)?.extract()?, item(2)?.extract()?),
            "item" => Path::Item(item(1)?.extract()?, item(2)?.unbind()),
            "attribute" => Path::Attribute(item(1)?.extract()?, item(2)?.extract()?),
            other => return Err(PyValueError::new_err(format!("`{other}` is no path"))),
        })
    }
}

impl<'py> FromPyObject<'_, 'py> for Test {
    type Error = PyErr;

    fn extract(tuple: Borrowed<'_, 'py, PyAny>) -> PyResult<Test> {
        let item = |at: usize| tuple.get_item(at);
        Ok(match item(0)?.extract()? {
            "absent" => Test::Absent,
            "is" => Test::Is(item(1)?.unbind()),
            "is found" => Test::IsFound(item(1)?.extract()?),
            "equals" => Test::Equals(item(1)?.unbind()),
            "class" => Test::Class(item(1)?.unbind()),
            "integer" => Test::Integer,
            "length" => Test::Length(item(1)?.unbind(), item(2)?.extract()?),
            "keys" => Test::Keys(item(1)?.extract()?),
            "array" => {
                let example = item(1)?;
                let array = NumpyArray::of(&example).ok_or_else(|| PyValueError::new_err("the test needs an array"))?;
                Test::Array {
                    dtype: array.supported_dtype("an argument")?,
                    is_swapped: array.is_swapped(),
                    is_written: item(2)?.extract()?,
                    rank: array.shape().len(),
                    geometry: item(3)?.is_truthy()?.then(|| (array.shape().into(), array.strides().into())),
                }
            }
            "passes" => Test::Passes(item(1)?.unbind()),
            other => return Err(PyValueError::new_err(format!("`{other}` is no test"))),
        })
    }
}

fn has_class(value: &Bound<PyAny>, class: &Py<PyAny>) -> bool {
    value.get_type_ptr().cast() == class.as_ptr()
}

#[inline]
fn equals(value: &Bound<PyAny>, expected: &Py<PyAny>) -> bool {
    let expected = expected.bind(value.py());
    if value.is(expected) || value.get_type_ptr() != expected.get_type_ptr() {
        return value.is(expected);
    }
    match (value.cast::<PyFloat>(), expected.cast::<PyFloat>()) {
        (Ok(value), Ok(expected)) => value.value().to_bits() == expected.value().to_bits(),
        _ => value.eq(expected).unwrap_or(false),
    }
}

impl Guard {
    /// Whether the object is as it was. If so, it is added to `found`.
    #[inline]
    pub fn holds<'py>(&self, py: Python<'py>, found: &mut Found<'py>) -> bool {
        let Guard(path, test) = self;
        // What can no longer be read has changed, and the new trace meets the error.
        let value = match path {
            Path::Given(object) => Some(object.bind(py).clone()),
            Path::Position(owner, at) => found[*owner].cast::<PyTuple>().ok().and_then(|all| all.get_item(*at).ok()),
            Path::Item(owner, key) => found[*owner].get_item(key).ok(),
            Path::Attribute(owner, name) => found[*owner].getattr(name).ok(),
        };
        let holds = value.as_ref().map_or(matches!(test, Test::Absent), |value| test.passes(value, found));
        found.push(value.unwrap_or_else(|| py.None().into_bound(py)));
        holds
    }

    /// Shows the collector of cycles the objects that may refer to the traced function.
    pub fn traverse(&self, visit: &PyVisit) -> Result<(), PyTraverseError> {
        if let Path::Given(object) = &self.0 {
            visit.call(object)?;
        }
        match &self.1 {
            Test::Is(object) | Test::Class(object) | Test::Passes(object) => visit.call(object),
            _ => Ok(()),
        }
    }
}

impl Test {
    #[inline]
    fn passes(&self, value: &Bound<PyAny>, found: &Found) -> bool {
        match self {
            Test::Absent => false,
            Test::Is(expected) => value.is(expected),
            Test::IsFound(position) => value.is(&found[*position]),
            Test::Equals(expected) => equals(value, expected),
            Test::Class(class) => has_class(value, class),
            Test::Integer => value.is_exact_instance_of::<pyo3::types::PyInt>() && value.extract::<i64>().is_ok(),
            Test::Length(class, length) => has_class(value, class) && value.len().is_ok_and(|own| own == *length),
            Test::Keys(keys) => value.cast_exact::<PyDict>().is_ok_and(|dictionary| {
                dictionary.len() == keys.len() && dictionary.iter().zip(keys).all(|((own, _), key)| equals(&own, key))
            }),
            Test::Array { dtype, is_swapped, is_written, rank, geometry } => {
                NumpyArray::of(value).is_some_and(|array| {
                    (array.dtype(), array.is_swapped(), array.shape().len()) == (Some(*dtype), *is_swapped, *rank)
                        && (!is_written || array.has(NPY_ARRAY_WRITEABLE))
                        && geometry.as_ref().is_none_or(|(shape, strides)| {
                            array.shape().iter().eq(shape) && array.strides().iter().eq(strides)
                        })
                })
            }
            Test::Passes(test) => {
                test.bind(value.py()).call1((value,)).and_then(|answer| answer.is_truthy()).unwrap_or(false)
            }
        }
    }
}

/// How two arrays lie in memory, if the function writes to either: apart, or overlapping just as they did.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Spacing {
    /// Their positions among the objects that were found.
    first: usize,
    second: usize,
    /// A range of distances in bytes from the first to the second, and whether the distance must be within it or outside.
    least: isize,
    most: isize,
    is_within: bool,
}

impl Spacing {
    pub fn holds(&self, found: &Found) -> bool {
        let address = |at: usize| NumpyArray::of(&found[at]).map(|array| array.first().addr() as isize);
        address(self.first).zip(address(self.second)).is_some_and(|(first, second)| {
            (self.least..=self.most).contains(&second.wrapping_sub(first)) == self.is_within
        })
    }
}
