//! The primitive IR: all that a back end needs to know.
//!
//! A [`Kernel`] is a list of instructions in static single assignment form that says what happens at
//! one point. Back ends run it on many points at once, each in its own lane.

mod build;
mod eval;
mod hoist;
mod kernel;
mod op;
mod record;
mod resume;
mod simplify;
mod text;
mod verify;

pub use build::Builder;
pub use hoist::Hoisted;
pub use kernel::{Kernel, Routine, digest};
pub use op::{Inst, Op, Ty, Value};
pub use record::{Sym, record, recorder};
pub use resume::Resumable;
pub use verify::Malformed;
