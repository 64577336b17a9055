//! The pool as one of NumPy's memory handlers. An array from it owns its data like any other, and can be resized.

use std::ffi::c_void;
use std::ptr::{NonNull, null_mut};

use pointfuse::DType;
use pointfuse::pool::{Block, LARGE};
use pyo3::ffi::PyObject;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::kept::Kept;
use crate::memory::new_array;

/// `PyDataMem_Handler`, in version 1.
#[repr(C)]
struct Handler {
    name: [u8; 127],
    version: u8,
    context: usize,
    malloc: extern "C" fn(usize, usize) -> *mut c_void,
    calloc: extern "C" fn(usize, usize, usize) -> *mut c_void,
    realloc: unsafe extern "C" fn(usize, *mut c_void, usize) -> *mut c_void,
    free: unsafe extern "C" fn(usize, *mut c_void, usize),
}

static HANDLER: Handler = {
    let mut name = [0; 127];
    name.split_at_mut(9).0.copy_from_slice(b"pointfuse");
    Handler { name, version: 1, context: 0, malloc, calloc, realloc, free }
};

fn handed_over(block: Option<Block>) -> *mut c_void {
    block.map_or(null_mut(), |block| std::mem::ManuallyDrop::new(block).first().cast())
}

extern "C" fn malloc(_context: usize, bytes: usize) -> *mut c_void {
    handed_over(Block::new(bytes))
}

extern "C" fn calloc(_context: usize, count: usize, size: usize) -> *mut c_void {
    handed_over(count.checked_mul(size).and_then(Block::zeroed))
}

/// # Safety
///
/// `first` must be null, or a live address from this handler.
unsafe extern "C" fn realloc(_context: usize, first: *mut c_void, bytes: usize) -> *mut c_void {
    let Some(new) = Block::new(bytes) else { return null_mut() };
    // SAFETY: the address is that of a block that was handed over. The two are distinct, and both have so many bytes.
    unsafe {
        if let Some(old) = NonNull::new(first.cast()).map(|first| Block::from_first(first)) {
            new.first().copy_from_nonoverlapping(old.first(), bytes.min(old.size()));
        }
    }
    handed_over(Some(new))
}

/// # Safety
///
/// As for [`realloc`].
unsafe extern "C" fn free(_context: usize, first: *mut c_void, _estimated_bytes: usize) {
    // SAFETY: the address is that of a block that was handed over.
    drop(NonNull::new(first.cast()).map(|first| unsafe { Block::from_first(first) }));
}

/// The part of NumPy's C interface that its Rust bindings lack.
struct Interface {
    /// `PyDataMem_SetHandler`, which sets the handler of the current context and gives the previous one.
    set_handler: unsafe extern "C" fn(*mut PyObject) -> *mut PyObject,
    usual_handler: Py<PyAny>,
    our_handler: Py<PyAny>,
}

impl Interface {
    fn load(py: Python) -> PyResult<Interface> {
        const SET_HANDLER: usize = 304;
        const DEFAULT_HANDLER: usize = 306;
        let module = if numpy::npyffi::is_numpy_2(py) { "numpy._core.multiarray" } else { "numpy.core.multiarray" };
        let table = py.import(module)?.getattr("_ARRAY_API")?.cast_into::<PyCapsule>()?.pointer_checked(None)?;
        let table = table.cast::<*const c_void>();
        // SAFETY: NumPy has had these entries since 1.22, and is never unloaded. It only reads our handler, a static.
        unsafe {
            let usual = table.add(DEFAULT_HANDLER).cast::<*const *mut PyObject>().read().read();
            let ours = PyCapsule::new_with_pointer(py, NonNull::from(&HANDLER).cast(), c"mem_handler")?;
            Ok(Interface {
                set_handler: table.add(SET_HANDLER).cast().read(),
                usual_handler: Bound::from_borrowed_ptr(py, usual).unbind(),
                our_handler: ours.into_any().unbind(),
            })
        }
    }

    fn replace_handler<'py>(&self, handler: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        // SAFETY: the argument is a handler's capsule, and the result is a new reference.
        unsafe { Bound::from_owned_ptr_or_err(handler.py(), (self.set_handler)(handler.as_ptr())) }
    }
}

/// A new NumPy array for a result, with these strides or else row-major. A large one has its memory from the pool.
///
/// # Safety
///
/// The strides must leave no gaps, and nothing may read an element before it is written.
#[inline]
pub unsafe fn new_result<'py>(
    py: Python<'py>,
    dtype: DType,
    shape: &[usize],
    strides: Option<&[isize]>,
) -> PyResult<Bound<'py, PyAny>> {
    // SAFETY: as the caller promises. Such strides stay within the memory that NumPy allocates.
    let allocate = || unsafe { new_array(py, dtype, shape, strides, None) };
    let bytes = shape.iter().fold(dtype.size(), |bytes, &extent| bytes.saturating_mul(extent));
    if bytes < LARGE { allocate() } else { with_pool(py, allocate) }
}

/// Has NumPy take from the pool during `allocate`, unless the program has given it a handler of its own.
#[cold]
fn with_pool<T>(py: Python, allocate: impl FnOnce() -> PyResult<T>) -> PyResult<T> {
    static INTERFACE: Kept<Interface> = Kept::new();
    let interface = INTERFACE.get_or_try_init(py, || Interface::load(py))?;
    let previous = interface.replace_handler(interface.our_handler.bind(py))?;
    if !previous.is(&interface.usual_handler) {
        interface.replace_handler(&previous)?;
        return allocate();
    }
    let made = allocate();
    interface.replace_handler(&previous).and(made)
}
