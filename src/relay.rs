//! Passes a cancellation on to kernels that are running on a device.
//!
//! The thread that waits for such a kernel cannot do it. Its calls to the driver may be stuck behind
//! another thread's, which in turn waits for the kernel to end.

use std::ptr::null_mut;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicPtr, AtomicUsize};

/// The flags that a monitor raises when it is cancelled.
#[derive(Debug, Default)]
pub(crate) struct Relays {
    flags: [AtomicPtr<u32>; 32],
    /// How many threads are raising them.
    raising: AtomicUsize,
}

/// A flag's place among [`Relays`]. Once it is dropped, nothing writes the flag.
pub(crate) struct Relay {
    relays: *const Relays,
    index: usize,
}

// SAFETY: it points to atomics that outlive it.
unsafe impl Send for Relay {}

impl Relays {
    pub const fn new() -> Relays {
        Relays { flags: [const { AtomicPtr::new(null_mut()) }; 32], raising: AtomicUsize::new(0) }
    }

    /// Sets every flag to 1. It takes no lock, so it is safe in a signal handler.
    pub fn raise(&self) {
        self.raising.fetch_add(1, SeqCst);
        for flag in self.flags.iter().map(|flag| flag.load(SeqCst)).filter(|flag| !flag.is_null()) {
            // SAFETY: its relay was alive just now, and is not dropped while anyone is raising.
            unsafe { flag.write_volatile(1) };
        }
        self.raising.fetch_sub(1, SeqCst);
    }

    /// Adds a flag, if there is room.
    ///
    /// # Safety
    ///
    /// The flag must stay writable, and these relays in place, until the result is dropped.
    pub unsafe fn add(&self, flag: *mut u32) -> Option<Relay> {
        let index =
            self.flags.iter().position(|place| place.compare_exchange(null_mut(), flag, SeqCst, SeqCst).is_ok())?;
        Some(Relay { relays: self, index })
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        // SAFETY: they outlive it, as `add` requires.
        let relays = unsafe { &*self.relays };
        relays.flags[self.index].store(null_mut(), SeqCst);
        while relays.raising.load(SeqCst) > 0 {
            std::thread::yield_now();
        }
    }
}

#[test]
fn only_flags_that_are_still_there_are_raised() {
    let (relays, mut flags) = (Relays::new(), [0_u32; 2]);
    // SAFETY: the relays and the flags outlive both.
    let [kept, dropped] = flags.each_mut().map(|flag| unsafe { relays.add(flag) }.unwrap());
    drop(dropped);
    relays.raise();
    drop(kept);
    assert_eq!(flags, [1, 0]);
}
