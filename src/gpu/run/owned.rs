//! Owners for what a driver makes.

use std::ops::{Deref, Range};
use std::sync::atomic::AtomicU32;

use super::Address;

/// An object of a driver, which is released when this is dropped. In a forked child it is left alone: it is the
/// parent's, and the driver's threads are gone.
pub(crate) struct Owned<T: Copy> {
    object: T,
    process: u32,
    release: Option<Box<dyn FnOnce(T) + Send + Sync>>,
}

impl<T: Copy> Owned<T> {
    pub fn new(object: T, release: impl FnOnce(T) + Send + Sync + 'static) -> Owned<T> {
        Owned { object, process: std::process::id(), release: Some(Box::new(release)) }
    }
}

impl<T: Copy> Deref for Owned<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.object
    }
}

impl<T: Copy> Drop for Owned<T> {
    fn drop(&mut self) {
        match self.release.take() {
            Some(release) if self.process == std::process::id() => release(self.object),
            inherited => std::mem::forget(inherited),
        }
    }
}

/// Page-locked host memory, which a device copies to and from while the host goes on.
pub(crate) struct Pinned {
    first: Owned<usize>,
    bytes: usize,
    /// Where kernels find it, if they can write to it directly.
    pub mapped: Option<Address>,
}

impl Pinned {
    /// # Safety
    ///
    /// `first` is the exposed address of so many bytes, which are aligned for any type and are its own while it lives.
    pub unsafe fn new(first: Owned<usize>, bytes: usize, mapped: Option<Address>) -> Pinned {
        Pinned { first, bytes, mapped }
    }

    /// The first of some bytes, which must lie within it.
    pub fn pointer(&self, bytes: Range<usize>) -> *mut u8 {
        assert!(bytes.start <= bytes.end && bytes.end <= self.bytes, "{bytes:?} is outside the pinned memory");
        std::ptr::with_exposed_provenance_mut(*self.first + bytes.start)
    }

    /// The word at a byte's offset, for a kernel to signal with.
    pub fn word(&self, offset: usize) -> &AtomicU32 {
        assert!(offset.is_multiple_of(4), "a word is aligned");
        // SAFETY: the word was just checked to be aligned and within the memory, and a device writes it at once.
        unsafe { AtomicU32::from_ptr(self.pointer(offset..offset + 4).cast()) }
    }
}
