//! Pages that are mapped with `MAP_JIT`.
//!
//! The hardened runtime lets a process make other pages executable, and then kills it for running them. It refuses
//! `MAP_JIT` outright, unless the application has the entitlement `com.apple.security.cs.allow-jit`.

use std::ffi::{c_int, c_void};
use std::ops::Deref;
use std::{io, ptr, slice};

use libc::{PROT_EXEC, PROT_READ, PROT_WRITE};

pub struct Mapping {
    start: *mut c_void,
    bytes: usize,
}

// SAFETY: it owns its pages, which never change once `map` has returned.
unsafe impl Send for Mapping {}
// SAFETY: likewise.
unsafe impl Sync for Mapping {}

impl Mapping {
    fn new(bytes: usize, protection: c_int) -> io::Result<Mapping> {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANON | libc::MAP_JIT;
        // SAFETY: the mapping is new, and takes the place of none.
        let start = unsafe { libc::mmap(ptr::null_mut(), bytes, protection, flags, -1, 0) };
        if start == libc::MAP_FAILED { Err(io::Error::last_os_error()) } else { Ok(Mapping { start, bytes }) }
    }
}

impl Deref for Mapping {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // SAFETY: the bytes can be read for as long as it lives.
        unsafe { slice::from_raw_parts(self.start.cast(), self.bytes) }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: nothing borrows the pages any more.
        unsafe { libc::munmap(self.start, self.bytes) };
    }
}

#[cfg(not(target_arch = "aarch64"))]
pub fn map(bytes: usize, fill: impl FnOnce(&mut [u8])) -> io::Result<Mapping> {
    let mapping = Mapping::new(bytes, PROT_READ | PROT_WRITE)?;
    // SAFETY: the pages are writable until they are protected, and nothing else knows of them.
    let status = unsafe {
        fill(slice::from_raw_parts_mut(mapping.start.cast(), bytes));
        libc::mprotect(mapping.start, bytes, PROT_READ | PROT_EXEC)
    };
    if status == 0 { Ok(mapping) } else { Err(io::Error::last_os_error()) }
}

/// On Apple's processors the pages keep one protection. Each thread has a switch that lets it write such pages, instead
/// of running them.
#[cfg(target_arch = "aarch64")]
pub fn map(bytes: usize, fill: impl FnOnce(&mut [u8])) -> io::Result<Mapping> {
    unsafe extern "C" {
        fn sys_icache_invalidate(start: *mut c_void, bytes: usize);
    }
    static IS_FORBIDDEN: std::sync::OnceLock<bool> = std::sync::OnceLock::new();
    if *crate::fork::once(&IS_FORBIDDEN, has_write_allowlist) {
        return Err(io::Error::other("the application lets only its own functions write code"));
    }
    let mapping = Mapping::new(bytes, PROT_READ | PROT_WRITE | PROT_EXEC)?;
    // SAFETY: the pages are writable while the switch is off, and nothing else knows of them.
    unsafe {
        libc::pthread_jit_write_protect_np(0);
        fill(slice::from_raw_parts_mut(mapping.start.cast(), bytes));
        libc::pthread_jit_write_protect_np(1);
        sys_icache_invalidate(mapping.start, bytes);
    }
    Ok(mapping)
}

/// Whether the application may have the entitlement under which a touch of that switch kills it.
#[cfg(target_arch = "aarch64")]
fn has_write_allowlist() -> bool {
    unsafe extern "C" {
        fn csops(process: libc::pid_t, request: u32, answer: *mut u8, bytes: usize) -> c_int;
    }
    const ENTITLEMENT: &[u8] = b"com.apple.security.cs.jit-write-allowlist";
    /// The requests for the entitlements in XML and in DER. Both spell the names out.
    const REQUESTS: [u32; 2] = [7, 16];
    REQUESTS.into_iter().any(|request| {
        let mut answer = vec![0; 32 << 10];
        // SAFETY: it writes no more bytes than it is told that there are.
        match unsafe { csops(libc::getpid(), request, answer.as_mut_ptr(), answer.len()) } {
            0 => answer.windows(ENTITLEMENT.len()).any(|name| name == ENTITLEMENT),
            // Any other failure means that there are no entitlements in that form.
            _ => io::Error::last_os_error().raw_os_error() == Some(libc::ERANGE),
        }
    })
}
