//! Compiled kernels that outlive the process. Any trouble here costs only a recompilation.

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// A folder of binaries, each in a file named after its key and starting with a checksum.
pub(super) struct Disk {
    folder: PathBuf,
    /// The most bytes in each of the sixteen subfolders, which keep the listing before a write short.
    shard_bytes: u64,
}

const TOTAL_BYTES: u64 = 512 << 20;
const SHARD_FILES: usize = 256;

impl Disk {
    pub fn new(folder: PathBuf, bytes: u64) -> Disk {
        Disk { folder, shard_bytes: bytes / 16 }
    }

    /// The cache in `POINTFUSE_CACHE_DIR`, or else in the user's cache folder. An empty variable turns it off.
    pub fn of_user() -> Option<Disk> {
        let folder = match std::env::var_os("POINTFUSE_CACHE_DIR").map(PathBuf::from) {
            Some(chosen) => Some(chosen).filter(|path| !path.as_os_str().is_empty())?,
            None => system::caches()?.join("pointfuse"),
        };
        Some(Disk::new(folder.join("kernels"), TOTAL_BYTES))
    }

    fn path(&self, key: &[u8; 32]) -> PathBuf {
        let name = blake3::Hash::from(*key).to_hex();
        self.folder.join(&name[..1]).join(&name[1..])
    }

    pub fn read(&self, key: &[u8; 32]) -> Option<Vec<u8>> {
        check_private(&self.folder).ok()?;
        let path = self.path(key);
        let contents = fs::read(&path).ok()?;
        let (checksum, binary) = contents.split_first_chunk()?;
        // What is in use is the last to be evicted.
        let _ = File::options().append(true).open(&path).and_then(|file| file.set_modified(SystemTime::now()));
        (blake3::keyed_hash(key, binary) == *checksum).then(|| binary.to_vec())
    }

    pub fn write(&self, key: &[u8; 32], binary: &[u8]) -> io::Result<()> {
        let room = self.shard_bytes.checked_sub(32 + binary.len() as u64).ok_or(io::ErrorKind::FileTooLarge)?;
        let path = self.path(key);
        let shard = path.parent().expect("an entry is in a subfolder");
        system::create_private(&self.folder)?;
        check_private(&self.folder)?;
        system::create_private(shard)?;
        evict(shard, room)?;
        let mut file = tempfile::NamedTempFile::new_in(shard)?;
        file.write_all(blake3::keyed_hash(key, binary).as_bytes())?;
        file.write_all(binary)?;
        file.persist(path)?;
        Ok(())
    }
}

/// Removes the files that were used longest ago, until there is room for one more and `room` bytes hold the rest.
fn evict(shard: &Path, room: u64) -> io::Result<()> {
    let describe = |entry: fs::DirEntry| {
        let metadata = entry.metadata().ok()?;
        Some((std::cmp::Reverse(metadata.modified().ok()?), metadata.len(), entry.path()))
    };
    let mut files: Vec<_> = fs::read_dir(shard)?.flatten().filter_map(describe).collect();
    files.sort_unstable();
    let mut total = 0;
    for (newer, (_, bytes, path)) in files.into_iter().enumerate() {
        total += bytes;
        if total > room || newer + 1 >= SHARD_FILES {
            // Another process may have removed it first.
            let _ = fs::remove_file(path);
        }
    }
    Ok(())
}

/// Refuses a folder in which another user could have put code.
fn check_private(folder: &Path) -> io::Result<()> {
    if system::is_private(folder)? { Ok(()) } else { Err(io::ErrorKind::PermissionDenied.into()) }
}
