//! Running a function over arrays.

use std::ffi::{c_char, c_void};

use pointfuse::{Arg, Call, DType, Error, Evaluate, Result, View, ViewMut};

use crate::failure::guard;
use crate::pointers::{given, items, text};
use crate::pointfuse_function;

/// An array in your memory.
#[repr(C)]
pub struct pointfuse_array {
    /// Its first element. It is not written unless the array is an output.
    pub data: *mut c_void,
    /// The type of its elements: "f64", "f32", "f16", "bf16", "bool", "i8" to "i64", "u8" to "u64", "c64" or "c128".
    pub dtype: *const c_char,
    /// The number of its axes. With none it is one element.
    pub ndim: usize,
    /// The extent of each axis.
    pub shape: *const usize,
    /// For each axis, the bytes from one element to the next. NULL stands for a packed array in row-major order.
    pub strides: *const isize,
}

/// What a view is made of.
struct Layout<'a> {
    data: *mut u8,
    dtype: DType,
    shape: &'a [usize],
    strides: Vec<isize>,
}

impl pointfuse_array {
    /// # Safety
    ///
    /// Its pointers must be null, or as its fields describe.
    unsafe fn layout(&self) -> Result<Layout<'_>> {
        // SAFETY: as the caller promises.
        let (name, shape) = unsafe { (text(self.dtype, "dtype")?, items(self.shape, self.ndim, "shape")?) };
        let dtype = DType::from_name(name)
            .ok_or_else(|| Error::Argument(format!("`{name}` is not a type of elements, as f64 and u8 are")))?;
        given((!self.data.is_null() || shape.contains(&0)).then_some(()), "data")?;
        // If this overflows, the view refuses the shape.
        let packed = |axis: usize| {
            shape[axis + 1..].iter().fold(dtype.size(), |bytes, &extent| bytes.wrapping_mul(extent)) as isize
        };
        let strides = match self.strides.is_null() {
            true => (0..self.ndim).map(packed).collect(),
            // SAFETY: likewise.
            false => unsafe { items(self.strides, self.ndim, "strides")? }.into(),
        };
        Ok(Layout { data: self.data.cast(), dtype, shape, strides })
    }
}

/// Runs a function over arrays, on all cores if that pays. There is one of `args` for each input, and one of `outs` for
/// each output.
///
/// The arguments broadcast as in NumPy. Each output must have its result's shape, and a type that loses no value, unless
/// by rounding a float. An output may overlap an argument. After a failure, each of its elements is old or right.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pointfuse_map(
    function: Option<&pointfuse_function>,
    args: *const pointfuse_array,
    arg_count: usize,
    outs: *const pointfuse_array,
    out_count: usize,
) -> bool {
    // SAFETY: the caller gives so many arrays, whose elements nothing else writes during the call.
    let outcome = guard(|| unsafe {
        let (mut call, mut views) = (Call::new(), Vec::new());
        for arg in items(args, arg_count, "args")? {
            let Layout { data, dtype, shape, strides } = arg.layout()?;
            call.push(None, Arg::from(View::from_raw(data, dtype, shape, &strides)?));
        }
        for out in items(outs, out_count, "outs")? {
            let Layout { data, dtype, shape, strides } = out.layout()?;
            views.push(ViewMut::from_raw(data, dtype, shape, &strides)?);
        }
        given(function, "function")?.program.run_into(&call, &mut views)
    });
    outcome.is_some()
}
