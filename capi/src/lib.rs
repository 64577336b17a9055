//! The C interface of pointfuse. `include/pointfuse.h` is generated from these files, comments included.
//!
//! Every function that can fail does its work inside `guard`, which turns an error or a panic into this thread's message.

#![expect(non_camel_case_types, reason = "C has no modules, so its names carry the library's")]
#![expect(clippy::missing_safety_doc, reason = "the comments are for C, and say what each pointer must point to")]

mod arrays;
mod failure;
mod function;
mod options;
mod pointers;

pub use arrays::*;
pub use failure::{pointfuse_error, pointfuse_error_span};
pub use function::*;
pub use options::*;
