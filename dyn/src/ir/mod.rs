//! The primitive IR: all that a back end needs to know.
//!
//! A [`Kernel`] is a list of instructions in static single assignment form that says what happens at
//! one point. Back ends run it on many points at once, each in its own lane.

mod bounds;
mod build;
mod closure;
mod cost;
mod eval;
mod hoist;
mod inline;
mod kernel;
mod loops;
mod op;
mod pick;
mod record;
mod resume;
mod simplify;
mod text;
mod verify;

pub use closure::Closure;
pub use cost::Cost;
pub use kernel::{Kernel, Routine};
pub use loops::LoopExtent;
pub use op::{Inst, Op, Raised, Ty, Value};
pub use pick::Change;
pub(crate) use record::{Typed, outlined};
pub use verify::Malformed;
pub use {
    build::Builder,
    hoist::Hoisted,
    inline::Element,
    kernel::digest,
    record::{Sym, record, recorder},
    resume::Resumable,
};

pub use crate::math::lane::{Table, Words};
