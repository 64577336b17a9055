//! Lends a column to a consumer. Each structure's private data is a box that owns all that the structure points to.

use std::ffi::{CString, c_char, c_int, c_void};
use std::ptr::null;

use super::FORMATS;
use super::abi::{Array, Schema, Stream};
use super::column::{Chunk, Column};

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

fn boxed<T>(private: T) -> *mut c_void {
    Box::into_raw(Box::new(private)).cast()
}

pub fn schema(column: &Column) -> Schema {
    let (format, _) =
        FORMATS.iter().find(|(_, dtype)| *dtype == column.dtype).expect("a buffer has one of these types");
    let name = CString::new(column.name.replace('\0', "")).expect("it has no zero byte left");
    let mut schema = Schema::default();
    (schema.format, schema.name, schema.flags) = (format.as_ptr(), name.as_ptr(), NULLABLE);
    (schema.private_data, schema.release) = (boxed(name), release!(Schema, CString));
    schema
}

/// What an array points to.
struct Lent {
    /// The addresses of the validity bitmap and of the values.
    buffers: [*const u8; 2],
    _chunk: Chunk,
}

pub fn array(chunk: Chunk) -> Array {
    let Chunk(values, validity) = &chunk;
    let nulls = validity.as_ref().map_or(0, |bits| bits.count_false());
    let buffers = [validity.as_ref().filter(|_| nulls > 0).map_or(null(), |bits| bits.start), values.start];
    let mut array = Array::default();
    (array.length, array.offset, array.null_count) = (values.len() as i64, values.offset as i64, nulls as i64);
    (array.private_data, array.release) = (boxed(Lent { buffers, _chunk: chunk }), release!(Array, Lent));
    // SAFETY: the pointer is to the box that was just made.
    (array.n_buffers, array.buffers) = (2, unsafe { &raw const (*array.private_data.cast::<Lent>()).buffers }.cast());
    array
}

/// The state of a stream.
struct Cursor {
    column: Column,
    next_chunk: usize,
}

pub fn stream(column: Column) -> Stream {
    unsafe extern "C" fn get_schema(stream: *mut Stream, out: *mut Schema) -> c_int {
        // SAFETY: a consumer passes the live stream, on one thread at a time, and room for the answer.
        unsafe { out.write(schema(&(*(*stream).private_data.cast::<Cursor>()).column)) };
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
