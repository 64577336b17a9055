//! Working memory that each thread keeps from one run to the next.

use std::alloc::{Layout, handle_alloc_error};
use std::cell::Cell;
use std::mem::MaybeUninit;

use bytemuck::{Pod, Zeroable};

use super::no_room;
use crate::Result;

/// The bytes in a cache line.
pub(crate) const CACHE_LINE: usize = 64;

/// One cache line.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub(crate) struct Line([u8; CACHE_LINE]);

// SAFETY: it is bytes alone, and as many as its alignment, so it has no padding.
unsafe impl Pod for Line {}
// SAFETY: likewise.
unsafe impl Zeroable for Line {}

thread_local! {
    static SPARE: Cell<Box<[Line]>> = Cell::default();
}

/// More bytes than this are freed after the run.
const MOST_KEPT: usize = 1 << 20;

/// Bytes that start on a cache line. They hold zeros, or whatever their last user left.
#[derive(Clone, Default)]
pub(crate) struct Scratch(Box<[Line]>);

impl Scratch {
    /// At least so many bytes: the thread's spare memory, if that is large enough.
    #[inline]
    pub fn take(bytes: usize) -> Result<Scratch> {
        if bytes == 0 {
            return Ok(Scratch::default());
        }
        let spare = SPARE.try_with(Cell::take).unwrap_or_default();
        if size_of_val(&*spare) < bytes { Scratch::fresh(bytes) } else { Ok(Scratch(spare)) }
    }

    /// The same for the memory that compiled code needs for itself. It is in proportion to the code, so the process aborts
    /// without it, as it would if the compiler had run out.
    pub fn take_or_abort(bytes: usize) -> Scratch {
        let abort = |_| handle_alloc_error(Layout::array::<u8>(bytes).expect("code needs less than all memory"));
        Scratch::take(bytes).unwrap_or_else(abort)
    }

    /// At least so many zeros, leaving the thread's spare memory for others.
    pub fn fresh(bytes: usize) -> Result<Scratch> {
        bytemuck::try_zeroed_slice_box(bytes.div_ceil(CACHE_LINE)).map(Scratch).map_err(|()| no_room(bytes))
    }

    #[inline]
    pub fn bytes(&mut self) -> &mut [u8] {
        bytemuck::cast_slice_mut(&mut self.0)
    }
}

impl Drop for Scratch {
    #[inline]
    fn drop(&mut self) {
        if (1..=MOST_KEPT).contains(&size_of_val(&*self.0)) {
            // A thread that is ending has no use for it.
            let _ = SPARE.try_with(|spare| {
                let (own, other) = (std::mem::take(&mut self.0), spare.take());
                spare.set(std::cmp::max_by_key(own, other, |lines| lines.len()));
            });
        }
    }
}

/// The most cache lines that [`with_memory`] takes from the stack.
const MOST_ON_STACK: usize = 1024;

/// Does `work` with so many bytes, which start on a cache line and are not initialised. Up to 64 KiB they are on the
/// stack, so that nothing is allocated. Up to `LINES` they are in the caller's own frame, which is quickest.
#[inline(always)]
pub(crate) fn with_memory<const LINES: usize, R>(bytes: usize, work: impl FnOnce(*mut u8) -> R) -> R {
    #[inline(never)]
    fn in_large_frame<R>(work: impl FnOnce(*mut u8) -> R) -> R {
        let mut in_frame = MaybeUninit::<[Line; MOST_ON_STACK]>::uninit();
        work(in_frame.as_mut_ptr().cast())
    }

    #[cold]
    #[inline(never)]
    fn elsewhere<R>(bytes: usize, work: impl FnOnce(*mut u8) -> R) -> R {
        if bytes <= MOST_ON_STACK * CACHE_LINE {
            in_large_frame(work)
        } else {
            work(Scratch::take_or_abort(bytes).bytes().as_mut_ptr())
        }
    }

    let mut in_frame = MaybeUninit::<[Line; LINES]>::uninit();
    if bytes <= LINES * CACHE_LINE { work(in_frame.as_mut_ptr().cast()) } else { elsewhere(bytes, work) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn too_much_memory_is_an_error() {
        assert!(matches!(Scratch::take(isize::MAX as usize / 2), Err(crate::Error::OutOfMemory(_))));
    }
}
