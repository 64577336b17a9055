//! Closures, which rustc compiles for each instruction set.

mod map;
mod plan;
mod render;
mod tuple;

pub(super) use plan::Plan;
pub use tuple::{Elements, Inputs};
