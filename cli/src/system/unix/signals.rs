//! Cleans up when a signal ends the process, and explains the signal that comes from a mapped file.

use std::ffi::{CString, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::{AtomicPtr, Ordering};

use crate::system::lost_pages;

/// The last of the files that are being written, or null. A signal handler can take no lock, so they form a linked
/// list, and nothing in it is ever changed or freed.
static UNFINISHED: AtomicPtr<Unfinished> = AtomicPtr::new(std::ptr::null_mut());

struct Unfinished {
    path: CString,
    earlier: *mut Unfinished,
}

/// Has `path` removed if a signal ends the process. Only the main thread calls it.
pub fn remove_when_killed(path: &Path) {
    let Ok(path) = CString::new(path.as_os_str().as_bytes()) else { return };
    let file = Box::new(Unfinished { path, earlier: UNFINISHED.load(Ordering::Acquire) });
    UNFINISHED.store(Box::into_raw(file), Ordering::Release);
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
    let mut next = UNFINISHED.load(Ordering::Acquire);
    // SAFETY: nothing in the list is ever changed or freed.
    while let Some(Unfinished { path, earlier }) = unsafe { next.as_ref() } {
        // SAFETY: the path is a C string, and the call is async-signal-safe.
        unsafe { libc::unlink(path.as_ptr()) };
        next = *earlier;
    }
}
