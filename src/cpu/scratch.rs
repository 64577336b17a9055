//! Working memory that each thread keeps from one run to the next.

use std::cell::Cell;

/// One cache line.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub(super) struct Line([u8; 64]);

thread_local! {
    static SPARE: Cell<Vec<Line>> = const { Cell::new(Vec::new()) };
}

/// More than this is freed after the run.
const MOST_KEPT: usize = 1 << 20;

/// Uninitialised memory, aligned to a cache line.
pub(super) struct Scratch {
    lines: Vec<Line>,
    start: *mut u8,
}

// SAFETY: it owns the memory that `start` points to.
unsafe impl Send for Scratch {}
// SAFETY: sharing it gives out only a raw pointer.
unsafe impl Sync for Scratch {}

impl Scratch {
    #[inline]
    pub fn take(bytes: usize) -> Scratch {
        let mut lines = SPARE.try_with(Cell::take).unwrap_or_default();
        if lines.capacity() * 64 < bytes.max(1) {
            return Scratch::fresh(bytes);
        }
        Scratch { start: lines.as_mut_ptr().cast(), lines }
    }

    /// The same, leaving the thread's spare memory for others.
    pub fn fresh(bytes: usize) -> Scratch {
        let mut lines: Vec<Line> = Vec::with_capacity(bytes.div_ceil(64));
        Scratch { start: lines.as_mut_ptr().cast(), lines }
    }

    #[inline]
    pub fn start(&self) -> *mut u8 {
        self.start
    }
}

impl Drop for Scratch {
    #[inline]
    fn drop(&mut self) {
        if self.lines.capacity() * 64 <= MOST_KEPT {
            // A thread that is ending has no use for it.
            let _ = SPARE.try_with(|spare| {
                let (own, other) = (std::mem::take(&mut self.lines), spare.take());
                spare.set(std::cmp::max_by_key(own, other, Vec::capacity));
            });
        }
    }
}
