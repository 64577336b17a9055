//! Lets a GPU be given the next pass of a run before the last one has ended.
//!
//! Waiting for a GPU and starting it again takes about 10 µs, which is longer than many passes. If the host has no need
//! of a pass's results, the GPU leaves its queue in the run's *backlog*, and the next pass adds its work to that queue.

use std::any::Any;
use std::sync::Mutex;

#[derive(Default)]
#[cfg_attr(not(feature = "gpu"), expect(dead_code))]
pub(crate) struct Backlog {
    /// The GPU that is sure to run the next pass, because it holds some of its arrays.
    pub next_device: Option<u64>,
    /// Work that may not have ended. Dropping it waits for that.
    pub queue: Mutex<Option<Box<dyn Any + Send>>>,
}
