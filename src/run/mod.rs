//! Runs a [`Function`](crate::Function) on any device.
//!
//! A call goes through these files in order:
//!
//! | File | Job | Done once for each |
//! |---|---|---|
//! | `bind` | Puts the arguments in the order of the function's inputs | Call |
//! | `look_up` | Looks for an earlier call like it. If a shape depends on the data, runs a part of it first | Call |
//! | `prepared` | Has the planner arrange the call | Layout of the arguments |
//! | `specialise` | Gets the plan, and loads its kernels on the device | Set of types and stages |
//! | `job`, `alias` | Take the outputs, and find the arguments that those would overwrite | Call |
//! | `draft`, `scan`, `chain`, `memory`, `schedule` | Lay out each pass, and have the device plan it | Layout of the outputs |
//! | `execute`, `backlog` | Give the passes their addresses, and launch them | Call |
//!
//! `evaluate` has the calls that users make, and `device` what a back end implements. Closures share `call`, `refs` and `bind`.

pub(crate) mod bind;
mod call;
mod refs;

pub(crate) use call::Kind;
pub use call::{Arg, Call};
pub use refs::{ArgRef, OutRef};

cfg_if::cfg_if! {
    if #[cfg(feature = "function")] {
        mod alias;
        mod backlog;
        mod chain;
        mod device;
        mod draft;
        mod evaluate;
        mod execute;
        mod job;
        mod look_up;
        mod memory;
        mod nullable;
        mod prepared;
        mod scan;
        mod schedule;
        mod specialise;

        pub(crate) use device::{Band, Faults, PassTable};
        pub use device::{Device, DeviceKernel, Launch, Pass, PassLayout};
        #[cfg(feature = "gpu")]
        pub(crate) use evaluate::Resident;
        pub(crate) use evaluate::Target;
        pub(crate) use chain::{Chain, ChainLaunch, ChainRun, Link, PlanChain};
        pub use evaluate::{Evaluate, Evaluator};
        pub(crate) use execute::{fault_error, seed_of};
        pub use nullable::NullableArray;
        pub use job::Job;
        pub use prepared::{ExplainedPass, Prepared};
    }
}
