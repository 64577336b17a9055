//! The functions, types, maths and compiler passes of pointfuse.
//!
//! Applications use this crate through `pointfuse`, which re-exports it and adds the back ends.

#![forbid(unsafe_code)]

mod dtype;
#[cfg(feature = "function")]
pub mod ir;
pub mod math;
#[cfg(feature = "function")]
pub mod plan;

pub use dtype::{DType, Scalar};
