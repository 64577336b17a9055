//! Lets a process fork while its other threads run programs.
//!
//! A forked child has only the thread that forked, so a lock that another thread held stays locked for ever. Runs take
//! locks only while they make something to share, such as a plan or machine code, and they do that inside
//! [`postpone`]. A program that calls [`pause`] around its fork therefore gives the child no lock that is held.
//! Computing holds none, so a fork never waits for a long run on the CPU.

use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

/// How many calls of [`postpone`] are under way, or [`PAUSED`].
static POSTPONING: AtomicUsize = AtomicUsize::new(0);
const PAUSED: usize = usize::MAX;

/// Waits until `change` accepts the count. It polls, because a queue of waiting threads would need a lock of its own.
fn update(mut change: impl FnMut(usize) -> Option<usize>) {
    while POSTPONING.fetch_update(SeqCst, SeqCst, &mut change).is_err() {
        std::thread::sleep(Duration::from_micros(50));
    }
}

/// Does `work`, which may take locks, at a time when the process is not [paused](pause). Calls may nest.
pub fn postpone<T>(work: impl FnOnce() -> T) -> T {
    /// Ends the call even if `work` panics.
    struct Ending;
    impl Drop for Ending {
        fn drop(&mut self) {
            POSTPONING.fetch_sub(1, SeqCst);
        }
    }
    update(|count| (count != PAUSED).then(|| count + 1));
    let _ending = Ending;
    work()
}

/// Waits for a moment when no thread is inside [`postpone`], and keeps them all out until the result is dropped.
///
/// Call it just before forking, and drop the result in both processes. It must not be called inside `postpone`.
pub fn pause() -> Paused {
    update(|count| (count == 0).then_some(PAUSED));
    Paused(())
}

/// While this lives, the process can fork.
#[derive(Debug)]
#[must_use = "the pause ends when this is dropped"]
pub struct Paused(());

impl Drop for Paused {
    fn drop(&mut self) {
        POSTPONING.store(0, SeqCst);
    }
}

/// [`OnceLock::get_or_init`], which no fork interrupts.
#[inline]
pub(crate) fn once<T>(cell: &OnceLock<T>, make: impl FnOnce() -> T) -> &T {
    cell.get().unwrap_or_else(|| postpone(|| cell.get_or_init(make)))
}
