//! What writing a file safely takes on Unix: descriptors that have names, owners, and errors from `close`.

use std::fs::{self, File, Metadata, Permissions};
use std::io;
use std::os::fd::{FromRawFd, IntoRawFd, RawFd};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::Path;

use xattr::FileExt;

/// Opens the stream that a path such as `/dev/fd/1` stands for. It is `None` for any other path.
/// The path's folder must be free of links.
pub fn open_descriptor(path: &Path) -> Option<io::Result<File>> {
    let (folder, number) = (path.parent()?, path.file_name()?.to_str()?.parse().ok()?);
    if folder == "/dev/fd" {
        Some(inherited(number))
    } else if !(folder.starts_with("/proc") && folder.ends_with("fd")) {
        None
    } else if fs::canonicalize("/proc/self").is_ok_and(|own| folder.starts_with(own)) {
        Some(inherited(number))
    } else {
        // Another process's descriptor cannot be shared, so what it has written is kept by appending.
        Some(File::options().append(true).open(path))
    }
}

/// A copy of a descriptor that the caller passed to this process. It writes wherever the original would.
pub fn inherited(number: RawFd) -> io::Result<File> {
    // SAFETY: the call touches no memory, and fails for a number that is not open.
    let flags = unsafe { libc::fcntl(number, libc::F_GETFD) };
    // The files that this process opened itself are all closed on `exec`, and those that it inherited are not.
    if flags < 0 || flags & libc::FD_CLOEXEC != 0 {
        return Err(io::Error::from_raw_os_error(libc::EBADF));
    }
    // SAFETY: as above.
    match unsafe { libc::fcntl(number, libc::F_DUPFD_CLOEXEC, 0) } {
        -1 => Err(io::Error::last_os_error()),
        // SAFETY: the descriptor is new, so nothing else owns it.
        copy => Ok(unsafe { File::from_raw_fd(copy) }),
    }
}

/// Gives `new` the owner, group, access list and permissions of `old`, as far as this user may.
pub fn copy_access(old: &File, new: &File) -> io::Result<()> {
    let about = old.metadata()?;
    let has_group = fchown(new, Some(about.uid()), Some(about.gid())).or_else(|_| fchown(new, None, Some(about.gid())));
    // Access lists are extended attributes. Not every file system has those, and some only root may set.
    for name in old.list_xattr().into_iter().flatten() {
        if let Ok(Some(value)) = old.get_xattr(&name) {
            let _ = new.set_xattr(&name, &value);
        }
    }
    let mut mode = about.mode();
    if has_group.is_err() {
        // The group is another one now, so it may do only what everybody may.
        mode &= !0o070 | (mode & 0o007) << 3;
    }
    new.set_permissions(Permissions::from_mode(mode))
}

pub fn is_same_file(a: &Metadata, b: &Metadata) -> bool {
    (a.dev(), a.ino()) == (b.dev(), b.ino())
}

/// Closes a file. A network file system may report only now that a write failed, which dropping would hide.
pub fn close(file: File) -> io::Result<()> {
    // SAFETY: the descriptor is taken from its owner, so it is closed once.
    if unsafe { libc::close(file.into_raw_fd()) } == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}
