//! Lends a column to a consumer. Each structure's private data is a box that owns all that the structure points to.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr::{null, null_mut};

use pointfuse::DType;

use super::abi::{Array, Schema, Stream};
use super::column::{Chunk, Column};
use super::{FORMATS, STRUCT};

const NULLABLE: i64 = 2;

/// Defines the release callback of a structure whose private data is a `Box<$private>`.
macro_rules! release {
    ($structure:ty, $private:ty) => {{
        unsafe extern "C" fn release(structure: *mut $structure) {
            // SAFETY: a consumer calls this once, with the structure that it was made for.
            unsafe {
                drop(Box::from_raw((*structure).private_data.cast::<$private>()));
                (*structure).release = None;
            }
        }
        Some(release as unsafe extern "C" fn(*mut $structure))
    }};
}

pub(super) use release;

pub fn boxed<T>(private: T) -> *mut c_void {
    Box::into_raw(Box::new(private)).cast()
}

/// The children of a struct, and the list of their addresses. Dropping it releases those that have not been moved out.
struct Children<T> {
    items: Vec<T>,
    addresses: Vec<*mut T>,
}

impl<T> Children<T> {
    fn new(mut items: Vec<T>) -> Children<T> {
        Children { addresses: (0..items.len()).map(|at| items.as_mut_ptr().wrapping_add(at)).collect(), items }
    }
}

pub fn schema(name: &str, dtype: DType) -> Schema {
    let (format, _) = FORMATS.iter().find(|(_, own)| *own == dtype).expect("a buffer has one of these types");
    schema_of(name, format, Vec::new())
}

pub fn struct_schema(name: &str, fields: &[Column]) -> Schema {
    schema_of(name, STRUCT, fields.iter().map(|field| schema(&field.name, field.dtype)).collect())
}

fn schema_of(name: &str, format: &'static CStr, children: Vec<Schema>) -> Schema {
    let name = CString::new(name.replace('\0', "")).expect("it has no zero byte left");
    let mut children = Children::new(children);
    Schema {
        format: format.as_ptr(),
        name: name.as_ptr(),
        metadata: null(),
        flags: NULLABLE,
        n_children: children.items.len() as i64,
        children: children.addresses.as_mut_ptr(),
        dictionary: null_mut(),
        release: release!(Schema, (CString, Children<Schema>)),
        private_data: boxed((name, children)),
    }
}

/// What an array points to.
struct Lent {
    /// The addresses of the validity bitmap and of the values.
    buffers: Vec<*const u8>,
    children: Children<Array>,
    _chunk: Option<Chunk>,
}

pub fn array(chunk: Chunk) -> Array {
    let Chunk { values, validity } = &chunk;
    let nulls = validity.as_ref().map_or(0, |bits| bits.count_false());
    let buffers = vec![validity.as_ref().filter(|_| nulls > 0).map_or(null(), |bits| bits.start), values.start];
    let (offset, length) = (values.offset as i64, values.len() as i64);
    array_of(offset, length, nulls as i64, Lent { buffers, children: Children::new(Vec::new()), _chunk: Some(chunk) })
}

/// A struct of these fields, which have one length.
pub fn struct_array(fields: Vec<Array>) -> Array {
    array_of(0, fields[0].length, 0, Lent { buffers: vec![null()], children: Children::new(fields), _chunk: None })
}

fn array_of(offset: i64, length: i64, null_count: i64, mut lent: Lent) -> Array {
    Array {
        length,
        null_count,
        offset,
        n_buffers: lent.buffers.len() as i64,
        n_children: lent.children.items.len() as i64,
        buffers: lent.buffers.as_ptr(),
        children: lent.children.addresses.as_mut_ptr(),
        dictionary: null_mut(),
        release: release!(Array, Lent),
        private_data: boxed(lent),
    }
}

/// The state of a stream.
struct Cursor {
    column: Column,
    next_chunk: usize,
}

pub fn stream(column: Column) -> Stream {
    unsafe extern "C" fn get_schema(stream: *mut Stream, out: *mut Schema) -> c_int {
        // SAFETY: a consumer passes the live stream, on one thread at a time, and room for the answer.
        unsafe {
            let Cursor { column, .. } = &*(*stream).private_data.cast::<Cursor>();
            out.write(schema(&column.name, column.dtype));
        }
        0
    }

    unsafe extern "C" fn get_next(stream: *mut Stream, out: *mut Array) -> c_int {
        // SAFETY: likewise.
        unsafe {
            let cursor = &mut *(*stream).private_data.cast::<Cursor>();
            out.write(cursor.column.chunks.get(cursor.next_chunk).cloned().map(array).unwrap_or_default());
            cursor.next_chunk += 1;
        }
        0
    }

    extern "C" fn get_last_error(_: *mut Stream) -> *const c_char {
        null()
    }

    Stream {
        get_schema: Some(get_schema),
        get_next: Some(get_next),
        get_last_error: Some(get_last_error),
        release: release!(Stream, Cursor),
        private_data: boxed(Cursor { column, next_chunk: 0 }),
    }
}
