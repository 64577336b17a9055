//! Closures, which rustc compiles for each instruction set.

mod brief;
mod map;
mod render;

pub(super) use brief::Brief;
