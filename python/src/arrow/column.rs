//! The class `pointfuse.Column`.

use numpy::PyArrayDescr;
use pointfuse::DType;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use super::abi::Structure;
use super::{Buffer, export};
use crate::memory;

/// Consecutive rows of a column.
#[derive(Clone)]
pub struct Chunk {
    pub values: Buffer,
    /// A bit for each value, which is set unless the value is null. A chunk without nulls needs none.
    pub validity: Option<Buffer>,
}

/// The result of a call on Arrow data that is from neither Polars nor pyarrow.
///
/// It has Arrow's PyCapsule interface, so `polars.Series(column)` and `pyarrow.array(column)` take it without a copy.
/// `numpy.asarray(column)` copies it, with NaN for each null.
#[pyclass(frozen, module = "pointfuse")]
#[derive(Clone)]
pub struct Column {
    /// The name of its field.
    #[pyo3(get)]
    pub name: String,
    pub dtype: DType,
    /// There is always at least one, and only an empty column has an empty one.
    pub chunks: Vec<Chunk>,
}

#[pymethods]
impl Column {
    /// The column of one chunk, whose buffers a run has filled.
    #[staticmethod]
    fn _of(name: String, values: Buffer, validity: Option<Buffer>) -> PyResult<Column> {
        let fits = |bits: &Buffer| (bits.dtype, bits.offset, bits.len()) == (DType::Bool, values.offset, values.len());
        if !validity.iter().all(fits) {
            return Err(PyValueError::new_err("the validity bitmap must have a bit for each value"));
        }
        Ok(Column { name, dtype: values.dtype, chunks: vec![Chunk { values, validity }] })
    }

    /// The values of each chunk, and its validity bitmap if it has nulls.
    #[getter]
    fn _chunks(&self) -> Vec<(Buffer, Option<Buffer>)> {
        self.chunks.iter().map(|chunk| (chunk.values.clone(), chunk.validity.clone())).collect()
    }

    /// Whether any chunk has a validity bitmap.
    #[getter]
    fn _has_nulls(&self) -> bool {
        self.chunks.iter().any(|chunk| chunk.validity.is_some())
    }

    /// The type of its values, as NumPy names it.
    #[getter]
    fn dtype<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArrayDescr>> {
        memory::descriptor(py, self.dtype)
    }

    fn __len__(&self) -> usize {
        self.chunks.iter().map(|chunk| chunk.values.len()).sum()
    }

    fn __repr__(&self) -> String {
        format!("<pointfuse.Column {:?} of {} {}>", self.name, self.__len__(), self.dtype)
    }

    #[pyo3(signature = (dtype=None, copy=None))]
    fn __array__<'py>(
        this: &Bound<'py, Column>,
        dtype: Option<Bound<'py, PyAny>>,
        copy: Option<bool>,
    ) -> PyResult<Bound<'py, PyAny>> {
        if copy == Some(false) {
            return Err(PyValueError::new_err("a `Column` becomes a NumPy array only as a copy"));
        }
        this.py()
            .import("pointfuse._lazy")?
            .call_method1("load", ("pointfuse._arrow",))?
            .call_method1("with_nan", (this, dtype))
    }

    fn __arrow_c_schema__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        export::schema(&self.name, self.dtype).into_capsule(py)
    }

    /// It keeps its own type whatever is requested, as the protocol allows.
    #[pyo3(signature = (requested_schema=None))]
    fn __arrow_c_array__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<'py, PyAny>>,
    ) -> PyResult<(Bound<'py, PyCapsule>, Bound<'py, PyCapsule>)> {
        let (_, [only]) = (requested_schema, &self.chunks[..]) else {
            return Err(PyValueError::new_err("a column of several chunks can be read only as a stream"));
        };
        Ok((self.__arrow_c_schema__(py)?, export::array(only.clone()).into_capsule(py)?))
    }

    #[pyo3(signature = (requested_schema=None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        let _ = requested_schema;
        export::stream(self.clone()).into_capsule(py)
    }
}
