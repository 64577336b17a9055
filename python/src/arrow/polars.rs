//! Makes the module a plugin of Polars, in version 0.1 of the interface that its `polars-ffi` crate defines.
//!
//! A query calls these functions on its own threads. A Python callback would be handed to another thread for each
//! batch of rows, which takes longer than most formulas do.

use std::cell::RefCell;
use std::ffi::{CString, c_char, c_void};
use std::mem::ManuallyDrop;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::slice::from_raw_parts;

use pyo3::prelude::*;
use pyo3::types::PyBytes;

use super::Column;
use super::abi::{Array, Schema};
use super::export::{self, boxed, release};
use super::import::ColumnReader;
use super::shortcut::Shortcut;
use crate::kept::Kept;

/// `SeriesExport`. Its consumer moves the arrays out and then releases it, which frees everything else.
#[repr(C)]
pub struct Series {
    field: *mut Schema,
    arrays: *mut *mut Array,
    array_count: usize,
    release: Option<unsafe extern "C" fn(*mut Series)>,
    private_data: *mut c_void,
}

impl Drop for Series {
    fn drop(&mut self) {
        if let Some(release) = self.release {
            // SAFETY: it is the producer's own callback, and the series has not been released.
            unsafe { release(self) }
        }
    }
}

/// What a series of one chunk points to.
struct Lent {
    field: Schema,
    array: ManuallyDrop<Array>,
    address_of_array: *mut Array,
}

impl Series {
    fn new(field: Schema, array: Array) -> Series {
        let private_data =
            boxed(Lent { field, array: ManuallyDrop::new(array), address_of_array: std::ptr::null_mut() });
        let lent = private_data.cast::<Lent>();
        // SAFETY: the pointer is to the box that was just made, which lives until the series is released.
        unsafe {
            (*lent).address_of_array = (&raw mut (*lent).array).cast();
            let (field, arrays) = (&raw mut (*lent).field, &raw mut (*lent).address_of_array);
            Series { field, arrays, array_count: 1, release: release!(Series, Lent), private_data }
        }
    }
}

thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
}

/// What Polars is told of a failure.
type Message = String;

/// A column for each output, and whether those make a struct.
struct Results {
    columns: Vec<Column>,
    is_struct: bool,
}

impl Results {
    /// Their field, which is named after the first input.
    fn field(&self, first_input: Option<&Schema>) -> Schema {
        let name = first_input.map(Schema::name).unwrap_or_default();
        match self.is_struct {
            true => export::struct_schema(&name, &self.columns),
            false => export::schema(&name, self.columns[0].dtype),
        }
    }

    fn array(&self) -> Array {
        let mut arrays = self.columns.iter().map(|column| export::array(column.chunks[0].clone()));
        if self.is_struct { export::struct_array(arrays.collect()) } else { arrays.next().expect("there is an output") }
    }
}

/// The keywords of a call, which are a pickled `pointfuse._polars.Batch`.
#[derive(Clone, Copy)]
struct Batch<'a>(&'a [u8]);

impl Batch<'_> {
    /// Takes the GIL, and does `work` with the Python object.
    fn in_python<T>(self, work: impl FnOnce(&Bound<PyAny>) -> PyResult<T>) -> Result<T, Message> {
        static LOAD: Kept<Py<PyAny>> = Kept::new();
        let outcome = Python::try_attach(|py| {
            let load = LOAD.import(py, "pointfuse._polars", "load_batch");
            let batch = load.and_then(|load| load.call1((PyBytes::new(py, self.0),)));
            batch.and_then(|batch| work(&batch)).map_err(|error| error.to_string())
        });
        outcome.unwrap_or_else(|| Err("pointfuse can run only while Python does".into()))
    }

    /// The input with this number, from its field and its chunks.
    fn read(self, number: usize, field: &Schema, chunks: Vec<Array>) -> Result<Column, Message> {
        let reader = ColumnReader::new(field).or_else(|unreadable| {
            self.in_python(|batch| {
                let name: String = batch.getattr("names")?.get_item(number)?.extract()?;
                Err(unreadable.error(&name, batch.call_method1("cast", (&name,))))
            })
        })?;
        reader.read(chunks.into_iter().map(Ok)).or_else(|error| self.in_python(|_| Err(error)))
    }

    /// What a method of the Python object gives for these columns.
    fn call(self, method: &str, columns: Vec<Column>) -> Result<Results, Message> {
        self.in_python(|batch| {
            let (columns, is_struct): (Vec<PyRef<Column>>, bool) = batch.call_method1(method, (columns,))?.extract()?;
            Ok(Results { columns: columns.iter().map(|column| Column::clone(column)).collect(), is_struct })
        })
    }

    fn results(self, inputs: Vec<Column>) -> Result<Results, Message> {
        // If asking fails, so does the call through Python, which reports it.
        let ask = || self.in_python(|batch| batch.call_method1("shortcut", (inputs.clone(),))?.extract()).ok()?;
        if let Some(shortcut) = Shortcut::find(self.0, &inputs, ask)
            && let Some(columns) = shortcut.run(&inputs).or_else(|error| self.in_python(|_| Err(error.into())))?
        {
            return Ok(Results { columns, is_struct: shortcut.is_struct });
        }
        self.call("results", inputs)
    }
}

/// Does `work`. If it fails or panics, the message is kept for Polars to ask for.
fn reporting(work: impl FnOnce() -> Result<(), Message>) {
    if let Err(message) = catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err("pointfuse has panicked".into()))
    {
        LAST_ERROR.set(CString::new(message.replace('\0', "")).unwrap_or_default());
    }
}

#[unsafe(no_mangle)]
extern "C" fn _polars_plugin_get_version() -> u32 {
    1
}

#[unsafe(no_mangle)]
extern "C" fn _polars_plugin_get_last_error_message() -> *const c_char {
    LAST_ERROR.with_borrow(|message| message.as_ptr())
}

/// Writes the field of the result for inputs of these fields, or else leaves `out` empty.
///
/// # Safety
///
/// Each pointer must be to so many live items, and `out` to an empty schema.
#[unsafe(no_mangle)]
unsafe extern "C" fn _polars_plugin_field_pointfuse(
    fields: *const Schema,
    count: usize,
    out: *mut Schema,
    keywords: *const u8,
    keyword_bytes: usize,
) {
    // SAFETY: as the caller promises.
    let (fields, batch) = unsafe { (from_raw_parts(fields, count), Batch(from_raw_parts(keywords, keyword_bytes))) };
    reporting(|| {
        let columns = fields.iter().enumerate().map(|(number, field)| batch.read(number, field, Vec::new()));
        let results = batch.call("empty_results", columns.collect::<Result<_, _>>()?)?;
        // SAFETY: likewise.
        unsafe { out.write(results.field(fields.first())) };
        Ok(())
    });
}

/// Consumes the inputs and writes the result, or else leaves `out` empty.
///
/// # Safety
///
/// Each pointer must be to so many live items, and `out` to an empty series.
#[unsafe(no_mangle)]
unsafe extern "C" fn _polars_plugin_pointfuse(
    inputs: *const Series,
    count: usize,
    keywords: *const u8,
    keyword_bytes: usize,
    out: *mut Series,
    _context: *const c_void,
) {
    // SAFETY: as the caller promises. Polars forgets the inputs afterwards, so they and their arrays are ours.
    let inputs: Vec<Series> = (0..count).map(|at| unsafe { inputs.add(at).read() }).collect();
    // SAFETY: likewise.
    let (fields, chunks): (Vec<&Schema>, Vec<Vec<Array>>) = unsafe {
        let chunks = |series: &Series| (0..series.array_count).map(|at| series.arrays.add(at).read().read()).collect();
        inputs.iter().map(|series| (&*series.field, chunks(series))).unzip()
    };
    // SAFETY: likewise.
    let batch = Batch(unsafe { from_raw_parts(keywords, keyword_bytes) });
    reporting(|| {
        let columns = chunks.into_iter().enumerate().map(|(number, chunks)| batch.read(number, fields[number], chunks));
        let results = batch.results(columns.collect::<Result<_, _>>()?)?;
        // SAFETY: likewise.
        unsafe { out.write(Series::new(results.field(fields.first().copied()), results.array())) };
        Ok(())
    });
}
