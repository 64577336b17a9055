//! Counts each thread's calls of the allocator.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

thread_local! {
    static CALLS: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: it passes every call on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        CALLS.set(CALLS.get() + 1);
        // SAFETY: as the caller promises.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        CALLS.set(CALLS.get() + 1);
        // SAFETY: as the caller promises.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static COUNTING: Counting = Counting;

/// Does `work`, which must neither allocate nor free. It runs on a new thread, which has no memory left from earlier runs.
pub fn without_allocating<T: Send>(what: &str, work: impl FnOnce() -> T + Send) -> T {
    let counted = || {
        let before = CALLS.get();
        (work(), CALLS.get() - before)
    };
    let (result, calls) = std::thread::scope(|scope| scope.spawn(counted).join().unwrap());
    assert_eq!(calls, 0, "{what} called the allocator");
    result
}
