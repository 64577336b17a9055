//! Reads columns from any object that has `__arrow_c_array__` or `__arrow_c_stream__`.
//!
//! The interface cannot say how long a buffer is, so a producer is trusted to describe its memory truly.

use std::ffi::{CStr, c_char, c_int};
use std::ops::Range;
use std::sync::Arc;

use pointfuse::DType;
use pyo3::exceptions::{PyRuntimeError, PyTypeError, PyValueError};
use pyo3::prelude::*;

use super::abi::{Array, Schema, Stream, Structure};
use super::column::{Chunk, Column};
use super::{Buffer, FORMATS, STRUCT};
use crate::kept::intern;

const NULL_TYPE: &CStr = c"n";

/// The column that `source` holds. `name` is what an error calls it, and `cast(source, name)` says how to convert it.
///
/// If the source `is_in_memory`, reading it waits for no other thread.
#[pyfunction]
pub fn read_column(source: &Bound<PyAny>, name: &str, cast: &Bound<PyAny>, is_in_memory: bool) -> PyResult<Column> {
    let (schema, mut arrays) = open(source, is_in_memory)?;
    let chunks = std::iter::from_fn(|| arrays.next(source.py()).transpose());
    ColumnReader::new(&schema).map_err(|unreadable| unreadable.error(name, cast.call1((source, name))))?.read(chunks)
}

/// Those columns of a table that are `wanted`, and the names of them all. Nothing is read if it is not a table.
#[pyfunction]
pub fn read_table(
    source: &Bound<PyAny>,
    wanted: Vec<String>,
    cast: &Bound<PyAny>,
) -> PyResult<Option<(Vec<Column>, Vec<String>)>> {
    let (schema, mut batches) = open(source, false)?;
    if schema.format() != STRUCT {
        return Ok(None);
    }
    let names: Vec<String> = schema.children().map(Schema::name).collect();
    let mut readers: Vec<(usize, ColumnReader)> = Vec::new();
    for (at, (field, name)) in schema.children().zip(&names).enumerate().filter(|(_, (_, name))| wanted.contains(name))
    {
        if names[..at].contains(name) {
            return Err(PyValueError::new_err(format!("the table has two columns named `{name}`")));
        }
        let reader =
            ColumnReader::new(field).map_err(|unreadable| unreadable.error(name, cast.call1((source, name))))?;
        readers.push((at, reader));
    }
    while let Some(mut batch) = batches.next(source.py())? {
        let rows = batch.rows()?;
        // SAFETY: a struct's first buffer is its validity bitmap, and the batch outlives this look at it.
        if unsafe { batch.validity(Arc::new(()), rows.clone())? }.is_some_and(|bits| bits.count_false() > 0) {
            return Err(PyValueError::new_err("whole rows of the struct are null: flatten it into a table first"));
        }
        // The other columns are released with the batch, so a wide query's results need not fit in memory.
        for (at, reader) in &mut readers {
            reader.add(batch.take_child(*at)?, rows.clone())?;
        }
    }
    let columns = readers.into_iter().map(|(_, reader)| reader.finish()).collect::<PyResult<_>>()?;
    Ok(Some((columns, names)))
}

/// The arrays that are still to come from a producer.
enum Arrays {
    One(Option<Array>),
    Many { stream: Stream, is_in_memory: bool },
}

fn open(source: &Bound<PyAny>, is_in_memory: bool) -> PyResult<(Schema, Arrays)> {
    let py = source.py();
    if source.hasattr(intern!(py, "__arrow_c_array__"))? {
        let (schema, array) = source.call_method0(intern!(py, "__arrow_c_array__"))?.extract()?;
        return Ok((Schema::from_capsule(&schema)?, Arrays::One(Some(Array::from_capsule(&array)?))));
    }
    let mut stream = Stream::from_capsule(&source.call_method0(intern!(py, "__arrow_c_stream__"))?)?;
    let schema = stream.ask(py, stream.get_schema, is_in_memory)?.ok_or_else(malformed)?;
    Ok((schema, Arrays::Many { stream, is_in_memory }))
}

impl Arrays {
    fn next(&mut self, py: Python) -> PyResult<Option<Array>> {
        match self {
            Arrays::One(only) => Ok(only.take()),
            Arrays::Many { stream, is_in_memory } => {
                py.check_signals().and_then(|()| stream.ask(py, stream.get_next, *is_in_memory))
            }
        }
    }
}

impl Stream {
    /// Calls one of its callbacks. Unless the data is in memory, that may run a query whose threads need the GIL.
    fn ask<T: Structure>(
        &mut self,
        py: Python,
        callback: Option<unsafe extern "C" fn(*mut Stream, *mut T) -> c_int>,
        is_in_memory: bool,
    ) -> PyResult<Option<T>> {
        let (callback, mut answer) = (callback.ok_or_else(malformed)?, T::default());
        // SAFETY: the stream is live, and `answer` is an empty structure for it to fill.
        let mut call = || unsafe { callback(self, &mut answer) };
        let code = if is_in_memory { call() } else { py.detach(call) };
        if code == 0 {
            return Ok((!answer.is_released()).then_some(answer));
        }
        // SAFETY: after a failure, it gives null or a string that lasts until the next call.
        let message = self.get_last_error.and_then(|last_error| unsafe { text(last_error(self)) });
        let message = message.unwrap_or_else(|| std::io::Error::from_raw_os_error(code).to_string());
        Err(PyRuntimeError::new_err(format!("reading the Arrow stream failed: {message}")))
    }
}

/// A column whose type formulas cannot take.
pub(super) struct Unreadable {
    /// What it holds, in words.
    holds: String,
}

impl Unreadable {
    /// The error for the column with this name. `cast` is what to write to convert it.
    pub fn error(&self, name: &str, cast: PyResult<Bound<PyAny>>) -> PyErr {
        let problem = format!("`{name}` holds {}, and formulas need plain numbers or booleans", self.holds);
        cast.map_or_else(|error| error, |cast| PyTypeError::new_err(format!("{problem}: write {cast}")))
    }
}

/// Gathers the chunks of one column.
pub(super) struct ColumnReader {
    column: Column,
    /// Whether it has Arrow's null type, which has no buffers. It is read as booleans, which every type can hold.
    is_all_null: bool,
}

impl ColumnReader {
    pub fn new(schema: &Schema) -> Result<ColumnReader, Unreadable> {
        let is_all_null = schema.format() == NULL_TYPE;
        let stored = FORMATS.iter().find(|(format, _)| *format == schema.format()).map(|&(_, dtype)| dtype);
        // An extension type and a dictionary hold numbers too, but those do not mean what they seem to.
        let meaning = schema.extension().or_else(|| (!schema.dictionary.is_null()).then(|| "categories".into()));
        let Some(dtype) = stored.or(is_all_null.then_some(DType::Bool)).filter(|_| meaning.is_none()) else {
            return Err(Unreadable { holds: meaning.unwrap_or_else(|| described(&schema.format().to_string_lossy())) });
        };
        Ok(ColumnReader { column: Column { name: schema.name(), dtype, chunks: Vec::new() }, is_all_null })
    }

    pub fn read(mut self, chunks: impl Iterator<Item = PyResult<Array>>) -> PyResult<Column> {
        for array in chunks {
            let array = array?;
            let rows = 0..array.rows()?.len();
            self.add(array, rows)?;
        }
        self.finish()
    }

    /// Adds these rows of an array.
    fn add(&mut self, array: Array, rows: Range<usize>) -> PyResult<()> {
        let own = array.rows()?;
        if rows.end > own.len() {
            return Err(malformed());
        }
        if rows.is_empty() {
            return Ok(());
        }
        let chunk = if self.is_all_null {
            let zeros = Buffer::allocate(DType::Bool, rows.len())?;
            Chunk { values: zeros.clone(), validity: Some(zeros) }
        } else {
            let (array, elements) = (Arc::new(array), own.start + rows.start..own.start + rows.end);
            let values = array.buffer(1)?.ok_or_else(malformed)?;
            // SAFETY: an array of a plain type has these two buffers, with all its elements, until it is released.
            unsafe {
                let validity = array.validity(array.clone(), elements.clone())?;
                Chunk { values: Buffer::lent(array, values, self.column.dtype, elements), validity }
            }
        };
        self.column.chunks.push(chunk);
        Ok(())
    }

    fn finish(mut self) -> PyResult<Column> {
        if self.column.chunks.is_empty() {
            // With a bitmap, the mean of no rows is null.
            let validity = Some(Buffer::allocate(DType::Bool, 0)?);
            self.column.chunks.push(Chunk { values: Buffer::allocate(self.column.dtype, 0)?, validity });
        }
        Ok(self.column)
    }
}

/// A format string in words.
fn described(format: &str) -> String {
    const FAMILIES: [(&[&str], &str); 10] = [
        (&["u", "U", "vu"], "strings"),
        (&["z", "Z", "vz", "w:"], "bytes"),
        (&["d:"], "decimals"),
        (&["td"], "dates"),
        (&["tt"], "times of day"),
        (&["ts"], "timestamps"),
        (&["tD", "ti"], "durations"),
        (&["+l", "+L", "+v", "+w"], "lists"),
        (&["+s"], "structs"),
        (&["_pli128", "_plu128"], "128-bit integers"),
    ];
    let family = FAMILIES.iter().find(|(starts, _)| starts.iter().any(|start| format.starts_with(start)));
    family.map_or_else(|| format!("Arrow's type `{format}`"), |(_, words)| words.to_string())
}

fn malformed() -> PyErr {
    PyValueError::new_err("the Arrow data does not follow Arrow's C interface")
}

/// # Safety
///
/// `string` must be null, or end in a zero byte.
unsafe fn text(string: *const c_char) -> Option<String> {
    // SAFETY: as the caller promises.
    (!string.is_null()).then(|| unsafe { CStr::from_ptr(string) }.to_string_lossy().into_owned())
}

// Every `Schema` and `Array` here is live, and filled in as the interface says. Their methods rely on that.

impl Schema {
    fn format(&self) -> &CStr {
        // SAFETY: every schema has a format string.
        unsafe { CStr::from_ptr(self.format) }
    }

    pub(super) fn name(&self) -> String {
        // SAFETY: the name is null or a string.
        unsafe { text(self.name) }.unwrap_or_default()
    }

    fn children(&self) -> impl Iterator<Item = &Schema> {
        // SAFETY: it has so many pointers to schemas, which live as long as it does.
        (0..self.n_children as usize).map(|at| unsafe { &**self.children.add(at) })
    }

    /// The name of its extension type, if it is one.
    fn extension(&self) -> Option<String> {
        let metadata = (!self.metadata.is_null()).then_some(self.metadata.cast::<u8>())?;
        // SAFETY: metadata is a count of pairs, and then each key and value after its length. The numbers are `i32`.
        let number = |at: *const u8| unsafe { at.cast::<i32>().read_unaligned() as usize };
        let mut next = metadata.wrapping_add(size_of::<i32>());
        let mut string = || {
            // SAFETY: likewise.
            let bytes = unsafe { std::slice::from_raw_parts(next.add(size_of::<i32>()), number(next)) };
            next = bytes.as_ptr_range().end;
            bytes
        };
        let mut pairs = (0..number(metadata)).map(|_| (string(), string()));
        let (_, name) = pairs.find(|(key, _)| *key == b"ARROW:extension:name")?;
        Some(format!("the extension type `{}`", String::from_utf8_lossy(name)))
    }
}

impl Array {
    /// Where its rows lie in its buffers, or among its children's rows.
    fn rows(&self) -> PyResult<Range<usize>> {
        let end = self.offset.checked_add(self.length).filter(|_| self.offset >= 0 && self.length >= 0);
        Ok(self.offset as usize..end.ok_or_else(malformed)? as usize)
    }

    /// The address of a buffer, unless it is left out.
    fn buffer(&self, at: usize) -> PyResult<Option<*const u8>> {
        // SAFETY: it has so many addresses.
        let address = (self.n_buffers > at as i64).then(|| unsafe { self.buffers.add(at).read() });
        Ok(Some(address.ok_or_else(malformed)?).filter(|address| !address.is_null()))
    }

    /// These elements of its validity bitmap, unless it has no nulls.
    ///
    /// # Safety
    ///
    /// Its type must have such a bitmap, and the result must not outlive the array unless `owner` holds that.
    unsafe fn validity(&self, owner: Arc<dyn Send + Sync>, elements: Range<usize>) -> PyResult<Option<Buffer>> {
        let bits = self.buffer(0)?.filter(|_| self.null_count != 0);
        // SAFETY: as the caller promises.
        Ok(bits.map(|bits| unsafe { Buffer::lent(owner, bits, DType::Bool, elements) }))
    }

    /// Moves a child out. The interface allows that, provided that the parent is then released.
    fn take_child(&mut self, at: usize) -> PyResult<Array> {
        // SAFETY: it has so many pointers to arrays, and its release passes over one that has been moved.
        let child =
            (self.n_children > at as i64).then(|| unsafe { (*self.children.add(at)).replace(Array::default()) });
        child.filter(|child| !child.is_released()).ok_or_else(malformed)
    }
}
