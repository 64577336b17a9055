//! Columns that come and go through Arrow's PyCapsule interface, without a copy.
//!
//! This part finds and lends memory. `pointfuse._arrow` decides how a function runs over it.

mod abi;
mod buffer;
mod column;
mod export;
mod import;
mod polars;
mod results;
mod shortcut;

use std::ffi::CStr;

use pointfuse::DType;

pub use buffer::Buffer;
pub use column::Column;
pub use import::{read_column, read_table};
pub use results::{can_hold, fill_new};
pub use shortcut::LARGEST_MORSEL;

const STRUCT: &CStr = c"+s";

/// Arrow's format string for each type that both sides have.
const FORMATS: [(&CStr, DType); 12] = [
    (c"b", DType::Bool),
    (c"c", DType::I8),
    (c"C", DType::U8),
    (c"s", DType::I16),
    (c"S", DType::U16),
    (c"i", DType::I32),
    (c"I", DType::U32),
    (c"l", DType::I64),
    (c"L", DType::U64),
    (c"e", DType::F16),
    (c"f", DType::F32),
    (c"g", DType::F64),
];
