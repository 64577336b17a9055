//! Runs a [`Function`] on any device: binds arguments, specialises, works out shapes, launches passes.

mod bind;
mod evaluate;
mod flat;
mod job;
mod memo;
mod pass;
mod plans;
mod stages;

pub use evaluate::Evaluate;
pub(crate) use evaluate::Runner;
pub(crate) use flat::Prompt;
pub use flat::{Flat, FlatArg};
pub use job::Job;
pub(crate) use pass::{Device, Held, Pass};
pub(crate) use plans::{Plans, Split, Variant};

#[cfg(doc)]
use crate::Function;
