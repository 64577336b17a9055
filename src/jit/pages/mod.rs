//! Executable memory, got as each system requires. No thread may ever both write and run it.
//!
//! Where a system refuses, that is an error, and the interpreter takes over.

#[cfg_attr(target_os = "macos", path = "macos.rs")]
#[cfg_attr(not(target_os = "macos"), path = "plain.rs")]
mod system;

use std::io;
use std::ops::Deref;

use self::system::Mapping;

/// Bytes that may be read and run. They are unmapped when it is dropped.
pub struct Pages {
    mapping: Mapping,
    published: caches::Published,
}

impl Pages {
    /// So many bytes, which start as zeros and are then written by `fill`.
    pub fn new(bytes: usize, fill: impl FnOnce(&mut [u8])) -> io::Result<Pages> {
        if cfg!(all(target_vendor = "apple", not(target_os = "macos"))) {
            return Err(io::Error::other("this system ends a process that runs unsigned code"));
        }
        let mapping = system::map(bytes, fill)?;
        Ok(Pages { published: caches::publish(&mapping), mapping })
    }

    /// The first instruction, which the calling thread may now run.
    #[inline(always)]
    pub fn entry(&self) -> *const u8 {
        self.published.catch_up();
        self.mapping.as_ptr()
    }
}

impl Deref for Pages {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.mapping
    }
}

/// On x86 the instruction cache follows stores by itself. On macOS and Windows, `system::map` has seen to it.
#[cfg(any(not(target_arch = "aarch64"), target_os = "macos", windows))]
mod caches {
    pub struct Published;

    pub fn publish(_: &[u8]) -> Published {
        Published
    }

    impl Published {
        #[inline(always)]
        pub fn catch_up(&self) {}
    }
}

#[cfg(not(any(not(target_arch = "aarch64"), target_os = "macos", windows)))]
mod caches;
