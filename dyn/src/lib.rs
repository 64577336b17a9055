//! The functions, types, maths and compiler passes of pointfuse.
//!
//! Applications use this crate through `pointfuse`, which re-exports it and adds the back ends.

#![forbid(unsafe_code)]
#![allow(dead_code)]

mod dtype;
pub mod math;

pub use dtype::{DType, Scalar};

#[cfg(feature = "function")]
mod error;
#[cfg(feature = "function")]
mod function;
#[cfg(feature = "function")]
mod graph;
#[cfg(feature = "function")]
pub mod ir;
#[cfg(feature = "function")]
mod limits;
#[cfg(feature = "function")]
mod operation;
#[cfg(feature = "function")]
pub mod plan;
#[cfg(feature = "function")]
mod syntax;

#[cfg(feature = "function")]
pub use {
    error::{FormulaError, FormulaErrorKind},
    function::{Function, ParseOptions},
    graph::Axes,
    limits::Limits,
    operation::Operation,
};
