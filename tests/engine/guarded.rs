//! Memory that faults when it is overrun.

/// Bytes that end, or start, at a page that may not be touched.
pub fn guarded(bytes: usize, at_end: bool) -> &'static mut [u8] {
    const PAGE: usize = 1 << 16;
    let inner = bytes.next_multiple_of(PAGE);
    // SAFETY: the mapping is new and never unmapped, and the slice lies in its accessible part.
    unsafe {
        let all = libc::mmap(
            std::ptr::null_mut(),
            inner + 2 * PAGE,
            libc::PROT_NONE,
            libc::MAP_PRIVATE | libc::MAP_ANONYMOUS,
            -1,
            0,
        );
        assert!(
            all != libc::MAP_FAILED && libc::mprotect(all.add(PAGE), inner, libc::PROT_READ | libc::PROT_WRITE) == 0
        );
        std::slice::from_raw_parts_mut(all.cast::<u8>().add(PAGE + if at_end { inner - bytes } else { 0 }), bytes)
    }
}
