//! The three structures of Arrow's C data and stream interfaces, and the capsules that Python passes them in.
//!
//! Each is released when it is dropped. A structure whose `release` is null is empty, or has been moved away.

use std::ffi::{CStr, c_char, c_int, c_void};

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

/// `ArrowSchema`: a type and a name.
#[repr(C)]
#[derive(Default)]
pub struct Schema {
    pub format: *const c_char,
    pub name: *const c_char,
    pub metadata: *const c_char,
    pub flags: i64,
    pub n_children: i64,
    pub children: *mut *mut Schema,
    pub dictionary: *mut Schema,
    pub release: Option<unsafe extern "C" fn(*mut Schema)>,
    pub private_data: *mut c_void,
}

/// `ArrowArray`: one chunk of a column, or with children, one batch of a table's rows.
#[repr(C)]
#[derive(Default)]
pub struct Array {
    pub length: i64,
    /// It is -1 if the nulls have not been counted.
    pub null_count: i64,
    pub offset: i64,
    pub n_buffers: i64,
    pub n_children: i64,
    pub buffers: *const *const u8,
    pub children: *mut *mut Array,
    pub dictionary: *mut Array,
    pub release: Option<unsafe extern "C" fn(*mut Array)>,
    pub private_data: *mut c_void,
}

/// `ArrowArrayStream`: arrays of one schema, one after another.
#[repr(C)]
#[derive(Default)]
pub struct Stream {
    pub get_schema: Option<unsafe extern "C" fn(*mut Stream, *mut Schema) -> c_int>,
    pub get_next: Option<unsafe extern "C" fn(*mut Stream, *mut Array) -> c_int>,
    pub get_last_error: Option<unsafe extern "C" fn(*mut Stream) -> *const c_char>,
    pub release: Option<unsafe extern "C" fn(*mut Stream)>,
    pub private_data: *mut c_void,
}

// SAFETY: an array's fields and buffers are only read.
unsafe impl Sync for Array {}

/// One of the three.
pub trait Structure: Default + Send + 'static {
    const CAPSULE_NAME: &CStr;

    fn is_released(&self) -> bool;

    /// Moves the structure out of a capsule, which is left with an empty one.
    fn from_capsule(capsule: &Bound<PyAny>) -> PyResult<Self> {
        let pointer = capsule.cast::<PyCapsule>()?.pointer_checked(Some(Self::CAPSULE_NAME))?;
        // SAFETY: by the protocol, a capsule with this name holds such a structure, which a consumer may move.
        let structure = unsafe { pointer.cast::<Self>().replace(Self::default()) };
        if structure.is_released() {
            return Err(PyValueError::new_err("the Arrow data has been consumed already"));
        }
        Ok(structure)
    }

    /// A capsule that releases the structure unless a consumer has moved it out.
    fn into_capsule(self, py: Python<'_>) -> PyResult<Bound<'_, PyCapsule>> {
        PyCapsule::new_with_value(py, self, Self::CAPSULE_NAME)
    }
}

macro_rules! structure {
    ($type:ident in $capsule_name:literal) => {
        // SAFETY: the interface lets a consumer move a structure, and release it on any thread.
        unsafe impl Send for $type {}

        impl Structure for $type {
            const CAPSULE_NAME: &CStr = $capsule_name;

            fn is_released(&self) -> bool {
                self.release.is_none()
            }
        }

        impl Drop for $type {
            fn drop(&mut self) {
                if let Some(release) = self.release {
                    // SAFETY: it is the producer's own callback, and the structure has not been released.
                    unsafe { release(self) }
                }
            }
        }
    };
}

structure!(Schema in c"arrow_schema");
structure!(Array in c"arrow_array");
structure!(Stream in c"arrow_array_stream");
