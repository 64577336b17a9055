//! Files on Windows: devices that pass for files, access lists, and files that the system itself removes.

use std::fs::{File, Metadata};
use std::io::{self, IsTerminal};
use std::os::windows::ffi::OsStrExt;
use std::os::windows::fs::{MetadataExt, OpenOptionsExt};
use std::os::windows::io::{AsHandle, AsRawHandle, HandleOrInvalid, OwnedHandle};
use std::path::{Component, Path, Prefix};
use std::ptr::null_mut;

use windows_sys::Win32::Foundation::{ERROR_INVALID_FUNCTION, ERROR_NOT_SUPPORTED, GENERIC_READ, GENERIC_WRITE};
use windows_sys::Win32::Security::{DACL_SECURITY_INFORMATION, GetKernelObjectSecurity, SECURITY_ATTRIBUTES};
use windows_sys::Win32::Storage::FileSystem::*;

/// What a file keeps when it is replaced, besides its access list.
const KEPT_ATTRIBUTES: u32 =
    FILE_ATTRIBUTE_HIDDEN | FILE_ATTRIBUTE_SYSTEM | FILE_ATTRIBUTE_ENCRYPTED | FILE_ATTRIBUTE_NOT_CONTENT_INDEXED;
/// An access list has at most 64 KiB, and a security descriptor adds a short header.
const LONGEST_DESCRIPTOR: usize = (64 << 10) + 64;

fn check(succeeded: i32) -> io::Result<()> {
    if succeeded == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// Whether the file system does not do what was asked of it.
fn is_unsupported(error: &io::Error) -> bool {
    matches!(error.raw_os_error().map(i32::cast_unsigned), Some(ERROR_INVALID_FUNCTION | ERROR_NOT_SUPPORTED))
}

/// The metadata of a regular file. It is `None` for a pipe or a device.
pub fn regular(file: &File) -> io::Result<Option<Metadata>> {
    // The standard library would take a pipe for a regular file, and fail for a device.
    // SAFETY: the handle is open, and the call touches no memory.
    let is_on_disk = unsafe { GetFileType(file.as_raw_handle()) } == FILE_TYPE_DISK;
    is_on_disk.then(|| file.metadata()).transpose()
}

/// What tells a regular file from every other.
#[derive(PartialEq)]
pub struct Identity {
    volume: u32,
    index: [u32; 2],
}

impl Identity {
    pub fn of(file: &File) -> io::Result<Identity> {
        let mut about = BY_HANDLE_FILE_INFORMATION::default();
        // SAFETY: the handle is open, and the call writes only to `about`.
        check(unsafe { GetFileInformationByHandle(file.as_raw_handle(), &mut about) })?;
        Ok(Identity { volume: about.dwVolumeSerialNumber, index: [about.nFileIndexHigh, about.nFileIndexLow] })
    }

    pub fn at(path: &Path) -> io::Result<Identity> {
        // Opening a named pipe would use up its one connection.
        if is_device(&std::path::absolute(path)?) {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        Identity::of(&File::options().access_mode(0).open(path)?)
    }
}

pub fn standard_input() -> io::Result<File> {
    Ok(io::stdin().as_handle().try_clone_to_owned()?.into())
}

/// It is `None` for a console, whose text the standard library must convert to UTF-16.
pub fn standard_output() -> io::Result<Option<File>> {
    let stream = io::stdout();
    (!stream.is_terminal()).then(|| Ok(stream.as_handle().try_clone_to_owned()?.into())).transpose()
}

/// Whether an absolute path is one such as `\\.\NUL` or `\\.\pipe\name`. One such as `\\.\C:\name` is a file's.
fn is_device(path: &Path) -> bool {
    let Some(Component::Prefix(prefix)) = path.components().next() else { return false };
    matches!(prefix.kind(), Prefix::DeviceNS(name) if path.file_name().is_none() || name.eq_ignore_ascii_case("pipe"))
}

/// Opens the device or the named pipe that an absolute path stands for. It is `None` for any other path.
pub fn open_stream(path: &Path) -> Option<io::Result<File>> {
    is_device(path).then(|| File::options().write(true).open(path))
}

/// Makes a file that is to take the place of `old`, with its access list and attributes. However the process ends,
/// the file is removed, until it is [kept](keep).
pub fn create_unfinished(path: &Path, old: Option<&File>) -> io::Result<File> {
    // The old file may be private, so the new one has its access list from the start.
    let mut descriptor = old.map(access_list).transpose()?.flatten();
    let security = SECURITY_ATTRIBUTES {
        nLength: size_of::<SECURITY_ATTRIBUTES>() as u32,
        lpSecurityDescriptor: descriptor.as_mut().map_or(null_mut(), |words| words.as_mut_ptr().cast()),
        bInheritHandle: 0,
    };
    let attributes = old.map(File::metadata).transpose()?.map_or(0, |old| old.file_attributes() & KEPT_ATTRIBUTES);
    let name = Vec::from_iter(path.as_os_str().encode_wide().chain([0]));
    let access = GENERIC_READ | GENERIC_WRITE | DELETE;
    // SAFETY: the name ends with a zero, the descriptor is one that the system wrote, and nothing else owns the handle.
    let handle = unsafe {
        let handle = CreateFileW(name.as_ptr(), access, FILE_SHARE_READ, &security, CREATE_NEW, attributes, null_mut());
        HandleOrInvalid::from_raw_handle(handle)
    };
    let file = File::from(OwnedHandle::try_from(handle).map_err(|_| io::Error::last_os_error())?);
    remove_when_closed(&file, true)?;
    Ok(file)
}

/// A security descriptor with a file's access list, unless its file system has none.
fn access_list(file: &File) -> io::Result<Option<Vec<u32>>> {
    let (mut words, mut bytes) = (vec![0_u32; LONGEST_DESCRIPTOR / 4], LONGEST_DESCRIPTOR as u32);
    let (handle, descriptor) = (file.as_raw_handle(), words.as_mut_ptr().cast());
    // SAFETY: the handle is open, and the descriptor has room for so many bytes.
    match check(unsafe { GetKernelObjectSecurity(handle, DACL_SECURITY_INFORMATION, descriptor, bytes, &mut bytes) }) {
        Err(error) if is_unsupported(&error) => Ok(None),
        outcome => outcome.map(|()| Some(words)),
    }
}

fn remove_when_closed(file: &File, remove: bool) -> io::Result<()> {
    let fate = FILE_DISPOSITION_INFO { DeleteFile: remove };
    let (address, bytes) = (std::ptr::from_ref(&fate).cast(), size_of_val(&fate) as u32);
    // SAFETY: the handle is open, and the call reads only `fate`.
    match check(unsafe { SetFileInformationByHandle(file.as_raw_handle(), FileDispositionInfo, address, bytes) }) {
        Err(error) if is_unsupported(&error) => Ok(()),
        outcome => outcome,
    }
}

/// Closes a file from [`create_unfinished`], and leaves it in its folder.
pub fn keep(file: File) -> io::Result<()> {
    remove_when_closed(&file, false)
}

/// Returns once the file is on its disk, or at once if its file system has no way to tell.
pub fn wait_for_disk(file: &File) -> io::Result<()> {
    file.sync_all().or_else(|error| if is_unsupported(&error) { Ok(()) } else { Err(error) })
}

/// Windows reports no failed write when a file is closed.
pub fn close(_file: File) -> io::Result<()> {
    Ok(())
}
