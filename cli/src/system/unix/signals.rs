//! Cleans up when a signal ends the process, and explains the signal that comes from a mapped file.

use std::ffi::{CString, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::{AtomicPtr, Ordering};

use crate::system::lost_pages;

/// The path of the file that is being written, or null.
static UNFINISHED: AtomicPtr<c_char> = AtomicPtr::new(std::ptr::null_mut());

/// Has `path` removed if a signal ends the process. The command writes one file, so there is one such path.
pub fn remove_when_killed(path: &Path) {
    let Ok(path) = CString::new(path.as_os_str().as_bytes()) else { return };
    UNFINISHED.store(path.into_raw(), Ordering::Release);
    // SAFETY: the handler makes only calls that are safe in one.
    unsafe {
        // Passing the limit on a file's size is then an error like a full disk.
        libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
        for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT, libc::SIGABRT, libc::SIGXCPU] {
            // What the caller chose to ignore, as `nohup` does, stays ignored.
            if libc::signal(signal, remove_and_die as *const () as libc::sighandler_t) == libc::SIG_IGN {
                libc::signal(signal, libc::SIG_IGN);
            }
        }
    }
}

/// The system sends SIGBUS to a process that touches a lost page.
pub fn catch_lost_pages() {
    // SAFETY: zeros are a valid `sigaction`, and the handler has the signature that `SA_SIGINFO` asks for.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = explain_lost_page as *const () as libc::sighandler_t;
        action.sa_flags = libc::SA_SIGINFO;
        libc::sigaction(libc::SIGBUS, &action, std::ptr::null_mut());
    }
}

extern "C" fn explain_lost_page(signal: c_int, info: *mut libc::siginfo_t, _context: *mut c_void) {
    // SAFETY: the system passes the details of the signal.
    let address = unsafe { (*info).si_addr() }.addr();
    lost_pages::explain(address, |message| {
        remove_unfinished();
        // SAFETY: both calls are async-signal-safe, and the message outlives them.
        unsafe {
            libc::write(libc::STDERR_FILENO, message.as_ptr().cast(), message.len());
            libc::_exit(1)
        }
    });
    remove_and_die(signal);
}

extern "C" fn remove_and_die(signal: c_int) {
    remove_unfinished();
    // SAFETY: both calls are async-signal-safe.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}

fn remove_unfinished() {
    let path = UNFINISHED.load(Ordering::Acquire);
    if !path.is_null() {
        // SAFETY: a stored path is never freed, and the call is async-signal-safe.
        unsafe { libc::unlink(path) };
    }
}
