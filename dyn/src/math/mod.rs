//! Maths, written once over the primitives of [`lane`].

pub mod lane;
mod native;

pub use native::Native;
