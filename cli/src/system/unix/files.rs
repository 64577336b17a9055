//! Files on Unix: descriptors that have names, owners, and errors from `close`.

use std::fs::{self, File, Metadata, Permissions};
use std::io;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, IntoRawFd, RawFd};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::Path;

use xattr::FileExt;

/// The metadata of a regular file. It is `None` for a pipe or a device.
pub fn regular(file: &File) -> io::Result<Option<Metadata>> {
    Ok(Some(file.metadata()?).filter(Metadata::is_file))
}

/// What tells a regular file from every other.
#[derive(PartialEq)]
pub struct Identity {
    device: u64,
    inode: u64,
}

impl Identity {
    pub fn of(file: &File) -> io::Result<Identity> {
        file.metadata().map(Identity::new)
    }

    pub fn at(path: &Path) -> io::Result<Identity> {
        path.metadata().map(Identity::new)
    }

    fn new(about: Metadata) -> Identity {
        Identity { device: about.dev(), inode: about.ino() }
    }
}

pub fn standard_input() -> io::Result<File> {
    Ok(io::stdin().as_fd().try_clone_to_owned()?.into())
}

/// It is never `None` here.
pub fn standard_output() -> io::Result<Option<File>> {
    inherited(libc::STDOUT_FILENO).map(Some)
}

/// Opens the stream that an absolute path such as `/dev/fd/1` stands for. It is `None` for any other path.
pub fn open_stream(path: &Path) -> Option<io::Result<File>> {
    let number = path.file_name()?.to_str()?.parse().ok()?;
    let folder = fs::canonicalize(path.parent()?).ok()?;
    if folder == Path::new("/dev/fd") {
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
fn inherited(number: RawFd) -> io::Result<File> {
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

/// Makes a file that is to take the place of `old`, with its owner and permissions. A signal that ends the process
/// removes the file, until it is renamed.
pub fn create_unfinished(path: &Path, old: Option<&File>) -> io::Result<File> {
    super::signals::remove_when_killed(path);
    // The old file may be private, so nobody may open this one until it has the same permissions.
    let mode = if old.is_some() { 0o600 } else { 0o666 };
    let file = File::options().read(true).write(true).create_new(true).mode(mode).open(path)?;
    if let Some(old) = old {
        copy_access(old, &file).inspect_err(|_| drop(fs::remove_file(path)))?;
    }
    Ok(file)
}

/// Gives `new` the owner, group, access list and permissions of `old`, as far as this user may.
fn copy_access(old: &File, new: &File) -> io::Result<()> {
    let about = old.metadata()?;
    let has_group = fchown(new, Some(about.uid()), Some(about.gid())).or_else(|_| fchown(new, None, Some(about.gid())));
    #[cfg(target_os = "macos")]
    // SAFETY: both descriptors are open, and the state may be null.
    let _ = unsafe { libc::fcopyfile(old.as_raw_fd(), new.as_raw_fd(), std::ptr::null_mut(), libc::COPYFILE_ACL) };
    // On Linux, access lists are extended attributes. Not every file system has those, and some only root may set.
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

/// Closes a file from [`create_unfinished`], and leaves it in its folder.
pub fn keep(file: File) -> io::Result<()> {
    close(file)
}

/// Returns once the file is on its disk, or at once if its file system has no way to tell.
pub fn wait_for_disk(file: &File) -> io::Result<()> {
    const UNSUPPORTED: [i32; 5] = [libc::EINVAL, libc::ENOSYS, libc::ENOTSUP, libc::EOPNOTSUPP, libc::ENOTTY];
    let is_unsupported = |error: &io::Error| error.raw_os_error().is_some_and(|code| UNSUPPORTED.contains(&code));
    match file.sync_all() {
        // On macOS that asked for more than `fsync` does, which a network share refuses.
        // SAFETY: the descriptor is open, and the call touches no memory.
        Err(error) if is_unsupported(&error) => match unsafe { libc::fsync(file.as_raw_fd()) } {
            0 => Ok(()),
            _ => Some(io::Error::last_os_error()).filter(|error| !is_unsupported(error)).map_or(Ok(()), Err),
        },
        outcome => outcome,
    }
}

/// Closes a file. A network file system may report only now that a write failed, which dropping would hide.
pub fn close(file: File) -> io::Result<()> {
    // SAFETY: the descriptor is taken from its owner, so it is closed once.
    if unsafe { libc::close(file.into_raw_fd()) } == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}
