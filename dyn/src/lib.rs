//! The functions, types, maths and compiler passes of pointfuse.
//!
//! Applications use this crate through `pointfuse`, which re-exports it and adds the back ends.
//!
//! | Start at | For |
//! |---|---|
//! | `Function` | A formula: parsing, building, storing, and asking what it is made of |
//! | `arrange` | Choosing the passes of a call, given the shapes of its arguments |
//! | `plan` | Those passes as kernels, with what each reads and writes |
//! | `ir` | The primitives that kernels are made of |
//! | [`math`] | The maths functions, for ordinary Rust code |
//!
//! All but the last need the feature `function`.

#![forbid(unsafe_code)]

mod dtype;
pub mod shape;
#[macro_use]
pub mod math;
mod number;

pub use dtype::{DType, Scalar};
pub use number::{Number, RealNumber};

#[cfg(feature = "function")]
pub mod arrange;
#[cfg(feature = "function")]
mod builder;
#[cfg(feature = "function")]
mod census;
#[cfg(feature = "function")]
mod doubles;
#[cfg(feature = "function")]
mod error;
#[cfg(feature = "function")]
mod fault;
#[cfg(feature = "function")]
mod function;
#[cfg(feature = "function")]
mod graph;
#[cfg(feature = "function")]
mod index;
#[cfg(feature = "function")]
pub mod ir;
#[cfg(feature = "function")]
mod limits;
#[cfg(feature = "function")]
mod lower;
#[cfg(feature = "function")]
pub mod message;
#[cfg(feature = "function")]
mod operation;
#[cfg(feature = "function")]
mod options;
#[cfg(feature = "function")]
pub mod plan;
#[cfg(feature = "function")]
mod reduction;
#[cfg(feature = "function")]
mod stored;
#[cfg(feature = "function")]
mod syntax;
#[cfg(feature = "function")]
mod tally;
#[cfg(feature = "function")]
mod types;

#[cfg(feature = "function")]
pub use {
    builder::{Expr, Operand, Outputs, Step, StepKind},
    error::{FormulaError, FormulaErrorKind},
    function::Function,
    graph::{ArrayFunction, Axes, Marker, Missing},
    limits::Limits,
    operation::{Operation, TupleFunction},
    options::{Definitions, ParseOptions},
};
