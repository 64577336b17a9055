//! Makes the module a plugin of Polars, in version 0.1 of the interface that its `polars-ffi` crate defines.
//!
//! A query calls these functions on its own threads. A Python callback would be handed to another thread for each
//! batch of rows, which takes longer than most formulas do. The keywords of the call are a `pointfuse._polars.Batch`.

use std::cell::RefCell;
use std::ffi::{CString, c_char, c_void};
use std::mem::ManuallyDrop;
use std::panic::{AssertUnwindSafe, catch_unwind};

use pyo3::prelude::*;
use pyo3::types::PyBytes;

use super::abi::{Array, Schema};
use super::export::{self, boxed, release};
use super::{Column, import};
use crate::kept::{Kept, intern};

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

/// The results that a method of the batch gives for columns of these fields and chunks, and whether they are a struct.
/// If it fails, the message is kept for Polars to ask for.
fn call_batch(
    keywords: &[u8],
    method: &str,
    inputs: Vec<(&Schema, Vec<Array>)>,
) -> Option<(String, Vec<Column>, bool)> {
    static LOAD: Kept<Py<PyAny>> = Kept::new();
    let name = inputs.first().map(|(field, _)| field.name()).unwrap_or_default();
    let call = |py: Python| -> PyResult<(Vec<Column>, bool)> {
        let batch = LOAD.import(py, "pointfuse._polars", "load_batch")?.call1((PyBytes::new(py, keywords),))?;
        let names: Vec<String> = batch.getattr(intern!(py, "names"))?.extract()?;
        let read = |((field, chunks), name): (_, &String)| {
            import::column_of(field, chunks, name, || batch.call_method1("cast", (name,)))
        };
        let columns = inputs.into_iter().zip(&names).map(read).collect::<PyResult<Vec<_>>>()?;
        let (results, is_struct): (Vec<PyRef<Column>>, bool) = batch.call_method1(method, (columns,))?.extract()?;
        Ok((results.iter().map(|column| Column::clone(column)).collect(), is_struct))
    };
    let outcome =
        catch_unwind(AssertUnwindSafe(|| Python::try_attach(|py| call(py).map_err(|error| error.to_string()))));
    let message = match outcome {
        Ok(Some(Ok((columns, is_struct)))) => return Some((name, columns, is_struct)),
        Ok(Some(Err(message))) => message,
        Ok(None) => "pointfuse can run only while Python does".into(),
        Err(_) => "pointfuse has panicked".into(),
    };
    LAST_ERROR.set(CString::new(message.replace('\0', "")).unwrap_or_default());
    None
}

fn field_of(name: &str, columns: &[Column], is_struct: bool) -> Schema {
    if is_struct { export::struct_schema(name, columns) } else { export::schema(name, columns[0].dtype) }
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
    let (fields, keywords) =
        unsafe { (std::slice::from_raw_parts(fields, count), std::slice::from_raw_parts(keywords, keyword_bytes)) };
    let inputs = fields.iter().map(|field| (field, Vec::new())).collect();
    if let Some((name, columns, is_struct)) = call_batch(keywords, "empty_results", inputs) {
        // SAFETY: likewise.
        unsafe { out.write(field_of(&name, &columns, is_struct)) };
    }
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
    let opened = inputs.iter().map(|series| unsafe {
        (&*series.field, (0..series.array_count).map(|at| series.arrays.add(at).read().read()).collect())
    });
    // SAFETY: likewise.
    let keywords = unsafe { std::slice::from_raw_parts(keywords, keyword_bytes) };
    if let Some((name, columns, is_struct)) = call_batch(keywords, "results", opened.collect()) {
        let mut arrays: Vec<Array> = columns.iter().map(|column| export::array(column.chunks[0].clone())).collect();
        let array = if is_struct { export::struct_array(arrays) } else { arrays.swap_remove(0) };
        // SAFETY: likewise.
        unsafe { out.write(Series::new(field_of(&name, &columns, is_struct), array)) };
    }
}
