//! Folders that are closed to other users, on Windows.
//!
//! Windows lets anybody pass through a folder to what is in it. So a private folder hands its access list down to
//! everything that is made there.

use std::io;
use std::os::windows::ffi::OsStrExt;
use std::os::windows::io::RawHandle;
use std::path::{Path, PathBuf};
use std::ptr::null_mut;

use windows_sys::Win32::Security::*;
use windows_sys::Win32::Storage::FileSystem::{CreateDirectoryW, FILE_ALL_ACCESS};

/// What `GetCurrentProcessToken` gives, which is not in any library.
const OWN_TOKEN: RawHandle = std::ptr::without_provenance_mut(-4_isize as usize);
const DESCRIPTOR_REVISION: u32 = 1;
/// The kinds of entry in an access list that are simple.
const ALLOWS: u8 = 0;
const DENIES: u8 = 1;

/// Aligned room for something that has one identifier of a user, which takes up to 68 bytes.
type Room = [u64; 16];

/// The folder for this user's caches.
pub fn caches() -> Option<PathBuf> {
    std::env::var_os("LOCALAPPDATA").map(PathBuf::from).filter(|path| path.is_absolute())
}

/// Makes a private folder, unless there is a folder of that name.
pub fn create_private(folder: &Path) -> io::Result<()> {
    if folder.is_dir() {
        return Ok(());
    }
    folder.parent().into_iter().try_for_each(std::fs::create_dir_all)?;
    let (mut user, mut list, mut descriptor) = (Room::default(), Room::default(), SECURITY_DESCRIPTOR::default());
    let (user, list, descriptor) = (own_user(&mut user)?, (&raw mut list).cast(), (&raw mut descriptor).cast());
    let length = size_of::<SECURITY_ATTRIBUTES>() as u32;
    let security = SECURITY_ATTRIBUTES { nLength: length, lpSecurityDescriptor: descriptor, bInheritHandle: 0 };
    // SAFETY: the pointers are to locals that outlive the calls, and each is initialised before it is read.
    let created = unsafe {
        check(InitializeAcl(list, size_of::<Room>() as u32, ACL_REVISION))?;
        check(AddAccessAllowedAceEx(list, ACL_REVISION, SUB_CONTAINERS_AND_OBJECTS_INHERIT, FILE_ALL_ACCESS, user))?;
        check(InitializeSecurityDescriptor(descriptor, DESCRIPTOR_REVISION))?;
        check(SetSecurityDescriptorDacl(descriptor, 1, list, 0))?;
        // It takes no entries from its parent.
        check(SetSecurityDescriptorControl(descriptor, SE_DACL_PROTECTED, SE_DACL_PROTECTED))?;
        check(CreateDirectoryW(wide(folder).as_ptr(), &security))
    };
    // Another process may have made it first.
    if folder.is_dir() { Ok(()) } else { created }
}

/// Whether a folder belongs to this user and is closed to others. The system and its administrators do not count as
/// others, since they can open any folder, and what an administrator makes belongs to them all.
pub fn is_private(folder: &Path) -> io::Result<bool> {
    let (mut user, mut words) = (Room::default(), [0_u32; 1024]);
    let (user, mut bytes, descriptor) = (own_user(&mut user)?, size_of_val(&words) as u32, (&raw mut words).cast());
    let (mut owner, mut list, mut has_list, mut is_default) = (null_mut(), null_mut(), 0, 0);
    // SAFETY: the descriptor has room for so many bytes. Every other pointer is one that the system gave, into it or
    // into `user`, and an entry is read as its header says.
    unsafe {
        let wanted = OWNER_SECURITY_INFORMATION | DACL_SECURITY_INFORMATION;
        check(GetFileSecurityW(wide(folder).as_ptr(), wanted, descriptor, bytes, &mut bytes))?;
        check(GetSecurityDescriptorOwner(descriptor, &mut owner, &mut is_default))?;
        check(GetSecurityDescriptorDacl(descriptor, &mut has_list, &mut list, &mut is_default))?;
        let is_trusted = |who: PSID| {
            let kinds = [WinLocalSystemSid, WinBuiltinAdministratorsSid, WinCreatorOwnerSid, WinCreatorOwnerRightsSid];
            EqualSid(who, user) != 0 || kinds.into_iter().any(|kind| IsWellKnownSid(who, kind) != 0)
        };
        let is_harmless = |index: u16| {
            let mut entry = null_mut();
            GetAce(list, index.into(), &mut entry) != 0
                && match (*entry.cast::<ACE_HEADER>()).AceType {
                    ALLOWS => is_trusted((&raw mut (*entry.cast::<ACCESS_ALLOWED_ACE>()).SidStart).cast()),
                    kind => kind == DENIES,
                }
        };
        // Without a list, as on FAT, it is open to all.
        Ok(!owner.is_null() && is_trusted(owner) && !list.is_null() && (0..(*list).AceCount).all(is_harmless))
    }
}

/// The identifier of the user who runs this process. It points into `room`.
fn own_user(room: &mut Room) -> io::Result<PSID> {
    let (mut bytes, user) = (size_of::<Room>() as u32, room.as_mut_ptr().cast::<TOKEN_USER>());
    // SAFETY: there is room for so many bytes, and they start with a `TOKEN_USER` if the call succeeds.
    unsafe {
        check(GetTokenInformation(OWN_TOKEN, TokenUser, user.cast(), bytes, &mut bytes))?;
        Ok((*user).User.Sid)
    }
}

fn wide(path: &Path) -> Vec<u16> {
    path.as_os_str().encode_wide().chain([0]).collect()
}

fn check(succeeded: i32) -> io::Result<()> {
    if succeeded == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
