//! Removes an unfinished file when a signal ends the process.

use std::ffi::{CString, c_char, c_int};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::{AtomicPtr, Ordering};

static UNFINISHED: AtomicPtr<c_char> = AtomicPtr::new(std::ptr::null_mut());

/// Has `path` removed if a signal ends the process. The command writes one file, so there is one such path.
pub fn remove_when_killed(path: &Path) {
    let Ok(path) = CString::new(path.as_os_str().as_bytes()) else { return };
    UNFINISHED.store(path.into_raw(), Ordering::Release);
    // SAFETY: the handler makes only calls that are safe in one.
    unsafe {
        // Passing the limit on a file's size is then an error like a full disk.
        libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
        // SIGBUS comes when a mapped input is cut short.
        for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT, libc::SIGBUS, libc::SIGABRT] {
            // What the caller chose to ignore, as `nohup` does, stays ignored.
            if libc::signal(signal, remove_and_die as *const () as libc::sighandler_t) == libc::SIG_IGN {
                libc::signal(signal, libc::SIG_IGN);
            }
        }
    }
}

extern "C" fn remove_and_die(signal: c_int) {
    // SAFETY: the path is stored before the handler is installed, and never freed. The three calls are
    // async-signal-safe.
    unsafe {
        libc::unlink(UNFINISHED.load(Ordering::Acquire));
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}
