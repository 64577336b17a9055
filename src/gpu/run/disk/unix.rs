//! Folders that are closed to other users, on Unix.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

/// The folder for this user's caches.
pub fn caches() -> Option<PathBuf> {
    let chosen = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    chosen.or_else(|| Some(std::env::home_dir()?.join(".cache")))
}

/// Makes a private folder, unless there is a folder of that name.
pub fn create_private(folder: &Path) -> io::Result<()> {
    DirBuilder::new().mode(0o700).recursive(true).create(folder)
}

/// Whether a folder belongs to this user and is closed to others.
pub fn is_private(folder: &Path) -> io::Result<bool> {
    let about = fs::metadata(folder)?;
    // SAFETY: it takes nothing and cannot fail.
    let is_own = about.uid() == unsafe { libc::geteuid() };
    #[cfg(target_os = "macos")]
    if has_access_list(folder)? {
        return Ok(false);
    }
    Ok(is_own && about.mode() & 0o077 == 0)
}

/// On Linux the mode limits what an access list grants, but on macOS it does not.
#[cfg(target_os = "macos")]
fn has_access_list(path: &Path) -> io::Result<bool> {
    use std::ffi::{CString, c_char, c_int, c_uint, c_void};
    unsafe extern "C" {
        fn acl_get_file(path: *const c_char, kind: c_uint) -> *mut c_void;
        fn acl_free(list: *mut c_void) -> c_int;
    }
    const ACL_TYPE_EXTENDED: c_uint = 0x100;
    let path = CString::new(path.as_os_str().as_encoded_bytes())?;
    // SAFETY: the path ends with a zero.
    let list = unsafe { acl_get_file(path.as_ptr(), ACL_TYPE_EXTENDED) };
    if !list.is_null() {
        // SAFETY: the list is the caller's to free, and is not used again.
        unsafe { acl_free(list) };
    }
    Ok(!list.is_null())
}
