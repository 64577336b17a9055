//! Pages that are writable at first, and then executable instead.

use std::io;

pub use memmap2::Mmap as Mapping;

pub fn map(bytes: usize, fill: impl FnOnce(&mut [u8])) -> io::Result<Mapping> {
    let mut writable = memmap2::MmapMut::map_anon(bytes)?;
    fill(&mut writable);
    let mapping = writable.make_exec()?;
    #[cfg(windows)]
    flush_instruction_cache(&mapping)?;
    Ok(mapping)
}

#[cfg(windows)]
fn flush_instruction_cache(code: &[u8]) -> io::Result<()> {
    use std::os::windows::raw::HANDLE;

    #[link(name = "kernel32")]
    unsafe extern "system" {
        fn GetCurrentProcess() -> HANDLE;
        fn FlushInstructionCache(process: HANDLE, start: *const u8, bytes: usize) -> i32;
    }
    // SAFETY: the bytes are mapped in this process.
    match unsafe { FlushInstructionCache(GetCurrentProcess(), code.as_ptr(), code.len()) } {
        0 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}
