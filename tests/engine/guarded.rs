//! Memory that faults when it is overrun.

/// A multiple of every system's page size.
const PAGE: usize = 1 << 16;

/// Bytes that end, or start, at a page that may not be touched.
pub fn guarded(bytes: usize, at_end: bool) -> &'static mut [u8] {
    let inner = bytes.next_multiple_of(PAGE);
    // SAFETY: the pages are new and never unmapped, and the slice lies within them.
    unsafe { std::slice::from_raw_parts_mut(between_guards(inner).add(if at_end { inner - bytes } else { 0 }), bytes) }
}

#[cfg(unix)]
fn between_guards(bytes: usize) -> *mut u8 {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    // SAFETY: the mapping is new, and only a part of it is opened.
    unsafe {
        let all = libc::mmap(std::ptr::null_mut(), bytes + 2 * PAGE, libc::PROT_NONE, flags, -1, 0);
        assert!(
            all != libc::MAP_FAILED && libc::mprotect(all.add(PAGE), bytes, libc::PROT_READ | libc::PROT_WRITE) == 0
        );
        all.add(PAGE).cast()
    }
}

#[cfg(windows)]
fn between_guards(bytes: usize) -> *mut u8 {
    use windows_sys::Win32::System::Memory::{MEM_COMMIT, MEM_RESERVE, PAGE_NOACCESS, PAGE_READWRITE, VirtualAlloc};
    // SAFETY: the addresses are new, and only a part of them gets memory.
    unsafe {
        let all = VirtualAlloc(std::ptr::null(), bytes + 2 * PAGE, MEM_RESERVE, PAGE_NOACCESS);
        assert!(!all.is_null());
        assert!(bytes == 0 || !VirtualAlloc(all.add(PAGE), bytes, MEM_COMMIT, PAGE_READWRITE).is_null());
        all.add(PAGE).cast()
    }
}
