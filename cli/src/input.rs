//! A file that holds an array, read at any position and by several threads at once.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::failure::{Failure, Result};
use crate::format::ArrayFormat;
use crate::stamp::Stamp;
use crate::system;

/// Enough of a file's first bytes to tell its format.
const START_BYTES: u64 = 16;

pub struct Input {
    /// The file that the user named. What is read may be a copy of it, or made from it.
    pub path: PathBuf,
    stamp: Stamp,
}

impl Input {
    /// What comes from a pipe is first copied to a temporary file. If it is no array, its start is enough for the message.
    pub fn open(path: &Path) -> io::Result<Input> {
        let mut file = File::open(path)?;
        if system::regular(&file)?.is_none() {
            let (mut copy, mut start) = (tempfile::tempfile()?, Vec::new());
            file.by_ref().take(START_BYTES).read_to_end(&mut start)?;
            let rest = file.take(if ArrayFormat::of(&start).is_some() { u64::MAX } else { 0 });
            io::copy(&mut start.as_slice().chain(rest), &mut copy)?;
            file = copy;
        }
        Ok(Input { path: path.into(), stamp: Stamp::new(file)? })
    }

    /// A temporary file that stands for this one, with what `write` puts in it.
    pub fn converted(&self, write: impl FnOnce(&File) -> io::Result<()>) -> io::Result<Input> {
        let file = tempfile::tempfile().map_err(in_temporary_folder)?;
        write(&file).map_err(|error| match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded | io::ErrorKind::FileTooLarge => {
                in_temporary_folder(error)
            }
            _ => error,
        })?;
        self.stamp.check(false)?;
        Ok(Input { path: self.path.clone(), stamp: Stamp::new(file)? })
    }

    pub fn file(&self) -> &File {
        &self.stamp.file
    }

    pub fn size(&self) -> u64 {
        self.stamp.size
    }

    pub fn failure(&self, error: io::Error) -> Failure {
        Failure::reading(self.path.display(), self.stamp.check(false).err().unwrap_or(error))
    }

    /// Fails if the file has changed since it was opened, because the results may then mix old and new values.
    pub fn check_unchanged(&self) -> Result<()> {
        self.stamp.check(false).map_err(|error| self.failure(error))
    }

    /// Fails unless it has so many bytes at this offset.
    pub fn check_holds(&self, offset: u64, length: u64) -> io::Result<()> {
        match (offset.saturating_add(length), self.size()) {
            (end, size) if end <= size => Ok(()),
            (end, size) => {
                Err(io::Error::other(format!("it is cut short or damaged: it has {size} bytes, and refers to {end}")))
            }
        }
    }

    /// Its first few bytes.
    pub fn start(&self) -> io::Result<Vec<u8>> {
        self.read(0, self.size().min(START_BYTES))
    }

    pub fn read(&self, offset: u64, length: u64) -> io::Result<Vec<u8>> {
        self.check_holds(offset, length)?;
        let mut bytes = zeros(length as usize)?;
        self.read_into(offset, &mut bytes)?;
        Ok(bytes)
    }

    pub fn read_into(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        self.part(offset, bytes.len() as u64).read_exact(bytes)
    }

    pub fn part(&self, offset: u64, length: u64) -> impl Read {
        At { file: self.file(), offset }.take(length)
    }
}

/// So many zero bytes, or an error where the allocator would abort.
pub fn zeros(bytes: usize) -> io::Result<Vec<u8>> {
    bytemuck::try_zeroed_vec(bytes).map_err(|()| io::ErrorKind::OutOfMemory.into())
}

pub fn in_temporary_folder(error: io::Error) -> io::Error {
    io::Error::other(format!("it needs room in {}: {error}", std::env::temp_dir().display()))
}

/// A position in a file, which other threads may be using at other positions.
pub struct At<'a> {
    pub file: &'a File,
    pub offset: u64,
}

impl Read for At<'_> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        #[cfg(unix)]
        let count = std::os::unix::fs::FileExt::read_at(self.file, bytes, self.offset)?;
        #[cfg(windows)]
        let count = std::os::windows::fs::FileExt::seek_read(self.file, bytes, self.offset)?;
        self.offset += count as u64;
        Ok(count)
    }
}

impl io::Write for At<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        #[cfg(unix)]
        let count = std::os::unix::fs::FileExt::write_at(self.file, bytes, self.offset)?;
        #[cfg(windows)]
        let count = std::os::windows::fs::FileExt::seek_write(self.file, bytes, self.offset)?;
        self.offset += count as u64;
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
